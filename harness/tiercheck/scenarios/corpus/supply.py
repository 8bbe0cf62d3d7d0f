"""What one property plays: the user's scenarios, then the shipped ones, then newly grown ones."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from random import Random

from tiercheck.history.policy import Policy
from tiercheck.history.witnesses import Witness
from tiercheck.scenarios.corpus.branches import branches_of
from tiercheck.scenarios.corpus.files import keep, property_of
from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.corpus.growth import Growth, Reach
from tiercheck.scenarios.corpus.ranking import cover, ranked
from tiercheck.scenarios.corpus.shipped import shipped_in_order
from tiercheck.scenarios.played import PlayedScenario, ScenarioRunner
from tiercheck.scenarios.search import Supply
from tiercheck.scenarios.steps import MAX_STEPS, Scenario
from tiercheck.scenarios.strategies import AllowedSteps, Opening

_MOST_MEASURED = 50  # of the user's scenarios, before a live target plays the first
_TRIALS_PER_LIVE_SCENARIO = 12
_MOST_KEPT = 100  # by one search


@dataclass(frozen=True)
class MeasuredBroker:
    """A simulated broker, and the packages that hold its code."""

    runner: ScenarioRunner
    packages: tuple[str, ...]


@dataclass(frozen=True)
class CorpusOptions:
    """Where one property finds scenarios, and where it leaves those that it keeps."""

    name: str  # of the property
    measured_broker: Callable[[], MeasuredBroker]  # the target itself, if that is simulated
    uses_shipped: bool = True
    own: Mapping[Path, Scenario] = field(default_factory=dict)
    keep_in: Path | None = None


class CorpusSupply(Supply):
    """Supplies one property. Call `close` when its search has ended."""

    def __init__(
        self,
        options: CorpusOptions,
        opening: Opening,
        allowed_steps: AllowedSteps,
        floor: Collection[Witness],
        seed: str,
        *,
        is_simulated: bool,
        grows: bool,
    ) -> None:
        """Unless it `grows`, it ends with the corpus, and the search goes on with fresh draws."""
        self._options = options
        self._opening, self._allowed_steps, self._floor = opening, allowed_steps, floor
        self._seed = seed
        self._random = Random(seed)
        self._has_feedback = is_simulated and grows
        self._cleanup = ExitStack()
        self._own = [each for file, each in options.own.items() if self._is_ours(file, each)]
        any_length = replace(allowed_steps, max_steps=MAX_STEPS)
        self._playable = [each for each in self._own if fits(each, opening, any_length)]
        self._supplied: list[Scenario] = []  # from a corpus
        self._screened = 0
        self._scenarios = self._on_simulator(grows) if is_simulated else self._on_live(grows)

    def propose(self) -> Scenario | None:
        """The next scenario, if there is one."""
        return next(self._scenarios, None)

    def before_playing(self) -> None:
        """Lets the feedback begin afresh."""
        if self._has_feedback:
            self._growth.before_playing()

    def note(self, played: PlayedScenario) -> None:
        """Takes the feedback of a simulated target."""
        if self._has_feedback:
            self._growth.note(played)

    def close(self) -> None:
        """Gives the simulated broker its own code back."""
        self._cleanup.close()

    def finish(self) -> Iterator[str]:
        """Saves what is to be kept, and says what the search has drawn on."""
        if self._supplied:
            yield f"scenarios that came from a corpus: {len(self._supplied)}"
        if self._own:
            yield f"scenarios of yours that it can play: {len(self._playable)} of {len(self._own)}"
        if self._screened:
            yield f"scenarios that a search on sim chose for it: {self._screened}"
        if self._has_feedback:
            growth, reach = self._growth, self._growth.reach
            yield f"scenarios that were mutations: {growth.mutated}"
            yield f"they reached {reach.state_count} states and {reach.branch_count} branches"
            if (folder := self._options.keep_in) is not None:
                best = (entry.scenario for entry in cover(growth.entries, _MOST_KEPT, self._floor))
                added = keep(folder, self._options.name, best)
                yield f"scenarios that it added to your corpus: {added}"

    @cached_property
    def _broker(self) -> MeasuredBroker:
        return self._options.measured_broker()

    @cached_property
    def _growth(self) -> Growth:
        branches = branches_of(self._broker.packages)
        self._cleanup.enter_context(branches.probed())
        return Growth(Reach(branches), self._opening, self._allowed_steps, self._seed, self._floor)

    def _on_simulator(self, grows: bool) -> Iterator[Scenario]:
        self._random.shuffle(self._playable)
        yield from map(self._counted, self._playable)
        if grows:
            yield from map(self._counted, self._shipped())
            while True:
                yield self._growth.propose()

    def _on_live(self, grows: bool) -> Iterator[Scenario]:
        yield from map(self._counted, self._own_by_merit())
        yield from map(self._counted, self._shipped())
        if grows:
            yield from self._newly_grown()

    def _own_by_merit(self) -> Iterator[Scenario]:
        """A file says nothing of what it reaches, so each is first played on the simulator."""
        self._random.shuffle(self._playable)
        for first in range(0, len(self._playable), _MOST_MEASURED):
            measure = partial(self._growth.measure, runner=self._broker.runner)
            entries = list(map(measure, self._playable[first : first + _MOST_MEASURED]))
            yield from (entry.scenario for entry in ranked(entries, self._random, self._floor))

    def _shipped(self) -> Iterator[Scenario]:
        if self._options.uses_shipped:
            shipped = shipped_in_order(self._options.name, self._random)
            yield from (each for each in shipped if fits(each, self._opening, self._allowed_steps))

    def _newly_grown(self) -> Iterator[Scenario]:
        """Each is the best that the simulator has found beyond what the target has played."""
        growth, runner, played = self._growth, self._broker.runner, 0
        for scenario in self._supplied:
            played |= growth.measure(scenario, runner).reached
        for turn in count():
            for _ in range(_TRIALS_PER_LIVE_SCENARIO):
                growth.measure(growth.propose(), runner)
            unplayed = [entry for entry in growth.entries if entry.reached & ~played]
            floor = () if turn % 2 else self._floor
            if (best := next(ranked(unplayed, None, floor, seen=played), None)) is None:
                return
            played |= best.reached
            self._screened += 1
            yield best.scenario

    def _counted(self, scenario: Scenario) -> Scenario:
        self._supplied.append(scenario)
        return scenario

    def _is_ours(self, file: Path, scenario: Scenario) -> bool:
        """A kept file belongs to the property that kept it, and any other to its kind of topic."""
        if (name := property_of(file)) is not None:
            return name == self._options.name.lower()
        theirs, ours = Policy.of(scenario.settings), Policy.of(self._opening.settings)
        is_alike = (theirs.tiers, theirs.compacts) == (ours.tiers, ours.compacts)
        return is_alike and scenario.nodes == self._opening.nodes
