"""Serves a node's metrics over HTTP, in Prometheus's format."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from tiercheck.errors import UsageError
from tiercheck.wire.metrics import TOPIC_LABEL, Metric
from tiercheck_reference.config.startup import Endpoint
from tiercheck_reference.server import metrics
from tiercheck_reference.server.cluster import Cluster

_LONGEST_WAIT_S = 30


class _NodeCollector(Collector):
    """It is called on the server's thread, and looks at the node on the event loop."""

    def __init__(self, cluster: Cluster, node_id: int) -> None:
        self._cluster, self._node_id = cluster, node_id
        self._loop = asyncio.get_running_loop()

    def collect(self) -> Iterator[Family]:
        families = {metric: _family(metric) for metric in Metric}
        taken = asyncio.run_coroutine_threadsafe(self._samples(), self._loop)
        for metric, topic, value in taken.result(_LONGEST_WAIT_S):
            families[metric].add_sample(metric.series, {TOPIC_LABEL: topic} if topic else {}, value)
        yield from families.values()

    async def _samples(self) -> list[metrics.Sample]:
        node = self._cluster.nodes.get(self._node_id)
        return metrics.samples_of(node, self._cluster.remote_metadata) if node else []


@contextmanager
def serving_metrics(cluster: Cluster, node_id: int, endpoint: Endpoint) -> Iterator[int]:
    """Serves them during the block, and gives the port. A node that is down has none."""
    registry = CollectorRegistry()
    registry.register(_NodeCollector(cluster, node_id))
    try:
        server, _ = start_http_server(endpoint.port, endpoint.host, registry)
    except OSError as error:
        raise UsageError(f"cannot serve metrics on {endpoint.address}: {error.strerror}") from error
    with server:  # its thread is a daemon, and waiting for it would slow every stop
        yield server.server_port


def _family(metric: Metric) -> Family:
    kind = CounterMetricFamily if metric.is_counter else GaugeMetricFamily
    return kind(metric.series, f"Kafka's {metric}, of {metric.mbean}")
