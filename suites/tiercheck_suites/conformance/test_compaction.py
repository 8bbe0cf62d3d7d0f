"""CMP: compaction removes what is superseded, and nothing else."""

from collections.abc import Callable

import pytest

from tiercheck.api import (
    COMPACTED,
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    PAUSE_CLEANING,
    Capability,
    Cluster,
    Codec,
    Entry,
    ErrorCode,
    Log,
    NotApplicable,
    Record,
    Settings,
    Unsupported,
    Waits,
    alter_if_taken,
    at_least,
    attributed_to,
    build_batch,
    cleaning_paused,
    expect_cleaned,
    expect_equal,
    expect_error,
    expect_present,
    expect_subsequence,
    expect_table,
    fold,
    judges,
    let_cleaner_run,
    live_records,
    needs,
    nothing,
    only_with,
    put,
    reads_from_log_start,
    requirement,
    tombstone,
    wait_until_cleaned,
    while_sealing,
)
from tiercheck_suites.raw_writes import final_answer
from tiercheck_suites.superseding import WRONG_TABLE, expect_kept, overwrite

pytestmark = needs(Capability.COMPACTION)

# Keys are bytes. Each group becomes one key in a broker that takes them for something else.
_KEYS_ALIKE = (
    (b"\0\0\0\xc8", b"\0\0\0\xc9", b"\0\0\0?"),  # text, with what is not UTF-8 replaced
    (b"id", b"id\0", b"id\0x", b"id "),  # C strings, or a padded column
    ("\u00e9".encode(), "e\u0301".encode(), b"e"),  # text under a collation
    (b"7", b"07", b"7.0"),  # numbers
    (b"Aa", b"BB", b"plumless", b"buckeroo"),  # Java's hash codes, and CRC-32
)


@requirement("CMP-01")
@judges(*WRONG_TABLE, "unreadable-offset", "stalled-read")
def test_the_newest_value_of_each_key_is_always_readable(cluster: Cluster) -> None:
    log = cluster.compacted_log()

    def expect_newest(when: str) -> None:
        expect_table(f"a scan {when} cleaning", fold(log.read()), fold(log.ledger.records))

    log.write(put("written-once", "value"))
    log.write(*(put("long key " * 30 + ending, "value") for ending in ("", "a", "A", "b")))
    for keys_alike in _KEYS_ALIKE:
        log.write(*(Entry(key, key.hex().encode()) for key in keys_alike))
    for round_number in range(6):
        # The newer record is the one with the higher offset, whatever its timestamp says.
        log.write(
            put("backdated", str(round_number), at_ms=cluster.now_ms() - round_number * HOUR_MS)
        )
        for batch in range(3):
            keys = cluster.random.choices("abcdefgh", k=3)
            keys.append(keys[0])  # within a batch too, the later value is the newer
            log.write(*(put(key, f"{round_number}.{batch}.{i}") for i, key in enumerate(keys)))
        expect_newest("before")
        log.seal()
        expect_newest("during")
        if round_number % 2:
            log.run_cleaner()
            expect_newest("after")
    for read, records in reads_from_log_start(log).items():
        expect_table(read, fold(records), fold(log.ledger.records))


@requirement("CMP-02")
@pytest.mark.parametrize("codec", Codec, ids=lambda codec: codec.name.lower())
@judges("changed-record", "corrupt-batch", "duplicate", "reordered", "unexpected-record")
def test_survivors_are_unchanged(cluster: Cluster, wait: Waits, codec: Codec) -> None:
    log = cluster.compacted_log()
    base_ms = cluster.now_ms() - HOUR_MS
    headers = (("empty", b""), ("null", None), ("twice", b"1"), ("twice", b"2"))
    # A lost first record and a tombstone each make the cleaner rebase the timestamps.
    older, _, deletion, _ = written = log.write(
        put("overwritten", "older " * 40, at_ms=base_ms + 50),
        put("with headers", "kept " * 40, at_ms=base_ms + 10, headers=headers),
        tombstone("deleted", at_ms=base_ms + 90),
        put("empty", "", at_ms=base_ms + 30),
        by=cluster.writer(codec=codec),
    )
    uncleaned = log.read()
    has_its_times = {r.timestamp_ms for r in uncleaned} <= {r.timestamp_ms for r in written}
    with attributed_to("LOG-03" if has_its_times else "LOG-04"):
        expect_subsequence("a scan before any cleaning", uncleaned, written)
    served = log.batches()[0].header.codec  # a broker may compress anew
    wait.witness(f"the batch was sent with codec {codec.name}, and is served with {served.name}")
    log.write_segment([put("overwritten", "newer")])
    wait_until_cleaned(log, [older], "the cleaner has rewritten the batch")
    log.run_cleaner()  # a second pass, which also merges segments
    for read, records in reads_from_log_start(log).items():
        expect_subsequence(read, records, log.ledger.records)
        expect_present(read, records, live_records(log))
        expect_present(read, records, [deletion], kind="tombstone-removed-early")


@requirement("CMP-03")
@judges("not-compacted")
def test_superseded_records_go_once_the_log_is_dirty_enough(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    has_a_ratio = alter_if_taken(log.topic, PAUSE_CLEANING)
    for value, ratio, what in (("1", 0.5, "dirty records"), ("2", 0, "cleaned records")):
        for segment in range(2):
            last = log.write_segment([put(key, f"{value}.{segment}") for key in "abca"])
        if has_a_ratio:
            log.topic.alter({"min.cleanable.dirty.ratio": ratio})
        superseded = log.ledger.superseded(last.records[-1].offset + 1)
        expect_cleaned(log, superseded, f"superseded {what}")


@requirement("CMP-03")
@judges("not-compacted")
def test_a_log_with_tiny_indexes_is_cleaned(cluster: Cluster, wait: Waits) -> None:
    settings = {**COMPACTED, "segment.index.bytes": 24, "index.interval.bytes": 1}
    name = cluster.new_name()
    if not (answer := cluster.try_create_topic(settings, name=name)).accepted:
        cluster.compacted_log()  # inconclusive if it refuses any topic
        raise NotApplicable(f"the broker takes no such small indexes: {answer}")
    log = cluster.open_topic(name).logs[0]
    first_ms = cluster.now_ms() - MINUTE_MS
    with cleaning_paused(log):
        for serial in range(24):  # most survive, so that merged segments need index entries
            key = f"once-{serial}" if serial % 6 else "overwritten"
            log.write(put(key, str(serial), at_ms=first_ms + serial))
        superseded = log.ledger.superseded(log.ledger.records[-1].offset + 1)
        log.seal()
    let_cleaner_run(cluster, alongside=[log])
    wait.for_promise(
        "not-compacted",
        "compaction removes the superseded records",
        while_sealing(log, lambda: log.still_holds(superseded)),
        nothing,
        within_s=max(wait.deadlines.prompt_s, wait.deadlines.background_s / 3),
        segment_index_bytes=24,
    )


@requirement("CMP-04")
@judges("removed-too-early")
def test_the_active_segment_is_not_cleaned(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    with cleaning_paused(log):
        sealed, _ = overwrite(log, "sealed")
        log.seal()
        active = log.write(put("in one batch", "older"), put("in one batch", "newer"))
        active += overwrite(log, "active")
        active += overwrite(log, "sealed", at_ms=sealed.timestamp_ms + 1)
    log.wait_until_removed([sealed], "a pass has cleaned the sealed segments")
    let_cleaner_run(cluster)
    expect_kept(log, active, "the active segment")


@requirement("CMP-05")
@judges("removed-too-early")
def test_a_record_younger_than_the_minimum_lag_stays(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    if not alter_if_taken(log.topic, {"min.compaction.lag.ms": HOUR_MS}):
        raise Unsupported("the broker does not take min.compaction.lag.ms")
    old_ms = cluster.now_ms() - 2 * HOUR_MS
    overwrite(log, "old", at_ms=old_ms)
    log.seal()
    # Neither the records at the ends of its segment nor a later segment tell a record's age.
    log.write(put("old neighbour before", "value", at_ms=old_ms))
    young = overwrite(log, "young", at_ms=cluster.now_ms() - HOUR_MS // 2)
    log.write_segment([put("old neighbour after", "value", at_ms=old_ms)])
    log.write_segment([put("old, in a later segment", "value", at_ms=old_ms)])
    let_cleaner_run(cluster, alongside=[log])
    expect_kept(log, list(young[:1]), "a record younger than the lag")
    log.topic.alter({"min.compaction.lag.ms": 1})  # its age may count from its arrival
    wait_until_cleaned(log, young[:1], "the record went once the lag was lowered")


@requirement("CMP-06")
@judges("not-compacted")
def test_the_maximum_lag_overrides_the_dirty_ratio(cluster: Cluster, wait: Waits) -> None:
    log, control = cluster.compacted_log(), cluster.compacted_log()
    nothing_to_override = "no dirty ratio holds this broker's cleaner back, so no lag overrides one"
    for each, lag_ms in ((log, 300), (control, DAY_MS)):
        if not alter_if_taken(each.topic, PAUSE_CLEANING):
            raise NotApplicable(nothing_to_override)
        if not alter_if_taken(each.topic, {"max.compaction.lag.ms": lag_ms}):
            raise Unsupported("the broker does not take max.compaction.lag.ms")
    # A log that was never cleaned is all dirty, and may count as having reached a ratio of 1.
    for key in ("in a new log", "in a log that has been cleaned"):
        (overdue, _), (not_due, _) = overwrite(log, key), overwrite(control, key)
        log.seal()
        control.seal()
        expect_cleaned(log, [overdue], "what is past the maximum lag", alongside=[control])
        let_cleaner_run(cluster, alongside=[control])
    if not control.still_holds([not_due]):
        raise NotApplicable(nothing_to_override)
    wait.witness("a topic that differs only in a long maximum lag was not cleaned")


@requirement("CMP-10")
def test_a_record_without_a_key_is_refused(cluster: Cluster, wait: Waits) -> None:
    log, control = cluster.compacted_log(), cluster.plain_log()
    now_ms = cluster.now_ms()

    def error_for(to: Log, codec: Codec, *keys: bytes | None) -> int:
        records = [Record(i, now_ms, key, b"value") for i, key in enumerate(keys)]
        return final_answer(cluster, to, build_batch(records, codec=codec)).error

    wait.witness("the topic takes a batch with keys", not error_for(log, Codec.NONE, b"a", b"b"))
    end = log.log_end()
    for codec in (Codec.NONE, Codec.GZIP):
        for keys in ((b"a", None), (None, b"b"), (b"a", None, b"b"), (None,)):
            is_taken = not error_for(control, codec, *keys)
            wait.witness("an uncompacted topic takes the same batch", is_taken)
            error = error_for(log, codec, *keys)
            expect_error("a batch with a null key", error, ErrorCode.INVALID_RECORD)
            expect_equal("unexpected-record", "the log end", log.log_end(), end)


@requirement("CMP-11")
@pytest.mark.parametrize(
    "limit",
    [
        pytest.param(
            {"retention.ms": HOUR_MS}, id="time", marks=only_with(Capability.TIME_RETENTION)
        ),
        pytest.param({"retention.bytes": 1}, id="size", marks=only_with(Capability.SIZE_RETENTION)),
    ],
)
@judges("not-compacted", "not-expired", "removed-too-early")
def test_retention_applies_only_with_the_delete_policy(
    cluster: Cluster, wait: Waits, limit: Settings
) -> None:
    compact = cluster.compacted_log(limit)
    both = cluster.compacted_log({"cleanup.policy": "compact,delete"})
    delete = cluster.plain_log(limit)
    old_ms = cluster.now_ms() - 2 * HOUR_MS
    first = compact.write(put("first", "value", at_ms=old_ms))
    pairs = {log: overwrite(log, "key", at_ms=old_ms) for log in (compact, both, delete)}
    for log in pairs:
        log.seal()

    def has_expired(log: Log) -> Callable[[int], bool]:
        return at_least(pairs[log][1].offset + 1)

    # Each half must work by itself before the two together are judged.
    wait_until_cleaned(compact, pairs[compact][:1], "compact alone compacts", alongside=[both])
    expect_cleaned(both, pairs[both][:1], "a superseded record under compact,delete")
    both.topic.alter(limit)
    start = while_sealing(delete, delete.log_start, both, compact)
    wait.until("the limit works under delete alone", start, has_expired(delete))
    promise = "retention moves log start under compact,delete"
    start = while_sealing(both, both.log_start, compact)
    wait.for_promise("not-expired", promise, start, has_expired(both))
    compact.run_cleaner()
    expect_kept(compact, [*first, pairs[compact][1]], "records past retention under compact alone")


@requirement("CMP-13")
@judges("lost-write")
def test_a_consumer_at_the_head_sees_every_record(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    # Only the lag says how long the head is on a broker whose cleaner spares no active segment.
    long_head = {"min.compaction.lag.ms": HOUR_MS}
    has_a_lag = alter_if_taken(log.topic, long_head)
    written: list[Record] = []
    seen: list[Record] = []
    (first,) = log.write(put("first", "value"))
    with log.consumer(first.offset) as consumer:
        for round_number in range(4):
            for batch in range(2):
                values = (f"{round_number}.{batch}.{n}" for n in range(3))
                written += log.write(*map(put, "aba", values))
                seen += consumer.read_to(written[-1].offset + 1)
            filler = log.seal()
            seen += consumer.read_to(filler.offset + 1)
            if round_number == 1:
                if has_a_lag:
                    log.topic.alter({"min.compaction.lag.ms": 0})
                wait_until_cleaned(log, written[1:2], "older records went behind the consumer")
                if has_a_lag:
                    log.topic.alter(long_head)
    expect_subsequence("a consumer that keeps up", seen, log.ledger.records)
    expect_present("a consumer that keeps up", seen, written)


@requirement("CMP-18")
@judges("not-compacted")
def test_the_newest_sealed_segment_is_cleaned(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    earlier, _ = overwrite(log, "earlier")
    log.seal()
    wait_until_cleaned(log, [earlier], "the cleaner works on this log")
    older, _ = overwrite(log, "key")
    log.seal()
    promise = "compaction removes a superseded record although nothing more is written"
    wait.for_promise("not-compacted", promise, lambda: log.still_holds([older]), nothing)
