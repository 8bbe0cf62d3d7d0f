"""Draws a scenario's topics, and changes of their settings."""

from collections.abc import Mapping, Sequence
from random import Random

from tiercheck.checks.cluster import YEAR_MS
from tiercheck.kafka.cluster_handle import asks_for_tiering
from tiercheck.scenarios.drawing.demands import AllowedSteps, Demand, drawn_settings
from tiercheck.scenarios.drawing.opening import (
    COMPACTED_TOPIC,
    SWITCH_TO_TIERED,
    TIERED_TOPIC,
    Opening,
)
from tiercheck.scenarios.steps import TopicSetup

_Settings = dict[str, str]

KEEP_LOCAL = {"local.retention.bytes": "-2", "local.retention.ms": "-2"}
END_TIERING = {"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"}
DISABLE_COPYING = {"remote.log.copy.disable": "true", **KEEP_LOCAL}
RESUME_COPYING = {"remote.log.copy.disable": "false", **TIERED_TOPIC}
NO_LIMITS = {"retention.ms": "-1", "retention.bytes": "-1"}

_SIZE_LIMIT = {"retention.bytes": "10000"}
# Each is past what 32 bits hold, and keeps everything but records from the 1970s.
_VAST_LIMITS = [
    {"retention.ms": str(2 * YEAR_MS)},
    {"retention.ms": str(2**63 - 1), "retention.bytes": str(2**63 - 1)},
    {"retention.bytes": str(2**32 + 1)},
]
# How records are stored, on a topic of any kind.
_STORAGE = [
    *[{"message.timestamp.type": "logappendtime"}] * 4,
    *({"compression.type": codec} for codec in ("uncompressed", "gzip", "snappy", "lz4", "zstd")),
    *({"index.interval.bytes": interval} for interval in ("0", "1", "4096")),
    {"segment.index.bytes": "24", "index.interval.bytes": "1"},
    {"segment.index.bytes": "48", "index.interval.bytes": "0"},
    {"segment.ms": "1"},
    *[{"max.message.bytes": "4000"}] * 2,
    {"message.timestamp.after.max.ms": str(2**62)},
]
_STORAGE_SHARE, _SEVERAL_SHARE = 0.25, 0.25


class TopicDraws:
    """Draws settings whose limits of time are `limit_ms`, at once, or vast."""

    def __init__(
        self, random: Random, opening: Opening, allowed_steps: AllowedSteps, limit_ms: int
    ) -> None:
        self._random = random
        self._opening = opening
        self._allowed = allowed_steps
        self._limit = str(limit_ms)
        self._limits = [{"retention.ms": self._limit}, _SIZE_LIMIT]

    def topics(self, *, has_small_segments: bool) -> list[TopicSetup]:
        """The opening's topic with a variation, and now and then further partitions and topics."""
        random, opening, meets = self._random, self._opening, self._allowed.meets
        bases, counts = [opening.settings], [1]
        is_free = opening.nodes == 1 and Demand.SEVERAL_PARTITIONS in meets
        if is_free and random.random() < _SEVERAL_SHARE:
            larger = [[4], [2, 2], [1, 1, 2], [8]] if Demand.TIME in meets else []
            counts = random.choice(
                [[2], [2], [2], [3], [1, 1], [1, 1], [1, 1], [2, 1]] * 2 + larger
            )
            others = [{}] if opening.is_plain else [{}, TIERED_TOPIC, COMPACTED_TOPIC]
            kinds = [opening.settings] * 4 + [each for each in others if self._is_permitted(each)]
            bases += [random.choice(kinds) for _ in counts[1:]]
        return [
            TopicSetup(self._varied(base, has_small_segments), count)
            for base, count in zip(bases, counts, strict=True)
        ]

    def change(self) -> _Settings:
        """Any change. Some must be refused in some states, which a checker knows."""
        limit = self._limit
        return self._one_of(
            [
                SWITCH_TO_TIERED,
                {"local.retention.bytes": "1"},
                *[KEEP_LOCAL] * 2,
                *self._limits,
                NO_LIMITS,
                {"local.retention.ms": "-1"},
                {"local.retention.bytes": "0"},
                {"local.retention.bytes": "20000"},
                {**KEEP_LOCAL, "local.retention.ms": "1"},
                {"delete.retention.ms": "0"},
                {"min.compaction.lag.ms": "0"},
                {"min.compaction.lag.ms": limit},
                {"cleanup.policy": "compact"},
                {"cleanup.policy": "delete"},
                {"cleanup.policy": "compact,delete"},
                {"remote.storage.enable": "true"},
                {"remote.storage.enable": "false"},
                *[END_TIERING] * 4,
                *[DISABLE_COPYING] * 2,
                {"remote.log.copy.disable": "true"},
                {**DISABLE_COPYING, "local.retention.ms": limit},
                RESUME_COPYING,
                {"max.message.bytes": "1000"},
                {"message.timestamp.type": "logappendtime"},
            ]
        )

    def new_limit(self) -> _Settings:
        """A limit of retention, up to one that leaves nothing."""
        by_age, at_once = {"retention.ms": self._limit}, {"retention.ms": "1"}
        edges = [{**KEEP_LOCAL, "retention.bytes": "0"}, {"retention.ms": "0"}]
        local = [{**KEEP_LOCAL, "local.retention.ms": each} for each in ("1", "1", self._limit)]
        return self._one_of([*[by_age] * 7, at_once, at_once, _SIZE_LIMIT, *edges, *local])

    def _varied(self, base: Mapping[str, str], has_small_segments: bool) -> _Settings:
        settings = {**base, **self._one_of(self._variations_of(base))}
        if self._random.random() < _STORAGE_SHARE:
            fitting = [e for e in _STORAGE if has_small_segments or "compression.type" not in e]
            settings |= self._one_of(fitting)
        return settings

    def _variations_of(self, base: Mapping[str, str]) -> list[_Settings]:
        limit, limits, vast = self._limit, self._limits, self._random.choice(_VAST_LIMITS)
        if "compact" in base.get("cleanup.policy", ""):
            cleaning = [
                *[{}] * 2,
                *[{"delete.retention.ms": "0"}] * 3,
                {"delete.retention.ms": self._random.choice(["1", str(2**32)])},
                *[{"min.compaction.lag.ms": limit}] * 3,
                *[{"min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "1"}] * 2,
                *limits,
                {"cleanup.policy": "compact,delete", **limits[0]},
                {"cleanup.policy": "delete,compact", **limits[1]},
            ]
            local = [{}, {}, {}, KEEP_LOCAL, {"local.retention.bytes": "6000"}]
            tiers = self._random.choice(local) if asks_for_tiering(base) else {}
            return [{**each, **tiers} for each in cleaning]
        if not asks_for_tiering(base):
            return [{}, {}, {}, *limits, vast, {"local.retention.bytes": "1"}]
        return [
            *[{}] * 7,
            *[KEEP_LOCAL] * 2,
            {**KEEP_LOCAL, "local.retention.ms": limit},
            {**KEEP_LOCAL, "local.retention.ms": "1"},
            {"local.retention.bytes": "6000"},
            *limits,
            {**KEEP_LOCAL, **_SIZE_LIMIT},
            vast,
            self._random.choice([vast, {**KEEP_LOCAL, "remote.copy.lag.ms": limit}]),
        ]

    def _is_permitted(self, settings: Mapping[str, str]) -> bool:
        return self._allowed.permits_settings(drawn_settings(settings, self._opening))

    def _one_of(self, choices: Sequence[_Settings]) -> _Settings:
        shuffled = self._random.sample(choices, len(choices))
        return next((dict(each) for each in shuffled if self._allowed.permits_settings(each)), {})
