"""The context manager and the fixture, as an application's tests use them."""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from everyday.support import PATIENCE_S, consumer, producer, read, write
from runner.support import eventually, is_alive
from tiercheck_reference.testing import BrokerError, Offsets, TieringBroker

DOCS = Path(__file__).parents[2] / "docs" / "reference-broker.md"
DAY_MS = 86_400_000


def test_evict_leaves_the_records_only_in_the_store(broker, topic):
    broker.create_topic(topic, {"remote.copy.lag.ms": DAY_MS}, partitions=2)
    broker.evict(topic)  # there is nothing to do yet
    for partition in (0, 1):
        write(broker, topic, ("a", "1"), ("b", "2"), partition=partition)
    broker.evict(topic, 1)
    assert [broker.offsets(topic, p) for p in (0, 1)] == [Offsets(0, 0, 2), Offsets(0, 2, 2)]
    write(broker, topic, ("c", "3"), partition=1)
    assert read(broker, topic, 1) == [(0, "a", "1"), (1, "b", "2"), (2, "c", "3")]
    broker.evict(topic)
    assert [broker.offsets(topic, p) for p in (0, 1)] == [Offsets(0, 2, 2), Offsets(0, 3, 3)]


def test_seal_hands_the_segment_to_the_topics_own_settings(broker, topic):
    broker.create_topic(topic, {"local.retention.bytes": 1})
    write(broker, topic, ("a", "1"))
    broker.seal(topic)
    write(broker, topic, ("b", "2"))
    eventually(lambda: broker.offsets(topic) == (0, 1, 2), "the sealed segment's eviction")


@pytest.mark.parametrize("tiered", [False, True])
def test_compact_cleans_whatever_the_ratio_and_lag(broker, topic, tiered):
    never = {"min.cleanable.dirty.ratio": 1, "min.compaction.lag.ms": DAY_MS}
    settings = {"cleanup.policy": "compact", "delete.retention.ms": 0} | never
    broker.create_topic(topic, settings, tiered=tiered)
    broker.compact(topic)  # there is nothing to do yet
    write(broker, topic, ("a", "1"), ("b", "2"))
    if tiered:
        broker.evict(topic)
    write(broker, topic, ("a", "3"), ("b", None))
    broker.compact(topic)
    assert read(broker, topic) == [(2, "a", "3"), (3, "b", None)]
    broker.compact(topic)
    assert read(broker, topic) == [(2, "a", "3")]
    if tiered:
        broker.evict(topic)
        assert (broker.offsets(topic), read(broker, topic)) == ((0, 4, 4), [(2, "a", "3")])


def test_an_open_transaction_is_refused_until_it_ends(broker, topic):
    broker.create_topic(topic)
    writer = producer(broker, **{"transactional.id": topic})
    writer.init_transactions(PATIENCE_S)
    writer.begin_transaction()
    write(broker, topic, ("a", "1"), by=writer)
    with pytest.raises(BrokerError, match="a transaction is open since offset 0"):
        broker.evict(topic)
    writer.abort_transaction(PATIENCE_S)
    broker.evict(topic)
    assert (broker.offsets(topic), read(broker, topic)) == ((0, 2, 2), [])


def test_a_call_that_cannot_work_says_why(broker):
    broker.create_topic("plain", tiered=False)
    broker.create_topic("frozen", {"remote.log.copy.disable": True})
    for call, arguments, message in [
        (broker.evict, ["plain"], "cannot evict 'plain': it is not tiered"),
        (broker.evict, ["frozen"], "remote.log.copy.disable=true"),
        (broker.compact, ["plain"], "set cleanup.policy=compact"),
        (broker.seal, ["absent"], "there is no topic absent"),
        (broker.seal, ["plain", -1], "its partitions are 0 to 0, not -1"),
        (broker.seal, ["__consumer_offsets"], "only the broker changes"),
        (broker.create_topic, ["plain"], "already exists"),
        (broker.create_topic, ["new", {"retention.ms": "soon"}], "must be a whole number"),
    ]:
        with pytest.raises(BrokerError, match=message):
            call(*arguments)
    with pytest.raises(TypeError, match="partition"):
        broker.seal("plain", "0")
    with pytest.raises(BrokerError, match="not running"):
        TieringBroker().seal("plain")
    assert broker.offsets("plain") == (0, 0, 0)


def test_a_bad_setting_is_named():
    bad = TieringBroker({"num.partitions": "many"})
    with pytest.raises(BrokerError, match=r"exited: num\.partitions must be a whole"), bad:
        pass


@pytest.mark.soak
def test_a_call_gives_up_at_its_timeout():
    with TieringBroker({"remote.log.manager.task.interval.ms": DAY_MS}, timeout_s=1) as broker:
        broker.create_topic("t")
        write(broker, "t", ("a", "1"))
        with pytest.raises(BrokerError, match="did not happen within 1 s"):
            broker.evict("t")
        assert broker.offsets("t") == (0, 0, 1)


def documented(file_name):
    return re.search(rf"```python\n(# {re.escape(file_name)}\n.*?)```", DOCS.read_text(), re.S)[1]


def test_the_documented_project_works_once_it_opts_in(project):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    project.write("test_orders.py", documented("test_orders.py"))
    project.write("google_crc32c.py", "raise SystemExit('the broker imported a project file')")
    command = project.pytest()
    assert command.finish() == 1
    assert "fixture 'tiering_broker' not found" in command.output

    project.write("conftest.py", documented("conftest.py"))
    project.write(
        "test_failing.py",
        """
        import pytest

        @pytest.mark.parametrize("tiering_broker_settings", [{"no.such.key": 1}])
        def test_fails(tiering_broker):
            assert False
        """,
    )
    command = project.pytest()
    assert command.finish() == 1
    assert "1 failed, 1 passed" in command.output, command.output
    assert re.search(r"Log of tiering_broker.*without effect: no.such.key", command.output, re.S)


@pytest.mark.soak
def test_a_killed_test_leaves_no_broker_and_no_folder(project):
    script = """
        import pathlib, time
        from tiercheck_reference.testing import TieringBroker
        with TieringBroker():
            pathlib.Path("up").touch()
            time.sleep(600)
    """
    command = project.start(sys.executable, "-c", textwrap.dedent(script))
    broker = command.broker()
    command.wait_for_files("up")
    command.process.kill()
    eventually(lambda: not is_alive(broker), "the broker's end")
    assert list(project.temporary.iterdir()) == []


def test_a_failing_store_holds_reads_back_until_it_is_healed(broker, topic):
    broker.create_topic(topic)
    write(broker, topic, ("a", "1"))
    broker.evict(topic)
    broker.fail_store()
    try:
        with pytest.raises(BrokerError, match="uploads fail"):
            broker.evict(topic)
        with consumer(broker, topic) as client:
            client.subscribe([topic])
            eventually(
                lambda: client.poll(0.05) or "made reads fail" in broker.log_text(), "a failed read"
            )
            assert client.poll(0) is None
            broker.heal_store("reads")
            assert client.poll(PATIENCE_S).value() == b"1"
    finally:
        broker.heal_store()


def test_a_slow_store_holds_uploads_back_until_it_is_healed(broker, topic):
    broker.create_topic(topic, {"local.retention.bytes": 1})
    broker.slow_store(3600, "uploads")
    try:
        write(broker, topic, ("a", "1"))
        broker.seal(topic)
        write(broker, topic, ("b", "2"))
        assert (read(broker, topic)[0], broker.offsets(topic)) == ((0, "a", "1"), (0, 0, 2))
    finally:
        broker.heal_store()
    eventually(lambda: broker.offsets(topic) == (0, 1, 2), "the sealed segment's eviction")
    with pytest.raises(ValueError, match="not 'writes'"):
        broker.fail_store("writes")
