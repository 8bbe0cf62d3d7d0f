"""What the emulators of Azure and of Google Cloud Storage share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tiercheck.infra.process import LOOPBACK, ReservedPort
from tiercheck.infra.side_server import side_server, wait_until_up
from tiercheck.stores.backend import PlaceT, StoreServer
from tiercheck.stores.base import StoreError
from tiercheck.stores.proxy.requests import StoreProtocol
from tiercheck.stores.proxy.server import StoreProxy


class Emulator(StoreServer[PlaceT]):
    """One process behind a proxy, which passes every request until it is given another `ask`."""

    proxy: StoreProxy

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._port = ReservedPort()
        self._url = f"http://{LOOPBACK}:{self._port.number}"

    def start(self) -> None:
        """Start it, and create the container."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._process.start(self._folder)
        wait_until_up(self._process, self._is_up)

    def stop(self) -> None:
        """End the emulator and the proxy."""
        self.proxy.close()
        self._process.close()
        self._port.release()

    def failure(self) -> str | None:
        """Tell of the death of the emulator, or of a bug in the proxy."""
        return self._process.failure() or self.proxy.breakdown or None

    def _prepare(
        self,
        label: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        log: Path,
        protocol: StoreProtocol,
    ) -> None:
        self._process = side_server(label, command, {"HOME": str(self._folder), **environment}, log)
        self.proxy = StoreProxy(self._port.number, protocol)

    def _create_container(self) -> None:
        raise NotImplementedError

    def _is_up(self) -> bool:
        try:
            self._create_container()
        except StoreError:
            return False
        return True
