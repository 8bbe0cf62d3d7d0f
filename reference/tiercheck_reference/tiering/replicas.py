"""The remote tier as a follower uses it, and as a new leader finds it."""

from collections.abc import Callable

from tiercheck.wire.codes import ErrorCode, MalformedData
from tiercheck.wire.metrics import Metric
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.cluster.image import PartitionId
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.cluster.peers import BelowLocalStart
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.epochs import decode_epoch_checkpoint
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery.rewind import Beginning
from tiercheck_reference.log.retention import retention_applies
from tiercheck_reference.tiering import expiry
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager
from tiercheck_reference.tiering.meters import Meters
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.remote_log import RemoteLog, is_in_lineage
from tiercheck_reference.tiering.storage import IndexType


class ReplicaTiering:
    def __init__(
        self, metadata: RemoteLogMetadataManager, reader: Callable[[], RemoteReader], meters: Meters
    ) -> None:
        self._metadata = metadata
        self._reader = reader
        self._meters = meters

    async def beginning_from_store(
        self, partition: PartitionId, leader: BelowLocalStart, *, after_last_tiered: bool
    ) -> Beginning:
        """Kafka's TierStateMachine: the last segment that is skipped tells what came before."""
        skipped = self.last_skipped(partition, leader, after_last_tiered)
        reader, meters = self._reader(), self._meters
        with meters.counting(Metric.REBUILD_REQUESTS, Metric.REBUILD_ERRORS, partition.topic_id):
            epochs = await reader.whole_index(skipped, IndexType.LEADER_EPOCH)
            snapshot = await reader.whole_index(skipped, IndexType.PRODUCER_SNAPSHOT)
        try:
            ProducerState.from_snapshot(snapshot, now_ms=0)  # recovery would pass over a bad one
            history = decode_epoch_checkpoint(epochs)
        except MalformedData as error:
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
        return Beginning(skipped.end_offset + 1, leader.log_start_offset, history, snapshot)

    def last_skipped(
        self, partition: PartitionId, leader: BelowLocalStart, after_last_tiered: bool
    ) -> RemoteSegmentMetadata:
        """The one before the leader's local start, or else the newest of all (KIP-1023)."""
        finished = self._metadata.of(partition).finished_from(leader.local_start_offset - 1)
        segments = [each for each in finished if is_in_lineage(each, leader.leader_epochs)]
        if not segments:  # they expired meanwhile, as the next fetch will tell
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
        return segments[-1 if after_last_tiered else 0]

    def evict_as_follower(self, partition: Partition) -> None:
        """Only what the store holds of this very history. Rolling is the leader's to decide."""
        log, remote = partition.log, RemoteLog(partition, self._metadata)
        if retention_applies(log) or log.config.compacts:
            limit = min(expiry.eviction_limit_offset(remote), partition.high_watermark)
            log.evict_purged_range_whole(min(expiry.end_of_local_breach(remote), limit))

    def take_over(self, partition: Partition) -> None:
        """Earlier leaders may have expired or uploaded more than this replica has heard of."""
        log, remote = partition.log, RemoteLog(partition, self._metadata)
        log.advance_start_offset(first_readable_offset(remote))
        if remote.next_upload_offset() == log.end_offset > log.start_offset:
            log.roll()


def first_readable_offset(remote: RemoteLog) -> int:
    """From where the store and the disk together have every offset."""
    offset = remote.log.segments[0].base_offset
    for metadata in reversed(list(remote.segments_from(remote.log.start_offset))):
        if metadata.start_offset < offset <= metadata.end_offset + 1:
            offset = metadata.start_offset
    return offset


def was_expired_by_another_leader(remote: RemoteLog) -> bool:
    """One that had yet to hear of its successor may have done so after the take-over."""
    log, is_replicated = remote.log, len(remote.partition.leadership.replicas) > 1
    is_off_the_disk = log.start_offset < log.segments[0].base_offset
    return is_replicated and is_off_the_disk and remote.segment_at(log.start_offset) is None
