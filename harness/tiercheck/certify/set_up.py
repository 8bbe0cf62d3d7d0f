"""From the options to subjects that are ready for checks: jars, driver, store and first contact."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

import tiercheck.plugin
from tiercheck.certify import class_path
from tiercheck.certify.certificate import Jar, PluginFacts, SubjectFacts
from tiercheck.certify.options import CertifyOptions
from tiercheck.certify.preflight import (
    METADATA_MANAGER,
    STORAGE_MANAGER,
    FirstWrite,
    first_write,
    identify,
)
from tiercheck.certify.samples import provision_broken_variants, sample_settings
from tiercheck.certify.store import CertificationStore
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.java import compile_java
from tiercheck.infra.provision.kafka import KafkaInstall, provision_kafka
from tiercheck.infra.provision.toxiproxy import provision_toxiproxy
from tiercheck.kafka.cluster_handle import Control
from tiercheck.plugin.fixture import Jvms
from tiercheck.plugin.settings import PluginSettings
from tiercheck.plugin.subject import Stage, StoreVisibility, Subject
from tiercheck.stores.sample_plugin import SAMPLE_PLUGIN_CLASS, provision_sample_plugin

_DRIVER = Path(tiercheck.plugin.__file__).with_name("driver")
_STORES = {
    StoreVisibility.SCRATCH: "a local folder",
    StoreVisibility.UNSEEN: "one that tiercheck cannot see",
}


class SetUp:
    """What all stages of a certification share."""

    def __init__(self, options: CertifyOptions, notice: Callable[[str], None]) -> None:
        """Reads the user's files, and starts nothing."""
        self._options = options
        self._jars = class_path.expand_class_path(options.classpath) if options.classpath else []
        class_path.require_readable_jars(self._jars)
        has_storage = options.storage_class is not None
        self._settings = {
            STORAGE_MANAGER: options.storage_settings(notice) if has_storage else PluginSettings(),
            METADATA_MANAGER: options.metadata_settings(notice),
        }
        self.store = CertificationStore(options.store, self._settings[STORAGE_MANAGER])
        self._environment = options.environment()
        self.first_write = FirstWrite(StoreVisibility.UNSEEN)
        self._subjects: dict[str, Subject] = {}
        self._plugins: list[PluginFacts] = []
        self._hashed: list[Jar] = []
        self._java_version = ""

    def start(self, cleanup: ExitStack, folder: Path, logs: Path, progress: Progress) -> None:
        """Build the jars, start the store, and try each plugin once."""
        options = self._options
        kafka = provision_kafka(options.kafka, progress)
        driver = compile_java(
            kafka.jdk, "driver", sorted(_DRIVER.glob("*.java")), kafka.jars, progress
        )
        jars = class_path.copy_class_path(
            self._jars or self._sample_jars(kafka, progress), folder / "jars"
        )
        self._hashed += [Jar(jar.name, class_path.sha256_of(jar)) for jar in jars]
        classes = {STORAGE_MANAGER: options.storage_class, METADATA_MANAGER: options.rlmm_class}
        for interface, class_name in classes.items():
            if class_name is not None:
                self._subjects[interface] = Subject(
                    class_name=class_name.strip(),
                    classpath=tuple(map(str, jars)),
                    settings=self._settings[interface],
                    kafka_release=options.kafka,
                    java=str(kafka.jdk.java),
                    driver_classpath=tuple(map(str, (*kafka.jars, driver))),
                    work_folder=str(folder),
                    call_timeout_s=options.call_timeout_s,
                    jvm_options=options.jvm_options,
                    environment=self._environment,
                )
        if options.rlmm_class is not None:
            with closing(Jvms(self._subjects[METADATA_MANAGER], logs)) as jvms:
                self._identify(jvms, METADATA_MANAGER)
        if options.storage_class is not None:
            self.store.start(cleanup, folder / "store", logs, progress)
            self._meet_storage_manager(logs, progress)

    def subject_of(self, stage: Stage) -> Subject:
        """Return the plugin that a stage judges."""
        return self._subjects[METADATA_MANAGER if stage is Stage.METADATA else STORAGE_MANAGER]

    def sample_subject(self, progress: Progress) -> Subject:
        """Return the sample plugin, on the store of the plugin that is judged."""
        assert self.store.backend is not None
        backend = self.store.backend.sample_backend
        jars = provision_sample_plugin(
            provision_kafka(self._options.kafka, progress), progress, backend
        )
        return replace(
            self._subjects[STORAGE_MANAGER],
            class_name=SAMPLE_PLUGIN_CLASS,
            classpath=tuple(map(str, jars)),
            settings=sample_settings(backend),
            jvm_options=(),
            environment={},
        )

    def facts(self) -> SubjectFacts:
        """Return what the certificate says of the plugins and their store."""
        has_storage = self._options.storage_class is not None
        store = (
            _STORES.get(self.first_write.visibility, self.store.description) if has_storage else ""
        )
        return SubjectFacts(
            tuple(self._plugins),
            tuple(self._hashed),
            self._options.kafka,
            self._java_version,
            store,
        )

    def _sample_jars(self, kafka: KafkaInstall, progress: Progress) -> list[Path]:
        if self._options.backend is None:
            return []
        jars = provision_sample_plugin(kafka, progress, self._options.backend)
        if self._options.mutant is None:
            return jars
        return [provision_broken_variants(kafka, self._options.backend, jars, progress), *jars]

    def _meet_storage_manager(self, logs: Path, progress: Progress) -> None:
        progress("Loading the plugin, and making a first small write")
        subject = replace(
            self._subjects[STORAGE_MANAGER],
            store=self.store.place,
            longest_key_part=self.store.longest_key_part,
        )
        with closing(Jvms(subject, logs)) as jvms:
            self._identify(jvms, STORAGE_MANAGER)
            self.first_write = first_write(jvms)
        subject = replace(subject, visibility=self.first_write.visibility)
        if Control.S3_FAULTS in subject.controls and Stage.FAULTS in self._options.stages:
            subject = replace(subject, toxiproxy=str(provision_toxiproxy(progress)))
        self._subjects[STORAGE_MANAGER] = subject

    def _identify(self, jvms: Jvms, interface: str) -> None:
        found, subject = identify(jvms, interface), jvms.subject
        self._java_version = found.java
        origin = Path(found.origin)
        if (
            jar := Jar(origin.name, class_path.sha256_of(origin))
        ) not in self._hashed:  # one of Kafka's own
            self._hashed.append(jar)
        name = interface.rpartition(".")[2]
        self._plugins.append(
            PluginFacts(name, subject.class_name, jar.name, subject.settings.shown())
        )
