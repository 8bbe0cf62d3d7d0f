"""A client for a bucket."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from obstore import store
from obstore.exceptions import BaseError

from tiercheck.stores.base import StoreError
from tiercheck.stores.cloud_store import NO_RETRIES, CloudStore, client_options, exactly
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck.stores.plain_request import request


class GcsStore(CloudStore):
    """It has its credentials given, and so asks no metadata server for any."""

    def __init__(self, bucket: GcsBucket) -> None:
        self._bucket = bucket
        credentials: dict[str, Any] = {"skip_signature": True}
        if key := bucket.service_account_key:
            credentials = {"service_account_key": key.revealed}
        elif token := bucket.access_token:
            given = {"token": token.revealed, "expires_at": None}
            credentials = {"credential_provider": lambda: given}
        try:
            client = store.GCSStore(
                bucket.name,
                base_url=bucket.endpoint_url,
                client_options=client_options(bucket.endpoint_url),
                retry_config=NO_RETRIES,
                **credentials,
            )
        except BaseError:  # its words may quote the key
            raise StoreError("the service account's key cannot be read as one") from None
        super().__init__(client, bucket.key_prefix)

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Write through the JSON API, since the emulator refuses the XML that obstore sends."""
        bucket, token = self._bucket, self._bucket.access_token
        query = urlencode({"uploadType": "media", "name": bucket.key_prefix + key})
        request(
            f"write {key}",
            "POST",
            f"{bucket.endpoint_url}/upload/storage/v1/b/{bucket.name}/o?{query}",
            body=exactly(key, chunks, size_bytes),  # in chunks, so that a wrong size ends no upload
            headers={"Authorization": f"Bearer {token.revealed}"} if token else {},
        )
