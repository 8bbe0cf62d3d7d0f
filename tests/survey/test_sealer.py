"""A filler begins a new segment on a model of each kind of broker, and settings are fitted."""

from random import Random

import pytest

from tiercheck.kafka.cluster_handle import Dialect, Roll, Sealing, SettingLimit
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Unsupported
from tiercheck.tiering.sealing import Sealer
from tiercheck.tiering.topic_settings import for_change, sealing_of, within_limits
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.wire.batches import HEADER_BYTES
from tiercheck.wire.records import Record, encode_records

MIB = 1024 * 1024
DEADLINES = Deadlines(30, 5)


class ModelLog:
    """Rolls by size as `sealing` says, or like Kafka by the timestamps of its records."""

    def __init__(self, sealing):
        self.sealing, self.segment_ms = sealing, None
        self.sealer = Sealer(TopicPartition("t", 0), Dialect(DEADLINES), sealing, self)
        self.active_bytes, self.first_ms = 0, None

    def set_segment_ms(self, segment_ms):
        self.segment_ms = segment_ms

    def pause(self, seconds):
        pass

    def write(self, value_bytes, at_ms, *, is_filler=False):
        record = Record(0, at_ms, b"key", bytes(value_bytes))
        size_bytes = HEADER_BYTES + len(encode_records([record], 0, at_ms))
        assert self.sealing.topic_settings is not None or size_bytes < MIB
        self.sealer.before_write(is_filler=is_filler)
        self.first_ms = self.first_ms or at_ms
        rolls = {
            Roll.EARLY: self.active_bytes + size_bytes > self.sealing.segment_bytes,
            Roll.LATE: self.active_bytes >= self.sealing.segment_bytes,
            Roll.BY_TIME: bool(self.segment_ms) and at_ms - self.first_ms > self.segment_ms,
        }[self.sealing.roll]
        if rolls:
            self.active_bytes, self.first_ms = 0, at_ms
        self.active_bytes += size_bytes
        self.sealer.after_write([record])
        return rolls


@pytest.mark.parametrize(
    "sealing",
    [
        Sealing(4096),
        Sealing(4096, roll=Roll.LATE),
        Sealing(4096, None, Roll.BY_TIME, segment_ms=100),
        *(Sealing(n * MIB, roll=r, topic_settings=None) for n in (1, 5) for r in list(Roll)[:2]),
    ],
)
def test_every_filler_begins_a_segment(sealing):
    log, random = ModelLog(sealing), Random(1)
    for _ in range(12):
        at_ms = random.randint(1000, 1300)
        for _ in range(random.randint(1, 4)):
            log.write(random.randint(10, 600), at_ms)
        for value_bytes in log.sealer.padding_value_bytes():
            log.write(value_bytes, at_ms)
        filler = log.sealer.filler_value_bytes(b"key"), log.sealer.filler_time_ms(at_ms)
        assert log.write(*filler, is_filler=True)
        assert log.segment_ms is None


def test_a_lacking_setting_costs_only_those_who_rest_on_it():
    limits = (
        SettingLimit("retention.ms", "-1", "999", "it is refused"),
        SettingLimit("delete.retention.ms", "5", None, "it is not for tiers", is_tiered_only=True),
    )
    dialect = Dialect(DEADLINES, setting_limits=limits)
    usual = {"retention.ms": -1, "delete.retention.ms": 5}
    assert within_limits(dialect, usual, is_tiered=True) == {"retention.ms": "999"}
    own = {"retention.ms": 7, "delete.retention.ms": 0}
    assert within_limits(dialect, own, is_tiered=False) == own
    with pytest.raises(Unsupported, match=r"delete\.retention\.ms=0, but it is not for tiers"):
        within_limits(dialect, own, is_tiered=True)


def test_a_switch_to_tiering_drops_what_a_tiered_topic_may_not_have():
    limit = SettingLimit("delete.retention.ms", "5", None, "not for tiers", is_tiered_only=True)
    dialect = Dialect(DEADLINES, setting_limits=(limit,))
    tier = {"remote.storage.enable": "true"}
    switch = {**tier, "cleanup.policy": "delete"}
    assert for_change(dialect, switch, is_tiered=True) == {**switch, "delete.retention.ms": None}
    assert for_change(dialect, tier, is_tiered=True) == tier


def test_a_larger_segment_on_a_late_broker_lets_its_filler_in():
    dialect = Dialect(DEADLINES, sealing=Sealing(4096, roll=Roll.LATE))
    sealing = sealing_of(dialect, {}, MIB)
    value_bytes = ModelLog(sealing).sealer.filler_value_bytes(b"key")
    assert MIB < value_bytes < int(sealing.topic_settings["max.message.bytes"]) - 1024
