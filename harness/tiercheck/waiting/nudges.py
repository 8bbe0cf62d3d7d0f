"""Waiting for background work that a broker may put off until more is written."""

from collections.abc import Callable
from typing import TypeVar

from tiercheck.waiting.waits import Waits

T = TypeVar("T")

_NUDGES_PER_DEADLINE = 8


def nudging(wait: Waits, observe: Callable[[], T], nudge: Callable[[], object]) -> Callable[[], T]:
    """Wraps the `observe` of one wait, so that `nudge` is called each time the wait drags on.

    A broker that does the work at once is never nudged.
    """
    interval_s = wait.deadlines.background_s / _NUDGES_PER_DEADLINE
    due_s = wait.clock.monotonic_s() + interval_s

    def observe_after_any_nudge() -> T:
        nonlocal due_s
        if wait.clock.monotonic_s() >= due_s:
            nudge()
            due_s = wait.clock.monotonic_s() + interval_s
        return observe()

    return observe_after_any_nudge
