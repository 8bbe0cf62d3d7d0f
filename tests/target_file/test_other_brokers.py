"""kfake and Nisshi get the same verdicts however tiercheck reaches them, and end with it."""

import json
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from runner.support import TIERCHECK, Project, arguments_of, eventually, is_alive
from tiercheck.infra.process import ReservedPort
from tiercheck.infra.provision.kfake import provision_kfake
from tiercheck.infra.provision.nisshi import provision_nisshi
from tiercheck.report.folder import read_report

KFAKE_SETTINGS = ["default.replication.factor=1", "log.cleaner.backoff.ms=500"]
NISSHI_FILE = """
[command]
run = [PROGRAM, "broker", "--silent", "--storage-engine=s3://${s3.bucket}/",
    "--listener-url=tcp://${host}:${port}", "--advertised-listener-url=tcp://${advertised}"]

[command.environment]
AWS_ENDPOINT = "${s3.endpoint}"
AWS_ALLOW_HTTP = "true"
AWS_DEFAULT_REGION = "${s3.region}"
AWS_ACCESS_KEY_ID = "${s3.access_key}"
AWS_SECRET_ACCESS_KEY = "${s3.secret_key}"

[store]
kind = "minio"
"""


def verdicts_of(folder, *arguments):
    command = [TIERCHECK, "run", "--no-known-issues", "--seed=1", "--workers=6", f"--out={folder}"]
    command += arguments
    run = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert run.returncode == 1, run.stdout[-4000:] + run.stderr[-4000:]
    return {result.requirement: result.verdict for result in read_report(folder).results}


def verdicts_of_file(folder, text):
    (path := folder / "plain.toml").write_text(f"format = 1\n{text}")
    return verdicts_of(folder / "out", f"--target={path}")


def assert_judged(verdicts, *, at_least):
    counts = Counter(verdicts.values())
    assert counts["pass"] + counts["fail"] >= at_least
    assert not counts["error"]


def is_listening(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def running_kfake():
    reserved = ReservedPort()
    command = [provision_kfake(print), f"-port={reserved.number}", *KFAKE_SETTINGS]
    with subprocess.Popen(command) as broker:
        try:
            eventually(lambda: is_listening(reserved.number), "kfake")
            yield f"127.0.0.1:{reserved.number}"
        finally:
            broker.kill()
            reserved.release()


@pytest.fixture(scope="module")
def kfake(tmp_path_factory):
    return verdicts_of(tmp_path_factory.mktemp("kfake"), "--target=kfake")


@pytest.mark.soak
def test_kfake_is_judged(kfake):
    assert_judged(kfake, at_least=25)
    assert kfake["OFF-03"] == "fail"
    assert kfake["CMP-06"] != "pass"


@pytest.mark.soak
def test_a_plain_file_for_kfake_gives_the_same_verdicts(kfake, tmp_path):
    run = [str(provision_kfake(print)), "-port=${port}", "-data-dir=${data_dir}", *KFAKE_SETTINGS]
    assert verdicts_of_file(tmp_path, f"[command]\nrun = {json.dumps(run)}") == kfake


@pytest.mark.soak
def test_a_running_kfake_gives_the_same_verdicts_where_checks_can_run(kfake, tmp_path):
    with running_kfake() as address:
        verdicts = verdicts_of(tmp_path, f"--bootstrap={address}")
    assert_judged(verdicts, at_least=25)
    ran = {name: verdict for name, verdict in verdicts.items() if verdict != "not-run"}
    assert ran == {name: kfake[name] for name in ran}


@pytest.mark.soak
def test_nisshi_is_judged_and_a_plain_file_gives_the_same_verdicts(tmp_path):
    program = json.dumps(str(provision_nisshi(print)))
    with ThreadPoolExecutor(1) as background:  # both mostly wait
        plain = background.submit(
            verdicts_of_file, tmp_path, NISSHI_FILE.replace("PROGRAM", program)
        )
        built_in = verdicts_of(tmp_path / "built-in", "--target=nisshi")
    assert_judged(built_in, at_least=18)
    assert plain.result() == built_in


@pytest.mark.parametrize(
    ("name", "provision"),
    [("kfake", provision_kfake), pytest.param("nisshi", provision_nisshi, marks=pytest.mark.soak)],
)
def test_it_listens_on_loopback_alone_and_dies_with_a_killed_harness(name, provision, tmp_path):
    program = provision(print)
    with Project(tmp_path) as project:
        run = project.tiercheck_run(f"--target={name}", "--only=OFF-03")

        def listeners():
            brokers = (each for each in run.descendants if is_alive(each))
            brokers = (each for each in brokers if arguments_of(each)[:1] == [str(program)])
            sockets = (each for broker in brokers for each in broker.net_connections())
            return {each.laddr.ip for each in sockets if each.status == "LISTEN"}

        assert run.wait_for(listeners, "the broker listens") == {"127.0.0.1"}
        run.process.kill()
        eventually(lambda: not any(map(is_alive, run.descendants)), "the end of every process")
