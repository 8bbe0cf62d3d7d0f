"""FETCH: reading from the store gives what reading from local disk would have."""

from contextlib import suppress

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Codec,
    Control,
    Expired,
    Isolation,
    Log,
    Operation,
    PromiseBroken,
    Record,
    Settings,
    Unsupported,
    Waits,
    broken,
    delivered_records,
    disruptive,
    error_name,
    expect,
    expect_equal,
    expect_present,
    expect_records,
    needs,
    only_if_owed,
    only_with,
    put,
    requirement,
)
from tiercheck_suites.either_tier import (
    expect_aborted_hidden,
    expect_byte_limit_kept,
    expect_each_fetched,
    expect_one_limit_shared,
    expect_range,
    log_end,
    on_a_plain_topic_aborts,
    on_a_plain_topic_byte_limit,
    on_a_plain_topic_range,
    on_a_plain_topic_shared_limit,
    trim_to,
    unless_broken_anyway,
)

pytestmark = needs(Capability.TIERING)

# From compacted to tiered. Validation sees the merged settings, so they change in one request.
_SWITCH_TO_TIERED: Settings = {
    "delete.retention.ms": None,  # Redpanda refuses it on a tiered topic
    "cleanup.policy": "delete",
    "remote.storage.enable": True,
    "local.retention.bytes": 1,
}
_REREADS_PER_LOOK = 10


def _remote_partitions(cluster: Cluster, segments: tuple[int, ...]) -> list[Log]:
    logs = cluster.create_topic(TIERED, partitions=len(segments)).logs
    last_offsets = [log.fill(n)[-1].last_offset for log, n in zip(logs, segments, strict=True)]
    for log, offset in zip(logs, last_offsets, strict=True):
        log.wait_until_only_remote(offset)
    return logs


@requirement("FETCH-01")
def test_every_remote_offset_is_served_as_written(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    last_offset = log.fill_remote(3)[-1].last_offset
    expect_each_fetched(cluster, log, [r for r in log.ledger.records if r.offset <= last_offset])
    log.expect_ledger()
    if cluster.has(Control.GATE):
        wait.witness("the store was read", bool(log.topic.store_calls(Operation.READ_SEGMENT)))


@requirement("FETCH-02")
@needs(Capability.TRANSACTIONS)
def test_remote_batches_are_the_local_ones_byte_for_byte(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    for codec in Codec:
        log.write(*log.entries(), by=cluster.writer(codec=codec))
    log.seal()
    log.write(*log.entries(), by=cluster.writer(idempotent=True))
    transaction = cluster.transactional_writer()
    log.write(*log.entries(), by=transaction)
    transaction.commit()
    filler = log.seal()
    local = log.batches()
    wait.witness("the first read was local", log.is_local(log.ledger.first_offset))
    wait.witness("it held every codec", {batch.header.codec for batch in local} == set(Codec))

    log.evict(filler.offset - 1)
    remote = log.batches()
    expect_equal("changed-batch", "the number of batches", len(remote), len(local))
    for before, after in zip(local, remote, strict=True):
        expect_equal("changed-batch", "a remote batch's header", after.header, before.header)
        expect_equal("changed-batch", "a remote batch's bytes", after.data, before.data)


def _reread_until_evicted(log: Log, record: Record) -> None:
    """A broker may drop a segment before it moves local start, and disown the offset in between."""

    def reread() -> None:
        for _ in range(_REREADS_PER_LOOK):
            read, reply = f"a fetch at {record.offset}", log.try_fetch(record.offset)
            if reply.error:  # a loss for good is another breach than a stray error
                with suppress(Expired):
                    log.wait.poll(
                        "the error passes",
                        lambda: not log.try_fetch(record.offset).error,
                        within_s=log.wait.deadlines.prompt_s,
                    )
                log.fetch(record.offset)
            error = error_name(reply.error)
            fields = {"error": error, "during": "its eviction"}
            expect(not reply.error, "unreadable-offset", f"{read} to succeed", error, **fields)
            if reply.batches:
                delivered = delivered_records(reply, Isolation.READ_UNCOMMITTED)
                expect_present(f"{read} during its eviction", delivered, [record])

    with log.wait.summarised(f"offset {record.offset} was read again and again until its eviction"):
        log.wait_until_only_remote(record.offset, meanwhile=reread)


@requirement("FETCH-03")
def test_a_scan_crosses_the_tier_boundary_while_it_moves(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.fill_remote(2)
    scanned: list[Record] = []

    def scan_on(end: int) -> None:
        position = scanned[-1].offset + 1 if scanned else log.ledger.first_offset
        scanned.extend(log.scan(position, end, partition_max_bytes=700))

    with log.consumer(log.ledger.first_offset) as consumer:
        for _ in range(3):
            # Stop in the middle of the active segment, which is then evicted under the scan.
            middle = [record for _ in range(2) for record in log.write(*log.entries())][4]
            scan_on(middle.offset)
            if cluster.has(Capability.LOCAL_TIER) and cluster.has(Capability.SEGMENTS):
                is_local = log.is_local(middle.offset - 1)
                wait.witness("the scan went from remote to local data", is_local)
            log.write_segment()
            _reread_until_evicted(log, middle)
        end = log.log_end()
        scan_on(end)
        expect_records("a consumer that read all along", consumer.read_to(end), log.ledger.records)
    expect_records("a scan that read all along", scanned, log.ledger.records)


@requirement("FETCH-04")
@pytest.mark.parametrize("codec", [Codec.NONE, Codec.LZ4], ids=["plain", "compressed"])
def test_a_fetch_into_a_batch_returns_that_whole_batch(cluster: Cluster, codec: Codec) -> None:
    log = cluster.tiered_log()
    writer = cluster.writer(codec=codec)
    batches = [log.write(*log.entries(5), by=writer) for _ in range(3)]
    log.wait_until_only_remote(log.seal().offset - 1)
    for written in batches:
        for record in written[::2]:
            first = log.fetch(record.offset).batches[0]
            expect_records(f"the first batch at offset {record.offset}", first.records(), written)


@requirement("FETCH-05")
@pytest.mark.parametrize("limit", ["partition_max_bytes", "max_bytes"])
def test_a_remote_reply_keeps_to_its_byte_limit(cluster: Cluster, limit: str) -> None:
    log = cluster.tiered_log()
    (segment,) = log.fill_remote(1)
    with unless_broken_anyway("LOG-10", lambda: on_a_plain_topic_byte_limit(cluster, limit)):
        expect_byte_limit_kept(log, segment.records[3], limit)


@requirement("FETCH-05")
def test_remote_and_local_partitions_share_one_byte_limit(cluster: Cluster) -> None:
    remote, local = cluster.tiered_log(), cluster.plain_log()
    local.write_segment()
    remote.fill_remote(1)
    with unless_broken_anyway("LOG-10", lambda: on_a_plain_topic_shared_limit(cluster)):
        expect_one_limit_shared(cluster, remote, local, partitions="remote, then local")


@requirement("FETCH-06")
@needs(Capability.DELETE_RECORDS)
def test_offsets_outside_the_log_are_out_of_range(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    first, second = log.fill_remote(2)
    start = second.records[4].offset  # in the middle of a segment, whose object therefore stays
    trim_to(log, start)
    with unless_broken_anyway("LOG-09", lambda: on_a_plain_topic_range(cluster)):
        expect_range(log, start, [first.first_offset, second.first_offset, start - 1])


def _expect_hidden(cluster: Cluster, log: Log, aborted: list[Record]) -> None:
    with unless_broken_anyway("LOG-18", lambda: on_a_plain_topic_aborts(cluster)):
        expect_aborted_hidden(log, aborted)


@requirement("FETCH-07")
@needs(Capability.TRANSACTIONS)
@pytest.mark.parametrize(
    "marker",
    [
        "same-segment",
        "later-remote-segment",
        pytest.param("local-segment", marks=only_with(Capability.LOCAL_TIER, Capability.SEGMENTS)),
    ],
)
def test_aborted_transactions_are_listed_wherever_the_marker_is(
    cluster: Cluster, wait: Waits, marker: str
) -> None:
    log = cluster.tiered_log()
    transaction = cluster.transactional_writer()
    log.write(*log.entries(1), by=transaction)
    transaction.commit()
    aborted = log.write(*log.entries(2), by=transaction)
    log.write(*log.entries(1))
    if marker != "same-segment":
        log.seal()
    aborted += log.write(*log.entries(2), by=transaction)
    if marker != "same-segment":
        log.write_segment(log.entries(1))
    marker_offset = transaction.abort()
    log.write(*log.entries(1), by=transaction)
    transaction.commit()
    if marker == "local-segment":
        log.wait_until_only_remote(marker_offset - 1)
        wait.witness("the marker is local", log.is_local(marker_offset))
    else:
        log.wait_until_only_remote(log.seal().offset - 1)

    _expect_hidden(cluster, log, aborted)


@requirement("FETCH-07")
@only_if_owed("LSO-02")
@needs(Capability.TRANSACTIONS, Control.RESTART)
@disruptive
def test_aborted_transactions_are_still_listed_after_a_restart(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log()
    transaction, held = cluster.transactional_writer(), cluster.transactional_writer()
    aborted = log.write(*log.entries(), by=transaction)
    log.seal()
    # This keeps the marker's segment from the store, so its abort index has to come from the disk.
    first_held = log.write(*log.entries(1), by=held)[0].offset
    marker_offset = transaction.abort()
    log.seal()
    log.wait_until_only_remote(first_held - 1)
    wait.witness("the marker is local at the restart", log.is_local(marker_offset))

    cluster.restart()
    held.commit()
    log.wait_until_only_remote(marker_offset)
    _expect_hidden(cluster, log, aborted)


@requirement("FETCH-08")
def test_a_remote_reply_describes_the_whole_partition(cluster: Cluster) -> None:
    """A bound may lie at any offset between two records, since not every offset holds one."""
    log, has_transactions = cluster.tiered_log(), cluster.has(Capability.TRANSACTIONS)
    transaction = cluster.transactional_writer() if has_transactions else None
    start = log.write(*log.entries(), by=transaction)[1].offset
    if transaction:
        transaction.abort()
    stable = log.fill_remote(2)[-1].filler.offset
    unstable = log.write(*log.entries(), by=transaction)[0].offset
    log.write(*log.entries())
    if cluster.has(Capability.DELETE_RECORDS):
        trim_to(log, start)
    log_start, end = log.log_start(), log_end(log)
    for isolation in Isolation:
        reply, under = log.fetch(start, isolation=isolation), f"under {isolation.name.lower()}"
        bounds, what = (reply.high_watermark, reply.log_start), "(high watermark, log start)"
        expect_equal("wrong-partition-state", f"{what} {under}", bounds, (end, log_start))
        least, most = (stable + 1, unstable) if transaction else (end, end)
        found, expected = reply.last_stable_offset, f"a last stable offset from {least} to {most}"
        is_left_out = (
            found == -1 and isolation is Isolation.READ_UNCOMMITTED
        )  # which has no use for it
        is_right = least <= found <= most or is_left_out
        expect(is_right, "wrong-partition-state", f"{expected} {under}", found)
    log.expect_ledger(start)


@requirement("FETCH-09")
def test_several_remote_partitions_are_all_drained(cluster: Cluster, wait: Waits) -> None:
    # Of unequal lengths, so that some are still remote when another has reached its local end.
    logs = _remote_partitions(cluster, segments=(2, 1, 3))
    read: dict[Log, list[Record]] = {log: [] for log in logs}
    order = list(logs)

    def fetch_together() -> list[int]:
        order.append(order.pop(0))  # as clients do: a broker may serve only the first
        offsets = {
            log.name: read[log][-1].offset + 1 if read[log] else log.ledger.first_offset
            for log in order
        }
        replies = cluster.probe.fetch(offsets)
        for log in logs:
            records = delivered_records(replies[log.name], Isolation.READ_UNCOMMITTED)
            read[log] += [record for record in records if record.offset >= offsets[log.name]]
        return [len(log.ledger.records) - len(read[log]) for log in logs]

    promise = "no records are left to read in any partition"
    wait.for_promise("stalled-read", promise, fetch_together, lambda left: max(left) <= 0)
    for log in logs:
        expect_records(f"partition {log.name.partition}", read[log], log.ledger.records)


@requirement("FETCH-10")
def test_one_reply_serves_several_remote_partitions(cluster: Cluster, wait: Waits) -> None:
    logs = _remote_partitions(cluster, segments=(1, 1, 1))
    for log in logs:
        log.fetch(log.ledger.first_offset)  # each can be read alone

    def served() -> list[Log]:
        replies = cluster.probe.fetch({log.name: log.ledger.first_offset for log in logs})
        for log in logs:
            records = list(delivered_records(replies[log.name], Isolation.READ_UNCOMMITTED))
            read = f"partition {log.name.partition}"
            expect_records(read, records, log.ledger.records[: len(records)])
        return [log for log in logs if replies[log.name].batches]

    try:
        wait.until(
            "one reply carried remote data of several partitions",
            lambda: len(served()),
            lambda partitions: partitions > 1,
            within_s=wait.deadlines.prompt_s,
        )
    except Expired as expired:
        if expired.last == 1 and not expired.starved:
            raise Unsupported("each reply carries remote data of one partition") from None
        raise


def _compact_away_a_tail(cluster: Cluster) -> tuple[Log, list[Record], int]:
    """Returns the log, the removed records, and the offset at which the first segment ends."""
    log = cluster.compacted_log()
    log.write(
        put("head", "older"), put("kept", "value"), put("middle", "older"), put("also", "kept")
    )
    log.write(put("tail", "older"))
    # Fillers that survive keep the cleaner from merging segments, which would close the gap.
    first_end = log.seal(key="first filler").offset
    log.write(*(put(key, "newer") for key in ("head", "middle", "tail")))
    removed = log.ledger.superseded(log.seal(key="second filler").offset)
    log.wait_until_removed(removed, "compaction has left gaps, one at a segment's tail")
    return log, removed, first_end


def _fetch_in_gap(log: Log, offset: int) -> None:
    try:
        log.fetch(offset)
    except PromiseBroken as stalled:
        (at,) = stalled.violations
        raise broken(
            at.kind, expected=at.expected, observed=at.observed, in_gap=True, **at.fields
        ) from None


@requirement("FETCH-11")
@needs(Capability.COMPACTION)
def test_a_once_compacted_topic_steps_over_remote_gaps(cluster: Cluster) -> None:
    log, removed, _ = _compact_away_a_tail(cluster)
    if not (answer := log.topic.try_alter(_SWITCH_TO_TIERED)).accepted:
        raise Unsupported(f"a compacted topic cannot become a tiered one: {answer}")
    log.wait_until_only_remote(log.ledger.records[-2].offset)  # the last before the filler
    survivors = [record for record in log.ledger.records if record not in removed]
    for gone in removed:
        _fetch_in_gap(log, gone.offset)
    for gone in removed:
        following = [record for record in survivors if record.offset > gone.offset]
        expect_records(f"a scan from offset {gone.offset}", log.read(gone.offset), following)
    for read, records in log.reads().items():
        expect_records(read, records, survivors)


@requirement("FETCH-11")
@only_with(Capability.LOCAL_TIER, Capability.SEGMENTS)
@needs(Capability.COMPACTION, Control.GATE)
def test_a_gap_at_the_end_of_the_remote_log_leads_to_local_data(
    cluster: Cluster, wait: Waits
) -> None:
    log, removed, first_end = _compact_away_a_tail(cluster)
    hold = cluster.faults.hold(Operation.COPY, log.topic, from_offset=first_end)
    log.topic.alter(_SWITCH_TO_TIERED)
    gap = removed[-1].offset
    log.wait_until_only_remote(gap)
    hold.wait_until_hit()
    log.fetch(log.ledger.first_offset)  # remote reads do work
    try:
        log.fetch(gap, within_s=wait.deadlines.prompt_s)
    except PromiseBroken as stalled:
        (violation,) = stalled.violations
        hold.heal()
        _fetch_in_gap(log, gap)
        raise broken(
            violation.kind,
            expected=violation.expected,
            observed=violation.observed,
            gap="at the end of the last remote segment",
            until="the next segment is uploaded",
            **violation.fields,
        ) from None
    following = [record for record in log.ledger.records if record.offset > gap]
    expect_records(f"a scan from offset {gap}", log.read(gap), following)
