"""Draws the properties' scenarios and plays them on `sim`, in a process with the woven broker."""

import signal
from contextlib import suppress
from pathlib import Path
from random import Random

from mechanical.outcomes import Ending, Outcome
from properties import allowed_on_sim, openings
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Simulator
from tiercheck.runner.clusters.simulated import prove_simulator_ready
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.strategies import draw_scenario
from tiercheck_reference import mutation_probes
from tiercheck_reference.targets.sim.simulation import HANDLE
from tiercheck_reference.targets.sim.target import open_testbed

_SIMULATOR = Simulator(HANDLE, f"{open_testbed.__module__}:{open_testbed.__name__}", {})


def draw(folder, seed, turn, names):
    """Saves one scenario under each name. The properties take turns."""
    for name, scenario in zip(names, _drawn(seed, turn, len(names)), strict=True):
        Path(folder, name).write_text(format_scenario(scenario), "utf-8")


def _drawn(seed, turn, count):
    every_opening = [*openings(), *openings(nodes=3)]
    opening = every_opening[turn % len(every_opening)]
    random = Random(f"{seed}:{turn}")
    return [draw_scenario(random, opening, allowed_on_sim(opening)) for _ in range(count)]


def play(flags, report, files, cpu_limit_s):
    """Reports each outcome. A file of None stands for the proof of readiness."""
    mutation_probes.attach(flags)
    for check, file in files.items():
        # The signal ends the process, which is the only way out of a mutation's endless loop.
        signal.setitimer(signal.ITIMER_PROF, cpu_limit_s)
        try:
            ending, summary = _ending_of(file) if file else _readiness()
        except Exception as error:
            ending, summary = Ending.ERROR if file else Ending.NOT_READY, repr(error)
        report(Outcome(check, ending, summary, *mutation_probes.take_flags(flags)))
        if ending is not Ending.PASS:
            return


def _ending_of(file):
    played = ScenarioRunner(open_testbed).try_scenario(read_scenario(file))
    if played.new:
        return Ending.FAIL, f"{played.new[0].requirement} {played.new[0].kind}"
    return (Ending.INCONCLUSIVE, played.abandoned) if played.abandoned else (Ending.PASS, "")


def _readiness():
    prove_simulator_ready(_SIMULATOR)
    return Ending.PASS, ""


# Each run is forked from the process that imports this, and so finds the codecs built.
with suppress(TargetUnavailable):
    _readiness()
