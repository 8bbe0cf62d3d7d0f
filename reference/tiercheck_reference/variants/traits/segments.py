"""When a segment rolls. A consumer cannot see segments, so no portable promise rests on them."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.config.setting import INT_MAX
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import log as log_module
from tiercheck_reference.log import validation
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.patching import Replacement
from tiercheck_reference.server.housekeeping import Housekeeper
from tiercheck_reference.variants.declaring import Patch, patch, variant
from tiercheck_reference.variants.topic_settings import (
    Overrides,
    asks_for_tiering,
    going_by,
    is_internal,
    refusing,
)

_MIB = 1024 * 1024
_ROLL_CHECK_MS = 50


def _any_batch_fits(sound: Replacement, batch: Batch, config: TopicConfig) -> None:
    sound(batch, replace(config, segment_bytes=INT_MAX))


@variant(decides=["when a segment rolls"])
def rolls_late() -> list[Patch]:
    """A batch is appended first, and a full segment rolls at the next append, as in Redpanda.

    `segment.bytes` steers how a broker stores a log, and a consumer reads the same records.
    """

    def should_roll(
        sound: Replacement, active: Segment, incoming: BatchHeader, config: TopicConfig, now_ms: int
    ) -> bool:
        is_full = active.size_bytes >= config.segment_bytes
        return is_full or sound(active, incoming, replace(config, segment_bytes=INT_MAX), now_ms)

    return [
        patch(log_module, "should_roll", should_roll),
        patch(validation, "check_size", _any_batch_fits),
    ]


@variant(decides=["when a segment rolls", "the size of a segment", "segment.ms"])
def rolls_by_time_only() -> list[Patch]:
    """`segment.bytes` has no effect. A timer rolls a segment `segment.ms` after its first write.

    A broker that writes to an object store may well cut its log by time alone.
    """
    first_write_ms: WeakKeyDictionary[Segment, int] = WeakKeyDictionary()

    def roll_if_due(log: Log) -> None:
        if log.active.size_bytes and not log.is_closed:
            since_ms = first_write_ms.setdefault(log.active, log.active.modified_ms)
            if log.clock.now_ms() - since_ms >= log.config.segment_ms:
                log.roll()

    def append(sound: Replacement, log: Log, batch: Batch, leader_epoch: int) -> BatchHeader:
        if is_internal(log):
            return sound(log, batch, leader_epoch)  # type: ignore[no-any-return]
        roll_if_due(log)
        return log.append_copy(batch.placed(log.end_offset, leader_epoch))

    def start_timers(sound: Replacement, housekeeper: Housekeeper) -> None:
        sound(housekeeper)
        housekeeper._repeat("roll", _ROLL_CHECK_MS, lambda partition: roll_if_due(partition.log))

    return [
        patch(Log, "append", append),
        patch(Housekeeper, "start_flushing", start_timers),
        patch(validation, "check_size", _any_batch_fits),
    ]


@variant(decides=["when a segment rolls", "the size of a segment"])
def rolls_after_each_batch() -> list[Patch]:
    """Each batch gets a segment of its own, which is sealed at once.

    `segment.bytes` and `segment.ms` are upper limits, and a broker may roll before either.
    """

    def append(sound: Replacement, log: Log, batch: Batch, leader_epoch: int) -> BatchHeader:
        header: BatchHeader = sound(log, batch, leader_epoch)
        if not is_internal(log):
            log.roll()
        return header

    return [patch(Log, "append", append), patch(validation, "check_size", _any_batch_fits)]


@variant(decides=["the size of a segment"])
def segments_of_48_mib() -> list[Patch]:
    """A tiered topic is refused unless its segments have 48 MiB or more, as in Amazon MSK.

    A broker may refuse a setting, and Kafka itself has had a minimum of 1 MiB since 4.1.
    """

    def check(overrides: Overrides) -> None:
        if "internal.segment.bytes" in overrides:
            raise ApiError(ErrorCode.INVALID_CONFIG, "internal.segment.bytes is unknown")
        size = overrides.get("segment.bytes", "")
        if asks_for_tiering(overrides) and size.isdecimal() and int(size) < 48 * _MIB:
            raise ApiError(ErrorCode.INVALID_CONFIG, "a tiered topic needs segments of 48 MiB")

    return refusing(check)


@variant(decides=["the size of a segment"])
def clamps_segment_size() -> list[Patch]:
    """It shows any `segment.bytes` that it was given, but uses at least 1 MiB, as Redpanda does.

    Larger segments delay uploads, retention and cleaning, but change no record.
    """
    return [going_by(lambda config: replace(config, segment_bytes=max(config.segment_bytes, _MIB)))]


@variant(decides=["segment.ms"])
def refuses_segment_ms() -> list[Patch]:
    """A topic with `segment.ms` is refused with POLICY_VIOLATION, as in MSK Serverless.

    Kafka's own topic policies let an operator refuse any setting in this way.
    """

    def check(overrides: Overrides) -> None:
        if "segment.ms" in overrides:
            raise ApiError(ErrorCode.POLICY_VIOLATION, "segment.ms cannot be set")

    return refusing(check)
