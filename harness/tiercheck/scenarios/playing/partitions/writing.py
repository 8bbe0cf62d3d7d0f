"""A scenario's writes to one partition. Its producers are raw, so they are state, not threads."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from tiercheck.history.events import ProducerRefused, RequestOutcome, Resent, Wrote
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import OffsetAnswer
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Unanswered
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.partitions.records import RecordMaker
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.scenarios.playing.recorder import Recorder, abridged
from tiercheck.scenarios.steps import Outage, Write, WriteToLimit
from tiercheck.tiering.sealing import FILLER_KEY, RollTimer, Sealer
from tiercheck.wire.batches import HEADER_BYTES, NO_PRODUCER, Batch, ProducerStamp, build_batch
from tiercheck.wire.codes import ErrorCode, OffsetQuery, error_name
from tiercheck.wire.compression import Codec
from tiercheck.wire.records import Record, encode_records
from tiercheck.wire.requests import RequestName

_HASTY_TIMEOUT_MS = 50  # well within the time that a cluster takes to notice an outage
_PRODUCER_EXPIRY_MS = 86_400_000  # the default of producer.id.expiration.ms
_REMEMBERED_BATCHES = 5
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
_JUDGED_REFUSALS = (
    ErrorCode.INVALID_RECORD,
    ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
)
# A broker need not take every codec, nor records from long ago.
_LAWFUL_REFUSALS = (ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, ErrorCode.INVALID_TIMESTAMP)
_OF_A_FORGOTTEN_PRODUCER = (
    ErrorCode.INVALID_PRODUCER_EPOCH,
    ErrorCode.INVALID_PRODUCER_ID_MAPPING,
    ErrorCode.INVALID_TXN_STATE,
    ErrorCode.PRODUCER_FENCED,
)
_TAKEN_AHEAD_MS = 3_600_000  # the default of message.timestamp.after.max.ms since Kafka 4
_FILLER_ATTEMPTS = 10  # more than the crashes that one step can arrange
_CODEC_FRAME_BYTES = 16  # a filler leaves this much more room for a codec's own bytes


class _Sent(NamedTuple):
    batch: Batch
    offset: int
    stops: int  # that the log had met by then


@dataclass
class RawProducer:
    """An idempotent or a transactional producer."""

    stamp: ProducerStamp
    transactional_id: str | None = None
    transaction: int | None = None  # the open one
    sequences: Counter[TopicPartition] = field(default_factory=Counter)
    last_offsets: dict[TopicPartition, int] = field(default_factory=dict)
    sent: deque[_Sent] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_BATCHES))

    def take_stamp(self, stamp: ProducerStamp) -> None:
        """Goes on under this ID and epoch. Another epoch begins each sequence anew."""
        if stamp[:2] != self.stamp[:2]:
            self.stamp = stamp
            self.sequences.clear()
            self.last_offsets.clear()
            self.sent.clear()


class SealableTopic(RollTimer, Protocol):
    """What sealing needs of a partition's topic."""

    def alter(self, settings: dict[str, str], *, is_needed: bool = False) -> None:
        """Changes the topic's settings, and records that."""


class Writing:
    """Makes and records the writes to one partition."""

    def __init__(
        self, recorder: Recorder, reading: Reading, topic: SealableTopic, maker: RecordMaker
    ) -> None:
        self.recorder = recorder
        self.reading = reading
        self._topic = topic
        self._maker = maker
        dialect = recorder.testbed.handle.dialect
        self._new_sealer = partial(Sealer, recorder.partition, dialect, recorder.sealing, topic)
        self._sealer = self._new_sealer()
        self._producers: dict[int, RawProducer] = {}  # the idempotent ones

    def begin_anew(self) -> None:
        """Lets a new topic begin with new producers and an empty segment."""
        self._sealer = self._new_sealer()
        self._producers.clear()

    def write(self, step: Write) -> None:
        """Writes the step's batches, as a plain producer if the broker has no idempotent ones."""
        can_be_idempotent = self.recorder.testbed.handle.offers(Capability.IDEMPOTENCE)
        for turn in range(step.times if step.records else 0):
            producer = None
            if step.idempotent and can_be_idempotent:
                producer = self._producer(turn % step.producers, new_epoch=step.new_epoch)
            self.send(self._maker.batch_of(step.records), producer, Codec[step.codec.upper()])

    def write_to_limit(self, step: WriteToLimit) -> None:
        """Writes a batch of an exact size. Without `max.message.bytes` a segment is the limit."""
        log, limit_bytes = self.recorder.log, self.recorder.sealing.segment_bytes
        if step.limit == "room":
            limit_bytes = log.tiers.room_bytes
        elif step.limit == "max.message.bytes":
            limit_bytes = min(limit_bytes, int(log.settings.get(step.limit, limit_bytes)))
        self.send(self._maker.batch_of_size(step.key, limit_bytes + step.delta), None)

    def write_in_haste(self, step: Outage, nodes: Nodes, leader: int) -> None:
        """Once, to a node that may lead no more, or wait in vain for a follower."""
        recorder, address = self.recorder, nodes.addresses[leader]

        def deliver(batch: Batch) -> OffsetAnswer | None:
            timeout_ms = 1 if step.seals else _HASTY_TIMEOUT_MS
            answer = nodes.probe.produce(address, recorder.partition, batch, timeout_ms=timeout_ms)
            # A leader that is deposed while it waits says the same as one that took nothing.
            return None if answer.error in _NOT_APPENDED else answer

        self.send(self._maker.batch_of(step.meanwhile), None, deliver=deliver)
        if step.seals:
            key = FILLER_KEY.encode()
            value = self._maker.noise(self._filler_bytes(key))
            self.send([Record(0, recorder.client.began_ms, key, value)], None, deliver=deliver)

    def resend(self, back: int) -> None:
        """Sends a batch of the first idempotent producer again, if the broker must know it."""
        recorder, producer = self.recorder, self._producers.get(0)
        if producer is None or not producer.sent:
            return
        batch, offset, stops = producer.sent[-1 - back % len(producer.sent)]
        if stops != len(recorder.log.chaos.stops):  # a snapshot need keep only the last one
            batch, offset, _ = producer.sent[-1]
        newest_ms = producer.sent[-1].batch.header.max_timestamp_ms
        is_idle = recorder.now_ms() - newest_ms > _PRODUCER_EXPIRY_MS / 2
        if is_idle or offset < recorder.log.greatest_log_start():
            return  # a broker may forget a producer by its records' age, or along with them
        start_ms = recorder.now_ms()
        answer = recorder.persist("Produce", lambda: self._produce(batch, producer))
        if not self._is_invalid_by_now(batch, answer.error):
            answered = {"error": answer.error, "offset": answer.offset}
            recorder.record(Resent, start_ms, original_offset=offset, **answered)

    def seal(self) -> None:
        """Writes a filler that begins a new segment. It is dated like the record before it."""
        key, at_ms = FILLER_KEY.encode(), self._last_time_ms()
        limit = self.recorder.log.settings.get("max.message.bytes")
        room_bytes = 2 * self.recorder.sealing.segment_bytes
        if limit and int(limit) < room_bytes:
            self._topic.alter({"max.message.bytes": str(room_bytes)}, is_needed=True)
        for size_bytes in self._sealer.padding_value_bytes():
            self._fill(b"padding-%d" % self._maker.serial(), size_bytes, at_ms, seals=False)
        self._fill(key, self._filler_bytes(key), self._sealer.filler_time_ms(at_ms), seals=True)
        if limit and int(limit) < room_bytes:
            self._topic.alter({"max.message.bytes": limit}, is_needed=True)

    def write_witness(self) -> int | None:
        """A record that its neighbour supersedes. Once it is gone, the cleaner has been there."""
        key, at_ms = b"witness-%d" % self._maker.serial(), self.recorder.client.began_ms
        if self.recorder.log.policy.min_compaction_lag_ms:  # or it would shield its segment
            at_ms = self._last_time_ms()
        return self.send([Record(0, at_ms, key, b"older"), Record(1, at_ms, key, b"newer")], None)

    def send(
        self,
        records: list[Record],
        producer: RawProducer | None,
        codec: Codec = Codec.NONE,
        *,
        seals: bool = False,
        is_filling: bool = False,
        deliver: Callable[[Batch], OffsetAnswer | None] | None = None,
    ) -> int | None:
        """Writes and records one batch. Gives its offset, if it was acknowledged."""
        self._sealer.before_write(is_filler=seals)
        recorder, start_ms = self.recorder, self.recorder.now_ms()
        transaction, stamp, last_offset = None, NO_PRODUCER, None
        if producer is not None:
            transaction = producer.transaction
            last_offset = producer.last_offsets.get(recorder.partition)
            stamp = producer.stamp._replace(base_sequence=producer.sequences[recorder.partition])
        is_transactional = transaction is not None
        batch = build_batch(records, codec=codec, producer=stamp, transactional=is_transactional)
        answer = deliver(batch) if deliver else self._deliver(batch, producer, is_filling)
        size_bytes, allowed = self._stored_bytes(batch, records), recorder.log.allowed
        if answer is None or answer.error in _MAYBE_APPENDED:
            outcome = RequestOutcome.UNKNOWN
        elif not is_filling and self._is_judged_refusal(answer.error, records):
            outcome = RequestOutcome.REFUSED
        else:
            self.require("a write", answer.error, producer)
            outcome = RequestOutcome.OK
            records = [record._replace(offset=answer.offset + record.offset) for record in records]
            if allowed.restamps and answer.timestamp_ms >= 0:
                records = [each._replace(timestamp_ms=answer.timestamp_ms) for each in records]
            if producer is not None:
                producer.sequences[recorder.partition] += len(records)
                producer.last_offsets[recorder.partition] = records[-1].offset
                producer.sent.append(_Sent(batch, answer.offset, len(recorder.log.chaos.stops)))
        recorder.record(
            Wrote,
            start_ms,
            records=abridged(records),
            outcome=outcome,
            error=answer.error if answer else ErrorCode.NONE,
            size_bytes=size_bytes,
            crc=batch.header.crc,
            transaction=transaction,
            idempotent=producer is not None and transaction is None,
            seals=seals,
            may_be_restamped=allowed.restamps and outcome is RequestOutcome.UNKNOWN,
            follows_offset=last_offset if outcome is RequestOutcome.REFUSED else None,
        )
        self._sealer.after_write(records if outcome is RequestOutcome.OK else ())
        if outcome is RequestOutcome.OK and recorder.store_proof and allowed.tiers:
            may_read = not recorder.log.chaos.faults
            recorder.store_proof.note(records, are_random=is_filling, may_read=may_read)
        if outcome is RequestOutcome.UNKNOWN and deliver is None:
            self.reading.ask(OffsetQuery.LOG_END)  # ends the scenario if the broker stays silent
        return records[0].offset if outcome is RequestOutcome.OK else None

    def require(self, request: str, error: int, producer: RawProducer | None = None) -> None:
        """Ends the scenario on an error. One that disowns the producer is recorded first."""
        if not error:
            return
        recorder = self.recorder
        if producer and error in _OF_A_FORGOTTEN_PRODUCER and recorder.follows_kafka:
            recorder.record(ProducerRefused, recorder.now_ms(), request=request, error=error)
        raise Inconclusive(f"{request} was refused with {error_name(error)}")

    def _last_time_ms(self) -> int:
        written = self.recorder.log.ledger.written
        return written[-1].record.timestamp_ms if written else self.recorder.client.began_ms

    def _filler_bytes(self, key: bytes) -> int:
        frame_bytes = _CODEC_FRAME_BYTES * self.recorder.log.allowed.recompresses
        return self._sealer.filler_value_bytes(key) - frame_bytes

    def _stored_bytes(self, batch: Batch, records: list[Record]) -> int:
        """The most that the batch takes in the log."""
        if not self.recorder.log.allowed.recompresses:
            return len(batch.data)
        plain_bytes = len(encode_records(records, 0, records[0].timestamp_ms))
        return HEADER_BYTES + plain_bytes + plain_bytes // 128 + 2 * _CODEC_FRAME_BYTES

    def _fill(self, key: bytes, size_bytes: int, at_ms: int, *, seals: bool) -> None:
        for _ in range(_FILLER_ATTEMPTS):
            record = Record(0, at_ms, key, self._maker.noise(size_bytes))
            if self.send([record], None, seals=seals, is_filling=True) is not None:
                return
        refused = Inconclusive(f"none of {_FILLER_ATTEMPTS} fillers was acknowledged")
        refused.violation = Unanswered.STALL.violation(RequestName("Produce"), str(refused))
        raise refused

    def _is_invalid_by_now(self, batch: Batch, error: int) -> bool:
        """A broker validates a batch by its present settings before it looks for a repeat."""
        recorder = self.recorder
        if error == ErrorCode.INVALID_TIMESTAMP:
            return batch.header.max_timestamp_ms >= recorder.client.began_ms + _TAKEN_AHEAD_MS
        if error in (ErrorCode.INVALID_RECORD, ErrorCode.CORRUPT_MESSAGE):
            return recorder.log.allowed.compacts and any(r.key is None for r in batch.records())
        return error == ErrorCode.MESSAGE_TOO_LARGE

    def _is_judged_refusal(self, error: int, records: Sequence[Record]) -> bool:
        """Whether the scenario can go on without this batch, and leave the error to a checker."""
        recorder = self.recorder
        if error in _JUDGED_REFUSALS:
            return True
        if error == ErrorCode.INVALID_TIMESTAMP and recorder.follows_kafka:
            taken_ms = recorder.client.began_ms + _TAKEN_AHEAD_MS
            return any(record.timestamp_ms >= taken_ms for record in records)
        is_owed = recorder.log.allowed.compacts and any(r.key is None for r in records)
        is_lawful = error in _LAWFUL_REFUSALS and not recorder.follows_kafka
        return is_lawful or (is_owed and error == ErrorCode.CORRUPT_MESSAGE)

    def _deliver(
        self, batch: Batch, producer: RawProducer | None, is_filling: bool
    ) -> OffsetAnswer | None:
        recorder = self.recorder
        if producer is not None:
            return recorder.persist("Produce", lambda: self._produce(batch, producer))
        passing = set(_NOT_APPENDED)
        if is_filling and "max.message.bytes" in recorder.log.settings:
            passing.add(ErrorCode.MESSAGE_TOO_LARGE)  # until the room for it is in force
        return recorder.wait.poll(
            "the partition's leader takes a write",
            lambda: recorder.once(lambda: recorder.probe.produce(recorder.partition, batch)),
            lambda answer: answer is None or answer.error not in passing,
        )

    def _produce(self, batch: Batch, producer: RawProducer) -> OffsetAnswer:
        recorder = self.recorder
        return recorder.probe.produce(recorder.partition, batch, producer.transactional_id)

    def _producer(self, number: int, *, new_epoch: bool) -> RawProducer:
        recorder = self.recorder
        if (producer := self._producers.get(number)) is None:
            answer = recorder.persist("InitProducerId", recorder.probe.init_producer)
            self.require("InitProducerId", answer.error)
            producer = self._producers[number] = RawProducer(answer.stamp)
        elif new_epoch and recorder.follows_kafka:  # as Kafka's own client does (KIP-360)
            producer.take_stamp(producer.stamp._replace(epoch=producer.stamp.epoch + 1))
        return producer
