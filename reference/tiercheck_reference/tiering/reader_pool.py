"""Bounds the reads that wait for the store. Nothing else passes through here."""

import asyncio
from collections.abc import Callable

from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.errors import ApiError


class ReaderPool:
    """`async with` it around a read. One whose request expires gives up its place.

    A change in the number of `readers` takes effect when the next read begins or ends.
    """

    def __init__(self, readers: Callable[[], int], max_pending: int) -> None:
        self._wanted_size = readers
        self._size = readers()
        self._readers = asyncio.Semaphore(self._size)
        self._max_pending = max_pending
        self._taken_places = 0

    @property
    def queued(self) -> int:
        """The reads that wait for a reader."""
        return max(0, self._taken_places - self._size)

    def is_full(self) -> bool:
        return self._taken_places >= self._wanted_size() + self._max_pending

    async def __aenter__(self) -> None:
        if self.is_full():
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "the queue of remote reads is full")
        self._taken_places += 1
        try:
            self._grow()
            while self._size > self._wanted_size() and not self._readers.locked():
                await self._readers.acquire()  # an idle reader, so this does not wait
                self._size -= 1
            await self._readers.acquire()
        except BaseException:
            self._taken_places -= 1
            raise

    async def __aexit__(self, *failure: object) -> None:
        self._taken_places -= 1
        if self._size > self._wanted_size():
            self._size -= 1
        else:
            self._readers.release()
            self._grow()

    def _grow(self) -> None:
        while self._size < self._wanted_size():
            self._size += 1
            self._readers.release()
