"""The store of a certification: a server of ours, or a gateway to the vendor's own S3 store."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tiercheck.errors import UsageError, unknown_name
from tiercheck.infra.process import LOOPBACK
from tiercheck.infra.provision.cache import Progress
from tiercheck.plugin.settings import PluginSettings
from tiercheck.stores.backend import StoreBackend, StoreServer
from tiercheck.stores.kinds import BACKENDS, KEY_PREFIX_PLACEHOLDERS, SERVED_BACKENDS, AnyPlace
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.stores.s3.gateway.gateway import S3Gateway
from tiercheck.stores.s3.gateway.store_file import read_store_file


class CertificationStore:
    """The store that the placeholders in a plugin's settings ask for, if they ask for one."""

    def __init__(self, chosen: str | None, settings: PluginSettings) -> None:
        """Refuse a choice that the settings do not lead to, and start nothing."""
        self.place: AnyPlace | None = None
        self.description = ""
        self._server: StoreServer[Any] | S3Gateway | None = None
        self._own: S3Bucket | None = None
        self.backend = backend = named_backend(settings)
        if chosen is None:
            return
        if chosen.lower() not in BACKENDS:
            if not Path(chosen).exists() and not chosen.lower().endswith(".toml"):
                raise unknown_name("store", chosen, (*BACKENDS, "a store.toml"))
            self._own = read_store_file(Path(chosen))
            if backend is None or backend.place_type is not S3Bucket:
                raise UsageError(f"--store {chosen} needs a setting that has ${{s3.endpoint}}")
        elif backend is not None and backend.name != chosen.lower():
            raise UsageError(
                f"--store {chosen} cannot fill in ${{{backend.address_placeholder}}};"
                f" use --store {backend.name}"
            )

    def start(self, cleanup: ExitStack, folder: Path, logs: Path, progress: Progress) -> None:
        """Provision and start the server, which `cleanup` will stop."""
        if self._own is not None:
            self._server = gateway = S3Gateway(self._own)
            cleanup.callback(gateway.stop)
            gateway.start()
            self.description = f"the vendor's own: {gateway.description}"
            url = f"http://{LOOPBACK}:{gateway.port}"
            self.place = S3Bucket(url, "", gateway.region, gateway.access_key, gateway.secret_key)
        elif (backend := self.backend) is not None:
            backend.provision(progress)
            progress(f"Starting {backend.label}")
            self._server = server = backend.server(folder, logs / f"{backend.name}.log")
            cleanup.callback(server.stop)
            server.start()
            self.description, self.place = server.description, server.place

    @property
    def prefix(self) -> str | None:
        """Where it writes in the vendor's bucket."""
        return self._server.prefix if isinstance(self._server, S3Gateway) else None

    @property
    def longest_key_part(self) -> int | None:
        """The limit of a server of ours that its cloud does not have."""
        return self._server.longest_key_part if isinstance(self._server, StoreServer) else None

    def failure(self) -> str | None:
        """Tell of the death of the server."""
        return self._server.failure() if self._server else None

    def incidents(self) -> list[str]:
        """Errors of the vendor's store, or refusals of the gateway, that nobody injected."""
        return self._server.incidents if isinstance(self._server, S3Gateway) else []

    def notices(self) -> list[str]:
        """Return what the user should know of the vendor's store, once it has stopped."""
        leftovers = self._server.leftovers if isinstance(self._server, S3Gateway) else None
        errors = (f"an error that was not injected: {each}" for each in self.incidents())
        return [*errors, *filter(None, [leftovers])]


def named_backend(settings: PluginSettings) -> StoreBackend[Any] | None:
    """The kind of store whose placeholders the settings hold."""
    named = []
    for backend in SERVED_BACKENDS:
        if keys := settings.keys_with(*set(backend.placeholders) - set(KEY_PREFIX_PLACEHOLDERS)):
            address, container = backend.address_placeholder, backend.container_placeholder
            if not settings.keys_with(*backend.addresses):
                raise UsageError(
                    f"{min(keys)} has a placeholder of our {backend.label} store, but no setting"
                    f" has ${{{address}}}, so the plugin would turn to another"
                )
            if not settings.keys_with(container):
                raise UsageError(f"a setting has ${{{address}}}, but none has ${{{container}}}")
            named.append(backend)
    if len(named) > 1:
        both = " and ".join(f"${{{backend.address_placeholder}}}" for backend in named[:2])
        raise UsageError(f"the settings name both {both}; keep one")
    return named[0] if named else None
