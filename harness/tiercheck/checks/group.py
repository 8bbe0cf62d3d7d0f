"""Consumer groups, through confluent-kafka's `subscribe`."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Literal, cast

import confluent_kafka
from confluent_kafka import KafkaException

from tiercheck.checks.consumer import POLL_S, raise_if_fatal, reading_settings, record_of
from tiercheck.checks.context import Context
from tiercheck.checks.log import Topic
from tiercheck.kafka.librdkafka import client_settings
from tiercheck.kafka.permissions import Forbidden, raise_if_client_is_forbidden
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Unsupported
from tiercheck.waiting.waits import expiry_as_violation
from tiercheck.wire import messages
from tiercheck.wire.records import Record

Offsets = Mapping[int, int]  # by partition


class Group:
    """A new group that reads one topic. It has one member at a time."""

    def __init__(self, name: str, topic: Topic, context: Context) -> None:
        if context.session.version_of(messages.JOIN_GROUP) < 0:
            raise Unsupported("the broker has no consumer groups")
        self.name = name
        self._topic = topic
        self._context = context

    @contextmanager
    def member(self, *, without_offset: Literal["earliest", "error"]) -> Iterator["Member"]:
        """A consumer that subscribes to the topic for the time of the block.

        `without_offset` is its `auto.offset.reset`, which also applies when the broker calls the
        group's offset out of range.
        """
        with closing(self._client(without_offset)) as client:
            client.subscribe([self._topic.name])
            yield Member(client, self._topic, self._context)

    def reset_to_earliest(self) -> None:
        """Commits each log start, as `kafka-consumer-groups --reset-offsets --to-earliest` does."""
        self.commit({log.name.partition: log.log_start() for log in self._topic.logs})

    def commit(self, offsets: Offsets) -> None:
        """Commits these offsets, by partition, while the group has no member."""
        with closing(self._client("error")) as client:
            Member(client, self._topic, self._context).commit(offsets)

    def committed(self) -> Offsets | str:
        """The group's offsets by partition, or the error that a client gets in their place."""
        asked = [confluent_kafka.TopicPartition(*log.name) for log in self._topic.logs]
        with closing(self._client("error")) as client:
            try:
                answers = client.committed(asked, timeout=self._context.wait.deadlines.prompt_s)
            except KafkaException as error:
                return str(error.args[0].str())
        if errors := [answer.error.str() for answer in answers if answer.error]:
            return str(errors[0])
        return {answer.partition: answer.offset for answer in answers if answer.offset >= 0}

    def delete(self) -> None:
        """Deletes the group if the ACLs allow it.

        One that stays loses its offsets with its topic.
        """
        with suppress(Forbidden):
            self._context.admin.delete_group(self.name)

    def _client(self, without_offset: str) -> confluent_kafka.Consumer:
        return confluent_kafka.Consumer(
            client_settings(self._context.route)
            | reading_settings(self._context.route)
            | {"group.id": self.name, "auto.offset.reset": without_offset}
            | {"coordinator.query.interval.ms": 100}  # the first may find it still loading
        )


class Member:
    """A group's consumer, which keeps all that it receives."""

    def __init__(self, client: confluent_kafka.Consumer, topic: Topic, context: Context) -> None:
        self._client = client
        self._topic = topic
        self._wait = context.wait
        self._received: dict[int, list[Record]] = {log.name.partition: [] for log in topic.logs}

    def received(self, partition: int = 0) -> list[Record]:
        """All that the client has handed over, repeats and disorder included."""
        return list(self._received[partition])

    def read_to(self, ends: Offsets) -> None:
        """Reads until each partition has given the record before its end, or a later one."""

        def positions() -> Offsets:
            return {p: got[-1].offset + 1 if (got := self._received[p]) else 0 for p in ends}

        def has_arrived(at: Offsets) -> bool:
            return all(at[partition] >= end for partition, end in ends.items())

        def drain() -> Offsets:
            while not has_arrived(positions()) and self._poll():
                pass
            return positions()

        def assigned() -> int:
            drain()
            return len(self._client.assignment())

        wanted = len(self._received)
        self._wait.poll("the member is given every partition", assigned, lambda n: n == wanted)
        promise = f"the group reaches the offsets {dict(ends)}"
        with expiry_as_violation("stalled-read", promise):
            self._wait.poll(promise, drain, has_arrived)

    def commit(self, offsets: Offsets) -> None:
        """Commits these offsets, by partition, and returns once the broker has accepted them."""
        wanted = [confluent_kafka.TopicPartition(self._topic.name, *at) for at in offsets.items()]

        def errors() -> list[str]:
            try:
                answers = self._client.commit(offsets=wanted, asynchronous=False)
            except KafkaException as error:
                return [str(error)]
            return [str(answer.error) for answer in answers if answer.error]

        self._wait.poll(f"a group has committed {dict(offsets)}", errors, lambda found: not found)

    def _poll(self) -> bool:
        """Whether it got a record. The client retries other errors by itself."""
        if (message := self._client.poll(POLL_S)) is None:
            return False
        if (error := message.error()) is None:
            self._received[cast(int, message.partition())].append(record_of(message))
        else:
            name = TopicPartition(self._topic.name, message.partition() or 0)
            expected = "a group to read on from its offset"
            raise_if_fatal(error, name, message.offset() or 0, expected)
            raise_if_client_is_forbidden(error, "Read")
        return error is None
