"""What the release stored opens whole."""

import json
from pathlib import Path

import msgspec
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from released.frozen import MANUAL, RELEASED, lost, thaw
from tiercheck.catalogue.known_issues import match
from tiercheck.catalogue.own import read_own_catalogues
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.cli.main import main
from tiercheck.config.user_toml import read_toml
from tiercheck.history.events import History
from tiercheck.outcomes import Violation
from tiercheck.plugin.settings import RSM_PREFIX, read_settings
from tiercheck.report.comparison.model import Comparison
from tiercheck.report.folder import read_report
from tiercheck.runner.timelines import timelines_of
from tiercheck.scenarios.file import read_scenario
from tiercheck.stores.s3.gateway.store_file import read_store_file
from tiercheck.targets.target_file.description import Description
from tiercheck.targets.target_file.target import target_of_file
from tiercheck_reference.testing import TieringBroker

RUNS, FILES = RELEASED / "runs", RELEASED / "files"
[HISTORY] = RUNS.glob("failed/evidence/*.history.json")
[SCENARIO] = RUNS.glob("failed/evidence/*.scenario.json")
CLEANED = [(2, b"a", b"new"), (3, b"b", None), (4, b"c", b"local")]
RECORDS = {
    "tiered": [
        (0, b"a", b"first"),
        (3, b"a", b"committed"),  # an aborted record and its marker lie before it
        (5, b"b", b"second"),
        (6, b"c", b"local"),
    ],
    "compacted": CLEANED,
    "both": CLEANED,
}


def lost_from(file, read):
    return lost(json.loads(file.read_text()), json.loads(msgspec.json.encode(read)))


def test_a_loss_is_noticed():
    stored = {"kept": 1, "changed": [1, {"to": 2}], "dropped": None, "cut": [1, 2]}
    read = {"kept": 1, "changed": [1, {"to": 3}], "cut": [1], "new": 0}
    assert lost(stored, read) == ["$.changed.1.to", "$.dropped", "$.cut"]


def test_a_broker_serves_its_data_and_objects_and_carries_on(tmp_path):
    thaw(RELEASED / "broker", tmp_path)
    places = {"log.dir": str(tmp_path / "logs"), "rsm.config.dir": str(tmp_path / "remote")}
    with TieringBroker(places) as broker:
        assert [broker.offsets(topic).local_start for topic in RECORDS] == [6, 0, 4]
        servers = {"bootstrap.servers": broker.bootstrap_servers}
        with Producer(servers) as producer:
            for topic in RECORDS:
                producer.produce(topic, b"now", b"end")
        broker.evict("tiered")
        found = {topic: [] for topic in RECORDS}
        with Consumer(servers | {"group.id": "audit", "enable.auto.commit": False}) as consumer:
            assert consumer.committed([TopicPartition("tiered", 0)], 30)[0].offset == 3
            consumer.assign([TopicPartition(topic, 0, 0) for topic in RECORDS])
            for _ in range(sum(len(records) + 1 for records in RECORDS.values())):
                record = consumer.poll(30)
                found[record.topic()].append((record.offset(), record.key(), record.value()))
    assert found == {
        topic: [*records, (records[-1][0] + 1, b"end", b"now")]
        for topic, records in RECORDS.items()
    }


@pytest.mark.parametrize("run", ["shard-1", "shard-2", "merged", "failed"])
def test_a_report(run):
    assert lost_from(RUNS / run / "report.json", read_report(RUNS / run)) == []


def test_shards_merge_as_they_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["merge", str(RUNS / "shard-1"), str(RUNS / "shard-2"), "--out=merged"]) == 0
    assert read_report(Path("merged")).results == read_report(RUNS / "merged").results


def test_a_comparison_opens_and_is_made_again(monkeypatch, capsys):
    stored = RUNS / "comparison.json"
    assert lost_from(stored, msgspec.json.decode(stored.read_bytes(), type=Comparison)) == []
    monkeypatch.chdir(RUNS)
    assert main(["compare", "merged", "failed", "--format=json"]) == 0
    assert lost_from(stored, json.loads(capsys.readouterr().out)) == []


def test_a_certificate(capsys):
    assert main(["verify", str(RELEASED.parents[1] / "certify/format-1")]) == 3  # not certified
    assert "As they were issued: certificate.html" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "file",
    [SCENARIO, FILES / "every-step.json", FILES / "every-node-step.json"],
    ids=lambda file: file.name[-20:],
)
def test_a_scenario(file):
    assert lost_from(file, read_scenario(file)) == []


def test_a_saved_failure_replays_and_the_manuals_scenario_plays(capsys):
    mutant = "--mutant=upload-ignores-open-transactions"
    assert main(["replay", str(SCENARIO), "--target=sim", mutant]) == 1
    assert "Broken: LSO-02" in capsys.readouterr().out
    assert main(["replay", str(MANUAL / "scenario.json"), "--target=sim"]) == 0


def test_a_history_opens_and_gives_its_timeline():
    history = msgspec.json.decode(HISTORY.read_bytes(), type=History)
    assert lost_from(HISTORY, history) == []
    report = read_report(RUNS / "failed")
    assert timelines_of(report.results, RUNS / "failed") == report.timelines != {}


@pytest.mark.parametrize("name", ["apache-kafka", "automq", "redpanda"])
def test_a_target_file(name):
    file = FILES / f"{name}.toml"
    described = read_toml(file, Description, what="a target file", newest_format=1)
    # What the file leaves unsaid used to have a default, and is now left to the survey.
    unsaid = {
        f"$.tiering.{key}" for key in ("seal", "cold_read") if f"\n{key} =" not in file.read_text()
    }
    assert set(lost_from(file.with_suffix(".read.json"), described)) == unsaid
    assert target_of_file(file, load_catalogue()).name == name


def test_the_manuals_target_file_keeps_its_known_issue(tmp_path):
    acme, names, issue = (
        (MANUAL / f"{name}.toml").read_text() for name in ("acme", "setting-names", "known-issue")
    )
    fields = {"query": "max-timestamp", "tier": "remote"}
    for text in (acme, acme.partition("[setting_names]")[0] + names):
        (file := tmp_path / "acme.toml").write_text(text + issue)
        target = target_of_file(file, load_catalogue())
        assert (target.name, target.version, target.stores) == ("acme", "2.1", ("minio",))
        matched = match(target.known_issues(), Violation("wrong-offset-answer", "", "", fields))
        assert matched.id == "max-timestamp-is-local"


def test_the_manuals_store_file(monkeypatch):
    monkeypatch.setenv("STORE_ACCESS_KEY", "id")
    monkeypatch.setenv("STORE_SECRET_KEY", "key")
    store = read_store_file(MANUAL / "store.toml")
    place = ("https://s3.example.com", "eu-west-1", "plugin-tests")
    assert (store.endpoint_url, store.region, store.name) == place
    assert (store.access_key.revealed, store.secret_key.revealed) == ("id", "key")


def test_the_manuals_plugin_settings():
    settings = read_settings(MANUAL / "plugin.properties", RSM_PREFIX, pytest.fail)
    filled = settings.filled(str.upper)
    assert filled["storage.s3.endpoint.url"].revealed == "S3.ENDPOINT"
    assert len(filled) == len((MANUAL / "plugin.properties").read_text().splitlines())


def test_the_manuals_broker_file_is_inspected(capsys):
    assert main(["inspect", str(MANUAL / "server.properties")]) == 1
    assert "path.style.access.enabled" in capsys.readouterr().out


def test_a_catalogue():
    [read] = read_own_catalogues([RELEASED / "extension/catalogue.toml"]).requirements.values()
    assert (read.id, read.level, read.scope, read.since) == ("ACME-01", "MUST", "portable", "0")
    assert read.text.endswith("null values, since our tracing reads them by position.")
