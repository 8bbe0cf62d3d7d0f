"""The settings of a one-node test broker. The same file starts Kafka and the reference."""

from collections.abc import Mapping
from pathlib import Path

from tiercheck.infra.process import LOOPBACK

NODE_ID = 1
LOCAL_TIERED_STORAGE = "org.apache.kafka.server.log.remote.storage.LocalTieredStorage"

_ONE_NODE = {
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "rlmm.config.remote.log.metadata.topic.num.partitions": "1",
    "rlmm.config.remote.log.metadata.topic.replication.factor": "1",
    "rlmm.config.remote.log.metadata.topic.min.isr": "1",
    "auto.create.topics.enable": "false",
    "auto.leader.rebalance.enable": "false",
}

# The defaults of these timers are between ten seconds and five minutes.
_FAST_TIMERS = {
    "remote.log.manager.task.interval.ms": "100",
    "log.initial.task.delay.ms": "100",
    "log.retention.check.interval.ms": "100",
    "log.cleaner.backoff.ms": "100",
    "log.flush.start.offset.checkpoint.interval.ms": "200",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
    "group.initial.rebalance.delay.ms": "0",
    # Long enough that a read in flight on a busy host does not lose its file.
    "log.segment.delete.delay.ms": "5000",
    "remote.fetch.max.wait.ms": "2000",
}

# For three nodes, over the settings of one. A node that is away is noticed within seconds.
REPLICATED = {
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "rlmm.config.remote.log.metadata.topic.replication.factor": "3",
    "rlmm.config.remote.log.metadata.topic.min.isr": "2",
    "broker.heartbeat.interval.ms": "250",
    "broker.session.timeout.ms": "3000",
    "replica.lag.time.max.ms": "4000",
    "replica.fetch.wait.max.ms": "200",
    "replica.fetch.backoff.ms": "100",
    "replica.high.watermark.checkpoint.interval.ms": "500",
}


def node_settings(
    *, port: int, controller_port: int, data_folder: Path, log_folders: int = 1
) -> dict[str, str]:
    """Returns the settings of a lone node that tiers to a folder, with short timers."""
    several = [data_folder / f"logs-{number}" for number in range(1, log_folders + 1)]
    return {
        "process.roles": "broker,controller",
        "node.id": str(NODE_ID),
        "log.dirs": ",".join(map(str, several if log_folders > 1 else [data_folder])),
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"{NODE_ID}@{LOOPBACK}:{controller_port}",
        "remote.log.storage.system.enable": "true",
        "remote.log.storage.manager.class.name": LOCAL_TIERED_STORAGE,
        "remote.log.metadata.manager.listener.name": "PLAINTEXT",
        **_ONE_NODE,
        **_FAST_TIMERS,
    }


def partition_timers(interval_ms: int) -> dict[str, str]:
    """The settings that time uploads, retention and cleaning. Each round visits every partition."""
    return {
        "remote.log.manager.task.interval.ms": str(interval_ms),
        "log.retention.check.interval.ms": str(interval_ms),
        "log.cleaner.backoff.ms": str(interval_ms),
    }


def proxied_listener(settings: Mapping[str, str], *, port: int, proxy_port: int) -> dict[str, str]:
    """A second listener, so that the broker's own clients and the harness stay clear of toxics."""
    return {
        "listeners": f"{settings['listeners']},PROXIED://{LOOPBACK}:{port}",
        "advertised.listeners": (
            f"{settings['advertised.listeners']},PROXIED://{LOOPBACK}:{proxy_port}"
        ),
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT"
        ),
    }
