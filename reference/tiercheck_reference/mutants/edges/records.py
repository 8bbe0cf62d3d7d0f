"""Fields that are too narrow, keys that are compared loosely, and limits that are off by one."""

import hashlib
from dataclasses import replace
from typing import Any

from tiercheck.wire.batches import Batch
from tiercheck.wire.records import Record
from tiercheck_reference.api import fetch
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.config.topic import Limits, TopicConfig
from tiercheck_reference.log import retention, slices, validation
from tiercheck_reference.log.cleaner import CleaningPass, Interrupted
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.retention import Span
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit
from tiercheck_reference.mutants.batches import with_each_batch
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.remote_log import RemoteLog

_LARGEST_SHORT = 2**15 - 1
_LARGEST_TWO_BYTE_VARINT = 8191
_CLEANER_BUFFER_BYTES = 512 * 1024


@mutant(validation, "_as_stored", breaks="LOG-03")
def key_length_is_a_short(sound: Replacement, *arguments: Any) -> Any:
    """A key of more than 32,767 bytes is cut to that length."""
    batch = sound(*arguments)
    if len(batch.data) <= _LARGEST_SHORT:
        return batch
    return batch.rewritten(
        [r._replace(key=r.key and r.key[:_LARGEST_SHORT]) for r in batch.records()]
    )


@mutant(RemoteReader, "read", breaks="FETCH-01")
async def remote_read_skips_a_long_batch(sound: Replacement, *arguments: Any) -> Any:
    """A remote batch whose offset deltas need three bytes is passed over."""

    def unless_long(batch: Batch) -> Batch | None:
        return batch if batch.header.last_offset_delta <= _LARGEST_TWO_BYTE_VARINT else None

    return with_each_batch(await sound(*arguments), unless_long)


@mutant(RemoteReader, "read", breaks="FETCH-01")
async def remote_read_loses_the_append_time(sound: Replacement, *arguments: Any) -> Any:
    """A batch with LogAppendTime comes back from the store with its producer's times."""
    return with_each_batch(await sound(*arguments), _with_create_time)


def _with_create_time(batch: Batch) -> Batch:
    if not batch.header.has_log_append_time:
        return batch
    plain = Batch(batch.header._replace(attributes=batch.header.codec), batch.data)
    return plain.rewritten(plain.records())


@mutant(CleaningRound, "_rebuild", breaks="CMP-02")
def rewrite_restamps_the_append_time(
    sound: Replacement, self: CleaningRound, batch: Batch, *rest: Any
) -> Any:
    """A batch with LogAppendTime gets the time of the pass that rewrites it."""
    kept = sound(self, batch, *rest)
    if kept is None or kept is batch or not batch.header.has_log_append_time:
        return kept
    return kept.with_log_append_time(self._log.clock.now_ms())


@mutant(CleaningRound, "_rebuild", breaks="CMP-02,CMP-12")
def rewrite_keeps_63_headers(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """A rewritten record keeps as many headers as a varint of one byte can count."""
    return sound(self, batch, [r._replace(headers=r.headers[:63]) for r in survivors], *rest)


@mutant(CleaningRound, "note_keys", breaks="CMP-19")
def keys_are_compared_by_md5(sound: Replacement, self: CleaningRound, batch: Batch) -> None:
    """A key's MD5 digest stands for the key, as in Kafka."""
    sound(self, batch)
    digests = {key: hashlib.md5(key, usedforsecurity=False).digest() for key in self.latest_offsets}
    latest = {
        digests[key]: self.latest_offsets[key]
        for key in sorted(digests, key=self.latest_offsets.__getitem__)
    }
    self.latest_offsets.update({key: latest[digest] for key, digest in digests.items()})


@mutant(slices, "take_batches", breaks="FETCH-05")
def remote_fetch_limit_is_one_byte_too_wide(
    sound: Replacement, data: bytes, limit: ReadLimit
) -> Any:
    """A batch that ends one byte past the limit of a remote fetch is still sent."""
    return sound(data, limit._replace(max_bytes=limit.max_bytes + 1))


@mutant(Segment, "read", breaks="LOG-10")
def local_fetch_limit_leaves_out_the_batch_prefix(
    sound: Replacement, self: Segment, offset: int, limit: ReadLimit
) -> Any:
    """The 12 bytes of a batch's offset and length do not count against a local fetch's limit."""
    return sound(self, offset, limit._replace(max_bytes=limit.max_bytes + 12))


@mutant(validation, "check_size", breaks="LOG-25")
def batch_at_the_size_limit_is_refused(
    sound: Replacement, batch: Batch, config: TopicConfig
) -> None:
    """`max.message.bytes` is taken for the first size that is too large."""
    sound(batch, replace(config, max_message_bytes=config.max_message_bytes - 1))


@mutant(CleaningPass, "_clean_into", breaks="CMP-03")
def cleaner_buffer_ends_at_the_size_limit(
    sound: Replacement, self: CleaningPass, cleaned: Segment, source: Segment
) -> Any:
    """A pass gives up at a batch above its buffer and `max.message.bytes` (KAFKA-6834)."""
    room_bytes = max(_CLEANER_BUFFER_BYTES, self._log.config.max_message_bytes)
    if any(header.size_bytes > room_bytes for _, header in source.headers(0)):
        raise Interrupted
    return sound(self, cleaned, source)


@mutant(retention, "is_surplus", breaks="RET-14")
def size_limit_is_one_byte_too_low(
    sound: Replacement, span: Span, limits: Limits, total_bytes: int
) -> Any:
    """A segment goes although one byte less than the size limit is then left."""
    return sound(span, limits, total_bytes + 1)


@mutant(RemoteLogManager, "unretained", breaks="RET-07")
def segment_that_ends_at_log_start_is_deleted(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> Any:
    """A remote segment is deleted although its last record is the first of the log."""
    start = remote.log.start_offset
    finished = self._metadata.of(remote.partition.id).finished
    ending_there = [each for each in finished if each.start_offset < each.end_offset == start]
    return [*sound(self, remote), *ending_there]


@mutant(fetch, "_read_remote", breaks="FETCH-05")
async def remote_fetch_without_room_reads_nothing(
    sound: Replacement, read: PartitionRead, max_bytes: int, wait_ms: int
) -> None:
    """A remote fetch with a limit of 0 is not owed its first batch, as in Kafka 4.4."""
    if read.limit(max_bytes, is_first=True).max_bytes:
        await sound(read, max_bytes, wait_ms)
