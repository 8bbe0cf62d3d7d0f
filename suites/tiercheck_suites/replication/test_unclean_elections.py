"""REPL: after an unclean election the store holds a history that the new leader never had."""

from collections.abc import Callable

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Log,
    NodeAction,
    NotApplicable,
    disruptive,
    expect,
    expect_records,
    let_tiering_run,
    needs,
    only_if_owed,
    ranges,
    requirement,
    three_nodes,
)
from tiercheck_suites.designs import follows_kip_405
from tiercheck_suites.replication.arrangements import expect_ledger_from

pytestmark = needs(Capability.TIERING, Control.CUT_OFF_NODE)

_ABANDONED_SEGMENTS = 3


def _abandon_what_node_1_tiers_next(
    cluster: Cluster, logs: list[Log], unnoticed: Callable[[], object] = lambda: None
) -> None:
    """`unnoticed` runs before node 2 is missed. Afterwards node 2 leads, and node 1 is away."""
    nodes = cluster.nodes
    for log in logs:
        nodes.wait_until_in_sync(log.name, 2)
    common = [len(log.ledger.records) for log in logs]
    nodes.disturb(NodeAction.CUT_OFF, 2)
    unnoticed()
    nodes.wait_until_out(2)
    for log in logs:
        log.fill_remote(_ABANDONED_SEGMENTS)
    nodes.cut_off(1)
    nodes.bring_back(2)
    let_tiering_run(cluster, on=[2])  # so it has heard of those uploads
    for log, records in zip(logs, common, strict=True):
        nodes.elect_uncleanly(log.name, 2)
        if not follows_kip_405(cluster) and log.log_end() > log.ledger.records[records].offset:
            raise NotApplicable("the new leader took its predecessor's history from the store")
        del log.ledger.records[records:]  # an unclean election may lose them


@requirement("REPL-02")
@only_if_owed("REPL-04")
@three_nodes
@disruptive
@needs(Control.STORE)
def test_an_uncleanly_elected_leader_uploads_its_own_history(cluster: Cluster) -> None:
    log = cluster.tiered_log(on=[1, 2])
    log.fill_remote(1)

    def write_in_the_same_epoch() -> None:
        """More than the new leader's first segment will hold. A smaller ISR may end the epoch."""
        log.write(*log.entries(12))

    _abandon_what_node_1_tiers_next(cluster, [log], write_in_the_same_epoch)
    # Past the abandoned end, from where a leader that trusts those uploads goes on (KAFKA-15241).
    own = log.fill_remote(_ABANDONED_SEGMENTS + 1)
    batches = (batch for each in log.stored_segments() for batch in log.stored_batches(each))
    stored = {record for batch in batches for record in batch.records()}
    lost = [record.offset for each in own for record in each.records if record not in stored]
    expect(
        not lost,
        "hole-in-remote-log",
        "the store to hold each record that the new leader has evicted",
        f"{ranges(lost)} missing",
        after="an unclean election",
    )
    expect_ledger_from(cluster, log, 2)


@requirement("REPL-06")
@three_nodes
@disruptive
def test_an_abandoned_history_is_never_served(cluster: Cluster) -> None:
    nodes = cluster.nodes
    # The histories part between two segments, and within one.
    logs = [cluster.tiered_log(on=[1, 2]) for _ in range(2)]
    for log in logs:
        log.fill_remote(1)
    logs[1].write(*logs[1].entries())
    _abandon_what_node_1_tiers_next(cluster, logs)

    for log in logs:
        log.write(*log.entries(2))
        expect_ledger_from(cluster, log, 2)
    for log in logs:
        # With other bounds than the abandoned segments, and ending before those do.
        log.wait_until_only_remote(log.write_segment(log.entries(4), log.entries(7)).last_offset)
        expect_ledger_from(cluster, log, 2)
        by_batch = list(log.scan(log.ledger.first_offset, partition_max_bytes=1))
        expect_records("a scan of one batch at a time", by_batch, log.ledger.records)

    nodes.bring_back(1)
    for log in logs:
        nodes.elect(log.name, 1)
        expect_ledger_from(cluster, log, 1)
