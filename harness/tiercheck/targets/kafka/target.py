"""Apache Kafka, started from its jars as one node or several, with KRaft or ZooKeeper."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from msgspec.structs import replace
from packaging.version import Version

from tiercheck.catalogue.model import KnownIssue
from tiercheck.errors import UsageError
from tiercheck.infra.provision import kafka
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import compile_java
from tiercheck.infra.provision.toxiproxy import provision_toxiproxy
from tiercheck.kafka.cluster_handle import Dialect
from tiercheck.kafka.quirks import Quirk, quirks_of
from tiercheck.stores.kinds import BACKENDS, DEFAULT_STORE
from tiercheck.stores.sample_plugin import SAMPLE_PLUGIN_CLASS, provision_sample_plugin
from tiercheck.targets import base
from tiercheck.targets.kafka.class_archive import archive_options
from tiercheck.targets.kafka.metrics_agent import agent_option, provision_agent
from tiercheck.targets.kafka.nodes import JvmCommand, add_linked_nodes, add_lone_node
from tiercheck.targets.kafka.user_options import user_jvm_options
from tiercheck.targets.node_settings import LOCAL_TIERED_STORAGE, partition_timers
from tiercheck.targets.properties_cluster import PropertiesCluster
from tiercheck.targets.side_servers import GuestPlugin
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.wire.ids import format_id

PLUGIN_SETTING = "remote.log.storage.manager.class.name"
TAP_CLASS = "tiercheck.tap.GateTap"
LAUNCHER_CLASS = "tiercheck.tap.KafkaLauncher"
_EARLY_LAUNCHER_CLASS = "tiercheck.tap.EarlyKafkaLauncher"
_ZK_LAUNCHER_CLASS = "tiercheck.tap.ZkKafkaLauncher"
_LOG_CONFIG_CLASS = "org.apache.kafka.storage.internals.log.LogConfig"
_SMALL_SEGMENTS_SETTING = "internal.segment.bytes"  # came with the minimum of 1 MiB (KIP-1030)
SMALLEST_PUBLIC_SEGMENT_BYTES = 1024 * 1024

JVM_OPTIONS = (
    "-Xms512m",
    "-Xmx1g",
    # These two cut the start by a third, and idle CPU by two thirds.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:MetaspaceSize=128m",  # or the loading of classes would set off full collections
    "-XX:-UsePerfData",  # a killed JVM would leave its counters in /tmp
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.showShortLogName=true",
)

KAFKA_SETTINGS = {
    # Holds every key of the cleaner load, so that one pass cleans it.
    "log.cleaner.dedupe.buffer.size": str(32 * 1024 * 1024),
    # A new partition's segment metadata loads only once this consumer's fetch has returned.
    "rlmm.config.remote.log.metadata.consumer.fetch.max.wait.ms": "50",
    # A lone node that stops cannot deliver its last segment metadata, and would try for 30 s.
    "rlmm.config.remote.log.metadata.producer.delivery.timeout.ms": "6000",
    "rlmm.config.remote.log.metadata.producer.request.timeout.ms": "5000",
    # One that has delivered it would wait 120 s to read it back from its own closed port.
    "rlmm.config.remote.log.metadata.consume.wait.ms": "30000",
    # One that stops just after its start would wait 60 s for its own closed port. Before 4.2
    # the admin client takes only the common settings, so the consumer's are put back.
    "rlmm.config.remote.log.metadata.common.client.default.api.timeout.ms": "6000",
    "rlmm.config.remote.log.metadata.common.client.request.timeout.ms": "5000",
    "rlmm.config.remote.log.metadata.consumer.default.api.timeout.ms": "60000",
    "rlmm.config.remote.log.metadata.consumer.request.timeout.ms": "30000",
    "share.coordinator.state.topic.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.share.min.heartbeat.interval.ms": "200",
    "group.share.heartbeat.interval.ms": "200",
    # After a kill, the node may register again only once its old session has expired.
    "broker.heartbeat.interval.ms": "250",
    "broker.session.timeout.ms": "4000",
}

# Before 3.8, Kafka leads nothing after a kill if eviction has passed this checkpoint (KAFKA-16452).
# One check shows that on a broker of its own; it would end every other check of a kill.
_FRESH_CHECKPOINTS = {"replica.high.watermark.checkpoint.interval.ms": "25"}


class PluginSetUp(NamedTuple):
    """A storage plugin, with the layout of its objects and the settings that choose it."""

    name: str
    layout: str
    settings: dict[str, str]


DELEGATE_SETTING = "rsm.config.tiercheck.delegate.class"
_PLUGINS = {
    name: PluginSetUp(
        "SampleStorageManager",
        "three-object",
        {DELEGATE_SETTING: SAMPLE_PLUGIN_CLASS, "rsm.config.storage.backend": store.sample_backend},
    )
    for name, store in BACKENDS.items()
}
_PLUGINS[DEFAULT_STORE] = PluginSetUp(
    "LocalTieredStorage", "local-tiered-storage", {DELEGATE_SETTING: LOCAL_TIERED_STORAGE}
)


def kraft_launcher(install: kafka.KafkaInstall) -> str:
    """The class that formats and starts a KRaft node of this build."""
    execute = "([Ljava/lang/String;Ljava/io/PrintStream;)I"  # came in 3.9
    can_be_called = install.class_mentions("kafka.tools.StorageTool", execute)
    return LAUNCHER_CLASS if can_be_called else _EARLY_LAUNCHER_CLASS


def compile_tap(install: kafka.KafkaInstall, progress: Progress, launcher: str = "") -> Path:
    """The jar of the gate's tap and of one launcher, by default that for KRaft."""
    wanted = (launcher or kraft_launcher(install)).rpartition(".")[2]
    files = Path(__file__).with_name("java").glob("*.java")
    sources = sorted(f for f in files if f.stem == wanted or not f.stem.endswith("Launcher"))
    return compile_java(install.jdk, "gate tap", sources, install.jars, progress)


class KafkaTarget(base.Target):
    """A release of Apache Kafka, with the gate's tap around its storage plugin."""

    name = "kafka"
    stores = base.STORES
    # A follower gives a partition up if one fetch is larger than a segment may be (KAFKA-17375),
    # and cleaning can grow a full segment. By default a fetch is no larger than the least segment.
    settings_under_stress = partition_timers(500) | {"replica.fetch.max.bytes": "8192"}

    def __init__(self, options: base.TargetOptions) -> None:
        super().__init__(options)
        self.version = kafka.DEFAULT_KAFKA_RELEASE if options.version is None else options.version
        kafka.check_kafka_release(self.version)
        self.kafka_release = self.version
        self.plugin = _PLUGINS[options.store].name
        self._plugin_jars: dict[str, list[Path]] = {"dir": []}
        self._user_options = user_jvm_options()
        self._older: KafkaTarget | None = None
        self._agent: Path | None = None

    def upgrade_from(self, older: str) -> None:
        """Takes an earlier release that runs with KRaft if this one does."""
        release = older.strip().lower().removeprefix("kafka:").strip()
        kafka.check_kafka_release(release)
        if Version(release) >= Version(self.version):
            raise UsageError(f"--upgrade-from: {release} is not older than {self.version}")
        if kafka.uses_zookeeper(release) != kafka.uses_zookeeper(self.version):
            raise UsageError(
                f"--upgrade-from: tiercheck runs Kafka {release} with ZooKeeper, and does not "
                "migrate it to KRaft; name 3.7.0 or a later release"
            )
        self._older = KafkaTarget(dataclasses.replace(self.options, version=release))

    def older_known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns those of the release that it is upgraded from."""
        return self._older.known_issues() if self._older else ()

    def prepare(self, progress: Progress) -> None:
        """Fetches the jars and a JDK, and builds the tap and the class archive."""
        self._install = install = kafka.provision_kafka(self.version, progress)
        is_kraft = not kafka.uses_zookeeper(self.version)
        self._launcher = kraft_launcher(install) if is_kraft else _ZK_LAUNCHER_CLASS
        self._tap = compile_tap(install, progress, self._launcher)
        has_minimum = install.class_mentions(_LOG_CONFIG_CLASS, _SMALL_SEGMENTS_SETTING)
        self._segment_bytes_setting = _SMALL_SEGMENTS_SETTING if has_minimum else "segment.bytes"
        if self._older:
            self._older.prepare(progress)
        self._java = install.jdk.java
        self._classpath = os.pathsep.join(map(str, (*install.jars, self._tap)))
        self._jvm_options = archive_options(
            f"Kafka {self.version}",
            [str(self._java), *JVM_OPTIONS, "-cp", self._classpath],
            lambda site, options: self._cluster(site, _PLUGINS["dir"], (), options=options),
            progress,
        )

    def prepare_store(self, store: str, progress: Progress) -> None:
        """Builds the sample plugin for this store, unless Kafka's own plugin serves it."""
        if self._older:
            self._older.prepare_store(store, progress)
        if store not in self._plugin_jars:
            backend = BACKENDS[store].sample_backend
            self._plugin_jars[store] = provision_sample_plugin(self._install, progress, backend)

    def prepare_metrics(self, progress: Progress) -> None:
        """Fetches the agent that serves them."""
        self._agent = provision_agent(self._install.jdk, progress)

    def cluster(self, site: base.Site) -> base.ManagedCluster:
        """Returns one broker that is its own controller, or has its own ZooKeeper."""
        return self._cluster(site, _PLUGINS[site.store], self._plugin_jars[site.store])

    def prepare_nodes(self, progress: Progress) -> None:
        """Fetches Toxiproxy, which stands between the nodes."""
        self._toxiproxy = provision_toxiproxy(progress)

    def replicated_cluster(self, site: base.Site) -> base.ReplicatedCluster | None:
        """Returns the site's brokers, with a controller or a ZooKeeper beside them."""
        return self._cluster(site, _PLUGINS[site.store], self._plugin_jars[site.store])

    def _cluster(
        self,
        site: base.Site,
        plugin: PluginSetUp,
        jars: Sequence[Path],
        guest: GuestPlugin | None = None,
        *,
        options: Sequence[str] = (),
    ) -> PropertiesCluster:
        """`options`, if there are any, stand in the place of the class archive's and the user's."""
        older = self._older if site.begins_on_older else None
        dialect = self._dialect_from(older) if older else self._dialect()
        cluster = PropertiesCluster(
            site, dialect, layout=plugin.layout, plugin=plugin.name, guest=guest
        )
        agents = {}
        if self._agent is not None:
            for node_id, address in zip(site.node_ids, cluster.serve_metrics(), strict=False):
                agents[node_id] = agent_option(self._agent, address, site.work_folder, self.version)
        cluster_id = format_id(uuid4())
        command = self._command(site, cluster_id, jars, agents, options)
        before = None
        if older:
            before = older._command(site, cluster_id, older._plugin_jars[site.store], agents)
        label, settings = f"Kafka {self.version}", (older or self)._settings(plugin)
        if site.nodes == 1:
            add_lone_node(cluster, label, command, settings, self._zookeeper(), before)
        else:
            zookeeper = self._zookeeper()
            add_linked_nodes(cluster, label, command, settings, zookeeper, self._toxiproxy, before)
        return cluster

    def _command(
        self,
        site: base.Site,
        cluster_id: str,
        plugin_jars: Sequence[Path],
        agents: Mapping[int, str],
        options: Sequence[str] = (),
    ) -> JvmCommand:
        common = [
            *(options or self._jvm_options),
            f"-Djava.io.tmpdir={site.work_folder}",  # the codecs unpack their libraries there
            f"-Duser.home={site.work_folder}",  # where an SDK would look for credentials
        ]
        # An agent does not work in a JVM that lists its classes for the archive.
        last = () if options else self._user_options
        # Last, since the class archive fits only a class path that begins as its own did.
        classpath = os.pathsep.join((self._classpath, *map(str, plugin_jars)))

        def command(node_id: int, node_options: Sequence[str], properties: Path) -> list[str]:
            agent = [agents[node_id]] if node_id in agents else []
            return [
                *(str(self._java), *JVM_OPTIONS, *common, *node_options, *agent, *last),
                *("-cp", classpath, self._launcher, str(properties), cluster_id),
            ]

        return command

    def _dialect_from(self, older: "KafkaTarget") -> Dialect:
        """One that both releases understand."""
        dialect = older._dialect()
        dialect = replace(dialect, own_quirks=dialect.quirks | self._dialect().quirks)
        if older._segment_bytes_setting == self._segment_bytes_setting:
            return dialect
        return replace(dialect, smallest_segment_bytes=SMALLEST_PUBLIC_SEGMENT_BYTES)

    def _settings(self, plugin: PluginSetUp) -> dict[str, str]:
        of_release = _FRESH_CHECKPOINTS if Quirk.STALE_CHECKPOINT in self._dialect().quirks else {}
        return KAFKA_SETTINGS | of_release | {PLUGIN_SETTING: TAP_CLASS} | plugin.settings

    def _zookeeper(self) -> list[str]:
        """The JVM to run it in. Empty with KRaft."""
        java = [str(self._java), *JVM_OPTIONS, "-cp", self._classpath]
        return java if kafka.uses_zookeeper(self.version) else []

    def _dialect(self) -> Dialect:
        return Dialect(
            Deadlines(background_s=30, prompt_s=5),
            segment_bytes_setting=self._segment_bytes_setting,
            # Small segments would otherwise have empty indexes, which no read would exercise.
            topic_settings={"index.interval.bytes": "128"},
            kafka_release=self.version,
            own_quirks=quirks_of(self.version, is_our_set_up=True),
        )
