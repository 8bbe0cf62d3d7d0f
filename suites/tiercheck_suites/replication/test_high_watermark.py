"""What only the leader may do, and only below the high watermark."""

from tiercheck.api import (
    KEEP_LOCAL,
    PAUSE_CLEANING,
    RESUME_CLEANING,
    Capability,
    Cluster,
    Control,
    Log,
    NotApplicable,
    NotRun,
    Operation,
    Quirk,
    Waits,
    at_least,
    disruptive,
    exactly,
    expect,
    expect_equal,
    expect_present,
    format_id,
    let_cleaner_run,
    let_tiering_run,
    needs,
    only_if_owed,
    put,
    remote_log_metadata,
    requirement,
    three_nodes,
)
from tiercheck_suites.replication.arrangements import (
    ALL_NODES,
    TWO_IN_SYNC,
    expect_ledger_from,
    stored_ranges,
)


def _require_a_hold(cluster: Cluster, log: Log) -> None:
    """After a write with acks=1 to a leader that is alone, and below its minimum."""
    is_alone = cluster.nodes.placement(log.name).in_sync == {1}
    if is_alone and log.log_end() > log.ledger.records[-1].offset:
        # A broker without the quirk is left unproven.
        lack = NotApplicable if Quirk.UNHELD_HIGH_WATERMARK in cluster.dialect.quirks else NotRun
        raise lack("an ISR below its minimum does not hold this broker's high watermark")


def _confirm_held(cluster: Cluster, log: Log, high_watermark: int) -> None:
    cluster.nodes.confirm_leader(log.name, 1)
    cluster.wait.witness(
        f"the high watermark stayed at {high_watermark}", log.log_end() == high_watermark
    )


@requirement("LSO-05")
@three_nodes
@disruptive
@needs(Capability.TIERING, Capability.LOCAL_START, Control.FINISHED_UPLOADS)
def test_nothing_is_uploaded_from_the_high_watermark_on(cluster: Cluster, wait: Waits) -> None:
    # Only an ISR below its minimum holds the high watermark for longer than a follower may lag.
    log = cluster.tiered_log(TWO_IN_SYNC, on=[1, 2])
    log.write_segment()
    below = log.write(*log.entries())  # their segment will end above it
    cluster.nodes.stop(2)
    writer = cluster.writer(acks=1)
    for _ in range(2):
        log.write(*log.entries(), by=writer)
        filler = log.seal(by=writer)
    _require_a_hold(cluster, log)
    log.wait_until_uploaded(below[0].offset - 1)
    let_tiering_run(cluster, on=[1])

    uploaded = [log.last_tiered()]
    if cluster.has(Control.GATE):
        uploaded += [call.end_offset for call in log.topic.store_calls(Operation.COPY)]
    if cluster.has(Control.STORE):
        uploaded += [offsets[-1] for offsets in stored_ranges(log)]
    _confirm_held(cluster, log, high_watermark := below[-1].offset + 1)
    expected, highest = f"no upload of offset {high_watermark} or later", max(uploaded)
    expect(highest < high_watermark, "upload-above-high-watermark", expected, f"up to {highest}")

    cluster.nodes.bring_back(2)
    wait.until("the high watermark moves on", log.log_end, exactly(filler.offset + 1))
    log.wait_until_only_remote(filler.offset - 1)
    expect_ledger_from(cluster, log, 1)


@requirement("CMP-07")
@only_if_owed("LSO-05")
@three_nodes
@disruptive
@needs(Capability.COMPACTION)
def test_a_record_above_the_high_watermark_supersedes_nothing(cluster: Cluster) -> None:
    log = cluster.compacted_log({**TWO_IN_SYNC, **PAUSE_CLEANING}, on=[1, 2])
    stale, committed = (log.write(put("key", value)) for value in ("stale", "committed"))
    high_watermark = log.seal().offset + 1
    cluster.nodes.stop(2)
    writer = cluster.writer(acks=1)
    log.write(put("key", "may yet be lost"), by=writer)
    log.seal(key="other filler", by=writer)
    _require_a_hold(cluster, log)
    log.topic.alter(RESUME_CLEANING)
    log.wait_until_removed(stale, "the cleaner has passed over what is committed")
    let_cleaner_run(cluster, on=[1])
    read = log.read(log.ledger.first_offset)
    _confirm_held(cluster, log, high_watermark)
    expect_present("a read below the high watermark", read, committed, "lost-latest-value")


@requirement("LSO-07")
@three_nodes
@needs(Capability.TIERING, Capability.METADATA_TOPIC, Control.FINISHED_UPLOADS, Control.GATE)
def test_the_leader_alone_uploads(cluster: Cluster, wait: Waits) -> None:
    positions = {reader: reader.log_end() for reader in cluster.readers(remote_log_metadata.TOPIC)}
    log = cluster.tiered_log(KEEP_LOCAL, on=ALL_NODES)

    begun: list[remote_log_metadata.RemoteSegmentMetadata] = []

    def highest_recorded() -> int:
        for reader, position in positions.items():
            for record in reader.read(position):
                positions[reader] = record.offset + 1
                event = remote_log_metadata.decode_event(record.value) if record.value else None
                if (
                    isinstance(event, remote_log_metadata.RemoteSegmentMetadata)
                    and format_id(event.segment.topic_id) == log.topic.id
                ):
                    begun.append(event)
        return max((event.end_offset for event in begun), default=-1)

    for leader, follower in ((1, 3), (2, 1)):
        cluster.nodes.elect(log.name, leader)
        # While the leader's upload is held, a follower would find the same work undone.
        hold = cluster.faults.hold(Operation.COPY, log.topic)
        last = log.write_segment().last_offset
        hold.wait_until_hit()
        let_tiering_run(cluster, on=[follower])
        hold.heal()
        log.wait_until_uploaded(last)
        wait.until("the uploads are recorded", highest_recorded, at_least(last))
        uploaders = {event.broker_id for event in begun}
        begun.clear()
        cluster.nodes.confirm_leader(log.name, leader)
        expect_equal("upload-by-follower", "the nodes that uploaded", uploaders, {leader})
