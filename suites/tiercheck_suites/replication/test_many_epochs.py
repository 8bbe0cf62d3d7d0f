"""Retention, lookups and aborts on remote segments of several leader epochs."""

from functools import partial

from tiercheck.api import (
    HOUR_MS,
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    Control,
    Log,
    Segment,
    Waits,
    at_least,
    attributed_to,
    expect,
    expect_equal,
    let_tiering_run,
    needs,
    nothing,
    only_if_owed,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.designs import objects_wholly_below
from tiercheck_suites.either_tier import expect_aborted_hidden

pytestmark = needs(Capability.TIERING)


def _segment_of_several_epochs(cluster: Cluster, log: Log, at_ms: int) -> Segment:
    """Node 1 leads before and afterwards. Two of the epochs have no record."""
    earlier = len(log.ledger.records)
    for serial, leaders in enumerate(([], [2], [1, 2, 1])):
        for node_id in leaders:
            cluster.nodes.elect(log.name, node_id)
        first, *_ = log.write(*log.entries(at_ms=at_ms + 1000 * serial))
        if earlier and not leaders:  # or two leaders may both upload the filler that it sealed
            log.wait_until_uploaded(first.offset - 1)
    filler = log.seal()
    return Segment(log.ledger.records[earlier:-1], filler)


def _expect_times_found(log: Log, start: int, **fields: bool) -> None:
    retained = [record for record in log.ledger.records if record.offset >= start]
    for at_ms in sorted({record.timestamp_ms for record in log.ledger.records}):
        due = next(record.offset for record in retained if record.timestamp_ms >= at_ms)
        found = log.list_offset(at_ms).offset
        with attributed_to("OFF-09"):
            what = f"the offset for time {at_ms}"
            expect_equal("wrong-offset-answer", what, found, due, query="timestamp", **fields)


@requirement("RET-03")
@only_if_owed("REPL-04")
@three_nodes
@needs(Control.STORE, Capability.DELETE_RECORDS, Capability.SIZE_RETENTION)
def test_segments_of_several_epochs_are_counted_and_expired(cluster: Cluster, wait: Waits) -> None:
    log, old_ms = cluster.tiered_log(on=[1, 2]), cluster.now_ms() - 3 * HOUR_MS
    first, second = (_segment_of_several_epochs(cluster, log, old_ms + n * 10_000) for n in (0, 1))
    last = log.fill_remote(1)[-1]
    _expect_times_found(log, first.first_offset)

    # The log is over this limit by its first segment and half a filler.
    sizes = {batch.header.base_offset: len(batch.data) for batch in log.batches()}
    limit_bytes = sum(size for at, size in sizes.items() if at >= first.filler.offset)
    log.topic.alter({"retention.bytes": limit_bytes - sizes[first.filler.offset] // 2})
    promise, is_past = "retention.bytes removes the first segment", at_least(first.filler.offset)
    wait.for_promise("not-expired", promise, log.log_start, is_past)
    let_tiering_run(cluster, on=[1])
    start, expected = log.log_start(), "a segment of several epochs to count once"
    expect(start <= first.filler.offset, "removed-too-early", expected, f"log start at {start}")

    log.topic.alter({"retention.bytes": -1})
    log.trim(start := second.records[3].offset)  # where its second epoch begins
    log.expect_ledger(start)
    _expect_times_found(log, start, in_a_trimmed_remote_segment=True)

    log.topic.alter({"retention.ms": HOUR_MS})
    promise = "every segment that is older than retention.ms leaves the store"
    with attributed_to("RET-02"):
        wait.for_promise(
            "not-expired", promise, lambda: objects_wholly_below(log, last.first_offset), nothing
        )
    log.expect_ledger(last.first_offset)
    cluster.nodes.confirm_leader(log.name, 1)


@requirement("FETCH-07")
@three_nodes
@only_with(Capability.TRANSACTIONS)
def test_an_abort_is_listed_from_a_later_leaders_segment(cluster: Cluster) -> None:
    """The segments between the records and their marker have no abort of their own."""
    log, transaction = cluster.tiered_log(on=[1, 2]), cluster.transactional_writer()
    aborted = []
    for successor in (2, 1):
        aborted += log.write(*log.entries(1), by=transaction)
        log.write_segment()
        cluster.nodes.elect(log.name, successor)
    log.write_segment()
    marker = transaction.abort()
    log.write_segment()
    log.wait_until_only_remote(marker)
    expect_aborted_hidden(log, aborted)
    cluster.nodes.confirm_leader(log.name, 1)


@requirement("REPL-03")
@three_nodes
@needs(Control.COLD_READS)
def test_every_epoch_ends_where_later_records_begin(cluster: Cluster, wait: Waits) -> None:
    """Epochs without records lie within the store, between the tiers and on the disk."""
    nodes, log = cluster.nodes, cluster.tiered_log(on=[1, 2])

    def skip_an_epoch() -> None:
        for node_id in (2, 1):
            nodes.elect(log.name, node_id)

    log.write(*log.entries())
    skip_an_epoch()
    filler = log.write_segment().filler
    for _ in range(2):
        skip_an_epoch()
        log.write(*log.entries())
    log.wait_until_only_remote(filler.offset)
    starts = {each.header.leader_epoch: each.header.base_offset for each in log.batches()[::-1]}
    wait.witness(f"only the epochs {sorted(starts)} have records", len(starts) >= 4)
    for epoch in range(min(starts), max(starts)):
        answer = wait.poll(
            "the leader answers",
            partial(nodes.probe.end_of_epoch, nodes.addresses[1], log.name, epoch),
            lambda answer: answer.error not in RETRIABLE_ERRORS,
        )
        end = min(start for later, start in starts.items() if later > epoch)
        what = f"the error and the end for epoch {epoch}"
        expect_equal("wrong-epoch", what, (answer.error, answer.offset), (0, end))
