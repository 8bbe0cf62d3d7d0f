"""TOMB: a deletion is seen by everyone who saw the value, and is never undone."""

import pytest

from tiercheck.api import (
    DAY_MS,
    KEEP_LOCAL,
    MINUTE_MS,
    RESUME_CLEANING,
    SHORT_DELETE_RETENTION,
    Capability,
    Cluster,
    Control,
    Entry,
    Log,
    Record,
    Waits,
    alter_if_taken,
    disruptive,
    expect,
    expect_cleaned,
    expect_equal,
    expect_present,
    expect_records,
    expect_subsequence,
    expect_table,
    fold,
    judges,
    let_cleaner_run,
    needs,
    nothing,
    only_with,
    put,
    ranges,
    reads_from_log_start,
    requirement,
    tombstone,
    wait_until_cleaned,
)

# The broker's clock sets the horizon, and may differ a little from ours.
_CLOCK_SKEW_MS = MINUTE_MS


def _clean_twice(log: Log) -> None:
    """The first pass only stamps a tombstone, whatever `delete.retention.ms` says."""
    log.run_cleaner()
    log.run_cleaner()


def _after_another_pass(log: Log, records: list[Record]) -> list[int]:
    """An expired horizon starts no pass, so an idle log would keep its tombstones for ever."""
    with log.wait.summarised("the cleaner kept running"):
        log.run_cleaner()
    return log.still_holds(records)


def _clean_until_gone(log: Log, records: list[Record]) -> None:
    log.wait.until(
        "the tombstones are cleaned away", lambda: _after_another_pass(log, records), nothing
    )


def _expect_latest_values(read: str, log: Log, records: list[Record], *keys: str) -> None:
    def table(of: list[Record]) -> dict[bytes, bytes]:
        return {key: value for key, value in fold(of).items() if key.decode() in keys}

    expect_table(read, table(records), table(log.ledger.records))


@requirement("TOMB-01")
@needs(Capability.COMPACTION)
@judges("lost-write", "lost-latest-value", "changed-record")
def test_null_deletes_a_key_and_an_empty_value_does_not(cluster: Cluster) -> None:
    log, lasting = cluster.compacted_log(SHORT_DELETE_RETENTION), cluster.compacted_log()
    # Only where tombstones last is a consumer sure to be in time for one.
    both = lasting.write(tombstone("null"), put("empty", ""))
    for read, records in lasting.reads(both[0].offset).items():
        expect_records(read, records, both)

    log.write(put("null", "value"), put("empty", "value"))
    null, _ = log.write(tombstone("null"), put("empty", ""))
    _clean_until_gone(log, [null])
    log.run_cleaner()
    for read, records in reads_from_log_start(log).items():
        _expect_latest_values(read, log, records, "empty")


@requirement("TOMB-02")
@needs(Capability.COMPACTION)
@judges("not-compacted")
def test_a_tombstone_removes_the_earlier_values_of_its_key(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    values = log.write(put("key", "in an earlier segment"))
    log.run_cleaner()
    values += log.write(put("key", "in the same segment"))
    log.write(tombstone("key"))
    values += log.write(put("other", "in the same batch"), tombstone("other"))[:1]
    log.seal()
    expect_cleaned(log, values, "the values before the tombstones")


@requirement("TOMB-02")
@needs(Capability.COMPACTION)
@only_with(Capability.SEGMENTS)
@judges("not-compacted")
@pytest.mark.parametrize(
    "entries",
    [
        pytest.param([put("a", "1"), tombstone("a")], id="one-key"),
        pytest.param([put("a", "1"), put("b", "1"), tombstone("b"), tombstone("a")], id="two-keys"),
        pytest.param([tombstone("a"), tombstone("a")], id="no-value"),
    ],
)
def test_a_log_with_no_live_key_is_cleaned(
    cluster: Cluster, wait: Waits, entries: list[Entry]
) -> None:
    # Nothing is sealed twice, since the first filler would then be a live key.
    log, control = cluster.compacted_log(), cluster.compacted_log()
    control.write(put("live", "value"))
    first, first_of_control = (
        each.write_segment(*([entry] for entry in entries)).records[:1] for each in (log, control)
    )
    control.wait_until_removed(first_of_control, "the same log with one live key was cleaned")
    promise = "compaction removes the first record of a log whose every key is deleted"
    wait.for_promise("not-compacted", promise, lambda: log.still_holds(first), nothing)


@requirement("TOMB-03")
@needs(Capability.COMPACTION)
@judges("resurrected-key")
def test_a_slow_scan_that_saw_a_value_sees_its_tombstone(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    keys = ("deleted before", "deleted during")
    log.write(put("kept", "value"))
    values = log.write(*(put(key, "value") for key in keys))
    log.seal()
    seen = list(log.scan(end=values[-1].offset + 1))
    wait.witness("the scan has seen both values", set(values) <= set(seen))

    # The time allowed to a scan does not depend on how old the tombstone says that it is.
    log.write_segment([tombstone("deleted before", at_ms=cluster.now_ms() - 3 * DAY_MS)])
    log.write(tombstone("deleted during"))
    _clean_twice(log)
    wait_until_cleaned(log, values, "both values were cleaned away behind the scan")
    for read, rest in log.reads(values[-1].offset + 1).items():
        _expect_latest_values(f"the scan, finished by {read},", log, seen + rest, *keys)


def _horizon_of(log: Log, deletion: Record) -> int | None:
    expect_present("a scan", log.read(), [deletion], kind="tombstone-removed-early")
    return log.fetch(deletion.offset).batches[0].header.delete_horizon_ms


def _stamp_a_backdated_tombstone(cluster: Cluster) -> tuple[Log, Record, int | None]:
    log = cluster.compacted_log({"delete.retention.ms": DAY_MS})
    earliest_ms = cluster.now_ms() + DAY_MS - _CLOCK_SKEW_MS
    deletion, _ = log.write(
        tombstone("key", at_ms=cluster.now_ms() - 3 * DAY_MS), put("other", "1")
    )
    log.run_cleaner()
    latest_ms = cluster.now_ms() + DAY_MS + _CLOCK_SKEW_MS
    horizon_ms = _horizon_of(log, deletion)
    is_right = horizon_ms is not None and earliest_ms <= horizon_ms <= latest_ms
    expect(is_right, "wrong-horizon", f"a horizon from {earliest_ms} to {latest_ms}", horizon_ms)
    return log, deletion, horizon_ms


@requirement("TOMB-04")
@needs(Capability.COMPACTION)
@judges("wrong-horizon", "tombstone-removed-early")
def test_the_first_pass_sets_a_horizon_that_later_ones_keep(cluster: Cluster) -> None:
    log, deletion, horizon_ms = _stamp_a_backdated_tombstone(cluster)
    log.topic.alter({"delete.retention.ms": 0})
    log.write(put("other", "2"))  # so that the tombstone's batch is rewritten
    _clean_twice(log)
    expect_equal("wrong-horizon", "the horizon", _horizon_of(log, deletion), horizon_ms)


@requirement("TOMB-04")
@needs(Capability.COMPACTION, Control.RESTART)
@disruptive
@judges("wrong-horizon", "tombstone-removed-early")
def test_a_restart_keeps_the_horizon(cluster: Cluster) -> None:
    log, deletion, horizon_ms = _stamp_a_backdated_tombstone(cluster)
    cluster.restart()
    log.run_cleaner()
    expect_equal("wrong-horizon", "the horizon", _horizon_of(log, deletion), horizon_ms)


@requirement("TOMB-05")
@needs(Capability.COMPACTION)
@judges("tombstone-never-removed")
def test_a_tombstone_past_its_horizon_is_removed(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log({"delete.retention.ms": 300})
    control = cluster.compacted_log()
    log.write(put("key", "value"))
    deletion = log.write(tombstone("key"))
    value, lasting = control.write(put("key", "value")), control.write(tombstone("key"))
    control.seal()
    wait.for_promise(
        "tombstone-never-removed",
        "a pass after the horizon removes the tombstone",
        lambda: _after_another_pass(log, deletion),
        nothing,
    )
    # A broker that drops every tombstone at once has not shown that one expires.
    wait_until_cleaned(control, value, "a topic with a long delete.retention.ms was cleaned too")
    read = "a scan of that topic"
    expect_subsequence(read, records := control.read(), control.ledger.records)
    expect_present(read, records, lasting, kind="tombstone-removed-early")


def _delete_and_clean_away(cluster: Cluster) -> Log:
    log = cluster.compacted_log(SHORT_DELETE_RETENTION)
    log.write(put("deleted", "older"), put("rewritten", "older"))
    log.run_cleaner()  # the old values now lie in the clean part of the log
    deletions = log.write(tombstone("deleted"), tombstone("rewritten"))
    log.write(put("rewritten", "newer"))
    deletions += log.write(put("in one batch", "older"), tombstone("in one batch"))[1:]
    _clean_until_gone(log, deletions)
    return log


def _expect_the_ledgers_table(log: Log) -> None:
    for read, records in reads_from_log_start(log).items():
        _expect_latest_values(read, log, records, "deleted", "rewritten", "in one batch")


@requirement("TOMB-06")
@needs(Capability.COMPACTION)
@judges("resurrected-key", "lost-latest-value")
def test_removing_a_tombstone_brings_no_value_back(cluster: Cluster) -> None:
    _expect_the_ledgers_table(_delete_and_clean_away(cluster))


@requirement("TOMB-06")
@needs(Capability.COMPACTION, Control.RESTART)
@disruptive
@judges("resurrected-key", "lost-latest-value")
def test_a_restart_brings_no_deleted_value_back(cluster: Cluster) -> None:
    log = _delete_and_clean_away(cluster)
    cluster.restart()
    _expect_the_ledgers_table(log)


@requirement("TOMB-07")
@needs(Capability.TIERING)
def test_a_tombstone_on_a_tiered_topic_is_an_ordinary_record(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    for eager_cleaning in (SHORT_DELETE_RETENTION, RESUME_CLEANING):
        alter_if_taken(log.topic, eager_cleaning)
    log.write_segment([put("key", "value"), put("empty", "")], [tombstone("key")])
    last = log.write_segment([tombstone("never written"), put("empty", "")])
    if cluster.has(Capability.COMPACTION):
        let_cleaner_run(cluster, alongside=[log])
    log.evict(last.last_offset)
    log.expect_ledger(log.ledger.records[0].offset)


def _markers(log: Log) -> list[int]:
    return [b.header.base_offset for b in log.batches() if b.marker_commits() is not None]


def _expect_markers_after_passes(log: Log, markers: list[int], why: str) -> None:
    for _ in range(3):
        log.run_cleaner()
        left = _markers(log)
        expected = f"markers at {ranges(markers)}, {why}"
        expect(set(markers) <= set(left), "marker-removed-early", expected, ranges(left))


def _commit_abort_and_commit(cluster: Cluster, log: Log) -> tuple[int, int]:
    """Returns the first two markers. A producer's last one stays for another reason (CMP-09)."""
    transaction = cluster.transactional_writer()
    log.write(put("first", "committed"), by=transaction)
    commit = transaction.commit()
    log.write(put("first", "aborted"), by=transaction)
    abort = transaction.abort()
    log.write(put("last", "committed"), by=transaction)
    transaction.commit()
    return commit, abort


@requirement("TOMB-08")
@needs(Capability.COMPACTION, Capability.TRANSACTIONS)
@judges("marker-removed-early")
def test_a_marker_stays_as_long_as_its_records(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log({"delete.retention.ms": 0})
    commit, _ = _commit_abort_and_commit(cluster, log)
    _expect_markers_after_passes(log, [commit], "whose transaction still has a record")
    log.write(put("first", "overwritten"))

    def markers_after_another_pass() -> list[int]:
        log.run_cleaner()
        return _markers(log)

    condition = "the marker went once its record had"
    wait.until(condition, markers_after_another_pass, lambda left: commit not in left)


@requirement("TOMB-08")
@needs(Capability.COMPACTION, Capability.TRANSACTIONS)
@judges("marker-removed-early")
def test_a_marker_outlives_its_records_by_the_delete_retention(cluster: Cluster) -> None:
    log = cluster.compacted_log({"delete.retention.ms": DAY_MS})
    markers = _commit_abort_and_commit(cluster, log)
    first_two = log.ledger.records[:2]
    log.write_segment([put("first", "overwritten")])
    wait_until_cleaned(log, first_two, "the records of both transactions are gone")
    _expect_markers_after_passes(log, list(markers), "which are younger than delete.retention.ms")
