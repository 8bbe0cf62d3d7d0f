"""Every setting that the broker knows. The topic settings are those of Kafka 4.4."""

from collections.abc import Iterator
from dataclasses import replace

from tiercheck_reference.config.setting import LONG_MAX, Kind, Setting

_MINUTE_MS = 60_000
_HOUR_MS = 60 * _MINUTE_MS
_DAY_MS = 24 * _HOUR_MS
_MIB = 1024 * 1024
_REPLICAS = r"\*|[0-9]+:[0-9]+"

TOPIC_SETTINGS = {
    "cleanup.policy": Setting(Kind.LIST, "delete", pattern="compact|delete"),
    "compression.gzip.level": Setting(Kind.INT, -1, pattern="-1|[1-9]"),
    "compression.lz4.level": Setting(Kind.INT, 9, 1, 17),
    "compression.type": Setting(
        Kind.STRING, "producer", pattern="producer|uncompressed|gzip|snappy|lz4|zstd"
    ),
    "compression.zstd.level": Setting(Kind.INT, 3, -131072, 22),
    "delete.retention.ms": Setting(Kind.LONG, _DAY_MS, 0),
    "errors.deadletterqueue.group.enable": Setting(Kind.BOOLEAN, False),
    "file.delete.delay.ms": Setting(Kind.LONG, _MINUTE_MS, 0),
    "flush.messages": Setting(Kind.LONG, LONG_MAX, 1),
    "flush.ms": Setting(Kind.LONG, LONG_MAX, 0),
    "follower.replication.throttled.replicas": Setting(Kind.LIST, "", pattern=_REPLICAS),
    "index.interval.bytes": Setting(Kind.INT, 4096, 0),
    "internal.segment.bytes": Setting(Kind.INT, None, 1),
    "leader.replication.throttled.replicas": Setting(Kind.LIST, "", pattern=_REPLICAS),
    "local.retention.bytes": Setting(Kind.LONG, -2, -2),
    "local.retention.ms": Setting(Kind.LONG, -2, -2),
    "max.compaction.lag.ms": Setting(Kind.LONG, LONG_MAX, 1),
    "max.decompressed.message.bytes": Setting(Kind.INT, 2147483639, 1, 2147483639),
    "max.message.bytes": Setting(Kind.INT, _MIB + 12, 0),
    "message.timestamp.after.max.ms": Setting(Kind.LONG, _HOUR_MS, 0),
    "message.timestamp.before.max.ms": Setting(Kind.LONG, LONG_MAX, 0),
    "message.timestamp.type": Setting(
        Kind.STRING, "CreateTime", pattern="CreateTime|LogAppendTime"
    ),
    "min.cleanable.dirty.ratio": Setting(Kind.DOUBLE, 0.5, 0, 1),
    "min.compaction.lag.ms": Setting(Kind.LONG, 0, 0),
    "min.insync.replicas": Setting(Kind.INT, 1, 1),
    "preallocate": Setting(Kind.BOOLEAN, False),
    "remote.copy.lag.bytes": Setting(Kind.LONG, -1, -1),
    "remote.copy.lag.ms": Setting(Kind.LONG, 0, -1),
    "remote.log.copy.disable": Setting(Kind.BOOLEAN, False),
    "remote.log.delete.on.disable": Setting(Kind.BOOLEAN, False),
    "remote.storage.enable": Setting(Kind.BOOLEAN, False),
    "retention.bytes": Setting(Kind.LONG, -1),
    "retention.ms": Setting(Kind.LONG, 7 * _DAY_MS, -1),
    # The minimum of Kafka 4.0. Later releases ask for 1 MiB, which would make tests slow.
    "segment.bytes": Setting(Kind.INT, 1024 * _MIB, 14),
    "segment.index.bytes": Setting(Kind.INT, 10 * _MIB, 4),
    "segment.jitter.ms": Setting(Kind.LONG, 0, 0),
    "segment.ms": Setting(Kind.LONG, 7 * _DAY_MS, 1),
    "unclean.leader.election.enable": Setting(Kind.BOOLEAN, False),
}

# The broker settings that give a topic setting its default, the strongest first, each with the
# factor from its unit to the topic's (Kafka's ServerTopicConfigSynonyms).
BROKER_SYNONYMS = {
    "cleanup.policy": {"log.cleanup.policy": 1},
    "compression.gzip.level": {"compression.gzip.level": 1},
    "compression.lz4.level": {"compression.lz4.level": 1},
    "compression.type": {"compression.type": 1},
    "compression.zstd.level": {"compression.zstd.level": 1},
    "delete.retention.ms": {"log.cleaner.delete.retention.ms": 1},
    "file.delete.delay.ms": {"log.segment.delete.delay.ms": 1},
    "flush.messages": {"log.flush.interval.messages": 1},
    "flush.ms": {"log.flush.interval.ms": 1, "log.flush.scheduler.interval.ms": 1},
    "index.interval.bytes": {"log.index.interval.bytes": 1},
    "local.retention.bytes": {"log.local.retention.bytes": 1},
    "local.retention.ms": {"log.local.retention.ms": 1},
    "max.compaction.lag.ms": {"log.cleaner.max.compaction.lag.ms": 1},
    "max.decompressed.message.bytes": {"max.decompressed.message.bytes": 1},
    "max.message.bytes": {"message.max.bytes": 1},
    "message.timestamp.after.max.ms": {"log.message.timestamp.after.max.ms": 1},
    "message.timestamp.before.max.ms": {"log.message.timestamp.before.max.ms": 1},
    "message.timestamp.type": {"log.message.timestamp.type": 1},
    "min.cleanable.dirty.ratio": {"log.cleaner.min.cleanable.ratio": 1},
    "min.compaction.lag.ms": {"log.cleaner.min.compaction.lag.ms": 1},
    "min.insync.replicas": {"min.insync.replicas": 1},
    "preallocate": {"log.preallocate": 1},
    "remote.copy.lag.bytes": {"log.remote.copy.lag.bytes": 1},
    "remote.copy.lag.ms": {"log.remote.copy.lag.ms": 1},
    "retention.bytes": {"log.retention.bytes": 1},
    "retention.ms": {
        "log.retention.ms": 1,
        "log.retention.minutes": _MINUTE_MS,
        "log.retention.hours": _HOUR_MS,
    },
    "segment.bytes": {"log.segment.bytes": 1},
    "segment.index.bytes": {"log.index.size.max.bytes": 1},
    "segment.jitter.ms": {"log.roll.jitter.ms": 1, "log.roll.jitter.hours": _HOUR_MS},
    "segment.ms": {"log.roll.ms": 1, "log.roll.hours": _HOUR_MS},
    "unclean.leader.election.enable": {"unclean.leader.election.enable": 1},
}

# Validated, stored and described like the others, but nothing reads them.
_TOPIC_SETTINGS_WITHOUT_EFFECT = (
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "file.delete.delay.ms",
    "preallocate",
    "segment.jitter.ms",
)

# The same holds for these, as the broker has neither threads nor buffers of a fixed size.
_BROKER_SETTINGS_WITHOUT_EFFECT = {
    "log.cleaner.io.buffer.size": Setting(Kind.INT, 512 * 1024, 0, dynamic=True),
    "log.cleaner.threads": Setting(Kind.INT, 1, 0, dynamic=True),
    "remote.log.manager.copier.thread.pool.size": Setting(Kind.INT, 10, 1, dynamic=True),
    "remote.log.manager.expiration.thread.pool.size": Setting(Kind.INT, 10, 1, dynamic=True),
}


def _topic_defaults() -> Iterator[tuple[str, Setting]]:
    """As in Kafka, only the strongest synonym is dynamic, and only the weakest has a default."""
    for topic_name, synonyms in BROKER_SYNONYMS.items():
        setting = TOPIC_SETTINGS[topic_name]
        for rank, (name, factor) in enumerate(synonyms.items(), start=1):
            default = setting.default if rank == len(synonyms) else None
            if factor == 1:
                yield name, replace(setting, default=default, dynamic=rank == 1)
            else:
                scaled = default // factor if isinstance(default, int) else None
                yield name, replace(setting, kind=Kind.INT, default=scaled)


BROKER_SETTINGS = dict(_topic_defaults()) | {
    **_BROKER_SETTINGS_WITHOUT_EFFECT,
    "advertised.listeners": Setting(Kind.LIST),
    "auto.create.topics.enable": Setting(Kind.BOOLEAN, True),
    "broker.id": Setting(Kind.INT, None, -1),
    "broker.session.timeout.ms": Setting(Kind.INT, 9000, 1),
    "controller.listener.names": Setting(Kind.LIST, "CONTROLLER", pattern="[A-Za-z0-9_-]+"),
    "default.replication.factor": Setting(Kind.INT, 1, 1),
    "delete.topic.enable": Setting(Kind.BOOLEAN, True),
    "fetch.max.bytes": Setting(Kind.INT, 55 * _MIB, 1024),
    "follower.fetch.last.tiered.offset.enable": Setting(Kind.BOOLEAN, False, dynamic=True),
    "group.consumer.heartbeat.interval.ms": Setting(Kind.INT, 5000, 1),
    "group.consumer.session.timeout.ms": Setting(Kind.INT, 45_000, 1),
    "group.initial.rebalance.delay.ms": Setting(Kind.INT, 3000, 0),
    "group.max.session.timeout.ms": Setting(Kind.INT, 30 * _MINUTE_MS, 1),
    "group.max.size": Setting(Kind.INT, 2**31 - 1, 1),
    "group.min.session.timeout.ms": Setting(Kind.INT, 6000, 1),
    "listener.security.protocol.map": Setting(Kind.LIST, "", pattern=r"[\w-]+ *: *\w+"),
    "listeners": Setting(Kind.LIST, "PLAINTEXT://127.0.0.1:9092"),
    "log.cleaner.backoff.ms": Setting(Kind.LONG, 15_000, 0, dynamic=True),
    "log.cleaner.dedupe.buffer.size": Setting(Kind.LONG, 128 * _MIB, 1, dynamic=True),
    "log.cleaner.enable": Setting(Kind.BOOLEAN, True),
    "log.cleaner.io.max.bytes.per.second": Setting(
        Kind.DOUBLE, "1.7976931348623157E308", 1, dynamic=True
    ),
    "log.dir": Setting(Kind.STRING, "tiercheck-broker/logs"),
    "log.dirs": Setting(Kind.LIST),
    "log.retention.check.interval.ms": Setting(Kind.LONG, 5 * _MINUTE_MS, 1),
    "metrics.listeners": Setting(Kind.LIST, ""),  # not Kafka's
    "node.id": Setting(Kind.INT, None, 0),
    "num.partitions": Setting(Kind.INT, 1, 1),
    "offset.metadata.max.bytes": Setting(Kind.INT, 4096, 0),
    "offsets.commit.timeout.ms": Setting(Kind.INT, 5000, 1),
    "producer.id.expiration.check.interval.ms": Setting(Kind.INT, 10 * _MINUTE_MS, 1),
    "producer.id.expiration.ms": Setting(Kind.INT, _DAY_MS, 1, dynamic=True),
    "remote.fetch.max.wait.ms": Setting(Kind.INT, 500, 1, dynamic=True),
    "remote.list.offsets.request.timeout.ms": Setting(Kind.LONG, 30_000, 1, dynamic=True),
    "remote.log.compaction.enable": Setting(Kind.BOOLEAN, True, dynamic=True),  # not Kafka's
    "remote.log.index.file.cache.total.size.bytes": Setting(Kind.LONG, 16 * _MIB, 1, dynamic=True),
    "remote.log.manager.copy.max.bytes.per.second": Setting(Kind.LONG, LONG_MAX, 1, dynamic=True),
    "remote.log.manager.fetch.max.bytes.per.second": Setting(Kind.LONG, LONG_MAX, 1, dynamic=True),
    "remote.log.manager.task.interval.ms": Setting(Kind.LONG, 30_000, 1),
    "remote.log.reader.max.pending.tasks": Setting(Kind.INT, 100, 1),
    "remote.log.reader.threads": Setting(Kind.INT, 10, 1, dynamic=True),
    "remote.log.storage.manager.class.name": Setting(Kind.STRING),
    "remote.log.storage.system.enable": Setting(Kind.BOOLEAN, False),
    "replica.fetch.backoff.ms": Setting(Kind.INT, 1000, 0),
    "replica.fetch.wait.max.ms": Setting(Kind.INT, 500, 1),
    "replica.high.watermark.checkpoint.interval.ms": Setting(Kind.LONG, 5000, 1),
    "replica.lag.time.max.ms": Setting(Kind.LONG, 30_000, 1),
    "rsm.config.dir": Setting(Kind.STRING, "tiercheck-broker/remote"),
    "socket.request.max.bytes": Setting(Kind.INT, 100 * _MIB, 1),
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": Setting(Kind.INT, 10_000, 1),
    "transaction.max.timeout.ms": Setting(Kind.INT, 15 * _MINUTE_MS, 1),
}


def has_effect(broker_setting: str) -> bool:
    if broker_setting in _BROKER_SETTINGS_WITHOUT_EFFECT:
        return False
    return broker_setting in BROKER_SETTINGS and not any(
        broker_setting in BROKER_SYNONYMS[name] for name in _TOPIC_SETTINGS_WITHOUT_EFFECT
    )
