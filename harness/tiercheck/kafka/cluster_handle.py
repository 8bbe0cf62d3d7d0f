"""All that a check's process knows about a cluster. It travels as JSON."""

from collections.abc import Mapping
from enum import StrEnum

import msgspec

from tiercheck.config.secret import Secret
from tiercheck.faults.toxics import Link
from tiercheck.kafka.quirks import Quirk, quirks_of
from tiercheck.kafka.security import PLAINTEXT, Security
from tiercheck.kafka.setting_names import Alias
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.stores.kinds import AnyPlace
from tiercheck.stores.layouts import OPAQUE
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.wire.codes import OffsetQuery
from tiercheck.wire.metrics import TOPIC_LABEL, Metric


class Capability(StrEnum):
    """What the broker has, never what it does well. Without it a check is `unsupported`."""

    TIERING = "tiering"
    COMPACTION = "compaction"
    TIERED_COMPACTION = "compaction on a tiered topic"
    IDEMPOTENCE = "idempotent writes"
    TRANSACTIONS = "transactions"
    DELETE_RECORDS = "DeleteRecords"
    MAX_TIMESTAMP = "ListOffsets -3"
    LOCAL_START = "ListOffsets -4"
    LAST_TIERED = "ListOffsets -5"
    PENDING_UPLOAD = "ListOffsets -6"
    COPY_DISABLE = "remote.log.copy.disable"
    COPY_LAG = "remote.copy.lag.ms"
    METADATA_TOPIC = "__remote_log_metadata"
    TIME_RETENTION = "retention by time"
    SIZE_RETENTION = "retention by size"
    LOCAL_TIER = "a local tier"  # what is uploaded can still be read without the store
    BACKGROUND_UPLOAD = "uploads in the background"  # a write is acknowledged before its upload
    # As in Kafka: none outgrows `segment_bytes`, a filler has one to itself, and the active one is
    # neither cleaned nor uploaded.
    SEGMENTS = "segments that roll by size"


# The ListOffsets queries that a broker may lack.
QUERY_CAPABILITIES = {
    OffsetQuery.MAX_TIMESTAMP: Capability.MAX_TIMESTAMP,
    OffsetQuery.LOCAL_START: Capability.LOCAL_START,
    OffsetQuery.LAST_TIERED: Capability.LAST_TIERED,
    OffsetQuery.PENDING_UPLOAD: Capability.PENDING_UPLOAD,
}
# The Kafka release that brought each of the later ones.
CAPABILITY_SINCE = {
    Capability.LAST_TIERED: "3.9.0",
    Capability.COPY_DISABLE: "3.9.0",
    Capability.PENDING_UPLOAD: "4.2.0",
    Capability.COPY_LAG: "4.4.0",
}


class Control(StrEnum):
    """What the harness may do to the cluster. Without it a check is `not-run`."""

    STORE = "access to the store"
    GATE = "store faults"
    S3_FAULTS = "S3 faults"
    CLIENT_LINK = "TCP faults between clients and the broker"
    STORE_LINK = "TCP faults between the broker and its store"
    PAUSE = "pausing a broker"
    RESTART = "restarting a broker"
    POWER_LOSS = "dropping unsynced writes"
    DATA_FOLDER = "access to a broker's data folder"
    BROKER_SETTINGS = "changing broker settings"
    OWN_CLUSTER = "starting another cluster"
    LOG_FOLDERS = "giving a broker a second log folder"
    UPGRADE = "changing a node's release"
    # No target lists these seven; `ClusterHandle.offers` works them out.
    METRICS = "the broker's metrics"
    PLUGIN_FAULTS = "faults inside a plugin"  # the gate's whole set, of which S3 shows only some
    LAYOUT = "a store layout that tiercheck can read"
    SEALING = "sealing a segment"
    UPLOADS = "a way to see what is uploaded (ListOffsets -5, or the store)"
    FINISHED_UPLOADS = "a way to see which uploads have finished (ListOffsets -5)"
    COLD_READS = "a proof that a read is remote (ListOffsets -4, the store's journal, or a wipe)"
    # Those of a cluster with several nodes; `NodeControl` says what each call does.
    NODES = "a cluster of three nodes"
    STOP_NODE = "stopping one node"  # stop, kill and start; it comes with NODES unless withheld
    PAUSE_NODE = "pausing one node"  # pause and resume
    WIPE_NODE = "wiping one node's disk"
    CUT_OFF_NODE = "cutting one node off"  # cut_off and reconnect
    CONTROL_PLANE = "cutting the nodes off from their control plane"  # `ControlLinks`


class ColdReadProof(StrEnum):
    """How a target shows that a read is served from the store."""

    LOCAL_START = "local-start"  # ListOffsets -4 lies above the offset
    STORE_JOURNAL = "store-journal"  # its object was read while we fetched it
    WIPE = "wipe"  # the broker has restarted, and no local file holds it
    RESTART = "restart"  # the broker has restarted, and has read the offset's object since


class Roll(StrEnum):
    """When a broker rolls its active segment."""

    EARLY = "early"  # before an append that would not fit, as Kafka does
    LATE = "late"  # before the append that follows the one that filled it
    BY_TIME = "by time"


class Sealing(msgspec.Struct, frozen=True):
    """How a topic's active segment is made to roll."""

    segment_bytes: int
    size_setting: str | None = "segment.bytes"  # None if the broker takes no such setting
    roll: Roll = Roll.EARLY
    # None if the broker takes no batch as large as a segment, so that it is filled in pieces.
    topic_settings: dict[str, str] | None = {}
    segment_ms: int | None = None  # `BY_TIME` sets this around a filler, if the broker takes it
    pause_s: float = 0  # and waits this long for the roll


class SettingLimit(msgspec.Struct, frozen=True):
    """A topic setting that the broker refuses, ignores or clamps."""

    name: str
    value: str  # which checks ask for only to have the setting out of their way
    substitute: str | None  # what does as well; None leaves the setting out
    reason: str
    is_tiered_only: bool = False
    clamped_to: str | None = None  # what the broker made of `value`, and so does take


class CleanerLoad(msgspec.Struct, frozen=True):
    """A partition that takes this target's cleaner long enough to be throttled and watched."""

    records: int
    value_bytes: int
    segment_bytes: int
    throttled_read_s: float  # the throttle lets the partition be read once in this time


class Dialect(msgspec.Struct, frozen=True):
    """What differs between brokers, so that no check has to know."""

    deadlines: Deadlines
    # Kafka's throttle lets a pass of under 300 ms go free. Small records make a long one.
    cleaner_load: CleanerLoad = CleanerLoad(
        records=500_000, value_bytes=16, segment_bytes=1024 * 1024, throttled_read_s=1.2
    )
    segment_bytes_setting: str = "segment.bytes"
    segment_bytes: int = 4096
    topic_settings: dict[str, str] = {}
    # Dynamic broker settings under which a broker that can compact tiered topics refuses to.
    refusal_of_tiered_compaction: dict[str, str] = {}
    starts_cheaply: bool = False  # then each long search gets a broker, beside the others
    setting_names: dict[str, tuple[Alias, ...]] = {}
    replication_factor: int = -1  # the broker's default
    replicas: tuple[int, ...] = ()  # node IDs, if a check's topics must be told to share a leader
    reads_settings_back: bool = False  # it may accept a setting and then clamp or ignore it
    seal_command: tuple[str, ...] = ()  # with ${topic} and ${partition}; without one, by size
    cold_read_proof: ColdReadProof = ColdReadProof.LOCAL_START
    # The release of Apache Kafka that the broker is. It has that release's quirks, and a check
    # that needs a later capability is not applicable.
    kafka_release: str | None = None
    own_quirks: frozenset[Quirk] = frozenset()  # beside those of its release
    evicts_by_wipe: bool = False
    wiped_paths: tuple[str, ...] = ()  # patterns within the data folder
    sealing: Sealing | None = None  # by default as in Kafka, at `segment_bytes`
    tiered_sealing: Sealing | None = None  # if it differs on a tiered topic
    setting_limits: tuple[SettingLimit, ...] = ()
    smallest_segment_bytes: int = 0  # whatever a check asks for
    unshown_settings: frozenset[str] = frozenset()  # they take effect, but cannot be read back

    def sealing_for(self, settings: Mapping[str, object]) -> Sealing:
        """How a topic that is created with these settings is sealed."""
        own = self.tiered_sealing if asks_for_tiering(settings) else None
        return own or self.sealing or Sealing(self.segment_bytes, self.segment_bytes_setting)

    @property
    def quirks(self) -> frozenset[Quirk]:
        """The workarounds that checks use on this broker."""
        return quirks_of(self.kafka_release) | self.own_quirks

    @property
    def wipes(self) -> bool:
        """Whether every cold read costs a restart, in which the local copies are removed."""
        restarts = self.cold_read_proof in (ColdReadProof.WIPE, ColdReadProof.RESTART)
        return self.evicts_by_wipe or restarts


def asks_for_tiering(settings: Mapping[str, object]) -> bool:
    """Whether these topic settings turn tiering on."""
    return str(settings.get("remote.storage.enable")).lower() == "true"


class StoreLocation(msgspec.Struct, frozen=True):
    """Where a cluster's objects are, and how they are laid out."""

    place: AnyPlace  # the path of a folder, an `S3Bucket`, or the place of another kind of store
    layout: str
    plugin: str
    watch: ControlEndpoint | None = None  # a `StoreWatch`, which finds batches in the objects
    is_anonymous: bool = False  # no key names its topic, so only a lone check can count objects
    is_tapped_by_proxy: bool = False  # the gate then has only the faults that S3 can show
    has_proxy: bool = False  # the watch then sees the broker's reads


class Series(msgspec.Struct, frozen=True):
    """The samples that stand for one metric. Those that match are added up."""

    name: str
    labels: dict[str, str] = {}


class MetricsSource(msgspec.Struct, frozen=True):
    """Where a cluster serves its metrics in Prometheus's text format."""

    urls: tuple[str, ...]  # one for each node, in the order of their IDs
    series: dict[Metric, Series] | None = None  # None: every metric, as `Metric.series` names it
    topic_label: str = TOPIC_LABEL


class ClusterHandle(msgspec.Struct, frozen=True):
    """All that a check knows of a running cluster: how to reach it, and what it offers."""

    name: str
    bootstrap: str
    dialect: Dialect
    controls: frozenset[Control] = frozenset()
    capabilities: frozenset[Capability] = frozenset()
    store: StoreLocation | None = None
    data_folders: dict[int, str] = {}  # by node ID
    client_link: Link | None = None
    store_link: Link | None = None
    addresses: dict[int, str] = {}  # HOST:PORT by node ID, if there are several nodes
    metrics: MetricsSource | None = None
    security: Security = PLAINTEXT
    is_foreign: bool = False  # tiercheck did not start it, and disturbs nothing on it
    name_prefix: str = "tiercheck"  # of every topic, group and transactional ID
    withheld: dict[str, str] = {}  # why a capability could not be tried, or a control is lacking
    secrets: tuple[Secret, ...] = ()  # which the broker knows, and might repeat in a message
    refusal: str = ""  # why no check at all can run
    is_surveyed: bool = False
    # What the survey looked for in vain, and why. One that is owed is among `capabilities` too.
    not_found: dict[Capability, str] = {}
    declared_lacks: frozenset[Capability] = frozenset()  # the user has said that it lacks these

    def offers(self, need: Capability | Control) -> bool:
        """Whether the cluster has the capability or the control, and it is not withheld."""
        if need in self.withheld:
            return False
        if need is Control.STOP_NODE:
            return Control.NODES in self.controls
        if need is Control.PLUGIN_FAULTS:
            return self.offers(Control.GATE) and not (self.store and self.store.is_tapped_by_proxy)
        if need is Control.METRICS:
            return self.metrics is not None
        if need is Control.LAYOUT:
            return self.store is not None and self.store.layout != OPAQUE
        if need is Control.FINISHED_UPLOADS:
            asks = Capability.LAST_TIERED in self.capabilities
            return asks or Quirk.UPLOADS_IN_METADATA_TOPIC in self.dialect.quirks
        if need is Control.UPLOADS:
            is_watched = self.store is not None and self.store.watch is not None
            return is_watched or self.offers(Control.FINISHED_UPLOADS)
        if need is Control.COLD_READS:
            asks = self.dialect.cold_read_proof is ColdReadProof.LOCAL_START
            return not asks or Capability.LOCAL_START in self.capabilities
        return need is Control.SEALING or need in self.controls or need in self.capabilities


class Simulator(msgspec.Struct, frozen=True):
    """A broker that each worker runs in its own process, anew for every scenario."""

    cluster: ClusterHandle
    open_testbed: str  # "module:function"; it takes the seed and `arguments`, and opens a Stage
    # If `cluster` has `Control.NODES`, the function also takes the keyword `nodes`, 1 by default.
    arguments: dict[str, str] = {}
    # The broker's own code, whose branches guide a long search. It must keep no cache between
    # scenarios, or a seed would not repeat that search.
    packages: tuple[str, ...] = ()
