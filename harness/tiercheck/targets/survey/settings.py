"""Which topic settings a broker takes, and what stands in for those that it does not."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from tiercheck.checks.cluster import DAY_MS, PLAIN, YEAR_MS
from tiercheck.errors import TargetUnavailable
from tiercheck.kafka.admin import Settings, setting_text
from tiercheck.kafka.cluster_handle import SettingLimit, asks_for_tiering
from tiercheck.kafka.permissions import Forbidden
from tiercheck.outcomes import Inconclusive, NotRun, Unsupported
from tiercheck.targets.survey.surveyor import Surveyor, cause_of
from tiercheck.tiering.sealing import SMALLEST_SEGMENT_BYTES
from tiercheck.tiering.topic_settings import within_limits
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode

MIB = 1024 * 1024
LARGEST_SEGMENT_BYTES = 48 * MIB  # the least on a tiered topic of Amazon MSK
_SEGMENT_SIZES = (
    ("segment.bytes", SMALLEST_SEGMENT_BYTES),
    ("internal.segment.bytes", SMALLEST_SEGMENT_BYTES),  # the other has a minimum: KIP-1030
    *(("segment.bytes", size) for size in (16 * 1024, MIB, 16 * MIB, LARGEST_SEGMENT_BYTES)),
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
# Values that do as well as the one that checks ask for, the nearest first.
_SUBSTITUTES: dict[tuple[str, str], tuple[int | str, ...]] = {
    ("retention.ms", "-1"): (100 * YEAR_MS, YEAR_MS, 30 * DAY_MS, 7 * DAY_MS),
    ("retention.bytes", "-1"): (2**40, 2**31 - 1),
    ("segment.ms", str(PLAIN["segment.ms"])): (YEAR_MS, 7 * DAY_MS),
    ("min.cleanable.dirty.ratio", "0"): ("0.000001", "0.01"),
    ("delete.retention.ms", "0"): (1,),  # to Redpanda 0 means never
    ("local.retention.bytes", "-2"): (-1,),
}
# The survey sees the effect of these, so they count even if they cannot be read back.
_SEEN_IN_EFFECT = (
    *("cleanup.policy", "retention.ms", "retention.bytes", "segment.bytes", "segment.ms"),
    *("remote.storage.enable", "local.retention.bytes"),
)


class SegmentSize(NamedTuple):
    """The smallest size of a segment that the broker takes, and the setting for it."""

    setting: str | None
    size_bytes: int

    @property
    def settings(self) -> dict[str, str]:
        """What a topic needs to have this size."""
        return {self.setting: str(self.size_bytes)} if self.setting else {}


class SettingsAnswer(NamedTuple):
    """What became of a topic with some settings."""

    refusal: str = ""
    altered: tuple[str, ...] = ()  # shown with another value
    unshown: tuple[str, ...] = ()
    shown: Mapping[str, str | None] = {}

    @property
    def is_taken(self) -> bool:
        """Whether every setting is accepted and shown as it was given."""
        return not (self.refusal or self.altered or self.unshown)

    def objection(self, name: str, value: object) -> str:
        """Why this setting is of no use, or nothing."""
        if self.refusal:
            return f"the broker refuses {name}={value}: {self.refusal}"
        if name in self.altered:
            return f"the broker turns {name}={value} into {self.shown.get(name)}"
        if name in self.unshown and name not in _SEEN_IN_EFFECT:
            return f"the broker accepts {name}, but does not show it"
        return ""


def try_settings(
    surveyor: Surveyor, settings: Settings, base: Settings | None = None
) -> SettingsAnswer:
    """Creates a topic with the settings, over the `base` that is known to be taken."""
    dialect = surveyor.handle.dialect
    is_tiered = asks_for_tiering({**(base or {}), **settings})
    with surveyor.cluster() as (context, cluster):
        name = cluster.new_name()
        try:
            fitted = within_limits(dialect, base or {}, is_tiered=is_tiered)
            whole = {**dialect.topic_settings, **fitted, **settings}
            answer = context.wait.poll(
                "the broker either accepts a topic or refuses its settings",
                lambda: cluster.try_create_bare_topic(name, whole),
                lambda answer: answer.error not in (*RETRIABLE_ERRORS, ErrorCode.NOT_CONTROLLER),
            )
            if not answer.accepted:
                return SettingsAnswer(str(answer))
            topic = cluster.open_topic(name)
        except Forbidden:
            raise
        except (NotRun, Unsupported, Inconclusive, TargetUnavailable) as error:
            surveyor.pause(0)  # that the survey is over is no refusal by the broker
            return SettingsAnswer(cause_of(error))
        shown: Mapping[str, str | None] = {}
        with suppress(Unsupported):
            shown = topic.settings()
        if context.admin.shows(name, settings):
            return SettingsAnswer(shown=shown)
        odd = [
            key for key, value in settings.items() if not context.admin.shows(name, {key: value})
        ]
    altered = tuple(key for key in odd if shown.get(key) is not None)
    return SettingsAnswer("", altered, tuple(key for key in odd if key not in altered), shown)


def fit_settings(
    surveyor: Surveyor, settings: Settings, base: Settings | None = None
) -> SettingsAnswer:
    """Notes in the dialect each of the settings that the broker does not take as it is."""
    together = try_settings(surveyor, settings, base)
    for name, value in settings.items():
        is_unclear = together.refusal and len(settings) > 1
        answer = try_settings(surveyor, {name: value}, base) if is_unclear else together
        if objection := answer.objection(name, value):
            text = setting_text("" if value is None else value)
            others = _SUBSTITUTES.get((name, text), ()) if name not in answer.unshown else ()
            taken = (str(v) for v in others if try_settings(surveyor, {name: v}, base).is_taken)
            is_tiered = asks_for_tiering(base or {})
            clamped_to = answer.shown[name] if name in answer.altered else None
            limit = SettingLimit(name, text, next(taken, None), objection, is_tiered, clamped_to)
            add_limit(surveyor, limit)
        else:
            note_unshown(surveyor, answer)
    return together


def add_limit(surveyor: Surveyor, limit: SettingLimit) -> None:
    """Adds it to the dialect."""
    with surveyor.lock:
        surveyor.change_dialect(setting_limits=(*surveyor.handle.dialect.setting_limits, limit))


def note_unshown(surveyor: Surveyor, answer: SettingsAnswer) -> None:
    """Keeps checks from reading back what the broker does not show."""
    with surveyor.lock:
        known = surveyor.handle.dialect.unshown_settings
        surveyor.change_dialect(unshown_settings=known | {*answer.unshown} & {*_SEEN_IN_EFFECT})


def fit_plain_topics(surveyor: Surveyor) -> None:
    """Finds the settings of a plain topic. Raises `TargetUnavailable` if there can be none."""
    own = surveyor.handle.dialect.topic_settings
    if (answer := fit_settings(surveyor, PLAIN)).refusal:
        answer = try_settings(surveyor, {}, PLAIN)
    if answer.refusal:
        raise TargetUnavailable(f"it refuses a topic with {own or 'no settings'}: {answer.refusal}")
    pins = {k: v for k, v in _PINNED.items() if answer.shown.get(k, v) != v and k not in own}
    if pins and not try_settings(surveyor, pins).is_taken:
        pins = {k: v for k, v in pins.items() if try_settings(surveyor, {k: v}).is_taken}
    surveyor.change_dialect(topic_settings=pins | own)
    surveyor.echoes_any_setting = try_settings(surveyor, {"tiercheck.no.such.setting": 1}).is_taken


def smallest_segment(
    surveyor: Surveyor, base: Settings, at_least_bytes: int = 0
) -> SegmentSize | None:
    """The smallest that a topic with the `base` settings may have, if it may have any."""
    wanted_bytes = surveyor.given.segment_bytes
    for setting, size_bytes in dict.fromkeys((k, wanted_bytes or v) for k, v in _SEGMENT_SIZES):
        if size_bytes >= at_least_bytes:
            answer = try_settings(surveyor, {setting: size_bytes}, base)
            if not answer.objection(setting, size_bytes):
                note_unshown(surveyor, answer)
                return SegmentSize(setting, size_bytes)
    return None
