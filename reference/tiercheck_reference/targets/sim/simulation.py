"""A broker for one scenario. It is the probe's transport, its clock and the power switch."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from random import Random

from msgspec.structs import replace

from tiercheck.target_api import (
    Address,
    Capability,
    CleanerLoad,
    ClusterHandle,
    Control,
    Deadlines,
    Dialect,
    FailedRecovery,
    Gate,
    NodeAction,
    NoReply,
    Stop,
    Testbed,
    ThreeObjectLayout,
)
from tiercheck_reference.targets.node_channel import NODE_CONTROLS
from tiercheck_reference.targets.sim.disk import Folder
from tiercheck_reference.targets.sim.life import (
    ENDPOINT,
    PLUGIN_SETUPS,
    Crashed,
    Life,
    endpoints_of,
)
from tiercheck_reference.targets.sim.loop import VirtualTime
from tiercheck_reference.targets.sim.store import MemoryStore

_CONTROLS = frozenset({Control.GATE, Control.STORE, Control.BROKER_SETTINGS})
HANDLE = ClusterHandle(
    name="sim",
    bootstrap=ENDPOINT.address,
    dialect=Dialect(
        Deadlines(background_s=2, prompt_s=0.5, round_s=0.03),
        CleanerLoad(0, 0, 0, 0),  # for fixed checks, which do not run here
        topic_settings={"index.interval.bytes": "128"},
    ),
    controls=_CONTROLS | {Control.RESTART, Control.POWER_LOSS},
    capabilities=frozenset(Capability),
)

# Most requests arrive at once. The others give background work a turn.
_SLOW_REQUEST_SHARE = 0.15
_LONGEST_LATENCY_S = 0.012


class Simulation:
    def __init__(self, seed: int, node_count: int = 1) -> None:
        self._node_ids = {at.port: node_id for node_id, at in endpoints_of(node_count).items()}
        self.store = MemoryStore()
        self.gate = Gate()
        self._random = Random(seed)
        self._time = VirtualTime()
        self._medium = Folder()
        self._plugin = Random(f"plugin:{seed}").choice(PLUGIN_SETUPS)
        self._due: tuple[Stop, list[int]] | None = None  # how it is to stop, and the later crashes
        self._life = self._new_life()
        self._life.start()
        self.now_ms = self._time.now_ms

    def monotonic_s(self) -> float:
        return self._time.elapsed_s

    def pause(self, seconds: float) -> None:
        until_s = self._time.elapsed_s + seconds
        if self._life.is_alive:
            self._life.idle_until(until_s)
        self._time.elapsed_s = max(self._time.elapsed_s, until_s)

    def send(self, node: Address, frame: bytes) -> bytes:
        is_slow = self._random.random() < _SLOW_REQUEST_SHARE
        latency_s = _LONGEST_LATENCY_S * self._random.random() if is_slow else 0
        try:
            node_id = self._node_ids[node.port]
            reply = self._life.answer(node_id, frame, latency_s) if self._life.is_alive else None
        except Crashed:
            reply = None
        except Exception as error:
            raise NoReply(f"the simulated broker closed the connection: {error!r}") from error
        if reply is None:
            raise NoReply("the simulated broker is down")
        return reply

    def close(self) -> None:
        """There are no connections."""

    def stop(self, how: Stop, after_operations: Sequence[int]) -> None:
        first, *later = after_operations
        self._due = (how, later)
        if how is Stop.RESTART:
            self._life.stop_cleanly()
        self._life.operations_left = first
        self._life.is_alive = first > 0

    def recover(self, *, hasten: bool = False) -> Stop | None:
        if self._due is None or (self._life.is_alive and not hasten):
            return None
        (how, later), self._due = self._due, None
        while True:
            self._life.end()
            if how is Stop.POWER_LOSS:
                self._medium.lose_power(self._random)
            self._life = self._new_life()
            if later:
                self._life.operations_left = later.pop(0)
            try:
                self._life.start()
            except Crashed:
                continue
            except Exception as error:
                self._life.is_alive = False
                raise FailedRecovery(how, repr(error)) from error
            self._life.operations_left = float("inf")
            return how

    def act_on_node(self, act: NodeAction, node_id: int) -> None:
        try:
            self._life.act(act, node_id)
        except Exception as error:
            if act is NodeAction.START:
                raise FailedRecovery(Stop.RESTART, repr(error)) from error
            raise

    def end(self) -> None:
        self._life.end()

    def _new_life(self) -> Life:
        # Its own randomness, which its dying tasks may use up in any order.
        random = Random(self._random.getrandbits(64))
        parts = (self._time, self._medium, self.store, self.gate, random)
        return Life(*parts, len(self._node_ids), self._plugin)


def _replicated_handle(node_count: int) -> ClusterHandle:
    addresses = {node_id: at.address for node_id, at in endpoints_of(node_count).items()}
    return replace(HANDLE, addresses=addresses, controls=_CONTROLS | NODE_CONTROLS)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a scenario allocates lives until its end, so looking sooner is waste."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def simulated_testbed(seed: int, nodes: int = 1) -> Iterator[Testbed]:
    # The history is the evidence here, and a log line for each of its faults would be noise.
    logging.getLogger("tiercheck_reference").setLevel(logging.CRITICAL)
    with _collector_paused(), ExitStack() as stack:
        simulation = Simulation(seed, nodes)
        stack.callback(simulation.end)
        yield Testbed(
            topic="scenario",
            handle=HANDLE if nodes == 1 else _replicated_handle(nodes),
            transport=simulation,
            clock=simulation,
            gate=simulation.gate,
            layout=ThreeObjectLayout(simulation.store),
            power=simulation if nodes == 1 else None,
            act_on=None if nodes == 1 else simulation.act_on_node,
        )
