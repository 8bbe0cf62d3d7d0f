"""A running cluster that spreads its leaders."""

import sys

from tiercheck.infra.process import ReservedPort, ServerProcess
from tiercheck.infra.side_server import tethered
from tiercheck.kafka.cluster_handle import ClusterHandle, Dialect
from tiercheck.targets.process_cluster import ProcessCluster
from tiercheck.waiting.deadlines import Deadlines

SERVE = """
import sys
from tiercheck_reference.main import main
from tiercheck_reference.mutants.registry import all_mutants
all_mutants()["remote-bytes-are-not-charged"].apply(on_call=lambda: None)
settings = (
    "listeners=PLAINTEXT://127.0.0.1:" + sys.argv[1],
    "remote.log.manager.task.interval.ms=50",
    "log.initial.task.delay.ms=50",
    "log.retention.check.interval.ms=50",
)
main(["--nodes=3", *(f"--override={each}" for each in settings)], ports=[*map(int, sys.argv[1:])])
"""


def test_a_fetch_of_several_partitions_reaches_their_one_leader(project, tmp_path):
    ports = [ReservedPort() for _ in range(3)]
    command = tethered("theirs", [sys.executable, "-c", SERVE, *(str(p.number) for p in ports)])
    handle = ClusterHandle("theirs", f"127.0.0.1:{ports[0].number}", Dialect(Deadlines(60, 60)))
    process = ServerProcess("theirs", command, {}, tmp_path / "theirs.log", has_children=True)
    cluster = ProcessCluster(handle, [process], folder=tmp_path, ports=ports)
    try:
        cluster.start()
        run = project.tiercheck_run(
            f"--bootstrap={handle.bootstrap}",
            "--replication-factor=3",
            "--only=FETCH-05,FETCH-10",
            "--seed=802480",
        )
        assert run.finish() == 1, run.output
    finally:
        cluster.stop()
    assert [result.verdict for result in project.report().results] == ["fail", "pass"]
