"""CFG: which settings are refused, and what switching tiering on and off does."""

import pytest

from tiercheck.api import (
    DAY_MS,
    HOUR_MS,
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Log,
    Settings,
    Topic,
    Waits,
    at_least,
    attributed_to,
    disruptive,
    exactly,
    expect_equal,
    expect_error,
    let_tiering_run,
    needs,
    nothing,
    own_cluster,
    refuse_tiered_compaction,
    requirement,
)

_ENABLE: Settings = {"remote.storage.enable": True, "local.retention.bytes": 1}
_DISABLE_COPY: Settings = {"remote.log.copy.disable": True, **KEEP_LOCAL}
_DISABLE_AND_DELETE: Settings = {
    "remote.storage.enable": False,
    "remote.log.delete.on.disable": True,
}


def _expect_refused_on_create(cluster: Cluster, settings: Settings, change: Settings) -> None:
    error = cluster.try_create_topic({**settings, **change}).error
    expect_error(f"a new topic with {dict(change)}", error, ErrorCode.INVALID_CONFIG)


def _expect_refused_on_alter(topic: Topic, wait: Waits, change: Settings) -> None:
    before = topic.settings()
    error = topic.try_alter(change).error
    expect_error(f"altering a topic to {dict(change)}", error, ErrorCode.INVALID_CONFIG)
    # Changes apply in order, so once this one shows, a refused one that took effect would too.
    topic.alter({"segment.ms": int(before["segment.ms"] or 0) + 1})
    wait.witness("the broker went on to accept a valid change")
    after = topic.settings()
    for key in change:
        expect_equal("refused-but-applied", key, after.get(key), before.get(key))


def _promise_eviction(log: Log, wait: Waits, offset: int) -> None:
    promise = f"offset {offset} is uploaded and evicted"
    wait.for_promise("stalled-upload", promise, log.local_start, at_least(offset + 1))


@requirement("CFG-01")
@needs(Capability.TIERING, Control.UPLOADS)
def test_a_topic_is_not_tiered_by_default(cluster: Cluster) -> None:
    log = cluster.plain_log({"local.retention.bytes": 1})
    log.fill(2)
    let_tiering_run(cluster)
    expect_equal("unexpected-upload", "last tiered", log.last_tiered(), -1)
    if cluster.has(Control.STORE):
        expect_equal("unexpected-upload", "the topic's objects", log.topic.object_keys(), [])
    log.expect_ledger()


@requirement("CFG-01")
@own_cluster({"remote.log.storage.system.enable": False})
def test_a_broker_without_tiering_refuses_tiered_topics(cluster: Cluster, wait: Waits) -> None:
    _expect_refused_on_create(cluster, PLAIN, _ENABLE)
    _expect_refused_on_alter(cluster.create_topic(PLAIN), wait, _ENABLE)


@requirement("CFG-02")
@needs(Capability.TIERING, Capability.COMPACTION)
@disruptive
def test_tiering_with_compaction_is_refused(cluster: Cluster, wait: Waits) -> None:
    refuse_tiered_compaction(cluster)
    for policy in ("compact", "compact,delete"):
        compacted = {"cleanup.policy": policy}
        _expect_refused_on_create(cluster, TIERED, compacted)
        _expect_refused_on_alter(cluster.create_topic(TIERED), wait, compacted)
        _expect_refused_on_alter(cluster.create_topic({**PLAIN, **compacted}), wait, _ENABLE)


@requirement("CFG-03")
@needs(Capability.TIERING)
@pytest.mark.parametrize("unit", ["ms", "bytes"])
def test_a_local_limit_above_the_total_is_refused(cluster: Cluster, wait: Waits, unit: str) -> None:
    total, local, limit = f"retention.{unit}", f"local.retention.{unit}", 10_000_000
    valid = {**TIERED, total: limit, local: limit}
    topic = cluster.create_topic(valid)
    for change in ({local: -1}, {local: limit + 1}, {total: limit - 1}):
        _expect_refused_on_create(cluster, valid, change)
        _expect_refused_on_alter(topic, wait, change)


@requirement("CFG-04")
@needs(Capability.TIERING, Capability.DELETE_RECORDS)
def test_enabling_tiering_uploads_the_backlog(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    _, second, last = log.fill(3)
    start = second.records[4].offset
    log.trim(start)
    let_tiering_run(cluster)
    wait.witness("nothing was uploaded before the switch", log.last_tiered() == -1)
    log.topic.alter(_ENABLE)
    _promise_eviction(log, wait, last.last_offset)
    expect_equal("wrong-log-start", "log start", log.log_start(), start)
    log.expect_ledger(start)


@requirement("CFG-05")
@needs(Capability.TIERING, Capability.COPY_DISABLE, Capability.LAST_TIERED)
def test_disabling_copies_leaves_remote_data_in_service(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    (young,) = log.fill_remote(1)
    log.topic.alter(_DISABLE_COPY)
    let_tiering_run(cluster)  # the change is acknowledged before it is applied
    log.fill(2)
    let_tiering_run(cluster)
    expect_equal("unexpected-upload", "last tiered", log.last_tiered(), young.last_offset)
    log.expect_ledger()

    log.topic.alter({"retention.ms": HOUR_MS})
    promise = f"total retention moves log start to {young.first_offset}"
    wait.for_promise("not-expired", promise, log.log_start, at_least(young.first_offset))
    log.expect_ledger(young.first_offset)


@requirement("CFG-05")
@needs(Capability.TIERING, Capability.COPY_DISABLE)
def test_disabling_copies_needs_equal_limits(cluster: Cluster, wait: Waits) -> None:
    topic = cluster.create_topic({**TIERED, **KEEP_LOCAL, "retention.ms": DAY_MS})
    for lower in ({"local.retention.bytes": 1}, {"local.retention.ms": HOUR_MS}):
        _expect_refused_on_alter(topic, wait, {**_DISABLE_COPY, **lower})
    error = topic.try_alter({**_DISABLE_COPY, "local.retention.ms": DAY_MS}).error
    expect_error("disabling copies with equal limits", error, ErrorCode.NONE)


@requirement("CFG-06")
@needs(Capability.TIERING)
def test_turning_tiering_off_needs_the_delete_flag(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    for off in (False, None):  # removing the override turns it off too
        _expect_refused_on_alter(log.topic, wait, {"remote.storage.enable": off})
    log.expect_ledger()


def _disable_and_delete(cluster: Cluster, log: Log) -> int:
    """Returns the first local offset, which must become log start."""
    log.fill(2)
    local_start = log.write(*log.entries())[0].offset
    log.wait_until_only_remote(local_start - 1)
    wait, has_store = cluster.wait, cluster.has(Control.STORE)
    if has_store:
        wait.witness("the topic has objects", bool(log.topic.object_keys()))
    log.topic.alter(_DISABLE_AND_DELETE)
    promise = f"log start rises to the former local start, {local_start}"
    wait.for_promise("wrong-log-start", promise, log.log_start, exactly(local_start))
    if has_store:
        promise = "the topic has no objects left"
        wait.for_promise("orphan-object", promise, lambda: len(log.topic.object_keys()), nothing)
    return local_start


@requirement("CFG-07")
@needs(Capability.TIERING, Capability.COPY_DISABLE)
def test_turning_tiering_off_deletes_the_remote_data(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.expect_ledger(_disable_and_delete(cluster, log))


@requirement("CFG-07")
@needs(Capability.TIERING, Capability.COPY_DISABLE)
def test_turning_tiering_off_keeps_what_is_in_both_tiers(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    log.wait_until_uploaded(log.fill(2)[-1].last_offset)
    wait.witness("it is still local", log.local_start() == 0)
    log.topic.alter(_DISABLE_AND_DELETE)
    if cluster.has(Control.STORE):
        wait.until("the switch has had its effect on the store", log.topic.object_keys, nothing)
    let_tiering_run(cluster)
    expect_equal("wrong-log-start", "log start", log.log_start(), 0)
    log.expect_ledger()


@requirement("CFG-08")
@needs(Capability.TIERING, Capability.COPY_DISABLE)
@pytest.mark.parametrize("disabled", ["copies", "tiering"])
def test_uploads_resume_without_a_hole(cluster: Cluster, wait: Waits, disabled: str) -> None:
    log = cluster.tiered_log()
    if disabled == "tiering":
        with attributed_to("CFG-07"):
            start = _disable_and_delete(cluster, log)
        log.fill(1)
    else:
        start = log.fill_remote(2)[0].first_offset
        log.topic.alter(_DISABLE_COPY)
        let_tiering_run(cluster)
        (waiting,) = log.fill(1)
        let_tiering_run(cluster)
        wait.witness("a segment waited meanwhile", log.last_tiered() < waiting.first_offset)
    log.topic.alter({**_ENABLE, "remote.log.copy.disable": False})
    _promise_eviction(log, wait, log.write_segment().last_offset)
    expect_equal("wrong-log-start", "log start", log.log_start(), start)
    log.expect_ledger(start)
