"""Stand-ins for products that tiercheck ships a target file for, made from their source's traits.

They show that the file and the harness cope with those traits, and nothing about the products.
"""

from collections.abc import Iterator
from typing import Any

from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.ids import format_id
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.api import configs
from tiercheck_reference.api.configs import Entry
from tiercheck_reference.cluster.image import Topic
from tiercheck_reference.config import rules
from tiercheck_reference.config import topic as topic_config
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.setting import LONG_MAX
from tiercheck_reference.errors import ApiError
from tiercheck_reference.patching import Replacement
from tiercheck_reference.tiering import three_objects
from tiercheck_reference.variants.declaring import Patch, Variant, patch, serving, variant
from tiercheck_reference.variants.packed_store import PackedStore
from tiercheck_reference.variants.topic_settings import Overrides, asks_for_tiering, refusing
from tiercheck_reference.variants.traits import (
    administration,
    batches,
    cleanup,
    no_local_tier,
    objects,
    protocol,
    segments,
)

_REDPANDAS_TRAITS = (
    segments.rolls_late,
    batches.fence_batch,
    cleanup.ignores_dirty_ratio,
    objects.read_cache,
    administration.hides_broker_settings,
)
_REDPANDAS_VERSIONS = {
    messages.PRODUCE: 7,
    messages.FETCH: 11,
    messages.LIST_OFFSETS: 4,
    messages.METADATA: 8,
    messages.CREATE_TOPICS: 6,
    messages.DELETE_TOPICS: 5,
}
# It ignores every other setting of Kafka's, and does not show it.
_REDPANDAS_KAFKA_SETTINGS = (
    *("cleanup.policy", "compression.type", "delete.retention.ms", "flush.ms"),
    *("max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms"),
    *("segment.bytes", "segment.ms"),
)
_REMOTE_SWITCHES = ("redpanda.remote.write", "redpanda.remote.read")
_LOCAL_TARGETS = {
    "retention.local.target.ms": "local.retention.ms",
    "retention.local.target.bytes": "local.retention.bytes",
}
_AUTOMQS_TRAITS = (objects.shared_objects, protocol.never_reports_tiers)


def _patches_of(traits: tuple[Variant, ...]) -> list[Patch]:
    return [each for trait in traits for each in trait.patches()]


def _decided_by(*traits: Variant) -> list[str]:
    return [subject for trait in traits for subject in trait.decides]


def _is_on(overrides: Overrides, name: str) -> bool:
    return overrides.get(name, "").lower() == "true"


def _is_off(text: str) -> bool:
    """Redpanda takes any limit up to 0 to mean that there is none."""
    return text == "0" or text.startswith("-")


def _in_kafkas_terms(own: Overrides) -> dict[str, str]:
    settings = {name: own[name] for name in _REDPANDAS_KAFKA_SETTINGS if name in own}
    for name in ("retention.ms", "retention.bytes"):
        if _is_off(settings.get(name, "")):
            settings[name] = "-1"
    if _is_off(settings.get("delete.retention.ms", "-1")):
        settings["delete.retention.ms"] = str(LONG_MAX)
    if all(_is_on(own, name) for name in _REMOTE_SWITCHES):
        settings["remote.storage.enable"] = "true"
    for name, kafkas in _LOCAL_TARGETS.items():
        settings[kafkas] = "-2" if _is_off(own.get(name, "-1")) else own[name]
    return settings


@variant(
    decides=[
        *_decided_by(*_REDPANDAS_TRAITS, protocol.old_api_versions),
        *("the names of settings", "what an object holds", "the target file"),
    ],
    shipped_file="redpanda",
)
def redpanda() -> list[Patch]:
    """It has the setting names, API versions and object keys of Redpanda 24.3. It rolls late,
    fences transactions, caches reads, and has no dirty ratio or compaction lags.

    Each trait is legal by itself, and it does not show a setting that it lacks.
    """

    def resolve(sound: Replacement, overrides: Overrides, broker: BrokerConfig) -> Any:
        return sound(_in_kafkas_terms(overrides), broker)

    def describe(sound: Replacement, topic: Topic, broker: BrokerConfig) -> list[Entry]:
        defaults = dict.fromkeys(_REMOTE_SWITCHES, "false") | dict.fromkeys(_LOCAL_TARGETS, "-1")
        own = [
            administration.own_entry(name, topic.overrides.get(name, default))
            for name, default in defaults.items()
        ]
        return [
            each for each in sound(topic, broker) if each.name in _REDPANDAS_KAFKA_SETTINGS
        ] + own

    def check(overrides: Overrides) -> None:
        is_remote = any(_is_on(overrides, name) for name in _REMOTE_SWITCHES)
        if is_remote and not _is_off(overrides.get("delete.retention.ms", "-1")):
            raise ApiError(ErrorCode.INVALID_CONFIG, "a tiered topic takes no delete.retention.ms")

    def object_key(sound: Replacement, metadata: RemoteSegmentMetadata, suffix: str, _: int) -> str:
        segment = metadata.segment
        folder = f"cluster/kafka/{segment.topic}/{segment.partition}_{segment.topic_id.int % 10**9}"
        offsets = f"{metadata.start_offset}-{metadata.end_offset}"
        return f"{folder}/{offsets}-{format_id(segment.id)}-v1{suffix}"

    return [
        patch(topic_config, "resolve_topic_config", resolve),
        patch(configs, "describe_topic", describe),
        patch(three_objects, "object_key", object_key),
        # Its local target is only a wish, which total retention overrides.
        patch(rules, "check_local_retention_within_total", lambda sound, config: None),
        *refusing(check),
        *(serving(api, newest=version) for api, version in _REDPANDAS_VERSIONS.items()),
        *_patches_of(_REDPANDAS_TRAITS),
    ]


@variant(
    decides=[*_decided_by(no_local_tier.no_local_tier, *_AUTOMQS_TRAITS), "the target file"],
    shipped_file="automq",
)
def automq() -> list[Patch]:
    """Like AutoMQ 1.7, it uploads before it acknowledges, mixes topics in its objects, serves what
    it has written from memory until it restarts, and refuses `remote.storage.enable`.

    Each trait is legal by itself, and a cache of what is durable changes no record.
    """
    written: dict[str, bytes] = {}

    async def put(
        sound: Replacement, store: PackedStore, key: str, chunks: Iterator[bytes], size_bytes: int
    ) -> None:
        data = b"".join(chunks)
        await sound(store, key, iter([data]), size_bytes)
        written[key] = data

    async def get(
        sound: Replacement, store: PackedStore, key: str, start: int = 0, length: int | None = None
    ) -> Any:
        return (
            written[key][start:][:length]
            if key in written
            else await sound(store, key, start, length)
        )

    def delete(sound: Replacement, store: PackedStore, key: str) -> Any:
        written.pop(key, None)
        return sound(store, key)

    def check(overrides: Overrides) -> None:
        if asks_for_tiering(overrides):
            raise ApiError(ErrorCode.INVALID_CONFIG, "Tiered Storage is disabled in the broker")

    return [
        *no_local_tier.writing_through(),
        *_patches_of(_AUTOMQS_TRAITS),
        *refusing(check),
        patch(PackedStore, "put", put),
        patch(PackedStore, "get", get),
        patch(PackedStore, "delete", delete),
    ]
