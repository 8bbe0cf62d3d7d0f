"""When compaction and retention remove what they may remove."""

from collections import deque
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck_reference.log import cleaner, compaction, retention
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.log import Log
from tiercheck_reference.patching import Replacement
from tiercheck_reference.tiering import expiry
from tiercheck_reference.tiering.remote_log import RemoteLog
from tiercheck_reference.variants.declaring import Patch, patch, variant
from tiercheck_reference.variants.topic_settings import going_by, is_internal


@variant(decides=["how far the cleaner goes"])
def spares_the_newest_segment() -> list[Patch]:
    """The cleaner of a topic that is not tiered leaves the newest sealed segment alone.

    Cleaning is promised sooner or later, and the segment is taken once a newer one follows it.
    """
    return [patch(compaction, "cleanable_segments", lambda sound, *where: sound(*where)[:-1])]


@variant(decides=["how far the cleaner goes"])
def cleans_the_active_segment() -> list[Patch]:
    """The cleaner takes the whole log, up to the newest record.

    Only `min.compaction.lag.ms` promises that a record stays. Kafka may roll at any time too.
    """

    def clean(sound: Replacement, log: Log, *rest: Any) -> Any:
        # The housekeeper offers every compacted log, also one that the tiered cleaner will take.
        if not is_internal(log) and not log.is_closed:
            log.roll()
        return sound(log, *rest)

    return [patch(cleaner, "clean_if_needed", clean)]


@variant()
def drops_empty_batches() -> list[Patch]:
    """The cleaner keeps no batch without records, except at the very end of the log.

    A producer's sequence lives on in the snapshot, and a consumer steps over any gap.
    """

    def keeps(sound: Replacement, cleaning: CleaningRound, header: BatchHeader) -> bool:
        return header.last_offset + 1 == cleaning._log.end_offset

    return [patch(CleaningRound, "keeps_empty_batch", keeps)]


@variant()
def ignores_dirty_ratio() -> list[Patch]:
    """It takes `min.cleanable.dirty.ratio`, but cleans whatever is dirty, as kfake does.

    The ratio saves work. It promises that cleaning begins above it, and keeps no record below it.
    """
    return [going_by(lambda config: replace(config, min_cleanable_dirty_ratio=0))]


@variant()
def retention_by_record() -> list[Patch]:
    """Log start moves past each record as it expires, also within a segment or a batch.

    `retention.ms` promises a record its own time. That Kafka waits for whole segments is a detail.
    """
    # Each record's offset and time. After a restart, older records expire with their segments.
    written: WeakKeyDictionary[Log, deque[tuple[int, int]]] = WeakKeyDictionary()

    def append(sound: Replacement, log: Log, batch: Batch, leader_epoch: int) -> BatchHeader:
        times = written.setdefault(log, deque()) if log.end_offset == 0 else written.get(log)
        header: BatchHeader = sound(log, batch, leader_epoch)
        if times is not None and not is_internal(log):
            now_ms = log.clock.now_ms()
            times += (
                (record.offset, record.timestamp_ms if record.timestamp_ms >= 0 else now_ms)
                for record in batch.placed(header.base_offset, leader_epoch).records()
            )
        return header

    def first_unexpired_offset(log: Log) -> int:
        offset, age_ms, times = log.start_offset, log.config.retention.age_ms, written.get(log)
        if age_ms is not None and retention.retention_applies(log):
            cutoff_ms = log.clock.now_ms() - age_ms
            while times and (times[0][0] < offset or times[0][1] < cutoff_ms):
                offset = max(offset, times.popleft()[0] + 1)
        return offset

    def enforce(sound: Replacement, log: Log, high_watermark: int) -> None:
        log.advance_start_offset(first_unexpired_offset(log))
        sound(log, high_watermark)

    def retained_start(sound: Replacement, remote: RemoteLog) -> int:
        return max(int(sound(remote)), first_unexpired_offset(remote.log))

    return [
        patch(retention, "enforce_retention", enforce),
        patch(expiry, "retained_start_offset", retained_start),
        patch(Log, "append", append),
    ]
