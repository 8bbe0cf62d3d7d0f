"""Which steps and topic settings a property may draw on a given broker."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, asks_for_tiering
from tiercheck.outcomes import Unsupported
from tiercheck.scenarios import steps
from tiercheck.scenarios.strategies import AllowedSteps, Kind, Opening
from tiercheck.tiering.topic_settings import sealing_of, within_limits

_LIMIT_NEEDS = {
    "retention.ms": Capability.TIME_RETENTION,
    "retention.bytes": Capability.SIZE_RETENTION,
}
_OF_COMPACTION = ("cleanup.policy", "delete.retention.ms", "max.compaction.", "min.")
_LARGEST_CHEAP_SEGMENT_BYTES = 2 * 1024 * 1024


def unavailable_steps(handle: ClusterHandle) -> frozenset[Kind]:
    """The kinds of step for which the broker lacks a feature, or the harness a control."""
    return frozenset(k for k in get_args(steps.Step) if not all(map(handle.offers, k.needs)))


def fitted_opening(opening: Opening, handle: ClusterHandle) -> Opening:
    """The opening without its transactions and trims, if the broker has none."""
    lacking = unavailable_steps(handle) & {steps.Transact, steps.Trim}
    return replace(opening, steps=[step for step in opening.steps if type(step) not in lacking])


def fitted_steps(
    allowed: AllowedSteps, opening: Opening, handle: ClusterHandle, *, follows_kafka: bool
) -> AllowedSteps:
    """Narrows what the check's lease allows to what suits this broker and the opening's topic."""
    without = set(allowed.without)
    # The ways to turn tiering on and off, and the local limits, are Kafka's design.
    changes_tiers = follows_kafka and not opening.is_plain
    if not changes_tiers:
        without.discard(steps.Reconfigure)
    if opening.is_plain:  # no promise on such a topic speaks of a store, a cleaner or a crash
        without |= {steps.Fault, steps.Evict, steps.Clean, steps.Kill, steps.PowerLoss}
    if sealing_of(handle.dialect, opening.settings).segment_bytes > _LARGEST_CHEAP_SEGMENT_BYTES:
        without |= {steps.Seal, steps.Clean, steps.Recreate}  # the opening and the closing seal
    is_tiered = asks_for_tiering(opening.settings)

    # An opening that changes the topic may have tiered it, which rules out compaction again.
    stays_compacted = opening.is_compacted and steps.Reconfigure not in map(type, opening.steps)

    def is_portable(name: str) -> bool:
        return name in _LIMIT_NEEDS or (stays_compacted and name.startswith(_OF_COMPACTION))

    def takes(settings: Mapping[str, str]) -> bool:
        try:
            within_limits(handle.dialect, settings, is_tiered=is_tiered)
        except Unsupported:
            return False
        limits = (need for name, need in _LIMIT_NEEDS.items() if settings.get(name, "-1") != "-1")
        return all(map(handle.offers, limits)) and (
            changes_tiers or all(map(is_portable, settings))
        )

    return replace(allowed, without=frozenset(without), takes=takes)
