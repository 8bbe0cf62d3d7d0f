"""ISO-06 and ISO-07: a quota holds over many partitions, and for transfers that are far larger."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    Settings,
    Waits,
    at_least,
    expect,
    full_profile,
    needs,
    own_cluster,
    requirement,
)

# A quota is the whole broker's, and remembers what earlier checks have moved.
pytestmark = [needs(Capability.TIERING, Control.BROKER_SETTINGS), own_cluster({})]

_COPY_QUOTA = "remote.log.manager.copy.max.bytes.per.second"
_FETCH_QUOTA = "remote.log.manager.fetch.max.bytes.per.second"
_UNLIMITED = 2**63 - 1
_SEGMENT_BYTES = 100_000  # and so the size of each batch, upload and read
_SEGMENTS = 3  # that are sealed in each partition
_WINDOW_S = 11  # over which Kafka averages, so that much of the quota may go at once
_MARGIN = 1.25
_MIB = 1024 * 1024


class Load(NamedTuple):
    """More than a quota allows, and how long it takes to see whether that holds."""

    name: str
    partitions: int
    bytes_per_second: int
    watched_s: float


_MANY = Load("many partitions", 20, _SEGMENT_BYTES // 4, 8)
_OVERSIZED = Load("oversized transfers", 1, _SEGMENT_BYTES // 100, _WINDOW_S + 4)


def _filled_logs(cluster: Cluster, settings: Settings, load: Load) -> list[Log]:
    topic = cluster.create_topic(settings, partitions=load.partitions, segment_bytes=_SEGMENT_BYTES)
    for log in topic.logs:
        for _ in range(_SEGMENTS + 1):
            log.seal()
    return topic.logs


def _expect_within_quota(
    cluster: Cluster, quota: str, load: Load, started_s: float, moved: Callable[[], int]
) -> None:
    """`moved` counts the segments so far. In the end the quota is lifted, and all must follow."""
    wait = cluster.wait
    wait.until("the first transfer is done", moved)
    until_s = wait.clock.monotonic_s() + load.watched_s

    def has_held_long_enough() -> bool:
        moved_bytes = moved() * _SEGMENT_BYTES
        elapsed_s = wait.clock.monotonic_s() - started_s
        allowed_bytes = _MARGIN * load.bytes_per_second * (elapsed_s + _WINDOW_S) + _SEGMENT_BYTES
        limit = f"{quota}={load.bytes_per_second}"
        expected = f"at most {allowed_bytes:.0f} bytes in {elapsed_s:.1f} s under {limit}"
        expect(
            moved_bytes <= allowed_bytes, "quota-exceeded", expected, moved_bytes, load=load.name
        )
        return wait.clock.monotonic_s() >= until_s

    condition = f"the quota has held for {load.watched_s:g} s under {load.name}"
    wait.until(condition, has_held_long_enough, within_s=2 * load.watched_s)
    cluster.set_broker_defaults({quota: _UNLIMITED})
    wait.until("the rest follows without the quota", moved, at_least(load.partitions * _SEGMENTS))


@requirement("ISO-06")
@needs(Control.FINISHED_UPLOADS)
@full_profile
@pytest.mark.parametrize("load", [_MANY, _OVERSIZED], ids=["many-partitions", "oversized"])
def test_uploads_share_one_quota(cluster: Cluster, wait: Waits, load: Load) -> None:
    cluster.set_broker_defaults({_COPY_QUOTA: load.bytes_per_second})
    started_s = wait.clock.monotonic_s()
    logs = _filled_logs(cluster, {**TIERED, **KEEP_LOCAL}, load)

    def uploaded() -> int:
        tiered = {log: log.last_tiered() for log in logs}
        return sum(r.offset <= last for log, last in tiered.items() for r in log.ledger.records)

    _expect_within_quota(cluster, _COPY_QUOTA, load, started_s, uploaded)


@requirement("ISO-07")
@full_profile
def test_the_partitions_of_a_fetch_share_one_quota(cluster: Cluster, wait: Waits) -> None:
    logs = _filled_logs(cluster, TIERED, _MANY)
    cluster.set_broker_defaults({_FETCH_QUOTA: _MANY.bytes_per_second})
    started_s = wait.clock.monotonic_s()
    for log in logs:
        log.wait_until_only_remote(log.ledger.records[_SEGMENTS - 1].offset)
    if cluster.has(Capability.LOCAL_START):  # whose proof reads nothing from the store
        started_s = wait.clock.monotonic_s()
    unread = {
        log.name: [record.offset for record in log.ledger.records[:_SEGMENTS]] for log in logs
    }

    def fetched() -> int:
        if positions := {name: offsets[0] for name, offsets in unread.items() if offsets}:
            replies = cluster.probe.fetch(positions, partition_max_bytes=_MIB, max_bytes=50 * _MIB)
            for name, reply in replies.items():
                last = max((batch.header.last_offset for batch in reply.batches), default=-1)
                unread[name] = [offset for offset in unread[name] if offset > last]
        return sum(_SEGMENTS - len(offsets) for offsets in unread.values())

    _expect_within_quota(cluster, _FETCH_QUOTA, _MANY, started_s, fetched)
