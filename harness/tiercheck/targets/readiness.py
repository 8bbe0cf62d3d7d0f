"""Finds out what a cluster accepts, and proves that it works before any check trusts it."""

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from tiercheck.checks.cluster import COMPACTED, KEEP_LOCAL, TIERED, Cluster
from tiercheck.checks.context import Context
from tiercheck.checks.expect import expect_records
from tiercheck.kafka.admin import Settings
from tiercheck.kafka.cluster_handle import QUERY_CAPABILITIES, Capability, ClusterHandle, Control
from tiercheck.wire import messages, remote_log_metadata
from tiercheck.wire.codes import ConfigResource, ErrorCode

_BY_SETTINGS: dict[Capability, Settings] = {
    Capability.TIERING: TIERED,
    Capability.COMPACTION: COMPACTED,
    Capability.TIERED_COMPACTION: {**TIERED, **COMPACTED},
    Capability.COPY_DISABLE: {"remote.log.copy.disable": False},
    Capability.COPY_LAG: {"remote.copy.lag.ms": 0},
}
_BY_VERSION = {
    Capability.IDEMPOTENCE: (messages.INIT_PRODUCER_ID, 0),
    Capability.TRANSACTIONS: (messages.END_TXN, 0),
    Capability.DELETE_RECORDS: (messages.DELETE_RECORDS, 0),
    **{c: (messages.LIST_OFFSETS, query.min_version) for query, c in QUERY_CAPABILITIES.items()},
}
_OF_KAFKAS_LOG = {Capability.TIME_RETENTION, Capability.SIZE_RETENTION, Capability.SEGMENTS}
_OF_KAFKAS_TIERS = {Capability.LOCAL_TIER, Capability.BACKGROUND_UPLOAD}
# A JVM's first upload loads many classes, and creates the topic of the segment metadata.
_FIRST_UPLOAD_DEADLINES = 2
_CLUSTER_DEFAULTS = (ConfigResource.BROKER, "")


def prove_ready(context: Context) -> ClusterHandle:
    """Proves that a broker of a known dialect works, and adds what it accepts to its handle."""
    with closing(Cluster(context)) as cluster:
        accepted = capabilities_by_version(context) | {
            capability
            for capability, settings in _BY_SETTINGS.items()
            if _accepts(context, cluster.new_name(), settings)
        }
    accepted |= _OF_KAFKAS_LOG | (_OF_KAFKAS_TIERS if Capability.TIERING in accepted else set())
    context.handle = replace(context.handle, capabilities=frozenset(accepted))
    prove_working(context)
    return with_metadata_topic(context)


def capabilities_by_version(context: Context) -> set[Capability]:
    """The capabilities that the broker's API versions show."""
    versions = _BY_VERSION.items()
    return {each for each, (api, least) in versions if context.session.version_of(api) >= least}


def with_metadata_topic(context: Context) -> ClusterHandle:
    """The handle, with `__remote_log_metadata` noted if the first upload has created it."""
    handle = context.handle
    if handle.is_foreign or not context.session.metadata(remote_log_metadata.TOPIC).leaders:
        return handle
    return replace(handle, capabilities=handle.capabilities | {Capability.METADATA_TOPIC})


def prove_working(context: Context) -> None:
    """Writes and reads, and tiers one segment if the broker accepts that."""
    with closing(Cluster(context)) as cluster:
        _write_and_read(context, cluster)
        if _is_seen(context, Capability.TRANSACTIONS):
            # The first transaction would otherwise pay for loading the coordinator.
            name = f"{context.handle.name_prefix}-readiness"
            cluster.wait.poll(
                "the transaction coordinator is loaded",
                lambda: cluster.probe.init_producer(name)[0],
                lambda error: error == ErrorCode.NONE,
            )


def prove_nodes_ready(context: Context) -> None:
    """Proves that every replica is in sync, and that each node can lead and upload."""
    with closing(Cluster(context)) as cluster:
        context.nodes.wait_until_whole()
        for node_id in context.nodes.addresses:
            _write_and_read(context, cluster, on=[node_id])
        context.nodes.wait_until_whole()  # the first upload may have created an internal topic


def broker_defaults(context: Context) -> set[str]:
    """The names of the cluster-wide broker settings that are set, if checks may change those."""
    can_change = context.has(Control.BROKER_SETTINGS)
    return set(context.admin.describe(*_CLUSTER_DEFAULTS)) if can_change else set()


def restore_defaults(context: Context, first: set[str]) -> None:
    """Removes the broker defaults that are not among the `first`."""
    if left := broker_defaults(context) - first:
        context.admin.alter(*_CLUSTER_DEFAULTS, dict.fromkeys(left))
        context.wait.poll(
            "the broker's defaults are restored", lambda: broker_defaults(context) <= first
        )


def _accepts(context: Context, name: str, settings: Settings) -> bool:
    answer = context.wait.poll(
        "the broker either accepts a topic or refuses its settings",
        lambda: context.admin.create_topic(name, settings, validate_only=True),
        # Any other error, taken for a refusal, would turn a whole area into `unsupported`.
        lambda answer: answer.error in (ErrorCode.NONE, ErrorCode.INVALID_CONFIG),
    )
    return answer.accepted


def _is_doubted(context: Context) -> bool:
    return context.has(Capability.LAST_TIERED) and not _is_seen(context, Capability.LAST_TIERED)


def _is_seen(context: Context, feature: Capability) -> bool:
    """One that is only owed may be broken or slow, which is for the checks to find."""
    return context.has(feature) and feature not in context.handle.not_found


def _write_and_read(context: Context, cluster: Cluster, *, on: Sequence[int] = ()) -> None:
    tiered = _is_seen(context, Capability.TIERING)
    # Nothing is evicted: a broker that does that wrongly is for the checks to fail.
    log = cluster.tiered_log(KEEP_LOCAL, on=on) if tiered else cluster.plain_log(on=on)
    written = log.write(*log.entries())
    if not context.handle.is_surveyed:  # a stranger's reads are for the checks to judge
        expect_records("a plain read", log.read(0), written)
    is_shown = cluster.has(Control.UPLOADS) and not _is_doubted(context)
    if tiered and is_shown and cluster.has(Control.SEALING):
        log.seal()
        cluster.wait.poll(
            "a first segment is uploaded",
            log.last_tiered,
            lambda offset: offset >= 0,
            within_s=_FIRST_UPLOAD_DEADLINES * cluster.wait.deadlines.background_s,
        )
