import os
from random import Random

import pytest

from corpus import QUICK_SCENARIOS, all_properties
from runner.support import Project
from tiercheck.cli.main import main
from tiercheck.errors import UsageError
from tiercheck.runner.planning.marks import MARKERS
from tiercheck.scenarios import steps
from tiercheck.scenarios.corpus import files
from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.corpus.shipped import read_shipped, shipped_in_order, shipped_names
from tiercheck.scenarios.file import format_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck_reference.targets.sim.target import open_testbed

SCENARIO = steps.Scenario(steps=(steps.Write(), steps.Read()))
ADVICE = "run `make corpus`"


@pytest.fixture(scope="module")
def properties(pytestconfig):
    for name, meaning in MARKERS.items():  # the suites use them as they are imported
        pytestconfig.addinivalue_line("markers", f"{name}: {meaning}")
    return all_properties()


def test_each_property_has_a_shipped_corpus(properties):
    assert shipped_names() == sorted(properties), "run `make record`"


@pytest.mark.parametrize("name", shipped_names())
def test_the_shipped_corpus_suits_each_kind_of_run(properties, name):
    each = properties[name]
    for *use, _ in each.uses():
        allowed_steps = each.allowed_steps(*use)
        playable = [e for e in read_shipped(name) if fits(e.scenario, each.opening, allowed_steps)]
        assert len(playable) >= QUICK_SCENARIOS - 1, ADVICE


def test_a_run_plays_the_most_demanding_first_and_its_seed_varies_them():
    name = shipped_names()[0]
    level_of = {format_scenario(entry.scenario): entry.level for entry in read_shipped(name)}
    orders = {tuple(map(format_scenario, shipped_in_order(name, Random(n)))) for n in range(3)}
    assert len(orders) == 3
    for order in orders:
        assert [level_of[each] for each in order] == sorted(level_of.values(), reverse=True)


@pytest.mark.parametrize("most", [1, pytest.param(None, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", shipped_names())
def test_shipped_scenarios_pass_on_sim_and_reach_their_witnesses(properties, name, most):
    for entry in read_shipped(name)[:most]:
        played = ScenarioRunner(open_testbed).try_scenario(entry.scenario)
        assert (played.new, played.abandoned) == ([], None)
        assert set(properties[name].floor) <= set(+played.witnesses), ADVICE


def test_a_folder_is_read_as_people_save_it(tmp_path):
    (tmp_path / "old ones").mkdir()
    text = format_scenario(SCENARIO).replace("\n", "\r\n")
    (tmp_path / "old ones/Mine.JSON").write_bytes(text.encode("utf-8-sig"))
    for other in ("README.md", "._Mine.json", "p.failure.history.json", "p.stress.json"):
        (tmp_path / other).write_text("not a scenario")
    assert files.read_folder(tmp_path) == {tmp_path / "old ones/Mine.JSON": SCENARIO}


def test_keeping_adds_a_file_once_and_changes_none(tmp_path):
    assert files.keep(tmp_path, "promise", [SCENARIO, SCENARIO]) == 1
    (file,) = tmp_path.iterdir()
    assert (files.property_of(file), files.read_folder(tmp_path)) == ("promise", {file: SCENARIO})
    file.write_text("edited")
    assert (files.keep(tmp_path, "promise", [SCENARIO]), file.read_text()) == (0, "edited")


@pytest.mark.parametrize(("limit", "unit"), [("MAX_FILES", "files"), ("MAX_FOLDER_BYTES", "bytes")])
def test_a_folder_past_a_limit_is_refused_unread(limit, unit, tmp_path, monkeypatch):
    monkeypatch.setattr(files, limit, 2)
    for name in "abc":
        (tmp_path / f"{name}.json").write_text("{")
    with pytest.raises(UsageError, match=f"over the limit of 2 {unit}"):
        files.read_folder(tmp_path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--corpus missing", "cannot read the folder missing: No such file"),
        ("--corpus empty", "empty holds no scenario"),
        ("--corpus damaged", "a.json is damaged"),
        ("--corpus damaged/a.json", "Not a directory"),
        ("--corpus piped", "a.json is not a regular file"),
        ("--keep-corpus new", "needs --target sim"),
        ("--target sim --keep-corpus damaged/a.json", "it is not a folder"),
        ("--profile stress --corpus empty", "--profile stress does not run"),
    ],
)
def test_a_bad_corpus_ends_the_run_before_it_begins(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in ("empty", "damaged", "piped"):
        (tmp_path / folder).mkdir()
    (tmp_path / "damaged/a.json").write_text("{")
    os.mkfifo(tmp_path / "piped/a.json")
    assert main(["run", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.soak
def test_a_corpus_that_sim_keeps_is_played_by_a_live_target(tmp_path):
    with Project(tmp_path) as project:
        for words in (
            "--target sim --duration 5s --corpus mine --keep-corpus mine",
            "--target reference --corpus mine --no-shipped-corpus",
        ):
            command = project.tiercheck_run("--only", "LOG-18", *words.split())
            assert command.finish() == 0, command.output
        assert "scenarios that came from a corpus: 3" in repr(project.report())
