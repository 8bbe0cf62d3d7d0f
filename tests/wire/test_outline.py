from hypothesis import given, settings
from hypothesis import strategies as st

from tiercheck.wire.codes import MalformedData
from tiercheck.wire.outline import Outline, outline_records
from tiercheck.wire.records import Record, decode_records, encode_records
from tiercheck.wire.varint import read_signed

# Around the places where a varint grows by a byte.
sizes = st.sampled_from([0, 1, 55, 63, 64, 65, 8191, 8192])
numbers = sizes | sizes.map(lambda size: -size) | st.integers(-(2**40), 2**40)
fields = st.none() | sizes.map(bytes)
headers = st.lists(st.tuples(st.text(max_size=2), fields), max_size=2).map(tuple)
records = st.lists(st.builds(Record, numbers, numbers, fields, fields, headers), max_size=3)


def by_decoding(data):
    found = decode_records(data, 0, 0)
    return Outline(
        [each.offset for each in found],
        {each.timestamp_ms for each in found},
        any(each.key is None for each in found),
        max(record_sizes(data), default=0),
    )


def record_sizes(data):
    position = 0
    while position < len(data):
        size, position = read_signed(data, position)
        position += size
        yield size


def result(read, data):
    try:
        return read(data)
    except MalformedData:
        return "malformed"


@settings(max_examples=150, deadline=None, database=None)
@given(records, st.integers(0, 255))
def test_an_outline_agrees_with_the_decoded_records_also_when_they_are_damaged(records, byte):
    data = encode_records(records, 0, 0)
    assert outline_records(data) == by_decoding(data)
    for at in {*range(min(len(data), 14)), *range(max(0, len(data) - 4), len(data))}:
        for damaged in (data[:at], data[:at] + bytes([byte]) + data[at + 1 :]):
            assert result(outline_records, damaged) == result(by_decoding, damaged)


def test_every_varint_in_the_tables_has_its_value():
    deltas = range(-8200, 8200)
    data = encode_records([Record(n, -n, b"", None) for n in deltas], 0, 0)
    assert outline_records(b"skip" + data, 4)[:3] == (list(deltas), {-n for n in deltas}, False)
