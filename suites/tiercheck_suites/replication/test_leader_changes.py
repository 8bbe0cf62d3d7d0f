"""REPL: a new leader serves what the old one acknowledged, and only its own history."""

from collections.abc import Callable
from functools import partial

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    Control,
    EpochAnswer,
    ErrorCode,
    Log,
    OffsetQuery,
    Operation,
    Phase,
    SegmentPart,
    Waits,
    at_least,
    disruptive,
    expect,
    expect_equal,
    expect_error,
    let_tiering_run,
    needs,
    only_if_owed,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.raw_writes import raw_records
from tiercheck_suites.replication.arrangements import (
    ALL_NODES,
    TWO_IN_SYNC,
    expect_ledger_from,
    expect_local_start_served,
    expect_stored_through,
    write_aborted,
    write_to_cut_off_leader,
)

pytestmark = needs(Capability.TIERING)


@requirement("REPL-01")
@three_nodes
def test_each_leader_in_turn_serves_both_tiers(cluster: Cluster) -> None:
    log = cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    if cluster.has(Capability.TRANSACTIONS):
        write_aborted(cluster, log)
    for successor in (2, 3, 1):
        uploaded = log.fill_remote(1)[-1]
        log.write(*log.entries())
        cluster.nodes.elect(log.name, successor)
        log.wait_until_only_remote(uploaded.last_offset)  # local start is per replica
        expect_ledger_from(cluster, log, successor)


@requirement("REPL-01")
@three_nodes
@disruptive
def test_a_killed_leader_takes_no_acknowledged_record_with_it(cluster: Cluster) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    uploaded = log.fill_remote(2)[-1]
    log.write(*log.entries())
    nodes.confirm_leader(log.name, 1)
    nodes.kill(1)
    log.wait_until_only_remote(uploaded.last_offset)
    expect_ledger_from(cluster, log, nodes.placement(log.name).leader)

    log.fill_remote(1)
    nodes.bring_back(1)
    nodes.elect(log.name, 1)
    expect_local_start_served(cluster, log, 1)
    expect_ledger_from(cluster, log, 1)


@requirement("REPL-01")
@three_nodes
@disruptive
@needs(Control.CUT_OFF_NODE)
def test_a_leader_that_was_cut_off_gives_up_what_it_alone_holds(cluster: Cluster) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    log.fill_remote(1)
    log.write(*log.entries())
    write_to_cut_off_leader(cluster, log, raw_records(cluster, log))
    log.write(*log.entries(5))  # at the same offsets
    expect_ledger_from(cluster, log, nodes.placement(log.name).leader)

    nodes.bring_back(1)
    nodes.elect(log.name, 1)
    expect_ledger_from(cluster, log, 1)
    log.wait_until_only_remote(log.seal().offset - 1)
    expect_ledger_from(cluster, log, 1)


@requirement("REPL-02")
@three_nodes
@needs(Control.UPLOADS, Control.GATE, Control.STORE)
@only_with(Capability.BACKGROUND_UPLOAD)
def test_a_new_leader_uploads_what_the_old_one_left(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    log.fill_remote(1)
    for successor, phase in ((2, Phase.BEFORE), (3, Phase.AFTER)):
        hold = cluster.faults.hold(Operation.COPY, log.topic, phase=phase)
        last = log.fill(2)[-1].last_offset
        hold.wait_until_hit()
        cluster.nodes.elect(log.name, successor)
        hold.heal()
        promise = f"node {successor} uploads through offset {last}"
        wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(last))
        if cluster.has(Control.LAYOUT):
            expect_stored_through(log, last)
        log.wait_until_only_remote(last)
        expect_ledger_from(cluster, log, successor)


@requirement("REPL-02")
@three_nodes
@disruptive
@needs(Control.UPLOADS, Control.GATE, Control.PAUSE_NODE)
@only_with(Capability.BACKGROUND_UPLOAD)
def test_an_upload_that_a_paused_leader_finishes_late_does_no_harm(
    cluster: Cluster, wait: Waits
) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(TWO_IN_SYNC, on=ALL_NODES)
    log.fill_remote(1)
    hold = cluster.faults.hold(Operation.COPY, log.topic)
    log.write_segment()
    hold.wait_until_hit()
    nodes.pause(1)
    hold.heal()
    last = log.write_segment().last_offset
    promise = f"the new leader uploads through offset {last}"
    wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(last))

    nodes.bring_back(1)
    nodes.elect(log.name, 1)
    log.fill_remote(1)
    if cluster.has(Control.LAYOUT):
        _expect_finished_uploads_whole(log)
    expect_ledger_from(cluster, log, 1)


def _expect_finished_uploads_whole(log: Log) -> None:
    """Whichever of two copies a broker goes on to read."""
    finished = {call.segment_id for call in log.topic.store_calls(Operation.COPY, Phase.AFTER)}
    parts = (SegmentPart.LOG, SegmentPart.OFFSET_INDEX, SegmentPart.TIME_INDEX)
    lacking = {
        segment.segment_id: f"the one at {segment.start_offset} has no {part}"
        for segment in log.stored_segments()
        for part in parts
        if segment.segment_id in finished and log.stored_part(segment, part) is None
    }
    for call in log.topic.store_calls(Operation.DELETE):  # a broker may remove a second copy
        lacking.pop(call.segment_id, None)
    observed, expected = list(lacking.values()), "every finished upload to be whole"
    expect(not lacking, "incomplete-upload", expected, observed, after="a deposed leader's return")


def _settled(wait: Waits, request: Callable[[], EpochAnswer]) -> EpochAnswer:
    return wait.poll("the leader answers", request, lambda it: it.error not in RETRIABLE_ERRORS)


@requirement("REPL-03")
@three_nodes
@needs(Capability.LOCAL_START, Control.FINISHED_UPLOADS)
def test_the_epoch_history_covers_remote_data(cluster: Cluster, wait: Waits) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(on=[1, 2])
    began_ms = cluster.now_ms()
    log.write_segment(at_ms=began_ms)
    nodes.elect(log.name, 2)
    log.write(*log.entries(at_ms=began_ms + 1))  # so that a segment holds two epochs
    nodes.elect(log.name, 1)  # an epoch without records
    nodes.elect(log.name, 2)
    log.fill_remote(1, at_ms=began_ms + 2)
    spans = [batch.header for batch in log.batches(0)]
    epoch_at = {o: h.leader_epoch for h in spans for o in range(h.base_offset, h.last_offset + 1)}
    ends = {h.leader_epoch: h.last_offset + 1 for h in spans}
    wait.witness("the log holds three epochs", len(ends) >= 3)
    special = [OffsetQuery.LOG_START, OffsetQuery.LOCAL_START]
    if cluster.has(Capability.LAST_TIERED):
        special.append(OffsetQuery.LAST_TIERED)

    def expect_history(node_id: int) -> None:
        leader = nodes.addresses[node_id]
        for epoch, end in ends.items():
            answer = _settled(wait, partial(nodes.probe.end_of_epoch, leader, log.name, epoch))
            what = f"node {node_id}'s error, epoch and end for epoch {epoch}"
            expect_equal("wrong-epoch", what, tuple(answer), (0, epoch, end))
        for query in (*special, began_ms, began_ms + 1, began_ms + 2):
            answer = _settled(wait, partial(nodes.probe.list_offset, leader, log.name, query))
            what = f"node {node_id}'s epoch for offset {answer.offset} (ListOffsets {int(query)})"
            expect(answer.offset in epoch_at, "wrong-offset-answer", "a record's offset", answer)
            expect_equal("wrong-epoch", what, answer.epoch, epoch_at[answer.offset])

    expect_history(2)
    nodes.reassign(log.name, [2, 3])  # node 3 can learn the early epochs only from the store
    nodes.elect(log.name, 3)
    log.wait_until_uploaded(spans[-1].base_offset - 1)
    expect_history(3)


@requirement("REPL-03")
@three_nodes
def test_a_remote_fetch_is_fenced_by_its_leader_epoch(cluster: Cluster, wait: Waits) -> None:
    nodes, log = cluster.nodes, cluster.tiered_log(on=[1, 2])
    log.write_segment()
    nodes.elect(log.name, 2)
    log.fill_remote(1)  # Kafka 3.6 may evict nothing until this leader has uploaded something
    log.fetch(0)
    now = nodes.placement(log.name)
    owed = {
        now.epoch - 1: ErrorCode.FENCED_LEADER_EPOCH,
        now.epoch: ErrorCode.NONE,
        now.epoch + 1: ErrorCode.UNKNOWN_LEADER_EPOCH,
    }
    errors = {
        epoch: wait.poll(
            "the leader answers",
            partial(nodes.probe.fetch_error, nodes.addresses[now.leader], log.name, 0, epoch=epoch),
            lambda error: error not in RETRIABLE_ERRORS,
        )
        for epoch in owed
    }
    wait.witness(f"the epoch stayed {now.epoch}", nodes.placement(log.name).epoch == now.epoch)
    for epoch, error in owed.items():
        expect_error(f"a remote fetch in epoch {epoch} of {now.epoch}", errors[epoch], error)


def _expect_bytes_counted_once(
    cluster: Cluster, on: list[int], take_over: Callable[[Log], None], after: str
) -> None:
    """`take_over` makes node 2 begin to lead."""
    log = cluster.tiered_log({**KEEP_LOCAL, "local.retention.ms": -2}, on=on)
    start = log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS).filler.offset + 1
    log.wait_until_uploaded(log.fill(5)[-1].last_offset)
    limit_bytes = sum(len(batch.data) for batch in log.batches()) * 5 // 4
    # With no upload of its own, the new leader has to find out what is in the store.
    log.topic.alter({"retention.bytes": limit_bytes, "remote.log.copy.disable": True})
    take_over(log)
    log.topic.alter({"retention.ms": HOUR_MS})
    cluster.wait.until("the new leader has expired the old segment", log.log_start, at_least(start))
    let_tiering_run(cluster, on=[2])
    expected, found = f"log start {start}, as the log is within retention.bytes", log.log_start()
    cluster.nodes.confirm_leader(log.name, 2)
    expect(found == start, "removed-too-early", expected, found, after=after)
    log.expect_ledger(start)


@requirement("RET-03")
@only_if_owed("RET-01")
@three_nodes
@needs(Capability.COPY_DISABLE, Control.FINISHED_UPLOADS)
def test_a_new_leader_counts_what_is_in_both_tiers_once(cluster: Cluster) -> None:
    _expect_bytes_counted_once(
        cluster, [1, 2], lambda log: cluster.nodes.elect(log.name, 2), "an election"
    )


@requirement("RET-03")
@only_if_owed("RET-01")
@three_nodes
@disruptive
@needs(Capability.COPY_DISABLE, Control.FINISHED_UPLOADS)
def test_a_restarted_leader_counts_what_is_in_both_tiers_once(cluster: Cluster) -> None:
    def restart(log: Log) -> None:
        cluster.nodes.stop(2)
        cluster.nodes.bring_back(2)

    _expect_bytes_counted_once(cluster, [2], restart, "a restart")
