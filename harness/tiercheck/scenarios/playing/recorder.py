"""Makes a scenario's requests, through crashes and retriable errors, and keeps its history."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import sha256
from typing import Any, Protocol, TypeVar

from tiercheck.history.events import (
    Awaited,
    Created,
    Event,
    Goal,
    LeftUnanswered,
    StayedDown,
    Stop,
    Stopped,
)
from tiercheck.history.model import LogModel
from tiercheck.kafka.admin import Admin
from tiercheck.kafka.cluster_handle import Sealing
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.session import Session, TopicPartition
from tiercheck.kafka.transport import Address, NoReply, expiry_as_stall
from tiercheck.outcomes import Inconclusive, PossibleBreach
from tiercheck.scenarios.playing.testbed import FailedRecovery, StoreProof, Testbed
from tiercheck.waiting.waits import Expired, Waits
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode
from tiercheck.wire.records import Record


class _Answered(Protocol):
    @property
    def error(self) -> int: ...


Reply = TypeVar("Reply", bound=_Answered)
E = TypeVar("E", bound=Event)
T = TypeVar("T")

PASSING_ERRORS = RETRIABLE_ERRORS | {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.NOT_ENOUGH_REPLICAS,  # Kafka's answer to a write while the coordinator loads
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
}
# A client gets over one lost connection, so it takes a second to blame the broker.
_MOST_UNANSWERED = 2
_LONGEST_KEPT_VALUE_BYTES = 8192


def abridged(records: Iterable[Record]) -> list[Record]:
    """The records for a history, with a digest in place of each value as large as a filler."""
    return [
        record._replace(value=b"sha256:" + sha256(record.value).hexdigest().encode())
        if record.value and len(record.value) > _LONGEST_KEPT_VALUE_BYTES
        else record
        for record in records
    ]


class Recorder:
    """A scenario's one client, with its history and the model of its log so far."""

    def __init__(self, testbed: Testbed, sealing: Sealing, *, follows_kafka: bool) -> None:
        self.testbed = testbed
        self.sealing = sealing
        self.follows_kafka = follows_kafka
        self.store_proof: StoreProof | None = None  # of the topic that exists now
        self.deadlines = testbed.handle.dialect.deadlines
        self.partition = TopicPartition(testbed.topic, 0)
        self.session = Session.of(testbed.handle, testbed.transport)
        self.admin = Admin(self.session, self.deadlines.request_s, testbed.handle.dialect)
        self.probe = Probe(self.session, self.deadlines.request_s, testbed.handle.dialect.quirks)
        self.wait = Waits(testbed.clock, self.deadlines)
        self.nodes: Nodes | None = None
        if testbed.act_on is not None:
            self.nodes = Nodes(testbed.handle, self.session, self.wait, testbed.act_on)
        self.now_ms = testbed.clock.now_ms
        self.began_ms = self.now_ms()
        self.events: list[Event] = []
        self.step = 0
        self.before_each_event: Callable[[], None] = lambda: None
        # The runner consults the checkers' model to know what it can wait for.
        self.log = LogModel(Created("", {}, 0))
        self._missed_goals: set[Goal] = set()
        self._unanswered: Counter[str] = Counter()  # by request

    def record(self, kind: Callable[..., E], start_ms: int, /, **fields: Any) -> E:
        """Adds an event that ends now, after those that the store saw while it lasted."""
        end_ms = self.now_ms()
        self.before_each_event()
        return self._add(kind, start_ms=start_ms, end_ms=end_ms, **fields)

    def append(self, kind: Callable[..., Event], /, **fields: Any) -> None:
        """Adds an event that happened at some time since the one before it."""
        self._add(kind, start_ms=self.log.now_ms, end_ms=self.log.now_ms, **fields)

    def _add(self, kind: Callable[..., E], /, **fields: Any) -> E:
        topic, partition = self.partition
        event = kind(topic=topic, partition=partition, step=self.step, **fields)
        self.events.append(event)
        if isinstance(event, Created):
            self.log = LogModel(event, self.log)
            self._missed_goals.clear()
        self.log.prepare(event)
        self.log.apply(event)
        return event

    @property
    def present(self) -> list[Address]:
        """The nodes that are not away."""
        return self.nodes.present if self.nodes else self.session.informed_nodes()

    def recover(self, *, hasten: bool = False) -> bool:
        """Starts the broker again if it went down, and records that. Tells whether it did."""
        start_ms = self.now_ms()
        try:
            how = self.testbed.power.recover(hasten=hasten) if self.testbed.power else None
        except FailedRecovery as failure:
            self.record(StayedDown, start_ms, how=failure.how, cause=failure.cause)
            raise
        if how:
            self.note_restart(start_ms, how)
        return bool(how)

    def note_restart(self, start_ms: int | None = None, how: Stop = Stop.RESTART) -> None:
        """Records that the broker was down, by default since the last event."""
        self.session.reset()
        self.record(Stopped, self.log.now_ms if start_ms is None else start_ms, how=how)

    def once(self, request: Callable[[], T]) -> T | None:
        """None if no reply came. The broker is then up again, if it was down."""
        try:
            return request()
        except NoReply as no_reply:
            if not self.recover() and no_reply.violation and not self._is_disturbed():
                self._unanswered[asked := no_reply.violation.expected] += 1
                if self._unanswered[asked] >= _MOST_UNANSWERED:
                    raise
            return None

    def persist(self, api: str, request: Callable[[], Reply]) -> Reply:
        """For a request that is safe to repeat. Gives the first answer that a client would keep."""
        with expiry_as_stall(api):
            reply = self.wait.poll(
                f"the broker answers {api}",
                lambda: self.once(request),
                lambda reply: reply is not None and reply.error not in PASSING_ERRORS,
            )
        assert reply is not None
        return reply

    def note_breach(self, ending: PossibleBreach) -> bool:
        """Records the unanswered request that ended the scenario, unless a step explains it."""
        found = ending.violation
        may_be_recovering = isinstance(ending, Inconclusive) and bool(self.log.chaos.stops)
        if found is None or not self.events or may_be_recovering or self._is_disturbed():
            return False
        said = {"expected": found.expected, "observed": found.observed, "fields": found.fields}
        self.record(partial(LeftUnanswered, found.kind), self.log.now_ms, **said)
        return True

    def _is_disturbed(self) -> bool:
        return bool(self.log.chaos.faults or self.log.chaos.were_away)

    def has_missed(self, goal: Goal) -> bool:
        """Whether a wait for this goal has expired on the topic that exists now."""
        return goal in self._missed_goals

    def await_goal(
        self,
        goal: Goal,
        offset: int,
        observe: Callable[[], T],
        accept: Callable[[T], object] = bool,
        *,
        within_s: float | None = None,
    ) -> bool:
        """Whether it was reached. One that was missed is not waited for again on the same topic."""
        if self.has_missed(goal):
            return False
        start_ms, condition = self.now_ms(), f"{goal} {offset}"
        try:
            self.wait.poll(condition, observe, accept, within_s=within_s)
        except Expired as expired:
            if expired.starved or expired.condition != condition:
                raise
            self._missed_goals.add(goal)
            observed = str(expired.last)
            self.record(
                Awaited, start_ms, goal=goal, offset=offset, reached=False, observed=observed
            )
            return False
        self.record(Awaited, start_ms, goal=goal, offset=offset, reached=True)
        return True

    def linger(self) -> None:
        """Gives background work that should not happen the time in which it would."""
        self.testbed.clock.pause(self.deadlines.round_s)
