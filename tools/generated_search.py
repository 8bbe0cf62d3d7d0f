"""Searches for mutants on `sim` with generated tests alone: drawn scenarios, and stress.

Most scenarios meet no defect, so each is played with many mutants at once, and only one that goes
wrong is played again with ever smaller parts of that group. A mutant is found if, alone, it breaks
a requirement that it names, in a test that the sound broker passes.
"""

import multiprocessing
import os
import signal
import tempfile
import time
from collections import Counter
from functools import cache, partial
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace

from properties import allowed_on_sim, openings
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.reduce import reduce
from tiercheck.scenarios.strategies import draw_scenario
from tiercheck.stress.campaign import Campaign
from tiercheck.stress.plan import plan_for
from tiercheck_reference.mutants.registry import all_mutants
from tiercheck_reference.targets.sim.target import open_testbed

_OPENINGS = [*openings(1), *openings(3)]
_MOST_IN_A_GROUP = 100
# One that has spoilt this many scenarios without breaking what it names is searched for alone.
_MOST_DISTURBANCES = 3
_SCENARIO_CPU_S, _STRESS_CPU_S = 4, 60
_STRESS_ROUND_S = 4
_REDUCE_TRIALS = 300
_TROUBLE = frozenset({"no verdict"})  # the test was abandoned, crashed or did not end


def scenario_of(draw):
    """A draw is the number of a property and a seed, as in "3:41"."""
    opening = _OPENINGS[int(draw.partition(":")[0])]
    return draw_scenario(Random(draw), opening, allowed_on_sim(opening))


def draws(first_seed=0):
    """The properties take turns."""
    return (f"{n}:{seed}" for seed in count(first_seed) for n in range(len(_OPENINGS)))


class GroupSearch:
    """Calls `on_find` with a mutant's name and the test that has found it."""

    def __init__(self, names, on_find, tell=print):
        self.left = list(names)
        self.scenarios = Counter()  # in how many each has taken part
        self._disturbances = Counter()
        self._last_trouble = {}
        self._on_find, self._tell = on_find, tell
        ScenarioRunner(open_testbed).try_scenario(scenario_of("0:0"))  # forks inherit its caches

    def try_alone(self, name, draw):
        """Plays one scenario with one mutant."""
        self._sift([name], draw, _scenario_test(draw))

    def by_scenarios(self, supply, seconds):
        """Plays the draws with groups of the mutants that are left, for this long."""
        until_s = time.monotonic() + seconds
        while self.left and time.monotonic() < until_s:
            draw = next(supply)
            quiet = [name for name in self.left if self._disturbances[name] < _MOST_DISTURBANCES]
            group = next(_groups(Random(draw).sample(quiet, len(quiet))), [])
            self.scenarios.update(group)
            self._sift(group, draw, _scenario_test(draw))

    def by_scenarios_alone(self, seconds_each):
        """For those that had to leave the group. The property that met each goes first."""
        for name in [n for n in self.left if self._disturbances[n] >= _MOST_DISTURBANCES]:
            until_s, number = (
                time.monotonic() + seconds_each,
                self._last_trouble[name].split(":")[0],
            )
            for own, other in zip((f"{number}:{seed}" for seed in count()), draws(), strict=False):
                for draw in (own, other):
                    self.scenarios[name] += 1
                    self.try_alone(name, draw)
                if name not in self.left or time.monotonic() > until_s:
                    break

    def by_stress(self):
        """One round on one node and one on three, as the first of `--profile stress`."""
        for nodes in (1, 3):
            quiet = [name for name in self.left if not self._disturbances[name]]
            for group in [*_groups(quiet), *([n] for n in self.left if n not in quiet)]:
                self._sift(group, "stress", partial(_forked, _STRESS_CPU_S, _stress, nodes))

    def _sift(self, group, label, test):
        group, test = [name for name in group if name in self.left], cache(test)
        while group and (broken := test(tuple(group))):
            if unsound := test(()):
                self._tell(f"SOUND BROKER FAILS {label}: {', '.join(sorted(unsound))}")
                return
            namers = [name for name in group if broken & set(all_mutants()[name].breaks)]
            disturbers = [name for name in group if self._disturbances[name]]
            likeliest = (part for part in (namers, disturbers, group) if part and test(tuple(part)))
            suspects = next(likeliest)
            while len(suspects) > 1:
                half = suspects[: len(suspects) // 2]
                suspects = half if test(tuple(half)) else suspects[len(half) :]
            if not (alone := test(tuple(suspects))):
                return  # it takes several of them together
            self._note(suspects[0], alone, label)
            group.remove(suspects[0])

    def _note(self, name, broken, label):
        if broken & set(all_mutants()[name].breaks):
            self.left.remove(name)
            self._on_find(name, label)
        else:
            self._disturbances[name] += 1
            self._last_trouble[name] = label
            self._tell(f"{name} breaks {', '.join(sorted(broken))} in {label}")


def shrunk_steps(name, draw):
    """The number of steps to which the scenario that has found this mutant can be shrunk."""
    return _forked(_STRESS_CPU_S, _shrunk_steps, (name, draw), [name])


def _groups(names):
    """A patch that does not call the original would hide an earlier one of the same function."""
    while names:
        by_function = {}
        for name in names:
            mutant = all_mutants()[name]
            by_function.setdefault((mutant.owner, mutant.attribute), name)
        group = list(by_function.values())[:_MOST_IN_A_GROUP]
        yield group
        names = [name for name in names if name not in group]


def _scenario_test(draw):
    return partial(_forked, _SCENARIO_CPU_S, _play, scenario_of(draw))


def _forked(cpu_limit_s, work, subject, names):
    """In a process of its own, since a mutant may keep state, crash or never end."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            signal.setitimer(signal.ITIMER_PROF, cpu_limit_s)
            for name in names:
                all_mutants()[name].apply(lambda: None)
            # A control on a plain topic only decides which requirement is to blame.
            control = PlainControl() if len(names) == 1 else None
            sending.send(work(ScenarioRunner(open_testbed, plain_control=control), subject))
        finally:
            os._exit(0)
    sending.close()
    try:
        return receiving.recv()
    except EOFError:
        return _TROUBLE
    finally:
        os.waitpid(child, 0)


def _play(runner, scenario):
    played = runner.try_scenario(scenario)
    return {each.requirement for each in played.new} or (_TROUBLE if played.abandoned else set())


def _shrunk_steps(runner, subject):
    name, draw = subject
    trials, named = count(), set(all_mutants()[name].breaks)
    smallest = reduce(
        scenario_of(draw),
        lambda smaller: bool(_play(runner, smaller) & named),
        lambda: next(trials) < _REDUCE_TRIALS,
    )
    return len(smallest.steps)


def _stress(runner, nodes):
    with runner.open_testbed(0, nodes=nodes) as testbed:
        testbed.clock.pause(0)  # a simulated broker must have run before it is ended
        handle = testbed.handle
    plan = plan_for(handle, "1", _STRESS_ROUND_S, is_simulated=True, tries_quotas=True)
    with tempfile.TemporaryDirectory(prefix="tiercheck-mutant-") as folder:
        context = SimpleNamespace(handle=handle)
        with Campaign(context, runner, True, Path(folder), lambda _: None).play(plan) as result:
            played, judgement = result
            broken = {each.violation.requirement for each in judgement.breaches}
            return broken or (_TROUBLE if played.abandoned else set())
