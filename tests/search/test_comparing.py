from dataclasses import replace
from functools import partial

import pytest
from msgspec import structs

from tiercheck.cli.main import main
from tiercheck.history import events
from tiercheck.scenarios import steps
from tiercheck.scenarios.comparing.differences import compare_replies
from tiercheck.scenarios.corpus.files import read_folder
from tiercheck.scenarios.file import format_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.strategies import TIERED_TOPIC
from tiercheck_reference.targets.sim.target import open_testbed

RUNNER = ScenarioRunner(open_testbed)
PAST_THE_END = steps.Position(steps.Anchor.LOG_END, delta=5)
LOOKUP = steps.Scenario(
    settings=TIERED_TOPIC,
    steps=(
        *(steps.Write(), steps.Seal(), steps.Evict()),
        *(steps.ListOffsets("time"), steps.Trim(PAST_THE_END), steps.Fetch(PAST_THE_END)),
    ),
)


@pytest.fixture(scope="module")
def sound():
    return RUNNER.try_scenario(LOOKUP)


def edited(played, kind, step, **fields):
    changed = [
        structs.replace(each, **fields) if isinstance(each, kind) and each.step == step else each
        for each in played.history.events
    ]
    return replace(played, history=events.History(changed))


def test_the_timing_of_background_work_is_no_difference():
    settings = {**TIERED_TOPIC, "retention.bytes": "10000"}
    work = (steps.Write(), steps.Seal(), steps.Read(), steps.ListOffsets()) * 4
    first, *others = (
        RUNNER.try_scenario(steps.Scenario(seed=seed, settings=settings, steps=work))
        for seed in range(4)
    )
    assert any(first.history.events[-9:] != other.history.events[-9:] for other in others)
    for other in others:
        comparison = compare_replies(first, other)
        assert comparison.differences == []
        assert comparison.compared > 30


@pytest.mark.parametrize(
    ("kind", "step", "fields", "question"),
    [
        (events.Trimmed, 5, {"error": 42}, "the answer to DeleteRecords"),
        (events.Fetched, 6, {"error": 42}, "the error of a read_uncommitted fetch"),
        (events.LookedUp, 4, {"timestamp_ms": -1}, "the answer to lookup 1"),
        (events.Fetched, 0, {"records": []}, "the record at offset 0"),
        (events.Bounds, 0, {"pending_upload": 99}, "the pending upload offset"),
    ],
)
def test_a_reply_that_no_checker_has_judged_is_unexplained(sound, kind, step, fields, question):
    first, *_ = compare_replies(sound, edited(sound, kind, step, **fields)).unexplained
    assert (first.step, first.question[: len(question)]) == (step, question)


def test_a_wrong_lookup_is_explained_by_its_requirement_and_explains_nothing_else(sound, tmp_path):
    mutant = {"mutant": "time-lookup-skips-remote-tier", "patch_ran": str(tmp_path / "ran")}
    broken = ScenarioRunner(partial(open_testbed, **mutant)).try_scenario(LOOKUP)
    found = compare_replies(sound, edited(broken, events.Fetched, 6, error=42)).differences
    assert [(each.step, each.explained_by) for each in found] == [(4, "OFF-09"), (6, None)]


def test_a_write_without_an_answer_ends_the_comparison(sound):
    doubtful = edited(sound, events.Wrote, 2, outcome=events.RequestOutcome.UNKNOWN)
    comparison = compare_replies(sound, doubtful)
    assert (comparison.parted_at, comparison.differences) == (2, [])


def test_another_design_is_compared_by_its_records(sound):
    other = replace(RUNNER, design_areas=frozenset()).try_scenario(LOOKUP)
    assert compare_replies(sound, other).differences == []
    assert compare_replies(sound, edited(other, events.Fetched, 0, records=[])).unexplained


def test_replay_compares_two_targets_and_keeps_what_failed(tmp_path, capsys):
    (tmp_path / "lookup.json").write_text(format_scenario(LOOKUP))
    words = ["replay", str(tmp_path / "lookup.json"), "--target", "sim", "--against", "sim"]
    assert main(words) == 0
    assert "Differences that no requirement explains: 0" in capsys.readouterr().out

    mutant = ["--mutant", "time-lookup-skips-remote-tier"]
    assert main([*words, *mutant, "--keep-failures", str(tmp_path / "kept")]) == 1
    assert "<> the answer to lookup 1 (explained by OFF-09)" in capsys.readouterr().out
    assert list(read_folder(tmp_path / "kept").values()) == [LOOKUP]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "name a scenario"),
        ("--against kafak", "kafka"),
        ("a.stress.json --against sim", "is replayed alone"),
        ("a.json --three-nodes", "a file says its own nodes"),
    ],
)
def test_replay_refuses_a_bad_request_before_it_starts_a_target(words, cause, capsys):
    assert main(["replay", *words.split()]) == 2
    assert cause in capsys.readouterr().err
