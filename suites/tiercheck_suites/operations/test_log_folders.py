"""DIR: a broker with two log folders."""

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    Operation,
    Waits,
    at_least,
    cleaning_paused,
    expect,
    expect_cleaned,
    expect_equal,
    expect_table,
    fold,
    let_expiry_run,
    needs,
    only_with,
    own_cluster,
    put,
    requirement,
)
from tiercheck_suites.aborts_across_segments import fill_with_aborts

pytestmark = [needs(Control.LOG_FOLDERS), pytest.mark.tiercheck_full_profile]

_TIERS = needs(Capability.TIERING, Capability.LOCAL_START, Control.UPLOADS)
_SLOW_CLEANING = {"log.cleaner.io.max.bytes.per.second": 4096}


def _move_to_the_other(cluster: Cluster, log: Log) -> None:
    folders = cluster.log_folders
    folders.move(log, 0 if folders.folder_of(log) else 1)


def _expect_uploaded_and_evicted(log: Log, offset: int, after: str) -> None:
    promise = f"offset {offset} is uploaded after {after}"
    log.wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(offset), after=after)
    promise = f"offset {offset} is evicted after {after}"
    log.wait.for_promise("not-evicted", promise, log.local_start, at_least(offset + 1), after=after)


@requirement("DIR-01")
@_TIERS
@needs(Control.RESTART)
@own_cluster({})
def test_a_moved_replica_keeps_its_log(cluster: Cluster) -> None:
    logs = [cluster.plain_log(), cluster.tiered_log()]
    last = [fill_with_aborts(cluster, log) for log in logs]
    logs[1].wait_until_only_remote(last[1])
    for log in logs:
        log.write(*log.entries())
        _move_to_the_other(cluster, log)
        log.write(*log.entries())

    def expect_all_read() -> None:
        for log in logs:
            expect_equal("wrong-log-start", "log start", log.log_start(), 0)
            for isolation in Isolation:
                log.expect_ledger(isolation=isolation)

    expect_all_read()
    refusal = cluster.try_restart()
    expect(not refusal, "failed-recovery", "the broker to start after the moves", refusal)
    expect_all_read()


@requirement("DIR-02")
@_TIERS
@needs(Control.GATE)
@own_cluster({})
def test_tiering_outlasts_a_move_during_an_upload(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    upload = cluster.faults.hold(Operation.COPY, log.topic)
    held = log.write_segment()
    upload.wait_until_hit()
    first = log.last_tiered() + 1
    _move_to_the_other(cluster, log)
    upload.heal()
    _expect_uploaded_and_evicted(log, held.last_offset, "a move during its upload")
    log.wait.for_promise(
        "incomplete-upload",
        f"offset {first}, which was being uploaded, can be read from the store",
        lambda: cluster.probe.fetch({log.name: first})[log.name].batches,
        bool,
        within_s=2 * log.wait.deadlines.prompt_s,
        after="a move between log folders",
    )
    _expect_uploaded_and_evicted(log, log.write_segment().last_offset, "a move")
    log.expect_ledger()


@requirement("DIR-02")
@_TIERS
@own_cluster({})
def test_what_was_uploaded_before_a_move_is_evicted(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    log.wait_until_uploaded(last := log.fill(2)[-1].last_offset)
    _move_to_the_other(cluster, log)
    log.topic.alter({"local.retention.bytes": 1})
    _expect_uploaded_and_evicted(log, last, "a move of an idle log")
    log.expect_ledger()


@requirement("DIR-02")
@only_with(Capability.COMPACTION)
@own_cluster({})
def test_cleaning_outlasts_a_move_during_a_pass(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    with cleaning_paused(log):
        older = []
        for number in range(6):
            older += log.write(put(f"key-{number}", "older"), put(f"key-{number}", "newer"))[:1]
            log.seal(key=f"filler-{number}")
        cluster.set_broker_defaults(_SLOW_CLEANING)
    left = wait.until("a pass has begun", lambda: log.still_holds(older), lambda o: len(o) < 6)
    _move_to_the_other(cluster, log)
    wait.witness(f"{len(left)} superseded records were left as the move began", bool(left))
    cluster.set_broker_defaults(dict.fromkeys(_SLOW_CLEANING))
    older += log.write(put("later", "older"), put("later", "newer"))[:1]
    log.seal()
    expect_cleaned(log, older, "a value in a log that was moved")
    expect_table("a scan", fold(log.read()), fold(log.ledger.records))


@requirement("DIR-03")
@_TIERS
@needs(Control.RESTART, Control.STORE, Capability.DELETE_RECORDS)
@own_cluster({})
@pytest.mark.parametrize("failure", ["lost", "full"])
def test_a_failed_folder_costs_only_its_own_partitions(
    cluster: Cluster, wait: Waits, failure: str
) -> None:
    folders, struck, spared = cluster.log_folders, cluster.tiered_log(), cluster.tiered_log()
    struck.fill_remote(2)
    spared.fill_remote(1)
    struck.write(*struck.entries())
    folders.leave_only(struck)
    objects = set(struck.topic.object_keys())
    with folders.lost() if failure == "lost" else folders.full():
        # This moves log start, which the broker has to write down. No record is owed below it.
        wait.until(
            f"the broker has met the {failure} folder",
            lambda: cluster.probe.delete_records(struck.name, 1).error,
        )
        last = spared.write_segment().last_offset
        _expect_uploaded_and_evicted(spared, last, f"another folder was {failure}")
        spared.expect_ledger()
        let_expiry_run(cluster)
        gone = sorted(objects - set(struck.topic.object_keys()))
        expect_equal("lost-write", "the objects that went with the folder", gone, [])
    cluster.restart()
    struck.expect_ledger(1)
    _expect_uploaded_and_evicted(struck, struck.write_segment().last_offset, "the folder's repair")
