"""CHAOS-10: the broker closes what the plugin opens. CHAOS-03: a bad stream does no harm."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pytest

from tiercheck.api import (
    MINUTE_MS,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NoReply,
    Operation,
    Phase,
    Record,
    Waits,
    delivered_records,
    error_name,
    expect,
    expect_equal,
    full_profile,
    needs,
    nothing,
    only_if_owed,
    own_cluster,
    ranges,
    requirement,
    three_nodes,
)

# Only a broker with Kafka's storage plugins is handed streams.
pytestmark = [needs(Capability.TIERING, Control.PLUGIN_FAULTS), only_if_owed("CHAOS-10")]

_READS = (Operation.READ_INDEX, Operation.READ_SEGMENT)
_ROUNDS = 3


def _remote_records(cluster: Cluster) -> tuple[Log, list[Record]]:
    """Those of a segment with three batches, each a minute after the one before."""
    log, now_ms = cluster.tiered_log(), cluster.now_ms()
    segment = log.write_segment(*(log.entries(at_ms=now_ms - n * MINUTE_MS) for n in (3, 2, 1)))
    log.fill_remote(1)
    return log, segment.records


def _fetch(cluster: Cluster, log: Log, record: Record) -> None:
    cluster.probe.fetch({log.name: record.offset})


def _look_up(cluster: Cluster, log: Log, record: Record) -> None:
    cluster.probe.list_offset(log.name, record.timestamp_ms)


def _break_streams(cluster: Cluster, log: Log, read: Operation, place: str) -> Callable[[], None]:
    """Returns what heals them."""
    if place == "at-once":
        return cluster.faults.break_at_once(read, log.topic).heal
    return cluster.faults.fail(read, log.topic, phase=Phase.PART_WAY).heal


def _repeat_until_failed(
    cluster: Cluster, log: Log, read: Operation, request: Callable[[], None], times: int
) -> None:
    def failures() -> int:
        request()
        return cluster.faults.streams(read, log.topic).failed

    cluster.wait.until(f"{times} of the streams failed ({read})", failures, lambda n: n >= times)


def _promise_all_closed(cluster: Cluster, log: Log, *reads: Operation, after: str) -> None:
    wait = cluster.wait
    for read in reads:
        opened = cluster.faults.streams(read, log.topic).opened
        wait.witness(f"the broker was handed a stream ({read})", opened > 0)

        def unclosed(read: Operation = read) -> int:
            return cluster.faults.streams(read, log.topic).unclosed

        wait.for_promise(
            "leaked-stream",
            f"none of {opened} streams is left open ({read})",
            unclosed,
            nothing,
            within_s=wait.deadlines.prompt_s,
            operation=str(read),
            after=after,
        )


@requirement("CHAOS-10")
def test_sound_reads_close_their_streams(cluster: Cluster) -> None:
    log, records = _remote_records(cluster)
    log.list_offset(records[-1].timestamp_ms)
    log.fetch(0, partition_max_bytes=1)  # which leaves most of its stream unread
    log.expect_ledger()
    _promise_all_closed(cluster, log, *_READS, after="sound reads")


@requirement("CHAOS-10")
@pytest.mark.parametrize("place", ["at-once", "before-the-batch", "after-the-batch"])
def test_a_fetch_closes_a_segment_stream_that_fails(cluster: Cluster, place: str) -> None:
    log, records = _remote_records(cluster)
    wanted = records[0 if place == "after-the-batch" else -1]  # half-way is in the second batch
    read = Operation.READ_SEGMENT
    heal = _break_streams(cluster, log, read, place)
    _repeat_until_failed(cluster, log, read, lambda: _fetch(cluster, log, wanted), _ROUNDS)
    heal()
    log.expect_ledger()
    side = "after" if place == "after-the-batch" else "before"
    _promise_all_closed(cluster, log, read, after=f"a fetch that failed {side} the wanted batch")


@requirement("CHAOS-10")
@pytest.mark.parametrize("place", ["at-once", "part-way"])
def test_an_index_stream_that_fails_is_closed(cluster: Cluster, place: str) -> None:
    log, records = _remote_records(cluster)
    read = Operation.READ_INDEX
    heal = _break_streams(cluster, log, read, place)
    for request in (_fetch, _look_up):
        times = cluster.faults.streams(read, log.topic).failed + _ROUNDS
        _repeat_until_failed(cluster, log, read, partial(request, cluster, log, records[-1]), times)
    heal()
    log.expect_ledger()
    _promise_all_closed(cluster, log, read, after="a failed read of an index")


@requirement("CHAOS-10")
def test_a_fetch_closes_a_stream_that_lacks_the_wanted_batch(cluster: Cluster) -> None:
    """As at a gap that compaction has left at a segment's end."""
    log, records = _remote_records(cluster)
    read, last = Operation.READ_SEGMENT, records[-1]
    cluster.faults.spare(read, log.topic, from_offset=last.offset + 1)
    fault = cluster.faults.cut_short(read, log.topic)
    _fetch(cluster, log, last)
    fault.wait_until_hit()
    fault.heal()
    log.expect_ledger()
    _promise_all_closed(cluster, log, read, after="a stream that ended before the wanted batch")


@requirement("CHAOS-10")
def test_the_stream_of_an_expired_fetch_is_closed(cluster: Cluster, wait: Waits) -> None:
    log, _ = _remote_records(cluster)
    read = Operation.READ_SEGMENT
    hold = cluster.faults.hold(read, log.topic, phase=Phase.AFTER)

    def is_answered_meanwhile() -> bool:
        return not cluster.probe.fetch({log.name: 0})[log.name].batches and bool(hold.hits())

    wait.until("a fetch was answered while the store held its read", is_answered_meanwhile)
    hold.heal()
    wait.until("that read has its stream", lambda: cluster.faults.streams(read, log.topic).opened)
    log.expect_ledger()
    _promise_all_closed(cluster, log, read, after="a fetch that expired")


@requirement("CHAOS-10")
@three_nodes
def test_a_new_replica_closes_what_it_reads_from_the_store(cluster: Cluster) -> None:
    log = cluster.tiered_log(on=[1])
    log.fill_remote(2)
    cluster.nodes.reassign(log.name, [1, 2])
    cluster.nodes.wait_until_in_sync(log.name, 2)
    _promise_all_closed(cluster, log, Operation.READ_INDEX, after="building a replica")


def _look_up_through_a_broken_stream(cluster: Cluster, log: Log, record: Record, place: str) -> str:
    """Returns once the same lookup works again, or else with what became of the broker."""
    read = Operation.READ_SEGMENT

    def look_up() -> None:
        with suppress(NoReply):
            _look_up(cluster, log, record)

    def state() -> str:
        if cluster.loss_of_broker():
            return "lost"
        try:
            return error_name(cluster.probe.list_offset(log.name, record.timestamp_ms).error)
        except NoReply:
            return "no reply"

    times = cluster.faults.streams(read, log.topic).failed + 1
    heal = _break_streams(cluster, log, read, place)
    _repeat_until_failed(cluster, log, read, look_up, times)
    heal()
    promise = "the lookup is answered once the store is back"
    cluster.wait.for_promise("no-offset-answer", promise, state, lambda s: s in ("NONE", "lost"))
    return cluster.loss_of_broker()


@requirement("CHAOS-10")
@full_profile
@own_cluster({})  # the broker may not outlive it, which is for CHAOS-03 to judge
def test_a_time_lookup_closes_a_segment_stream_that_fails(cluster: Cluster) -> None:
    log, records = _remote_records(cluster)
    for place in ("part-way", "at-once"):
        if _look_up_through_a_broken_stream(cluster, log, records[-1], place):
            break
    _promise_all_closed(cluster, log, *_READS, after="a failed time lookup")


@requirement("CHAOS-03")
@full_profile
@own_cluster({})
def test_a_broker_outlives_a_stream_that_fails_under_a_time_lookup(cluster: Cluster) -> None:
    log, records = _remote_records(cluster)
    wanted = next(each for each in records if each.timestamp_ms == records[-1].timestamp_ms)
    loss = _look_up_through_a_broken_stream(cluster, log, wanted, "part-way")
    expected = "the broker to go on after one failed read of the store"
    expect(not loss, "broker-lost", expected, loss, after="a stream failed under a time lookup")
    found = log.list_offset(wanted.timestamp_ms).offset
    expect_equal("wrong-offset-answer", "the lookup's answer", found, wanted.offset)
    log.expect_ledger()


@requirement("CHAOS-03")
@needs(Capability.TRANSACTIONS)
def test_a_lost_abort_index_is_not_taken_for_an_empty_one(cluster: Cluster) -> None:
    log, transaction = cluster.tiered_log(), cluster.transactional_writer()
    aborted = log.write(*log.entries(), by=transaction)
    transaction.abort()
    log.wait_until_only_remote(log.seal().offset - 1)
    fault = cluster.faults.lose_abort_index(log.topic)
    committed = Isolation.READ_COMMITTED
    for _ in range(_ROUNDS):  # the first may expire while it waits for the store
        reply = cluster.probe.fetch({log.name: log.ledger.first_offset}, isolation=committed)[
            log.name
        ]
        seen = [each.offset for each in delivered_records(reply, committed) if each in aborted]
        expected = "a read_committed fetch to hide aborted data, or to fail"
        observed = f"offsets {ranges(seen)}"
        expect(not seen, "aborted-read", expected, observed, abort_index_lost=bool(fault.hits()))
    fault.wait_until_hit()
    fault.heal()
    log.expect_ledger(isolation=committed)
