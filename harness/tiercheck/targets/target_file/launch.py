"""How one process of a described broker is configured and run."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from tiercheck.config.placeholders import fill, names_in
from tiercheck.config.properties import format_properties
from tiercheck.config.scrubbing import Scrubber
from tiercheck.infra.process import ServerProcess
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE, KafkaInstall, provision_kafka
from tiercheck.stores import sample_plugin
from tiercheck.stores.kinds import BACKENDS, DEFAULT_STORE
from tiercheck.targets.base import Site
from tiercheck.targets.kafka import target as kafka
from tiercheck.targets.node_settings import REPLICATED, node_settings
from tiercheck.targets.target_file.description import Description
from tiercheck.targets.target_file.kafka_folder import KafkaHome
from tiercheck.targets.target_file.script import ScriptProcess
from tiercheck.targets.target_file.validation import texts_of

ValueOf = Callable[[str], str]

_SHARED_FOLDERS = ("data_dir", "config_dir")


class Launch:
    """Makes the files and the process of each node from a target file."""

    def __init__(self, described: Description, folder: Path, at_once: Callable[[str], str]) -> None:
        """`at_once` fills in a text that needs nothing of a node."""
        self._described = described
        self._folder = folder
        self._image = at_once(described.container.image) if described.container else ""
        self.home: KafkaHome | None = None
        if described.kafka is not None:
            self.home = KafkaHome(described.kafka, lambda text: self._path(at_once(text)))
        names_plugin = kafka.PLUGIN_SETTING in described.properties
        self.has_sample_plugin = bool(self.home) and not names_plugin
        self.has_plugin_tap = (
            bool(self.home) or described.properties.get(kafka.PLUGIN_SETTING) == kafka.TAP_CLASS
        )
        self.names = {name for _, text in texts_of(described) for name in names_in(text)}
        own = described.properties | (nodes.properties if (nodes := described.three_nodes) else {})
        self.has_our_log_dirs = described.takes_kafka_settings and "log.dirs" not in own
        # Otherwise a wipe of that folder would leave the node's data where it is.
        self.uses_data_dir = self.has_our_log_dirs or "data_dir" in self.names
        self._plugin_jars: list[Path] = []

    def prepare(self, progress: Progress) -> None:
        """Pulls the image, and builds the tap and the sample plugin if the file uses them."""
        if self._image:
            from tiercheck.infra.container_engine import require_image  # slow to import

            require_image(self._image, progress)
        install = self.home.prepare(progress) if self.home else None
        if self.has_sample_plugin or "sample_plugin" in self.names:
            self._build_sample_plugin(
                install or provision_kafka(DEFAULT_KAFKA_RELEASE, progress), progress
            )

    def write_files(self, site: Site, value_of: ValueOf, further: Mapping[str, str]) -> None:
        """`further` holds Kafka's settings for the listeners, as the site needs them."""
        folder = Path(value_of("config_dir"))
        folder.mkdir(parents=True)
        Path(value_of("data_dir")).mkdir()
        texts = {name: fill(text, value_of) for name, text in self._described.files.items()}
        texts.setdefault(
            "server.properties", format_properties(self._settings(site, value_of, further))
        )
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        if "sample_plugin" in self.names and not (jars := Path(value_of("sample_plugin"))).exists():
            jars.mkdir()
            for number, jar in enumerate(self._plugin_jars):
                shutil.copyfile(jar, jars / f"{number}-{jar.name}")

    def process(
        self, site: Site, label: str, value_of: ValueOf, log: Path, scrubber: Scrubber
    ) -> ServerProcess:
        """Returns one node's container, JVM or command, not yet started."""
        described, filled = self._described, partial(fill, value_of=value_of)
        way = described.command or described.container or described.kafka
        assert way is not None
        environment = {"AWS_EC2_METADATA_DISABLED": "true"}
        environment |= site.gate.as_environment() if self.has_plugin_tap else {}
        environment |= {name: filled(text) for name, text in way.environment.items()}
        arguments = (
            described.three_nodes.arguments if site.nodes > 1 and described.three_nodes else ()
        )
        if container := described.container:
            from tiercheck.infra.container import ContainerProcess

            return ContainerProcess(
                label,
                self._image,
                [filled(word) for word in (*container.command, *arguments)],
                environment,
                log,
                entrypoint=container.entrypoint and [filled(word) for word in container.entrypoint],
                mounts=self._mounts(container.mounts, value_of),
                user=container.user and filled(container.user),
                scrubber=scrubber,
            )
        if self.home:
            java = self.home.command(self._plugin_jars[1:])
            return ServerProcess(
                label, [filled(w) for w in java], environment, log, scrubber=scrubber
            )
        assert described.command is not None
        command = self.command([*described.command.run, *arguments], value_of)
        return ScriptProcess(label, command, environment, log, scrubber)

    def command(self, words: Sequence[str], value_of: ValueOf) -> list[str]:
        """A program with a slash in its name is found from the target file's folder."""
        program, *arguments = (fill(word, value_of) for word in words)
        return [str(self._path(program)) if os.sep in program else program, *arguments]

    def _build_sample_plugin(self, install: KafkaInstall, progress: Progress) -> None:
        store = BACKENDS.get(self._described.store_kind, BACKENDS[DEFAULT_STORE])
        plugin = sample_plugin.provision_sample_plugin(install, progress, store.sample_backend)
        self._plugin_jars = [kafka.compile_tap(install, progress), *plugin]

    def _settings(
        self, site: Site, value_of: ValueOf, further: Mapping[str, str]
    ) -> dict[str, str]:
        described, own = self._described, dict(self._described.properties)
        if site.nodes > 1 and described.three_nodes:
            own |= described.three_nodes.properties
        if not described.takes_kafka_settings:
            return {key: fill(text, value_of) for key, text in own.items()}
        settings = node_settings(
            port=int(value_of("port")),
            controller_port=int(value_of("port.controller")),
            data_folder=Path(value_of("data_dir")),
            log_folders=site.log_folders,
        )
        settings |= kafka.KAFKA_SETTINGS | dict(further) | (REPLICATED if site.nodes > 1 else {})
        if self.has_sample_plugin:
            sample = {
                kafka.PLUGIN_SETTING: kafka.TAP_CLASS,
                kafka.DELEGATE_SETTING: sample_plugin.SAMPLE_PLUGIN_CLASS,
            }
            if store := BACKENDS.get(described.store_kind):
                templates = sample_plugin.sample_templates(store.sample_backend)
                sample |= {f"rsm.config.{key}": text for key, text in templates.items()}
            own = sample | own
        settings |= {key: fill(text, value_of) for key, text in own.items()} | dict(site.settings)
        return self.home.tapped(settings) if self.home else settings

    def _mounts(self, wanted: Mapping[str, str], value_of: ValueOf) -> dict[Path, str]:
        """Our folders keep their paths, so that a placeholder means the same on both sides."""
        names = (*_SHARED_FOLDERS, *self.names.intersection(("store_dir", "sample_plugin")))
        mounts = {Path(value_of(name)): value_of(name) for name in names}
        return mounts | {
            self._path(fill(k, value_of)): fill(v, value_of) for k, v in wanted.items()
        }

    def _path(self, text: str) -> Path:
        return self._folder / os.path.expanduser(text)  # noqa: PTH111  # Path's can raise
