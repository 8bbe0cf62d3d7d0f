"""What a topic's settings allow a broker to remove."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple, Self

_SAME_AS_TOTAL = -2

BROKER_DEFAULT = "default"  # the value of a topic setting that is left to the broker
# For each setting that may be left so: the broker's setting for it, and Kafka's default of that.
INHERITED = {
    "cleanup.policy": ("log.cleanup.policy", "delete"),
    "delete.retention.ms": ("log.cleaner.delete.retention.ms", "86400000"),
    "retention.ms": ("log.retention.ms", "604800000"),
}
_ALWAYS_SET = ("cleanup.policy", "retention.ms")  # a topic is created with these, stated or not

COPY_QUOTA = "remote.log.manager.copy.max.bytes.per.second"
FETCH_QUOTA = "remote.log.manager.fetch.max.bytes.per.second"
CLEANER_QUOTA = "log.cleaner.io.max.bytes.per.second"
INDEX_CACHE = "remote.log.index.file.cache.total.size.bytes"
REMOTE_WAIT = "remote.fetch.max.wait.ms"
TIERED_COMPACTION = "remote.log.compaction.enable"


class Limits(NamedTuple):
    """How old and how large a log may get before retention removes from it."""

    age_ms: float = inf
    size_bytes: float = inf


class Policy(NamedTuple):
    """What one set of topic settings turns on, and with which limits."""

    tiers: bool = False
    uploads: bool = False
    compacts: bool = False
    deletes: bool = False
    total: Limits = Limits()
    local: Limits = Limits()
    min_compaction_lag_ms: float = inf
    delete_retention_ms: float = inf
    has_max_compaction_lag: bool = False
    copy_lag_ms: int = 0
    restamps: bool = False  # with LogAppendTime
    recompresses: bool = False  # so that the size of what it stores is not known
    may_roll_early: bool = False  # by its age or its indexes, before a segment is full

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> Self:
        """A setting that is absent has Kafka's default, except that retention is unlimited."""
        policy = settings.get("cleanup.policy", "delete")
        tiers = settings.get("remote.storage.enable") == "true"
        compacts, deletes = "compact" in policy, "delete" in policy
        total, local = stated_limits(settings)
        return cls(
            tiers=tiers,
            uploads=tiers and settings.get("remote.log.copy.disable") != "true",
            compacts=compacts,
            deletes=deletes,
            total=total if deletes else Limits(),
            local=local if tiers else Limits(),
            min_compaction_lag_ms=int(settings.get("min.compaction.lag.ms", 0))
            if compacts
            else inf,
            delete_retention_ms=(
                int(settings.get("delete.retention.ms", 86_400_000)) if compacts else inf
            ),
            has_max_compaction_lag=compacts and "max.compaction.lag.ms" in settings,
            copy_lag_ms=int(settings.get("remote.copy.lag.ms", 0)),
            restamps=settings.get("message.timestamp.type") == "logappendtime",
            recompresses=settings.get("compression.type", "producer") != "producer",
            may_roll_early="segment.ms" in settings or "segment.index.bytes" in settings,
        )

    def widened(self, other: Self) -> "Policy":
        """Allows what either does."""
        return Policy(
            self.tiers or other.tiers,
            self.uploads or other.uploads,
            self.compacts or other.compacts,
            self.deletes or other.deletes,
            Limits(*map(min, self.total, other.total)),
            Limits(*map(min, self.local, other.local)),
            min(self.min_compaction_lag_ms, other.min_compaction_lag_ms),
            min(self.delete_retention_ms, other.delete_retention_ms),
            self.has_max_compaction_lag or other.has_max_compaction_lag,
            max(self.copy_lag_ms, other.copy_lag_ms),
            self.restamps or other.restamps,
            self.recompresses or other.recompresses,
            self.may_roll_early or other.may_roll_early,
        )


def in_effect(own: Mapping[str, str], broker: Mapping[str, str]) -> dict[str, str]:
    """A topic's own settings, with the broker's in place of those that it leaves to the broker."""
    settings = dict(own)
    for name, (brokers_name, default) in INHERITED.items():
        if own.get(name) == BROKER_DEFAULT:
            settings[name] = broker.get(brokers_name, default)
        elif name not in own and name not in _ALWAYS_SET and brokers_name in broker:
            settings[name] = broker[brokers_name]
    return settings


def stated_limits(settings: Mapping[str, str]) -> tuple[Limits, Limits]:
    """The total and the local ones, whether or not they are in effect."""
    total, local = [], []
    for unit in ("ms", "bytes"):
        whole = int(settings.get(f"retention.{unit}", -1))
        part = int(settings.get(f"local.retention.{unit}", _SAME_AS_TOTAL))
        total.append(inf if whole < 0 else whole)
        local.append(total[-1] if part == _SAME_AS_TOTAL else inf if part < 0 else part)
    return Limits(*total), Limits(*local)
