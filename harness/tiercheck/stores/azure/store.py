"""A client for a container."""

from typing import TYPE_CHECKING

from obstore.store import AzureStore

from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.cloud_store import NO_RETRIES, CloudStore, client_options

if TYPE_CHECKING:
    from obstore.store import AzureCredential


def azure_store(container: AzureContainer) -> CloudStore:
    """Return one that has its credentials given, and so asks no metadata server for any."""
    key, token = container.account_key, container.sas_token
    credential: AzureCredential = {
        "sas_token": token.revealed.lstrip("?") if token else "",
        "expires_at": None,
    }
    if key is not None:
        credential = {"access_key": key.revealed, "expires_at": None}
    client = AzureStore(
        container.name,
        account_name=container.account,
        endpoint=container.endpoint_url,
        use_emulator=False,
        credential_provider=lambda: credential,
        client_options=client_options(container.endpoint_url),
        retry_config=NO_RETRIES,
    )
    return CloudStore(client, container.key_prefix)
