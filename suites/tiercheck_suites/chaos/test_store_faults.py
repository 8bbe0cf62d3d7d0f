"""CHAOS-01 to CHAOS-04: a store that fails costs time, and nothing else."""

from contextlib import suppress
from itertools import cycle, islice

import pytest

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Control,
    Expired,
    Isolation,
    Operation,
    Phase,
    Waits,
    at_least,
    delivered_records,
    expect,
    expect_equal,
    full_profile,
    let_expiry_run,
    let_tiering_run,
    needs,
    nothing,
    only_if_owed,
    only_with,
    ranges,
    requirement,
)
from tiercheck_suites.chaos.store_outages import fetch_through
from tiercheck_suites.disturbed_uploads import DisturbedUpload

pytestmark = needs(Capability.TIERING, Control.GATE)

_FAILED_READS = 16  # more than a pool of ten readers or connections could leak
# For a fault that only a broker with Kafka's storage plugins can meet.
_in_a_plugin = only_if_owed("CHAOS-10")


@requirement("CHAOS-01")
@pytest.mark.parametrize("phase", [Phase.BEFORE, Phase.AFTER], ids=["refused", "reply-lost"])
def test_a_backlog_of_failed_uploads_is_made_up(
    cluster: Cluster, wait: Waits, phase: Phase
) -> None:
    log = cluster.tiered_log()
    fault = cluster.faults.fail(Operation.COPY, log.topic, phase=phase)
    upload, last_offset = DisturbedUpload(cluster, log), -1
    fault.wait_until_hit()
    if cluster.has(Capability.BACKGROUND_UPLOAD):
        last_offset = log.write_segment().last_offset
        log.expect_ledger()
    fault.heal()
    last_offset = max(last_offset, upload.settle())
    promise = "the backlog is uploaded once the store is back"
    wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(last_offset))
    log.wait_until_only_remote(last_offset)
    log.expect_ledger()


@requirement("CHAOS-01")
@_in_a_plugin
def test_uploads_resume_after_the_plugin_throws_an_error(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    fault = cluster.faults.throw_error(Operation.COPY, log.topic)
    segment = log.write_segment()
    fault.wait_until_hit()
    fault.heal()
    log.expect_ledger()
    let_tiering_run(cluster)
    wait.for_promise(
        "stalled-upload",
        "the segment is uploaded once the plugin behaves again",
        log.last_tiered,
        at_least(segment.last_offset),
        within_s=wait.deadlines.prompt_s,
        plugin_threw_an_error=True,
    )


@requirement("CHAOS-02")
@pytest.mark.parametrize("upload", ["torn", "unconfirmed"])
def test_an_unfinished_upload_counts_for_nothing(
    cluster: Cluster, wait: Waits, upload: str
) -> None:
    log = cluster.tiered_log()
    # It keeps the pieces within reach, in case the broker tidies them up.
    cluster.faults.fail(Operation.DELETE, log.topic).may_stay_idle()
    if upload == "torn":
        fault = cluster.faults.fail(Operation.COPY, log.topic, phase=Phase.PART_WAY)
    else:
        fault = cluster.faults.hold(Operation.COPY, log.topic, phase=Phase.AFTER)
    segment = log.write_segment()
    fault.wait_until_hit()
    if cluster.has(Control.STORE):
        wait.until("the unfinished upload has objects", log.topic.object_keys)
    let_tiering_run(cluster)
    expect_equal("evicted-before-upload", "local start", log.local_start(), 0)
    expect_equal("wrong-offset-answer", "last tiered", log.last_tiered(), -1, query="last-tiered")
    log.expect_ledger()
    reads = log.topic.store_calls(Operation.READ_SEGMENT)
    expect_equal("unfinished-upload-read", "the number of store reads", len(reads), 0)

    fault.heal()
    log.wait_until_only_remote(segment.last_offset)
    log.expect_ledger()


@requirement("CHAOS-03")
@pytest.mark.parametrize(
    ("operation", "phase"),
    [
        pytest.param(Operation.READ_INDEX, Phase.BEFORE, marks=_in_a_plugin),
        (Operation.READ_SEGMENT, Phase.BEFORE),
        pytest.param(Operation.READ_SEGMENT, Phase.PART_WAY, marks=_in_a_plugin),
    ],
    ids=["index", "segment", "broken-stream"],
)
def test_failed_reads_mislead_nobody_and_recover(
    cluster: Cluster, operation: Operation, phase: Phase
) -> None:
    log = cluster.tiered_log()
    first, _ = log.fill_remote(2)
    # With sound segments behind it, a broker has something to skip to.
    cluster.faults.spare(operation, log.topic, from_offset=first.filler.offset)
    fault = cluster.faults.fail(operation, log.topic, phase=phase)
    records = islice(cycle(first.records), _FAILED_READS)
    judge_late_reply = fetch_through(cluster, log, records, "failed")
    fault.wait_until_hit()
    fault.heal()
    judge_late_reply()
    log.expect_ledger()


@requirement("CHAOS-03")
@_in_a_plugin
@pytest.mark.parametrize("stream", ["empty", "cut-short"])
def test_a_short_stream_is_not_taken_for_a_gap(cluster: Cluster, stream: str) -> None:
    log = cluster.tiered_log()
    first, _ = log.fill_remote(2)
    cluster.faults.spare(Operation.READ_SEGMENT, log.topic, from_offset=first.filler.offset)
    shorten = cluster.faults.return_nothing if stream == "empty" else cluster.faults.cut_short
    fault = shorten(Operation.READ_SEGMENT, log.topic)
    judge_late_reply = fetch_through(cluster, log, first.records, "returned too little")
    fault.wait_until_hit()
    fault.heal()
    judge_late_reply()
    log.expect_ledger()


@requirement("CHAOS-03")
@_in_a_plugin
@only_with(Capability.TRANSACTIONS)
def test_an_empty_stream_is_not_taken_for_an_empty_abort_index(cluster: Cluster) -> None:
    # The offset index is then rightly empty, so a read gets as far as the abort index.
    log = cluster.tiered_log({"index.interval.bytes": cluster.dialect.segment_bytes})
    transaction = cluster.transactional_writer()
    aborted = log.write(*log.entries(), by=transaction)
    transaction.abort()
    log.wait_until_only_remote(log.seal().offset - 1)
    fault = cluster.faults.return_nothing(Operation.READ_INDEX, log.topic)
    committed = Isolation.READ_COMMITTED
    reply = cluster.probe.fetch({log.name: log.ledger.first_offset}, isolation=committed)[log.name]
    fault.wait_until_hit()
    seen = [record.offset for record in delivered_records(reply, committed) if record in aborted]
    expected = "a read_committed fetch to hide aborted data, or to fail"
    expect(not seen, "aborted-read", expected, f"offsets {ranges(seen)}", index_stream="empty")
    fault.heal()
    log.expect_ledger(isolation=committed)


@requirement("CHAOS-03")
@_in_a_plugin
@only_with(Capability.TRANSACTIONS)
@full_profile
def test_a_failed_read_of_the_abort_index_alone_misleads_nobody(cluster: Cluster) -> None:
    """The broker has the segment's other indexes by then, and may keep them for its next try."""
    log, transaction = cluster.tiered_log(), cluster.transactional_writer()
    fault = cluster.faults.fail_abort_index(log.topic)
    aborted = log.write(*log.entries(), by=transaction)
    transaction.abort()
    log.wait_until_only_remote(log.seal().offset - 1)
    committed = Isolation.READ_COMMITTED

    def failures_after_a_fetch() -> int:
        reply = cluster.probe.fetch({log.name: aborted[0].offset}, isolation=committed)[log.name]
        seen = [each.offset for each in delivered_records(reply, committed) if each in aborted]
        expected = "a read_committed fetch to hide aborted data, or to fail"
        expect(not seen, "aborted-read", expected, f"offsets {ranges(seen)}", index_read="failed")
        return len(fault.hits())

    cluster.wait.until("the abort index has failed twice", failures_after_a_fetch, at_least(2))
    fault.heal()
    log.expect_ledger(isolation=committed)


@requirement("CHAOS-04")
@needs(Capability.TIME_RETENTION, Control.STORE)
def test_a_failed_retention_delete_is_retried(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    (old,) = log.fill_remote(1, at_ms=cluster.now_ms() - 2 * HOUR_MS)
    fault = cluster.faults.fail(Operation.DELETE, log.topic)
    log.topic.alter({"retention.ms": HOUR_MS})
    fault.wait_until_hit()

    def expired_segments() -> int:
        return sum(each.start_offset <= old.last_offset for each in log.stored_segments())

    wait.witness("the expired segment is still in the store", expired_segments() > 0)
    fault.heal()
    promise = "the expired segment's objects go once the store is back"
    wait.for_promise("orphan-object", promise, expired_segments, nothing)


@requirement("CHAOS-04")
@_in_a_plugin
@needs(Control.STORE)
def test_the_pieces_of_a_failed_upload_are_removed_in_the_end(cluster: Cluster) -> None:
    _expect_pieces_to_go(cluster, uploads_heal=True)


@requirement("CHAOS-04")
@_in_a_plugin
@needs(Control.STORE)
def test_a_failed_cleanup_is_retried_while_uploads_still_fail(cluster: Cluster) -> None:
    _expect_pieces_to_go(cluster, uploads_heal=False)


def _expect_pieces_to_go(cluster: Cluster, *, uploads_heal: bool) -> None:
    wait, log = cluster.wait, cluster.tiered_log()
    deletes = cluster.faults.fail(Operation.DELETE, log.topic).may_stay_idle()
    copies = cluster.faults.fail(Operation.COPY, log.topic, phase=Phase.PART_WAY)
    segment = log.write_segment()
    copies.wait_until_hit()
    with suppress(Expired):  # a broker may not even try
        wait.until("its clean-up has failed", deletes.hits, within_s=wait.deadlines.prompt_s)
    if uploads_heal:
        copies.heal()
        log.wait_until_only_remote(segment.last_offset)
    torn = {call.segment_id for call in copies.hits()}

    def pieces() -> int:
        return sum(each.segment_id in torn for each in log.stored_segments())

    wait.witness("pieces of a failed upload are in the store", pieces() > 0)
    deletes.heal()
    log.expect_ledger()
    let_expiry_run(cluster)
    wait.for_promise(
        "orphan-object",
        "the pieces of a failed upload go once the store takes deletes again",
        pieces,
        nothing,
        within_s=wait.deadlines.prompt_s,
        left_by="a failed upload that " + ("was since repeated" if uploads_heal else "still fails"),
        tried_to_delete=bool(deletes.hits()),
    )
