"""Picks the most promising of some scenarios without playing them, which takes far longer.

It goes by their text: the values of their fields, and which kind of step follows which.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache

import msgspec

from tiercheck.scenarios.corpus.states import magnitude
from tiercheck.scenarios.steps import Scenario, volume_of

_VALUE_WEIGHT = 4  # a new value is far likelier to reach new code than a new order of steps is
# Which record, key or partition it is makes no difference.
_NAMING_FIELDS = frozenset({"seed", "steps", "key", "index", "topic", "partition", "group"})


class Screen:
    """Knows what the scenarios that were played have had."""

    def __init__(self) -> None:
        self._played: Counter[Hashable] = Counter()

    def best_of(self, candidates: Iterable[Scenario]) -> Scenario:
        """The one with the most that is rare, for its effort."""
        return max(candidates, key=lambda each: self._rarity_of(each) / _effort_of(each))

    def note_played(self, scenario: Scenario) -> None:
        """Takes a scenario that was played, wherever it came from."""
        for traits in _traits_of(scenario):
            self._played.update(traits)

    def _rarity_of(self, scenario: Scenario) -> float:
        values, orders = (
            sum(1 / (1 + self._played[each]) ** 2 for each in traits)
            for traits in _traits_of(scenario)
        )
        return _VALUE_WEIGHT * values + orders


def _effort_of(scenario: Scenario) -> float:
    """Roughly what it costs on the simulator, in plain steps."""
    records, size_bytes = volume_of(scenario.steps)
    requests = sum(getattr(step, "times", 1) for step in scenario.steps)
    waits_ms = sum(getattr(step, "duration_ms", 0) for step in scenario.steps)
    logs = 8 * scenario.partition_count + (scenario.segment_bytes or 0) / 20_000
    return 10 + logs + requests + waits_ms / 40 + records / 30 + size_bytes / 50_000


def _traits_of(scenario: Scenario) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
    """In the order of the text, so that their sum does not depend on any hash."""
    values = dict.fromkeys(_values_in(scenario))
    earlier: dict[Hashable, None] = dict.fromkeys(scenario.settings)
    orders: dict[Hashable, None] = {}
    for step in scenario.steps:
        values |= dict.fromkeys(_values_in(step))
        choices = (each for each in msgspec.structs.astuple(step) if isinstance(each, str))
        kind = " ".join((type(step).__name__, *choices))
        orders |= dict.fromkeys((before, kind) for before in earlier)
        earlier |= dict.fromkeys((kind, *getattr(step, "settings", ())))
        values[kind] = None
    return tuple(values), tuple(orders)


def _values_in(part: msgspec.Struct) -> Iterator[Hashable]:
    kind = type(part).__name__
    for name, default in _defaults_of(type(part)):
        if (value := getattr(part, name)) == default:
            continue
        for element in value if isinstance(value, tuple) else (value,):
            if isinstance(element, msgspec.Struct):
                yield from _values_in(element)
            elif isinstance(element, dict):
                yield from ((kind, key, _class_of(text)) for key, text in element.items())
            else:
                yield kind, name, _class_of(element)


def _class_of(value: Hashable) -> Hashable:
    if isinstance(value, str) and value.isdecimal():
        return magnitude(int(value))
    return magnitude(max(value, -1)) if isinstance(value, int) else value


@cache
def _defaults_of(cls: type) -> list[tuple[str, object]]:
    fields = msgspec.structs.fields(cls)
    return [(each.name, each.default) for each in fields if each.name not in _NAMING_FIELDS]
