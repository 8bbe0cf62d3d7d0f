"""An Azurite on loopback with one account and one container."""

import base64
import secrets
from collections.abc import Sequence
from pathlib import Path

from tiercheck.config.secret import Secret
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.azurite import AZURITE_VERSION
from tiercheck.stores.azure.container import AzureContainer, account_sas
from tiercheck.stores.azure.protocol import AzureProtocol
from tiercheck.stores.emulator import Emulator
from tiercheck.stores.plain_request import request

_ACCOUNT = "tiercheck"
# An SDK is often newer than the emulator.
_OPTIONS = ("--disableTelemetry", "--skipApiVersionCheck", "--silent")


class AzuriteServer(Emulator[AzureContainer]):
    """Its account has a new key, in place of the one that every Azurite knows."""

    description = f"Azurite {AZURITE_VERSION}, an emulator of Azure Blob Storage, on loopback"

    def __init__(self, program: Sequence[Path], folder: Path, log: Path) -> None:
        super().__init__(folder)
        key = Secret(base64.b64encode(secrets.token_bytes(48)).decode())
        token = account_sas(_ACCOUNT, key)
        url = f"{self._url}/{_ACCOUNT}"
        self.place = AzureContainer(url, _ACCOUNT, "tiercheck", key, token, "tiered/")
        address = ("--blobHost", LOOPBACK, "--blobPort", str(self._port.number))
        command = (*map(str, program), *_OPTIONS, *address, "--location", str(folder))
        accounts = {"AZURITE_ACCOUNTS": f"{_ACCOUNT}:{key.revealed}"}
        self._prepare("Azurite", command, accounts, log, AzureProtocol())

    def _create_container(self) -> None:
        create_container(self.place)


def create_container(container: AzureContainer) -> None:
    """Create it in an emulator, unless it exists."""
    assert container.sas_token is not None
    query = f"restype=container&{container.sas_token.revealed}"
    request("create a container", "PUT", f"{container.endpoint_url}/{container.name}?{query}")
