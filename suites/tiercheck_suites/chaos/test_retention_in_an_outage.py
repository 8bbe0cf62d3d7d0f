"""RET-13 and RET-03: what total retention makes of segments that cannot be uploaded."""

import pytest

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Control,
    Expired,
    Operation,
    Unsupported,
    Waits,
    at_least,
    expect,
    expect_equal,
    full_profile,
    let_expiry_run,
    needs,
    only_if_owed,
    only_with,
    requirement,
)

pytestmark = needs(Capability.TIERING, Control.GATE)

_LIMIT_SEGMENTS = 6  # the log has fewer than four
_FAILED_UPLOADS = 2 * _LIMIT_SEGMENTS


@requirement("RET-13")
@needs(Capability.TIME_RETENTION)
@only_with(Capability.BACKGROUND_UPLOAD)
@full_profile
def test_a_segment_expires_although_its_upload_fails(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    fault = cluster.faults.fail(Operation.COPY, log.topic)
    old = log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    young = log.write_segment()
    fault.wait_until_hit()
    log.topic.alter({"retention.ms": HOUR_MS})
    let_expiry_run(cluster)

    has_expired, waits_for_uploads = at_least(old.records[-1].offset + 1), False
    try:
        condition = "the old segments expired while every upload failed"
        wait.until(condition, log.log_start, has_expired, within_s=wait.deadlines.prompt_s)
    except Expired as expired:
        if expired.starved:
            raise
        waits_for_uploads = True
        log.expect_ledger(log.log_start())
        fault.heal()
        promise = "the old segments expire once uploads work again"
        wait.for_promise("not-expired", promise, log.log_start, has_expired)
    let_expiry_run(cluster)
    start, expected = log.log_start(), f"log start at {young.first_offset} or below"
    expect(start <= young.first_offset, "removed-too-early", expected, start)
    log.expect_ledger(start)
    if waits_for_uploads:
        raise Unsupported("a segment outlives the total retention until it has been uploaded")


@requirement("RET-03")
@needs(Capability.SIZE_RETENTION)
@only_if_owed("LSO-06")
@pytest.mark.parametrize("refused", ["uploads", "uploads-and-deletes"])
def test_failed_uploads_do_not_count_against_the_size_limit(cluster: Cluster, refused: str) -> None:
    log = cluster.tiered_log({"retention.bytes": _LIMIT_SEGMENTS * cluster.dialect.segment_bytes})
    (uploaded,) = log.fill_remote(1)
    if refused == "uploads-and-deletes":
        # A broker need not try to delete what a failed upload has left.
        cluster.faults.fail(Operation.DELETE, log.topic).may_stay_idle()
    uploads = cluster.faults.fail(Operation.COPY, log.topic, from_offset=uploaded.filler.offset)
    log.seal()  # so each try is at a filler, which is as large as a segment can be
    cluster.wait.until(
        f"{_FAILED_UPLOADS} uploads failed, or log start moved",
        lambda: len(uploads.hits()) >= _FAILED_UPLOADS or log.log_start() > log.ledger.first_offset,
    )
    uploads.wait_until_hit()
    let_expiry_run(cluster)
    what = "the start of a log that is well within retention.bytes"
    expect_equal(
        "removed-too-early", what, log.log_start(), log.ledger.first_offset, after="failed uploads"
    )
    log.expect_ledger()
