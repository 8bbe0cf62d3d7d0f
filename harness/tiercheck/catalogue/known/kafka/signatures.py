"""The fields by which Kafka's known issues recognise an anomaly in a history.

Each says whether the cause of one of Kafka's bugs could explain the anomaly, so that its entry
excuses nothing else. No verdict rests on them. They are added on every target, because a target
file may inherit Kafka's entries, or name these fields in its own.
"""

from math import inf

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.anomalies import Anomaly
from tiercheck.history.events import Awaited, Bounds, Event, Fetched, LookedUp, Stopped, Trimmed
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.outcomes import FieldValue

Fields = dict[str, FieldValue]

_JUST_AFTER_MS = 2000


def signature(found: Anomaly, event: Event, log: LogModel) -> Fields:
    """The fields to add to an anomaly, as the log was before its event."""
    chaos, tiers, query = log.chaos, log.tiers, found.fields.get("query")
    if "producer-state" in found.tags:
        is_rebuilt = chaos.leader_changes and chaos.leader_may_be_rebuilt
        return {"leader_built_from_store": True} if log.allowed.tiers and is_rebuilt else {}
    match found.kind, event:
        case "log-start-went-back", _:
            return {"just_after_the_move": _stopped_just_after_a_move(log)}
        case "lost-write", _ if found.fields.get("by") == "log start":
            return _of_log_start(int(found.observed), found, log)
        case _, Fetched(offset=offset) if "out-of-range" in found.tags:
            return {
                "was_removable": "removable" in found.tags,
                "log_start_went_back": offset < log.highest_log_start,
                "killed": chaos.was_killed,
                "expired_under_another_leader": _may_have_expired_elsewhere(offset, log),
                "needed_a_second_upload": "second-upload" in found.tags,
            }
        case "read-above-last-stable-offset", Fetched(offset=offset):
            return {"remote": log.allowed.tiers and offset < tiers.may_be_sealed_below}
        case _ if query == "last-stable-offset":
            is_trimmed = log.ledger.first_open_offset < log.greatest_log_start()
            return {"restarted": bool(chaos.stops), "transaction_trimmed": is_trimmed}
        case _, Bounds(local_start=int(local_start), log_start=start) if query == "local-start":
            return {
                "restarted": bool(chaos.stops),
                "tiered": log.policy.tiers,
                "below_log_start": local_start
                < (log.greatest_log_start() if start is None else start),
                "was_untiered": not tiers.began_tiered or bool(tiers.ends),
            }
        case _, LookedUp(query=since_ms) if found.missed and query == "timestamp":
            return _of_late_lookup(since_ms, found.missed, log)
        case _, LookedUp() if found.missed:
            as_great = log.ledger.since(found.missed.record.timestamp_ms, 0)
            return {
                "may_be_remote": log.may_be_remote(found.missed.offset),
                "as_great_a_record_removable": not all(map(log.reason_to_keep, as_great)),
            }
        case "stalled-read", Awaited(offset=offset):
            entry = log.ledger.by_offset.get(offset)
            return {"in_gap": log.allowed.compacts and not (entry and log.reason_to_keep(entry))}
        case "reply-too-large", _ if "whole-reply" in found.tags and log.allowed.tiers:
            return {"partitions": "remote, then local"}
        case "not-expired", _ if log.allowed.tiers and log.trimmed_to:
            return {"segment_begins_below_log_start": log.trimmed_to not in tiers.fillers}
        case "stalled-upload", _ if "below-an-earlier-log-start" in found.tags:
            return {"log_start_went_back": True}
        case "stalled-upload", _:
            return {"plugin_threw_an_error": (Operation.COPY, Action.ERROR) in chaos.past_faults}
        case "metadata-stalled", _:
            return {"delete_held": (Operation.DELETE, Action.HOLD) in chaos.faults}
    return {}


def _may_have_expired_elsewhere(offset: int, log: LogModel) -> bool:
    """Whether remote retention, and no trim, may have passed the offset on an earlier leader."""
    has_limit = log.allowed.tiers and min(log.allowed.total) < inf
    is_expirable = has_limit and log.trimmed_to <= offset < log.greatest_log_start()
    return is_expirable and log.chaos.leader_changes > 0


def _stopped_just_after_a_move(log: LogModel) -> bool:
    """Whether a stop since log start was last stated came before Kafka's checkpoint of it."""
    moved_ms, previous_ms, is_just_after = 0, 0, False
    stopped_ms = -inf
    for event, floor in log.past[:-1]:
        match event:
            case Stopped():
                is_just_after |= previous_ms - moved_ms < _JUST_AFTER_MS
                stopped_ms = event.end_ms if log.ledger.is_concurrent else -inf
            case Trimmed(error=0):
                moved_ms = event.end_ms
                # Under load a stop is recorded as it is asked for, so a trim may still get in.
                is_just_after |= event.start_ms < stopped_ms + _JUST_AFTER_MS
            case Bounds(log_start=int(start)) | Fetched(log_start=int(start)):
                is_just_after = False
                moved_ms = event.end_ms if start > floor.log_start else moved_ms
        previous_ms = event.end_ms
    return is_just_after


def _of_log_start(start: int, found: Anomaly, log: LogModel) -> Fields:
    limit_bytes, tiers = log.allowed.total.size_bytes, log.tiers
    trimmed = log.ledger.between(0, log.trimmed_to)
    counted_bytes = log.most_bytes_after(found.missed) if found.missed else inf
    counted_bytes += trimmed[-1].bytes_through if trimmed else 0
    deletes_failed = (Operation.DELETE, Action.FAIL) in log.chaos.past_faults
    # While deletes fail, the trimmed segments may be counted in every round.
    may_expire = deletes_failed or counted_bytes >= limit_bytes - tiers.segment_bytes
    return {
        "size_limit": limit_bytes < inf,
        "only_sealed": start <= tiers.may_be_sealed_below,
        "doubled_past_the_limit": 2 * log.ledger.total_bytes > limit_bytes,
        "trimmed": log.trimmed_to > 0,
        "trimmed_bytes_explain_it": log.trimmed_to > 0 and may_expire,
        "restarted": bool(log.chaos.stops),
        "one_more_segment_explains_it": counted_bytes >= limit_bytes - tiers.segment_bytes,
        "deletes_failed": deletes_failed,
        "tiered": log.allowed.tiers,
        "tiered_past_the_limit": tiers.has_passed_size_limit,
        "needed_a_second_upload": tiers.needed_a_second_upload(start - 1),
        "expired_while_copy_disabled": "expired-while-copy-disabled" in found.tags,
    }


def _of_late_lookup(since_ms: int, owed: Written, log: LogModel) -> Fields:
    ledger, tiers, offset = log.ledger, log.tiers, owed.offset
    ended = (each for each in ledger.transactions.values() if each.commit is not None)
    had_marker = any((each.first_offset or 0) < offset for each in ended)
    may_be_cleaned = (
        log.now_ms - ledger.written[0].write.start_ms >= log.allowed.delete_retention_ms
    )
    may_have_lost_marker = had_marker and (may_be_cleaned or log.greatest_log_start() > 0)
    is_with_first_match = tiers.share_a_segment(next(ledger.since(since_ms, 0)), owed)
    is_apart_from_trim = any(log.trimmed_to - 1 <= filler <= offset for filler in tiers.fillers)
    is_with_trim = log.trimmed_to > 0 and not is_apart_from_trim
    may_be_evicted = offset < log.greatest_local_start()
    return {
        "needed_a_second_upload": tiers.needed_a_second_upload(offset),
        "earlier_match_removable": may_have_lost_marker or not is_with_first_match,
        "in_a_trimmed_remote_segment": is_with_trim and log.may_be_remote(offset),
        "store_returned_too_little": log.chaos.reads_fall_short() and may_be_evicted,
    }
