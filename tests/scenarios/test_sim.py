import os
import subprocess
import sys
from pathlib import Path
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from tiercheck.history.events import BrokerAltered, RequestOutcome, Stopped, Wrote
from tiercheck.scenarios import steps
from tiercheck.scenarios.file import read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.playing.player import play
from tiercheck.scenarios.search import Search, SearchBudget
from tiercheck.scenarios.story import tell
from tiercheck.scenarios.strategies import (
    COMPACTED_TOPIC,
    TIERED_TOPIC,
    AllowedSteps,
    Opening,
    scenarios,
)
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.targets.sim.disk import Folder, SimulatedDisk
from tiercheck_reference.targets.sim.simulation import simulated_testbed
from tiercheck_reference.targets.sim.store import MemoryStore

EVERY_STEP = Path(__file__).with_name("every-step.format-2.json")
PRINT_HISTORY = """
import sys, pathlib, msgspec
from tiercheck.scenarios.file import read_scenario
from tiercheck.scenarios.playing.player import play
from tiercheck_reference.targets.sim.simulation import simulated_testbed
played = play(read_scenario(pathlib.Path(sys.argv[1])), simulated_testbed)
sys.stdout.buffer.write(msgspec.json.encode(played.history))
"""
RUNNER = ScenarioRunner(simulated_testbed)
FLUSHED = {"flush.messages": "1"}


def history_bytes(scenario):
    return msgspec.json.encode(play(scenario, simulated_testbed).history)


def test_one_seed_gives_one_history_in_any_process():
    here = history_bytes(read_scenario(EVERY_STEP))
    for hash_seed in ("1", "2"):
        command = [sys.executable, "-c", PRINT_HISTORY, EVERY_STEP]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        assert subprocess.check_output(command, env=environment) == here


def test_another_seed_gives_another_timing():
    scenario = read_scenario(EVERY_STEP)
    assert history_bytes(replace(scenario, seed=8)) != history_bytes(scenario)


def test_a_trimmed_record_within_the_copy_lag_holds_no_later_upload_back():
    settings = {"remote.storage.enable": "true", "remote.copy.lag.ms": "1200000"}
    settings |= {"local.retention.bytes": "-2", "local.retention.ms": "-2"}
    work = (steps.Seal(), steps.Trim(None), steps.Write((steps.Put(0, age_ms=2**31),)))
    played = RUNNER.try_scenario(steps.Scenario(seed=4649, settings=settings, steps=work))
    assert (played.new, played.abandoned) == ([], None)
    assert "tiered to 1" in tell(played)


@pytest.mark.parametrize("step", [steps.AwaitSettings(), steps.Seal()], ids=repr)
def test_a_default_that_clashes_with_the_topics_settings_ends_no_scenario(step):
    settings = {"remote.storage.enable": "true", "remote.copy.lag.ms": "3600000"}
    settings |= {"local.retention.bytes": "-2", "local.retention.ms": "-2"}
    inherit = steps.Reconfigure({"retention.ms": "default", "max.message.bytes": "1000"})
    work = (inherit, steps.ReconfigureBroker({"log.retention.ms": "1"}), step)
    played = RUNNER.try_scenario(steps.Scenario(settings=settings, steps=work))
    assert (played.new, played.abandoned) == ([], None)
    changes = [e for e in played.history.events if isinstance(e, BrokerAltered)]
    assert [(e.step, e.settings["log.retention.ms"]) for e in changes] == [(2, "1"), (3, None)]


@pytest.mark.parametrize(
    ("record", "before", "after"),
    [
        (steps.Put(None), {}, {"cleanup.policy": "compact,delete"}),
        (
            steps.Put(age_ms=-(2**31)),
            {"message.timestamp.type": "logappendtime"},
            {"message.timestamp.type": "createtime"},
        ),
    ],
    ids=["no key", "dated ahead"],
)
def test_a_repeated_batch_may_be_refused_under_newer_settings(record, before, after):
    work = (steps.Write((record,), idempotent=True), steps.Reconfigure(after), steps.Resend())
    played = RUNNER.try_scenario(steps.Scenario(settings=before, steps=work))
    assert (played.new, played.abandoned) == ([], None)
    assert played.history.events[1].outcome is RequestOutcome.OK


def test_a_backlog_of_hundreds_of_segments_is_given_its_time():
    work = (steps.Write(times=1030), steps.Recreate(), steps.Write())
    settings = TIERED_TOPIC | {"segment.index.bytes": "24", "index.interval.bytes": "1"}
    played = RUNNER.try_scenario(steps.Scenario(seed=34731, settings=settings, steps=work))
    assert (played.new, played.abandoned) == ([], None)


def test_a_broker_that_loses_power_while_the_store_is_watched_is_started_again():
    scenario = read_scenario(EVERY_STEP.with_name("power-loss-during-expiry.json"))
    played = RUNNER.try_scenario(scenario)
    assert (played.new, played.abandoned) == ([], None)
    assert "expire -> up again after the power-loss" in tell(played)


@pytest.mark.parametrize("stop", [steps.Kill, steps.PowerLoss])
@pytest.mark.parametrize("settings", [TIERED_TOPIC, COMPACTED_TOPIC], ids=["tiered", "compacted"])
def test_a_crash_after_any_operation_loses_nothing(stop, settings):
    work = (steps.Write(), steps.Transact(), steps.Seal(), steps.Clean(), steps.Evict())
    unanswered = 0
    for operations in range(0, 90, 2):
        scenario = steps.Scenario(
            seed=operations, settings=settings | FLUSHED, steps=(stop((operations,)), *work)
        )
        played = RUNNER.try_scenario(scenario)
        assert (played.new, played.abandoned) == ([], None), operations
        events = played.history.events
        assert sum(isinstance(event, Stopped) for event in events) == 1
        unanswered += any(
            isinstance(e, Wrote) and e.outcome is RequestOutcome.UNKNOWN for e in events
        )
    assert unanswered  # some crashes fell inside a request


@pytest.fixture
def broken_recovery(monkeypatch):
    def refuse(*arguments):
        raise ValueError("a torn segment")

    monkeypatch.setattr(loader, "_load_sealed", refuse)


@pytest.mark.usefixtures("broken_recovery")
@pytest.mark.parametrize(
    ("settings", "stop", "requirement"),
    [
        ({"remote.storage.enable": "true"}, steps.Kill(), "CHAOS-05"),
        (COMPACTED_TOPIC, steps.Kill((3,)), "CHAOS-06"),
        (COMPACTED_TOPIC, steps.Restart(), "LOG-23"),
        (FLUSHED, steps.PowerLoss(), "LOG-23"),
    ],
)
def test_a_broker_that_cannot_recover_breaks_a_promise(settings, stop, requirement):
    scenario = steps.Scenario(settings=settings, steps=(steps.Write(), steps.Seal(), stop))
    (violation,) = RUNNER.try_scenario(scenario).new
    assert (violation.requirement, violation.kind) == (requirement, "failed-recovery")
    assert "a torn segment" in violation.observed


@pytest.mark.usefixtures("broken_recovery")
def test_a_failed_recovery_is_shrunk():
    opening = Opening(COMPACTED_TOPIC, [steps.Write(), steps.Seal(), steps.Read(), steps.Kill()])
    outcome = Search(RUNNER, SearchBudget(scenarios=5)).run(scenarios(opening, AllowedSteps()), "1")
    assert outcome.abandoned is None
    assert len(outcome.failure.scenario.steps) <= 3
    assert "!! CHAOS-06 failed-recovery" in tell(outcome.failure)


def test_only_a_loss_of_power_shows_that_a_broker_does_not_sync(monkeypatch):
    monkeypatch.setattr(Log, "flush", lambda log: None)

    def losses(stop):
        scenarios = (
            steps.Scenario(seed=seed, settings=FLUSHED, steps=(steps.Write(), stop()))
            for seed in range(5)
        )
        return sum(bool(RUNNER.try_scenario(scenario).new) for scenario in scenarios)

    assert losses(steps.Kill) == 0
    assert losses(steps.PowerLoss) > 0


def test_a_loss_of_power_keeps_what_was_synced_and_may_drop_the_rest():
    outcomes = set()
    for seed in range(40):
        medium = Folder()
        disk = SimulatedDisk(medium, lambda: None, lambda: None)
        disk.write("log", b"synced")
        disk.sync("log")
        disk.sync_folder("")
        disk.append("log", b"!")
        disk.rename("log", "renamed")
        medium.lose_power(Random(seed))
        (name,) = disk.names("")
        outcomes.add((name, disk.read(name)))
    assert outcomes == {(n, data) for n in ("log", "renamed") for data in (b"synced", b"synced!")}


def test_leftovers_are_told_apart_by_whether_they_predate_the_end_of_tiering(monkeypatch):
    monkeypatch.setattr(MemoryStore, "delete", lambda store, key: None)
    tier = (steps.Write(), steps.Seal(), steps.Evict())
    off = {"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"}
    interlude = (steps.Reconfigure(off), steps.Restart(), steps.Reconfigure(TIERED_TOPIC))
    played = RUNNER.try_scenario(
        steps.Scenario(settings=TIERED_TOPIC, steps=(*tier, *interlude, *tier))
    )
    assert [violation.requirement for violation in played.new[-2:]] == ["CFG-07", "DEL-02"]
    assert played.new[-2].observed == "3 objects"
