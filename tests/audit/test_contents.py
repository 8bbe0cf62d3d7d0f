"""`--deep` finds any change to a segment's batches, and says what it cannot read."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tiercheck.audit import contents
from tiercheck.audit.listing import THREE_OBJECT
from tiercheck.audit.segments import Segment
from tiercheck.wire.batches import build_batch
from tiercheck.wire.records import Record
from tiercheck.wire.remote_log_metadata import SegmentState

BATCHES = [build_batch([Record(0, 1, b"key", bytes(90))]).placed(n, 0).data for n in range(5)]
LOG = b"".join(BATCHES)
EPOCH_BYTES = range(12, 16)  # neither the checksum nor the metadata covers them


class Store(dict):
    def get(self, key, start=0, length=None):
        return self[key.rpartition(".")[2]][start:][:length]


def damage(log, indexes=b"1234", **manifest):
    sizes = {"originalFileSize": len(LOG), "originalChunkSize": 500}
    sizes |= manifest.pop("sizes", {})
    manifest |= {
        "chunkIndex": sizes,
        "segmentIndexes": {"offset": {"position": 0, "size": 4}, "transaction": None},
    }
    store = Store({"log": log, "indexes": indexes, "rsm-manifest": json.dumps(manifest).encode()})
    segment = Segment(0, 4, len(LOG), SegmentState.COPY_SEGMENT_FINISHED, False, log_bytes=len(log))
    return contents.damage_of(store, THREE_OBJECT, "stem", segment)


@pytest.mark.parametrize("read_bytes", [1, 100, 10**6])
def test_a_sound_segment_passes_however_its_reads_fall(monkeypatch, read_bytes):
    monkeypatch.setattr(contents, "_READ_BYTES", read_bytes)
    assert damage(LOG) is None


@seed(1)
@settings(max_examples=300, database=None, deadline=None)
@given(
    st.integers(0, len(LOG) - 1).filter(lambda n: n % len(BATCHES[0]) not in EPOCH_BYTES),
    st.integers(0, 7),
)
def test_any_flipped_bit_is_damage(position, bit):
    assert damage(LOG[:position] + bytes([LOG[position] ^ 1 << bit]) + LOG[position + 1 :])


@pytest.mark.parametrize("log", [LOG[:-1], LOG + b"\0", bytes(len(LOG)), LOG[::-1]])
def test_another_size_or_other_content_is_damage(log):
    assert damage(log)


def test_short_indexes_are_damage():
    assert "indexes" in damage(LOG, b"123")


def test_of_a_transformed_segment_only_the_size_can_be_judged():
    sizes = {"transformedChunkSize": 528, "finalTransformedChunkSize": 30}
    assert "in place of 558" in damage(bytes(557), sizes=sizes, encryption={"aad": ""})
    with pytest.raises(contents.Unreadable, match=r"^the batch checksums of encrypted"):
        damage(bytes(558), sizes=sizes, encryption={"aad": ""})
    with pytest.raises(contents.Unreadable, match="sizes and batch checksums of compressed"):
        damage(bytes(10), compression=True)
