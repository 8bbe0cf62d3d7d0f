"""LOG: the broker tells where a log lies, and serves it from any place within the limits."""

import pytest

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Log,
    OffsetQuery,
    Waits,
    at_least,
    attributed_to,
    expect,
    expect_equal,
    expect_records,
    needs,
    put,
    requirement,
)
from tiercheck_suites.either_tier import (
    expect_each_fetched,
    on_a_plain_topic_byte_limit,
    on_a_plain_topic_range,
    on_a_plain_topic_shared_limit,
    write_batches,
)


def _write_dated(cluster: Cluster, *batches: list[int]) -> tuple[Log, int]:
    """Each number is a record's time in milliseconds after the one that is returned."""
    log, base_ms = cluster.plain_log(), cluster.now_ms() - HOUR_MS // 2
    for batch in batches:
        log.write(*(put("key", f"at {delta}", at_ms=base_ms + delta) for delta in batch))
    with attributed_to("LOG-04"):
        records = log.ledger.records
        found = log.scan(records[0].offset, records[-1].offset + 1)
        times = [[record.timestamp_ms for record in each] for each in (found, records)]
        expect_equal("changed-record", "the timestamps", *times)
    return log, base_ms


@requirement("LOG-06")
def test_the_latest_offset_follows_each_write(cluster: Cluster, wait: Waits) -> None:
    log, end = cluster.plain_log(), 0
    for size in (3, 1, 5, 2):
        written = log.write(*log.entries(size))
        first, last = written[0].offset, written[-1].offset
        expected = f"no latest offset above {first} before that was written"
        expect(end <= first, "wrong-offset-answer", expected, end, query="log-end")
        for source, ask in (
            ("the latest offset", log.log_end),
            ("a fetch's high watermark", lambda at=first: log.fetch(at).high_watermark),
        ):
            answer = wait.for_promise(
                "wrong-offset-answer",
                f"{source} lies beyond {last}",
                ask,
                at_least(last + 1),
                within_s=wait.deadlines.prompt_s,
                query="log-end",
            )
            end = max(end, answer)


@requirement("LOG-07")
def test_the_earliest_offset_leads_to_the_first_record(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    what = "the earliest offset of an empty log"
    expect_equal("wrong-offset-answer", what, log.log_start(), log.log_end(), query="log-start")
    first = write_batches(log)[0]
    start, expected = log.log_start(), f"an earliest offset from 0 to {first.offset}"
    expect(0 <= start <= first.offset, "wrong-offset-answer", expected, start, query="log-start")
    found = [record.offset for record in log.scan(start, first.offset + 1)]
    expect_equal("lost-write", f"the first offset of a read from {start}", found, [first.offset])
    wait.witness("it was asked for before the first write, and after three")


@requirement("LOG-08")
def test_a_read_begins_at_any_record(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    records = write_batches(log)
    end = records[-1].offset + 1
    with attributed_to("LOG-02"):
        expect_records("a scan from the start", list(log.scan(records[0].offset, end)), records)
    expect_each_fetched(cluster, log, records)
    with log.consumer(records[4].offset) as consumer:
        expect_records("a consumer that begins inside a batch", consumer.read_to(end), records[4:])
    wait.witness("a read began at each record of three batches")


@requirement("LOG-09")
def test_a_fetch_outside_a_plain_log_is_out_of_range(cluster: Cluster) -> None:
    on_a_plain_topic_range(cluster)


@requirement("LOG-10")
@pytest.mark.parametrize("limit", ["partition_max_bytes", "max_bytes"])
def test_a_reply_keeps_to_its_byte_limit(cluster: Cluster, limit: str) -> None:
    on_a_plain_topic_byte_limit(cluster, limit)


@requirement("LOG-10")
def test_two_partitions_share_one_byte_limit(cluster: Cluster) -> None:
    on_a_plain_topic_shared_limit(cluster)


@requirement("LOG-11")
def test_a_time_lookup_finds_the_first_match(cluster: Cluster, wait: Waits) -> None:
    # Out of order within a batch and between batches.
    log, base_ms = _write_dated(cluster, [10, 30], [20, 50, 40], [5, 45], [60, 90, 70])
    for time_ms in range(base_ms, base_ms + 100, 5):
        first = next((r for r in log.ledger.records if r.timestamp_ms >= time_ms), None)
        answer = log.list_offset(time_ms)
        expect_equal(
            "wrong-offset-answer",
            f"(offset, timestamp) for time {time_ms}",
            (answer.offset, answer.timestamp_ms) if first else answer.offset,
            (first.offset, first.timestamp_ms) if first else -1,
            query="timestamp",
        )
    wait.witness("times before, at, between and after the records' were looked up")


@requirement("LOG-12")
@needs(Capability.MAX_TIMESTAMP)
def test_the_greatest_timestamp_is_found(cluster: Cluster, wait: Waits) -> None:
    log, _ = _write_dated(cluster, [30, 20], [10, 90, 40], [50])
    greatest, answer = log.ledger.records[3], log.list_offset(OffsetQuery.MAX_TIMESTAMP)
    expect_equal(
        "wrong-offset-answer",
        "(offset, timestamp) of the greatest timestamp",
        (answer.offset, answer.timestamp_ms),
        (greatest.offset, greatest.timestamp_ms),
        query="max-timestamp",
    )
    wait.witness("it lay in the middle of a batch that was not the last")
