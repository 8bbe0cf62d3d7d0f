"""Tells a defect of tiering or compaction from one that every topic of the broker has."""

from collections.abc import Callable

from msgspec.structs import replace

from tiercheck.history.policy import Policy
from tiercheck.outcomes import Violation
from tiercheck.scenarios.drawing.demands import KAFKAS_SETTINGS
from tiercheck.scenarios.steps import Reconfigure, Scenario

_OF_ANY_TOPIC = KAFKAS_SETTINGS - {"remote.copy.lag.ms"} | {
    "flush.messages",
    "retention.bytes",
    "retention.ms",
}


class PlainControl:
    """Plays a failing scenario again on a plain topic, once for each way in which one fails."""

    def __init__(self) -> None:
        self._causes: dict[tuple[object, ...], Violation | None] = {}

    def cause_of(
        self, found: Violation, scenario: Scenario, judge: Callable[[Scenario], list[Violation]]
    ) -> Violation | None:
        """The violation that the same step shows on a plain topic, if it is of the same kind."""
        way = (found.requirement, *_symptom(found))
        if way not in self._causes:
            if (control := _on_a_plain_topic(scenario)) is None:
                return None
            alike = (each for each in judge(control) if _symptom(each) == _symptom(found))
            cause = next((each for each in alike if each.step == found.step), None)
            self._causes[way] = cause if cause and cause.requirement != found.requirement else None
        return self._causes[way]


def _symptom(violation: Violation) -> tuple[object, ...]:
    return violation.kind, *map(violation.fields.get, ("query", "answer", "error", "by"))


def _on_a_plain_topic(scenario: Scenario) -> Scenario | None:
    """None if it is on one already. The steps keep their numbers."""
    policies = [Policy.of(topic.settings) for topic in scenario.topics]
    if not any(policy.tiers or policy.compacts for policy in policies):
        return None

    def plain(settings: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in settings.items() if name in _OF_ANY_TOPIC}

    steps = (
        replace(step, settings=plain(step.settings)) if isinstance(step, Reconfigure) else step
        for step in scenario.steps
    )
    others = tuple(replace(each, settings=plain(each.settings)) for each in scenario.other_topics)
    first = plain(scenario.settings)
    return replace(scenario, settings=first, other_topics=others, steps=tuple(steps))
