"""Rules about time that assume that timestamps rise, lie in the past, or are there at all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck.wire.records import Record
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.config.topic import Limits, TopicConfig
from tiercheck_reference.log import compaction, retention
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.retention import Span
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.both_tiers import AnySegment, BothTiers


@mutant(BothTiers, "_first_of", breaks="LOG-11")
def time_lookup_does_not_decompress(
    sound: Replacement, self: BothTiers, batch: Batch, since_ms: int
) -> Any:
    """A lookup by time answers with the first record of a compressed batch (Redpanda 25932)."""
    return sound(self, batch, 0 if batch.header.codec else since_ms)


@mutant(BothTiers, "_first_in", breaks="OFF-09")
async def remote_time_span_has_32_bits(
    sound: Replacement, self: BothTiers, segment: AnySegment, timestamp_ms: int
) -> Any:
    """A remote segment is not searched for a time that is 2^31 ms or more before its greatest."""
    is_remote = isinstance(segment, RemoteSegmentMetadata)
    if is_remote and timestamp_ms > 0 and segment.max_timestamp_ms - timestamp_ms >= 2**31:
        return None
    return await sound(self, segment, timestamp_ms)


@mutant(compaction, "is_too_young", breaks="CMP-03")
def record_dated_ahead_stops_the_cleaner(
    sound: Replacement, segment: Segment, config: TopicConfig, now_ms: int
) -> bool:
    """A minimum lag of 0 still shields a segment with a record dated ahead (Redpanda 31442)."""
    return segment.retention_timestamp_ms > now_ms - config.min_compaction_lag_ms


@mutant(compaction, "is_too_young", breaks="CMP-05")
def minimum_lag_goes_by_distance(
    sound: Replacement, segment: Segment, config: TopicConfig, now_ms: int
) -> bool:
    """A record that is dated further ahead than the minimum lag counts as old enough."""
    return abs(now_ms - segment.retention_timestamp_ms) < config.min_compaction_lag_ms


@mutant(compaction, "is_overdue", breaks="CMP-06")
def maximum_lag_goes_by_the_first_dirty_segment(
    sound: Replacement, dirty: Sequence[Segment], *rest: Any
) -> Any:
    """The first dirty segment is taken for the oldest, so a later time there hides all others."""
    return sound(dirty[:1], *rest)


@mutant(CleaningRound, "record_survives", breaks="TOMB-05")
def tombstone_dated_ahead_never_expires(
    sound: Replacement, self: CleaningRound, record: Record, header: BatchHeader, now_ms: int
) -> Any:
    """A tombstone stays past its horizon for as long as its own timestamp lies ahead."""
    return sound(self, record, header, 0 if record.timestamp_ms > now_ms else now_ms)


@mutant(retention, "is_too_old", breaks="LOG-15")
def age_goes_by_distance(sound: Replacement, span: Span, limits: Limits, now_ms: int) -> Any:
    """A segment that is dated further ahead than `retention.ms` counts as expired."""
    return sound(
        span._replace(timestamp_ms=now_ms - abs(now_ms - span.timestamp_ms)), limits, now_ms
    )


@mutant(upload, "segment_metadata", breaks="RET-02")
def remote_age_goes_by_the_last_record(sound: Replacement, segment: Segment, *rest: Any) -> Any:
    """An upload's metadata has the time of the segment's last record, and not its greatest."""
    *_, batches = segment.scan()
    last_ms = batches[-1].records()[-1].timestamp_ms
    return replace(sound(segment, *rest), max_timestamp_ms=last_ms)


@mutant(upload, "segment_metadata", breaks="RET-02")
def undated_remote_segment_is_from_1970(sound: Replacement, segment: Segment, *rest: Any) -> Any:
    """A segment without timestamps is uploaded with the time -1, and so expires at once."""
    return replace(sound(segment, *rest), max_timestamp_ms=segment.max_timestamp_ms)
