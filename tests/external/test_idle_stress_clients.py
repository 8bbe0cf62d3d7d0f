"""The closing's own raw requests must not stand in for clients that got nowhere."""

import sys

import pytest

from tiercheck.infra.process import ReservedPort, ServerProcess
from tiercheck.infra.side_server import tethered
from tiercheck.kafka.cluster_handle import ClusterHandle, Dialect
from tiercheck.targets.process_cluster import ProcessCluster
from tiercheck.waiting.deadlines import Deadlines

SERVE = """
import sys
from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.main import main
from tiercheck_reference.variants.declaring import handling

async def produce(sound, context, request):
    reply = await sound(context, request)
    if request.transactional_id and "stress" in request.transactional_id:
        for topic in reply.responses:
            for partition in topic.partition_responses:
                partition.error_code = ErrorCode.INVALID_RECORD
    return reply

handling(messages.PRODUCE, produce)(lambda: None)
settings = (
    "listeners=PLAINTEXT://127.0.0.1:" + sys.argv[1],
    "remote.log.manager.task.interval.ms=50",
    "log.initial.task.delay.ms=50",
    "log.retention.check.interval.ms=50",
    "log.cleaner.backoff.ms=50",
)
main([f"--override={each}" for each in settings], ports=[int(sys.argv[1])])
"""


@pytest.mark.soak
def test_stress_does_not_pass_if_a_producer_gets_nothing_acknowledged(project, tmp_path):
    port = ReservedPort()
    command = tethered("theirs", [sys.executable, "-c", SERVE, str(port.number)])
    handle = ClusterHandle("theirs", f"127.0.0.1:{port.number}", Dialect(Deadlines(60, 60)))
    process = ServerProcess("theirs", command, {}, tmp_path / "theirs.log")
    cluster = ProcessCluster(handle, [process], folder=tmp_path, ports=[port])
    try:
        cluster.start()
        run = project.tiercheck_run(
            f"--bootstrap={handle.bootstrap}", "--profile=stress", "--duration=3s", "--only=LOG-02"
        )
        assert run.finish() == 3, run.output
    finally:
        cluster.stop()
    (result,) = project.report().results
    assert "could write or read no record" in result.summary
