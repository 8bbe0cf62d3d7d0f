"""A transaction ends in each of its partitions, whichever of them is away at the time."""

from tiercheck.api import (
    Capability,
    Cluster,
    Isolation,
    Waits,
    at_least,
    disruptive,
    expect_records,
    needs,
    requirement,
    three_nodes,
)


@requirement("LOG-19")
@three_nodes
@disruptive
@needs(Capability.TRANSACTIONS)
def test_a_commit_reaches_a_partition_that_had_no_leader(cluster: Cluster, wait: Waits) -> None:
    (log,) = cluster.create_topic({}, on=[1]).logs
    transaction = cluster.transactional_writer()
    written = log.write(*log.entries(), by=transaction)
    cluster.nodes.stop(1)
    wait.witness("the partition has no leader", cluster.nodes.placement(log.name).leader < 0)
    with transaction.committing():
        cluster.nodes.bring_back(1)
    cluster.nodes.wait_until_on(log.name, [1])
    wait.for_promise(
        "frozen-last-stable-offset",
        "the last stable offset passes a transaction that was committed without a leader",
        log.last_stable_offset,
        at_least(written[-1].offset + 1),
        marker_skipped=True,
    )
    read = log.read(isolation=Isolation.READ_COMMITTED)
    expect_records("a read_committed scan", read, written)
