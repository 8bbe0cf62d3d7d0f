"""How a producer's writes reach the broker: through librdkafka, or raw in virtual time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tiercheck.checks.cluster import LONG_TRANSACTION_MS
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.librdkafka import client_settings, sending
from tiercheck.kafka.permissions import raise_if_client_is_forbidden
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Route
from tiercheck.outcomes import Inconclusive
from tiercheck.rpc.client import HOST
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.load import Load
from tiercheck.stress.scheduling import Steps
from tiercheck.wire.batches import NO_PRODUCER, build_batch
from tiercheck.wire.codes import error_name
from tiercheck.wire.compression import Codec
from tiercheck.wire.records import Record

_CALL_S = 1
_PATIENCE_IN_DEADLINES = 10  # it outlasts a restart


class Delivery(NamedTuple):
    """What became of one write. Without offsets, it may or may not be in the log."""

    offsets: list[int] | None
    error: int = 0


Writes = Mapping[TopicPartition, list[Record]]


class Sender(Protocol):
    """One producer's session. After a write without offsets it may only `end` and `close`."""

    failure: str  # why a transaction could not be ended, which also ends the session

    def open(self) -> Steps[None]:
        """Gets a producer ID, which ends any transaction of an earlier session."""

    def send(self, writes: Writes) -> Steps[dict[TopicPartition, Delivery]]:
        """Sends the writes, in the open transaction or a new one if it is transactional."""

    def end(self, *, commit: bool) -> Steps[bool | None]:
        """Ends the transaction. Gives whether it was committed, or None if nobody knows."""

    def close(self) -> None:
        """Drops what is unsent, and its connections."""


def route_of(load: Load, index: int) -> Route:
    """Every second client goes through the link that faults can disturb."""
    assert load.context is not None
    route = load.context.route
    if (link := load.handle.client_link) and index % 2:
        return route._replace(bootstrap=f"{HOST}:{link.port}")
    return route._replace(bootstrap=",".join(load.handle.addresses.values()) or route.bootstrap)


@contextmanager
def _fatal_errors() -> Iterator[None]:
    """confluent-kafka goes on with its callbacks after a fatal error, which wraps that."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise cause if isinstance(cause, KafkaException) else error from None


class LibrarySender:
    """A confluent-kafka producer."""

    def __init__(self, load: Load, index: int, codec: Codec, transactional_id: str | None) -> None:
        self.failure = ""
        self._load = load
        self._is_transactional = transactional_id is not None
        self._is_in_transaction = False
        self._known: set[TopicPartition] = set()
        self._patience_s = _PATIENCE_IN_DEADLINES * load.deadlines.background_s
        settings: dict[str, Any] = {
            "acks": "all",
            "compression.type": codec.name.lower(),
            "linger.ms": 5000,  # only `flush` sends
            "request.timeout.ms": int(min(load.deadlines.prompt_s, 60) * 1000),
            # After a timeout librdkafka takes a new epoch, and may then write a record twice.
            "message.timeout.ms": LONG_TRANSACTION_MS,
        }
        if transactional_id is not None:
            settings["transactional.id"] = transactional_id
            settings["transaction.timeout.ms"] = LONG_TRANSACTION_MS
        elif load.handle.offers(Capability.IDEMPOTENCE):
            settings["enable.idempotence"] = True
        else:
            settings |= {"retries": 0, "max.in.flight": 1}
        self._producer = Producer(client_settings(route_of(load, index)) | settings)

    def open(self) -> Steps[None]:
        """Gets a producer ID, which ends any transaction of an earlier session."""
        if self._is_transactional and (
            error := (yield from self._complete(self._producer.init_transactions))
        ):
            with sending("InitProducerId"):
                raise KafkaException(error)

    def send(self, writes: Writes) -> Steps[dict[TopicPartition, Delivery]]:
        """Sends the writes, in the open transaction or a new one if it is transactional."""
        producer, clock = self._producer, self._load.clock
        offsets = {name: [-1] * len(records) for name, records in writes.items()}
        errors: dict[TopicPartition, KafkaError] = {}

        def note(name: TopicPartition, index: int, error: KafkaError | None, sent: Message) -> None:
            if error is not None:
                errors.setdefault(name, error)
            elif (offset := sent.offset()) is not None:
                offsets[name][index] = offset

        for name in [name for name in writes if name not in self._known]:
            with suppress(KafkaException):  # or it would not know a partition that was added
                listed = producer.list_topics(name.topic, timeout=_CALL_S).topics[name.topic]
                self._known.update(TopicPartition(name.topic, n) for n in listed.partitions)
        with suppress(KafkaException):  # what was not sent then has no offsets
            if self._is_transactional and not self._is_in_transaction:
                producer.begin_transaction()
                self._is_in_transaction = True
            for name, records in writes.items():
                for index, at_ms, key, value, headers in records:
                    producer.produce(
                        name.topic,
                        value,
                        key,
                        name.partition,
                        partial(note, name, index),
                        timestamp=at_ms,
                        headers=list(headers) or None,
                    )
        deadline_s = clock.monotonic_s() + self._patience_s
        try:
            with _fatal_errors():
                while producer.flush(_CALL_S) and clock.monotonic_s() < deadline_s:
                    yield 0
        except KafkaException as exception:
            fatal = exception.args[0]
            errors |= {n: fatal for n in writes if f"{n.topic} [{n.partition}]" in fatal.str()}
        for error in errors.values():
            raise_if_client_is_forbidden(error, "Write")
        return {
            name: Delivery(given)
            if min(given) >= 0
            else Delivery(None, max(0, errors[name].code()) if name in errors else 0)
            for name, given in offsets.items()
        }

    def end(self, *, commit: bool) -> Steps[bool | None]:
        """Ends the transaction. Gives whether it was committed, or None if nobody knows."""
        if commit:
            if (error := (yield from self._complete(self._producer.commit_transaction))) is None:
                self._is_in_transaction = False
                return True
            if not error.txn_requires_abort():
                self.failure = error.str()
                return None
        error = yield from self._complete(self._producer.abort_transaction)
        self._is_in_transaction = error is not None
        self.failure = "" if error is None else error.str()
        return False  # if the abort has failed, the next session's InitProducerId does it

    def close(self) -> None:
        """Drops what is unsent, and its connections."""
        with suppress(KafkaException), _fatal_errors():
            self._producer.purge()
            if not self._is_in_transaction:  # closing would abort, and wait without a limit
                self._producer.close()

    def _complete(self, call: Callable[[float], None]) -> Steps[KafkaError | None]:
        deadline_s = self._load.clock.monotonic_s() + self._patience_s
        while True:
            try:
                with _fatal_errors():
                    call(self._load.deadlines.prompt_s)
            except KafkaException as exception:
                error: KafkaError = exception.args[0]
                if not error.retriable() or self._load.clock.monotonic_s() > deadline_s:
                    return error
                yield self._load.beat_s / 10
            else:
                return None


class RawSender:
    """An idempotent producer that sends each batch again until it is answered."""

    def __init__(self, load: Load, index: int, codec: Codec, transactional_id: str | None) -> None:
        self.failure = ""
        self._raw = RawClient(load, index)
        self._codec = codec
        self._id = transactional_id
        self._stamp = NO_PRODUCER
        self._sequences: dict[TopicPartition, int] = {}
        self._in_transaction: set[TopicPartition] = set()

    def open(self) -> Steps[None]:
        """Gets a producer ID, which ends any transaction of an earlier session."""
        request = partial(self._raw.probe.init_producer, self._id)
        answer = yield from self._raw.persist("InitProducerId", request)
        if answer.error:
            raise Inconclusive(f"InitProducerId was refused with {error_name(answer.error)}")
        self._stamp = answer.stamp

    def send(self, writes: Writes) -> Steps[dict[TopicPartition, Delivery]]:
        """Sends the writes, in the open transaction or a new one if it is transactional."""
        deliveries = {}
        for name, records in writes.items():
            deliveries[name] = yield from self._send(name, records)
        return deliveries

    def end(self, *, commit: bool) -> Steps[bool | None]:
        """Ends the transaction. Gives whether it was committed, or None if nobody knows."""
        self._in_transaction.clear()
        end = partial(self._raw.probe.end_transaction, self._id or "", self._stamp, commit=commit)
        answer = yield from self._raw.persist("EndTxn", end)
        self.failure = error_name(answer.error) if answer.error else ""
        return None if answer.error and commit else commit

    def close(self) -> None:
        """Drops its connections."""
        self._raw.close()

    def _send(self, name: TopicPartition, records: list[Record]) -> Steps[Delivery]:
        raw = self._raw
        if self._id is not None and name not in self._in_transaction:
            add = partial(raw.probe.add_to_transaction, self._id, self._stamp, name)
            if error := (yield from raw.persist("AddPartitionsToTxn", add)).error:
                return Delivery(None, error)
            self._in_transaction.add(name)
        stamp = self._stamp._replace(base_sequence=self._sequences.get(name, 0))
        batch = build_batch(
            records, codec=self._codec, producer=stamp, transactional=self._id is not None
        )
        answer = yield from raw.persist(
            "Produce", partial(raw.probe.produce, name, batch, self._id)
        )
        if answer.error:
            return Delivery(None, answer.error)
        self._sequences[name] = stamp.base_sequence + len(records)
        return Delivery([answer.offset + record.offset for record in records])
