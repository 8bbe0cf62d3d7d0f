"""What the events so far say about one partition's log, in the terms of Kafka's design too."""

from math import inf

from tiercheck.faults.rules import Operation
from tiercheck.history.events import Altered, Created, Event, NodeLeft, Stopped
from tiercheck.history.policy import TIERED_COMPACTION, Policy
from tiercheck.history.portable_log import PortableLog
from tiercheck.history.tiers import Tiers


class LogModel(PortableLog):
    """The portable model, with Kafka's tiers.

    This is the one place where the tiers change what may be gone from the contents, and they do so
    only if the log `follows_kafka`. Otherwise they serve just the signatures of known issues.
    """

    def __init__(self, created: Created, namesake: PortableLog | None = None) -> None:
        super().__init__(created, namesake)
        self.follows_kafka = created.follows_kafka
        self._can_compact_tiered = created.may_compact_tiered
        self.tiers = Tiers(created, self, self.chaos)

    @property
    def may_compact_tiered(self) -> bool:
        """Whether the broker offers compaction on a tiered topic, and was not told to refuse it."""
        return self._can_compact_tiered and TIERED_COMPACTION not in self.broker_settings

    @property
    def has_exact_sizes(self) -> bool:
        """Whether only a size limit removes records, and its count of bytes is known exactly."""
        allowed, chaos, ledger = self.allowed, self.chaos, self.ledger
        is_disturbed = chaos.stops or chaos.past_faults or chaos.is_replicated or self.trimmed_to
        has_other_causes = allowed.compacts or allowed.total.age_ms < inf or self.tiers.ends
        is_unknown = allowed.recompresses or ledger.is_concurrent or ledger.has_unseen_writes
        is_miscounted = self.tiers.may_count_twice or self.tiers.was_copy_disabled
        return not (is_disturbed or has_other_causes or is_unknown or is_miscounted)

    def apply(self, event: Event) -> None:
        """Takes `event`, once it has been judged."""
        match event:
            case Altered(error=0) if self._has_stopped_tiering():
                if Policy.of(self.settings_after(event)).tiers:
                    self.tiers.start_when_resumed = self.greatest_log_start()
        is_stop = self.chaos.changes_leader(event) or isinstance(event, Stopped | NodeLeft)
        super().apply(event)
        if is_stop or self.chaos.is_faulty(Operation.DELETE):
            self.tiers.disturb_cleanups()

    def greatest_log_start(self) -> int:
        """The same as for any broker, except that an end of tiering drops what was evicted."""
        has_stopped = self._has_stopped_tiering()
        dropped = self.greatest_local_start() if has_stopped else self.tiers.start_when_resumed
        return self._start_after_retention_from(max(self.highest_log_start, dropped))

    def greatest_local_start(self) -> int:
        """The highest that the local limits can have moved local start to by now."""
        if not self.follows_kafka and self.allowed.tiers:
            return self.ledger.greatest_end  # it need not keep any local copy
        start = max(super().greatest_log_start(), self.tiers.start_when_resumed)
        return max(start, self._end_of_expirable("local", self.recent.local))

    def is_remote(self, offset: int) -> bool:
        """Whether it is only remote for certain, by a proof or by the last local start."""
        return super().is_remote(offset) or (self.follows_kafka and self.tiers.is_remote(offset))

    def may_be_remote(self, offset: int) -> bool:
        """Whether this offset may have been evicted by now."""
        below = min(self.greatest_local_start(), self._first_uncleanable_offset())
        return self.allowed.tiers and offset < below

    def _apply_to_design(self, event: Event) -> None:
        self.tiers.apply(event)

    def _has_stopped_tiering(self) -> bool:
        return bool(self.tiers.ends) and not self.policy.tiers

    def _first_uncleanable_offset(self) -> float:
        return self.tiers.may_be_sealed_below if self.follows_kafka else inf
