"""Carrying out compaction, a little at a time (Kafka's LogCleaner). `compaction` has its rules."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.log import compaction, files
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.pacing import Pacer

_BYTES_PER_KEY = 24  # in Kafka's offset map, by which log.cleaner.dedupe.buffer.size is chosen
_SHORTEST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.1  # after which the rate is read again, since it is dynamic


class Interrupted(Exception):
    """The log was deleted, or has changed so that the pass is of no use."""


class Throttle:
    def __init__(self, bytes_per_second: Callable[[], float]) -> None:
        self._bytes_per_second = bytes_per_second
        self._owed_bytes = 0.0
        self._settled_at_s = asyncio.get_running_loop().time()

    def charge(self, size_bytes: int) -> None:
        self._owed_bytes += size_bytes

    async def pace(self, moved_bytes: int, check_still_wanted: Callable[[], None]) -> None:
        """Lets requests through, and waits for as long as the I/O limit demands."""
        self.charge(moved_bytes)
        while True:
            await asyncio.sleep(seconds := self._seconds_to_wait())
            check_still_wanted()
            if not seconds:
                return

    def _seconds_to_wait(self) -> float:
        now_s, rate = asyncio.get_running_loop().time(), self._bytes_per_second()
        self._owed_bytes = max(0.0, self._owed_bytes - (now_s - self._settled_at_s) * rate)
        self._settled_at_s = now_s
        seconds = self._owed_bytes / rate
        return min(seconds, _LONGEST_PAUSE_SECONDS) if seconds >= _SHORTEST_PAUSE_SECONDS else 0.0


def is_cleaned_locally(log: Log) -> bool:
    """A tiered log is left to `tiering.cleaner`, on its leader."""
    return log.config.compacts and not log.config.is_tiered and not log.is_closed


def max_mapped_keys(broker: BrokerConfig) -> int:
    return broker.integer("log.cleaner.dedupe.buffer.size") // _BYTES_PER_KEY


async def clean_if_needed(
    log: Log, last_stable_offset: int, broker: Callable[[], BrokerConfig]
) -> None:
    if not is_cleaned_locally(log) or log.has_unfinished_swap:
        return
    if log.first_dirty_offset >= log.active.base_offset:
        return
    now_ms = log.clock.now_ms()
    cleanable = compaction.cleanable_segments(log, last_stable_offset, now_ms)
    if not compaction.needs_cleaning(log, cleanable, now_ms):
        return
    log.is_being_cleaned = True
    try:
        with suppress(Interrupted):
            await CleaningPass(log, cleanable, broker).run()
        log.last_pass_failed = False
    except Exception:
        log.last_pass_failed = True
        raise
    finally:
        log.is_being_cleaned = False


class CleaningPass:
    def __init__(
        self, log: Log, cleanable: Sequence[Segment], broker: Callable[[], BrokerConfig]
    ) -> None:
        self._log = log
        self._cleanable = cleanable
        self._round = compaction.CleaningRound(log, cleanable[-1].end_offset_exclusive)
        self._pacer = Pacer()
        self._max_keys = max_mapped_keys(broker())
        self._throttle = Throttle(lambda: broker().number("log.cleaner.io.max.bytes.per.second"))

    async def run(self) -> None:
        """Oldest first, so that a value is durably gone before its tombstone starts to age."""
        await self._map_dirty_keys()
        self._log.keys_of_last_pass = len(self._round.latest_offsets)
        end_offset_exclusive = self._round.end_offset_exclusive
        mapped = [each for each in self._cleanable if each.base_offset < end_offset_exclusive]
        for group in compaction.group_segments(mapped, self._log.config):
            await self._clean_group(group)
        self._log.mark_clean_below(end_offset_exclusive)

    async def _map_dirty_keys(self) -> None:
        for segment in self._cleanable:
            if segment.end_offset_exclusive <= self._log.first_dirty_offset:
                continue
            for batches in segment.scan():
                for batch in batches:
                    await self._pacer.run(partial(self._round.note_keys, batch))
                read_bytes = sum(len(batch.data) for batch in batches)
                await self._throttle.pace(read_bytes, self._check_still_wanted)
            if len(self._round.latest_offsets) >= self._max_keys:
                self._round.end_offset_exclusive = segment.end_offset_exclusive
                return  # the rest is the next pass's

    async def _clean_group(self, group: Sequence[Segment]) -> None:
        log = self._log
        cleaned = Segment(log.disk, log.folder, group[0].base_offset, log.clock.now_ms())
        draft = cleaned.path = cleaned.sibling(files.LOG + files.CLEANED)
        log.disk.write(draft, b"")
        try:
            changes = [await self._clean_into(cleaned, segment) for segment in group]
            if len(group) > 1 or any(changes):
                cleaned.end_offset_exclusive = group[-1].end_offset_exclusive
                cleaned.modified_ms = group[-1].modified_ms
                log.note_purge_below(self._round.purged_below_offset)
                log.replace_segments(group, cleaned)
        finally:
            if not log.is_closed:  # or else the folder is gone, or is a new topic's
                log.disk.remove(draft)

    async def _clean_into(self, cleaned: Segment, source: Segment) -> bool:
        """Whether anything changed."""
        aborted_at = {transaction.last_offset: transaction for transaction in source.aborted}
        changed = False
        for batches in source.scan():
            now_ms, bytes_before = self._log.clock.now_ms(), cleaned.size_bytes
            for batch in batches:
                kept = await self._pacer.run(partial(self._round.filter, batch, now_ms))
                self._check_still_wanted()
                changed |= kept is not batch
                if kept is None:
                    continue
                cleaned.append(kept, self._log.config.index_interval_bytes, now_ms)
                # An abort entry without its marker would hide the producer's later commits.
                if kept.header.record_count and kept.header.last_offset in aborted_at:
                    cleaned.aborted.append(aborted_at[kept.header.last_offset])
            written_bytes = cleaned.size_bytes - bytes_before
            read_bytes = sum(len(batch.data) for batch in batches)
            await self._throttle.pace(read_bytes + written_bytes, self._check_still_wanted)
        return changed

    def _check_still_wanted(self) -> None:
        if not is_cleaned_locally(self._log):
            raise Interrupted
