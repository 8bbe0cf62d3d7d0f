"""A scenario's one client. It gets through crashes and retriable errors, and keeps the history."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from tiercheck.history.events import (
    ClusterEvent,
    Created,
    Event,
    LeftUnanswered,
    StayedDown,
    Stop,
    Stopped,
    TopicEvent,
    Wrote,
)
from tiercheck.history.model import LogModel
from tiercheck.kafka.admin import Admin
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.session import Session, TopicPartition
from tiercheck.kafka.transport import Address, NoReply, expiry_as_stall
from tiercheck.outcomes import Inconclusive, PossibleBreach
from tiercheck.scenarios.playing.testbed import FailedRecovery, Testbed
from tiercheck.waiting.waits import Waits
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode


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
_WRITES_PER_DEADLINE = 100


class ScenarioClient:
    """The connection and the history that all of a scenario's partitions share."""

    def __init__(self, testbed: Testbed, *, follows_kafka: bool) -> None:
        dialect = testbed.handle.dialect
        self.testbed = testbed
        self.follows_kafka = follows_kafka
        self.deadlines = dialect.deadlines
        self.session = Session.of(testbed.handle, testbed.transport)
        self.admin = Admin(self.session, self.deadlines.request_s, dialect)
        self.probe = Probe(self.session, self.deadlines.request_s, dialect.quirks)
        self.wait = Waits(testbed.clock, self.deadlines)
        self.nodes: Nodes | None = None
        if testbed.act_on is not None:
            self.nodes = Nodes(testbed.handle, self.session, self.wait, testbed.act_on)
        self.now_ms = testbed.clock.now_ms
        self.began_ms = self.now_ms()
        self.events: list[Event] = []
        self.step = 0
        self.before_each_event: list[Callable[[], None]] = []
        # The runner consults the checkers' models to know what it can wait for.
        self.logs: dict[TopicPartition, LogModel] = {}
        self._first = TopicPartition(testbed.topic, 0)  # which an event of the cluster names
        self._writes = 0
        self._unanswered: Counter[str] = Counter()  # by request

    @property
    def last_event_ms(self) -> int:
        """When the last event ended."""
        return self.events[-1].end_ms if self.events else self.began_ms

    @property
    def first_log(self) -> LogModel:
        """The model of the first partition, which like any other knows the broker's settings."""
        return self.logs[self._first]

    @property
    def present(self) -> list[Address]:
        """The nodes that are not away."""
        return self.nodes.present if self.nodes else self.session.informed_nodes()

    def patience_s(self, usual_s: float | None = None) -> float:
        """The deadline for background work. Each write may have left a segment to work through."""
        usual_s = self.deadlines.background_s if usual_s is None else usual_s
        return usual_s * (1 + self._writes // _WRITES_PER_DEADLINE)

    def record(
        self,
        kind: Callable[..., E],
        start_ms: int,
        /,
        on: TopicPartition | None = None,
        **fields: Any,
    ) -> E:
        """Adds an event that ends now, after those that the store saw while it lasted."""
        end_ms = self.now_ms()
        for catch_up in self.before_each_event:
            catch_up()
        return self.add(kind, on or self._first, start_ms=start_ms, end_ms=end_ms, **fields)

    def add(self, kind: Callable[..., E], on: TopicPartition, /, **fields: Any) -> E:
        """Adds an event as it is, and tells each model that it bears on."""
        event = kind(topic=on.topic, partition=on.partition, step=self.step, **fields)
        self.events.append(event)
        self._writes += isinstance(event, Wrote)
        if isinstance(event, Created):
            self.logs[on] = LogModel(event, self.logs.get(on))
        is_of_topic, is_of_all = isinstance(event, TopicEvent), isinstance(event, ClusterEvent)
        for name, log in self.logs.items():
            if name == on or is_of_all or (is_of_topic and name.topic == on.topic):
                log.prepare(event)
                log.apply(event)
        return event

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
        self.record(Stopped, self.last_event_ms if start_ms is None else start_ms, how=how)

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
        has_stopped = any(log.chaos.stops for log in self.logs.values())
        may_be_recovering = isinstance(ending, Inconclusive) and has_stopped
        if found is None or not self.events or may_be_recovering or self._is_disturbed():
            return False
        said = {"expected": found.expected, "observed": found.observed, "fields": found.fields}
        self.record(partial(LeftUnanswered, found.kind), self.last_event_ms, None, **said)
        return True

    def linger(self) -> None:
        """Gives background work that should not happen the time in which it would."""
        self.testbed.clock.pause(self.deadlines.round_s)

    def _is_disturbed(self) -> bool:
        return any(log.chaos.faults or log.chaos.were_away for log in self.logs.values())
