"""Work that nothing stands in the way of gets done."""

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.chaos import READS
from tiercheck.history.events import Awaited, Event, Fetched, Goal, LeftUnanswered, StayedDown
from tiercheck.history.policy import INDEX_CACHE
from tiercheck.history.portable_log import PortableLog
from tiercheck.outcomes import FieldValue
from tiercheck.wire.codes import ErrorCode, Isolation

# The anomaly that each missed goal is, and the store operations whose failure excuses it.
_MISSED: dict[Goal, tuple[str, tuple[Operation, ...]]] = {
    Goal.READ: ("stalled-read", READS),
    Goal.UPLOAD: ("stalled-upload", (Operation.COPY,)),
    Goal.EVICTION: ("not-evicted", (Operation.COPY,)),
    Goal.EXPIRY: ("not-expired", (Operation.DELETE,)),  # it is awaited only for what is uploaded
    Goal.CLEANING: ("not-compacted", ()),
    Goal.IDLE_CLEANING: ("not-compacted", ()),
    Goal.OBJECT_EXPIRY: ("orphan-object", (Operation.COPY, Operation.DELETE)),
    Goal.SINGLE_COPY: ("orphan-object", (Operation.COPY, Operation.DELETE)),
    Goal.DELETION: ("wrong-error", ()),
    Goal.METADATA: ("metadata-stalled", ()),
    Goal.IN_SYNC: ("replica-not-in-sync", READS),  # an empty replica takes its state from the store
    Goal.HIGH_WATERMARK: ("lost-write", ()),
    Goal.STABILITY: ("frozen-last-stable-offset", ()),
    Goal.LOOKUP: ("no-offset-answer", READS),
    Goal.READ_SEVERAL: ("stalled-read", READS),
    Goal.TAIL_READ: ("live-traffic-stalled", READS),
    Goal.TIMELY_FETCH: ("remote-fetch-overdue", ()),
    Goal.TIMELY_LOOKUP: ("lookup-overdue", ()),
    Goal.EXACT_EXPIRY: ("not-expired", (Operation.DELETE,)),
    Goal.GROUP_OFFSETS: ("lost-group-offsets", ()),
    Goal.IDLENESS: ("busy-when-idle", tuple(Operation)),
    Goal.CLOSED_STREAMS: ("leaked-stream", READS),
}
# An open transaction holds none of these up.
_OF_READERS = (Goal.READ, Goal.READ_SEVERAL, Goal.TAIL_READ, Goal.HIGH_WATERMARK, Goal.STABILITY)


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges an expired wait, an unanswered request, and a broker that did not start again."""
    match event:
        case StayedDown():
            expected = f"that the broker starts after the {event.how}"
            yield anomaly("failed-recovery", expected, event.cause, after=event.how.value)
        case LeftUnanswered():
            yield anomaly(event.kind, event.expected, event.observed)._replace(fields=event.fields)
        case Awaited(reached=False) if event.goal in _MISSED and not _is_excused(event, log):
            expected = f"that {event.goal} {event.offset}".removesuffix(" -1")
            stands_at = int(event.observed) if event.observed.isdecimal() else None
            is_behind = stands_at is not None and stands_at < log.highest_log_start
            tags = [event.goal.name, *(["below-an-earlier-log-start"] if is_behind else [])]
            tags += _tags_of_stalled_read(event, log) if event.goal is Goal.READ else []
            found = anomaly(_MISSED[event.goal][0], expected, event.observed, *tags)
            yield found._replace(fields=_fields(event, log))


def _is_excused(event: Awaited, log: PortableLog) -> bool:
    waits_for_transactions = event.goal not in _OF_READERS
    return (
        log.chaos.is_faulty(*_MISSED[event.goal][1])
        or (event.goal is Goal.CLEANING and log.store_hinders_cleaning())
        or (waits_for_transactions and event.offset > log.ledger.first_unsettled_offset)
        or _may_expire_for_ever(event, log)
    )


def _may_expire_for_ever(event: Awaited, log: PortableLog) -> bool:
    """remote.fetch.max.wait.ms bounds a whole read, which may need many indexes.

    Only the cache lets the next try get further. So if that is cut down and the indexes are slow,
    every try may end in an empty reply.
    """
    was_empty = event.goal is Goal.READ and event.observed == ErrorCode.NONE.name
    return (
        (was_empty or event.goal is Goal.READ_SEVERAL)
        and log.may_be_remote(event.offset)
        and INDEX_CACHE in log.broker_settings
        and (Operation.READ_INDEX, Action.DELAY) in log.chaos.faults
    )


def last_fetch(log: PortableLog) -> Fetched | None:
    """The fetch that the wait at hand ended with, without its records."""
    recent = (event for event, _ in reversed(log.past[-3:]))
    return next((event for event in recent if isinstance(event, Fetched)), None)


def _tags_of_stalled_read(event: Awaited, log: PortableLog) -> list[str]:
    if (fetch := last_fetch(log)) is None:
        return []
    holds = {
        "zero-limit": fetch.max_bytes == 0,
        "short-wait": fetch.max_wait_ms is not None,
        "committed": fetch.isolation is Isolation.READ_COMMITTED,
        "at-a-trim": 0 < log.trimmed_to == event.offset,
    }
    return list(filter(holds.get, holds))


def _fields(event: Awaited, log: PortableLog) -> dict[str, FieldValue]:
    match event.goal:
        case Goal.READ | Goal.DELETION | Goal.LOOKUP:
            return {"error": event.observed}
        case Goal.HIGH_WATERMARK:
            return {"by": "the log end"}
        case Goal.CLEANING | Goal.IDLE_CLEANING:
            return {"restarted": bool(log.chaos.stops)}
    return {}
