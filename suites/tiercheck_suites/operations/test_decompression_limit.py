"""CFG-11 and CFG-12: max.decompressed.message.bytes, when it is set, lowered and raised again."""

import pytest

from tiercheck.api import (
    MINUTE_MS,
    Capability,
    Cluster,
    Codec,
    ErrorCode,
    Log,
    NotApplicable,
    Record,
    Waits,
    alter_if_taken,
    build_batch,
    cleaning_paused,
    error_name,
    expect,
    expect_equal,
    expect_error,
    expect_present,
    full_profile,
    let_cleaner_run,
    live_records,
    needs,
    nothing,
    only_with,
    put,
    requirement,
)
from tiercheck_suites.designs import retry_deadline_s
from tiercheck_suites.edges.tables import write_raw
from tiercheck_suites.raw_writes import produce
from tiercheck_suites.superseding import overwrite

_LIMIT = "max.decompressed.message.bytes"
_LOW_BYTES = 10_000
_LARGE_VALUE = "x" * 2 * _LOW_BYTES
_HIGH_BYTES = 4 * _LOW_BYTES


def _set_limit(log: Log, limit_bytes: int) -> None:
    if not alter_if_taken(log.topic, {_LIMIT: limit_bytes}):
        raise NotApplicable(f"the broker does not take {_LIMIT}")


def _write_a_large_record(cluster: Cluster, log: Log) -> Record:
    written = write_raw(cluster, log, [put("large", _LARGE_VALUE)], Codec.GZIP)
    cluster.wait.witness(f"a compressed record of {len(_LARGE_VALUE)} bytes is in", bool(written))
    return written[0]


@requirement("CFG-11")
@full_profile
def test_the_decompression_limit_bounds_each_record(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    _set_limit(log, _LOW_BYTES)
    small = Record(0, cluster.now_ms(), b"key", b"x" * (_LOW_BYTES * 9 // 10))
    large = small._replace(offset=1, value=b"x" * (_LOW_BYTES + 1))
    for codec in (Codec.GZIP, Codec.ZSTD):
        error, _ = produce(cluster, log, build_batch([small, large], codec=codec))
        expect_error(f"a {codec.name} record over {_LIMIT}", error, ErrorCode.INVALID_RECORD)
    # Together they are over the limit, which is for single records.
    both = [small, small._replace(offset=1)]
    error, offset = produce(cluster, log, build_batch(both, codec=Codec.GZIP))
    expect_error(f"two records that are each within {_LIMIT}", error, ErrorCode.NONE)
    log.ledger.add([record._replace(offset=offset + record.offset) for record in both])
    wait.witness("one batch was taken, and two with a record over the limit were not")
    log.expect_ledger(log.log_start())


@requirement("CFG-12")
@needs(Capability.COMPACTION)
@full_profile
def test_compaction_resumes_when_the_limit_is_raised(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    with cleaning_paused(log):
        _write_a_large_record(cluster, log)
        older, _ = overwrite(log, "key")
        log.seal()
        _set_limit(log, _LOW_BYTES)
    let_cleaner_run(cluster)
    expect_present("a scan under the lowered limit", log.read(), live_records(log))

    _set_limit(log, _HIGH_BYTES)
    later, _ = overwrite(log, "later key")
    log.seal()
    let_cleaner_run(cluster, alongside=[log])
    wait.for_promise(
        "not-compacted",
        f"compaction goes on once {_LIMIT} has been raised again",
        lambda: log.still_holds([older, later]),
        nothing,
        within_s=retry_deadline_s(cluster),
        after="a lowered decompression limit",
    )
    expect_present("a scan under the raised limit", log.read(), live_records(log))


@requirement("CFG-12")
@full_profile
@pytest.mark.parametrize(
    "tier", ["local", pytest.param("remote", marks=only_with(Capability.TIERING))]
)
def test_lookups_resume_when_the_limit_is_raised(cluster: Cluster, wait: Waits, tier: str) -> None:
    log = cluster.tiered_log() if tier == "remote" else cluster.plain_log()
    log.write(*log.entries(at_ms=cluster.now_ms() - MINUTE_MS))
    large = _write_a_large_record(cluster, log)
    log.write_segment(log.entries(at_ms=large.timestamp_ms + 1))
    if tier == "remote":
        log.wait_until_only_remote(large.offset)

    _set_limit(log, _LOW_BYTES)
    answer = cluster.probe.list_offset(log.name, large.timestamp_ms)
    expected = f"an error, or offset {large.offset}, for the time of a record over the limit"
    is_true = answer.error or answer.offset == large.offset
    expect(is_true, "wrong-offset-answer", expected, answer.offset)
    wait.witness(f"under the lowered limit, the lookup got {error_name(answer.error)}")
    log.expect_ledger()

    _set_limit(log, _HIGH_BYTES)
    answer = wait.for_promise(
        "no-offset-answer",
        f"the lookup is answered once {_LIMIT} has been raised again",
        lambda: cluster.probe.list_offset(log.name, large.timestamp_ms),
        lambda each: not each.error,
        within_s=retry_deadline_s(cluster),
    )
    expect_equal("wrong-offset-answer", "the offset for that time", answer.offset, large.offset)
