from itertools import combinations, product

import pytest
from msgspec.structs import replace

from report.samples import (
    EXIT_RULES,
    ISSUE,
    KAFKA,
    LEFT_OUT_MUST,
    LEFT_OUT_SHOULD,
    MAY,
    MUST,
    OTHER_MUST,
    SHOULD,
    check,
    report,
)
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.report.coverage import with_coverage
from tiercheck.report.model import LeftOutCheck, MutantInfo, Verdict
from tiercheck.report.verdicts import (
    combine,
    conclusion,
    exit_code,
    headline,
    mutant_caught,
    stale_entries,
    tone,
    worst,
)
from tiercheck.report.views.outline import sections


def test_verdicts_rank_from_fail_to_not_applicable():
    order = [
        "fail",
        "error",
        "inconclusive",
        "known",
        "not-run",
        "unsupported",
        "pass",
        "not-applicable",
    ]
    for worse, better in combinations(map(Verdict, order), 2):
        assert worst([worse, better]) == worst([better, worse]) == worse


def test_a_requirement_takes_its_worst_check_and_the_time_of_all():
    checks = [
        check("pass", seconds=0.1),
        check("fail", summary="lost", seconds=0.2),
        check("error"),
    ]
    result = combine(load_catalogue().find(MUST), checks, "again")
    assert (result.verdict, result.summary, result.seconds) == ("fail", "lost", 1.3)
    assert (result.level, result.repeat, result.checks) == ("MUST", "again", tuple(checks))


def test_a_requirement_without_a_result_is_an_error():
    result = combine(load_catalogue().find(MUST), [], "")
    assert (result.verdict, result.summary) == ("error", "no check left a result")


@pytest.mark.parametrize(
    ("name", "verdict", "racy", "stale"),
    [
        (ISSUE.check, "pass", False, (ISSUE.id,)),
        (ISSUE.check, "pass", True, ()),
        (ISSUE.check, "known", False, ()),
        (ISSUE.check, "inconclusive", False, ()),
        (ISSUE.check + "[gzip]", "pass", False, ()),
    ],
)
def test_an_entry_is_stale_when_its_own_check_passes(name, verdict, racy, stale):
    assert stale_entries([replace(ISSUE, racy=racy)], [check(verdict, name=name)]) == stale


@pytest.mark.parametrize(("verdicts", "rest", "code"), EXIT_RULES.values(), ids=EXIT_RULES)
def test_exit_code(verdicts, rest, code):
    assert exit_code(report(verdicts, **rest)) == code


@pytest.mark.parametrize(
    ("verdicts", "rest", "expected"),
    [
        ({MUST: "pass"}, {}, "kafka 4.4.0 conforms: 1 of 1 requirement passed."),
        (
            {MUST: "pass", SHOULD: "known"},
            {"not_selected": (LEFT_OUT_SHOULD,)},
            "kafka 4.4.0 conforms: 1 of 2 requirements passed, 1 broke in a known way.",
        ),
        (
            {MUST: "pass"},
            {"not_selected": (LEFT_OUT_MUST, LEFT_OUT_SHOULD)},
            "kafka 4.4.0 had no failure: 1 of 1 requirement passed."
            " Not shown to hold: 1 MUST left out.",
        ),
        (
            {MUST: "known", OTHER_MUST: "known", "OFF-03": "not-run", SHOULD: "pass"},
            {"allow_not_run": True, "not_selected": (LEFT_OUT_MUST,)},
            f"kafka 4.4.0 breaks 2 MUSTs ({MUST}, {OTHER_MUST}), and none of it is new:"
            " 1 of 4 requirements passed, 2 broke in a known way."
            " Not shown to hold: 2 MUSTs known to be broken, 1 MUST not run, 1 MUST left out.",
        ),
        (
            {SHOULD: "known"},
            {},
            f"kafka 4.4.0 breaks 1 requirement ({SHOULD}), and none of it is new:"
            " 0 of 1 requirement passed, 1 broke in a known way.",
        ),
        (
            {MUST: "fail", OTHER_MUST: "known", SHOULD: "error"},
            {},
            "kafka 4.4.0 broke 1 requirement: 0 of 3 requirements passed, 1 error."
            " Not shown to hold: 1 MUST known to be broken.",
        ),
        (
            {MUST: "pass"},
            {"stale_known_issues": ("x",)},
            "The known issues of kafka 4.4.0 are out of date: 1 of 1 requirement passed,"
            " 1 stale known issue.",
        ),
        (
            {MUST: "unsupported", SHOULD: "inconclusive"},
            {"interrupted": True},
            "The run on kafka 4.4.0 is incomplete: 0 of 2 requirements passed, 1 inconclusive,"
            " interrupted. Not shown to hold: 1 MUST unsupported.",
        ),
    ],
)
def test_conclusion(verdicts, rest, expected):
    assert conclusion(report(verdicts, **rest)) == expected


def test_conforms_is_said_only_of_a_clean_run_with_every_must_settled():
    flags = [False, True]
    for must, should, left_out, allowed, interrupted in product(
        Verdict, Verdict, flags, flags, flags
    ):
        run = report(
            {MUST: "pass", OTHER_MUST: must, SHOULD: should},
            not_selected=(LEFT_OUT_MUST,) if left_out else (),
            allow_not_run=allowed,
            interrupted=interrupted,
        )
        deserved = (
            must in ("pass", "not-applicable")
            and should not in ("fail", "error", "inconclusive")
            and not (left_out or interrupted)
        )
        assert ("conform" in conclusion(run)) == deserved, conclusion(run)


@pytest.mark.parametrize(
    ("verdicts", "patch_ran", "caught", "outcome"),
    [
        ({MUST: "fail"}, True, True, "caught: OFF-01 failed"),
        ({MUST: "fail"}, False, False, "not caught: its patch never ran"),
        ({MUST: "pass"}, True, False, "not caught: no fail on OFF-01"),
        ({MUST: "pass", SHOULD: "fail"}, True, False, "not caught: no fail on OFF-01"),
        ({MUST: "error"}, True, False, "not caught: no fail on OFF-01, and the run is incomplete"),
    ],
)
def test_a_mutant_is_caught_by_a_fail_on_what_it_breaks(verdicts, patch_ran, caught, outcome):
    run = report(verdicts, target=replace(KAFKA, mutant=MutantInfo("m", "", (MUST,), patch_ran)))
    assert mutant_caught(run) is caught
    assert conclusion(run) == f"The mutant m was {outcome}."


def test_a_run_without_a_mutant_catches_none():
    assert mutant_caught(report({MUST: "fail"})) is False


@pytest.mark.parametrize(
    ("verdicts", "area", "standing"),
    [
        ({MUST: "pass", SHOULD: "known"}, "OFF", "known"),
        ({MUST: "pass", MAY: "unsupported"}, "OFF", "pass"),
        ({MUST: "pass", MAY: "fail"}, "OFF", "fail"),
        ({MAY: "unsupported"}, "OFF", "unsupported"),
        ({MUST: "pass", SHOULD: "not-run"}, "OFF", "partial"),
        ({MUST: "not-run", SHOULD: "not-applicable"}, "OFF", "not-run"),
        ({MUST: "unsupported", OTHER_MUST: "pass", SHOULD: "not-run"}, "OFF", "unsupported"),
        ({MUST: "pass", OTHER_MUST: "known", SHOULD: "not-run"}, "OFF", "known"),
        ({"LSO-01": "pass"}, "LSO", "partial"),
        ({"DEL-01": "pass"}, "DEL", "pass"),
        ({MUST: "pass"}, "TOMB", "unchecked"),
    ],
)
def test_a_headline_promise_claims_no_more_than_was_checked(verdicts, area, standing):
    run = report(verdicts, not_selected=(LEFT_OUT_MUST, LEFT_OUT_SHOULD))
    assert {section.area.id: section.standing for section in sections(run)}[area] == standing


@pytest.mark.parametrize(("verdicts", "rest", "code"), EXIT_RULES.values(), ids=EXIT_RULES)
def test_the_headline_says_what_the_conclusion_and_the_exit_code_do(verdicts, rest, code):
    run = report(verdicts, **rest)
    assert (
        (headline(run) == "Conforms") == (" conforms" in conclusion(run)) == (tone(run) == "pass")
    )
    assert (headline(run) == "Incomplete") == (code == 3)
    assert (tone(run) == "fail") == (code == 1)


def test_a_must_with_deselected_checks_forbids_conforms():
    whole = report({MUST: "pass"})
    partial = replace(
        whole, results=(with_coverage(whole.results[0], [LeftOutCheck("test_b", "")]),)
    )
    assert conclusion(partial).endswith("Not shown to hold: 1 MUST only partly checked.")
    assert "conforms" not in conclusion(partial)


@pytest.mark.parametrize(("declared", "code"), [((True, True), 0), ((True, False), 3)])
def test_a_declared_lack_leaves_a_run_complete_but_not_conforming(declared, code):
    checks = [check("unsupported", is_declared_lack=each) for each in declared]
    lacking = combine(load_catalogue().find(OTHER_MUST), checks, "")
    run = report({MUST: "pass"})
    run = replace(run, results=(*run.results, lacking))
    assert exit_code(run) == code
    assert headline(run) != "Conforms"


@pytest.mark.parametrize("other", ["known", "not-run"])
def test_another_checks_verdict_does_not_hide_an_undeclared_lack(other):
    lacking = combine(load_catalogue().find(OTHER_MUST), [check(other), check("unsupported")], "")
    run = report({MUST: "pass"}, allow_not_run=True)
    assert exit_code(replace(run, results=(*run.results, lacking))) == 3


def test_an_entry_that_a_passing_check_shows_under_another_requirement_is_not_stale():
    passed = check("pass", name=ISSUE.check)
    found = check("known", name=ISSUE.check, requirement=SHOULD, known_issues=(ISSUE.id,))
    assert stale_entries([ISSUE], [passed]) == (ISSUE.id,)
    assert stale_entries([ISSUE], [passed, found]) == ()
