"""A quota on changes of topics slows a run down, and changes no verdict."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tiercheck.report.folder import read_report


@pytest.mark.soak
def test_the_quick_profile_passes_under_a_controller_mutation_quota(tmp_path):
    command = [sys.executable, Path(__file__).with_name("throttled_kafka.py"), "run"]
    run = subprocess.run(
        [*command, "--target", "kafka", "--out", tmp_path], capture_output=True, text=True
    )
    assert "controller_mutation_rate=2" in run.stderr
    assert run.returncode == 0, run.stdout[-6000:]
    assert Counter(result.verdict for result in read_report(tmp_path).results)["pass"] >= 72
