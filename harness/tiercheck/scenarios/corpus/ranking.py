"""Puts first the scenarios that reach the most for the time that they take on a live broker."""

from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from operator import and_
from random import Random

import msgspec

from tiercheck.history import events
from tiercheck.history.events import History
from tiercheck.history.witnesses import Witness
from tiercheck.scenarios.steps import Scenario

# As on Kafka. Only their ratios matter.
_SCENARIO_S = 1.0
_EVENT_S: dict[type, float] = {
    events.Created: 0.3,
    events.Altered: 0.1,
    events.Awaited: 0.3,
    events.Ended: 0.1,
    events.Faulted: 1.0,
    events.Stopped: 10.0,
    events.NodeLeft: 10.0,
    events.Placed: 1.0,
}
_REQUEST_S = 0.02
_BYTES_PER_S = 5_000_000
_SEED_SPREAD = 2.0  # a seed favours one scenario over another by at most this factor


class Entry(msgspec.Struct, frozen=True):
    """A scenario of a corpus, with what it did on the simulated broker."""

    scenario: Scenario
    reached: int  # one bit for each state and branch, in the numbering of its corpus
    seconds: float  # estimated for a live broker
    witnesses: frozenset[Witness]


def estimated_seconds(history: History) -> float:
    """How long a live broker would take over the scenario that left this history."""
    waits_s = sum(_EVENT_S.get(type(event), _REQUEST_S) for event in history.events)
    written = sum(event.size_bytes for event in history.events if isinstance(event, events.Wrote))
    return round(_SCENARIO_S + waits_s + written / _BYTES_PER_S, 1)


def ranked(
    entries: Iterable[Entry],
    random: Random | None = None,
    floor: Collection[Witness] = (),
    seen: int = 0,
) -> Iterator[Entry]:
    """Each next entry adds the most states and branches per second to `seen` and those before it.

    The first two, and every second one from then on, show the witnesses of `floor` if any does.
    """
    left = [(entry, random.uniform(1, _SEED_SPREAD) if random else 1) for entry in entries]
    common = reduce(and_, (entry.reached for entry, _ in left), -1)  # which is no merit of any
    unseen = ~(seen | common)

    def merit(index: int) -> float:
        entry, favour = left[index]
        return favour * (1 + (entry.reached & unseen).bit_count()) / entry.seconds

    for position in range(len(left)):
        proving = [n for n, (entry, _) in enumerate(left) if entry.witnesses.issuperset(floor)]
        must_prove = position == 0 or position % 2 == 1
        best, _ = left.pop(max(proving if must_prove and proving else range(len(left)), key=merit))
        unseen &= ~best.reached
        yield best


def cover(
    entries: Iterable[Entry], most: int, floor: Collection[Witness] = (), seen: int = 0
) -> list[Entry]:
    """The best entries, up to `most` of them, without any that adds nothing to `seen`."""
    chosen: list[Entry] = []
    reached = seen
    for entry in ranked(entries, None, floor, seen):
        if len(chosen) == most:
            break
        if entry.reached & ~reached:
            chosen.append(entry)
            reached |= entry.reached
    return chosen
