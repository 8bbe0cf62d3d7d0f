"""One scenario, played and judged."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from tiercheck.catalogue.known.kafka.signatures import signature
from tiercheck.faults.rules import Operation
from tiercheck.history.check import check
from tiercheck.history.events import History
from tiercheck.history.witnesses import Witness
from tiercheck.outcomes import Violation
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


@dataclass(frozen=True)
class ScenarioRunner:
    """Plays scenarios on one target, and tells new violations from known ones."""

    open_testbed: OpenTestbed
    known_issue_of: Callable[[Violation], str | None] = lambda violation: None
    applies: Callable[[Violation], bool] = lambda violation: True
    design_areas: frozenset[str] | None = None  # in which the target claims Kafka's design, or all

    def try_scenario(
        self, scenario: Scenario, awaited_faults: Collection[Operation] = ()
    ) -> PlayedScenario:
        """Plays the scenario and judges its history."""
        history, abandoned = play(scenario, self.open_testbed, awaited_faults, self.design_areas)
        violations, witnesses = check(history, signature)
        matched = [(self.known_issue_of(v), v) for v in violations if self.applies(v)]
        return PlayedScenario(
            scenario,
            history,
            abandoned,
            witnesses,
            new=[violation for issue, violation in matched if issue is None],
            known=[(issue, violation) for issue, violation in matched if issue is not None],
        )
