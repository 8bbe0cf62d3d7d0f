"""A scenario and its steps.

No step holds an absolute time or offset, and none needs another. So a scenario plays on any target,
and is still a scenario with any of its steps left out.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from tiercheck.errors import unknown_name
from tiercheck.faults.rules import Action, Operation, Phase
from tiercheck.kafka.cluster_handle import Capability, Control

FORMAT = 2
MAX_STEPS = 1000
MIN_IN_SYNC = 2  # min.insync.replicas, with several nodes
_RANKS = ("the leader", "the next node", "the last node")

_FLAG, _COUNT, _LIMIT = "true|false", r"\d{1,15}", r"-1|\d{1,15}"
# The topic settings whose effect the checkers know, and the form of each one's value.
_SETTINGS = {
    "cleanup.policy": "delete|compact|compact,delete",
    "delete.retention.ms": _COUNT,
    "flush.messages": "1",
    "local.retention.bytes": f"-2|{_LIMIT}",
    "local.retention.ms": f"-2|{_LIMIT}",
    "max.compaction.lag.ms": "1",
    "min.cleanable.dirty.ratio": "0|1",
    "min.compaction.lag.ms": _COUNT,
    "remote.log.copy.disable": _FLAG,
    "remote.log.delete.on.disable": _FLAG,
    "remote.storage.enable": _FLAG,
    "retention.bytes": _LIMIT,
    "retention.ms": _LIMIT,
}

AgeMs = Annotated[int, Meta(ge=0, le=10**12)]
Count = Annotated[int, Meta(ge=0, le=100_000)]
Rank = Annotated[int, Meta(ge=0, le=2)]  # 0 is the leader; 1 and 2 follow it by ID, counting round
Level = Literal["read_uncommitted", "read_committed"]
ValueKind = Literal["value", "tombstone", "empty"]
CodecName = Literal["none", "gzip", "snappy", "lz4", "zstd"]


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Anything in a scenario's file. It has no unknown field, and is saved without defaults."""


class Put(_Part, frozen=True):
    """One record. The limits keep any batch within the smallest segment."""

    key: Count | None = 0
    value: ValueKind = "value"
    age_ms: AgeMs = 0  # how long before the start of the run it is dated
    size_bytes: Annotated[int, Meta(ge=0, le=200)] = 20

    def __str__(self) -> str:
        key = "no key" if self.key is None else f"key-{self.key}"
        kind = "" if self.value == "value" else f" {self.value}"
        return key + kind + (f" aged {self.age_ms} ms" if self.age_ms else "")


Batch = Annotated[tuple[Put, ...], Meta(max_length=12)]


class Anchor(StrEnum):
    """An offset that a step looks up when it is played."""

    LOG_START = "log-start"
    WRITE = "write"  # the acknowledged record with this index, counting round from the first
    LOCAL_START = "local-start"
    LAST_TIERED = "last-tiered"
    LOG_END = "log-end"


class Position(_Part, frozen=True):
    """An offset, as its distance from an anchor."""

    anchor: Anchor = Anchor.LOG_START
    index: Count = 0
    delta: Annotated[int, Meta(ge=-1000, le=1000)] = 0

    def __str__(self) -> str:
        anchor = f"write {self.index}" if self.anchor is Anchor.WRITE else str(self.anchor)
        return f"{anchor} {self.delta:+}" if self.delta else anchor


def _listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def _tag(name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"-\1", name).lower()


class _Step(_Part, frozen=True, tag=_tag, tag_field="step"):
    """A step's name in a file is its class's, in lower case and with hyphens."""

    needs: ClassVar[tuple[Capability | Control, ...]] = ()  # or it is not drawn for that target

    @property
    def name(self) -> str:
        """The step's name in a file."""
        return _tag(type(self).__name__)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return self.name


class Write(_Step, frozen=True):
    """Writes one batch."""

    records: Batch = (Put(),)
    codec: CodecName = "none"
    idempotent: bool = False

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        ways = ["idempotent"] if self.idempotent else []
        ways += [] if self.codec == "none" else [self.codec]
        return f"write {_listed(self.records)}" + (f" ({_listed(ways)})" if ways else "")


class Resend(_Step, frozen=True):
    """The idempotent producer sends its last batch again, as after a lost reply."""

    needs = (Capability.IDEMPOTENCE,)


class Transact(_Step, frozen=True):
    """Writes in this producer's transaction, beginning one if none is open."""

    records: Batch = (Put(),)
    then: Literal["commit", "abort", "leave-open"] = "commit"
    producer: Annotated[int, Meta(ge=0, le=9)] = 0
    needs = (Capability.TRANSACTIONS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        writes = f"writes {_listed(self.records)}, " if self.records else ""
        return f"transaction of producer {self.producer}: {writes}{self.then}"


class Seal(_Step, frozen=True):
    """Rolls the active segment."""


class Evict(_Step, frozen=True):
    """Waits until what may be uploaded and evicted has been."""


class Clean(_Step, frozen=True):
    """Seals, and waits for a pass of the cleaner if one may run."""


class Trim(_Step, frozen=True):
    """Sends DeleteRecords."""

    before: Position
    needs = (Capability.DELETE_RECORDS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"trim to {self.before}"


class Reconfigure(_Step, frozen=True):
    """Alters the topic's settings."""

    settings: dict[str, str]
    needs = (
        *(Capability.TIERING, Capability.COMPACTION, Capability.COPY_DISABLE),
        *(Capability.LOCAL_START, Capability.LAST_TIERED),
    )

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return "set " + _listed(f"{key}={value}" for key, value in self.settings.items())

    def __post_init__(self) -> None:
        _check_settings(self.settings)


class Recreate(_Step, frozen=True):
    """Deletes the topic and creates it again, with the scenario's first settings."""


class Restart(_Step, frozen=True):
    """Stops the broker cleanly, and starts it again."""

    during_upload: bool = False  # waits until a fault holds one, and stops without healing it
    needs = (Control.RESTART,)


class Kill(_Step, frozen=True):
    """Kills the broker. On `sim` that falls after this many disk and store operations."""

    # A second count falls into the recovery.
    after_operations: Annotated[tuple[Count, ...], Meta(min_length=1, max_length=5)] = (0,)
    needs = (Control.RESTART,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        later = self.after_operations[0]
        return self.name + (f" after {later} more disk or store operations" if later else "")


class PowerLoss(Kill, frozen=True):
    """Also drops unsynced writes. A target that cannot do that is only killed."""

    needs = (Control.POWER_LOSS,)


class Fault(_Step, frozen=True):
    """Adds a store fault, which lasts until it is healed."""

    operation: Operation
    action: Action = Action.FAIL
    phase: Phase = Phase.BEFORE
    # Otherwise a fault would stop the scenario's own writes and queries.
    needs = (Control.GATE, Capability.LOCAL_TIER, Capability.BACKGROUND_UPLOAD)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"store fault: {self.action} {self.operation}, {self.phase}"

    def __post_init__(self) -> None:
        # A plugin that shortens an index or a write breaks its contract; no broker could tell.
        shortens = self.action in (Action.CUT_SHORT, Action.EMPTY)
        if self.action is Action.PASS or (
            shortens and self.operation is not Operation.READ_SEGMENT
        ):
            raise ValueError(f"a fault cannot {self.action} a {self.operation}")


class Heal(_Step, frozen=True):
    """Ends every store fault."""


class Read(_Step, frozen=True):
    """Scans to the end."""

    isolation: Level = "read_uncommitted"
    start: Position = Position()

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"{self.isolation} scan from {self.start}"


class Fetch(_Step, frozen=True):
    """Sends one fetch."""

    at: Position = Position()
    max_bytes: Annotated[int, Meta(ge=1, le=2**24)] = 65536
    isolation: Level = "read_uncommitted"

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"{self.isolation} fetch of {self.max_bytes} bytes at {self.at}"


class ListOffsets(_Step, frozen=True):
    """`bounds` asks for -1 at both isolation levels, -2, -4, -5 and -6."""

    query: Literal["bounds", "time", "max-timestamp"] = "bounds"
    age_ms: AgeMs = 0

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        time = f"the time {self.age_ms} ms before the start"
        return f"look up {time if self.query == 'time' else self.query}"


class Outage(_Step, frozen=True):
    """Takes one node away until it rejoins. A node that is away already rejoins first."""

    node: Rank = 0
    meanwhile: Batch = ()  # for the old leader, before the cluster has noticed; it may time out

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        meanwhile = f", writing {_listed(self.meanwhile)} meanwhile" if self.meanwhile else ""
        return f"{self.name}: {_RANKS[self.node]}{meanwhile}"


class StopNode(Outage, frozen=True):
    """Stops the node cleanly."""


class KillNode(Outage, frozen=True):
    """Kills the node."""


class PauseNode(Outage, frozen=True):
    """Freezes the node's process."""

    needs = (Control.PAUSE_NODE,)


class WipeNode(Outage, frozen=True):
    """Kills it, and empties its disk."""

    needs = (Control.WIPE_NODE,)


class CutOffNode(Outage, frozen=True):
    """Cuts the node off from the others, but not from clients."""

    needs = (Control.CUT_OFF_NODE,)


class Rejoin(_Step, frozen=True):
    """The node that is away returns, and catches up."""


class Elect(_Step, frozen=True):
    """Makes this node the leader, in a clean election."""

    node: Rank = 1

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"elect {_RANKS[self.node]}"


class Reassign(_Step, frozen=True):
    """Moves the partition to these nodes."""

    nodes: Annotated[tuple[Rank, ...], Meta(min_length=MIN_IN_SYNC)] = (0, 1, 2)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return "reassign to " + _listed(_RANKS[rank] for rank in self.nodes)

    def __post_init__(self) -> None:
        if len(set(self.nodes)) < len(self.nodes):
            raise ValueError("reassign names a node twice")


# A step can be read from a file, and is drawn, once it is in one of these.
ClientStep = Write | Transact | Seal | Read | Fetch | ListOffsets
TopicStep = Evict | Clean | Trim | Reconfigure | Resend | Recreate | Fault | Heal
OneNodeStep = Restart | Kill | PowerLoss
NodeStep = StopNode | KillNode | PauseNode | WipeNode | CutOffNode | Rejoin | Elect | Reassign
Step = ClientStep | TopicStep | OneNodeStep | NodeStep


class Scenario(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Its topic has one partition, which begins with a replica on each node."""

    format: int = FORMAT
    seed: Annotated[int, Meta(ge=0, lt=2**53)] = 0  # for the order and timing of work on `sim`
    nodes: Literal[1, 3] = 1
    settings: dict[str, str] = {}
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)]

    def __post_init__(self) -> None:
        _check_settings(self.settings)
        for step in self.steps:
            if self.nodes == 1 and isinstance(step, NodeStep):
                raise ValueError(f'{step.name} needs "nodes": 3')
            if self.nodes > 1 and isinstance(step, OneNodeStep):
                raise ValueError(
                    f"{step.name} is for one node; with several, use stop-node or kill-node"
                )
        loses_power = any(isinstance(step, PowerLoss) for step in self.steps)
        if loses_power and "flush.messages" not in self.settings:
            raise ValueError(
                "power-loss needs the setting flush.messages=1, or any write may be lost"
            )


def _check_settings(settings: dict[str, str]) -> None:
    for key, value in settings.items():
        if key not in _SETTINGS:
            raise ValueError(str(unknown_name("setting", key, _SETTINGS)))
        if not re.fullmatch(_SETTINGS[key], value, re.ASCII):
            raise ValueError(f"{key} cannot be {value[:40]!r}")
