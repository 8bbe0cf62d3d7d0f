"""With acks=all, two replicas in sync and one node away at a time, every replica holds the log.

Each scenario ends with a full read from every replica in turn.
"""

from tiercheck.api import (
    COMPACTED_TOPIC,
    TIERED_TOPIC,
    Capability,
    Explorer,
    Opening,
    Witness,
    needs,
    requirement,
    steps,
    three_nodes,
)
from tiercheck_suites.properties.openings import THREE_KEYS, TIER

_Put = steps.Put


@requirement("REPL-01")
@three_nodes
@needs(Capability.TIERING)
def test_no_acknowledged_record_is_lost_in_any_history_of_outages(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [THREE_KEYS, steps.Write(idempotent=True), *TIER, steps.StopNode(), steps.Read()],
        favours=[steps.CutOffNode, steps.KillNode, steps.Elect, steps.Seal],
        nodes=3,
    )
    explorer.explore(opening, Witness.COLD_READ_FROM_NEW_LEADER, Witness.READ_FROM_RETURNED_NODE)


@requirement("FETCH-07")
@three_nodes
@needs(Capability.TIERING, Capability.TRANSACTIONS)
def test_rebuilt_replicas_hide_aborted_records_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [THREE_KEYS, steps.Transact(then="abort"), *TIER, steps.WipeNode(1), steps.Rejoin()],
        favours=[steps.Reassign, steps.Elect, steps.Transact, steps.Seal, steps.Evict],
        nodes=3,
    )
    explorer.explore(opening, Witness.COLD_READ_FROM_NEW_LEADER, Witness.READ_FROM_RETURNED_NODE)


@requirement("TOMB-06")
@three_nodes
@needs(Capability.COMPACTION)
def test_no_replica_brings_a_key_back_in_any_history(explorer: Explorer) -> None:
    deletion = (steps.StopNode(2), steps.Write((_Put(1, "tombstone"),)), steps.Clean())
    another_pass = (steps.Write((_Put(2),)), steps.Clean())
    # Left to chance, few scenarios would get as far as the removal of a tombstone. It takes a new
    # one, since the first pass has fixed the horizon of the other.
    removal = (
        steps.Reconfigure({"delete.retention.ms": "1"}),
        steps.Write((_Put(0, "tombstone"),)),
        steps.Clean(),
        *another_pass,
    )
    opening = Opening(
        COMPACTED_TOPIC,
        [THREE_KEYS, *deletion, steps.Rejoin(), *removal, steps.Read()],
        favours=[steps.Clean, steps.Elect, steps.Transact, steps.CutOffNode],
        nodes=3,
    )
    explorer.explore(opening, Witness.REMOVED_RECORD, Witness.READ_FROM_RETURNED_NODE)
