"""CMP-12: the headline promises on a topic that is both tiered and compacted.

Each opening reads a record from the store, has it superseded and cleaned away, and reads again.
"""

from functools import partial

from tiercheck.api import (
    COMPACTED_TOPIC,
    DAY_MS,
    TIERED_TOPIC,
    Capability,
    Control,
    Explorer,
    Opening,
    Witness,
    full_profile,
    needs,
    only_with,
    requirement,
    steps,
)
from tiercheck_suites.properties.openings import THREE_KEYS, TIER

pytestmark = needs(Capability.TIERING, Capability.TIERED_COMPACTION)

_Put = steps.Put
_BOTH = {**COMPACTED_TOPIC, **TIERED_TOPIC, "delete.retention.ms": str(DAY_MS)}
_opening = partial(Opening, _BOTH, includes=("CMP", "TOMB"))
_THREE_REMOTE_KEYS = (
    THREE_KEYS,
    *TIER,
    steps.Read(),
)
_REWRITE = (steps.Clean(), steps.Read())
_OVERWRITE = steps.Write((_Put(1),), idempotent=True)


@requirement("CMP-12")
def test_tombstones_are_visible_across_tiers(explorer: Explorer) -> None:
    opening = _opening(
        [*_THREE_REMOTE_KEYS, steps.Write((_Put(1, "tombstone"),)), *_REWRITE],
        favours=[steps.Clean, steps.Read, steps.Evict],
    )
    explorer.explore(opening, Witness.REWRITTEN_COLD_READ, Witness.TOMBSTONE_READ)


@requirement("CMP-12")
@full_profile
def test_offsets_are_preserved_across_tiers(explorer: Explorer) -> None:
    opening = _opening(
        [*_THREE_REMOTE_KEYS, _OVERWRITE, *_REWRITE],
        favours=[steps.Clean, steps.Evict, steps.ListOffsets, steps.Kill, steps.PowerLoss],
    )
    explorer.explore(opening, Witness.REWRITTEN_COLD_READ)


@requirement("CMP-12")
@only_with(Capability.TRANSACTIONS)
@full_profile
def test_rewrites_wait_for_the_last_stable_offset(explorer: Explorer) -> None:
    opening = _opening(
        [*_THREE_REMOTE_KEYS, _OVERWRITE, *_REWRITE, steps.Transact(then="leave-open"), *TIER],
        favours=[steps.Transact, steps.Clean, steps.Evict],
    )
    explorer.explore(opening, Witness.REWRITTEN_COLD_READ, Witness.UPLOAD_BEHIND_TRANSACTION)


@requirement("CMP-12")
@needs(Control.STORE)
@full_profile
def test_a_deleted_topic_leaves_no_rewritten_segment(explorer: Explorer) -> None:
    opening = _opening(
        [*_THREE_REMOTE_KEYS, _OVERWRITE, *_REWRITE],
        favours=[steps.Recreate, steps.Seal, steps.Clean, steps.Fault],
    )
    explorer.explore(opening, Witness.REWRITTEN_COLD_READ, Witness.TOPIC_CLEANED_UP)


@requirement("CMP-12")
@only_with(Capability.TRANSACTIONS)
@full_profile
def test_fetches_of_rewritten_segments_are_correct(explorer: Explorer) -> None:
    aborted = (steps.Transact(then="leave-open"), steps.Seal(), steps.Transact(then="abort"))
    opening = _opening(
        [*_THREE_REMOTE_KEYS, *aborted, _OVERWRITE, *_REWRITE],
        favours=[steps.Fetch, steps.Read, steps.Transact, steps.Clean],
    )
    explorer.explore(opening, Witness.REWRITTEN_COLD_READ)
