"""A limit on a node's traffic to or from the store (KIP-956)."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiercheck_reference.config.setting import LONG_MAX
from tiercheck_reference.tasks import pause

_BURST_SECONDS = 1.0
_THROTTLE_WINDOW_S = 60
_RECHECK_MS = 20  # the rate is dynamic, so a wait cannot be worked out in advance


class Quota:
    """A transfer may begin while at most a burst is owed, and is then charged in full."""

    def __init__(self, bytes_per_second: Callable[[], int]) -> None:
        self._bytes_per_second = bytes_per_second
        self._owed_bytes = 0.0
        self._reserved_bytes = 0
        self._settled_at_s = 0.0
        self._queue = asyncio.Lock()
        self._longest_throttle = (0.0, 0.0)  # in milliseconds, and when that was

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
        rate = self._bytes_per_second()
        if (excess_bytes := self._owed_bytes + self._reserved_bytes - rate * _BURST_SECONDS) <= 0:
            return False
        if (throttle_ms := 1000 * excess_bytes / rate) >= self.longest_throttle_ms():
            self._longest_throttle = (throttle_ms, asyncio.get_running_loop().time())
        return True

    def longest_throttle_ms(self) -> float:
        """The longest time for which a transfer has lately been told to wait."""
        throttle_ms, at_s = self._longest_throttle
        return throttle_ms if asyncio.get_running_loop().time() - at_s < _THROTTLE_WINDOW_S else 0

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
