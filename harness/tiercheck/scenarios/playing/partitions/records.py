"""Makes the records that a scenario's steps describe."""

from collections.abc import Sequence
from itertools import count
from random import Random

from tiercheck.scenarios.steps import Put
from tiercheck.wire.batches import HEADER_BYTES
from tiercheck.wire.records import Headers, Record, encode_records

# Marc Stevens found these two texts with the same MD5 digest. They differ in one letter.
_SAME_MD5 = b"TEXTCOLLBYfGiJUETHQ4h%ccKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak"
_HEADER_NAMES = ("trace", "", "trace", "größe")
_NOT_UTF_8 = bytes.maketrans(b"0123456789", bytes(range(0x80, 0x8A)))


class RecordMaker:
    """Gives each record a serial, so that it differs from all others, in any topic."""

    def __init__(self, seed: str, began_ms: int) -> None:
        self._seed = seed
        self._began_ms = began_ms
        self._serials = count()

    def serial(self) -> int:
        """A number that no record has had."""
        return next(self._serials)

    def noise(self, size_bytes: int) -> bytes:
        """Bytes that a broker which compresses what it stores cannot shrink."""
        return Random(f"{self._seed}:{self.serial()}").randbytes(size_bytes)

    def batch_of(self, puts: Sequence[Put]) -> list[Record]:
        """The records of one batch, numbered from 0."""
        each = ((put, number) for put in puts for number in range(put.count))
        return [self._record(offset, *which) for offset, which in enumerate(each)]

    def batch_of_size(self, key: int, size_bytes: int) -> list[Record]:
        """One record whose batch has exactly this size, or else the nearest that it can have."""
        record = self._record(0, Put(key, size_bytes=0), 0)
        serial = record.value or b""

        def padded(value_bytes: int, name_bytes: int) -> list[Record]:
            headers = (("." * name_bytes, None),)
            return [record._replace(value=serial.ljust(value_bytes, b"."), headers=headers)]

        def lacking_bytes(records: list[Record]) -> int:
            return size_bytes - HEADER_BYTES - len(encode_records(records, 0, record.timestamp_ms))

        # A length takes more bytes as it grows, so the header's name makes up the last few.
        value_bytes = max(0, len(serial) + lacking_bytes(padded(0, 0)) - 16)
        near = (padded(value_bytes, name_bytes) for name_bytes in range(20))
        return min(near, key=lambda records: abs(lacking_bytes(records)))

    def _record(self, offset: int, put: Put, number: int) -> Record:
        serial = b"%d" % self.serial()
        value: bytes | None = {"tombstone": None, "empty": b""}.get(put.value, serial)
        if value and put.is_random:
            value += b"." + self.noise(max(0, put.size_bytes - len(serial) - 1))
        elif value:
            value = serial.ljust(put.size_bytes, b".")
        headers: Headers = (("serial", serial),) if not value or offset % 2 else ()
        if put.headers or put.header_bytes:
            headers = _headers(put, headers if not value else ())
        at_ms = self._began_ms - put.age_ms if put.at_ms is None else put.at_ms
        return Record(offset, at_ms, _key(put, number), value, headers)


def _key(put: Put, number: int) -> bytes | None:
    if put.key is None:
        return None
    key = b"key-%d" % (put.key + number)
    match put.key_kind:
        case "empty":
            return b""
        case "md5-collision":
            return _SAME_MD5 % b"AE"[(put.key + number) % 2]
        case "binary":
            key = key.translate(_NOT_UTF_8)
    return key.rjust(put.key_bytes, b"k")


def _headers(put: Put, first: Headers) -> Headers:
    further = (
        (_HEADER_NAMES[n % len(_HEADER_NAMES)], (b"%d" % n, None, b"")[n % 3])
        for n in range(len(first), put.headers)
    )
    long: Headers = (("long", bytes(put.header_bytes)),) if put.header_bytes else ()
    return (*first, *further, *long)
