"""One history may hold several topics, partitions and clients, whose requests overlap."""

from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from history.support import (
    COMPACTED,
    NOW_MS,
    TIERED,
    anomalies,
    fetched,
    of_another_design,
    put,
    topic,
    wrote,
)
from tiercheck.faults.rules import Action, Operation
from tiercheck.history.check import check
from tiercheck.history.contents import Contents
from tiercheck.history.events import (
    Altered,
    Awaited,
    Bounds,
    Created,
    Faulted,
    Fetched,
    Goal,
    History,
    LookedUp,
    Stop,
    Stopped,
    Trimmed,
)
from tiercheck.wire.codes import ErrorCode

A, B, X, Y = put(0, "a"), put(1, "b"), put(0, "x"), put(1, "y")
ENDS_AT = {end: Bounds(log_end=end) for end in range(3)}


def by(client, partition, event, start=0, end=0, name="orders"):
    times = {"start_ms": NOW_MS + start, "end_ms": NOW_MS + end}
    return replace(event, client=client, topic=name, partition=partition, **times)


def two_partitions(settings=()):
    return [by(0, partition, topic(settings)) for partition in (0, 1)]


WRITTEN = [
    *two_partitions(),
    by(1, 0, wrote(A), 1, 3),
    by(2, 1, wrote(X), 2, 4),
    by(2, 0, wrote(B), 5, 7),
    by(1, 1, wrote(Y), 6, 8),
]


def test_two_clients_on_two_partitions_are_judged_partition_by_partition():
    first = by(1, 0, fetched(0, A, B), 10, 12)
    assert anomalies(*WRITTEN, first, by(2, 1, fetched(0, X, Y), 11, 13)) == []
    assert anomalies(*WRITTEN, first, by(2, 1, fetched(0, Y), 11, 13)) == ["LOG-02 lost-write"]
    assert anomalies(*WRITTEN, by(2, 1, fetched(0, A, Y), 11, 13)) == ["LOG-03 changed-record"]


def test_an_answer_owes_another_clients_write_only_if_it_began_after_that_ended():
    written = [*two_partitions(), by(1, 0, wrote(A), 1, 5)]
    assert anomalies(*written, by(2, 0, ENDS_AT[0], 4, 7)) == []
    assert anomalies(*written, by(2, 0, ENDS_AT[0], 6, 7)) == ["LOG-06 wrong-offset-answer"]


def test_a_read_may_show_another_clients_write_only_once_that_has_begun():
    read = [*two_partitions(), by(2, 0, fetched(0, A), 2, 4)]
    assert anomalies(*read, by(1, 0, wrote(A), 3, 6)) == []
    assert anomalies(*read, by(1, 0, wrote(A), 5, 6)) == ["LOG-03 changed-record"]


def test_overlapping_writes_may_be_answered_in_any_order_but_share_no_offset():
    second_first = [*two_partitions(), by(2, 0, wrote(B), 2, 3)]
    assert anomalies(*second_first, by(1, 0, wrote(A), 1, 4)) == []
    assert anomalies(*second_first, by(1, 0, wrote(Y), 1, 4)) == ["LOG-02 changed-offset"]


def test_a_write_that_was_read_early_must_be_acknowledged_at_that_offset():
    read = [*two_partitions(), by(2, 0, fetched(0, A), 2, 4)]
    moved = by(1, 0, wrote(A._replace(offset=1)), 1, 6)
    assert anomalies(*read, moved) == ["LOG-02 changed-offset"]


def test_a_change_of_settings_reaches_every_partition_and_is_judged_once():
    trimmed_by_age = by(2, 1, Bounds(log_start=1), 20, 20)
    assert anomalies(*WRITTEN, by(1, 0, Altered({"retention.ms": "1"}), 9, 9), trimmed_by_age) == []
    assert anomalies(*WRITTEN, trimmed_by_age) == ["LOG-07 lost-write"]
    accepted = by(1, 0, Altered({"cleanup.policy": "compact"}))
    assert anomalies(*two_partitions(TIERED), accepted) == ["CFG-02 wrong-error"]


def test_a_fault_excuses_only_its_own_topic_and_a_stop_reaches_every_topic():
    topics = [*two_partitions(TIERED), by(0, 0, topic(TIERED, "second"), name="other")]
    fault, stalled = by(0, 0, Faulted(Operation.COPY, Action.FAIL)), Awaited(Goal.UPLOAD, 1, False)
    assert anomalies(*topics, fault, by(0, 1, stalled)) == []
    assert anomalies(*topics, fault, by(0, 0, stalled, name="other")) == ["LSO-07 stalled-upload"]
    too_long = by(0, 0, ENDS_AT[1], name="other")
    kill = by(0, 0, Stopped(Stop.KILL))
    assert anomalies(*topics, kill, too_long) == ["CHAOS-05 wrong-offset-answer"]


def test_the_contents_alone_know_no_active_segment():
    contents = Contents(topic(COMPACTED))
    for event in (wrote(put(0)), wrote(put(1))):
        contents.prepare(by(0, 0, event))
        contents.apply(event)
    assert [contents.must_hold(entry) for entry in contents.ledger.written] == [False, True]


def test_a_broker_without_segments_may_clean_its_newest_records():
    cleaned = [wrote(put(0)), wrote(put(1)), fetched(0, put(1))]
    assert anomalies(Created("id", COMPACTED, segment_bytes=0), *cleaned) == []
    assert anomalies(topic(COMPACTED), *cleaned) == ["CMP-04 removed-too-early"]


def sound_history(random):
    """Three clients of a correct broker, which acts on each request at some time within it."""
    requests = []
    for client in (1, 2, 3):
        at = 0
        for _ in range(25):
            start = at + random.randint(1, 3)
            acts = start + random.randint(0, 4)
            at = acts + random.randint(0, 4)
            requests.append((acts, client, random.randrange(2), start, at))
    logs, starts, events = ([], []), [0, 0], []
    for _, client, partition, start, end in sorted(requests):
        log, log_start = logs[partition], starts[partition]
        offset = random.randint(max(log_start - 1, 0), len(log))
        stated = {"log_start": log_start, "log_end": len(log), "last_stable_offset": len(log)}
        match random.choice(["write", "write", "fetch", "bounds", "trim", "lookup"]):
            case "write":
                log.append(put(len(log)))
                event = wrote(log[-1])
            case "fetch" if offset < log_start:
                event = Fetched(offset, error=ErrorCode.OFFSET_OUT_OF_RANGE, log_start=log_start)
            case "fetch":
                event = fetched(offset, *log[offset:], **stated)
            case "trim":
                starts[partition] = max(log_start, offset)
                event = Trimmed(offset, low_watermark=starts[partition])
            case "lookup":
                event = LookedUp(0, log_start, NOW_MS) if log[log_start:] else LookedUp(0, -1)
            case _:
                event = Bounds(**stated)
        events.append(by(client, partition, event, start, end))
    return [*two_partitions(), *sorted(events, key=lambda event: event.end_ms)]


@pytest.mark.parametrize("seed", range(40))
def test_no_overlap_makes_a_correct_broker_look_wrong(seed):
    history = sound_history(Random(seed))
    assert anomalies(*history) == anomalies(*of_another_design(*history)) == []


def test_a_history_of_format_2_is_one_clients_on_one_partition():
    stored = b"""{"format": 2, "events": [
        {"event": "created", "topic_id": "id", "settings": {}, "segment_bytes": 1000},
        {"event": "bounds", "log_end": 1, "step": 1}
    ]}"""
    (violation,) = check(msgspec.json.decode(stored, type=History)).violations
    assert (violation.requirement, violation.step) == ("LOG-06", 1)
