"""What `tiercheck certify` was asked to do, checked before anything is downloaded or started."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tiercheck.catalogue.requirements import Catalogue, load_whole_catalogue
from tiercheck.certify.samples import broken_variants, sample_settings
from tiercheck.config.secret import Secret
from tiercheck.errors import UsageError, unknown_name
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE, check_kafka_release
from tiercheck.plugin import settings
from tiercheck.plugin.subject import Stage
from tiercheck.stores.sample_plugin import SAMPLE_BACKENDS, SAMPLE_PLUGIN_CLASS

STORAGE_STAGES = (Stage.DIRECT, Stage.FAULTS, Stage.BROKER)
DEFAULT_CALL_TIMEOUT_S = 30
# The areas whose checks send data through a plugin. The others judge the broker alone.
_TIERING_AREAS = ("OFF", "LSO", "DEL", "FETCH", "RET")


@dataclass(frozen=True, kw_only=True)
class CertifyOptions:
    """The flags of `tiercheck certify`. A contradiction among them is refused at once."""

    seed: int
    classpath: tuple[str, ...] = ()
    class_name: str | None = None
    rlmm_class: str | None = None
    config: Path | None = None
    sample: str | None = None
    mutant: str | None = None
    kafka: str = DEFAULT_KAFKA_RELEASE
    store: str | None = None  # None: whichever of ours the settings name
    stage: str | None = None
    only: str | None = None
    profile: str = "quick"
    call_timeout_s: float = DEFAULT_CALL_TIMEOUT_S
    jvm_options: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # the names of those that the plugin gets from our environment
    allow_not_run: bool = False
    operator: str = ""
    out: Path | None = None

    def __post_init__(self) -> None:
        check_kafka_release(self.kafka)
        if self.sample is not None and self.sample not in SAMPLE_BACKENDS:
            raise unknown_name("backend of the sample plugin", self.sample, SAMPLE_BACKENDS)
        if self.mutant is not None and self.mutant not in broken_variants():
            raise unknown_name("broken variant", self.mutant, broken_variants())
        if self.backend and (self.classpath or self.class_name):
            raise UsageError("--sample and --mutant bring their own --classpath and --class")
        if not (self.storage_class or self.rlmm_class):
            raise UsageError("name the plugin with --class, --rlmm-class or --sample")
        if any(not each.startswith("-") for each in self.jvm_options):
            raise UsageError("a JVM option begins with a dash, as in --jvm-option=-Dname=value")
        if self.only is not None:
            self.catalogue.select(self.only)
        if impossible := [stage for stage in self.stages if stage not in self.possible_stages]:
            flag = "--rlmm-class" if impossible[0] is Stage.METADATA else "--class"
            raise UsageError(f"the stage {impossible[0]} needs {flag}")

    @property
    def backend(self) -> str | None:
        """Of the sample plugin, if that is what is judged."""
        return self.sample or (broken_variants()[self.mutant].backend if self.mutant else None)

    @property
    def storage_class(self) -> str | None:
        """The class of the RemoteStorageManager, if one is judged."""
        if self.mutant is not None:
            return broken_variants()[self.mutant].class_name
        return SAMPLE_PLUGIN_CLASS if self.sample else self.class_name

    @property
    def possible_stages(self) -> tuple[Stage, ...]:
        """The stages for which a plugin was given."""
        storage = STORAGE_STAGES if self.storage_class else ()
        return (*storage, Stage.METADATA) if self.rlmm_class else storage

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages to run, in their usual order."""
        if self.stage is None:
            return self.possible_stages
        names = [name.strip().lower() for name in self.stage.split(",")]
        for name in names:
            if name not in tuple(Stage):
                raise unknown_name("stage", name, map(str, Stage))
        return tuple(stage for stage in Stage if stage in names)

    @property
    def catalogue(self) -> Catalogue:
        """The requirements that bear on the given plugins."""
        areas = ("RSM", *_TIERING_AREAS) if self.storage_class else ()
        return load_whole_catalogue().narrowed((*areas, "RLMM") if self.rlmm_class else areas)

    def storage_settings(self, notice: Callable[[str], None]) -> settings.PluginSettings:
        """Return the RemoteStorageManager's settings. The user's win over the sample's."""
        own = sample_settings(self.backend) if self.backend else settings.PluginSettings()
        if self.config is None:
            return own
        given = settings.read_settings(self.config, settings.RSM_PREFIX, notice)
        return settings.PluginSettings(own.templates | given.templates, given.environment)

    def metadata_settings(self, notice: Callable[[str], None]) -> settings.PluginSettings:
        """Return the RemoteLogMetadataManager's settings."""
        if self.config is None:
            return settings.PluginSettings()
        is_alone = self.storage_class is None
        given = settings.read_settings(
            self.config, settings.RLMM_PREFIX, notice, takes_bare_keys=is_alone
        )
        if keys := given.keys_with(*settings.STORE_PLACEHOLDERS):
            raise UsageError(
                f"{keys[0]} names a store, but a RemoteLogMetadataManager gets none from tiercheck;"
                " its placeholders are ${scratch}, ${cache} and ${env.NAME}"
            )
        return given

    def environment(self) -> dict[str, Secret]:
        """Return the variables that `--env` names."""
        if not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in self.variables):
            raise UsageError("--env takes the name of a variable that is set, and not its value")
        if unset := [name for name in self.variables if name not in os.environ]:
            raise UsageError(f"--env {unset[0]}: that variable is not set")
        return {name: Secret(os.environ[name]) for name in self.variables}

    def command(self, only: str | None) -> str:
        """One that repeats this run, or the part of it that `only` names."""
        flags = {
            "classpath": ":".join(self.classpath),
            "class": self.class_name,
            "rlmm-class": self.rlmm_class,
            "sample": self.sample,
            "mutant": self.mutant,
            "config": self.config,
            "store": self.store,
            "kafka": self.kafka,
            "stage": self.stage,
            "only": only,
            "seed": str(self.seed),
            "profile": self.profile != "quick" and self.profile,
            "call-timeout": self.call_timeout_s != DEFAULT_CALL_TIMEOUT_S
            and f"{self.call_timeout_s:g}s",
        }
        words = [word for flag, value in flags.items() if value for word in (f"--{flag}", value)]
        words += [f"--jvm-option={_shown(each)}" for each in self.jvm_options]
        words += [word for name in self.variables for word in ("--env", name)]
        return shlex.join(["tiercheck", "certify", *map(str, words)])


def _shown(jvm_option: str) -> str:
    """A system property's value is shown only where a setting's would be."""
    properties = settings.literally(settings.system_properties([jvm_option]))
    for name, value in settings.PluginSettings(properties).shown().items():
        return f"-D{name}={value}"
    return jvm_option
