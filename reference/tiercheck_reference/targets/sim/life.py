"""One life of the simulated broker, from its start to its stop or crash."""

import asyncio
import inspect
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from math import inf
from random import Random
from typing import Any, NamedTuple, TypeVar

from tiercheck.faults.rules import Action, StoreCall, StreamEvent
from tiercheck.target_api import REPLICATED, Gate, NodeAction
from tiercheck_reference.api.dispatch import frame_handler
from tiercheck_reference.config.remote_store import DEFAULT_CHUNK_BYTES, ChunkCacheSettings
from tiercheck_reference.config.startup import Endpoint
from tiercheck_reference.server.cluster import Cluster, NodeSetup
from tiercheck_reference.server.node import Environment
from tiercheck_reference.targets.node_channel import perform
from tiercheck_reference.targets.sim.disk import Folder, SimulatedDisk
from tiercheck_reference.targets.sim.loop import VirtualLoop, VirtualTime
from tiercheck_reference.targets.sim.store import MemoryStore, SimulatedStore
from tiercheck_reference.targets.tap import GateTap
from tiercheck_reference.tasks import Tasks
from tiercheck_reference.tiering.chunk_cache import ChunkCache, MemoryFiles
from tiercheck_reference.tiering.three_objects import ThreeObjectStorage

T = TypeVar("T")

ENDPOINT = Endpoint("PLAINTEXT", "sim", 9092)

_NODE_ID = 1
_SILENCE_S = 0.5  # after which a client gives up on a paused node
_PATIENCE_S = 12  # and on any other request
_HOLD_POLL_S = 0.005
_SETTINGS = {
    "remote.log.storage.system.enable": "true",
    "remote.log.manager.task.interval.ms": "10",
    "log.retention.check.interval.ms": "10",
    "log.cleaner.backoff.ms": "10",
    "remote.fetch.max.wait.ms": "200",
    "auto.create.topics.enable": "false",
}
# In proportion to the timers above.
_REPLICATED_SETTINGS = REPLICATED | {
    "broker.session.timeout.ms": "100",
    "replica.lag.time.max.ms": "400",
    "replica.fetch.wait.max.ms": "150",
    "replica.fetch.backoff.ms": "20",
    "replica.high.watermark.checkpoint.interval.ms": "100",
}


class PluginSetup(NamedTuple):
    """How the storage plugin reads. It lies below the tap, so no fault or proof depends on it."""

    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    cache: ChunkCacheSettings | None = None


# The seed picks one. The small chunks cut through batches, and the cache holds only a few of them.
PLUGIN_SETUPS = (
    PluginSetup(),
    PluginSetup(),
    PluginSetup(1500),
    PluginSetup(
        1500, ChunkCacheSettings(max_bytes=8000, prefetch_bytes=3000, retention_ms=100, folder=None)
    ),
)


def endpoints_of(node_count: int) -> dict[int, Endpoint]:
    return {_NODE_ID + n: ENDPOINT._replace(port=ENDPOINT.port + n) for n in range(node_count)}


class Crashed(BaseException):
    """Not an Exception, so that nothing in the broker carries on past it."""


class Life:
    """Of the whole process. With several nodes it is also their host, and they come and go."""

    cluster: Cluster

    def __init__(
        self,
        time: VirtualTime,
        medium: Folder,
        store: MemoryStore,
        gate: Gate,
        random: Random,
        node_count: int = 1,
        plugin: PluginSetup = PLUGIN_SETUPS[0],
    ) -> None:
        self._medium = medium
        self._endpoints = endpoints_of(node_count)
        self._requests = {node_id: Tasks() for node_id in self._endpoints}  # that nobody waits for
        self.is_alive = True
        self.operations_left: float = inf  # until it crashes
        self._gate = gate
        self._loop = VirtualLoop(time, random)
        self._loop.set_exception_handler(lambda loop, context: None)  # a crash fails every task
        disk = SimulatedDisk(medium, self._count_operation, self._check_alive)
        reached = SimulatedStore(store, random, self._count_operation)
        cache = ChunkCache(reached, MemoryFiles(), plugin.cache) if plugin.cache else None
        storage = ThreeObjectStorage(reached, chunk_bytes=plugin.chunk_bytes, cache=cache)
        tap = GateTap(storage, self._ask_gate, self._note_stream)
        self._environment = Environment(time, random, disk, tap)

    def start(self) -> None:
        async def start() -> None:
            count = len(self._endpoints)
            settings = _SETTINGS if count == 1 else _REPLICATED_SETTINGS | _SETTINGS
            self.cluster = Cluster(_NODE_ID, settings, self._environment, count)
            await self.cluster.start_all({each: self._setup(each) for each in self._endpoints})

        self._run(start())

    def answer(self, node_id: int, frame: bytes, latency_s: float) -> bytes | None:
        """A paused node is silent, and carries the request out once it resumes."""
        if (node := self.cluster.nodes.get(node_id)) is None:
            return None
        handle = frame_handler(self.cluster, node)

        async def answer_nobody() -> None:
            with suppress(Exception):
                await handle(frame, ENDPOINT.name, "")

        async def exchange() -> bytes | None:
            if latency_s:
                await asyncio.sleep(latency_s)
            if node.switch is None or not node.switch.is_paused:
                async with asyncio.timeout(_PATIENCE_S):
                    return await handle(frame, ENDPOINT.name, "")
            self._requests[node_id].start(object(), answer_nobody())
            await asyncio.sleep(_SILENCE_S)
            return None

        return self._run(exchange())

    def act(self, act: NodeAction, node_id: int) -> None:
        self._run(perform(self, act, node_id))

    async def start_node(self, node_id: int) -> None:
        if node_id not in self.cluster.nodes:
            await self.cluster.start_node(node_id, self._setup(node_id))

    async def stop_node(self, node_id: int, *, kill: bool) -> None:
        if node_id in self.cluster.nodes:
            end = self.cluster.kill_node if kill else self.cluster.stop_node
            await end(node_id, self._requests[node_id].stop)

    def wipe_node(self, node_id: int) -> None:
        if node_id in self.cluster.nodes:
            raise ValueError(f"only a node that is down can be wiped, and {node_id} is not one")
        self._environment.disk.remove(f"node-{node_id}")

    def idle_until(self, time_s: float) -> None:
        self._loop.call_at(time_s, self._loop.stop)
        self._loop.run_forever()

    def stop_cleanly(self) -> None:
        self._run(self.cluster.stop())

    def end(self) -> None:
        """The handles go before the tasks do, since `finally` blocks still run."""
        self.is_alive = False
        for node in self.cluster.nodes.values() if hasattr(self, "cluster") else ():
            if node.switch is not None:
                node.switch.resume()
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.stop()
            self._loop.run_forever()
        self._loop.close()

    def _setup(self, node_id: int) -> NodeSetup:
        environment = self._environment
        if len(self._endpoints) > 1:
            environment.disk.make_folder(name := f"node-{node_id}")
            environment.disk.sync_folder("")
            folder = self._medium.entries[name]
            assert isinstance(folder, Folder)
            disk = SimulatedDisk(folder, self._count_operation, self._check_alive)
            environment = replace(environment, disk=disk)
        return NodeSetup(environment, [self._endpoints[node_id]])

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        """Raises Crashed if the life ends meanwhile, in whichever task."""

        async def then_stop() -> T:
            try:
                return await work
            finally:
                self._loop.stop()

        task = self._loop.create_task(then_stop())
        self._loop.run_forever()
        if not task.done() and inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
            work.close()  # the life ended before its turn came
        self._check_alive()
        return task.result()

    def _count_operation(self) -> None:
        self.operations_left -= 1
        if self.is_alive and self.operations_left < 0:
            self.is_alive = False
            self._loop.stop()
        self._check_alive()

    def _check_alive(self) -> None:
        if not self.is_alive:
            raise Crashed

    async def _note_stream(self, event: StreamEvent) -> None:
        self._gate.note_stream(event)

    async def _ask_gate(self, call: StoreCall) -> Action:
        self._check_alive()
        while (entry := self._gate.decide(call)).action is Action.HOLD:
            while self._gate.is_active(entry.rule_id):
                await asyncio.sleep(_HOLD_POLL_S)
            self._check_alive()
        if entry.action is Action.DELAY:
            await asyncio.sleep(entry.delay_ms / 1000)
            return Action.PASS
        return entry.action
