"""Apache Kafka with the vendor's plugin in it, behind the gate's tap."""

import os
import shlex

from tiercheck.certify.preflight import FirstWrite
from tiercheck.infra.provision.cache import Progress
from tiercheck.kafka.cluster_handle import StoreLocation
from tiercheck.plugin.jvm import bare_environment
from tiercheck.plugin.sandbox import Sandbox
from tiercheck.plugin.settings import RSM_PREFIX
from tiercheck.plugin.subject import Subject
from tiercheck.stores.kinds import backend_of
from tiercheck.targets.base import ManagedCluster, Site, TargetOptions
from tiercheck.targets.kafka.target import DELEGATE_SETTING, KafkaTarget, PluginSetUp
from tiercheck.targets.side_servers import GuestPlugin


class KafkaWithPlugin(KafkaTarget):
    """The target of a certification's `broker` stage."""

    def __init__(self, subject: Subject, first_write: FirstWrite) -> None:
        super().__init__(TargetOptions(subject.kafka_release))
        self.plugin = subject.class_name.rpartition(".")[2]
        self._subject = subject
        self._first_write = first_write

    def prepare_metrics(self, progress: Progress) -> None:
        """Fetches nothing, since the broker's metrics say nothing about a plugin."""

    def cluster(self, site: Site) -> ManagedCluster:
        """Return a broker whose plugin has a sandbox of its own."""
        subject, place = self._subject, Sandbox(self._subject)
        settings = {RSM_PREFIX + key: value.revealed for key, value in place.settings().items()}
        settings[DELEGATE_SETTING] = subject.class_name
        if subject.classpath:
            # With the tap among the plugin's jars, Kafka's own loader and wrapper hold both.
            jars = os.pathsep.join((str(self._tap), *subject.classpath))
            settings["remote.log.storage.manager.class.path"] = jars
        environment = bare_environment(subject, place.folder)
        if subject.jvm_options:  # the launcher reads them from there
            environment["JDK_JAVA_OPTIONS"] = shlex.join(subject.jvm_options)
        guest = GuestPlugin(self._location(place), environment, subject.scrubber())
        return self._cluster(site, PluginSetUp(self.plugin, "", settings), (), guest)

    def _location(self, sandbox: Sandbox) -> StoreLocation | None:
        written = self._first_write
        if written.layout is None or not written.is_readable:
            return None
        place = sandbox.places[written.visibility]
        place = backend_of(place).within(place, written.key_prefix)
        return StoreLocation(place, written.layout, self.plugin)
