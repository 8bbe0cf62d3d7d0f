"""One scenario, played and judged."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from tiercheck.catalogue.known.kafka.signatures import signature
from tiercheck.faults.rules import Operation
from tiercheck.history.check import check
from tiercheck.history.events import Created, History
from tiercheck.history.witnesses import Witness
from tiercheck.outcomes import Violation
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.playing.player import play
from tiercheck.scenarios.playing.testbed import OpenTestbed
from tiercheck.scenarios.steps import Scenario


@dataclass(frozen=True)
class PlayedScenario:
    """A scenario with its history, and with what the checkers found in that."""

    scenario: Scenario
    history: History
    abandoned: str | None
    witnesses: Counter[Witness]
    new: list[Violation]
    known: list[tuple[str, Violation]]  # with the ID of the known issue that each matches
    # The requirements that violations were moved to, because a plain topic shows them too.
    plain_causes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ScenarioRunner:
    """Plays scenarios on one target, and tells new violations from known ones."""

    open_testbed: OpenTestbed
    known_issue_of: Callable[[Violation], str | None] = lambda violation: None
    applies: Callable[[Violation], bool] = lambda violation: True
    design_areas: frozenset[str] | None = None  # in which the target claims Kafka's design, or all
    plain_control: PlainControl | None = None

    def try_scenario(
        self, scenario: Scenario, awaited_faults: Collection[Operation] = ()
    ) -> PlayedScenario:
        """Plays the scenario and judges its history."""
        history, abandoned = play(scenario, self.open_testbed, awaited_faults, self.design_areas)
        violations, witnesses = check(history, signature)
        played = PlayedScenario(scenario, history, abandoned, witnesses, new=[], known=[])
        for found in filter(self.applies, violations):
            issue = self.known_issue_of(found)
            cause = None if issue else self._plain_cause(found, played)
            if cause is not None:
                issue = self.known_issue_of(cause)
                played.plain_causes.append(cause.requirement or "")
            named = (
                replace(found, requirement=cause.requirement, fields=cause.fields)
                if cause
                else found
            )
            if issue is None:
                played.new.append(named)
            else:
                played.known.append((issue, named))
        return played

    def _plain_cause(self, found: Violation, played: PlayedScenario) -> Violation | None:
        if self.plain_control is None:
            return None
        cause = self.plain_control.cause_of(found, played.scenario, self._violations_in)
        # In Kafka's design, the signatures say exactly what a known issue explains on each topic.
        first = played.history.events[0]
        has_signatures = isinstance(first, Created) and first.follows_kafka
        return None if cause and has_signatures and self.known_issue_of(cause) else cause

    def _violations_in(self, scenario: Scenario) -> list[Violation]:
        history, _ = play(scenario, self.open_testbed, (), self.design_areas)
        return list(filter(self.applies, check(history, signature).violations))
