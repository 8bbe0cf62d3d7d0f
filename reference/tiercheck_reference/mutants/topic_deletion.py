"""DEL: clean-ups that block, stop short, or reach into other topics."""

from typing import Any

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import (
    RemoteSegmentMetadata,
    RemoteSegmentUpdate,
    SegmentState,
)
from tiercheck_reference.api.context import Context
from tiercheck_reference.cluster.image import ClusterImage, PartitionId
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.slices import ReadLimit
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.node import Node
from tiercheck_reference.tasks import pause
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager, RemoteSegments
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.remover import RemoteSegmentRemover
from tiercheck_reference.tiering.three_objects import ThreeObjectStorage, object_key

_STORE_WAIT_MS = 4000
_POLL_MS = 50


def _awaiting_cleanup(metadata: RemoteLogMetadataManager, image: ClusterImage) -> list[PartitionId]:
    partitions = metadata.partitions.items()
    return [each for each, segments in partitions if segments.by_id and not image.has(each)]


@mutant(Context, "catch_up", breaks="DEL-01")
async def deletion_waits_for_the_store(sound: Replacement, self: Context) -> None:
    """DeleteTopics is answered only once the topic's objects are gone, or else times out."""
    before = self.node.image
    await sound(self)
    for _ in range(_STORE_WAIT_MS // _POLL_MS):
        pending = _awaiting_cleanup(self.cluster.remote_metadata, self.node.image)
        if not any(map(before.has, pending)):
            return
        await pause(_POLL_MS)
    raise ApiError(ErrorCode.REQUEST_TIMED_OUT)


@mutant(Node, "_try_to_apply", breaks="DEL-09,DEL-10")
def cleanup_blocks_later_metadata(sound: Replacement, self: Node, image: ClusterImage) -> bool:
    """A node applies no further change while it deletes a topic's objects (KAFKA-15313)."""
    return not _awaiting_cleanup(self.remote_logs._metadata, self.image) and sound(self, image)


@mutant(RemoteSegmentRemover, "orphans", breaks="DEL-02")
def cleanup_forgets_the_last_segment(sound: Replacement, *arguments: Any) -> Any:
    """The clean-up of a partition stops one segment short."""
    return sound(*arguments)[:-1]


@mutant(ThreeObjectStorage, "delete_segment", breaks="DEL-02,RET-08")
async def delete_leaves_the_indexes(
    sound: Replacement, self: ThreeObjectStorage, metadata: RemoteSegmentMetadata
) -> None:
    """Deleting a segment removes its log and its manifest, but not its indexes."""
    for suffix in (".rsm-manifest", ".log"):
        await self._store.delete(object_key(metadata, suffix))


@mutant(RemoteSegmentRemover, "orphans", breaks="DEL-03")
def cleanup_matches_by_prefix(
    sound: Replacement,
    self: RemoteSegmentRemover,
    image: ClusterImage,
    partition: PartitionId,
    segments: RemoteSegments,
) -> list[RemoteSegmentMetadata]:
    """The clean-up of a topic takes every topic whose name begins with its name."""
    deleted = tuple(each.topic for each in _awaiting_cleanup(self._metadata, image))
    return list(segments.finished) if partition.topic.startswith(deleted) else []


@mutant(RemoteSegmentRemover, "delete_segment", breaks="DEL-10,FETCH-01")
async def cleanup_takes_a_namesakes_objects(
    sound: Replacement, self: RemoteSegmentRemover, metadata: RemoteSegmentMetadata
) -> None:
    """Objects are deleted by topic name, partition and offset, whatever the topic's ID."""
    await sound(self, metadata)
    old = metadata.segment
    for partition, segments in list(self._metadata.partitions.items()):
        is_namesake = partition.topic == old.topic and partition.topic_id != old.topic_id
        if is_namesake and partition.partition == old.partition:
            for twin in [m for m in segments.finished if m.start_offset == metadata.start_offset]:
                await self._storage.delete_segment(twin)


@mutant(RemoteReader, "read", breaks="DEL-04")
async def read_cache_goes_by_topic_name(
    sound: Replacement,
    self: RemoteReader,
    metadata: RemoteSegmentMetadata,
    offset: int,
    limit: ReadLimit,
) -> Any:
    """Remote reads are cached under the topic's name, so a namesake gets the old records."""
    cache = vars(self).setdefault("_reads", {})
    key = (metadata.segment.topic, metadata.segment.partition, metadata.start_offset, offset, limit)
    if key not in cache:
        cache[key] = await sound(self, metadata, offset, limit)
    return cache[key]


@mutant(RemoteSegmentRemover, "delete_segment", breaks="DEL-05")
async def finished_delete_is_not_recorded(
    sound: Replacement, self: RemoteSegmentRemover, metadata: RemoteSegmentMetadata
) -> None:
    """DELETE_SEGMENT_FINISHED is noted in memory, and never written to the metadata topic."""
    await self._storage.delete_segment(metadata)
    finished = SegmentState.DELETE_SEGMENT_FINISHED
    self._metadata._apply(RemoteSegmentUpdate(metadata.segment, -1, -1, finished, None))


@mutant(RemoteSegmentRemover, "orphans", breaks="DEL-02")
def uploads_due_by_size_outlive_their_topic(
    sound: Replacement,
    self: RemoteSegmentRemover,
    image: ClusterImage,
    partition: PartitionId,
    segments: RemoteSegments,
) -> Any:
    """A deleted topic's objects stay if `remote.copy.lag.bytes` made its uploads due (after
    Pulsar #16687)."""
    spared = vars(self).setdefault("spared", set())
    settings = image.topics[partition.topic].overrides if image.has(partition) else {}
    if int(settings.get("remote.copy.lag.bytes", "0")) > 0:
        spared.add(partition.topic_id)
    return [] if partition.topic_id in spared else sound(self, image, partition, segments)
