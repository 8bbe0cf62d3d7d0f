"""LSO-10: the indexes in the store describe their segment, for any broker that reads it later."""

import struct
from itertools import accumulate, pairwise

import pytest

from tiercheck.api import (
    COMPACTED,
    KEEP_LOCAL,
    MINUTE_MS,
    Batch,
    Capability,
    Cluster,
    Control,
    Log,
    SegmentPart,
    Settings,
    Waits,
    expect,
    full_profile,
    needs,
    nothing,
    only_with,
    put,
    requirement,
)

_INTERVAL_BYTES = 200
_OFFSET_ENTRY = struct.Struct(">ii")
_TIME_ENTRY = struct.Struct(">qi")
# Greater and smaller times alternate, and the greatest is in a last batch that no interval ends.
_LATER_MS = (5, 3, 5, 9, 1, 9, 9, 12, 2, 14, 14, 4, 15)


def _expect(holds: bool, part: SegmentPart, expected: str, observed: object) -> None:
    expect(holds, "misleading-index", f"the uploaded {part} {expected}", observed, part=str(part))


def _entries(entry: struct.Struct, part: SegmentPart, data: bytes) -> list[tuple[int, int]]:
    _expect(len(data) % entry.size == 0, part, "to hold whole entries", f"{len(data)} bytes")
    return list(entry.iter_unpack(data))


def _judge_offset_index(data: bytes, base_offset: int, batches: tuple[Batch, ...]) -> None:
    """A cleaner appends several batches at a time, so an entry may lie before its batch."""
    part = SegmentPart.OFFSET_INDEX
    *starts, size_bytes = accumulate((len(batch.data) for batch in batches), initial=0)
    start_of = {b.header.last_offset: at for b, at in zip(batches, starts, strict=True)}
    entries = _entries(_OFFSET_ENTRY, part, data)
    for delta, position in entries:
        is_sound = position in starts and position <= start_of.get(base_offset + delta, -1)
        _expect(is_sound, part, "to lead to batches", f"offset {base_offset + delta} at {position}")
    places = [0, *(position for _, position in entries), size_bytes]
    most_bytes = _INTERVAL_BYTES + max(len(batch.data) for batch in batches)
    is_dense = all(later - earlier <= most_bytes for earlier, later in pairwise(places))
    _expect(is_dense, part, f"to have an entry every {most_bytes} bytes", places)


def _judge_time_index(data: bytes, base_offset: int, batches: tuple[Batch, ...]) -> None:
    part, headers = SegmentPart.TIME_INDEX, [batch.header for batch in batches]
    entries = _entries(_TIME_ENTRY, part, data)
    for timestamp_ms, delta in entries:
        first = next((each for each in headers if each.max_timestamp_ms >= timestamp_ms), None)
        is_sound = first is not None and base_offset + delta <= first.last_offset
        observed = f"{timestamp_ms} at offset {base_offset + delta}"
        _expect(is_sound, part, "to lead past no record of its time", observed)
    greatest_ms = max(each.max_timestamp_ms for each in headers)
    ends_there = [timestamp_ms for timestamp_ms, _ in entries[-1:]] == [greatest_ms]
    _expect(ends_there, part, f"to end in the greatest timestamp, {greatest_ms}", entries)


def _judge_leader_epochs(data: bytes, _: int, batches: tuple[Batch, ...]) -> None:
    numbers = [int(word) for word in data.split()[2:] if word.isdigit()]
    history = list(zip(numbers[::2], numbers[1::2], strict=False))
    for header in (batch.header for batch in batches):
        epochs = [epoch for epoch, start in history if start <= header.base_offset]
        expected = f"to give epoch {header.leader_epoch} for offset {header.base_offset}"
        _expect(epochs[-1:] == [header.leader_epoch], SegmentPart.LEADER_EPOCHS, expected, history)


_JUDGES = {
    SegmentPart.OFFSET_INDEX: _judge_offset_index,
    SegmentPart.TIME_INDEX: _judge_time_index,
    SegmentPart.LEADER_EPOCHS: _judge_leader_epochs,
}


def _write_two_segments(cluster: Cluster, log: Log) -> int:
    """Returns the last offset of the second, which does not begin at 0."""
    first_ms = cluster.now_ms() - MINUTE_MS
    for segment in range(2):
        for serial, later_ms in enumerate(_LATER_MS):
            key = f"key-{segment}-{serial}" if serial else "superseded"
            log.write(put(key, "value", at_ms=first_ms + later_ms))
        last_offset = log.seal(key=f"filler-{segment}").offset - 1
    return last_offset


@requirement("LSO-10")
@needs(Capability.TIERING, Capability.SEGMENTS, Control.STORE, Control.LAYOUT)
@full_profile
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="uploaded"),
        pytest.param(COMPACTED, id="rewritten", marks=only_with(Capability.TIERED_COMPACTION)),
    ],
)
def test_uploaded_indexes_describe_their_segment(
    cluster: Cluster, wait: Waits, settings: Settings
) -> None:
    log = cluster.tiered_log({**KEEP_LOCAL, **settings, "index.interval.bytes": _INTERVAL_BYTES})
    log.wait_until_uploaded(last_offset := _write_two_segments(cluster, log))
    if settings:
        log.wait_until_removed(log.ledger.records[:1], "the first segment is rewritten")

    def doubles() -> int:
        starts = [segment.start_offset for segment in log.stored_segments()]
        return len(starts) - len(set(starts))

    wait.poll("the store holds each segment once", doubles, nothing)
    judged = 0
    for segment in (each for each in log.stored_segments() if each.start_offset <= last_offset):
        batches = log.stored_batches(segment)
        for part, judge in _JUDGES.items():
            # That a part is there at all is for LSO-08 to judge.
            if batches and (data := log.stored_part(segment, part)) is not None:
                judge(data, segment.start_offset, batches)
                judged += 1
    wait.witness(f"{judged} indexes were compared with their segments", judged >= 2 * len(_JUDGES))
