"""LOG: retention, DeleteRecords and a topic's deletion remove what they should, and no more."""

from tiercheck.api import (
    DAY_MS,
    HOUR_MS,
    PLAIN,
    Capability,
    Cluster,
    ErrorCode,
    Log,
    Waits,
    attributed_to,
    expect,
    expect_equal,
    needs,
    only_with,
    ranges,
    requirement,
)
from tiercheck_suites.either_tier import (
    BRIEF_RETENTION_MS,
    expect_trim_refused,
    let_retention_run,
    on_a_plain_topic_expiry,
    on_a_plain_topic_size_limit,
    on_a_plain_topic_trim_past_the_end,
    on_a_plain_topic_trims,
    write_batches,
)


def _expect_kept(log: Log, offset: int, why: str, **fields: bool) -> None:
    start, expected = log.log_start(), f"log start at most {offset}, as {why}"
    expect(start <= offset, "removed-too-early", expected, start, **fields)
    log.expect_ledger(offset)


@requirement("LOG-13")
@needs(Capability.TIME_RETENTION)
def test_old_records_expire(cluster: Cluster) -> None:
    on_a_plain_topic_expiry(cluster)


@requirement("LOG-14")
@needs(Capability.SIZE_RETENTION)
def test_a_log_over_its_size_limit_loses_its_oldest_records(cluster: Cluster) -> None:
    on_a_plain_topic_size_limit(cluster)


@requirement("LOG-15")
@needs(Capability.TIME_RETENTION)
def test_young_records_and_unlimited_ones_stay(cluster: Cluster) -> None:
    limited, unlimited = cluster.plain_log({"retention.ms": HOUR_MS}), cluster.plain_log()
    young = limited.write_segment(at_ms=cluster.now_ms() - HOUR_MS // 2)
    old = unlimited.write_segment(at_ms=cluster.now_ms() - 30 * DAY_MS)
    with attributed_to("LOG-13"):
        let_retention_run(cluster, {"retention.ms": BRIEF_RETENTION_MS})
    _expect_kept(limited, young.first_offset, "the records are half as old as retention.ms")
    _expect_kept(unlimited, old.first_offset, "retention is unlimited")


@requirement("LOG-15")
@needs(Capability.TIME_RETENTION)
def test_old_records_take_no_earlier_young_ones_along(cluster: Cluster) -> None:
    log = cluster.plain_log({"retention.ms": HOUR_MS})
    young = log.write_segment(log.entries())
    log.write_segment(log.entries(at_ms=cluster.now_ms() - 2 * HOUR_MS))
    with attributed_to("LOG-13"):
        let_retention_run(cluster, {"retention.ms": BRIEF_RETENTION_MS})
    why = "only later records are older than retention.ms"
    _expect_kept(log, young.first_offset, why, old_records_follow=True)


@requirement("LOG-15")
@only_with(Capability.SIZE_RETENTION)
def test_the_records_within_the_size_limit_stay(cluster: Cluster) -> None:
    with attributed_to("LOG-14"):
        log, kept = on_a_plain_topic_size_limit(cluster)
        let_retention_run(cluster, {"retention.bytes": 1})
    _expect_kept(log, kept, "what follows is well within retention.bytes")


@requirement("LOG-16")
@needs(Capability.DELETE_RECORDS)
def test_delete_records_trims_a_plain_log_exactly(cluster: Cluster) -> None:
    on_a_plain_topic_trims(cluster)


@requirement("LOG-17")
@needs(Capability.DELETE_RECORDS)
def test_delete_records_past_the_end_is_refused(cluster: Cluster) -> None:
    on_a_plain_topic_trim_past_the_end(cluster)


@requirement("LOG-24")
@needs(Capability.DELETE_RECORDS, Capability.COMPACTION)
def test_delete_records_is_refused_on_a_compacted_topic(cluster: Cluster, wait: Waits) -> None:
    compacted, control = cluster.compacted_log(), cluster.plain_log()
    offset = write_batches(compacted, 1)[1].offset
    expect_trim_refused(compacted, offset, "on a compacted topic", ErrorCode.POLICY_VIOLATION)
    is_accepted = not control.try_trim(write_batches(control, 1)[1].offset).error
    wait.witness("the same request was accepted on a plain topic", is_accepted)


@requirement("LOG-21")
def test_a_recreated_topic_holds_only_its_own_records(cluster: Cluster, wait: Waits) -> None:
    old = cluster.plain_log()
    write_batches(old)
    with attributed_to("LOG-02"):
        old.expect_ledger()  # fills any cache that goes by name and offset
    old.topic.delete()
    name = old.topic.name
    wait.until(  # a broker may free the name only in the background
        "the deleted topic's name is given to a new one",
        lambda: cluster.try_create_topic(PLAIN, name=name),
        lambda answer: answer.accepted,
    )
    log = cluster.open_topic(name).logs[0]
    start = log.log_start()
    expect_equal("data-from-deleted-topic", "the new topic's log end", log.log_end(), start)
    write_batches(log, 2)
    inherited = [record.offset for record in log.read(start) if record in old.ledger.records]
    expected = "no record of the deleted topic"
    expect(not inherited, "data-from-deleted-topic", expected, f"offsets {ranges(inherited)}")
    log.expect_ledger(start)
