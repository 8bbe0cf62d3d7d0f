"""A store that packs several segments into one object, and knows from a database where each is."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from uuid import uuid4

from tiercheck.stores.base import ObjectNotFound
from tiercheck_reference.seams import AsyncStore
from tiercheck_reference.tasks import Tasks, pause, surviving

_GATHER_MS = 10
_TIDY_MS = 50
_MERGED_OBJECTS = 3
_SMALL_OBJECT_BYTES = 64 * 1024

# A loss of power is not among the faults, so the database need only outlast its process.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS objects (name TEXT PRIMARY KEY, size INTEGER);
CREATE TABLE IF NOT EXISTS pieces (key TEXT PRIMARY KEY, object TEXT, start INTEGER, size INTEGER);
CREATE INDEX IF NOT EXISTS pieces_by_object ON pieces (object);
CREATE TABLE IF NOT EXISTS indexes (key TEXT PRIMARY KEY, data BLOB);
"""
_LIVE_BYTES = """
SELECT name, objects.size, total(pieces.size), count(key)
FROM objects LEFT JOIN pieces ON object = name GROUP BY name ORDER BY min(key)
"""


class PackedStore:
    """Only segments reach the store. Their indexes and manifests stay in the database.

    An object is on record before it is written, and until it is deleted, so a crash leaks none.
    One that holds deleted segments is written anew without them, under another name.
    """

    def __init__(self, store: AsyncStore, database: Path, *, mixes_topics: bool) -> None:
        """With `mixes_topics`, uploads that come together share an object. Otherwise each has its
        own, and the small objects of one partition are merged later."""
        self._store = store
        self._mixes_topics = mixes_topics
        self._database = sqlite3.connect(database)
        self._database.executescript(_SCHEMA)
        self._gathered: dict[str, bytes] = {}
        self._upload: asyncio.Task[None] | None = None
        self._busy: set[str] = set()  # the objects that are being written or replaced
        self._tasks = Tasks()
        self._tasks.repeat("tidy the store", _TIDY_MS, self._tidy)

    async def put(self, key: str, chunks: Iterator[bytes], size_bytes: int) -> None:
        """Returns once the data is durable."""
        data = b"".join(chunks)
        if not key.endswith(".log"):
            with self._database:
                self._database.execute("REPLACE INTO indexes VALUES (?, ?)", (key, data))
        elif self._mixes_topics:
            self._gathered[key] = data
            self._upload = self._upload or asyncio.create_task(self._write_gathered())
            await asyncio.shield(self._upload)
        else:
            await self._write(_folder_of(key), {key: data})

    async def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Returns a range of what was put, from whichever object holds it now."""
        for (data,) in self._database.execute("SELECT data FROM indexes WHERE key = ?", (key,)):
            return bytes(data[start:][:length])
        while place := self._place_of(key):
            name, position, size_bytes = place
            wanted_bytes = size_bytes - start if length is None else min(length, size_bytes - start)
            try:
                return await self._store.get(name, position + start, max(0, wanted_bytes))
            except ObjectNotFound:
                if self._place_of(key) == place:
                    raise
        raise ObjectNotFound(key)

    async def delete(self, key: str) -> None:
        """The bytes leave the store in the background."""
        with self._database:
            for table in ("indexes", "pieces"):
                self._database.execute(f"DELETE FROM {table} WHERE key = ?", (key,))

    def _place_of(self, key: str) -> tuple[str, int, int] | None:
        query = "SELECT object, start, size FROM pieces WHERE key = ?"
        return next(self._database.execute(query, (key,)), None)

    async def _write_gathered(self) -> None:
        await pause(_GATHER_MS)
        pieces, self._gathered, self._upload = self._gathered, {}, None
        await self._write("shared", pieces)

    async def _write(
        self, folder: str, pieces: Mapping[str, bytes], *, moves: bool = False
    ) -> None:
        name, data = f"{folder}/{uuid4().hex}", b"".join(pieces.values())
        with self._database:
            self._database.execute("INSERT INTO objects VALUES (?, ?)", (name, len(data)))
        self._busy.add(name)
        try:
            await self._store.put(name, iter([data]), len(data))
        finally:
            self._busy.discard(name)
        position = 0
        with self._database:
            for key, piece in pieces.items():
                if not moves or self._place_of(key):  # it may have been deleted meanwhile
                    row = (key, name, position, len(piece))
                    self._database.execute("REPLACE INTO pieces VALUES (?, ?, ?, ?)", row)
                position += len(piece)

    def _tidy(self) -> None:
        small: defaultdict[str, list[str]] = defaultdict(list)
        for name, size_bytes, live_bytes, pieces in self._database.execute(_LIVE_BYTES).fetchall():
            if name in self._busy:
                continue
            if live_bytes < size_bytes or not pieces:
                self._start_replacing([name])
            elif size_bytes < _SMALL_OBJECT_BYTES and not self._mixes_topics:
                small[_folder_of(name)].append(name)
        for names in small.values():
            if len(names) >= _MERGED_OBJECTS:
                self._start_replacing(names)

    def _start_replacing(self, names: Sequence[str]) -> None:
        self._busy.update(names)
        self._tasks.start(object(), self._replace(names))

    async def _replace(self, names: Sequence[str]) -> None:
        """Moves what is live to one new object, and deletes these."""
        with surviving("replace", names):
            query = "SELECT key, start, size FROM pieces WHERE object = ?"
            live: dict[str, bytes] = {}
            for name in names:
                if rows := self._database.execute(query, (name,)).fetchall():
                    data = await self._store.get(name)
                    live |= {key: data[start : start + size] for key, start, size in rows}
            if live:
                await self._write(_folder_of(names[0]), live, moves=True)
            for name in names:
                await self._store.delete(name)
                with self._database:
                    self._database.execute("DELETE FROM objects WHERE name = ?", (name,))
        self._busy.difference_update(names)


def _folder_of(key: str) -> str:
    return key.rpartition("/")[0]
