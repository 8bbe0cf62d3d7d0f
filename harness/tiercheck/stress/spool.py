"""Keeps a round's events on disk, in one file for each partition.

A write is kept whole. Of a read, only the offsets and a digest of each record are kept, and the
records are put back from the writes when the partition is judged. Large values are abridged here,
so that all clients agree on them.
"""

import threading
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from tiercheck.history import events
from tiercheck.history.events import Event
from tiercheck.history.ledger import Content
from tiercheck.kafka.session import TopicPartition
from tiercheck.scenarios.playing.recorder import abridged, abridged_value
from tiercheck.waiting.clock import Clock
from tiercheck.wire.records import Record

_BUFFER_BYTES = 64 * 1024
_LENGTH_BYTES = 4
_FILTER_BITS = 1 << 27
_FOREIGN_VALUE = b"(not written here)"


class Stamp(NamedTuple):
    """A moment, with its place among all of a round's moments."""

    serial: int
    at_ms: int


class SpooledEvent(msgspec.Struct, array_like=True, gc=False):
    """An event as it lies on disk. A read holds only those records that nobody wrote."""

    serial: int
    event: Event
    first_offset: int = 0
    offsets: bytes = b""  # empty if they follow the first without a gap
    digests: bytes = b""


class Spool:
    """Takes events from all threads. Its digests are valid only within this process."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder = folder
        self._clock = clock
        self._lock = threading.Lock()
        self._serials = count()
        self._buffers: defaultdict[TopicPartition, bytearray] = defaultdict(bytearray)
        self._shared: defaultdict[str, list[SpooledEvent]] = defaultdict(list)  # "" is the cluster
        # A Bloom filter of what was written, so that a reader can keep a record that was not.
        self._written = bytearray(_FILTER_BITS // 8)

    def stamp(self) -> Stamp:
        """The present moment, for an event that is added only once its outcome is known."""
        with self._lock:
            return Stamp(next(self._serials), self._clock.now_ms())

    def expect(self, records: Sequence[Record]) -> None:
        """Takes records that are about to be sent."""
        written = self._written
        for record in abridged(records):
            bit = hash(record[1:]) % _FILTER_BITS
            written[bit >> 3] |= 1 << (bit & 7)

    def add(
        self, kind: Callable[..., Event], start_ms: int, at: Stamp | None = None, /, **fields: Any
    ) -> None:
        """Adds an event that ends now, or that ended `at` that moment."""
        at = at or self.stamp()
        if kind is events.Wrote:
            fields["records"] = abridged(fields["records"])
        event = kind(start_ms=min(start_ms, at.at_ms), end_ms=at.at_ms, **fields)
        self._keep(SpooledEvent(at.serial, event))

    def add_read(
        self, start_ms: int, offsets: Sequence[int], contents: Sequence[Content], /, **fields: Any
    ) -> None:
        """Adds a `Fetched` event that ends now, with these records."""
        contents = [
            (time_ms, key, abridged_value(cast("bytes | None", value)), headers)
            for time_ms, key, value, headers in contents
        ]
        at, digests, written = self.stamp(), array("q", map(hash, contents)), self._written
        strangers = [
            Record._make((offset, *content))
            for offset, content, digest in zip(offsets, contents, digests, strict=True)
            if not written[(bit := digest % _FILTER_BITS) >> 3] & 1 << (bit & 7)
        ]
        event = events.Fetched(start_ms=start_ms, end_ms=at.at_ms, records=strangers, **fields)
        first = offsets[0] if offsets else 0
        is_range = list(offsets) == list(range(first, first + len(offsets)))
        listed = b"" if is_range else array("q", offsets).tobytes()
        self._keep(SpooledEvent(at.serial, event, first, listed, digests.tobytes()))

    def partitions(self) -> list[TopicPartition]:
        """Those that have any event."""
        return sorted(self._buffers)

    def read(self, name: TopicPartition) -> list[SpooledEvent]:
        """All that bears on the partition, in the order in which it ended."""
        self._flush(name)
        decoder = msgspec.msgpack.Decoder(SpooledEvent)
        found = [*self._shared[""], *self._shared[name.topic]]
        for chunk in _pieces(self._path(name).read_bytes()):
            found += map(decoder.decode, _pieces(zlib.decompress(chunk)))
        return sorted(found, key=lambda each: each.serial)

    def _keep(self, spooled: SpooledEvent) -> None:
        event = spooled.event
        if isinstance(event, events.TopicEvent | events.ClusterEvent):
            with self._lock:
                self._shared[event.topic].append(spooled)
            return
        name, data = TopicPartition(event.topic, event.partition), msgspec.msgpack.encode(spooled)
        with self._lock:
            self._buffers[name] += _framed(data)
            if len(self._buffers[name]) > _BUFFER_BYTES:
                self._flush(name)

    def _flush(self, name: TopicPartition) -> None:
        with self._path(name).open("ab") as file:
            file.write(_framed(zlib.compress(self._buffers[name], 1)))
        self._buffers[name].clear()

    def _path(self, name: TopicPartition) -> Path:
        return self._folder / f"{name.topic}-{name.partition}"


class RecordTable:
    """Puts the records of one partition's writes back into its reads."""

    def __init__(self, spooled: Sequence[SpooledEvent]) -> None:
        writes = (each.event for each in spooled if isinstance(each.event, events.Wrote))
        self._by_digest = {hash(record[1:]): record for w in writes for record in w.records}

    def whole(self, spooled: SpooledEvent) -> Event:
        """The event as its client saw it."""
        event = spooled.event
        if not isinstance(event, events.Fetched) or not spooled.digests:
            return event
        digests, first = array("q", spooled.digests), spooled.first_offset
        offsets = array("q", spooled.offsets) or range(first, first + len(digests))
        strangers = {hash(record[1:]): record for record in event.records}
        records = []
        for offset, digest in zip(offsets, digests, strict=True):
            record = self._by_digest.get(digest) or strangers.get(digest)
            if record is None:
                record = Record(offset, -1, None, _FOREIGN_VALUE)
            records.append(record if record.offset == offset else record._replace(offset=offset))
        return msgspec.structs.replace(event, records=records)


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _pieces(data: bytes) -> Iterator[memoryview]:
    view, position = memoryview(data), 0
    while position < len(view):
        start = position + _LENGTH_BYTES
        position = start + int.from_bytes(view[position:start])
        yield view[start:position]
