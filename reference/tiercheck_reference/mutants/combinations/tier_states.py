"""Defects of tiering that need a pause, an empty local log, a one-record segment or a policy."""

from tiercheck_reference.log import retention
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering import expiry, upload
from tiercheck_reference.tiering.both_tiers import BothTiers, Found
from tiercheck_reference.tiering.remote_log import RemoteLog


@mutant(BothTiers, "first_record_since", breaks="OFF-09")
async def time_lookup_misses_tail_of_emptied_local_log(
    sound: Replacement, self: BothTiers, timestamp_ms: int
) -> Found | None:
    """While the local log is empty, a lookup of a time within the newest segment finds nothing
    (Redpanda #28642)."""
    found: Found | None = await sound(self, timestamp_ms)
    if found and self.remote and self.log.local_start_offset == self.log.end_offset:
        newest = self.remote.segment_at(self.log.end_offset - 1)
        if newest and found.offset >= newest.start_offset:
            is_before_it = found.offset == newest.start_offset and timestamp_ms < found.timestamp_ms
            return found if is_before_it else None
    return found


@mutant(upload, "next_segment_to_upload", breaks="LSO-07")
def uploads_stick_after_trim_while_paused(sound: Replacement, remote: RemoteLog) -> Segment | None:
    """Uploads do not resume if, while paused, the log's start moved into an unuploaded segment
    (Redpanda #26052)."""
    log = remote.log
    base_offset = next(log.segments_from(log.start_offset)).base_offset
    if remote.last_tiered_offset() < base_offset < log.start_offset:
        if log.config.copy_disabled:
            vars(log)["stuck_at_offset"] = base_offset
        if vars(log).get("stuck_at_offset") == base_offset:
            return None
    segment: Segment | None = sound(remote)
    return segment


@mutant(expiry, "local_only_segments_may_expire", breaks="RET-02,RET-03")
def local_segments_never_expire_while_copy_is_disabled(
    sound: Replacement, remote: RemoteLog
) -> bool:
    """With remote.log.copy.disable, retention spares every segment that was not uploaded
    (KAFKA-17236)."""
    return not remote.log.config.copy_disabled and bool(sound(remote))


@mutant(expiry, "total_bytes", breaks="RET-03")
def uploaded_single_record_segment_counts_twice(sound: Replacement, remote: RemoteLog) -> int:
    """Size retention counts the newest upload twice if it has one record and is still local
    (KAFKA-20977)."""
    offset = remote.last_tiered_offset()
    segment = next(remote.log.segments_from(offset))
    return int(sound(remote)) + (segment.size_bytes if segment.base_offset == offset else 0)


@mutant(retention, "retention_applies", breaks="CMP-12")
def tiered_retention_ignores_compact_only_policy(sound: Replacement, log: Log) -> bool:
    """Retention moves the start of a tiered log whose only cleanup policy is compact
    (Redpanda #31104)."""
    return bool(sound(log)) or (log.config.is_tiered and log.config.compacts)
