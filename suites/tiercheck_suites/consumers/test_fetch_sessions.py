"""SES: incremental fetch sessions, which every Java consumer uses."""

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Isolation,
    Waits,
    expect,
    expect_error,
    expect_records,
    needs,
    only_with,
    requirement,
)
from tiercheck_suites.aborts_across_segments import fill_with_aborts

_TIERS = (only_with(Capability.TIERING), needs(Control.COLD_READS))
_SHORT_WAIT_MS = 20


@requirement("SES-01")
@pytest.mark.parametrize("max_bytes", [1, 1024 * 1024], ids=["one-batch-a-fetch", "roomy"])
@pytest.mark.parametrize("where", ["plain", pytest.param("tiered", marks=_TIERS)])
def test_a_session_delivers_every_record(cluster: Cluster, where: str, max_bytes: int) -> None:
    """Of the tiered topic, two partitions are remote, and the one between them is local."""
    logs = cluster.create_topic(TIERED if where == "tiered" else PLAIN, partitions=3).logs
    logs[1].write(*logs[1].entries())
    for log in logs[::2]:
        last = fill_with_aborts(cluster, log)
        if where == "tiered":
            log.wait_until_only_remote(last)
    isolation = Isolation.READ_COMMITTED
    session = cluster.fetch_session(logs, isolation, max_bytes=max_bytes)
    session.read_to_the_ends()
    for log in logs:
        log.write(*log.entries())
    session.read_to_the_ends()
    cluster.wait.witness(f"one session took {session.epoch} fetches", session.epoch > 1)
    for log in logs:
        read = f"the session's read of partition {log.name.partition}"
        expect_records(read, session.received[log], log.ledger.visible(isolation, 0))


@requirement("SES-02")
def test_a_session_tells_of_new_records_but_not_of_a_forgotten_partition(cluster: Cluster) -> None:
    kept, forgotten = cluster.create_topic(PLAIN, partitions=2).logs
    session = cluster.fetch_session([kept, forgotten])
    for _ in range(2):  # the second names no partition
        session.fetch(max_wait_ms=_SHORT_WAIT_MS)
    del session.positions[forgotten]
    forgotten.write(*forgotten.entries())
    named = session.fetch(max_wait_ms=_SHORT_WAIT_MS)
    expected = "no reply for a partition that the session has forgotten"
    expect(forgotten not in named, "unexpected-record", expected, "it was named")
    written = kept.write(*kept.entries())
    session.read_to_the_ends()
    cluster.wait.witness("a partition that no request named was answered")
    expect_records("the session's read", session.received[kept], written)


@requirement("SES-02")
@only_with(Capability.DELETE_RECORDS)
def test_a_session_tells_that_its_offset_was_trimmed(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    session = cluster.fetch_session([log])
    session.fetch(max_wait_ms=_SHORT_WAIT_MS)
    log.write(*log.entries())
    log.trim(log.write(*log.entries())[0].offset)
    replies = wait.for_promise("stalled-read", "the session is told of the trim", session.fetch)
    expect_error("a session below log start", replies[log].error, ErrorCode.OFFSET_OUT_OF_RANGE)


@requirement("SES-02")
@only_with(Capability.TIERING, Capability.LOCAL_TIER)
@needs(Control.COLD_READS)
def test_a_resting_session_follows_its_offset_into_the_store(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    session = cluster.fetch_session([log])
    session.fetch(max_wait_ms=_SHORT_WAIT_MS)
    log.evict(log.fill(2)[-1].last_offset)
    session.read_to_the_ends()
    expect_records("the session's read", session.received[log], log.ledger.records)


@requirement("SES-03")
def test_a_wrong_epoch_or_session_is_refused(cluster: Cluster) -> None:
    log = cluster.plain_log()
    log.write(*log.entries())
    session = cluster.fetch_session([log])
    for _ in range(2):
        session.fetch(max_wait_ms=_SHORT_WAIT_MS)
    cluster.wait.witness("the broker has granted a session")
    session.epoch -= 1
    error, _ = session.try_fetch(max_wait_ms=_SHORT_WAIT_MS)
    expect_error("a repeated epoch", error, ErrorCode.INVALID_FETCH_SESSION_EPOCH)
    session.id ^= 0x5A5A5A
    error, _ = session.try_fetch(max_wait_ms=_SHORT_WAIT_MS)
    expect_error("an unknown session", error, ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
