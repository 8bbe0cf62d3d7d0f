"""LOG: defects that show without tiering or compaction."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from tiercheck.wire.batches import Batch, BatchHeader, split_batches
from tiercheck.wire.codes import ErrorCode, Isolation, MalformedData, OffsetQuery
from tiercheck.wire.compression import Codec
from tiercheck.wire.messages import Message
from tiercheck_reference.api import fetch, offsets
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.topic import Limits
from tiercheck_reference.coordinators.offsets import Commit, CommittedOffsets, OffsetKey
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import retention
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.retention import Span
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit
from tiercheck_reference.mutants.batches import with_each_batch
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.both_tiers import BothTiers, Found

_LONG_BATCH_RECORDS = 6


@mutant(offsets, "_trim", breaks="LOG-01")
def trim_of_a_missing_partition_hangs_up(sound: Replacement, *arguments: Any) -> Any:
    """DeleteRecords for a partition that does not exist closes the connection."""
    trim = sound(*arguments)
    if trim.outcome.code is ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
        raise MalformedData("no such partition")
    return trim


@mutant(offsets, "_list_offset", breaks="LOG-01")
async def lookup_in_a_deleted_topic_hangs_up(
    sound: Replacement, context: Context, topic: str, *rest: Any
) -> Message:
    """ListOffsets for a topic that has been deleted closes the connection."""
    served = vars(context.node).setdefault("_served", set())
    if topic in context.node.image.topics:
        served.add(topic)
    elif topic in served:
        raise MalformedData("the topic's log is gone")
    return await sound(context, topic, *rest)


@mutant(Partition, "accept", breaks="LOG-02")
def long_batch_is_stored_backwards(sound: Replacement, *arguments: Any) -> Batch:
    """The records of a batch of more than six are stored in reverse."""
    batch: Batch = sound(*arguments)
    if batch.header.record_count <= _LONG_BATCH_RECORDS:
        return batch
    backwards = enumerate(reversed(batch.records()))
    return batch.rewritten([record._replace(offset=delta) for delta, record in backwards])


@mutant(Partition, "accept", breaks="LOG-03")
def repeated_header_is_stored_once(sound: Replacement, *arguments: Any) -> Batch:
    """Headers pass through a map, which keeps the last value of each name."""
    batch: Batch = sound(*arguments)
    records = [each._replace(headers=tuple(dict(each.headers).items())) for each in batch.records()]
    return batch.rewritten(records)


@mutant(Partition, "accept", breaks="LOG-04")
def timestamp_delta_is_unsigned(sound: Replacement, *arguments: Any) -> Batch:
    """A record that is older than the first of its batch gets that one's timestamp."""
    batch: Batch = sound(*arguments)
    least_ms = batch.header.base_timestamp_ms
    records = [r._replace(timestamp_ms=max(r.timestamp_ms, least_ms)) for r in batch.records()]
    return batch.rewritten(records)


@mutant(Partition, "accept", breaks="LOG-05")
def zstd_batch_loses_its_last_record(sound: Replacement, *arguments: Any) -> Batch:
    """A zstd stream is not read to its end, so the batch is stored without its last record."""
    batch: Batch = sound(*arguments)
    return batch.rewritten(batch.records()[:-1]) if batch.header.codec is Codec.ZSTD else batch


@mutant(fetch, "_reply", breaks="LOG-06")
def high_watermark_names_the_last_record(sound: Replacement, read: PartitionRead) -> Any:
    """A reply with local records gives the last offset as the high watermark, not the next."""
    if read.records.data and not read.is_remote:
        read.high_watermark -= 1
    return sound(read)


@mutant(offsets, "log_start_offset", breaks="LOG-07")
def empty_log_has_no_earliest_offset(sound: Replacement, tiers: BothTiers) -> Any:
    """ListOffsets -2 gives -1 until the first record is written."""
    return sound(tiers) if tiers.log.end_offset else -1


@mutant(Log, "read", breaks="LOG-08")
def local_read_skips_the_batch_it_begins_in(
    sound: Replacement, self: Log, offset: int, limit: ReadLimit
) -> Any:
    """A read from inside a batch on the disk begins with the next batch, if there is one."""
    found = sound(self, offset, limit)
    return with_each_batch(found, lambda b: b if b.header.base_offset >= offset else None) or found


@mutant(Partition, "check_fetch_offset", breaks="LOG-09")
def fetch_past_the_end_waits(sound: Replacement, self: Partition, offset: int) -> None:
    """A fetch beyond the log end is treated like one at it."""
    sound(self, min(offset, self.log.end_offset))


@mutant(PartitionRead, "limit", breaks="LOG-10")
def byte_budget_is_not_kept(
    sound: Replacement, self: PartitionRead, budget_bytes: int, is_first: bool
) -> Any:
    """Each partition keeps to its own byte limit, and none to the request's."""
    return sound(self, self.wanted.partition_max_bytes, is_first)


@mutant(BothTiers, "_first_of", breaks="LOG-11")
def time_lookup_stops_at_the_batch(
    sound: Replacement, self: BothTiers, batch: Batch, since_ms: int
) -> Any:
    """A lookup by time finds the right batch, and answers with its first retained record."""
    return sound(self, batch, since_ms) and sound(self, batch, 0)


@mutant(offsets, "find_offset", breaks="LOG-12")
async def max_timestamp_names_the_batchs_last_offset(
    sound: Replacement, tiers: BothTiers, timestamp: int, isolation: Isolation
) -> Found:
    """ListOffsets -3 gives the last offset of the batch with the greatest timestamp."""
    found: Found = await sound(tiers, timestamp, isolation)
    if timestamp != OffsetQuery.MAX_TIMESTAMP or found.offset < tiers.log.local_start_offset:
        return found
    data = tiers.log.read(found.offset, ReadLimit(tiers.log.end_offset, 0, True)).data
    return found._replace(offset=next(split_batches(data)).header.last_offset)


@mutant(retention, "is_too_old", breaks="LOG-13")
def age_is_counted_in_whole_minutes(
    sound: Replacement, span: Span, limits: Limits, now_ms: int
) -> Any:
    """A segment's age is rounded down to minutes, so a shorter `retention.ms` is overshot."""
    return sound(span, limits, now_ms - (now_ms - span.timestamp_ms) % 60_000)


@mutant(retention, "local_bytes", breaks="LOG-14")
def size_of_a_plain_log_is_halved(sound: Replacement, log: Log, limits: Limits) -> Any:
    """A log that is not tiered counts as half its size against `retention.bytes`."""
    return sound(log, limits) // (1 if log.config.is_tiered else 2)


@mutant(retention, "end_of_expired_prefix", breaks="LOG-15")
def limits_are_applied_at_a_quarter(
    sound: Replacement, spans: Iterator[Span], limits: Limits, *rest: Any
) -> Any:
    """Retention goes by a quarter of each limit."""
    return sound(spans, Limits(*(limit and limit // 4 for limit in limits)), *rest)


@mutant(Partition, "delete_records_before", breaks="LOG-16")
def delete_records_keeps_whole_batches(sound: Replacement, self: Partition, offset: int) -> Any:
    """DeleteRecords for an offset inside a local batch moves log start to that batch's first."""
    if self.log.local_start_offset <= offset < self.high_watermark:
        data = self.log.read(offset, ReadLimit(self.log.end_offset, 0, True)).data
        offset = min([offset, *(batch.header.base_offset for batch in split_batches(data))])
    return sound(self, offset)


@mutant(Partition, "delete_records_before", breaks="LOG-17")
def trim_past_the_end_empties_the_log(sound: Replacement, self: Partition, offset: int) -> Any:
    """DeleteRecords above the high watermark is taken to mean the high watermark."""
    return sound(self, min(offset, self.high_watermark))


@mutant(Partition, "delete_records_before", breaks="LOG-24")
def compacted_topic_can_be_trimmed(sound: Replacement, self: Partition, offset: int) -> Any:
    """DeleteRecords does not look at the cleanup policy."""
    try:
        return sound(self, offset)
    except ApiError as error:
        if error.code is not ErrorCode.POLICY_VIOLATION:
            raise
    self.log.advance_start_offset(min(offset, self.high_watermark))
    return self.log.start_offset


@mutant(Log, "aborted_between", breaks="LOG-18")
def abort_list_omits_earlier_transactions(
    sound: Replacement, self: Log, start_offset: int, end_offset_exclusive: int
) -> Any:
    """A local reply names only the aborted transactions that begin within it."""
    found = sound(self, start_offset, end_offset_exclusive)
    return [each for each in found if each.first_offset >= start_offset]


@mutant(PartitionRead, "limit", breaks="LOG-19")
def committed_read_goes_to_the_high_watermark(
    sound: Replacement, self: PartitionRead, *rest: Any
) -> Any:
    """A read_committed fetch gives the right last stable offset, and records from beyond it."""
    self.readable_end_offset = max(self.readable_end_offset, self.high_watermark)
    return sound(self, *rest)


@mutant(Partition, "last_stable_offset", breaks="LOG-19")
def last_stable_offset_stays_below_a_trim(sound: Replacement, self: Partition) -> Any:
    """The last stable offset is an open transaction's first, even if that is below log start."""
    undecided = self.log.producers.first_undecided_offset()
    return sound(self) if undecided is None else min(sound(self), undecided)


@mutant(ProducerState, "find_duplicate", breaks="LOG-20")
def only_the_last_batch_is_remembered(
    sound: Replacement, self: ProducerState, header: BatchHeader
) -> Any:
    """A producer's earlier batch that is sent again is refused as out of order."""
    found = sound(self, header)
    return found if found and found == self._producers[header.producer_id].batches[-1] else None


@mutant(loader, "remove_log", breaks="LOG-21,DEL-04")
def namesake_inherits_the_log_folder(
    sound: Replacement, disk: object, folder: str, topic_id: UUID
) -> None:
    """A deleted partition's folder stays, and a new topic of that name opens it."""


@mutant(CommittedOffsets, "put", breaks="LOG-22")
def committed_offset_is_stored_one_too_low(
    sound: Replacement, self: CommittedOffsets, key: OffsetKey, commit: Commit
) -> None:
    """A commit is taken to name the next record, and stored as the last one that was read."""
    lower = commit.committed._replace(offset=max(0, commit.committed.offset - 1))
    sound(self, key, commit._replace(committed=lower))


@mutant(loader, "_load_active", breaks="LOG-23")
def restart_empties_the_active_segment(
    sound: Replacement, disk: object, segment: Segment, *rest: Any
) -> None:
    """Recovery trusts sealed segments only, and begins a topic's active one anew."""
    if not segment.path.startswith("__"):  # spared, so that the broker still starts
        segment.truncate_file(0)
    sound(disk, segment, *rest)
