from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from tiercheck.faults.gate import Gate
from tiercheck.faults.rules import Action, Operation, Phase, Rule, StoreCall
from tiercheck.faults.service import GateService, remote_gate
from tiercheck.rpc.server import ControlServer
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.waits import Waits

COPY = StoreCall(Operation.COPY, Phase.BEFORE, "topic", 0, "segment", 10, 19)


@pytest.mark.parametrize(
    ("change", "action"),
    [
        ({}, Action.FAIL),
        ({"topic_id": None}, Action.FAIL),
        ({"from_offset": 10}, Action.FAIL),
        ({"from_offset": 11}, Action.PASS),
        ({"topic_id": "other"}, Action.PASS),
        ({"index_type": "TRANSACTION"}, Action.PASS),
        ({"phase": Phase.AFTER}, Action.PASS),
        ({"operation": Operation.DELETE}, Action.PASS),
    ],
)
def test_a_rule_applies_to_what_it_names(change, action):
    gate = Gate()
    rule_id = gate.add(replace(Rule(Action.FAIL, Operation.COPY, "topic"), **change))
    assert gate.decide(COPY).action is action
    assert len(gate.hits(rule_id)) == (action is Action.FAIL)


def test_forgetting_frees_the_journal_and_keeps_the_count_and_the_rules():
    gate = Gate()
    rule_id = gate.add(Rule(Action.FAIL, Operation.COPY, "topic"))
    gate.decide(COPY)
    gate.forget()
    assert (gate.journal("topic"), gate.hits(rule_id)) == ([], [COPY])
    assert (gate.decide(COPY).action, gate.call_count()) == (Action.FAIL, 2)


def test_a_rule_lasts_until_healed_and_every_call_is_journalled():
    gate = Gate()
    rule_id = gate.add(Rule(Action.FAIL, Operation.COPY, "topic"))
    gate.decide(COPY)
    gate.decide(COPY)
    gate.heal(rule_id)
    gate.decide(COPY)
    assert [entry.action for entry in gate.journal("topic")] == ["fail", "fail", "pass"]


def test_a_held_call_gets_its_reply_on_release_from_the_rules_then_in_force():
    with closing(ControlServer()) as server, ThreadPoolExecutor(1) as tap:
        service, gate = GateService(server), remote_gate(server.endpoint)
        try:
            hold = gate.add(Rule(Action.HOLD, Operation.COPY, "topic"))
            reply = tap.submit(server.endpoint.call, "gate.ask", Action, call=COPY)
            Waits(SystemClock(), Deadlines(30, 30)).until("it is held", lambda: gate.hits(hold))
            assert not reply.done()
            gate.add(Rule(Action.FAIL, Operation.COPY, None))
            gate.heal(hold)
            assert reply.result(30) is Action.FAIL
        finally:
            service.heal_all()
