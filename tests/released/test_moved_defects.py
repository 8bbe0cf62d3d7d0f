"""Known issues and baselines of the release still fit where a defect has moved to another ID."""

import json

import pytest
from msgspec.structs import replace

from released.frozen import MANUAL
from report.samples import check, report_of
from tiercheck.catalogue.known_issues import known_issues_of, match
from tiercheck.catalogue.moves import load_moves
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.outcomes import Violation
from tiercheck.report.comparison.matrix import compare
from tiercheck.report.verdicts import combine, stale_entries
from tiercheck.targets.target_file.target import target_of_file

REFUSAL = "test_delete_records_is_refused_where_it_cannot_apply"
ON_COMPACTED = "test_delete_records_is_refused_on_a_compacted_topic"
TRIMMED = "test_max_timestamp_is_right_in[max-timestamp-trimmed]"
PLAIN_TRIMMED = "test_a_plain_max_timestamp_is_right_in[max-timestamp-trimmed]"
ACCEPTED = Violation("wrong-error", "", "", {"error": "NONE"})


def violation(kind, **fields):
    return Violation(kind, "", "", fields)


@pytest.fixture
def read_entry(tmp_path):
    def read(requirement, check_name, old):
        fields = ", ".join(f"{name} = {json.dumps(value)}" for name, value in old.fields.items())
        (file := tmp_path / "acme.toml").write_text(
            f"{(MANUAL / 'acme.toml').read_text()}\n[[known_issue]]\nid = 'ours'\nsymptom = 'odd'\n"
            f"requirement = '{requirement}'\ncheck = '{check_name}'\nkind = '{old.kind}'\n"
            f"fields = {{ {fields} }}\n"
        )
        (entry,) = target_of_file(file, load_catalogue()).known_issues()
        return entry

    return read


@pytest.mark.parametrize(
    ("was", "old", "now", "new"),
    [
        ("RET-09", ACCEPTED, "LOG-24", None),
        ("RET-09", ACCEPTED, "LOG-17", None),
        ("OFF-01", violation("changed-offset"), "OFF-11", None),
        ("CMP-03", violation("not-compacted"), "CMP-18", None),
        ("TOMB-02", violation("tombstone-removed-early"), "TOMB-03", None),
        ("CMP-09", violation("lost-producer-state"), "CMP-17", violation("changed-batch")),
        ("FETCH-01", violation("lost-write"), "LOG-02", violation("lost-write", topic="plain")),
        ("CMP-07", violation("unreadable-offset", error="OFFSET_OUT_OF_RANGE"), "OFF-03", None),
        (
            "OFF-04",
            violation("lost-write", by="log start"),
            "OFF-03",
            violation("log-start-moved-by-cleaner", log_start_moved=True),
        ),
    ],
)
def test_an_entry_matches_where_its_violation_went(read_entry, was, old, now, new):
    entry = read_entry(was, "test_old", old)
    assert match([entry], new or old, now, "test_new") is entry
    assert match([entry], old, was, "test_new") is entry
    assert match([entry], new or old, "LOG-22", "test_new") is None
    assert match([entry], replace(new or old, kind="broker-lost"), now, "test_new") is None


def test_an_entry_follows_its_own_check_and_no_other(read_entry):
    entry = read_entry("CMP-13", "test_head", changed := violation("changed-record"))
    assert match([entry], changed, "CMP-02", "test_head") is entry
    assert match([entry], changed, "CMP-02", "test_survivors") is None
    assert match([entry], violation("changed-record", part="key"), "CMP-02", "test_head") is None


def test_an_entry_takes_its_checks_new_name(read_entry):
    entry = read_entry("OFF-10", TRIMMED, violation("wrong-offset-answer", query="max-timestamp"))
    assert (entry.requirement, entry.check) == ("LOG-12", PLAIN_TRIMMED)
    assert "OFF-10" in entry.requirements


@pytest.mark.parametrize(
    ("successor", "stale"),
    [("known", ()), ("not-run", ()), (None, ()), ("pass", ("ours",)), ("unsupported", ("ours",))],
)
def test_an_entry_is_stale_only_once_the_check_that_took_over_passes(read_entry, successor, stale):
    checks = [check("pass", name=REFUSAL, requirement="RET-09")]
    if successor:
        shown = ("ours",) * (successor == "known")
        checks.append(check(successor, name=ON_COMPACTED, requirement="LOG-24", known_issues=shown))
    assert stale_entries([read_entry("RET-09", REFUSAL, ACCEPTED)], checks) == stale


def run_of(*rows, is_released=False):
    """A row has a requirement, a check, and a verdict or a violation."""
    checks = {}
    for requirement, name, outcome in rows:
        verdict, found = (outcome, ()) if isinstance(outcome, str) else ("fail", (outcome,))
        result = check(verdict, name=name, requirement=requirement, violations=found)
        checks.setdefault(requirement, []).append(result)
    report = report_of(*(combine(load_catalogue().find(r), c, "") for r, c in checks.items()))
    areas = tuple(area for area in report.areas if area.id != "LOG" or not is_released)
    return replace(report, areas=areas)


def compared(old_rows, new_rows):
    comparison = compare([("old", run_of(*old_rows, is_released=True)), ("new", run_of(*new_rows))])
    (step,) = comparison.releases
    worse = [change.requirement for change in comparison.regressions]
    better = [change.requirement for change in comparison.improvements]
    return {name: names for name, names in step.lists().items() if names}, worse, better


@pytest.mark.parametrize("at_home", ["pass", "inconclusive"])
def test_a_moved_defect_remains(at_home):
    new = [("RET-09", REFUSAL, at_home), ("LOG-24", ON_COMPACTED, ACCEPTED)]
    assert compared([("RET-09", REFUSAL, ACCEPTED)], new) == ({"Remaining": ("LOG-24",)}, [], [])


def test_a_fixed_defect_is_still_fixed():
    new = [("RET-09", REFUSAL, "pass"), ("LOG-24", ON_COMPACTED, "pass")]
    expected = ({"Fixed": ("RET-09",)}, [], ["RET-09"])
    assert compared([("RET-09", REFUSAL, ACCEPTED)], new) == expected


def test_another_defect_under_the_new_id_is_a_regression():
    other = violation("wrong-error", error="UNKNOWN_SERVER_ERROR")
    new = [("RET-09", REFUSAL, "pass"), ("LOG-24", ON_COMPACTED, other)]
    assert compared([("RET-09", REFUSAL, ACCEPTED)], new)[1] == ["LOG-24"]


def test_a_renamed_check_is_compared_with_its_old_self():
    old = [("OFF-10", TRIMMED, "pass"), ("OFF-10", "test_other", "pass")]
    kept = ("OFF-10", "test_other", "pass")
    assert compared(old, [kept, ("LOG-12", PLAIN_TRIMMED, "pass")]) == ({}, [], [])
    broken = [kept, ("LOG-12", PLAIN_TRIMMED, violation("wrong-offset-answer"))]
    assert compared(old, broken) == ({"New": ("LOG-12",)}, ["LOG-12"], [])


def test_the_moves_name_requirements_that_exist():
    moves = load_moves()
    named = {*moves.without_tiering, *(move.to.requirement for move in moves.move)}
    named.update(*moves.without_tiering.values(), (e.requirement for e in moves.renamed.values()))
    assert named - set(load_catalogue().requirements) == set()


def test_one_entry_of_kafka_covers_a_plain_and_a_tiered_topic_and_can_go_stale():
    found = violation("wrong-offset-answer", query="max-timestamp", answer="below log start")
    plain, tiered = (match(known_issues_of("kafka"), found, name) for name in ("LOG-12", "OFF-10"))
    assert plain == tiered
    assert stale_entries([plain], [check("pass", name=PLAIN_TRIMMED)]) == (plain.id,)
