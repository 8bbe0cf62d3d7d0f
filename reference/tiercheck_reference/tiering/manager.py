"""KIP-405's RemoteLogManager: a node's tiering work for the partitions that it leads."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.metrics import Metric
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.cluster.image import PartitionId
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.cleaner import Throttle
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.seams import Randomness, new_id
from tiercheck_reference.tasks import Tasks, pause_for_setting, surviving
from tiercheck_reference.tiering import expiry, upload
from tiercheck_reference.tiering.cleaning.cleaner import TieredCleaner
from tiercheck_reference.tiering.cleaning.cleaning_pass import CleanerResources
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager
from tiercheck_reference.tiering.meters import Meters
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.remote_log import RemoteLog
from tiercheck_reference.tiering.replicas import (
    first_readable_offset,
    was_expired_by_another_leader,
)
from tiercheck_reference.tiering.storage import RemoteStorageManager


class RemoteLogManager:
    """Only uploads wait for the store, each partition's in a task of its own. Expiry just marks
    segments as deleted, and leaves their objects to the cluster's remover."""

    def __init__(
        self,
        node_id: int,
        randomness: Randomness,
        storage: RemoteStorageManager | None,
        metadata: RemoteLogMetadataManager,
        config: Callable[[], BrokerConfig],
        tasks: Tasks,
    ) -> None:
        self.copy_quota = Quota(
            lambda: config().integer("remote.log.manager.copy.max.bytes.per.second")
        )
        self.fetch_quota = Quota(
            lambda: config().integer("remote.log.manager.fetch.max.bytes.per.second")
        )
        pool = ReaderPool(
            lambda: config().integer("remote.log.reader.threads"),
            config().integer("remote.log.reader.max.pending.tasks"),
        )
        self.meters = Meters()
        self.reader_pool = pool
        self._node_id = node_id
        self._randomness = randomness
        self._storage = storage
        self._reader: RemoteReader | None = None
        if storage is not None:
            self._reader = RemoteReader(
                storage,
                pool,
                self.fetch_quota,
                lambda: config().integer("remote.log.index.file.cache.total.size.bytes"),
            )
        self._metadata = metadata
        self._logs: dict[PartitionId, RemoteLog] = {}
        self._config = config
        self._tasks = tasks

    @property
    def reader(self) -> RemoteReader:
        if self._reader is None:
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "tiering is off on this node")
        return self._reader

    def start(self, interval_ms: int) -> None:
        if (storage := self._storage) is not None:
            self._tasks.repeat("tier", interval_ms, lambda: self._run_round(storage))
            self._tasks.start("clean", self._clean(storage))

    async def stop(self) -> None:
        await self._tasks.stop()

    def of(self, partition: Partition) -> RemoteLog | None:
        """None unless the partition is tiered."""
        return self._logs.get(partition.id)

    def as_follower(self, partition: Partition) -> RemoteLog | None:
        """The remote tier of a replica that only reads it. None unless it is tiered."""
        return RemoteLog(partition, self._metadata) if partition.log.config.is_tiered else None

    def follow(self, partitions: Iterable[Partition]) -> None:
        """Takes note of the partitions that the node now leads, and of their settings."""
        for remote in list(self._logs.values()):
            if (
                remote.is_closed
                or not remote.partition.is_leader
                or not remote.log.config.is_tiered
            ):
                remote.is_closed = True
                del self._logs[remote.partition.id]
        for partition in partitions:
            if not partition.log.config.is_tiered:
                self.give_up_remote_tier(partition)
            elif partition.id not in self._logs:
                self._logs[partition.id] = RemoteLog(partition, self._metadata)

    def suspend(self) -> None:
        """Another node may lead by now. Until the next `follow`, this one only reads."""
        for remote in self._logs.values():
            remote.is_closed = True

    def give_up_remote_tier(self, partition: Partition) -> None:
        """KIP-950: without tiering, the log starts where its local segments start."""
        partition.log.advance_start_offset(partition.log.local_start_offset)
        finished = list(self._metadata.of(partition.id).finished)
        self._metadata.update(finished, SegmentState.DELETE_SEGMENT_STARTED)

    def enforce_local_retention(self, partition: Partition) -> None:
        if remote := self.of(partition):
            expiry.evict(remote)

    def expire(self, remote: RemoteLog) -> None:
        """The log's start moves first, so no retained offset is ever without its data."""
        if was_expired_by_another_leader(remote):
            remote.log.advance_start_offset(first_readable_offset(remote))
        remote.log.advance_start_offset(expiry.retained_start_offset(remote))
        self._metadata.update(self.unretained(remote), SegmentState.DELETE_SEGMENT_STARTED)

    def unretained(self, remote: RemoteLog) -> list[RemoteSegmentMetadata]:
        """A segment that straddles the log's start stays."""
        finished = self._metadata.of(remote.partition.id).finished
        return list(takewhile(lambda each: each.end_offset < remote.log.start_offset, finished))

    async def copy_segment(
        self, storage: RemoteStorageManager, remote: RemoteLog, segment: Segment
    ) -> None:
        """Each try has a new segment ID, so the objects of a failed one can simply be deleted."""
        data = upload.segment_data(segment, remote.log)
        segment_id = new_id(self._randomness)
        metadata = upload.segment_metadata(
            segment, data, remote.partition, segment_id, self._node_id
        )
        topic_id = remote.partition.id.topic_id
        with self._metadata.copying(metadata):
            with self.meters.counting(Metric.COPY_REQUESTS, Metric.COPY_ERRORS, topic_id):
                await storage.copy_segment(metadata, data)
            self.meters.mark(Metric.COPY_BYTES, topic_id, metadata.size_bytes)
            if not remote.is_closed:
                self._metadata.update([metadata], SegmentState.COPY_SEGMENT_FINISHED)

    def _run_round(self, storage: RemoteStorageManager) -> None:
        for remote in [each for each in self._logs.values() if not each.is_closed]:
            with surviving("tier", remote.partition.id):
                if remote not in self._tasks:
                    if upload.next_segment_to_upload(remote) is None:
                        remote.copy_pending_since_ms = None
                    else:
                        self._tasks.start(remote, self._copy_backlog(storage, remote))
                self.expire(remote)

    async def _clean(self, storage: RemoteStorageManager) -> None:
        throttle = Throttle(lambda: self._config().number("log.cleaner.io.max.bytes.per.second"))
        ids = partial(new_id, self._randomness)
        shop = CleanerResources(
            self._node_id, ids, storage, self._metadata, self.copy_quota, throttle
        )
        cleaner = TieredCleaner(shop, self._config, is_uploading=self._tasks.__contains__)
        is_enabled = self._config().flag("log.cleaner.enable")
        while True:
            await pause_for_setting(lambda: self._config().integer("log.cleaner.backoff.ms"))
            for remote in self._logs.values():
                if ("clean", remote) in self._tasks or remote.is_closed:
                    continue
                if remote.unreconciled():
                    self._tasks.start(("clean", remote), cleaner.reconcile(remote))
                elif is_enabled and cleaner.may_have_work(remote):
                    self._tasks.start(("clean", remote), cleaner.clean_if_needed(remote))

    async def _copy_backlog(self, storage: RemoteStorageManager, remote: RemoteLog) -> None:
        with surviving("upload a segment of", remote.partition.id):
            while segment := await self._next_in_turn(remote):
                self.copy_quota.charge(segment.size_bytes)
                if remote.copy_pending_since_ms is None:
                    remote.copy_pending_since_ms = remote.log.clock.now_ms()
                await self.copy_segment(storage, remote, segment)
                remote.copy_pending_since_ms = None

    async def _next_in_turn(self, remote: RemoteLog) -> Segment | None:
        """Chosen after the wait for the quota, during which the log may have changed."""
        await self.copy_quota.wait_for_turn()
        return upload.next_segment_to_upload(remote)
