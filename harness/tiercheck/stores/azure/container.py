"""Where a container of Azure Blob Storage is, and how to be let in."""

import base64
import hmac
from urllib.parse import urlencode

from tiercheck.config.secret import Secret
from tiercheck.stores.base import Place

API_VERSION = "2020-10-02"
_NEVER = "2099-01-01T00:00:00Z"


class AzureContainer(Place, frozen=True):
    """A container, with its account's key or with a shared access signature (SAS)."""

    endpoint_url: str  # the account's, without a final slash
    account: str
    name: str
    account_key: Secret | None = None
    sas_token: Secret | None = None
    key_prefix: str = ""  # no slash is added to it


def account_sas(account: str, account_key: Secret) -> Secret:
    """Sign a token that allows everything on the blobs of an emulator's account."""
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": _NEVER, "sv": API_VERSION}
    start, addresses, protocol = "", "", ""
    lines = (account, "rwdlac", "b", "sco", start, _NEVER, addresses, protocol, API_VERSION, "")
    digest = hmac.digest(
        base64.b64decode(account_key.revealed), "\n".join(lines).encode(), "sha256"
    )
    return Secret(urlencode({**fields, "sig": base64.b64encode(digest)}))
