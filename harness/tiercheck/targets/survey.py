"""Gets to know a broker that nobody has described in code. It trusts no name, and reads back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.checks.cluster import KEEP_LOCAL, PLAIN, Cluster
from tiercheck.checks.context import Context, lack_of
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.admin import Settings
from tiercheck.kafka.cluster_handle import (
    QUERY_CAPABILITIES,
    Capability,
    ClusterHandle,
    ColdReadProof,
    Control,
)
from tiercheck.kafka.permissions import Forbidden, raise_unless_deletable
from tiercheck.outcomes import NotRun, Unsupported
from tiercheck.targets import readiness
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.waiting.waits import Expired
from tiercheck.wire import messages
from tiercheck.wire.codes import RETRIABLE_ERRORS, ConfigResource, ErrorCode

_MIB = 1024 * 1024
_SEGMENT_SIZES = (
    ("segment.bytes", 4096),
    ("internal.segment.bytes", 4096),  # from Kafka 4.1 the other has a minimum: KIP-1030
    ("segment.bytes", 16 * 1024),
    ("segment.bytes", _MIB),
)
_FOREVER_MS = str(2**63 - 1)
# What the checks take for granted, and a cluster's defaults may have changed.
_PINNED = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.before.max.ms": _FOREVER_MS,
    "message.timestamp.difference.max.ms": _FOREVER_MS,
    "compression.type": "producer",
    "max.message.bytes": "1048588",
    "max.compaction.lag.ms": _FOREVER_MS,
    "segment.jitter.ms": "0",
    "local.retention.ms": "-2",
    "local.retention.bytes": "-2",
    "remote.copy.lag.ms": "0",
    "index.interval.bytes": "128",  # or small segments would have empty indexes
}
_UPLOADS, _EVICTION = "remote.log.manager.task.interval.ms", "log.retention.check.interval.ms"
_KAFKAS_TIMERS_MS = {_UPLOADS: 30_000, _EVICTION: 300_000, "log.cleaner.backoff.ms": 15_000}
_OWN_BROKERS_TIMERS_MS = dict.fromkeys(_KAFKAS_TIMERS_MS, 2000)
_REFUSALS = (ErrorCode.INVALID_CONFIG, ErrorCode.POLICY_VIOLATION, ErrorCode.INVALID_REQUEST)
_UNSEEN = (
    "no object in the store holds an uploaded batch: the layout or the prefix is wrong, or objects "
    "are compressed or encrypted"
)


class Given(NamedTuple):
    """What the user has said, so that `survey` need not find it out."""

    background_s: float | None = None
    prompt_s: float | None = None
    round_s: float | None = None
    segment_bytes: int | None = None


def survey(context: Context, given: Given) -> ClusterHandle:
    """Finds out a broker's dialect and capabilities by trying them, and proves that it works.

    Returns the cluster's handle with those filled in.
    """
    if context.session.version_of(messages.CREATE_TOPICS) < 0:
        return context.handle  # every check then finds that unsupported
    found = _Survey(context)
    try:
        found.deadlines(given)
        found.refuse_to_litter()
        found.topic_defaults()
        found.segment_size(given.segment_bytes)
        found.placement()
        found.capabilities()
        found.tier_bounds()
        found.readiness()
        found.store()
        found.local_disk()
    except Forbidden as refusal:
        return replace(found.handle, refusal=str(refusal))
    return replace(found.handle, dialect=replace(found.handle.dialect, reads_settings_back=True))


class _Survey:
    def __init__(self, context: Context) -> None:
        self.handle = context.handle
        self._first = context

    def deadlines(self, given: Given) -> None:
        """Timers that a foreign cluster does not show are taken to be Kafka's slow defaults."""
        timers_ms = dict(_KAFKAS_TIMERS_MS if self.handle.is_foreign else _OWN_BROKERS_TIMERS_MS)
        context = self._first
        with suppress(Forbidden, Unsupported):
            node_id, node = next(iter(context.session.nodes().items()))
            shown = context.admin.describe(ConfigResource.BROKER, str(node_id), node)
            timers_ms |= {k: int(v) for k in timers_ms if (v := shown.get(k) or "").isdecimal()}
        # An eviction waits for an upload, and then for its own timer.
        slowest_s = max(timers_ms[_UPLOADS] + timers_ms[_EVICTION], *timers_ms.values()) / 1000
        deadlines = Deadlines(
            background_s=given.background_s or round(30 + 3 * slowest_s),
            prompt_s=given.prompt_s or (10 if self.handle.is_foreign else 5),
            round_s=given.round_s or max(0.35, 1.75 * slowest_s),
        )
        self._change_dialect(deadlines=deadlines)

    def refuse_to_litter(self) -> None:
        """Raises unless topics can be deleted, which a broker tells of one that does not exist."""
        with self._cluster() as (context, cluster):
            raise_unless_deletable(context.session.allowed_operations(cluster.new_name()))
            (answer,) = context.admin.delete_topics(cluster.new_name())
        if answer.error == ErrorCode.TOPIC_DELETION_DISABLED:
            raise TargetUnavailable("it deletes no topic, so a run would leave hundreds behind")

    def topic_defaults(self) -> None:
        session = self._first.session
        has_default = session.version_of(messages.CREATE_TOPICS) >= 4  # KIP-464
        if not has_default and self.handle.dialect.replication_factor < 0:
            self._change_dialect(replication_factor=min(3, len(session.nodes())))
        shown = self._try(PLAIN, must_work=True) or {}
        own = self.handle.dialect.topic_settings
        pins = {
            key: value
            for key, value in _PINNED.items()
            if shown.get(key, value) != value and key not in own and self._takes({key: value})
        }
        self._change_dialect(topic_settings=pins | own)

    def segment_size(self, wanted_bytes: int | None) -> None:
        sizes = [(key, wanted_bytes or size_bytes) for key, size_bytes in _SEGMENT_SIZES]
        for setting, size_bytes in dict.fromkeys(sizes):
            if self._takes({setting: size_bytes}):
                self._change_dialect(segment_bytes_setting=setting, segment_bytes=size_bytes)
                return
        names = self.handle.dialect.setting_names
        self._change_dialect(setting_names={**names, "segment.bytes": ()})
        self._withhold(
            f"the broker takes no segment.bytes of {wanted_bytes or 'up to 1 MiB'}, so a segment "
            "cannot be sealed by size; see tiering.seal in a target file",
            Control.SEALING,
        )

    def placement(self) -> None:
        """The cluster chooses the nodes once, by its racks and its default number of replicas."""
        if not self.handle.is_foreign or len(self._first.session.nodes()) == 1:
            return
        with self._cluster() as (context, cluster):
            replicas = context.session.replicas_of(cluster.plain_log().topic.name)
            if cluster.try_create_topic(
                PLAIN, name=(name := cluster.new_name()), on=replicas
            ).accepted:
                cluster.open_topic(name)
                self._change_dialect(replicas=tuple(replicas))

    def capabilities(self) -> None:
        accepted = {
            each for each, settings in readiness.BY_SETTINGS.items() if self._takes(settings)
        }
        with self._cluster() as (context, cluster):
            accepted |= readiness.capabilities_by_version(context)
            log = cluster.plain_log()
            log.write(*log.entries(1))
            for query, capability in QUERY_CAPABILITIES.items():
                if capability not in accepted:
                    continue
                answer = context.wait.poll(
                    f"the broker gives a final answer to {capability}",
                    partial(context.probe.list_offset, log.name, query),
                    lambda answer: answer.error not in RETRIABLE_ERRORS,
                )
                if answer.error:
                    accepted.remove(capability)
            if Capability.TRANSACTIONS in accepted:
                try:
                    context.probe.init_producer(cluster.new_name())
                except Forbidden as refusal:
                    accepted.remove(Capability.TRANSACTIONS)
                    self._withhold(str(refusal), Capability.TRANSACTIONS)
        accepted |= readiness._OF_KAFKAS_LOG
        accepted |= readiness._OF_KAFKAS_TIERS if Capability.TIERING in accepted else set()
        self.handle = replace(self.handle, capabilities=frozenset(accepted))

    def tier_bounds(self) -> None:
        """An answer that is wrong where nothing is tiered proves no upload and no eviction.

        The capability stays, so that the checks of that answer can fail it.
        """
        with self._cluster() as (context, cluster):
            log = cluster.plain_log()
            log.write(*log.entries(1))
            asks = self.handle.dialect.cold_read_proof is ColdReadProof.LOCAL_START
            if asks and context.has(Capability.LOCAL_START) and (at := log.local_start()) > 0:
                self._withhold(_senseless(Capability.LOCAL_START, at), Control.COLD_READS)
            if context.has(Capability.LAST_TIERED) and (at := log.last_tiered()) >= 0:
                self._withhold(_senseless(Capability.LAST_TIERED, at), Control.UPLOADS)

    def readiness(self) -> None:
        with self._cluster() as (context, _):
            try:
                readiness.prove_working(context)
            except Expired as expired:
                if "uploaded" not in expired.condition or context.has(Capability.LAST_TIERED):
                    raise
                raise TargetUnavailable(f"it uploads nothing, or {_UNSEEN}") from None
            self.handle = readiness.with_metadata_topic(context)

    def store(self) -> None:
        """If ListOffsets -5 has shown the first upload, the store has yet to show it too."""
        handle = self.handle
        needs = (Capability.TIERING, Capability.LAST_TIERED, Control.UPLOADS, Control.SEALING)
        if handle.store is None or lack_of(handle, needs):
            return
        with self._cluster() as (context, cluster):
            log = cluster.tiered_log(KEEP_LOCAL)
            log.wait_until_uploaded(log.write_segment().last_offset)
            if _is_soon_so(context, lambda: log.last_stored() >= 0):
                return
        lost = [Control.STORE, Control.S3_FAULTS, Control.STORE_LINK]
        lost += [Control.GATE] if handle.store.is_tapped_by_proxy else []
        lost += [Control.COLD_READS] if _proves_by_store(handle) else []
        self.handle = replace(handle, store=None)
        self._withhold(_UNSEEN, *lost)

    def local_disk(self) -> None:
        """That no local file holds a batch proves nothing, unless one is seen to hold a new one."""
        handle, dialect = self.handle, self.handle.dialect
        is_diskless = dialect.setting_names.get("local.retention.bytes") == ()
        if dialect.cold_read_proof is not ColdReadProof.WIPE or (
            is_diskless and not dialect.wiped_paths
        ):
            return
        if lack_of(handle, [Capability.TIERING, Control.COLD_READS]):
            return
        with self._cluster() as (context, cluster):
            log = cluster.tiered_log(KEEP_LOCAL)
            (record,) = log.write(*log.entries(1))
            if _is_soon_so(context, partial(log.is_local, record.offset)):
                return
        self._withhold(
            "no file in ${data_dir} holds a new batch, so a wipe proves nothing: the broker keeps "
            "its data elsewhere, or compresses or encrypts it",
            Control.COLD_READS,
        )

    def _takes(self, settings: Settings) -> bool:
        return self._try(settings) is not None

    def _try(
        self, settings: Settings, *, must_work: bool = False
    ) -> Mapping[str, str | None] | None:
        """A new topic's settings, unless these are refused, ignored or clamped."""
        whole = {**self._first.handle.dialect.topic_settings, **settings}
        with self._cluster() as (context, cluster):
            name = cluster.new_name()
            try:
                answer = context.wait.poll(
                    "the broker either accepts a topic or refuses its settings",
                    lambda: cluster.try_create_bare_topic(name, whole),
                    lambda answer: (
                        answer.error not in (*RETRIABLE_ERRORS, ErrorCode.NOT_CONTROLLER)
                    ),
                    within_s=context.wait.deadlines.request_s,
                )
            except NotRun as lack:
                if isinstance(lack, Forbidden):
                    raise
                return None  # the target file says that it has no such setting
            if answer.error in _REFUSALS and not must_work:
                return None
            if not answer.accepted:
                raise TargetUnavailable(f"it refuses a topic with {whole}: {answer}")
            topic = cluster.open_topic(name)
            is_shown = context.admin.shows(name, settings)
            if must_work and not is_shown:
                raise TargetUnavailable(f"it does not show a topic's settings {dict(settings)}")
            return topic.settings() if is_shown else None

    @contextmanager
    def _cluster(self) -> Iterator[tuple[Context, Cluster]]:
        first = self._first
        context = Context(self.handle, first.control, first.random, exclusive=False)
        with closing(Cluster(context)) as cluster:
            yield context, cluster

    def _change_dialect(self, **changes: object) -> None:
        self.handle = replace(self.handle, dialect=replace(self.handle.dialect, **changes))

    def _withhold(self, reason: str, *needs: Capability | Control) -> None:
        withheld = self.handle.withheld | {need.value: reason for need in needs}
        self.handle = replace(self.handle, withheld=withheld)


def _is_soon_so(context: Context, observe: Callable[[], bool]) -> bool:
    with suppress(Expired):
        return context.wait.poll("it is so", observe, within_s=context.wait.deadlines.prompt_s)
    return False


def _senseless(query: Capability, offset: int) -> str:
    return f"{query} proves nothing, since it gives {offset} on a topic that is not tiered"


def _proves_by_store(handle: ClusterHandle) -> bool:
    dialect = handle.dialect
    return dialect.wipes or dialect.cold_read_proof is ColdReadProof.STORE_JOURNAL
