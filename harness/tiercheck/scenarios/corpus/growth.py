"""Grows a corpus: keeps each scenario that reaches something new, and mutates the kept ones."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from random import Random

from tiercheck.history.witnesses import Witness
from tiercheck.scenarios.corpus.branches import Branches
from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.corpus.mutation import Mutator
from tiercheck.scenarios.corpus.ranking import Entry, estimated_seconds
from tiercheck.scenarios.corpus.screening import Screen
from tiercheck.scenarios.corpus.states import states_of
from tiercheck.scenarios.played import PlayedScenario, ScenarioRunner
from tiercheck.scenarios.steps import Scenario
from tiercheck.scenarios.strategies import AllowedSteps, Opening, draw_scenario

_FIRST_DRAWS = 12  # before any mutation
_UNSCREENED_SHARE = 0.1  # for what the screen has no eye for
_MUTATION_SHARE = 0.5  # of the others
_CANDIDATES = 4  # of which the screen picks one
_BRANCH_WEIGHT = 10  # a search finds far more new states than new branches
_CONTENDERS = 16  # for being mutated next


@dataclass
class _Parent:
    entry: Entry
    firsts: list[tuple[int, int]]  # the number of all that it was first to reach, and at which step
    events: int  # a measure of its cost that repeats, unlike its time
    children: int = 0


class Reach:
    """The states and branches that the scenarios so far have reached."""

    def __init__(self, branches: Branches) -> None:
        self.branches = branches
        self.hits: Counter[int] = Counter()  # in how many scenarios, by number
        # The branches have the first numbers, and each state gets the next when it is first seen.
        self._states: dict[Hashable, int] = {}

    @property
    def state_count(self) -> int:
        """How many states were reached."""
        return len(self._states)

    @property
    def branch_count(self) -> int:
        """How many branches were taken."""
        return len(self.hits) - len(self._states)

    def is_branch(self, number: int) -> bool:
        """Whether this number stands for a branch, and not for a state."""
        return number < len(self.branches.places)

    def add(self, played: PlayedScenario) -> tuple[Entry, list[tuple[int, int]]]:
        """Takes the scenario that was played last. Also gives what was new in it, with the step."""
        steps = dict.fromkeys(sorted(self.branches.take()), 0)
        for state, step in states_of(played.history).items():
            following = len(self.branches.places) + len(self._states)
            steps[self._states.setdefault(state, following)] = step
        firsts = [(number, step) for number, step in steps.items() if number not in self.hits]
        self.hits.update(steps.keys())
        bits = bytearray(max(steps, default=0) // 8 + 1)
        for number in steps:
            bits[number // 8] |= 1 << number % 8
        reached, seconds = int.from_bytes(bits, "little"), estimated_seconds(played.history)
        return Entry(played.scenario, reached, seconds, frozenset(+played.witnesses)), firsts


class Growth:
    """Supplies a search on a simulated broker, whose branches must be probed meanwhile."""

    def __init__(
        self,
        reach: Reach,
        opening: Opening,
        allowed_steps: AllowedSteps,
        seed: str,
        floor: Collection[Witness] = (),
    ) -> None:
        self.reach = reach
        self.mutated = 0  # how many of the proposed scenarios were
        self._floor = floor
        self._random = Random(seed)
        self._opening = opening
        self._mutator = Mutator(self._random, opening, allowed_steps)
        self._screen = Screen()
        self._parents: list[_Parent] = []
        self._played = self._proving = 0

    @property
    def entries(self) -> list[Entry]:
        """The scenarios that were first to reach something, in the order in which they came."""
        return [parent.entry for parent in self._parents]

    def allow(self, allowed_steps: AllowedSteps) -> None:
        """Goes on with other allowed steps, which must include those of the kept scenarios."""
        self._mutator.allowed_steps = allowed_steps

    def propose(self) -> Scenario:
        """The best of some mutations or of some fresh draws, or now and then any draw."""
        random = self._random
        if random.random() < _UNSCREENED_SHARE:
            return self._draw()
        mutates = self._played >= _FIRST_DRAWS and random.random() < _MUTATION_SHARE
        if mutates and (children := list(filter(None, self._mutations()))):
            self.mutated += 1
            return self._screen.best_of(children)
        return self._screen.best_of([self._draw() for _ in range(_CANDIDATES)])

    def before_playing(self) -> None:
        """Forgets the branches of whatever was played in between, such as a shrinking."""
        self.reach.branches.take()

    def note(self, played: PlayedScenario) -> None:
        """Keeps the scenario if it reached something new."""
        self._take(played)

    def measure(self, scenario: Scenario, runner: ScenarioRunner) -> Entry:
        """Plays and notes a scenario outside any search."""
        self.before_playing()
        return self._take(runner.try_scenario(scenario))

    def _take(self, played: PlayedScenario) -> Entry:
        self._screen.note_played(played.scenario)
        if played.new or played.abandoned:  # its children would only end in the same way
            return Entry(played.scenario, 0, estimated_seconds(played.history), frozenset())
        entry, firsts = self.reach.add(played)
        self._played += 1
        self._proving += entry.witnesses.issuperset(self._floor)
        # A user's scenario may be longer than any that this search is to play.
        if firsts and fits(played.scenario, self._opening, self._mutator.allowed_steps):
            self._parents.append(_Parent(entry, firsts, len(played.history.events)))
        return entry

    def _draw(self) -> Scenario:
        return draw_scenario(self._random, self._opening, self._mutator.allowed_steps)

    def _mutations(self) -> Iterator[Scenario | None]:
        parents, donors = self._parents, [entry.scenario for entry in self.entries]
        if self._has_drifted():
            parents = [each for each in parents if each.entry.witnesses.issuperset(self._floor)]
        for _ in range(_CANDIDATES if parents else 0):
            contenders = self._random.sample(parents, min(len(parents), _CONTENDERS))
            parent = max(contenders, key=self._promise)
            parent.children += 1
            ((_, step),) = self._random.choices(parent.firsts, list(self._rarities(parent)))
            yield self._mutator.mutate(parent.entry.scenario, step, donors)

    def _has_drifted(self) -> bool:
        """Whether too few scenarios have shown what the property is about."""
        return 2 * self._proving < self._played

    def _promise(self, parent: _Parent) -> float:
        """A cheap scenario that reached what few others have, and that has not been tried much."""
        return sum(self._rarities(parent)) / (1 + parent.children) / (20 + parent.events)

    def _rarities(self, parent: _Parent) -> Iterator[float]:
        return (self._weight_of(number) / self.reach.hits[number] for number, _ in parent.firsts)

    def _weight_of(self, number: int) -> int:
        return _BRANCH_WEIGHT if self.reach.is_branch(number) else 1
