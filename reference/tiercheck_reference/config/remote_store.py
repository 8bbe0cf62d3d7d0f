"""Which store the plugin's settings ask for, and how it is to be read.

None of these is among the broker's settings, so that DescribeConfigs can never show a secret.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck.stores.hdfs.folder import HdfsFolder
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck_reference.config import clouds
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.hdfs import HDFS_BACKEND_CLASS, HDFS_SETTINGS, hdfs_folder
from tiercheck_reference.config.s3 import S3_BACKEND_CLASS, S3_SETTINGS, s3_bucket
from tiercheck_reference.config.setting import InvalidSetting, Kind, Setting, folder_setting

DIRECTORY_STORE_CLASS = "org.apache.kafka.server.log.remote.storage.LocalTieredStorage"
AIVEN_PLUGIN_CLASS = "io.aiven.kafka.tieredstorage.RemoteStorageManager"
FOLDER_BACKEND_CLASS = "io.aiven.kafka.tieredstorage.storage.filesystem.FileSystemStorage"
DEFAULT_CHUNK_BYTES = 4 * 1024 * 1024

StorePlace = Path | S3Bucket | AzureContainer | GcsBucket | HdfsFolder

_PLUGIN = "remote.log.storage.manager.class.name"
_BACKEND = "rsm.config.storage.backend.class"
_FOLDER = "rsm.config.storage.root"
_KEY_PREFIX = "rsm.config.key.prefix"
_CHUNK_SIZE = "rsm.config.chunk.size"
_ENCRYPTION = "rsm.config.encryption.enabled"
_CACHE = "rsm.config.fetch.chunk.cache"

_SETTINGS = {
    _CHUNK_SIZE: Setting(Kind.INT, DEFAULT_CHUNK_BYTES, 1, 2**30 - 1),
    _ENCRYPTION: Setting(Kind.BOOLEAN, False),
    f"{_CACHE}.size": Setting(Kind.LONG, None, 1),  # Aiven's -1, for no bound, is refused
    f"{_CACHE}.retention.ms": Setting(Kind.LONG, 600_000, -1),
    f"{_CACHE}.prefetch.max.size": Setting(Kind.INT, 0, 0),
}
_CACHE_SETTINGS = {f"{_CACHE}.{name}" for name in ("size", "retention.ms", "prefetch.max.size")}
_CACHE_CLASS = re.compile(r"io\.aiven\.kafka\.tieredstorage\.fetch\.cache\.(Disk|Memory)ChunkCache")
_MAX_KEY_PREFIX_BYTES = 127


@dataclass(frozen=True)
class ChunkCacheSettings:
    folder: Path | None  # None keeps the chunks in memory
    max_bytes: int
    retention_ms: int | None
    prefetch_bytes: int


@dataclass(frozen=True)
class RemoteStore:
    place: StorePlace
    key_prefix: str = ""  # no slash is added to it
    chunk_bytes: int = DEFAULT_CHUNK_BYTES
    chunk_cache: ChunkCacheSettings | None = None
    keys_with_effect: frozenset[str] = frozenset()


def remote_store(
    given: Mapping[str, str], settings_folder: Path, environment: Mapping[str, str]
) -> RemoteStore | None:
    """None while tiering is off."""
    config = BrokerConfig(given)
    if not config.flag("remote.log.storage.system.enable"):
        return None
    plugin = config.text(_PLUGIN) or DIRECTORY_STORE_CLASS
    if plugin == DIRECTORY_STORE_CLASS:
        return RemoteStore(folder_setting("rsm.config.dir", config.text("rsm.config.dir")))
    if plugin != AIVEN_PLUGIN_CLASS:
        raise InvalidSetting(_PLUGIN, f"must be {DIRECTORY_STORE_CLASS} or {AIVEN_PLUGIN_CLASS}")
    if _value(given, _ENCRYPTION):
        raise InvalidSetting(_ENCRYPTION, "must be false: this broker would store plain text")
    place, used = _place(given, settings_folder, environment)
    used |= {_BACKEND, _KEY_PREFIX, _CHUNK_SIZE, _ENCRYPTION, f"{_CACHE}.class"}
    if cache := _chunk_cache(given):
        used |= _CACHE_SETTINGS | ({f"{_CACHE}.path"} if cache.folder else set())
    return RemoteStore(place, _key_prefix(given, place), _value(given, _CHUNK_SIZE), cache, used)


def _place(
    given: Mapping[str, str], settings_folder: Path, environment: Mapping[str, str]
) -> tuple[StorePlace, frozenset[str]]:
    backend = given.get(_BACKEND)
    if backend == S3_BACKEND_CLASS:
        return s3_bucket(given), S3_SETTINGS
    if backend == clouds.AZURE_BACKEND_CLASS:
        return clouds.azure_container(given), clouds.AZURE_SETTINGS
    if backend == clouds.GCS_BACKEND_CLASS:
        return clouds.gcs_bucket(given), clouds.GCS_SETTINGS
    if backend == HDFS_BACKEND_CLASS:
        return hdfs_folder(given, settings_folder, environment), HDFS_SETTINGS
    if backend == FOLDER_BACKEND_CLASS:
        return folder_setting(_FOLDER, given.get(_FOLDER, "")), frozenset({_FOLDER})
    known = (
        S3_BACKEND_CLASS,
        clouds.AZURE_BACKEND_CLASS,
        clouds.GCS_BACKEND_CLASS,
        HDFS_BACKEND_CLASS,
    )
    raise InvalidSetting(_BACKEND, f"must be {', '.join(known)} or {FOLDER_BACKEND_CLASS}")


def _key_prefix(given: Mapping[str, str], place: StorePlace) -> str:
    prefix = given.get(_KEY_PREFIX, "")
    *folders, shared = prefix.split("/")
    if not prefix.isprintable() or len(shared.encode()) > _MAX_KEY_PREFIX_BYTES:
        raise InvalidSetting(
            _KEY_PREFIX, f"must be text with at most {_MAX_KEY_PREFIX_BYTES} bytes after its last /"
        )
    if {"", ".", ".."} & set(folders) and not isinstance(place, S3Bucket):
        raise InvalidSetting(_KEY_PREFIX, "must be a relative path with no empty, . or .. part")
    return prefix


def _chunk_cache(given: Mapping[str, str]) -> ChunkCacheSettings | None:
    if not (name := given.get(f"{_CACHE}.class")):
        return None
    if (kind := _CACHE_CLASS.fullmatch(name)) is None:
        raise InvalidSetting(
            f"{_CACHE}.class", "must be Aiven's DiskChunkCache or MemoryChunkCache"
        )
    if (max_bytes := _value(given, f"{_CACHE}.size")) is None:
        raise InvalidSetting(f"{_CACHE}.size", "is required for a chunk cache")
    path = f"{_CACHE}.path"
    retention_ms = _value(given, f"{_CACHE}.retention.ms")
    return ChunkCacheSettings(
        folder=folder_setting(path, given.get(path, "")) if kind[1] == "Disk" else None,
        max_bytes=max_bytes,
        retention_ms=None if retention_ms == -1 else retention_ms,
        prefetch_bytes=_value(given, f"{_CACHE}.prefetch.max.size"),
    )


def _value(given: Mapping[str, str], name: str) -> Any:
    return _SETTINGS[name].parse(name, given.get(name, _SETTINGS[name].default_text))
