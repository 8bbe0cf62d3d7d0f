"""Searches for a mutant on `sim` with generated tests alone: drawn scenarios, and stress.

Only a breach of a requirement that the mutant names counts, and only if its patch ran and the sound
broker passes the same test.
"""

import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

from draws import draws_for, scenario_of
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.reduce import reduce
from tiercheck.stress.campaign import Campaign
from tiercheck.stress.plan import plan_for
from tiercheck_reference.mutants.registry import all_mutants
from tiercheck_reference.targets.sim.target import open_testbed

SHRUNK_ONE_IN = 25  # shrinking costs several times as much as finding
_REDUCE_TRIALS = 300
_MOST_BORROWED = 6
_STRESS_ROUND_S = 4


def draws_to_try(name, rows):
    """First those that have caught this mutant, or others of its requirements."""
    mutants = all_mutants()
    kin = [name, *(n for n in rows if set(mutants[n].breaks) & set(mutants[name].breaks))]
    borrowed = [*dict.fromkeys(filter(None, (rows[each].get("draw") for each in kin)))]
    return [*dict.fromkeys([*borrowed[:_MOST_BORROWED], *draws_for(mutants[name])])]


def by_scenarios(name, draws, seconds):
    """Plays the draws in order, for so much CPU time."""
    named, breaches, started_s = all_mutants()[name].breaks, Counter(), time.process_time()
    with _mutated(name) as (runner, patch_ran):
        for draw in draws:
            scenario = scenario_of(draw)
            found = runner.try_scenario(scenario).new
            breaches.update({f"{each.requirement} {each.kind}" for each in found})
            breach = next((each for each in found if each.requirement in named), None)
            if breach and patch_ran.exists():
                sound = ScenarioRunner(open_testbed).try_scenario(scenario)
                if sound.new or sound.abandoned:
                    raise RuntimeError(f"the sound broker fails the draw {draw}")
                caught = {"found_by": "properties", "draw": draw, "note": f"as {breach.kind}"}
                if crc32(name.encode()) % SHRUNK_ONE_IN == 0:
                    caught["shrunk_steps"] = len(_shrunk(scenario, runner, breach).steps)
                return caught
            if time.process_time() - started_s > seconds:
                break
    note = f"but breaches of {dict(breaches)}" if breaches else ""
    return {"found_by": None, "note": note}


def by_stress(name):
    """One round, as the first of `--profile stress`."""
    mutant = all_mutants()[name]
    nodes = 3 if mutant.replacement.__module__.endswith("replication") else 1
    with _mutated(name) as (runner, patch_ran):
        broken = _broken_by_stress(runner, nodes, patch_ran.parent)
        if named := patch_ran.exists() and broken & set(mutant.breaks):
            if _broken_by_stress(ScenarioRunner(open_testbed), nodes, patch_ran.parent):
                raise RuntimeError("the sound broker fails the round of stress")
            return {"found_by": "stress", "note": f"by stress, as {', '.join(sorted(named))}"}
    return {"found_by": None, "note": f"but stress breaks {sorted(broken)}" if broken else ""}


@contextmanager
def _mutated(name):
    with tempfile.TemporaryDirectory(prefix="tiercheck-mutant-") as folder:
        patch_ran = Path(folder, "patch-ran")
        opener = partial(open_testbed, mutant=name, patch_ran=str(patch_ran))
        yield ScenarioRunner(opener, plain_control=PlainControl()), patch_ran


def _shrunk(scenario, runner, breach):
    def still_fails(smaller):
        found = runner.try_scenario(smaller).new
        return any((v.requirement, v.kind) == (breach.requirement, breach.kind) for v in found)

    trials = count()
    return reduce(scenario, still_fails, lambda: next(trials) < _REDUCE_TRIALS)


def _broken_by_stress(runner, nodes, folder):
    with runner.open_testbed(0, nodes=nodes) as testbed:
        testbed.clock.pause(0)  # a simulated broker must have run before it is ended
        handle = testbed.handle
    plan = plan_for(handle, "1", _STRESS_ROUND_S, is_simulated=True, tries_quotas=True)
    campaign = Campaign(SimpleNamespace(handle=handle), runner, True, folder, lambda _: None)
    with campaign.play(plan) as (_, judgement):
        return {each.violation.requirement for each in judgement.breaches}
