"""The shipped suites cover the catalogue, and keep the rules that make a check black-box."""

import ast
import inspect
import pkgutil
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import tiercheck_suites
from tiercheck.catalogue.known_issues import known_issues_of, targets_with_known_issues
from tiercheck.catalogue.moves import load_moves
from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.runner.planning.marks import MARKERS

_SUITES = Path(tiercheck_suites.__file__).parent
_FORBIDDEN_NAMES = {"sleep", "skip", "skipif", "importorskip", "xfail"}
# A target's name as code would hold it. Prose may say what Kafka does.
_TARGET = re.compile(r"(kafka|reference)(:[\d.]+)?|tiercheck_reference.*|tiercheck\.targets.*")


@pytest.fixture(scope="module")
def checks(pytestconfig):
    """Each check's name, and the requirements that it names."""
    for marker in MARKERS:
        pytestconfig.addinivalue_line("markers", marker)
    found = []
    for each in pkgutil.walk_packages(tiercheck_suites.__path__, "tiercheck_suites."):
        module = import_module(each.name)
        for name, value in vars(module).items():
            if name.lower().startswith("test") and (
                inspect.isfunction(value) or inspect.isclass(value)
            ):
                assert Path(module.__file__).name.startswith("test_"), f"{name} is not collected"
                found += _with_requirements(name, getattr(value, "pytestmark", []))
    return found


def _with_requirements(name, marks):
    """If the function names no requirement, each of its cases must."""

    def named(marks):
        return [mark.args[0] for mark in marks if mark.name == "tiercheck_requirement"]

    cases = [case for mark in marks if mark.name == "parametrize" for case in mark.args[1]]
    if named(marks) or not cases:
        return [(name, named(marks))]
    return [(f"{name}[{case.id}]", named(case.marks)) for case in cases]


def test_every_check_names_one_requirement(checks):
    assert [name for name, named in checks if len(named) != 1] == []


def test_no_two_checks_share_a_name(checks):
    """Known issues refer to a check by its name alone."""
    assert [name for name, times in Counter(name for name, _ in checks).items() if times > 1] == []


@pytest.mark.parametrize("target", targets_with_known_issues())
def test_every_known_issue_names_a_check(checks, target):
    named = {issue.check.partition("[")[0] for issue in known_issues_of(target)}
    assert named - {name.partition("[")[0] for name, _ in checks} == set()


def test_every_move_names_a_check(checks):
    moves = load_moves()
    named = {each.check for each in (*moves.renamed.values(), *(move.to for move in moves.move))}
    assert {name.partition("[")[0] for name in named if name} <= {name for name, _ in checks}


def test_every_requirement_has_a_check(checks):
    expected = set(load_whole_catalogue().requirements)
    assert {"LSO-02", "RSM-01"} <= expected
    assert {requirement for _, named in checks for requirement in named} == expected


@pytest.mark.parametrize("file", sorted(_SUITES.rglob("*.py")), ids=lambda file: file.name)
def test_no_sleep_skip_xfail_or_target(file):
    words = {
        value
        for node in ast.walk(ast.parse(file.read_text()))
        for field in ("id", "attr", "name", "module", "value")
        if isinstance(value := getattr(node, field, None), str)
    }
    assert words & _FORBIDDEN_NAMES == set()
    assert [word for word in words if _TARGET.fullmatch(word.lower())] == []
