"""RET: retention and DeleteRecords that remove too much, too little, or in the wrong order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from msgspec import structs

from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.setting import INT_MAX
from tiercheck_reference.config.topic import Limits
from tiercheck_reference.log import retention
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.retention import Span
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering import expiry, upload
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.remote_log import RemoteLog

_WEEK_MS = 7 * 24 * 60 * 60 * 1000


@mutant(expiry, "end_of_local_breach", breaks="RET-01")
def eviction_ignores_local_retention(sound: Replacement, remote: RemoteLog) -> int:
    """A segment leaves the disk as soon as it is uploaded."""
    return max(int(sound(remote)), remote.log.active.base_offset)


@mutant(upload, "segment_metadata", breaks="RET-02")
def remote_age_counts_from_upload(sound: Replacement, *arguments: Any) -> RemoteSegmentMetadata:
    """A remote segment is dated by its upload, not by its records."""
    metadata: RemoteSegmentMetadata = sound(*arguments)
    return replace(metadata, max_timestamp_ms=metadata.event_timestamp_ms)


@mutant(expiry, "retained_start_offset", breaks="RET-02")
def unlimited_retention_means_a_week(sound: Replacement, remote: RemoteLog) -> int:
    """Remote expiry takes `retention.ms=-1` for "not set", and applies the default."""
    start: int = sound(remote)
    if remote.log.config.retention.age_ms is not None:
        return start
    spans, now_ms = expiry._remote_spans(remote), remote.log.clock.now_ms()
    return max(start, retention.end_of_expired_prefix(spans, Limits(_WEEK_MS, None), 0, now_ms))


@mutant(expiry, "total_bytes", breaks="RET-03")
def size_limit_counts_both_copies(sound: Replacement, remote: RemoteLog) -> int:
    """A segment that is in both tiers counts twice against `retention.bytes` (KAFKA-20732)."""
    tiers = (remote.segments_from(remote.log.start_offset), remote.log.segments)
    return sum(each.size_bytes for tier in tiers for each in tier)


@mutant(retention, "end_of_expired_prefix", breaks="RET-04,RET-02,LOG-15")
def expiry_passes_an_unexpired_segment(
    sound: Replacement, spans: Iterable[Span], limits: Limits, total_bytes: int, now_ms: int
) -> int:
    """Log start moves past the last expired segment, whatever lies before it."""
    spans = list(spans)
    old = (s.end_offset_exclusive for s in spans if retention.is_too_old(s, limits, now_ms))
    return max([int(sound(spans, limits, total_bytes, now_ms)), *old])


@mutant(RemoteLogManager, "expire", breaks="RET-05")
def objects_go_before_log_start_moves(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> None:
    """Expiry deletes a segment's objects first, and moves log start once they are gone."""
    segments = self._metadata.of(remote.partition.id)
    start = expiry.retained_start_offset(remote)
    expired = [each for each in segments.finished if each.end_offset < start]
    self._metadata.update(expired, SegmentState.DELETE_SEGMENT_STARTED)
    left = (each.start_offset for each in segments.by_id.values())
    remote.log.advance_start_offset(min(left, default=segments.highest_offset_ever + 1))


@mutant(expiry, "should_roll_idle_segment", breaks="RET-06")
def idle_segment_is_never_rolled(sound: Replacement, *arguments: Any) -> bool:
    """The tail of an idle partition never reaches the store (KAFKA-15047)."""
    return False


@mutant(Partition, "delete_records_before", breaks="RET-07")
def delete_records_lowers_log_start(sound: Replacement, self: Partition, offset: int) -> int:
    """DeleteRecords below a tiered log's start moves that back."""
    sound(self, offset)
    log: Log = self.log
    if log.config.is_tiered and 0 <= offset < log.start_offset:
        log._save(structs.replace(log._checkpoint, log_start_offset=offset))
    return log.start_offset


@mutant(RemoteLogManager, "unretained", breaks="RET-08,RET-05")
def straddling_segment_is_deleted(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> list[RemoteSegmentMetadata]:
    """A remote segment is deleted when its first offset, not its last, is below log start."""
    finished = self._metadata.of(remote.partition.id).finished
    return [each for each in finished if each.start_offset < remote.log.start_offset]


@mutant(Partition, "delete_records_before", breaks="RET-09")
def delete_records_clamps_its_offset(sound: Replacement, self: Partition, offset: int) -> Any:
    """DeleteRecords above the high watermark empties a tiered log instead of being refused."""
    return sound(self, min(offset, self.high_watermark) if self.log.config.is_tiered else offset)


@mutant(RemoteLogManager, "expire", breaks="RET-10")
def expiry_waits_for_uploads(sound: Replacement, self: RemoteLogManager, remote: RemoteLog) -> None:
    """One task uploads and expires, so a stalled upload suspends retention."""
    if remote not in self._tasks:
        sound(self, remote)


@mutant(retention, "is_too_old", breaks="RET-11,RET-02")
def retention_is_cut_to_32_bits(sound: Replacement, span: Span, limits: Limits, now_ms: int) -> Any:
    """`retention.ms` passes through an int, which holds less than 25 days."""
    age_ms = None if limits.age_ms is None else min(limits.age_ms, INT_MAX)
    return sound(span, limits._replace(age_ms=age_ms), now_ms)


@mutant(expiry, "retained_start_offset", breaks="RET-02")
def remote_age_limit_of_zero_means_unlimited(sound: Replacement, remote: RemoteLog) -> int:
    """With `retention.ms=0`, nothing of a tiered log expires."""
    log = remote.log
    return log.start_offset if log.config.retention.age_ms == 0 else int(sound(remote))
