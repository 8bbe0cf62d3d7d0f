"""What counts as time that our own proxy has cost a broker."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from tiercheck.faults.proxy_lag import ProxyLag
from tiercheck.faults.rules import Action, Operation, Phase, Rule, StoreCall
from tiercheck.faults.service import GateService, local_gate
from tiercheck.rpc.server import ControlServer


@pytest.fixture
def clock():
    return SimpleNamespace(now_s=0)


@pytest.fixture
def lag(clock):
    return ProxyLag(lambda: clock.now_s)


def test_requests_at_an_ordinary_pace_are_no_lag(clock, lag):
    for _ in range(100):
        with lag.timing():
            clock.now_s += 0.05
    assert lag.seconds_since(0) == 0


def test_a_slow_request_counts_while_it_is_under_way_and_afterwards(clock, lag):
    with lag.timing():
        clock.now_s += 8
        assert lag.seconds_since(0) == 8
    clock.now_s += 5
    assert (lag.seconds_since(0), lag.seconds_since(6), lag.seconds_since(9)) == (8, 2, 0)


def test_an_injected_delay_is_no_lag(clock, lag, monkeypatch):
    with closing(ControlServer()) as server:
        GateService(server)
        gate = local_gate(server.endpoint)
    gate.proxy_lag = lag
    monkeypatch.setattr(gate._changed, "wait_for", lambda _, s: setattr(clock, "now_s", 1 + s))
    gate.add(Rule(Action.DELAY, Operation.READ_SEGMENT, None, delay_ms=30_000))
    with lag.timing():
        clock.now_s += 1
        gate.ask(StoreCall(Operation.READ_SEGMENT, Phase.BEFORE, "id", 0, "key", 0, 0))
    assert (clock.now_s, gate.proxy_lag_s(0)) == (31, 1)
