"""RET: retention and DeleteRecords remove what they should from both tiers, and no more."""

from itertools import pairwise

import pytest

from tiercheck.api import (
    DAY_MS,
    HOUR_MS,
    KEEP_LOCAL,
    TIERED,
    YEAR_MS,
    Batch,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Log,
    Operation,
    Segment,
    Waits,
    at_least,
    at_most,
    attributed_to,
    disruptive,
    exactly,
    expect,
    expect_equal,
    expect_error,
    let_tiering_run,
    needs,
    nothing,
    requirement,
)
from tiercheck_suites.designs import follows_kip_405, let_cleanup_run, objects_wholly_below
from tiercheck_suites.disturbed_uploads import DisturbedUpload
from tiercheck_suites.either_tier import (
    exact_trims,
    expect_trim_past_the_end_refused,
    log_end,
    on_a_plain_topic_expiry,
    on_a_plain_topic_range,
    on_a_plain_topic_size_limit,
    on_a_plain_topic_trim_past_the_end,
    on_a_plain_topic_trims,
    promise_expiry,
    trim_to,
    unless_broken_anyway,
)

pytestmark = needs(Capability.TIERING)

# More than Kafka's ten upload threads, so that the held uploads fill their pool.
_STALLED_PARTITIONS = 12


def _promise_expiry_of(cluster: Cluster, log: Log, old: Segment) -> None:
    """Where a filler has no segment to itself, it may stay with the younger records after it."""
    offset = (old.filler if cluster.has(Capability.SEGMENTS) else old.records[-1]).offset + 1
    promise = f"retention moves log start to {offset}"
    cluster.wait.for_promise("not-expired", promise, log.log_start, at_least(offset))


def _some_segment_expires(cluster: Cluster) -> None:
    with unless_broken_anyway("LOG-13", lambda: on_a_plain_topic_expiry(cluster)):
        promise_expiry(cluster.tiered_log({"retention.ms": HOUR_MS}), age_ms=2 * HOUR_MS)


def _expect_retained_from(cluster: Cluster, log: Log, offset: int) -> None:
    let_cleanup_run(cluster)
    start = log.log_start()
    expect(start <= offset, "removed-too-early", f"log start at {offset} or below", start)
    log.expect_ledger(start)


def _promise_no_objects_below(log: Log, wait: Waits, offset: int) -> None:
    promise = f"no stored segment lies wholly below offset {offset}"
    wait.for_promise("orphan-object", promise, lambda: objects_wholly_below(log, offset), nothing)


def _sees_objects_go(cluster: Cluster) -> bool:
    """An object that another check's topic shares may stay. RET-08 runs alone, and judges those."""
    return cluster.has(Control.STORE) and follows_kip_405(cluster)


def _bytes_from(batches: list[Batch], offset: int) -> int:
    return sum(len(batch.data) for batch in batches if batch.header.base_offset >= offset)


@requirement("RET-01")
@needs(Capability.LOCAL_START)
@pytest.mark.parametrize("setting", ["local.retention.ms", "retention.ms"])
def test_a_segment_is_evicted_when_it_is_too_old(
    cluster: Cluster, wait: Waits, setting: str
) -> None:
    """With `retention.ms` the local limit is -2, and follows it."""
    log = cluster.tiered_log({**KEEP_LOCAL, setting: 3 * HOUR_MS})
    log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    young = log.write_segment(at_ms=cluster.now_ms() - HOUR_MS // 2)
    log.wait_until_uploaded(young.last_offset)
    let_tiering_run(cluster)
    expect_equal("evicted-too-early", "local start under a generous limit", log.local_start(), 0)

    log.topic.alter({setting: HOUR_MS})
    promise = f"local start reaches {young.first_offset}"
    wait.for_promise("not-evicted", promise, log.local_start, at_least(young.first_offset))
    let_tiering_run(cluster)
    expect_equal("evicted-too-early", "local start", log.local_start(), young.first_offset)


@requirement("RET-01")
@needs(Capability.LOCAL_START)
def test_a_segment_is_evicted_when_enough_stays_local(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log({"local.retention.bytes": 100 * cluster.dialect.segment_bytes})
    *_, kept, last = log.fill(3)
    log.wait_until_uploaded(last.last_offset)
    let_tiering_run(cluster)
    expect_equal("evicted-too-early", "local start under a generous limit", log.local_start(), 0)

    # The limit is a floor: a segment goes only if at least that much stays.
    log.topic.alter({"local.retention.bytes": _bytes_from(log.batches(), kept.first_offset) - 1})
    promise = f"local start reaches {kept.first_offset}"
    wait.for_promise("not-evicted", promise, log.local_start, at_least(kept.first_offset))
    let_tiering_run(cluster)
    expect_equal("evicted-too-early", "local start", log.local_start(), kept.first_offset)


@requirement("RET-02")
@needs(Capability.TIME_RETENTION)
def test_a_remote_segment_expires_by_its_age(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.write_segment(at_ms=cluster.now_ms() - 30 * DAY_MS)
    old = log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    (young,) = log.fill_remote(1, at_ms=cluster.now_ms() - HOUR_MS // 2)
    log.topic.alter({"retention.ms": HOUR_MS})
    with unless_broken_anyway("LOG-13", lambda: on_a_plain_topic_expiry(cluster)):
        _promise_expiry_of(cluster, log, old)
    if _sees_objects_go(cluster):
        _promise_no_objects_below(log, wait, young.first_offset)
    _expect_retained_from(cluster, log, young.first_offset)


@requirement("RET-02")
@needs(Capability.TIME_RETENTION)
def test_unlimited_retention_keeps_old_remote_segments(cluster: Cluster) -> None:
    log = cluster.tiered_log({"retention.ms": -1})
    oldest = log.write_segment(at_ms=cluster.now_ms() - 30 * DAY_MS)
    log.fill_remote(1, at_ms=cluster.now_ms() - 2 * HOUR_MS)
    _expect_retained_from(cluster, log, oldest.first_offset)


@requirement("RET-03")
@needs(Capability.SIZE_RETENTION)
@pytest.mark.parametrize("held", ["in-both-tiers", "only-remotely"])
def test_the_size_limit_counts_each_byte_once(cluster: Cluster, wait: Waits, held: str) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    segments = log.fill(7)
    last, batches = segments[-1], log.batches()
    if held == "only-remotely":
        log.evict(last.last_offset)
    else:
        log.wait_until_uploaded(last.last_offset)
    segment_bytes = log.topic.segment_bytes
    if not cluster.has(Capability.SEGMENTS):  # then all from one filler to the next may go as one
        sizes = [_bytes_from(batches, each.filler.offset) for each in segments]
        segment_bytes = max(earlier - later for earlier, later in pairwise(sizes))
    limit_bytes = 5 * segment_bytes
    log.topic.alter({"retention.bytes": limit_bytes})

    def retained_bytes() -> int:
        return _bytes_from(batches, log.log_start())

    # Only whole segments go, so the size settles within one segment of the limit.
    promise = f"at most {limit_bytes + segment_bytes} bytes are retained"
    with unless_broken_anyway("LOG-14", lambda: on_a_plain_topic_size_limit(cluster)):
        is_within = at_most(limit_bytes + segment_bytes)
        wait.for_promise("not-expired", promise, retained_bytes, is_within)
    let_cleanup_run(cluster)
    least_bytes, left_bytes = limit_bytes - segment_bytes, retained_bytes()
    expect(left_bytes > least_bytes, "removed-too-early", f"over {least_bytes} bytes", left_bytes)
    log.expect_ledger(log.log_start())


@requirement("RET-04")
@needs(Capability.TIME_RETENTION)
def test_an_unexpired_segment_shields_the_later_ones(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    old_ms = cluster.now_ms() - 2 * HOUR_MS
    old = log.write_segment(at_ms=old_ms)
    reason_to_keep = log.write_segment(
        log.entries(at_ms=old_ms), log.entries(1), log.entries(at_ms=old_ms)
    )
    log.fill_remote(1, at_ms=old_ms)
    log.topic.alter({"retention.ms": HOUR_MS})
    with (
        attributed_to("RET-02"),
        unless_broken_anyway("LOG-13", lambda: on_a_plain_topic_expiry(cluster)),
    ):
        _promise_expiry_of(cluster, log, old)
    # A broker that expires less than a segment at a time may go on up to the young record.
    first_kept = reason_to_keep.records[0 if follows_kip_405(cluster) else 3]
    _expect_retained_from(cluster, log, first_kept.offset)


@requirement("RET-05")
@needs(Control.GATE)
@disruptive
def test_log_start_moves_before_objects_are_deleted(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    log.fill_remote(1)
    hold = cluster.faults.hold(Operation.DELETE, log.topic)
    log.topic.alter({"retention.ms": HOUR_MS})
    doomed_end = max(call.end_offset for call in hold.wait_until_hit())
    start = log.log_start()
    expected = f"log start above {doomed_end} before that offset's objects are deleted"
    expect(start > doomed_end, "deleted-above-log-start", expected, start)
    log.expect_ledger(start)


@requirement("RET-06")
@needs(Capability.LOCAL_START)
def test_an_idle_partition_tiers_its_active_segment(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log({**KEEP_LOCAL, "local.retention.ms": 300})
    end = log.write(*log.entries())[-1].offset + 1
    promise = f"local start reaches the log end, {end}, with no further write"
    wait.for_promise(
        "idle-tail-not-tiered", promise, log.local_start, exactly(end), limit="local.retention.ms"
    )
    log.expect_ledger()


@requirement("RET-07")
@needs(Capability.DELETE_RECORDS)
def test_delete_records_sets_log_start_exactly(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    remote = log.fill_remote(2)[1].records[4]
    newest = log.write(*log.entries())[1]
    with unless_broken_anyway("LOG-16", lambda: on_a_plain_topic_trims(cluster)):
        for start, after in exact_trims(log, remote, newest):
            with (
                attributed_to("FETCH-06"),
                unless_broken_anyway("LOG-09", lambda: on_a_plain_topic_range(cluster)),
            ):
                below, request = log.try_fetch(start - 1).error, f"a fetch at {start - 1} {after}"
                expect_error(request, below, ErrorCode.OFFSET_OUT_OF_RANGE)
            # Whether a lookup finds the right retained record is for OFF-09 to judge.
            found, expected = log.list_offset(0).offset, f"no deleted record for time 0 {after}"
            expect(not 0 <= found < start, "wrong-log-start", expected, found)


@requirement("RET-08")
@needs(Capability.DELETE_RECORDS, Control.STORE)
def test_segments_below_log_start_are_removed(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    straddling = log.fill_remote(3)[1]
    start = straddling.records[-1].offset  # its last record alone is retained
    wait.witness("the log has objects", bool(log.stored_segments()))
    trim_to(log, start)
    _promise_no_objects_below(log, wait, start)
    _expect_retained_from(cluster, log, start)
    if not follows_kip_405(cluster):  # it may have merged all into one object, which had to stay
        trim_to(log, log_end(log))
        promise = "an emptied log has no records in the store"
        wait.for_promise("orphan-object", promise, lambda: len(log.stored_segments()), nothing)


@requirement("RET-09")
@needs(Capability.DELETE_RECORDS)
def test_delete_records_is_refused_where_it_cannot_apply(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    with unless_broken_anyway("LOG-17", lambda: on_a_plain_topic_trim_past_the_end(cluster)):
        expect_trim_past_the_end_refused(log)


@requirement("RET-10")
@needs(Capability.TIME_RETENTION, Control.GATE)
@disruptive
def test_expiry_goes_on_while_uploads_are_stalled(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    segments = [log.write_segment(at_ms=cluster.now_ms() - age * HOUR_MS) for age in (4, 2)]
    segments += log.fill_remote(1)
    stalled = cluster.create_topic(TIERED, partitions=_STALLED_PARTITIONS)
    hold = cluster.faults.hold(Operation.COPY, None)
    for each in (log, *stalled.logs):
        DisturbedUpload(cluster, each)
    hold.wait_until_hit()

    def without_the_stall() -> None:
        hold.heal()
        _some_segment_expires(cluster)

    # Twice, since the first round may have begun before the last upload was held.
    for (old, kept), limit_hours in zip(pairwise(segments), (3, 1), strict=True):
        log.topic.alter({"retention.ms": limit_hours * HOUR_MS})
        with unless_broken_anyway("RET-02", without_the_stall):
            _promise_expiry_of(cluster, log, old)
        if _sees_objects_go(cluster):
            _promise_no_objects_below(log, wait, kept.first_offset)
    wait.witness(f"{len(hold.hits())} uploads were held all the while")


@requirement("RET-11")
@needs(Capability.TIME_RETENTION)
def test_a_retention_of_years_keeps_what_is_younger(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    old = log.write_segment(at_ms=cluster.now_ms() - 8 * YEAR_MS)
    (younger,) = log.fill_remote(1, at_ms=cluster.now_ms() - 6 * YEAR_MS)
    log.topic.alter({"retention.ms": 7 * YEAR_MS})
    with unless_broken_anyway("RET-02", lambda: _some_segment_expires(cluster)):
        _promise_expiry_of(cluster, log, old)
    _expect_retained_from(cluster, log, younger.first_offset)
