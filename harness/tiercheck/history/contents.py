"""What any broker's partition must hold, and what it may have lost. No tier is known here.

A broker applies new settings at some time after it acknowledges them, and work that has begun goes
on under the old ones. So whatever any of the topic's settings has ever allowed stays allowed,
unless an event says that the new ones are in force.
"""

from bisect import bisect_left
from collections.abc import Mapping
from enum import StrEnum
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.history import events
from tiercheck.history.events import Change, Created, Event, RequestOutcome
from tiercheck.history.ledger import MARKER_BYTES, NO_TIMESTAMP, WriteHistory, Written
from tiercheck.history.policy import Limits, Policy, in_effect


class ReasonToKeep(StrEnum):
    """Why compaction may not remove a record."""

    NOT_COMPACTED = "the topic is not compacted"
    LATEST_VALUE = "it is its key's latest committed value"
    YOUNG_TOMBSTONE = "it is within delete.retention.ms"
    UNSTABLE = "nothing stable supersedes it"
    ACTIVE_SEGMENT = "it is in the active segment"
    WITHIN_LAG = "it is within min.compaction.lag.ms"


class Floor(NamedTuple):
    """The lowest offsets that an answer may state."""

    log_start: int
    last_stable_offset: float
    log_end: int
    stated_log_end: int = 0  # the highest that this leader has given since it started


class Contents:
    """The portable model of one partition: what was acknowledged, and what may be gone by now."""

    def __init__(self, created: Created, broker_settings: Mapping[str, str] | None = None) -> None:
        self.broker_settings = dict(broker_settings or {})  # those that clients have set
        self.own_settings = dict(created.settings)
        self.settings = in_effect(self.own_settings, self.broker_settings)
        self.policy = self.allowed = Policy.of(self.settings)
        self.recent = self.policy  # all that was allowed since the settings were last in force
        self.was_always_compacted = self.policy.compacts
        self.ledger = WriteHistory(
            is_dense=created.follows_kafka, is_concurrent=created.is_concurrent
        )
        self.now_ms = created.end_ms
        self.log_start = 0  # the latest that the broker has admitted
        self.highest_log_start = 0
        self.trimmed_to = 0
        self.floor = Floor(0, 0, 0)  # what was certain when the event at hand began
        self.past: list[tuple[Event, Floor]] = []  # each event, and the floor just before it
        self._stated_log_end = 0
        self._uncompacted_from: float = inf  # written since compaction ended for certain
        self._segment_bytes = created.segment_bytes
        # By offset and not by index, as a write without an answer may be placed below it later.
        self._freed_below: dict[str, int] = {}  # the known records that each kind of limit freed
        self._expirable_end: dict[str, int] = {}  # the same, with what may lie unseen after them

    def begin(self, request: Change) -> None:
        """Takes a request whose answer is still to come. Other clients may see its effect first."""
        match request:
            case events.Wrote() if request.outcome is not RequestOutcome.REFUSED:
                self.ledger.begin(request)
            case events.Trimmed(error=0):
                self.highest_log_start = max(self.highest_log_start, request.offset)
            case events.Altered(error=0):
                self._allow(Policy.of(self.settings_after(request)))

    def prepare(self, event: Event) -> None:
        """Takes what must be known before `event` is judged."""
        self.now_ms, before = event.end_ms, self._certain_now()
        if isinstance(event, events.Fetched):
            self.ledger.place_sighted(event.records)
        self.floor = self._certain_now()
        # An answer need not show what another client learned while it was under way.
        if self.ledger.is_concurrent:
            self._lower_floor_to(event.start_ms)
        else:
            for earlier, floor in reversed(self.past):
                if earlier.client == event.client or earlier.end_ms < event.start_ms:
                    break
                self.floor = floor
        if isinstance(event, events.Fetched):  # a long history could not keep all that it read
            event = replace(event, records=[], batches=[])
        self.past.append((event, before))

    def apply(self, event: Event) -> None:
        """Takes `event`, once it has been judged."""
        match event:
            case events.Wrote():
                self.ledger.add(event)
            case events.Ended():
                self.ledger.end(event)
            case events.Fetched(log_start=int(start)) | events.Bounds(log_start=int(start)):
                self.log_start = start
            case events.Trimmed(error=0):
                offset = min(event.offset, self.greatest_end_at(event))
                self.trimmed_to = max(self.trimmed_to, offset)
                self.log_start = max(self.log_start, offset)
            case events.Stopped() | events.Placed():
                self._stated_log_end = 0
            case events.Altered(error=0):
                self.own_settings |= event.settings
                self._take_settings()
            case events.BrokerAltered(error=0):
                self.broker_settings = self._broker_settings_after(event)
                self._take_settings()
            case events.SettingsApplied():
                self._settle_limits()
        if isinstance(event, events.Fetched | events.Bounds) and event.log_end is not None:
            self._stated_log_end = max(self._stated_log_end, event.log_end)
        self.highest_log_start = max(self.highest_log_start, self.log_start)

    def settings_after(self, change: events.Altered | events.BrokerAltered) -> dict[str, str]:
        """The settings that are in effect if the broker accepts this change."""
        if isinstance(change, events.Altered):
            return in_effect(self.own_settings | change.settings, self.broker_settings)
        return in_effect(self.own_settings, self._broker_settings_after(change))

    def age_ms_of(self, entry: Written) -> float:
        """The most that retention and the cleaner may take for the record's age."""
        if (timestamp_ms := entry.record.timestamp_ms) != NO_TIMESTAMP:
            return self.now_ms - timestamp_ms
        # It has no time, and so takes that of any record in its segment, or else of its write.
        return self.now_ms - min(self.ledger.oldest_timestamp_ms, entry.write.start_ms)

    def greatest_end_at(self, trim: events.Trimmed) -> int:
        """The highest that the log end can have been when the broker took this request."""
        if trim.log_end is None or self.ledger.is_dense:
            return self.ledger.greatest_end
        return max(trim.log_end, self.ledger.least_end)

    def greatest_log_start(self) -> int:
        """The highest that trimming and retention can have moved log start to by now.

        One that the broker has stated counts too: it was judged then, and a loss is reported once.
        """
        return self._start_after_retention_from(self.highest_log_start)

    def end_of_gap_at(self, offset: int) -> int:
        """The highest offset that stands for the same place, as no record can lie in between."""
        ledger = self.ledger
        if ledger.is_dense:
            return offset
        return next((entry.offset for entry in ledger.starting_at(offset)), ledger.greatest_end)

    def first_hidden_offset(self) -> float:
        """Where the first open transaction begins. One with no record left may be forgotten."""
        if self.ledger.first_open_offset == inf:
            return inf
        return self.ledger.first_open_offset_retained(self.greatest_log_start())

    def must_hold(self, entry: Written) -> bool:
        """Whether neither retention, trimming nor compaction may have removed this record."""
        return entry.offset >= self.greatest_log_start() and self.reason_to_keep(entry) is not None

    def reason_to_keep(self, entry: Written) -> ReasonToKeep | None:
        """Why compaction may not have removed this record by now, or None if it may have."""
        allowed, record = self.allowed, entry.record
        if not allowed.compacts or entry.offset >= self._uncompacted_from:
            return ReasonToKeep.NOT_COMPACTED
        if entry.is_aborted or record.key is None:
            return None
        has_expired = self.now_ms - entry.write.start_ms >= allowed.delete_retention_ms
        if (record.value is None and has_expired) or self.ledger.may_have_unseen_successor(entry):
            cleaned_through = entry.offset
        elif (successor := self.ledger.successor(entry)) is not None:
            cleaned_through = successor.offset
        elif record.value is None:
            return ReasonToKeep.YOUNG_TOMBSTONE
        else:
            return ReasonToKeep.LATEST_VALUE
        if cleaned_through >= self.ledger.first_open_offset:
            return ReasonToKeep.UNSTABLE
        if entry.offset >= self._first_uncleanable_offset():
            return ReasonToKeep.ACTIVE_SEGMENT
        lag_ms = allowed.min_compaction_lag_ms  # 0 shields not even a record that is dated ahead
        return ReasonToKeep.WITHIN_LAG if lag_ms and self.age_ms_of(entry) < lag_ms else None

    def most_bytes_after(self, entry: Written) -> int:
        """At most this much was written after this record's batch."""
        # Markers are counted when their transaction begins, but may lie anywhere after that.
        markers = 2 * MARKER_BYTES * len(self.ledger.transactions)
        return self.ledger.total_bytes - entry.bytes_through + markers

    def _broker_settings_after(self, change: events.BrokerAltered) -> dict[str, str]:
        merged = {**self.broker_settings, **change.settings}
        return {name: value for name, value in merged.items() if value is not None}

    def _take_settings(self) -> None:
        self.settings = in_effect(self.own_settings, self.broker_settings)
        self.policy = Policy.of(self.settings)
        self.was_always_compacted &= self.policy.compacts
        self._allow(self.policy)

    def _allow(self, policy: Policy) -> None:
        self.allowed, self.recent = self.allowed.widened(policy), self.recent.widened(policy)
        if policy.compacts:
            self._uncompacted_from = inf

    def _settle_limits(self) -> None:
        """What the old limits may have removed by now stays removable, but nothing more."""
        self.greatest_log_start()  # each of these remembers how far it got
        self._end_of_expirable("local", self.recent.local)
        self.recent = self.policy
        if not self.policy.compacts:
            self._uncompacted_from = min(self._uncompacted_from, self.ledger.greatest_end)

    def _lower_floor_to(self, start_ms: int) -> None:
        first = bisect_left(self.past, start_ms, key=lambda each: each[0].end_ms)
        if first < len(self.past):
            # A log start that has gone back since was reported then, or was another leader's.
            then = self.past[first][1]
            self.floor = then._replace(log_start=min(then.log_start, self.log_start))

    def _certain_now(self) -> Floor:
        end = self.ledger.least_end
        return Floor(
            self.log_start, min(end, self.ledger.first_unsettled_offset), end, self._stated_log_end
        )

    def _total_limits(self) -> Limits:
        # A broker removes whole segments or batches, so the size may settle below its limit.
        total, unit_bytes = self.recent.total, self._segment_bytes
        if not self.ledger.is_dense:
            unit_bytes = max(unit_bytes, self.ledger.largest_batch_bytes)
        return Limits(total.age_ms, total.size_bytes - unit_bytes)

    def _first_uncleanable_offset(self) -> float:
        return inf

    def _start_after_retention_from(self, start: int) -> int:
        """A record that is gone, for whatever reason, no longer shields the later ones."""
        expired_below = self._end_of_expirable("total", self._total_limits(), start)
        return self.end_of_gap_at(max(start, expired_below))

    def _end_of_expirable(self, which: str, limits: Limits, gone_below: int = 0) -> int:
        """Time only passes and the log only grows, so this goes on from where it stopped."""
        if limits == Limits():
            return self._expirable_end.get(which, 0)
        ledger, freed = self.ledger, self._freed_below
        start = max(freed.get(which, 0), freed.get("total", 0), gone_below, self.trimmed_to)
        index = ledger.index_of(start)
        while index < len(ledger.written):
            entry = ledger.written[index]
            age_ms = self.age_ms_of(entry)
            if which == "local":  # a record that is dated ahead may age from its write on
                age_ms = max(age_ms, self.now_ms - entry.write.start_ms)
            if (
                age_ms < limits.age_ms
                and self.most_bytes_after(entry) < limits.size_bytes
                and self.reason_to_keep(entry) is not None
            ):
                break
            index += 1
        if index < len(ledger.written):
            freed[which] = end = ledger.written[index].offset
        else:
            freed[which] = ledger.written[-1].offset + 1 if ledger.written else 0
            end = ledger.greatest_end
        self._expirable_end[which] = end
        return end
