"""The promises of a topic that is neither tiered nor compacted, which any broker can keep."""

from tiercheck.api import Capability, Explorer, Opening, Witness, needs, requirement, steps
from tiercheck_suites.properties.openings import THREE_KEYS

_LONG_BATCH = tuple(steps.Put(key) for key in range(10))


@requirement("LOG-02")
def test_acknowledged_records_are_read_back_in_any_history(explorer: Explorer) -> None:
    opening = Opening(
        {},
        [THREE_KEYS, steps.Write(_LONG_BATCH, idempotent=True), steps.Seal(), steps.Read()],
        favours=[steps.Fetch, steps.ListOffsets, steps.Trim, steps.Seal],
    )
    explorer.explore(opening, Witness.RECORDS_READ)


@requirement("LOG-18")
@needs(Capability.TRANSACTIONS)
def test_aborted_records_are_hidden_in_any_history(explorer: Explorer) -> None:
    overlapping = [
        steps.Transact(then="leave-open"),
        steps.Transact(producer=1),
        steps.Transact(then="abort"),
    ]
    from_within = steps.Read("read_committed", steps.Position(steps.Anchor.WRITE, index=4))
    opening = Opening(
        {},
        [THREE_KEYS, *overlapping, steps.Write(), from_within],
        favours=[steps.Transact, steps.Fetch, steps.Read],
    )
    explorer.explore(opening, Witness.ABORTED_RECORD_HIDDEN)
