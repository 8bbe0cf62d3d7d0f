"""Ordinary writes, through confluent-kafka."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tiercheck.checks.ledger import Entry, Ledger
from tiercheck.kafka.librdkafka import client_settings, sending
from tiercheck.kafka.permissions import raise_if_client_is_forbidden
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Route, expiry_as_stall
from tiercheck.outcomes import Inconclusive
from tiercheck.waiting.waits import Waits, nothing
from tiercheck.wire.compression import Codec
from tiercheck.wire.records import Record

_BULK_BATCH_BYTES = 64 * 1024
_MAX_RECORD_BYTES = 64 * 1024 * 1024  # leaves the limit to the broker
_BULK_RECORDS_PER_FLUSH = 50_000
_CALL_S = 1  # after which a call to librdkafka returns, and the check's own wait takes over


class Writer:
    """A confluent-kafka producer. Pass it as `by` to `Log.write` or `Log.seal`."""

    def __init__(
        self,
        route: Route,
        wait: Waits,
        *,
        codec: Codec = Codec.NONE,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self._wait = wait
        self._timeout_s = wait.deadlines.background_s
        self._known_topics: set[str] = set()
        self._producer = Producer(
            client_settings(route)
            | {
                "acks": "all",
                "compression.type": codec.name.lower(),
                "linger.ms": 900,  # only `flush` sends, so that one write is one batch
                "batch.size": _BULK_BATCH_BYTES,
                "message.max.bytes": _MAX_RECORD_BYTES,
            }
            | (settings or {})
        )

    def write(
        self, partition: PartitionReader, ledger: Ledger, entries: Sequence[Entry]
    ) -> list[Record]:
        """Sends the entries as one batch, and adds the acknowledged records to the ledger."""
        records = self._send(partition.name, entries)
        ledger.add(records)
        return records

    def write_in_bulk(self, name: TopicPartition, entries: Iterable[Entry]) -> None:
        """Writes many entries quickly, for their volume alone. No ledger learns of them."""
        self._learn(name.topic)
        for count, entry in enumerate(entries, 1):
            self._producer.produce(name.topic, entry.value, entry.key, name.partition)
            if count % _BULK_RECORDS_PER_FLUSH == 0:
                self._flush()
        self._flush()

    def close(self) -> None:
        """Drops what is unsent, and closes the producer."""
        self._producer.purge()
        # Closing aborts an open transaction, which the broker may already have done.
        with suppress(KafkaException):
            self._producer.close()

    def _send(self, name: TopicPartition, entries: Sequence[Entry]) -> list[Record]:
        self._learn(name.topic)
        now_ms = self._wait.clock.now_ms()
        records, errors = [], []

        def delivered(record: Record, error: KafkaError | None, message: Message) -> None:
            if error is None and (offset := message.offset()) is not None:
                records.append(record._replace(offset=offset))
            else:
                errors.append(error)

        with sending("Produce"), expiry_as_stall("Produce"):
            for entry in entries:
                timestamp_ms = now_ms if entry.timestamp_ms is None else entry.timestamp_ms
                self._producer.produce(
                    name.topic,
                    entry.value,
                    entry.key,
                    name.partition,
                    timestamp=timestamp_ms,
                    headers=list(entry.headers),
                    on_delivery=partial(
                        delivered, Record(-1, timestamp_ms, entry.key, entry.value, entry.headers)
                    ),
                )
            self._flush()
        if errors:
            if errors[0] is not None:
                raise_if_client_is_forbidden(errors[0], "Write")
            raise Inconclusive(f"the broker refused a write: {errors[0]}")
        return records

    def _learn(self, topic: str) -> None:
        # Until librdkafka knows the topic, it may sit on the first write for half a second.
        if topic not in self._known_topics:
            self._known_topics.add(topic)
            with sending("Metadata"):
                for _ in range(2):
                    self._producer.list_topics(topic, timeout=self._timeout_s)

    def _flush(self) -> None:
        def unacknowledged() -> str:
            left = self._producer.flush(_CALL_S)
            return f"{left} records without an acknowledgement" if left else ""

        self._wait.poll("a write is acknowledged", unacknowledged, nothing)


class TransactionalWriter(Writer):
    """A producer whose first write begins a transaction. It writes to one partition at a time."""

    def __init__(self, route: Route, wait: Waits, transactional_id: str, timeout_ms: int) -> None:
        settings = {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms}
        super().__init__(route, wait, settings=settings)
        self._open: tuple[PartitionReader, Ledger, list[Record]] | None = None
        self.timeout_ms = timeout_ms
        self._began_s = 0.0
        self._complete("InitProducerId", self._producer.init_transactions)

    @property
    def may_have_timed_out(self) -> bool:
        """Whether its transaction has been open for so long that the broker may have aborted it."""
        open_for_s = self._wait.clock.monotonic_s() - self._began_s
        return self._open is not None and open_for_s * 1000 >= self.timeout_ms

    def write(
        self, partition: PartitionReader, ledger: Ledger, entries: Sequence[Entry]
    ) -> list[Record]:
        """Sends the entries in the open transaction, or in a new one."""
        if self._open is None:
            self._producer.begin_transaction()
            self._open, self._began_s = (partition, ledger, []), self._wait.clock.monotonic_s()
        elif self._open[0] is not partition:
            raise ValueError("end the open transaction before writing to another partition")
        records = self._send(partition.name, entries)
        ledger.add(records, committed=False)
        self._open[2].extend(records)
        return records

    def commit(self) -> int:
        """Commits the open transaction, waits for its marker, and returns the marker's offset."""
        return self._end(commit=True)

    def abort(self) -> int:
        """Aborts the open transaction, waits for its marker, and returns the marker's offset."""
        return self._end(commit=False)

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Asks for the commit before the block, and sees it through afterwards.

        It does not look at the partition, which may have no leader until the block has run.
        """
        if self._open is None:
            raise ValueError("no transaction is open")
        (_, ledger, records), self._open = self._open, None
        try:
            self._producer.commit_transaction(self._wait.deadlines.prompt_s)
            is_answered = True
        except KafkaException as exception:
            if not exception.args[0].retriable():
                raise
            is_answered = False  # a coordinator may reply only once the markers are written
        yield
        if not is_answered:
            self._complete("EndTxn", self._producer.commit_transaction)
        ledger.commit(records)

    def close(self) -> None:
        """Aborts any open transaction, and closes the producer."""
        self._producer.purge()
        try:
            self._producer.abort_transaction(self._wait.deadlines.prompt_s)
        except KafkaException as error:
            if error.args[0].code() != KafkaError._STATE:  # which says that none is open
                return  # closing would try again, and wait on a dead broker without a limit
        super().close()

    def _end(self, *, commit: bool) -> int:
        if self._open is None:
            raise ValueError("no transaction is open")
        (partition, ledger, records), self._open = self._open, None
        before = max([partition.log_end(), *(record.offset + 1 for record in records)])
        if commit:
            self._complete("EndTxn", self._producer.commit_transaction)
            ledger.commit(records)
        else:
            self._complete("EndTxn", self._producer.abort_transaction)
        # The marker may follow the reply, and the next write must not overtake it.
        end = self._wait.poll("the marker is written", partition.log_end, lambda at: at > before)
        if end == before + 1:
            return before
        # Offsets need not be dense, and a broker may write more than the marker.
        headers = (b.header for b in partition.batches(before) if b.marker_commits() is commit)
        return next((header.base_offset for header in headers), end - 1)

    def _complete(self, api: str, call: Callable[[float], None]) -> None:
        """Makes one of librdkafka's transactional calls, which goes on where it last timed out."""

        def obstacle() -> str:
            try:
                call(self._wait.deadlines.prompt_s)
            except KafkaException as exception:
                if not exception.args[0].retriable():
                    raise
                return str(exception.args[0].str())
            return ""

        with sending(api), expiry_as_stall(api):
            self._wait.poll(f"{api} succeeds", obstacle, nothing)
