"""One life of one node: it holds the partitions that the controller gives it, and tends them."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.cluster import leader
from tiercheck_reference.cluster.image import (
    NO_LEADER,
    ClusterImage,
    Leadership,
    PartitionId,
    Topic,
)
from tiercheck_reference.cluster.internal_topics import CONSUMER_OFFSETS
from tiercheck_reference.cluster.internal_topics import OVERRIDES as INTERNAL_TOPICS
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.cluster.peers import Peers, ReplicaFetch, ReplicaReply
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.topic import resolve_topic_config
from tiercheck_reference.coordinators.groups import GroupCoordinatorSlot
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.recovery import loader, receipts
from tiercheck_reference.pausing import PauseSwitch
from tiercheck_reference.seams import Clock, Disk, LogFolder, LogFolders, Randomness
from tiercheck_reference.server.fetch_sessions import FetchSessions
from tiercheck_reference.server.fetcher import Fetcher
from tiercheck_reference.server.housekeeping import Housekeeper
from tiercheck_reference.tasks import Signal, Tasks, pause, surviving
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager
from tiercheck_reference.tiering.replicas import ReplicaTiering
from tiercheck_reference.tiering.storage import RemoteStorageManager

logger = logging.getLogger(__name__)

_RETRY_MS = 500


@dataclass(frozen=True)
class Environment:
    """The handles of one life of a node, or of the cluster's own services."""

    clock: Clock
    randomness: Randomness
    disk: Disk
    storage: RemoteStorageManager | None  # None when tiering is off


class Node:
    def __init__(
        self,
        node_id: int,
        static: Mapping[str, str],
        environment: Environment,
        remote_metadata: RemoteLogMetadataManager,
        peers: Peers,
        switch: PauseSwitch | None,
    ) -> None:
        """A node that is alone has no `switch`, as its process can be paused instead."""
        self.id = node_id
        self.peers = peers
        self.switch = switch
        self.inbox: asyncio.Queue[ClusterImage] = asyncio.Queue()
        self.image = ClusterImage(cluster_id="")
        self.config = BrokerConfig(static)
        self.remote_logs = RemoteLogManager(
            node_id,
            environment.randomness,
            environment.storage,
            remote_metadata,
            lambda: self.config,
            Tasks(switch),
        )
        self.groups = GroupCoordinatorSlot(
            lambda: self.leader(CONSUMER_OFFSETS, 0), lambda: self.config, environment.randomness
        )
        self.fetch_sessions = FetchSessions(environment.randomness)
        self._static = static
        self._environment = environment
        self._partitions: dict[tuple[str, int], Partition] = {}
        self._taking_over: dict[Partition, None] = {}
        self._tiering = ReplicaTiering(
            remote_metadata, lambda: self.remote_logs.reader, self.remote_logs.meters
        )
        self._image_applied = Signal()
        self._tasks = Tasks(switch)
        self.housekeeper = Housekeeper(self._tasks, self._partitions.values(), lambda: self.config)

    async def recover(self) -> None:
        """Opens the logs that the controller's newest message names."""
        image = await self.inbox.get()
        while not self.inbox.empty():
            image = self.inbox.get_nowait()
        live_topic_ids = {topic.id for topic in image.topics.values()}
        loader.remove_stray_logs(self._environment.disk, live_topic_ids)
        self._apply(image)

    def start(self) -> None:
        """Once the remote segment metadata is loaded."""
        self._take_up_roles()
        self.remote_logs.start(self.config.integer("remote.log.manager.task.interval.ms"))
        self._tasks.start("follow the controller", self._follow_controller())
        self.housekeeper.start_cleaning()
        self.housekeeper.start_enforcing_retention(self.remote_logs, self._tiering, self.peers)
        self.housekeeper.start_expiring_producers()
        self.housekeeper.start_flushing()
        if len(self.image.nodes) > 1:
            self.housekeeper.start_shrinking_isrs(self.peers)
            self.housekeeper.start_saving_high_watermarks()

    async def stop(self) -> bool:
        """Whether all that it held is now durable."""
        await self.stop_tasks()
        synced = 0
        for partition in self._partitions.values():
            with surviving("flush", partition.id):
                partition.log.flush()
                receipts.issue(partition.log)
                synced += 1
        if len(self.image.nodes) > 1:
            self.housekeeper.save_high_watermarks()
        self.close_logs()
        return synced == len(self._partitions)

    async def stop_tasks(self) -> None:
        self.groups.unload()
        await self._tasks.stop()
        await self.remote_logs.stop()

    def close_logs(self) -> None:
        """Without syncing them. Nothing is written to them afterwards."""
        self._tasks.cancel_all()
        for partition in self._partitions.values():
            partition.close()

    @property
    def partitions(self) -> Collection[Partition]:
        """Those that it holds, as a leader or as a follower."""
        return self._partitions.values()

    def log_folders(self) -> list[LogFolder]:
        """Its `log.dirs`, and what each of them holds."""
        if isinstance(disk := self._environment.disk, LogFolders):
            return disk.folders()
        path = (*self.config.items("log.dirs"), self.config.text("log.dir"))[0]
        return [LogFolder(path, True, [str(each.id) for each in self.partitions], [])]

    def move_log(self, name: str, place: int) -> None:
        """Begins to move a log to the folder at that place, unless it is there or on its way."""

        async def move(folders: LogFolders) -> None:
            with surviving("move", name):
                await folders.move(name, place)

        if isinstance(disk := self._environment.disk, LogFolders) and name not in self._tasks:
            self._tasks.start(name, move(disk))

    def replica(self, topic: str, index: int) -> Partition:
        """Like `leader`, but a follower will do."""
        partition = self._partitions.get((topic, index))
        if partition is not None and not partition.log.is_closed:
            return partition
        return self.leader(topic, index)

    def leader(self, topic: str, index: int) -> Partition:
        partition = self._partitions.get((topic, index))
        if partition is not None and partition.is_leader:
            return partition
        known = self.image.topics.get(topic)
        if known is None or not 0 <= index < len(known.partitions):
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        if topic in INTERNAL_TOPICS:
            return self.peers.internal_partition(topic)
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)

    async def answer_follower(self, request: ReplicaFetch) -> ReplicaReply:
        partition = self.leader(request.partition.topic, request.partition.partition)
        remote, purged_below = self.remote_logs.of(partition), partition.log.purged_below_offset
        if request.fetch_offset < purged_below and remote and remote.unreconciled():
            raise ApiError(ErrorCode.REPLICA_NOT_AVAILABLE)  # the store does not fit that range yet
        wait_ms = self.config.integer("replica.fetch.wait.max.ms")
        return await leader.answer_follower(partition, request, self.peers, wait_ms)

    async def catch_up_with(self, image: ClusterImage) -> None:
        while self.image.version < image.version:
            await Signal.wait_for_any([self._image_applied])

    async def _follow_controller(self) -> None:
        """No image is skipped: tiering that is turned off and on again must lose its objects."""
        while True:
            image = await self.inbox.get()
            await self.peers.wait_until_connected()
            while not self._try_to_apply(image):
                await pause(_RETRY_MS)
            self._image_applied.fire()

    def _try_to_apply(self, image: ClusterImage) -> bool:
        with surviving("apply metadata version", image.version):
            self._apply(image)
            self._take_up_roles()
            return True
        return False

    def _apply(self, image: ClusterImage) -> None:
        defaults_changed = image.broker_overrides != self.image.broker_overrides
        if defaults_changed:
            self.config = image.broker_config(self._static, self.id)
        for key, partition in list(self._partitions.items()):
            state = image.leadership(partition.id)
            if state is None or self.id not in state.replicas:
                self._tasks.cancel(partition)
                partition.close()
                disk = self._environment.disk
                loader.remove_log(disk, partition.log.folder, partition.id.topic_id)
                del self._partitions[key]
                logger.info("Node %d deleted %s", self.id, partition.id)
        for topic in image.topics.values():
            is_changed = defaults_changed or topic != self.image.topics.get(topic.name)
            if is_changed and topic.name not in INTERNAL_TOPICS:
                self._apply_topic(topic)
        self.image = image
        self.remote_logs.meters.keep_only(topic.id for topic in image.topics.values())

    def _apply_topic(self, topic: Topic) -> None:
        config = resolve_topic_config(topic.overrides, self.config)
        disk, clock = self._environment.disk, self._environment.clock
        for index, leadership in enumerate(topic.partitions):
            partition_id = PartitionId(topic.name, topic.id, index)
            if self.id not in leadership.replicas:
                if disk.exists(str(partition_id)):  # it was moved away while this node was down
                    loader.remove_log(disk, str(partition_id), topic.id)
                continue
            if (partition := self._partitions.get((topic.name, index))) is None:
                log = loader.open_log(disk, clock, str(partition_id), topic.id, config)
                partition = self._partitions[topic.name, index] = Partition(partition_id, log)
            partition.log.config = config
            # A leader hears of its own change to the ISR before the images that precede it.
            if leadership.revision >= partition.leadership.revision:
                self._apply_leadership(partition, leadership)

    def _apply_leadership(self, partition: Partition, state: Leadership) -> None:
        is_new_epoch = partition.leader_epoch != state.epoch
        if is_new_epoch:
            self._tasks.cancel(partition)
        if state.leader != self.id:
            partition.follow(state)
            return
        if partition.log.is_closed:
            partition.reopen()
        if not partition.is_leader:
            self._taking_over[partition] = None
        partition.lead(state)
        if is_new_epoch:
            logger.info("Node %d leads %s in epoch %d", self.id, partition.id, state.epoch)

    def _take_up_roles(self) -> None:
        """A node that catches up on old images must not act as the leader that it once was."""
        partitions = self._partitions.values()
        led = [each for each in partitions if each.is_leader and self.peers.confirms_leader(each)]
        for partition in list(self._taking_over):
            if partition.is_leader and self.peers.confirms_leader(partition):
                self._take_over(partition)
            elif partition.is_leader:
                continue
            del self._taking_over[partition]
        self.remote_logs.follow(led)
        with suppress(ApiError):  # now, so that sessions run and waiting members are sent on
            self.groups.coordinator()
        for partition in partitions:
            has_other_leader = partition.leadership.leader not in (self.id, NO_LEADER)
            if has_other_leader and partition not in self._tasks:
                fetcher = Fetcher(
                    self.id, partition, self.peers, self._tiering, lambda: self.config
                )
                self._tasks.start(partition, fetcher.run())

    def _take_over(self, partition: Partition) -> None:
        if len(self.image.nodes) > 1:
            if partition.log.rewritten_below_offset > partition.log.active.base_offset:
                partition.log.roll()  # recovery takes a gap in the active segment for a torn write
            if partition.log.config.is_tiered:
                self._tiering.take_over(partition)
            self.peers.end_forgotten_transactions(partition)
