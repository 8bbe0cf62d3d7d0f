"""Where one check's or one broker's plugin keeps its data, apart from every other's."""

import re
import secrets
import shutil
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from tiercheck.config.secret import Secret
from tiercheck.errors import TargetUnavailable
from tiercheck.plugin.subject import StoreVisibility, Subject
from tiercheck.stores.base import ObjectStore, StoreError
from tiercheck.stores.kinds import KEY_PREFIX_PLACEHOLDERS, AnyPlace, backend_of, open_store

DEFAULT_KEY_PREFIX = "tiered/"


class Sandbox:
    """A scratch folder, and a new place on the store's server if there is one."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._name = f"tiercheck-{secrets.token_hex(6)}"
        self._serials = count()
        self._cleanup = ExitStack()
        self.folder = Path(subject.work_folder, self._name)
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir(parents=True)
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)

    def settings(
        self, *, proxy_port: int | None = None, key_prefix: str = DEFAULT_KEY_PREFIX
    ) -> dict[str, Secret]:
        """For one instance: each call gives a new, empty cache folder."""
        cache = self.folder / f"cache-{next(self._serials)}"
        values = {"scratch": str(self.scratch), "cache": str(cache)}
        if (place := self.on_server) is not None:
            values |= backend_of(place).values(place, proxy_port)
        values |= dict.fromkeys(KEY_PREFIX_PLACEHOLDERS, key_prefix)
        filled = self._subject.settings.filled(values.__getitem__)
        for value in filled.values():
            self._make_folder(value)
        return filled

    @cached_property
    def on_server(self) -> AnyPlace | None:
        """Its own place in the store that the settings name, which is made on first use."""
        if (shared := self._subject.store) is None:
            return None
        try:
            place: AnyPlace = backend_of(shared).new_place(shared, self._name)
        except StoreError as error:
            raise TargetUnavailable(f"the store does not answer: {error}") from None
        self._cleanup.callback(_empty, place)
        return place

    @property
    def places(self) -> dict[StoreVisibility, AnyPlace]:
        """Each place that the settings may lead to."""
        on_server = {StoreVisibility.SERVER: self.on_server} if self.on_server else {}
        return {**on_server, StoreVisibility.SCRATCH: str(self.scratch)}

    @cached_property
    def stores(self) -> dict[StoreVisibility, ObjectStore]:
        """A client for each of those places, with no fault in between."""
        return {
            visibility: self._cleanup.enter_context(open_store(place))
            for visibility, place in self.places.items()
        }

    def close(self) -> None:
        """Remove the folder and the objects."""
        self._cleanup.close()

    def _make_folder(self, value: Secret) -> None:
        """Plugins expect their folders to exist. A name with a dot is taken for a file's."""
        if re.fullmatch(re.escape(str(self.folder)) + r"(/[\w-]+)+/?", value.revealed):
            Path(value.revealed).mkdir(parents=True, exist_ok=True)


def _empty(place: AnyPlace) -> None:
    # This only frees space, since the end of the run removes the rest.
    with suppress(StoreError), open_store(place) as store:
        for stored in store.list():
            store.delete(stored.key)
