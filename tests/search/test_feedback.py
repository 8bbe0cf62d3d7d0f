import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from random import Random

import pytest

from tiercheck.history.witnesses import Witness
from tiercheck.scenarios import steps
from tiercheck.scenarios.corpus import growth
from tiercheck.scenarios.corpus.branches import Branches, branches_of
from tiercheck.scenarios.corpus.files import read_folder
from tiercheck.scenarios.corpus.fitting import fits
from tiercheck.scenarios.corpus.mutation import Mutator
from tiercheck.scenarios.corpus.ranking import Entry, cover, ranked
from tiercheck.scenarios.corpus.states import states_of
from tiercheck.scenarios.corpus.supply import CorpusOptions, CorpusSupply, MeasuredBroker
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.search import Search, SearchBudget
from tiercheck.scenarios.strategies import (
    TIERED_TOPIC,
    AllowedSteps,
    Opening,
    draw_scenario,
    scenarios,
)
from tiercheck_reference.targets.sim.target import PACKAGES, open_testbed

RUNNER = ScenarioRunner(open_testbed)
COLD = Opening(TIERED_TOPIC, (steps.Write(), steps.Seal(), steps.Evict()))
SHORT = AllowedSteps(frozenset({steps.Restart, steps.Kill}), min_steps=2, max_steps=4)
SOURCE = """
def sign(number):
    if number < 0:
        return -1
    return 1 if number else 0
"""


def scenario_of(*body, settings=TIERED_TOPIC, seed=0):
    return steps.Scenario(seed=seed, settings=settings, steps=(*COLD.steps, *body))


def supply_of(*, is_simulated=True, grows=True, seed="1", **options):
    corpus = CorpusOptions("cold", lambda: MeasuredBroker(RUNNER, PACKAGES), **options)
    floor = [Witness.COLD_READ]
    return CorpusSupply(corpus, COLD, SHORT, floor, seed, is_simulated=is_simulated, grows=grows)


def search(supply, count, runner=RUNNER):
    try:
        outcome = Search(runner, SearchBudget(count)).run(scenarios(COLD, SHORT), "1", supply)
        return outcome, list(supply.finish())
    finally:
        supply.close()


def test_branches_are_noted_only_while_they_are_probed(tmp_path, monkeypatch):
    (tmp_path / "probed_package").mkdir()
    (tmp_path / "probed_package/__init__.py").touch()
    (tmp_path / "probed_package/signs.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    branches = Branches(["probed_package"])
    sign = sys.modules["probed_package.signs"].sign
    with branches.probed():
        taken = [(sign(number), branches.take()) for number in (-5, 0, 5, 7)]
    assert [value for value, _ in taken] == [-1, 0, 1, 1]
    assert len({each for _, each in taken}) == 3
    assert (sign(5), branches.take()) == (1, frozenset())

    sign.__code__ = (lambda number: "patched").__code__.replace(
        co_filename=sign.__code__.co_filename
    )
    with branches.probed():
        assert sign(5) == "patched"


def test_probes_change_no_history():
    scenario = scenario_of(steps.Transact(then="abort"), steps.Kill((3,)), steps.Read())
    with branches_of(PACKAGES).probed():
        probed = RUNNER.try_scenario(scenario)
    assert probed.history == RUNNER.try_scenario(scenario).history


def test_a_state_tells_circumstances_apart_but_not_keys():
    def states(*body):
        return states_of(RUNNER.try_scenario(scenario_of(*body, steps.Read())).history).keys()

    plain = states(steps.Write((steps.Put(1),)))
    assert states(steps.Write((steps.Put(2),))) == plain
    assert states(steps.Transact(then="leave-open")) - plain


def test_mutations_keep_the_opening_stay_allowed_and_can_be_saved(tmp_path):
    random, parent = Random(1), scenario_of(steps.Fetch(), steps.Write())
    mutator, donors = Mutator(random, COLD, SHORT), [draw_scenario(random, COLD, SHORT)]
    donors.append(scenario_of(steps.Restart(), settings={**TIERED_TOPIC, "retention.ms": "77"}))
    children = list(filter(None, (mutator.mutate(parent, 4, donors) for _ in range(60))))
    for child in children:
        assert child != parent
        assert child.steps[:3] == COLD.steps
        assert fits(child, COLD, SHORT)
        (file := tmp_path / "child.json").write_text(format_scenario(child))
        assert read_scenario(file) == child
    kinds = Counter(type(step) for child in children for step in child.steps[3:])
    assert len(kinds) > 6
    assert not kinds[steps.Restart]
    assert any(child.settings == donors[1].settings for child in children)


def test_a_seed_repeats_a_search_and_what_it_keeps(tmp_path):
    def kept(folder):
        (tmp_path / folder).mkdir()
        _, facts = search(supply_of(keep_in=tmp_path / folder), 6)
        return facts, [file.name for file in read_folder(tmp_path / folder)]

    facts, names = kept("first")
    assert (facts, names) == kept("second")
    assert len(names) > 2


def test_mutations_reach_what_the_draws_do_not(monkeypatch):
    monkeypatch.setattr(growth, "draw_scenario", lambda *_: scenario_of(steps.Read()))
    monkeypatch.setattr(growth, "_FIRST_DRAWS", 1)
    (_, (none, few)), (_, (some, many)) = (search(supply_of(), count) for count in (1, 8))
    assert (none.split()[-1], int(some.split()[-1]) > 1) == ("0", True)
    assert int(many.split()[2]) > int(few.split()[2])


def test_a_supplied_failure_is_shrunk(tmp_path):
    def testbed(seed):
        mutant = "upload-ignores-open-transactions"
        return open_testbed(seed, mutant=mutant, patch_ran=str(tmp_path / "ran"))

    held = scenario_of(steps.Transact(then="leave-open"), steps.Seal(), steps.Evict())
    supply = supply_of(grows=False, own={Path("mine.json"): held})
    outcome, _ = search(supply, 1, ScenarioRunner(testbed))
    assert len(outcome.failures["LSO-02"].scenario.steps) <= 3


def test_a_scenario_whose_topic_is_refused_is_not_passed_over():
    refused = scenario_of(settings={**TIERED_TOPIC, "retention.bytes": "0"})
    outcome, _ = search(supply_of(grows=False, own={Path("mine.json"): refused}), 1)
    assert outcome.abandoned.scenario == refused


def test_a_live_target_gets_the_best_playable_scenario_first_and_then_new_ones():
    rich = scenario_of(steps.Transact(then="abort"), steps.Fetch(), steps.ListOffsets("time"))
    own = {
        Path("poor.json"): scenario_of(),
        Path("rich.json"): rich,
        Path("restarts.json"): scenario_of(steps.Restart()),
        Path("restarts-at-once.json"): steps.Scenario(
            settings=TIERED_TOPIC, steps=(steps.Restart(),)
        ),
        Path("plain.json"): scenario_of(settings={}),
        Path("another.0123456789ab.scenario.json"): scenario_of(seed=1),
    }
    supply = supply_of(is_simulated=False, own=own)
    try:
        *first, grown = islice(iter(supply.propose, None), 3)
    finally:
        supply.close()
    assert first == [rich, scenario_of()]
    assert grown not in own.values()
    assert "scenarios of yours that it can play: 2 of 4" in supply.finish()


def entry(number, reached, seconds=1.0, witnesses=()):
    return Entry(scenario_of(seed=number), reached, seconds, frozenset(witnesses))


def numbers(entries):
    return [each.scenario.seed for each in entries]


def test_the_ranking_goes_by_what_is_added_per_second():
    entries = [entry(0, 0b111), entry(1, 0b1111), entry(2, 0b11 << 4), entry(3, 0xFF << 8, 60)]
    assert numbers(ranked(entries))[:2] == [1, 2]
    assert numbers(cover(entries, 9)) == [1, 2, 3]
    assert len({numbers(ranked(entries, Random(seed)))[0] for seed in range(20)}) > 1


@pytest.mark.parametrize("seed", range(3))
def test_the_first_two_scenarios_show_the_witness(seed):
    proving = [entry(n, 1, witnesses=[Witness.COLD_READ]) for n in (0, 1)]
    order = ranked([entry(2, 0xFFFF), *proving], Random(seed), [Witness.COLD_READ])
    assert numbers(order)[2] == 2
