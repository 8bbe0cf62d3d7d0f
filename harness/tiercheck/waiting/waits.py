"""Waiting for named conditions. What an expired wait means depends on what was waited for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tiercheck.outcomes import FieldValue, Inconclusive, Violation, broken
from tiercheck.waiting.clock import Clock, ProxiedClock
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.fault import InjectedFault
from tiercheck.waiting.throttling import LONGEST_THROTTLING_S, THROTTLED

T = TypeVar("T")

_FIRST_PAUSE_S = 0.005
_LONGEST_PAUSE_S = 0.05
# A harness that overslept for more than this share of a wait cannot blame the broker.
_STARVED_SHARE = 0.25
_MAX_SHOWN_CHARACTERS = 300


class Expired(Inconclusive):
    """A wait has run out. `last` is what it saw last. Unless caught, the check is inconclusive."""

    def __init__(self, condition: str, last: object, within_s: float, starved: bool) -> None:
        self.condition = condition
        self.last = last
        self.observed = f"{shorten(last)} after {within_s:g} s"
        self.starved = starved
        excuse = "; the harness was short of CPU time" if starved else ""
        super().__init__(f"waited in vain until {condition}; saw {self.observed}{excuse}")


@contextmanager
def expiry_as_violation(kind: str, promise: str, **fields: FieldValue) -> Iterator[None]:
    """Counts the expiry of the block's wait for `promise` against the target."""
    try:
        yield
    except Expired as expired:
        # The wait may contain one for a precondition, and that is not the promise.
        if expired.starved or expired.condition != promise:
            raise
        raise broken(kind, expected=promise, observed=expired.observed, **fields) from None


def shorten(value: object) -> str:
    """The value as text, cut to a length that a message can hold."""
    text = str(value)
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else text[:_MAX_SHOWN_CHARACTERS] + "..."


def exactly(wanted: int) -> Callable[[int], bool]:
    """A condition for a wait, which accepts only this number."""
    return lambda value: value == wanted


def at_least(least: int) -> Callable[[int], bool]:
    """A condition for a wait, which accepts this number or a greater one."""
    return lambda value: value >= least


def at_most(most: int) -> Callable[[int], bool]:
    """A condition for a wait, which accepts this number or a smaller one."""
    return lambda value: value <= most


def nothing(value: object) -> bool:
    """A condition for a wait, which accepts None and anything empty."""
    return not value


class Waits:
    """The `wait` fixture: a check's waits, and its record of what it has shown on the way.

    Each wait calls `observe` until `accept` takes its value, and returns that value. It lasts for
    `within_s`, by default the target's `deadlines.background_s`. Time in which the broker throttles
    the check does not count, nor does time in which the harness's S3 proxy holds the broker up.
    """

    def __init__(self, clock: Clock, deadlines: Deadlines) -> None:
        self.clock = clock
        self.deadlines = deadlines
        self.witnesses: list[str] = []
        self.doubts: list[str] = []  # what the harness saw on the way, and forbids a pass
        self.breaches: list[Violation] = []  # seen on the way, without blocking the check
        self.faults: list[InjectedFault] = []  # all that the check has injected
        # A broker with slow timers need not be asked twenty times a second.
        self._longest_pause_s = min(max(_LONGEST_PAUSE_S, deadlines.round_s / 50), 1)

    def witness(self, fact: str, holds: bool = True) -> None:
        """Records a fact that shows that the check's path ran.

        Unless it `holds`, that is inconclusive.
        """
        if not holds:
            raise Inconclusive(f"could not show that {fact}")
        if fact not in self.witnesses:
            self.witnesses.append(fact)

    @contextmanager
    def summarised(self, fact: str) -> Iterator[None]:
        """Records one witness in place of all that the block records."""
        recorded = len(self.witnesses)
        yield
        del self.witnesses[recorded:]
        self.witness(fact)

    def until(
        self,
        condition: str,
        observe: Callable[[], T],
        accept: Callable[[T], object] = bool,
        *,
        within_s: float | None = None,
    ) -> T:
        """Waits for a precondition. Expiry makes the check inconclusive."""
        value = self.poll(condition, observe, accept, within_s=within_s)
        self.witness(condition)
        return value

    def for_promise(
        self,
        kind: str,
        promise: str,
        observe: Callable[[], T],
        accept: Callable[[T], object] = bool,
        *,
        within_s: float | None = None,
        **fields: FieldValue,
    ) -> T:
        """Waits for the promise itself. Expiry is a violation of this `kind`."""
        with expiry_as_violation(kind, promise, **fields):
            return self.until(promise, observe, accept, within_s=within_s)

    def poll(
        self,
        condition: str,
        observe: Callable[[], T],
        accept: Callable[[T], object] = bool,
        *,
        within_s: float | None = None,
    ) -> T:
        """Like `until`, for routine waits that are not worth a line in the report."""
        within_s = self.deadlines.background_s if within_s is None else within_s
        began_s, lag_s = self.clock.monotonic_s(), 0.0
        pause_s, overslept_s, throttled_before_s = _FIRST_PAUSE_S, 0.0, THROTTLED.total_s
        while True:
            throttled_s = min(THROTTLED.total_s - throttled_before_s, LONGEST_THROTTLING_S)
            # The last look must begin after the deadline, or a slow look would shorten the wait.
            is_last = self.clock.monotonic_s() >= began_s + within_s + throttled_s + lag_s
            if accept(value := observe()):
                return value
            if is_last:
                granted_s, lag_s = lag_s, min(self._proxy_lag_s(began_s), within_s)
                if lag_s <= granted_s:
                    is_starved = overslept_s + lag_s > (within_s + lag_s) * _STARVED_SHARE
                    raise Expired(condition, value, within_s, is_starved)
            paused_at_s = self.clock.monotonic_s()
            self.clock.pause(pause_s)
            overslept_s += self.clock.monotonic_s() - paused_at_s - pause_s
            pause_s = min(pause_s * 1.5, self._longest_pause_s)

    def _proxy_lag_s(self, since_s: float) -> float:
        return self.clock.lag_s_since(since_s) if isinstance(self.clock, ProxiedClock) else 0
