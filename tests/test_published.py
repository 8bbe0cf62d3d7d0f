"""The published pages say what the published runs showed. If not, run `tools/matrix.py publish`.

A report speaks for the commit that made it, so nothing here asks it about a later requirement,
check or known issue.
"""

import re
import subprocess

import pytest

import catalogue_page
import findings_page
from published import (
    REPORTS,
    ROOT,
    TARGETS,
    checks_of,
    compared_files,
    current_commit,
    kafkas_reports,
    lacks_only_blocked_checks,
    report_file,
)
from tiercheck.catalogue.known_issues import known_issues_of
from tiercheck.catalogue.model import Nature
from tiercheck.report.comparison.markdown import render_markdown
from tiercheck.report.comparison.matrix import compare
from tiercheck.report.comparison.moved_defects import with_defects_moved
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict


@pytest.fixture(scope="module")
def reports():
    return kafkas_reports()


def test_the_comparison_is_that_of_the_matrix():
    runs = [(name, read_report(REPORTS / name)) for name in compared_files()]
    assert (REPORTS / "comparison.md").read_text() == render_markdown(compare(runs))


def test_the_catalogue_names_the_releases_of_the_matrix(reports):
    assert catalogue_page.CONFIRMATIONS.read_text() == catalogue_page.confirmations(reports)
    assert catalogue_page.PAGE.read_text() == catalogue_page.page(reports)


def test_the_findings_are_the_known_issues(reports):
    assert findings_page.PAGE.read_text() == findings_page.page(reports)


def test_every_defect_that_is_no_race_was_seen_on_a_release(reports):
    in_force = {issue.id for report in reports.values() for issue in report.known_issues}
    defects = [d for d in findings_page.defects() if d[0].id in in_force and not d[0].racy]
    assert defects
    assert [each[0].id for each in defects if not findings_page.seen_on(reports, each)] == []


def test_the_reference_passes_the_check_of_every_known_issue():
    report = read_report(report_file("reference"))
    failed = {check.check for check in checks_of(report) if check.verdict is not Verdict.PASS}
    issues = known_issues_of("kafka")
    assert {issue.check for issue in issues} & {check.check for check in checks_of(report)}
    assert [issue.id for issue in issues if issue.check in failed] == []
    assert {each.requirement[:3] for each in report.not_selected} <= {"UPG"}  # it needs a flag


def test_every_kafka_ran_each_check_that_no_known_issue_blocks(reports):
    assert [
        release for release, each in reports.items() if not lacks_only_blocked_checks(each)
    ] == []
    assert not lacks_only_blocked_checks(read_report(report_file("kfake")))


def test_every_published_report_names_its_commit():
    files = [report_file(target, profile) for target in TARGETS for profile in ("full", "quick")]
    commits = {read_report(file).harness_commit for file in files if file.exists()}
    assert commits
    assert [each for each in commits if not re.fullmatch(r"[0-9a-f]{7,40}(-dirty)?", each)] == []


def test_changed_code_makes_the_commit_dirty_and_a_new_report_does_not(tmp_path):
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for command in (["init"], [*author, "commit", "--no-gpg-sign", "--allow-empty", "-m", "Begin"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    clean = current_commit(tmp_path)
    for folder, expected in (("reports", clean), ("suites", f"{clean}-dirty")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "new").touch()
        assert current_commit(tmp_path) == expected


def findings_sections():
    """By finding: the heading of its kind, and its text on one line."""
    kinds = re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", findings_page.PAGE.read_text())
    return {
        name: (kind, " ".join(text.split()))
        for kind, body in kinds
        for name, text in re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^### |\Z)", body)
    }


def test_the_readme_leads_with_the_newest_release_by_kind(reports):
    figures = " ".join((ROOT / "README.md").read_text().partition("## Figures")[2].split())
    assert figures.startswith(f"- Kafka {list(reports)[-1]} shows ")
    newest, older = findings_page.headline(reports)
    assert figures.startswith(f"- {newest}")
    assert older in figures


def test_the_figures_of_the_newest_release_are_those_of_its_report(reports):
    issues = {issue.id: issue for issue in known_issues_of("kafka")}
    met = {name for check in checks_of(list(reports.values())[-1]) for name in check.known_issues}
    natures = [issues[name].nature for name in {issues[each].variant_of or each for each in met}]
    rows = re.findall(r"(?m)^\| \[[A-Z].*?\) \| (\d+) \|", findings_page.PAGE.read_text())
    assert list(map(int, rows)) == [natures.count(nature) for nature in Nature]


def test_each_finding_states_its_set_up_and_first_report():
    sections = findings_sections()
    assert len(sections) == len(findings_page.defects())
    for label in ("**Set-up:**", "**Repeats:**", "**First report:**"):
        assert [name for name, (_, text) in sections.items() if label not in text] == []


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("switching-off-races-with-local-retention", ["check.interval.ms=1,", "up to 100 times"]),
        ("undone-log-start-covers-unreadable-offsets", ["checkpoint.interval.ms=3600000"]),
        ("returning-replica-misses-an-abort", ["delete.retention.ms=0", "report:** Redpanda"]),
        ("error-ends-the-copy-task", ["report:** Users of Aiven's plugin"]),
        ("time-lookup-stops-at-trimmed-local-segment", ["1432 of franz-go"]),
        ("time-lookups-hold-request-threads", ["KAFKA-15859", "it halts"]),
        ("failed-upload-is-never-cleaned-up", ["report:** KAFKA-17062"]),
    ],
)
def test_a_finding_names_what_it_rests_on(name, facts):
    _, text = findings_sections()[name]
    assert [fact for fact in facts if fact not in text] == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("topic-cleanup-stops-at-first-failure", "Broken promises"),
        ("remote-delete-delays-other-topics", "Broken promises"),
        ("lost-abort-index-reveals-aborted-records", "Misplaced trust in the plugin"),
    ],
)
def test_a_finding_is_filed_under_its_kind(name, kind):
    assert findings_sections()[name][0] == kind


def test_another_products_run_moves_no_defect_of_an_older_report():
    older = read_report(ROOT / "tests/released/375a067/runs/failed")
    for report in (older, read_report(report_file("kafka:3.9.2"))):
        assert with_defects_moved(report, [read_report(report_file("nisshi"))]) == report
