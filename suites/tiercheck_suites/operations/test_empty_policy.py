"""CMP-21: a topic whose cleanup.policy is empty keeps every record."""

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    PLAIN,
    RESUME_CLEANING,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    NotApplicable,
    Settings,
    Waits,
    at_least,
    expect,
    full_profile,
    let_cleaner_run,
    let_expiry_run,
    needs,
    put,
    requirement,
)
from tiercheck_suites.either_tier import let_retention_run

_LIMITS: dict[str, Settings] = {"age": {"retention.ms": HOUR_MS}, "size": {"retention.bytes": 1}}


def _log_without_a_policy(cluster: Cluster, settings: Settings) -> Log:
    name = cluster.new_name()
    answer = cluster.try_create_topic({**settings, "cleanup.policy": ""}, name=name)
    if not answer.accepted:
        raise NotApplicable(f"the broker takes no empty cleanup.policy: {answer}")
    return cluster.open_topic(name).logs[0]


def _expect_all_kept(log: Log, **fields: bool) -> None:
    start, first = log.log_start(), log.ledger.first_offset
    expected = f"log start to stay at {first} under an empty cleanup.policy"
    expect(start <= first, "removed-too-early", expected, start, **fields)
    log.expect_ledger()


@requirement("CMP-21")
@needs(Capability.TIME_RETENTION, Capability.COMPACTION)
@full_profile
def test_an_empty_policy_neither_deletes_nor_compacts(cluster: Cluster) -> None:
    settings = {**PLAIN, **RESUME_CLEANING, **_LIMITS["age"], **_LIMITS["size"]}
    log, old_ms = _log_without_a_policy(cluster, settings), cluster.now_ms() - 2 * HOUR_MS
    for value in ("older", "newer"):
        log.write_segment([put("key", value, at_ms=old_ms)])
    let_retention_run(cluster, _LIMITS["age"])
    let_cleaner_run(cluster)
    _expect_all_kept(log, is_tiered=False)


@requirement("CMP-21")
@needs(Capability.TIERING, Capability.LOCAL_START, Control.UPLOADS)
@full_profile
def test_an_empty_policy_leaves_local_retention_in_force(cluster: Cluster, wait: Waits) -> None:
    log = _log_without_a_policy(cluster, TIERED)
    last = log.fill(2)[-1]
    log.wait_until_uploaded(last.last_offset)
    promise = f"local retention evicts the uploaded offsets up to {last.last_offset}"
    wait.for_promise("not-evicted", promise, log.local_start, at_least(last.last_offset + 1))
    log.expect_ledger()


@requirement("CMP-21")
@needs(Capability.TIERING, Capability.TIME_RETENTION, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize("limit", _LIMITS)
def test_an_empty_policy_keeps_remote_segments(cluster: Cluster, limit: str) -> None:
    log = _log_without_a_policy(cluster, {**TIERED, **KEEP_LOCAL})
    last = log.fill(2, at_ms=cluster.now_ms() - 2 * HOUR_MS)[-1]
    log.wait_until_uploaded(last.last_offset)
    log.topic.alter(_LIMITS[limit])
    let_expiry_run(cluster)
    _expect_all_kept(log, is_tiered=True)
