"""Reading a partition as one log, wherever its segments are.

Eviction, expiry and cleaning go on while a read waits for the store. So each walk over the segments
goes by offset, and asks anew at every step which tier holds the next one.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import NamedTuple, TypeVar

from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.log.slices import ReadLimit, Slice
from tiercheck_reference.pacing import Pacer
from tiercheck_reference.tiering.manager import RemoteLogManager

AnySegment = Segment | RemoteSegmentMetadata
T = TypeVar("T")


class Found(NamedTuple):
    """An answer of ListOffsets."""

    offset: int = -1
    timestamp_ms: int = -1
    leader_epoch: int = -1


class BothTiers:
    def __init__(
        self, partition: Partition, manager: RemoteLogManager, pacer: Pacer | None = None
    ) -> None:
        self.partition = partition
        self.log = partition.log
        self.remote = (
            manager.of(partition) if partition.is_leader else manager.as_follower(partition)
        )
        self.meters = manager.meters
        self._manager = manager
        self._pacer = pacer or Pacer()

    def is_remote_only(self, offset: int) -> bool:
        """What is in both tiers is read from the disk."""
        return offset < self.log.segments[0].base_offset

    def remote_only_segments(self, offset: int) -> Iterator[RemoteSegmentMetadata]:
        while not self.log.is_closed and self.is_remote_only(offset):
            metadata = self.remote.segment_at(offset) if self.remote else None
            if metadata is None:  # it expired under the reader, whose retry will be told so
                raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, f"no segment holds offset {offset}")
            yield metadata
            offset = metadata.end_offset + 1
        if self.log.is_closed:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

    async def despite_cleaning(self, read: Callable[[], Awaitable[T]]) -> T:
        """Reads again if the cleaner has deleted a segment under the read, or has removed an
        abort between the read of its records and that of the abort index."""
        while (remote := self.remote) is not None:
            rewrites, forgotten_aborts = remote.rewrites, remote.forgotten_aborts
            try:
                found = await read()
            except ApiError:
                if remote.rewrites == rewrites:
                    raise
            else:
                if remote.forgotten_aborts == forgotten_aborts:
                    return found
        return await read()

    async def read(self, offset: int, limit: ReadLimit) -> Slice:
        """Steps over the gaps of a compacted log, from the last remote segment too."""
        for metadata in self.remote_only_segments(offset):
            if (found := await self._manager.reader.read(metadata, offset, limit)) is not None:
                return found
            offset = metadata.end_offset + 1  # the next may overlap this one, and be less clean
        return self.log.read(offset, limit)

    async def aborted_between(
        self, start_offset: int, end_offset_exclusive: int
    ) -> list[AbortedTransaction]:
        """An abort is indexed beside its marker, which may be in any later segment, in any tier."""
        found, offset = [], start_offset
        while (metadata := next(self.remote_only_segments(offset), None)) is not None:
            if metadata.abort_index_empty:  # KIP-1058
                offset = self._past_segments_without_aborts(metadata.end_offset + 1)
                continue
            for transaction in await self._manager.reader.aborted(metadata):
                if transaction.overlaps(offset, end_offset_exclusive):
                    found.append(transaction)
                if transaction.last_stable_offset >= end_offset_exclusive:
                    return found
            offset = metadata.end_offset + 1
        return found + self.log.aborted_between(offset, end_offset_exclusive)

    def _past_segments_without_aborts(self, offset: int) -> int:
        local_offset = self.log.segments[0].base_offset
        found = self.remote.next_with_aborts(offset) if self.remote else None
        return max(offset, local_offset if found is None else min(local_offset, found.start_offset))

    def retained_segments(self) -> Iterator[AnySegment]:
        offset, is_last = self.log.start_offset, False
        while not is_last:
            for metadata in self.remote_only_segments(offset):
                yield metadata
                offset = metadata.end_offset + 1
            segment = next(self.log.segments_from(offset))
            offset, is_last = segment.end_offset_exclusive, segment is self.log.active
            yield segment

    async def first_record_since(self, timestamp_ms: int) -> Found | None:
        """The lowest retained offset whose timestamp is at least `timestamp_ms`."""
        for segment in self.retained_segments():
            if segment.max_timestamp_ms >= timestamp_ms and (
                found := await self._first_in(segment, timestamp_ms)
            ):
                return found
        return None

    async def record_with_max_timestamp(self) -> Found | None:
        """KIP-734; the first, if several have it. A segment's own maximum is only an upper
        bound, since that record may have been trimmed or compacted away."""
        best: Found | None = None
        searched: set[tuple[int, int]] = set()
        while True:
            left = [each for each in self.retained_segments() if _range(each) not in searched]
            segment = max(left, key=_upper_bound, default=None)
            if segment is None or (best is not None and _upper_bound(segment) <= _rank(best)):
                return best
            searched.add(_range(segment))
            found = await self._first_in(segment, segment.max_timestamp_ms)
            found = found or await self._greatest_in(segment)
            best = max(filter(None, (best, found)), key=_rank, default=None)

    async def _first_in(self, segment: AnySegment, timestamp_ms: int) -> Found | None:
        async with aclosing(self._scan_since(segment, timestamp_ms)) as scan:
            async for batches in scan:
                for batch in batches:
                    if batch.header.max_timestamp_ms >= timestamp_ms and (
                        found := await self._pacer.run(partial(self._first_of, batch, timestamp_ms))
                    ):
                        return found
        return None

    async def _greatest_in(self, segment: AnySegment) -> Found | None:
        candidates = [
            await self._pacer.run(partial(self._greatest_of, batch))
            async for batches in self._scan_since(segment, 0)
            for batch in batches
        ]
        return max(filter(None, candidates), key=_rank, default=None)

    def _first_of(self, batch: Batch, since_ms: int) -> Found | None:
        return next(self._retained_records([batch], since_ms), None)

    def _greatest_of(self, batch: Batch) -> Found | None:
        return max(self._retained_records([batch], 0), key=_rank, default=None)

    def _retained_records(self, batches: list[Batch], since_ms: int) -> Iterator[Found]:
        for batch in batches:
            for record in batch.records():
                if record.timestamp_ms >= since_ms and record.offset >= self.log.start_offset:
                    yield Found(record.offset, record.timestamp_ms, batch.header.leader_epoch)

    def _scan_since(self, segment: AnySegment, timestamp_ms: int) -> AsyncGenerator[list[Batch]]:
        if isinstance(segment, Segment):
            return _scan_local_since(segment, timestamp_ms)
        return self._manager.reader.scan_since(segment, timestamp_ms)


async def _scan_local_since(segment: Segment, timestamp_ms: int) -> AsyncGenerator[list[Batch]]:
    """A segment that goes while a large batch is decoded fails the lookup, which clients retry."""
    offset = segment.time_index.offset_before(timestamp_ms)
    for batches in segment.scan(segment.offset_index.position_before(offset)):
        yield batches


def _base(segment: AnySegment) -> int:
    return segment.base_offset if isinstance(segment, Segment) else segment.start_offset


def _range(segment: AnySegment) -> tuple[int, int]:
    """A segment that the cleaner has merged with later ones keeps its base, but not this."""
    if isinstance(segment, Segment):
        return segment.base_offset, segment.end_offset_exclusive
    return segment.start_offset, segment.end_offset + 1


def _rank(found: Found) -> tuple[int, int]:
    return found.timestamp_ms, -found.offset


def _upper_bound(segment: AnySegment) -> tuple[int, int]:
    return segment.max_timestamp_ms, -_base(segment)
