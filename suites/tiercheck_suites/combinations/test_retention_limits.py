"""The limits of retention at the ends of their range, two at once, and under each policy."""

from collections.abc import Callable
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import pytest

from tiercheck.api import (
    COMPACTED,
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
    Waits,
    at_least,
    expect,
    expect_error,
    expect_present,
    expect_records,
    full_profile,
    let_expiry_run,
    let_tiering_run,
    live_records,
    needs,
    only_if_owed,
    only_with,
    requirement,
)
from tiercheck_suites.either_tier import let_retention_run

pytestmark = [
    only_if_owed("RET-14"),
    only_with(Capability.TIME_RETENTION, Capability.SIZE_RETENTION, Capability.SEGMENTS),
]

_AGES_HOURS = (6, 4, 2)
_ALL = len(_AGES_HOURS)
_IN_BOTH_TIERS: Settings = {**TIERED, **KEEP_LOCAL}
# Cut to 32 bits, the first would be negative and the second 1. The last overflows in any sum.
_LARGE = (2**31 + 1, 2**32 + 1, 2**63 - 1)


class _Limits(NamedTuple):
    """The size is worked out from the bytes that follow each segment and its filler."""

    age_ms: int
    size_bytes: Callable[[list[int]], int]
    expired_segments: int


def _age_past(segments: int) -> int:
    return (_AGES_HOURS[segments - 1] - 1) * HOUR_MS


_TABLE = {
    "an age of 0": _Limits(0, lambda _: -1, _ALL),
    "a size of 0": _Limits(-1, lambda _: 0, _ALL),
    "both at 2^31+1": _Limits(_LARGE[0], lambda _: _LARGE[0], 0),
    "both at 2^32+1": _Limits(_LARGE[1], lambda _: _LARGE[1], 0),
    "both at 2^63-1": _Limits(_LARGE[2], lambda _: _LARGE[2], 0),
    "the age asks for more": _Limits(_age_past(2), lambda rest: rest[0], 2),
    "the size asks for more": _Limits(_age_past(1), lambda rest: rest[1], 2),
    "both ask for the same": _Limits(_age_past(1), lambda rest: rest[0], 1),
    "only the age is exceeded": _Limits(_age_past(1), lambda _: _LARGE[1], 1),
    "only the size is exceeded": _Limits(_LARGE[1], lambda rest: rest[0], 1),
}


def _aged_log(cluster: Cluster, settings: Settings) -> tuple[Log, list[int]]:
    """Gives the offset at which each of its segments begins, and that of the last filler."""
    log, now_ms = cluster.create_topic(settings).logs[0], cluster.now_ms()
    segments = [log.write_segment(log.entries(at_ms=now_ms - h * HOUR_MS)) for h in _AGES_HOURS]
    return log, [*(each.first_offset for each in segments), segments[-1].filler.offset]


def _expect_each_row_kept(
    cluster: Cluster,
    settings: Settings,
    limit: str,
    place: Callable[[Log, int], None],
    let_it_run: Callable[[], None],
) -> None:
    """`limit` is the settings' common prefix. `place` waits until an offset is where it belongs."""
    is_local = limit == "local.retention"
    start_of = Log.local_start if is_local else Log.log_start
    late, early = ("not-evicted", "evicted") if is_local else ("not-expired", "removed")
    logs = {name: _aged_log(cluster, settings) for name in _TABLE}
    for name, (log, starts) in logs.items():
        place(log, starts[-1] - 1)
        sizes = {batch.header.base_offset: len(batch.data) for batch in log.batches()}
        rest = [sum(size for at, size in sizes.items() if at >= start) for start in starts[1:]]
        row = _TABLE[name]
        log.topic.alter({f"{limit}.ms": row.age_ms, f"{limit}.bytes": row.size_bytes(rest)})
    for name, (log, starts) in logs.items():
        start = starts[_TABLE[name].expired_segments]
        promise = f"with {name}, {limit} moves the start to {start}"
        cluster.wait.for_promise(
            late, promise, partial(start_of, log), at_least(start), limits=name
        )
    let_it_run()
    for name, (log, starts) in logs.items():
        if (expired := _TABLE[name].expired_segments) < _ALL:  # or else the last filler may go too
            found, expected = start_of(log), f"the start to stay at {starts[expired]} with {name}"
            expect(found == starts[expired], f"{early}-too-early", expected, found, limits=name)
        if is_local or expired < _ALL:
            start = 0 if is_local else starts[expired]
            written = [record for record in log.ledger.records if record.offset >= start]
            expect_records(f"a scan with {name}", log.read(start), written)


@requirement("LOG-15")
@full_profile
def test_any_pair_of_limits_holds_on_a_plain_topic(cluster: Cluster) -> None:
    _expect_each_row_kept(
        cluster,
        PLAIN,
        "retention",
        lambda log, offset: None,
        lambda: let_retention_run(cluster, {"retention.ms": HOUR_MS}),
    )


@requirement("RET-02")
@needs(Capability.TIERING, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize("held", ["in-both-tiers", "only-remotely"])
def test_any_pair_of_limits_holds_on_a_tiered_topic(cluster: Cluster, held: str) -> None:
    def place(log: Log, offset: int) -> None:
        if held == "only-remotely":
            log.evict(offset)
            log.topic.alter(KEEP_LOCAL)  # a local limit may not exceed a total of 0
        else:
            log.wait_until_uploaded(offset)

    _expect_each_row_kept(
        cluster, _IN_BOTH_TIERS, "retention", place, lambda: let_expiry_run(cluster)
    )


@requirement("RET-01")
@needs(Capability.TIERING, Capability.LOCAL_START, Control.UPLOADS)
@full_profile
def test_any_pair_of_local_limits_holds(cluster: Cluster) -> None:
    _expect_each_row_kept(
        cluster,
        _IN_BOTH_TIERS,
        "local.retention",
        Log.wait_until_uploaded,
        lambda: let_tiering_run(cluster),
    )


@requirement("CFG-03")
@needs(Capability.TIERING)
@full_profile
def test_exactly_the_local_limits_within_the_total_are_taken(cluster: Cluster, wait: Waits) -> None:
    """One unit goes through every pair of values, while the other is limited or is not."""
    topic, limit = cluster.create_topic(_IN_BOTH_TIERS), 10 * HOUR_MS
    for (unit, other), other_total, total, local in product(
        permutations(("ms", "bytes")), (-1, limit), (-1, 0, limit), (-2, -1, 0, limit, limit + 1)
    ):
        change = {f"retention.{unit}": total, f"local.retention.{unit}": local}
        change |= {f"retention.{other}": other_total, f"local.retention.{other}": -2}
        is_within = total == -1 or local == -2 or 0 <= local <= total
        expected = ErrorCode.NONE if is_within else ErrorCode.INVALID_CONFIG
        expect_error(f"altering a topic to {change}", topic.try_alter(change).error, expected)
    wait.witness("every pair of a total and a local limit was tried")


@requirement("CMP-12")
@needs(Capability.TIERING, Capability.TIERED_COMPACTION, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize("first_policy", ["compact", "delete"])
def test_a_tiered_topic_expires_by_its_present_policy(
    cluster: Cluster, wait: Waits, first_policy: str
) -> None:
    """Each limit is tried on remote segments and on those in both tiers."""
    limits = ({"retention.ms": HOUR_MS}, {"retention.bytes": 1})
    settings = {**COMPACTED, **_IN_BOTH_TIERS, "cleanup.policy": first_policy}
    logs = []
    for limit in limits:
        for place in (Log.wait_until_uploaded, Log.evict):
            log, starts = _aged_log(cluster, settings)
            place(log, starts[-1] - 1)
            log.topic.alter({"cleanup.policy": "compact"})
            log.topic.alter(limit)
            logs.append((log, starts[-1]))
    let_expiry_run(cluster)
    for log, _ in logs:
        read = "a scan of a topic that is past retention under compact alone"
        expect_present(read, log.read(), live_records(log), kind="removed-too-early")
        log.topic.alter({"cleanup.policy": "compact,delete"})
    for log, last_filler in logs:
        promise = "retention moves log start under compact,delete"
        wait.for_promise("not-expired", promise, log.log_start, at_least(last_filler))
