"""A check's store faults. Whatever it leaves in force is healed when it ends."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tiercheck.checks.context import Context
from tiercheck.checks.log import Topic
from tiercheck.faults.rules import Action, Operation, Phase, Rule, StoreCall, StreamChange
from tiercheck.kafka.cluster_handle import Control
from tiercheck.kafka.side_request import SideClient, SideRequest
from tiercheck.waiting.fault import InjectedFault

T = TypeVar("T")


class Streams(NamedTuple):
    """How many streams the plugin has handed to the broker, and what became of them."""

    opened: int
    failed: int
    unclosed: int


class GateFault(InjectedFault):
    """A fault that is a rule of the gate."""

    def __init__(self, rule: Rule, context: Context) -> None:
        self._rule = rule
        self._context = context
        self._rule_id = context.gate.add(rule)
        super().__init__(context.wait.faults)

    def has_fired(self) -> bool:
        """Whether anything has met the fault."""
        return bool(self._context.gate.hits(self._rule_id))

    def heal(self) -> None:
        """Ends the fault, and releases what it holds."""
        self._context.gate.heal(self._rule_id)


class StoreFault(GateFault):
    """A fault on the broker's calls to its plugin."""

    def __str__(self) -> str:
        return f"{self._rule.action} {self._rule.operation}"

    def hits(self) -> list[StoreCall]:
        """The broker's calls that have met the fault so far."""
        return self._context.gate.hits(self._rule_id)

    def wait_until_hit(self, times: int = 1) -> list[StoreCall]:
        """Waits until this many calls have met the fault, records that as a witness, and returns
        them.
        """
        return self._context.wait.until(
            f"the fault fired ({self})", self.hits, lambda hits: len(hits) >= times
        )


class StoreFaults:
    """`cluster.faults`: faults on the broker's calls to its storage plugin.

    A topic of None means every topic, and needs `@exclusive`. `from_offset` spares the segments
    below that offset.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._faults: list[StoreFault] = []
        self._side_requests: list[SideRequest[Any]] = []

    def hold(
        self,
        operation: Operation,
        topic: Topic | None,
        *,
        phase: Phase = Phase.BEFORE,
        from_offset: int = 0,
    ) -> StoreFault:
        """Gives the call no answer until the fault is healed."""
        if operation is Operation.DELETE:
            # Kafka applies no metadata change while it waits for a deleted topic's objects.
            self._context.require_exclusive("hold a delete")
        return self._add(Rule(Action.HOLD, operation, _id(topic), phase, from_offset))

    def delay(self, operation: Operation, topic: Topic | None, delay_ms: int) -> StoreFault:
        """Makes the call wait for `delay_ms` before it goes on.

        In the S3 proxy, `READ_INDEX` on every topic stands for each listing, and for each read
        that is not of a check's batches.
        """
        if operation is Operation.DELETE:
            self._context.require_exclusive("delay a delete")
        return self._add(Rule(Action.DELAY, operation, _id(topic), delay_ms=delay_ms))

    def fail(
        self,
        operation: Operation,
        topic: Topic | None,
        *,
        phase: Phase = Phase.BEFORE,
        from_offset: int = 0,
    ) -> StoreFault:
        """Makes the call throw a storage exception. In the phase `AFTER` its work is done first."""
        return self._add(Rule(Action.FAIL, operation, _id(topic), phase, from_offset))

    def throw_error(self, operation: Operation, topic: Topic | None) -> StoreFault:
        """Makes the call throw what its interface does not declare, such as a java.lang.Error."""
        return self._add(Rule(Action.ERROR, operation, _id(topic)))

    def cut_short(self, read: Operation, topic: Topic | None) -> StoreFault:
        """Ends the read half-way, with no error."""
        return self._add(Rule(Action.CUT_SHORT, read, _id(topic)))

    def return_nothing(self, read: Operation, topic: Topic | None) -> StoreFault:
        """Gives the read no bytes, and no error."""
        return self._add(Rule(Action.EMPTY, read, _id(topic)))

    def break_at_once(self, read: Operation, topic: Topic | None) -> StoreFault:
        """Gives the read a stream that fails before its first byte."""
        return self._add(Rule(Action.UNREADABLE, read, _id(topic)))

    def lose_abort_index(self, topic: Topic | None) -> StoreFault:
        """Reports each transaction index as not found, as if its object had been removed."""
        read = Operation.READ_INDEX
        return self._add(Rule(Action.NOT_FOUND, read, _id(topic), index_type="TRANSACTION"))

    def fail_abort_index(self, topic: Topic | None) -> StoreFault:
        """Makes each read of a transaction index throw, while the other indexes can be read."""
        read = Operation.READ_INDEX
        return self._add(Rule(Action.FAIL, read, _id(topic), index_type="TRANSACTION"))

    def streams(self, read: Operation, topic: Topic) -> Streams:
        """Counts the streams that the broker was given for this kind of read on the topic."""
        self._context.require(Control.PLUGIN_FAULTS)
        ids: dict[StreamChange, set[str]] = {change: set() for change in StreamChange}
        for event in self._context.gate.stream_events(topic.id):
            if event.operation is read:
                ids[event.change].add(event.stream_id)
        opened = ids[StreamChange.OPENED]
        unclosed = opened - ids[StreamChange.CLOSED]
        return Streams(len(opened), len(ids[StreamChange.FAILED]), len(unclosed))

    def spare(
        self, operation: Operation, topic: Topic, *, from_offset: int, phase: Phase = Phase.BEFORE
    ) -> StoreFault:
        """Exempts the segments from this offset on from the faults that are added later."""
        return self._add(Rule(Action.PASS, operation, topic.id, phase, from_offset)).may_stay_idle()

    def aside(
        self, work: Callable[[SideClient], T], *, timeout_s: float | None = None
    ) -> SideRequest[T]:
        """Starts requests that a fault may stall, while the check goes on."""
        request = SideRequest(self._context.handle, work, timeout_s)
        self._side_requests.append(request)
        return request

    def heal_all(self) -> None:
        """Ends every fault of the check, and waits for the requests that `aside` started."""
        while self._faults:
            self._faults.pop().heal()
        for request in self._side_requests:
            request.close()

    def raise_unread_violation(self) -> None:
        """After `heal_all`, raises what a side request found and the check did not look at."""
        for request in self._side_requests:
            request.raise_unread_violation()

    def _add(self, rule: Rule) -> StoreFault:
        if not _shows_in_s3(rule):
            self._context.require(Control.PLUGIN_FAULTS)
        if rule.topic_id is None:
            self._context.require_exclusive("disturb every topic")
        self._faults.append(StoreFault(rule, self._context))
        return self._faults[-1]


def _id(topic: Topic | None) -> str | None:
    return topic.id if topic else None


def _shows_in_s3(rule: Rule) -> bool:
    """The proxy knows an object by the batches in it, so it cannot tell whose an index is."""
    if (rule.action, rule.operation, rule.topic_id) == (Action.DELAY, Operation.READ_INDEX, None):
        return True
    return (
        rule.action in (Action.PASS, Action.FAIL, Action.HOLD, Action.DELAY)
        and rule.phase is not Phase.PART_WAY
        and rule.operation is not Operation.READ_INDEX
    )
