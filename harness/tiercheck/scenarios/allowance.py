"""Which steps and topic settings a property may draw on a given broker."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, asks_for_tiering
from tiercheck.kafka.quirks import Quirk
from tiercheck.outcomes import Unsupported
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.demands import KAFKAS_SETTINGS, AllowedSteps, Demand
from tiercheck.scenarios.drawing.opening import Kind, Opening
from tiercheck.stores.layouts import OPAQUE
from tiercheck.tiering.topic_settings import sealing_of, within_limits

_LIMIT_NEEDS = {
    "retention.ms": Capability.TIME_RETENTION,
    "retention.bytes": Capability.SIZE_RETENTION,
}
_OF_COMPACTION = ("cleanup.policy", "delete.retention.ms", "max.compaction.", "min.")
_LARGEST_CHEAP_SEGMENT_BYTES = 2 * 1024 * 1024
_LARGEST_RECOMPRESSED_SEGMENT_BYTES = 8192
_SHORT_LIVE_STEPS = 12
_LIVE_STEPS_ON_NODES = 8  # each outage takes seconds


def allowed_steps_for(
    handle: ClusterHandle,
    opening: Opening,
    *,
    is_simulated: bool,
    is_long: bool,
    follows_kafka: bool,
) -> AllowedSteps:
    """What a property with this opening may draw, on this broker and in this kind of run."""
    quirks, is_own = handle.dialect.quirks, not handle.is_foreign
    has_it_alone = is_simulated or is_long
    if opening.nodes > 1:
        leased = _on_nodes(handle, is_simulated=is_simulated)
    else:
        leased = _on_one_node(handle, has_it_alone=has_it_alone)
    # The proofs of a cold read that other tiers need follow one partition.
    names_segments = follows_kafka and (handle.store is None or handle.store.layout != OPAQUE)
    takes_several = names_segments or not handle.offers(Capability.TIERING)
    demands = {
        Demand.OWN_CLUSTER: is_own,
        Demand.KAFKAS_DESIGN: is_own and follows_kafka,
        Demand.CLUSTER_ALONE: is_own and (is_simulated or (is_long and opening.nodes == 1)),
        Demand.SEVERAL_PARTITIONS: is_own and takes_several and _seals_cheaply(handle, opening),
        Demand.SHORT_WAITS: Quirk.CANCELS_REMOTE_READS not in quirks,
        Demand.NO_KNOWN_EDGES: Quirk.KNOWN_EDGES not in quirks,
        Demand.TIME: has_it_alone,
        Demand.SIMULATION: is_simulated,
    }
    leased = replace(leased, meets=frozenset(each for each, is_met in demands.items() if is_met))
    return _fitted(leased, opening, handle, follows_kafka=follows_kafka)


def unavailable_steps(handle: ClusterHandle) -> frozenset[Kind]:
    """The kinds of step for which the broker lacks a feature, or the harness a control."""
    return frozenset(k for k in get_args(steps.Step) if not all(map(handle.offers, k.needs)))


def fitted_opening(opening: Opening, handle: ClusterHandle) -> Opening:
    """The opening without its transactions and trims, if the broker has none."""
    lacking = unavailable_steps(handle) & {steps.Transact, steps.Trim}
    return replace(opening, steps=[step for step in opening.steps if type(step) not in lacking])


def _on_one_node(handle: ClusterHandle, *, has_it_alone: bool) -> AllowedSteps:
    without, quirks = unavailable_steps(handle), handle.dialect.quirks
    if not has_it_alone or Quirk.FORGETS_LOG_START in quirks:
        without |= {steps.Restart, steps.Kill}
    if has_it_alone:
        return AllowedSteps(without, harsh_faults=Quirk.ONE_REMOTE_TASK not in quirks)
    return AllowedSteps(without, harsh_faults=False, min_steps=6, max_steps=_SHORT_LIVE_STEPS)


def _on_nodes(handle: ClusterHandle, *, is_simulated: bool) -> AllowedSteps:
    without = unavailable_steps(handle)
    if is_simulated:
        return AllowedSteps(without, harsh_faults=False)
    return AllowedSteps(
        without,
        harsh_faults=False,
        instant_horizons=Quirk.MISSED_MARKERS not in handle.dialect.quirks,
        min_steps=_LIVE_STEPS_ON_NODES // 2,
        max_steps=_LIVE_STEPS_ON_NODES,
    )


def _seals_cheaply(handle: ClusterHandle, opening: Opening) -> bool:
    segment_bytes = sealing_of(handle.dialect, opening.settings).segment_bytes
    return segment_bytes <= _LARGEST_CHEAP_SEGMENT_BYTES


def _fitted(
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
    if not _seals_cheaply(handle, opening):  # the opening and the closing seal
        without |= {steps.Seal, steps.Clean, steps.Recreate, steps.WriteToLimit}
    is_tiered = asks_for_tiering(opening.settings)

    # An opening that changes the topic may have tiered it, which rules out compaction again.
    stays_compacted = opening.is_compacted and steps.Reconfigure not in map(type, opening.steps)

    def is_portable(name: str) -> bool:
        return name in _LIMIT_NEEDS or (stays_compacted and name.startswith(_OF_COMPACTION))

    def is_offered(name: str) -> bool:
        match name:
            case "remote.copy.lag.ms":
                return changes_tiers and handle.offers(Capability.COPY_LAG)
            case "compression.type":
                segment_bytes = sealing_of(handle.dialect, opening.settings).segment_bytes
                return follows_kafka and segment_bytes <= _LARGEST_RECOMPRESSED_SEGMENT_BYTES
            case "local.retention.bytes" if opening.is_plain:  # where it must have no effect
                return follows_kafka and handle.offers(Capability.TIERING)
        return changes_tiers or is_portable(name) or (follows_kafka and name in KAFKAS_SETTINGS)

    def takes(settings: Mapping[str, str]) -> bool:
        try:
            within_limits(handle.dialect, settings, is_tiered=is_tiered)
        except Unsupported:
            return False
        needs = [need for name, need in _LIMIT_NEEDS.items() if settings.get(name, "-1") != "-1"]
        needs += [Capability.TIERING] * asks_for_tiering(settings)
        needs += [Capability.COMPACTION] * ("compact" in settings.get("cleanup.policy", ""))
        return all(map(handle.offers, needs)) and all(map(is_offered, settings))

    return replace(allowed, without=frozenset(without), takes=takes)
