"""Signs that a history reached the behaviour in question. Without them a pass would be empty."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from math import inf

from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.history.checkers.losses import missing_from
from tiercheck.history.events import Bounds, Event, Faulted, History, LookedUp, Stop
from tiercheck.history.model import LogModel
from tiercheck.wire.codes import Isolation, OffsetQuery


class Witness(StrEnum):
    """Something that a history shows to have happened."""

    RECORDS_READ = "reads of written records"
    ABORTED_RECORD_HIDDEN = "read_committed reads past an aborted record"
    COLD_READ = "cold reads"
    REMOVED_RECORD = "reads past removed records"
    REWRITTEN_COLD_READ = "cold reads past records that an earlier cold read had shown"
    TOMBSTONE_READ = "reads of a tombstone"
    UPLOAD_BEHIND_TRANSACTION = "sightings of uploads stopped by an open transaction"
    TOPIC_CLEANED_UP = "deleted topics whose objects went"
    COLD_READ_FROM_NEW_LEADER = "cold reads after a change of leader"
    READ_FROM_RETURNED_NODE = "reads from a node that had been away"
    COLD_LOOKUP = "lookups whose match had been evicted"
    LOOKUP_INSIDE_BATCH = "lookups whose match was not the last record of its batch"
    LOOKUP_PAST_TRIMMED_MATCH = "lookups whose first match had been trimmed"
    LOOKUP_PAST_SUPERSEDED_MATCH = "lookups whose first match had been superseded"
    LOOKUP_DURING_SHORT_READS = "lookups while the store returned too little"
    KILL_AFTER_TRIM = "kills after DeleteRecords"
    TIERING_ENDED_DURING_FAULT = "ends of tiering, with objects stored, while deletes failed"
    SIZE_LIMIT_DURING_FAULT = "sightings of a tiered log past retention.bytes while deletes failed"
    SIZE_LIMIT_AFTER_RESTART = "sightings of uploads under retention.bytes after a restart"
    AGE_LIMIT_WHILE_COPY_DISABLED = "sightings of uploads under retention.ms with copying disabled"
    EVICTION_AFTER_TIERING_RESUMED = "evictions of records that needed a second upload"
    TIERING_BEGAN_AFTER_TRIM = "sightings of local start on a log that was trimmed, then tiered"
    RESTART_DURING_UPLOAD = "clean stops while uploads were held"


# These speak of Kafka's tiers, and the promises that go with them are judged only on those.
OF_KAFKAS_TIERS = frozenset(
    {
        Witness.UPLOAD_BEHIND_TRANSACTION,
        Witness.TIERING_ENDED_DURING_FAULT,
        Witness.SIZE_LIMIT_DURING_FAULT,
        Witness.SIZE_LIMIT_AFTER_RESTART,
        Witness.AGE_LIMIT_WHILE_COPY_DISABLED,
        Witness.EVICTION_AFTER_TIERING_RESUMED,
        Witness.TIERING_BEGAN_AFTER_TRIM,
        Witness.RESTART_DURING_UPLOAD,
    }
)


class WitnessCount:
    """Adds a log's witnesses to `counts`. One about a fault counts only if that fault fired."""

    def __init__(self, counts: Counter[Witness]) -> None:
        self.counts = counts
        self._just_fired: set[Operation] = set()
        self._until_a_delete_fails: list[Witness] = []

    def see(self, event: Event, log: LogModel) -> None:
        """Takes the next event, before it is applied to `log`."""
        if isinstance(event, events.FaultFired):
            self._just_fired.add(event.operation)
            if event.operation is Operation.DELETE:
                self.counts.update(self._until_a_delete_fails)
                self._until_a_delete_fails.clear()
            return
        if isinstance(event, events.Healed):
            self._until_a_delete_fails.clear()
        for witness in _witnesses_in(event, log):
            match witness:
                case Witness.LOOKUP_DURING_SHORT_READS:
                    self.counts[witness] += Operation.READ_SEGMENT in self._just_fired
                case Witness.RESTART_DURING_UPLOAD:
                    self.counts[witness] += Operation.COPY in log.chaos.fired
                case Witness.SIZE_LIMIT_DURING_FAULT | Witness.TIERING_ENDED_DURING_FAULT if (
                    Operation.DELETE not in log.chaos.fired
                ):
                    self._until_a_delete_fails.append(witness)  # deletes run in the background
                case _:
                    self.counts[witness] += 1
        self._just_fired.clear()


def idle_faults(history: History) -> Iterator[Faulted]:
    """The faults that were healed, or were still in force at the end, without having fired."""
    idle: dict[Operation, Faulted] = {}
    for event in history.events:
        match event:
            case Faulted():
                idle[event.operation] = event
            case events.FaultFired():
                idle.pop(event.operation, None)
            case events.Healed():
                yield from idle.values()
                idle = {}
    yield from idle.values()


def _witnesses_in(event: Event, log: LogModel) -> Iterator[Witness]:
    match event:
        case events.Fetched() if event.batches or event.records:
            yield from _of_fetch(event, log)
        case Bounds() if log.follows_kafka:
            yield from _of_bounds(event, log)
        case events.Leftovers(objects=0, had_objects=True):
            yield Witness.TOPIC_CLEANED_UP
        case LookedUp():
            yield from _of_lookup(event, log)
        case events.Stopped() if event.how is not Stop.RESTART and log.trimmed_to:
            yield Witness.KILL_AFTER_TRIM
        case events.Stopped(how=Stop.RESTART) if (Operation.COPY, Action.HOLD) in log.chaos.faults:
            yield Witness.RESTART_DURING_UPLOAD
        case events.Untiered() if event.segment_ids and log.chaos.is_faulty(Operation.DELETE):
            yield Witness.TIERING_ENDED_DURING_FAULT


def _of_fetch(fetch: events.Fetched, log: LogModel) -> Iterator[Witness]:
    if _is_cold(fetch, log):
        yield Witness.COLD_READ
        if log.chaos.leader_changes:
            yield Witness.COLD_READ_FROM_NEW_LEADER
    if log.chaos.leader in log.chaos.were_away:
        yield Witness.READ_FROM_RETURNED_NODE
    if fetch.records:
        yield Witness.RECORDS_READ
    if any(record.value is None for record in fetch.records):
        yield Witness.TOMBSTONE_READ
    ledger = log.ledger
    if len(fetch.records) >= ledger.index_of(fetch.next_offset) - ledger.index_of(fetch.offset):
        return
    if fetch.isolation is Isolation.READ_COMMITTED:
        if any(entry.is_aborted for entry in ledger.between(fetch.offset, fetch.next_offset)):
            yield Witness.ABORTED_RECORD_HIDDEN
        return
    # A record that was lost, or that is only hidden as aborted, shows no work of the cleaner's.
    removed = [
        entry.offset
        for entry in missing_from(fetch, log)
        if not entry.is_aborted and log.reason_to_keep(entry) is None
    ]
    if removed:
        yield Witness.REMOVED_RECORD
    if not log.read_cold.isdisjoint(removed):
        yield Witness.REWRITTEN_COLD_READ


def _is_cold(fetch: events.Fetched, log: LogModel) -> bool:
    """Whether it begins below local start, or passes the very offset that a proof named."""
    if fetch.is_buffered or fetch.is_disturbed:
        return False  # it may have been served before the eviction, or by another replica
    if log.follows_kafka and log.tiers.is_remote(fetch.offset):
        return True
    proved = log.proved_remote
    return bisect_left(proved, fetch.offset) < bisect_left(proved, fetch.next_offset)


def _of_lookup(lookup: LookedUp, log: LogModel) -> Iterator[Witness]:
    """By the record that would be the answer had none been removed."""
    since_ms = lookup.query
    if lookup.query == OffsetQuery.MAX_TIMESTAMP:
        since_ms = max((entry.record.timestamp_ms for entry in log.ledger.written), default=0)
    if (match := next(log.ledger.since(since_ms, 0), None)) is None:
        return
    if match.offset < match.write.records[-1].offset:
        yield Witness.LOOKUP_INSIDE_BATCH
    if match.offset < log.trimmed_to:
        yield Witness.LOOKUP_PAST_TRIMMED_MATCH
    elif log.reason_to_keep(match) is None:
        yield Witness.LOOKUP_PAST_SUPERSEDED_MATCH
    elif log.is_remote(match.offset):
        yield Witness.COLD_LOOKUP
        if log.chaos.reads_fall_short():
            yield Witness.LOOKUP_DURING_SHORT_READS


def _of_bounds(bounds: Bounds, log: LogModel) -> Iterator[Witness]:
    policy = log.policy
    if bounds.local_start is not None and policy.tiers:
        if log.trimmed_to and not log.tiers.began_tiered:
            yield Witness.TIERING_BEGAN_AFTER_TRIM
        if log.tiers.needed_a_second_upload(min(bounds.local_start, log.tiers.untiered_below) - 1):
            yield Witness.EVICTION_AFTER_TIERING_RESUMED
    uploaded = bounds.highest_upload_finished if bounds.last_tiered is None else bounds.last_tiered
    if uploaded in (None, -1) or not log.tiers.fillers:
        return
    if log.tiers.has_passed_size_limit and log.chaos.is_faulty(Operation.DELETE):
        yield Witness.SIZE_LIMIT_DURING_FAULT
    if log.chaos.stops and policy.total.size_bytes < inf:
        yield Witness.SIZE_LIMIT_AFTER_RESTART
    if not policy.uploads and policy.total.age_ms < inf:
        yield Witness.AGE_LIMIT_WHILE_COPY_DISABLED
    if policy.uploads and log.tiers.fillers[-1] > log.ledger.first_open_offset:
        yield Witness.UPLOAD_BEHIND_TRANSACTION
