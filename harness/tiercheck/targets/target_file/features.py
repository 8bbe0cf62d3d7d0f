"""What a target file says or implies about its broker's features, as the survey takes it."""

from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Roll
from tiercheck.targets.survey.given import (
    FEATURES,
    Given,
    declared_features,
    name_of,
    with_dependants,
)
from tiercheck.targets.target_file.description import (
    Description,
    EvictionMethod,
    SealMethod,
    StoreKind,
)

_TIERS = (Capability.TIERING, Capability.LOCAL_TIER, Capability.BACKGROUND_UPLOAD)
_RETENTION = (Capability.TIME_RETENTION, Capability.SIZE_RETENTION)
# What Kafka's design of an area rests on, the first feature above all.
_OF_AREAS: dict[str, tuple[Capability, ...]] = {
    **dict.fromkeys(("CMP", "TOMB"), (Capability.COMPACTION,)),
    **dict.fromkeys(("DEL", "FETCH", "CFG", "ISO", "CHAOS"), _TIERS),
    "LSO": (*_TIERS, Capability.TRANSACTIONS),
    "RET": (*_TIERS, *_RETENTION, Capability.DELETE_RECORDS),
}
# To give the broker's own name for one of these is to say that it has the feature.
_OF_SETTINGS = {
    "remote.storage.enable": Capability.TIERING,
    "local.retention.bytes": Capability.LOCAL_TIER,
    "cleanup.policy": Capability.COMPACTION,
    "retention.ms": Capability.TIME_RETENTION,
    "retention.bytes": Capability.SIZE_RETENTION,
    "remote.log.copy.disable": Capability.COPY_DISABLE,
    "remote.copy.lag.ms": Capability.COPY_LAG,
}
_ROLLS = {
    SealMethod.SIZE: (Roll.EARLY, Roll.LATE),
    SealMethod.LATE: (Roll.LATE,),
    SealMethod.TIME: (Roll.BY_TIME,),
    SealMethod.COMMAND: (Roll.EARLY,),
}


def given_by(
    described: Description, *, claims: frozenset[str] | None, is_like_kafka: bool
) -> Given:
    """`claims` has the areas that the file names, or None for all. Raises `UsageError`."""
    has, lacks = declared_features(described.has, described.lacks)
    _refuse_contradictions(described, claims or frozenset(), has, lacks)
    if described.setting_names.get("local.retention.bytes") == ():
        lacks |= with_dependants([Capability.LOCAL_TIER])
    implied = {each for key, each in _OF_SETTINGS.items() if described.setting_names.get(key)}
    if described.store_kind is not StoreKind.NONE or described.tiering.cold_read:
        implied.add(Capability.TIERING)
    if described.tiering.cold_read is ColdReadProof.LOCAL_START:
        implied.add(Capability.LOCAL_START)
    for area in claims or ():
        implied |= {*_OF_AREAS.get(area, ()), Capability.SEGMENTS}
    if is_like_kafka or claims is None:
        implied |= set(FEATURES.values())
    deadlines, tiering = described.deadlines, described.tiering
    return Given(
        background_s=deadlines.background,
        prompt_s=deadlines.prompt,
        round_s=deadlines.round,
        segment_bytes=tiering.segment_bytes,
        has=has,
        lacks=lacks,
        implied=frozenset(implied),
        rolls=_ROLLS[tiering.seal] if tiering.seal else tuple(Roll),
        cold_read=tiering.cold_read,
    )


def _refuse_contradictions(
    described: Description,
    claims: frozenset[str],
    has: frozenset[Capability],
    lacks: frozenset[Capability],
) -> None:
    tiering = described.tiering
    needed = {_OF_AREAS[area][0]: f"the claim of {area}" for area in sorted(claims & {*_OF_AREAS})}
    if tiering.cold_read:
        needed[Capability.TIERING] = "tiering.cold_read"
    if tiering.cold_read is ColdReadProof.LOCAL_START:
        needed[Capability.LOCAL_START] = 'tiering.cold_read = "local-start"'
    if tiering.evict is EvictionMethod.WIPE:
        needed[Capability.TIERING] = 'tiering.evict = "wipe"'
    for feature in sorted(lacks & {*needed}):
        raise UsageError(f"lacks names {name_of(feature)}, which {needed[feature]} needs")
    for key, feature in _OF_SETTINGS.items():
        # Without a switch for it, every topic is tiered.
        is_absent = described.setting_names.get(key) == () and feature is not Capability.TIERING
        if is_absent and feature in has:
            raise UsageError(
                f"has names {name_of(feature)}, but setting_names says that there is no {key}"
            )
