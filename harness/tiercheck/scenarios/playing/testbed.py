"""Where one scenario is played: on a live cluster, or on a broker in virtual time."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from tiercheck.faults.nodes import NodeAction
from tiercheck.faults.rules import JournalEntry, Rule, StoreCall, StreamEvent
from tiercheck.history.events import Stop
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.kafka.transport import Transport
from tiercheck.outcomes import Inconclusive
from tiercheck.stores.layouts import Layout
from tiercheck.waiting.clock import Clock
from tiercheck.wire.records import Record


class GateControl(Protocol):
    """What a scenario needs of the gate."""

    def add(self, rule: Rule) -> int:
        """Puts a rule in force, and returns its ID."""

    def heal(self, rule_id: int) -> None:
        """Ends a rule, and releases the calls that it holds."""

    def hits(self, rule_id: int) -> list[StoreCall]:
        """The calls that a rule has met."""

    def journal(self, topic_id: str) -> list[JournalEntry]:
        """Every store call for this topic so far."""

    def stream_events(self, topic_id: str) -> list[StreamEvent]:
        """What has become of each stream that the plugin has returned for this topic."""

    def call_count(self) -> int:
        """How many entries the journal has, for all topics."""


class FailedRecovery(Inconclusive):
    """The broker's own code gave up while starting. It ends the scenario, and is judged."""

    def __init__(self, how: Stop, cause: str) -> None:
        super().__init__(f"the broker did not start again: {cause}")
        self.how = how
        self.cause = cause


class Power(Protocol):
    """Stops and starts a broker that has one node."""

    def stop(self, how: Stop, after_operations: Sequence[int]) -> None:
        """A target that cannot count operations stops at once."""

    def recover(self, *, hasten: bool = False) -> Stop | None:
        """If the broker went down, starts it and says how. `hasten` brings a due stop forward.

        Raises `FailedRecovery` only where the cause cannot lie outside the broker.
        """


class StoreProof(Protocol):
    """Proves that a topic's reads come from the store, by the store's journal or by a restart."""

    def note(self, records: Sequence[Record], *, are_random: bool, may_read: bool) -> None:
        """Takes an acknowledged batch, so that it can be recognised in objects and files."""

    def prove(self, offset: int) -> bool:
        """Waits for the proof that a read of this offset is remote. It may restart the broker."""


@dataclass(frozen=True)
class Testbed:
    """Everything that one scenario may use of its target."""

    topic: str
    handle: ClusterHandle
    transport: Transport
    clock: Clock
    gate: GateControl | None
    layout: Layout | None
    power: Power | None
    # With several nodes, in place of `power`; `handle.addresses` lists them. In virtual time its
    # calls run the clock as far as they must, and `start` raises `FailedRecovery` where the node's
    # own code gave up. `transport` raises `NoReply` for a node that is down, at once, and for one
    # that is paused, after its timeout.
    act_on: Callable[[NodeAction, int], None] | None = None
    # Is given a new topic's ID, and what to call after each restart that a proof makes.
    open_store_proof: Callable[[str, Callable[[], object]], StoreProof] | None = None

    @property
    def group_prefix(self) -> str:
        """What the names of the scenario's groups begin with, and no topic's name."""
        return f"{self.topic}-group-"


# Is given the scenario's seed, and the keyword `nodes` if the scenario has several.
OpenTestbed = Callable[..., AbstractContextManager[Testbed]]
