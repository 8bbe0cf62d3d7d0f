import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

from tiercheck.errors import TargetUnavailable
from tiercheck.history.witnesses import Witness
from tiercheck.kafka.transport import NoReply, Unanswered
from tiercheck.outcomes import Inconclusive, NotApplicable
from tiercheck.scenarios import steps
from tiercheck.scenarios.explorer import Explorer
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.reduce import reduce
from tiercheck.scenarios.search import Search, SearchBudget
from tiercheck.scenarios.strategies import (
    COMPACTED_TOPIC,
    TIERED_TOPIC,
    AllowedSteps,
    Opening,
    draw_scenario,
    scenarios,
)
from tiercheck_reference.targets.sim.simulation import HANDLE, simulated_testbed
from tiercheck_reference.targets.sim.target import open_testbed

TIERCHECK = str(Path(sys.executable).with_name("tiercheck"))
MUTANT = "upload-ignores-open-transactions"
HELD = Opening(TIERED_TOPIC, [steps.Transact(then="leave-open"), steps.Seal(), steps.Evict()])
FETCH, DELETE_RECORDS = 1, 21  # API keys
SHORT = AllowedSteps(min_steps=3, max_steps=6)
UPLOADING = scenarios(HELD, SHORT).filter(lambda each: "remote.copy.lag.ms" not in each.settings)


@pytest.fixture
def mutated_testbed(tmp_path):
    return partial(open_testbed, mutant=MUTANT, patch_ran=str(tmp_path / "ran"))


def test_a_seed_gives_the_same_scenarios_whatever_modules_are_loaded(tmp_path, monkeypatch):
    def drawn():
        found = []
        runner = SimpleNamespace(try_scenario=lambda each: found.append(each) or played)
        Search(runner, SearchBudget(scenarios=60)).run(scenarios(HELD, SHORT), "1")
        return found

    played = ScenarioRunner(simulated_testbed).try_scenario(draw_scenario(Random(1), HELD, SHORT))
    before = drawn()
    literals = [*range(1000, 1400), *(b"%08d" % each for each in range(400))]
    (tmp_path / "many_literals.py").write_text(f"LITERALS = {literals}")
    monkeypatch.syspath_prepend(tmp_path)
    import_module("many_literals")
    assert drawn() == before
    assert len(set(map(repr, before))) > 50


def test_a_seed_repeats_a_search():
    def witnesses(seed):
        search = Search(ScenarioRunner(simulated_testbed), SearchBudget(scenarios=8))
        return search.run(scenarios(HELD, SHORT), seed).witnesses

    assert witnesses("1") == witnesses("1") != witnesses("2")


def test_a_known_violation_is_counted_and_the_search_goes_on(mutated_testbed):
    runner = ScenarioRunner(mutated_testbed, known_issue_of=lambda violation: "listed")
    outcome = Search(runner, SearchBudget(scenarios=5)).run(UPLOADING, "1")
    assert (outcome.scenarios, outcome.known_counts, outcome.failure) == (5, {"listed": 5}, None)


def test_on_a_live_target_the_first_failure_is_kept_even_if_it_never_recurs(mutated_testbed):
    stages = iter([mutated_testbed])
    runner = ScenarioRunner(lambda seed: next(stages, simulated_testbed)(seed))
    budget = SearchBudget(scenarios=5, live_reduction_s=60)
    outcome = Search(runner, budget).run(UPLOADING, "1")
    assert outcome.failure.new[0].requirement == "LSO-02"
    assert len(outcome.failure.scenario.steps) > len(HELD.steps)


def test_a_failure_stands_when_the_target_is_lost_while_it_is_reduced(mutated_testbed):
    def lost(seed):
        raise TargetUnavailable("it died")

    stages = iter([mutated_testbed])
    runner = ScenarioRunner(lambda seed: next(stages, lost)(seed))
    assert Search(runner, SearchBudget(scenarios=5)).run(UPLOADING, "1").failure.new


def test_reduction_keeps_just_the_steps_and_records_that_matter():
    needed = steps.Put(key=7)
    padding = (steps.Read(), steps.Write(), steps.Clean()) * 4
    scenario = steps.Scenario(
        steps=(*padding, steps.Write((steps.Put(), needed)), *padding, steps.Seal())
    )

    def fails(candidate):
        has_record = any(needed in getattr(step, "records", ()) for step in candidate.steps)
        return has_record and steps.Seal() in candidate.steps

    assert reduce(scenario, fails, lambda: True).steps == (steps.Write((needed,)), steps.Seal())


def test_a_search_goes_on_until_it_has_its_witnesses():
    cold = Opening(TIERED_TOPIC, [steps.Write(), steps.Seal(), steps.Evict()])
    for seed in map(str, range(10)):
        search = Search(
            ScenarioRunner(simulated_testbed), SearchBudget(scenarios=1, floor=[Witness.COLD_READ])
        )
        assert search.run(scenarios(cold, SHORT), seed).witnesses[Witness.COLD_READ] >= 2


def explorer_on(testbed, folder, facts, **runner):
    def witness(fact, holds):
        facts.append(fact)
        if not holds:
            raise Inconclusive(fact)

    runner = ScenarioRunner(testbed, **runner)
    return Explorer(HANDLE, runner, witness, "1", folder / "p", is_simulated=False, is_long=True)


def hanging_up_on(api_key):
    """A testbed whose broker closes the connection on each request of one API."""

    @contextmanager
    def testbed(seed):
        with simulated_testbed(seed) as sound:

            def send(node, frame):
                if int.from_bytes(frame[:2]) != api_key:
                    return sound.transport.send(node, frame)
                no_reply = NoReply("it hung up")
                no_reply.how = Unanswered.HANG_UP
                raise no_reply

            yield replace(sound, transport=SimpleNamespace(send=send, close=sound.transport.close))

    return testbed


def test_a_search_steers_round_a_hang_up_and_ends_with_a_verdict_of_its_own(tmp_path):
    explorer = explorer_on(hanging_up_on(DELETE_RECORDS), tmp_path, facts := [])
    explorer.explore(Opening({}, [steps.Write()], favours=[steps.Trim]), Witness.RECORDS_READ)
    (find,) = explorer.finds
    assert (find.requirement, find.violations[0].fields["api"]) == ("LOG-01", "DeleteRecords")
    assert "later ones went without trim, as it leads to a breach of LOG-01" in facts


def test_a_search_that_cannot_get_round_a_breach_names_it(tmp_path):
    explorer = explorer_on(hanging_up_on(FETCH), tmp_path, [])
    with pytest.raises(Inconclusive, match="blocked by a breach of LOG-01"):
        explorer.explore(Opening({}, [steps.Write()]), Witness.RECORDS_READ)


@pytest.mark.parametrize(
    ("mutant", "requirement"),
    [("time-lookup-stops-at-the-batch", "LOG-11"), ("time-lookup-skips-remote-tier", "OFF-09")],
)
def test_a_defect_that_a_plain_topic_has_too_is_not_blamed_on_tiering(
    mutant, requirement, tmp_path
):
    testbed = partial(open_testbed, mutant=mutant, patch_ran=str(tmp_path / "ran"))
    write = steps.Write((steps.Put(age_ms=9), steps.Put()))
    work = (write, steps.Seal(), steps.Evict(), steps.ListOffsets("time", age_ms=5))
    runner = ScenarioRunner(testbed, plain_control=PlainControl())
    played = runner.try_scenario(steps.Scenario(settings=TIERED_TOPIC, steps=work))
    assert [violation.requirement for violation in played.new] == [requirement]


def test_a_breach_within_the_propertys_own_promise_is_no_pass(mutated_testbed, tmp_path):
    explorer = explorer_on(mutated_testbed, tmp_path, [])
    with pytest.raises(Inconclusive, match="blocked by a breach of LSO-02"):
        explorer.explore(replace(HELD, includes=["LSO"]))


@pytest.mark.parametrize(
    ("settings", "work", "witness"),
    [
        (TIERED_TOPIC, [steps.Seal(), steps.Evict()], Witness.COLD_READ),
        (COMPACTED_TOPIC, [steps.Clean()], Witness.REMOVED_RECORD),
        ({}, [steps.Transact(then="abort")], Witness.ABORTED_RECORD_HIDDEN),
    ],
    ids=["tiered", "compacted", "plain"],
)
def test_a_broker_that_claims_no_design_can_pass(settings, work, witness, tmp_path):
    explorer = explorer_on(simulated_testbed, tmp_path, [], design_areas=frozenset())
    explorer.explore(Opening(settings, [steps.Write(), *work], [steps.Transact]), witness)
    assert explorer.finds == []
    with pytest.raises(NotApplicable, match="Kafka's segments and tiers"):
        explorer.explore(HELD, Witness.UPLOAD_BEHIND_TRANSACTION)


def test_histories_without_their_witness_are_no_pass(tmp_path):
    explorer = explorer_on(simulated_testbed, tmp_path, [])
    explorer.is_long = False
    with pytest.raises(Inconclusive, match="enough sightings of uploads"):
        explorer.explore(
            Opening({"cleanup.policy": "compact"}, []), Witness.UPLOAD_BEHIND_TRANSACTION
        )


def test_a_failure_is_saved_and_replays_on_its_mutant_alone(tmp_path):
    # This property does not look for this defect, but every checker judges its histories.
    run = [TIERCHECK, "run", "--target", "sim", "--only", "OFF-01", "--seed", "2", "--out", "run"]
    assert (
        subprocess.run([*run, "--mutant", MUTANT], cwd=tmp_path, capture_output=True).returncode
        == 1
    )
    results = json.loads((tmp_path / "run/report.json").read_text())["results"]
    verdicts = {result["requirement"]: result["verdict"] for result in results}
    assert verdicts == {"LSO-02": "fail", "OFF-01": "pass"}

    _, *replay = shlex.split(next(each["repeat"] for each in results if each["verdict"] == "fail"))
    broken = subprocess.run([TIERCHECK, *replay], cwd=tmp_path, capture_output=True, text=True)
    assert broken.returncode == 1
    assert "LSO-02 upload-above-last-stable-offset" in broken.stdout
    assert len(json.loads((tmp_path / replay[1]).read_text())["steps"]) <= 3
    assert (
        subprocess.run([TIERCHECK, *replay[:2]], cwd=tmp_path, capture_output=True).returncode == 0
    )
