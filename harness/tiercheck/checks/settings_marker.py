"""Tells when a broker with ZooKeeper has applied the changes of settings that it has taken.

They wait in a queue of their own, which a new topic passes. DescribeConfigs reads ZooKeeper, so it
shows them before that. Only the effect of a later change tells that the queue has got so far.
"""

from collections.abc import Callable

from tiercheck.kafka.admin import Answer, Settings
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.session import TopicPartition
from tiercheck.waiting.waits import Waits, exactly
from tiercheck.wire.batches import build_batch
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.records import Record

_ROOMY_BYTES = 1000


class SettingsMarker:
    """A topic of no other use, whose size limit by turns refuses and admits a small batch."""

    def __init__(
        self, topic: str, alter: Callable[[Settings], Answer], probe: Probe, wait: Waits
    ) -> None:
        self._partition = TopicPartition(topic, 0)
        self._alter, self._probe, self._wait = alter, probe, wait
        self._refuses = False

    def await_earlier_changes(self) -> None:
        """Returns once the marker's leader has applied them."""
        self._refuses = not self._refuses
        self._alter({"max.message.bytes": 1 if self._refuses else _ROOMY_BYTES})
        batch = build_batch([Record(0, self._wait.clock.now_ms(), b"key", b"value")])
        self._wait.poll(
            "the broker has applied the earlier changes of settings",
            lambda: self._probe.produce(self._partition, batch).error,
            exactly(ErrorCode.MESSAGE_TOO_LARGE if self._refuses else ErrorCode.NONE),
        )
