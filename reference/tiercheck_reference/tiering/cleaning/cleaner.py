"""When a tiered log is cleaned, and how far. Only its leader does it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakKeyDictionary, WeakSet

from tiercheck.wire.batches import HEADER_BYTES, BatchHeader
from tiercheck.wire.remote_log_metadata import RemoteSegmentId
from tiercheck_reference.cluster.leader import is_being_copied
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.setting import LONG_MAX
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.cleaner import Interrupted, max_mapped_keys
from tiercheck_reference.log.compaction import is_dirty_enough
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.tasks import surviving
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.cleaning.cleaner_input import CleanerInput, Piece
from tiercheck_reference.tiering.cleaning.cleaning_pass import CleanerResources, TieredPass
from tiercheck_reference.tiering.cleaning.reconciliation import Reconciliation
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.remote_log import RemoteLog

# More than one, so that a store call that hangs does not stop all cleaning. They share the memory.
_PASSES_AT_ONCE = 4


class TieredCleaner:
    def __init__(
        self,
        shop: CleanerResources,
        config: Callable[[], BrokerConfig],
        is_uploading: Callable[[RemoteLog], bool],
    ) -> None:
        self._shop = shop
        self._config = config
        self._is_uploading = is_uploading
        self._turns = asyncio.Semaphore(_PASSES_AT_ONCE)
        # Its own, so that it takes neither a place nor any quota from consumers.
        pool = ReaderPool(lambda: _PASSES_AT_ONCE, _PASSES_AT_ONCE)
        self._reader = RemoteReader(shop.storage, pool, Quota(lambda: LONG_MAX))
        self._taken_over: WeakSet[RemoteLog] = WeakSet()
        self._first_timestamps_ms: WeakKeyDictionary[RemoteLog, dict[RemoteSegmentId, int]]
        self._first_timestamps_ms = WeakKeyDictionary()

    def may_have_work(self, remote: RemoteLog) -> bool:
        log = remote.log
        if not log.config.compacts or remote.is_closed or log.is_closed or log.has_unfinished_swap:
            return False
        if is_being_copied(remote.partition, self._config().integer("replica.lag.time.max.ms")):
            return False
        return remote not in self._taken_over or log.first_dirty_offset < log.active.base_offset

    async def clean_if_needed(self, remote: RemoteLog) -> None:
        # The reader has logged what it raises as an ApiError.
        with surviving("clean", remote.partition.id), suppress(Interrupted, ApiError):
            async with self._turns:
                if self.may_have_work(remote):
                    self.take_over(remote)
                    await self._clean(remote)

    async def reconcile(self, remote: RemoteLog) -> None:
        with surviving("reconcile", remote.partition.id), suppress(Interrupted, ApiError):
            async with self._turns:
                await Reconciliation(CleanerInput(remote, self._reader), self._shop).run()

    def take_over(self, remote: RemoteLog) -> None:
        """What this node has cleaned on its disk, another leader may have uploaded uncleaned."""
        if remote not in self._taken_over:
            segments = remote.segments_from(remote.log.start_offset)
            foreign = next((s for s in segments if s.broker_id != self._shop.node_id), None)
            if foreign is not None and foreign.start_offset < remote.log.first_dirty_offset:
                remote.log.mark_clean_below(foreign.start_offset)
            self._taken_over.add(remote)

    async def _clean(self, remote: RemoteLog) -> None:
        source = CleanerInput(remote, self._reader)
        cleanable = self.cleanable_pieces(source)
        if not cleanable:
            return
        end_offset_exclusive = cleanable[-1].end_offset_exclusive
        remote.holds_uploads = end_offset_exclusive > source.uploaded_end_offset
        try:
            if await self._needs_cleaning(remote, cleanable):
                self._first_timestamps_ms.pop(remote, None)
                max_keys = max_mapped_keys(self._config()) // _PASSES_AT_ONCE
                await TieredPass(source, end_offset_exclusive, max_keys, self._shop).run()
        finally:
            remote.holds_uploads = False

    def cleanable_pieces(self, source: CleanerInput) -> list[Piece]:
        """A prefix of the log. It ends where a local segment does, if it reaches the disk."""
        remote, log = source.remote, source.remote.log
        limit = min(log.active.base_offset, remote.partition.last_stable_offset())
        if self._is_uploading(remote) or upload.next_segment_to_upload(remote) is not None:
            limit = min(limit, source.uploaded_end_offset)
        lag_ms = log.config.min_compaction_lag_ms
        if lag_ms > 0:
            cutoff_ms, pieces = log.clock.now_ms() - lag_ms, source.pieces(0, limit)
            young = (each.start_offset for each in pieces if _timestamp_ms(each) > cutoff_ms)
            limit = next(young, limit)
        limit = min(limit, next(log.segments_from(limit)).base_offset)
        return list(source.pieces(0, limit)) if limit > log.first_dirty_offset else []

    async def _needs_cleaning(self, remote: RemoteLog, cleanable: list[Piece]) -> bool:
        log = remote.log
        dirty = [each for each in cleanable if each.end_offset_exclusive > log.first_dirty_offset]
        if (dirty_bytes := sum(each.segment.size_bytes for each in dirty)) == 0:
            return False
        cleanable_bytes = sum(each.segment.size_bytes for each in cleanable)
        if is_dirty_enough(dirty_bytes, cleanable_bytes, log.config):
            return True
        return await self.is_overdue(remote, dirty)

    async def is_overdue(self, remote: RemoteLog, dirty: list[Piece]) -> bool:
        """KIP-354. A remote segment's metadata lacks its first timestamp, so that is read once."""
        if (lag_ms := remote.log.config.max_compaction_lag_ms) == LONG_MAX:
            return False
        known = self._first_timestamps_ms.setdefault(remote, {})
        for segment in (each.segment for each in dirty if each.segment.size_bytes):
            if isinstance(segment, Segment):
                first_ms = segment.first_timestamp_ms
            elif (first_ms := known.get(segment.segment, -1)) < 0:
                header = BatchHeader.read(await self._reader.fetch_range(segment, 0, HEADER_BYTES))
                first_ms = known[segment.segment] = header.max_timestamp_ms
            if first_ms < remote.log.clock.now_ms() - lag_ms:
                return True
        return False


def _timestamp_ms(piece: Piece) -> int:
    if isinstance(piece.segment, Segment):
        return piece.segment.retention_timestamp_ms
    return piece.segment.max_timestamp_ms
