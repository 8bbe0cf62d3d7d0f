"""What one round of stress does, fitted to what its target offers."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from math import ceil
from pathlib import Path
from typing import Annotated

import msgspec

from tiercheck.checks.cluster import HOUR_MS
from tiercheck.config.user_files import read_text
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle
from tiercheck.kafka.quirks import Quirk
from tiercheck.outcomes import Unsupported
from tiercheck.stress.fault_kinds import FAULT_KINDS, offered_faults
from tiercheck.tiering.topic_settings import sealing_of, within_limits

FILE_SUFFIX = ".stress.json"
RECORD_BYTES = 80  # about, on average
RETAINED_SEGMENTS = 4  # by a topic that has a size limit

_LEAST_TOPICS, _LEAST_PARTITIONS = 8, 64
_RECORDS_PER_S, _FOREIGN_RECORDS_PER_S, _SIMULATED_RECORDS_PER_S = 8000, 200, 2500
_PRODUCERS = 6
# A longer load gets more segments and not slower ones, or few of its faults would meet an upload.
_SEGMENTS_PER_PARTITION, _LONGEST_SEGMENT_S = 40, 15
# Below this rate the readers slow down with the producers, but only so far that they meet faults.
_FULL_PACE_RECORDS_PER_S, _GREATEST_REST_FACTOR = 2000, 8
_SMALLEST_SEGMENT_BYTES, _SIMULATED_SEGMENT_BYTES = 8192, 4096
_LARGEST_SEGMENT_BYTES = 1_000_000  # the filler that seals one must fit max.message.bytes
_SIMULATED_BEAT_S = 0.1
_RETENTION_BEATS = 8
_FOREIGN_RETENTION_MS = 60_000
_MAX_FILE_BYTES = 64 * 1024


class Duty(StrEnum):
    """What is done to a topic besides writing and reading.

    A known defect then spoils the history of one topic, and hides nothing on the others.
    """

    TRANSACTIONS = "transactions"
    TRIMS = "trims"
    CHANGES = "changes"
    GROWTH = "growth"
    SHORT_READS = "short-reads"  # the store's streams end early
    RECREATION = "recreation"  # one client has it to itself
    QUOTAS = "quotas"  # it is made for them after the load


class ClientKind(StrEnum):
    """The kinds of client in a round."""

    PRODUCER = "producer"
    TRANSACTIONAL_PRODUCER = "transactional-producer"
    TAILING_READER = "tailing-reader"
    GROUP_MEMBER = "group-member"
    SEEKING_READER = "seeking-reader"
    RAW_READER = "raw-reader"
    OFFSET_WATCHER = "offset-watcher"
    ADMINISTRATOR = "administrator"
    RECREATOR = "recreator"


class TopicPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One topic. Its name on the broker is the round's, followed by its `role`."""

    role: Annotated[str, msgspec.Meta(pattern="^[a-z0-9-]{1,40}$")]
    settings: dict[str, str]
    partitions: Annotated[int, msgspec.Meta(ge=1, le=64)] = 2
    duties: tuple[Duty, ...] = ()

    @property
    def is_tiered(self) -> bool:
        """Whether its segments are uploaded."""
        return self.settings.get("remote.storage.enable") == "true"

    @property
    def is_compacted(self) -> bool:
        """Whether the cleaner works on it."""
        return "compact" in self.settings.get("cleanup.policy", "")

    @property
    def is_shared(self) -> bool:
        """Whether the producers and consumers use it."""
        return Duty.RECREATION not in self.duties and Duty.QUOTAS not in self.duties


class ClientPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One client. Its draws depend on the seed, its kind and its index, and on no other client."""

    kind: ClientKind
    index: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0

    def __str__(self) -> str:
        return f"{self.kind}-{self.index}"


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Everything that decides a round. On a simulated target it decides the history too."""

    format: Annotated[int, msgspec.Meta(ge=1, le=1)] = 1
    seed: str
    nodes: int
    seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)]
    beat_s: Annotated[float, msgspec.Meta(ge=0.01, le=10)]  # all rests are multiples of this
    producer_records_per_s: Annotated[float, msgspec.Meta(ge=1, le=100_000)]
    segment_bytes: Annotated[int, msgspec.Meta(ge=4096, le=2**24)]
    topics: Annotated[tuple[TopicPlan, ...], msgspec.Meta(min_length=1, max_length=32)]
    clients: Annotated[tuple[ClientPlan, ...], msgspec.Meta(max_length=64)]
    faults: tuple[str, ...]
    tries_quotas: bool = False
    begins_with_essential_faults: bool = True
    rest_factor: Annotated[float, msgspec.Meta(ge=1, le=100)] = 1  # lengthens the readers' rests

    @property
    def records_per_s(self) -> int:
        """The most that its producers write together."""
        kinds = (ClientKind.PRODUCER, ClientKind.TRANSACTIONAL_PRODUCER)
        return round(self.producer_records_per_s * sum(c.kind in kinds for c in self.clients))

    def __post_init__(self) -> None:
        if self.nodes not in (1, 3):
            raise ValueError("nodes must be 1 or 3")
        if unknown := [name for name in self.faults if name not in FAULT_KINDS]:
            raise ValueError(f"there is no fault {unknown[0]!r}")
        if len({topic.role for topic in self.topics}) < len(self.topics):
            raise ValueError("two topics have the same role")


def read_plan(path: Path) -> Plan:
    """Reads a plan as a run saves it. Raises `UsageError`."""
    text = read_text(path, max_bytes=_MAX_FILE_BYTES, what="a plan of stress")
    try:
        return msgspec.json.decode(text, type=Plan)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is no plan of a stress round: {error}") from error


def plan_for(
    handle: ClusterHandle,
    seed: str,
    seconds: float,
    records_per_s: int | None = None,
    *,
    is_simulated: bool,
    tries_quotas: bool,
) -> Plan:
    """The whole workload, without what the broker lacks or the harness may not do to it."""
    beat_s = _SIMULATED_BEAT_S if is_simulated else 1.0
    rate = records_per_s or (_FOREIGN_RECORDS_PER_S if handle.is_foreign else _RECORDS_PER_S)
    segment_s = min(seconds / _SEGMENTS_PER_PARTITION, _LONGEST_SEGMENT_S)
    fitting_bytes = int(rate * segment_s * RECORD_BYTES / _LEAST_PARTITIONS)
    segment_bytes = min(max(_SMALLEST_SEGMENT_BYTES, fitting_bytes), _LARGEST_SEGMENT_BYTES)
    if is_simulated:
        rate, segment_bytes = records_per_s or _SIMULATED_RECORDS_PER_S, _SIMULATED_SEGMENT_BYTES
    transactional = 2 * handle.offers(Capability.TRANSACTIONS)
    counts = {
        ClientKind.PRODUCER: _PRODUCERS - transactional,
        ClientKind.TRANSACTIONAL_PRODUCER: transactional,
        ClientKind.TAILING_READER: 2,
        ClientKind.GROUP_MEMBER: 4,
        ClientKind.SEEKING_READER: 2,
    }
    return Plan(
        seed=seed,
        nodes=len(handle.addresses) or 1,
        seconds=seconds,
        beat_s=beat_s,
        producer_records_per_s=rate / _PRODUCERS,
        segment_bytes=segment_bytes,
        topics=_topics(handle, beat_s, segment_bytes),
        clients=tuple(
            ClientPlan(kind, index) for kind in ClientKind for index in range(counts.get(kind, 1))
        ),
        faults=offered_faults(handle),
        tries_quotas=tries_quotas,
        rest_factor=min(max(1, _FULL_PACE_RECORDS_PER_S / rate), _GREATEST_REST_FACTOR),
    )


def _topics(handle: ClusterHandle, beat_s: float, segment_bytes: int) -> tuple[TopicPlan, ...]:
    wanted = [each for each in _wanted(handle, beat_s, segment_bytes) if _takes(handle, each)]
    plain = (TopicPlan(f"plain-{n}", {}, 1, (Duty.TRANSACTIONS,)) for n in range(len(wanted), 99))
    while sum(each.partitions == 1 for each in wanted) < _LEAST_TOPICS:
        wanted.append(next(plain))
    share = ceil(_LEAST_PARTITIONS / sum(each.partitions == 1 for each in wanted))
    return tuple(
        msgspec.structs.replace(each, partitions=share) if each.partitions == 1 else each
        for each in wanted
    )


def _wanted(handle: ClusterHandle, beat_s: float, segment_bytes: int) -> Iterator[TopicPlan]:
    """Those with one partition get an equal share of all the partitions."""

    def topic(role: str, settings: dict[str, str], *duties: Duty) -> TopicPlan:
        return TopicPlan(role, settings, 1, duties)

    def size_limit(settings: dict[str, str], segments: int = RETAINED_SEGMENTS) -> str:
        return str(segments * sealing_of(handle.dialect, settings, segment_bytes).segment_bytes)

    is_replicated = bool(handle.addresses) or handle.is_foreign
    age_ms = _FOREIGN_RETENTION_MS if handle.is_foreign else int(_RETENTION_BEATS * beat_s * 1000)
    aged = {"retention.ms": str(age_ms)}
    tiered = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
    compacted = {"cleanup.policy": "compact", "delete.retention.ms": str(HOUR_MS)}
    brief = {"min.compaction.lag.ms": str(age_ms // 8), "delete.retention.ms": str(age_ms // 4)}
    if handle.is_foreign or (is_replicated and Quirk.MISSED_MARKERS in handle.dialect.quirks):
        brief = {}
    yield topic("plain", {}, Duty.TRANSACTIONS, Duty.TRIMS, Duty.GROWTH)
    yield topic("plain-aged", aged, Duty.CHANGES)
    yield topic("plain-sized", {"retention.bytes": size_limit({})})
    yield topic("compacted", compacted, Duty.TRANSACTIONS, Duty.CHANGES)
    yield topic("compacted-briefly", compacted | brief)
    yield topic("tiered", tiered, Duty.TRANSACTIONS, Duty.GROWTH)
    yield topic("tiered-trimmed", tiered, Duty.TRIMS, Duty.CHANGES)
    local_age = {"local.retention.bytes": "-2", "local.retention.ms": str(age_ms // 2)}
    has_local_tier = handle.offers(Capability.LOCAL_TIER) and not handle.is_foreign
    yield topic("tiered-aged", tiered | aged | (local_age if has_local_tier else {}))
    if not is_replicated:  # two leaders may each upload the same offsets, and both copies count
        yield topic("tiered-sized", tiered | {"retention.bytes": size_limit(tiered)})
    yield topic("tiered-compacted", tiered | compacted | brief, Duty.TRANSACTIONS)
    yield TopicPlan("tiered-cut-short", tiered, 2, (Duty.SHORT_READS,))
    has_tiers = handle.offers(Capability.TIERING)
    yield TopicPlan("recreated", tiered if has_tiers else {}, 2, (Duty.RECREATION,))


def _takes(handle: ClusterHandle, topic: TopicPlan) -> bool:
    try:
        within_limits(handle.dialect, topic.settings, is_tiered=topic.is_tiered)
    except Unsupported:
        return False
    return all(map(handle.offers, _needs(topic)))


def _needs(topic: TopicPlan) -> Collection[Capability]:
    needs = {
        Capability.TIERING: topic.is_tiered,
        Capability.COMPACTION: topic.is_compacted,
        Capability.TIERED_COMPACTION: topic.is_tiered and topic.is_compacted,
        Capability.TIME_RETENTION: "retention.ms" in topic.settings,
        Capability.SIZE_RETENTION: "retention.bytes" in topic.settings,
    }
    return [need for need, is_needed in needs.items() if is_needed]
