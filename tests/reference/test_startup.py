import socket
from pathlib import Path

import pytest

from reference.support import TIERED, running
from tiercheck.errors import UsageError
from tiercheck_reference.adapters.disk import locked_disk
from tiercheck_reference.config.startup import Endpoint, load_startup
from tiercheck_reference.main import main

ANY_PORT = "--override=listeners=PLAINTEXT://127.0.0.1:0"
KRAFT = """\
process.roles=broker,controller
node.id=7
listeners=PLAINTEXT://:19092,CONTROLLER://:19093
advertised.listeners=PLAINTEXT://localhost:29092
log.dirs=data
remote.log.storage.system.enable=True
remote.log.storage.manager.class.name=org.apache.kafka.server.log.remote.storage.LocalTieredStorage
rsm.config.dir=store
ssl.key.password=hunter2
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(capsys, *arguments):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_a_file_for_one_kraft_node_is_understood():
    Path("server.properties").write_text(KRAFT)
    startup = load_startup(Path("server.properties"), ["node.id=8"])
    assert startup.node_id == 8
    assert startup.listeners == [Endpoint("PLAINTEXT", "127.0.0.1", 19092)]
    assert startup.advertised_for(startup.listeners[0]).address == "localhost:29092"
    assert (startup.data_folder, startup.store.place) == (Path("data"), Path("store"))
    assert startup.keys_without_effect == ["process.roles", "ssl.key.password"]
    assert "hunter2" not in repr(startup)


def test_without_a_file_it_tiers_on_loopback():
    startup = load_startup(None, [])
    assert [listener.address for listener in startup.listeners] == ["127.0.0.1:9092"]
    assert startup.store.place == Path("tiercheck-broker/remote")


@pytest.mark.parametrize(
    "line",
    [
        "log.retention.hours=a week",
        "log.retention.ms=1000 # a second",
        "num.partitions=0",
        "listeners=127.0.0.1:19092",
        "listeners=SSL://127.0.0.1:19092",
        "listeners=CONTROLLER://127.0.0.1:19093",
        'log.dirs="data"',
        "log.local.retention.ms=-1",
        "remote.log.storage.manager.class.name=com.acme.Rsm",
    ],
)
def test_a_bad_value_is_named_with_its_line(line):
    Path("server.properties").write_text(f"{KRAFT}{line}\n")
    with pytest.raises(UsageError, match=f"server.properties, line 10: {line.split('=')[0]}"):
        load_startup(Path("server.properties"), [])


def test_a_missing_file_or_a_bad_override_is_one_line(capsys):
    assert "cannot read absent.properties" in refusal(capsys, "absent.properties")
    assert "KEY=VALUE" in refusal(capsys, "--override", "node.id")


def test_a_busy_port_leaves_nothing_behind(capsys, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(capsys, f"--override=listeners=PLAINTEXT://{address}")
    assert f"cannot listen on {address}" in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cluster.json", '{"format": 3}', "has format 3"),
        ("cluster.json", '{"format": 1}', "has format 1, and this broker reads format 2; point"),
        ("cluster.json", "{", "cluster.json"),
        ("meta.properties", "version=1", "belongs to Apache Kafka"),
    ],
)
def test_a_foreign_data_folder_is_refused_untouched(capsys, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    assert cause in refusal(capsys, ANY_PORT, "--override=log.dirs=.")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


def test_a_data_folder_in_use_is_refused_untouched(capsys, tmp_path):
    with locked_disk(tmp_path):
        assert "in use by another broker" in refusal(capsys, ANY_PORT, "--override=log.dirs=.")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"remote.log.storage.system.enable": "false"},
        {"log.cleanup.policy": "compact", "remote.log.compaction.enable": "false"},
    ],
)
async def test_a_restart_cannot_cut_a_topic_off_from_its_remote_data(tmp_path, settings):
    async with running(tmp_path) as client:
        await client.create(TIERED)
    with pytest.raises(UsageError, match="topic t"):
        await running(tmp_path, settings=settings).__aenter__()
