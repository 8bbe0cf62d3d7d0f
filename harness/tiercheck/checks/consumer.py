"""Ordinary reads, through confluent-kafka."""

from typing import Any, Self, cast

import confluent_kafka
from confluent_kafka import KafkaError, Message

from tiercheck.kafka.librdkafka import client_settings, sending
from tiercheck.kafka.probe import ORDINARY_FETCH_WAIT_MS
from tiercheck.kafka.reader import OutOfRange
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Route
from tiercheck.outcomes import broken
from tiercheck.waiting.waits import Waits, expiry_as_violation
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Headers, Record

POLL_S = 0.02


def reading_settings(route: Route) -> dict[str, Any]:
    """The librdkafka settings that every consumer of the harness has."""
    return {
        "enable.auto.commit": False,
        "check.crcs": True,  # by default it would deliver a corrupt record
        "fetch.wait.max.ms": max(ORDINARY_FETCH_WAIT_MS, route.least_fetch_wait_ms),
        "fetch.error.backoff.ms": 20,
        "fetch.queue.backoff.ms": 1,
    }


class Consumer:
    """A confluent-kafka consumer that is assigned to one partition. Use it in a `with` block."""

    def __init__(
        self, route: Route, wait: Waits, name: TopicPartition, start: int, isolation: Isolation
    ) -> None:
        self._wait = wait
        self._name = name
        self._position = start
        self._consumer = confluent_kafka.Consumer(
            client_settings(route)
            | reading_settings(route)
            | {
                "group.id": name.topic,  # required, though `assign` joins no group
                "enable.partition.eof": True,
                "isolation.level": isolation.name.lower(),
                "auto.offset.reset": "error",  # by default it would skip an unreadable range
            }
        )
        try:
            with sending("Metadata"):
                self._consumer.list_topics(name.topic, timeout=wait.deadlines.background_s)
            self._consumer.assign([confluent_kafka.TopicPartition(*name, start)])
        except BaseException:
            self._consumer.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def read_to(self, end: int) -> list[Record]:
        """Returns all from its position up to `end`, which is exclusive.

        A stall fails the check.
        """
        records: list[Record] = []

        def drain() -> int:
            while self._position < end and (message := self._consumer.poll(POLL_S)) is not None:
                if (error := message.error()) is None:
                    records.append(record_of(message))
                    self._position = records[-1].offset + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    self._position = cast(int, message.offset())
                else:
                    expected = f"a consumer to read on from offset {self._position}"
                    raise_if_fatal(error, self._name, self._position, expected)
                    break  # the client retries by itself
            # It has also passed markers, and the end would show only after a whole fetch wait.
            (passed,) = self._consumer.position([confluent_kafka.TopicPartition(*self._name)])
            self._position = max(self._position, passed.offset)
            return self._position

        # That a read ended says nothing about the tier that served it, so it is no witness.
        with expiry_as_violation("stalled-read", promise := f"a consumer reaches offset {end}"):
            self._wait.poll(promise, drain, lambda at: at >= end)
        return records


def raise_if_fatal(error: KafkaError, name: TopicPartition, offset: int, expected: str) -> None:
    """Fails the check if this error of a consumer at `offset` is one that it cannot get past."""
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise OutOfRange(name, offset, expected, error.str())
    if error.code() in (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION):
        raise broken("corrupt-batch", expected=expected, observed=error.str())


def record_of(message: Message) -> Record:
    """The record in a message that confluent-kafka has delivered."""
    headers = cast(Headers, tuple(message.headers() or ()))
    offset = cast(int, message.offset())
    return Record(offset, message.timestamp()[1], message.key(), message.value(), headers)
