"""The gauges of what is in the store, through deletes, restarts and changes of leader."""

import pytest

from tiercheck.api import (
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    Metric,
    Operation,
    Phase,
    disruptive,
    full_profile,
    let_expiry_run,
    let_tiering_run,
    needs,
    only_with,
    own_cluster,
    requirement,
    three_nodes,
)
from tiercheck_suites.metrics.truth import (
    ABOVE_ZERO,
    bytes_between,
    copy_lag,
    delete_lag,
    fill_uploaded,
    remote_size,
)

pytestmark = [
    needs(Capability.TIERING, Control.METRICS, Control.UPLOADS),
    only_with(Capability.SEGMENTS),
]


@requirement("MET-05")
@needs(Capability.DELETE_RECORDS, Control.PLUGIN_FAULTS)
def test_deletes_and_their_failures_are_counted(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    fill_uploaded(log)
    outage = cluster.faults.fail(Operation.DELETE, log.topic)
    log.trim(log.ledger.records[-1].offset)
    outage.wait_until_hit(3)
    outage.heal()
    cluster.wait.until(
        "three segments are deleted",
        lambda: len(log.topic.store_calls(Operation.DELETE, Phase.AFTER)) >= 3,
    )
    let_expiry_run(cluster)
    truth = {
        Metric.DELETE_REQUESTS: len(log.topic.store_calls(Operation.DELETE)),
        Metric.DELETE_ERRORS: len(outage.hits()),
    }
    cluster.metrics.expect("after failed deletes", truth | delete_lag(), topic=log.topic)


@requirement("MET-05")
@needs(Capability.DELETE_RECORDS, Control.GATE)
def test_delete_lag_shows_what_cannot_be_deleted(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    size_bytes = int(fill_uploaded(log)[Metric.REMOTE_BYTES])
    outage = cluster.faults.fail(Operation.DELETE, log.topic)
    log.trim(log.ledger.records[-1].offset)
    outage.wait_until_hit(2)  # the first round still finds every segment as it was
    cluster.metrics.expect("while deletes fail", delete_lag(3, size_bytes), topic=log.topic)
    outage.heal()
    cluster.metrics.expect("once deletes succeed", delete_lag(), topic=log.topic)


@requirement("MET-06")
@only_with(Capability.DELETE_RECORDS)
def test_remote_size_follows_uploads_and_trims(cluster: Cluster) -> None:
    topic = cluster.create_topic({**TIERED, **KEEP_LOCAL}, partitions=2)
    kept, trimmed = topic.logs
    size = fill_uploaded(kept)
    both = {metric: size[metric] + value for metric, value in fill_uploaded(trimmed).items()}
    cluster.metrics.expect("after uploads", both, topic=topic)
    trimmed.trim(trimmed.ledger.records[-1].offset)
    cluster.metrics.expect("after DeleteRecords", size, topic=topic)


@requirement("MET-06")
@needs(Control.GATE)
def test_failed_uploads_add_nothing_to_the_remote_size(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    outage = cluster.faults.fail(Operation.COPY, log.topic)
    only = log.write_segment()
    outage.wait_until_hit(3)
    outage.heal()
    log.wait_until_uploaded(only.last_offset)
    let_expiry_run(cluster)
    size = remote_size(1, bytes_between(log, 0, only.filler.offset))
    cluster.metrics.expect("after failed uploads", size, topic=log.topic)


@requirement("MET-06")
@needs(Control.RESTART)
@full_profile
@disruptive
def test_remote_size_is_shown_again_after_a_restart(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    size = fill_uploaded(log)
    cluster.restart()
    let_tiering_run(cluster)  # so the segment metadata is loaded
    cluster.metrics.expect("after a restart", size | copy_lag(), topic=log.topic)


def _hand_over(cluster: Cluster, log: Log) -> None:
    cluster.nodes.elect(log.name, 2)
    let_tiering_run(cluster, on=[2])


@requirement("MET-08")
@three_nodes
def test_remote_size_moves_with_the_leader(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL, on=[1, 2])
    size = fill_uploaded(log)
    cluster.metrics.expect("on the leader", size, topic=log.topic, node=1)
    cluster.metrics.expect("on a follower", remote_size(), topic=log.topic, node=2)
    _hand_over(cluster, log)
    cluster.metrics.expect("on the new leader", size, topic=log.topic, node=2)
    cluster.metrics.expect("on the former leader", remote_size(), topic=log.topic, node=1)
    cluster.nodes.confirm_leader(log.name, 2)


@requirement("MET-08")
@needs(Control.GATE, Capability.DELETE_RECORDS)
@three_nodes
@disruptive
@pytest.mark.parametrize("work", [Operation.COPY, Operation.DELETE])
def test_lag_leaves_a_former_leader(cluster: Cluster, work: Operation) -> None:
    """The old leader's call is still under way when it is deposed, and ends afterwards."""
    log, gauge = cluster.tiered_log(KEEP_LOCAL, on=[1, 2]), Metric.DELETE_LAG_SEGMENTS
    if work is Operation.COPY:
        at_first, gauge = cluster.faults.hold(work, log.topic), Metric.COPY_LAG_SEGMENTS
        first = log.write_segment()
        at_first.wait_until_hit()  # alone in its round, at whose end Kafka records the lag
        log.fill(2)
        held = cluster.faults.hold(work, log.topic, from_offset=first.filler.offset)
        at_first.heal()
    else:
        fill_uploaded(log)
        held = cluster.faults.hold(work, log.topic)
        log.trim(log.ledger.records[-1].offset)
    held.wait_until_hit()
    cluster.metrics.expect("under a backlog", {gauge: ABOVE_ZERO}, topic=log.topic, node=1)
    cluster.nodes.elect(log.name, 2)
    held.heal()
    let_tiering_run(cluster, on=[1])
    no_lag = copy_lag() | delete_lag()
    cluster.metrics.expect("on the former leader", no_lag, topic=log.topic, node=1)
    cluster.nodes.confirm_leader(log.name, 2)


@requirement("MET-09")
@full_profile
@own_cluster({})
def test_a_deleted_topic_leaves_the_gauges(cluster: Cluster) -> None:
    nothing = remote_size() | copy_lag()
    log = cluster.tiered_log(KEEP_LOCAL)
    size = fill_uploaded(log)
    cluster.metrics.expect("after uploads", size, topic=log.topic)
    log.topic.delete()
    cluster.metrics.expect("after the topic's deletion", nothing, topic=log.topic)
    cluster.metrics.expect("in the total, after a deletion", nothing)
    namesake = cluster.create_topic(TIERED, name=log.topic.name)
    cluster.metrics.expect("on a namesake", nothing | {Metric.COPY_BYTES: 0}, topic=namesake)
