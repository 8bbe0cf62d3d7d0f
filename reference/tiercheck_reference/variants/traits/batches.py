"""How records are numbered and packed. A consumer is promised records in order, not batches."""

from collections.abc import Callable
from typing import Any

from tiercheck.wire import batches
from tiercheck.wire.batches import NO_PRODUCER, Batch, BatchHeader, ProducerStamp, split_batches
from tiercheck.wire.compression import Codec
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit, Slice
from tiercheck_reference.patching import Replacement
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.variants.declaring import Patch, patch, variant
from tiercheck_reference.variants.topic_settings import is_internal

_HIDDEN = 0x4000  # a bit of a batch's attributes that Kafka does not use
_TRANSACTIONAL = 0x10
_GAP_OFFSETS = 2


@variant()
def fence_batch() -> list[Patch]:
    """A transaction begins with a batch that takes an offset and is never served, as in Redpanda.
    The last stable offset of an open transaction points at it.

    Markers and compaction leave offsets without a record in Kafka too, so consumers step over them.
    """

    def fence(log: Log, header: BatchHeader) -> Batch | None:
        if not header.is_transactional or header.is_control:
            return None
        if log.producers.has_open_transaction(header.producer_id):
            return None
        producer = header.producer._replace(base_sequence=header.base_sequence - 1)
        return _hidden_batch(header, 1, producer)

    return _hiding(fence)


@variant(decides=["the offsets between batches"])
def offset_gaps() -> list[Patch]:
    """Two offsets stay unused before each batch but the first.

    Offsets must rise, but need not be dense: Kafka's own skip markers and compacted records.
    """

    def gap(log: Log, header: BatchHeader) -> Batch | None:
        is_due = header.base_offset > 0 and not header.attributes & _HIDDEN
        return _hidden_batch(header, _GAP_OFFSETS, NO_PRODUCER) if is_due else None

    return _hiding(gap)


# A gap between the halves would move records from the offsets that their producer is told.
@variant(decides=["the offsets between batches"])
def splits_batches() -> list[Patch]:
    """A batch of a producer that is not idempotent is stored and served as two halves.

    Each record keeps its offset and content, and no client API shows where a batch ends.
    """

    def append_copy(sound: Replacement, log: Log, batch: Batch) -> Any:
        header = batch.header
        if is_internal(log) or header.producer_id >= 0 or header.record_count < 2:
            return sound(log, batch)
        records, middle = batch.records(), header.record_count // 2
        for half in (records[:middle], records[middle:]):
            span = header._replace(base_offset=half[0].offset, last_offset_delta=len(half) - 1)
            sound(log, Batch(span, b"").rewritten(half))
        return header

    return [patch(Log, "append_copy", append_copy)]


@variant()
def recompresses() -> list[Patch]:
    """Every batch is stored and served with LZ4, whatever the producer or the topic asks for.

    A consumer reads any codec, and gets the same records. Kafka does so with `compression.type`.
    """

    def accept(sound: Replacement, partition: Partition, data: bytes) -> Batch:
        batch: Batch = sound(partition, data)
        return batch.repacked(Codec.LZ4, batch.header.max_timestamp_ms)

    return [patch(Partition, "accept", accept)]


def _hidden_batch(before: BatchHeader, offsets: int, producer: ProducerStamp) -> Batch:
    """It is dated like the batch that follows, so that it moves no time limit."""
    header = before._replace(
        attributes=_HIDDEN | (0 if producer is NO_PRODUCER else _TRANSACTIONAL),
        last_offset_delta=offsets - 1,
        producer_id=producer.id,
        producer_epoch=producer.epoch,
        base_sequence=producer.base_sequence,
        record_count=0,
    )
    return batches._assemble(header, b"")


def _hiding(hidden_before: Callable[[Log, BatchHeader], Batch | None]) -> list[Patch]:
    """Stores what `hidden_before` gives just before a batch, and leaves it out of every read."""

    def append_copy(sound: Replacement, log: Log, batch: Batch) -> Any:
        if not is_internal(log) and (hidden := hidden_before(log, batch.header)):
            sound(log, hidden)
            batch = batch.placed(log.end_offset, batch.header.leader_epoch)
        return sound(log, batch)

    def read_local(sound: Replacement, segment: Segment, offset: int, limit: ReadLimit) -> Any:
        while _is_all_hidden(found := sound(segment, offset, limit)):
            offset = found.end_offset_exclusive
        return _served(found)

    async def read_remote(
        sound: Replacement,
        reader: RemoteReader,
        metadata: RemoteSegmentMetadata,
        offset: int,
        limit: ReadLimit,
    ) -> Slice | None:
        while _is_all_hidden(found := await sound(reader, metadata, offset, limit)):
            offset = found.end_offset_exclusive
        return _served(found)

    return [
        patch(Log, "append_copy", append_copy),
        patch(Segment, "read", read_local),
        patch(RemoteReader, "read", read_remote),
    ]


def _is_all_hidden(found: Slice | None) -> bool:
    return found is not None and bool(found.data) and not _visible_data(found)


def _served(found: Slice | None) -> Slice | None:
    return None if found is None else found._replace(data=_visible_data(found))


def _visible_data(found: Slice) -> bytes:
    stored = split_batches(found.data)
    return b"".join(each.data for each in stored if not each.header.attributes & _HIDDEN)
