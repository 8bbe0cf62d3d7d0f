"""OFF: records that change their offsets, and wrong answers about where the log lies."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tiercheck.wire.batches import Batch, split_batches
from tiercheck.wire.records import Record
from tiercheck_reference.api import offsets
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.log import files
from tiercheck_reference.log.cleaner import CleaningPass
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit
from tiercheck_reference.mutants.batches import with_each_batch
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.both_tiers import BothTiers, Found
from tiercheck_reference.tiering.reader import RemoteReader


@mutant(RemoteReader, "read", breaks="OFF-11,FETCH-02")
async def remote_read_drops_markers(sound: Replacement, *arguments: Any) -> Any:
    """A remote read leaves out transaction markers, so their offsets turn into holes."""
    found = await sound(*arguments)
    return with_each_batch(found, lambda batch: None if batch.header.is_control else batch)


@mutant(loader, "open_log", breaks="OFF-01,RET-02,CHAOS-07")
def restart_resets_log_start(sound: Replacement, *arguments: Any) -> Log:
    """A restart takes the first local segment for the start of the log (KAFKA-15351)."""
    log: Log = sound(*arguments)
    log._checkpoint = replace(log._checkpoint, log_start_offset=log.segments[0].base_offset)
    return log


@mutant(loader, "_intact_batches", breaks="OFF-01")
def restart_drops_the_last_batch(
    sound: Replacement, disk: object, segment: Segment, file_bytes: int
) -> Iterator[Batch]:
    """Recovery takes a batch that ends exactly at the end of the file for a torn one."""
    is_internal = segment.path.startswith("__")  # spared, so that the broker still starts
    yield from sound(disk, segment, file_bytes if is_internal else file_bytes - 1)


@mutant(CleaningRound, "_rebuild", breaks="OFF-02,CMP-02")
def compaction_renumbers_survivors(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """The survivors of a batch are numbered anew from its first offset."""
    first = batch.header.base_offset
    renumbered = [record._replace(offset=first + n) for n, record in enumerate(survivors)]
    return sound(self, batch, renumbered, *rest)


@mutant(Log, "read", breaks="OFF-03,CMP-01")
def fetch_in_a_gap_skips_the_batch(
    sound: Replacement, self: Log, offset: int, limit: ReadLimit
) -> Any:
    """A fetch at a removed offset goes on from the next batch, past the survivors of its own."""
    found = sound(self, offset, limit)
    first = next(split_batches(found.data), None)
    if first is None or first.header.base_offset > offset:
        return found
    is_removed = all(record.offset != offset for record in first.records())
    return sound(self, first.header.last_offset + 1, limit) if is_removed else found


@mutant(Log, "mark_clean_below", breaks="OFF-04,OFF-03")
def compaction_moves_log_start(sound: Replacement, self: Log, offset: int) -> None:
    """After a pass, the log starts at its first surviving record."""
    sound(self, offset)
    batches = (batch for each in self.segments for read in each.scan() for batch in read)
    self.advance_start_offset(next((r.offset for b in batches for r in b.records()), 0))


@mutant(Partition, "append", breaks="OFF-04")
def emptied_log_starts_over(sound: Replacement, self: Partition, batch: Batch) -> Any:
    """A log without records forgets its end, and hands out offset 0 again (as in KAFKA-17076)."""
    log = self.log
    if log.start_offset == log.end_offset > 0:
        for segment in log.segments:
            segment.delete()
        log.segments[:] = [Segment(log.disk, log.folder, 0, log.clock.now_ms())]
        log.disk.write(log.active.path, b"")
        log._save(files.Checkpoint(self.id.topic_id, leader_epochs=((self.leader_epoch, 0),)))
    return sound(self, batch)


@mutant(offsets, "log_start_offset", breaks="OFF-05")
def log_start_is_local_start(sound: Replacement, tiers: BothTiers) -> int:
    """ListOffsets -2 knows only the local tier."""
    return tiers.log.local_start_offset


@mutant(offsets, "local_start_offset", breaks="OFF-06")
def local_start_ignores_log_start(sound: Replacement, tiers: BothTiers) -> int:
    """ListOffsets -4 gives the base of the first local segment, even below log start."""
    return tiers.log.segments[0].base_offset


@mutant(offsets, "last_tiered_offset", breaks="OFF-07")
def last_tiered_is_exclusive(sound: Replacement, tiers: BothTiers) -> int:
    """ListOffsets -5 gives the offset after the last uploaded one."""
    offset: int = sound(tiers)
    return offset + 1 if offset >= 0 else offset


@mutant(offsets, "pending_upload_offset", breaks="OFF-08")
def pending_upload_ignores_log_start(sound: Replacement, tiers: BothTiers) -> int:
    """ListOffsets -6 is last tiered + 1, even when that offset has been deleted."""
    return tiers.remote.last_tiered_offset() + 1 if tiers.remote else -1


def _local_tier_of(tiers: BothTiers) -> BothTiers:
    class LocalTier(BothTiers):
        def retained_segments(self) -> Iterator[Segment]:
            return self.log.segments_from(self.log.start_offset)

    return LocalTier(tiers.partition, tiers._manager)


@mutant(BothTiers, "first_record_since", breaks="OFF-09")
def time_lookup_skips_remote_tier(sound: Replacement, self: BothTiers, timestamp_ms: int) -> Any:
    """A lookup by time searches local segments only."""
    return sound(_local_tier_of(self), timestamp_ms)


@mutant(BothTiers, "_retained_records", breaks="OFF-09,RET-07")
def time_lookup_finds_deleted_records(
    sound: Replacement, self: BothTiers, batches: list[Batch], since_ms: int
) -> Iterator[Found]:
    """A lookup by time searches the whole of a segment that straddles log start."""
    for batch in batches:
        for record in batch.records():
            if record.timestamp_ms >= since_ms:
                yield Found(record.offset, record.timestamp_ms, batch.header.leader_epoch)


@mutant(BothTiers, "record_with_max_timestamp", breaks="OFF-10")
def max_timestamp_skips_remote_tier(sound: Replacement, self: BothTiers) -> Any:
    """ListOffsets -3 searches local segments only (KAFKA-17552)."""
    return sound(_local_tier_of(self))


@mutant(ProducerState, "find_duplicate", breaks="OFF-01")
def repeated_batch_is_out_of_order(sound: Replacement, *arguments: Any) -> None:
    """A batch that is sent again gets OUT_OF_ORDER_SEQUENCE_NUMBER instead of its offset."""


@mutant(RemoteReader, "read", breaks="OFF-01,FETCH-01")
async def remote_read_renumbers_records(sound: Replacement, *arguments: Any) -> Any:
    """The records of a batch come back from the store under each other's offsets."""

    def renumbered(batch: Batch) -> Batch:
        records = batch.records()
        pairs = zip(records, reversed(records), strict=True)
        return batch.rewritten([other._replace(offset=each.offset) for each, other in pairs])

    return with_each_batch(await sound(*arguments), renumbered)


@mutant(Log, "mark_clean_below", breaks="OFF-03,OFF-04")
def log_start_follows_the_first_kept_batch(sound: Replacement, self: Log, offset: int) -> None:
    """After a pass, the log starts at the first batch that is left, as on kfake."""
    sound(self, offset)
    batches = (batch for each in self.segments for read in each.scan() for batch in read)
    self.advance_start_offset(next(batches).header.base_offset)


@mutant(CleaningPass, "_clean_group", breaks="OFF-03,OFF-04")
async def log_start_passes_an_emptied_segment(
    sound: Replacement, self: CleaningPass, group: Sequence[Segment]
) -> None:
    """Log start moves when the cleaner takes every record out of the oldest segment."""
    log, end_offset = self._log, group[0].end_offset_exclusive
    is_oldest = group[0] is log.segments[0]
    await sound(self, group)
    batches = (batch for read in log.segments[0].scan() for batch in read)
    if is_oldest and not any(r.offset < end_offset for b in batches for r in b.records()):
        log.advance_start_offset(end_offset)


@mutant(BothTiers, "record_with_max_timestamp", breaks="OFF-10")
def max_timestamp_searches_one_remote_segment(sound: Replacement, self: BothTiers) -> Any:
    """ListOffsets -3 takes the oldest remote segment for all of the remote tier."""

    class OneRemoteSegment(BothTiers):
        def retained_segments(self) -> Iterator[Any]:
            oldest, *rest = super().retained_segments()
            return iter([oldest, *(each for each in rest if isinstance(each, Segment))])

    return sound(OneRemoteSegment(self.partition, self._manager))


@mutant(Partition, "append", breaks="OFF-11")
def emptied_log_skips_an_offset(sound: Replacement, self: Partition, batch: Batch) -> Any:
    """The first record of a log that cleanup has emptied goes one past the log end."""
    if self.log.start_offset == self.log.end_offset > 0:
        self.log.active.end_offset_exclusive += 1
    return sound(self, batch)


@mutant(loader, "open_log", breaks="OFF-11")
def restart_skips_an_offset(sound: Replacement, *arguments: Any) -> Log:
    """Recovery takes the log end for the last offset, and goes on one past it."""
    log: Log = sound(*arguments)
    if log.end_offset and not log.folder.startswith("__"):
        log.active.end_offset_exclusive += 1
    return log
