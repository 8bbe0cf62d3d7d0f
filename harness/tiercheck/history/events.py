"""What clients asked of a cluster and what it answered, in the order in which that ended."""

from enum import StrEnum
from typing import NamedTuple

import msgspec

from tiercheck.faults.rules import Action, Operation
from tiercheck.outcomes import FieldValue
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

FORMAT = 3  # format 2 lacks `FaultFired`, and its events name no client, topic or partition


class RequestOutcome(StrEnum):
    """Whether a request took effect."""

    OK = "ok"
    REFUSED = "refused"
    UNKNOWN = "unknown"  # no answer: it may have taken effect, or may yet


class Stop(StrEnum):
    """How a broker went down."""

    RESTART = "restart"
    KILL = "kill"
    POWER_LOSS = "power-loss"


class Goal(StrEnum):
    """Something that a broker owes, and that a client waits for."""

    READ = "a fetch returns data at offset"
    UPLOAD = "everything is uploaded below offset"
    EVICTION = "local start reaches"
    EXPIRY = "log start reaches"
    CLEANING = "the cleaner passes offset"
    IDLE_CLEANING = "with nothing more written, the cleaner passes offset"
    OBJECT_EXPIRY = "no stored segment starts below offset"
    SINGLE_COPY = "the store holds no segment twice"
    DELETION = "DeleteTopics is answered"
    METADATA = "the broker applies a change of topics or settings"
    IN_SYNC = "every replica is in sync"
    HIGH_WATERMARK = "the leader's high watermark reaches"
    STABILITY = "the last stable offset reaches"
    COLD_READ = "a read is proved to come from the store at offset"  # no broker owes this
    LOOKUP = "a lookup by time is answered"
    READ_SEVERAL = "a fetch of several partitions returns data for the one that waits at offset"
    TAIL_READ = "beside a replay, a fetch returns data at offset"
    TIMELY_FETCH = "a fetch that waits for the store is answered when its wait is up"
    TIMELY_LOOKUP = "a lookup that waits for the store is answered when its timeout is up"
    EXACT_EXPIRY = "by the exact size limit, log start reaches"
    GROUP_OFFSETS = "the coordinator answers for a group"
    IDLENESS = "the broker stops calling the store"
    CLOSED_STREAMS = "every stream from the store is closed"


class Misstep(StrEnum):
    """A request that a broker has to refuse."""

    STALE_EPOCH = "a fetch with an outdated leader epoch"
    UNKNOWN_EPOCH = "a fetch with an unknown leader epoch"
    REMOTE_FOLLOWER_FETCH = "a follower's fetch of a remote offset"
    LATE_END = "an EndTxn from before the epoch was raised"
    CONTRARY_END = "an EndTxn that contradicts the one before"


class _Event(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="event", gc=False):
    client: int = 0  # each client makes one request at a time
    topic: str = ""
    partition: int = 0
    step: int = 0  # counted from 1; 0 for the opening and the closing of a run
    start_ms: int = 0
    end_ms: int = 0


class Created(_Event, frozen=True):
    """Begins a partition's log, in place of any that a deleted topic of its name had."""

    topic_id: str
    settings: dict[str, str]
    segment_bytes: int  # 0 for a broker without segments
    may_compact_tiered: bool = False  # the broker accepts compaction on a tiered topic
    nodes: int = 1
    leader: int = 1
    # The broker claims Kafka's design and shows it: dense offsets, batches that stay as they were
    # written, and segments that roll, are uploaded, cleaned and expired as Kafka's are.
    follows_kafka: bool = True
    # Its clients are libraries, which batch as they see fit and have several requests under way.
    # Only the times then tell which of two events came first.
    is_concurrent: bool = False


class Altered(_Event, frozen=True):
    """A client asked to change a topic's settings."""

    settings: dict[str, str]
    error: int = 0


class SettingsApplied(_Event, frozen=True):
    """The topic's settings are in force, and no work that began under earlier ones goes on."""


class BrokerAltered(_Event, frozen=True):
    """A client asked to change the settings of every broker. None removes one."""

    settings: dict[str, str | None]
    error: int = 0


class InternalTopicsCleaned(_Event, frozen=True):
    """The broker has had the time and the settings to clean its own compacted topics."""


class Untiered(_Event, frozen=True):
    """The broker has applied the change that turned tiering off."""

    segment_ids: list[str]  # of those that had an object in the store by then


class Wrote(_Event, frozen=True):
    """A producer sent one batch."""

    records: list[Record]  # one batch; its offsets are the broker's only if the outcome is OK
    outcome: RequestOutcome = RequestOutcome.OK
    error: int = 0
    size_bytes: int = 0
    crc: int | None = None
    transaction: int | None = None
    idempotent: bool = False  # and not transactional
    seals: bool = False  # a filler, which in Kafka's design has a segment to itself
    may_be_restamped: bool = False  # with LogAppendTime, so only an answer tells the records' time
    follows_offset: int | None = None  # of its producer's last batch here, if it was refused


class Resent(_Event, frozen=True):
    """An idempotent producer sent its last batch again."""

    original_offset: int
    error: int
    offset: int


class ProducerRefused(_Event, frozen=True):
    """The broker refused a valid request of a transactional producer that nobody had fenced."""

    request: str
    error: int


class Misstepped(_Event, frozen=True):
    """A client sent a request that the broker has to refuse."""

    request: Misstep
    error: int


class Ended(_Event, frozen=True):
    """A transaction's end. It is UNKNOWN from the first request on, and OK once it shows."""

    transaction: int
    commit: bool
    outcome: RequestOutcome = RequestOutcome.OK
    marker_offset: int | None = None  # known only in Kafka's design


class Trimmed(_Event, frozen=True):
    """A client sent DeleteRecords."""

    offset: int
    error: int = 0
    low_watermark: int = -1
    log_end: int | None = None  # as a later ListOffsets gave it, where offsets need not be dense


class Span(NamedTuple):
    """The header of one fetched batch."""

    first_offset: int
    last_offset: int
    size_bytes: int = 0
    crc: int | None = None
    leader_epoch: int = 0
    horizon_ms: int | None = None
    is_marker: bool = False


class Fetched(_Event, frozen=True):
    """A consumer sent one fetch."""

    offset: int
    records: list[Record] = []  # as a consumer would deliver them
    batches: list[Span] = []
    isolation: Isolation = Isolation.READ_UNCOMMITTED
    error: int = 0
    max_bytes: int = 2**31 - 1
    size_bytes: int = 0
    log_start: int | None = None  # after OFFSET_OUT_OF_RANGE: as a later ListOffsets gave it
    last_stable_offset: int | None = None
    log_end: int | None = None
    damage: str | None = None  # why the reply could not be decoded
    # A client library delivered the records. It shows no batches, and may have fetched them at any
    # time since the event's start.
    is_buffered: bool = False
    is_disturbed: bool = False  # the broker stopped meanwhile, or the leader may have changed
    partitions: int = 1  # that the request named
    max_wait_ms: int | None = None  # if it was shorter than an ordinary consumer's

    @property
    def next_offset(self) -> int:
        """Where a consumer would fetch next."""
        if self.is_buffered and self.records:
            return self.records[-1].offset + 1
        return max((span.last_offset + 1 for span in self.batches), default=self.offset)

    def may_begin_after(self, offset: int) -> bool:
        """Whether a reply may have skipped ahead past this offset."""
        return self.is_buffered or offset < self.batches[0].first_offset


class FetchedSeveral(_Event, frozen=True):
    """The whole of a reply for several partitions, each of which has a `Fetched` of its own."""

    max_bytes: int
    size_bytes: int
    oversized_bytes: int = 0  # of its first batch, if that alone is over one of the limits


class Committed(_Event, frozen=True):
    """A member of a group committed an offset. The deletion of the group commits -1."""

    group: str
    offset: int
    outcome: RequestOutcome = RequestOutcome.OK


class Resumed(_Event, frozen=True):
    """A member of a group was given the partition, and was told the group's offset."""

    group: str
    offset: int  # -1 for none


class LookedUp(_Event, frozen=True):
    """A client asked ListOffsets for a record by its time."""

    query: int  # a timestamp, or -3 for the greatest one
    offset: int
    timestamp_ms: int = -1
    error: int = 0
    isolation: Isolation = Isolation.READ_UNCOMMITTED


class EpochStated(_Event, frozen=True):
    """ListOffsets gave this leader epoch with this offset."""

    offset: int
    epoch: int


class Bounds(_Event, frozen=True):
    """A log's offsets, asked for in this order. None means that one is not to be had."""

    local_start: int | None = None
    pending_upload: int | None = None
    last_tiered: int | None = None
    highest_upload_begun: int | None = None  # these three come from the gate's journal
    highest_upload_finished: int | None = None
    highest_delete_begun: int | None = None  # -1 also if an upload may have been abandoned
    log_start: int | None = None
    last_stable_offset: int | None = None
    log_end: int | None = None
    repeated_uploads: int = 0  # finished ones that begin where an earlier one does, by the journal
    is_old_client: bool = False  # log start was asked for in the oldest version on offer


class ProvedRemote(_Event, frozen=True):
    """The target's own proof has shown that a read of this offset is served from the store."""

    offset: int


class Faulted(_Event, frozen=True):
    """A fault now applies to the store calls of a topic."""

    operation: Operation
    action: Action


class FaultFired(_Event, frozen=True):
    """The broker met this fault since the last event, up to the end of the next."""

    operation: Operation
    times: int = 1


class Healed(_Event, frozen=True):
    """Every store fault of a topic has ended."""


class Stopped(_Event, frozen=True):
    """The broker went down, and is up again."""

    how: Stop


class StayedDown(_Event, frozen=True):
    """The broker went down, and refused to start on what it had left. Nothing follows."""

    how: Stop
    cause: str


class LeftUnanswered(_Event, frozen=True):
    """A live broker gave no usable answer to a valid request, and no fault explains that."""

    kind: str  # of the anomaly
    expected: str
    observed: str
    fields: dict[str, FieldValue] = {}


class NodeLeft(_Event, frozen=True):
    """A node was taken away, and the others have yet to notice."""

    node: int
    how: str  # the step's name


class NodeReturned(_Event, frozen=True):
    """A node is registered again, and may have yet to catch up."""

    node: int


class Placed(_Event, frozen=True):
    """The nodes that are present agree on these replicas. Every election was a clean one."""

    leader: int
    replicas: list[int]


class Awaited(_Event, frozen=True):
    """A client waited for a goal, until it was reached or the deadline passed."""

    goal: Goal
    offset: int
    reached: bool
    observed: str = ""


class Deleted(_Event, frozen=True):
    """A client is about to delete a topic."""

    uploads_settled: bool = True  # none was in flight or due


class Leftovers(_Event, frozen=True):
    """A deleted topic's objects, once there were none or the wait had expired."""

    topic_id: str
    objects: int
    objects_by_segment_id: dict[str, int] = {}  # an object's name may fit no segment
    had_objects: bool = True  # some were seen in the store before the topic was deleted


# What an event bears on: its own partition, all partitions of its topic, or all of the cluster.
RecordEvent = Wrote | Resent | Ended | Trimmed | Fetched | LookedUp
StateEvent = Created | Bounds | ProvedRemote | Placed | Awaited | Leftovers | StayedDown
GroupEvent = Committed | Resumed
AnswerEvent = FetchedSeveral | EpochStated | Misstepped | ProducerRefused | LeftUnanswered
PartitionEvent = RecordEvent | StateEvent | GroupEvent | AnswerEvent
TopicEvent = Altered | SettingsApplied | Untiered | Deleted | Faulted | FaultFired | Healed
ClusterEvent = Stopped | NodeLeft | NodeReturned | BrokerAltered | InternalTopicsCleaned
Event = PartitionEvent | TopicEvent | ClusterEvent
# Another client may see the effect of these before their own client has its answer.
Change = Wrote | Trimmed | Altered | Committed


class History(msgspec.Struct, frozen=True):
    """Everything that one run recorded."""

    events: list[Event]
    format: int = FORMAT

    def by_step(self) -> dict[int, list[Event]]:
        """What is worth telling of each step of a scenario, after the topics' first creation."""
        steps: dict[int, list[Event]] = {}
        for event in self.events[1:]:
            if not isinstance(event, FaultFired) and (steps or not _opens_a_run(event)):
                steps.setdefault(event.step, []).append(event)
        return steps


def _opens_a_run(event: Event) -> bool:
    return isinstance(event, Created) and event.step == 0
