"""A comparison says which run is safer, and no run gains by having been judged on less."""

import pytest
from msgspec.structs import replace

from report.samples import BASELINES, ISSUE, MAY, MUST, SHOULD, VIOLATION, report_of, result
from tiercheck.catalogue.impacts import impact_of, impact_tables
from tiercheck.catalogue.model import Impact
from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.cli.main import main
from tiercheck.history.anomalies import registered_kinds
from tiercheck.outcomes import Violation
from tiercheck.report.comparison.matrix import compare
from tiercheck.report.defects import defects_of
from tiercheck.report.document import render_json
from tiercheck.report.findings import with_findings_named
from tiercheck.report.folder import read_report
from tiercheck.report.model import NotFound, TargetInfo
from tiercheck.report.views.page import render_page
from tiercheck.report.views.summary import render_summary

MATRIX = BASELINES[0].parent / "matrix"
OTHERS = ("OFF-02", "OFF-03")


def run(target, outcomes, **rest):
    """An outcome is a verdict, or the kind of a failure."""
    results = []
    for requirement, outcome in outcomes.items():
        is_kind = outcome in registered_kinds()
        violations = (Violation(outcome, "a", "b"),) if is_kind else ()
        verdict, name = "fail" if is_kind else outcome, f"test_{requirement}"
        results.append(result(requirement, verdict, name=name, violations=violations))
    return report_of(*results, target=TargetInfo(*target.split(":")), **rest)


def compared(*reports):
    return compare([(f"{n}.json", each) for n, each in enumerate(reports)])


def published(*releases):
    return compared(*(read_report(MATRIX / f"kafka-{each}.json") for each in releases))


def test_one_data_loss_outweighs_any_number_of_leaks():
    leaky = run("a:1", {MUST: "pass"} | dict.fromkeys(OTHERS, "orphan-object"))
    lossy = run("b:1", {MUST: "lost-write"} | dict.fromkeys(OTHERS, "pass"))
    (ranking,) = compared(lossy, leaky).products
    assert (ranking.safer, ranking.decided_by) == (1, Impact.LOSES_DATA)
    assert ranking.answer.startswith("a 1 is safer than b 1 on the 3 requirements")


@pytest.mark.parametrize(
    "verdict", ["unsupported", "not-applicable", "not-run", "inconclusive", "error", None]
)
def test_a_broker_that_was_judged_on_less_is_not_safer_for_it(verdict):
    whole = run("whole:1", {MUST: "lost-write", SHOULD: "pass"})
    less = run("less:1", {SHOULD: "pass"} | ({MUST: verdict} if verdict else {}))
    comparison = compared(whole, less)
    assert comparison.products[0].safer is None
    assert comparison.runs[1].harm(Impact.LOSES_DATA) == "0 (+1?)"
    is_feature = verdict in ("unsupported", "not-applicable")
    assert comparison.products[0].sides[0].features == ((MUST,) if is_feature else ())


def test_a_pass_of_other_checks_does_not_fix_a_defect():
    older = run("a:1", {MUST: "lost-write"})
    newer = replace(run("a:2", {}), results=(result(MUST, "pass", name="test_other"),))
    (step,) = compared(older, newer).releases
    assert (step.fixed, step.undecided, step.ranking.safer) == ((), (MUST,), None)


def test_releases_list_what_is_fixed_what_remains_and_what_is_new_in_any_given_order():
    older = run("a:1.9", {MUST: "lost-write", OTHERS[0]: "duplicate", OTHERS[1]: "pass"})
    newer = run("a:1.10", {MUST: "pass", OTHERS[0]: "duplicate", OTHERS[1]: "stalled-read"})
    for order in ((older, newer), (newer, older)):
        (step,) = compared(*order).releases
        assert (step.fixed, step.remaining, step.new) == ((MUST,), OTHERS[:1], OTHERS[1:])


def test_the_published_releases_show_the_fixed_data_loss():
    comparison = published("3.9.2", "4.4.0")
    (step,) = comparison.releases
    assert set(step.fixed[:2]) == {
        "restarted-leader-counts-uploaded-bytes-twice",
        "uploaded-segment-of-one-record-counts-twice",
    }
    assert "resumed-tiering-skips-segments-that-it-deleted" in step.remaining
    assert (step.ranking.safer, step.ranking.decided_by) == (1, Impact.LOSES_DATA)
    assert "RET-13" in step.ranking.sides[0].features
    assert "RET-13" not in [change.requirement for change in comparison.regressions]


def test_an_early_release_is_not_safer_for_lacking_the_features_that_lose_data():
    assert published("3.6.2", "3.9.2").releases[0].ranking.safer == 1


@pytest.mark.parametrize(
    ("last", "requirement", "code"),
    [("a:2", MAY, 0), ("a:1", MAY, 1), ("a:2", MUST, 1), ("b:1", SHOULD, 0), ("b:1", MUST, 3)],
)
def test_what_the_gate_makes_of_a_missing_feature(tmp_path, last, requirement, code):
    files = {
        tmp_path / "first.json": run("a:1", {requirement: "pass"}),
        tmp_path / "last.json": run(last, {requirement: "unsupported"}),
    }
    for file, report in files.items():
        file.write_text(render_json(report))
    assert main(["compare", *map(str, files), "--fail-on-regression"]) == code


@pytest.mark.parametrize("view", ["terminal", "markdown", "html"])
def test_each_view_of_many_runs_leads_with_harm_and_names_its_columns(capsys, view):
    files = sorted(MATRIX.glob("kafka-*.json"))
    assert main(["compare", *map(str, files), "--format", view]) == 0
    table = capsys.readouterr().out.partition("Defects that")[2].lower()
    assert "3.9.2" in table.partition("lose data")[0]
    assert table.index("lose data") < table.index("give a wrong answer") < table.index("preserved")


def test_a_finding_counts_once_with_its_worst_form():
    variant = replace(ISSUE, id="v", requirement=MUST, variant_of=ISSUE.id, impact=Impact.STALLS)
    results = [result(i.requirement, "known", known_issues=(i.id,)) for i in (ISSUE, variant)]
    (defect,) = defects_of(report_of(*results, known_issues=(ISSUE, variant)))
    assert (defect.name, defect.impact) == (ISSUE.id, Impact.STALLS)
    assert defect.requirements == (MUST, SHOULD)


def test_a_failure_that_matches_an_entry_of_other_versions_stays_one_and_names_it():
    unlike = result(MUST, "fail", violations=(VIOLATION,))
    results, named = with_findings_named(
        [result(SHOULD, "fail", violations=(VIOLATION,)), unlike], [ISSUE]
    )
    assert (results[0].verdict, results[1], named) == ("fail", unlike, (ISSUE,))
    assert ISSUE.id in results[0].summary
    assert ISSUE.versions in results[0].checks[0].notes[0]
    defects = defects_of(report_of(results[0], known_issues=named))
    assert [(each.name, each.is_excused) for each in defects] == [(ISSUE.id, False)]


@pytest.mark.parametrize("render", [render_page, render_summary])
def test_a_run_leads_with_its_worst_defect_and_tells_what_was_not_found(render):
    report = run("a:1", {MUST: "orphan-object", SHOULD: "lost-write"})
    target = replace(report.target, not_found=(NotFound("tiering", "no object appeared"),))
    text = render(replace(report, target=target)).rpartition("</style>")[2]
    assert text.index("loses data") < text.index("leaks") < text.index("Offsets are preserved")
    assert "no object appeared" in text


def test_a_kind_that_tells_nothing_takes_the_impact_of_its_requirement_or_area():
    found = [impact_of(each, "assertion") for each in ("CMP-01", "CMP-03", "ACME-01")]
    assert found == [Impact.LOSES_DATA, Impact.LEAKS, Impact.GIVES_A_WRONG_ANSWER]


def test_the_table_of_impacts_names_only_what_exists():
    by_kind, by_requirement = impact_tables()
    catalogue = load_whole_catalogue()
    assert set(by_kind) - set(registered_kinds()) == set()
    assert set(by_requirement) <= {*catalogue.requirements, *(a.id for a in catalogue.areas)}
