"""What a target file holds. docs/add-a-broker.md says what each key means."""

from enum import StrEnum
from typing import Any, ClassVar

import msgspec

from tiercheck.catalogue.model import Impact
from tiercheck.config.user_toml import Seconds, Verbatim
from tiercheck.kafka.cluster_handle import ColdReadProof
from tiercheck.stores.kinds import BACKENDS
from tiercheck.targets.external.leftovers import DEFAULT_PREFIX
from tiercheck.wire.metrics import TOPIC_LABEL

FORMAT = 1


class Command(msgspec.Struct, frozen=True):
    """`[command]` starts the broker as a program on this host."""

    run: tuple[Verbatim, ...]
    environment: dict[str, str] = {}


class Container(msgspec.Struct, frozen=True):
    """`[container]` starts the broker from an image."""

    image: str
    command: tuple[Verbatim, ...] = ()
    entrypoint: tuple[Verbatim, ...] | None = None
    environment: dict[str, str] = {}
    mounts: dict[str, str] = {}
    user: str | None = None


class KafkaFolder(msgspec.Struct, frozen=True):
    """`[kafka]` starts an unpacked release of Kafka, or a fork of one."""

    home: str
    classpath: tuple[str, ...] = ()
    jvm_options: tuple[str, ...] = ()
    environment: dict[str, str] = {}


class RunningCluster(msgspec.Struct, frozen=True):
    """`[cluster]` names a cluster that is already running."""

    bootstrap: tuple[str, ...]
    client_config: str = ""
    topic_prefix: str = DEFAULT_PREFIX
    replication_factor: int | None = None


class ThreeNodes(msgspec.Struct, frozen=True):
    """`[three_nodes]` says what differs when three nodes are started."""

    one_process: bool = False
    arguments: tuple[Verbatim, ...] = ()
    properties: dict[str, str] = {}


class StoreKind(StrEnum):
    """This names the kind of object store that stands behind the broker."""

    NONE = "none"
    DIR = "dir"
    MINIO = "minio"
    vars().update({name.upper(): name for name in BACKENDS if name not in ("dir", "minio")})
    S3 = "s3"  # a running cluster's own bucket


class LayoutName(StrEnum):
    """This says how the broker names the objects of a segment."""

    OPAQUE = "opaque"
    THREE_OBJECT = "three-object"
    LOCAL_TIERED_STORAGE = "local-tiered-storage"


class Store(msgspec.Struct, frozen=True):
    """`[store]` says where the broker's objects are, and whose each is."""

    kind: StoreKind
    layout: LayoutName = LayoutName.OPAQUE
    topic_keys: tuple[str, ...] = ()
    ignored_keys: tuple[str, ...] = ()
    faults: bool = True
    path: str = ""
    prefix: str = ""
    endpoint: str = ""
    region: str = ""
    bucket: str = ""
    access_key: str = ""
    secret_key: str = ""
    session_token: str = ""
    ca_file: str = ""
    path_style: bool = True
    account: str = ""
    container: str = ""
    account_key: str = ""
    sas_token: str = ""
    access_token: str = ""
    credentials_file: str = ""
    user: str = ""


class SealMethod(StrEnum):
    """This says how the active segment is made to roll."""

    SIZE = "size"
    LATE = "late"
    TIME = "time"
    COMMAND = "command"


class EvictionMethod(StrEnum):
    """This says how the local copy of an uploaded segment is removed."""

    SETTING = "setting"
    WIPE = "wipe"


class Tiering(msgspec.Struct, frozen=True):
    """`[tiering]` says how to seal, evict and prove a cold read, in place of the survey."""

    seal: SealMethod | None = None
    segment_bytes: int | None = None
    seal_command: tuple[Verbatim, ...] = ()
    evict: EvictionMethod = EvictionMethod.SETTING
    cold_read: ColdReadProof | None = None
    wipe: tuple[str, ...] = ()


class DeadlinesTable(msgspec.Struct, frozen=True):
    """`[deadlines]` replaces the limits that would follow from the broker's timers."""

    start: Seconds | None = None
    background: Seconds | None = None
    prompt: Seconds | None = None
    round: Seconds | None = None


class MetricsTable(msgspec.Struct, frozen=True):
    """`[metrics]` says where the broker serves its metrics, and what it calls them."""

    url: tuple[str, ...]
    topic_label: str = TOPIC_LABEL
    names: dict[str, str] = {}


class Upgrade(msgspec.Struct, frozen=True):
    """`[upgrade]` says how the older release of `--upgrade-from` is started."""

    run: tuple[Verbatim, ...] = ()
    image: str = ""
    home: str = ""
    like: str = ""


class OtherName(msgspec.Struct, frozen=True):
    """This is the broker's own name, with its values, for one of Kafka's topic settings."""

    SHORT_FORM: ClassVar[str] = "name"

    name: str
    values: dict[str, str] = {}


class OwnIssue(msgspec.Struct, frozen=True):
    """`[[known_issue]]` excuses one exact violation."""

    id: str
    requirement: str
    check: str
    kind: str
    symptom: str
    fields: dict[str, Any] = {}
    cause: str = ""
    versions: str = ""
    ticket: str | None = None
    racy: bool = False
    impact: Impact | None = None
    seen_on: tuple[str, ...] | None = None


class Description(msgspec.Struct, frozen=True):
    """This is a whole target file, with its placeholders not yet filled in."""

    name: str = ""
    version: str = ""
    plugin: str = ""
    like: str = ""
    claims: tuple[str, ...] | None = None
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    kafka_settings: bool | None = None
    command: Command | None = None
    container: Container | None = None
    kafka: KafkaFolder | None = None
    cluster: RunningCluster | None = None
    three_nodes: ThreeNodes | None = None
    properties: dict[str, str] = {}
    files: dict[str, Verbatim] = {}
    store: Store | None = None
    tiering: Tiering = Tiering()
    deadlines: DeadlinesTable = DeadlinesTable()
    metrics: MetricsTable | None = None
    upgrade: Upgrade | None = None
    topic_settings: dict[str, str] = {}
    setting_names: dict[str, tuple[OtherName, ...]] = {}
    known_issue: tuple[OwnIssue, ...] = ()

    @property
    def takes_kafka_settings(self) -> bool:
        """Says whether checks may give the broker Kafka's own broker settings."""
        return self.kafka is not None or bool(self.kafka_settings)

    @property
    def store_kind(self) -> StoreKind:
        """Returns the kind of store, which for a Kafka folder is `dir` by default."""
        if self.store is not None:
            return self.store.kind
        return StoreKind.DIR if self.kafka else StoreKind.NONE
