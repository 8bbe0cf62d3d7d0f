"""FETCH: remote reads that differ from what the local disk would have given."""

from collections.abc import Sequence
from typing import Any, NoReturn

from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.api import fetch
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit, Slice
from tiercheck_reference.mutants.batches import with_each_batch
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.both_tiers import BothTiers
from tiercheck_reference.tiering.reader import RemoteReader


@mutant(RemoteReader, "read", breaks="FETCH-01,FETCH-03,FETCH-04")
def remote_read_is_off_by_one(
    sound: Replacement,
    self: RemoteReader,
    metadata: RemoteSegmentMetadata,
    offset: int,
    limit: ReadLimit,
) -> Any:
    """A remote read skips a batch whose last offset is the one asked for."""
    return sound(self, metadata, offset + 1, limit)


@mutant(RemoteReader, "read", breaks="FETCH-02")
async def remote_read_loses_the_leader_epoch(sound: Replacement, *arguments: Any) -> Any:
    """Remote batches come back without their leader epoch, which no checksum covers."""
    found = await sound(*arguments)
    return with_each_batch(found, lambda batch: batch.placed(batch.header.base_offset, -1))


def _out_of_range(offset: int, limit: ReadLimit) -> NoReturn:
    raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)


@mutant(Log, "delete_segments_below", breaks="FETCH-03,FETCH-01")
def eviction_precedes_local_start(sound: Replacement, self: Log, offset: int) -> None:
    """Evicted offsets are out of range until local start moves, a round later (KAFKA-16073)."""
    if offset <= self.start_offset:
        sound(self, offset)
        return
    for segment in [each for each in self.segments[:-1] if each.end_offset_exclusive <= offset]:
        if "read" in vars(segment):
            sound(self, segment.end_offset_exclusive)
        vars(segment)["read"] = _out_of_range


@mutant(RemoteReader, "read", breaks="FETCH-04")
async def remote_read_cuts_the_first_batch(
    sound: Replacement,
    self: RemoteReader,
    metadata: RemoteSegmentMetadata,
    offset: int,
    limit: ReadLimit,
) -> Any:
    """A remote read into the middle of a batch leaves out the records before the offset."""

    def cut(batch: Batch) -> Batch:
        if batch.header.base_offset >= offset:
            return batch
        return batch.rewritten([record for record in batch.records() if record.offset >= offset])

    return with_each_batch(await sound(self, metadata, offset, limit), cut)


@mutant(PartitionRead, "limit", breaks="FETCH-05")
def remote_read_ignores_the_partition_limit(
    sound: Replacement, self: PartitionRead, budget_bytes: int, is_first: bool
) -> ReadLimit:
    """A remote read keeps to the request's byte limit, but not to the partition's."""
    limit: ReadLimit = sound(self, budget_bytes, is_first)
    return limit._replace(max_bytes=max(0, budget_bytes)) if self.is_remote else limit


@mutant(Partition, "check_fetch_offset", breaks="FETCH-06")
def fetch_serves_one_below_log_start(sound: Replacement, self: Partition, offset: int) -> None:
    """The last deleted offset of a tiered log can still be fetched."""
    if not (self.log.config.is_tiered and 0 <= offset == self.log.start_offset - 1):
        sound(self, offset)


@mutant(BothTiers, "aborted_between", breaks="FETCH-07")
async def abort_list_skips_local_tier(
    sound: Replacement, self: BothTiers, start_offset: int, end_offset_exclusive: int
) -> list[AbortedTransaction]:
    """A remote read misses an abort whose marker is still only on the local disk."""
    found = await sound(self, start_offset, end_offset_exclusive)
    return [each for each in found if self.is_remote_only(each.last_offset)]


@mutant(BothTiers, "aborted_between", breaks="FETCH-07")
async def abort_list_skips_later_remote_segments(
    sound: Replacement, self: BothTiers, start_offset: int, end_offset_exclusive: int
) -> list[AbortedTransaction]:
    """A remote read looks for aborts in its own segment and on the local disk, but not between."""
    own = next(self.remote_only_segments(start_offset), None)
    found = await sound(self, start_offset, end_offset_exclusive)
    own_end = -1 if own is None else own.end_offset
    return [t for t in found if t.last_offset <= own_end or not self.is_remote_only(t.last_offset)]


@mutant(loader, "_load_sealed", breaks="FETCH-07")
def restart_loses_abort_indexes(
    sound: Replacement, disk: object, segment: Segment, *rest: Any
) -> None:
    """Recovery does not load the abort indexes of sealed segments."""
    sound(disk, segment, *rest)
    segment.aborted = []


@mutant(fetch, "_reply", breaks="FETCH-08")
def remote_reply_calls_everything_stable(sound: Replacement, read: PartitionRead) -> Any:
    """A remote reply gives the high watermark as the last stable offset."""
    if read.is_remote:
        read.last_stable_offset = read.high_watermark
    return sound(read)


@mutant(fetch, "enforce_byte_budget", breaks="FETCH-09")
def local_partition_starves_remote_ones(
    sound: Replacement, reads: Sequence[PartitionRead], max_bytes: int
) -> None:
    """A fetch that names any local partition is answered without its remote data."""
    if not all(read.is_remote for read in reads):
        for read in reads:
            if read.is_remote:
                read.records = Slice()
    sound(reads, max_bytes)


@mutant(fetch, "enforce_byte_budget", breaks="FETCH-09,FETCH-10")
def remote_results_are_mixed_up(
    sound: Replacement, reads: Sequence[PartitionRead], max_bytes: int
) -> None:
    """The results of one fetch's remote reads are paired with its partitions in reverse."""
    remote = [read for read in reads if read.is_remote]
    for read, records in zip(remote, [each.records for each in reversed(remote)], strict=True):
        read.records = records
    sound(reads, max_bytes)


@mutant(RemoteReader, "read", breaks="FETCH-11")
async def remote_read_stops_at_a_gap(sound: Replacement, *arguments: Any) -> Any:
    """A fetch in the gap at a remote segment's tail never moves on to the next (KAFKA-15388)."""
    return await sound(*arguments) or Slice()


@mutant(BothTiers, "read", breaks="FETCH-11")
async def remote_gap_never_leads_to_local_tier(
    sound: Replacement, self: BothTiers, offset: int, limit: ReadLimit
) -> Slice:
    """A fetch in the gap at the end of the last remote segment comes back empty."""
    found: Slice = await sound(self, offset, limit)
    return found if self.is_remote_only(found.end_offset_exclusive - 1) else Slice()


@mutant(fetch, "enforce_byte_budget", breaks="FETCH-05")
def remote_bytes_are_not_charged(
    sound: Replacement, reads: Sequence[PartitionRead], max_bytes: int
) -> None:
    """Remote data does not count against the byte limit of a fetch (KAFKA-19462)."""
    sound([read for read in reads if not read.is_remote], max_bytes)
