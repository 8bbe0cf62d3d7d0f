"""What only Kafka's design rules out is legal elsewhere, and the nearest real defect is not."""

import pytest

from history.support import (
    COMPACTED,
    NOW_MS,
    TIERED,
    anomalies,
    fetched,
    fetched_committed,
    judged,
    of_another_design,
    put,
    sealed,
    topic,
    wrote,
)
from tiercheck.history.events import (
    Awaited,
    Bounds,
    Deleted,
    Ended,
    Fetched,
    Goal,
    Leftovers,
    LookedUp,
    ProvedRemote,
    Span,
    Stop,
    Stopped,
    Trimmed,
)
from tiercheck.history.witnesses import Witness
from tiercheck.wire.codes import ErrorCode

A, B, C, FAR = put(0, "a"), put(1, "b"), put(2, "c"), put(9, "far")
OLD, NEW = put(0), put(1)
FENCED = [topic(), wrote(A), wrote(C, transaction=0)]  # a fence has taken offset 1
GAP = [topic(), wrote(A), wrote(FAR)]

# name: (the beginning, an ending that only Kafka may not have, a defective one, what that is)
CASES = {
    "offsets are skipped": (
        [topic(), wrote(A)],
        [wrote(FAR), Bounds(log_end=12), fetched(0, A, FAR)],
        [wrote(FAR), Bounds(log_end=9)],
        "LOG-06 wrong-offset-answer",
    ),
    "the log end runs ahead": (
        [topic(), wrote(A)],
        [Bounds(log_end=2), wrote(C)],
        [Bounds(log_end=3), wrote(C)],
        "LOG-06 wrong-offset-answer",
    ),
    "the last stable offset points at a fence": (
        FENCED,
        [Bounds(last_stable_offset=1, log_end=3)],
        [Bounds(last_stable_offset=0, log_end=3)],
        "LOG-19 wrong-offset-answer",
    ),
    "a marker takes several offsets and is never served": (
        [topic(), wrote(A, transaction=0)],
        [Ended(0, commit=True), wrote(FAR), fetched_committed(0, A, FAR)],
        [Awaited(Goal.STABILITY, 1, reached=False)],
        "LOG-19 frozen-last-stable-offset",
    ),
    "log start moves over a gap": (
        GAP,
        [Trimmed(1, low_watermark=9, log_end=10), Bounds(log_start=9)],
        [Trimmed(1, low_watermark=1, log_end=10), Bounds(log_start=10)],
        "LOG-07 lost-write",
    ),
    "a trim reaches past the last record": (
        [topic(), wrote(A)],
        [Trimmed(5, low_watermark=5, log_end=5)],
        [Trimmed(6, low_watermark=6, log_end=5), Bounds(log_start=5), wrote(put(5))],
        "LOG-17 wrong-error",
    ),
    "a lookup names a fence": (
        [topic(), wrote(put(5), transaction=0)],
        [LookedUp(NOW_MS, 4, NOW_MS)],
        [LookedUp(NOW_MS, 6, NOW_MS)],
        "LOG-11 wrong-offset-answer",
    ),
    "batches are split, with new checksums and no epochs": (
        [topic(TIERED), wrote(A, B, crc=1)],
        [Fetched(0, [A, B], [Span(at, at, crc=2, leader_epoch=-1) for at in (0, 1)])],
        [Fetched(0, [B], [Span(1, 1, crc=2, leader_epoch=-1)])],
        "FETCH-01 lost-write",
    ),
    "the newest records are cleaned": (
        [topic(COMPACTED), wrote(OLD), wrote(NEW)],
        [fetched(0, NEW)],
        [fetched(0, OLD, through=1)],
        "CMP-01 lost-latest-value",
    ),
    "the cleaner works in another order": (
        [topic(COMPACTED), wrote(OLD), wrote(NEW), sealed(2)],
        [Awaited(Goal.CLEANING, 2, reached=True), fetched(0, OLD, NEW)],
        [Awaited(Goal.CLEANING, 2, reached=False)],
        "CMP-03 not-compacted",
    ),
    "retention removes a whole large batch": (
        [topic({"retention.bytes": "9000"}), wrote(A, size_bytes=5000)],
        [wrote(B, size_bytes=4000), Bounds(log_start=1)],
        [wrote(B, size_bytes=3000), Bounds(log_start=1)],
        "LOG-15 lost-write",
    ),
    "a write is uploaded before it is sealed or committed": (
        [topic(TIERED), wrote(A, transaction=0)],
        [Bounds(last_tiered=0, local_start=1, log_start=0)],
        [fetched_committed(0, A)],
        "FETCH-08 read-above-last-stable-offset",
    ),
    "a namesake has the same topic ID": (
        [topic(), wrote(A), Deleted()],
        [topic(), wrote(put(0, "x"))],
        [topic(), fetched(0, A)],
        "LOG-21 data-from-deleted-topic",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_freedom_of_the_protocol_is_held_against_kafkas_design_alone(name):
    beginning, free, defective, anomaly = CASES[name]
    assert anomalies(*of_another_design(*beginning, *free)) == []
    assert anomalies(*of_another_design(*beginning, *defective)) == [anomaly]
    assert anomalies(*beginning, *free) != []


def test_a_read_is_cold_only_if_it_passes_an_offset_that_was_proved_remote():
    def cold_reads(*ending):
        history = of_another_design(topic(TIERED), wrote(A), wrote(B), wrote(C), *ending)
        return judged(*history).witnesses[Witness.COLD_READ]

    assert cold_reads(Bounds(local_start=3), fetched(0, A, B, C)) == 0
    assert cold_reads(Awaited(Goal.COLD_READ, 1, reached=False), fetched(0, A, B, C)) == 0
    assert cold_reads(ProvedRemote(1), fetched(0, A), fetched(2, C)) == 0
    assert cold_reads(ProvedRemote(1), Fetched(1, error=ErrorCode.NOT_LEADER_OR_FOLLOWER)) == 0
    assert cold_reads(ProvedRemote(1), fetched(0, A, B, C)) == 1


def test_a_lost_record_is_no_sign_of_a_cleaning():
    written = [topic(COMPACTED), wrote(OLD), wrote(NEW), wrote(C), sealed(3)]
    assert judged(*written, fetched(0, OLD, C)).witnesses[Witness.REMOVED_RECORD] == 0
    assert judged(*written, fetched(0, NEW, C)).witnesses[Witness.REMOVED_RECORD] == 1


@pytest.mark.parametrize("had_objects", [False, True])
def test_a_topic_counts_as_cleaned_up_only_if_it_had_objects(had_objects):
    history = [topic(TIERED), Deleted(), Leftovers("first", 0, had_objects=had_objects)]
    assert judged(*history).witnesses[Witness.TOPIC_CLEANED_UP] == had_objects


def test_a_stop_may_abort_an_open_transaction_but_never_shows_it():
    killed = [topic(), wrote(A, transaction=0), wrote(B), Stopped(Stop.KILL)]
    too_early = ["LOG-19 read-above-last-stable-offset"]
    assert anomalies(*of_another_design(*killed, fetched_committed(0, B))) == []
    assert anomalies(*of_another_design(*killed, fetched_committed(0, A, B))) == too_early
    assert anomalies(*of_another_design(*killed[:-1], fetched_committed(0, B))) == too_early
    assert anomalies(*killed, fetched_committed(0, B)) == too_early
