"""REPL: after an unclean election the store holds a history that the new leader never had."""

from collections.abc import Callable

from tiercheck.api import (
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Log,
    NodeAction,
    NotApplicable,
    Operation,
    Record,
    Segment,
    Waits,
    at_least,
    attributed_to,
    disruptive,
    expect,
    expect_equal,
    expect_records,
    expect_table,
    fold,
    let_tiering_run,
    needs,
    only_if_owed,
    only_with,
    put,
    ranges,
    requirement,
    three_nodes,
    wait_until_cleaned,
)
from tiercheck_suites.designs import follows_kip_405
from tiercheck_suites.replication.arrangements import expect_ledger_from

pytestmark = needs(Capability.TIERING, Control.CUT_OFF_NODE)

_ABANDONED_SEGMENTS = 3


def _abandon_what_node_1_tiers_next(
    cluster: Cluster,
    logs: list[Log],
    unnoticed: Callable[[], object] = lambda: None,
    *,
    evicts: bool = True,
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
        if evicts:
            log.fill_remote(_ABANDONED_SEGMENTS)
        else:
            log.wait_until_uploaded(log.fill(_ABANDONED_SEGMENTS)[-1].last_offset)
    nodes.cut_off(1)
    nodes.bring_back(2)
    let_tiering_run(cluster, on=[2])  # so it has heard of those uploads
    for log, records in zip(logs, common, strict=True):
        nodes.elect_uncleanly(log.name, 2)
        if not follows_kip_405(cluster) and log.log_end() > log.ledger.records[records].offset:
            raise NotApplicable("the new leader took its predecessor's history from the store")
        del log.ledger.records[records:]  # an unclean election may lose them


def _expect_stored(log: Log, own: list[Segment]) -> None:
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
    _expect_stored(log, own)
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


@requirement("REPL-01")
@three_nodes
@disruptive
def test_an_old_leader_that_evicted_past_the_parting_keeps_log_start(cluster: Cluster) -> None:
    """It has to drop all that is on its disk, but the common history is still in the store."""
    log = cluster.tiered_log(on=[1, 2])
    log.fill_remote(1)
    _abandon_what_node_1_tiers_next(cluster, [log])
    log.write(*log.entries(2))  # these stay on the new leader's disk, where node 1 finds them
    expect_ledger_from(cluster, log, 2)

    cluster.nodes.bring_back(1)
    cluster.nodes.elect(log.name, 1)
    start, first = log.log_start(), log.ledger.first_offset
    expected = f"log start to stay at {first} after a clean change of leader"
    expect(start <= first, "removed-too-early", expected, start, after="an unclean election")
    expect_ledger_from(cluster, log, 1)


@requirement("LSO-06")
@three_nodes
@disruptive
@needs(Control.GATE, Capability.LOCAL_START)
def test_an_old_leaders_abandoned_uploads_allow_no_eviction(cluster: Cluster) -> None:
    """The store has those offsets, but with the records of another history."""
    log = cluster.tiered_log(KEEP_LOCAL, on=[1, 2])
    log.wait_until_uploaded(log.write_segment().last_offset)
    _abandon_what_node_1_tiers_next(cluster, [log], evicts=False)
    outage = cluster.faults.fail(Operation.COPY, log.topic)
    own = log.write_segment()
    outage.wait_until_hit()

    cluster.nodes.bring_back(1)
    cluster.nodes.wait_until_in_sync(log.name, 1)
    log.topic.alter({"local.retention.bytes": 1})
    cluster.nodes.elect(log.name, 1)
    let_tiering_run(cluster, on=[1])
    start = log.local_start()
    cluster.nodes.confirm_leader(log.name, 1)
    expected = f"node 1 to keep offset {own.first_offset}, which nobody has uploaded"
    is_kept, observed = start <= own.first_offset, f"a local start of {start}"
    expect(is_kept, "evicted-before-upload", expected, observed, after="an unclean election")
    outage.heal()
    expect_ledger_from(cluster, log, 1)


@requirement("REPL-06")
@only_if_owed("REPL-04")
@three_nodes
@disruptive
@needs(Control.STORE, Capability.SIZE_RETENTION, Capability.TIME_RETENTION)
def test_an_abandoned_history_counts_for_no_lookup_and_no_limit(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log(on=[1, 2])
    log.fill_remote(1)
    abandoned: list[Record] = []

    def write_in_the_same_epoch() -> None:
        abandoned.extend(log.write(*log.entries(12)))

    _abandon_what_node_1_tiers_next(cluster, [log], write_in_the_same_epoch)
    own = log.fill_remote(1)[-1]
    if cluster.has(Control.STORE) and cluster.has(Control.LAYOUT):
        with attributed_to("REPL-02"):  # a lookup cannot find what was never uploaded
            _expect_stored(log, [own])
    found = log.list_offset(at_ms := abandoned[-1].timestamp_ms)
    due = next(record for record in log.ledger.records if record.timestamp_ms >= at_ms)
    answer, owed = (found.offset, found.timestamp_ms), (due.offset, due.timestamp_ms)
    expect_equal("wrong-offset-answer", "the answer for an abandoned record's time", answer, owed)

    # The log fits, but would not together with the abandoned segments.
    log.topic.alter({"retention.bytes": sum(len(batch.data) for batch in log.batches()) + 1})
    let_tiering_run(cluster, on=[2])
    start, first = log.log_start(), log.ledger.first_offset
    expected = "abandoned segments not to count against retention.bytes"
    with attributed_to("RET-03"):
        expect(start <= first, "removed-too-early", expected, f"log start at {start}")
    expect_ledger_from(cluster, log, 2)

    log.topic.alter({"retention.ms": 1})
    promise = "the abandoned segments do not keep the new leader's from expiring"
    with attributed_to("RET-02"):
        wait.for_promise("not-expired", promise, log.log_start, at_least(own.last_offset + 1))


@requirement("REPL-01")
@three_nodes
@disruptive
@only_with(Capability.COMPACTION)
def test_an_abandoned_value_displaces_nothing_on_the_old_leader(
    cluster: Cluster, wait: Waits
) -> None:
    """Both replicas had the common value, and the elected one still serves it."""
    nodes, log = cluster.nodes, cluster.compacted_log(on=[1, 2])
    common = log.write(put("key", "common"), put("other", "common"))
    nodes.wait_until_in_sync(log.name, 2)
    nodes.cut_off(2)
    log.write_segment([put("key", "abandoned")])
    wait_until_cleaned(log, common[:1], "node 1 has removed the common value")
    nodes.cut_off(1)
    nodes.bring_back(2)
    nodes.elect_uncleanly(log.name, 2)
    if log.log_end() > common[-1].offset + 1 and not follows_kip_405(cluster):
        raise NotApplicable("the new leader has its predecessor's history")
    del log.ledger.records[len(common) :]  # an unclean election may lose them
    log.write(put("later", "value"))
    wait.witness("the new leader serves the common value", common[0] in log.read())

    nodes.bring_back(1)
    nodes.elect(log.name, 1)
    end = log.ledger.records[-1].offset + 1
    wait.until("node 1's high watermark has caught up", log.log_end, at_least(end))
    found = log.read()
    nodes.confirm_leader(log.name, 1)
    expected, is_kept = "node 1 to serve the common value too", common[0] in found
    expect(is_kept, "lost-latest-value", expected, "no such record", after="an unclean election")
    expect_table("a scan after a clean change of leader", fold(found), fold(log.ledger.records))
