"""An object store in memory, and one life's slow, mortal way to it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from random import Random

from tiercheck.stores.base import ObjectNotFound, StoredObject, StoreError

_LONGEST_LATENCY_S = 0.002
# Only some reads deep in an object take time, or a large batch in small chunks would never arrive.
_NEAR_BYTES, _FAR_SHARE = 8192, 0.05


class MemoryStore:
    def __init__(self) -> None:
        self._objects: dict[str, bytes] = {}

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        if len(data := b"".join(chunks)) != size_bytes:
            raise StoreError(f"{key} has {len(data)} bytes, not {size_bytes}")
        self._objects[key] = data

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        if key not in self._objects:
            raise ObjectNotFound(key)
        return self._objects[key][start : None if length is None else start + length]

    def delete(self, key: str) -> None:
        self._objects.pop(key, None)

    def list(self, prefix: str = "") -> list[StoredObject]:
        keys = sorted(key for key in self._objects if key.startswith(prefix))
        return [StoredObject(key, len(self._objects[key])) for key in keys]


class SimulatedStore:
    def __init__(self, store: MemoryStore, random: Random, before_call: Callable[[], None]) -> None:
        self._store = store
        self._random = random
        self._before_call = before_call

    async def put(self, key: str, chunks: Iterator[bytes], size_bytes: int) -> None:
        await self._travel()
        self._store.put(key, chunks, size_bytes)

    async def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        if start < _NEAR_BYTES or self._random.random() < _FAR_SHARE:
            await self._travel()
        return self._store.get(key, start, length)

    async def delete(self, key: str) -> None:
        await self._travel()
        self._store.delete(key)

    async def _travel(self) -> None:
        await asyncio.sleep(_LONGEST_LATENCY_S * self._random.random() ** 3)
        self._before_call()
