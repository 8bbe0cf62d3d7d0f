"""REPL-09: a consumer reads from a follower (KIP-392)."""

import pytest

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Isolation,
    Log,
    NotApplicable,
    Record,
    delivered_records,
    error_name,
    expect_records,
    needs,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.aborts_across_segments import fill_with_aborts

_FOLLOWER = 2


def _read_from_the_follower(
    cluster: Cluster, log: Log, isolation: Isolation, follower: str
) -> list[Record]:
    nodes, records, end = cluster.nodes, list[Record](), log.ledger.records[-1].offset + 1
    position = log.ledger.first_offset

    def read_on() -> str:
        nonlocal position
        while position < end:
            reply = nodes.probe.fetch_in_rack(
                nodes.addresses[_FOLLOWER], log.name, position, isolation
            )
            if reply.error == ErrorCode.NOT_LEADER_OR_FOLLOWER:
                raise NotApplicable("the broker's followers answer no consumer")
            if not reply.batches:
                return f"{error_name(reply.error)} at offset {position}"
            records.extend(r for r in delivered_records(reply, isolation) if r.offset >= position)
            position = reply.batches[-1].header.last_offset + 1
        return ""

    promise = f"a follower serves the log up to offset {end}"
    cluster.wait.for_promise("stalled-read", promise, read_on, "".__eq__, follower=follower)
    return records


@requirement("REPL-09")
@three_nodes
@only_with(Capability.TIERING)
@needs(Control.COLD_READS)
@pytest.mark.parametrize("follower", ["from the start", "built from the store"])
def test_a_follower_serves_both_tiers(cluster: Cluster, follower: str) -> None:
    log = cluster.tiered_log(on=[1, _FOLLOWER] if follower == "from the start" else [1])
    log.wait_until_only_remote(fill_with_aborts(cluster, log))
    log.write(*log.entries())
    cluster.nodes.reassign(log.name, [1, _FOLLOWER])
    cluster.nodes.wait_until_in_sync(log.name, _FOLLOWER)
    for isolation in Isolation:
        read = f"a {isolation.name.lower()} read from the follower"
        found = _read_from_the_follower(cluster, log, isolation, follower)
        expect_records(read, found, log.ledger.visible(isolation, 0))
    cluster.nodes.confirm_leader(log.name, 1)
