"""All that a check's process knows about the plugin under test. It travels as JSON."""

from enum import StrEnum

import msgspec
from packaging.version import Version

from tiercheck.config.scrubbing import Scrubber
from tiercheck.config.secret import Secret
from tiercheck.kafka.cluster_handle import Control
from tiercheck.plugin.settings import PluginSettings, literally, system_properties
from tiercheck.stores.kinds import AnyPlace, backend_of


class Stage(StrEnum):
    """A part of a certification, which `--stage` can choose."""

    DIRECT = "direct"
    FAULTS = "faults"
    BROKER = "broker"
    METADATA = "metadata"


class StoreVisibility(StrEnum):
    """Where the plugin's first write landed."""

    SERVER = "server"
    SCRATCH = "scratch"
    UNSEEN = "unseen"


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    """The plugin, its settings, and the Kafka and the store that it is given."""

    class_name: str
    classpath: tuple[str, ...]  # the plugin's own jars; none if Kafka's hold the class
    settings: PluginSettings
    kafka_release: str
    java: str
    driver_classpath: tuple[str, ...]  # Kafka's jars, and last the driver's
    work_folder: str
    call_timeout_s: float
    store: AnyPlace | None = None  # each check makes a place of its own on the same server
    longest_key_part: int | None = None  # a limit of our server, which its cloud does not have
    jvm_options: tuple[str, ...] = ()
    environment: dict[str, Secret] = {}  # the variables that the user passes on
    toxiproxy: str | None = None  # the program
    visibility: StoreVisibility = StoreVisibility.UNSEEN

    @property
    def controls(self) -> frozenset[Control]:
        """What checks can do to the store in which the first write landed."""
        has_proxy = bool(self.store and backend_of(self.store).protocol(self.store))
        has_faults = self.visibility is StoreVisibility.SERVER and has_proxy
        offered = {
            Control.STORE: self.visibility is not StoreVisibility.UNSEEN,
            Control.S3_FAULTS: has_faults,
            Control.STORE_LINK: has_faults and self.toxiproxy is not None,
        }
        return frozenset(control for control, is_offered in offered.items() if is_offered)

    def ids_of(self, broker_id: int) -> dict[str, int]:
        """What this Kafka release adds to the settings of either kind of plugin."""
        has_node_id = Version(self.kafka_release) >= Version("4.4")
        return {"broker.id": broker_id} | ({"node.id": broker_id} if has_node_id else {})

    def scrubber(self, *further: Secret) -> Scrubber:
        """Return what removes the settings' hidden values and the store's keys from a text."""
        identities = backend_of(self.store).identities(self.store) if self.store else []
        hidden = (*self.settings.hidden(), *self._passed_on().hidden())
        return Scrubber((*hidden, *identities, *self._store_secrets(), *further))

    def credentials(self) -> list[Secret]:
        """Return the secrets that a plugin is wrong to print."""
        given = (*self.settings.credentials(), *self._passed_on().credentials())
        return [*given, *self._store_secrets()]

    def _passed_on(self) -> PluginSettings:
        """The variables and the system properties, which may be secrets as any setting may."""
        return PluginSettings(literally(self.environment | system_properties(self.jvm_options)))

    def _store_secrets(self) -> list[Secret]:
        return backend_of(self.store).secrets(self.store) if self.store else []
