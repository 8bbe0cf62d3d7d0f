"""Fits the settings that a check or a scenario asks for to what the broker takes."""

from msgspec.structs import replace

from tiercheck.kafka.admin import Settings, setting_text
from tiercheck.kafka.cluster_handle import Dialect, Roll, Sealing, asks_for_tiering
from tiercheck.outcomes import Unsupported

_USUAL_BATCH_BYTES = 1024 * 1024


def sealing_of(dialect: Dialect, settings: Settings, segment_bytes: int | None = None) -> Sealing:
    """How a new topic is sealed. Its segments are no smaller than the survey found possible."""
    sealing = dialect.sealing_for(settings)
    if (segment_bytes or sealing.segment_bytes) < dialect.smallest_segment_bytes:
        segment_bytes = dialect.smallest_segment_bytes
    if segment_bytes is None or (dialect.sealing and segment_bytes < sealing.segment_bytes):
        return sealing
    resized = replace(sealing, segment_bytes=segment_bytes)
    if sealing.roll is not Roll.LATE or sealing.topic_settings is None:
        return resized
    room = room_for_a_filler(segment_bytes, sealing.roll)
    return replace(resized, topic_settings=sealing.topic_settings | room)


def room_for_a_filler(segment_bytes: int, roll: Roll) -> dict[str, str]:
    """The setting that lets in a filler, if that is larger than a batch may usually be."""
    room_bytes = segment_bytes * 9 // 8
    largest_bytes = room_bytes if roll is Roll.LATE else segment_bytes
    return {"max.message.bytes": str(room_bytes)} if largest_bytes > _USUAL_BATCH_BYTES else {}


def for_new_topic(dialect: Dialect, settings: Settings, sealing: Sealing) -> Settings:
    """The settings, with those that sealing needs. `Dialect.topic_settings` go beneath them."""
    sizing = {sealing.size_setting: sealing.segment_bytes} if sealing.size_setting else {}
    own = within_limits(dialect, settings, is_tiered=asks_for_tiering(settings))
    return {**sizing, **(sealing.topic_settings or {}), **own}


def within_limits(dialect: Dialect, settings: Settings, *, is_tiered: bool) -> Settings:
    """Replaces or leaves out each value that the broker does not take and no check rests on.

    Raises `Unsupported` for any other value of a setting that the broker lacks.
    """
    in_force = [each for each in dialect.setting_limits if is_tiered or not each.is_tiered_only]
    substitutes = {(each.name, each.value): each.substitute for each in in_force}
    lacking = {each.name: each.reason for each in in_force if each.substitute is None}
    taken = {(each.name, each.clamped_to) for each in in_force}
    fitted: dict[str, str | int | float | bool | None] = {}
    for name, value in settings.items():
        asked = (name, "" if value is None else setting_text(value))
        if substitutes.get(asked) is not None:
            fitted[name] = substitutes[asked]
        elif name not in lacking or asked in taken:
            fitted[name] = value
        elif value is not None and asked not in substitutes:
            raise Unsupported(f"the check needs {name}={asked[1]}, but {lacking[name]}")
    return fitted


def for_change(dialect: Dialect, settings: Settings, *, is_tiered: bool) -> Settings:
    """Like `within_limits`. A topic that turns from compaction to tiering also drops each setting
    that a tiered topic may not have.
    """
    is_switch = asks_for_tiering(settings) and settings.get("cleanup.policy") == "delete"
    refused = [e.name for e in dialect.setting_limits if e.is_tiered_only and e.substitute is None]
    dropped: Settings = dict.fromkeys(refused if is_switch else ())
    return {**dropped, **within_limits(dialect, settings, is_tiered=is_tiered)}


def showable(dialect: Dialect, settings: Settings) -> Settings:
    """Those of the settings that DescribeConfigs should show."""
    return {key: v for key, v in settings.items() if key not in dialect.unshown_settings}
