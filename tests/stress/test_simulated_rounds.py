"""A round in virtual time repeats exactly, is clean on a sound broker, and fails on a mutant."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
import pytest
from msgspec.structs import replace

from tiercheck.errors import UsageError
from tiercheck.history.witnesses import Witness
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.transport import BadReply
from tiercheck.outcomes import Violation
from tiercheck.report.views.plots import plots_of
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.stress.campaign import Campaign
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.judging.exercised import TopicKind
from tiercheck.stress.judging.partitions import history_of
from tiercheck.stress.plan import plan_for, read_plan
from tiercheck.stress.shrinking import shrink
from tiercheck_reference.targets.sim.simulation import HANDLE
from tiercheck_reference.targets.sim.target import open_testbed


def plan_on(handle):
    return plan_for(handle, "1", 1, is_simulated=True, tries_quotas=False)


def small_plan(role):
    plan = plan_on(HANDLE)
    topics = tuple(replace(each, partitions=2) for each in plan.topics if each.role == role)
    return replace(plan, topics=topics, producer_records_per_s=150)


def campaign(folder, mutant=None):
    opener = partial(open_testbed, mutant=mutant, patch_ran=str(folder / "patch-ran"))
    context = SimpleNamespace(handle=HANDLE)
    return Campaign(context, ScenarioRunner(opener), True, folder, lambda text: None)


def test_a_sound_round_repeats_byte_for_byte(tmp_path):
    histories = []
    for _ in range(2):
        with campaign(tmp_path).play(small_plan("tiered")) as (played, judgement):
            assert (played.abandoned, judgement.breaches) == ("", [])
            assert judgement.witnesses[TopicKind.TIERED][Witness.COLD_READ] > 0
            load = played.load
            events = [list(history_of(load, name)) for name in load.spool.partitions()]
            histories.append(msgspec.json.encode(events))
            assert len(list(plots_of(played.report("1 node")))) == 3
    assert histories[0] == histories[1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("mutant", "role", "requirement"),
    [
        ("upload-omits-the-abort-index", "tiered", "FETCH-07"),
        ("remote-read-is-off-by-one", "tiered", "FETCH-01"),
        ("upload-ignores-open-transactions", "tiered", "LSO-02"),
        ("empty-value-is-a-tombstone", "compacted-briefly", "CMP-01"),
        ("compaction-renumbers-survivors", "compacted", "OFF-02"),
        ("committed-offset-is-stored-one-too-low", "plain", "LOG-22"),
        ("restart-empties-the-active-segment", "plain", "LOG-06"),
    ],
)
def test_a_mutant_breaks_its_requirement(tmp_path, mutant, role, requirement):
    with campaign(tmp_path, mutant).play(small_plan(role)) as (_, judgement):
        assert requirement in {each.violation.requirement for each in judgement.breaches}


@pytest.mark.parametrize("api", ["Produce", "EndTxn", "DeleteRecords"])
def test_a_request_that_is_under_way_when_the_round_is_abandoned_is_no_breach(
    tmp_path, monkeypatch, api
):
    persist, calls = RawClient.persist, []

    def losing_answers(client, asked, request):
        answer = yield from persist(client, asked, request)
        calls.append(asked)
        while asked == api and calls.count(api) > 3:
            yield 1
        return answer

    monkeypatch.setattr(RawClient, "persist", losing_answers)
    with campaign(tmp_path).play(replace(small_plan("plain"), faults=())) as (played, judgement):
        assert "got no answer to a last request" in played.abandoned
        assert judgement.breaches == []


def test_a_malformed_reply_that_ends_a_round_is_a_breach(tmp_path, monkeypatch):
    error = BadReply("it does not decode")
    error.violation = Violation("malformed-reply", "an answer", "garbage", {}, "LOG-01")
    monkeypatch.setattr(RawClient, "look_up", Mock(side_effect=error))
    with campaign(tmp_path).play(small_plan("plain")) as (_, judgement):
        assert [each.violation for each in judgement.breaches] == [error.violation]


@pytest.mark.parametrize("capabilities", [frozenset(), frozenset(Capability)])
def test_every_broker_gets_the_whole_load_with_the_features_that_it_has(capabilities):
    plan = plan_on(replace(HANDLE, capabilities=capabilities))
    assert len(plan.topics) >= 8
    assert sum(topic.partitions for topic in plan.topics) >= 64
    assert any(topic.is_tiered for topic in plan.topics) == bool(capabilities)


def test_a_cluster_that_we_did_not_start_gets_no_fault_and_a_low_rate():
    foreign = replace(HANDLE, is_foreign=True)
    plan = plan_for(foreign, "1", 60, is_simulated=False, tries_quotas=False)
    assert (plan.faults, round(6 * plan.producer_records_per_s)) == ((), 200)


def test_shrinking_keeps_just_what_the_failure_needs():
    def still_fails(plan):
        return "kill" in plan.faults and any(c.kind == "producer" for c in plan.clients)

    smallest = shrink(plan_on(HANDLE), "tiered", still_fails)
    assert [(each.role, each.partitions) for each in smallest.topics] == [("tiered", 1)]
    assert (smallest.faults, len(smallest.clients)) == (("kill",), 1)


def test_a_saved_plan_reads_back_and_a_wrong_one_names_its_mistake(tmp_path):
    file, plan = tmp_path / "a.stress.json", plan_on(HANDLE)
    file.write_bytes(b"\xef\xbb\xbf" + msgspec.json.encode(plan))
    assert read_plan(file) == plan
    file.write_bytes(msgspec.json.encode(plan).replace(b'"kill"', b'"kil"'))
    with pytest.raises(UsageError, match="there is no fault 'kil'"):
        read_plan(file)
