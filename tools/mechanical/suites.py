"""The product's three black-box suites, each run in processes that have the woven broker."""

import multiprocessing
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import msgspec

from mechanical import probes
from mechanical.outcomes import Ending, Outcome
from mechanical.sifting import Postponed, Suite
from tiercheck.runner.judging.overload import overload

_READINESS = "a plain write and read"
_SCENARIOS_PER_TURN = 8
_CHECKS_PER_START = 16
_SCENARIO_CPU_S = 3
_LONGEST_RUN_S = 600

_FORKS = multiprocessing.get_context("forkserver")


def load_woven_broker(folder):
    """From now on, every process that is started imports the broker from this folder."""
    sys.path.insert(0, str(folder))
    tools = Path(__file__).parents[1]
    os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), str(tools)])
    # Each run is forked from a process that has loaded all this, which would take most of its time.
    modules = ["mechanical.playing", "mechanical.checking", "tiercheck.runner.pytest_hooks.worker"]
    _FORKS.set_forkserver_preload(["__main__", *modules])


def properties(folder, seed, scenarios):
    """Scenarios on `sim`. They are drawn when they are first needed, and kept in `folder`."""
    names = [f"scenario-{serial}.json" for serial in range(scenarios)]
    turns = _in_runs_of(_SCENARIOS_PER_TURN, names)
    turn_of = {name: turn for turn, batch in enumerate(turns) for name in batch}

    def run(checks, switched_on):
        files = {check: folder / check if check in turn_of else None for check in checks}
        for check, file in files.items():
            if file and not file.exists():
                turn = turn_of[check]
                _call("playing:draw", folder, seed, turn, turns[turn])
        # A scenario that is slow by itself must not pass for one that a mutation has made endless.
        cpu_limit_s = _SCENARIO_CPU_S if switched_on else _SCENARIO_CPU_S / 2
        return _outcomes("playing:play", checks, switched_on, files, cpu_limit_s)

    return [
        Suite("readiness", [[_READINESS]], run),
        Suite("properties", turns, run, seconds_alone=5, share=0.5),
    ]


def fixed_checks(keywords, jobs):
    """Those of the full profile, on the reference broker in a process of its own."""
    if not (checks := _reported_by("checking:collect", str, keywords)):
        raise SystemExit(f"pytest has collected no fixed check for -k {keywords!r}")

    def run(checks, switched_on):
        outcomes = _outcomes("checking:check", checks, switched_on, checks)
        # The harness gives no `fail` then, and the mutation would be counted as inconclusive.
        if outcomes[-1].ending is not Ending.PASS and (excuse := overload()):
            raise Postponed(excuse)
        return outcomes

    return [Suite("fixed", _in_runs_of(_CHECKS_PER_START, checks), run, jobs, seconds_alone=30)]


def stress(seconds):
    """One run on one node and on three, which counts as a single check."""

    def run(checks, switched_on):
        return _outcomes("checking:stress", checks, switched_on, checks[0], seconds)

    return [Suite("stress", [[f"{seconds} s of stress"]], run)]


def _in_runs_of(size, names):
    return [names[first : first + size] for first in range(0, len(names), size)]


def _outcomes(function, checks, switched_on, *arguments):
    """If the process dies before its end, the first check without an outcome has met an error."""
    with tempfile.NamedTemporaryFile(prefix="tiercheck-mutation-flags-") as flags:
        probes.create_flags(flags.name, switched_on)
        outcomes = _reported_by(function, Outcome, *arguments, before=[flags.name])
        passed = {each.check for each in outcomes if each.ending is Ending.PASS}
        if len(passed) < len(outcomes) or passed.issuperset(checks):
            return outcomes
        check = next(check for check in checks if check not in passed)
        ending = Ending.NOT_READY if check == _READINESS else Ending.ERROR
        summary = "the broker hangs, or the run ended early"
        return [*outcomes, Outcome(check, ending, summary, *probes.take_flags(flags.name))]


def _reported_by(function, kind, *arguments, before=()):
    with tempfile.NamedTemporaryFile(prefix="tiercheck-mutation-lines-") as lines:
        _call(function, *before, partial(_append_line, lines.name), *arguments)
        return msgspec.json.Decoder(kind).decode_lines(lines.read())


def _append_line(path, value):
    with Path(path).open("ab") as file:
        file.write(msgspec.json.encode(value) + b"\n")


def _call(function, *arguments):
    with tempfile.TemporaryDirectory(prefix="tiercheck-mutation-") as folder:
        process = _FORKS.Process(target=_run_quietly, args=(folder, function, arguments))
        process.start()
        process.join(_LONGEST_RUN_S)
        process.kill()
        process.join()
        if process.exitcode == 1:  # an exception of this tool's own, and not a signal
            raise RuntimeError(f"{function} failed:\n{Path(folder, 'output').read_text()[-3000:]}")


def _run_quietly(folder, function, arguments):
    os.chdir(folder)
    with Path("output").open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    resolve_name(f"mechanical.{function}")(*arguments)
