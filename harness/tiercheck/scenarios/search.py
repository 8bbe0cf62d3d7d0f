"""Plays scenarios until the budget is spent, and shrinks the first breach of each requirement."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.strategies import SearchStrategy

from tiercheck.errors import TiercheckError
from tiercheck.history.witnesses import Witness
from tiercheck.outcomes import Violation
from tiercheck.scenarios.detours import Detours
from tiercheck.scenarios.played import PlayedScenario, ScenarioRunner
from tiercheck.scenarios.reduce import reduce
from tiercheck.scenarios.steps import Scenario

# In a longer round Hypothesis spends most examples on near-copies of earlier ones. A scenario costs
# too much for that.
_EXAMPLES_PER_ROUND = 9
# Counted in trials and not in seconds, so that one seed gives one result.
_SHRINK_TRIALS = 30
_REDUCE_TRIALS = 300
_LEAST_WITNESSES = 2
_SCENARIOS_PER_WITNESS = 4
# Some drawn settings keep a scenario from its witness, such as a topic that evicts nothing.
_MOST_SCENARIOS_FOR_A_FLOOR = 30
# How many scenarios a defect may cost a search, on a live target and on a deterministic one.
_LIVE_PATIENCE, _PATIENCE = 4, 12
_MOST_LIVE_REDUCTIONS = 2  # that take their whole time


@dataclass(frozen=True)
class SearchBudget:
    """How long a search goes on."""

    scenarios: int  # at least this many
    seconds: float = 0  # and more, for this long
    live_reduction_s: float | None = None  # None: the target is deterministic, so shrink freely
    floor: Sequence[Witness] = ()  # and a few more, while one of these is short


@dataclass
class SearchResult:
    """What the scenarios of one search have shown."""

    scenarios: int = 0
    witnesses: Counter[Witness] = field(default_factory=Counter)
    known_counts: Counter[str] = field(default_factory=Counter)
    known: dict[str, tuple[PlayedScenario, Violation]] = field(
        default_factory=dict
    )  # the first of each
    failures: dict[str, PlayedScenario] = field(default_factory=dict)  # by broken requirement
    blocked_by: Counter[str] = field(default_factory=Counter)  # scenarios that did not count
    gave_up: bool = False  # as most scenarios were blocked
    abandoned: PlayedScenario | None = None
    crash: Exception | None = None  # what cut the search short, after it had found a failure

    @property
    def failure(self) -> PlayedScenario | None:
        """The scenario that shows the first breach."""
        return next(iter(self.failures.values()), None)

    @property
    def unblocked(self) -> int:
        """How many scenarios count, with their witnesses."""
        return self.scenarios - self.blocked_by.total()

    def has_enough(self, witness: Witness) -> bool:
        """Whether the witness was seen often enough for so many scenarios."""
        return self.witnesses[witness] >= max(
            _LEAST_WITNESSES, self.unblocked // _SCENARIOS_PER_WITNESS
        )


class Supply(ABC):
    """Gives a search its scenarios, for as long as it has any, in place of fresh draws."""

    @abstractmethod
    def propose(self) -> Scenario | None:
        """The next scenario to play, if there is one."""

    @abstractmethod
    def before_playing(self) -> None:
        """Is called just before that scenario is played."""

    @abstractmethod
    def note(self, played: PlayedScenario) -> None:
        """Is called just after, and before any failure is shrunk."""


class _Enough(BaseException):
    """Hypothesis lets this pass, and has no other way to be stopped early."""


class _Failed(Exception):
    """Tells Hypothesis that the scenario broke a promise."""


class Search:
    """One search for scenarios that break promises. Without `detours` it ends at the first."""

    def __init__(
        self, runner: ScenarioRunner, budget: SearchBudget, detours: Detours | None = None
    ) -> None:
        self._runner = runner
        self._budget = budget
        self._detours = detours
        self._deadline_s = time.monotonic() + budget.seconds
        self._reduction_left_s = _MOST_LIVE_REDUCTIONS * (budget.live_reduction_s or 0)
        self._patience = _PATIENCE if budget.live_reduction_s is None else _LIVE_PATIENCE
        self._outcome = SearchResult()
        self._unshrunk: list[str] = []  # the requirements whose first breach is yet to be shrunk
        self._blocker: str | None = None  # of the scenario that showed those breaches
        self._shrink_trials = 0
        self._supply: Supply | None = None
        self._is_over = False
        self._crash: Exception | None = None

    def run(
        self, strategy: SearchStrategy[Scenario], seed: str, supply: Supply | None = None
    ) -> SearchResult:
        """Searches, and returns the result with each failure shrunk."""
        self._supply, rounds = supply, count()
        while True:
            with suppress(_Enough, _Failed):
                if self._supply is not None:
                    self._play_supplied(self._supply)
                else:
                    self._round(strategy, f"{seed}:{next(rounds)}")
            if self._unshrunk:
                self._finish_failures()
            if self._is_over or self._crash is not None:
                break
        self._outcome.crash = self._crash
        if self._crash is not None and not self._outcome.failures:
            raise self._crash
        return self._outcome

    def _play_supplied(self, supply: Supply) -> None:
        self._end_if_spent()
        try:
            if (scenario := supply.propose()) is None:
                self._supply = None
                return
            supply.before_playing()
            played = self._runner.try_scenario(
                self._detours.apply(scenario) if self._detours else scenario
            )
            supply.note(played)
        except Exception as error:
            self._crash = error
            return
        self._judge(played)

    def _round(self, strategy: SearchStrategy[Scenario], seed: str) -> None:
        serials = count()

        @hypothesis.seed(seed)
        @hypothesis.settings(
            parent=hypothesis.settings.get_profile("default"),  # whatever the host project loads
            max_examples=_EXAMPLES_PER_ROUND,
            phases=[Phase.generate, Phase.shrink],
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @hypothesis.given(strategy)
        def example(scenario: Scenario) -> None:
            if next(serials) == 0:
                return  # always the simplest one, whatever the seed
            try:
                scenario = self._detours.apply(scenario) if self._detours else scenario
                fails = self._shrink(scenario) if self._unshrunk else self._explore(scenario)
            except Exception as error:  # not the scenario's doing, so there is nothing to shrink
                self._crash = error
                raise _Enough from None
            if fails:
                raise _Failed

        example()

    def _explore(self, scenario: Scenario) -> bool:
        """Plays a new scenario. Tells whether Hypothesis is to shrink it."""
        self._end_if_spent()
        return self._judge(self._runner.try_scenario(scenario))

    def _end_if_spent(self) -> None:
        if self._is_over or self._is_spent():
            self._is_over = True
            raise _Enough

    def _judge(self, played: PlayedScenario) -> bool:
        outcome = self._outcome
        if self._detours and self._detours.avoid_refused_settings(played):
            return False
        outcome.scenarios += 1
        outcome.known_counts.update({issue_id for issue_id, _ in played.known})
        for issue_id, violation in played.known:
            outcome.known.setdefault(issue_id, (played, violation))
        broken = dict.fromkeys(violation.requirement or "" for violation in played.new)
        self._unshrunk = [each for each in broken if each not in outcome.failures]
        outcome.failures |= dict.fromkeys(self._unshrunk, played)
        self._count(played)
        self._shrink_trials = 0
        if self._unshrunk and self._budget.live_reduction_s is not None:
            raise _Enough  # it may not fail again, so this history is the one that counts
        return bool(self._unshrunk)

    def _count(self, played: PlayedScenario) -> None:
        outcome, detours = self._outcome, self._detours
        self._blocker = detours.blocker_of(played) if detours else None
        if detours and self._blocker:
            outcome.blocked_by[self._blocker] += 1
            is_mostly_blocked = outcome.blocked_by.total() > outcome.unblocked
            outcome.gave_up = is_mostly_blocked and outcome.blocked_by.total() >= self._patience
            if played.abandoned or self._blocker not in self._unshrunk:
                detours.avoid_cause_of(played, self._blocker)
                self._blocker = None
        else:
            outcome.witnesses += played.witnesses
            if played.abandoned and not played.new:
                outcome.abandoned = played
            elif detours:
                detours.note_unblocked(played.scenario)
        ends_here = bool(played.new) and not detours
        self._is_over = ends_here or outcome.gave_up or outcome.abandoned is not None

    def _is_spent(self) -> bool:
        outcome, budget = self._outcome, self._budget
        if outcome.unblocked < budget.scenarios or time.monotonic() < self._deadline_s:
            return False
        most = _MOST_SCENARIOS_FOR_A_FLOOR
        if outcome.failures:  # which may be why a witness is short, and may cost a wait each time
            most = min(most, budget.scenarios + self._patience)
        return all(map(outcome.has_enough, budget.floor)) or outcome.unblocked >= most

    def _shrink(self, scenario: Scenario) -> bool:
        self._shrink_trials += 1
        if self._shrink_trials > _SHRINK_TRIALS:
            raise _Enough
        return self._still_fails(self._unshrunk[0], scenario)

    def _finish_failures(self) -> None:
        """Reduces the new failures, and learns from the smallest what to steer round."""
        with suppress(TiercheckError):  # a failure stands, however small it has got by then
            for requirement in self._unshrunk if self._detours else self._unshrunk[:1]:
                self._reduce(requirement)
        self._unshrunk = []
        if self._detours and self._blocker:
            self._detours.avoid_cause_of(self._outcome.failures[self._blocker], self._blocker)

    def _reduce(self, requirement: str) -> None:
        seconds, trials, began_s = self._budget.live_reduction_s, count(), time.monotonic()
        still_fails = partial(self._still_fails, requirement)

        def may_go_on() -> bool:
            if seconds is None:
                return next(trials) < _REDUCE_TRIALS
            return time.monotonic() - began_s < min(seconds, self._reduction_left_s)

        failures = self._outcome.failures
        reduce(failures[requirement].scenario, still_fails, may_go_on)
        if self._detours and may_go_on():
            smallest = failures[requirement].scenario
            if (plainer := self._detours.with_opening_settings(smallest)) != smallest:
                still_fails(plainer)
        self._reduction_left_s -= time.monotonic() - began_s

    def _still_fails(self, requirement: str, scenario: Scenario) -> bool:
        """In the same way. The smallest trial that does is kept."""
        smallest = self._outcome.failures[requirement]
        played = self._runner.try_scenario(scenario)
        if _first_kind(played, requirement) != _first_kind(smallest, requirement):
            return False
        if len(scenario.steps) <= len(smallest.scenario.steps):
            self._outcome.failures[requirement] = played
        return True


def _first_kind(played: PlayedScenario, requirement: str) -> str | None:
    return next((each.kind for each in played.new if each.requirement == requirement), None)
