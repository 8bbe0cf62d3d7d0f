"""As many drawn scenarios as the full profile plays on `sim`, in an order that finds defects early.

The order only saves time. Whatever one of these scenarios catches, a run of that size can catch.
"""

import heapq
from collections import Counter
from functools import cache
from itertools import pairwise, zip_longest
from random import Random

from msgspec.structs import fields

from properties import allowed_on_sim, openings
from tiercheck.kafka.cluster_handle import asks_for_tiering
from tiercheck.scenarios.steps import puts_of, volume_of
from tiercheck.scenarios.strategies import draw_scenario

SCENARIOS_PER_PROPERTY = {1: 300, 3: 100}  # by the number of nodes
_OPENINGS = [*openings(1), *openings(3)]
_OF_ANY_VALUE = ("records", "meanwhile", "topic", "partition", "key", "index")


def scenario_of(draw):
    """A draw is the number of a property and a seed, as in "3:41"."""
    opening = _OPENINGS[int(draw.partition(":")[0])]
    return draw_scenario(Random(draw), opening, allowed_on_sim(opening))


def order_draws():
    """Does the slow part once, for the processes that are forked afterwards."""
    for kind in map(_kind_of, _OPENINGS):
        _most_varied_first(kind)


def draws_for(mutant):
    """Every draw. Three in four of the first are on the kind of topic that the defect is in."""
    kinds = dict.fromkeys(map(_kind_of, _OPENINGS))
    fitting = _kinds_for(mutant)
    near = _in_turns(*(_most_varied_first(kind) for kind in kinds if kind in fitting))
    far = _in_turns(*(_most_varied_first(kind) for kind in kinds if kind not in fitting))
    return _in_turns(near[0::3], near[1::3], near[2::3], far)


def _kinds_for(mutant):
    requirement = mutant.breaks[0]
    if mutant.replacement.__module__.endswith("replication") or requirement.startswith("REPL-"):
        return ("replicated",)
    if requirement in ("CMP-12", "CFG-02"):
        return ("both", "tiered")
    by_area = {"LOG": ("plain",), "CMP": ("compacted",), "TOMB": ("compacted",)}
    by_area["OFF"] = ("tiered", "compacted")
    return by_area.get(requirement.partition("-")[0], ("tiered",))


def _kind_of(opening):
    if opening.nodes > 1:
        return "replicated"
    if asks_for_tiering(opening.settings):
        return "both" if opening.is_compacted else "tiered"
    return "compacted" if opening.is_compacted else "plain"


def _in_turns(*lists):
    return [draw for turn in zip_longest(*lists) for draw in turn if draw]


@cache
def _most_varied_first(kind):
    """Each next one has the most features that are still rare, for the time that it takes."""
    scenarios = {
        f"{number}:{seed}": scenario_of(f"{number}:{seed}")
        for number, opening in enumerate(_OPENINGS)
        if _kind_of(opening) == kind
        for seed in range(SCENARIOS_PER_PROPERTY[opening.nodes])
    }
    features = {draw: sorted(set(_features(each))) for draw, each in scenarios.items()}
    costs = {draw: _cost(each) for draw, each in scenarios.items()}
    seen, order = Counter(), []

    def rank(draw):
        return -sum((1 + seen[each]) ** -2 for each in features[draw]) / costs[draw], draw

    waiting = sorted(map(rank, scenarios))
    while waiting:  # a draw's worth only falls, so it is enough to judge the best one again
        best = rank(heapq.heappop(waiting)[1])
        if waiting and best > waiting[0]:
            heapq.heappush(waiting, best)
        else:
            order.append(best[1])
            seen.update(features[best[1]])
    return order


def _features(scenario):
    yield f"{len(scenario.topics)} topics, {scenario.partition_count} partitions"
    yield from (str(each) for topic in scenario.topics for each in topic.settings.items())
    yield from (f"{one.name}, then {other.name}" for one, other in pairwise(scenario.steps))
    for step in scenario.steps:
        for part in (step, *puts_of(step)):
            for name in _varied_fields(type(part)):
                value = getattr(part, name)
                yield f"{type(part).__name__}.{name}={getattr(value, 'anchor', value)}"


@cache
def _varied_fields(kind):
    return [field.name for field in fields(kind) if field.name not in _OF_ANY_VALUE]


def _cost(scenario):
    """Roughly in steps."""
    records, size_bytes = volume_of(scenario.steps)
    repeats = sum(getattr(step, "times", 1) for step in scenario.steps)
    return 10 * scenario.partition_count + repeats + records / 50 + size_bytes / 100_000
