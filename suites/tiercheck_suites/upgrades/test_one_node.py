"""One node is stopped on the older release, and started on the newer."""

from collections.abc import Iterable

import pytest

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotApplicable,
    Operation,
    PromiseBroken,
    Waits,
    at_least,
    broken,
    build_batch,
    cleaning_paused,
    expect,
    expect_cleaned,
    expect_equal,
    expect_records,
    expect_subsequence,
    expect_table,
    fold,
    full_profile,
    needs,
    nothing,
    only_with,
    put,
    requirement,
    tombstone,
)
from tiercheck_suites.aborts_across_segments import fill_with_aborts
from tiercheck_suites.raw_writes import expect_repeat_known

pytestmark = pytest.mark.tiercheck_from_older_release

_TIERS = needs(Capability.TIERING, Control.UPLOADS, Control.COLD_READS)


def _logs_of_each_kind(cluster: Cluster) -> list[Log]:
    logs = [cluster.plain_log()]
    fill_with_aborts(cluster, logs[0])
    if cluster.has(Capability.TIERING):
        logs.append(tiered := cluster.tiered_log())
        fill_with_aborts(cluster, tiered)
        tiered.wait_until_only_remote(tiered.ledger.records[-1].offset - 1)
    return logs


def _expect_all_read(logs: Iterable[Log]) -> None:
    for log in logs:
        for isolation in Isolation:
            log.expect_ledger(isolation=isolation)
        _expect_times_found(log)


def _expect_times_found(log: Log) -> None:
    """A marker has a time too, so one just before the record may be the answer."""
    records = log.ledger.records
    for at_ms in sorted({record.timestamp_ms for record in records}):
        due = next(record.offset for record in records if record.timestamp_ms >= at_ms)
        earlier = max((record.offset for record in records if record.offset < due), default=-1)
        found, expected = log.list_offset(at_ms).offset, f"offset {due} for time {at_ms}"
        expect(earlier < found <= due, "wrong-offset-answer", expected, f"offset {found}")


def _cleaned_log(cluster: Cluster) -> Log:
    log = cluster.compacted_log()
    log.write(put("kept", "older"), put("deleted", "value"), put("changed later", "older"))
    log.write(put("kept", "newer"), tombstone("deleted"))
    log.run_cleaner()
    return log


def _expect_table_kept(log: Log) -> None:
    for read, records in log.reads(log.log_start()).items():
        expect_subsequence(read, records, log.ledger.records)
        expect_table(read, fold(records), fold(log.ledger.records))


@requirement("UPG-01")
@pytest.mark.parametrize(
    "stop", ["clean", pytest.param("kill", marks=pytest.mark.tiercheck_full_profile)]
)
def test_every_record_outlasts_an_upgrade(cluster: Cluster, stop: str) -> None:
    logs = _logs_of_each_kind(cluster)
    compacted = [_cleaned_log(cluster)] if cluster.has(Capability.COMPACTION) else []

    def expect_all_kept() -> None:
        _expect_all_read(logs)
        for log in compacted:
            _expect_table_kept(log)

    cluster.upgrades.upgrade(kill=stop == "kill")
    expect_all_kept()
    cluster.upgrades.finalize()
    for log in (*logs, *compacted):
        log.write(*log.entries())
    expect_all_kept()


@requirement("UPG-02")
@only_with(Capability.TRANSACTIONS, Capability.IDEMPOTENCE)
def test_groups_producers_and_transactions_outlast_an_upgrade(
    cluster: Cluster, wait: Waits
) -> None:
    log, repeated = cluster.plain_log(), cluster.plain_log()
    offsets = {0: log.write(*log.entries())[1].offset}
    (group := cluster.group(log.topic)).commit(offsets)
    producer = cluster.probe.init_producer().stamp
    batch = build_batch([log.ledger.records[0]._replace(offset=0)], producer=producer)
    wait.until(
        "an idempotent batch is written",
        lambda: cluster.probe.produce(repeated.name, batch),
        lambda answer: not answer.error,
    )
    transaction = cluster.transactional_writer()
    (undecided, *_) = log.write(*log.entries(), by=transaction)

    cluster.upgrades.upgrade()
    promise = f"the group still has its offsets, {offsets}"
    wait.for_promise("lost-committed-offset", promise, group.committed, offsets.__eq__)
    expect_repeat_known(cluster, repeated, batch)
    stable = log.last_stable_offset()
    expect_equal("wrong-offset-answer", "the last stable offset", stable, undecided.offset)
    transaction.commit()
    log.expect_ledger(isolation=Isolation.READ_COMMITTED)


@requirement("UPG-03")
@_TIERS
def test_uploads_resume_after_an_upgrade(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.fill_remote(2)
    outage = cluster.faults.fail(Operation.COPY, log.topic) if cluster.has(Control.GATE) else None
    log.write_segment()
    log.write(*log.entries())  # the older release leaves these in its active segment
    if outage:
        outage.wait_until_hit()
    cluster.upgrades.upgrade()
    if outage:
        outage.heal()
    last = log.write_segment()
    promise = "the newer release uploads the log to its end"
    wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(last.last_offset))
    log.wait_until_only_remote(last.last_offset)
    log.expect_ledger()


@requirement("UPG-03")
@only_with(Capability.COMPACTION)
@full_profile
def test_cleaning_resumes_after_an_upgrade(cluster: Cluster) -> None:
    log = _cleaned_log(cluster)
    older = [record for record in log.read() if record.key == b"changed later"]
    with cleaning_paused(log):
        log.write(put("changed later", "newer"))
        log.seal()
        cluster.upgrades.upgrade()
    expect_cleaned(log, older, "a value that the older release had left")
    _expect_table_kept(log)


def _older_objects(cluster: Cluster, *, age_ms: int = 0) -> tuple[Log, set[str]]:
    log = cluster.tiered_log()
    log.fill_remote(2, at_ms=cluster.now_ms() - age_ms)
    keys = set(log.topic.object_keys())
    cluster.wait.witness(f"the older release uploaded {len(keys)} objects", bool(keys))
    return log, keys


@requirement("UPG-04")
@_TIERS
@needs(Control.STORE, Capability.TIME_RETENTION)
def test_the_older_releases_objects_expire(cluster: Cluster, wait: Waits) -> None:
    log, older_keys = _older_objects(cluster, age_ms=2 * HOUR_MS)
    cluster.upgrades.upgrade()
    young = log.write_segment()
    log.wait_until_only_remote(young.last_offset)
    log.topic.alter({"retention.ms": HOUR_MS})
    promise = "the older release's segments expire"
    wait.for_promise("not-expired", promise, log.log_start, at_least(young.first_offset - 1))
    promise = "the older release's objects are deleted"
    left = older_keys.intersection
    wait.for_promise("orphan-object", promise, lambda: left(log.topic.object_keys()), nothing)
    log.expect_ledger(young.first_offset)


@requirement("UPG-04")
@_TIERS
@needs(Control.STORE)
@only_with(Capability.DELETE_RECORDS)
@full_profile
def test_the_older_releases_objects_are_trimmed(cluster: Cluster, wait: Waits) -> None:
    log, older_keys = _older_objects(cluster)
    cluster.upgrades.upgrade()
    young = log.write_segment()
    log.wait_until_only_remote(young.last_offset)
    log.trim(young.first_offset)
    promise = "the older release's objects are deleted"
    left = older_keys.intersection
    wait.for_promise("orphan-object", promise, lambda: left(log.topic.object_keys()), nothing)
    log.expect_ledger(young.first_offset)


@requirement("UPG-05")
@_TIERS
@needs(Control.STORE)
def test_a_deleted_topics_older_objects_are_removed(cluster: Cluster, wait: Waits) -> None:
    log, _ = _older_objects(cluster)
    cluster.upgrades.upgrade()
    log.wait_until_only_remote(log.write_segment().last_offset)  # so its metadata is loaded
    log.topic.delete()
    promise = "the deleted topic has no objects left"
    wait.for_promise("orphan-object", promise, log.topic.object_keys, nothing)


@requirement("UPG-06")
def test_an_upgrade_is_rolled_back(cluster: Cluster, wait: Waits) -> None:
    logs = _logs_of_each_kind(cluster)
    for switch in (cluster.upgrades.upgrade, cluster.upgrades.roll_back):
        switch()
        _expect_all_read(logs)
        for log in logs:
            fill_with_aborts(cluster, log)
        for tiered in logs[1:]:
            end = tiered.ledger.records[-1].offset - 1
            promise = f"offset {end} is uploaded after the change of release"
            wait.for_promise("stalled-upload", promise, tiered.last_tiered, at_least(end))
            tiered.wait_until_only_remote(end)
    _expect_all_read(logs)


@requirement("UPG-08")
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"segment.bytes": 100_000}, id="small-segments"),
        pytest.param(
            {"segment.index.bytes": 1024, "segment.ms": 1000, "cleanup.policy": "delete,delete"},
            id="odd-values",
            marks=pytest.mark.tiercheck_full_profile,
        ),
    ],
)
def test_a_topic_outlasts_stricter_rules_for_its_settings(
    cluster: Cluster, settings: dict[str, str | int]
) -> None:
    name = cluster.new_name()
    if not (answer := cluster.try_create_bare_topic(name, settings)).accepted:
        raise NotApplicable(f"the older release refuses these settings too: {answer}")
    (log,) = cluster.open_topic(name).logs
    written = log.write(*log.entries())
    named = ", ".join(settings)
    try:
        cluster.upgrades.upgrade()
    except PromiseBroken as error:
        cause = error.violations[0]  # with the settings named, a known issue excuses only its own
        raise broken(
            cause.kind, expected=cause.expected, observed=cause.observed, settings=named
        ) from error
    promise = f"a topic with {settings} is served after the upgrade"
    cluster.wait.for_promise(
        "unreadable-offset", promise, lambda: cluster.serving_error(name), nothing, settings=named
    )
    expect_records("a scan after the upgrade", log.read(0), written)
