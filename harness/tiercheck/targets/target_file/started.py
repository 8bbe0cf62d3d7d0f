"""A described broker that tiercheck starts, on one node or three."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from tiercheck.config.placeholders import fill
from tiercheck.config.scrubbing import Scrubber
from tiercheck.config.secret import Secret
from tiercheck.faults.toxics import Link
from tiercheck.infra.process import LOOPBACK, NodePorts
from tiercheck.kafka.cluster_handle import ClusterHandle, Control, Dialect, MetricsSource
from tiercheck.kafka.transport import Address
from tiercheck.targets.base import Site
from tiercheck.targets.node_settings import NODE_ID, proxied_listener
from tiercheck.targets.process_cluster import START_TIMEOUT_S, ProcessCluster
from tiercheck.targets.target_file.description import Description, MetricsTable
from tiercheck.targets.target_file.launch import Launch
from tiercheck.targets.target_file.operating import metrics_source
from tiercheck.targets.target_file.placeholders import FILE_DIR, OF_A_PARTITION, PORT
from tiercheck.targets.target_file.store import DescribedStore
from tiercheck.wire.ids import format_id

_IN_ONE_PROCESS: dict[str, str] = {
    Control.STOP_NODE: "tiercheck cannot take one node away from a process that holds all three"
}


class StartedCluster(ProcessCluster):
    """A `ProcessCluster` whose processes, files and placeholders come from a target file."""

    def __init__(
        self,
        site: Site,
        described: Description,
        launch: Launch,
        store: DescribedStore,
        *,
        label: str,
        file_folder: Path,
        dialect: Dialect,
        secrets: Sequence[Secret],
        older: Launch | None = None,
    ) -> None:
        """With `older`, the cluster begins on what that starts."""
        self._site = site
        self._ports = NodePorts()
        self._values = {**store.values, FILE_DIR: str(file_folder), "cluster_id": _new_cluster_id()}
        addresses = {n: Address(LOOPBACK, self._ports.of(n)) for n in site.node_ids}
        client_link = self._client_link(store) if described.takes_kafka_settings else None
        is_one = site.nodes == 1 or bool(
            described.three_nodes and described.three_nodes.one_process
        )
        process_ids = site.node_ids[:1] if is_one else site.node_ids
        processes, older_processes = [], []
        for node_id in process_ids:
            value_of = partial(self._value_of, node_id)
            launch.write_files(site, value_of, self._listeners(node_id, client_link, process_ids))
            log = site.log_folder / f"{site.name}{f'-{node_id}' * (node_id != NODE_ID)}.log"
            scrubber = Scrubber([*secrets, *store.secrets])
            processes.append(launch.process(site, label, value_of, log, scrubber))
            if older:
                named = f"{label}, before its upgrade,"
                older_processes.append(older.process(site, named, value_of, log, scrubber))
        if words := described.tiering.seal_command:
            command = launch.command(words, partial(self._value_of, NODE_ID))
            dialect = replace(dialect, seal_command=tuple(command))
        handle = ClusterHandle(
            name=site.name,
            bootstrap=str(addresses[NODE_ID]),
            dialect=dialect,
            controls=_controls(site, described, launch, client_link, len(processes))
            | store.controls,
            store=store.location,
            data_folders={n: self._value_of(n, "data_dir") for n in process_ids},
            client_link=client_link,
            store_link=store.store_link,
            addresses={n: str(at) for n, at in addresses.items()} if site.nodes > 1 else {},
            metrics=self._metrics(described.metrics) if described.metrics else None,
            withheld=_IN_ONE_PROCESS if is_one and site.nodes > 1 else {},
            secrets=tuple(store.secrets),
        )
        super().__init__(
            handle,
            processes,
            store,
            folder=site.work_folder,
            ports=self._ports,
            start_timeout_s=described.deadlines.start or START_TIMEOUT_S,
        )
        if older:
            self.begin_on_older_release(older_processes)

    def _metrics(self, table: MetricsTable) -> MetricsSource:
        urls = (fill(table.url[0], partial(self._value_of, n)) for n in self._site.node_ids)
        return metrics_source(table, urls)

    def _value_of(self, node_id: int, name: str) -> str:
        if port := PORT.fullmatch(name):
            return str(self._ports.of(int(port["node"] or node_id), port["name"] or ""))
        folder = self._site.work_folder
        return {
            **{each: f"${{{each}}}" for each in OF_A_PARTITION},  # the check fills these in
            "host": LOOPBACK,
            "advertised": f"{LOOPBACK}:{self._ports.of(node_id)}",
            "node_id": str(node_id),
            "data_dir": str(folder / f"data-{node_id}"),
            "config_dir": str(folder / f"config-{node_id}"),
            "properties": str(folder / f"config-{node_id}" / "server.properties"),
            "sample_plugin": str(folder / "sample-plugin"),
            **self._values,
        }[name]

    def _client_link(self, store: DescribedStore) -> Link | None:
        if store.toxiproxy is None:
            return None
        return store.toxiproxy.add_link("client", self._ports.of(NODE_ID, "proxied"))

    def _listeners(
        self, node_id: int, client_link: Link | None, voters: range
    ) -> Mapping[str, str]:
        """In Kafka's terms, over those of one node."""
        settings = {
            "node.id": str(node_id),
            "controller.quorum.voters": ",".join(
                f"{n}@{LOOPBACK}:{self._ports.of(n, 'controller')}" for n in voters
            ),
        }
        if client_link is None:
            return settings
        plain = f"PLAINTEXT://{LOOPBACK}:{self._ports.of(node_id)}"
        controller = f"CONTROLLER://{LOOPBACK}:{self._ports.of(node_id, 'controller')}"
        listeners = {"listeners": f"{plain},{controller}", "advertised.listeners": plain}
        port = self._ports.of(node_id, "proxied")
        return settings | proxied_listener(listeners, port=port, proxy_port=client_link.port)


def _new_cluster_id() -> str:
    """Kafka's tools would take one that begins with a dash for an option."""
    return "A" + format_id(uuid4())[1:]


def _controls(
    site: Site, described: Description, launch: Launch, client_link: Link | None, processes: int
) -> frozenset[Control]:
    one_node = {Control.RESTART, Control.PAUSE, Control.OWN_CLUSTER}
    controls = one_node if site.nodes == 1 else {Control.NODES}
    if processes > 1:
        controls |= {Control.PAUSE_NODE, *([Control.WIPE_NODE] if launch.uses_data_dir else [])}
    if described.takes_kafka_settings:
        controls |= {Control.BROKER_SETTINGS, *([Control.DATA_FOLDER] if site.nodes == 1 else [])}
    controls |= {Control.LOG_FOLDERS} if launch.has_our_log_dirs and site.nodes == 1 else set()
    controls |= {Control.GATE} if launch.has_plugin_tap else set()
    controls |= {Control.CLIENT_LINK} if client_link else set()
    return frozenset(controls)
