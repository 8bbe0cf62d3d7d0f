"""Probes of what a broker does to a log in the background: compaction and retention."""

from dataclasses import dataclass, field

from tiercheck.checks.cluster import COMPACTED, HOUR_MS, PLAIN
from tiercheck.checks.context import Context
from tiercheck.checks.ledger import put
from tiercheck.checks.log import Log
from tiercheck.kafka.admin import Settings
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.reader import delivered_records
from tiercheck.targets.survey.sealing_trials import Effect, HasHappened, SealingTrials, Sighting
from tiercheck.targets.survey.settings import SegmentSize, fit_settings, note_unshown, try_settings
from tiercheck.targets.survey.surveyor import FeatureProbe, Surveyor
from tiercheck.targets.survey.timers import Chore
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

_RETAINED_BYTES = 64


@dataclass
class Sightings:
    """Looks for effects, and keeps what it has seen of each feature."""

    surveyor: Surveyor
    size: SegmentSize  # of an untiered topic
    seen: dict[Capability, Sighting] = field(default_factory=dict)

    def look_for(
        self,
        feature: Capability,
        effect: Effect,
        in_vain: str,
        *,
        is_offered: bool,
        size: SegmentSize | None = None,
    ) -> Sighting | None:
        """Decides the feature. It `is_offered` if the broker shows the setting that asks for it."""
        surveyor, timers, chore = self.surveyor, self.surveyor.timers, effect.chore
        if timers.is_out_of_reach(chore):
            reason = f"it was not waited for, as {chore} is {timers.interval_s(chore):g} s"
            surveyor.missed(feature, reason, is_offered=is_offered, presume=True)
            return None
        may_write_much = chore is Chore.UPLOAD and is_offered and surveyor.owes(feature)
        trials = SealingTrials(surveyor, effect, size or self.size)
        sighting = trials.run(may_try_large_segments=may_write_much and not timers.is_slow(chore))
        if sighting is None:
            # A broker that knows which settings exist has promised something by taking this one.
            presume = timers.is_slow(chore) and not surveyor.echoes_any_setting
            reason = f"{in_vain} within {timers.patience_s(chore):g} s"
            surveyor.missed(feature, reason, is_offered=is_offered, presume=presume)
        else:
            self.seen[feature] = sighting
            surveyor.found(feature)
        return sighting


def background_probes(sightings: Sightings) -> list[FeatureProbe]:
    """One probe each for compaction, retention by time and retention by size."""
    surveyor = sightings.surveyor

    def takes(feature: Capability, name: str, value: str | int) -> bool | None:
        """None if the broker refuses the setting, and otherwise whether it shows it."""
        answer = try_settings(surveyor, {name: value})
        if objection := answer.objection(name, value):
            surveyor.missed(feature, objection, is_offered=False)
            return None
        note_unshown(surveyor, answer)
        return answer.is_taken

    def compaction() -> None:
        feature = Capability.COMPACTION
        if (is_shown := takes(feature, "cleanup.policy", "compact")) is None:
            return
        base: Settings = {"cleanup.policy": "compact"}
        own = {key: v for key, v in COMPACTED.items() if key not in PLAIN}
        fit_settings(surveyor, own, base)
        fit_settings(surveyor, {"delete.retention.ms": 0}, base)
        effect = Effect(Chore.CLEANING, COMPACTED, _supersede_a_record)
        sightings.look_for(feature, effect, "no superseded record was removed", is_offered=is_shown)

    def time_retention() -> None:
        feature = Capability.TIME_RETENTION
        if (is_shown := takes(feature, "retention.ms", HOUR_MS)) is not None:
            effect = Effect(Chore.RETENTION, {**PLAIN, "retention.ms": HOUR_MS}, _write_old_record)
            in_vain = "no record with a timestamp beyond retention.ms was removed"
            sightings.look_for(feature, effect, in_vain, is_offered=is_shown)

    def size_retention() -> None:
        feature = Capability.SIZE_RETENTION
        if (is_shown := takes(feature, "retention.bytes", _RETAINED_BYTES)) is not None:
            settings = {**PLAIN, "retention.bytes": _RETAINED_BYTES}
            effect = Effect(Chore.RETENTION, settings, _write_record)
            in_vain = "no record beyond retention.bytes was removed"
            sightings.look_for(feature, effect, in_vain, is_offered=is_shown)

    return [
        FeatureProbe((Capability.COMPACTION,), compaction),
        FeatureProbe((Capability.TIME_RETENTION,), time_retention),
        FeatureProbe((Capability.SIZE_RETENTION,), size_retention),
    ]


def _supersede_a_record(context: Context, log: Log) -> HasHappened:
    (older,), _ = log.write(put("key", "older")), log.write(put("key", "newer"))
    return lambda: _is_gone(context, log, older)


def _write_old_record(context: Context, log: Log) -> HasHappened:
    (record,) = log.write(*log.entries(1, at_ms=log.wait.clock.now_ms() - 2 * HOUR_MS))
    return lambda: _is_gone(context, log, record)


def _write_record(context: Context, log: Log) -> HasHappened:
    (record,) = log.write(*log.entries(1))
    return lambda: _is_gone(context, log, record)


def _is_gone(context: Context, log: Log, record: Record) -> bool:
    """An empty reply or an error would not show that: log start or a later batch does."""
    if log.log_start() > record.offset:
        return True
    reply = context.probe.fetch({log.name: record.offset}, partition_max_bytes=1)[log.name]
    served = delivered_records(reply, Isolation.READ_UNCOMMITTED)
    is_past = any(batch.header.last_offset >= record.offset for batch in reply.batches)
    return is_past and all(each.value != record.value for each in served)
