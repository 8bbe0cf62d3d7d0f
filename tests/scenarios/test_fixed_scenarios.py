import json
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import tiercheck_suites.scenarios
from tiercheck.faults.rules import Operation
from tiercheck.history.check import check
from tiercheck.history.events import FaultFired, History
from tiercheck.history.witnesses import Witness
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.explorer import Explorer
from tiercheck.scenarios.file import read_scenario
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck_reference.targets.sim.simulation import HANDLE, simulated_testbed
from tiercheck_reference.targets.sim.target import open_testbed

FOLDER = Path(tiercheck_suites.scenarios.__file__).parent
GUARDS = {"kill-after-trim-ahead-of-uploads": [Operation.COPY]}


def explorer_on(testbed, folder):
    def witness(fact, holds):
        if not holds:
            raise Inconclusive(fact)

    return Explorer(
        HANDLE,
        ScenarioRunner(testbed),
        witness,
        "1",
        folder / "p",
        is_simulated=True,
        is_long=False,
    )


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def test_the_reference_passes(file, tmp_path):
    explorer = explorer_on(simulated_testbed, tmp_path)
    explorer.play(file, may_stay_idle=GUARDS.get(file.stem, ()))
    assert explorer.finds == []


@pytest.mark.parametrize(
    ("name", "mutant", "requirement"),
    [
        ("time-lookup-in-an-empty-stream", "time-lookup-skips-remote-tier", "OFF-09"),
        ("max-timestamp-evicted", "max-timestamp-skips-remote-tier", "OFF-10"),
        ("size-limit-while-deletes-fail", "size-limit-counts-undeleted-segments", "RET-03"),
        ("size-limit-after-trim", "size-limit-counts-undeleted-segments", "RET-03"),
        ("size-limit-after-restart", "new-leader-counts-both-copies", "RET-03"),
        ("tiering-ends-while-deletes-fail", "disabling-tiering-leaves-the-objects", "CFG-07"),
        ("tiering-begins-after-trim", "local-start-ignores-log-start", "OFF-06"),
        ("age-limit-while-copy-disabled", "expiry-passes-an-unexpired-segment", "RET-02"),
        ("tiering-ends-and-resumes", "enabling-tiering-drops-the-backlog", "CFG-08"),
        ("restart-during-upload", "interrupted-upload-is-left-in-the-store", "CHAOS-09"),
        ("kill-after-trim", "log-start-is-not-persisted", "CHAOS-07"),
        ("kill-after-trim-of-remote-records", "log-start-is-not-persisted", "CHAOS-07"),
        ("kill-after-trim-ahead-of-uploads", "log-start-is-not-persisted", "CHAOS-07"),
    ],
)
def test_a_mutant_fails(name, mutant, requirement, tmp_path):
    testbed = partial(open_testbed, mutant=mutant, patch_ran=str(tmp_path / "ran"))
    explorer = explorer_on(testbed, tmp_path)
    with suppress(Inconclusive):  # the judge puts a find of the check's own before that
        explorer.play(FOLDER / f"{name}.json", may_stay_idle=list(Operation))
    assert explorer.finds[0].requirement == requirement
    assert read_scenario(explorer.finds[0].scenario_file) == read_scenario(FOLDER / f"{name}.json")


def test_a_scenario_without_its_witness_is_no_pass(tmp_path):
    explorer = explorer_on(simulated_testbed, tmp_path)
    explorer.play(FOLDER / "kill-after-trim.json", Witness.KILL_AFTER_TRIM)
    with pytest.raises(Inconclusive, match="cold reads: 0"):
        explorer.play(FOLDER / "kill-after-trim.json", Witness.COLD_READ)


def scenario_file(folder, steps, **settings):
    file = folder / "own.json"
    tiered = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
    file.write_text(json.dumps({"format": 2, "settings": tiered | settings, "steps": steps}))
    return file


EVICTED = [{"step": "write"}, {"step": "seal"}, {"step": "evict"}]


def test_a_scenario_whose_fault_never_fires_is_no_pass_unless_it_says_so(tmp_path):
    file = scenario_file(tmp_path, [{"step": "fault", "operation": "delete"}, *EVICTED])
    explorer = explorer_on(simulated_testbed, tmp_path)
    with pytest.raises(Inconclusive, match=r"the fault of step 1 fired \(fail delete\)"):
        explorer.play(file)
    explorer.play(file, may_stay_idle=[Operation.DELETE])


@pytest.mark.parametrize(
    ("name", "witness"),
    [
        ("size-limit-while-deletes-fail", Witness.SIZE_LIMIT_DURING_FAULT),
        ("tiering-ends-while-deletes-fail", Witness.TIERING_ENDED_DURING_FAULT),
        ("time-lookup-in-an-empty-stream", Witness.LOOKUP_DURING_SHORT_READS),
        ("restart-during-upload", Witness.RESTART_DURING_UPLOAD),
    ],
)
def test_a_witness_of_a_fault_needs_the_fault_to_fire(name, witness):
    scenario = read_scenario(FOLDER / f"{name}.json")
    played = ScenarioRunner(simulated_testbed).try_scenario(scenario, list(Operation))
    assert played.witnesses[witness] > 0
    unfired = [event for event in played.history.events if not isinstance(event, FaultFired)]
    assert check(History(unfired)).witnesses[witness] == 0


def test_a_scenario_that_is_not_played_to_its_end_is_no_pass(tmp_path):
    file = tmp_path / "refused.json"
    file.write_text(
        '{"format": 2, "settings": {"remote.storage.enable": true, "retention.bytes": 1,'
        ' "local.retention.bytes": 2}, "steps": []}'
    )
    with pytest.raises(Inconclusive, match="plays to its end: the broker refused"):
        explorer_on(simulated_testbed, tmp_path).play(file)
