"""What the probes of one survey share: their findings, and their way to the broker."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.checks.cluster import Cluster
from tiercheck.checks.context import Context
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.permissions import Forbidden
from tiercheck.outcomes import Inconclusive
from tiercheck.targets.survey.given import Given
from tiercheck.targets.survey.timers import Timers
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.throttling import LONGEST_THROTTLING_S, THROTTLED
from tiercheck.waiting.waits import Expired, shorten

LIMIT_S = 60
_TIDYING_S = 3
_PROBING_S = LIMIT_S - _TIDYING_S  # from the survey's beginning, so the first topics count
_PROBE_DEADLINES = Deadlines(background_s=20, prompt_s=8, round_s=10)  # at most 5 looks a second


class FeatureProbe(NamedTuple):
    """Work that decides whether the broker has these features."""

    features: tuple[Capability, ...]
    run: Callable[[], None]


class _EndingClock(SystemClock):
    """Ends every wait of a probe once the survey is over."""

    def __init__(self, is_over: threading.Event) -> None:
        self._is_over = is_over

    def pause(self, seconds: float) -> None:
        if self._is_over.wait(seconds):
            raise Inconclusive("the survey is over")


class Surveyor:
    """Holds the handle as it is learnt. Its methods may be called from any probe's thread."""

    def __init__(self, context: Context, given: Given, timers: Timers) -> None:
        self.handle = replace(context.handle, capabilities=frozenset(), is_surveyed=True)
        self.given = given
        self.timers = timers
        self.echoes_any_setting = False
        self.lock = threading.RLock()
        self._first = context
        self._is_over = threading.Event()
        self._clock = _EndingClock(self._is_over)
        self._began_s, self._throttled_before_s = time.monotonic(), THROTTLED.total_s

    def has(self, feature: Capability) -> bool:
        """Whether the feature is found or owed, so far."""
        return feature in self.handle.capabilities

    def is_decided(self, feature: Capability) -> bool:
        """Whether a probe has found the feature, or looked for it in vain."""
        return self.has(feature) or feature in self.handle.not_found

    def owes(self, feature: Capability) -> bool:
        """Whether the feature is declared or implied."""
        return feature in (self.given.has | self.given.implied) - self.given.lacks

    def found(self, feature: Capability) -> None:
        """Records that the broker has the feature, unless the user has said otherwise."""
        if feature not in self.given.lacks:
            self.change(capabilities=lambda had: had | {feature})

    def missed(
        self, feature: Capability, reason: str, *, is_offered: bool = True, presume: bool = False
    ) -> None:
        """Records why the feature was not seen. It `is_offered` unless the broker refused it."""
        if feature in self.given.lacks:
            return
        is_kept = feature in self.given.has or (is_offered and (presume or self.owes(feature)))
        self.change(
            capabilities=lambda had: had | {feature} if is_kept else had - {feature},
            not_found=lambda others: others | {feature: reason},
        )

    def withhold(self, reason: str, *needs: Capability | Control) -> None:
        """Makes the checks with one of these needs `not-run`."""
        self.change(withheld=lambda others: others | {need.value: reason for need in needs})

    def change(self, **changes: Callable[..., object]) -> None:
        """Replaces fields of the handle, each by a function of its present value."""
        with self.lock:
            new = {name: change(getattr(self.handle, name)) for name, change in changes.items()}
            self.handle = replace(self.handle, **new)

    def change_dialect(self, **changes: object) -> None:
        """Replaces fields of the dialect."""
        self.change(dialect=lambda dialect: replace(dialect, **changes))

    @contextmanager
    def cluster(self, **dialect: object) -> Iterator[tuple[Context, Cluster]]:
        """Connections and topics of a probe's own, on the handle so far with these changes."""
        self.pause(0)
        handle = self.handle
        probing = replace(handle.dialect, deadlines=_PROBE_DEADLINES, **dialect)
        # Records are known in the store by their random values, so no two probes share a seed.
        context = Context(
            replace(handle, dialect=probing), self._first.control, Random(), exclusive=False
        )
        context.wait.clock = self._clock
        cluster = Cluster(context)
        try:
            yield context, cluster
        finally:
            # What a probe has learnt stands. A foreign cluster is swept when the run ends.
            with suppress(Exception):
                cluster.close()

    def pause(self, seconds: float) -> None:
        """Lets that much time pass, or ends the probe if the survey is over."""
        self._clock.pause(seconds)

    def is_soon_so(self, observe: Callable[[], object], within_s: float) -> bool:
        """Whether `observe` gives something true within that time."""
        deadline_s = time.monotonic() + within_s
        while not observe():
            if time.monotonic() >= deadline_s:
                return False
            self.pause(0.1)
        return True

    def run_side_by_side(self, probes: Sequence[FeatureProbe]) -> None:
        """Returns when all have ended or the time is up, and shows what it still waits for."""
        threads = {
            threading.Thread(target=self._run, args=(probe,), daemon=True): probe
            for probe in probes
            if not self.given.lacks.issuperset(probe.features)
        }
        # A broker that was slow to make the first topics must not lose every feature for that.
        limit_s = max(_PROBING_S, self._spent_s() + _PROBING_S / 2)
        try:
            for thread in threads:
                thread.start()
            while (busy := [t for t in threads if t.is_alive()]) and self._spent_s() < limit_s:
                names = ", ".join(threads[thread].features[0] for thread in busy)
                self._first.progress(f"Surveying, for at most {LIMIT_S} s: looking for {names}")
                busy[0].join(0.5)
        finally:
            self._is_over.set()
            deadline_s = time.monotonic() + _TIDYING_S
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, deadline_s - time.monotonic()))
        for probe in threads.values():
            self._give_up(probe, f"it was not seen within the survey's {LIMIT_S} s")

    def _spent_s(self) -> float:
        """As in a check's waits, time in which the broker throttles does not count."""
        throttled_s = min(THROTTLED.total_s - self._throttled_before_s, LONGEST_THROTTLING_S)
        return time.monotonic() - self._began_s - throttled_s

    def _run(self, probe: FeatureProbe) -> None:
        try:
            probe.run()
        except Forbidden as refusal:
            self.withhold(str(refusal), *self._undecided(probe))
        except Exception as error:  # A broker may fail a probe in any way at all.
            if not self._is_over.is_set():
                self._give_up(probe, cause_of(error))

    def _give_up(self, probe: FeatureProbe, reason: str) -> None:
        for feature in self._undecided(probe):
            self.missed(feature, reason)

    def _undecided(self, probe: FeatureProbe) -> list[Capability]:
        withheld = self.handle.withheld
        return [f for f in probe.features if not self.is_decided(f) and f not in withheld]


def cause_of(error: Exception) -> str:
    """One line that says how a probe failed."""
    text = f"waited in vain until {error.condition}" if isinstance(error, Expired) else str(error)
    return shorten(text.partition("\n")[0]) or type(error).__name__
