"""The order of a survey: a plain topic first, then every probe side by side, then the sum."""

from contextlib import suppress

from msgspec.structs import replace

from tiercheck.checks.cluster import PLAIN
from tiercheck.checks.context import Context
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, ColdReadProof, Control, Roll
from tiercheck.kafka.permissions import Forbidden, raise_unless_deletable
from tiercheck.kafka.transport import BadReply, NoReply
from tiercheck.outcomes import NotRun, PromiseBroken, Unsupported
from tiercheck.targets import readiness
from tiercheck.targets.survey.background import Sightings, background_probes
from tiercheck.targets.survey.given import RESTS_ON, Given, with_dependants
from tiercheck.targets.survey.requests import request_probes
from tiercheck.targets.survey.sealing_trials import cost_of, usual_sealing
from tiercheck.targets.survey.settings import SegmentSize, fit_plain_topics, smallest_segment
from tiercheck.targets.survey.surveyor import LIMIT_S, Surveyor
from tiercheck.targets.survey.timers import Chore, Timers
from tiercheck.targets.survey.uploads import TieringProbe
from tiercheck.tiering.sealing import SMALLEST_SEGMENT_BYTES
from tiercheck.wire import messages
from tiercheck.wire.codes import ConfigResource, ErrorCode

_CHORES = {
    Capability.TIERING: Chore.UPLOAD,
    Capability.LOCAL_TIER: Chore.RETENTION,
    Capability.TIME_RETENTION: Chore.RETENTION,
    Capability.SIZE_RETENTION: Chore.RETENTION,
    Capability.COMPACTION: Chore.CLEANING,
}
_TIER_QUERIES = (Capability.LOCAL_START, Capability.LAST_TIERED, Capability.PENDING_UPLOAD)
_DECLARED = "the target declares so"
_UNSEALABLE = (
    "the broker takes no segment.bytes of up to 48 MiB, and nothing else has sealed a segment; "
    "see tiering.seal in a target file"
)


def survey(context: Context, given: Given) -> ClusterHandle:
    """Finds out a broker's dialect and capabilities by making each thing happen once.

    Returns the cluster's handle with those filled in, after about a minute at most.
    """
    if context.session.version_of(messages.CREATE_TOPICS) < 0:
        return context.handle  # every check then finds that unsupported
    if context.first_cluster is not None and context.first_cluster.is_surveyed:
        return _like_the_first(context, context.first_cluster)
    context.progress(f"Surveying, for at most {LIMIT_S} s: trying topic settings")
    given = given._replace(lacks=with_dependants(given.lacks))
    if (
        given.cold_read is None
        and context.handle.dialect.cold_read_proof is not ColdReadProof.LOCAL_START
    ):
        given = given._replace(cold_read=context.handle.dialect.cold_read_proof)
    surveyor = Surveyor(context, given, _timers(context, given))
    surveyor.change(not_found=lambda _: dict.fromkeys(given.lacks, _DECLARED))
    try:
        size = _prove_a_plain_topic(surveyor, context)
    except Forbidden as refusal:
        return replace(surveyor.handle, refusal=str(refusal))
    sightings = Sightings(surveyor, size)
    tiering = TieringProbe(sightings)
    requests = request_probes(surveyor, readiness.capabilities_by_version(context))
    surveyor.run_side_by_side([tiering.as_probe(), *background_probes(sightings), *requests])
    with surveyor.lock:  # a probe that was given up may still be running
        _drop_what_has_lost_its_base(surveyor)
        _choose_sealing(sightings, tiering.size)
        chores = {chore for feature, chore in _CHORES.items() if surveyor.has(feature)}
        surveyor.change_dialect(
            deadlines=surveyor.timers.deadlines(chores), reads_settings_back=True
        )
        context.handle = replace(surveyor.handle, declared_lacks=given.lacks)
    return readiness.with_metadata_topic(context)


def _like_the_first(context: Context, first: ClusterHandle) -> ClusterHandle:
    """Clusters that were started alike get the same verdicts, and only one is waited for."""
    own = context.handle
    context.handle = replace(
        own,
        dialect=replace(first.dialect, seal_command=own.dialect.seal_command),
        capabilities=first.capabilities,
        store=own.store if first.store else None,
        withheld=first.withheld | own.withheld,
        refusal=first.refusal,
        is_surveyed=True,
        not_found=first.not_found,
        declared_lacks=first.declared_lacks,
    )
    readiness.prove_working(context)
    return context.handle


def _timers(context: Context, given: Given) -> Timers:
    shown: dict[str, str | None] = {}
    with suppress(NotRun, Unsupported, TargetUnavailable, LookupError):
        node_id, node = min(context.session.nodes().items())
        shown = context.admin.describe(ConfigResource.BROKER, str(node_id), node)
    return Timers(shown, given, is_foreign=context.handle.is_foreign)


def _prove_a_plain_topic(surveyor: Surveyor, first: Context) -> SegmentSize:
    """Nothing can be judged without one. Gives the size of its segments."""
    _refuse_to_litter(surveyor)
    has_default = first.session.version_of(messages.CREATE_TOPICS) >= 4  # KIP-464
    if not has_default and surveyor.handle.dialect.replication_factor < 0:
        surveyor.change_dialect(replication_factor=min(3, len(first.session.nodes())))
    fit_plain_topics(surveyor)
    size = smallest_segment(surveyor, {}) or SegmentSize(None, SMALLEST_SEGMENT_BYTES)
    surveyor.change_dialect(sealing=usual_sealing(size, surveyor.given.rolls))
    with surveyor.cluster() as (context, cluster):
        log = cluster.plain_log()
        # A wrong answer is for the checks to fail, but a refusal by the ACLs stops them all.
        with suppress(PromiseBroken):
            (record,) = log.write(*log.entries(1))
            with suppress(NoReply, BadReply):
                log.try_fetch(record.offset)
        if surveyor.handle.is_foreign and len(context.session.nodes()) > 1:
            # The cluster chooses the nodes once, by its racks and its default number of replicas.
            replicas, name = context.session.replicas_of(log.topic.name), cluster.new_name()
            if cluster.try_create_topic(PLAIN, name=name, on=replicas).accepted:
                cluster.open_topic(name)
                surveyor.change_dialect(replicas=tuple(replicas))
    return size


def _refuse_to_litter(surveyor: Surveyor) -> None:
    """Raises unless topics can be deleted, which a broker tells of one that does not exist."""
    with surveyor.cluster() as (context, cluster):
        try:
            raise_unless_deletable(context.session.allowed_operations(cluster.new_name()))
            (answer,) = context.admin.delete_topics(cluster.new_name())
        except (NoReply, BadReply):  # it may only stumble over an unknown name, which LOG-01 judges
            cluster.try_create_bare_topic(name := cluster.new_name(), {})
            (answer,) = context.admin.delete_topics(name)
    if answer.error == ErrorCode.TOPIC_DELETION_DISABLED:
        raise TargetUnavailable("it deletes no topic, so a run would leave hundreds behind")


def _drop_what_has_lost_its_base(surveyor: Surveyor) -> None:
    for feature, bases in RESTS_ON.items():
        # One that could not be tried, for want of an ACL, may still be there.
        for base in (b for b in bases if not surveyor.has(b) and b not in surveyor.handle.withheld):
            surveyor.missed(feature, f"it rests on {base}", is_offered=False)
    if not surveyor.has(Capability.TIERING):
        for query in filter(surveyor.has, _TIER_QUERIES):
            surveyor.missed(query, f"it rests on {Capability.TIERING}")
    if not surveyor.has(Capability.LAST_TIERED) and surveyor.has(Capability.PENDING_UPLOAD):
        surveyor.missed(Capability.PENDING_UPLOAD, f"it rests on {Capability.LAST_TIERED}")


def _choose_sealing(sightings: Sightings, tiered_size: SegmentSize) -> None:
    """One way must serve every chore, so the costliest that any of them needed is taken."""
    surveyor, size, seen = sightings.surveyor, sightings.size, dict(sightings.seen)
    shown = {feature: each.sealing for feature, each in seen.items() if each.sealing}
    tiered = None
    if tiered_size != size:
        tiered = shown.pop(Capability.TIERING, usual_sealing(tiered_size, surveyor.given.rolls))
    sealing = max(shown.values(), key=cost_of, default=usual_sealing(size, surveyor.given.rolls))
    surveyor.change_dialect(
        sealing=sealing,
        tiered_sealing=tiered,
        segment_bytes=sealing.segment_bytes,
        segment_bytes_setting=size.setting or "segment.bytes",
    )
    has_command = bool(surveyor.handle.dialect.seal_command)
    needs_rolls = surveyor.has(Capability.COMPACTION) or surveyor.has(Capability.TIERING)
    if needs_rolls and not (size.setting or has_command or seen):
        surveyor.withhold(_UNSEALABLE, Control.SEALING)
    ways = filter(None, (sealing, tiered))
    is_as_kafka = all(
        w.roll is Roll.EARLY and w.size_setting and w.topic_settings is not None for w in ways
    )
    telling = [seen[each] for each in (Capability.COMPACTION, Capability.TIERING) if each in seen]
    if not all(each.waits_for_a_roll for each in telling):
        surveyor.missed(Capability.SEGMENTS, "a record was cleaned or uploaded without a roll")
    elif has_command or not is_as_kafka:
        surveyor.missed(Capability.SEGMENTS, "a filler of segment.bytes does not roll a segment")
    elif telling or needs_rolls or not surveyor.echoes_any_setting:
        surveyor.found(Capability.SEGMENTS)
    else:
        surveyor.missed(Capability.SEGMENTS, "it does nothing that would show a roll")
