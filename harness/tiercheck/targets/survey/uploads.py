"""The probe of tiering: whether a broker uploads, when it does, and what shows it."""

from functools import partial

from tiercheck.checks.cluster import COMPACTED, HOUR_MS, KEEP_LOCAL, PLAIN, TIERED, Cluster
from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.errors import TargetUnavailable
from tiercheck.faults.rules import Operation
from tiercheck.kafka.admin import Settings, setting_text
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Control, Sealing, SettingLimit
from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.targets.survey.background import Sightings
from tiercheck.targets.survey.eviction import (
    choose_cold_read_proof,
    keep_stated_proof,
    likeliest_proof,
    trusts,
)
from tiercheck.targets.survey.sealing_trials import Effect, HasHappened, usual_sealing
from tiercheck.targets.survey.settings import (
    add_limit,
    fit_settings,
    note_unshown,
    smallest_segment,
    try_settings,
)
from tiercheck.targets.survey.surveyor import FeatureProbe, cause_of
from tiercheck.targets.survey.timers import Chore
from tiercheck.tiering.cold_reads import EVICT
from tiercheck.wire.codes import OffsetQuery

_SWITCH = "remote.storage.enable"
_BOUNDS = (Capability.LOCAL_START, Capability.LAST_TIERED)
# Each holds uploads back, and has a value that does not.
_BRAKES: dict[Capability, tuple[str, bool | int, bool | int]] = {
    Capability.COPY_DISABLE: ("remote.log.copy.disable", True, False),
    Capability.COPY_LAG: ("remote.copy.lag.ms", HOUR_MS, 0),
}
_UNSEEN = (
    "no object in the store holds an uploaded batch: the layout or the prefix is wrong, or objects "
    "are compressed or encrypted"
)
_ANSWER_S = 8
_UPLOAD_DELAY_MS = 2000


class TieringProbe:
    """Decides tiering, and all that rests on it."""

    def __init__(self, sightings: Sightings) -> None:
        self.size = sightings.size  # of a tiered topic
        self._is_offered = False
        self._sightings = sightings
        self._surveyor = sightings.surveyor

    def as_probe(self) -> FeatureProbe:
        """What the surveyor runs."""
        features = (Capability.TIERING, Capability.TIERED_COMPACTION, *_BRAKES)
        tiers = (Capability.LOCAL_TIER, Capability.BACKGROUND_UPLOAD)
        return FeatureProbe((*features, *tiers), self._run)

    def _run(self) -> None:
        surveyor = self._surveyor
        objection = self._fit_tiered_topics()
        surveyor.is_soon_so(lambda: all(map(surveyor.is_decided, _BOUNDS)), _ANSWER_S)
        is_seen = self._look_for_an_upload(objection)
        if not surveyor.has(Capability.TIERING):
            return
        if objection and is_seen:  # every topic is tiered, so checks need not ask for that
            self._do_without_the_switch(objection)
        # These stand unless the broker shows otherwise, also if it fails the rest of the probe.
        surveyor.found(Capability.LOCAL_TIER)
        surveyor.found(Capability.BACKGROUND_UPLOAD)
        surveyor.change_dialect(cold_read_proof=likeliest_proof(surveyor))
        self._try_tiered_compaction()
        if not surveyor.echoes_any_setting:
            self._read_brakes_back()
        if is_seen:
            self._follow_an_upload()
        else:
            self._presume_kafkas_tiers()

    def _fit_tiered_topics(self) -> str:
        """Gives the broker's objection to a tiered topic, if it has one."""
        surveyor = self._surveyor
        switch: Settings = {_SWITCH: True}
        answer = try_settings(surveyor, switch, self.size.settings)
        if answer.refusal and (
            size := smallest_segment(surveyor, switch, self.size.size_bytes + 1)
        ):
            self.size, answer = size, try_settings(surveyor, switch, size.settings)
        objection = answer.objection(_SWITCH, "true")
        self._is_offered = answer.is_taken
        note_unshown(surveyor, answer)
        base: Settings = {**self.size.settings, **({} if objection else switch)}
        if not objection or self._is_watched:
            fit_settings(surveyor, EVICT, base)
            fit_settings(surveyor, KEEP_LOCAL, base)
        return objection

    def _look_for_an_upload(self, objection: str) -> bool:
        surveyor, feature = self._surveyor, Capability.TIERING
        if not self._is_watched and objection:
            surveyor.missed(feature, objection, is_offered=False)
            return False
        if not self._is_watched and not any(trusts(surveyor, bound) for bound in _BOUNDS):
            reason = "nothing would show an upload: neither ListOffsets -4 or -5, nor a [store]"
            presume = not surveyor.echoes_any_setting
            surveyor.missed(feature, reason, is_offered=self._is_offered, presume=presume)
            return False
        settings = {k: v for k, v in TIERED.items() if k != _SWITCH or not objection}
        # ListOffsets -4 shows an upload only once it is evicted.
        is_direct = self._is_watched or trusts(surveyor, Capability.LAST_TIERED)
        chores = [Chore.UPLOAD] if is_direct else [Chore.UPLOAD, Chore.RETENTION]
        chore = max(chores, key=surveyor.timers.interval_s)
        sighting = self._sightings.look_for(
            feature,
            Effect(chore, settings, self._write_record),
            f"{objection}, and it uploaded nothing" if objection else "nothing was uploaded",
            is_offered=self._is_offered,
            size=self.size,
        )
        return sighting is not None

    def _write_record(self, context: Context, log: Log) -> HasHappened:
        (record,) = log.write(*log.entries(1))

        def is_uploaded() -> bool:
            if self._is_stored(log, record.offset) or self._is_tiered(log, record.offset):
                return True
            asks = trusts(self._surveyor, Capability.LOCAL_START)
            return asks and log.local_start() > max(record.offset, log.log_start())

        return is_uploaded

    def _do_without_the_switch(self, objection: str) -> None:
        add_limit(self._surveyor, SettingLimit(_SWITCH, "true", None, objection))

    def _try_tiered_compaction(self) -> None:
        surveyor = self._surveyor
        base: Settings = {**self.size.settings, _SWITCH: True}
        answer = try_settings(surveyor, {"cleanup.policy": "compact"}, base)
        if objection := answer.objection("cleanup.policy", "compact"):
            reason = f"on a tiered topic {objection}"
            surveyor.missed(Capability.TIERED_COMPACTION, reason, is_offered=False)
            return
        surveyor.found(Capability.TIERED_COMPACTION)
        own = {key: v for key, v in COMPACTED.items() if key not in PLAIN}
        fit_settings(surveyor, own, {**base, "cleanup.policy": "compact"})

    def _read_brakes_back(self) -> None:
        for feature, (name, _, released) in _BRAKES.items():
            answer = try_settings(self._surveyor, {name: released})
            if objection := answer.objection(name, setting_text(released)):
                self._surveyor.missed(feature, objection, is_offered=False)
            else:
                self._surveyor.found(feature)

    def _presume_kafkas_tiers(self) -> None:
        """For a broker that owes tiering, or whose timers are too slow to show it."""
        surveyor = self._surveyor
        for feature in filter(lambda each: not surveyor.is_decided(each), _BRAKES):
            surveyor.missed(feature, "no upload was seen that it could have held back")
        keep_stated_proof(surveyor)
        is_store_alone = self._is_watched and not trusts(surveyor, Capability.LAST_TIERED)
        if is_store_alone and not surveyor.timers.is_slow(Chore.UPLOAD):
            with surveyor.cluster() as (context, _):
                if context.watch.may_have_missed_uploads():
                    self._distrust_the_store(f"it uploads nothing, or {_UNSEEN}")

    def _follow_an_upload(self) -> None:
        surveyor = self._surveyor
        sealing = self._sealing()
        with surveyor.cluster(
            sealing=sealing, tiered_sealing=None, cold_read_proof=ColdReadProof.STORE_JOURNAL
        ) as (context, cluster):
            braked = self._begin_braking(cluster) if surveyor.echoes_any_setting else {}
            kept, evicted = cluster.tiered_log(KEEP_LOCAL), cluster.tiered_log()
            self._find_when_it_uploads(cluster, kept)
            self._find_what_shows_uploads(kept, kept.write_segment(kept.entries(1)).last_offset)
            evicted.write_segment(evicted.entries(1))  # only now, or the two might share an object
            choose_cold_read_proof(surveyor, context, kept, evicted)
            for feature, log in braked.items():
                offset = log.ledger.records[0].offset
                if self._is_stored(log, offset) or self._is_tiered(log, offset):
                    surveyor.missed(feature, "the broker takes the setting, and uploads as ever")
                else:
                    surveyor.found(feature)

    def _sealing(self) -> Sealing:
        shown = self._sightings.seen[Capability.TIERING].sealing
        return shown or usual_sealing(self.size, self._surveyor.given.rolls)

    def _begin_braking(self, cluster: Cluster) -> dict[Capability, Log]:
        """Seals a record under each brake, before those whose upload is then waited for."""
        braked = {}
        for feature, (name, applied, _) in _BRAKES.items():
            settings: Settings = {**KEEP_LOCAL, name: applied}
            try:
                (log := cluster.tiered_log(settings)).write_segment(log.entries(1))
                braked[feature] = log
            except Inconclusive as refusal:
                self._surveyor.missed(feature, cause_of(refusal), is_offered=False)
        return braked

    def _find_when_it_uploads(self, cluster: Cluster, log: Log) -> None:
        def is_stored_by_its_acknowledgement() -> bool:
            return self._is_stored(log, log.write(*log.entries(1))[0].offset)

        waits = all(is_stored_by_its_acknowledgement() for _ in range(2))
        if waits and cluster.has(Control.GATE):  # a quick background upload would look the same
            delay = cluster.faults.delay(Operation.COPY, log.topic, _UPLOAD_DELAY_MS)
            waits = is_stored_by_its_acknowledgement()
            delay.heal()
        if waits:
            reason = "a record is in the store before it is acknowledged"
            self._surveyor.missed(Capability.BACKGROUND_UPLOAD, reason)

    def _find_what_shows_uploads(self, log: Log, offset: int) -> None:
        surveyor = self._surveyor
        asks = trusts(surveyor, Capability.LAST_TIERED)
        is_stored, is_tiered = (partial(f, log, offset) for f in (self._is_stored, self._is_tiered))
        patience_s = surveyor.timers.patience_s(Chore.UPLOAD)
        if not (asks or self._is_watched) or surveyor.timers.is_slow(Chore.UPLOAD):
            return
        is_uploaded = surveyor.is_soon_so(lambda: is_stored() or is_tiered(), patience_s / 2)
        if self._is_watched and not is_uploaded:
            return  # one upload was seen, so the checks may judge why this one was not
        # Checks do without a query that is missed here, so one that is owed gets more time.
        lag_s = patience_s / 2 if surveyor.owes(Capability.LAST_TIERED) else _ANSWER_S / 2
        if asks and not surveyor.is_soon_so(is_tiered, lag_s):
            reason = "it does not reach an offset that is uploaded"
            surveyor.missed(Capability.LAST_TIERED, reason)
        if self._is_watched and not surveyor.is_soon_so(is_stored, _ANSWER_S):
            self._distrust_the_store(_UNSEEN)

    def _distrust_the_store(self, reason: str) -> None:
        surveyor, handle = self._surveyor, self._surveyor.handle
        assert handle.store is not None
        dialect = handle.dialect
        lost = [Control.STORE, Control.S3_FAULTS, Control.STORE_LINK]
        lost += [Control.GATE] if handle.store.is_tapped_by_proxy else []
        lost += [] if surveyor.has(Capability.LAST_TIERED) else [Control.UPLOADS]
        asks = dialect.cold_read_proof is ColdReadProof.LOCAL_START and not dialect.wipes
        lost += [] if asks else [Control.COLD_READS]
        surveyor.change(store=lambda _: None)
        surveyor.withhold(reason, *lost)

    @property
    def _is_watched(self) -> bool:
        store = self._surveyor.handle.store
        return store is not None and store.watch is not None

    def _is_stored(self, log: Log, offset: int) -> bool:
        return self._is_watched and log.last_stored() >= offset

    def _is_tiered(self, log: Log, offset: int) -> bool:
        if not trusts(self._surveyor, Capability.LAST_TIERED):
            return False
        try:
            return log.list_offset(OffsetQuery.LAST_TIERED).offset >= offset
        except (PromiseBroken, TargetUnavailable) as error:
            self._surveyor.missed(Capability.LAST_TIERED, cause_of(error))
            return False
