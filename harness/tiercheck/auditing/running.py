"""One audit of a running cluster."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime

from tiercheck.audit.cluster import TIMEOUT_S, CannotCheck, ClusterReader
from tiercheck.audit.consistency import Consistency
from tiercheck.audit.listing import SCHEMES, KeyScheme
from tiercheck.audit.model import Audit, SettingsMistake, Unchecked
from tiercheck.audit.paced_store import DEFAULT_REQUESTS_PER_S, PacedStore
from tiercheck.audit.second_looks import PATIENCE_S
from tiercheck.audit.survey import Survey
from tiercheck.catalogue.conditions import ClusterFacts, Settings, TopicFacts
from tiercheck.catalogue.exposure import exposure, upgrade_changes
from tiercheck.errors import UsageError
from tiercheck.inspection.inspector import inspect_live
from tiercheck.kafka.session import Session
from tiercheck.kafka.transport import TcpTransport
from tiercheck.stores.base import StoreError
from tiercheck.stores.kinds import backend_of, open_store
from tiercheck.targets.target_file.target import DescribedTarget
from tiercheck.waiting.clock import SystemClock
from tiercheck.wire import remote_log_metadata

_CONSISTENCY = "the metadata, the store and the offsets"
_NO_STORE = "No store was given, so missing, damaged and orphaned objects were not looked for."


@dataclass(frozen=True)
class AuditOptions:
    """What to audit, and how gently."""

    topics: tuple[str, ...] = ()  # patterns; none is all
    deep: bool = False
    upgrade_to: str | None = None
    requests_per_s: float = DEFAULT_REQUESTS_PER_S
    patience_s: float = PATIENCE_S


def run_audit(
    target: DescribedTarget, options: AuditOptions, tell: Callable[[str], None]
) -> tuple[Audit, list[str]]:
    """Returns the audit, and the whole keys of the orphans."""
    assert target.access is not None
    clock = SystemClock()
    audit = Audit(cluster=target.name, started_at=datetime.now(UTC).replace(microsecond=0))
    began_s, orphan_keys = clock.monotonic_s(), []
    target.access.reach()
    with ExitStack() as cleanup:
        transport = cleanup.enter_context(closing(TcpTransport(TIMEOUT_S, target.access.security)))
        cluster = ClusterReader(Session(target.access.address, transport))
        try:
            tell("Reading the topics and their settings")
            survey = Survey(
                cluster, _open_store(target, options, audit, cleanup), options.topics, tell
            )
            audit.checked.topics = len(survey.topics)
            brokers = _broker_settings(cluster, audit)
            _add_exposure(survey, brokers, target.kafka_release, options.upgrade_to, audit)
            tell("Comparing the metadata, the store and the offsets")
            first = next(iter(brokers.values()), None)
            consistency = Consistency(survey, audit, first, clock, tell, options.patience_s)
            consistency.judge(deep=options.deep)
            orphan_keys = consistency.orphan_keys
            is_found = survey.topics or survey.table.logs or survey.objects
            if options.topics and not is_found:
                cluster.topics([each for each in options.topics if not set("*?[") & set(each)])
                if not cluster.unreadable:
                    raise UsageError("--topic matches no topic that this client can see")
        except (CannotCheck, StoreError) as error:
            audit.unchecked.append(Unchecked(_CONSISTENCY, str(error)))
    by_cause = defaultdict(list)
    for topic, why in sorted(cluster.unreadable.items()):
        if topic != remote_log_metadata.TOPIC:
            by_cause[why].append(topic)
    audit.unchecked += [
        Unchecked("some topics", why, tuple(names)) for why, names in by_cause.items()
    ]
    audit.seconds = round(clock.monotonic_s() - began_s, 1)
    return audit, [_prefix_of(target) + key for key in orphan_keys]


def _prefix_of(target: DescribedTarget) -> str:
    """What makes a key whole within its bucket or container, or within `store.path`."""
    if (prefix := getattr(target.own_store(), "key_prefix", None)) is not None:
        return str(prefix)
    folder = target.described.store.prefix.strip("/") if target.described.store else ""
    return folder and f"{folder}/"


def _open_store(
    target: DescribedTarget, options: AuditOptions, audit: Audit, cleanup: ExitStack
) -> tuple[PacedStore, KeyScheme] | None:
    if (place := target.own_store()) is None or (described := target.described.store) is None:
        audit.notes.append(_NO_STORE)
        if options.deep:
            audit.unchecked.append(Unchecked("the contents of segments", "--deep needs a [store]"))
        return None
    if (scheme := SCHEMES.get(described.layout)) is None:
        layouts = " or ".join(f'"{name}"' for name in SCHEMES)
        audit.unchecked.append(Unchecked("the store", f"an audit needs store.layout = {layouts}"))
        return None
    store, is_local = cleanup.enter_context(open_store(place)), isinstance(place, str)
    rate = None if is_local else options.requests_per_s
    return PacedStore(store, backend_of(place), rate), scheme


def _broker_settings(cluster: ClusterReader, audit: Audit) -> dict[int, Settings]:
    nodes = cluster.nodes()
    try:
        brokers = {node_id: cluster.broker_settings(node_id) for node_id in nodes}
    except CannotCheck as error:
        audit.unchecked.append(Unchecked("the brokers' settings", str(error)))
        return {}
    found = defaultdict(list)
    for node_id, settings in brokers.items():
        for each in inspect_live(settings, len(nodes)):
            found[each.severity, each.kind, each.key, each.problem, each.why, each.remedy].append(
                node_id
            )
    audit.settings = [SettingsMistake(*said, tuple(ids)) for said, ids in sorted(found.items())]
    return brokers


def _add_exposure(
    survey: Survey,
    brokers: dict[int, Settings],
    like: str | None,
    upgrade_to: str | None,
    audit: Audit,
) -> None:
    cluster = survey.cluster
    if (release := like) is None and (line := cluster.release()):
        release = f"{line}.0"
        audit.notes.append(
            f"The cluster shows only that it is Kafka {line}, so {release} is assumed."
            " --like names another."
        )
    if release is None:
        why = "the cluster does not show its release; name it with --like kafka:VERSION"
        audit.notes.append(f"No known defects are listed, since {why}.")
        if upgrade_to:
            audit.unchecked.append(Unchecked(f"the upgrade to {upgrade_to}", why))
        return
    plugins = (b.values.get("remote.log.storage.manager.class.name") for b in brokers.values())
    facts = ClusterFacts(
        tuple(brokers.values()), len(cluster.nodes()), next(filter(None, plugins), None)
    )
    topics = [
        TopicFacts(name, own, survey.topics[name].replicas) for name, own in survey.settings.items()
    ]
    audit.kafka_version, audit.exposure = release, exposure(release, facts, topics)
    if upgrade_to:
        audit.upgrade = upgrade_changes(release, upgrade_to, facts, topics)
