"""TOMB: deletions that go unseen, never end, or are undone."""

from typing import Any

from tiercheck.wire.batches import _DELETE_HORIZON, Batch, BatchHeader
from tiercheck.wire.records import Record
from tiercheck_reference.log import compaction, files, swap
from tiercheck_reference.log.cleaner import Interrupted
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.mutants.batches import with_each_batch
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.seams import Disk
from tiercheck_reference.tiering.reader import RemoteReader


@mutant(compaction, "is_tombstone", breaks="TOMB-01,CMP-01")
def empty_value_is_a_tombstone(sound: Replacement, record: Record) -> bool:
    """The cleaner does not tell a value of no bytes from null."""
    return not record.value


@mutant(CleaningRound, "note_keys", breaks="TOMB-02,TOMB-06")
def tombstone_displaces_nothing(sound: Replacement, self: CleaningRound, batch: Batch) -> None:
    """Tombstones are left out of the offset map, so the values before them outlive them."""
    sound(self, batch.rewritten([each for each in batch.records() if each.value is not None]))


@mutant(CleaningRound, "filter", breaks="TOMB-02")
def pass_without_a_live_key_is_given_up(
    sound: Replacement, self: CleaningRound, batch: Batch, now_ms: int
) -> Any:
    """The cleaner gives up on a log in which every key ends in a tombstone."""
    newest = {
        record.key: record.value
        for segment in self._log.segments[:-1]
        for batches in segment.scan()
        for each in batches
        if not each.header.is_control
        for record in each.records()
    }
    if newest and all(value is None for value in newest.values()):
        raise Interrupted
    return sound(self, batch, now_ms)


@mutant(CleaningRound, "record_survives", breaks="TOMB-03")
def first_pass_drops_tombstones(
    sound: Replacement, self: CleaningRound, record: Record, *rest: Any
) -> bool:
    """A tombstone goes in the same pass as the values before it."""
    return record.value is not None and sound(self, record, *rest)


@mutant(CleaningRound, "record_survives", breaks="TOMB-03,TOMB-04")
def tombstone_ages_from_its_timestamp(
    sound: Replacement, self: CleaningRound, record: Record, header: BatchHeader, now_ms: int
) -> bool:
    """`delete.retention.ms` counts from a tombstone's own time, not from its first pass."""
    is_old = now_ms - record.timestamp_ms > self._log.config.delete_retention_ms
    return not (record.value is None and is_old) and sound(self, record, header, now_ms)


def _without_horizon(batch: Batch) -> Batch:
    """Only fit for `rewritten`, which takes the records from its caller."""
    attributes = batch.header.attributes & ~_DELETE_HORIZON
    return batch._replace(header=batch.header._replace(attributes=attributes))


@mutant(CleaningRound, "_rebuild", breaks="TOMB-04")
def rewrite_renews_the_horizon(
    sound: Replacement,
    self: CleaningRound,
    batch: Batch,
    survivors: list[Record],
    needs_horizon: bool,
    now_ms: int,
) -> Any:
    """A batch that loses a record gets a new delete horizon."""
    if needs_horizon and len(survivors) < batch.header.record_count:
        batch = _without_horizon(batch)
    return sound(self, batch, survivors, needs_horizon, now_ms)


@mutant(CleaningRound, "_rebuild", breaks="TOMB-04")
def restart_renews_the_horizon(
    sound: Replacement,
    self: CleaningRound,
    batch: Batch,
    survivors: list[Record],
    needs_horizon: bool,
    now_ms: int,
) -> Any:
    """The cleaner distrusts the horizons of batches from before a restart, and sets new ones."""
    if needs_horizon and batch.header.leader_epoch < self._log.leader_epochs[-1][0]:
        batch = _without_horizon(batch)
    return sound(self, batch, survivors, needs_horizon, now_ms)


@mutant(compaction, "is_past_horizon", breaks="TOMB-05")
def horizon_never_passes(sound: Replacement, header: BatchHeader, now_ms: int) -> Any:
    """The horizon, in milliseconds, is compared with a clock in seconds."""
    return sound(header, now_ms // 1000)


@mutant(swap, "complete_swap", breaks="TOMB-06")
def restart_revives_an_uncleaned_segment(
    sound: Replacement, disk: Disk, folder: str, base_offsets: list[int], end_offset: int
) -> None:
    """The oldest segment's original is parked under a name that recovery takes for a swap."""
    first = base_offsets[0]
    parked = swap._swap_path(folder, first, first + 1)
    is_oldest = first == files.segment_files(disk, folder)[0][0]
    if is_oldest and not disk.exists(parked):
        disk.write(parked, disk.read(files.segment_path(folder, first, files.LOG)))
    sound(disk, folder, base_offsets, end_offset)


@mutant(RemoteReader, "read", breaks="TOMB-07,FETCH-02")
async def remote_read_hides_tombstones(sound: Replacement, *arguments: Any) -> Any:
    """A remote read leaves out the records that have a null value."""

    def without_tombstones(batch: Batch) -> Batch:
        values = [record for record in batch.records() if record.value is not None]
        return batch if len(values) == batch.header.record_count else batch.rewritten(values)

    return with_each_batch(await sound(*arguments), without_tombstones)


@mutant(CleaningRound, "marker_is_needed", breaks="TOMB-08")
def marker_expires_before_its_records(sound: Replacement, *arguments: Any) -> bool:
    """A marker ages like a tombstone although records of its transaction remain."""
    return False


@mutant(CleaningRound, "_filter_marker", breaks="TOMB-08")
def marker_goes_with_its_records(
    sound: Replacement, self: CleaningRound, batch: Batch, now_ms: int
) -> Any:
    """A marker is removed in the same pass as the last record of its transaction."""
    if self.marker_is_needed(batch.header):
        return sound(self, batch, now_ms)
    return self._rebuild(batch, [], False, now_ms)


@mutant(CleaningRound, "_rebuild", breaks="TOMB-02,TOMB-06")
def tombstone_spares_its_own_batch(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """A value stays if its tombstone was written in the same batch."""
    records = batch.records()
    deleted = {record.key for record in records if record.value is None}
    spared = {record for record in records if record.key in deleted and record.value is not None}
    return sound(self, batch, sorted({*survivors, *spared}), *rest)
