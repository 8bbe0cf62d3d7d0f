"""A topic's settings: its own overrides, over the broker's defaults (Kafka's LogConfig)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tiercheck.wire.compression import Codec
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.catalogue import BROKER_SYNONYMS, TOPIC_SETTINGS
from tiercheck_reference.config.setting import Assignment, InvalidSetting, Source

_SAME_AS_TOTAL = -2
_SAME_AS_LOCAL = -1
_CODECS = {"producer": None, "uncompressed": Codec.NONE} | {c.name.lower(): c for c in Codec}


class Limits(NamedTuple):
    """None means that there is no limit."""

    age_ms: int | None
    size_bytes: int | None


@dataclass(frozen=True, slots=True)
class TopicConfig:
    segment_bytes: int
    segment_ms: int
    segment_index_bytes: int
    index_interval_bytes: int
    flush_messages: int
    flush_ms: int
    max_message_bytes: int
    max_decompressed_record_bytes: int
    codec: Codec | None  # None keeps the producer's
    uses_log_append_time: bool
    timestamp_before_max_ms: int
    timestamp_after_max_ms: int
    deletes: bool
    retention: Limits
    compacts: bool
    delete_retention_ms: int
    min_compaction_lag_ms: int
    max_compaction_lag_ms: int
    min_cleanable_dirty_ratio: float
    is_tiered: bool
    local_retention: Limits
    copy_lag: Limits
    copy_disabled: bool
    deletes_remote_on_disable: bool
    min_in_sync_replicas: int
    allows_unclean_election: bool


def assignments(name: str, overrides: Mapping[str, str], broker: BrokerConfig) -> list[Assignment]:
    """Every place that gives the topic setting a value. The one in force comes first."""
    own = [Assignment(name, overrides[name], Source.DYNAMIC_TOPIC)] if name in overrides else []
    inherited = [
        assignment
        for synonym in BROKER_SYNONYMS.get(name, ())
        for assignment in broker.assignments(synonym)
        if assignment.text is not None
    ]
    return own + inherited or [Assignment(name, TOPIC_SETTINGS[name].default_text, Source.DEFAULT)]


def effective_text(name: str, overrides: Mapping[str, str], broker: BrokerConfig) -> str | None:
    winner = assignments(name, overrides, broker)[0]
    factor = BROKER_SYNONYMS.get(name, {}).get(winner.name, 1)
    if factor == 1 or winner.text is None:
        return winner.text
    return str(max(-1, int(winner.text) * factor))  # -1 hours is "unlimited" too


def resolve_topic_config(overrides: Mapping[str, str], broker: BrokerConfig) -> TopicConfig:
    """Raises InvalidSetting for an unknown name, or a value that its setting does not take."""
    return _resolved(tuple(overrides.items()), broker)


@lru_cache(maxsize=512)  # each change is resolved to be validated, and again to be applied
def _resolved(items: tuple[tuple[str, str], ...], broker: BrokerConfig) -> TopicConfig:
    overrides = dict(items)
    for name in overrides:
        if name not in TOPIC_SETTINGS:
            raise InvalidSetting(name, "is not a topic setting")
    values = {
        name: setting.parse(name, effective_text(name, overrides, broker))
        for name, setting in TOPIC_SETTINGS.items()
    }

    def limits(prefix: str, follow: int | None = None, followed: Limits | None = None) -> Limits:
        given = values[f"{prefix}.ms"], values[f"{prefix}.bytes"]
        return Limits(
            *(
                fallback if value == follow else None if value < 0 else value
                for value, fallback in zip(given, followed or (None, None), strict=True)
            )
        )

    retention = limits("retention")
    local_retention = limits("local.retention", _SAME_AS_TOTAL, retention)
    return TopicConfig(
        segment_bytes=values["internal.segment.bytes"] or values["segment.bytes"],
        segment_ms=values["segment.ms"],
        segment_index_bytes=values["segment.index.bytes"],
        index_interval_bytes=values["index.interval.bytes"],
        flush_messages=values["flush.messages"],
        flush_ms=values["flush.ms"],
        max_message_bytes=values["max.message.bytes"],
        max_decompressed_record_bytes=values["max.decompressed.message.bytes"],
        codec=_CODECS[values["compression.type"]],
        uses_log_append_time=values["message.timestamp.type"] == "LogAppendTime",
        timestamp_before_max_ms=values["message.timestamp.before.max.ms"],
        timestamp_after_max_ms=values["message.timestamp.after.max.ms"],
        deletes="delete" in values["cleanup.policy"],
        retention=retention,
        compacts="compact" in values["cleanup.policy"],
        delete_retention_ms=values["delete.retention.ms"],
        min_compaction_lag_ms=values["min.compaction.lag.ms"],
        max_compaction_lag_ms=values["max.compaction.lag.ms"],
        min_cleanable_dirty_ratio=values["min.cleanable.dirty.ratio"],
        is_tiered=values["remote.storage.enable"],
        local_retention=local_retention,
        copy_lag=limits("remote.copy.lag", _SAME_AS_LOCAL, local_retention),
        copy_disabled=values["remote.log.copy.disable"],
        deletes_remote_on_disable=values["remote.log.delete.on.disable"],
        min_in_sync_replicas=values["min.insync.replicas"],
        allows_unclean_election=values["unclean.leader.election.enable"],
    )
