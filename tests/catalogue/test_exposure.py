"""Which known defects reach which topics."""

import json

import pytest

from tiercheck.catalogue.conditions import ClusterFacts, Settings, TopicFacts, may_hold
from tiercheck.catalogue.exposure import exposure, upgrade_changes
from tiercheck.catalogue.triggers import load_triggers
from tiercheck.cli.main import main

AIVEN = "io.aiven.kafka.tieredstorage.RemoteStorageManager"
ONE_BROKER = ClusterFacts((Settings({"log.dirs": "/data"}),), 1, AIVEN)


def topic(name, replicas=1, **settings):
    values = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    given = {key.replace("_", "."): value for key, value in settings.items()}
    return TopicFacts(name, Settings(values | given, frozenset(given)), replicas)


TOPICS = [
    topic("plain"),
    topic("table", cleanup_policy="compact"),
    topic("tiered", remote_storage_enable="true"),
    topic("tiny", segment_bytes="100000"),
]


def test_every_condition_of_every_trigger_can_be_judged():
    conditions = {each for trigger in load_triggers().values() for each in trigger.reaches}
    assert {may_hold(each, TOPICS[0], ONE_BROKER) for each in conditions} == {True, False}


def test_a_defect_names_only_the_topics_that_it_can_reach_and_the_worst_come_first():
    found = exposure("4.4.0", ONE_BROKER, TOPICS)
    reached = {each.finding: each.topics for each in found}
    assert reached["keys-with-one-md5-digest-are-merged"] == ("table",)
    assert reached["error-ends-the-copy-task"] == ("tiered",)
    assert "returning-node-keeps-a-deleted-topic" not in reached  # there is one node
    assert "moved-replica-finishes-an-empty-upload" not in reached  # and another plugin
    assert [each.impact.rank for each in found] == sorted(each.impact.rank for each in found)


def test_what_only_a_client_sets_off_does_not_reach_kafkas_own_topics():
    topics = [topic(name) for name in ("__consumer_offsets", "__remote_log_metadata", "__mine")]
    reached = {each.finding: each.topics for each in exposure("4.4.0", ONE_BROKER, topics)}
    assert reached["last-stable-offset-falls-below-log-start"] == ("__mine",)
    assert reached["partition-without-a-leader-gets-no-marker"] == ("__consumer_offsets", "__mine")


def test_an_upgrade_tells_what_it_fixes_what_it_brings_and_what_will_not_load():
    fixed_in = {each.finding: each.fixed_in for each in exposure("4.0.1", ONE_BROKER, TOPICS)}
    assert fixed_in["copy-lag-stays-zero-while-uploads-fail"] == "4.2.0"
    assert fixed_in["error-ends-the-copy-task"] is None
    changes = upgrade_changes("4.0.1", "4.4.0", ONE_BROKER, TOPICS)
    assert "copy-lag-stays-zero-while-uploads-fail" in changes.fixed
    new = {each.finding: each.topics for each in changes.new}
    assert new["small-segment-size-stops-the-upgraded-broker"] == ("tiny",)
    assert "does not load" in changes.obstacles[0]
    assert upgrade_changes("4.0.1", "4.3.1", ONE_BROKER, TOPICS).obstacles == ()


@pytest.mark.parametrize("tiering", [True, False])
def test_inspect_gives_the_list_for_a_file(tmp_path, capsys, tiering):
    (file := tmp_path / "server.properties").write_text(
        f"remote.log.storage.system.enable={tiering}"
    )
    main(["inspect", str(file), "--kafka", "4.4", "--json"])
    names = [each["finding"] for each in json.loads(capsys.readouterr().out)["exposure"]]
    assert "keys-with-one-md5-digest-are-merged" in names
    assert ("error-ends-the-copy-task" in names) is tiering
