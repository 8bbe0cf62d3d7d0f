"""The reference has no share groups, so their checks are shown to fail on Kafka behind a liar."""

from pathlib import Path

import pytest

from check_functions import function_of
from recorded_failures import SHARE_GROUP_CHECKS, tried_through_a_lying_proxy
from runner.support import Project


@pytest.mark.soak
def test_every_check_of_share_groups_fails_if_a_proxy_changes_their_records(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    options = ("--tiercheck-profile=full", "-p", "share_group_proxy")
    with Project(tmp_path) as project:
        run = project.run_checks(SHARE_GROUP_CHECKS, *options, target="kafka")
        assert run.process.wait(600) == 1, run.output
        verdicts = {(function_of(name), c.verdict) for name, c in project.checks().items()}
    assert verdicts == {(name, "fail") for name in tried_through_a_lying_proxy()}
