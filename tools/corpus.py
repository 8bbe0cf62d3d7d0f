"""Grows the corpus that ships with tiercheck, and measures what feedback gains.

grow     replaces the corpus of each named property (default: all)
new      grows one for each property that has none, and drops those of properties that are gone
measure  gives fresh draws and feedback the same CPU time, and compares what they reach
shipped  compares what a quick run reaches with the shipped corpus and with fresh draws
"""

import argparse
import pkgutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from random import Random
from statistics import mean

from msgspec.structs import replace

from tiercheck.history.witnesses import Witness
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.scenarios.allowance import allowed_steps_for
from tiercheck.scenarios.corpus.branches import branches_of
from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.corpus.growth import Growth, Reach
from tiercheck.scenarios.corpus.ranking import cover, estimated_seconds
from tiercheck.scenarios.corpus.shipped import (
    SHIPPED,
    ShippedScenario,
    shipped_in_order,
    shipped_names,
    write_shipped,
)
from tiercheck.scenarios.corpus.states import states_of
from tiercheck.scenarios.file import format_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.story import tell
from tiercheck.scenarios.strategies import Opening, draw_scenario
from tiercheck_reference.mutants.registry import all_mutants
from tiercheck_reference.targets.node_channel import NODE_CONTROLS
from tiercheck_reference.targets.sim.simulation import HANDLE
from tiercheck_reference.targets.sim.target import PACKAGES, open_testbed
from tiercheck_suites import properties

SIM = replace(HANDLE, controls=HANDLE.controls | NODE_CONTROLS)
KAFKA = replace(
    SIM,
    controls=SIM.controls - {Control.POWER_LOSS},
    dialect=replace(SIM.dialect, kafka_release="4.4.0"),
)
OTHER_DESIGN = replace(
    KAFKA,
    controls=frozenset(),
    capabilities=SIM.capabilities - {Capability.LOCAL_START, Capability.LAST_TIERED},
)
BY_BOOTSTRAP = replace(OTHER_DESIGN, is_foreign=True)
# Each allows more than the one before: a handle, whether it follows Kafka, whether the run is long,
# and how many scenarios are shipped for it.
USES = [
    (BY_BOOTSTRAP, False, False, 3),
    (OTHER_DESIGN, False, False, 2),
    (KAFKA, True, False, 5),
    (KAFKA, True, True, 8),
]
USES_ON_NODES = [(KAFKA, True, True, 6)]
QUICK_SCENARIOS = 3


@dataclass(frozen=True)
class Property:
    name: str
    opening: Opening
    floor: tuple[Witness, ...]

    def allowed_steps(self, handle=SIM, follows_kafka=True, is_long=True):
        run = {"is_simulated": handle is SIM, "is_long": is_long, "follows_kafka": follows_kafka}
        return allowed_steps_for(handle, self.opening, **run)

    def uses(self):
        return USES_ON_NODES if self.opening.nodes > 1 else USES


class _Collector:
    def explore(self, opening, *floor):
        self.explored = opening, floor


def all_properties():
    found = {}
    for module in pkgutil.iter_modules(properties.__path__, f"{properties.__name__}."):
        for name, check in vars(import_module(module.name)).items():
            if name.startswith("test_"):
                check(collector := _Collector())
                name = name.removeprefix("test_")
                found[name] = Property(name, *collector.explored)
    return found


def play(growth, runner):
    """One scenario, as a search plays it."""
    scenario = growth.propose()
    growth.before_playing()
    played = runner.try_scenario(scenario)
    growth.note(played)
    return played


def grow(each, scenarios):
    """Returns how many scenarios failed on the reference, which are left out."""
    reach, runner = Reach(branches_of(PACKAGES)), ScenarioRunner(open_testbed)
    growth = Growth(reach, each.opening, each.allowed_steps(), each.name, each.floor)
    shipped, failures, seen, shares = [], 0, 0, sum(use[-1] for use in USES)
    for level, (*use, most) in enumerate(each.uses()):
        growth.allow(each.allowed_steps(*use))
        plays = [play(growth, runner) for _ in range(scenarios * most // shares)]
        for played in filter(has_failed, plays):
            failures += 1
            show(played)
        # The corpus must not make a run slower than fresh draws would.
        usual_s = mean(estimated_seconds(played.history) for played in plays)
        proving = (entry for entry in growth.entries if entry.witnesses.issuperset(each.floor))
        for entry in cover((e for e in proving if e.seconds <= usual_s), most, seen=seen):
            shipped.append(ShippedScenario(level, entry.scenario))
            seen |= entry.reached
    write_shipped(each.name, shipped)
    reached = f"{reach.state_count} states and {reach.branch_count} branches"
    print(f"{each.name}: {len(shipped)} scenarios, of a search that reached {reached}", flush=True)
    return failures


def has_failed(played):
    return bool(played.new or played.abandoned)


def show(played):
    print(tell(played), format_scenario(played.scenario), sep="\n", file=sys.stderr)


def searches(each, runner, seed):
    """For each way to search, a function that plays one more scenario."""
    allowed_steps, branches = each.allowed_steps(), branches_of(PACKAGES)
    draw = partial(draw_scenario, Random(seed), each.opening, allowed_steps)
    growth = Growth(Reach(branches), each.opening, allowed_steps, seed, each.floor)
    return {"fresh": lambda: runner.try_scenario(draw()), "feedback": partial(play, growth, runner)}


def turns(plays, seconds):
    """The ways take turns, so that a busy machine slows both alike. Only their own work counts."""
    spent_s = dict.fromkeys(plays, 0.0)
    while plays and spent_s[way := min(plays, key=spent_s.get)] < seconds:
        began_s = time.process_time()
        played = plays[way]()
        spent_s[way] += time.process_time() - began_s
        yield way, played, spent_s[way]


class Tally:
    """What some scenarios have reached, however they were chosen."""

    def __init__(self):
        self.scenarios, self.live_s, self.states, self.branches = 0, 0.0, set(), set()

    def add(self, played, branches):
        self.scenarios += 1
        self.live_s += estimated_seconds(played.history)
        self.states.update(states_of(played.history))
        self.branches.update(branches)
        if has_failed(played):
            show(played)

    def __str__(self):
        reached = f"{len(self.states)} states, {len(self.branches)} branches"
        return f"{self.scenarios} scenarios, {reached}, about {self.live_s:.0f} s on a live target"


def measure(each, seconds, seed):
    branches, tallies = branches_of(PACKAGES), defaultdict(Tally)
    for way, played, _ in turns(searches(each, ScenarioRunner(open_testbed), seed), seconds):
        # Feedback has taken its branches already.
        tallies[way].add(played, branches.take() if way == "fresh" else branches.last_taken)
    for way, tally in tallies.items():
        print(f"{each.name} {way}: {tally}", flush=True)


def measure_shipped(properties, seed):
    branches, tallies = branches_of(PACKAGES), defaultdict(Tally)
    for each in (each for each in properties if each.opening.nodes == 1):
        allowed_steps, random = each.allowed_steps(KAFKA, True, False), Random(seed + each.name)
        shipped = shipped_in_order(each.name, random)
        ways = {
            "fresh": iter(partial(draw_scenario, random, each.opening, allowed_steps), None),
            "shipped": (one for one in shipped if fits(one, each.opening, allowed_steps)),
        }
        for way, scenarios in ways.items():
            for scenario in islice(scenarios, QUICK_SCENARIOS):
                played = ScenarioRunner(open_testbed).try_scenario(scenario)
                tallies[way].add(played, branches.take())
    for way, tally in tallies.items():
        print(f"{way}: {tally}")


def time_to_catch(each, mutant, seconds, seed):
    breaks = all_mutants()[mutant].breaks
    with tempfile.TemporaryDirectory() as folder:
        testbed = partial(open_testbed, mutant=mutant, patch_ran=str(Path(folder, "patch-ran")))
        runner = ScenarioRunner(testbed, applies=lambda violation: violation.requirement in breaks)
        plays = searches(each, runner, seed)
        for way, played, spent_s in turns(plays, seconds):
            if played.new:
                print(f"{each.name} {way}: caught {mutant} after {spent_s:.1f} s")
                del plays[way]
    for way in plays:
        print(f"{each.name} {way}: MISSED {mutant} in {seconds:g} s")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=("grow", "new", "measure", "shipped"))
    parser.add_argument("names", nargs="*", metavar="PROPERTY", help="its name without test_")
    parser.add_argument("--scenarios", type=int, default=126, help="to play for each property")
    parser.add_argument("--seconds", type=float, default=30, help="of CPU time for each search")
    parser.add_argument("--seed", default="1", help="for measure and shipped")
    parser.add_argument("--mutant", action="append", help="for measure: time its catch instead")
    arguments = parser.parse_intermixed_args()
    known = all_properties()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"unknown properties: {', '.join(unknown)}")
    chosen = [known[name] for name in arguments.names or known]
    with branches_of(PACKAGES).probed():
        if arguments.mode == "shipped":
            measure_shipped(chosen, arguments.seed)
            return 0
        if arguments.mode == "measure":
            for each in chosen:
                for mutant in arguments.mutant or ():
                    time_to_catch(each, mutant, arguments.seconds, arguments.seed)
                if not arguments.mutant:
                    measure(each, arguments.seconds, arguments.seed)
            return 0
        for name in set(shipped_names()) - set(known):
            (SHIPPED / f"{name}.jsonl").unlink()
        if arguments.mode == "new":
            chosen = [each for each in chosen if each.name not in shipped_names()]
        return 1 if sum(grow(each, arguments.scenarios) for each in chosen) else 0


if __name__ == "__main__":
    sys.exit(main())
