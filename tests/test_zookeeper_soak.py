"""What a broker with ZooKeeper does late must not become a false alarm."""

import pytest

from runner.support import Project

CHECKS = """
import time

from tiercheck.api import disruptive, expect, let_tiering_run, requirement
from tiercheck.wire.batches import build_batch
from tiercheck.wire.records import Record


@requirement("FETCH-03")
@disruptive
def test_after_a_pause_that_outlasts_the_session(cluster):
    log = cluster.plain_log()
    with cluster.paused():
        time.sleep(6)
    answer = log.topic.try_delete()
    expect(answer.accepted, "refused", "a deletion", str(answer))
    cluster.wait.witness("the topic was deleted")


@requirement("CFG-14")
@disruptive
def test_after_many_changes(cluster):
    busy, log = cluster.plain_log(), cluster.plain_log()
    for limit_bytes in range(1000, 2500):
        busy.topic.try_alter({"max.message.bytes": limit_bytes})
    log.topic.alter({"max.message.bytes": 1})
    let_tiering_run(cluster)
    answer = cluster.probe.produce(log.name, build_batch([Record(0, cluster.now_ms(), b"k", b"v")]))
    expect(bool(answer.error), "setting-ignored", "a refusal", "none")
"""


@pytest.mark.soak
def test_a_lost_session_and_a_queue_of_changes_are_waited_out(tmp_path):
    with Project(tmp_path) as project:
        project.write("checks/test_late.py", CHECKS)
        run = project.run_checks("checks", "--tiercheck-profile=full", target="kafka:3.6.2")
        assert run.process.wait(600) == 0, run.output
        assert [check.verdict for check in project.checks().values()] == ["pass", "pass"]
