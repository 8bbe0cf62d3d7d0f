"""CMP: a cleaner that removes too much or too little, changes what stays, or gets in the way."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tiercheck.wire.batches import Batch, BatchHeader, build_batch
from tiercheck.wire.records import Record
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.log import compaction, files, retention, validation
from tiercheck_reference.log.cleaner import CleaningPass, Throttle
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import Slice
from tiercheck_reference.mutants.patching import Replacement, mutant


@mutant(CleaningRound, "_rebuild", breaks="CMP-01")
def first_value_in_a_batch_wins(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """Of a key that a batch holds twice, the cleaner keeps the older record."""
    first_of_key = {record.key: record for record in reversed(batch.records())}
    return sound(self, batch, sorted(first_of_key[each.key] for each in survivors), *rest)


@mutant(CleaningRound, "_rebuild", breaks="CMP-02")
def rewrite_drops_headers(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """Records lose their headers when the cleaner rewrites their batch."""
    return sound(self, batch, [record._replace(headers=()) for record in survivors], *rest)


@mutant(CleaningRound, "record_survives", breaks="CMP-03")
def cleaned_records_are_never_revisited(
    sound: Replacement, self: CleaningRound, record: Record, *rest: Any
) -> bool:
    """A value that has survived one pass stays, even when it is superseded later."""
    is_clean = record.offset < self._log.first_dirty_offset
    return (is_clean and record.value is not None) or sound(self, record, *rest)


@mutant(compaction, "cleanable_segments", breaks="CMP-04")
def pass_takes_in_the_active_segment(
    sound: Replacement, log: Log, last_stable_offset: int, now_ms: int
) -> Any:
    """A pass that is due rolls the active segment, and cleans that too."""
    if compaction.needs_cleaning(log, sound(log, last_stable_offset, now_ms), now_ms):
        log.roll()
    return sound(log, last_stable_offset, now_ms)


@mutant(compaction, "is_too_young", breaks="CMP-05")
def minimum_lag_goes_by_the_first_record(
    sound: Replacement, segment: Segment, config: TopicConfig, now_ms: int
) -> bool:
    """A segment is old enough to clean when its first record is."""
    lag_ms = config.min_compaction_lag_ms
    return lag_ms > 0 and segment.first_timestamp_ms > now_ms - lag_ms


@mutant(compaction, "is_overdue", breaks="CMP-06")
def maximum_lag_is_ignored(sound: Replacement, *arguments: Any) -> bool:
    """Only the dirty ratio starts a pass."""
    return False


@mutant(compaction, "cleanable_segments", breaks="CMP-07")
def cleaner_ignores_open_transactions(
    sound: Replacement, log: Log, last_stable_offset: int, now_ms: int
) -> Any:
    """Cleaning stops at the log's end, not at the last stable offset."""
    return sound(log, log.end_offset, now_ms)


@mutant(CleaningRound, "displaces_older_records", breaks="CMP-08")
def aborted_records_displace_committed_ones(
    sound: Replacement, self: CleaningRound, header: BatchHeader
) -> bool:
    """The keys of aborted transactions enter the offset map."""
    return not header.is_control


@mutant(CleaningRound, "__init__", breaks="CMP-08")
def cleaner_misses_aborts_beyond_its_pass(
    sound: Replacement, self: CleaningRound, log: Log, end_offset_exclusive: int
) -> None:
    """A pass knows only of the aborts whose markers lie in its own range."""
    sound(self, log, end_offset_exclusive)
    for aborted in self._aborted.values():
        aborted[:] = [each for each in aborted if each.last_offset < end_offset_exclusive]


@mutant(CleaningRound, "is_aborted", breaks="CMP-08")
def cleaner_takes_aborted_for_committed(sound: Replacement, *arguments: Any) -> bool:
    """The cleaner loses track of aborts, and treats their records as data."""
    return False


@mutant(CleaningRound, "keeps_empty_batch", breaks="CMP-09")
def cleaner_drops_a_producers_last_batch(
    sound: Replacement, self: CleaningRound, header: BatchHeader
) -> bool:
    """An emptied batch goes although it holds its producer's last sequence (KAFKA-5490)."""
    return header.last_offset + 1 == self.end_offset_exclusive


@mutant(loader, "restore_producers", breaks="CMP-09,LOG-20")
def restart_forgets_producers(sound: Replacement, *arguments: Any) -> ProducerState:
    """After a restart, a log knows only the producers that wrote to its active segment."""
    return ProducerState()


@mutant(Batch, "outline", breaks="CMP-10")
def only_the_first_key_is_checked(sound: Replacement, self: Batch) -> Any:
    """A compacted topic takes a record without a key, unless it opens its batch."""
    return sound(self)._replace(lacks_a_key=any(each.key is None for each in self.records()[:1]))


@mutant(retention, "retention_applies", breaks="CMP-11")
def retention_ignores_the_policy(sound: Replacement, log: Log) -> bool:
    """Time and size retention also apply under `cleanup.policy=compact`."""
    return True


@mutant(validation, "accept_batch", breaks="CMP-13,CMP-04")
def batch_is_compacted_on_arrival(
    sound: Replacement, data: bytes, config: TopicConfig, now_ms: int
) -> Batch:
    """A compacted topic stores only the last record of each key in a produced batch."""
    batch: Batch = sound(data, config, now_ms)
    if not config.compacts:
        return batch
    return batch.rewritten(sorted({record.key: record for record in batch.records()}.values()))


@mutant(Log, "read", breaks="CMP-14")
def cleaning_locks_readers_out(sound: Replacement, self: Log, *rest: Any) -> Any:
    """A partition serves no data while it is being cleaned."""
    return Slice() if self.is_being_cleaned else sound(self, *rest)


@mutant(CleaningPass, "run", breaks="CMP-15")
async def pass_keeps_every_original(sound: Replacement, self: CleaningPass) -> None:
    """A pass holds a second copy of all its segments until it ends."""
    disk = self._log.disk
    copies = {each.sibling(".original" + files.CLEANED): each for each in self._cleanable}
    for path, segment in copies.items():
        disk.write(path, disk.read(segment.path))
    try:
        await sound(self)
    finally:
        if not self._log.is_closed:
            for path in copies:
                disk.remove(path)


@mutant(Throttle, "charge", breaks="CMP-16")
def throttle_counts_kibibytes(sound: Replacement, self: Throttle, size_bytes: int) -> None:
    """The cleaner's I/O is charged in KiB against a limit in bytes."""
    sound(self, size_bytes // 1024)


@mutant(CleaningPass, "_clean_into", breaks="CMP-08")
async def abort_index_covers_only_the_mapped_part(
    sound: Replacement, self: CleaningPass, cleaned: Segment, source: Segment
) -> Any:
    """A segment in which the key map fills up keeps no abort from there on (KAFKA-13727)."""
    mapped = sorted(self._round.latest_offsets.values())
    if len(mapped) <= self._max_keys:
        return await sound(self, cleaned, source)
    end_offset, clean = mapped[self._max_keys], partial(CleaningRound.filter, self._round)
    vars(self._round)["filter"] = lambda batch, now_ms: (
        clean(batch, now_ms) if batch.header.base_offset < end_offset else batch
    )
    changed = await sound(self, cleaned, source)
    cleaned.aborted = [each for each in cleaned.aborted if each.first_offset < end_offset]
    return changed


@mutant(CleaningRound, "note_keys", breaks="CMP-08")
def second_read_finds_aborts_used_up(sound: Replacement, self: CleaningRound, batch: Batch) -> None:
    """Passing a marker uses its abort up, and reading again does not rewind that (KAFKA-20036)."""
    sound(self, batch)
    if batch.header.is_control:
        lists = [each.aborted for each in self._log.segments]
        for aborted in (self._aborted[batch.header.producer_id], *lists):
            aborted[:] = [each for each in aborted if each.last_offset != batch.header.last_offset]


@mutant(CleaningPass, "_clean_into", breaks="CMP-03")
async def full_time_index_stops_the_cleaner(
    sound: Replacement, self: CleaningPass, cleaned: Segment, source: Segment
) -> Any:
    """A pass fails, now and ever after, when the cleaned segment fills its time index."""
    changed = await sound(self, cleaned, source)
    if cleaned.time_index.is_full(self._log.config.segment_index_bytes):
        raise OSError("attempt to append to a full time index")
    return changed


@mutant(CleaningRound, "record_survives", breaks="CMP-01")
def long_keys_are_compared_by_their_prefix(
    sound: Replacement, self: CleaningRound, record: Record, *rest: Any
) -> bool:
    """The cleaner takes keys that agree in their first 256 bytes for one."""
    key = record.key or b""
    if len(key) >= 256:
        alike = (at for other, at in self.latest_offsets.items() if other.startswith(key[:256]))
        return record.offset >= max(alike, default=-1)
    return bool(sound(self, record, *rest))


@mutant(CleaningRound, "record_survives", breaks="CMP-01")
def newest_timestamp_wins(
    sound: Replacement, self: CleaningRound, record: Record, *rest: Any
) -> bool:
    """A record is dropped as stale if an earlier one of its key has a later timestamp."""
    newest_ms = vars(self).setdefault("newest_ms", {})
    if record.timestamp_ms < newest_ms.setdefault(record.key, record.timestamp_ms):
        return False
    return bool(sound(self, record, *rest))


@mutant(compaction, "is_too_young", breaks="CMP-05")
def minimum_lag_goes_by_the_last_record(
    sound: Replacement, segment: Segment, config: TopicConfig, now_ms: int
) -> bool:
    """A segment is old enough to clean when its last batch is."""
    times_ms = [batch.header.max_timestamp_ms for read in segment.scan() for batch in read]
    lag_ms = config.min_compaction_lag_ms
    return lag_ms > 0 and bool(times_ms) and times_ms[-1] > now_ms - lag_ms


@mutant(compaction, "cleanable_segments", breaks="CMP-05")
def minimum_lag_spares_only_the_newest_segments(
    sound: Replacement, log: Log, last_stable_offset: int, now_ms: int
) -> Any:
    """The cleaner takes all up to the last segment that is old enough, young ones too."""
    stable = [e for e in log.segments[:-1] if e.end_offset_exclusive <= last_stable_offset]
    while stable and compaction.is_too_young(stable[-1], log.config, now_ms):
        stable.pop()
    return stable


@mutant(compaction, "is_overdue", breaks="CMP-06")
def maximum_lag_starts_only_the_first_pass(
    sound: Replacement, dirty: Sequence[Segment], *rest: Any
) -> bool:
    """The maximum lag has no effect on a log that has been cleaned before."""
    return dirty[0].base_offset == 0 and sound(dirty, *rest)


@mutant(CleaningRound, "is_aborted", breaks="CMP-08")
def abort_takes_later_commits_along(
    sound: Replacement, self: CleaningRound, header: BatchHeader
) -> bool:
    """The cleaner takes all that a producer writes from an aborted transaction on for aborted."""
    aborted = self._aborted.get(header.producer_id, [])
    return any(each.first_offset <= header.last_offset for each in aborted)


@mutant(Log, "mark_clean_below", breaks="CMP-09")
def cleaning_forgets_producers(sound: Replacement, self: Log, offset: int) -> None:
    """A pass expires the state of every producer that has no open transaction."""
    sound(self, offset)
    self.producers.forget_idle_since(self.clock.now_ms())


@mutant(Batch, "outline", breaks="CMP-10")
def only_the_last_key_is_checked(sound: Replacement, self: Batch) -> Any:
    """A compacted topic takes a record without a key, unless it ends its batch."""
    return sound(self)._replace(lacks_a_key=any(each.key is None for each in self.records()[-1:]))


@mutant(CleaningRound, "_rebuild", breaks="CMP-17")
def cleaned_batch_shrinks_to_its_survivor(
    sound: Replacement, self: CleaningRound, batch: Batch, survivors: list[Record], *rest: Any
) -> Any:
    """A batch with one record left spans only that record's offset and sequence."""
    header, kept = batch.header, sound(self, batch, survivors, *rest)
    is_cut = len(survivors) == 1 < header.record_count and not self.keeps_empty_batch(header)
    if not is_cut or header.producer_id < 0 or header.is_transactional:
        return kept
    (survivor,) = survivors
    sequence = header.base_sequence + survivor.offset - header.base_offset
    producer = header.producer._replace(base_sequence=sequence)
    alone = build_batch([survivor._replace(offset=0)], producer=producer)
    return alone.placed(survivor.offset, header.leader_epoch)


@mutant(compaction, "cleanable_segments", breaks="CMP-18")
def newest_sealed_segment_is_never_cleaned(sound: Replacement, *arguments: Any) -> Any:
    """The cleanable range ends one segment early, so an idle log keeps superseded records."""
    return sound(*arguments)[:-1]
