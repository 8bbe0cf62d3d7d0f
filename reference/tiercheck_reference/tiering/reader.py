"""Reading one remote segment, without trusting the store to return what was asked for."""

import logging
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from uuid import UUID

from tiercheck.stores.base import StoreError
from tiercheck.wire.batches import HEADER_BYTES, Batch, BatchHeader, split_batches
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.indexes import (
    AbortedTransaction,
    OffsetIndex,
    TimeIndex,
    decode_abort_index,
)
from tiercheck_reference.log.slices import ReadLimit, Slice, take_batches
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.storage import (
    IndexType,
    RemoteStorageManager,
    index_size_bytes,
    read_and_close,
)

logger = logging.getLogger(__name__)

_INDEX_CACHE_BYTES = 16 * 1024 * 1024
_INDEX_CACHE_ENTRY_BYTES = 256  # what an entry costs beside its data
_LEAD_IN_BYTES = 64 * 1024  # for what lies between an index entry and the wanted batch
_SCAN_BYTES = 1024 * 1024
_MAX_BOOKMARKS = 1024


class RemoteReader:
    """Every failure is KAFKA_STORAGE_ERROR, which clients retry."""

    def __init__(
        self,
        storage: RemoteStorageManager,
        pool: ReaderPool,
        quota: Quota,
        index_cache_bytes: Callable[[], int] = lambda: _INDEX_CACHE_BYTES,
    ) -> None:
        self._index_cache_bytes = index_cache_bytes
        self._storage = storage
        self._pool = pool
        self._quota = quota
        self._indexes: OrderedDict[tuple[UUID, IndexType], bytes] = OrderedDict()
        self._cached_bytes = 0
        # Where reads have ended, by segment and offset. The index would send the next one back to
        # the batch before, and a consumer of large batches would cost the store twice its bytes.
        self._bookmarks: dict[tuple[UUID, int], int] = {}

    async def read(
        self, metadata: RemoteSegmentMetadata, offset: int, limit: ReadLimit
    ) -> Slice | None:
        """From the first batch that reaches `offset`. None when the segment has no such batch."""
        async with self._pool, _as_retriable(metadata):
            position = self._bookmarks.pop((metadata.segment.id, offset), None)
            if position is None:
                position = (await self._offset_index(metadata)).position_before(offset)
            window_bytes = limit.max_bytes + _LEAD_IN_BYTES
            async with aclosing(self._windows(metadata, position, window_bytes)) as windows:
                async for batches in windows:
                    position += sum(len(b.data) for b in batches if b.header.last_offset < offset)
                    if wanted := [b.data for b in batches if b.header.last_offset >= offset]:
                        found = take_batches(b"".join(wanted), limit)
                        self._bookmark(metadata, found, position + len(found.data))
                        return found
        return None

    async def scan_since(
        self, metadata: RemoteSegmentMetadata, timestamp_ms: int
    ) -> AsyncGenerator[list[Batch]]:
        """The batches from some place before the first that reaches `timestamp_ms`."""
        async with self._pool, _as_retriable(metadata):
            times = TimeIndex(
                metadata.start_offset, await self._index(metadata, IndexType.TIMESTAMP)
            )
            offsets = await self._offset_index(metadata)
            position = offsets.position_before(times.offset_before(timestamp_ms))
            async with aclosing(self._windows(metadata, position, _SCAN_BYTES)) as windows:
                async for batches in windows:
                    yield batches

    async def scan_from(
        self, metadata: RemoteSegmentMetadata, offset: int
    ) -> AsyncGenerator[list[Batch]]:
        """The batches from some place before the first that reaches `offset`."""
        async with self._pool, _as_retriable(metadata):
            position = 0
            if offset > metadata.start_offset:
                position = (await self._offset_index(metadata)).position_before(offset)
            async with aclosing(self._windows(metadata, position, _SCAN_BYTES)) as windows:
                async for batches in windows:
                    yield batches

    async def producer_snapshot(self, metadata: RemoteSegmentMetadata) -> bytes:
        async with self._pool, _as_retriable(metadata):
            return await self._index(metadata, IndexType.PRODUCER_SNAPSHOT)

    async def aborted(self, metadata: RemoteSegmentMetadata) -> list[AbortedTransaction]:
        if metadata.abort_index_empty:  # KIP-1058
            return []
        async with self._pool, _as_retriable(metadata):
            return decode_abort_index(await self._index(metadata, IndexType.TRANSACTION))

    async def whole_index(self, metadata: RemoteSegmentMetadata, index_type: IndexType) -> bytes:
        async with _as_retriable(metadata):
            return await self._index(metadata, index_type)

    async def fetch_range(self, metadata: RemoteSegmentMetadata, start: int, length: int) -> bytes:
        data = await read_and_close(self._storage.fetch_segment(metadata, start, length))
        self._quota.charge(len(data))
        return check_complete(data, length)

    async def _windows(
        self, metadata: RemoteSegmentMetadata, position: int, window_bytes: int
    ) -> AsyncGenerator[list[Batch]]:
        """The batches from `position` on, one read of the store at a time."""
        rest = b""
        while position < metadata.size_bytes:
            missing = BatchHeader.read(rest).size_bytes - len(rest) if rest[HEADER_BYTES:] else 0
            length = min(max(window_bytes, missing), metadata.size_bytes - position)
            data = rest + await self.fetch_range(metadata, position, length)
            batches = list(split_batches(data))
            if not all(batch.has_valid_crc() for batch in batches):
                raise StoreError("a batch fails its checksum")
            position, rest = position + length, data[sum(len(batch.data) for batch in batches) :]
            yield batches
        if rest:
            raise StoreError("the segment ends in the middle of a batch")

    async def _offset_index(self, metadata: RemoteSegmentMetadata) -> OffsetIndex:
        return OffsetIndex(metadata.start_offset, await self._index(metadata, IndexType.OFFSET))

    async def _index(self, metadata: RemoteSegmentMetadata, index_type: IndexType) -> bytes:
        key = (metadata.segment.id, index_type)
        if key not in self._indexes:
            data = await read_and_close(self._storage.fetch_index(metadata, index_type))
            self._remember(key, check_complete(data, index_size_bytes(metadata, index_type)))
        self._indexes.move_to_end(key)
        return self._indexes[key]

    def _bookmark(self, metadata: RemoteSegmentMetadata, found: Slice, position: int) -> None:
        if found.data and position < metadata.size_bytes:
            self._bookmarks[metadata.segment.id, found.end_offset_exclusive] = position
            if len(self._bookmarks) > _MAX_BOOKMARKS:
                del self._bookmarks[next(iter(self._bookmarks))]

    def _remember(self, key: tuple[UUID, IndexType], data: bytes) -> None:
        if key in self._indexes:  # another read fetched it meanwhile
            return
        self._cached_bytes += len(data) + _INDEX_CACHE_ENTRY_BYTES
        while self._indexes and self._cached_bytes > self._index_cache_bytes():
            _, oldest = self._indexes.popitem(last=False)
            self._cached_bytes -= len(oldest) + _INDEX_CACHE_ENTRY_BYTES
        self._indexes[key] = data


def check_complete(data: bytes, expected_bytes: int) -> bytes:
    """A short read would pass for a gap left by compaction, and the reader would skip records."""
    if len(data) != expected_bytes:
        raise StoreError(f"the store returned {len(data)} bytes instead of {expected_bytes}")
    return data


@asynccontextmanager
async def _as_retriable(metadata: RemoteSegmentMetadata) -> AsyncIterator[None]:
    try:
        yield
    except Exception as error:
        segment = metadata.segment
        place = f"{segment.topic}-{segment.partition} at {metadata.start_offset}"
        logger.warning("Failed to read the remote segment of %s: %r", place, error)
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "the remote tier failed") from error
