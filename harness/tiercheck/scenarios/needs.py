"""What scenarios need of a cluster, and what of it they can use."""

from collections.abc import Collection

from msgspec import structs

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Control
from tiercheck.outcomes import NotApplicable
from tiercheck.scenarios.steps import Scenario
from tiercheck.stores.layouts import OPAQUE

Needs = Collection[Capability | Control]

_KAFKAS_BOUNDS: Needs = (Capability.LOCAL_START, Control.FINISHED_UPLOADS)


def needs_of_scenario(scenario: Scenario) -> Needs:
    """What a scenario from a file needs, since no check declares it."""
    return (Capability.TIERING,) if scenario.settings.get("remote.storage.enable") == "true" else ()


def needs_of_playing(declared: Needs) -> Needs:
    """What the player needs, beside what the check has declared."""
    return [Control.SEALING, *([Control.UPLOADS, Control.COLD_READS] * _tiers(declared))]


def for_scenarios(handle: ClusterHandle, needs: Needs) -> ClusterHandle:
    """The checkers model Kafka's segments and tiers. On another design only fixed checks judge."""
    tiers = _tiers(needs)
    if tiers and handle.offers(Capability.TIERING) and not all(map(handle.offers, _KAFKAS_BOUNDS)):
        raise NotApplicable("scenarios follow tiered data by ListOffsets -4 and -5")
    if handle.dialect.seal_command or (tiers and handle.dialect.evicts_by_wipe):
        raise NotApplicable("scenarios seal by size, and evict by a setting")
    if (store := handle.store) is None:
        return handle
    hidden = {Control.GATE} if store.is_tapped_by_proxy else set()
    hidden |= {Control.STORE} if store.layout == OPAQUE else set()
    if not hidden.isdisjoint(needs):
        raise NotApplicable("scenarios know segments by their keys in the store")
    return structs.replace(handle, controls=handle.controls - hidden)


def _tiers(needs: Needs) -> bool:
    return Capability.TIERING in needs or Capability.TIERED_COMPACTION in needs
