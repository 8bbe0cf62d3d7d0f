"""What client libraries record is judged by its times, and comes back whole from the spool."""

from itertools import count
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from history import support
from history.support import COMPACTED, NOW_MS, TIERED, anomalies, delete, fetched, put, topic, wrote
from tiercheck.catalogue.known_issues import known_issues_of, match
from tiercheck.faults.rules import Action, Operation
from tiercheck.history.events import (
    Bounds,
    Committed,
    Created,
    Faulted,
    Fetched,
    Healed,
    NodeLeft,
    Placed,
    RequestOutcome,
    Resumed,
    StayedDown,
    Stop,
    Stopped,
    Trimmed,
    Wrote,
)
from tiercheck.kafka.session import TopicPartition
from tiercheck.stress.judging.history import PartitionHistory, Windows
from tiercheck.stress.judging.partitions import judge_partition
from tiercheck.stress.load import Window
from tiercheck.stress.spool import Spool
from tiercheck.wire.codes import ErrorCode

A, B, C = put(0, "a"), put(1, "b"), put(2, "c")


def judged(*timed, settings=()):
    return anomalies(*concurrent(*timed, settings=settings))


def concurrent(*timed, settings=(), nodes=1):
    return (
        replace(topic(settings), is_concurrent=True, nodes=nodes),
        *(
            replace(event, client=client, start_ms=NOW_MS + start, end_ms=NOW_MS + end)
            for client, (start, end, event) in enumerate(timed, 1)
        ),
    )


def delivered(offset, *records):
    return Fetched(offset, list(records), is_buffered=True)


def test_a_library_that_skips_a_record_has_lost_it():
    written = (1, 2, wrote(A, B, C))
    assert judged(written, (3, 4, delivered(0, A, B))) == []
    assert judged(written, (3, 4, delivered(0, A, C))) == ["LOG-02 lost-write"]


@pytest.mark.parametrize(("start", "expected"), [(3, []), (7, ["LOG-09 wrong-error"])])
def test_a_trimmed_record_may_have_been_fetched_before_the_trim(start, expected):
    trim = (4, 5, Trimmed(2, low_watermark=2))
    assert judged((1, 2, wrote(A, B, C)), trim, (start, 9, delivered(0, A))) == expected


@pytest.mark.parametrize(("start", "expected"), [(3, []), (7, ["TOMB-06 resurrected-key"])])
def test_only_a_read_after_a_tombstone_went_shows_its_key_return(start, expected):
    written, purged = (1, 2, wrote(A, delete(1, "a"), C)), (4, 5, fetched(0, C))
    settings = COMPACTED | {"delete.retention.ms": "0"}
    assert judged(written, purged, (start, 9, delivered(0, A)), settings=settings) == expected


@pytest.mark.parametrize(
    ("outcome", "start", "told", "is_legal"),
    [
        (RequestOutcome.OK, 7, 2, True),
        (RequestOutcome.OK, 7, 1, False),
        (RequestOutcome.OK, 7, -1, False),
        (RequestOutcome.OK, 4, 1, True),
        (RequestOutcome.UNKNOWN, 7, 1, True),
        (RequestOutcome.UNKNOWN, 7, 2, True),
    ],
)
def test_a_group_resumes_at_a_commit_that_nothing_has_replaced(outcome, start, told, is_legal):
    commits = [(1, 2, Committed("g", 1)), (4, 5, Committed("g", 2, outcome))]
    expected = [] if is_legal else ["LOG-22 stale-group-offset"]
    assert judged(*commits, (start, 8, Resumed("g", told))) == expected


EMPTY_READS = Faulted(Operation.READ_SEGMENT, Action.EMPTY)
REFUSED = wrote(
    put(0), outcome=RequestOutcome.UNKNOWN, error=ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
)
WRITTEN, TRIM = (1, 2, wrote(A, B, C)), Trimmed(2, low_watermark=2)


@pytest.mark.parametrize(
    ("timed", "issue"),
    [
        (
            [(3, 3, EMPTY_READS), (5, 5, Healed()), (4, 9, delivered(0, A, C))],
            "short-stream-skips-records",
        ),
        ([(3, 3, EMPTY_READS), (5, 5, Healed()), (6, 9, delivered(0, A, C))], None),
        (
            [(3, 3, Stopped(Stop.KILL)), (4, 5, TRIM), (8, 9, Bounds(log_start=0))],
            "kill-undoes-a-recent-move-of-log-start",
        ),
        ([(3, 3, Stopped(Stop.KILL)), (5000, 5001, TRIM), (6000, 6001, Bounds(log_start=0))], None),
        (
            [(3, 3, NodeLeft(2, "wipe")), (4, 4, Placed(2, [1, 2, 3])), (5, 6, REFUSED)],
            "rebuilt-replica-refuses-a-producer",
        ),
        ([(4, 4, Placed(2, [1, 2, 3])), (5, 6, REFUSED)], None),
    ],
)
def test_a_known_issue_of_kafka_matches_only_where_its_cause_was_present(timed, issue):
    (found,) = support.judged(*concurrent(WRITTEN, *timed, settings=TIERED, nodes=3)).violations
    own = (each for each in known_issues_of("kafka") if each.requirement == found.requirement)
    assert getattr(match(own, found), "id", None) == issue


@pytest.mark.parametrize(
    ("before", "issue"),
    [
        (Placed(2, [1, 2, 3]), "new-leader-misses-a-remote-expiry"),
        (NodeLeft(2, "pause"), None),
    ],
)
def test_an_expired_offset_at_log_start_is_excused_only_under_a_new_leader(before, issue):
    refused = Fetched(0, error=ErrorCode.OFFSET_OUT_OF_RANGE, log_start=0)
    timed = (WRITTEN, (4, 4, before), (9000, 9001, refused))
    history = concurrent(*timed, settings=TIERED | {"retention.ms": "1000"}, nodes=3)
    (found,) = support.judged(*history).violations
    assert getattr(match(known_issues_of("kafka"), found, found.requirement), "id", None) == issue


@pytest.fixture
def spool(tmp_path):
    spool = Spool(tmp_path, SimpleNamespace(now_ms=count(NOW_MS).__next__))
    spool.add(Created, 0, topic="t", topic_id="", settings={}, segment_bytes=9, is_concurrent=True)
    spool.expect([A, B, C])
    spool.add(Wrote, NOW_MS + 1, topic="t", records=[A, B, C])
    return spool


def history_in(spool, *windows):
    return PartitionHistory(spool.read(TopicPartition("t", 0)), Windows(windows))


@pytest.mark.parametrize("read", [[A, B, C], [A, C], [A, B._replace(offset=2)], [put(1, "new")]])
def test_a_read_comes_back_from_the_spool_as_it_was(spool, read):
    spool.add_read(0, [r.offset for r in read], [r[1:] for r in read], topic="t", offset=0)
    assert list(history_in(spool))[-1].records == read


def test_a_large_value_is_the_same_record_for_every_client(spool):
    large = C._replace(offset=3, value=bytes(20_000))
    spool.expect([large])
    spool.add(Wrote, NOW_MS + 2, topic="t", records=[large])
    spool.add_read(0, [3], [large[1:]], topic="t", offset=3)
    *_, written, read = history_in(spool)
    assert read.records == written.records
    assert len(read.records[0].value) < 100


def test_offsets_are_not_judged_while_the_leader_may_be_stale(spool):
    spool.add(Bounds, NOW_MS + 2, topic="t", log_end=1)
    name = TopicPartition("t", 0)
    assert judge_partition(name, history_in(spool, Window(NOW_MS + 2, NOW_MS + 3)))[0] == []
    (breach,), _ = judge_partition(name, history_in(spool, Window(0, NOW_MS)))
    assert breach.violation.requirement == "LOG-06"


def test_a_broker_that_stays_down_is_judged_after_the_clients_part_has_been_cut(spool):
    spool.add(StayedDown, NOW_MS + 2, topic="t", how=Stop.KILL, cause="a torn segment")
    history = PartitionHistory(spool.read(name := TopicPartition("t", 0)), Windows([]), NOW_MS)
    (breach,), _ = judge_partition(name, history)
    assert breach.violation.kind == "failed-recovery"
