"""Makes a failing scenario smaller and plainer, for as long as it fails the same way."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import fields, replace

from tiercheck.scenarios.steps import OnPartition, OnTopic, Outage, Scenario, Step, puts_of

_Part = TypeVar("_Part", bound=msgspec.Struct)

_HALVED = ("times", "count", "size_bytes", "key_bytes", "headers", "header_bytes")
_PLACE = ("topic", "partition")


def reduce(
    scenario: Scenario, still_fails: Callable[[Scenario], bool], may_go_on: Callable[[], bool]
) -> Scenario:
    """Leaves things out until nothing more can go, or `may_go_on` says to stop.

    Steps go first, since each one less makes the later trials cheaper.
    """
    ways = (_without_halves, _without_steps, _on_fewer_partitions, _without_records, _plainer)
    while True:
        before = scenario
        for simplify in ways:
            position = 0
            while may_go_on() and position < len(candidates := list(simplify(scenario))):
                if still_fails(candidates[position]):
                    scenario = candidates[position]
                else:
                    position += 1
        if scenario == before:
            return scenario


def _without_halves(scenario: Scenario) -> Iterator[Scenario]:
    """Runs of steps, the longest and latest first."""
    size = len(scenario.steps) // 2
    while size >= 3:
        for end in range(len(scenario.steps), size - 1, -size):
            yield _without(scenario, end - size, end)
        size //= 2


def _without_steps(scenario: Scenario) -> Iterator[Scenario]:
    for index in reversed(range(len(scenario.steps))):
        yield _without(scenario, index, index + 1)


def _on_fewer_partitions(scenario: Scenario) -> Iterator[Scenario]:
    """With one topic less, with one partition in each, and in segments of the usual size."""
    topics = scenario.topics
    for dropped in range(len(topics)) if len(topics) > 1 else ():
        first, *others = topics[:dropped] + topics[dropped + 1 :]
        numbers = [(step, getattr(step, "topic", -1)) for step in scenario.steps]
        steps = tuple(
            replace(step, topic=n % len(topics) - (n % len(topics) > dropped)) if n >= 0 else step
            for step, n in numbers
            if not isinstance(step, OnTopic) or n % len(topics) != dropped
        )
        shape = {"settings": first.settings, "partitions": first.partitions}
        yield replace(scenario, other_topics=tuple(others), steps=steps, **shape)
    for most in (1, 2):
        if any(topic.partitions > most for topic in topics):
            yield replace(
                scenario,
                partitions=min(most, scenario.partitions),
                other_topics=tuple(
                    replace(t, partitions=min(most, t.partitions)) for t in topics[1:]
                ),
                steps=tuple(_within(step, most) for step in scenario.steps),
            )
    if scenario.segment_bytes:
        yield replace(scenario, segment_bytes=None)


def _within(step: Step, partitions: int) -> Step:
    if isinstance(step, OnPartition):
        return replace(step, partition=step.partition % partitions)
    return step


def _without_records(scenario: Scenario) -> Iterator[Scenario]:
    for index, step in enumerate(scenario.steps):
        puts = puts_of(step)
        for dropped in range(len(puts)) if len(puts) > 1 else ():
            yield _with_puts(scenario, index, puts[:dropped] + puts[dropped + 1 :])


def _plainer(scenario: Scenario) -> Iterator[Scenario]:
    """With one field of a step or a record at its default, or half as large."""
    for index, step in enumerate(scenario.steps):
        for plainer in _with_a_plainer_field(step):
            yield _with_step(scenario, index, plainer)
        puts = puts_of(step)
        for at, put in enumerate(puts):
            for plainer_put in _with_a_plainer_field(put):
                yield _with_puts(scenario, index, (*puts[:at], plainer_put, *puts[at + 1 :]))


def _with_a_plainer_field(part: _Part) -> Iterator[_Part]:
    for field in fields(part):
        value, default = getattr(part, field.name), field.default
        if default is msgspec.NODEFAULT or value == default or field.name in _PLACE:
            continue
        is_large = field.name in _HALVED and value // 2 > default
        for plainer in [default, value // 2] if is_large else [default]:
            with suppress(ValueError):  # some fields go only with each other
                yield replace(part, **{field.name: plainer})


def _with_puts(scenario: Scenario, index: int, puts: tuple[Any, ...]) -> Scenario:
    step = scenario.steps[index]
    field = "meanwhile" if isinstance(step, Outage) else "records"
    return _with_step(scenario, index, replace(step, **{field: puts}))


def _with_step(scenario: Scenario, index: int, step: Step) -> Scenario:
    return replace(scenario, steps=(*scenario.steps[:index], step, *scenario.steps[index + 1 :]))


def _without(scenario: Scenario, start: int, end: int) -> Scenario:
    return replace(scenario, steps=scenario.steps[:start] + scenario.steps[end:])
