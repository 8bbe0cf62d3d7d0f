"""Adds to a portable anomaly what Kafka's tiers tell of its cause, for the attribution."""

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.anomalies import Anomaly
from tiercheck.history.events import Awaited, Event, Fetched, Goal, LookedUp
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.outcomes import FieldValue


def explain(found: Anomaly, event: Event, log: LogModel) -> Anomaly:
    """The anomaly with its further tags and fields, and as a narrower kind if one fits."""
    missed, tiers = found.missed, log.tiers
    holds: dict[str, bool] = {}
    match event:
        case Awaited():
            return found._replace(fields=found.fields | _of_missed_goal(event, log))
        case _ if missed and found.fields.get("by") == "log start":
            # The last of them is old enough to go, but not those before it.
            is_old = log.now_ms - missed.record.timestamp_ms >= log.allowed.total.age_ms
            holds["expired-while-copy-disabled"] = tiers.was_copy_disabled and is_old
            holds["second-upload"] = tiers.needed_a_second_upload(missed.offset)
        case Fetched() if "out-of-range" in found.tags:
            holds["second-upload"] = tiers.needed_a_second_upload(event.offset)
        case Fetched() if missed and found.kind == "aborted-read":
            holds["producer-state"] = _is_sealed_before_its_marker(missed, log)
        case Fetched() if missed and found.kind == "lost-write" and log.allowed.tiers:
            resumes_at = event.batches[0].first_offset if event.batches else event.offset
            if missed.offset < resumes_at and resumes_at in tiers.local_starts:
                return found._replace(kind="hole-at-tier-boundary")
        case LookedUp() if missed and found.fields["query"] == "timestamp":
            holds["second-upload"] = tiers.needed_a_second_upload(missed.offset)
    return found._replace(tags=(*found.tags, *filter(holds.get, holds)))


def _is_sealed_before_its_marker(entry: Written, log: LogModel) -> bool:
    """A replica learns where a transaction began from its records, unless a segment ends first."""
    if log.ledger.is_concurrent:  # segments roll anywhere, and only a rebuilt replica is misled
        return log.chaos.leader_may_be_rebuilt
    marker = entry.transaction.marker_offset if entry.transaction else None
    return any(entry.offset < filler < (marker or 0) for filler in log.tiers.fillers)


def _of_missed_goal(event: Awaited, log: LogModel) -> dict[str, FieldValue]:
    match event.goal:
        case Goal.EVICTION if _stops_at_a_record_dated_ahead(event, log):
            return {"stops_at_the_segment_dated_ahead": True}
        case Goal.EVICTION if event.offset >= log.ledger.least_end:
            return {"segment": "active"}
        case Goal.OBJECT_EXPIRY if not log.policy.tiers or log.tiers.ends:
            return {"disturbed": any(end.is_disturbed for end in log.tiers.ends)}
        case Goal.SINGLE_COPY if not log.tiers.rewrites_remote_segments:
            return {"left_by": _cause_of_second_copy(log)}
    return {}


def _stops_at_a_record_dated_ahead(event: Awaited, log: LogModel) -> bool:
    start = int(event.observed) if event.observed.isdecimal() else event.offset
    end = next((filler for filler in log.tiers.fillers if filler > start), event.offset)
    is_by_age = log.policy.local.size_bytes > 1
    return is_by_age and any(log.age_ms_of(each) < 0 for each in log.ledger.between(start, end))


def _cause_of_second_copy(log: LogModel) -> str:
    if {(Operation.COPY, Action.FAIL), (Operation.DELETE, Action.FAIL)} <= log.chaos.past_faults:
        return "a failed upload that was since repeated"
    if log.chaos.stops:
        return f"an upload that a {'kill' if log.chaos.was_killed else 'restart'} cut off"
    return "an upload whose pieces could have been deleted"
