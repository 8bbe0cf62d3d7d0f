"""What scenarios need of a cluster, and what of it they can use."""

from collections.abc import Collection

from msgspec import structs

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Control, asks_for_tiering
from tiercheck.outcomes import NotApplicable
from tiercheck.scenarios.steps import Scenario
from tiercheck.stores.layouts import OPAQUE

Needs = Collection[Capability | Control]

# The areas whose `kafka-design` requirements the model of Kafka's tiers takes for granted.
_MODELLED_AREAS = frozenset({"CFG", "CMP", "FETCH", "LSO", "OFF", "RET", "TOMB"})
_KAFKAS_BOUNDS: Needs = (Capability.LOCAL_START, Control.FINISHED_UPLOADS)


def follows_kafka(handle: ClusterHandle, design_areas: frozenset[str] | None) -> bool:
    """Whether the broker claims Kafka's design in these areas (None for all), and shows it."""
    is_claimed = design_areas is None or design_areas >= _MODELLED_AREAS
    dialect = handle.dialect
    shows_segments = handle.offers(Capability.SEGMENTS) and not dialect.seal_command
    shows_tiers = _shows_kafkas_bounds(handle) and not dialect.evicts_by_wipe
    return is_claimed and shows_segments and (shows_tiers or not handle.offers(Capability.TIERING))


def needs_of_scenario(scenario: Scenario) -> Needs:
    """What a scenario from a file needs, since no check declares it."""
    return [Capability.TIERING] * any(asks_for_tiering(each.settings) for each in scenario.topics)


def needs_of_playing(declared: Needs) -> Needs:
    """What the player needs, beside what the check has declared."""
    return [Control.SEALING, *[Control.COLD_READS] * _tiers(declared)]


def for_scenarios(handle: ClusterHandle, needs: Needs) -> ClusterHandle:
    """The handle without the controls that a scenario with these needs cannot use."""
    has_other_tiers = handle.offers(Capability.TIERING) and not _shows_kafkas_bounds(handle)
    if has_other_tiers and any(need in needs for need in (*_KAFKAS_BOUNDS, Capability.LAST_TIERED)):
        raise NotApplicable("its scenarios follow tiered data by ListOffsets -4 and -5")
    if (store := handle.store) is None:
        return handle
    if store.is_tapped_by_proxy and Control.GATE in needs:
        raise NotApplicable("a scenario's store faults are those inside a plugin")
    hidden = {Control.GATE} if store.is_tapped_by_proxy else set()
    if store.layout == OPAQUE and Control.STORE not in needs:
        hidden.add(Control.STORE)  # only a check that needs them can count such objects alone
    return structs.replace(handle, controls=handle.controls - hidden)


def _shows_kafkas_bounds(handle: ClusterHandle) -> bool:
    return all(map(handle.offers, _KAFKAS_BOUNDS))


def _tiers(needs: Needs) -> bool:
    return Capability.TIERING in needs or Capability.TIERED_COMPACTION in needs
