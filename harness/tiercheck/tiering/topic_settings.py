"""Fits the settings that a check or a scenario asks for to what the broker takes."""

from msgspec.structs import replace

from tiercheck.kafka.admin import Settings, setting_text
from tiercheck.kafka.cluster_handle import Dialect, Sealing, SettingLimit, asks_for_tiering


def sealing_of(dialect: Dialect, settings: Settings, segment_bytes: int | None = None) -> Sealing:
    """How a new topic is sealed. Its segments are no smaller than the survey found possible."""
    sealing = dialect.sealing_for(settings)
    if segment_bytes is None or (dialect.sealing and segment_bytes < sealing.segment_bytes):
        return sealing
    return replace(sealing, segment_bytes=segment_bytes)


def for_new_topic(dialect: Dialect, settings: Settings, sealing: Sealing) -> Settings:
    """The settings, with those that sealing needs. `Dialect.topic_settings` go beneath them."""
    sizing = {sealing.size_setting: sealing.segment_bytes} if sealing.size_setting else {}
    own = within_limits(dialect, settings, is_tiered=asks_for_tiering(settings))
    return {**sizing, **(sealing.topic_settings or {}), **own}


def within_limits(dialect: Dialect, settings: Settings, *, is_tiered: bool) -> Settings:
    """Replaces or leaves out each value that the broker does not take and no check rests on."""
    fitted = dict(settings)
    for limit in limits_on(dialect, settings, is_tiered=is_tiered):
        if (value := settings[limit.name]) is not None and setting_text(value) == limit.value:
            fitted.pop(limit.name, None)
            fitted |= {} if limit.substitute is None else {limit.name: limit.substitute}
    return fitted


def limits_on(dialect: Dialect, settings: Settings, *, is_tiered: bool) -> list[SettingLimit]:
    """What the survey found against these settings, on a tiered topic or on another."""
    return [
        limit
        for limit in dialect.setting_limits
        if limit.name in settings and (is_tiered or not limit.is_tiered_only)
    ]
