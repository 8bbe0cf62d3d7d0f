"""Each anomaly has a history that shows it, and a legal one that differs as little as possible."""

import pytest

from history.support import (
    COMPACTED,
    HOUR_MS,
    NOW_MS,
    TIERED,
    anomalies,
    delete,
    fetched,
    fetched_committed,
    judged,
    later,
    of_another_design,
    put,
    sealed,
    topic,
    unanswered,
    wrote,
)
from tiercheck.catalogue.model import Scope
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.faults.rules import Action, Operation
from tiercheck.history.events import (
    Altered,
    Awaited,
    Bounds,
    Deleted,
    Ended,
    Faulted,
    Fetched,
    Goal,
    Healed,
    Leftovers,
    LeftUnanswered,
    LookedUp,
    RequestOutcome,
    Resent,
    Span,
    StayedDown,
    Stop,
    Stopped,
    Trimmed,
    Untiered,
)
from tiercheck.history.witnesses import Witness
from tiercheck.wire.codes import ErrorCode

A, B, C = put(0, "a"), put(1, "b"), put(2, "c")
THREE = [wrote(A), wrote(B), wrote(C)]
OLD, NEW, GONE = put(0), put(1), delete(1)
ANCIENT = put(0, "a", age_ms=2 * HOUR_MS)
OPEN = [topic(TIERED), wrote(A), sealed(1), wrote(C, transaction=0), sealed(3)]
SEALED = [topic(TIERED), *THREE, sealed(3)]
OUT_OF_RANGE = ErrorCode.OFFSET_OUT_OF_RANGE
STALLED = Awaited(Goal.UPLOAD, 3, reached=False)
TURN_OFF = Altered({"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
TURN_ON = Altered({"remote.storage.enable": "true"})
FAILED_DELETES = [Faulted(Operation.DELETE, Action.FAIL), Healed()]
RESTARTED = [Stopped(Stop.RESTART), Bounds(last_tiered=2)]


def left(*segment_ids):
    return Leftovers("first", 3 * len(segment_ids), dict.fromkeys(segment_ids, 3))


def stamped(horizon_ms):
    return Fetched(0, [delete(0)], [Span(0, 0, horizon_ms=horizon_ms)])


# name: (what is reported, the common beginning, the anomalous ending, the legal ending)
CASES = {
    "a record is missing": (
        "LOG-02 lost-write",
        [topic(), wrote(A)],
        [wrote(B), wrote(C), fetched(0, A, C)],
        [unanswered(B), wrote(C), fetched(0, A, C)],
    ),
    "an unanswered write is seen and then missing": (
        "LOG-02 lost-write",
        [topic(), wrote(A), unanswered(B), wrote(C)],
        [fetched(0, A, B, C), fetched(0, A, C)],
        [fetched(0, A, B, C), fetched(0, A, B, C)],
    ),
    "log start passes a young record": (
        "LOG-15 lost-write",
        [topic({"retention.ms": str(HOUR_MS)}), wrote(ANCIENT), wrote(B)],
        [Bounds(log_start=2)],
        [Bounds(log_start=1)],
    ),
    "log start passes a young remote record": (
        "RET-02 lost-write",
        [topic({**TIERED, "retention.ms": str(HOUR_MS)}), wrote(ANCIENT), wrote(B)],
        [Bounds(log_start=2)],
        [Bounds(log_start=1)],
    ),
    "the cleaner moves log start": (
        "OFF-03 log-start-moved-by-cleaner",
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [Fetched(0, error=OUT_OF_RANGE, log_start=1), Bounds(log_start=1), fetched(1, NEW)],
        [Bounds(log_start=0), fetched(0, NEW)],
    ),
    "log start passes a key's latest value": (
        "CMP-01 lost-write",
        [topic(COMPACTED), wrote(A), wrote(B), sealed(2)],
        [Bounds(log_start=1)],
        [Bounds(log_start=0)],
    ),
    "a tiered topic drops a tombstone": (
        "TOMB-07 lost-write",
        [topic(TIERED), wrote(OLD, GONE, crc=1)],
        [Fetched(0, [OLD], [Span(0, 1, crc=2)])],
        [Fetched(0, [OLD, GONE], [Span(0, 1, crc=1)])],
    ),
    "a record gets another time": (
        "LOG-04 changed-record",
        [topic(), wrote(A)],
        [fetched(0, A._replace(timestamp_ms=NOW_MS + 1))],
        [fetched(0, A)],
    ),
    "a write skips an offset": (
        "OFF-11 changed-offset",
        [topic(), wrote(A)],
        [wrote(C)],
        [wrote(B)],
    ),
    "the cleaner waits for a further write": (
        "CMP-18 not-compacted",
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [Awaited(Goal.IDLE_CLEANING, 0, reached=False)],
        [Awaited(Goal.CLEANING, 0, reached=True)],
    ),
    "a request is not answered": (
        "LOG-01 unanswered-request",
        [topic(), wrote(A)],
        [LeftUnanswered("unanswered-request", "an answer to DeleteRecords", "a hang-up")],
        [unanswered(B)],
    ),
    "an aborted record is kept from read_uncommitted": (
        "LOG-18 lost-write",
        [topic(), wrote(A, transaction=0), Ended(0, commit=False), wrote(C)],
        [fetched(0, C)],
        [fetched_committed(0, C)],
    ),
    "a namesake goes on where the deleted topic ended": (
        "LOG-21 data-from-deleted-topic",
        [topic(), wrote(A), Deleted(), topic((), "second")],
        [wrote(put(1, "x"))],
        [wrote(put(0, "x"))],
    ),
    "log start leaves too few bytes": (
        "LOG-15 lost-write",
        [topic({"retention.bytes": "2500"}), sealed(0), sealed(1), sealed(2)],
        [Bounds(log_start=2)],
        [sealed(3), Bounds(log_start=1)],
    ),
    "eviction moves log start": (
        "OFF-05 lost-write",
        SEALED,
        [Bounds(log_start=2)],
        [Trimmed(2, low_watermark=2), Bounds(log_start=2)],
    ),
    "a default expires what retention.ms=-1 keeps": (
        "RET-02 lost-write",
        [topic(TIERED), sealed(0, age_ms=200 * HOUR_MS), sealed(1)],
        [Bounds(log_start=1)],
        [Bounds(log_start=0)],
    ),
    "a reply repeats a record": (
        "LOG-02 duplicate",
        [topic(), *THREE],
        [fetched(0, A, B, B, C)],
        [fetched(0, A, B), fetched(1, B, C)],
    ),
    "a resent batch is appended": (
        "LOG-20 duplicate",
        [topic(), wrote(A)],
        [Resent(0, error=0, offset=1)],
        [Resent(0, error=0, offset=0)],
    ),
    "a resent batch is out of order": (
        "CMP-09 lost-producer-state",
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [Resent(0, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)],
        [Resent(0, ErrorCode.DUPLICATE_SEQUENCE_NUMBER, -1)],
    ),
    "records change places": (
        "LOG-02 reordered",
        [topic(), *THREE],
        [fetched(0, A, C, B)],
        [fetched(2, C), fetched(0, A, B)],
    ),
    "compaction closes a gap": (
        "OFF-02 changed-offset",
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [fetched(0, NEW._replace(offset=0))],
        [fetched(0, NEW)],
    ),
    "an offset is used again": (
        "LOG-02 changed-offset",
        [topic(), *THREE],
        [wrote(put(2, "d"))],
        [wrote(put(3, "d"))],
    ),
    "a value changes": (
        "FETCH-01 changed-record",
        SEALED,
        [fetched(0, A._replace(value=b"other"))],
        [fetched(0, A)],
    ),
    "an aborted record is delivered": (
        "FETCH-07 aborted-read",
        [topic(TIERED), wrote(A, transaction=0), Ended(0, commit=False)],
        [fetched_committed(0, A)],
        [fetched(0, A), fetched_committed(0, through=1)],
    ),
    "an undecided record is delivered": (
        "LOG-19 read-above-last-stable-offset",
        [topic(), wrote(A, transaction=0), wrote(B)],
        [fetched_committed(0, A, B)],
        [Ended(0, commit=True, outcome=RequestOutcome.UNKNOWN), fetched_committed(0, A, B)],
    ),
    "an aborted record displaces a value": (
        "CMP-08 lost-latest-value",
        [topic(COMPACTED), wrote(OLD), wrote(NEW, transaction=0), sealed(2)],
        [Ended(0, commit=False), fetched(0, NEW)],
        [Ended(0, commit=True), fetched(0, NEW)],
    ),
    "an unanswered write may have displaced a value": (
        "CMP-01 lost-latest-value",
        [topic(COMPACTED), wrote(OLD)],
        [unanswered(B), sealed(2), fetched(0, through=1)],
        [unanswered(NEW), sealed(2), fetched(0, through=1)],
    ),
    "the active segment is cleaned": (
        "CMP-04 removed-too-early",
        [topic(COMPACTED), wrote(OLD), wrote(NEW)],
        [fetched(0, NEW)],
        [sealed(2), fetched(0, NEW)],
    ),
    "a young record is cleaned": (
        "CMP-05 removed-too-early",
        [topic({**COMPACTED, "min.compaction.lag.ms": "50"}), wrote(OLD), wrote(NEW), sealed(2)],
        [later(fetched(0, NEW), 49)],
        [later(fetched(0, NEW), 50)],
    ),
    "an unstable record displaces a value": (
        "CMP-07 removed-too-early",
        [topic(COMPACTED), wrote(OLD), wrote(B, transaction=0), wrote(put(2)), sealed(3)],
        [fetched(0, B)],
        [Ended(0, commit=True), fetched(0, B)],
    ),
    "a value outlives its tombstone": (
        "TOMB-06 resurrected-key",
        [topic({**COMPACTED, "delete.retention.ms": "0"}), wrote(OLD), wrote(GONE), sealed(2)],
        [fetched(1, through=1), fetched(0, OLD)],
        [fetched(0, OLD), fetched(1, through=1)],
    ),
    "a tombstone goes within its retention": (
        "TOMB-03 tombstone-removed-early",
        [topic(COMPACTED), wrote(OLD), wrote(GONE), sealed(2)],
        [later(fetched(0, through=1), HOUR_MS - 1)],
        [later(fetched(0, through=1), HOUR_MS)],
    ),
    "a pass leaves a superseded record": (
        "CMP-03 not-compacted",
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [Awaited(Goal.CLEANING, 2, reached=True), fetched(0, OLD, NEW)],
        [Awaited(Goal.CLEANING, 1, reached=True), fetched(0, OLD, NEW)],
    ),
    "a tombstone stays for ever": (
        "TOMB-05 tombstone-never-removed",
        [topic({**COMPACTED, "delete.retention.ms": "0"}), wrote(delete(0)), sealed(1)],
        [*[Awaited(Goal.CLEANING, 1, reached=True)] * 3, fetched(0, delete(0))],
        [*[Awaited(Goal.CLEANING, 1, reached=True)] * 2, fetched(0, delete(0))],
    ),
    "a restart undoes a trim": (
        "CHAOS-07 log-start-went-back",
        [*SEALED, Trimmed(2, low_watermark=2), Stopped(Stop.KILL)],
        [Bounds(log_start=0)],
        [Bounds(log_start=2)],
    ),
    "a time lookup passes a match": (
        "OFF-09 wrong-offset-answer",
        SEALED,
        [LookedUp(NOW_MS, 1, NOW_MS)],
        [Trimmed(1, low_watermark=1), LookedUp(NOW_MS, 1, NOW_MS)],
    ),
    "the greatest timestamp is missed": (
        "OFF-10 wrong-offset-answer",
        [topic(TIERED), wrote(A), wrote(put(1, "b", age_ms=5))],
        [LookedUp(-3, 1, NOW_MS - 5)],
        [LookedUp(-3, 0, NOW_MS)],
    ),
    "a lookup names a record that was cleaned away": (
        "LOG-12 wrong-offset-answer",
        [topic(COMPACTED), wrote(A), wrote(put(1, "a")), wrote(put(2, "filler"), seals=True)],
        [Fetched(0, [put(1, "a")], [Span(1, 1)]), LookedUp(-3, 0, NOW_MS)],
        [LookedUp(-3, 0, NOW_MS)],
    ),
    "the log end falls short": (
        "LOG-06 wrong-offset-answer",
        [topic(), wrote(A), unanswered(B)],
        [Bounds(log_end=0)],
        [Bounds(log_end=1), Bounds(log_end=2)],
    ),
    "the last stable offset passes an open transaction": (
        "LSO-02 wrong-offset-answer",
        OPEN,
        [Bounds(last_stable_offset=3)],
        [Trimmed(3, low_watermark=3), Bounds(last_stable_offset=3)],
    ),
    "an open transaction is forgotten although a record of it is left": (
        "LSO-02 wrong-offset-answer",
        OPEN,
        [Trimmed(2, low_watermark=2), Bounds(last_stable_offset=4)],
        [Trimmed(3, low_watermark=3), Bounds(last_stable_offset=4)],
    ),
    "last tiered counts an unfinished upload": (
        "OFF-07 wrong-offset-answer",
        SEALED,
        [Bounds(last_tiered=2, highest_upload_begun=2, highest_upload_finished=-1)],
        [Bounds(last_tiered=-1, highest_upload_begun=2, highest_upload_finished=-1)],
    ),
    "an upload reaches an open transaction": (
        "LSO-02 upload-above-last-stable-offset",
        OPEN,
        [Bounds(last_tiered=2)],
        [Bounds(last_tiered=1)],
    ),
    "the active segment is uploaded": (
        "LSO-01 upload-of-active-segment",
        [topic(TIERED), *THREE],
        [Bounds(last_tiered=2)],
        [sealed(3), Bounds(last_tiered=2)],
    ),
    "eviction runs ahead of the upload": (
        "LSO-06 evicted-before-upload",
        SEALED,
        [Bounds(local_start=3, highest_upload_finished=1, log_start=0)],
        [Bounds(local_start=3, highest_upload_finished=2, log_start=0)],
    ),
    "eviction has no limit to go by": (
        "RET-01 evicted-too-early",
        [topic({"remote.storage.enable": "true"}), *THREE, sealed(3)],
        [Bounds(local_start=3, last_tiered=2, log_start=0)],
        [Altered(TIERED), Bounds(local_start=3, last_tiered=2, log_start=0)],
    ),
    "a remote fetch jumps to local data": (
        "FETCH-03 hole-at-tier-boundary",
        [*SEALED, Bounds(local_start=3, last_tiered=2, log_start=0)],
        [fetched(2, sealed(3).records[0])],
        [fetched(2, C), fetched(3, sealed(3).records[0])],
    ),
    "a retained offset is out of range": (
        "FETCH-01 hole-at-tier-boundary",
        [*SEALED, Trimmed(1, low_watermark=1)],
        [Fetched(1, error=OUT_OF_RANGE, log_start=1)],
        [Fetched(0, error=OUT_OF_RANGE, log_start=1)],
    ),
    "a failed read is skipped": (
        "CHAOS-03 lost-write",
        [*SEALED, Faulted(Operation.READ_SEGMENT, Action.EMPTY)],
        [fetched(0, C)],
        [Fetched(0, error=ErrorCode.KAFKA_STORAGE_ERROR), Fetched(0)],
    ),
    "a fetch ends in an error that no client retries": (
        "FETCH-01 unreadable-offset",
        SEALED,
        [Fetched(0, error=ErrorCode.CORRUPT_MESSAGE)],
        [Fetched(0, error=ErrorCode.NOT_LEADER_OR_FOLLOWER)],
    ),
    "a lookup ends in an error": (
        "LOG-11 wrong-offset-answer",
        [topic()],
        [LookedUp(NOW_MS, -1, error=ErrorCode.INVALID_REQUEST)],
        [LookedUp(NOW_MS, -1)],
    ),
    "a valid batch is refused": (
        "CMP-10 wrong-error",
        [topic(COMPACTED)],
        [wrote(A, outcome=RequestOutcome.REFUSED, error=ErrorCode.INVALID_RECORD)],
        [
            wrote(
                A._replace(key=None), outcome=RequestOutcome.REFUSED, error=ErrorCode.INVALID_RECORD
            )
        ],
    ),
    "a valid trim is refused": (
        "RET-07 wrong-error",
        SEALED,
        [Trimmed(4, OUT_OF_RANGE)],
        [Trimmed(5, OUT_OF_RANGE)],
    ),
    "an old restart excuses no leftovers": (
        "DEL-02 orphan-object",
        [*SEALED, Stopped(Stop.RESTART), Bounds(last_tiered=2), Deleted()],
        [Leftovers("first", 3)],
        [Leftovers("first", 0)],
    ),
    "a trimmed offset is served": (
        "FETCH-06 wrong-error",
        [*SEALED, Trimmed(1, low_watermark=1)],
        [fetched(0, A)],
        [fetched(1, B)],
    ),
    "a reply is over its limit": (
        "FETCH-05 reply-too-large",
        SEALED,
        [Fetched(0, [A, B], [Span(0, 0, 100), Span(1, 1, 100)], max_bytes=1, size_bytes=200)],
        [Fetched(0, [A], [Span(0, 0, 100)], max_bytes=1, size_bytes=100)],
    ),
    "a batch is split": (
        "FETCH-04 changed-batch",
        [topic(TIERED), wrote(A, B)],
        [Fetched(1, [B], [Span(1, 1)])],
        [Fetched(1, [B], [Span(0, 1)])],
    ),
    "a remote batch loses its epoch": (
        "FETCH-02 changed-batch",
        [*SEALED, Fetched(0, [A], [Span(0, 0, leader_epoch=2)])],
        [Fetched(0, [A], [Span(0, 0, leader_epoch=3)])],
        [Fetched(0, [A], [Span(0, 0, leader_epoch=2)])],
    ),
    "a marker's offset becomes a hole": (
        "OFF-11 changed-offset",
        [topic(), wrote(A, transaction=0), Ended(0, commit=True), wrote(C)],
        [fetched(0, A, C)],
        [Fetched(0, [A, C], [Span(0, 0), Span(1, 1, is_marker=True), Span(2, 2)])],
    ),
    "a horizon moves": (
        "TOMB-04 wrong-horizon",
        [topic(COMPACTED), wrote(delete(0)), sealed(1), stamped(NOW_MS + HOUR_MS)],
        [stamped(NOW_MS + HOUR_MS + 1)],
        [stamped(NOW_MS + HOUR_MS)],
    ),
    "a marker goes before its record": (
        "TOMB-08 marker-removed-early",
        [topic(COMPACTED), wrote(OLD, transaction=0), Ended(0, True, marker_offset=1)],
        [wrote(C), sealed(3), later(fetched(0, OLD, C), HOUR_MS)],
        [wrote(put(2)), sealed(3), later(fetched(0, put(2)), HOUR_MS)],
    ),
    "a producer's last batch goes": (
        "CMP-09 lost-producer-state",
        [topic(COMPACTED), wrote(OLD, idempotent=True), wrote(NEW), sealed(2)],
        [fetched(0, NEW)],
        [Fetched(0, [NEW], [Span(0, 0), Span(1, 1)])],
    ),
    "objects go while log start still covers them": (
        "RET-05 deleted-above-log-start",
        [*SEALED, Trimmed(2, low_watermark=2)],
        [Bounds(highest_delete_begun=2, log_start=2)],
        [Bounds(highest_delete_begun=1, log_start=2)],
    ),
    "a local read fails with the store": (
        "ISO-03 needless-remote-read",
        [*SEALED, Faulted(Operation.READ_SEGMENT, Action.FAIL)],
        [Fetched(3, error=ErrorCode.KAFKA_STORAGE_ERROR)],
        [Fetched(2, error=ErrorCode.KAFKA_STORAGE_ERROR)],
    ),
    "objects outlive their topic": (
        "DEL-02 orphan-object",
        [*SEALED, Deleted()],
        [Leftovers("first", 3)],
        [Leftovers("first", 0)],
    ),
    "objects outlive failed deletes": (
        "DEL-07 orphan-object",
        [*SEALED, Faulted(Operation.DELETE, Action.FAIL), Deleted(), Healed()],
        [Leftovers("first", 3)],
        [Leftovers("first", 0)],
    ),
    "objects outlive the end of tiering, and then the topic": (
        "CFG-07 orphan-object",
        [*SEALED, TURN_OFF, Untiered(["old"]), *FAILED_DELETES, Deleted()],
        [left("old")],
        [left()],
    ),
    "failed deletes before tiering ended excuse no leftovers": (
        "DEL-02 orphan-object",
        [*SEALED, *FAILED_DELETES, TURN_OFF, Untiered(["old"]), Deleted()],
        [left("old")],
        [left()],
    ),
    "a failed upload's pieces stay": (
        "CHAOS-04 orphan-object",
        [*SEALED, Faulted(Operation.DELETE, Action.FAIL)],
        [Healed(), Awaited(Goal.SINGLE_COPY, -1, reached=False)],
        [Awaited(Goal.SINGLE_COPY, -1, reached=False)],
    ),
    "the broker does not come back": (
        "CHAOS-05 failed-recovery",
        SEALED,
        [StayedDown(Stop.KILL, "a torn segment")],
        [Stopped(Stop.KILL)],
    ),
    "uploads do not resume": (
        "CHAOS-01 stalled-upload",
        [*SEALED, Faulted(Operation.COPY, Action.FAIL)],
        [Healed(), STALLED],
        [STALLED],
    ),
    "uploads stay behind an ended transaction": (
        "LSO-04 stalled-upload",
        OPEN,
        [Ended(0, commit=True), STALLED],
        [STALLED],
    ),
    "tiering with compaction is accepted": (
        "CFG-02 wrong-error",
        [topic(TIERED)],
        [Altered({"cleanup.policy": "compact"})],
        [Altered({"cleanup.policy": "compact"}, ErrorCode.INVALID_CONFIG)],
    ),
}


REQUIREMENTS = load_catalogue().requirements
# Portable promises that a history shows to be broken only through Kafka's batches or cleaner.
OF_KAFKAS_BATCHES = {
    "a batch is split",
    "a producer's last batch goes",
    "a pass leaves a superseded record",
    "a tombstone stays for ever",
    "a remote fetch jumps to local data",
}


@pytest.mark.parametrize("name", CASES)
def test_the_anomaly_is_named_and_its_near_miss_is_not(name):
    expected, beginning, anomalous, legal = CASES[name]
    assert anomalies(*beginning, *anomalous) == [expected]
    assert anomalies(*beginning, *legal) == []


@pytest.mark.parametrize("name", CASES)
def test_another_design_is_held_to_no_more_than_kafkas(name):
    expected, beginning, anomalous, legal = CASES[name]
    assert anomalies(*of_another_design(*beginning, *legal)) == []
    found = anomalies(*of_another_design(*beginning, *anomalous))
    requirement = expected.split()[0]
    if name not in OF_KAFKAS_BATCHES and REQUIREMENTS[requirement].scope is Scope.PORTABLE:
        assert [each.split()[0] for each in found] == [requirement]


@pytest.mark.parametrize("disturbance", [FAILED_DELETES, RESTARTED], ids=["fault", "stop"])
def test_the_end_of_tiering_answers_only_for_what_was_stored_by_then(disturbance):
    resumed = [*SEALED, TURN_OFF, Untiered(["old"]), *disturbance, TURN_ON]
    disabling, deletion = "CFG-07 orphan-object", "DEL-02 orphan-object"
    assert anomalies(*resumed, Deleted(), left("old")) == [disabling]
    assert anomalies(*resumed, Deleted(), left("new")) == [deletion]
    assert anomalies(*resumed, Deleted(), left("old", "new")) == [disabling, deletion]
    assert anomalies(*resumed, Deleted(), Leftovers("first", 1)) == [deletion]
    assert anomalies(*resumed, TURN_OFF, Untiered(["new"]), Deleted(), left("new")) == [deletion]


def test_a_namesake_may_not_serve_the_deleted_topics_data():
    fresh = put(0, value=b"of the new topic")
    beginning = [*SEALED, Deleted(), topic(TIERED, "second"), wrote(fresh)]
    assert "DEL-04 data-from-deleted-topic" in anomalies(*beginning, fetched(0, A))
    assert anomalies(*beginning, fetched(0, fresh)) == []


def test_what_earlier_settings_allowed_stays_allowed():
    relaxed = [topic({"retention.ms": str(HOUR_MS)}), Altered({"retention.ms": "-1"})]
    assert anomalies(*relaxed, wrote(ANCIENT), wrote(B), Bounds(log_start=1)) == []


def test_a_refused_change_allows_nothing():
    refused = [topic(), Altered({"retention.ms": "1"}, ErrorCode.INVALID_CONFIG)]
    assert anomalies(*refused, wrote(ANCIENT), Bounds(log_start=1)) == ["LOG-07 lost-write"]


def test_every_violation_is_returned():
    found = anomalies(topic(), *THREE, fetched(0, A, C), Bounds(log_end=9))
    assert found == ["LOG-02 lost-write", "LOG-06 wrong-offset-answer"]


def test_a_read_is_a_cold_one_only_below_a_local_start_that_was_seen():
    evicted = Bounds(local_start=3, last_tiered=2, log_start=0)
    assert judged(*SEALED, fetched(0, A)).witnesses[Witness.COLD_READ] == 0
    assert judged(*SEALED, evicted, fetched(0, A)).witnesses[Witness.COLD_READ] == 1


@pytest.mark.parametrize(("next_upload", "requirement"), [("0", "CHAOS-07"), ("1", "LSO-07")])
def test_an_upload_that_stalls_below_an_earlier_log_start_is_told_apart(next_upload, requirement):
    stalled = Awaited(Goal.UPLOAD, 3, False, next_upload)
    found = anomalies(*SEALED, Trimmed(1, 0, 1), Stopped(Stop.KILL), stalled)
    assert found == [f"{requirement} stalled-upload"]
