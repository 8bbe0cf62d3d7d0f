"""Records what a scenario does to one partition, and what it waits for there."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any, TypeVar

from tiercheck.history.events import Awaited, Event, Goal
from tiercheck.history.model import LogModel
from tiercheck.kafka.cluster_handle import Sealing
from tiercheck.kafka.session import TopicPartition
from tiercheck.scenarios.playing.client import PASSING_ERRORS as PASSING_ERRORS
from tiercheck.scenarios.playing.client import ScenarioClient
from tiercheck.scenarios.playing.testbed import StoreProof
from tiercheck.waiting.waits import Expired
from tiercheck.wire.records import Record

E = TypeVar("E", bound=Event)
T = TypeVar("T")

_LONGEST_KEPT_VALUE_BYTES = 8192


def abridged(records: Iterable[Record]) -> list[Record]:
    """The records for a history, with a digest in place of each value as large as a filler."""
    return [
        record
        if (value := abridged_value(record.value)) is record.value
        else record._replace(value=value)
        for record in records
    ]


def abridged_value(value: bytes | None) -> bytes | None:
    """The value itself, or its digest if it is as large as a filler."""
    if value is None or len(value) <= _LONGEST_KEPT_VALUE_BYTES:
        return value
    return b"sha256:" + sha256(value).hexdigest().encode()


class Recorder:
    """One partition's view of the scenario's client, with the model of its log so far."""

    def __init__(self, client: ScenarioClient, partition: TopicPartition, sealing: Sealing) -> None:
        self.client = client
        self.partition = partition
        self.sealing = sealing
        self.store_proof: StoreProof | None = None  # of the topic that exists now
        self.testbed, self.follows_kafka = client.testbed, client.follows_kafka
        self.probe, self.wait, self.deadlines = client.probe, client.wait, client.deadlines
        self.now_ms, self.linger = client.now_ms, client.linger
        self.once, self.persist = client.once, client.persist
        self._missed_goals: set[tuple[str, Goal]] = set()  # with the topic's ID

    @property
    def log(self) -> LogModel:
        """The model of the log that exists now."""
        return self.client.logs[self.partition]

    def record(self, kind: Callable[..., E], start_ms: int, /, **fields: Any) -> E:
        """Adds an event that ends now, after those that the store saw while it lasted."""
        return self.client.record(kind, start_ms, self.partition, **fields)

    def append(self, kind: Callable[..., Event], /, **fields: Any) -> None:
        """Adds an event that happened at some time since the one before it."""
        at_ms = self.client.last_event_ms
        self.client.add(kind, self.partition, start_ms=at_ms, end_ms=at_ms, **fields)

    def has_missed(self, goal: Goal) -> bool:
        """Whether a wait for this goal has expired on the topic that exists now."""
        return (self.log.topic_id, goal) in self._missed_goals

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
            self.wait.poll(condition, observe, accept, within_s=self.client.patience_s(within_s))
        except Expired as expired:
            if expired.starved or expired.condition != condition:
                raise
            # A wait that looks only at the store does not notice a planned stop.
            if self.client.recover():
                return self.await_goal(goal, offset, observe, accept, within_s=within_s)
            self.note_missed(goal, offset, start_ms, str(expired.last))
            return False
        self.record(Awaited, start_ms, goal=goal, offset=offset, reached=True)
        return True

    def note_missed(self, goal: Goal, offset: int, start_ms: int, observed: str) -> None:
        """Records that a goal was not reached in time."""
        self._missed_goals.add((self.log.topic_id, goal))
        self.record(Awaited, start_ms, goal=goal, offset=offset, reached=False, observed=observed)
