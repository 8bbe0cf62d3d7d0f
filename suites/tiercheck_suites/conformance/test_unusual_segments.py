"""RET-12 and CFG-10: one unusual segment must not keep the whole log on disk."""

from tiercheck.api import (
    KEEP_LOCAL,
    MINUTE_MS,
    TIERED,
    Capability,
    Cluster,
    Control,
    Expired,
    Log,
    NotRun,
    Unsupported,
    Waits,
    at_least,
    broken,
    disruptive,
    expect_equal,
    full_profile,
    let_tiering_run,
    needs,
    requirement,
)

pytestmark = needs(Capability.TIERING)

_AHEAD_MS = 30 * MINUTE_MS  # by default Kafka 4 refuses more than an hour


@requirement("RET-12")
@needs(Capability.LOCAL_START)
def test_a_record_dated_ahead_keeps_no_segment_on_disk(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    start = log.log_start()
    log.write_segment()
    ahead = log.write_segment(log.entries(1, at_ms=cluster.now_ms() + _AHEAD_MS), log.entries())
    last = log.write_segment()
    log.wait_until_uploaded(last.last_offset)
    log.topic.alter({"local.retention.ms": 300})
    condition = "the segments before the one that is dated ahead are evicted by their age"
    wait.until(condition, log.local_start, at_least(ahead.first_offset))
    let_tiering_run(cluster)
    promise = f"local start passes {last.last_offset}"
    try:
        is_past = at_least(last.last_offset + 1)
        wait.until(promise, log.local_start, is_past, within_s=wait.deadlines.prompt_s)
    except Expired as expired:
        if expired.starved:
            raise
        raise broken(
            "not-evicted",
            expected=promise,
            observed=expired.observed,
            stops_at_the_segment_dated_ahead=expired.last == ahead.first_offset,
        ) from None
    expect_equal("removed-too-early", "log start", log.log_start(), start)
    log.expect_ledger()


def _remove_producer_snapshot(log: Log, offset: int) -> None:
    """Only one that later snapshots have superseded: a running broker has no use for it."""
    try:
        (log.data_folder() / f"{offset:020d}.snapshot").unlink()
    except (FileNotFoundError, PermissionError) as error:
        raise NotRun(f"no producer snapshot could be removed: {error.strerror}") from None


@requirement("CFG-10")
@full_profile
@needs(Control.DATA_FOLDER, Control.RESTART, Control.UPLOADS)
@disruptive
def test_a_log_that_lacks_a_producer_snapshot_is_tiered(cluster: Cluster, wait: Waits) -> None:
    log, intact = cluster.plain_log(), cluster.plain_log()
    first, last = log.fill(2)
    intact_last = intact.fill(2)[-1]
    _remove_producer_snapshot(log, first.filler.offset)  # the state after the first segment
    cluster.restart()
    log.expect_ledger()

    answer = log.topic.try_alter(TIERED)
    intact.topic.alter(TIERED)
    with wait.summarised("a log of the same age that has its snapshots was tiered"):
        intact.wait_until_only_remote(intact_last.last_offset)
    if not answer.accepted:
        log.expect_ledger()
        raise Unsupported(f"it refuses to tier a log that lacks a producer snapshot: {answer}")
    let_tiering_run(cluster)
    try:
        condition = "the segment without a snapshot is uploaded"
        is_uploaded = at_least(first.last_offset)
        wait.until(condition, log.last_tiered, is_uploaded, within_s=wait.deadlines.prompt_s)
    except Expired as expired:
        if expired.starved:
            raise
        log.expect_ledger()
        raise Unsupported("a segment without a producer snapshot stops all uploads") from None
    log.wait_until_only_remote(last.last_offset)
    log.expect_ledger()
