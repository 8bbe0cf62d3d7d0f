"""The store `azure`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import ClassVar
from urllib.parse import parse_qs, quote, urlsplit

from msgspec.structs import replace

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.azurite import find_azurite, provision_azurite
from tiercheck.infra.provision.cache import Progress
from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.azure.protocol import AzureProtocol
from tiercheck.stores.azure.server import AzuriteServer, create_container
from tiercheck.stores.backend import Installation, StoreBackend
from tiercheck.stores.base import ScannedStore


class AzureBackend(StoreBackend[AzureContainer]):
    """A container. The one that tiercheck starts is an Azurite's, behind a proxy with faults."""

    name = sample_backend = "azure"
    label = "Azurite"
    place_type = AzureContainer
    placeholders = tuple(
        f"azure.{part}"
        for part in (
            *("endpoint", "container", "connection_string"),
            *("prefix", "account", "account_key", "sas_token"),
        )
    )
    address_placeholder, container_placeholder = placeholders[:2]
    other_address_placeholders = ("azure.connection_string",)
    keys_are_paths = False
    permission_to_list = "List"
    permission_to_read = "Read"
    # Aiven's plugin and the reference take the same names.
    sample_settings: ClassVar = {
        "key.prefix": "${azure.prefix}",
        "storage.azure.endpoint.url": "${azure.endpoint}",
        "storage.azure.container.name": "${azure.container}",
        "storage.azure.sas.token": "${azure.sas_token}",
    }

    def provision(self, progress: Progress) -> None:
        """Install Azurite with npm."""
        self._program = provision_azurite(progress)

    def installation(self) -> Installation:
        """Say where Azurite is, or what installs it."""
        found = find_azurite()
        return Installation(found is not None, str(found or "--store azure installs it with npm"))

    def server(self, folder: Path, log: Path) -> AzuriteServer:
        """Return an Azurite with one container."""
        return AzuriteServer(self._program, folder, log)

    def open(self, place: AzureContainer) -> AbstractContextManager[ScannedStore]:
        """Return a client for any container, ours or not."""
        from tiercheck.stores.azure.store import AzureStore  # obstore is slow to import

        return nullcontext(AzureStore(place))

    def values(self, place: AzureContainer, proxy_port: int | None) -> dict[str, str]:
        """Return the values of `${azure.*}`."""
        endpoint = f"http://{LOOPBACK}:{proxy_port or self.protocol(place)[1]}/{place.account}"
        key, token = (s.revealed if s else "" for s in (place.account_key, place.sas_token))
        account = f"AccountName={place.account};AccountKey={key};BlobEndpoint={endpoint}"
        return {
            "azure.endpoint": endpoint,
            "azure.container": place.name,
            "azure.connection_string": f"DefaultEndpointsProtocol=http;{account}",
            "azure.prefix": place.key_prefix,
            "azure.account": place.account,
            "azure.account_key": key,
            "azure.sas_token": token,
        }

    def protocol(self, place: AzureContainer) -> tuple[AzureProtocol, int]:
        """Return the Blob service's API, and the port of the container's server."""
        return AzureProtocol(), urlsplit(place.endpoint_url).port or 0

    def within(self, place: AzureContainer, key_prefix: str) -> AzureContainer:
        """Return the same container with that prefix in place of its own."""
        return replace(place, key_prefix=key_prefix)

    def new_place(self, place: AzureContainer, name: str) -> AzureContainer:
        """Create a container of that name, since a plugin need not take a key prefix."""
        create_container(container := replace(place, name=name, key_prefix=""))
        return container

    def secrets(self, place: AzureContainer) -> list[Secret]:
        """Return the key, the token, and the token's signature as a URL may hold it."""
        signatures = parse_qs(place.sas_token.revealed).get("sig", []) if place.sas_token else []
        forms = [form for each in signatures for form in (each, quote(each, safe=""))]
        return [*filter(None, (place.account_key, place.sas_token)), *map(Secret, forms)]
