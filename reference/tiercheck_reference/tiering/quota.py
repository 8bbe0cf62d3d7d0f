"""A limit on a node's traffic to or from the store (KIP-956)."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiercheck_reference.config.setting import LONG_MAX
from tiercheck_reference.tasks import pause

_BURST_SECONDS = 1.0
_RECHECK_MS = 20  # the rate is dynamic, so a wait cannot be worked out in advance


class Quota:
    """A transfer may begin while at most a burst is owed, and is then charged in full."""

    def __init__(self, bytes_per_second: Callable[[], int]) -> None:
        self._bytes_per_second = bytes_per_second
        self._owed_bytes = 0.0
        self._reserved_bytes = 0
        self._settled_at_s = 0.0
        self._queue = asyncio.Lock()

    def charge(self, size_bytes: int) -> None:
        if self._bytes_per_second() != LONG_MAX:
            self._settle()
            self._owed_bytes += size_bytes

    @contextmanager
    def reserving(self, size_bytes: int) -> Iterator[None]:
        """For a transfer whose size shows only at its end. Meanwhile others count on the worst."""
        self._reserved_bytes += size_bytes
        try:
            yield
        finally:
            self._reserved_bytes -= size_bytes

    def is_exceeded(self) -> bool:
        if self._owed_bytes:
            self._settle()
        return self._owed_bytes + self._reserved_bytes > self._bytes_per_second() * _BURST_SECONDS

    async def wait_for_turn(self) -> None:
        """First come, first served, so that one partition's backlog starves no other."""
        if self._owed_bytes:
            async with self._queue:
                while self.is_exceeded():
                    await pause(_RECHECK_MS)

    def _settle(self) -> None:
        now_s = asyncio.get_running_loop().time()
        paid_bytes = (now_s - self._settled_at_s) * self._bytes_per_second()
        self._owed_bytes, self._settled_at_s = max(0.0, self._owed_bytes - paid_bytes), now_s
