"""Kafka's known issues on releases that were tried and on those that were not, and `explain`."""

import pytest

from tiercheck.catalogue.known_issues import (
    applicable,
    covers,
    is_right_on,
    known_issues_of,
    was_tried_on,
)
from tiercheck.cli.main import main

ISSUES = {issue.id: issue for issue in known_issues_of("kafka")}
LINES = ("3.6", "3.7", "3.8", "3.9", "4.0", "4.1", "4.3", "4.5")
RELEASES = [f"{line}.{patch}" for line in LINES for patch in range(3)]
DOUBLE_COUNT = "restarted-leader-counts-uploaded-bytes-twice"


@pytest.mark.parametrize("release", ["3.9.0", "3.9.1", "4.1.0", "4.4.1", "5.0.0"])
def test_an_unfixed_data_loss_is_expected_of_every_release_with_the_feature(release):
    in_force = applicable(ISSUES.values(), version=release, plugin="")
    assert ISSUES["deleted-uploads-still-count"] in in_force


def test_an_entry_can_go_stale_only_where_it_was_seen():
    assert [was_tried_on(ISSUES[DOUBLE_COUNT], each) for each in ("4.3.1", "4.3.0")] == [
        True,
        False,
    ]


def test_no_release_is_both_expected_to_have_a_defect_and_free_of_it():
    both = [
        (name, release)
        for name, issue in ISSUES.items()
        for release in RELEASES
        if covers(issue.versions, release) and is_right_on(issue, release)
    ]
    assert both == []


def test_a_range_ends_only_where_the_next_release_is_known_to_be_right():
    ended = [issue for issue in ISSUES.values() if not covers(issue.versions, "99.0.0")]
    assert ended
    assert [issue.id for issue in ended if not is_right_on(issue, "99.0.0")] == []


def test_each_entry_states_its_impact():
    assert [name for name, issue in ISSUES.items() if issue.impact is None] == []


@pytest.mark.parametrize(
    "words",
    [
        ["KAFKA-20732"],
        ["kafka", "20732"],
        ["https://issues.apache.org/jira/browse/KAFKA-20732"],
        [DOUBLE_COUNT.upper()],
        [f"{DOUBLE_COUNT}-in-a-history"],
    ],
)
def test_explain_takes_a_ticket_or_a_finding(capsys, words):
    assert main(["explain", *words]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert output.startswith(
        f"Finding on kafka: {DOUBLE_COUNT} impact: it loses data breaks: RET-03"
    )


def test_a_ticket_leads_to_each_of_its_findings(capsys):
    assert main(["explain", "KAFKA-17062"]) == 0
    assert capsys.readouterr().out.count("Finding on kafka: ") == 2


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ("KAFKA-20723", "KAFKA-20732"),
        ("restarted-leadr-counts-bytes-twice", DOUBLE_COUNT),
        ("uploaded bytes", DOUBLE_COUNT),
        ("LSO-99", "LSO-09"),
        ("", "tiercheck list"),
    ],
)
def test_explain_suggests_near_matches(capsys, typed, suggested):
    assert main(["explain", typed]) == 2
    assert suggested in capsys.readouterr().err
