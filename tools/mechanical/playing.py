"""Draws the properties' scenarios and plays them on `sim`, in a process with the woven broker."""

import signal
from contextlib import suppress
from pathlib import Path

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir

from mechanical.outcomes import Ending, Outcome
from properties import openings
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Simulator
from tiercheck.runner.clusters.simulated import prove_simulator_ready
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.strategies import AllowedSteps, scenarios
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
    drawn = []

    @hypothesis.seed(f"{seed}:{turn}")
    @hypothesis.settings(
        max_examples=count + 1,  # the first is always the simplest one
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(scenarios(opening, AllowedSteps(harsh_faults=opening.nodes == 1)))
    def collect(scenario):
        drawn.append(scenario)

    collect()
    return drawn[-count:]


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


# Each run is forked from the process that imports this. It then finds the codecs built and the
# source read by Hypothesis, which together cost more than twenty scenarios.
set_hypothesis_home_dir(Path(mutation_probes.__file__).parents[1] / "hypothesis")
_drawn(seed=0, turn=0, count=1)
with suppress(TargetUnavailable):
    _readiness()
