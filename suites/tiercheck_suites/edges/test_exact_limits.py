"""Limits that are exact are tried at their value, and one to either side of it."""

from functools import partial
from itertools import accumulate

import pytest

from tiercheck.api import (
    COMPACTED,
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Entry,
    ErrorCode,
    Isolation,
    Log,
    NotApplicable,
    Settings,
    Unsupported,
    Waits,
    alter_if_taken,
    at_least,
    attributed_to,
    build_batch,
    cleaning_paused,
    delivered_records,
    expect,
    expect_equal,
    expect_error,
    expect_present,
    expect_records,
    full_profile,
    judges,
    let_tiering_run,
    live_records,
    needs,
    nothing,
    only_with,
    put,
    requirement,
)
from tiercheck_suites.designs import let_cleanup_run, retry_deadline_s
from tiercheck_suites.edges.tables import write_raw
from tiercheck_suites.either_tier import (
    let_retention_run,
    on_a_plain_topic_trims,
    unless_broken_anyway,
    write_batches,
)
from tiercheck_suites.raw_writes import placed, produce, records_of_size

_LARGEST_LIMIT_BYTES = 2**31 - 1
_MESSAGE_LIMIT_BYTES = 2000


def _expect_exact_byte_limits(log: Log, start: int, least_bytes: int) -> None:
    """Both limits of a fetch, around the end of each of the batches from `start` on."""
    ends_bytes = list(accumulate(len(batch.data) for batch in log.batches(start)[:3]))
    limits_bytes = [least_bytes, *(end + step for end in ends_bytes for step in (-1, 0, 1))]
    written = log.ledger.visible(Isolation.READ_UNCOMMITTED, start)
    for limit_bytes in (*limits_bytes, _LARGEST_LIMIT_BYTES):
        for limit, reply in (
            ("max_bytes", log.fetch(start, max_bytes=limit_bytes)),
            ("partition_max_bytes", log.fetch(start, partition_max_bytes=limit_bytes)),
        ):
            allowed_bytes = max(limit_bytes, len(reply.batches[0].data))
            expected = f"at most {allowed_bytes} bytes with {limit}={limit_bytes}"
            expect(reply.size_bytes <= allowed_bytes, "reply-too-large", expected, reply.size_bytes)
            found = list(delivered_records(reply, Isolation.READ_UNCOMMITTED))
            expect_records(f"a reply with {limit}={limit_bytes}", found, written[: len(found)])
    log.wait.witness(f"the limits {limits_bytes} and 2^31-1 were tried")


def _limit_fetches_on_a_plain_topic(cluster: Cluster, least_bytes: int) -> None:
    log = cluster.plain_log()
    _expect_exact_byte_limits(log, write_batches(log, 4)[0].offset, least_bytes)


@requirement("LOG-10")
@pytest.mark.parametrize("least_bytes", [0, 1], ids=["from-zero", "from-one"])
def test_a_fetch_limit_holds_to_the_byte(cluster: Cluster, least_bytes: int) -> None:
    _limit_fetches_on_a_plain_topic(cluster, least_bytes)


@requirement("FETCH-05")
@needs(Capability.TIERING)
def test_a_remote_fetch_limit_holds_to_the_byte(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    (segment,) = log.fill_remote(1)
    with unless_broken_anyway("LOG-10", lambda: _limit_fetches_on_a_plain_topic(cluster, 1)):
        _expect_exact_byte_limits(log, segment.first_offset, 1)


@requirement("FETCH-05")
@needs(Capability.TIERING)
@full_profile
def test_a_remote_fetch_with_a_limit_of_zero_gets_one_batch(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    start = log.fill_remote(1)[0].first_offset
    log.fetch(start, partition_max_bytes=1)
    wait.witness("a fetch with a limit of one byte got its first batch")

    def limits_without_data() -> list[str]:
        fetch = partial(cluster.probe.fetch, {log.name: start})
        replies = {
            "max_bytes": fetch(max_bytes=0),
            "partition_max_bytes": fetch(partition_max_bytes=0),
        }
        return [limit for limit, reply in replies.items() if not reply[log.name].batches]

    promise, within_s = "a fetch with a limit of 0 gets its first batch", retry_deadline_s(cluster)
    with unless_broken_anyway("LOG-10", lambda: _limit_fetches_on_a_plain_topic(cluster, 0)):
        wait.for_promise(
            "stalled-read", promise, limits_without_data, nothing, within_s=within_s, limit_bytes=0
        )


@requirement("LOG-25")
def test_max_message_bytes_holds_to_the_byte(cluster: Cluster, wait: Waits) -> None:
    settings, name = {**PLAIN, "max.message.bytes": _MESSAGE_LIMIT_BYTES}, cluster.new_name()
    if not (answer := cluster.try_create_topic(settings, name=name)).accepted:
        raise Unsupported(f"the broker does not take max.message.bytes: {answer}")
    log = cluster.open_topic(name).logs[0]
    for excess_bytes in (-1, 1, 0):
        records = records_of_size(cluster, size_bytes := _MESSAGE_LIMIT_BYTES + excess_bytes)
        error, offset = produce(cluster, log, build_batch(records))
        request = f"a batch of {size_bytes} bytes under a limit of {_MESSAGE_LIMIT_BYTES}"
        expected = ErrorCode.MESSAGE_TOO_LARGE if excess_bytes > 0 else ErrorCode.NONE
        expect_error(request, error, expected, excess_bytes=excess_bytes)
        if not error:
            log.ledger.add(placed(records, offset))
    wait.witness("batches at the limit and one byte to either side of it were sent")
    log.expect_ledger(log.ledger.records[0].offset)


@requirement("CMP-03")
@needs(Capability.COMPACTION)
@full_profile
@judges("not-compacted")
def test_a_batch_above_a_lowered_size_limit_is_cleaned(cluster: Cluster, wait: Waits) -> None:
    """A cleaner may size its buffers by `max.message.bytes`, which an older batch can exceed."""
    log = cluster.create_topic(COMPACTED, segment_bytes=1_000_000).logs[0]
    with cleaning_paused(log):
        large = Entry(b"large", cluster.random.randbytes(700_000))
        superseded = write_raw(cluster, log, [put("key", "older"), large])[:1]
        log.write_segment([put("key", "newer")])
        log.seal()  # a cleaner may leave the newest segment alone, and no filler fits later
        is_lowered = alter_if_taken(log.topic, {"max.message.bytes": _MESSAGE_LIMIT_BYTES})
        if not (superseded and is_lowered):
            raise NotApplicable("the broker does not take a large batch and then a lower limit")
    promise = "compaction rewrites a batch that is larger than max.message.bytes"
    wait.for_promise("not-compacted", promise, lambda: log.still_holds(superseded), nothing)
    expect_present("a scan after cleaning", log.read(), live_records(log))


@requirement("RET-14")
@needs(Capability.SIZE_RETENTION, Capability.SEGMENTS)
@full_profile
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        pytest.param(PLAIN, "retention.bytes", id="plain"),
        pytest.param(TIERED, "retention.bytes", id="remote", marks=only_with(Capability.TIERING)),
        pytest.param(
            {**TIERED, **KEEP_LOCAL},
            "local.retention.bytes",
            id="local",
            marks=only_with(Capability.TIERING, Capability.LOCAL_START),
        ),
    ],
)
def test_a_size_limit_holds_to_the_byte(
    cluster: Cluster, wait: Waits, settings: Settings, limit: str
) -> None:
    log, is_tiered = cluster.create_topic(settings).logs[0], "remote.storage.enable" in settings
    is_local = limit == "local.retention.bytes"
    first, second, last = log.fill(3)
    batches = log.batches()
    if is_local:
        log.wait_until_uploaded(last.last_offset)
    elif is_tiered:
        log.wait_until_only_remote(last.last_offset)
    start, kind = (log.local_start, "not-evicted") if is_local else (log.log_start, "not-expired")
    rest_bytes = sum(len(b.data) for b in batches if b.header.base_offset >= second.first_offset)
    # The first filler has a segment to itself, and may go only if `rest_bytes` is enough.
    for limit_bytes, offset in (
        (rest_bytes + 1, first.filler.offset),
        (rest_bytes, second.first_offset),
    ):
        log.topic.alter({limit: limit_bytes})
        what = f"the start under {limit}={limit_bytes}, with {rest_bytes} bytes after the filler,"
        wait.for_promise(kind, f"{what} reaches {offset}", start, at_least(offset))
        if is_local:
            let_tiering_run(cluster)
        elif is_tiered:
            let_cleanup_run(cluster)
        else:
            let_retention_run(cluster, {"retention.bytes": 1})
        expect_equal(
            "evicted-too-early" if is_local else "removed-too-early", what, start(), offset
        )


@requirement("RET-07")
@needs(Capability.TIERING, Capability.DELETE_RECORDS)
@full_profile
def test_delete_records_is_exact_at_each_boundary(cluster: Cluster, wait: Waits) -> None:
    """Each partition is trimmed at another place, and then the store's cleanup has its turn."""
    trims, bases = {}, {}
    for place, log in enumerate(cluster.create_topic(TIERED, partitions=7).logs):
        first, last = log.fill(2)
        records = (
            *first.records[:2],  # log start, and one more
            first.records[-1],  # the last record of a segment
            first.filler,  # a segment's only record
            last.records[0],  # the first record of a segment
            last.records[-1],  # the last record that is remote
            last.filler,  # the first that is local
        )
        trims[log] = (records[place].offset, last.last_offset)
        bases[log] = [o for each in (first, last) for o in (each.first_offset, each.filler.offset)]
    for log, (offset, last_sealed) in trims.items():
        log.wait_until_only_remote(last_sealed)
        with unless_broken_anyway("LOG-16", lambda: on_a_plain_topic_trims(cluster)):
            answer = log.try_trim(offset)
            expect_error(f"DeleteRecords({offset})", answer.error, ErrorCode.NONE)
            expect_equal("wrong-log-start", "the low watermark", answer.offset, offset)
    let_cleanup_run(cluster)
    for log, (offset, _) in trims.items():
        fields = {"in_a_trimmed_remote_segment": offset not in bases[log]}
        after = f"after DeleteRecords({offset})"
        expect_equal("wrong-log-start", f"log start {after}", log.log_start(), offset)
        log.expect_ledger(offset)
        with attributed_to("OFF-09"):
            what, found = f"the offset for time 0 {after}", log.list_offset(0).offset
            expect_equal("wrong-offset-answer", what, found, offset, query="timestamp", **fields)
        if offset > log.ledger.records[0].offset:
            with attributed_to("FETCH-06"):
                error = log.try_fetch(offset - 1).error
                expect_error(
                    f"a fetch just below log start {after}", error, ErrorCode.OFFSET_OUT_OF_RANGE
                )
