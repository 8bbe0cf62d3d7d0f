"""The `reference` target: the broker in a process of its own."""

import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from tiercheck import __version__
from tiercheck.target_api import (
    REPLICATED,
    CleanerLoad,
    Control,
    Deadlines,
    Dialect,
    ManagedCluster,
    MutantInfo,
    Progress,
    PropertiesCluster,
    ReplicatedCluster,
    Site,
    Target,
    TargetOptions,
    node_settings,
    partition_timers,
    unknown_name,
)
from tiercheck_reference.config.clouds import AZURE_BACKEND_CLASS, GCS_BACKEND_CLASS
from tiercheck_reference.config.hdfs import HDFS_BACKEND_CLASS
from tiercheck_reference.config.remote_store import AIVEN_PLUGIN_CLASS
from tiercheck_reference.config.s3 import S3_BACKEND_CLASS
from tiercheck_reference.host import node_folder
from tiercheck_reference.mutants.registry import all_mutants
from tiercheck_reference.targets.node_channel import NODE_CONTROLS, ChannelNodes
from tiercheck_reference.targets.older_install import OlderInstall, find_older_install

_DIALECT = Dialect(
    Deadlines(background_s=10, prompt_s=3),
    CleanerLoad(records=1000, value_bytes=8192, segment_bytes=256 * 1024, throttled_read_s=0.5),
    # Small segments would otherwise have empty indexes, which no read would exercise.
    topic_settings={"index.interval.bytes": "128"},
    refusal_of_tiered_compaction={"remote.log.compaction.enable": "false"},
)
# Most checks wait for several rounds of these. A round costs this broker less than it does Kafka.
_TIMERS = partition_timers(25)
# No heartbeat can be late within one process, so a short session is as safe as a long one.
_REPLICATED = REPLICATED | {"broker.session.timeout.ms": "500"}
_LAUNCHER = [sys.executable, "-m", "tiercheck_reference.targets.launcher"]
_STORE_SETTINGS = {
    store: {
        "remote.log.storage.manager.class.name": AIVEN_PLUGIN_CLASS,
        "rsm.config.storage.backend.class": backend,
    }
    for store, backend in (
        ("minio", S3_BACKEND_CLASS),
        ("azure", AZURE_BACKEND_CLASS),
        ("gcs", GCS_BACKEND_CLASS),
        ("hdfs", HDFS_BACKEND_CLASS),
    )
}


class ReferenceTarget(Target):
    """Our own broker, as a process."""

    name = "reference"
    stores: tuple[str, ...] = ("dir", *_STORE_SETTINGS)  # those that the broker has a client for
    version = __version__
    plugin = "built-in"
    settings_under_stress = partition_timers(200)

    def __init__(self, options: TargetOptions) -> None:
        super().__init__(options)
        if options.version not in (None, self.version):
            raise unknown_name("version of the reference", str(options.version), [self.version])
        self._patch_ran_files: list[Path] = []
        self._older: OlderInstall | None = None  # None: this install, without its mutant

    def upgrade_from(self, older: str) -> None:
        """Takes another install of the broker, or "self" for this one."""
        if older.strip().lower() not in ("self", self.version):
            self._older = find_older_install(older.strip())

    @classmethod
    def mutants(cls) -> Mapping[str, MutantInfo]:
        return {
            name: MutantInfo(name, mutant.description, mutant.breaks)
            for name, mutant in all_mutants().items()
        }

    def mutant_info(self) -> MutantInfo | None:
        if self.options.mutant is None:
            return None
        patch_ran = any(file.exists() for file in self._patch_ran_files)
        return replace(self.mutants()[self.options.mutant], patch_ran=patch_ran)

    def prepare(self, progress: Progress) -> None:
        """It needs Python alone."""

    def cluster(self, site: Site) -> ManagedCluster:
        """Returns one node in a process of its own."""
        return self._cluster(site, replace(_DIALECT, starts_cheaply=site.store == "dir"))

    def replicated_cluster(self, site: Site) -> ReplicatedCluster | None:
        """Returns one process that holds every node, with a channel to each of them."""
        return self._cluster(site, _DIALECT)

    def _cluster(self, site: Site, dialect: Dialect) -> PropertiesCluster:
        cluster = PropertiesCluster(site, dialect, layout="three-object", plugin=self.plugin)
        settings, command = _TIMERS | _STORE_SETTINGS.get(site.store, {}), self._launcher(site)
        if site.nodes > 1:
            channel, data_folder = site.work_folder / "channel", site.work_folder / "data"
            # The nodes' ports come from the command, as one file can name only the first node's.
            shared = node_settings(port=0, controller_port=0, data_folder=data_folder)
            settings = shared | _REPLICATED | settings
            ports = (str(cluster.ports.of(n)) for n in site.node_ids)
            command += ["--ports", *ports, f"--channel={channel}"]
            cluster.nodes = ChannelNodes(channel)
            cluster.handle = replace(
                cluster.handle,
                controls=cluster.handle.controls | NODE_CONTROLS,
                data_folders={n: str(node_folder(data_folder, n)) for n in site.node_ids},
            )
        if addresses := cluster.serve_metrics():
            settings["metrics.listeners"] = ",".join(addresses)
        cluster.add_process(
            "the reference broker", lambda file: [*command, str(file)], cluster.settings(settings)
        )
        if site.begins_on_older:
            self._begin_on_older(cluster, command)
        return cluster

    def _begin_on_older(self, cluster: PropertiesCluster, command: list[str]) -> None:
        if cluster.site.nodes == 1:
            command = self._older.command(cluster.folder) if self._older else _LAUNCHER
        elif self._older:
            why = "the reference's nodes share one process, so they cannot run two installs"
            cluster.handle = replace(cluster.handle, withheld={Control.UPGRADE: why})
        cluster.begin_on([lambda file: [*command, str(file)]])

    def _launcher(self, site: Site) -> list[str]:
        command = list(_LAUNCHER)
        if self.options.mutant is not None:
            # Beside the cluster's folder, which goes when that cluster does.
            self._patch_ran_files.append(patch_ran := site.work_folder.with_suffix(".patch-ran"))
            command += ["--mutant", self.options.mutant, f"--patch-ran={patch_ran}"]
        return command
