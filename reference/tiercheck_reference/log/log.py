"""A partition's segments on one node's disk (Kafka's UnifiedLog, without the remote tier)."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from uuid import UUID

from msgspec.structs import replace

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck_reference.config.setting import INT_MAX
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.log import epochs, files, swap
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit, Slice
from tiercheck_reference.seams import Clock, Disk


class Log:
    """Sealed segments are always synced, so only the active one can lose a tail."""

    def __init__(
        self,
        disk: Disk,
        clock: Clock,
        folder: str,
        config: TopicConfig,
        checkpoint: files.Checkpoint,
        segments: list[Segment],
        producers: ProducerState,
    ) -> None:
        self.disk = disk
        self.clock = clock
        self.folder = folder
        self.config = config
        self.segments = segments
        self.producers = producers
        self.is_closed = False
        self.is_being_cleaned = False
        self.has_unfinished_swap = False  # after a disk error, until recovery finishes it
        self.rewrites = 0  # by the cleaner, since the log was opened
        self.keys_of_last_pass = 0
        self.last_pass_failed = False
        self._checkpoint = checkpoint
        self._unflushed_records = 0
        self._flushed_ms = clock.now_ms()

    @property
    def topic_id(self) -> UUID:
        return self._checkpoint.topic_id

    @property
    def active(self) -> Segment:
        return self.segments[-1]

    @property
    def start_offset(self) -> int:
        """Of the whole partition, over both tiers."""
        return self._checkpoint.log_start_offset

    @property
    def local_start_offset(self) -> int:
        return max(self.segments[0].base_offset, self.start_offset)

    @property
    def end_offset(self) -> int:
        return self.active.end_offset_exclusive

    @property
    def first_dirty_offset(self) -> int:
        return max(self._checkpoint.first_dirty_offset, self.start_offset)

    @property
    def leader_epochs(self) -> epochs.EpochHistory:
        return self._checkpoint.leader_epochs

    @property
    def rewritten_below_offset(self) -> int:
        return self._checkpoint.rewritten_below_offset

    @property
    def purged_below_offset(self) -> int:
        return self._checkpoint.purged_below_offset

    @property
    def known_committed_offset(self) -> int:
        """Nothing above the high watermark is ever evicted, trimmed or cleaned."""
        checkpoint = self._checkpoint
        return max(checkpoint.high_watermark, self.local_start_offset, self.rewritten_below_offset)

    def segments_from(self, offset: int) -> Iterator[Segment]:
        """The one that spans `offset`, and all later ones."""
        first = max(0, bisect_right(self.segments, offset, key=attrgetter("base_offset")) - 1)
        return (self.segments[index] for index in range(first, len(self.segments)))

    def read(self, offset: int, limit: ReadLimit) -> Slice:
        """From one segment. An offset that was compacted away leads to the next batch."""
        if offset < limit.end_offset_exclusive:
            for segment in self.segments_from(offset):
                if (found := segment.read(offset, limit)) is not None:
                    return found
        return Slice()

    def aborted_between(
        self, start_offset: int, end_offset_exclusive: int
    ) -> list[AbortedTransaction]:
        found = []
        for segment in self.segments_from(start_offset):
            first = bisect_right(segment.aborted, start_offset - 1, key=attrgetter("last_offset"))
            for transaction in segment.aborted[first:]:
                if transaction.overlaps(start_offset, end_offset_exclusive):
                    found.append(transaction)
                if transaction.last_stable_offset >= end_offset_exclusive:
                    return found  # every transaction that began in the range was decided by then
        return found

    def producer_snapshot_after(self, sealed: Segment) -> bytes:
        path = files.segment_path(self.folder, sealed.end_offset_exclusive, files.SNAPSHOT)
        return self.disk.read(path) if self.disk.exists(path) else ProducerState().snapshot()

    def append(self, batch: Batch, leader_epoch: int) -> BatchHeader:
        now_ms = self.clock.now_ms()
        batch = batch.placed(self.end_offset, leader_epoch)
        if should_roll(self.active, batch.header, self.config, now_ms):
            self.roll()
        return self.append_copy(batch)

    def append_copy(self, batch: Batch) -> BatchHeader:
        """At the offsets and in the epoch that the batch already has."""
        now_ms = self.clock.now_ms()
        self.active.append(batch, self.config.index_interval_bytes, now_ms)
        if aborted := self.producers.apply(batch, now_ms):
            self.active.aborted.append(aborted)
        self._unflushed_records += batch.header.record_count
        self.flush_if_due()
        return batch.header

    def flush_if_due(self) -> None:
        if (
            self._unflushed_records >= self.config.flush_messages
            or self.clock.now_ms() - self._flushed_ms >= self.config.flush_ms
        ):
            self.flush()

    def flush(self) -> None:
        if self._unflushed_records:
            self.disk.sync(self.active.path)
        self._unflushed_records, self._flushed_ms = 0, self.clock.now_ms()

    def roll(self) -> None:
        """All that recovery needs of the old segment is durable before the new one exists."""
        if self.active.size_bytes == 0:
            return
        self.active.seal()
        self._unflushed_records = 0
        segment = Segment(self.disk, self.folder, self.end_offset, self.clock.now_ms())
        self.disk.write(segment.sibling(files.SNAPSHOT), self.producers.snapshot())
        if self.producers or self.active.aborted:
            self.disk.sync(segment.sibling(files.SNAPSHOT))
            self.disk.sync_folder(self.folder)
        self.disk.write(segment.path, b"")
        self.segments.append(segment)
        self.disk.sync_folder(self.folder)

    def roll_at(self, offset: int) -> None:
        """Compaction may have left a gap between the last batch and `offset`."""
        self.active.end_offset_exclusive = offset
        self.roll()

    def inherit(self, leader_epochs: epochs.EpochHistory, rewritten_below_offset: int) -> None:
        """What the leader says of the batches that a follower is about to append."""
        rewritten = max(rewritten_below_offset, self.rewritten_below_offset)
        if (leader_epochs, rewritten) != (self.leader_epochs, self.rewritten_below_offset):
            changes = {"leader_epochs": leader_epochs, "rewritten_below_offset": rewritten}
            self._save(replace(self._checkpoint, **changes))

    def note_purge_below(self, offset: int) -> None:
        """Durable before the disk lacks what was purged."""
        if offset > self.purged_below_offset:
            self._save(replace(self._checkpoint, purged_below_offset=offset))

    def forget_from(self, offset: int) -> None:
        self._save(files.cut_to(self._checkpoint, offset))

    def save_high_watermark(self, offset: int) -> None:
        if offset != self._checkpoint.high_watermark:
            self._save(replace(self._checkpoint, high_watermark=offset))

    def begin_epoch(self, leader_epoch: int) -> None:
        history = epochs.with_epoch(self.leader_epochs, leader_epoch, self.end_offset)
        self._save(replace(self._checkpoint, leader_epochs=history))

    def advance_start_offset(self, offset: int) -> None:
        """Durable on return, so that nothing is deleted that a restart would want to serve."""
        if offset > self.start_offset:
            if offset > self.active.base_offset:
                self.flush()  # the log must never end before its start
            self._save(replace(self._checkpoint, log_start_offset=offset))

    def mark_clean_below(self, offset: int) -> None:
        self._save(replace(self._checkpoint, first_dirty_offset=offset))

    def delete_segments_below(self, offset: int) -> None:
        while len(self.segments) > 1 and self.segments[0].end_offset_exclusive <= offset:
            self.segments.pop(0).delete()
            self.disk.sync_folder(self.folder)  # one by one, or a crash could leave a hole

    def evict_purged_range_whole(self, offset: int) -> None:
        """Evicts below `offset`, unless that would leave a part of the range in which tombstones
        were purged: the store's copy of the other part may hold their values."""
        if self.local_start_offset < self.purged_below_offset:
            if (border := next(self.segments_from(offset)).base_offset) < self.purged_below_offset:
                return
            self._save(replace(self._checkpoint, evicted_below_offset=border))
        self.delete_segments_below(offset)

    def replace_segments(self, replaced: Sequence[Segment], cleaned: Segment) -> None:
        if (end_offset := cleaned.end_offset_exclusive) > self.rewritten_below_offset:
            self._save(replace(self._checkpoint, rewritten_below_offset=end_offset))
        self.rewrites += 1
        swap.commit_swap(self.disk, self.folder, cleaned)
        self.has_unfinished_swap = True
        first = self.segments.index(replaced[0])
        self.segments[first : first + len(replaced)] = [cleaned]
        for segment in replaced:
            segment.is_gone = True
        base_offsets = [segment.base_offset for segment in replaced]
        swap.complete_swap(self.disk, self.folder, base_offsets, cleaned.end_offset_exclusive)
        cleaned.path = cleaned.sibling(files.LOG)
        self.has_unfinished_swap = False
        cleaned.write_sparse_indexes()

    def close(self) -> None:
        self.is_closed = True
        for segment in self.segments:
            segment.is_gone = True

    def _save(self, checkpoint: files.Checkpoint) -> None:
        files.write_checkpoint(self.disk, self.folder, checkpoint)
        self._checkpoint = checkpoint


def should_roll(active: Segment, incoming: BatchHeader, config: TopicConfig, now_ms: int) -> bool:
    """Kafka's LogSegment.shouldRoll."""
    if active.first_timestamp_ms >= 0:
        span_ms = incoming.max_timestamp_ms - active.first_timestamp_ms
    else:
        span_ms = now_ms - active.created_ms
    return (
        active.size_bytes + incoming.size_bytes > config.segment_bytes
        or span_ms > config.segment_ms
        or (config.compacts and span_ms > config.max_compaction_lag_ms)
        or active.offset_index.is_full(config.segment_index_bytes)
        or active.time_index.is_full(config.segment_index_bytes)
        or incoming.last_offset - active.base_offset > INT_MAX
    )
