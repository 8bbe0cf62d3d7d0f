"""What taps tell the gate, and what checks ask of it."""

from enum import StrEnum

import msgspec


class Operation(StrEnum):
    """What a broker asks of its storage plugin."""

    COPY = "copy"
    READ_SEGMENT = "read-segment"
    READ_INDEX = "read-index"
    DELETE = "delete"


class Phase(StrEnum):
    """The moment within an operation at which a fault strikes."""

    BEFORE = "before"
    PART_WAY = "part-way"  # some of the objects are written or deleted, or some bytes are read
    AFTER = "after"  # the store has done the work, and the broker does not know yet


class Action(StrEnum):
    PASS = "pass"
    FAIL = "fail"  # in the phase AFTER: apply, and then report failure
    DELAY = "delay"
    HOLD = "hold"  # until the rule is healed
    CUT_SHORT = "cut-short"  # a read ends half-way, with no error
    EMPTY = "empty"  # a read returns nothing, with no error
    UNREADABLE = "unreadable"  # a read gives a stream that fails before its first byte
    NOT_FOUND = "not-found"  # the store has lost the object, and the plugin says so
    ERROR = "error"  # a java.lang.Error, or what else a broker does not expect from a plugin


class S3Action(StrEnum):
    """What the store's proxy does to a request, below the plugin, in each cloud's own words."""

    PASS = "pass"
    UNAVAILABLE = "503"
    THROTTLED = "throttling"  # S3's 503 SlowDown, Azure's 500 OperationTimedOut, or GCS's 429
    FORBIDDEN = "403"
    RESET = "a connection reset"
    CUT_BODY = "a cut body"  # the request's if it has one, and otherwise the reply's
    FAIL_ONE_KEY = (
        "a failed key"  # the log, or else the first, is not deleted; a batch still gets a 200
    )


class StoreCall(msgspec.Struct, frozen=True):
    """One phase of one operation on one segment. IDs are in Kafka's text form."""

    operation: Operation
    phase: Phase
    topic_id: str
    partition: int
    segment_id: str
    start_offset: int
    end_offset: int  # inclusive; -1 from the S3 proxy, since no key holds it
    index_type: str = ""  # which index is read, as Kafka's IndexType names it


class StreamChange(StrEnum):
    OPENED = "opened"  # the broker has been handed it
    FAILED = "failed"  # a read of it has met an injected fault
    CLOSED = "closed"


class StreamEvent(msgspec.Struct, frozen=True):
    """What became of a stream that a plugin returned. No rule applies to it."""

    change: StreamChange
    stream_id: str
    operation: Operation
    topic_id: str


class Rule(msgspec.Struct, frozen=True):
    """Lasts until healed, so it means the same to every tap, however often that one retries."""

    action: Action
    operation: Operation
    topic_id: str | None  # None: every topic
    phase: Phase = Phase.BEFORE
    from_offset: int = 0  # spares the segments that start below this
    delay_ms: int = 0
    s3_action: S3Action | None = None  # makes it a rule for the S3 proxy, and for no other tap
    index_type: str | None = None  # spares the reads of every other index

    def matches(self, call: StoreCall) -> bool:
        return (
            (call.operation, call.phase) == (self.operation, self.phase)
            and self.topic_id in (None, call.topic_id)
            and self.index_type in (None, call.index_type)
            and call.start_offset >= self.from_offset
        )


class JournalEntry(msgspec.Struct, frozen=True):
    call: StoreCall
    action: Action
    rule_id: int | None = None
    delay_ms: int = 0
