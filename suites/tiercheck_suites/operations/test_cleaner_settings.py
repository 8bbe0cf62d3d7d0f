"""The cleaner goes on when its limits, or a topic's, are changed under it."""

from tiercheck.api import (
    COMPACTED,
    RESUME_CLEANING,
    Capability,
    Cluster,
    Control,
    Entry,
    ErrorCode,
    Inconclusive,
    Log,
    NotApplicable,
    Record,
    Waits,
    alter_if_taken,
    at_least,
    cleaning_paused,
    disruptive,
    expect,
    expect_cleaned,
    expect_present,
    expect_subsequence,
    full_profile,
    judges,
    let_cleaner_run,
    live_records,
    needs,
    nothing,
    only_if_owed,
    only_with,
    put,
    requirement,
    tombstone,
    wait_until_cleaned,
)
from tiercheck_suites.dirty_log import DirtyLog
from tiercheck_suites.either_tier import trim_to
from tiercheck_suites.superseding import overwrite

pytestmark = needs(Capability.COMPACTION)

_KIB = 1024
_ROOMY_SEGMENT_BYTES = 640 * _KIB
_KEY_MAP_BYTES = 1024 * _KIB + 1  # the least that Kafka takes, for about 40,000 keys


def _is_held(log: Log, record: Record) -> bool:
    """Reads no more than the record's batch, of a log that is too large to be scanned often."""
    return record in log.scan(record.offset, record.offset + 1, partition_max_bytes=1)


@requirement("CMP-03")
@only_if_owed("CMP-18")  # once the limit is lowered, no further filler can be written
@full_profile
@judges("not-compacted")
def test_a_batch_over_a_lowered_size_limit_is_cleaned(cluster: Cluster, wait: Waits) -> None:
    """The batch is also over twice as large as the buffer with which Kafka's cleaner reads."""
    log = cluster.create_topic(COMPACTED, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    with cleaning_paused(log):
        large = Entry(b"large", cluster.random.randbytes(600 * _KIB))
        _, older = log.write(large, put("key", "older"))
        log.write(put("key", "newer"))
        log.seal()
        if not alter_if_taken(log.topic, {"max.message.bytes": 10 * _KIB}):
            raise NotApplicable("the broker does not let max.message.bytes change")
    promise = "compaction passes a batch that is over the lowered max.message.bytes"
    wait.for_promise("not-compacted", promise, lambda: log.still_holds([older]), nothing)
    expect_present("a scan", log.read(), live_records(log))


@requirement("CMP-03")
@full_profile
@judges("not-compacted")
def test_keyless_records_of_an_earlier_policy_stop_no_pass(cluster: Cluster) -> None:
    """Whether those records stay is the broker's choice, since they have no key to be kept for."""
    log = cluster.plain_log()
    _, older, _ = log.write(Entry(None, b"before"), put("key", "older"), Entry(None, b"after"))
    log.write(Entry(None, b"alone"))
    kept = log.write(put("key", "newer"), put("other", "value"))
    log.seal()
    if not alter_if_taken(log.topic, {"cleanup.policy": "compact"}):
        raise NotApplicable("the broker does not let a topic's cleanup policy change")
    alter_if_taken(log.topic, RESUME_CLEANING)
    expect_cleaned(log, [older], "a value among records without a key")
    expect_subsequence("a scan", found := log.read(), log.ledger.records)
    expect_present("a scan", found, kept)


@requirement("CMP-03")
@only_with(Capability.DELETE_RECORDS)
@full_profile
@judges("not-compacted")
def test_cleaning_resumes_after_a_trim_under_another_policy(cluster: Cluster) -> None:
    """Log start has meanwhile passed the offset at which the cleaner had left off."""
    log = cluster.compacted_log()
    older, _ = overwrite(log, "key")
    log.seal()
    wait_until_cleaned(log, [older], "a first pass has ended")
    if not alter_if_taken(log.topic, {"cleanup.policy": "delete"}):
        raise NotApplicable("the broker does not let a topic's cleanup policy change")
    cluster.wait.poll(  # a change is acknowledged before it is applied
        "the topic can be trimmed",
        lambda: log.try_trim(log.log_start()).error != ErrorCode.POLICY_VIOLATION,
    )
    log.fill(1)
    (first,) = log.write(put("first", "value"))
    older, newer = overwrite(log, "key")
    log.seal()
    trim_to(log, first.offset)
    log.topic.alter({"cleanup.policy": "compact"})
    expect_cleaned(log, [older], "a value above the new log start")
    expect_present("a scan", log.read(first.offset), [first, newer])


@requirement("TOMB-03")
@needs(Control.BROKER_SETTINGS)
@only_if_owed("CMP-16")  # only a cleaner of Kafka's design has its broker settings
@full_profile
@disruptive
@judges("resurrected-key")
def test_a_tombstone_past_a_full_key_map_waits_for_its_pass(cluster: Cluster, wait: Waits) -> None:
    """A tombstone must not age while its key's older value is still there to be read."""
    answer = cluster.try_set_broker_defaults({"log.cleaner.dedupe.buffer.size": _KEY_MAP_BYTES})
    if not answer.accepted:
        raise NotApplicable(f"the broker's cleaner has no key map to make small: {answer}")
    allowed_s = 2 * wait.deadlines.prompt_s
    settings = {**COMPACTED, "delete.retention.ms": int(allowed_s * 1000)}
    log = cluster.create_topic(settings, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    log.topic.alter({"min.cleanable.dirty.ratio": 1})
    (value,) = log.write(put("deleted", "value"))
    cluster.writer().write_in_bulk(log.name, (put(str(key), "") for key in range(30_000)))
    log.seal()
    control, _ = overwrite(log, "control")  # the map fills up later in this segment
    cluster.writer().write_in_bulk(log.name, (put(str(key), "") for key in range(30_000, 50_000)))
    (deletion,) = log.write(tombstone("deleted"))
    log.seal()
    log.topic.alter({"min.cleanable.dirty.ratio": 0.5})  # the default, which allows one pass
    condition = "a pass has cleaned a segment with more keys than it maps"
    wait.until(condition, lambda: not _is_held(log, control))

    batch = log.fetch(deletion.offset, partition_max_bytes=1).batches[0]
    if (horizon_ms := batch.header.delete_horizon_ms) and _is_held(log, value):
        condition, within_s = "the tombstone's delete horizon has passed", 2 * allowed_s
        wait.until(condition, cluster.now_ms, at_least(horizon_ms + 1), within_s=within_s)
    began_s = wait.clock.monotonic_s()
    if not _is_held(log, value):
        wait.witness("the value had gone by then, so no scan could see it without its tombstone")
        return
    log.topic.alter(RESUME_CLEANING)
    wait.until("the next pass has removed the value", lambda: not _is_held(log, value))
    let_cleaner_run(cluster)
    is_seen = _is_held(log, deletion)
    if not is_seen and wait.clock.monotonic_s() - began_s >= allowed_s:
        raise Inconclusive("the scan took longer than delete.retention.ms")
    expect(
        is_seen,
        "resurrected-key",
        "a scan that saw the value, and took less than delete.retention.ms, to see its tombstone",
        f"nothing at offset {deletion.offset}",
        aged_beside_its_value=horizon_ms is not None,
    )


def _log_in_a_pass(cluster: Cluster) -> DirtyLog:
    dirty = DirtyLog(cluster)
    # Slow enough for a busy host to act within it. The check does not wait for its end.
    dirty.throttle_to_one_read_in(4 * dirty.load.throttled_read_s)
    dirty.log.topic.alter(RESUME_CLEANING)
    within_s = 4 * cluster.wait.deadlines.background_s
    cluster.wait.until("a pass has replaced its first segment", dirty.has_begun, within_s=within_s)
    cluster.wait.witness("the pass had not ended", not dirty.has_ended())
    return dirty


@requirement("CMP-22")
@needs(Control.BROKER_SETTINGS)
@full_profile
@disruptive
@judges("not-compacted")
def test_a_pass_outlasts_new_settings_for_the_cleaner(cluster: Cluster, wait: Waits) -> None:
    dirty = _log_in_a_pass(cluster)
    settings = {"log.cleaner.threads": 2, "log.cleaner.io.buffer.size": 64 * _KIB}
    cluster.set_broker_defaults({**settings, "log.cleaner.io.max.bytes.per.second": 2**40})
    promise, within_s = "the rest of the log is cleaned", 2 * wait.deadlines.background_s
    wait.for_promise("not-compacted", promise, dirty.has_ended, within_s=within_s)
    live = live_records(dirty.log)
    expect_present("fetches", [record for record in live if _is_held(dirty.log, record)], live)


@requirement("CMP-22")
@needs(Control.BROKER_SETTINGS)
@full_profile
@disruptive
@judges("not-compacted", "unexpected-record", "lost-write")
def test_the_cleaner_outlasts_the_deletion_of_its_topic(cluster: Cluster) -> None:
    dirty = _log_in_a_pass(cluster)
    dirty.log.topic.delete()
    log = cluster.create_topic(COMPACTED, name=dirty.log.topic.name).logs[0]
    older, _ = overwrite(log, "key")
    log.seal()
    expect_cleaned(log, [older], "a value in a new topic of the same name")
    expect_subsequence("a scan", found := log.read(), log.ledger.records)
    expect_present("a scan", found, live_records(log))


@requirement("CMP-22")
@needs(Control.BROKER_SETTINGS)
@full_profile
@disruptive
@judges("not-compacted")
def test_no_number_of_threads_stops_the_cleaner(cluster: Cluster, wait: Waits) -> None:
    """Kafka refuses 0, and any change by more than a factor of two, even back to the default."""
    log, taken = cluster.compacted_log(), []
    for threads in (0, 3, 2, 4, 1, 2):
        if cluster.try_set_broker_defaults({"log.cleaner.threads": threads}).accepted:
            taken.append(threads)
        older, _ = overwrite(log, f"key-{len(log.ledger.records)}")
        log.seal()
        expect_cleaned(log, [older], f"a value after a request for {threads} cleaner threads")
    if not taken:
        raise NotApplicable("the broker does not let log.cleaner.threads change")
    wait.witness(f"the broker took the numbers {taken}")
    expect_present("a scan", log.read(), live_records(log))
