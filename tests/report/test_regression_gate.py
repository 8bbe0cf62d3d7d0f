"""`compare --fail-on-regression` judges check by check, on reports as any release writes them."""

import json

import pytest

from report.samples import BASELINES
from tiercheck.cli.main import main

WORST_FIRST = ("fail", "error", "inconclusive", "known", "not-run", "unsupported", "pass")


def result(checks, requirement="OFF-01", **fields):
    """Each check is `NAME=VERDICT`, and then the known issue or the kind of violation after `:`."""
    listed = []
    for word in checks.split():
        name, _, outcome = word.partition("=")
        verdict, *causes = outcome.split(":")
        check = {"check": name, "requirement": requirement, "verdict": verdict}
        if verdict == "known":
            check["known_issues"] = causes
        else:
            check["violations"] = [{"kind": c, "expected": "a", "observed": "b"} for c in causes]
        listed.append(check | {"summary": "it ended", "seconds": 1})
    verdicts = {check["verdict"] for check in listed}
    verdict = next((each for each in WORST_FIRST if each in verdicts), "pass")
    stated = {"requirement": requirement, "level": "MUST", "summary": "it ended", "seconds": 1}
    return stated | {"verdict": verdict, "checks": listed} | fields


def unchecked(checks, *issues):
    return result(checks, verdict="known", not_checked_again=issues)


@pytest.fixture
def gate(tmp_path, capsys):
    def gate(first, last, *options, last_version="1"):
        for name, results, version in (("first", first, "1"), ("last", last, last_version)):
            report = {"format": 1, "target": {"name": "ours", "version": version}, "seed": 1}
            (tmp_path / name).write_text(json.dumps(report | {"results": results}))
        paths = (str(tmp_path / name) for name in ("first", "last"))
        return main(["compare", *paths, "--fail-on-regression", *options]), capsys.readouterr().out

    return gate


@pytest.mark.parametrize(
    ("first", "last", "reason"),
    [
        ("a=pass b=pass", "a=pass", "b no longer runs"),
        ("a=pass b=pass", "a=pass c=pass", "b no longer runs"),
        ("a=pass b=known:x", "a=pass", "b no longer runs"),
        ("a=fail b=pass", "a=fail", "b no longer runs"),
        ("a=not-run b=pass", "a=not-run", "b no longer runs"),
        ("a=known:x b=pass", "a=known:x b=known:x", "b now breaks in a known way"),
        ("a=known:x b=pass", "a=pass b=known:y", "b now breaks in a known way"),
        ("a=known:x", "a=known:x b=known:x", "b now breaks in a known way"),
        ("a=fail b=pass", "a=fail b=known:x", "b now breaks in a known way"),
        ("a=not-run b=pass", "a=not-run b=known:x", "b now breaks in a known way"),
        ("a=known:x", "a=known:x:y", "a also shows y"),
        ("a=fail:lost", "a=fail:lost:wrong", "a also fails with wrong"),
        ("a=known:x b=pass", "a=known:x b=not-run", "b is now not-run"),
        ("a=known:x b=pass", "a=known:x b=unsupported", "b is now unsupported"),
        ("a=pass b=pass", "a=pass b=not-applicable", "b is now not-applicable"),
        ("a=fail b=pass", "a=fail b=error", "b is now error"),
        ("a=error b=pass", "a=error b=inconclusive", "b is now inconclusive"),
    ],
)
def test_a_check_that_is_lost_or_newly_broken_is_a_regression(gate, first, last, reason):
    code, told = gate([result(first)], [result(last)])
    assert (code, reason in told, "Better" in told) == (1, True, False)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("a=pass", "a=pass b=pass"),
        ("a=pass b=known:x", "b=known:x a=pass"),
        ("a=known:x b=known:y", "a=known:x b=pass"),
        ("a=fail:lost", "a=known:x"),
        ("a=fail:write-lost", "a=fail:lost-write"),
        ("a=pass b=not-applicable", "a=pass"),
    ],
)
def test_checking_more_or_breaking_less_is_none(gate, first, last):
    assert gate([result(first)], [result(last)])[0] == 0


def test_one_check_of_a_published_baseline_does_not_stand_for_all(gate):
    whole = json.loads(BASELINES[0].read_text())["results"]
    assert gate(whole, whole)[0] == 0
    fewer = [
        each | {"checks": each["checks"][:1], "is_partial": True}
        if each["requirement"] == "OFF-01"
        else each
        for each in whole
    ]
    assert gate(whole, fewer)[0] == 1


def test_a_baseline_that_lists_no_checks_still_tells_a_partial_run(gate):
    assert gate([result("")], [result("a=pass", is_partial=True)])[0] == 1


def test_what_a_property_meets_by_chance_under_another_requirement_is_none(gate):
    home = result("property=pass", "OFF-02")
    without, met = [result("a=known:x"), home], [result("a=known:x property=known:x"), home]
    assert (gate(without, met)[0], gate(met, without)[0]) == (0, 0)
    assert gate(without, [result("a=known:x property=known:y"), home])[0] == 1


def test_a_known_issue_that_was_not_checked_again(gate):
    older, newer = [result("a=pass")], [unchecked("a=pass", "x")]
    assert gate(older, newer)[0] == 0
    assert gate(older, newer, last_version="2")[0] == 1
    assert gate(newer, [unchecked("a=pass", "x", "y")], last_version="2")[0] == 1
    assert "Better" not in gate(newer, older)[1]
    assert gate(newer, [result("a=known:x")])[0] == 0  # a race that showed this time
    assert gate([result("a=pass b=known:x")], newer)[0] == 1


def test_a_baseline_that_measured_nothing_passes_no_run(gate):
    assert gate([], [result("a=pass")])[0] == 3


@pytest.mark.parametrize("view", ["terminal", "markdown", "html", "json"])
def test_each_view_says_how_many_checks_ran(gate, view):
    left_out = [{"check": "d", "reason": "it is slow"}]
    partial = [result("a=pass b=pass c=pass", is_partial=True, left_out=left_out)]
    assert "3 of 4 checks ran" in gate(partial, partial, "--format", view)[1]
    older = [result("a=pass b=not-run")]
    assert "1 of 2 checks ran" in gate(older, older, "--format", view)[1]
