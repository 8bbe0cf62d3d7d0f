"""Tries each part of a target once, for `tiercheck doctor --target`."""

from collections.abc import Iterator
from contextlib import closing
from random import Random
from typing import NamedTuple

from confluent_kafka import KafkaException

from tiercheck.checks.cluster import HOUR_MS, KEEP_LOCAL, PLAIN, TIERED, Cluster
from tiercheck.checks.context import Context, lack_of
from tiercheck.config.scrubbing import Scrubber
from tiercheck.errors import TiercheckError
from tiercheck.faults.rules import Operation
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Control, Roll, Sealing
from tiercheck.outcomes import Inconclusive, NotRun, PromiseBroken, Unsupported
from tiercheck.runner.cluster_requests import ClusterKind
from tiercheck.runner.clusters.lease import borrowed
from tiercheck.runner.run import Run

_FAILURES = (TiercheckError, Inconclusive, PromiseBroken, KafkaException)
_MIB = 1024 * 1024
_SAMPLES: dict[str, str | int] = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0.5",
    "min.insync.replicas": 1,
    "remote.log.copy.disable": "true",
    "remote.log.delete.on.disable": "true",
    "remote.storage.enable": "true",
    "unclean.leader.election.enable": "true",
}


class TriedPart(NamedTuple):
    subject: str
    outcome: str
    has_worked: bool | None  # None if the target does not offer it
    unlocks: tuple[Control, ...] = ()


def try_target(run: Run) -> Iterator[TriedPart]:
    """The run must have started."""
    handle = run.handle().cluster
    assert handle is not None
    scrubber = Scrubber([*run.target.secrets, *handle.secrets])
    for subject, needs, attempt, unlocks in (
        ("Setting names", (), _setting_names, ()),
        ("Sealing", (Control.SEALING,), _sealing, (Control.SEALING,)),
        ("Uploads", (Capability.TIERING, Control.UPLOADS), _uploads, (Control.UPLOADS,)),
        ("Cold reads", (Capability.TIERING, Control.COLD_READS), _cold_read, (Control.COLD_READS,)),
        ("Store layout", (Capability.TIERING, Control.STORE), _layout, (Control.STORE,)),
        ("Store faults", (Capability.TIERING, Control.GATE), _store_fault, (Control.GATE,)),
        ("Restart", (Control.RESTART,), _restart, (Control.RESTART,)),
    ):
        try:
            if lack := lack_of(handle, needs):
                raise lack
            with (
                borrowed(run.handle(), run.endpoint) as grant,
                closing(
                    Cluster(Context(handle, grant.control, Random(), exclusive=True))
                ) as cluster,
            ):
                yield TriedPart(subject, attempt(cluster), True, unlocks)
        except (NotRun, Unsupported) as lack:
            yield TriedPart(subject, str(lack), None, unlocks)
        except _FAILURES as error:
            yield TriedPart(subject, scrubber.scrub(str(error)), False, unlocks)


def try_three_nodes(run: Run) -> tuple[TriedPart, ClusterHandle | None]:
    try:
        with borrowed(run.handle(), run.endpoint, ClusterKind.THREE_NODES) as grant:
            return TriedPart("Three nodes", "each can lead and upload", True), grant.handle
    except NotRun as lack:
        return TriedPart("Three nodes", str(lack), None), None
    except TiercheckError as error:
        return TriedPart("Three nodes", str(error), False), None


def _setting_names(cluster: Cluster) -> str:
    names = cluster.dialect.setting_names
    if not names:
        return "it takes Kafka's own"
    for key in (key for key, aliases in names.items() if aliases and key != "segment.bytes"):
        base = {**TIERED, **KEEP_LOCAL} if key.startswith(("local.", "remote.")) else PLAIN
        try:
            topic = cluster.create_topic(base)
            topic.alter({key: _SAMPLES.get(key, HOUR_MS if key.endswith(".ms") else _MIB)})
        except Unsupported:  # the survey has found it refused, so the file has a wrong name
            limits = (each for each in cluster.dialect.setting_limits if each.name == key)
            raise Inconclusive(
                f"{key}: {next((e.reason for e in limits), 'it is refused')}"
            ) from None
        except Inconclusive as error:
            raise Inconclusive(f"{key}: {error}") from None
    return f"all {len(names)} mapped settings are accepted and shown"


def _sealing(cluster: Cluster) -> str:
    dialect = cluster.dialect
    how = "by the command" if dialect.seal_command else _how(dialect.sealing_for(PLAIN))
    how += (
        f", and on a tiered topic {_how(dialect.tiered_sealing)}" if dialect.tiered_sealing else ""
    )
    if cluster.has(Capability.COMPACTION):
        cluster.compacted_log().run_cleaner()
        return f"{how}; a sealed segment was compacted"
    cluster.plain_log().write_segment()
    return f"{how}, though nothing has shown it, as the broker does not compact"


def _how(sealing: Sealing) -> str:
    if sealing.roll is Roll.BY_TIME:
        return f"by time, in {sealing.pause_s:.2g} s"
    return f"{'once past' if sealing.roll is Roll.LATE else 'at'} {sealing.segment_bytes} bytes"


def _uploads(cluster: Cluster) -> str:
    log = cluster.tiered_log(KEEP_LOCAL)
    log.wait_until_uploaded(log.write_segment().last_offset)
    asks = cluster.has(Capability.LAST_TIERED)
    return "seen by ListOffsets -5" if asks else "seen by finding the batches in the store"


def _cold_read(cluster: Cluster) -> str:
    log = cluster.tiered_log(KEEP_LOCAL)
    log.evict(log.write_segment().last_offset)
    proof = cluster.wait.witnesses[-1]
    log.expect_ledger()
    return proof


def _layout(cluster: Cluster) -> str:
    log = cluster.tiered_log(KEEP_LOCAL)
    log.wait_until_uploaded(log.write_segment().last_offset)
    cluster.wait.until("the store shows a segment of the topic", log.stored_segments)
    return f"{len(log.topic.object_keys())} objects were told to be a topic's"


def _store_fault(cluster: Cluster) -> str:
    log = cluster.tiered_log(KEEP_LOCAL)
    hold = cluster.faults.hold(Operation.COPY, log.topic)
    log.write_segment()
    hold.wait_until_hit()
    where = "around the plugin" if cluster.has(Control.PLUGIN_FAULTS) else "in the S3 proxy"
    return f"an upload was held {where}"


def _restart(cluster: Cluster) -> str:
    log = cluster.plain_log()
    log.write(*log.entries())
    cluster.restart()
    log.expect_ledger()
    return "it came back with its data"
