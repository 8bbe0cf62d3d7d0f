"""REPL-02: replicas roll by themselves, so two leaders may upload the same offsets."""

from itertools import combinations, pairwise

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Entry,
    Log,
    Waits,
    at_least,
    expect,
    expect_equal,
    expect_records,
    let_tiering_run,
    needs,
    nothing,
    only_if_owed,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.replication.arrangements import (
    expect_ledger_from,
    expect_stored_through,
    stored_ranges,
)

pytestmark = [
    needs(Capability.TIERING, Capability.LOCAL_START, Control.FINISHED_UPLOADS, Control.STORE),
    only_if_owed("REPL-04"),
]


def _copy_into_one_segment(cluster: Cluster, log: Log) -> None:
    """Adds a replica on node 2, which has to roll at the next write."""
    sizing = cluster.dialect.segment_bytes_setting
    log.topic.alter({sizing: 8 * log.topic.segment_bytes})
    cluster.nodes.reassign(log.name, [1, 2])
    cluster.nodes.wait_until_in_sync(log.name, 2)
    log.topic.alter({sizing: log.topic.segment_bytes})


def _has_overlap(log: Log) -> bool:
    return any(a != b and set(a) & set(b) for a, b in combinations(stored_ranges(log), 2))


def _note_overlap(cluster: Cluster, log: Log) -> None:
    """A broker may also avoid it."""
    if _has_overlap(log):
        cluster.wait.witness("remote segments with different bounds overlap")


def _nested_segments(
    cluster: Cluster, at_ms: int | None = None, *, evicts: bool = True
) -> tuple[Log, int]:
    """Node 1 uploads small segments, and node 2 the same records as one. Gives the offset after
    them, from which on the records are dated now."""
    log = cluster.tiered_log(KEEP_LOCAL, on=[1])
    log.wait_until_uploaded(log.fill(2, at_ms=at_ms)[-1].last_offset)
    _copy_into_one_segment(cluster, log)
    cluster.nodes.elect(log.name, 2)
    following = log.write_segment()
    (log.evict if evicts else log.wait_until_uploaded)(following.last_offset)
    _note_overlap(cluster, log)
    return log, following.first_offset


def _stored_below(log: Log, offset: int) -> list[int]:
    return [each.start_offset for each in log.stored_segments() if each.start_offset < offset]


@requirement("REPL-02")
@three_nodes
def test_overlapping_remote_segments_give_each_record_once(cluster: Cluster) -> None:
    log, _ = _nested_segments(cluster)
    expect_stored_through(log, log.ledger.records[-1].offset - 1)
    expect_ledger_from(cluster, log, 2)
    by_batch = list(log.scan(log.ledger.first_offset, partition_max_bytes=1))
    expect_records("a scan of one batch at a time", by_batch, log.ledger.records)


@requirement("REPL-02")
@three_nodes
def test_overlapping_remote_segments_expire_together(cluster: Cluster, wait: Waits) -> None:
    # The expired segment that starts last is not the one that ends last (KAFKA-16890).
    log, kept = _nested_segments(cluster, at_ms=cluster.now_ms() - 2 * HOUR_MS)
    log.topic.alter({"retention.ms": HOUR_MS})
    starts = [0]

    def left_of_the_expired() -> list[int]:
        starts.append(log.log_start())
        return _stored_below(log, kept)

    promise = "every expired segment leaves the store, whichever leader uploaded it"
    wait.for_promise("orphan-object", promise, left_of_the_expired, nothing)
    starts.append(start := log.log_start())
    steps = [later for earlier, later in pairwise(starts) if later != earlier]
    expect(steps == sorted(steps), "log-start-went-back", "log start only to rise", steps)
    expect_equal(
        "wrong-offset-answer",
        "log start",
        start,
        kept,
        after="overlapping segments expired",
        points_at_deleted_data=start < kept,
    )
    log.expect_ledger(kept)


@requirement("REPL-02")
@three_nodes
def test_overlapping_remote_segments_expire_in_turn(cluster: Cluster, wait: Waits) -> None:
    log, now_ms = cluster.tiered_log(KEEP_LOCAL, on=[1]), cluster.now_ms()

    def write(share_of_a_segment: float, hours_ago: int) -> int:
        value = cluster.random.randbytes(int(log.topic.segment_bytes * share_of_a_segment))
        return log.write(Entry(b"key", value, now_ms - hours_ago * HOUR_MS))[0].offset

    log.write_segment(at_ms=now_ms - 4 * HOUR_MS)
    write(0.55, hours_ago=4)
    _copy_into_one_segment(cluster, log)
    shared = write(0.05, hours_ago=4)  # it ends a segment on node 1, and begins one on node 2
    younger = write(0.55, hours_ago=2)
    log.wait_until_uploaded(shared)
    cluster.nodes.elect(log.name, 2)
    kept = write(0.55, hours_ago=0)
    log.evict(younger)
    _note_overlap(cluster, log)

    log.topic.alter({"retention.ms": 3 * HOUR_MS})
    promise = "the older segments leave the store"
    wait.for_promise("orphan-object", promise, lambda: _stored_below(log, shared), nothing)
    start = log.log_start()
    expect(start <= younger, "removed-too-early", f"log start at {younger} or below", start)
    log.expect_ledger(start)
    log.topic.alter({"retention.ms": HOUR_MS})
    wait.for_promise(
        "not-expired",
        "the younger segment expires too",
        log.log_start,
        at_least(kept),
        segment_begins_below_log_start=start > shared,
    )
    promise = "every expired segment leaves the store"
    wait.for_promise("orphan-object", promise, lambda: _stored_below(log, kept), nothing)
    log.expect_ledger(kept)
    cluster.nodes.confirm_leader(log.name, 2)


@requirement("RET-03")
@three_nodes
@only_with(Capability.SIZE_RETENTION)
def test_overlapping_remote_segments_count_each_byte_once(cluster: Cluster) -> None:
    log, _ = _nested_segments(cluster, evicts=False)
    overlaps = _has_overlap(log)
    limit_bytes = sum(len(batch.data) for batch in log.batches()) + 1
    log.topic.alter({"retention.bytes": limit_bytes})
    let_tiering_run(cluster, on=[2])
    start, first = log.log_start(), log.ledger.first_offset
    cluster.nodes.confirm_leader(log.name, 2)
    expected = f"log start to stay at {first} in a log that is within retention.bytes"
    expect(start <= first, "removed-too-early", expected, start, remote_segments_overlap=overlaps)
