"""`explain --issue`, and the triggers that it rests on."""

import re
import subprocess

import pytest

from tiercheck.catalogue.bug_report import in_kafkas_words
from tiercheck.catalogue.known_issues import covers, known_issues_of
from tiercheck.catalogue.triggers import load_triggers, script_of, scripted_findings, steps_of
from tiercheck.cli.main import main
from tiercheck.infra.provision.kafka import DEFAULT_KAFKA_RELEASE

FINDINGS = [issue for issue in known_issues_of("kafka") if not issue.variant_of]
OUR_WORDS = (
    r"(?i)\b(evict|seal|the gate|the harness|local start|log start(?! offset))"
    r"|\b(?!KIP)[A-Z]+-\d\d\b"
)


def test_every_finding_has_a_trigger():
    assert set(load_triggers()) == {issue.id for issue in FINDINGS}


def test_every_finding_of_the_newest_release_has_steps():
    standing = [each for each in FINDINGS if covers(each.versions, DEFAULT_KAFKA_RELEASE)]
    assert [each.id for each in standing if len(steps_of(each.id)) < 2] == []


def test_every_report_is_whole_and_in_kafkas_words(capsys):
    for issue in FINDINGS:
        assert main(["explain", issue.id, "--issue"]) == 0
        report = capsys.readouterr().out.partition("## Script")[0]
        headings = re.findall(r"(?m)^## (\w+)", report)[:6]
        assert headings == ["Releases", "Settings", "Steps", "Expected", "Observed", "Cause"]
        assert not re.search(OUR_WORDS, report), issue.id


@pytest.mark.parametrize("finding", scripted_findings())
def test_a_script_parses_and_needs_no_tiercheck(finding):
    assert finding in load_triggers()
    assert "tiercheck" not in script_of(finding)
    subprocess.run(["bash", "-n"], input=script_of(finding), text=True, check=True)


def test_our_words_are_replaced_within_the_grammar():
    told = in_kafkas_words("Log start moves. Its log start is below local start.")
    assert told == (
        "The log start offset moves. Its log start offset is below the local log start offset."
    )


def test_a_requirement_is_no_finding(capsys):
    assert main(["explain", "RET-03", "--issue"]) == 2
    assert "failed-deletes-expire-the-whole-remote-log" in capsys.readouterr().err
