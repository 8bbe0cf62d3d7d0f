"""Scenarios over several partitions and the edges of each field: drawn, played, told and shrunk."""

from pathlib import Path
from random import Random
from typing import get_args

import pytest
from msgspec.structs import replace

from tiercheck.scenarios import steps
from tiercheck.scenarios.allowance import allowed_steps_for
from tiercheck.scenarios.file import format_scenario, read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.playing.partitions.records import RecordMaker
from tiercheck.scenarios.reduce import reduce
from tiercheck.scenarios.steps import Put, Scenario, TopicSetup
from tiercheck.scenarios.story import tell
from tiercheck.scenarios.strategies import (
    TIERED_TOPIC,
    AllowedSteps,
    Opening,
    admits,
    draw_scenario,
)
from tiercheck.wire.batches import build_batch
from tiercheck_reference.targets.sim.simulation import HANDLE, simulated_testbed

EVERY_WIDE_STEP = Path(__file__).with_name("every-wide-step.json")
OPENING = Opening(TIERED_TOPIC, [steps.Write()])


def drawn(allowed_steps, count, opening=OPENING):
    return [draw_scenario(Random(seed), opening, allowed_steps) for seed in range(count)]


def test_the_wide_steps_play_and_are_told(tmp_path):
    scenario = read_scenario(EVERY_WIDE_STEP)
    played = ScenarioRunner(simulated_testbed).try_scenario(scenario)
    assert (played.new, played.abandoned) == ([], None)
    story = tell(played)
    assert "[topic 0, partition 1] resend (2 before the last) -> offset 0" in story
    assert "max.message.bytes +0 bytes -> at 7" in story
    assert "max.message.bytes +1 bytes -> MESSAGE_TOO_LARGE" in story
    assert "resume -> offset 8; no offset" in story
    (tmp_path / "saved.json").write_text(format_scenario(scenario))
    assert read_scenario(tmp_path / "saved.json") == scenario


def test_every_kind_of_step_is_drawn():
    on_nodes = Opening({"cleanup.policy": "compact"}, [], nodes=3)
    scenarios = drawn(AllowedSteps(), 120) + drawn(AllowedSteps(), 60, on_nodes)
    assert {type(step) for each in scenarios for step in each.steps} == set(get_args(steps.Step))


def test_a_cluster_that_we_did_not_start_gets_nothing_that_could_harm_it():
    foreign = replace(HANDLE, is_foreign=True)
    run = {"is_simulated": False, "is_long": True, "follows_kafka": True}
    allowed_steps = allowed_steps_for(foreign, OPENING, **run)
    for scenario in drawn(allowed_steps, 40):
        assert admits(scenario, OPENING, allowed_steps)
        assert (scenario.partition_count, scenario.segment_bytes) == (1, None)
        assert not any(isinstance(e, steps.BrokerStep | steps.GroupStep) for e in scenario.steps)


@pytest.mark.parametrize("size_bytes", [127, 140, 4096, 8256, 8270, 1_000_000])
def test_a_batch_of_an_exact_size_can_be_made(size_bytes):
    assert len(build_batch(RecordMaker("", 0).batch_of_size(0, size_bytes)).data) == size_bytes


def test_reduction_drops_topics_and_makes_fields_plain():
    culprit = steps.Write((Put(3, headers=200, key_bytes=300),), "lz4", times=6, topic=1)
    scenario = Scenario(
        partitions=4,
        other_topics=(TopicSetup(TIERED_TOPIC, 3),),
        segment_bytes=8192,
        steps=(steps.Write(), culprit, steps.Seal(topic=1)),
    )

    def fails(candidate):
        topics = candidate.topics
        tiered = (s for s in candidate.steps if topics[s.topic % len(topics)].settings)
        return any(put.headers > 63 for step in tiered for put in steps.puts_of(step))

    smallest = Scenario(settings=TIERED_TOPIC, steps=(steps.Write((Put(headers=100),)),))
    assert reduce(scenario, fails, lambda: True) == smallest
