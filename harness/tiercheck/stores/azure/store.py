"""A client for a container."""

from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import quote

from obstore import store

from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.cloud_store import NO_RETRIES, CloudStore, client_options
from tiercheck.stores.plain_request import request

if TYPE_CHECKING:
    from obstore.store import AzureCredential


class AzureStore(CloudStore):
    """It has its credentials given, and so asks no metadata server for any."""

    def __init__(self, container: AzureContainer) -> None:
        self._container = container
        self._token = container.sas_token.revealed.lstrip("?") if container.sas_token else ""
        credential: AzureCredential = {"sas_token": self._token, "expires_at": None}
        if container.account_key is not None:
            credential = {"access_key": container.account_key.revealed, "expires_at": None}
        client = store.AzureStore(
            container.name,
            account_name=container.account,
            endpoint=container.endpoint_url,
            use_emulator=False,
            credential_provider=lambda: credential,
            client_options=client_options(container.endpoint_url),
            retry_config=NO_RETRIES,
        )
        super().__init__(client, container.key_prefix)

    def delete(self, key: str) -> None:
        """With a token, in a plain request: obstore sends a batch, which Azurite then refuses."""
        if not self._token:
            super().delete(key)
            return
        place = self._container
        url = f"{place.endpoint_url}/{place.name}/{quote(place.key_prefix + key)}?{self._token}"
        request(f"delete {key}", "DELETE", url, also_fine=HTTPStatus.NOT_FOUND)
