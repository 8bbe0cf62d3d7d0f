"""Finds a batch or a record in an object or a file, whatever the format around it."""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from tiercheck.wire.batches import HEADER_BYTES, Batch
from tiercheck.wire.records import Record
from tiercheck.wire.varint import encode_signed

_CRC = slice(17, 21)
_SAMPLE_BYTES = 48
_SHORTEST_TELLING_BYTES = 16


class Fingerprint(msgspec.Struct, frozen=True):
    """Bytes by which a batch or a record is known.

    A mark tells equal records of two topics apart, by their time.
    """

    partition: int
    first_offset: int
    last_offset: int
    sample: bytes
    marks: tuple[bytes, ...] = ()  # if there are any, one must be found beside the sample

    @classmethod
    def of(cls, partition: int, batch: Batch) -> Self:
        """Take the fingerprint of a batch, whose checksum covers its timestamps."""
        header, data = batch.header, batch.data
        sample, crc = bytes(data[HEADER_BYTES : HEADER_BYTES + _SAMPLE_BYTES]), bytes(data[_CRC])
        # Redpanda keeps the records as they came, under a little-endian header of its own.
        return cls(partition, header.base_offset, header.last_offset, sample, (crc, crc[::-1]))

    @classmethod
    def of_record(cls, partition: int, record: Record, *, is_random: bool) -> Self | None:
        """Take one that outlasts a new header and a new batch, unless the record tells too little.

        A value that `is_random` is no other record's, and so needs no mark.
        """
        key, value = record.key or b"", record.value or b""
        if is_random and len(value) >= _SHORTEST_TELLING_BYTES:
            return cls(partition, record.offset, record.offset, value[:_SAMPLE_BYTES])
        if not key or record.timestamp_ms <= 0:
            return None
        value_size = encode_signed(-1 if record.value is None else len(value))
        sample = encode_signed(len(key)) + key + value_size + value[:_SAMPLE_BYTES]
        time = record.timestamp_ms.to_bytes(8)
        return cls(partition, record.offset, record.offset, sample, (time, time[::-1]))

    def is_in(self, data: bytes | mmap.mmap) -> bool:
        """Tell whether the batch or the record lies somewhere in `data`."""
        if data.find(self.sample, 0) < 0:
            return False
        return not self.marks or any(data.find(mark, 0) >= 0 for mark in self.marks)


def files_under(folder: Path) -> Iterator[Path]:
    """Unlike `rglob`, it passes over a folder that the broker deletes meanwhile."""
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return filter(Path.is_file, found)


def any_file_holds(files: Iterable[Path], fingerprints: list[Fingerprint]) -> bool:
    for path in files:
        # A broker deletes files as we look, and an empty one cannot be mapped.
        with (
            suppress(FileNotFoundError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            if any(fingerprint.is_in(data) for fingerprint in fingerprints):
                return True
    return False
