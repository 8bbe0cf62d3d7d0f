"""The interface of an object store."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import msgspec


class StoreError(Exception):
    """The store failed. This never means that an object is absent, unless it is the subclass."""


class ObjectNotFound(StoreError):
    """The store answered that it has no such object."""


class Place(msgspec.Struct, frozen=True, tag=True):
    """Where some objects are, with all that a client needs to reach them. It travels as JSON."""


class StoredObject(NamedTuple):
    """One line of a listing."""

    key: str
    size_bytes: int


class ObjectStore(Protocol):
    """Keys are paths with forward slashes. Every method may be called from several threads."""

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replaces the object as a whole: no reader sees a part of it."""

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """A range that reaches past the end is clamped."""

    def delete(self, key: str) -> None:
        """Succeeds when the object is already absent."""

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Sorted by key."""


class ScannedStore(ObjectStore, Protocol):
    """A store whose listing can be read without being held whole."""

    def scan(self, prefix: str = "") -> Iterator[StoredObject]:
        """Like `list`, in any order. It asks the store for more only as it is read."""
