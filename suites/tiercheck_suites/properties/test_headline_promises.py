"""Each property opens with steps that reach its witness, and favours the steps that strain it."""

from tiercheck.api import (
    COMPACTED_TOPIC,
    SWITCH_TO_TIERED,
    TIERED_TOPIC,
    Capability,
    Control,
    Explorer,
    Opening,
    Witness,
    needs,
    only_with,
    requirement,
    steps,
)
from tiercheck_suites.properties.openings import THREE_KEYS, TIER

_Put = steps.Put


@requirement("OFF-01")
@needs(Capability.TIERING)
def test_offsets_are_preserved_in_any_tiered_history(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [THREE_KEYS, steps.Write(idempotent=True), *TIER, steps.Read()],
        favours=[steps.Seal, steps.Evict, steps.ListOffsets],
    )
    explorer.explore(opening, Witness.COLD_READ)


@requirement("OFF-02")
@needs(Capability.COMPACTION)
def test_offsets_are_preserved_in_any_compacted_history(explorer: Explorer) -> None:
    opening = Opening(
        COMPACTED_TOPIC,
        [THREE_KEYS, steps.Write((_Put(1),), idempotent=True), steps.Clean()],
        favours=[steps.Clean, steps.Fetch, steps.Transact],
    )
    explorer.explore(opening, Witness.REMOVED_RECORD)


@requirement("TOMB-03")
@needs(Capability.COMPACTION)
def test_tombstones_are_visible_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        COMPACTED_TOPIC,
        [THREE_KEYS, steps.Write((_Put(1, "tombstone"),)), steps.Read(), steps.Clean()],
        favours=[steps.Clean, steps.Read],
    )
    explorer.explore(opening, Witness.TOMBSTONE_READ, Witness.REMOVED_RECORD)


@requirement("LSO-02")
@needs(Capability.TIERING, Capability.TRANSACTIONS, Control.FINISHED_UPLOADS)
def test_uploads_wait_for_the_last_stable_offset_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [THREE_KEYS, steps.Seal(), steps.Write(), steps.Transact(then="leave-open"), *TIER],
        favours=[steps.Transact, steps.Seal, steps.Evict],
    )
    explorer.explore(opening, Witness.UPLOAD_BEHIND_TRANSACTION)


@requirement("DEL-02")
@needs(Capability.TIERING, Control.STORE)
def test_a_deleted_topic_is_cleaned_up_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [THREE_KEYS, *TIER, steps.Read()],
        favours=[steps.Recreate, steps.Seal, steps.Evict],
    )
    explorer.explore(opening, Witness.TOPIC_CLEANED_UP)


@requirement("FETCH-01")
@needs(Capability.TIERING)
def test_remote_fetches_are_correct_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        TIERED_TOPIC,
        [
            THREE_KEYS,
            steps.Transact(then="leave-open"),
            steps.Seal(),
            steps.Transact(then="abort"),
            *TIER,
        ],
        favours=[steps.Fetch, steps.Read, steps.Transact, steps.Seal],
    )
    explorer.explore(opening, Witness.COLD_READ)


@requirement("FETCH-01")
@needs(Capability.TIERING)
@only_with(Capability.COMPACTION)
def test_remote_fetches_are_correct_after_any_compaction(explorer: Explorer) -> None:
    overwrite = steps.Write((_Put(0), _Put(2)))
    switch = steps.Reconfigure(SWITCH_TO_TIERED)
    opening = Opening(
        COMPACTED_TOPIC,
        [THREE_KEYS, steps.Write(), steps.Seal(), overwrite, steps.Clean(), switch, steps.Evict()],
        favours=[steps.Fetch, steps.Read],
    )
    explorer.explore(opening, Witness.COLD_READ, Witness.REMOVED_RECORD)
