"""Kafka's processes: one broker, or several and a controller, each in a JVM of its own.

With ZooKeeper, that stands in the controller's place.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tiercheck.infra.process import LOOPBACK, NodePorts
from tiercheck.infra.toxiproxy_server import ToxiproxyServer
from tiercheck.infra.zookeeper import ZooKeeperServer, with_zookeeper
from tiercheck.kafka.cluster_handle import Control
from tiercheck.targets.kafka.node_links import (
    CONTROLLER_ID,
    LinkedNodes,
    can_tell_nodes_apart,
    host_of,
)
from tiercheck.targets.node_settings import NODE_ID, REPLICATED
from tiercheck.targets.properties_cluster import PropertiesCluster

# Is given a node's ID, further JVM options and the properties file.
JvmCommand = Callable[[int, Sequence[str], Path], Sequence[str]]

_START_TIMEOUT_S = 180
_SETTINGS = REPLICATED | {
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PEERS",
    "remote.log.metadata.manager.listener.name": "PEERS",
    "producer.id.expiration.check.interval.ms": "100",
    # Four JVMs share a few cores.
    "num.network.threads": "2",
    "num.io.threads": "4",
    "background.threads": "4",
}


def add_lone_node(
    cluster: PropertiesCluster,
    label: str,
    command: JvmCommand,
    settings: Mapping[str, str],
    zookeeper: Sequence[str],
    older: JvmCommand | None = None,
) -> None:
    """Adds a broker that is its own controller. `zookeeper` is as for `ZooKeeperServer`.

    With `older`, the cluster begins on that release.
    """
    chosen = cluster.settings(settings)
    if zookeeper:
        port = _add_zookeeper(cluster, zookeeper, cluster.ports.of(NODE_ID, "controller"))
        chosen = with_zookeeper(chosen, f"{LOOPBACK}:{port}")
    cluster.add_process(label, partial(command, NODE_ID, ()), chosen)
    if older:
        cluster.begin_on([partial(older, NODE_ID, ())])


def add_linked_nodes(
    cluster: PropertiesCluster,
    label: str,
    command: JvmCommand,
    settings: Mapping[str, str],
    zookeeper: Sequence[str],
    toxiproxy: Path,
    older: JvmCommand | None = None,
) -> None:
    """Adds the site's brokers and a controller, with links that can be cut if the host allows."""
    site, server = cluster.site, None
    if can_tell_nodes_apart():
        log = site.log_folder / f"{site.name}-links.log"
        cluster.servers.add(server := ToxiproxyServer(toxiproxy, cluster.folder, log))
        controls = cluster.handle.controls | {Control.CUT_OFF_NODE, Control.CONTROL_PLANE}
        cluster.handle = replace(cluster.handle, controls=controls)
    ports = {n: cluster.ports.of(n, "peers") for n in (*site.node_ids, CONTROLLER_ID)}
    cluster.nodes = nodes = LinkedNodes(cluster, server, ports)
    cluster.start_timeout_s = _START_TIMEOUT_S
    options_by_node = {}
    for node_id in site.node_ids if zookeeper else ports:
        name = "controller" if node_id == CONTROLLER_ID else f"node-{node_id}"
        chosen = cluster.settings({**settings, **_SETTINGS}, node_id)
        chosen |= _identity(node_id, cluster.ports)
        if zookeeper:
            chosen = with_zookeeper(chosen, f"{host_of(CONTROLLER_ID)}:{ports[CONTROLLER_ID]}")
        nodes.write_hosts_file(node_id, hosts := cluster.folder / f"{name}.hosts")
        options = options_by_node[node_id] = (
            "-Xms192m",
            "-Xmx384m",
            f"-Djdk.net.hosts.file={hosts}",
            f"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS '{name}'",
        )
        cluster.add_process(f"{label}'s {name}", partial(command, node_id, options), chosen, name)
    if older:
        cluster.begin_on([partial(older, *each) for each in options_by_node.items()])
    if zookeeper:
        _add_zookeeper(cluster, zookeeper, ports[CONTROLLER_ID])


def _add_zookeeper(cluster: PropertiesCluster, java: Sequence[str], port: int) -> int:
    log = cluster.site.log_folder / f"{cluster.site.name}-zookeeper.log"
    cluster.servers.add(ZooKeeperServer(java, cluster.folder, log, port))
    return port


def _identity(node_id: int, ports: NodePorts) -> dict[str, str]:
    port, controller_port = (ports.of(n, "peers") for n in (node_id, CONTROLLER_ID))
    if node_id == CONTROLLER_ID:
        role, listener, for_clients = "controller", "CONTROLLER", ""
    else:
        role, listener = "broker", "PEERS"
        for_clients = f"PLAINTEXT://{LOOPBACK}:{ports.of(node_id)},"
    return {
        "process.roles": role,
        "node.id": str(node_id),
        "listeners": f"{for_clients}{listener}://{LOOPBACK}:{port}",
        "advertised.listeners": f"{for_clients}{listener}://{host_of(node_id)}:{port}",
        "controller.quorum.voters": f"{CONTROLLER_ID}@{host_of(CONTROLLER_ID)}:{controller_port}",
    }
