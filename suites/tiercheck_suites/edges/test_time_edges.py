"""Timestamps that are ahead, behind, equal or out of order, against each rule that goes by time."""

from functools import partial

from tiercheck.api import (
    DAY_MS,
    HOUR_MS,
    PAUSE_CLEANING,
    PLAIN,
    SHORT_DELETE_RETENTION,
    TIERED,
    YEAR_MS,
    Capability,
    Cluster,
    Codec,
    Log,
    NotApplicable,
    Record,
    Settings,
    Unsupported,
    Waits,
    alter_if_taken,
    at_least,
    attributed_to,
    cleaning_paused,
    expect,
    expect_cleaned,
    expect_equal,
    full_profile,
    judges,
    let_cleaner_run,
    let_expiry_run,
    needs,
    nothing,
    only_with,
    put,
    requirement,
    tombstone,
    wait_until_cleaned,
    while_sealing,
)
from tiercheck_suites.edges.tables import AHEAD_MS, time_patterns, write_raw
from tiercheck_suites.either_tier import (
    BRIEF_RETENTION_MS,
    let_retention_run,
    on_a_plain_topic_expiry,
    unless_broken_anyway,
)

_NO_TIMESTAMP = -1
_LATEST_TIME_MS = 2**63 - 1


def _write_rising_in_leaps(cluster: Cluster, log: Log, *, seal: bool) -> None:
    """Each batch has a new greatest time, in its middle, and others that lie far before it."""
    now_ms = cluster.now_ms()
    peaks_ms = (2, 2**31, 2**32 + 1, now_ms - YEAR_MS, now_ms, now_ms + AHEAD_MS)
    for serial, peak_ms in enumerate(peaks_ms):
        codec = list(Codec)[serial % len(Codec)]
        for times_ms in ((peak_ms - 2, 1, peak_ms, peak_ms, peak_ms - 1), (peak_ms, peak_ms)):
            entries = [put("key", f"at {at_ms} " * 8, at_ms=at_ms) for at_ms in times_ms]
            write_raw(cluster, log, entries, codec)
        if seal and serial % 2:  # the filler and the next batch repeat the time in other segments
            log.write_segment(log.entries(1, at_ms=peak_ms))


def _expect_each_time_found(log: Log) -> None:
    records = log.ledger.records
    near_ms = {record.timestamp_ms + step for record in records for step in (-1, 0, 1)}
    for time_ms in sorted({*near_ms, 0, _LATEST_TIME_MS} - {_NO_TIMESTAMP}):
        first = next((record for record in records if record.timestamp_ms >= time_ms), None)
        answer = log.list_offset(time_ms)
        expect_equal(
            "wrong-offset-answer",
            f"(offset, timestamp) for time {time_ms}",
            (answer.offset, answer.timestamp_ms) if first else answer.offset,
            (first.offset, first.timestamp_ms) if first else -1,
            query="timestamp",
        )
    log.wait.witness("each record's time was looked up, and a millisecond to either side of it")


def _look_up_on_a_plain_topic(cluster: Cluster) -> None:
    log = cluster.plain_log()
    _write_rising_in_leaps(cluster, log, seal=False)
    _expect_each_time_found(log)


@requirement("LOG-11")
def test_distant_and_equal_times_are_found_in_compressed_batches(cluster: Cluster) -> None:
    _look_up_on_a_plain_topic(cluster)


@requirement("OFF-09")
@needs(Capability.TIERING)
def test_distant_and_equal_times_are_found_in_the_store(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    _write_rising_in_leaps(cluster, log, seal=True)
    log.wait_until_only_remote(log.ledger.records[-2].offset)
    with unless_broken_anyway("LOG-11", lambda: _look_up_on_a_plain_topic(cluster)):
        _expect_each_time_found(log)


def expect_cleaned_whatever_the_times(cluster: Cluster) -> None:
    """CMP-03. Without a minimum lag, no timestamp shields a record."""
    logs = {}
    for pattern, times_ms in time_patterns(cluster.now_ms()).items():
        log = logs[pattern] = cluster.compacted_log()
        with cleaning_paused(log):
            for serial, at_ms in enumerate(times_ms):
                write_raw(cluster, log, [put("key" if serial else "first", "value", at_ms=at_ms)])
            log.write_segment([put("key", "newest")])
    for pattern, log in logs.items():
        superseded = [record for record in log.ledger.records if record.key == b"key"][:-1]
        expect_cleaned(log, superseded, f"values whose times are {pattern}")


@requirement("CMP-03")
@needs(Capability.COMPACTION)
@judges("not-compacted")
def test_no_timestamp_keeps_a_superseded_record(cluster: Cluster) -> None:
    expect_cleaned_whatever_the_times(cluster)


@requirement("CMP-05")
@needs(Capability.COMPACTION)
@full_profile
@judges("removed-too-early")
def test_a_record_dated_ahead_is_within_the_minimum_lag(cluster: Cluster, wait: Waits) -> None:
    """The lag is shorter than the record is ahead, so its age must not be taken for a distance."""
    log, now_ms = cluster.compacted_log(), cluster.now_ms()
    if not alter_if_taken(log.topic, {"min.compaction.lag.ms": AHEAD_MS // 2}):
        raise Unsupported("the broker does not take min.compaction.lag.ms")
    old = put("old neighbour", "value", at_ms=now_ms - DAY_MS)
    _, ahead, _ = log.write(old, put("key", "older", at_ms=now_ms + AHEAD_MS), old)
    log.write_segment([put("key", "newer", at_ms=now_ms - DAY_MS)])
    let_cleaner_run(cluster, alongside=[log])
    expected = f"the record at offset {ahead.offset}, which is dated ahead, to stay"
    expect(log.still_holds([ahead]), "removed-too-early", expected, "it is gone", dated="ahead")
    log.topic.alter({"min.compaction.lag.ms": 0})
    with attributed_to("CMP-03"):
        expect_cleaned(log, [ahead], "it once there is no lag")


@requirement("CMP-06")
@needs(Capability.COMPACTION)
@full_profile
@judges("not-compacted")
def test_younger_neighbours_do_not_put_off_the_maximum_lag(cluster: Cluster, wait: Waits) -> None:
    """The overdue record is in neither the first dirty segment nor the last."""
    log, control, now_ms = cluster.compacted_log(), cluster.compacted_log(), cluster.now_ms()
    superseded = []
    for each, lag_ms in ((log, 300), (control, DAY_MS)):
        if not alter_if_taken(each.topic, {**PAUSE_CLEANING, "max.compaction.lag.ms": DAY_MS}):
            raise NotApplicable("the broker does not take a dirty ratio and a maximum lag")
        each.write_segment(each.entries(1, at_ms=now_ms + AHEAD_MS))
        superseded.append(each.write(put("key", "older", at_ms=now_ms - 1000)))
        each.write_segment([put("key", "newer", at_ms=now_ms + AHEAD_MS)])
        each.topic.alter({"max.compaction.lag.ms": lag_ms})
    expect_cleaned(log, superseded[0], "an overdue record amid later times", alongside=[control])
    let_cleaner_run(cluster, alongside=[control])
    if not control.still_holds(superseded[1]):
        raise NotApplicable("no dirty ratio holds this broker's cleaner back")
    wait.witness("a topic that differs only in a long maximum lag was not cleaned")


@requirement("TOMB-05")
@needs(Capability.COMPACTION)
@full_profile
@judges("tombstone-never-removed")
def test_a_tombstone_expires_whatever_its_timestamp(cluster: Cluster, wait: Waits) -> None:
    log, now_ms = cluster.compacted_log(SHORT_DELETE_RETENTION), cluster.now_ms()
    times_ms = {"ahead": now_ms + AHEAD_MS, "behind": now_ms - YEAR_MS, "at the epoch": 1}
    values = log.write(*(put(key, "value") for key in times_ms))
    deletions = {key: log.write(tombstone(key, at_ms=at_ms))[0] for key, at_ms in times_ms.items()}
    log.write_segment(log.entries(1))
    wait_until_cleaned(log, values, "the cleaner has met the tombstones")
    for dated in sorted(deletions, key=times_ms.__getitem__):
        log.run_cleaner()
        held = while_sealing(log, partial(log.still_holds, [deletions[dated]]))
        promise = f"a pass after the horizon removes a tombstone that is dated {dated}"
        wait.for_promise("tombstone-never-removed", promise, held, nothing, dated=dated)


def _logs_with_one_young_record(cluster: Cluster, settings: Settings) -> dict[Log, Record]:
    """Each has one batch, whose other records are far older than an hour."""
    now_ms, old_ms = cluster.now_ms(), cluster.now_ms() - 60 * DAY_MS
    batches_ms = [
        (now_ms, old_ms, old_ms),
        (1, now_ms, old_ms),
        (old_ms, now_ms + AHEAD_MS, 1),
        (now_ms + AHEAD_MS,),
    ]
    logs, young = cluster.create_topic(settings, partitions=len(batches_ms)).logs, {}
    for log, times_ms in zip(logs, batches_ms, strict=True):
        records = log.write(*(log.entries(1, at_ms=at_ms)[0] for at_ms in times_ms))
        young[log] = max(records, key=lambda record: record.timestamp_ms)
    return young


def _expect_retained(log: Log, record: Record, why: str) -> None:
    start, expected = log.log_start(), f"log start at most {record.offset}, as {why}"
    expect(start <= record.offset, "removed-too-early", expected, start)
    log.expect_ledger(record.offset)


# Shorter than a record is ahead, so that a broker which takes an age for a distance expires it.
_RETENTION: Settings = {"retention.ms": AHEAD_MS // 2}


def _keep_the_young_on_a_plain_topic(cluster: Cluster) -> None:
    young = _logs_with_one_young_record(cluster, {**PLAIN, **_RETENTION})
    for log, record in young.items():
        log.write_segment(log.entries(1, at_ms=record.timestamp_ms))
    with attributed_to("LOG-13"):
        let_retention_run(cluster, {"retention.ms": BRIEF_RETENTION_MS})
    for log, record in young.items():
        _expect_retained(log, record, "that record is young or dated ahead")


@requirement("LOG-15")
@needs(Capability.TIME_RETENTION)
@full_profile
def test_a_young_record_stays_among_old_ones_in_its_batch(cluster: Cluster) -> None:
    _keep_the_young_on_a_plain_topic(cluster)


@requirement("RET-02")
@needs(Capability.TIERING, Capability.TIME_RETENTION)
@full_profile
def test_a_remote_segment_is_as_old_as_its_youngest_record(cluster: Cluster, wait: Waits) -> None:
    young, old = _logs_with_one_young_record(cluster, TIERED), cluster.tiered_log()
    now_ms = cluster.now_ms()
    old_times_ms = (now_ms - HOUR_MS, 1, now_ms - 2**32, 2**31, now_ms - DAY_MS)
    last_old = old.write(*(old.entries(1, at_ms=at_ms)[0] for at_ms in old_times_ms))[-1]
    sealed_at = {log: log.ledger.records[-1].offset for log in (*young, old)}
    for log in sealed_at:
        log.seal()
    for log, offset in sealed_at.items():
        log.wait_until_only_remote(offset)
    for topic in {log.topic for log in sealed_at}:
        topic.alter(_RETENTION)
    with unless_broken_anyway("LOG-13", lambda: on_a_plain_topic_expiry(cluster)):
        promise = "retention removes a segment of old records, whatever their order"
        wait.for_promise("not-expired", promise, old.log_start, at_least(last_old.offset + 1))
    let_expiry_run(cluster)
    with unless_broken_anyway("LOG-15", lambda: _keep_the_young_on_a_plain_topic(cluster)):
        for log, record in young.items():
            _expect_retained(log, record, "that record is young or dated ahead")


@requirement("RET-02")
@needs(Capability.TIERING, Capability.TIME_RETENTION)
@only_with(Capability.SEGMENTS)
@full_profile
def test_a_remote_segment_without_timestamps_ages_from_its_write(cluster: Cluster) -> None:
    log = cluster.tiered_log(_RETENTION)
    undated = write_raw(cluster, log, log.entries(at_ms=_NO_TIMESTAMP))
    if not undated or log.read() != undated:
        raise NotApplicable("the broker keeps no record without a timestamp")
    log.seal()
    log.wait_until_only_remote(undated[-1].offset)
    let_expiry_run(cluster)
    start, expected = log.log_start(), "new records without a timestamp to stay"
    expect(start <= undated[0].offset, "removed-too-early", expected, f"log start at {start}")
    log.topic.alter({"retention.ms": BRIEF_RETENTION_MS})
    promise, is_gone = "they expire once they are that old", at_least(undated[-1].offset + 1)
    cluster.wait.for_promise("not-expired", promise, log.log_start, is_gone)
