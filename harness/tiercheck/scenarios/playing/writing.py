"""A scenario's producers. They are raw, so that an open transaction is state and not a thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from random import Random

from tiercheck.history.events import Ended, Goal, RequestOutcome, Resent, Wrote
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import OffsetAnswer
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.scenarios.playing.recorder import Recorder, abridged
from tiercheck.scenarios.steps import Put, Transact, Write
from tiercheck.tiering.sealing import FILLER_KEY, RollTimer, Sealer
from tiercheck.waiting.waits import Expired, at_least
from tiercheck.wire.batches import NO_PRODUCER, Batch, ProducerStamp, build_batch
from tiercheck.wire.codes import ErrorCode, Isolation, OffsetQuery, error_name
from tiercheck.wire.compression import Codec
from tiercheck.wire.records import Record

_HASTY_TIMEOUT_MS = 50  # well within the time that a cluster takes to notice an outage
_PRODUCER_EXPIRY_MS = 86_400_000  # the default of producer.id.expiration.ms
# After these the batch is certainly not in the log, so even a plain producer may send it again.
_NOT_APPENDED = (
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_ENOUGH_REPLICAS,
)
_MAYBE_APPENDED = (
    ErrorCode.UNKNOWN_SERVER_ERROR,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
)
# The refusals that a checker judges. Any other means that the scenario cannot go on.
_JUDGED_REFUSALS = (ErrorCode.INVALID_RECORD, ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER)
# A broker need not take every codec, nor records from long ago.
_LAWFUL_REFUSALS = (ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, ErrorCode.INVALID_TIMESTAMP)
_FILLER_ATTEMPTS = 10  # more than the crashes that one step can arrange


@dataclass
class _Producer:
    stamp: ProducerStamp
    transactional_id: str | None = None
    transaction: int | None = None  # the open one
    last: tuple[Batch, int] | None = None  # its last acknowledged batch, and that one's offset


class Writing:
    """Makes and records a scenario's writes and transactions."""

    def __init__(self, recorder: Recorder, reading: Reading, timer: RollTimer) -> None:
        self._recorder = recorder
        self._reading = reading
        dialect = recorder.testbed.handle.dialect
        self._new_sealer = partial(Sealer, recorder.partition, dialect, recorder.sealing, timer)
        self._sealer = self._new_sealer()
        self._serials = count()  # they make every record distinct, also from an earlier topic's
        self._transactions = count()
        self._producers: dict[int | None, _Producer] = {}  # None: the idempotent one

    def begin_anew(self) -> None:
        """Lets a new topic begin with new producers and an empty segment."""
        self._sealer = self._new_sealer()
        self._producers.clear()

    def write(self, step: Write) -> None:
        """Writes the step's batch, as a plain producer if the broker has no idempotent ones."""
        if step.records:
            can_be_idempotent = self._recorder.testbed.handle.offers(Capability.IDEMPOTENCE)
            producer = self._producer(None) if step.idempotent and can_be_idempotent else None
            self._send(self._records(step.records), producer, Codec[step.codec.upper()])

    def write_in_haste(self, puts: Sequence[Put], nodes: Nodes, leader: int) -> None:
        """Once, to a node that may lead no more, or wait in vain for a follower."""
        recorder, address = self._recorder, nodes.addresses[leader]

        def deliver(batch: Batch) -> OffsetAnswer | None:
            answer = nodes.probe.produce(
                address, recorder.partition, batch, timeout_ms=_HASTY_TIMEOUT_MS
            )
            # A leader that is deposed while it waits says the same as one that took nothing.
            return None if answer.error in _NOT_APPENDED else answer

        self._send(self._records(puts), None, deliver=deliver)

    def transact(self, step: Transact) -> None:
        """Writes in the producer's transaction, and ends that if the step says so."""
        if step.records:
            producer = self._producer(step.producer)
            if producer.transaction is None:
                self._begin(producer)
            self._send(self._records(step.records), producer)
        if step.then != "leave-open" and step.producer in self._producers:
            self._end(self._producers[step.producer], commit=step.then == "commit")

    def end_transactions(self, *, commit: bool) -> None:
        """Ends every open transaction."""
        for producer in self._producers.values():
            self._end(producer, commit=commit)

    def resend(self) -> None:
        """Sends the idempotent producer's last batch again, if the broker must still know it."""
        recorder, producer = self._recorder, self._producers.get(None)
        if producer is None or producer.last is None:
            return
        batch, offset = producer.last
        is_idle = recorder.now_ms() - batch.header.max_timestamp_ms > _PRODUCER_EXPIRY_MS / 2
        if is_idle or offset < recorder.log.greatest_log_start():
            return  # a broker may forget a producer by its records' age, or along with them
        start_ms = recorder.now_ms()
        answer = recorder.persist("Produce", lambda: self._produce(batch, producer))
        recorder.record(
            Resent, start_ms, original_offset=offset, error=answer.error, offset=answer.offset
        )

    def seal(self) -> None:
        """Writes a filler that begins a new segment. It is dated like the record before it."""
        written, key = self._recorder.log.ledger.written, FILLER_KEY.encode()
        at_ms = written[-1].record.timestamp_ms if written else self._recorder.began_ms
        for size_bytes in self._sealer.padding_value_bytes():
            self._fill(b"padding-%d" % next(self._serials), size_bytes, at_ms, seals=False)
        at_ms = self._sealer.filler_time_ms(at_ms)
        self._fill(key, self._sealer.filler_value_bytes(key), at_ms, seals=True)

    def _fill(self, key: bytes, size_bytes: int, at_ms: int, *, seals: bool) -> None:
        for _ in range(_FILLER_ATTEMPTS):
            # A broker that compresses what it stores must not be able to shrink it.
            random = Random(f"{self._recorder.testbed.topic}:{next(self._serials)}")
            record = Record(0, at_ms, key, random.randbytes(size_bytes))
            if self._send([record], None, seals=seals, is_random=True) is not None:
                return
        raise Inconclusive(f"none of {_FILLER_ATTEMPTS} fillers was acknowledged")

    def write_witness(self) -> int | None:
        """A record that its neighbour supersedes. Once it is gone, the cleaner has been there."""
        key = b"witness-%d" % next(self._serials)
        at_ms = self._recorder.began_ms
        return self._send([Record(0, at_ms, key, b"older"), Record(1, at_ms, key, b"newer")], None)

    def _records(self, puts: Sequence[Put]) -> list[Record]:
        records = []
        for offset, put in enumerate(puts):
            serial = b"%d" % next(self._serials)
            value = {"tombstone": None, "empty": b""}.get(
                put.value, serial.ljust(put.size_bytes, b".")
            )
            key = None if put.key is None else b"key-%d" % put.key
            headers = (("serial", serial),) if not value or offset % 2 else ()
            records.append(
                Record(offset, self._recorder.began_ms - put.age_ms, key, value, headers)
            )
        return records

    def _send(
        self,
        records: list[Record],
        producer: _Producer | None,
        codec: Codec = Codec.NONE,
        *,
        seals: bool = False,
        is_random: bool = False,
        deliver: Callable[[Batch], OffsetAnswer | None] | None = None,
    ) -> int | None:
        """The batch's offset, if it was acknowledged."""
        self._sealer.before_write(is_filler=seals)
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        transaction = producer.transaction if producer else None
        batch = build_batch(
            records,
            codec=codec,
            producer=producer.stamp if producer else NO_PRODUCER,
            transactional=transaction is not None,
        )
        answer = deliver(batch) if deliver else self._deliver(batch, producer)
        if answer is None or answer.error in _MAYBE_APPENDED:
            outcome = RequestOutcome.UNKNOWN
        elif not is_random and self._is_judged_refusal(answer.error, records):
            outcome = RequestOutcome.REFUSED
        else:
            _require("a write", answer.error)
            outcome = RequestOutcome.OK
            records = [record._replace(offset=answer.offset + record.offset) for record in records]
            if producer is not None:
                sequence = producer.stamp.base_sequence + len(records)
                producer.stamp = producer.stamp._replace(base_sequence=sequence)
                producer.last = (batch, answer.offset)
        recorder.record(
            Wrote,
            start_ms,
            records=abridged(records),
            outcome=outcome,
            error=answer.error if answer else ErrorCode.NONE,
            size_bytes=len(batch.data),
            crc=batch.header.crc,
            transaction=transaction,
            idempotent=producer is not None and transaction is None,
            seals=seals,
        )
        self._sealer.after_write(records if outcome is RequestOutcome.OK else ())
        if outcome is RequestOutcome.OK and recorder.store_proof and recorder.log.allowed.tiers:
            may_read = not recorder.log.chaos.faults
            recorder.store_proof.note(records, are_random=is_random, may_read=may_read)
        if outcome is RequestOutcome.UNKNOWN and deliver is None:
            self._reading.ask(OffsetQuery.LOG_END)  # ends the scenario if the broker stays silent
        return records[0].offset if outcome is RequestOutcome.OK else None

    def _is_judged_refusal(self, error: int, records: Sequence[Record]) -> bool:
        """Whether the scenario can go on without this batch, and leave the error to a checker."""
        if error in _JUDGED_REFUSALS:
            return True
        is_owed = self._recorder.log.allowed.compacts and any(r.key is None for r in records)
        is_lawful = error in _LAWFUL_REFUSALS and not self._recorder.follows_kafka
        return is_lawful or (is_owed and error == ErrorCode.CORRUPT_MESSAGE)

    def _deliver(self, batch: Batch, producer: _Producer | None) -> OffsetAnswer | None:
        recorder = self._recorder
        if producer is not None:
            return recorder.persist("Produce", lambda: self._produce(batch, producer))
        return recorder.wait.poll(
            "the partition's leader takes a write",
            lambda: recorder.once(lambda: recorder.probe.produce(recorder.partition, batch)),
            lambda answer: answer is None or answer.error not in _NOT_APPENDED,
        )

    def _produce(self, batch: Batch, producer: _Producer) -> OffsetAnswer:
        recorder = self._recorder
        return recorder.probe.produce(recorder.partition, batch, producer.transactional_id)

    def _producer(self, number: int | None) -> _Producer:
        if number not in self._producers:
            recorder = self._recorder
            name = None if number is None else f"{recorder.testbed.topic}-{number}"
            answer = recorder.persist("InitProducerId", lambda: recorder.probe.init_producer(name))
            _require("InitProducerId", answer.error)
            self._producers[number] = _Producer(answer.stamp, name)
        return self._producers[number]

    def _begin(self, producer: _Producer) -> None:
        recorder, name = self._recorder, producer.transactional_id or ""
        answer = recorder.persist(
            "AddPartitionsToTxn",
            lambda: recorder.probe.add_to_transaction(name, producer.stamp, recorder.partition),
        )
        _require("AddPartitionsToTxn", answer.error)
        producer.transaction = next(self._transactions)

    def _end(self, producer: _Producer, *, commit: bool) -> None:
        if (transaction := producer.transaction) is None:
            return
        recorder, name = self._recorder, producer.transactional_id or ""
        self._reading.look_behind_obstacles()
        start_ms, end = recorder.now_ms(), self._reading.ask(OffsetQuery.LOG_END)
        ended = {"transaction": transaction, "commit": commit}
        recorder.record(Ended, start_ms, outcome=RequestOutcome.UNKNOWN, **ended)
        answer = recorder.persist(
            "EndTxn", lambda: recorder.probe.end_transaction(name, producer.stamp, commit=commit)
        )
        _require("EndTxn", answer.error)
        producer.transaction = None
        if not recorder.follows_kafka:
            if self._await_stability(transaction):
                recorder.record(Ended, start_ms, **ended)
            return
        try:
            recorder.wait.poll(
                "the marker is written", lambda: self._reading.ask(OffsetQuery.LOG_END) > end
            )
        except Expired:
            # After a crash, a transaction without a record may be ended without a marker.
            if (
                recorder.log.chaos.stops
                and recorder.log.ledger.transactions[transaction].first_offset is None
            ):
                return
            raise
        recorder.record(Ended, start_ms, marker_offset=end, **ended)

    def _await_stability(self, transaction: int) -> bool:
        """A marker may take no offset or several, so only the last stable offset shows the end."""
        recorder, ask = self._recorder, partial(self._reading.ask, OffsetQuery.LOG_END)
        owed = min(recorder.log.ledger.stable_end_without(transaction), ask())
        observe = partial(ask, Isolation.READ_COMMITTED)
        return recorder.await_goal(Goal.STABILITY, owed, observe, at_least(owed))


def _require(request: str, error: int) -> None:
    if error:
        raise Inconclusive(f"{request} was refused with {error_name(error)}")
