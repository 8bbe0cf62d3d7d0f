"""Where the published results lie, and how they are read."""

import json
import re
import subprocess
from pathlib import Path

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tiercheck.infra.provision.kafka import KAFKA_RELEASES
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict
from tiercheck.report.verdicts import exit_code

ROOT = Path(__file__).resolve().parents[1]
REPORTS = ROOT / "reports"
RELEASES = sorted(KAFKA_RELEASES, key=Version)
OTHER_BROKERS = ["kfake", "nisshi"]
TARGETS = ["reference", *(f"kafka:{release}" for release in RELEASES), *OTHER_BROKERS]
REPEATS = REPORTS / "repeats.json"


def current_commit(root=ROOT):
    """The short hash, with "-dirty" if the code that decides verdicts has changed since."""

    def git(*arguments):
        return subprocess.check_output(["git", "-C", root, *arguments], text=True).strip()

    changes = git("status", "--porcelain", "--", "harness", "reference", "suites")
    return git("rev-parse", "--short", "HEAD") + "-dirty" * bool(changes)


def report_file(target, profile="full"):
    folder = REPORTS / "matrix" if profile == "full" else REPORTS
    return folder / f"{target.replace(':', '-')}.json"


def kafkas_reports():
    """By release, oldest first. A release that has yet to be run is left out."""
    files = {release: report_file(f"kafka:{release}") for release in RELEASES}
    return {release: read_report(file) for release, file in files.items() if file.exists()}


def compared_files():
    """Relative to reports/, so that the comparison holds no path of this machine."""
    return [str(file.relative_to(REPORTS)) for file in map(report_file, TARGETS) if file.exists()]


def checks_of(report):
    return [check for result in report.results for check in result.checks]


def lists(issue, release):
    return release in SpecifierSet(issue.versions)


def keyword_of(issue):
    """For pytest's -k, which takes no comma or space in a name."""
    return re.split(r"[^\w\[\].-]", issue.check)[0]


def newest_release(issue):
    """One with a published report, if the entry covers any."""
    return ([release for release in RELEASES if lists(issue, release)] or issue.seen_on)[-1]


def load_repeats():
    """By known issue: the release, its tries, and the hits among them."""
    return json.loads(REPEATS.read_text())["issues"] if REPEATS.exists() else {}


def lacks_only_blocked_checks(report):
    """Whether the run would exit 0 but for the checks that known issues kept from their end."""
    unrun = (check for check in checks_of(report) if check.verdict is Verdict.NOT_RUN)
    is_blocked = all(check.summary.startswith("blocked by a known breach") for check in unrun)
    return is_blocked and exit_code(replace(report, allow_not_run=True)) == 0
