"""The process's nodes, each wired to a folder and to TCP listeners of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from tiercheck.errors import UsageError
from tiercheck_reference.adapters.disk import LocalDisk, make_writable_folder
from tiercheck_reference.adapters.log_folders import SpreadDisk
from tiercheck_reference.adapters.network import TcpNetwork
from tiercheck_reference.api.dispatch import frame_handler
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.startup import Endpoint, Startup
from tiercheck_reference.seams import Disk
from tiercheck_reference.server.cluster import Cluster, NodeSetup
from tiercheck_reference.server.node import Environment

_LAST_PORT = 65535


def node_folder(data_folder: Path, node_id: int) -> Path:
    """In a cluster of several nodes. One that is alone shares the controller's folder."""
    return data_folder / f"node-{node_id}"


class Host:
    """The first node has the configured ports, and the others those that follow."""

    cluster: Cluster
    _environment: Environment

    def __init__(self, startup: Startup, node_count: int, ports: Sequence[int] = ()) -> None:
        """`ports`, if given, has the port of each node's first listener."""
        self._startup = startup
        self._log_folders = [startup.data_folder, *startup.further_log_folders]
        self._node_ids = range(startup.node_id, startup.node_id + node_count)
        self._stride = _port_stride([each.port for each in startup.listeners], node_count)
        self.listeners = {
            node_id: [self._shifted(each, node_id) for each in startup.listeners]
            for node_id in self._node_ids
        }
        for listeners, port in zip(self.listeners.values(), ports, strict=False):
            listeners[0] = listeners[0]._replace(port=port)
        self._networks: dict[int, TcpNetwork] = {}
        self._disks: dict[int, LocalDisk | SpreadDisk] = {}

    def bind(self) -> None:
        for node_id in self._node_ids:
            self._bind(node_id)

    def spread(self, first: Disk) -> Disk:
        """The cluster's own disk. That of a node that is alone spans all of `log.dirs`."""
        if len(self._node_ids) > 1 or not self._startup.further_log_folders:
            return first
        disk = self._disks[self._node_ids[0]] = SpreadDisk(self._log_folders)
        return disk

    async def start(self, cluster: Cluster, environment: Environment) -> None:
        self.cluster, self._environment = cluster, environment
        await cluster.start_all({node_id: self._setup(node_id) for node_id in self._node_ids})

    async def serve(self) -> None:
        for node_id, network in self._networks.items():
            await network.serve(frame_handler(self.cluster, self.cluster.nodes[node_id]))

    async def close_listeners(self) -> None:
        for node_id in list(self._networks):
            await self._networks.pop(node_id).close()

    def close_disks(self) -> None:
        for disk in self._disks.values():
            disk.close()

    async def start_node(self, node_id: int) -> None:
        if node_id not in self.cluster.nodes:
            try:
                self._bind(node_id)
                node = await self.cluster.start_node(node_id, self._setup(node_id))
            except Exception:
                await self._networks.pop(node_id).close()
                raise
            await self._networks[node_id].serve(frame_handler(self.cluster, node))

    async def stop_node(self, node_id: int, *, kill: bool) -> None:
        if node_id in self.cluster.nodes:
            end = self.cluster.kill_node if kill else self.cluster.stop_node
            await end(node_id, self._networks.pop(node_id).close)
            self._disks.pop(node_id).close()

    def wipe_node(self, node_id: int) -> None:
        if node_id in self.cluster.nodes or node_id not in self._node_ids:
            raise UsageError(f"only a node that is down can be wiped, and {node_id} is not one")
        for folder in self._log_folders:
            LocalDisk(folder).remove(node_folder(folder, node_id).name)

    def _bind(self, node_id: int) -> None:
        max_frame_bytes = BrokerConfig(self._startup.static).integer("socket.request.max.bytes")
        network = self._networks[node_id] = TcpNetwork(max_frame_bytes)
        self.listeners[node_id] = network.bind(self.listeners[node_id])

    def _setup(self, node_id: int) -> NodeSetup:
        advertised = [self._shifted(each, node_id) for each in self._startup.advertised]
        startup = replace(self._startup, advertised=advertised)
        endpoints = list(map(startup.advertised_for, self.listeners[node_id]))
        if len(self._node_ids) == 1:
            return NodeSetup(self._environment, endpoints)
        folders = [node_folder(each, node_id) for each in self._log_folders]
        for folder in folders:
            make_writable_folder(folder)
        disk = self._disks[node_id] = SpreadDisk(folders) if folders[1:] else LocalDisk(folders[0])
        return NodeSetup(replace(self._environment, disk=disk), endpoints)

    def _shifted(self, endpoint: Endpoint, node_id: int) -> Endpoint:
        port = endpoint.port and endpoint.port + self._stride * self._node_ids.index(node_id)
        if port > _LAST_PORT:
            raise UsageError(f"node {node_id} would need port {port}; choose a lower one")
        return endpoint._replace(port=port)


def _port_stride(ports: Sequence[int], node_count: int) -> int:
    """1, unless that would give one node's port to another listener of the next."""
    fixed = set(ports) - {0}

    def suits(stride: int) -> bool:
        taken = {port + stride * rank for port in fixed for rank in range(node_count)}
        return len(taken) == len(fixed) * node_count

    return next(filter(suits, count(1)))
