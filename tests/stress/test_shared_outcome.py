"""One check plays the rounds for all. No breach and no reason is lost on its way to the others."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest
from msgspec.structs import replace

from tiercheck.api import Capability, TopicKind
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.permissions import Forbidden
from tiercheck.outcomes import Inconclusive, NotRun, Violation
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.judging import stress
from tiercheck.runner.planning.selection import Selection
from tiercheck.stress.campaign import StressFind, StressOutcome
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.targets.sim.simulation import HANDLE


def check_of(requirement, *needs):
    arguments = {"tiercheck_requirement": (requirement,), "tiercheck_needs": needs}
    item = Mock(fixturenames=["stress"], get_closest_marker=lambda name: None)
    item.iter_markers = lambda name: [Mock(args=arguments[name])] if name in arguments else []
    item.name = requirement
    return item


@pytest.fixture
def fixtures(tmp_path):
    """Those of three checks, of which the last cannot run on this target."""
    cluster = replace(HANDLE, capabilities=HANDLE.capabilities - {Capability.LAST_TIERED})
    run = RunHandle(cluster, 1, None, None, None, (), str(tmp_path), profile="stress")
    items = [
        check_of("LOG-02"),
        check_of("LOG-03"),
        check_of("LSO-02", Capability.LAST_TIERED),
    ]
    selection = Selection(run, items)
    selection.narrow(list(items), 1)
    lease = Mock(hold=lambda *_: nullcontext())
    return [
        stress.Stress(run, Mock(), lease, each, selection.stress_peers(each), 1)
        for each in selection.declared.values()
    ]


def let_rounds_end(monkeypatch, ending):
    monkeypatch.setattr(stress, "scenario_runner_of", Mock())
    rounds = SimpleNamespace(run=Mock(side_effect=[ending]))
    monkeypatch.setattr(stress, "Campaign", lambda *_: rounds)


def with_a_breach_of(name):
    find = StressFind(Violation("lost-write", "a", "b", {}, name), "", (), [])
    return StressOutcome(finds={name: find}, totals={"rounds": 1})


def reported_by(fixture):
    return [find.violation.requirement for find in fixture.take_finds()]


def test_a_breach_is_reported_though_its_own_check_cannot_run(fixtures, monkeypatch):
    let_rounds_end(monkeypatch, with_a_breach_of("LSO-02"))
    fixtures[0].require(TopicKind.PLAIN)
    assert reported_by(fixtures[0]) == ["LSO-02"]


def test_a_breach_is_reported_though_the_cluster_is_lost_afterwards(fixtures, monkeypatch):
    let_rounds_end(monkeypatch, with_a_breach_of("LOG-03"))
    hold = MagicMock()
    hold.return_value.__exit__.side_effect = TargetUnavailable("the nodes did not recover")
    fixtures[0]._lease.hold = hold
    with pytest.raises(Inconclusive, match="the nodes did not recover"):
        fixtures[0].require(TopicKind.PLAIN)
    fixtures[1].require(TopicKind.PLAIN)
    assert reported_by(fixtures[1]) == ["LOG-03"]


def test_a_missing_permission_leaves_every_check_not_run(fixtures, monkeypatch):
    let_rounds_end(monkeypatch, Forbidden("Read", ErrorCode.GROUP_AUTHORIZATION_FAILED))
    for each in fixtures[:2]:
        with pytest.raises(NotRun, match="an ACL must allow Read"):
            each.require(TopicKind.PLAIN)
