"""The registry of kinds agrees with the checkers, the checks and the catalogue."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest
from msgspec.structs import replace

from tiercheck.catalogue.known_issues import known_issues_of, match
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.history.anomalies import registered_kinds
from tiercheck.history.attribution import LOG_CONDITIONS
from tiercheck.history.contents import ReasonToKeep
from tiercheck.history.events import Goal, Misstep
from tiercheck.outcomes import Violation

ROOT = Path(__file__).parents[2]
HISTORY = ROOT / "harness/tiercheck/history"
CHECKERS = "".join(path.read_text() for path in HISTORY.glob("checkers/**/*.py"))
KINDS = registered_kinds()
ROWS = [row for kind in KINDS.values() for row in kind.breaks]
MERGED = [(old, name) for name, kind in KINDS.items() for old in kind.formerly]
# Which argument is the kind, in each function that takes one.
KIND_ARGUMENT = {"expect": 1} | dict.fromkeys(
    ("anomaly", "broken", "expect_equal", "expect_listed", "expect_holds", "for_promise"), 0
)


def files_by_kind(*folders):
    found = defaultdict(set)
    for path in (path for folder in folders for path in folder.rglob("*.py")):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call):
                index = KIND_ARGUMENT.get(getattr(call.func, "id", getattr(call.func, "attr", "")))
                if index is not None and isinstance(kind := call.args[index], ast.Constant):
                    found[kind.value].add(path.name)
    return found


def stems(kind):
    return tuple(sorted(word[:4] for word in kind.split("-")))


def test_checkers_report_only_kinds_that_can_be_attributed():
    assert [kind for kind in files_by_kind(HISTORY) if not KINDS[kind].breaks] == []


def test_no_module_of_the_model_names_a_requirement():
    named = (re.findall(r"\b[A-Z]+-\d\d\b", path.read_text()) for path in HISTORY.rglob("*.py"))
    assert [name for names in named for name in names] == []


def test_each_row_names_a_requirement_and_each_kinds_last_row_always_holds():
    assert {row[0] for row in ROWS} <= set(load_catalogue().requirements)
    assert [name for name, kind in KINDS.items() if kind.breaks and kind.breaks[-1][1:]] == []


def test_a_kind_follows_only_from_kinds_that_a_history_shows():
    assert all(KINDS[cause].breaks for kind in KINDS.values() for cause in kind.follows)


def test_the_portable_checkers_know_nothing_of_kafkas_tiers():
    knowing = re.compile(r"history\.(model|tiers|checkers\.kafka)|follows_kafka")
    assert [p.name for p in HISTORY.glob("checkers/*.py") if knowing.search(p.read_text())] == []


def test_each_condition_is_one_that_can_hold():
    named = {*LOG_CONDITIONS, *Goal.__members__, *Misstep.__members__, *ReasonToKeep.__members__}
    conditions = {each.removeprefix("not ") for row in ROWS for each in row[1:]}
    of_checkers = (each.partition("=") for each in conditions - named)
    unknown = [
        name
        for name, _, value in of_checkers
        if f'"{name}"' not in CHECKERS and not (value and f"{name}=" in CHECKERS)
    ]
    assert unknown == []
    assert set(LOG_CONDITIONS) <= conditions


def test_checks_share_only_registered_kinds_and_no_kind_has_a_twin():
    used = files_by_kind(ROOT / "suites", ROOT / "harness/tiercheck/checks")
    assert [kind for kind in used.keys() - KINDS.keys() if len(used[kind]) > 1] == []
    assert used.keys().isdisjoint(old for old, _ in MERGED)
    names = {*used, *KINDS}
    assert len({stems(name) for name in names}) == len(names)


def test_kafkas_known_issues_name_registered_kinds():
    assert {issue.kind for issue in known_issues_of("kafka")} <= set(KINDS)


@pytest.mark.parametrize(("old", "new"), MERGED)
def test_a_known_issue_with_a_former_name_matches_what_it_matched(old, new):
    issue = replace(known_issues_of("kafka")[0], kind=old, fields={})
    assert match([issue], Violation(new, "", "")) is issue
    assert match([issue], Violation(old, "", "")) is issue  # as a user's own check may report it
    assert match([issue], Violation("duplicate", "", "")) is None
