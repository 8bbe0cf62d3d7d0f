"""RET-02: a segment expires although log start lies within it."""

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Entry,
    Waits,
    at_least,
    needs,
    only_with,
    requirement,
)


@requirement("RET-02")
@needs(Capability.TIERING, Capability.TIME_RETENTION)
@only_with(Capability.SEGMENTS, Capability.DELETE_RECORDS)
def test_a_trimmed_remote_segment_expires_by_its_age(cluster: Cluster, wait: Waits) -> None:
    log, old_ms = cluster.tiered_log(), cluster.now_ms() - 2 * HOUR_MS
    value = cluster.random.randbytes(log.topic.segment_bytes * 11 // 20)
    old = log.write(*log.entries(1, at_ms=old_ms), Entry(b"old", value, old_ms))
    # It rolls the segment. A filler would be as old, and its expiry would take the other along.
    (kept,) = log.write(Entry(b"kept", value))
    log.wait_until_only_remote(old[-1].offset)
    log.trim(old[-1].offset)
    log.topic.alter({"retention.ms": HOUR_MS})
    wait.for_promise(
        "not-expired",
        f"retention moves log start past {old[-1].offset}",
        log.log_start,
        at_least(old[-1].offset + 1),
        segment_begins_below_log_start=True,
    )
    log.expect_ledger(kept.offset)
