"""OFF: a record keeps its offset, and the broker tells the truth about where its log lies."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    MINUTE_MS,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    Entry,
    ErrorCode,
    Expired,
    Log,
    NotApplicable,
    OffsetQuery,
    Operation,
    Record,
    Settings,
    Waits,
    at_least,
    attributed_to,
    build_batch,
    disruptive,
    exactly,
    expect,
    expect_equal,
    expect_error,
    expect_present,
    expect_records,
    expect_subsequence,
    full_profile,
    judges,
    let_cleaner_run,
    live_records,
    needs,
    only_with,
    put,
    reads_from_log_start,
    requirement,
    wait_until_cleaned,
)
from tiercheck_suites.raw_writes import final_answer


class _Gaps(NamedTuple):
    """A log that compaction has left gaps in, and its bounds from before that."""

    log: Log
    removed: list[Record]
    start: int
    end: int


# Segments of batches of keys, and then the keys that are written again.
_GAP_LAYOUTS = (
    # The head, the middle and the tail of a batch go, and a whole batch and a whole segment.
    ([["abcde", "f", "g"], ["hi"]], "acefhi"),
    # The first batch goes, and the last one of its segment.
    ([["ab", "c", "de"]], "abde"),
    # All goes that the log held.
    ([["a", "bc"], ["d"]], "abcd"),
)


def _write_mixed_traffic(cluster: Cluster, log: Log) -> None:
    log.write_segment()
    if cluster.has(Capability.TRANSACTIONS):
        transaction = cluster.transactional_writer()
        log.write(*log.entries(), by=transaction)
        transaction.commit()


def _tier_mixed_traffic(cluster: Cluster) -> Log:
    log = cluster.tiered_log()
    _write_mixed_traffic(cluster, log)
    log.fill_remote(2)
    return log


def _expect_unchanged_offsets(log: Log) -> None:
    """Records are told apart by key alone, since FETCH judges what they hold."""

    def keys_of(records: list[Record]) -> list[Record]:
        return [Record(record.offset, 0, record.key, None) for record in records]

    for read, records in log.reads(log.ledger.records[0].offset).items():
        expect_records(read, keys_of(records), keys_of(log.ledger.records))


def _expect_no_offset_freed(log: Log, earlier_end: int) -> None:
    end = log.log_end()
    expected = f"a log end of at least {earlier_end}"
    expect(end >= earlier_end, "wrong-offset-answer", expected, end, query="log-end")
    (appended,) = log.write(*log.entries(1))  # the ledger refuses an offset that it has had
    expected = f"the next record's offset to be at least {end}"
    expect(appended.offset >= end, "changed-offset", expected, appended.offset)


def _compact_with_gaps(cluster: Cluster) -> list[_Gaps]:
    made = []
    for segments, again in _GAP_LAYOUTS:
        log = cluster.compacted_log()
        for batches in segments:
            log.write_segment(*([put(key, "old") for key in keys] for keys in batches))
        # Nothing but a filler is superseded yet, so the first batch is still there.
        start = log.log_start()
        last = log.write_segment([put(key, "new") for key in again])
        removed = log.ledger.superseded(last.records[-1].offset + 1)
        made.append(_Gaps(log, removed, start, log.log_end()))
    for log, removed, _, _ in made:
        wait_until_cleaned(log, removed, "compaction has left gaps, also at the start of a log")
    let_cleaner_run(cluster)  # so that those passes have ended
    return made


@requirement("OFF-01")
@needs(Capability.TIERING)
def test_offsets_survive_upload_and_eviction(cluster: Cluster) -> None:
    _expect_unchanged_offsets(_tier_mixed_traffic(cluster))


def _restart_with_a_local_tail(cluster: Cluster, log: Log) -> int:
    """Returns the log end from before the restart."""
    filler = log.ledger.records[-1]
    log.write(*log.entries())
    if cluster.has(Capability.SEGMENTS) and cluster.has(Capability.TIERING):
        # That write began an upload, which a lone Kafka node would spend seconds giving up on.
        log.wait_until_only_remote(filler.offset)
    end = log.log_end()
    cluster.restart()
    return end


@requirement("OFF-01")
@needs(Capability.TIERING, Control.RESTART)
@disruptive
def test_offsets_survive_a_restart(cluster: Cluster) -> None:
    log = _tier_mixed_traffic(cluster)
    end = _restart_with_a_local_tail(cluster, log)
    _expect_unchanged_offsets(log)
    _expect_no_offset_freed(log, end)


@requirement("OFF-01")
@needs(Capability.TIERING)
@only_with(Capability.IDEMPOTENCE)
def test_a_batch_sent_again_keeps_its_first_offset(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.write(*log.entries())
    _, producer = wait.poll(
        "the broker gives a producer ID", cluster.probe.init_producer, lambda answer: not answer[0]
    )
    batch = build_batch([Record(0, cluster.now_ms(), b"key", b"value")], producer=producer)
    first = final_answer(cluster, log, batch)
    wait.witness("an idempotent producer has written", not first.error)
    log.ledger.add(batch.placed(first.offset, leader_epoch=-1).records())
    log.seal()
    log.wait_until_only_remote(first.offset)
    again = final_answer(cluster, log, batch)
    if again.error != ErrorCode.DUPLICATE_SEQUENCE_NUMBER:  # which clients take for success
        expect_error("a producer's last batch, sent again", again.error, ErrorCode.NONE)
        expect_equal("changed-offset", "its offset", again.offset, first.offset)
    _expect_unchanged_offsets(log)


@requirement("OFF-02")
@needs(Capability.COMPACTION)
@judges("changed-offset")
def test_survivors_of_compaction_keep_their_offsets(cluster: Cluster) -> None:
    for log, *_ in _compact_with_gaps(cluster):
        for read, records in reads_from_log_start(log).items():
            expect_subsequence(read, records, log.ledger.records)
            expect_present(read, records, live_records(log))


@requirement("OFF-03")
@needs(Capability.COMPACTION)
@judges("unreadable-offset", "stalled-read", "lost-write")
def test_a_fetch_in_a_gap_goes_on_from_the_next_survivor(cluster: Cluster) -> None:
    for log, removed, _, _ in _compact_with_gaps(cluster):
        live = live_records(log)
        found = [record for each in live for record in log.scan(each.offset, each.offset + 1)]
        expect_subsequence("a scan", log.read(), log.ledger.records)
        with attributed_to("CMP-01"):
            expect_present("fetches at the survivors' own offsets", found, live)
        for gone in removed:
            following = [record for record in live if record.offset > gone.offset]
            expect_present(f"a scan from offset {gone.offset}", log.read(gone.offset), following)
        for read, records in log.reads(removed[0].offset).items():
            expect_present(f"{read} from offset {removed[0].offset}", records, live)


@requirement("OFF-04")
@needs(Capability.COMPACTION)
@judges("wrong-offset-answer", "changed-offset", "reused-offset")
def test_compaction_moves_neither_end_of_the_log(cluster: Cluster) -> None:
    for log, _, start, end in _compact_with_gaps(cluster):
        expect_equal("wrong-offset-answer", "log start", log.log_start(), start, query="log-start")
        _expect_no_offset_freed(log, end)


def _empty(cluster: Cluster, log: Log) -> None:
    """Removes every record, which must be two hours old: by retention, or else by DeleteRecords."""
    wait, last = cluster.wait, log.ledger.records[-1]
    can_trim, is_empty = cluster.has(Capability.DELETE_RECORDS), at_least(last.offset + 1)
    if cluster.has(Capability.TIME_RETENTION):
        log.topic.alter({"retention.ms": HOUR_MS})
        has_begun = at_least(log.ledger.records[0].offset + 1)
        within_s = wait.deadlines.prompt_s + 4 * wait.deadlines.round_s
        # Whether retention works, and whether it rolls an idle segment, is for others to judge.
        with suppress(Expired):
            wait.poll("retention has begun", log.log_start, has_begun)
            wait.until("retention has emptied the log", log.log_start, is_empty, within_s=within_s)
            return
    if not can_trim:
        raise NotApplicable("neither retention nor DeleteRecords empties a log on this broker")
    log.trim(log.log_end())
    wait.until("DeleteRecords has emptied the log", log.log_start, is_empty)


@requirement("OFF-04")
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(PLAIN, id="local"),
        pytest.param(TIERED, id="tiered", marks=only_with(Capability.TIERING)),
    ],
)
def test_an_emptied_log_frees_no_offset(cluster: Cluster, settings: Settings) -> None:
    log = cluster.create_topic(settings).logs[0]
    last = log.fill(2, at_ms=cluster.now_ms() - 2 * HOUR_MS)[-1]
    if settings is TIERED:
        log.wait_until_only_remote(last.last_offset)
    end = log.log_end()
    _empty(cluster, log)
    _expect_no_offset_freed(log, end)


@requirement("OFF-05")
@needs(Capability.TIERING)
def test_eviction_does_not_move_log_start(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    (first,) = log.write(*log.entries(1))
    start = min(log.log_start(), first.offset)  # it may have been evicted already
    for _ in range(2):
        log.fill_remote(1)
        expect_equal("wrong-offset-answer", "log start", log.log_start(), start, query="log-start")


@requirement("OFF-06")
@needs(Capability.LOCAL_START, Capability.DELETE_RECORDS)
def test_local_start_of_an_untiered_topic_is_its_log_start(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    second = log.fill(2)[1]
    for start in (0, second.first_offset + 1):
        log.trim(start)
        wait.until(f"log start is {start}", log.log_start, exactly(start))
        expect_equal("wrong-offset-answer", "local start", log.local_start(), start, query="local")


@requirement("OFF-06")
@needs(Capability.TIERING, Capability.LOCAL_START, Capability.DELETE_RECORDS)
def test_local_start_is_the_first_offset_on_local_disk(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    last = log.fill(2)[-1]
    log.wait_until_uploaded(last.last_offset)
    expect_equal("wrong-offset-answer", "local start", log.local_start(), 0, query="local-start")

    log.trim(2)
    local_start = log.local_start()
    expect(local_start >= 2, "wrong-offset-answer", "local start of at least 2", local_start)

    log.topic.alter({"local.retention.bytes": 1})
    active = last.filler.offset
    promise = f"local start is {active}, where the active segment begins"
    wait.for_promise("wrong-offset-answer", promise, log.local_start, exactly(active))
    if cluster.has(Control.GATE):
        for offset, is_remote in ((active, False), (active - 1, True)):
            log.fetch(offset)
            used_store = bool(log.topic.store_calls(Operation.READ_SEGMENT))
            expect_equal("wrong-offset-answer", f"'{offset} is remote'", used_store, is_remote)
        wait.witness("the store was read for the offset below local start, and not for that one")


@requirement("OFF-07")
@needs(Capability.TIERING, Capability.LAST_TIERED)
def test_last_tiered_is_the_highest_uploaded_offset(cluster: Cluster) -> None:
    def expect_last_tiered(of: Log, when: str, offset: int) -> None:
        what = f"last tiered {when}"
        expect_equal("wrong-offset-answer", what, of.last_tiered(), offset, query="last-tiered")

    untiered, log = cluster.plain_log(), cluster.tiered_log()
    untiered.fill(1)
    log.write(*log.entries())
    expect_last_tiered(log, "before any upload", -1)
    for _ in range(2):
        (segment,) = log.fill_remote(1)
        expect_last_tiered(log, "once all sealed data is evicted", segment.last_offset)
    if cluster.has(Control.STORE):
        expect_last_tiered(log, "by the store's contents", log.last_stored())
    expect_last_tiered(untiered, "on an untiered topic", -1)


@requirement("OFF-08")
@needs(Capability.TIERING, Capability.PENDING_UPLOAD, Capability.DELETE_RECORDS)
def test_pending_upload_is_the_next_offset_to_upload(cluster: Cluster) -> None:
    def expect_pending(of: Log, when: str, offset: int) -> None:
        answer = of.list_offset(OffsetQuery.PENDING_UPLOAD).offset
        expect_equal("wrong-offset-answer", f"-6 {when}", answer, offset, query="pending-upload")

    untiered, log = cluster.plain_log(), cluster.tiered_log()
    untiered.fill(1)
    expect_pending(untiered, "on an untiered topic", -1)
    log.fill(1)
    active = log.write(*log.entries())
    log.wait_until_only_remote(active[0].offset - 1)
    expect_pending(log, "once all sealed data is uploaded", active[0].offset)
    log.trim(active[1].offset)
    expect_pending(log, "with log start above last tiered", active[1].offset)


@requirement("OFF-09")
@needs(Capability.TIERING)
def test_a_time_lookup_finds_the_first_match_in_either_tier(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    base_ms = cluster.now_ms() - HOUR_MS
    # Out of order within a batch, between batches and between segments; the last is the active one.
    for batches in ([[30, 10], [20, 50, 40]], [[5, 45]], [[60, 90], [70], [100, 80]], [[15, 120]]):
        if log.ledger.records:
            sealed = log.ledger.records[-1]
            log.seal()
        for batch in batches:
            log.write(*(put("key", "x" * 80, at_ms=base_ms + delta) for delta in batch))

    def expect_lookups(tier: str) -> None:
        beyond_ms = max(record.timestamp_ms for record in log.ledger.records) + 1
        for time_ms in (*range(base_ms, base_ms + 130, 5), beyond_ms):
            first = next((r for r in log.ledger.records if r.timestamp_ms >= time_ms), None)
            answer = log.list_offset(time_ms)
            expect_equal(
                "wrong-offset-answer",
                f"(offset, timestamp) for time {time_ms} with {tier} data",
                (answer.offset, answer.timestamp_ms),
                (first.offset, first.timestamp_ms) if first else (-1, -1),
                query="timestamp",
            )

    expect_lookups("local")
    log.evict(sealed.offset)
    expect_lookups("remote")


@requirement("OFF-09")
@needs(Capability.TIERING)
@only_with(Capability.DELETE_RECORDS)
@pytest.mark.parametrize("tier", ["local", "remote"])
def test_a_time_lookup_goes_past_a_trimmed_match(cluster: Cluster, wait: Waits, tier: str) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    early_ms, late_ms = cluster.now_ms() - 2 * HOUR_MS, cluster.now_ms() - HOUR_MS
    log.write_segment([put("trimmed", "match", at_ms=late_ms)], log.entries(at_ms=early_ms))
    retained = log.write_segment(log.entries(at_ms=late_ms))
    if tier == "remote":
        log.evict(retained.last_offset)
    else:
        log.wait_until_uploaded(retained.last_offset)
    _, start, *rest = log.ledger.records
    log.trim(start.offset)
    wait.until("the first match lies below log start", log.log_start, exactly(start.offset))
    offset = log.list_offset(late_ms).offset
    expect_equal(
        "wrong-offset-answer",
        "the first retained offset at that time",
        offset,
        next(record.offset for record in rest if record.timestamp_ms >= late_ms),
        query="timestamp",
        after="DeleteRecords",
        tier=tier,
        answer={-1: "none", retained.filler.offset: "first local match"}.get(offset, "other"),
    )


@requirement("OFF-10")
@needs(Capability.TIERING, Capability.MAX_TIMESTAMP)
def test_the_greatest_timestamp_is_found_when_it_is_only_remote(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    base_ms = cluster.now_ms() - HOUR_MS

    def dated(*minutes: int) -> list[Entry]:
        return [put("key", "value", at_ms=base_ms + each * MINUTE_MS) for each in minutes]

    # It is neither in the oldest nor in the newest of the remote segments.
    log.write_segment(dated(5))
    # Nor is it in its segment's first batch, which a filler that seals by time must postdate.
    greatest = log.write_segment(dated(8), dated(10, 50, 20)).records[2]
    last = log.write_segment(dated(15))
    local = log.write(*dated(25, 35, 30))

    def expect_greatest(tier: str) -> None:
        offset = log.list_offset(OffsetQuery.MAX_TIMESTAMP).offset
        expect_equal(
            "wrong-offset-answer",
            f"the offset of the greatest timestamp, which is {tier},",
            offset,
            greatest.offset,
            query="max-timestamp",
            tier=tier,
            answers_greatest_local=offset == local[1].offset,
        )

    expect_greatest("local")
    log.evict(last.last_offset)
    expect_greatest("remote")
    (greatest,) = log.write(*dated(55))
    expect_greatest("local")


def _expect_dense_offsets(log: Log) -> None:
    """A consumer sees a gap at each transaction marker, so density shows only on raw batches."""
    headers = [batch.header for batch in log.batches()]
    expect_equal("changed-offset", "the first batch's offset", headers[0].base_offset, 0)
    for earlier, later in pairwise(headers):
        start = earlier.last_offset + 1
        expect_equal("changed-offset", "the next batch's offset", later.base_offset, start)
    _expect_next_write_to_follow(log)


def _expect_next_write_to_follow(log: Log) -> None:
    offset = log.ledger.records[-1].offset + 1
    expect_equal("wrong-offset-answer", "the log end", log.log_end(), offset, query="log-end")
    (appended,) = log.write(*log.entries(1))
    expect_equal("changed-offset", "the next record's offset", appended.offset, offset)


@requirement("OFF-11")
def test_no_offset_is_skipped_before_or_after_cleanup(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    _write_mixed_traffic(cluster, log)
    log.write_segment()
    _expect_dense_offsets(log)
    wait.witness("a log of several segments was read batch by batch")
    if cluster.has(Capability.COMPACTION):
        compacted = cluster.compacted_log()
        compacted.run_cleaner()
        _expect_next_write_to_follow(compacted)
    emptied = cluster.plain_log()
    emptied.fill(1, at_ms=cluster.now_ms() - 2 * HOUR_MS)
    with suppress(NotApplicable):
        _empty(cluster, emptied)
    _expect_next_write_to_follow(emptied)


@requirement("OFF-11")
@only_with(Capability.TIERING)
def test_no_offset_is_skipped_in_the_store(cluster: Cluster) -> None:
    _expect_dense_offsets(_tier_mixed_traffic(cluster))


@requirement("OFF-11")
@needs(Control.RESTART)
@full_profile
@disruptive
def test_no_offset_is_skipped_after_a_restart(cluster: Cluster) -> None:
    log = cluster.tiered_log() if cluster.has(Capability.TIERING) else cluster.plain_log()
    _write_mixed_traffic(cluster, log)
    log.write_segment()
    _restart_with_a_local_tail(cluster, log)
    _expect_dense_offsets(log)
