"""Whether a scenario that was not drawn for this target may be played on it."""

from dataclasses import replace

from tiercheck.history.policy import Policy
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle
from tiercheck.outcomes import NotApplicable
from tiercheck.scenarios.allowance import allowed_steps_for
from tiercheck.scenarios.steps import MAX_STEPS, Scenario
from tiercheck.scenarios.strategies import (
    COMPACTED_TOPIC,
    TIERED_TOPIC,
    AllowedSteps,
    Opening,
    admits,
)


def fits(scenario: Scenario, opening: Opening, allowed_steps: AllowedSteps) -> bool:
    """Whether a property may play it. Unlike a drawn one, it need not begin with the opening."""
    beginnings = zip(scenario.steps, opening.steps, strict=False)
    begins_well = all(step == own or allowed_steps.permits(step) for step, own in beginnings)
    return begins_well and admits(scenario, opening, allowed_steps)


def require_playable(
    scenario: Scenario, handle: ClusterHandle, *, is_simulated: bool, follows_kafka: bool
) -> None:
    """Raises unless a long run could have drawn it for this broker, on a cluster of its own."""
    for policy in (Policy.of(topic.settings) for topic in scenario.topics):
        needs = {
            Capability.TIERING: policy.tiers,
            Capability.COMPACTION: policy.compacts,
            Capability.TIERED_COMPACTION: policy.tiers and policy.compacts,
        }
        if lacking := [need for need in filter(needs.get, needs) if not handle.offers(need)]:
            raise NotApplicable(f"it lacks {lacking[0]}")
    first = Policy.of(scenario.settings)
    settings = (TIERED_TOPIC if first.tiers else {}) | (COMPACTED_TOPIC if first.compacts else {})
    opening = Opening(settings, (), nodes=scenario.nodes)
    allowed_steps = allowed_steps_for(
        handle, opening, is_simulated=is_simulated, is_long=True, follows_kafka=follows_kafka
    )
    if not admits(scenario, opening, replace(allowed_steps, max_steps=MAX_STEPS)):
        raise NotApplicable("it is spared one of their steps or settings")
