"""Three nodes are upgraded one by one, under the load of stress."""

from tiercheck.api import (
    Capability,
    Stress,
    StressWitness,
    TopicKind,
    Witness,
    from_older_release,
    needs,
    requirement,
    three_nodes,
)


@requirement("UPG-07")
@needs(Capability.TIERING)
@three_nodes
@from_older_release
def test_a_rolling_upgrade_under_load_loses_nothing(stress: Stress) -> None:
    stress.require(TopicKind.TIERED, Witness.COLD_READ, StressWitness.FULL_READ_FROM_NEW_LEADER)
