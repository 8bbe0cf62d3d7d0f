"""Runs fixed checks and stress on the woven reference broker, in a process of their own."""

from pathlib import Path

import pytest

from check_functions import SUITES
from mechanical.outcomes import Ending, Outcome
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict
from tiercheck_reference import mutation_probes

_PLUGINS = ["--disable-plugin-autoload", "-p", "tiercheck.pytest_plugin", "-p", "no:cacheprovider"]
_NOT_FIXED_CHECKS = ("plugin", "properties", "stress")
_ENDINGS = {
    Verdict.FAIL: Ending.FAIL,
    Verdict.ERROR: Ending.ERROR,
    Verdict.INCONCLUSIVE: Ending.INCONCLUSIVE,
}


class _Observer:
    """A pytest plugin. Checks run one at a time, so the flags at the end of each are its own."""

    def __init__(self, flags=None):
        self._flags = flags
        self._names = {}
        self.collected = []
        self.flags_by_check = {}

    def pytest_collection_finish(self, session):
        for item in session.items:
            self._names[item.nodeid] = f"{item.path.relative_to(SUITES).as_posix()}::{item.name}"
        self.collected = list(self._names.values())

    def pytest_runtest_logfinish(self, nodeid):
        self.flags_by_check[self._names[nodeid]] = mutation_probes.take_flags(self._flags)


def collect(report, keywords):
    """Reports the name of each fixed check that pytest's `-k` selects."""
    ignored = [f"--ignore={SUITES / folder}" for folder in _NOT_FIXED_CHECKS]
    observer = _Observer()
    arguments = [str(SUITES), "--collect-only", "-k", keywords, *ignored, *_PLUGINS]
    if pytest.main(arguments, [observer]) == pytest.ExitCode.OK:
        for check in observer.collected:
            report(check)


def check(flags, report, checks):
    """Reports each outcome, up to the first that is not a pass."""
    observer = _Observer(flags)
    selection = [f"{SUITES}/{each}" for each in checks]
    results = _run(flags, [*selection, "--exitfirst", "--tiercheck-profile=full"], [observer])
    if results is None:
        report(Outcome(checks[0], Ending.NOT_READY, "", *mutation_probes.take_flags(flags)))
        return
    for name, found in observer.flags_by_check.items():
        own = [each for each in results if each.check == name.partition("::")[2]]
        report(outcome := Outcome(name, *_worst(own), *found))
        if outcome.ending is not Ending.PASS:
            return


def stress(flags, report, name, seconds):
    """So short a run may lack a witness on the sound broker too, so only a `fail` counts."""
    options = ["--tiercheck-profile=stress", f"--tiercheck-duration={seconds}s"]
    results = _run(flags, [str(SUITES / "stress"), *options], [])
    failures = [each for each in results or () if each.verdict is Verdict.FAIL]
    ending = (Ending.NOT_READY, "") if results is None else _worst(failures)
    report(Outcome(name, *ending, *mutation_probes.take_flags(flags)))


def _run(flags, arguments, plugins):
    """The results of the checks, or None if the broker never got ready for them."""
    mutation_probes.attach(flags)
    options = ["--tiercheck-target=reference", "--tiercheck-seed=1", "--tiercheck-out=run"]
    pytest.main([*arguments, *options, *_PLUGINS], plugins)
    if not Path("run/report.json").exists():
        return None
    return [each for result in read_report(Path("run")).results for each in result.checks]


def _worst(results):
    for verdict, ending in _ENDINGS.items():
        for each in results:
            if each.verdict is verdict:
                kind = each.violations[0].kind if each.violations else each.summary
                return ending, f"{each.requirement} {kind}"
    return Ending.PASS, ""
