"""A release, build or checkout of Kafka or of a fork, started from its jars with the gate's tap."""

import glob
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from tiercheck.errors import UsageError
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import provision_jdk
from tiercheck.infra.provision.kafka import RELEASE_PATTERN, KafkaInstall, refuse_if_too_old
from tiercheck.targets.kafka import target as kafka
from tiercheck.targets.target_file.description import KafkaFolder
from tiercheck.targets.target_file.kafka_jars import find_kafka_jars

# Any other suffix is a fork's, whose numbers need not be Kafka's.
_KAFKAS_VERSION = re.compile(rf"({RELEASE_PATTERN})(-SNAPSHOT|-rc\d+)?", re.IGNORECASE)
_PLUGIN_PATH_SETTING = "remote.log.storage.manager.class.path"


class KafkaHome:
    """The folder that `[kafka]` names. Its constructor checks that the jars are there."""

    def __init__(self, described: KafkaFolder, path_of: Callable[[str], Path]) -> None:
        self._options = described.jvm_options
        self._home = path_of(described.home)
        self.version, self._jars = find_kafka_jars(self._home)
        kafkas = _KAFKAS_VERSION.fullmatch(self.version)
        self.release = kafkas[1] if kafkas else None  # a snapshot is held to the coming release
        if self.release:
            refuse_if_too_old(self.release)
        self._further: list[str] = []
        for pattern in map(path_of, described.classpath):
            if not (matches := sorted(glob.glob(str(pattern)))):  # noqa: PTH207  # it is absolute
                raise UsageError(f"kafka.classpath: nothing matches {pattern}")
            self._further += matches

    def prepare(self, progress: Progress) -> KafkaInstall:
        """Finds a JDK, and compiles the tap against this folder's jars."""
        self._install = KafkaInstall(self.version, provision_jdk(progress), tuple(self._jars))
        self._launcher = kafka.kraft_launcher(self._install)
        self.tap = kafka.compile_tap(self._install, progress, self._launcher)
        return self._install

    def command(self, plugin_jars: list[Path]) -> list[str]:
        """With placeholders."""
        jars = (*self._jars, self.tap, *self._further, *plugin_jars)
        logging = [
            f"-D{setting}=file:{self._home / 'config' / file}"
            for setting, file in (
                ("log4j2.configurationFile", "log4j2.yaml"),
                ("log4j.configuration", "log4j.properties"),
            )
            if (self._home / "config" / file).exists()
        ]
        literal = [str(self._install.jdk.java), *kafka.JVM_OPTIONS, *logging]
        literal += ["-cp", os.pathsep.join(map(str, jars))]
        return [
            *(word.replace("${", "$${") for word in literal),
            *(
                f"-D{name}=${{config_dir}}"
                for name in ("kafka.logs.dir", "java.io.tmpdir", "user.home")
            ),
            *self._options,
            *(self._launcher, "${properties}", "${cluster_id}"),
        ]

    def tapped(self, settings: Mapping[str, str]) -> dict[str, str]:
        """The settings, with the tap around whatever plugin they name."""
        changes = {kafka.PLUGIN_SETTING: kafka.TAP_CLASS}
        if settings[kafka.PLUGIN_SETTING] != kafka.TAP_CLASS:
            changes[kafka.DELEGATE_SETTING] = settings[kafka.PLUGIN_SETTING]
        if path := settings.get(_PLUGIN_PATH_SETTING):
            # With the tap among the plugin's jars, Kafka's own loader holds both.
            changes[_PLUGIN_PATH_SETTING] = f"{self.tap}{os.pathsep}{path}"
        return {**settings, **changes}
