"""Rolls a partition's active segment, whatever its records' times and its cleanup policy are."""

import subprocess
from collections.abc import Sequence
from typing import Protocol

from tiercheck.config.placeholders import fill_known
from tiercheck.errors import HarnessError
from tiercheck.kafka.cluster_handle import Dialect, Roll, Sealing
from tiercheck.kafka.session import TopicPartition
from tiercheck.waiting.waits import shorten
from tiercheck.wire.batches import HEADER_BYTES
from tiercheck.wire.records import Record, encode_records

FILLER_KEY = "filler"
SMALLEST_SEGMENT_BYTES = 4096
_PIECE_BYTES = 512 * 1024  # well below the usual limit on a batch
# Room for the filler record's own fields. What stays free is too small for any batch.
_FILLER_SLACK_BYTES = 32


def filler_value_bytes(segment_bytes: int, key: bytes) -> int:
    """The size of the value that makes a record too large to share a segment with any other."""
    return segment_bytes - HEADER_BYTES - _FILLER_SLACK_BYTES - len(key)


class RollTimer(Protocol):
    """What sealing by time needs of a topic."""

    def set_segment_ms(self, segment_ms: int | None) -> None:
        """Changes the topic's `segment.ms`, or with None puts back what it was."""

    def pause(self, seconds: float) -> None:
        """Lets that much time pass."""


class Sealer:
    """Makes a filler the first record of a new segment, however the broker rolls.

    To seal, write a record for each of `padding_value_bytes`, and then the filler, each as a batch
    of its own. Call `before_write` and `after_write` around every write to the partition.
    """

    def __init__(
        self,
        name: TopicPartition,
        dialect: Dialect,
        sealing: Sealing | None = None,
        timer: RollTimer | None = None,
    ) -> None:
        values = {"topic": name.topic, "partition": str(name.partition)}
        self._command = [fill_known(word, values.get) for word in dialect.seal_command]
        self._within_s = dialect.deadlines.background_s
        self._sealing = sealing or dialect.sealing_for({})
        self._timer = timer if self._sealing.roll is Roll.BY_TIME else None
        self._ends_with_filler = False
        self._is_rolling = False
        self._active_bytes = 0  # an estimate, which may be off by half a piece
        self._active_since_ms: int | None = None

    def padding_value_bytes(self) -> list[int]:
        """The sizes of the values that fill the active segment, so that the filler rolls it."""
        sealing = self._sealing
        if sealing.roll is Roll.BY_TIME:
            return []
        is_late = sealing.roll is Roll.LATE
        if sealing.topic_settings is not None:
            return [self.filler_value_bytes(b"")] * is_late
        room_bytes = max(0, sealing.segment_bytes - _PIECE_BYTES // 2 - self._active_bytes)
        whole, rest_bytes = divmod(room_bytes, _PIECE_BYTES)
        return [rest_bytes] * bool(rest_bytes) + [_PIECE_BYTES] * (whole + is_late)

    def filler_value_bytes(self, key: bytes) -> int:
        """The size of the value of a filler with this key."""
        sealing = self._sealing
        if sealing.roll is Roll.BY_TIME:
            return filler_value_bytes(SMALLEST_SEGMENT_BYTES, key)
        if sealing.topic_settings is None:
            return _PIECE_BYTES
        if sealing.roll is Roll.LATE:  # Redpanda varies a segment's size by up to 5%
            return sealing.segment_bytes * 17 // 16
        return filler_value_bytes(sealing.segment_bytes, key)

    def filler_time_ms(self, last_ms: int) -> int:
        """A filler is dated like the record before it, unless only a later date rolls."""
        if self._timer is None or self._active_since_ms is None:
            return last_ms
        return max(last_ms, self._active_since_ms + (self._sealing.segment_ms or 0) + 1)

    def before_write(self, *, is_filler: bool) -> None:
        """On either side of a filler, runs the target's seal command or lets the segment age."""
        self._is_rolling = is_filler or self._ends_with_filler
        self._ends_with_filler = is_filler
        if self._is_rolling and self._command:
            _run_seal_command(self._command, self._within_s)
        if self._is_rolling and self._timer:
            if self._sealing.segment_ms:
                self._timer.set_segment_ms(self._sealing.segment_ms)
            self._timer.pause(self._sealing.pause_s)

    def after_write(self, records: Sequence[Record]) -> None:
        """Takes note of the batch that was acknowledged, or of none."""
        if self._is_rolling and self._timer and self._sealing.segment_ms:
            self._timer.set_segment_ms(None)
        if not records:
            return
        size_bytes = HEADER_BYTES + len(encode_records(records, records[0].offset, 0))
        counted_bytes = self._active_bytes + size_bytes * (self._sealing.roll is Roll.EARLY)
        has_rolled = self._ends_with_filler or counted_bytes > self._sealing.segment_bytes
        self._active_bytes = size_bytes + (0 if has_rolled else self._active_bytes)
        # Kafka counts a segment's age from its first batch, which may still be the last filler.
        newest_ms = max(record.timestamp_ms for record in records)
        if self._active_since_ms is None or self._is_rolling:
            self._active_since_ms = max(newest_ms, self._active_since_ms or newest_ms)


def _run_seal_command(command: list[str], within_s: float) -> None:
    try:
        ended = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=within_s,
            check=False,
        )
    except OSError as error:
        raise HarnessError(f"cannot run the seal command {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise HarnessError(f"the seal command did not end within {within_s:g} s") from None
    if ended.returncode:
        said = shorten(ended.stdout.decode(errors="replace").strip())
        raise HarnessError(f"the seal command exited with status {ended.returncode}: {said}")
