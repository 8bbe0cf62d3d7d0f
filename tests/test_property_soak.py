"""No false alarm in a long search."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.soak

PROPERTIES = "OFF-01,OFF-02,TOMB-03,LSO-02,DEL-02,FETCH-01"


def scenarios_played(folder, *options):
    command = [Path(sys.executable).with_name("tiercheck"), "run", "--out", folder, *options]
    run = subprocess.run([*command, "--only", PROPERTIES], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:]
    results = json.loads((folder / "report.json").read_text())["results"]
    checks = {check["check"]: check for result in results for check in result["checks"]}
    witnesses = " ".join(fact for check in checks.values() for fact in check["witnesses"])
    return sum(map(int, re.findall(r"scenarios that were played: (\d+)", witnesses)))


def test_twenty_thousand_scenarios_on_sim(tmp_path):
    played = 0
    for _ in range(60):
        played += scenarios_played(
            tmp_path, "--target", "sim", "--profile", "full", "--workers", "2"
        )
        if played >= 20_000:
            break
    assert played >= 20_000


@pytest.mark.parametrize(("target", "duration"), [("reference", "10m"), ("kafka", "20m")])
def test_a_long_search_on_a_live_target(target, duration, tmp_path):
    assert scenarios_played(tmp_path, "--target", target, "--duration", duration) >= 30


def test_a_stale_local_start_is_not_taken_for_a_missed_eviction():
    scenario = Path(__file__).parent / "scenarios/evict-after-trim.json"
    command = [Path(sys.executable).with_name("tiercheck"), "replay", "--target=kafka", scenario]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "local-start-is-stale-when-tiering-begins" in run.stdout
