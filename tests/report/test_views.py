import io
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from rich.console import Console

from report.samples import (
    EXIT_RULES,
    ISSUE,
    MUST,
    OTHER_MUST,
    SHOULD,
    VIOLATION,
    check,
    report,
    report_of,
    result,
)
from tiercheck.outcomes import Violation
from tiercheck.report.model import TargetInfo
from tiercheck.report.verdicts import conclusion
from tiercheck.report.views.junit import render_junit
from tiercheck.report.views.page import render_page
from tiercheck.report.views.terminal import LiveProgress, print_report

ODD = '<i>"&[/b]:cat:\x1b[2J\x00\r\x9b\ud800\uffff'
ODD_AS_TEXT = r'<i>"&[/b]:cat:\x1b[2J\x00\r\x9b\ud800\uffff'


def odd_report():
    parts = {"summary": ODD, "detail": ODD, "witnesses": (ODD,), "evidence": (ODD,), "name": ODD}
    return report_of(
        result(MUST, "fail", violations=(Violation(ODD, ODD, ODD),), repeat=ODD, **parts),
        result(OTHER_MUST, "error", **parts),
        result(SHOULD, "known", known_issues=(ISSUE.id,), **parts),
        target=TargetInfo(ODD, ODD, ODD, ODD),
        known_issues=(replace(ISSUE, symptom=ODD, cause=ODD),),
        stale_known_issues=(ODD,),
    )


def log(**options):
    return Console(file=io.StringIO(), width=80, **{"force_terminal": False} | options)


def printed(run, folder=None):
    console = log()
    print_report(run, console, folder)
    return "\n".join(line.rstrip() for line in console.file.getvalue().split("\n"))


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.links, self.text = [], ""
        self.feed(render_page(run).encode().decode())

    def handle_starttag(self, tag, attrs):
        self.links += [value for name, value in attrs if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def junit(run):
    return ElementTree.fromstring(render_junit(run).encode())


@pytest.mark.parametrize(("verdicts", "rest", "code"), EXIT_RULES.values(), ids=EXIT_RULES)
def test_junit_is_red_exactly_when_the_run_is(verdicts, rest, code):
    root = junit(report(verdicts, **rest))
    failures, errors = len(root.findall(".//failure")), len(root.findall(".//error"))
    assert (1 if failures else 3 if errors else 0) == code
    assert (root[0].get("failures"), root[0].get("errors")) == (str(failures), str(errors))


@pytest.mark.parametrize(
    ("verdict", "tag"),
    [
        ("fail", "failure"),
        ("error", "error"),
        ("inconclusive", "error"),
        ("known", "skipped"),
        ("not-run", "skipped"),
        ("unsupported", "skipped"),
        ("not-applicable", "skipped"),
    ],
)
def test_junit_has_a_case_per_requirement_that_names_its_verdict(verdict, tag):
    passed, other = junit(report({MUST: "pass", SHOULD: verdict})).iter("testcase")
    assert (passed.get("name").split()[0], list(passed)) == (MUST, [])
    assert [(e.tag, e.get("message")) for e in other] == [(tag, f"{verdict}: it ended")]


def test_broker_text_stays_text_in_junit():
    failure = junit(odd_report()).find(".//failure")
    assert failure.get("message") == f"fail: {ODD_AS_TEXT}"
    assert f"observed: {ODD_AS_TEXT}" in failure.text


def test_broker_text_stays_text_on_the_page():
    page = Page(odd_report())
    assert '<i>"' not in render_page(odd_report())
    assert f"Observed{ODD_AS_TEXT}" in page.text


def test_broker_text_stays_text_in_the_terminal():
    output = printed(odd_report())
    assert f"observed: {ODD_AS_TEXT}" in output
    assert output.replace("\n", "").isprintable()


def test_a_log_that_is_not_utf8_gets_escapes():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_report(report_of(result(MUST, "error", summary="café")), Console(file=file), None)
    assert rb"caf\xe9" in file.buffer.getvalue()


def test_the_page_opens_with_the_conclusion_and_explains_each_result():
    run = report_of(
        result(MUST, "fail", violations=(VIOLATION,), witnesses=("read was cold",), repeat="again"),
        result(SHOULD, "known", known_issues=(ISSUE.id,)),
        known_issues=(ISSUE,),
    )
    text = Page(run).text
    expected = [conclusion(run), "What it does to users", ISSUE.symptom, "Offsets are preserved"]
    expected += ["Remote fetches are correct", "Expectedoffset 3", "Observedoffset 9"]
    expected += ["read was cold", "Repeatagain", f"Symptom{ISSUE.symptom}", ISSUE.cause]
    places = [text.index(part) for part in expected]
    assert places == sorted(places)


def test_the_page_links_only_into_the_runs_folder():
    evidence = ("evidence/a [1]#.log", "/elsewhere", "../up", "scheme:x")
    links = Page(report_of(result(MUST, "pass", evidence=evidence))).links
    assert [link for link in links if not link.startswith("#")] == [
        "evidence/a%20%5B1%5D%23.log",
        "scheme%3Ax",
        "report.json",
        "junit.xml",
        "summary.md",
    ]


def test_a_result_is_shown_although_its_area_is_not_described():
    run = replace(report({MUST: "pass"}), areas=())
    assert MUST in printed(run)
    assert MUST in Page(run).text


def test_a_failure_is_printed_with_a_command_that_can_be_pasted():
    command = "tiercheck run --target " + "long/" * 30 + "broker.toml --only OFF-01"
    run = report_of(result(MUST, "fail", violations=(VIOLATION,), repeat=command))
    output = printed(run, Path("out"))
    assert f"  expected: offset 3\n  observed: offset 9\n  repeat:   {command}\n" in output
    assert output.endswith(f"{conclusion(run)}\nReport: out/index.html\n")
    assert [line for line in output.splitlines() if len(line) > 80] == [f"  repeat:   {command}"]


def test_one_cause_is_printed_once_with_the_end_of_its_detail():
    detail = "\n".join(f"log line {number}." for number in range(100))
    dead = [result(name, "error", summary="it died", detail=detail) for name in (MUST, OTHER_MUST)]
    output = printed(report_of(*dead))
    assert "error OFF-01, OFF-02\n  it died\n  | (80 earlier lines are in the report)\n" in output
    assert [output.count(part) for part in ("it died", "line 79.", "line 99.")] == [1, 0, 1]


def test_known_and_stale_entries_are_printed():
    known = result(SHOULD, "known", known_issues=(ISSUE.id,))
    assert f"symptom:  {ISSUE.symptom}" in printed(report_of(known, known_issues=(ISSUE,)))
    stale = report({SHOULD: "pass"}, known_issues=(ISSUE,), stale_known_issues=(ISSUE.id,))
    assert "stale known issue max-timestamp\n  test_max_timestamp now passes" in printed(stale)


@pytest.mark.parametrize("allowed", [False, True])
def test_allow_not_run_is_suggested_only_where_it_would_help(allowed):
    output = printed(report({MUST: "pass", OTHER_MUST: "not-run"}, allow_not_run=allowed))
    assert ("--allow-not-run" in output) is not allowed


def test_a_log_gets_a_status_every_two_seconds_and_a_line_per_check():
    console, now = log(), 0.0
    with LiveProgress(console, clock=lambda: now) as progress:
        for tenth in range(50):
            now = tenth / 10
            progress.status(f"[{tenth}]")
        progress.begin(12)
        progress.finished(check("pass", name="test_it[bold]"))
    assert console.file.getvalue().splitlines() == [
        "[0]",
        "[20]",
        "[40]",
        " 1/12 pass           OFF-01     1.0s test_it[bold]",
    ]


def test_a_terminal_gets_a_bar_and_its_cursor_back():
    console = log(force_terminal=True, _environ={"TERM": "xterm"})
    with LiveProgress(console) as progress:
        progress.status("fetching [/b] {jar}")
        progress.begin(2)
        progress.finished(check("pass"))
    output = console.file.getvalue()
    assert "fetching [/b] {jar}" in output
    assert re.search(r"Checking .*1/2", output)
    assert output.rindex("\x1b[?25h") > output.rindex("\x1b[?25l")
