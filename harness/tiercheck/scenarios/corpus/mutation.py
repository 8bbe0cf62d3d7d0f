"""Makes a new scenario from a kept one.

It only recombines steps and settings that the generator has drawn. The generator already reaches
the edges of each field, and knows which values would leave a broker's answer open.
"""

from collections.abc import Sequence
from random import Random

import msgspec
from msgspec.structs import replace

from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.steps import Put, Scenario, Step, puts_of, volume_of
from tiercheck.scenarios.strategies import AllowedSteps, Opening, draw_phrase

_MOST_ATTEMPTS = 12
_LONGEST_RUN = 5  # of steps that are inserted, dropped, moved or repeated together
_SETTINGS_SHARE, _NEAR_SHARE = 0.1, 0.6
_MOST_VOLUME = (1000, 256 * 1024)  # records and bytes, unless the parent writes more
_SMALLEST_SEGMENT_BYTES = 4096
_RECORD_BYTES = 30  # roughly what a record takes beside its stated sizes


class Mutator:
    """Inserts, splices, repeats, moves and drops steps, and exchanges a topic's settings."""

    def __init__(self, random: Random, opening: Opening, allowed_steps: AllowedSteps) -> None:
        """The opening's steps stay as they are, since they lead to the property's witness."""
        self._random = random
        self.allowed_steps = allowed_steps
        self._opening = opening
        self._opened = len(opening.steps)

    def mutate(self, parent: Scenario, step: int, donors: Sequence[Scenario]) -> Scenario | None:
        """Changes it a few times, mostly around the step with this number. None if nothing fits."""
        child, near = parent, step - self._opened if step else len(parent.steps)
        left = self._random.choice((2, 4, 6, 8))
        for _ in range(_MOST_ATTEMPTS):
            try:
                changed = self._changed(child, near, self._random.choice(donors))
                # Only decoding checks that it is valid as a whole, as it would for a file.
                changed = msgspec.json.decode(msgspec.json.encode(changed), type=Scenario)
            except (ValueError, msgspec.ValidationError):
                continue
            if changed != child and self._may_follow(parent, changed):
                child, left = changed, left - 1
            if not left:
                break
        return None if child == parent else replace(child, seed=self._random.getrandbits(16))

    def _may_follow(self, parent: Scenario, child: Scenario) -> bool:
        """Repeats multiply, and a few of them could make one scenario cost as much as a search."""
        volumes = zip(volume_of(child.steps), volume_of(parent.steps), _MOST_VOLUME, strict=True)
        is_cheap = all(ours <= max(theirs, most) for ours, theirs, most in volumes)
        has_room = _oversized_batches(child) <= _oversized_batches(parent)
        return is_cheap and has_room and fits(child, self._opening, self.allowed_steps)

    def _changed(self, scenario: Scenario, near: int, donor: Scenario) -> Scenario:
        random, most_steps = self._random, self.allowed_steps.max_steps
        if random.random() < _SETTINGS_SHARE:
            return replace(scenario, settings=donor.settings)
        body = list(scenario.steps[self._opened :])
        is_near = random.random() < _NEAR_SHARE
        at = min(max(near, 0), len(body)) if is_near else random.randint(0, len(body))
        run = random.randint(1, _LONGEST_RUN)
        changes = {"draw": 10, "borrow": 4, "splice": 3, "repeat": 1, "move": 1, "drop": 1}
        match random.choices(list(changes), list(changes.values()))[0]:
            case "draw":
                phrase = draw_phrase(random, self._opening, self.allowed_steps, scenario)
                # Steps long before the place would only repeat the parent, so they make room first.
                excess = max(0, len(body) + len(phrase) - most_steps)
                body[:at] = [*body[min(excess, max(0, at - _LONGEST_RUN)) : at], *phrase]
            case "borrow":
                body[at:at] = self._end_of(donor)[:run]
            case "splice":
                body[at:] = self._end_of(donor)
            case "repeat":
                body[at:at] = body[max(0, at - run) : at] * random.randint(1, 3)
            case "move":
                moved, body[at : at + run] = body[at : at + run], []
                to = random.randint(0, len(body))
                body[to:to] = moved
            case "drop":
                del body[at : at + run]
        return replace(scenario, steps=(*scenario.steps[: self._opened], *body[:most_steps]))

    def _end_of(self, donor: Scenario) -> Sequence[Step]:
        body = donor.steps[self._opened :]
        return body[self._random.randrange(len(body) or 1) :]


def _oversized_batches(scenario: Scenario) -> set[tuple[Put, ...]]:
    """A broker of another design may refuse one of these with any error."""
    room_bytes = (scenario.segment_bytes or _SMALLEST_SEGMENT_BYTES) * 3 // 4
    return {
        batch
        for batch in map(puts_of, scenario.steps)
        if sum(put.stated_bytes + put.count * _RECORD_BYTES for put in batch) > room_bytes
    }
