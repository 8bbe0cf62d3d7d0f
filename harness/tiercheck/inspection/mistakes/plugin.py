"""Mistakes in how the settings of a storage plugin that we know fit together."""

import posixpath
import re
from collections.abc import Iterator

from tiercheck.inspection.broker_file import BrokerFile
from tiercheck.inspection.model import InspectionFinding
from tiercheck.inspection.plugins import AIVEN, DISK_CACHE, LOCAL, MEMORY_CACHE, SAMPLE
from tiercheck.inspection.shown import NAME, Endpoint

_ACCESS_KEY, _SECRET_KEY = "storage.aws.access.key.id", "storage.aws.secret.access.key"
_REQUIRED_BY_BACKEND = {
    "s3": ("storage.s3.bucket.name", "storage.s3.region"),
    "gcs": ("storage.gcs.bucket.name",),
    "azure": ("storage.azure.container.name",),
    "filesystem": ("storage.root",),
}
_REQUIRED_BY_THE_SAMPLE = {
    "s3": ("storage.s3.endpoint.url",),
    "azure": ("storage.azure.endpoint.url", "storage.azure.sas.token"),
    "gcs": ("storage.gcs.endpoint.url", "storage.gcs.credentials.json"),
    "hdfs": ("storage.hdfs.uri",),
}
_ONE_OF = (
    (_ACCESS_KEY, "storage.aws.credentials.file", "storage.aws.credentials.provider.class"),
    ("storage.gcs.credentials.json", "storage.gcs.credentials.path"),
    ("storage.azure.connection.string", "storage.azure.account.name"),
    ("storage.azure.connection.string", "storage.azure.account.key"),
    ("storage.azure.connection.string", "storage.azure.sas.token"),
    ("storage.azure.connection.string", "storage.azure.endpoint.url"),
)
_IP_ADDRESS = re.compile(r"[\d.]+|\[.*\]")
_NO_START = "The plugin refuses its settings, and the broker does not start."


def plugin_mistakes(file: BrokerFile) -> Iterator[InspectionFinding]:
    if file.plugin_class == LOCAL and f"{file.rsm}dir" not in file:
        yield file.finding(
            "warning",
            "missing-key",
            f"{file.rsm}dir",
            "is not set",
            why="The plugin then needs Kafka's test utilities, and takes a temporary folder.",
            remedy="Name a folder that all brokers share.",
        )
    if file.plugin_class not in (AIVEN, SAMPLE):
        return
    for name in dict.fromkeys(_required(file)):
        if not file.is_set(file.rsm + name):
            yield file.finding(
                "mistake",
                "missing-key",
                file.rsm + name,
                "is not set",
                why=_NO_START,
                remedy="Set it: the plugin's other settings call for it.",
            )
    if file.backend == "s3":
        yield from _s3(file)
    if file.plugin_class == AIVEN:
        yield from _rivals(file)
        yield from _azure_account(file)
        yield from _active_key_pair(file)
        yield from _heuristic(file)
        yield from _cache_folder(file)


def _required(file: BrokerFile) -> Iterator[str]:
    rsm = file.rsm
    yield from _REQUIRED_BY_BACKEND.get(file.backend or "", ())
    has_a_key = rsm + _ACCESS_KEY in file or rsm + _SECRET_KEY in file
    if file.backend == "s3" and (has_a_key or file.plugin_class == SAMPLE):
        yield from (_ACCESS_KEY, _SECRET_KEY)
    if file.plugin_class == SAMPLE:
        yield "storage.backend"
        yield from _REQUIRED_BY_THE_SAMPLE.get(file.backend or "", ())
        return
    yield from ("storage.backend.class", "chunk.size")
    cache = file.text(f"{rsm}fetch.chunk.cache.class")
    if cache in (DISK_CACHE, MEMORY_CACHE):
        yield "fetch.chunk.cache.size"
    if cache == DISK_CACHE:
        yield "fetch.chunk.cache.path"
    if file.flag(f"{rsm}compression.heuristic.enabled"):
        yield "compression.enabled"
    if file.flag(f"{rsm}encryption.enabled"):
        yield from ("encryption.key.pair.id", "encryption.key.pairs")
        for pair in filter(NAME.fullmatch, file.items(f"{rsm}encryption.key.pairs")):
            yield from (f"encryption.key.pairs.{pair}.{x}.key.file" for x in ("public", "private"))


def _s3(file: BrokerFile) -> Iterator[InspectionFinding]:
    url_key = f"{file.rsm}storage.s3.endpoint.url"
    url = file.text(url_key)
    if url and not re.match(r"https?://[^/]", url, re.I):
        yield file.finding(
            "mistake",
            "bad-value",
            url_key,
            "is not a URL",
            why=_NO_START,
            remedy="Write http:// or https://, and then the host and the port.",
        )
    key = f"{file.rsm}storage.s3.path.style.access.enabled"
    if (endpoint := Endpoint.parse(url)) and _is_self_hosted(endpoint) and file.flag(key) is False:
        # The AWS SDK cannot put a bucket's name before an address, and falls back of itself.
        works = _IP_ADDRESS.fullmatch(endpoint.host)
        yield file.finding(
            "warning" if works else "mistake",
            "path-style",
            key,
            "is not true, although the store looks like MinIO or another of your own",
            why="That works only for as long as the endpoint is an IP address."
            if works
            else f"The client calls BUCKET.{endpoint.host}, which fails without wildcard DNS and "
            "MINIO_DOMAIN. The broker starts, and then every upload fails.",
            remedy="Set it to true.",
        )
    key = f"{file.rsm}storage.aws.certificate.check.enabled"
    if file.flag(key, default=True) is False and not (endpoint and endpoint.scheme == "http"):
        yield file.finding(
            "warning",
            "unchecked-certificate",
            key,
            "is false",
            why="Whoever can pose as the store can read and change your records.",
            remedy="Remove it, and add the store's CA to the broker's trust store.",
        )


def _is_self_hosted(endpoint: Endpoint) -> bool:
    host = endpoint.host
    is_local = "." not in host or host.endswith((".local", ".svc")) or _IP_ADDRESS.fullmatch(host)
    return bool(is_local) or "minio" in host or endpoint.port not in ("", ":80", ":443")


def _rivals(file: BrokerFile) -> Iterator[InspectionFinding]:
    for names in _ONE_OF:
        keys = [key for name in names if (key := file.rsm + name) in file and key in file.known]
        for key in keys[1:]:
            yield file.finding(
                "mistake",
                "rival-keys",
                key,
                f"cannot be used together with {keys[0]}",
                why=_NO_START,
                remedy="Remove one of the two.",
            )


def _azure_account(file: BrokerFile) -> Iterator[InspectionFinding]:
    names = ("account.name", "sas.token", "connection.string")
    keys = [f"{file.rsm}storage.azure.{name}" for name in names]
    if file.backend == "azure" and not any(key in file for key in keys):
        yield file.finding(
            "mistake",
            "missing-key",
            keys[0],
            "is not set, and neither is a SAS token or a connection string",
            why=_NO_START,
            remedy=f"Set it, {keys[1]} or {keys[2]}.",
        )


def _active_key_pair(file: BrokerFile) -> Iterator[InspectionFinding]:
    key, pairs_key = f"{file.rsm}encryption.key.pair.id", f"{file.rsm}encryption.key.pairs"
    active, pairs = file.text(key), file.items(pairs_key)
    if file.flag(f"{file.rsm}encryption.enabled") and active and pairs and active not in pairs:
        yield file.finding(
            "mistake",
            "unknown-key-pair",
            key,
            f"is not among {pairs_key}",
            why=_NO_START,
            remedy="Name one of that list, or add this ID and its two key files to it. Keep the "
            "pairs that encrypted earlier segments.",
        )


def _heuristic(file: BrokerFile) -> Iterator[InspectionFinding]:
    key, needed = f"{file.rsm}compression.heuristic.enabled", f"{file.rsm}compression.enabled"
    if file.flag(key) and needed in file and file.flag(needed) is False:
        yield file.finding(
            "mistake",
            "rival-keys",
            key,
            f"is true, but {needed} is false",
            why=_NO_START,
            remedy="Turn compression on, or the heuristic off.",
        )


def _cache_folder(file: BrokerFile) -> Iterator[InspectionFinding]:
    key = f"{file.rsm}fetch.chunk.cache.path"
    if file.text(f"{file.rsm}fetch.chunk.cache.class") != DISK_CACHE or not file.text(key):
        return
    cache = _path(file.text(key) or "")
    logs = [_path(each) for each in (*file.log_folders, *file.items("metadata.log.dir"))]
    stores = [_path(each) for each in file.items(f"{file.rsm}storage.root")]
    remedy = "Give the cache a folder of its own, beside the others."
    if any(folder.startswith(cache) for folder in (*logs, *stores)):
        yield file.finding(
            "mistake",
            "cache-over-data",
            key,
            "holds the broker's logs or the store",
            why="The plugin empties this folder at each start, and would delete them.",
            remedy=remedy,
        )
    elif any(cache.startswith(folder) for folder in logs):
        yield file.finding(
            "mistake",
            "cache-over-data",
            key,
            "is inside a log folder",
            why="Kafka takes each folder there for a partition, and refuses to start.",
            remedy=remedy,
        )


def _path(text: str) -> str:
    """It ends in a slash. A relative path gets a root of its own, apart from absolute ones."""
    return posixpath.normpath(posixpath.join("/\0", text)).removesuffix("/") + "/"
