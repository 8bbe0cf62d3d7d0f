"""Deleting objects, for as long as it takes (KIP-405's RemotePartitionRemover).

It works from durable state alone, so a crash or a failing store only makes it come back later.
"""

from collections.abc import Callable

from tiercheck.wire.metrics import Metric
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.cluster.image import ClusterImage, PartitionId
from tiercheck_reference.tasks import Tasks, surviving
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager, RemoteSegments
from tiercheck_reference.tiering.meters import Meters
from tiercheck_reference.tiering.storage import RemoteStorageManager


class RemoteSegmentRemover:
    def __init__(
        self,
        storage: RemoteStorageManager,
        metadata: RemoteLogMetadataManager,
        tasks: Tasks,
        meters_of: Callable[[PartitionId], Meters],
    ) -> None:
        self._meters_of = meters_of
        self._storage = storage
        self._metadata = metadata
        self._tasks = tasks

    def sweep(self, image: ClusterImage) -> None:
        """Each partition has a task of its own, so a delete that hangs holds up no other."""
        for partition, segments in list(self._metadata.partitions.items()):
            doomed = self.abandoned_copies(segments) + self.orphans(image, partition, segments)
            self._metadata.update(doomed, SegmentState.DELETE_SEGMENT_STARTED)
            if partition not in self._tasks and (pending := self.pending_deletes(segments)):
                self._tasks.start(partition, self._delete(partition, pending))
            if not segments.by_id and not image.has(partition):
                del self._metadata.partitions[partition]

    def abandoned_copies(self, segments: RemoteSegments) -> list[RemoteSegmentMetadata]:
        """One that is in flight must end first, or its objects could land after their delete."""
        return [
            metadata
            for metadata in segments.unsettled.values()
            if metadata.state is SegmentState.COPY_SEGMENT_STARTED
            and not self._metadata.is_in_flight(metadata)
        ]

    def orphans(
        self, image: ClusterImage, partition: PartitionId, segments: RemoteSegments
    ) -> list[RemoteSegmentMetadata]:
        """The segments of a deleted topic."""
        return [] if image.has(partition) else list(segments.finished)

    def pending_deletes(self, segments: RemoteSegments) -> list[RemoteSegmentMetadata]:
        started = SegmentState.DELETE_SEGMENT_STARTED
        return [metadata for metadata in segments.unsettled.values() if metadata.state is started]

    async def delete_segment(self, metadata: RemoteSegmentMetadata) -> None:
        segment = metadata.segment
        meters = self._meters_of(PartitionId(segment.topic, segment.topic_id, segment.partition))
        with meters.counting(Metric.DELETE_REQUESTS, Metric.DELETE_ERRORS, segment.topic_id):
            await self._storage.delete_segment(metadata)
        self._metadata.update([metadata], SegmentState.DELETE_SEGMENT_FINISHED)

    async def _delete(self, partition: PartitionId, pending: list[RemoteSegmentMetadata]) -> None:
        with surviving("delete remote segments of", partition):
            for metadata in pending:
                await self.delete_segment(metadata)
