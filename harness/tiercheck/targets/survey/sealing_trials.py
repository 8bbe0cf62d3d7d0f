"""Makes a broker do one thing to a sealed record, and so learns how its segments are sealed."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.kafka.admin import Settings
from tiercheck.kafka.cluster_handle import Roll, Sealing
from tiercheck.kafka.permissions import Forbidden
from tiercheck.targets.survey.settings import LARGEST_SEGMENT_BYTES, MIB, SegmentSize, try_settings
from tiercheck.targets.survey.surveyor import Surveyor
from tiercheck.targets.survey.timers import Chore
from tiercheck.tiering.sealing import SMALLEST_SEGMENT_BYTES
from tiercheck.tiering.topic_settings import room_for_a_filler

_SEGMENT_AGES_MS = (1, 100, 1000)
_QUICK_ROLL_S, _SLOW_ROLL_S = 0.15, 1.5
_GRACE_S = 1.5
_NUDGES = 3

HasHappened = Callable[[], bool]


class Effect(NamedTuple):
    """Something that a chore does to a sealed record on a topic with these settings."""

    chore: Chore
    settings: Settings
    arrange: Callable[[Context, Log], HasHappened]  # writes the record, but does not seal it


class Sighting(NamedTuple):
    """An effect has happened."""

    sealing: Sealing | None  # None if it took further fillers, and so says nothing about sealing
    waits_for_a_roll: bool  # it has not happened to a record in the active segment


@dataclass
class _Trial:
    sealing: Sealing
    log: Log
    has_happened: HasHappened
    sealed_at_s: float


def usual_sealing(size: SegmentSize, rolls: tuple[Roll, ...]) -> Sealing:
    """The way to seal if no trial has shown one."""
    if rolls == (Roll.BY_TIME,):
        return _by_time(size, _SEGMENT_AGES_MS[-1], _SLOW_ROLL_S)
    return _by_size(size.setting, size.size_bytes, rolls[0])


def cost_of(sealing: Sealing) -> tuple[float, ...]:
    """Orders ways to seal. One that costs more works wherever a cheaper one does."""
    is_by_time = sealing.roll is Roll.BY_TIME
    size_bytes = 2 * MIB if is_by_time else sealing.segment_bytes
    return size_bytes, sealing.roll is Roll.LATE, sealing.topic_settings is None, sealing.pause_s


class SealingTrials:
    """Tries an effect as Kafka seals, and if nothing comes of that, in the other ways too."""

    def __init__(self, surveyor: Surveyor, effect: Effect, size: SegmentSize) -> None:
        self._surveyor, self._effect, self._size = surveyor, effect, size
        self._opened = ExitStack()
        self._trials: list[_Trial] = []
        self._error: Exception | None = None

    def run(self, *, may_try_large_segments: bool = False) -> Sighting | None:
        """Returns None if nothing has happened in time. Raises if no trial could be made."""
        timers, chore = self._surveyor.timers, self._effect.chore
        with self._opened:
            context, log = self._new_log(usual_sealing(self._size, (Roll.EARLY,)))
            has_happened_unsealed = self._effect.arrange(context, log)
            log.write(*log.entries(1))  # some cleaners spare only the last batch
            deadline_s = time.monotonic() + timers.patience_s(chore)
            stage_s = min(3 + 1.5 * timers.interval_s(chore), timers.patience_s(chore) / 4)
            for stage in self._stages(may_try_large_segments):
                for sealing in stage:
                    if not self._first_success():
                        self._begin(sealing)
                if self._trials and self._surveyor.is_soon_so(self._first_success, stage_s):
                    break
            if not self._trials:
                raise self._error or ValueError("there is no way to seal")
            left_s = deadline_s - time.monotonic()
            if not self._surveyor.is_soon_so(self._first_success, left_s - stage_s):
                return Sighting(None, True) if self._happens_once_nudged(stage_s) else None
            trial = self._cheapest_success(deadline_s)
            self._measure_a_round(trial.sealing, deadline_s)
            return Sighting(trial.sealing, not has_happened_unsealed())

    def _stages(self, may_try_large_segments: bool) -> Iterator[list[Sealing]]:
        surveyor, (setting, size_bytes) = self._surveyor, self._size
        rolls = [roll for roll in surveyor.given.rolls if roll is not Roll.BY_TIME]
        by_size = [_by_size(setting, size_bytes, roll) for roll in rolls]
        if surveyor.handle.dialect.seal_command:
            yield by_size[:1]
        elif size_bytes > MIB:
            yield self._ways_by_time()
            yield from ([each] for each in by_size)
        else:
            yield by_size[:1]
            # A broker may show one size, and use a larger minimum.
            may_be_larger = size_bytes < MIB and not surveyor.given.segment_bytes
            larger = [_by_size(setting, MIB, roll) for roll in rolls if may_be_larger]
            yield [*by_size[1:], *larger, *self._ways_by_time()]
            if may_try_large_segments and may_be_larger and rolls:
                yield [_by_size(setting, LARGEST_SEGMENT_BYTES, rolls[0])]

    def _ways_by_time(self) -> list[Sealing]:
        if Roll.BY_TIME not in self._surveyor.given.rolls:
            return []
        base = {**self._effect.settings, **self._size.settings}
        for age_ms in _SEGMENT_AGES_MS:
            answer = try_settings(self._surveyor, {"segment.ms": age_ms}, base)
            if not answer.objection("segment.ms", age_ms):
                return [_by_time(self._size, age_ms, s) for s in (_QUICK_ROLL_S, _SLOW_ROLL_S)]
        return [_by_time(self._size, None, _SLOW_ROLL_S)]

    def _begin(self, sealing: Sealing) -> None:
        try:
            self._trials.append(self._trial(sealing))
        except Exception as error:  # such as a filler that is too large for this broker
            if isinstance(error, Forbidden) and sealing.roll is not Roll.BY_TIME:
                raise
            self._surveyor.pause(0)
            self._error = self._error or error
            if sealing.segment_bytes >= MIB and sealing.topic_settings is not None:
                self._begin(replace(sealing, topic_settings=None))

    def _trial(self, sealing: Sealing) -> _Trial:
        context, log = self._new_log(sealing)
        has_happened = self._effect.arrange(context, log)
        log.seal()
        return _Trial(sealing, log, has_happened, time.monotonic())

    def _new_log(self, sealing: Sealing) -> tuple[Context, Log]:
        opening = self._surveyor.cluster(sealing=sealing, tiered_sealing=None)
        context, cluster = self._opened.enter_context(opening)
        return context, cluster.create_topic(self._effect.settings).logs[0]

    def _first_success(self) -> _Trial | None:
        return next((trial for trial in self._trials if trial.has_happened()), None)

    def _cheapest_success(self, deadline_s: float) -> _Trial:
        """A cheaper way may only have been passed over in this round of the chore."""
        first, timers = self._trials[0], self._surveyor.timers
        round_s = 1.5 * timers.interval_s(self._effect.chore)
        due_s = min(self._trials[-1].sealed_at_s + round_s, deadline_s)
        self._surveyor.is_soon_so(first.has_happened, max(_GRACE_S, due_s - time.monotonic()))
        return self._first_success() or first

    def _happens_once_nudged(self, within_s: float) -> bool:
        """A broker may leave its newest segments alone."""
        trial = self._trials[0]
        for _ in range(_NUDGES if trial.sealing.segment_bytes <= MIB else 0):
            trial.log.seal()
        return self._surveyor.is_soon_so(self._first_success, within_s)

    def _measure_a_round(self, sealing: Sealing, deadline_s: float) -> None:
        """The first sighting may have come at any point of a round, but the next takes a whole."""
        timers, chore = self._surveyor.timers, self._effect.chore
        if timers.is_shown(chore):
            return
        with suppress(Exception):
            trial = self._trial(sealing)
            if self._surveyor.is_soon_so(trial.has_happened, deadline_s - time.monotonic()):
                timers.note_round(chore, time.monotonic() - trial.sealed_at_s)


def _by_size(setting: str | None, size_bytes: int, roll: Roll) -> Sealing:
    return Sealing(size_bytes, setting, roll, room_for_a_filler(size_bytes, roll))


def _by_time(size: SegmentSize, age_ms: int | None, roll_s: float) -> Sealing:
    pause_s = roll_s + (age_ms or 0) / 1000
    return Sealing(SMALLEST_SEGMENT_BYTES, None, Roll.BY_TIME, size.settings, age_ms, pause_s)
