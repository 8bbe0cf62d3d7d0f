"""What an operator did under one leader still holds under the next."""

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Waits,
    attributed_to,
    expect_equal,
    let_tiering_run,
    needs,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.either_tier import trim_to
from tiercheck_suites.replication.arrangements import expect_ledger_from


@requirement("REPL-01")
@three_nodes
@only_with(Capability.DELETE_RECORDS)
@pytest.mark.parametrize(
    "kind", ["plain", pytest.param("tiered", marks=only_with(Capability.TIERING))]
)
def test_an_added_replica_begins_inside_a_trimmed_batch(
    cluster: Cluster, wait: Waits, kind: str
) -> None:
    """The first batch that it is sent begins below the offset that it has asked for."""
    log = cluster.tiered_log(KEEP_LOCAL, on=[1]) if kind == "tiered" else cluster.plain_log(on=[1])
    log.write(*log.entries())
    records = log.write(*log.entries(12 if kind == "plain" else 3))
    log.write(*log.entries())
    trim_to(log, start := records[1].offset)

    cluster.nodes.begin_reassignment(log.name, [1, 2])
    wait.for_promise(
        "replica-not-in-sync",
        "a replica that is added after DeleteRecords into a batch joins the ISR",
        lambda: cluster.nodes.placement(log.name),
        lambda now: 2 in now.in_sync,
    )
    cluster.nodes.wait_until_on(log.name, [1, 2])
    log.write(*log.entries())  # so that it has had a further reply, with the leader's log start
    cluster.nodes.elect(log.name, 2)
    log.write(*log.entries())
    with attributed_to("LOG-16"):
        expect_equal("wrong-log-start", "the new leader's log start", log.log_start(), start)
    log.expect_ledger(start)
    cluster.nodes.confirm_leader(log.name, 2)


@requirement("CFG-05")
@three_nodes
@needs(Capability.TIERING, Capability.COPY_DISABLE, Control.STORE)
def test_a_new_leader_uploads_nothing_while_copies_are_disabled(cluster: Cluster) -> None:
    log = cluster.tiered_log(on=[1, 2])
    (uploaded,) = log.fill_remote(1)
    log.topic.alter({"remote.log.copy.disable": True, **KEEP_LOCAL})
    let_tiering_run(cluster, on=[1])  # the change is acknowledged before it is applied
    log.fill(1)
    cluster.nodes.elect(log.name, 2)
    log.fill(1)
    let_tiering_run(cluster, on=[2])
    what = "the last offset in the store"
    expect_equal("unexpected-upload", what, log.last_stored(), uploaded.last_offset)
    expect_ledger_from(cluster, log, 2)
