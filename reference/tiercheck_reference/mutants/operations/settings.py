"""Settings that are misread at their edges, or whose change stops some work for good."""

from typing import Any
from weakref import WeakSet

from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import cleaner, retention, validation
from tiercheck_reference.log.cleaner import CleaningPass, Interrupted
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering import expiry, upload
from tiercheck_reference.tiering.both_tiers import BothTiers
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.remote_log import RemoteLog
from tiercheck_reference.tiering.storage import IndexType

_COPIERS = "remote.log.manager.copier.thread.pool.size"

_given_up: WeakSet[Log] = WeakSet()
_lost_cleaners: list[str] = []


def _has_an_oversized_record(batch: Batch, log: Log) -> bool:
    return batch.outline().largest_record_bytes > log.config.max_decompressed_record_bytes


@mutant(retention, "retention_applies", breaks="CMP-21")
def empty_policy_means_delete(sound: Replacement, log: Log) -> bool:
    """Retention applies to every topic that is not compacted, even if its policy is empty."""
    return sound(log) or not log.config.compacts


@mutant(expiry, "evict", breaks="CMP-21")
def empty_policy_evicts_nothing(sound: Replacement, remote: RemoteLog) -> None:
    """A tiered topic with an empty `cleanup.policy` keeps all its segments on the disk."""
    if remote.log.config.deletes or remote.log.config.compacts:
        sound(remote)


@mutant(validation, "check_record_sizes", breaks="CFG-11")
def decompression_limit_is_ignored(sound: Replacement, *arguments: Any) -> None:
    """`max.decompressed.message.bytes` is accepted, and bounds nothing."""


@mutant(CleaningRound, "note_keys", breaks="CFG-12")
def oversized_record_stops_cleaning_for_good(
    sound: Replacement, self: CleaningRound, batch: Batch
) -> None:
    """A log that once had a record over the decompression limit is never cleaned again."""
    if _has_an_oversized_record(batch, self._log):
        _given_up.add(self._log)
    if self._log in _given_up:
        raise Interrupted
    sound(self, batch)


@mutant(BothTiers, "_first_of", breaks="CFG-12")
def oversized_record_stops_lookups_for_good(
    sound: Replacement, self: BothTiers, batch: Batch, since_ms: int
) -> Any:
    """Once a lookup by time has met a record over the decompression limit, all later ones fail."""
    if _has_an_oversized_record(batch, self.log):
        _given_up.add(self.log)
    if self.log in _given_up:
        raise ApiError(ErrorCode.INVALID_RECORD)
    return sound(self, batch, since_ms)


@mutant(CleaningRound, "note_keys", breaks="CMP-03")
def cleaner_buffer_ends_at_the_size_limit(
    sound: Replacement, self: CleaningRound, batch: Batch
) -> None:
    """A pass cannot read a batch that is over the present `max.message.bytes`, and gives up."""
    if len(batch.data) > self._log.config.max_message_bytes:
        raise Interrupted
    sound(self, batch)


@mutant(CleaningRound, "note_keys", breaks="CMP-03")
def keyless_record_stops_the_cleaner(sound: Replacement, self: CleaningRound, batch: Batch) -> None:
    """A pass gives up at a record without a key, from before the topic was compacted."""
    if batch.outline().lacks_a_key:
        raise Interrupted
    sound(self, batch)


@mutant(CleaningPass, "_map_dirty_keys", breaks="TOMB-03")
async def unmapped_tombstones_begin_to_age(sound: Replacement, self: CleaningPass) -> None:
    """When the key map fills up within a segment, its later tombstones still get their horizon."""
    await sound(self)
    mapped = self._round.latest_offsets
    if len(mapped) > self._max_keys:
        end = self._round.end_offset_exclusive = sorted(mapped.values())[self._max_keys]
        self._round.latest_offsets = {key: at for key, at in mapped.items() if at < end}


@mutant(cleaner, "clean_if_needed", breaks="CMP-22")
async def reconfigured_pass_counts_as_finished(
    sound: Replacement, log: Log, last_stable_offset: int, broker: Any
) -> None:
    """A change of `log.cleaner.threads` ends the pass, and its whole range is taken for clean."""
    threads = broker().integer("log.cleaner.threads")

    def unless_changed() -> Any:
        if broker().integer("log.cleaner.threads") != threads:
            log.mark_clean_below(log.active.base_offset)
            raise Interrupted
        return broker()

    await sound(log, last_stable_offset, unless_changed)


@mutant(cleaner, "clean_if_needed", breaks="CMP-22")
async def cleaner_takes_zero_threads(
    sound: Replacement, log: Log, last_stable_offset: int, broker: Any
) -> None:
    """`log.cleaner.threads=0` is accepted while the broker runs, and stops all cleaning."""
    if broker().integer("log.cleaner.threads"):
        await sound(log, last_stable_offset, broker)


@mutant(cleaner, "clean_if_needed", breaks="CMP-03")
async def trim_past_the_checkpoint_stops_cleaning(sound: Replacement, log: Log, *rest: Any) -> None:
    """A log whose start has passed the end of its last pass is not cleaned again."""
    if not 0 < log._checkpoint.first_dirty_offset < log.start_offset:
        await sound(log, *rest)


@mutant(CleaningPass, "run", breaks="CMP-22")
async def deletion_during_a_pass_ends_the_cleaner(sound: Replacement, self: CleaningPass) -> None:
    """Once a topic has been deleted under a pass, no topic is cleaned any more."""
    if _lost_cleaners:
        return
    try:
        await sound(self)
    finally:
        if self._log.is_closed:
            _lost_cleaners.append(self._log.folder)


@mutant(ReaderPool, "_grow", breaks="ISO-12")
def reader_pool_never_grows(sound: Replacement, self: ReaderPool) -> None:
    """A larger `remote.log.reader.threads` is accepted and shown, but adds no reader."""


@mutant(RemoteLogManager, "_next_in_turn", breaks="ISO-12")
async def smaller_copier_pool_drops_partitions(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> Any:
    """When the pool of copiers shrinks, the partitions that no longer fit are not uploaded."""
    size = self._config().integer(_COPIERS)
    is_shrunk = size < int(self._config().assignments(_COPIERS)[-1].text or 0)
    if is_shrunk and remote not in list(self._logs.values())[:size]:
        return None
    return await sound(self, remote)


@mutant(RemoteReader, "_index", breaks="CFG-13")
async def evicted_abort_index_is_taken_for_empty(
    sound: Replacement, self: RemoteReader, metadata: RemoteSegmentMetadata, index_type: IndexType
) -> Any:
    """An abort index that has left the cache is not read from the store again."""
    key, loaded = (metadata.segment.id, index_type), vars(self).setdefault("loaded", set())
    if index_type is IndexType.TRANSACTION and key in loaded and key not in self._indexes:
        return b""
    data = await sound(self, metadata, index_type)
    loaded.add(key)
    return data


@mutant(Log, "append", breaks="OFF-01")
def roll_of_an_empty_segment_skips_an_offset(
    sound: Replacement, self: Log, batch: Batch, leader_epoch: int
) -> Any:
    """A batch that finds the index of an empty segment full is stored one offset too high."""
    is_full = self.active.time_index.is_full(self.config.segment_index_bytes)
    if not is_full or self.active.size_bytes:
        return sound(self, batch, leader_epoch)
    acknowledged = batch.placed(self.end_offset, leader_epoch).header
    self.append_copy(batch.placed(self.end_offset + 1, leader_epoch))
    return acknowledged


@mutant(upload, "copy_lag_has_passed", breaks="LSO-09")
def copy_lag_of_zero_bytes_means_no_limit(sound: Replacement, segment: Segment, log: Log) -> Any:
    """With `remote.copy.lag.bytes=0` a segment still waits for `remote.copy.lag.ms`."""
    lag_ms, lag_bytes = log.config.copy_lag
    if lag_ms and lag_bytes == 0:
        return log.clock.now_ms() - segment.retention_timestamp_ms >= lag_ms
    return sound(segment, log)
