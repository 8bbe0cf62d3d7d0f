"""The time, as waits and scenarios see it. A simulated target brings its own."""

import time
from collections.abc import Callable
from typing import Protocol


class Clock(Protocol):
    """The time as a wait sees it, which is virtual on a simulated target."""

    def monotonic_s(self) -> float:
        """A time in seconds that never goes back, for deadlines."""

    def now_ms(self) -> int:
        """The time in milliseconds since the epoch, for records' timestamps."""

    def pause(self, seconds: float) -> None:
        """Lets this much time pass."""


class SystemClock:
    """The real time."""

    def monotonic_s(self) -> float:
        """A time in seconds that never goes back."""
        return time.monotonic()

    def now_ms(self) -> int:
        """The time in milliseconds since the epoch."""
        return time.time_ns() // 1_000_000

    def pause(self, seconds: float) -> None:
        """Sleeps for this long."""
        time.sleep(seconds)


class ProxiedClock(SystemClock):
    """The real time, for a broker that reaches its store through the harness's S3 proxy."""

    def __init__(self, lag_s_since: Callable[[float], float]) -> None:
        """`lag_s_since` tells how long the proxy has held the broker up since a monotonic time."""
        self.lag_s_since = lag_s_since
