"""A cluster of a broker that reads Kafka's properties files and asks the gate itself."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from tiercheck.config.properties import format_properties
from tiercheck.infra.process import LOOPBACK, NodePorts, ServerProcess
from tiercheck.kafka.cluster_handle import ClusterHandle, Control, Dialect, MetricsSource
from tiercheck.targets.base import Site
from tiercheck.targets.node_settings import NODE_ID, node_settings, proxied_listener
from tiercheck.targets.process_cluster import ProcessCluster
from tiercheck.targets.side_servers import GuestPlugin, SideServers

_CONTROLS = frozenset({Control.GATE, Control.DATA_FOLDER, Control.BROKER_SETTINGS})
_ONE_NODE_CONTROLS = _CONTROLS | {
    Control.PAUSE,
    Control.RESTART,
    Control.OWN_CLUSTER,
    Control.LOG_FOLDERS,
}
_NODES_CONTROLS = _CONTROLS | {Control.NODES, Control.PAUSE_NODE, Control.WIPE_NODE}


class PropertiesCluster(ProcessCluster):
    """A `ProcessCluster` with the ports, folders, store and links that `site` asks for.

    It has no process until `add_process` gives it one. `layout` and `plugin` describe the store.
    """

    def __init__(
        self,
        site: Site,
        dialect: Dialect,
        *,
        layout: str,
        plugin: str,
        guest: GuestPlugin | None = None,
    ) -> None:
        site.work_folder.mkdir(parents=True)
        self.site, self._guest = site, guest
        self._files: list[Path] = []
        self.ports = ports = NodePorts()
        proxied_port = ports.of(NODE_ID, "proxied") if site.nodes == 1 else None
        self.servers = servers = SideServers(
            site, layout=layout, plugin=plugin, proxied_port=proxied_port, guest=guest
        )
        addresses = {n: f"{LOOPBACK}:{ports.of(n)}" for n in site.node_ids}
        handle = ClusterHandle(
            name=site.name,
            bootstrap=addresses[NODE_ID],
            dialect=dialect,
            controls=(_NODES_CONTROLS if site.nodes > 1 else _ONE_NODE_CONTROLS) | servers.controls,
            store=servers.store,
            data_folders={n: str(self._data_folder(n)) for n in addresses},
            client_link=servers.client_link,
            store_link=servers.store_link,
            addresses=addresses if site.nodes > 1 else {},
        )
        super().__init__(handle, [], servers, folder=site.work_folder, ports=ports)

    def settings(self, own: Mapping[str, str], node_id: int = NODE_ID) -> dict[str, str]:
        """Returns a test broker's settings, overridden by `own` and then by those of the site."""
        chosen = node_settings(
            port=self.ports.of(node_id),
            controller_port=self.ports.of(node_id, "controller"),
            data_folder=self._data_folder(node_id),
            log_folders=self.site.log_folders,
        )
        if link := self.servers.client_link:
            port = self.ports.of(node_id, "proxied")
            chosen |= proxied_listener(chosen, port=port, proxy_port=link.port)
        return {**chosen, **self.servers.settings, **own, **self.site.settings}

    def add_process(
        self,
        label: str,
        command: Callable[[Path], Sequence[str]],
        settings: Mapping[str, str],
        name: str = "server",
    ) -> None:
        """Writes `settings` to NAME.properties, and adds the process that `command` gives for it.

        All processes write to one log, in which the order of their events shows.
        """
        properties = self.folder / f"{name}.properties"
        properties.touch(mode=0o600)  # it may hold the store's credentials
        properties.write_text(format_properties(settings))
        self._files.append(properties)
        self.processes.append(self._process(label, command(properties)))

    def begin_on(self, commands: Sequence[Callable[[Path], Sequence[str]]]) -> None:
        """Has an older release run first, by a command for each process that has been added."""
        parts = zip(self.processes, commands, self._files, strict=True)
        self.begin_on_older_release(
            [
                self._process(f"{each.label}, before its upgrade,", of(file))
                for each, of, file in parts
            ]
        )

    def serve_metrics(self) -> list[str]:
        """Returns the HOST:PORT at which each node is to serve `/metrics`, if the site asks."""
        nodes = self.site.node_ids if self.site.has_metrics else ()
        if addresses := [f"{LOOPBACK}:{self.ports.of(n, 'metrics')}" for n in nodes]:
            source = MetricsSource(tuple(f"http://{each}/metrics" for each in addresses))
            self.handle = replace(self.handle, metrics=source)
        return addresses

    def _process(self, label: str, command: Sequence[str]) -> ServerProcess:
        site, guest = self.site, self._guest
        environment = {**site.gate.as_environment(), "AWS_EC2_METADATA_DISABLED": "true"}
        return ServerProcess(
            label,
            command,
            {**(guest.environment if guest else os.environ), **environment},
            site.log_folder / f"{site.name}.log",
            inherits_environment=False,
            scrubber=guest.scrubber if guest else None,
        )

    def _data_folder(self, node_id: int) -> Path:
        return self.site.work_folder / ("data" if self.site.nodes == 1 else f"data-{node_id}")
