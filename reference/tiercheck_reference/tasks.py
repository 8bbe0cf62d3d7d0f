"""Background work that outlives its failures, and wakes up in a repeatable order."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tiercheck.stores.base import StoreError
from tiercheck_reference.pausing import PauseSwitch

logger = logging.getLogger(__name__)

_STOP_GRACE_SECONDS = 1.0
_LONGEST_SLICE_MS = 1000


@contextmanager
def surviving(activity: str, subject: object = "") -> Iterator[None]:
    """Logs a failure of the block and carries on. The caller tries again in its next round."""
    try:
        yield
    except (StoreError, OSError) as error:
        logger.warning("Failed to %s %s: %s", activity, subject, error)
    except Exception:
        logger.exception("Failed to %s %s", activity, subject)


async def pause(duration_ms: int) -> None:
    await asyncio.sleep(max(duration_ms, 1) / 1000)


async def pause_for_setting(duration_ms: Callable[[], int]) -> None:
    """For a dynamic setting. A long pause ends early if the setting is lowered meanwhile."""
    paused_ms = 0
    while True:
        await pause(slice_ms := min(duration_ms() - paused_ms, _LONGEST_SLICE_MS))
        paused_ms += slice_ms
        if paused_ms >= duration_ms():
            return


class Tasks:
    """Tasks that stop together. At most one runs under each key."""

    def __init__(self, switch: PauseSwitch | None = None) -> None:
        self._switch = switch
        self._running: dict[Hashable, asyncio.Task[None]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._running

    def start(self, key: Hashable, work: Coroutine[Any, Any, None]) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            work.close()  # in case it was cancelled before its first step
            if self._running.get(key) is task:
                del self._running[key]

        pausable = work if self._switch is None else self._switch.run(work)
        self._running[key] = asyncio.create_task(pausable)
        self._running[key].add_done_callback(forget)

    def cancel(self, key: Hashable) -> None:
        """The key is free at once."""
        if (task := self._running.pop(key, None)) is not None:
            task.cancel()

    def repeat(self, activity: str, interval_ms: int, work: Callable[[], None]) -> None:
        async def rounds() -> None:
            while True:
                await pause(interval_ms)
                with surviving(activity):
                    work()

        self.start(activity, rounds())

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def stop(self) -> None:
        self.cancel_all()
        if running := list(self._running.values()):
            await asyncio.wait(running, timeout=_STOP_GRACE_SECONDS)


class Signal:
    """Wakes those who wait at that moment, in the order in which they came."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Event, None] = {}

    def fire(self) -> None:
        for waiter in self._waiters:
            waiter.set()

    @staticmethod
    async def wait_for_any(signals: Iterable["Signal"]) -> None:
        waiter, watched = asyncio.Event(), list(signals)
        for signal in watched:
            signal._waiters[waiter] = None
        try:
            await waiter.wait()
        finally:
            for signal in watched:
                signal._waiters.pop(waiter, None)
