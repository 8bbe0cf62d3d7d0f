"""The measure of Kafka's branch coverage, and the options that bring its agent into Kafka."""

import json
import re

import pytest

import kafka_coverage
from jacoco import Line, lines_of_report
from tiercheck.errors import UsageError
from tiercheck.targets.kafka.user_options import OPTIONS_VARIABLE, user_jvm_options

# `clean` has a branch before an anonymous class and a lambda, and one after them.
REPORT = """<report name="r"><package name="p">
<class name="p/Cleaner" sourcefilename="Cleaner.java">
  <method name="clean" line="10"><counter type="BRANCH" missed="1" covered="3"/></method>
  <method name="lambda$other$0" line="16"><counter type="BRANCH" missed="2" covered="0"/></method>
  <method name="plain" line="17"><counter type="LINE" missed="1" covered="0"/></method>
</class>
<class name="p/Cleaner$Filter$1" sourcefilename="Cleaner.java">
  <method name="keeps" line="13"><counter type="BRANCH" missed="0" covered="2"/></method>
</class>
<sourcefile name="Cleaner.java">
  <line nr="11" mb="0" cb="2"/><line nr="12" mb="0" cb="0"/><line nr="14" mb="0" cb="2"/>
  <line nr="16" mb="2" cb="0"/><line nr="20" mb="1" cb="1"/>
</sourcefile></package></report>"""


def test_each_line_goes_to_the_method_that_holds_it():
    assert lines_of_report(REPORT) == [
        Line("Cleaner", "clean", 11, branches=2, missed=0),
        Line("Cleaner", "Filter.keeps", 14, branches=2, missed=0),
        Line("Cleaner", "other", 16, branches=2, missed=2),
        Line("Cleaner", "clean", 20, branches=2, missed=1),
    ]


def test_unreachable_branches_stay_in_the_denominator():
    totals = kafka_coverage.totals_by_class(lines_of_report(REPORT), {("Cleaner", 16): ["dead"]})
    assert totals["All"] == totals["Cleaner"] == {"branches": 8, "reached": 5, "unreachable": 1}


def test_a_branch_that_was_reached_cannot_be_called_unreachable():
    listed = {("Cleaner", 11): ["dead"], ("Cleaner", 16): ["dead"] * 2, ("Cleaner", 99): ["dead"]}
    wrong = kafka_coverage.contradictions(lines_of_report(REPORT), listed)
    assert wrong == [("Cleaner", 11), ("Cleaner", 99)]


def test_the_figures_are_those_of_the_results_file():
    whole = json.loads(kafka_coverage.RESULTS.read_text())["classes"]["All"]
    assert whole["branches"] == 1549
    assert whole["unreachable"] == sum(map(len, kafka_coverage.load_unreachable().values()))
    page = (kafka_coverage.ROOT / "docs" / "figures.md").read_text()
    row = re.search(r"(?m)^\| All \| ([\d,]+) \| ([\d,]+) \| \S+ \| (\d+) \|", page)
    assert [int(each.replace(",", "")) for each in row.groups()] == list(whole.values())


def test_options_are_split_as_a_shell_splits_them(monkeypatch):
    monkeypatch.delenv(OPTIONS_VARIABLE, raising=False)
    assert user_jvm_options() == []
    monkeypatch.setenv(OPTIONS_VARIABLE, " -Xmx2g\n'-javaagent:/my agents/a.jar=x=A$*' ")
    assert user_jvm_options() == ["-Xmx2g", "-javaagent:/my agents/a.jar=x=A$*"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("-Dname='open", "cannot be split"), ("-Dpassword=very secret", "word 2 of")],
)
def test_what_is_no_option_is_refused_and_not_shown(monkeypatch, text, message):
    monkeypatch.setenv(OPTIONS_VARIABLE, text)
    with pytest.raises(UsageError, match=message) as refusal:
        user_jvm_options()
    assert "secret" not in str(refusal.value)
