"""The `explorer` fixture: searches for a scenario that breaks a promise, or plays a given one."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from tiercheck.errors import UsageError
from tiercheck.faults.rules import Operation
from tiercheck.history.witnesses import OF_KAFKAS_TIERS, Witness, idle_faults
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.outcomes import NotApplicable, Violation
from tiercheck.own_files import note_output
from tiercheck.scenarios.allowance import allowed_steps_for, fitted_opening
from tiercheck.scenarios.corpus.supply import CorpusOptions, CorpusSupply
from tiercheck.scenarios.detours import Detours
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.needs import follows_kafka
from tiercheck.scenarios.played import PlayedScenario, ScenarioRunner
from tiercheck.scenarios.search import Search, SearchBudget, SearchResult
from tiercheck.scenarios.story import tell
from tiercheck.scenarios.strategies import AllowedSteps, Opening, scenarios

# Scenarios per property, by whether the target is simulated and whether the run is long.
_SCENARIOS = {(False, False): 3, (False, True): 10, (True, False): 15, (True, True): 300}
_SCENARIOS_ON_NODES = {(False, False): 2, (False, True): 2, (True, False): 5, (True, True): 100}
_LIVE_REDUCTION_S = {False: 20.0, True: 120.0}


@dataclass(frozen=True)
class Find:
    """Violations of one requirement, with the saved scenario that shows them."""

    requirement: str
    violations: tuple[Violation, ...]
    story: str
    scenario_file: Path
    history_file: Path


@dataclass
class Explorer:
    """What a property holds in place of a cluster."""

    handle: ClusterHandle
    runner: ScenarioRunner
    witness: Callable[[str, bool], None]
    seed: str
    file_stem: Path
    is_simulated: bool
    is_long: bool
    seconds: float = 0
    corpus: CorpusOptions | None = None
    finds: list[Find] = field(default_factory=list)

    def explore(self, opening: Opening, *floor: Witness) -> None:
        """Passes only if the scenarios reach each witness of `floor` often enough.

        Each requirement that they break is reported, and the search goes on.
        """
        self._require_design_for(floor)
        opening, is_kafkas = fitted_opening(opening, self.handle), self._follows_kafka()
        reduction_s = None if self.is_simulated else _LIVE_REDUCTION_S[self.is_long]
        counts = _SCENARIOS_ON_NODES if opening.nodes > 1 else _SCENARIOS
        least = 1 if self.seconds else counts[self.is_simulated, self.is_long]
        budget = SearchBudget(least, self.seconds, reduction_s, floor)
        run = {"is_simulated": self.is_simulated, "is_long": self.is_long}
        allowed_steps = allowed_steps_for(self.handle, opening, follows_kafka=is_kafkas, **run)
        detours = Detours(opening, may_lack_settings=not is_kafkas)
        search = Search(self.runner, budget, detours)
        strategy = scenarios(opening, allowed_steps)
        if self.corpus is None:
            outcome = search.run(strategy, self.seed)
        else:
            with closing(self._supply(self.corpus, opening, allowed_steps, floor)) as supply:
                outcome = search.run(strategy, self.seed, supply)
            try:
                for fact in supply.finish():
                    self.witness(fact, True)
            except UsageError as error:  # a corpus that cannot be saved must hide no failure
                outcome.crash = outcome.crash or error
        self._report(outcome, detours)
        blamed = f"; a breach of {', '.join(outcome.failures)} may be why" * bool(outcome.failures)
        for witness in floor:
            seen, is_enough = outcome.witnesses[witness], outcome.has_enough(witness)
            self.witness(f"they held enough {witness}: {seen}{blamed * (not is_enough)}", is_enough)

    def play(
        self, file: Path, *witnesses: Witness, may_stay_idle: Collection[Operation] = ()
    ) -> None:
        """Passes only if the scenario plays to its end and reaches each of `witnesses`.

        Each of its faults must fire, unless `may_stay_idle` names the fault's operation.
        """
        self._require_design_for(witnesses)
        must_fire = set(Operation).difference(may_stay_idle)
        played = self.runner.try_scenario(read_scenario(file), must_fire)
        if violations := [*played.new, *(violation for _, violation in played.known)]:
            self._keep(played, violations, "played")
        if blocker := Detours(Opening({}, ())).blocker_of(played):
            self.witness(f"the promise holds, as it is blocked by a breach of {blocker}", False)
        cause = f": {played.abandoned}" if played.abandoned else ""
        self.witness(f"{file.name} plays to its end{cause}", not played.abandoned)
        for fault in idle_faults(played.history):
            if fault.operation in must_fire:
                name = f"{fault.action} {fault.operation}"
                self.witness(f"the fault of step {fault.step} fired ({name})", False)
        for witness in witnesses:
            seen = played.witnesses[witness]
            self.witness(f"it held {witness}: {seen}", seen > 0)

    def _supply(
        self,
        corpus: CorpusOptions,
        opening: Opening,
        allowed_steps: AllowedSteps,
        floor: Collection[Witness],
    ) -> CorpusSupply:
        is_long_search = self.is_simulated and (self.is_long or corpus.keep_in is not None)
        run = {"is_simulated": self.is_simulated, "grows": is_long_search or self.seconds > 0}
        return CorpusSupply(corpus, opening, allowed_steps, floor, self.seed, **run)

    def _follows_kafka(self) -> bool:
        return follows_kafka(self.handle, self.runner.design_areas)

    def _require_design_for(self, witnesses: Collection[Witness]) -> None:
        if not OF_KAFKAS_TIERS.isdisjoint(witnesses) and not self._follows_kafka():
            raise NotApplicable(
                "its scenarios are judged by Kafka's segments and tiers, "
                "which the target does not claim as a whole or does not show"
            )

    def _report(self, outcome: SearchResult, detours: Detours) -> None:
        """Keeps what the search found. Ends the check if it could not search to its end."""
        self.witness(f"scenarios that were played: {outcome.scenarios}", True)
        for issue_id, (played, violation) in outcome.known.items():
            self._keep(played, [violation], issue_id)
            self.witness(f"{outcome.known_counts[issue_id]} of them met {issue_id}", True)
        for index, (requirement, played) in enumerate(outcome.failures.items()):
            own = [violation for violation in played.new if violation.requirement == requirement]
            self._keep(played, own, f"failure-{requirement}" if index else "failure")
        for requirement, blocked in outcome.blocked_by.items():
            self.witness(f"{blocked} of them did not count, as they broke {requirement}", True)
        for feature, reason in detours.avoided.items():
            self.witness(f"later ones went without {feature}, as {reason}", True)
        if outcome.crash is not None:
            raise outcome.crash
        if outcome.gave_up:
            blockers = ", ".join(outcome.blocked_by)
            self.witness(f"the promise holds, as it is blocked by a breach of {blockers}", False)
        if outcome.abandoned is not None:
            file, _ = self._save(outcome.abandoned, "abandoned")
            self.witness(f"{file.name} plays to its end: {outcome.abandoned.abandoned}", False)

    def _keep(self, played: PlayedScenario, violations: list[Violation], label: str) -> None:
        files = self._save(played, label)
        first_of_kind = {(v.requirement or "", v.kind): v for v in reversed(violations)}
        for requirement in dict.fromkeys(v.requirement or "" for v in violations):
            own = tuple(v for (of, _), v in reversed(first_of_kind.items()) if of == requirement)
            self.finds.append(Find(requirement, own, tell(played), *files))

    def _save(self, played: PlayedScenario, label: str) -> tuple[Path, Path]:
        scenario_file = Path(f"{self.file_stem}.{label}.scenario.json")
        history_file = Path(f"{self.file_stem}.{label}.history.json")
        note_output(scenario_file).write_text(format_scenario(played.scenario))
        note_output(history_file).write_bytes(msgspec.json.encode(played.history))
        return scenario_file, history_file
