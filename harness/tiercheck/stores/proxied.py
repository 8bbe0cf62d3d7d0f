"""A store behind the S3 proxy, which is listed again only where a request may have changed it.

Checks poll for objects many times a second, in the process that also runs the proxy. Parsing a
whole listing for each poll would starve the proxy, and with it the broker.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from os.path import commonprefix

from tiercheck.stores.base import ObjectStore, StoredObject

_LISTING_LASTS_S = 3  # for the rare change whose end the proxy does not see
_MOST_PARTIAL_LISTINGS = 6


@dataclass
class _Listing:
    expires_at_s: float
    stale: set[str]  # the keys, or their beginnings, that must be listed again
    objects: list[StoredObject] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


def _shared_beginning(keys: list[str]) -> str:
    return commonprefix(keys)  # noqa: RUF071 - the prefix of a listing may end within a name


def _stems(keys: Iterable[str]) -> list[str]:
    """For each folder, the beginning that its keys share."""
    by_folder = defaultdict(list)
    for key in keys:
        by_folder[key.rpartition("/")[0]].append(key)
    stems = [_shared_beginning(each) for each in by_folder.values()]
    return stems if len(stems) <= _MOST_PARTIAL_LISTINGS else [_shared_beginning(stems)]


class ProxiedStore:
    """An `ObjectStore` that remembers listings. It must be told of every write and delete."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._listings: dict[str, _Listing] = {}  # by prefix

    def note_change(self, key: str) -> None:
        """Makes the next listing ask the store about this key."""
        with self._lock:
            for prefix, listing in self._listings.items():
                if key.startswith(prefix):
                    listing.stale.add(key)

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replaces the object as a whole."""
        self._store.put(key, chunks, size_bytes)
        self.note_change(key)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Returns a range of the object, always from the store itself."""
        return self._store.get(key, start, length)

    def delete(self, key: str) -> None:
        """Removes the object, which may be absent already."""
        self._store.delete(key)
        self.note_change(key)

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Returns the objects under `prefix` by key, with every change noted before the call."""
        with self._lock:
            now_s = time.monotonic()
            self._listings = {p: e for p, e in self._listings.items() if e.expires_at_s > now_s}
            listing = self._listings.setdefault(
                prefix, _Listing(now_s + _LISTING_LASTS_S, {prefix})
            )
        with listing.lock:
            with self._lock:
                stale, listing.stale = listing.stale, set()
            try:
                for stem in [prefix] if prefix in stale else _stems(stale):
                    others = [each for each in listing.objects if not each.key.startswith(stem)]
                    listing.objects = sorted(others + self._store.list(stem))
            except BaseException:
                with self._lock:
                    listing.stale |= stale
                raise
            return listing.objects.copy()
