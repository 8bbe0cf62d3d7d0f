"""The cluster: its controller, its nodes, and the services that belong to no single node."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tiercheck.wire.codes import MalformedData
from tiercheck_reference.cluster import internal_topics, node_state
from tiercheck_reference.cluster.controller import data_folder
from tiercheck_reference.cluster.controller.controller import Controller, Registration
from tiercheck_reference.cluster.image import PartitionId
from tiercheck_reference.cluster.internal_topics import Journal
from tiercheck_reference.cluster.node_state import Shutdown
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.startup import Endpoint
from tiercheck_reference.coordinators.transactions import TransactionCoordinator
from tiercheck_reference.errors import ApiError, DamagedFile
from tiercheck_reference.pausing import PauseSwitch
from tiercheck_reference.seams import Disk
from tiercheck_reference.server.internal_logs import InternalLogs
from tiercheck_reference.server.links import Link
from tiercheck_reference.server.node import Environment, Node
from tiercheck_reference.tasks import Tasks, pause, surviving
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager
from tiercheck_reference.tiering.meters import Meters
from tiercheck_reference.tiering.remover import RemoteSegmentRemover

logger = logging.getLogger(__name__)

_MARKER_RETRY_MS = 100

HangUp = Callable[[], Awaitable[None]]  # ends a node's connections, and the requests on them


class NodeSetup(NamedTuple):
    environment: Environment
    endpoints: Sequence[Endpoint]


class Cluster:
    """A node is up, paused or down, and apart from that may be cut off from the others."""

    def __init__(
        self, node_id: int, static: Mapping[str, str], environment: Environment, node_count: int = 1
    ) -> None:
        """The nodes have `node_id` and the IDs that follow it."""
        clock, disk = environment.clock, environment.disk
        self.node_ids = range(node_id, node_id + node_count)
        self.controller = Controller(self.node_ids, static, disk, environment.randomness)
        self.internal_logs = InternalLogs(self.controller, disk, clock)
        self.nodes: dict[int, Node] = {}  # those that are not down
        self.remote_metadata = RemoteLogMetadataManager(
            self._journal(internal_topics.REMOTE_LOG_METADATA), clock, node_id
        )
        self.transactions = TransactionCoordinator(
            self._journal(internal_topics.TRANSACTION_STATE), clock, self.controller, self.leader
        )
        self._static = static
        self._disk, self._is_disk_checked = disk, False
        self._storage = environment.storage
        self._disks: dict[int, Disk] = {}
        self._links: dict[int, Link] = {}
        self._cut_off: set[int] = set()
        self.without_controller: set[int] = set()  # they still reach the other nodes
        self._tasks = Tasks()

    @property
    def is_replicated(self) -> bool:
        return len(self.node_ids) > 1

    def check_data_folder(self) -> None:
        """Refuses damage before anything is written. A start does so too, unless it is done."""
        if not self._is_disk_checked:
            data_folder.check_logs(self._disk, self.controller.image, self._disk)
            self._is_disk_checked = True

    async def start(self, environment: Environment, endpoints: Sequence[Endpoint]) -> Node:
        """For a cluster of one node."""
        await self.start_all({self.node_ids[0]: NodeSetup(environment, endpoints)})
        return self.nodes[self.node_ids[0]]

    async def start_all(self, setups: Mapping[int, NodeSetup]) -> None:
        """Starts every node, each with handles of its own, and the services beside them."""
        controller = self.controller
        self.check_data_folder()
        for node_id, setup in setups.items() if self.is_replicated else ():
            self._check_disk(node_id, setup.environment.disk)
        nodes = self._register(setups)
        for topic, overrides in internal_topics.OVERRIDES.items():
            is_needed = self._storage is not None or topic != internal_topics.REMOTE_LOG_METADATA
            if is_needed and topic not in controller.image.topics:
                controller.create_topic(topic, [self.node_ids], overrides)
        self.internal_logs.start(self._tasks)
        for node in nodes:
            await node.recover()
            self.nodes[node.id] = node
        self._start_services()
        for node in nodes:
            node.start()

    async def stop(self) -> None:
        """Nobody is fenced, so the next start finds the same leaders."""
        await self._tasks.stop()
        for node in list(self.nodes.values()):
            self.resume_node(node.id)
            await self._shut_down(node)
        self.internal_logs.close()

    async def start_node(self, node_id: int, setup: NodeSetup) -> Node:
        self._check_disk(node_id, setup.environment.disk)
        self._tasks.cancel(("fence", node_id))
        self.controller.fence(node_id)  # its last life's session may not have expired yet
        [node] = self._register({node_id: setup})
        self.nodes[node_id] = node
        try:
            await node.recover()
            node.start()
        except Exception:
            await self.kill_node(node_id)
            raise
        return node

    async def stop_node(self, node_id: int, hang_up: HangUp) -> None:
        """A controlled shutdown: what it leads is handed over first."""
        node = self.nodes[node_id]
        if node.peers.is_connected:
            self.controller.fence(node_id)
        self._detach(node)
        await hang_up()
        await self._shut_down(node)

    async def kill_node(self, node_id: int, hang_up: HangUp | None = None) -> None:
        node = self.nodes[node_id]
        self._detach(node)
        node.close_logs()
        if hang_up is not None:
            await hang_up()
        await node.stop_tasks()

    def pause_node(self, node_id: int) -> None:
        if (node := self.nodes.get(node_id)) and node.switch is not None:
            node.switch.pause()
            self._link_changed(node)

    def resume_node(self, node_id: int) -> None:
        if (node := self.nodes.get(node_id)) and node.switch is not None and node.switch.is_paused:
            node.switch.resume()
            self._link_changed(node)

    def cut_off(self, node_id: int) -> None:
        self._cut_off.add(node_id)
        if node := self.nodes.get(node_id):
            self._link_changed(node)

    def reconnect(self, node_id: int) -> None:
        if node_id in self._cut_off:
            self._cut_off.remove(node_id)
            if node := self.nodes.get(node_id):
                self._link_changed(node)

    def cut_control_link(self, node_id: int) -> None:
        self.without_controller.add(node_id)
        if node := self.nodes.get(node_id):
            self._link_changed(node)

    def restore_control_link(self, node_id: int) -> None:
        if node_id in self.without_controller:
            self.without_controller.remove(node_id)
            if node := self.nodes.get(node_id):
                self._link_changed(node)

    def reachable_node(self, node_id: int) -> Node | None:
        node = self.nodes.get(node_id)
        if node is None or node_id in self._cut_off or (node.switch and node.switch.is_paused):
            return None
        return node

    def leader(self, partition: PartitionId) -> Partition | None:
        """None unless it has one that can be reached, and that knows of its epoch."""
        if partition.topic in internal_topics.OVERRIDES:
            return self.internal_logs.partition(partition.topic)
        state = self.controller.image.leadership(partition)
        if state is None or (node := self.reachable_node(state.leader)) is None:
            return None
        with suppress(ApiError):
            found = node.leader(partition.topic, partition.partition)
            if found.id == partition and found.leader_epoch == state.epoch:
                return found
        return None

    def _check_disk(self, node_id: int, disk: Disk) -> None:
        """Refuses damage in the folder of one of several nodes, before anything is written."""
        try:
            node_state.last_shutdown(disk)
            data_folder.check_logs(disk, self.controller.image, self._disk)
        except DamagedFile as error:
            raise MalformedData(f"on node {node_id}, {error}") from error

    def _register(self, setups: Mapping[int, NodeSetup]) -> list[Node]:
        nodes = [self._new_node(node_id, each.environment) for node_id, each in setups.items()]
        registrations = {
            node.id: Registration(
                setups[node.id].endpoints, node.inbox.put_nowait, self._last_shutdown(node.id)
            )
            for node in nodes
        }
        self.controller.register_nodes(registrations)
        for node in nodes if self.is_replicated else ():
            node_state.note_running(self._disks[node.id])
        return nodes

    def _new_node(self, node_id: int, environment: Environment) -> Node:
        link = Link(self, node_id, is_up=lambda: self.reachable_node(node_id) is node)
        switch = PauseSwitch() if self.is_replicated else None
        node: Node = Node(node_id, self._static, environment, self.remote_metadata, link, switch)
        self._links[node_id], self._disks[node_id] = link, environment.disk
        return node

    def _last_shutdown(self, node_id: int) -> Shutdown:
        """A node that is alone leads with whatever it has."""
        if not self.is_replicated:
            return Shutdown.CLEAN
        return node_state.last_shutdown(self._disks[node_id])

    async def _shut_down(self, node: Node) -> None:
        if await node.stop() and self.is_replicated:
            with surviving("note the shutdown of node", node.id):
                node_state.note_clean_shutdown(self._disks[node.id])

    def _detach(self, node: Node) -> None:
        del self.nodes[node.id]
        self.controller.forget_inbox(node.id)
        self._link_changed(node)
        if node.switch is not None:
            node.switch.resume()  # or its tasks could not even be cancelled

    def _link_changed(self, node: Node) -> None:
        """In place of heartbeats, the controller knows since when it has not heard of a node."""
        session = ("fence", node.id)
        if node.peers.is_connected:
            self._tasks.cancel(session)
            self.controller.unfence(node.id)
            node.inbox.put_nowait(
                self.controller.image
            )  # even if nothing is new, to resume tiering
            self._links[node.id].came_up.fire()
        else:
            node.remote_logs.suspend()
            if session not in self._tasks:
                self._tasks.start(session, self._fence_after_session_timeout(node.id))

    async def _fence_after_session_timeout(self, node_id: int) -> None:
        while node_id not in self.controller.image.fenced:
            await pause(self.controller.config.integer("broker.session.timeout.ms"))
            with surviving("fence node", node_id):
                self.controller.fence(node_id)
                logger.info("Fenced node %d, which has been silent", node_id)

    def _start_services(self) -> None:
        config = self.controller.config
        self.transactions.load()
        abort_ms = config.integer("transaction.abort.timed.out.transaction.cleanup.interval.ms")
        if self.is_replicated:  # the same round completes those that wait for their markers
            abort_ms = min(abort_ms, _MARKER_RETRY_MS)
        self._tasks.repeat("end overdue transactions", abort_ms, self.transactions.end_overdue)
        if internal_topics.REMOTE_LOG_METADATA in self.controller.image.topics:
            self.remote_metadata.load()
        if self._storage is not None:
            remover = RemoteSegmentRemover(
                self._storage, self.remote_metadata, self._tasks, self._meters_of
            )
            self._tasks.repeat(
                "remove remote segments",
                config.integer("remote.log.manager.task.interval.ms"),
                lambda: remover.sweep(self.controller.image),
            )

    def _meters_of(self, partition: PartitionId) -> Meters:
        """Deletes belong to no node, and count on the leader, or without one on any node."""
        state = self.controller.image.leadership(partition)
        node = self.nodes.get(state.leader) if state else next(iter(self.nodes.values()), None)
        return node.remote_logs.meters if node else Meters()

    def _journal(self, topic: str) -> Journal:
        return Journal(partial(self.internal_logs.partition, topic))
