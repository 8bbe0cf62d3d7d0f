"""SHARE: share groups on remote and on compacted data."""

from operator import attrgetter

import pytest

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Isolation,
    Operation,
    Record,
    expect_present,
    expect_records,
    expect_subsequence,
    full_profile,
    live_records,
    needs,
    put,
    requirement,
    tombstone,
)
from tiercheck_suites.aborts_across_segments import fill_with_aborts

_LONGER_THAN_A_FETCH_WAITS_MS = 800


def _in_order(records: list[Record]) -> list[Record]:
    """A share group may be handed a record twice, and in any order."""
    return sorted(set(records), key=attrgetter("offset"))


@requirement("SHARE-01")
@needs(Capability.TIERING, Control.COLD_READS)
@full_profile
@pytest.mark.parametrize("isolation", list(Isolation), ids=lambda each: each.name.lower())
def test_a_share_group_reads_both_tiers(cluster: Cluster, isolation: Isolation) -> None:
    log = cluster.tiered_log()
    group = cluster.share_group(log, isolation)
    log.wait_until_only_remote(fill_with_aborts(cluster, log))
    log.write(*log.entries())
    group.read(owed := log.ledger.visible(isolation, 0))
    expect_records("a share group's read", _in_order(group.received), owed)


@requirement("SHARE-01")
@needs(Capability.TIERING, Control.COLD_READS, Control.GATE)
@full_profile
def test_a_share_group_reads_from_a_slow_store(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    group = cluster.share_group(log)
    log.fill_remote(1)
    slowness = cluster.faults.delay(
        Operation.READ_SEGMENT, log.topic, _LONGER_THAN_A_FETCH_WAITS_MS
    )
    group.read(log.ledger.records)
    slowness.wait_until_hit()
    expect_records("a share group's read", _in_order(group.received), log.ledger.records)


@requirement("SHARE-02")
@needs(Capability.COMPACTION)
@full_profile
def test_a_share_group_passes_the_gaps_of_compaction(cluster: Cluster) -> None:
    """The gaps are at the start, within a batch, at a batch's end, and of whole segments."""
    log = cluster.compacted_log()
    group = cluster.share_group(log)
    log.write(put("first", "older"))
    log.write(
        put("kept", "value"), put("within", "older"), put("also", "value"), put("end", "older")
    )
    log.seal()
    log.write(put("deleted", "value"))
    log.seal()
    log.write(*(put(key, "newer") for key in ("first", "within", "end")), tombstone("deleted"))
    log.run_cleaner()
    log.write(put("last", "value"))
    group.read(owed := live_records(log))
    expect_subsequence("a share group's read", _in_order(group.received), log.ledger.records)
    expect_present("a share group's read", group.received, owed)


@requirement("SHARE-02")
@needs(Capability.TIERING, Capability.DELETE_RECORDS, Control.COLD_READS)
@full_profile
def test_a_share_group_goes_on_after_a_trim_into_the_store(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    group = cluster.share_group(log)
    group.read(early := log.write(*log.entries()))
    group.leave()
    start = log.fill_remote(2)[-1].records[1].offset
    log.trim(start)
    group.read(later := log.ledger.visible(Isolation.READ_UNCOMMITTED, start))
    expect_records("a share group's read", _in_order(group.received), [*early, *later])
