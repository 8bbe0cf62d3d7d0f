"""How often a broker does its background work, and the deadlines that follow from that."""

from collections.abc import Collection, Mapping
from enum import StrEnum

from tiercheck.targets.survey.given import Given
from tiercheck.waiting.deadlines import Deadlines


class Chore(StrEnum):
    """A kind of background work, by the name of its timer in Kafka."""

    UPLOAD = "remote.log.manager.task.interval.ms"
    RETENTION = "log.retention.check.interval.ms"  # which also evicts
    CLEANING = "log.cleaner.backoff.ms"


_KAFKAS_INTERVALS_S = {Chore.UPLOAD: 30.0, Chore.RETENTION: 300.0, Chore.CLEANING: 15.0}
_OWN_BROKERS_INTERVAL_S = 2.0
_SHORTEST_MEASURED_S = 0.5
_LONGEST_PATIENCE_S = 42
_SLOW_INTERVAL_S = 10


class Timers:
    """The interval of each chore: as the broker shows it, as it was measured, or as assumed."""

    def __init__(self, shown: Mapping[str, str | None], given: Given, *, is_foreign: bool) -> None:
        """Timers that a foreign cluster does not show are taken to be Kafka's slow defaults."""
        self._given, self._is_foreign = given, is_foreign
        self._shown_s = {c: int(v) / 1000 for c in Chore if (v := shown.get(c) or "").isdecimal()}
        self._measured_s: dict[Chore, float] = {}

    def interval_s(self, chore: Chore) -> float:
        """The time from one round of the chore to the next."""
        assumed_s = _KAFKAS_INTERVALS_S[chore] if self._is_foreign else _OWN_BROKERS_INTERVAL_S
        return self._shown_s.get(chore, self._measured_s.get(chore, assumed_s))

    def is_shown(self, chore: Chore) -> bool:
        """Whether DescribeConfigs gives the interval."""
        return chore in self._shown_s

    def note_round(self, chore: Chore, seconds: float) -> None:
        """Takes the time that the chore needed, when it was due just after a round."""
        longest_s = self._measured_s.get(chore, _SHORTEST_MEASURED_S)
        self._measured_s[chore] = max(longest_s, seconds)

    def patience_s(self, chore: Chore) -> float:
        """How long the survey waits for the chore."""
        stated_s = self._given.background_s or _LONGEST_PATIENCE_S
        return round(min(20 + 2 * self.interval_s(chore), _LONGEST_PATIENCE_S, stated_s))

    def is_out_of_reach(self, chore: Chore) -> bool:
        """Whether the broker says that a round takes longer than the survey would wait."""
        return self._shown_s.get(chore, 0) >= _LONGEST_PATIENCE_S

    def is_slow(self, chore: Chore) -> bool:
        """Whether a sound broker might not get round to the chore while the survey waits."""
        is_stated_slow = (self._given.background_s or 0) > 30 + 3 * _SLOW_INTERVAL_S
        return self.interval_s(chore) > _SLOW_INTERVAL_S or (
            is_stated_slow and not self.is_shown(chore)
        )

    def deadlines(self, chores: Collection[Chore]) -> Deadlines:
        """For a broker that does only these chores."""
        intervals_s = {c: self.interval_s(c) if c in chores else 0 for c in Chore}
        # An eviction waits for an upload, and then for its own timer.
        evicts_s = intervals_s[Chore.UPLOAD] + intervals_s[Chore.RETENTION]
        slowest_s, given = max(evicts_s, *intervals_s.values()), self._given
        return Deadlines(
            background_s=given.background_s or round(30 + 3 * slowest_s),
            prompt_s=given.prompt_s or (10 if self._is_foreign else 5),
            round_s=given.round_s or max(0.35, 1.75 * slowest_s),
        )
