"""Refuses a description whose parts do not fit together, before anything is started."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import msgspec

from tiercheck.config.placeholders import names_in
from tiercheck.config.user_toml import nearest
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import ColdReadProof
from tiercheck.kafka.setting_names import TOPIC_SETTINGS
from tiercheck.stores.kinds import BACKENDS
from tiercheck.targets.survey.settings import LARGEST_SEGMENT_BYTES
from tiercheck.targets.target_file import placeholders
from tiercheck.targets.target_file.description import (
    Description,
    EvictionMethod,
    LayoutName,
    SealMethod,
    Store,
    StoreKind,
    Tiering,
)
from tiercheck.targets.target_file.operating import check_tables
from tiercheck.targets.target_file.own_store import check_own_store_keys
from tiercheck.targets.target_file.placeholders import check_names
from tiercheck.tiering.sealing import SMALLEST_SEGMENT_BYTES

SEGMENT_BYTES = range(SMALLEST_SEGMENT_BYTES, LARGEST_SEGMENT_BYTES + 1)
TOPIC_KEY_NAMES = ("topic", "topic_id", "topic_uuid")

_WAYS_TO_START = ("command", "container", "kafka", "cluster")
_OF_STARTED_BROKERS = ("three_nodes", "properties", "files", "kafka_settings")
_BEHIND_A_PROXY = ("minio", "azure", "gcs")
_MAX_NAME_CHARACTERS = 60
_FILLED_AT_ONCE = re.compile(
    r"version|like|cluster\..*|store\..*|kafka\.(home|classpath.*)|.*\.image"
)
_NOT_FILLED = re.compile(
    r"name|plugin|(claims|has|lacks).*|known_issue.*|setting_names.*|upgrade.*|metrics\.(names.*|topic_label)|tiering\.wipe.*"
)


def validate(described: Description) -> None:
    """Raises `UsageError` for the first thing that does not fit."""
    ways = [name for name in _WAYS_TO_START if getattr(described, name)]
    if len(ways) != 1:
        tables = ", ".join(f"[{name}]" for name in _WAYS_TO_START)
        raise UsageError(f"it needs exactly one of {tables}, and has {len(ways)}")
    if len(described.name) > _MAX_NAME_CHARACTERS or "\n" in described.name:
        raise UsageError(f"name must be one line of up to {_MAX_NAME_CHARACTERS} characters")
    if described.cluster:
        _check_running_cluster(described)
    if described.store:
        _check_store(described.store, is_running=described.cluster is not None)
    _check_tiering(described.tiering, described)
    check_tables(described)
    for words in (
        described.command.run if described.command else (),
        described.tiering.seal_command,
    ):
        if len(words) == 1 and re.search(r"\s[-$]", words[0]):
            raise UsageError('a command is a list of words, such as ["acme", "--port", "${port}"]')
    for name in described.files:
        _check_relative(name, "a name in [files]")
    for key in described.setting_names:
        if key not in TOPIC_SETTINGS:
            raise UsageError(
                f"setting_names.{key} is no topic setting that a check uses; "
                f"the nearest is {nearest(key, TOPIC_SETTINGS)}"
            )
    for where, text in texts_of(described):
        _check_placeholders(described, where, text)


def texts_of(part: object, where: str = "") -> Iterator[tuple[str, str]]:
    """Every text in which placeholders count, with its key."""
    if _NOT_FILLED.fullmatch(where):
        return
    if isinstance(part, msgspec.Struct):
        part = msgspec.structs.asdict(part)
    if isinstance(part, dict):
        for key, value in part.items():
            if where.endswith("mounts"):
                yield where, key
            yield from texts_of(value, f"{where}.{key}".lstrip("."))
    elif isinstance(part, tuple):
        for number, item in enumerate(part, 1):
            yield from texts_of(item, f"{where}[{number}]")
    elif isinstance(part, str):
        yield where, part


def _check_placeholders(described: Description, where: str, text: str) -> None:
    allowed: tuple[str, ...] = (placeholders.FILE_DIR,)
    if where.startswith("store.topic_keys"):
        allowed = TOPIC_KEY_NAMES
    elif where.startswith("topic_settings") or _FILLED_AT_ONCE.fullmatch(where):
        pass
    elif described.cluster is None:
        allowed += placeholders.OF_A_NODE
        allowed += placeholders.OF_A_STORE.get(described.store_kind, ())
    if where.startswith("tiering.seal_command"):
        allowed += placeholders.OF_A_PARTITION
    check_names(text, allowed, where=where)
    if not where.startswith("three_nodes") and any(n.startswith("node.") for n in names_in(text)):
        raise UsageError(f"{where} names another node, as only [three_nodes] may")


def _check_running_cluster(described: Description) -> None:
    assert described.cluster is not None
    for name in _OF_STARTED_BROKERS:
        if getattr(described, name):
            raise UsageError(f"{name} is for a broker that tiercheck starts, not for a [cluster]")
    if (replicas := described.cluster.replication_factor) is not None and not 0 < replicas < 2**15:
        raise UsageError("the replication factor must be a whole number from 1 on")


def _check_store(store: Store, *, is_running: bool) -> None:
    if store.kind is (StoreKind.MINIO if is_running else StoreKind.S3):
        raise UsageError(
            'store.kind is "s3" for the bucket of a running [cluster], and "minio" for the one '
            "that tiercheck starts beside a broker"
        )
    check_own_store_keys(store, is_running=is_running)
    prefix = PurePosixPath(store.prefix)
    has_folders = store.kind in BACKENDS and BACKENDS[store.kind].keys_are_paths
    if has_folders and (prefix.is_absolute() or ".." in prefix.parts):
        raise UsageError("store.prefix must be a folder within the store, without '..'")
    is_opaque = store.layout is LayoutName.OPAQUE
    if not is_opaque and (key := _first_set(store, ("topic_keys", "ignored_keys"))):
        raise UsageError(f'store.{key} needs store.layout = "opaque"')
    if is_running and is_opaque and not store.topic_keys and store.kind is not StoreKind.NONE:
        raise UsageError(
            "the store of a running cluster needs store.layout or store.topic_keys, since "
            "tiercheck reads no object but those of its own topics"
        )
    if not all(set(names_in(pattern)) & set(TOPIC_KEY_NAMES) for pattern in store.topic_keys):
        raise UsageError(
            "each of store.topic_keys must hold ${topic}, ${topic_id} or ${topic_uuid}"
        )


def _check_tiering(tiering: Tiering, described: Description) -> None:
    if (tiering.seal is SealMethod.COMMAND) != bool(tiering.seal_command):
        raise UsageError('tiering.seal = "command" and tiering.seal_command go together')
    if tiering.segment_bytes is not None and tiering.segment_bytes not in SEGMENT_BYTES:
        raise UsageError(
            f"tiering.segment_bytes must be from {SEGMENT_BYTES[0]} to {SEGMENT_BYTES[-1]}"
        )
    watches_reads = tiering.cold_read in (ColdReadProof.STORE_JOURNAL, ColdReadProof.RESTART)
    if watches_reads and (described.cluster or described.store_kind not in _BEHIND_A_PROXY):
        raise UsageError(
            f'tiering.cold_read = "{tiering.cold_read}" needs store.kind = "minio", '
            '"azure" or "gcs", on a broker that tiercheck starts'
        )
    wipes = tiering.evict is EvictionMethod.WIPE or tiering.cold_read is ColdReadProof.WIPE
    if wipes and (described.cluster or described.store_kind is StoreKind.NONE):
        raise UsageError("a wipe needs a broker that tiercheck starts, and a [store]")
    if tiering.wipe and not wipes:
        raise UsageError('tiering.wipe needs tiering.evict = "wipe" or tiering.cold_read = "wipe"')
    if tiering.evict is EvictionMethod.WIPE and not tiering.wipe:
        raise UsageError('tiering.evict = "wipe" needs the paths in tiering.wipe')
    for pattern in tiering.wipe:
        _check_relative(pattern, "each of tiering.wipe")


def _check_relative(text: str, what: str) -> None:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts or "${" in text:
        raise UsageError(f"{what} must be a relative path, without '..' or a placeholder")


def _first_set(store: Store, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if getattr(store, key)), None)
