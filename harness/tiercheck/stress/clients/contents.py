"""Draws what the producers write. Every record differs from every other."""

from random import Random

from tiercheck.stress.load import Load, LoadedPartition
from tiercheck.wire.batches import HEADER_BYTES
from tiercheck.wire.records import Record

MEAN_RECORDS = 20

# The keys move on as the log grows, so that a cleaned log keeps growing and its segments roll.
_RECORDS_PER_NEW_KEY, _KEYS_IN_USE = 20, 12
_VALUE_BYTES = (8, 24, 40, 40, 56, 56, 72, 120)
_LARGE_VALUE_BYTES = 900
_TOMBSTONES, _EMPTY_VALUES, _NULL_KEYS, _LARGE_VALUES = 0.08, 0.1, 0.13, 0.995
_MOST_RECORD_OVERHEAD_BYTES = 13
_MOST_BATCHES = 3  # into which a library is taken to split one write


def draw_records(load: Load, partition: LoadedPartition, random: Random) -> list[Record]:
    """One write for the partition, which fits into half a segment."""
    now_ms, records, room_bytes = load.clock.now_ms(), [], load.plan.segment_bytes // 2
    first_key, takes_null_keys = (
        partition.sent // _RECORDS_PER_NEW_KEY,
        not partition.topic.is_compacted,
    )
    for index in range(random.randint(1, 2 * MEAN_RECORDS)):
        serial, lot = b"%x" % next(load.serials), random.random()
        key: bytes | None = b"k%d" % (first_key + int(random.random() * _KEYS_IN_USE))
        if lot < _EMPTY_VALUES:
            value = None if lot < _TOMBSTONES else b""
            records.append(Record(index, now_ms, key, value, (("serial", serial),)))
        else:
            size_bytes = _LARGE_VALUE_BYTES if lot > _LARGE_VALUES else _VALUE_BYTES[index % 8]
            key = None if lot < _NULL_KEYS and takes_null_keys else key
            value = (serial + b":").ljust(size_bytes, b".")
            records.append(Record(index, now_ms, key, value))
        if (room_bytes := room_bytes - len(value or b"") - 40) < 0:
            break
    partition.sent += len(records)
    return records


def most_bytes(records: list[Record]) -> int:
    """At most this much is appended for the records, however a library batches them."""
    own = sum(
        len(key or b"") + len(value or b"") + 20 * len(headers)
        for _, _, key, value, headers in records
    )
    return own + _MOST_RECORD_OVERHEAD_BYTES * len(records) + _MOST_BATCHES * HEADER_BYTES
