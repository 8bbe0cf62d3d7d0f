"""Where a bucket of Google Cloud Storage is, and how to be let in."""

from tiercheck.config.secret import Secret
from tiercheck.stores.base import Place

GCS_ENDPOINT = "https://storage.googleapis.com"


class GcsBucket(Place, frozen=True):
    """A bucket, with an OAuth access token or a service account's key, or open to anyone."""

    endpoint_url: str  # without a final slash
    name: str
    access_token: Secret | None = None
    service_account_key: Secret | None = None  # the JSON of its key file; it serves to read
    key_prefix: str = ""  # no slash is added to it
