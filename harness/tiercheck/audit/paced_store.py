"""The only way in which an audit reaches a store: reads and listings, at a capped rate."""

import threading
import time
from collections.abc import Iterator
from typing import Any

from tiercheck.stores.backend import StoreBackend
from tiercheck.stores.base import ScannedStore, StoredObject

DEFAULT_REQUESTS_PER_S = 100
_OBJECTS_IN_A_PAGE = 1000  # on S3 and GCS; Azure's pages are larger


class PacedStore:
    """It has no method that writes."""

    def __init__(
        self, store: ScannedStore, backend: StoreBackend[Any], requests_per_s: float | None
    ) -> None:
        self.backend = backend
        self.requests = 0
        self._store = store
        self._pause_s = 1 / requests_per_s if requests_per_s else 0
        self._lists_by_folder = backend.keys_are_paths  # at one request for each
        self._lock = threading.Lock()
        self._next_at_s = 0.0

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """A range of an object, clamped to its end."""
        self._take_a_turn()
        return self._store.get(key, start, length)

    def scan(self, prefix: str) -> Iterator[StoredObject]:
        """The objects whose keys begin with `prefix`."""
        self._take_a_turn()
        last_folder = None
        for count, stored in enumerate(self._store.scan(prefix), 1):
            yield stored
            folder = stored.key.rpartition("/")[0] if self._lists_by_folder else None
            if count % _OBJECTS_IN_A_PAGE == 0 or folder != last_folder:
                self._take_a_turn()
            last_folder = folder

    def _take_a_turn(self) -> None:
        with self._lock:
            self.requests += 1
            at_s = max(self._next_at_s, now_s := time.monotonic())
            self._next_at_s = at_s + self._pause_s
        time.sleep(at_s - now_s)
