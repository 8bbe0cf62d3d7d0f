"""REPL: an empty replica takes what is tiered as given. DEL: one that goes leaves it alone."""

from collections.abc import Callable

from tiercheck.api import (
    COMPACTED,
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Entry,
    ErrorCode,
    Isolation,
    Log,
    OffsetQuery,
    Record,
    Unsupported,
    Waits,
    at_least,
    build_batch,
    disruptive,
    error_name,
    exactly,
    expect,
    expect_equal,
    expect_error,
    let_tiering_run,
    needs,
    only_if_owed,
    put,
    ranges,
    requirement,
    three_nodes,
)
from tiercheck_suites.designs import follows_kip_405
from tiercheck_suites.raw_writes import new_producer, placed, produce, raw_records
from tiercheck_suites.replication.arrangements import (
    ALL_NODES,
    TWO_IN_SYNC,
    expect_ledger_from,
    expect_local_start_served,
    write_aborted,
    write_to_cut_off_leader,
)

_TIERING = needs(Capability.TIERING, Capability.LOCAL_START)
_FROM_LAST_TIERED = "follower.fetch.last.tiered.offset.enable"
_BATCH_OVERHEAD_BYTES = 100
_SWAPS = 8
_CLEANED_END = "the last batch was cleaned away"


def _stop_evicting(log: Log) -> int:
    """Its local start. A replica whose own is as high has skipped the rest, and not evicted it."""
    log.topic.alter(KEEP_LOCAL)
    return log.local_start()


def _has_skipped(log: Log, offset: int) -> bool:
    """For a leader that has evicted nothing. Its local start may be stale, which REPL-04 judges."""
    is_refused = log.try_fetch(offset).error == ErrorCode.OFFSET_OUT_OF_RANGE
    return log.local_start() > offset or is_refused


def _expect_it_to_join(cluster: Cluster, log: Log, node_id: int, *, after: str) -> None:
    cluster.wait.for_promise(
        "replica-not-in-sync",
        f"the empty replica on node {node_id} joins the ISR",
        lambda: cluster.nodes.placement(log.name),
        lambda now: node_id in now.in_sync,
        after=after,
    )


def _expect_tiered_range_skipped(cluster: Cluster, log: Log, node_id: int, end: int) -> None:
    cluster.nodes.elect(log.name, node_id)
    start, local_start = log.log_start(), log.local_start()
    cluster.nodes.confirm_leader(log.name, node_id)
    expect_equal("wrong-offset-answer", "the new leader's log start", start, 0, query="log-start")
    expect_local_start_served(cluster, log, node_id)
    expect(local_start >= end, "tiered-range-copied", f"local start at {end} or above", local_start)
    expect_ledger_from(cluster, log, node_id)


@requirement("REPL-04")
@three_nodes
@_TIERING
@needs(Capability.TRANSACTIONS)
def test_an_added_replica_skips_the_tiered_range(cluster: Cluster) -> None:
    cluster.tiered_log(on=[2]).fill_remote(1)  # node 2 follows the segment metadata already
    log = cluster.tiered_log(on=[1])
    write_aborted(cluster, log)
    log.fill_remote(2)
    log.write(*log.entries())
    only_remote_below = _stop_evicting(log)
    cluster.nodes.begin_reassignment(log.name, [1, 2])
    _expect_it_to_join(cluster, log, 2, after="a reassignment")
    _expect_tiered_range_skipped(cluster, log, 2, only_remote_below)


@requirement("REPL-04")
@three_nodes
@disruptive
@_TIERING
@needs(Control.WIPE_NODE)
def test_a_wiped_replica_is_sent_past_the_tiered_range(cluster: Cluster, wait: Waits) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    log.fill_remote(2)
    only_remote_below = _stop_evicting(log)
    nodes.stop(3)
    nodes.wipe(3)
    log.write(*log.entries())
    leader = nodes.addresses[nodes.placement(log.name).leader]
    error = nodes.probe.fetch_error(leader, log.name, 0, as_replica=3)
    nodes.confirm_leader(log.name, 1)
    expect_error("a follower's remote fetch", error, ErrorCode.OFFSET_MOVED_TO_TIERED_STORAGE)
    expect_error("a consumer's remote fetch", log.try_fetch(0).error, ErrorCode.NONE)

    nodes.bring_back(3)
    _expect_it_to_join(cluster, log, 3, after="a wipe")
    _expect_tiered_range_skipped(cluster, log, 3, only_remote_below)


@requirement("REPL-04")
@three_nodes
@disruptive
@_TIERING
def test_a_replica_joins_while_another_leaves_its_node(cluster: Cluster) -> None:
    # Alone, as any new tiered topic has a node read the segment metadata anew (KAFKA-16105).
    nodes = cluster.nodes
    cluster.tiered_log(on=[2]).fill_remote(1)
    coming, going = cluster.tiered_log(on=[1]), cluster.tiered_log(on=[1, 2])
    for log in (coming, going):
        log.fill_remote(1)
    for _ in range(_SWAPS):
        nodes.begin_reassignment(coming.name, [1, 2])
        nodes.reassign(going.name, [1])  # before node 2 has read what the new replica needs
        _expect_it_to_join(cluster, coming, 2, after="another replica left the node")
        nodes.wait_until_on(coming.name, [1, 2])
        coming, going = going, coming


def _expect_producer_known_after(
    cluster: Cluster, log: Log, move: Callable[[int], None], *, is_tiered: bool
) -> None:
    """`move` is given the offset of a producer's last batch, and elects a new replica."""
    stamp = new_producer(cluster)
    records = raw_records(cluster, log)
    batch = build_batch(records, producer=stamp)
    error, offset = produce(cluster, log, batch)
    cluster.wait.witness("an idempotent batch was written", not error)
    log.ledger.add(placed(records, offset))
    move(offset + len(records) - 1)

    end = log.log_end()
    error, again = produce(cluster, log, batch)
    expected = f"the repeated batch to be recognised as the one at offset {offset}"
    expect(
        error or again == offset,
        "duplicate",
        expected,
        f"it was appended at {again}",
        leader_built_from_store=is_tiered,
    )
    is_recognised = error in (ErrorCode.NONE, ErrorCode.DUPLICATE_SEQUENCE_NUMBER)
    expect(is_recognised, "lost-producer-state", expected, error_name(error))
    following = build_batch(records, producer=stamp._replace(base_sequence=len(records)))
    error, offset = produce(cluster, log, following)
    expected = f"the producer's next batch to be appended at {end} or later"
    observed = error_name(error) if error else offset
    expect(not error and offset >= end, "lost-producer-state", expected, observed)


@requirement("REPL-05")
@three_nodes
@needs(Capability.TIERING, Capability.IDEMPOTENCE)
def test_an_added_replica_knows_a_producer_whose_writes_are_remote(cluster: Cluster) -> None:
    log = cluster.tiered_log(on=[1])

    def move(last_offset: int) -> None:
        log.fill_remote(2)
        if tells_local_start := cluster.has(Capability.LOCAL_START):
            _stop_evicting(log)
        cluster.nodes.reassign(log.name, [1, 3])
        cluster.nodes.elect(log.name, 3)
        if tells_local_start:
            cluster.wait.witness("the new replica never held it", _has_skipped(log, last_offset))

    _expect_producer_known_after(cluster, log, move, is_tiered=True)
    cluster.nodes.confirm_leader(log.name, 3)


@requirement("REPL-05")
@only_if_owed("REPL-04")
@three_nodes
@_TIERING
@needs(Capability.TRANSACTIONS)
def test_an_added_replica_knows_a_transaction_that_began_in_the_store(cluster: Cluster) -> None:
    log, transaction = cluster.tiered_log(on=[1]), cluster.transactional_writer()
    aborted = log.write(*log.entries(), by=transaction)
    log.seal()
    marker = transaction.abort()
    log.wait_until_only_remote(aborted[-1].offset)
    _stop_evicting(log)
    cluster.nodes.reassign(log.name, [1, 3])
    cluster.nodes.elect(log.name, 3)
    has_only_the_marker = _has_skipped(log, aborted[-1].offset) and not _has_skipped(log, marker)
    cluster.wait.witness("the new replica got the marker but not the records", has_only_the_marker)
    if log.is_local(aborted[-1].offset):  # an eviction puts a stale local start right
        log.evict(log.write_segment().last_offset)
    shown = [
        r.offset
        for r in log.read(log.ledger.first_offset, isolation=Isolation.READ_COMMITTED)
        if r in aborted
    ]
    cluster.nodes.confirm_leader(log.name, 3)
    observed = f"offsets {ranges(shown)}"
    expect(not shown, "aborted-read", "no aborted record", observed, leader_built_from_store=True)
    expect_ledger_from(cluster, log, 3)


@requirement("CMP-09")
@three_nodes
@needs(Capability.COMPACTION, Capability.IDEMPOTENCE)
def test_an_added_replica_knows_a_producer_whose_records_were_cleaned(cluster: Cluster) -> None:
    log = cluster.compacted_log(on=[1])

    def move(last_offset: int) -> None:
        written = list(log.ledger.records)
        log.write(*(put((record.key or b"").decode(), "newer") for record in written))
        log.seal()
        log.wait_until_removed(written, f"all records through offset {last_offset} are cleaned")
        cluster.nodes.reassign(log.name, [1, 3])
        cluster.nodes.elect(log.name, 3)

    _expect_producer_known_after(cluster, log, move, is_tiered=False)
    cluster.nodes.confirm_leader(log.name, 3)


@requirement("OFF-02")
@only_if_owed("CMP-04")
@three_nodes
@disruptive
@needs(Capability.COMPACTION, Control.CUT_OFF_NODE)
def test_an_added_replica_reaches_a_log_end_that_was_cleaned_away(cluster: Cluster) -> None:
    nodes, log = cluster.nodes, cluster.plain_log(on=[1, 2])
    older = log.write(put("key", "older"))
    log.write(put("key", "newer"))
    # One pass removes a record without a key, where a tombstone takes two.
    end = log.write(Entry(None, b"last"))[0].offset + 1
    # This batch rolls the segment. Once it is truncated away, the active segment is empty.
    value = cluster.random.randbytes(log.topic.segment_bytes - _BATCH_OVERHEAD_BYTES)
    write_to_cut_off_leader(cluster, log, [Record(0, cluster.now_ms(), b"lost", value)])
    nodes.bring_back(1)
    nodes.elect(log.name, 1)
    cluster.wait.until("node 1 has lost that write", log.log_end, exactly(end))
    log.topic.alter(COMPACTED)
    cluster.wait.until(
        "the cleaner has passed over the last batch",
        lambda: next(log.scan(log.ledger.first_offset)).offset,
        at_least(older[0].offset + 1),
    )
    nodes.begin_reassignment(log.name, [1, 3])
    _expect_it_to_join(cluster, log, 3, after=_CLEANED_END)
    nodes.wait_until_on(log.name, [1, 3])
    nodes.elect(log.name, 3)
    error, offset = produce(cluster, log, build_batch(raw_records(cluster, log)))
    cluster.wait.witness("the new replica took a write", not error)
    nodes.confirm_leader(log.name, 3)
    kind = "reused-offset" if offset < end else "changed-offset"
    expect_equal(kind, "the offset of the next write", offset, end, after=_CLEANED_END)


@requirement("REPL-07")
@three_nodes
@disruptive
@_TIERING
@needs(Capability.PENDING_UPLOAD, Control.BROKER_SETTINGS)
def test_an_added_replica_may_begin_at_the_first_pending_upload(
    cluster: Cluster, wait: Waits
) -> None:
    if not (answer := cluster.try_set_broker_defaults({_FROM_LAST_TIERED: True})).accepted:
        raise Unsupported(f"the broker does not accept {_FROM_LAST_TIERED}: {answer}")
    log = cluster.tiered_log(on=[1])
    log.fill_remote(1)  # it applies only once the leader has dropped offset 0
    _stop_evicting(log)
    let_tiering_run(cluster, on=[1])
    active = log.fill(2)[-1].filler.offset
    pending = wait.until(
        "all that is sealed is uploaded",
        lambda: log.list_offset(OffsetQuery.PENDING_UPLOAD).offset,
        at_least(active),
    )
    wait.witness("the leader holds uploaded segments too", 0 < log.local_start() < pending)
    cluster.nodes.reassign(log.name, [1, 2])
    cluster.nodes.elect(log.name, 2)
    local_start = log.local_start()
    expect_ledger_from(cluster, log, 2)
    expect_equal("tiered-range-copied", "the new replica's local start", local_start, pending)


@requirement("DEL-06")
@three_nodes
@needs(Capability.TIERING, Control.STORE)
def test_taking_a_replica_away_deletes_no_remote_data(cluster: Cluster) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(on=ALL_NODES)
    log.fill_remote(2)
    objects = set(log.topic.object_keys())
    cluster.wait.witness("the store holds the topic's objects", bool(objects))
    # A follower goes, then the leader, and then the only replica.
    for removed, replicas in ((3, [1, 2]), (1, [2]), (2, [3])):
        nodes.reassign(log.name, replicas)
        let_tiering_run(cluster, on=[removed])
        left = set(log.topic.object_keys())
        # A broker that merges objects replaces them, and the reads below show any loss.
        gone = objects - left if follows_kip_405(cluster) or not left else set()
        expected = f"every object to outlast the replica on node {removed}"
        expect(not gone, "deleted-above-log-start", expected, f"{len(gone)} are gone")
        log.fill_remote(1)  # what a new replica serves before its first eviction is REPL-04's
        expect_ledger_from(cluster, log, replicas[0])
