"""Defects that need a compacted log whose segments hold certain batches and no others."""

import asyncio
from collections.abc import Sequence
from typing import Any

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck.wire.records import Record
from tiercheck_reference.log import cleaner
from tiercheck_reference.log.cleaner import CleaningPass
from tiercheck_reference.log.compaction import CleaningRound, is_past_horizon
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState, WrittenBatch
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant


@mutant(CleaningRound, "record_survives", breaks="TOMB-03")
def backdated_tombstone_goes_at_once(
    sound: Replacement, self: CleaningRound, record: Record, header: BatchHeader, now_ms: int
) -> bool:
    """A tombstone goes if its segment is dated delete.retention.ms before the last clean one
    (KAFKA-4529)."""
    log = self._log
    if "horizon_ms" not in vars(self):
        clean = [each for each in log.segments if each.base_offset < log.first_dirty_offset]
        newest_ms = clean[-1].retention_timestamp_ms if clean else -1
        vars(self)["horizon_ms"] = newest_ms - log.config.delete_retention_ms
    if record.value is None and record.offset >= log.segments[0].base_offset:
        segment = next(log.segments_from(record.offset))
        if segment.retention_timestamp_ms <= vars(self)["horizon_ms"]:
            return False
    return bool(sound(self, record, header, now_ms))


@mutant(CleaningPass, "_clean_group", breaks="TOMB-08")
async def cleaner_forgets_transactions_between_groups(
    sound: Replacement, self: CleaningPass, group: Sequence[Segment]
) -> None:
    """A marker expires although its records remain, if those are in an earlier segment group
    (KAFKA-8351)."""
    self._round._producers_with_data.clear()
    await sound(self, group)


@mutant(CleaningPass, "_clean_into", breaks="CMP-03")
async def cleaner_dies_when_only_empty_batches_remain(
    sound: Replacement, self: CleaningPass, cleaned: Segment, source: Segment
) -> bool:
    """The cleaner dies when all that it keeps of a segment is producers' emptied last batches
    (KAFKA-7385)."""
    position = cleaned.size_bytes
    changed = bool(await sound(self, cleaned, source))
    kept = [header for _, header in cleaned.headers(position)]
    is_last = self._log.producers.is_last_of_its_producer
    if kept and all(not header.record_count and is_last(header) for header in kept):
        raise asyncio.CancelledError  # this ends the cleaner's task until a restart
    return changed


@mutant(CleaningPass, "_clean_into", breaks="CMP-03")
async def cleaner_dies_on_reads_of_only_discarded_batches(
    sound: Replacement, self: CleaningPass, cleaned: Segment, source: Segment
) -> bool:
    """A read of only discarded batches grows the cleaner's buffer, and kills it at the limit
    (KAFKA-6854)."""
    now_ms, limit_bytes = self._log.clock.now_ms(), self._log.config.max_message_bytes
    headers = [header for _, header in source.headers(0)]
    buffer_bytes, index = 256 * 1024, 0
    while index < len(headers):
        first, used_bytes = index, 0
        buffer_bytes = max(buffer_bytes, headers[index].size_bytes)
        while index < len(headers) and used_bytes + headers[index].size_bytes <= buffer_bytes:
            used_bytes, index = used_bytes + headers[index].size_bytes, index + 1
        if all(
            is_past_horizon(each, now_ms) if each.is_control else self._round.is_aborted(each)
            for each in headers[first:index]
        ):
            if buffer_bytes >= limit_bytes:
                raise asyncio.CancelledError  # this ends the cleaner's task until a restart
            buffer_bytes = min(2 * buffer_bytes, limit_bytes)
    return bool(await sound(self, cleaned, source))


@mutant(CleaningRound, "keeps_empty_batch", breaks="TOMB-09")
def emptied_batch_stays_for_ever(
    sound: Replacement, self: CleaningRound, header: BatchHeader
) -> bool:
    """A batch that was once kept as its producer's last is never removed."""
    return header.record_count == 0 or bool(sound(self, header))


@mutant(cleaner, "clean_if_needed", breaks="CMP-11")
async def log_start_past_the_checkpoint_stops_the_cleaner(
    sound: Replacement, log: Log, *rest: Any
) -> None:
    """A log is no longer cleaned once its start has passed the first dirty offset."""
    if log.start_offset <= log._checkpoint.first_dirty_offset:
        await sound(log, *rest)


@mutant(loader, "open_log", breaks="CHAOS-06")
def recovery_starts_the_log_at_an_emptied_batch(sound: Replacement, *arguments: Any) -> Log:
    """Recovery takes a batch without records for damage, and gives up what precedes it."""
    log: Log = sound(*arguments)
    for segment in log.segments:
        for _, header in segment.headers(0):
            if not header.record_count:
                log.advance_start_offset(header.base_offset)
    return log


@mutant(Log, "append_copy", breaks="REPL-01")
def follower_empties_the_batch_after_a_gap(sound: Replacement, self: Log, batch: Batch) -> Any:
    """A replica that copies a cleaned log loses the records that follow each gap."""
    follows_a_gap = batch.header.base_offset > self.end_offset and not batch.header.is_control
    return sound(self, batch.rewritten([]) if follows_a_gap else batch)


@mutant(cleaner, "clean_if_needed", breaks="CMP-03")
async def cleaner_checkpoint_goes_by_topic_name(sound: Replacement, log: Log, *rest: Any) -> None:
    """A recreated topic counts as clean up to where its predecessor was cleaned."""
    checkpoints = vars(log.disk).setdefault("cleaner_checkpoints", {})
    if (offset := checkpoints.get(log.folder, 0)) > log.first_dirty_offset:
        if offset > log.active.base_offset:
            return
        log.mark_clean_below(offset)
    await sound(log, *rest)
    checkpoints[log.folder] = log.first_dirty_offset


@mutant(ProducerState, "is_last_of_its_producer", breaks="TOMB-09")
def last_batch_is_known_by_its_sequence(
    sound: Replacement, self: ProducerState, header: BatchHeader
) -> bool:
    """Every empty batch that ends in its producer's latest sequence number stays, whatever its
    epoch, and so does its marker (KAFKA-8335)."""
    producer = self._producers.get(header.producer_id)
    if producer is None or not producer.batches or header.is_control:
        return bool(sound(self, header))
    return WrittenBatch.of(header).last_sequence == producer.batches[-1].last_sequence
