"""A variant is legal only if confluent-kafka, as it comes, works with it. No check is involved."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from reference.support import DEADLINE_SECONDS, FAST, TIERED
from tiercheck.config.properties import format_properties
from tiercheck_reference.config.remote_store import AIVEN_PLUGIN_CLASS, FOLDER_BACKEND_CLASS
from tiercheck_reference.variants.registry import all_variants, combination, proof_line
from variants import COMBINATIONS, SHORT

NEEDS_S3 = "chunked-puts"  # which the runs of tools/variants.py give it
UNSEEN_BY_CLIENTS = "never-reports-tiers"  # confluent-kafka cannot send ListOffsets -4 or -5
SMALL_SEGMENTS = {"segment.bytes": "1024"}
SETTINGS = {
    "segments-of-48-mib": TIERED,
    "automq": SMALL_SEGMENTS,
    "redpanda": SMALL_SEGMENTS
    | dict.fromkeys(("redpanda.remote.write", "redpanda.remote.read"), "true")
    | {"retention.local.target.bytes": "1"},
}


class VariantProcess:
    def __init__(self, folder, names):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.folder, self.names, self.process = folder, names, None
        settings = FAST | {
            "listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": "logs",
            "remote.log.storage.manager.class.name": AIVEN_PLUGIN_CLASS,
            "rsm.config.storage.backend.class": FOLDER_BACKEND_CLASS,
            "rsm.config.storage.root": "store",
            "log.cleaner.backoff.ms": "20",
            "log.retention.check.interval.ms": "20",
            "remote.log.manager.task.interval.ms": "20",
        }
        (folder / "server.properties").write_text(format_properties(settings))

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        launcher = [sys.executable, "-m", "tiercheck_reference.variants.launcher"]
        with (self.folder / "log").open("a") as log:
            starts = self.log.count("is ready")
            command = [*launcher, self.names, "server.properties"]
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log)
        wait_until(lambda: self.log.count("is ready") > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


def wait_until(is_so):
    deadline_s = time.monotonic() + DEADLINE_SECONDS
    while not is_so():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def write(producer, topic, keys):
    """Returns each record as a consumer must find it."""
    acknowledged = []

    def note(error, message):
        assert error is None
        acknowledged.append((message.offset(), message.key(), message.value()))

    for key in keys:
        producer.produce(topic, f"value of {key}".encode() * 10, key.encode(), on_delivery=note)
    assert producer.flush(DEADLINE_SECONDS) == 0
    return acknowledged


def read(servers, topic, last):
    settings = {"group.id": "reader", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    with closing(Consumer(servers | settings)) as consumer:
        consumer.subscribe([topic])
        found = []
        while last not in found:
            message = consumer.poll(DEADLINE_SECONDS)
            assert message is not None, found
            assert message.error() is None
            found.append((message.offset(), message.key(), message.value()))
        assert (
            consumer.get_watermark_offsets(TopicPartition(topic, 0), DEADLINE_SECONDS)[1] > last[0]
        )
        return found


def each_alone_in_the_soak():
    alone = [pytest.param(n, marks=pytest.mark.soak) for n in all_variants() if n != NEEDS_S3]
    together = {name: "+".join(n for n in COMBINATIONS[name] if n != NEEDS_S3) for name in SHORT}
    return [pytest.param(names, id=name) for name, names in together.items()] + alone


@pytest.mark.parametrize("names", each_alone_in_the_soak())
def test_an_ordinary_client_writes_transacts_and_reads_across_a_kill(tmp_path, names):
    broker = VariantProcess(tmp_path, names)
    servers = {"bootstrap.servers": broker.address, "log_level": 0}
    own = (SETTINGS[name] for name in names.split("+") if name in SETTINGS)
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    topics = [
        NewTopic("orders", 1, 1, config=next(own, TIERED | SMALL_SEGMENTS)),
        NewTopic("prices", 1, 1, config=compacted | SMALL_SEGMENTS),
    ]
    with ExitStack() as stack:
        broker.start()
        stack.callback(broker.kill)
        admin = AdminClient(servers)
        for created in admin.create_topics(topics).values():
            created.result(DEADLINE_SECONDS)
        (node_id,) = admin.list_topics(timeout=DEADLINE_SECONDS).brokers
        for described in admin.describe_configs([ConfigResource("broker", str(node_id))]).values():
            described.result(DEADLINE_SECONDS)
        plain = stack.enter_context(Producer(servers | {"batch.num.messages": 3}))
        orders = write(plain, "orders", "abcdefghijkl")
        prices = write(plain, "prices", "ab" * 12)
        with Producer(servers | {"transactional.id": "shop"}) as transactional:
            transactional.init_transactions(DEADLINE_SECONDS)
            for commits in (False, True):
                transactional.begin_transaction()
                written = write(transactional, "orders", "xyz")
                end = (
                    transactional.commit_transaction if commits else transactional.abort_transaction
                )
                end(DEADLINE_SECONDS)
        orders += written + write(plain, "orders", "mnopqr")
        broker.kill()
        broker.start()

        assert read(servers, "orders", orders[-1]) == orders
        survivors = read(servers | {"client.id": "second"}, "prices", prices[-1])
        assert survivors[-2:] == prices[-2:]
        assert set(survivors) <= set(prices)
        for deleted in admin.delete_topics(["orders", "prices"]).values():
            deleted.result(DEADLINE_SECONDS)
        wait_until(lambda: not any(files for _, _, files in os.walk(tmp_path / "store")))

    assert "Traceback" not in broker.log
    has_shown = any(proof_line(each.name) in broker.log for each in combination(names))
    assert has_shown or names == UNSEEN_BY_CLIENTS
