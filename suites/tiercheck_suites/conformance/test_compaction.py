"""CMP: compaction removes what is superseded, and nothing else."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from tiercheck.api import (
    COMPACTED,
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    PAUSE_CLEANING,
    SHORT_DELETE_RETENTION,
    Batch,
    Capability,
    Cluster,
    Codec,
    Control,
    Entry,
    ErrorCode,
    Isolation,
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
    disruptive,
    expect,
    expect_cleaned,
    expect_equal,
    expect_error,
    expect_present,
    expect_subsequence,
    expect_table,
    fold,
    full_profile,
    judges,
    let_cleaner_run,
    live_records,
    needs,
    nothing,
    only_if_owed,
    only_with,
    put,
    ranges,
    reads_from_log_start,
    requirement,
    tombstone,
    wait_until_cleaned,
    while_sealing,
)
from tiercheck_suites.raw_writes import expect_repeat_known, final_answer, write_as_a_new_producer

pytestmark = needs(Capability.COMPACTION)

_MIB = 1024 * 1024
_WRONG_TABLE = ("lost-latest-value", "resurrected-key")
# Keys are bytes. Each group becomes one key in a broker that takes them for something else.
_KEYS_ALIKE = (
    (b"\0\0\0\xc8", b"\0\0\0\xc9", b"\0\0\0?"),  # text, with what is not UTF-8 replaced
    (b"id", b"id\0", b"id\0x", b"id "),  # C strings, or a padded column
    ("\u00e9".encode(), "e\u0301".encode(), b"e"),  # text under a collation
    (b"7", b"07", b"7.0"),  # numbers
    (b"Aa", b"BB", b"plumless", b"buckeroo"),  # Java's hash codes, and CRC-32
)


def _overwrite(log: Log, key: str, *, at_ms: int | None = None) -> tuple[Record, Record]:
    (older,), (newer,) = (log.write(put(key, value, at_ms=at_ms)) for value in ("older", "newer"))
    return older, newer


def _expect_kept(log: Log, records: list[Record], what: str) -> None:
    found = log.read()
    expect_subsequence("a scan", found, log.ledger.records)
    expect_present(f"a scan, for {what},", found, records, kind="removed-too-early")


@requirement("CMP-01")
@judges(*_WRONG_TABLE, "unreadable-offset", "stalled-read")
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
        sealed, _ = _overwrite(log, "sealed")
        log.seal()
        active = log.write(put("in one batch", "older"), put("in one batch", "newer"))
        active += _overwrite(log, "active")
        active += _overwrite(log, "sealed", at_ms=sealed.timestamp_ms + 1)
    log.wait_until_removed([sealed], "a pass has cleaned the sealed segments")
    let_cleaner_run(cluster)
    _expect_kept(log, active, "the active segment")


@requirement("CMP-05")
@judges("removed-too-early")
def test_a_record_younger_than_the_minimum_lag_stays(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    if not alter_if_taken(log.topic, {"min.compaction.lag.ms": HOUR_MS}):
        raise Unsupported("the broker does not take min.compaction.lag.ms")
    old_ms = cluster.now_ms() - 2 * HOUR_MS
    _overwrite(log, "old", at_ms=old_ms)
    log.seal()
    # Neither the records at the ends of its segment nor a later segment tell a record's age.
    log.write(put("old neighbour before", "value", at_ms=old_ms))
    young = _overwrite(log, "young", at_ms=cluster.now_ms() - HOUR_MS // 2)
    log.write_segment([put("old neighbour after", "value", at_ms=old_ms)])
    log.write_segment([put("old, in a later segment", "value", at_ms=old_ms)])
    let_cleaner_run(cluster, alongside=[log])
    _expect_kept(log, list(young[:1]), "a record younger than the lag")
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
        (overdue, _), (not_due, _) = _overwrite(log, key), _overwrite(control, key)
        log.seal()
        control.seal()
        expect_cleaned(log, [overdue], "what is past the maximum lag", alongside=[control])
        let_cleaner_run(cluster, alongside=[control])
    if not control.still_holds([not_due]):
        raise NotApplicable(nothing_to_override)
    wait.witness("a topic that differs only in a long maximum lag was not cleaned")


@requirement("CMP-07")
@needs(Capability.TRANSACTIONS)
@judges("removed-too-early")
def test_cleaning_stops_at_the_last_stable_offset(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, committed = _overwrite(log, "key")
        log.seal()
        unstable = log.write(put("key", "undecided"), put("key", "also undecided"), by=transaction)
        unstable += _overwrite(log, "behind the transaction")
        log.seal()
    # A cleaner may leave all of a log alone while it has an open transaction.
    let_cleaner_run(cluster, alongside=[log])
    if not log.still_holds([control]):
        cluster.wait.witness("the cleaner has passed over what precedes the transaction")
    _expect_kept(log, [committed, *unstable], "records that nothing stable supersedes")
    transaction.commit()
    wait_until_cleaned(log, [committed], "the old value went once the transaction committed")


def _expect_committed_values(log: Log, *keys: str) -> None:
    def table(records: list[Record]) -> dict[bytes, bytes]:
        return {key: value for key, value in fold(records).items() if key.decode() in keys}

    for read, records in reads_from_log_start(log, Isolation.READ_COMMITTED).items():
        expect_table(read, table(records), table(log.ledger.committed))


def _expect_hidden_from_the_start(log: Log, aborted: list[Record]) -> None:
    """Otherwise the cleaner would get the blame for what any topic does."""
    shown = [r.offset for r in log.read(isolation=Isolation.READ_COMMITTED) if r in aborted]
    with attributed_to("LOG-18"):
        expect(not shown, "aborted-read", "no aborted record", f"offsets {ranges(shown)}")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*_WRONG_TABLE, "not-compacted")
def test_aborted_records_displace_nothing_and_are_removed(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    log.write_segment([put("overwritten", "committed"), put("deleted", "committed")])
    aborted = log.write(
        put("overwritten", "aborted"), tombstone("deleted"), put("new", "aborted"), by=transaction
    )
    transaction.abort()
    _expect_hidden_from_the_start(log, aborted)
    log.run_cleaner()
    _expect_committed_values(log, "overwritten", "deleted", "new")
    expect_cleaned(log, aborted, "aborted records")
    _expect_committed_values(log, "overwritten", "deleted", "new")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*_WRONG_TABLE)
def test_an_abort_counts_while_its_marker_is_beyond_the_pass(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, _ = _overwrite(log, "control")
        committed = log.write(put("overwritten", "committed"))
        # Nothing follows it while it is undecided, which is the case of CMP-07.
        aborted = [log.seal(key="overwritten", by=transaction)]
        transaction.abort()  # its marker opens the active segment
        _expect_hidden_from_the_start(log, aborted)
    wait_until_cleaned(log, [control], "a pass has cleaned what precedes the transaction")
    held = while_sealing(log, lambda: log.still_holds(committed + aborted))
    wait.until("a pass has chosen between the two values", held, lambda left: len(left) < 2)
    _expect_committed_values(log, "overwritten")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*_WRONG_TABLE)
def test_an_abort_takes_none_of_its_producers_commits_along(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    alter_if_taken(log.topic, SHORT_DELETE_RETENTION)  # so that the markers may go too
    transaction = cluster.transactional_writer()
    log.write(put("before", "committed"), by=transaction)
    transaction.commit()
    aborted = log.write(put("before", "aborted"), put("new", "aborted"), by=transaction)
    transaction.abort()
    _expect_hidden_from_the_start(log, aborted)
    log.write(put("after", "committed"), by=transaction)
    transaction.commit()
    for _ in range(3):
        log.run_cleaner()
        _expect_committed_values(log, "before", "new", "after")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS, Control.BROKER_SETTINGS)
@only_if_owed("CMP-16")  # only a cleaner of Kafka's design has its broker settings
@disruptive
@judges("unexpected-record")
def test_an_abort_stays_hidden_when_the_key_map_fills_before_it(cluster: Cluster) -> None:
    # The least that Kafka takes. It holds under 44,000 keys.
    answer = cluster.try_set_broker_defaults({"log.cleaner.dedupe.buffer.size": _MIB + 1})
    if not answer.accepted:
        raise NotApplicable(f"the broker's cleaner has no key map to make small: {answer}")
    log = cluster.create_topic(COMPACTED, segment_bytes=_MIB).logs[0]
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, _ = _overwrite(log, "control")
        cluster.writer().write_in_bulk(log.name, (put(str(key), "") for key in range(50_000)))
        start = log.write(put("new", "aborted"), by=transaction)[0].offset
        transaction.abort()
        log.seal()
    wait_until_cleaned(log, [control], "a pass has cleaned a segment with more keys than it maps")
    let_cleaner_run(cluster)
    for read, records in log.reads(start, Isolation.READ_COMMITTED).items():
        expect_subsequence(read, records, log.ledger.committed)


class _CleanedProducer(NamedTuple):
    """An idempotent producer whose first batch has lost records, and whose last has lost all."""

    log: Log
    written: list[Batch]
    served: list[Batch]  # as fetches showed them before the cleaning


def _batches_of(log: Log, producer_id: int) -> list[Batch]:
    return [batch for batch in log.batches() if batch.header.producer_id == producer_id]


def _empty_a_producers_last_batch(cluster: Cluster) -> _CleanedProducer:
    """Raw, since confluent-kafka neither shows nor takes sequence numbers."""
    log = cluster.compacted_log()
    _, producer = cluster.wait.poll(
        "the broker gives a producer ID", cluster.probe.init_producer, lambda answer: not answer[0]
    )
    now_ms = cluster.now_ms()
    written = []
    for sequence, keys in ((0, "abc"), (3, "de")):
        records = [Record(i, now_ms, key.encode(), b"older") for i, key in enumerate(keys)]
        batch = build_batch(records, producer=producer._replace(base_sequence=sequence))
        answer = final_answer(cluster, log, batch)
        cluster.wait.witness("an idempotent producer has written", not answer.error)
        written.append(batch.placed(answer.offset, leader_epoch=-1))
        log.ledger.add(written[-1].records())
    with attributed_to("LOG-20"):
        expect_repeat_known(cluster, log, written[-1])
    served = _batches_of(log, written[0].header.producer_id)
    last = log.write_segment([put(key, "newer") for key in "acde"])
    superseded = log.ledger.superseded(last.records[-1].offset + 1)
    wait_until_cleaned(log, superseded, "the cleaner has emptied the producer's last batch")
    log.run_cleaner()
    return _CleanedProducer(log, written, served)


def _expect_next_sequence_taken(cluster: Cluster, log: Log, last: Batch) -> None:
    header, end = last.header, log.log_end()
    producer = header.producer._replace(base_sequence=header.base_sequence + header.record_count)
    following = build_batch([Record(0, cluster.now_ms(), b"f", b"value")], producer=producer)
    answer = final_answer(cluster, log, following)
    expect_error("the producer's next sequence", answer.error, ErrorCode.NONE)
    expect(answer.offset >= end, "changed-offset", f"an offset of at least {end}", answer.offset)


def _sequences(batches: list[Batch]) -> dict[int, tuple[int, int]]:
    """The epoch and the sequence at each offset that the batches span, however they are cut."""
    return {
        offset: (h.producer_epoch, h.base_sequence + offset - h.base_offset)
        for h in (batch.header for batch in batches)
        for offset in range(h.base_offset, h.last_offset + 1)
    }


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE)
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on(cluster: Cluster) -> None:
    log, (_, last), _ = _empty_a_producers_last_batch(cluster)
    expect_repeat_known(cluster, log, last)
    _expect_next_sequence_taken(cluster, log, last)


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE)
@only_if_owed("CMP-17")
@judges("lost-producer-state")
def test_cleaned_batches_keep_their_offset_and_sequence_ranges(cluster: Cluster) -> None:
    """In Kafka's design a new replica learns of the producers from the log alone."""
    log, written, _ = _empty_a_producers_last_batch(cluster)
    sent, shown = _sequences(written), _sequences(_batches_of(log, written[0].header.producer_id))
    offsets = [*(record.offset for record in live_records(log) if record.offset in sent), max(sent)]
    expect_equal(
        "lost-producer-state",
        "(epoch, sequence) at the offsets of the survivor and of the producer's last record",
        {offset: shown.get(offset) for offset in offsets},
        {offset: sent[offset] for offset in offsets},
    )


def _expect_producer_known_after(cluster: Cluster, stop: str) -> None:
    log, (_, last), _ = _empty_a_producers_last_batch(cluster)
    control = cluster.plain_log()
    uncleaned = write_as_a_new_producer(cluster, control)
    cluster.restart(kill=stop == "kill")
    if control.log_end() > control.ledger.records[-1].offset:  # a kill may cost the newest write
        with attributed_to("LOG-20"):  # a broker may forget producers without any cleaning
            expect_repeat_known(cluster, control, uncleaned, after=stop)
    expect_repeat_known(cluster, log, last)
    _expect_next_sequence_taken(cluster, log, last)


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE, Control.RESTART)
@disruptive
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on_after_a_restart(cluster: Cluster) -> None:
    _expect_producer_known_after(cluster, "restart")


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE, Control.RESTART)
@full_profile
@disruptive
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on_after_a_kill(cluster: Cluster) -> None:
    """A broker that saves its producers when it stops may need the log for them after a kill."""
    _expect_producer_known_after(cluster, "kill")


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
    pairs = {log: _overwrite(log, "key", at_ms=old_ms) for log in (compact, both, delete)}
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
    _expect_kept(compact, [*first, pairs[compact][1]], "records past retention under compact alone")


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


@requirement("CMP-17")
@needs(Capability.IDEMPOTENCE)
@judges("changed-batch")
def test_a_cleaned_batch_keeps_its_range_and_leader_epoch(cluster: Cluster, wait: Waits) -> None:
    log, written, served = _empty_a_producers_last_batch(cluster)

    def spans(batches: list[Batch]) -> list[tuple[int, ...]]:
        headers = (batch.header for batch in batches)
        return [(h.base_offset, h.last_offset, h.base_sequence, h.leader_epoch) for h in headers]

    # That the emptied batch is there at all is for CMP-09 to judge.
    cleaned = spans(_batches_of(log, written[0].header.producer_id))
    wait.witness("a batch of the producer is left", bool(cleaned))
    expected = f"(first offset, last offset, sequence, leader epoch) among {spans(served)}"
    expect(set(cleaned) <= set(spans(served)), "changed-batch", expected, cleaned)


@requirement("CMP-18")
@judges("not-compacted")
def test_the_newest_sealed_segment_is_cleaned(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    earlier, _ = _overwrite(log, "earlier")
    log.seal()
    wait_until_cleaned(log, [earlier], "the cleaner works on this log")
    older, _ = _overwrite(log, "key")
    log.seal()
    promise = "compaction removes a superseded record although nothing more is written"
    wait.for_promise("not-compacted", promise, lambda: log.still_holds([older]), nothing)
