"""Retention on a tiered partition: eviction from the disk, and expiry from the whole log."""

from collections.abc import Iterator
from itertools import chain, takewhile

from tiercheck_reference.log.retention import (
    Span,
    end_of_expired_prefix,
    local_bytes,
    retention_applies,
)
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.tiering.remote_log import RemoteLog

_UPLOAD_PATIENCE_MS = 1000


def local_age_timestamp_ms(segment: Segment, now_ms: int) -> int:
    """A record dated in the future must not pin its segment to the disk (KAFKA-20609)."""
    timestamp_ms = segment.retention_timestamp_ms
    return segment.modified_ms if timestamp_ms > now_ms else timestamp_ms


def eviction_limit_offset(remote: RemoteLog) -> int:
    """Only what is in the store, or is no longer retained, may leave the disk."""
    return remote.next_upload_offset()


def end_of_local_breach(remote: RemoteLog) -> int:
    """The end of the segments that are past local retention. It looks no further than the first
    that awaits upload, so a round does not cost more as the backlog grows."""
    log, limits = remote.log, remote.log.config.local_retention
    now_ms, limit_offset = log.clock.now_ms(), eviction_limit_offset(remote)
    spans = (
        Span(each.end_offset_exclusive, each.size_bytes, local_age_timestamp_ms(each, now_ms))
        for each in takewhile(lambda each: each.base_offset <= limit_offset, log.segments)
    )
    return end_of_expired_prefix(spans, limits, local_bytes(log, limits), now_ms)


def should_roll_idle_segment(remote: RemoteLog, breach_end_offset: int) -> bool:
    """So that the tail of an idle partition reaches the store too, once the rest has left."""
    return len(remote.log.segments) == 1 and breach_end_offset > remote.log.active.base_offset


def evict(remote: RemoteLog) -> None:
    """Local retention holds under every `cleanup.policy`, even an empty one."""
    log = remote.log
    log.delete_segments_below(log.start_offset)
    breach_end_offset = end_of_local_breach(remote)
    offset = min(breach_end_offset, eviction_limit_offset(remote))
    if remote.unreconciled():
        log.evict_purged_range_whole(offset)
    else:
        log.delete_segments_below(offset)
    if should_roll_idle_segment(remote, breach_end_offset):
        log.roll()


def retained_start_offset(remote: RemoteLog) -> int:
    """Where total retention puts the log's start (Kafka's RLMExpirationTask)."""
    log, limits = remote.log, remote.log.config.retention
    if not retention_applies(log) or limits == (None, None):
        return log.start_offset
    spans: Iterator[Span] = _remote_spans(remote)
    if local_only_segments_may_expire(remote):
        limit = min(log.active.base_offset, remote.partition.last_stable_offset())
        sealed = takewhile(lambda s: s.end_offset_exclusive <= limit, _local_only_spans(remote))
        spans = chain(spans, sealed)
    size_bytes = 0 if limits.size_bytes is None else total_bytes(remote)
    end_offset = end_of_expired_prefix(spans, limits, size_bytes, log.clock.now_ms())
    return max(log.start_offset, end_offset)


def local_only_segments_may_expire(remote: RemoteLog) -> bool:
    """Normally a segment is uploaded first. But an outage of the store must not suspend
    retention, as it does in Kafka (KAFKA-19952)."""
    since_ms = remote.copy_pending_since_ms
    is_stalled = since_ms is not None and remote.log.clock.now_ms() - since_ms > _UPLOAD_PATIENCE_MS
    return is_stalled or remote.log.config.copy_disabled


def total_bytes(remote: RemoteLog) -> int:
    """A segment that is in both tiers counts once."""
    local_only = remote.log.segments_from(remote.next_upload_offset())
    return remote.retained_bytes() + sum(each.size_bytes for each in local_only)


def _remote_spans(remote: RemoteLog) -> Iterator[Span]:
    for metadata in remote.segments_from(remote.log.start_offset):
        yield Span(metadata.end_offset + 1, metadata.size_bytes, metadata.max_timestamp_ms)


def _local_only_spans(remote: RemoteLog) -> Iterator[Span]:
    return map(Span.of, remote.log.segments_from(remote.next_upload_offset()))
