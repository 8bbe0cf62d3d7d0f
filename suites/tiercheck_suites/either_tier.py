"""Promises that are the same on a plain topic and on a tiered one.

Each `expect_` function judges a log that its caller has arranged. Each `on_a_plain_topic_` function
is a whole check of LOG, which the tiered check repeats if it fails, to find the right requirement.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tiercheck.api import (
    HOUR_MS,
    PLAIN,
    Capability,
    Cluster,
    ErrorCode,
    Isolation,
    Log,
    PromiseBroken,
    Record,
    Settings,
    at_least,
    attributed_to,
    delivered_records,
    expect,
    expect_equal,
    expect_error,
    expect_records,
    ranges,
)

BRIEF_RETENTION_MS = 500

_HIGH_WATERMARK = -1  # as DeleteRecords names it


@contextmanager
def unless_broken_anyway(requirement: str, simpler_check: Callable[[], object]) -> Iterator[None]:
    """If the block fails and so does the simpler check, counts only that, under its requirement."""
    try:
        yield
    except PromiseBroken:
        with attributed_to(requirement):
            simpler_check()
        raise


def write_batches(log: Log, how_many: int = 3) -> list[Record]:
    """Writes batches of three records each, and returns the records."""
    return [record for _ in range(how_many) for record in log.write(*log.entries())]


def expect_each_fetched(cluster: Cluster, log: Log, records: list[Record]) -> None:
    """In a random order, so that no read is served by the one before it."""
    for record in cluster.random.sample(records, len(records)):
        fetched = list(log.scan(record.offset, record.offset + 1))
        expect_records(f"a fetch at offset {record.offset}", fetched, [record])


def expect_byte_limit_kept(log: Log, record: Record, limit: str) -> None:
    """A further batch must follow the record's. `limit` is a field of the Fetch request."""
    offset = record.offset
    batch_bytes = len(log.fetch(offset).batches[0].data)
    for limit_bytes in (1, batch_bytes * 3 // 2):
        if limit == "max_bytes":
            reply = log.fetch(offset, max_bytes=limit_bytes)
        else:
            reply = log.fetch(offset, partition_max_bytes=limit_bytes)
        # A broker may draw the bounds of its batches anew for each reply.
        allowed_bytes = max(limit_bytes, len(reply.batches[0].data))
        expected = f"at most {allowed_bytes} bytes with {limit}={limit_bytes}"
        expect(reply.size_bytes <= allowed_bytes, "reply-too-large", expected, reply.size_bytes)
        delivered = delivered_records(reply, Isolation.READ_UNCOMMITTED)
        records = [each for each in delivered if each.offset >= offset]
        written = log.ledger.visible(Isolation.READ_UNCOMMITTED, offset)
        # However low the limit, the record that was asked for must come, or a consumer is stuck.
        owed = written[: max(1, len(records))]
        expect_records(f"a reply with {limit}={limit_bytes}", records, owed)
    log.wait.witness(f"the log held more than {limit} let a fetch at offset {offset} have")


def on_a_plain_topic_byte_limit(cluster: Cluster, limit: str) -> None:
    """LOG-10."""
    log = cluster.plain_log()
    expect_byte_limit_kept(log, write_batches(log)[3], limit)


def expect_one_limit_shared(cluster: Cluster, first: Log, second: Log, **fields: str) -> None:
    """Each log must begin with three batches of three records."""
    # Batches differ in size. This limit fits the opening of either log, and never that of both.
    openings = (log.fetch(log.ledger.first_offset).batches[:2] for log in (first, second))
    limit_bytes = max(sum(len(batch.data) for batch in opening) for opening in openings)
    replies = cluster.wait.until(
        "a fetch of two partitions has data of the first, and no error for the second",
        lambda: cluster.probe.fetch(
            {first.name: first.ledger.first_offset, second.name: second.ledger.first_offset},
            partition_max_bytes=limit_bytes,
            max_bytes=limit_bytes,
        ),
        lambda replies: replies[first.name].batches and not replies[second.name].error,
    )
    allowed_bytes = max(limit_bytes, len(replies[first.name].batches[0].data))
    size_bytes = sum(reply.size_bytes for reply in replies.values())
    expected = f"at most max_bytes={limit_bytes} in all"
    expect(size_bytes <= allowed_bytes, "reply-too-large", expected, size_bytes, **fields)


def on_a_plain_topic_shared_limit(cluster: Cluster) -> None:
    """LOG-10."""
    logs = [cluster.plain_log() for _ in range(2)]
    for log in logs:
        write_batches(log)
    expect_one_limit_shared(cluster, *logs)


def log_end(log: Log) -> int:
    """Never below a record, so that a wrong latest offset fails LOG-06 and nothing else."""
    return max(log.log_end(), log.ledger.records[-1].offset + 1)


def trim_to(log: Log, offset: int) -> None:
    """For a check that needs log start at this offset, and does not judge DeleteRecords."""
    log.trim(offset)
    with attributed_to("LOG-16"):
        promise, within_s = f"log start is {offset}", log.wait.deadlines.prompt_s
        is_there = at_least(offset)
        log.wait.for_promise("wrong-log-start", promise, log.log_start, is_there, within_s=within_s)


def expect_range(log: Log, start: int, deleted: list[int]) -> None:
    """Fetches on both sides of each end of the log. The `deleted` offsets lie below `start`."""
    end = log_end(log)
    for offset in (*deleted, end + 1):
        request = f"a fetch at {offset}, outside {start}..{end}"
        expect_error(request, log.try_fetch(offset).error, ErrorCode.OFFSET_OUT_OF_RANGE)
    for offset in (start, end):
        expect_error(f"a fetch at {offset}", log.try_fetch(offset).error, ErrorCode.NONE)
    log.wait.witness(f"fetches at {start} and {end}, the ends of the log, got no error")


def on_a_plain_topic_range(cluster: Cluster) -> None:
    """LOG-09."""
    log = cluster.plain_log()
    records = write_batches(log)
    expect_range(log, records[0].offset, [])
    if cluster.has(Capability.DELETE_RECORDS):
        trim_to(log, start := records[4].offset)
        expect_range(log, start, [records[0].offset, start - 1])


def exact_trims(log: Log, first: Record, second: Record) -> Iterator[tuple[int, str]]:
    """Trims to one record, to below it, to the other and to the end, and judges each.

    After each it yields log start, and words that say what was asked for.
    """
    steps = [(first.offset, first.offset), (log.ledger.records[1].offset, first.offset)]
    steps += [(second.offset, second.offset), (_HIGH_WATERMARK, log_end(log))]
    needless_refusal = None
    for asked, start in steps:
        after = f"after DeleteRecords({asked})"
        answer = log.try_trim(asked)
        request, is_below = f"DeleteRecords({asked})", 0 <= asked < start
        try:
            expect_error(request, answer.error, ErrorCode.NONE, below_log_start=is_below)
        except PromiseBroken as refusal:
            if not is_below:
                raise
            # Log start is still where it should be, so the other steps can be judged.
            needless_refusal = refusal
        else:
            expect_equal("wrong-log-start", f"the low watermark {after}", answer.offset, start)
        expect_equal("wrong-log-start", f"log start {after}", log.log_start(), start)
        yield start, after
        log.expect_ledger(start)
    if needless_refusal:
        raise needless_refusal


def on_a_plain_topic_trims(cluster: Cluster) -> None:
    """LOG-16."""
    log = cluster.plain_log()
    records = write_batches(log)
    for start, after in exact_trims(log, records[4], records[6]):
        cluster.wait.witness(f"log start was {start} {after}")


def expect_trim_refused(log: Log, offset: int, why: str, error: ErrorCode) -> None:
    """DeleteRecords for this offset gets the error, and leaves log start where it was."""
    start = log.log_start()
    expect_error(f"DeleteRecords {why}", log.try_trim(offset).error, error)
    expect_equal("wrong-log-start", "log start after a refusal", log.log_start(), start)


def expect_trim_past_the_end_refused(log: Log) -> None:
    """Afterwards it trims one record, to show that the broker does not refuse everything."""
    why = "above the high watermark"
    expect_trim_refused(log, log_end(log) + 1, why, ErrorCode.OFFSET_OUT_OF_RANGE)
    is_accepted = not log.try_trim(log.ledger.records[1].offset).error
    log.wait.witness("DeleteRecords within the log was accepted", is_accepted)


def on_a_plain_topic_trim_past_the_end(cluster: Cluster) -> None:
    """LOG-17."""
    log = cluster.plain_log()
    write_batches(log, 1)
    expect_trim_past_the_end_refused(log)


def expect_aborted_hidden(log: Log, aborted: list[Record]) -> None:
    """From the start, and from each aborted record."""
    committed = Isolation.READ_COMMITTED
    for start in (log.ledger.first_offset, *(record.offset for record in aborted)):
        read = f"a read_committed scan from offset {start}"
        records = log.read(start, isolation=committed)
        seen = [record.offset for record in records if record in aborted]
        expect(not seen, "aborted-read", f"{read} to hide aborted data", f"offsets {ranges(seen)}")
        expect_records(read, records, log.ledger.visible(committed, start))
    log.expect_ledger(isolation=committed)


def on_a_plain_topic_aborts(cluster: Cluster) -> None:
    """LOG-18."""
    log = cluster.plain_log()
    first, second = cluster.transactional_writer(), cluster.transactional_writer()
    log.write(*log.entries(1), by=first)
    first.commit()
    aborted = log.write(*log.entries(2), by=first)
    log.write(*log.entries(1), by=second)
    log.write(*log.entries(1))
    aborted += log.write(*log.entries(1), by=first)
    first.abort()
    second.commit()
    (last,) = log.write(*log.entries(1), by=first)
    first.commit()
    with attributed_to("LOG-19"):
        promise = "the last stable offset passes every transaction that has ended"
        is_past = at_least(last.offset + 1)
        cluster.wait.for_promise(
            "frozen-last-stable-offset", promise, log.last_stable_offset, is_past
        )
    expect_aborted_hidden(log, aborted)


def promise_expiry(log: Log, *, age_ms: int) -> None:
    """Writes and seals records of this age, which the log's retention must then remove."""
    segment = log.write_segment(log.entries(1, at_ms=log.wait.clock.now_ms() - age_ms))
    promise, is_gone = "retention removes a sealed record", at_least(segment.first_offset + 1)
    log.wait.for_promise("not-expired", promise, log.log_start, is_gone)


def on_a_plain_topic_expiry(cluster: Cluster) -> None:
    """LOG-13. The records really grow old, so it holds whichever clock the broker goes by."""
    promise_expiry(cluster.plain_log({"retention.ms": BRIEF_RETENTION_MS}), age_ms=0)


def let_retention_run(cluster: Cluster, limit: Settings) -> None:
    """Returns once a new plain control topic with this limit has lost records, twice."""
    with cluster.wait.summarised(f"meanwhile a control topic with {limit} lost records, twice"):
        control = cluster.create_topic({**PLAIN, **limit}).logs[0]
        for _ in range(2):
            promise_expiry(control, age_ms=2 * HOUR_MS)


def on_a_plain_topic_size_limit(cluster: Cluster) -> tuple[Log, int]:
    """LOG-14. Returns the log, and an offset from which on its records are well within the limit.

    A broker may keep a unit of storage more or less than the limit, and count its own overhead.
    """
    log = cluster.plain_log()
    segments = log.fill(6)
    limit_bytes = sum(len(batch.data) for batch in log.batches()) * 7 // 12
    log.topic.alter({"retention.bytes": limit_bytes})
    promise = f"retention.bytes={limit_bytes}, 7/12 of the log, removes its first sixth"
    is_gone = at_least(segments[0].records[-1].offset + 1)
    cluster.wait.for_promise("not-expired", promise, log.log_start, is_gone)
    return log, segments[-2].first_offset
