"""What a kind of store implements, so that runs, target files and certifications can use it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

from tiercheck.config.placeholders import fill
from tiercheck.config.secret import Secret
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import Jdk
from tiercheck.stores.base import Place, ScannedStore
from tiercheck.stores.proxy.requests import StoreProtocol
from tiercheck.stores.proxy.server import StoreProxy

PlaceT = TypeVar("PlaceT", bound=Place | str)


class Installation(NamedTuple):
    """What `doctor` says of a store's server."""

    is_present: bool
    detail: str  # where it is, or what will install it


class StoreServer(Generic[PlaceT]):
    """A store on loopback that tiercheck runs for one cluster or one certification."""

    place: PlaceT  # it is reached past every fault, and is known before the start
    description: str  # for a certificate
    proxy: StoreProxy | None = None  # a store without one has no faults below the plugin
    further_settings: Mapping[str, str] = {}  # for a plugin that is not the sample
    # The most characters between two slashes of a key, if that is fewer than its cloud allows.
    longest_key_part: int | None = None

    def start(self) -> None:
        """Return once the store takes a write, or raise `TargetUnavailable`."""

    def stop(self) -> None:
        """End its processes for good, whether or not they were started."""

    def failure(self) -> str | None:
        """Return a line that says so and the end of its log, if the store has died."""
        return None


class StoreBackend(ABC, Generic[PlaceT]):
    """All that the harness knows about one kind of store."""

    name: str  # as `--store` and a target file's `store.kind` take it
    label: str  # as messages write it
    place_type: type[PlaceT]
    # Settings that hold any of `placeholders` must hold the address and the container, such as a
    # bucket. Otherwise the plugin would turn to some store that is not ours.
    placeholders: tuple[str, ...]
    address_placeholder: str
    container_placeholder: str
    other_address_placeholders: tuple[str, ...] = ()  # they hold the address among other things
    target_file_placeholders: tuple[str, ...] = ()  # further ones, which a certification lacks
    keys_are_paths: bool = True  # a key prefix must then be a folder
    # As the store's own manual names them, for a message to someone who lacks one.
    permission_to_list: str = "listing its folders"
    permission_to_read: str = "reading its files"
    sample_backend: str  # the sample plugin's `storage.backend`
    sample_settings: ClassVar[dict[str, str]]  # its other settings, with placeholders

    @property
    def addresses(self) -> tuple[str, ...]:
        """The placeholders that lead a plugin to the server."""
        return (self.address_placeholder, *self.other_address_placeholders)

    def provision(self, progress: Progress) -> None:
        """Download and build whatever `server` needs."""

    def installation(self) -> Installation | None:
        """Tell `doctor` whether the server is installed, without downloading anything."""
        return None

    @abstractmethod
    def server(self, folder: Path, log: Path) -> StoreServer[PlaceT]:
        """Return a new server, not yet started, that keeps all of its files in `folder`."""

    @abstractmethod
    def open(self, place: PlaceT) -> AbstractContextManager[ScannedStore]:
        """Return a client for the objects at `place`. A check's own process calls this too."""

    @abstractmethod
    def values(self, place: PlaceT, proxy_port: int | None) -> dict[str, str]:
        """Return what each placeholder stands for, by way of the proxy if there is a port."""

    @abstractmethod
    def within(self, place: PlaceT, key_prefix: str) -> PlaceT:
        """Return the part of `place` whose keys begin with `key_prefix`."""

    def protocol(self, place: PlaceT) -> tuple[StoreProtocol, int] | None:
        """Return the API and the port that a proxy before `place` needs, if there can be one."""
        return None

    def broker_settings(self, server: StoreServer[PlaceT], port: int | None) -> dict[str, str]:
        """Return the settings that lead a built-in target's plugin to `server`, through `port`."""
        value_of = self.values(server.place, port).__getitem__
        sample = {key: fill(text, value_of) for key, text in self.sample_settings.items()}
        return {f"rsm.config.{k}": v for k, v in {**sample, **server.further_settings}.items()}

    def new_place(self, place: PlaceT, name: str) -> PlaceT:
        """Return an empty place on the same server, for one check of a plugin."""
        return self.within(place, f"{name}/")

    def secrets(self, place: PlaceT) -> list[Secret]:
        """Return the credentials that a broker or a plugin is wrong to print."""
        return []

    def identities(self, place: PlaceT) -> list[Secret]:
        """Return the names that go with those credentials, which a certificate hides as well."""
        return []

    def sample_sources(self) -> list[Path]:
        """Return the sample plugin's Java files for this store, which lie in `sample/`."""
        return sorted(Path(inspect.getfile(type(self))).with_name("sample").glob("*.java"))

    def sample_libraries(self, jdk: Jdk, progress: Progress) -> list[Path]:
        """Return the jars that those files need, without Kafka's and without SLF4J."""
        return []
