"""What Kafka's own defects leave behind is found, with credentials that can only read."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer, admin

from audit.running_cluster import running_cluster, spans
from runner.support import TIERCHECK
from secured_kafka import PASSWORD, WAIT_S, secured_kafka
from tiercheck.api import KEEP_LOCAL, Operation, nothing
from tiercheck.wire import remote_log_metadata

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module", params=["dir", "minio"])
def kafka(request, tmp_path_factory):
    with (
        running_cluster(tmp_path_factory.mktemp("audit"), "kafka", request.param) as found,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in found.variables.items():
            patch.setenv(name, value)
        yield found


def test_the_hole_after_tiering_is_switched_off_and_on_is_a_gap(kafka):
    log = kafka.cluster.tiered_log(KEEP_LOCAL)
    deleted_to = log.fill(2)[-1].last_offset
    log.wait_until_uploaded(deleted_to)
    log.topic.alter({"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
    kafka.cluster.wait.poll("the objects are gone", lambda: kafka.keys(log), nothing)
    log.topic.alter({"remote.storage.enable": "true"})
    last = log.fill(2)[-1].last_offset
    log.wait_until_uploaded(last)
    log.evict(last)
    assert spans(kafka.audit(log)[0]) == [("offset-gap", log.topic.name, 0, deleted_to)]


def test_uploads_that_never_begin_are_stalled(tmp_path):
    one_thread = {"remote.log.manager.copier.thread.pool.size": "1"}
    with running_cluster(tmp_path, "kafka", "dir", one_thread) as kafka:
        held, waiting = kafka.cluster.tiered_log(), kafka.cluster.tiered_log()
        hold = kafka.cluster.faults.hold(Operation.COPY, held.topic)
        held.fill(1)
        hold.wait_until_hit()
        waiting.fill(5)
        assert spans(kafka.audit(waiting)[0]) == []  # it might be one large active segment
        with ThreadPoolExecutor() as pool:
            audit = pool.submit(kafka.audit, waiting)
            while not audit.done():
                waiting.write(*waiting.entries())
                time.sleep(0.2)
        found = [each[:3] for each in spans(audit.result()[0])]
        assert found == [("stalled-upload", waiting.topic.name, 0)]
        hold.heal()


def _allow(kafka, user, *permissions):
    bindings = [
        admin.AclBinding(kind, name, "LITERAL", f"User:{user}", "*", operation, "ALLOW")
        for kind, name, operation in permissions
    ]
    for future in kafka.admin.create_acls(bindings).values():
        future.result(WAIT_S)
    return kafka.add_user(user)


def test_the_listed_permissions_are_enough_and_each_that_is_lacking_is_named(tmp_path):
    permissions = {
        "Read on the topic __remote_log_metadata": ("TOPIC", remote_log_metadata.TOPIC, "READ"),
        "DescribeConfigs on the topic": ("TOPIC", "*", "DESCRIBE_CONFIGS"),
        "Describe on the topic": ("TOPIC", "*", "DESCRIBE"),
        "DescribeConfigs on the cluster": ("BROKER", "kafka-cluster", "DESCRIBE_CONFIGS"),
        "Describe on the cluster": ("BROKER", "kafka-cluster", "DESCRIBE"),
    }
    with secured_kafka(tmp_path) as kafka:
        kafka.add_bystanders()
        settings = {"remote.storage.enable": "true", "internal.segment.bytes": "4096"}
        kafka.admin.create_topics([admin.NewTopic("orders", 1, config=settings)])["orders"].result(
            WAIT_S
        )
        producer = Producer({"bootstrap.servers": kafka.plaintext})
        for _ in range(3):
            producer.produce("orders", bytes(3000))
            assert producer.flush(WAIT_S) == 0
        deadline_s = time.monotonic() + WAIT_S
        while not list(tmp_path.rglob("kafka-tiered-storage/orders-*/*.log")):
            assert time.monotonic() < deadline_s
            time.sleep(0.1)
        store = next(tmp_path.rglob("kafka-tiered-storage")).parent

        def audit(user, allowed):
            (file := tmp_path / "cluster.toml").write_text(
                f'format = 1\n[cluster]\nbootstrap = ["{kafka.sasl_ssl}"]\n'
                f'client_config = "{_allow(kafka, user, *allowed)}"\n'
                f'[store]\nkind = "dir"\npath = "{store}"\nlayout = "local-tiered-storage"\n'
            )
            before = kafka.topics(), kafka.groups(), kafka.bystanders()
            command = [
                TIERCHECK,
                "audit",
                "--target",
                file,
                "--deep",
                "--json",
                "--out",
                tmp_path / "out",
            ]
            ran = subprocess.run(command, capture_output=True, text=True, check=False)
            assert (kafka.topics(), kafka.groups(), kafka.bystanders()) == before
            assert PASSWORD not in ran.stdout + ran.stderr
            return ran.returncode, json.loads(ran.stdout)

        code, document = audit("auditor", permissions.values())
        assert (code, document["findings"], document["unchecked"]) == (0, [], [])
        assert (document["kafka_version"], document["settings"]) == ("4.4.0", [])
        assert any(each["topics"] == ["orders"] for each in document["exposure"])
        for number, lacking in enumerate(permissions):
            code, document = audit(
                f"user{number}", [v for k, v in permissions.items() if k != lacking]
            )
            assert (code, document["findings"]) == (3, []), lacking
            assert any(f"must allow {lacking}" in each["why"] for each in document["unchecked"])


def test_twenty_audits_under_the_stress_workload_find_nothing(tmp_path):
    with running_cluster(tmp_path, "kafka", "dir") as kafka:
        stress = [TIERCHECK, "run", "--target", kafka.file, "--profile", "stress"]
        stress += ["--duration", "10m", "--rate", "3000", "--out", tmp_path / "stress"]
        audit = [TIERCHECK, "audit", "--target", kafka.file, "--json", "--out", tmp_path / "audit"]
        with (
            (tmp_path / "stress.log").open("w") as log,
            subprocess.Popen(stress, stdout=log) as load,
        ):
            try:
                deadline_s = time.monotonic() + 300
                while "Stress on" not in (tmp_path / "stress.log").read_text():
                    assert load.poll() is None
                    assert time.monotonic() < deadline_s
                    time.sleep(1)
                segments = []
                for number in range(20):
                    time.sleep(4)  # so that they meet all that the workload does to its topics
                    ran = subprocess.run(
                        [*audit, *["--deep"] * (number % 2)], capture_output=True, check=False
                    )
                    document = json.loads(ran.stdout)
                    assert (ran.returncode, document["findings"], document["unchecked"]) == (
                        0,
                        [],
                        [],
                    )
                    segments.append(document["checked"]["segments"])
                print("segments", segments)
                assert load.poll() is None
                assert segments[-1] > segments[0]
            finally:
                load.terminate()
