"""With ZooKeeper, a broker shows a lost leader or a new setting before it has acted on it."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from msgspec.structs import replace

from checks.test_waits import FakeClock, waits
from tiercheck.checks.topic_admin import TopicAdmin
from tiercheck.faults.nodes import NodeAction
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.replica_probe import NO_LEADER, Placement, View
from tiercheck.kafka.session import TopicPartition
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.targets.sim.simulation import HANDLE

WITH_ZOOKEEPER, WITH_KRAFT = "3.6.2", "4.4.0"
DONE_AT_S = 3


def handle_like(release, **fields):
    return replace(HANDLE, dialect=replace(HANDLE.dialect, kafka_release=release), **fields)


@pytest.mark.parametrize(
    ("release", "in_sync", "waits_for_the_election"),
    [(WITH_ZOOKEEPER, {1, 2}, True), (WITH_ZOOKEEPER, {1}, False), (WITH_KRAFT, {1, 2}, False)],
)
def test_a_lost_leader_is_out_once_its_successor_is_elected(
    release, in_sync, waits_for_the_election
):
    clock, addresses = FakeClock(), {1: "127.0.0.1:1", 2: "127.0.0.1:2"}  # nothing is sent there
    nodes = Nodes(handle_like(release, addresses=addresses), MagicMock(), waits(clock), MagicMock())

    def view(_):
        leader, followers = (2, {2}) if clock.now_s >= DONE_AT_S else (NO_LEADER, in_sync)
        placement = Placement(leader, 0, (1, 2), frozenset(followers))
        return View(frozenset({2}), {TopicPartition("t", 0): placement})

    nodes.probe = SimpleNamespace(view=view)
    nodes.away[1] = NodeAction.START
    nodes.wait_until_out(1)
    assert (clock.now_s >= DONE_AT_S) == waits_for_the_election


@pytest.mark.parametrize(
    ("release", "pause_s"), [(WITH_ZOOKEEPER, DONE_AT_S), (WITH_KRAFT, 0)], ids=["zk", "kraft"]
)
def test_a_change_of_settings_returns_once_the_brokers_queue_has_passed_it(
    release, pause_s, monkeypatch
):
    monkeypatch.setattr("tiercheck.checks.topic_admin.serving_error", lambda *_: None)
    clock, queue = FakeClock(), []
    clock.now_ms = lambda: 0
    context = MagicMock(
        handle=handle_like(release),
        wait=waits(clock),
        exclusive=False,
        settings_marker=None,
        created_topics=set(),
    )

    def alter(_, topic, settings):
        queue.append((clock.now_s + DONE_AT_S, topic, settings))
        return SimpleNamespace(accepted=True)

    def produce(partition, _):
        applied = [s for at_s, name, s in queue if at_s <= clock.now_s and name == partition.topic]
        refuses = applied and applied[-1]["max.message.bytes"] == 1
        return SimpleNamespace(error=ErrorCode.MESSAGE_TOO_LARGE if refuses else ErrorCode.NONE)

    context.admin.alter, context.probe.produce = alter, produce
    topic = TopicAdmin("t", 1, 4096, context)
    for retention_ms in (1, 2, 3):
        began_s = clock.now_s
        topic.alter({"retention.ms": retention_ms})
        assert clock.now_s - began_s == pytest.approx(pause_s, abs=0.5)
    assert context.created_topics == ({"t.marker"} if pause_s else set())
