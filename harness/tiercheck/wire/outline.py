"""What a broker must know of a batch's records in order to accept them, without copying them.

This is the one loop that runs for each produced record. So it looks up varints of one and two bytes
in tables, at a fraction of the cost of `decode_records`, and a test holds the two to one result.
"""

from typing import NamedTuple

from tiercheck.wire import budget
from tiercheck.wire.codes import MalformedData
from tiercheck.wire.records import read_header_count, read_headers
from tiercheck.wire.varint import read_signed

_GOES_ON: list[int | None] = [None] * 0x80  # a byte with its high bit set is not a varint's last


def _zigzag_row(high: int) -> list[int | None]:
    return [~(n // 2) if n % 2 else n // 2 for n in range(high * 0x80, (high + 1) * 0x80)]


# A varint's value, by its first byte; and by its second byte and its first.
_ONE_BYTE = _zigzag_row(0) + _GOES_ON
_TWO_BYTES = [_GOES_ON + _zigzag_row(high) for high in range(0x80)] + [_GOES_ON * 2] * 0x80


class Outline(NamedTuple):
    offset_deltas: list[int]
    timestamp_deltas_ms: set[int]
    lacks_a_key: bool
    largest_record_bytes: int  # without the varint that gives the size


def outline_records(data: bytes, start: int = 0) -> Outline:
    """Raises MalformedData for just what `decode_records` refuses."""
    offsets, timestamps, lacks_a_key = [], set(), False
    at, size_bytes, largest_bytes = start, len(data), 0
    items_left = affordable = budget.affordable_items()
    try:
        while at < size_bytes:
            if (size := _ONE_BYTE[data[at]]) is not None:
                at += 1
            elif (size := _TWO_BYTES[data[at + 1]][data[at]]) is not None:
                at += 2
            else:
                size, at = read_signed(data, at)
            end = at + size
            if size > largest_bytes:
                largest_bytes = size

            if (timestamp := _ONE_BYTE[data[at + 1]]) is not None:  # after the unused attributes
                at += 2
            elif (timestamp := _TWO_BYTES[data[at + 2]][data[at + 1]]) is not None:
                at += 3
            else:
                timestamp, at = read_signed(data, at + 1)
            timestamps.add(timestamp)

            if (offset := _ONE_BYTE[data[at]]) is not None:
                at += 1
            elif (offset := _TWO_BYTES[data[at + 1]][data[at]]) is not None:
                at += 2
            else:
                offset, at = read_signed(data, at)
            offsets.append(offset)

            if (key_size := _ONE_BYTE[data[at]]) is not None:
                at += 1
            else:
                key_size, at = read_signed(data, at)
            if key_size < 0:
                lacks_a_key = True
            else:
                at += key_size

            if (value_size := _ONE_BYTE[data[at]]) is not None:
                at += 1
            elif (value_size := _TWO_BYTES[data[at + 1]][data[at]]) is not None:
                at += 2
            else:
                value_size, at = read_signed(data, at)
            if value_size > 0:
                at += value_size

            if data[at]:
                header_count, at = read_header_count(data, at)
                if (items_left := items_left - header_count) < 0:
                    budget.refuse_items()
                at = read_headers(data, at, header_count)[1]
            else:
                at += 1
            if (items_left := items_left - 1) < 0:
                budget.refuse_items()
            if at != end or end > size_bytes:
                raise MalformedData("a record's fields do not add up to its size")
    except IndexError as error:
        raise MalformedData("a record is cut short") from error
    budget.charge(items=affordable - items_left)
    return Outline(offsets, timestamps, lacks_a_key, largest_bytes)
