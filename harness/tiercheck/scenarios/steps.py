"""A scenario and its steps.

No step holds an absolute offset, and none needs another. So a scenario plays on any target, and is
still a scenario with any of its steps left out.
"""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from tiercheck.faults.rules import Action, Operation, Phase
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.scenarios.settings import check_broker, check_change, check_new_topic

FORMAT = 3
OLDEST_FORMAT = 2  # it has one partition, and fewer steps and fields
MAX_STEPS = 1000
MAX_RECORDS = 500_000  # that the steps of one scenario write
MAX_BYTES = 128 * 1024 * 1024  # the same, by the sizes that its records state
MIN_IN_SYNC = 2  # min.insync.replicas, with several nodes
_RANKS = ("the leader", "the next node", "the last node")
_MOST_LISTED = 12

AgeMs = Annotated[int, Meta(ge=-(10**12), le=10**12)]
TimeMs = Annotated[int, Meta(ge=-1, le=10**12)]  # since 1970; -1 is a record without a time
BriefMs = Annotated[int, Meta(ge=0, le=60_000)]
Count = Annotated[int, Meta(ge=0, le=100_000)]
Times = Annotated[int, Meta(ge=1, le=2000)]
Delta = Annotated[int, Meta(ge=-1000, le=1000)]
SizeBytes = Annotated[int, Meta(ge=0, le=2**21)]
FetchBytes = Annotated[int, Meta(ge=0, lt=2**31)]
Partitions = Annotated[int, Meta(ge=1, le=32)]
Number = Annotated[int, Meta(ge=0, le=9)]  # one of the transactional producers, or of the groups
Rank = Annotated[int, Meta(ge=0, le=2)]  # 0 is the leader; 1 and 2 follow it by ID, counting round
Level = Literal["read_uncommitted", "read_committed"]
ValueKind = Literal["value", "tombstone", "empty"]
Ending = Literal["commit", "abort", "leave-open", "fence"]
KeyKind = Literal["text", "empty", "binary", "md5-collision"]
CodecName = Literal["none", "gzip", "snappy", "lz4", "zstd"]


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Anything in a scenario's file. It has no unknown field, and is saved without defaults."""


class Put(_Part, frozen=True):
    """One record, or `count` of them with ascending keys."""

    key: Count | None = 0
    value: ValueKind = "value"
    age_ms: AgeMs = 0  # how long before the start of the run it is dated; ahead if negative
    size_bytes: SizeBytes = 20
    key_kind: KeyKind = "text"
    key_bytes: SizeBytes = 0  # the key is padded in front, so long ones differ only at the end
    headers: Annotated[int, Meta(ge=0, le=10_000)] = 0  # with repeats, empty and null ones
    header_bytes: SizeBytes = 0  # of the value of one more header
    is_random: bool = False  # the value cannot be compressed
    at_ms: TimeMs | None = None  # in place of `age_ms`
    count: Annotated[int, Meta(ge=1, le=70_000)] = 1

    @property
    def stated_bytes(self) -> int:
        """Roughly what all of its records take in a batch."""
        one = self.size_bytes + self.key_bytes + self.header_bytes + 8 * self.headers
        return one * self.count

    def __str__(self) -> str:
        usual = Put()
        details = {
            f"({self.key_kind} key)": self.key_kind != "text",
            f"({self.key_bytes}-byte key)": self.key_bytes,
            f"and the next {self.count - 1}": self.count > 1,
            self.value: self.value != "value",
            f"of {self.size_bytes} bytes": self.size_bytes > 10 * usual.size_bytes,
            f"with {self.headers} headers": self.headers,
            f"with a {self.header_bytes}-byte header": self.header_bytes,
            f"aged {self.age_ms} ms": self.at_ms is None and self.age_ms > 0,
            f"dated {-self.age_ms} ms ahead": self.at_ms is None and self.age_ms < 0,
            f"with the timestamp {self.at_ms}": self.at_ms is not None,
        }
        key = "no key" if self.key is None else f"key-{self.key}"
        return " ".join([key, *(each for each in details if details[each])])


Batch = Annotated[tuple[Put, ...], Meta(max_length=64)]


class Anchor(StrEnum):
    """An offset that a step looks up when it is played."""

    LOG_START = "log-start"
    WRITE = "write"  # the acknowledged record with this index, counting round from the first
    LOCAL_START = "local-start"
    LAST_TIERED = "last-tiered"
    LOG_END = "log-end"
    FILLER = "filler"  # the one with this index, counting round. A segment begins there


class Position(_Part, frozen=True):
    """An offset, as its distance from an anchor."""

    anchor: Anchor = Anchor.LOG_START
    index: Count = 0
    delta: Delta = 0

    def __str__(self) -> str:
        is_counted = self.anchor in (Anchor.WRITE, Anchor.FILLER)
        anchor = f"{self.anchor} {self.index}" if is_counted else str(self.anchor)
        return f"{anchor} {self.delta:+}" if self.delta else anchor


def _listed(parts: Iterable[object]) -> str:
    listed = list(map(str, parts))
    rest = [f"and {len(listed) - _MOST_LISTED} more"] if len(listed) > _MOST_LISTED else []
    return ", ".join(listed[:_MOST_LISTED] + rest)


def _with_details(title: str, details: dict[str, object]) -> str:
    """Adds each detail whose value is true."""
    shown = _listed(name for name, value in details.items() if value)
    return f"{title} ({shown})" if shown else title


def _assignments(settings: dict[str, str]) -> str:
    return _listed(f"{key}={value}" for key, value in settings.items())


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


class OnTopic(_Step, frozen=True, kw_only=True):
    """A step on one topic. Its number counts round the scenario's topics, so any will do."""

    topic: Count = 0


class OnPartition(OnTopic, frozen=True, kw_only=True):
    """A step on one partition. Its number counts round too."""

    partition: Count = 0


class Write(OnPartition, frozen=True):
    """Writes one batch, or `times` as many."""

    records: Batch = (Put(),)
    codec: CodecName = "none"
    idempotent: bool = False
    times: Times = 1
    producers: Times = 1  # how many idempotent ones take turns, from the partition's first on
    new_epoch: bool = False  # each raises its epoch first, and begins its sequence anew

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        details: dict[str, object] = {
            "idempotent": self.idempotent,
            self.codec: self.codec != "none",
            f"{self.times} times": self.times > 1,
            f"by {self.producers} producers": self.idempotent and self.producers > 1,
            "in a new epoch": self.idempotent and self.new_epoch,
        }
        return _with_details(f"write {_listed(self.records)}", details)


class WriteToLimit(OnPartition, frozen=True):
    """Writes a batch that is `delta` bytes larger than a limit.

    `room` is what the active segment has left.
    """

    limit: Literal["max.message.bytes", "segment.bytes", "room"] = "room"
    delta: Delta = 0
    key: Count = 0

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"write key-{self.key} in a batch of {self.limit} {self.delta:+} bytes"


class Resend(OnPartition, frozen=True):
    """The first idempotent producer sends a batch again, as after a lost reply."""

    back: Annotated[int, Meta(ge=0, le=4)] = 0  # 0 is its last batch, and 1 the one before
    needs = (Capability.IDEMPOTENCE,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return _with_details(self.name, {f"{self.back} before the last": self.back})


class Transact(OnPartition, frozen=True):
    """Writes in this producer's transaction, beginning one if none is open.

    A transaction takes in each partition that it writes to. `fence` aborts it by starting a new
    producer with the same transactional ID.
    """

    records: Batch = (Put(),)
    then: Ending = "commit"
    producer: Number = 0
    codec: CodecName = "none"
    times: Times = 1
    bumps_epoch: bool = False  # it ends as in KIP-890, if the broker can do that
    needs = (Capability.TRANSACTIONS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        writes = f"writes {_listed(self.records)}, " if self.records else ""
        details: dict[str, object] = {
            self.codec: self.codec != "none",
            f"{self.times} times": self.times > 1,
            "raising the epoch": self.bumps_epoch,
        }
        title = f"transaction of producer {self.producer}: {writes}{self.then}"
        return _with_details(title, details)


class EndAgain(_Step, frozen=True):
    """Sends a producer's last EndTxn again, in a way that the broker must refuse.

    That is with the old epoch if the next transaction is open, and else with the other decision.
    """

    producer: Number = 0
    needs = (Capability.TRANSACTIONS,)


class Seal(OnPartition, frozen=True):
    """Rolls the active segment."""


class Evict(OnPartition, frozen=True):
    """Waits until what may be uploaded and evicted has been."""


class Clean(OnPartition, frozen=True):
    """Seals, and waits for a pass of the cleaner if one may run."""


class Expire(OnPartition, frozen=True):
    """Waits until retention has removed all that it owes."""


class Wait(OnPartition, frozen=True):
    """Lets time pass, and then asks for the partition's offsets."""

    duration_ms: BriefMs = 100

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"wait {self.duration_ms} ms"


class Idle(OnTopic, frozen=True):
    """Waits until the broker stops calling the store for the topic."""

    needs = (Control.GATE,)


class Trim(OnPartition, frozen=True):
    """Sends DeleteRecords. Without a position it sends -1, which stands for the high watermark."""

    before: Position | None
    needs = (Capability.DELETE_RECORDS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"trim to {self.before or 'the high watermark'}"


class Reconfigure(OnTopic, frozen=True):
    """Alters the topic's settings. The value `default` leaves one to the broker."""

    settings: dict[str, str]
    needs = (
        *(Capability.TIERING, Capability.COMPACTION, Capability.COPY_DISABLE),
        *(Capability.LOCAL_START, Capability.LAST_TIERED),
    )

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"set {_assignments(self.settings)}"

    def __post_init__(self) -> None:
        check_change(self.settings)


class AwaitSettings(OnTopic, frozen=True):
    """Waits until the topic's settings are in force. Its earlier limits then excuse nothing."""


class LimitSize(OnPartition, frozen=True):
    """Sets a limit to `delta` bytes more than the partition holds from the position on."""

    keeps: Position = Position(Anchor.FILLER)
    delta: Delta = 0
    setting: Literal["retention.bytes", "local.retention.bytes"] = "retention.bytes"
    needs = (Capability.SIZE_RETENTION,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"set {self.setting} to the size from {self.keeps} on, {self.delta:+} bytes"


class Recreate(OnTopic, frozen=True):
    """Deletes the topic and creates it again, with its first settings."""

    asks_meanwhile: bool = False  # sends the requests of `AskForMissing` for the deleted topic


class AskForMissing(OnTopic, frozen=True):
    """Sends Fetch, ListOffsets and DeleteRecords for a partition that the topic lacks."""


class ReconfigureBroker(_Step, frozen=True):
    """Alters the settings of every broker, until the scenario ends."""

    settings: dict[str, str]
    needs = (Control.BROKER_SETTINGS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"set the broker's {_assignments(self.settings)}"

    def __post_init__(self) -> None:
        check_broker(self.settings)


class Throttle(_Step, frozen=True):
    """Sets one of the broker's quotas, until the next `heal`."""

    work: Literal["uploads", "remote-reads", "cleaning"] = "uploads"
    bytes_per_second: Annotated[int, Meta(ge=1, le=2**40)] = 1000
    needs = (Control.BROKER_SETTINGS,)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"throttle {self.work} to {self.bytes_per_second} bytes a second"


class Commit(OnPartition, frozen=True):
    """Commits an offset for a consumer group."""

    at: Position = Position(Anchor.LOG_END)
    group: Number = 0

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"group {self.group} commits {self.at}"


class Resume(_Step, frozen=True):
    """Asks for the offsets of every group that has committed any."""


class DeleteGroup(_Step, frozen=True):
    """Deletes a consumer group, and its offsets with it."""

    group: Number = 0

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"delete group {self.group}"


class CleanInternalTopics(_Step, frozen=True):
    """Has the broker roll and clean its topics of group offsets and of transactions."""

    needs = (Control.BROKER_SETTINGS, Capability.COMPACTION)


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


class Fault(OnTopic, frozen=True):
    """Adds a fault to the topic's store calls, which lasts until it is healed."""

    operation: Operation
    action: Action = Action.FAIL
    phase: Phase = Phase.BEFORE
    delay_ms: Annotated[int, Meta(ge=0, le=150)] = 0  # 0 is half a round of the broker's timers
    # Otherwise a fault would stop the scenario's own writes and queries.
    needs = (Control.GATE, Capability.LOCAL_TIER, Capability.BACKGROUND_UPLOAD)

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        title = f"store fault: {self.action} {self.operation}, {self.phase}"
        return _with_details(title, {f"{self.delay_ms} ms": self.delay_ms})

    def __post_init__(self) -> None:
        # A plugin that shortens a write breaks its contract; no broker could tell.
        shortens = self.action in (Action.CUT_SHORT, Action.EMPTY)
        reads = self.operation in (Operation.READ_SEGMENT, Operation.READ_INDEX)
        if self.action is Action.PASS or (shortens and not reads):
            raise ValueError(f"a fault cannot {self.action} a {self.operation}")
        if self.delay_ms and (self.operation, self.action) != (Operation.READ_INDEX, Action.DELAY):
            raise ValueError("only a delay of read-index takes delay_ms")


class Heal(_Step, frozen=True):
    """Ends every store fault, and lifts every quota."""


class Read(OnPartition, frozen=True):
    """Scans to the end."""

    isolation: Level = "read_uncommitted"
    start: Position = Position()

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        return f"{self.isolation} scan from {self.start}"


class Fetch(OnPartition, frozen=True):
    """Sends one fetch, or `times` as many."""

    at: Position = Position()
    max_bytes: FetchBytes = 65536
    isolation: Level = "read_uncommitted"
    # In place of `max_bytes`: the size of this many batches from the position on, and `delta`.
    batches: Count = 0
    delta: Delta = 0
    max_wait_ms: Annotated[int, Meta(ge=0, le=500)] = 0  # 0 is an ordinary consumer's wait
    times: Times = 1

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        exact = f"{self.batches} batches {self.delta:+} bytes"
        limit = exact if self.batches else f"{self.max_bytes} bytes"
        details: dict[str, object] = {
            f"waiting {self.max_wait_ms} ms": self.max_wait_ms,
            f"{self.times} times": self.times > 1,
        }
        return _with_details(f"{self.isolation} fetch of {limit} at {self.at}", details)


class ReadAll(_Step, frozen=True):
    """Scans every partition with fetches that name them all, each in turn first.

    The partitions take their starts from `starts`, counting round.
    """

    starts: Annotated[tuple[Position, ...], Meta(min_length=1, max_length=8)] = (Position(),)
    max_bytes: Annotated[int, Meta(ge=1, lt=2**31)] = 2**20
    partition_max_bytes: Annotated[int, Meta(ge=1, lt=2**31)] = 65536
    isolation: Level = "read_uncommitted"

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        limits = f"{self.max_bytes} bytes a fetch and {self.partition_max_bytes} a partition"
        return f"{self.isolation} scan of all partitions from {_listed(self.starts)}, {limits}"


class ReadBothEnds(OnPartition, frozen=True):
    """Fetches at log start and at the last record in turn, as a replay beside a tailing reader."""


class ListOffsets(OnPartition, frozen=True):
    """`bounds` asks for -1 at both isolation levels, -2, -4, -5 and -6.

    `time` asks for `age_ms` before the start of the run, or before the time of the record at `of`.
    """

    query: Literal["bounds", "time", "max-timestamp"] = "bounds"
    age_ms: AgeMs = 0
    of: Position | None = None
    isolation: Level = "read_uncommitted"  # of a lookup by time
    timeout_ms: BriefMs = 0  # with one, a lookup is sent even while the store holds its reads
    is_old_client: bool = False  # `bounds` asks for log start in the oldest version on offer

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        time = f"the time {self.age_ms} ms before {self.of or 'the start'}"
        details: dict[str, object] = {
            self.isolation: self.isolation == "read_committed",
            f"within {self.timeout_ms} ms": self.timeout_ms,
            "as an old client": self.is_old_client,
        }
        return _with_details(f"look up {time if self.query == 'time' else self.query}", details)


class ProbeEpochs(OnPartition, frozen=True):
    """On a tiered log, fetches with wrong leader epochs and as a follower.

    It also asks for the leader epoch of log start.
    """

    at: Position = Position()


class Outage(_Step, frozen=True):
    """Takes one node away until it rejoins. A node that is away already rejoins first."""

    node: Rank = 0
    meanwhile: Batch = ()  # for the old leader, before the cluster has noticed; it may time out
    seals: bool = False  # fillers follow that batch, so that its segment is sealed

    def title(self) -> str:
        """Says what the step does, for the story of a scenario."""
        meanwhile = f", writing {_listed(self.meanwhile)} meanwhile" if self.meanwhile else ""
        title = f"{self.name}: {_RANKS[self.node]}{meanwhile}"
        return _with_details(title, {"and sealing": self.meanwhile and self.seals})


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
WriteStep = Write | WriteToLimit | Resend | Transact | EndAgain | Seal
ReadStep = Read | Fetch | ReadAll | ReadBothEnds | ListOffsets | ProbeEpochs | AskForMissing
GroupStep = Commit | Resume | DeleteGroup
ClientStep = WriteStep | ReadStep | GroupStep
WaitStep = Evict | Clean | Expire | Wait | Idle
TopicStep = WaitStep | Trim | Reconfigure | AwaitSettings | LimitSize | Recreate | Fault | Heal
BrokerStep = ReconfigureBroker | Throttle | CleanInternalTopics
OneNodeStep = Restart | Kill | PowerLoss
NodeStep = StopNode | KillNode | PauseNode | WipeNode | CutOffNode | Rejoin | Elect | Reassign
Step = ClientStep | TopicStep | BrokerStep | OneNodeStep | NodeStep


class TopicSetup(_Part, frozen=True):
    """How one of a scenario's topics is created."""

    settings: dict[str, str] = {}
    partitions: Partitions = 1

    def __post_init__(self) -> None:
        check_new_topic(self.settings)


class Scenario(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Steps on one or more topics. `settings` and `partitions` are those of the first.

    On three nodes there is one partition, which begins with a replica on each node.
    """

    format: int = FORMAT
    seed: Annotated[int, Meta(ge=0, lt=2**53)] = 0  # for the order and timing of work on `sim`
    nodes: Literal[1, 3] = 1
    settings: dict[str, str] = {}
    partitions: Partitions = 1
    other_topics: Annotated[tuple[TopicSetup, ...], Meta(max_length=7)] = ()
    # Of every topic. By default its segments are the smallest that the broker takes.
    segment_bytes: Annotated[int, Meta(ge=4096, le=1_000_000)] | None = None
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)]

    @property
    def topics(self) -> tuple[TopicSetup, ...]:
        """All of its topics, in the order of their numbers."""
        return TopicSetup(self.settings, self.partitions), *self.other_topics

    @property
    def partition_count(self) -> int:
        """How many partitions its topics have together."""
        return self.partitions + sum(topic.partitions for topic in self.other_topics)

    def __post_init__(self) -> None:
        topics = self.topics
        if self.nodes > 1 and self.partition_count > 1:
            raise ValueError('with "nodes": 3 a scenario has one topic with one partition')
        for step in self.steps:
            if self.nodes == 1 and isinstance(step, NodeStep):
                raise ValueError(f'{step.name} needs "nodes": 3')
            if self.nodes > 1 and isinstance(step, OneNodeStep):
                raise ValueError(
                    f"{step.name} is for one node; with several, use stop-node or kill-node"
                )
        loses_power = any(isinstance(step, PowerLoss) for step in self.steps)
        if loses_power and not all("flush.messages" in topic.settings for topic in topics):
            raise ValueError(
                "power-loss needs the setting flush.messages=1, or any write may be lost"
            )
        records, size_bytes = volume_of(self.steps)
        if records > MAX_RECORDS or size_bytes > MAX_BYTES:
            raise ValueError(
                f"the steps write {records} records of {size_bytes} bytes, "
                f"and the limits are {MAX_RECORDS} and {MAX_BYTES}"
            )


def puts_of(step: Step) -> tuple[Put, ...]:
    """The records of the batch that the step writes, if it states any."""
    if isinstance(step, Outage):
        return step.meanwhile
    return step.records if isinstance(step, Write | Transact) else ()


def volume_of(taken: Iterable[Step]) -> tuple[int, int]:
    """How many records the steps write, and roughly how many bytes. Fillers do not count."""
    written = [(put, getattr(step, "times", 1)) for step in taken for put in puts_of(step)]
    return (
        sum(put.count * times for put, times in written),
        sum(put.stated_bytes * times for put, times in written),
    )
