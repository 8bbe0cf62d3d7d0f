"""The metrics of reads from the store, and of the quotas."""

from functools import partial
from math import inf

from tiercheck.api import (
    KEEP_LOCAL,
    Capability,
    Cluster,
    Control,
    Log,
    Metric,
    Operation,
    SideClient,
    full_profile,
    needs,
    own_cluster,
    requirement,
    three_nodes,
)
from tiercheck_suites.metrics.truth import ABOVE_ZERO, fill_uploaded

pytestmark = needs(Capability.TIERING, Control.METRICS, Control.UPLOADS, Control.COLD_READS)

_READERS, _WAITING_READS = 2, 3


@requirement("MET-07")
@needs(Control.PLUGIN_FAULTS)
def test_remote_fetches_are_counted(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    fill_uploaded(log)
    log.read(0)
    truth = {Metric.FETCH_REQUESTS: 0, Metric.FETCH_BYTES: 0, Metric.FETCH_ERRORS: 0}
    cluster.metrics.expect("after local reads", truth, topic=log.topic)
    log.evict(log.ledger.records[-1].offset - 1)
    before = cluster.metrics.read(*truth, topic=log.topic)  # the proof of eviction may have read
    offsets = (0, 4, log.ledger.records[-2].offset)
    replies = [cluster.probe.fetch({log.name: offset})[log.name] for offset in offsets]
    cluster.wait.witness("each fetch got remote data", all(reply.batches for reply in replies))
    added = {Metric.FETCH_REQUESTS: 3, Metric.FETCH_BYTES: sum(r.size_bytes for r in replies)}
    after = {metric: value + added.get(metric, 0) for metric, value in before.items()}
    cluster.metrics.expect("after remote reads", after, topic=log.topic)


@requirement("MET-07")
@needs(Control.PLUGIN_FAULTS)
def test_failed_remote_fetches_are_counted(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    outage = cluster.faults.fail(Operation.READ_SEGMENT, log.topic)
    for _ in range(3):
        cluster.probe.fetch({log.name: 0})
    truth = {Metric.FETCH_ERRORS: len(outage.wait_until_hit(3))}
    cluster.metrics.expect("after failed reads", truth, topic=log.topic)


@requirement("MET-11")
@full_profile
@own_cluster({})
def test_throttling_by_the_quotas_is_shown(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    log.read(0)
    unthrottled = {Metric.COPY_THROTTLE_MS: 0, Metric.FETCH_THROTTLE_MS: 0}
    cluster.metrics.expect("without a quota", unthrottled)
    cluster.set_broker_defaults(
        {f"remote.log.manager.{work}.max.bytes.per.second": 1 for work in ("copy", "fetch")}
    )
    last = log.fill(2)[-1]
    cluster.wait.until(
        "a remote fetch is held back",
        lambda: not cluster.probe.fetch({log.name: 0})[log.name].batches,
    )
    cluster.wait.witness("uploads are held back", log.last_tiered() < last.last_offset)
    cluster.metrics.expect("under the quotas", dict.fromkeys(unthrottled, ABOVE_ZERO))


def _fetch_the_first(log: Log, client: SideClient) -> object:
    return client.probe.fetch({log.name: 0})


@requirement("MET-12")
@needs(Control.PLUGIN_FAULTS)
@full_profile
@own_cluster({"remote.log.reader.threads": _READERS, "remote.fetch.max.wait.ms": 3000})
def test_waiting_and_expired_remote_fetches_are_shown(cluster: Cluster) -> None:
    log, fetches = cluster.tiered_log(), _READERS + _WAITING_READS
    log.fill_remote(1)
    log.read(0)
    cluster.metrics.expect("at rest", {Metric.QUEUED_READS: 0, Metric.EXPIRED_FETCHES: 0})
    outage = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    for _ in range(fetches):
        cluster.faults.aside(partial(_fetch_the_first, log))
    outage.wait_until_hit(_READERS)
    cluster.metrics.expect("while reads hang", {Metric.QUEUED_READS: _WAITING_READS})
    cluster.metrics.expect("once their time is up", {Metric.EXPIRED_FETCHES: fetches})
    outage.heal()
    cluster.metrics.expect("once reads succeed", {Metric.QUEUED_READS: 0})


@requirement("MET-13")
@needs(Control.PLUGIN_FAULTS)
@three_nodes
def test_building_a_replica_from_the_store_is_counted(cluster: Cluster) -> None:
    log = cluster.tiered_log(on=[1])
    log.fill_remote(2)
    meters = requests, errors = Metric.REBUILD_REQUESTS, Metric.REBUILD_ERRORS
    before = cluster.metrics.read(*meters, node=2)
    outage = cluster.faults.fail(Operation.READ_INDEX, log.topic)
    cluster.nodes.begin_reassignment(log.name, [1, 2])
    outage.wait_until_hit(2)
    # Kafka drops a follower's meters of a topic at each new leader epoch, so they are read now.
    failing = dict.fromkeys(meters, (2, inf))
    cluster.metrics.expect("on the new replica", failing, topic=log.topic, node=2)
    cluster.metrics.expect("on the leader", dict.fromkeys(meters, 0), topic=log.topic, node=1)
    outage.heal()
    cluster.nodes.wait_until_in_sync(log.name, 2)
    # A try may also fail before it reaches the store, while the segment metadata is loading.
    failed = len(outage.hits())
    truth = {
        requests: (before[requests] + failed + 1, inf),
        errors: (before[errors] + failed, inf),
    }
    cluster.metrics.expect("in the new replica's total", truth, node=2)
