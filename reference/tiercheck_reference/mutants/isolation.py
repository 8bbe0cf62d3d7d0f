"""ISO: cold reads and uploads that get in the way of other traffic, or know no bounds."""

import asyncio
from contextlib import suppress
from itertools import islice
from typing import Any

from tiercheck.stores.base import StoreError
from tiercheck.wire.codes import Isolation
from tiercheck.wire.messages import FETCH, LIST_OFFSETS, PRODUCE, Message, read_request_prefix
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.api import dispatch, fetch, offsets
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.slices import Slice
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering.both_tiers import BothTiers
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.storage import IndexType, read_and_close

_REQUEST_THREADS = 8
_COLD_PRIORITY_MS = 500
_LOOKUP_BUDGET_MS = 100
_DEFAULT_REMOTE_WAIT_MS = 500


async def _on_request_threads(
    api_key: int, sound: Replacement, cluster: Cluster, node: Node, frame: bytes, *origin: str
) -> Any:
    """Requests of this API keep a thread until they are answered. Writes need one too."""
    if read_request_prefix(frame)[0] not in (api_key, PRODUCE.key):
        return await sound(cluster, node, frame, *origin)
    async with vars(node).setdefault("_threads", asyncio.Semaphore(_REQUEST_THREADS)):
        return await sound(cluster, node, frame, *origin)


@mutant(dispatch, "handle_frame", breaks="ISO-01")
def fetch_holds_a_request_thread(sound: Replacement, *arguments: Any) -> Any:
    """A fetch that waits for the store keeps one of eight request threads."""
    return _on_request_threads(FETCH.key, sound, *arguments)


@mutant(dispatch, "handle_frame", breaks="ISO-05,ISO-01")
def time_lookup_holds_a_request_thread(sound: Replacement, *arguments: Any) -> Any:
    """A lookup that waits for the store keeps one of eight request threads (KAFKA-15859)."""
    return _on_request_threads(LIST_OFFSETS.key, sound, *arguments)


@mutant(offsets, "_list_offset", breaks="ISO-05")
def time_lookup_ignores_its_timeout(
    sound: Replacement,
    context: Context,
    topic: str,
    wanted: Message,
    isolation: Isolation,
    timeout_ms: int,
) -> Any:
    """A lookup waits for the store as long as the broker's default, whatever the request says."""
    default_ms = context.node.config.integer("remote.list.offsets.request.timeout.ms")
    return sound(context, topic, wanted, isolation, default_ms)


@mutant(fetch, "remote_wait_ms", breaks="ISO-09")
def remote_read_ends_at_the_clients_wait(
    sound: Replacement, context: Context, request: Message
) -> Any:
    """A remote read is cancelled when the request's own wait is up (KAFKA-15776)."""
    return request.max_wait_ms or sound(context, request)


@mutant(fetch, "_read_remote", breaks="ISO-09")
async def fetch_gives_up_before_its_first_read(
    sound: Replacement, read: PartitionRead, max_bytes: int, wait_ms: int
) -> None:
    """Each fetch first asks the store for an index, and reads no records if that took long."""
    assert read.tiers is not None
    reader, clock = read.tiers._manager.reader, read.tiers.log.clock
    began_ms = clock.now_ms()
    with suppress(ApiError, StoreError):
        for metadata in islice(read.tiers.remote_only_segments(read.wanted.fetch_offset), 1):
            await read_and_close(reader._storage.fetch_index(metadata, IndexType.OFFSET))
    if clock.now_ms() - began_ms < _LOOKUP_BUDGET_MS:
        await sound(read, max_bytes, wait_ms)


@mutant(fetch, "remote_wait_ms", breaks="ISO-02")
def remote_wait_is_never_raised(sound: Replacement, *arguments: Any) -> Any:
    """A `remote.fetch.max.wait.ms` above the default is accepted, and has no effect."""
    return min(sound(*arguments), _DEFAULT_REMOTE_WAIT_MS)


@mutant(fetch, "remote_wait_ms", breaks="ISO-02")
def remote_wait_is_taken_for_seconds(sound: Replacement, *arguments: Any) -> Any:
    """`remote.fetch.max.wait.ms` is read as seconds."""
    return 1000 * sound(*arguments)


@mutant(RemoteReader, "_index", breaks="ISO-02")
async def expired_read_leaves_a_closed_index(
    sound: Replacement, self: RemoteReader, metadata: RemoteSegmentMetadata, index_type: IndexType
) -> Any:
    """An index whose read was cancelled stays in the cache, closed (KAFKA-15931)."""
    closed, key = vars(self).setdefault("_closed", set()), (metadata.segment.id, index_type)
    if key in closed:
        raise ValueError("the index is closed")
    try:
        return await sound(self, metadata, index_type)
    except asyncio.CancelledError:
        closed.add(key)
        raise


@mutant(BothTiers, "is_remote_only", breaks="ISO-03")
def uploaded_offsets_are_read_remotely(sound: Replacement, self: BothTiers, offset: int) -> bool:
    """An offset is read from the store as soon as the store has it."""
    return sound(self, offset) or bool(self.remote and self.remote.segment_at(offset))


@mutant(ReaderPool, "is_full", breaks="ISO-04")
def read_queue_has_no_limit(sound: Replacement, self: ReaderPool) -> bool:
    """`remote.log.reader.max.pending.tasks` is ignored."""
    return False


@mutant(Quota, "charge", breaks="ISO-06,ISO-07")
def quota_is_charged_in_kibibytes(sound: Replacement, self: Quota, size_bytes: int) -> None:
    """The store's traffic is charged in KiB against limits in bytes."""
    sound(self, size_bytes // 1024)


@mutant(fetch, "_read_local", breaks="ISO-07")
def fetch_quota_throttles_local_reads(
    sound: Replacement, context: Context, read: PartitionRead, *rest: Any, **named: Any
) -> None:
    """While the remote fetch quota is used up, no partition returns data."""
    sound(context, read, *rest, **named)
    if context.node.remote_logs.fetch_quota.is_exceeded():
        read.records = Slice()


@mutant(fetch, "_read_local", breaks="ISO-08")
def replay_starves_tail_reads(
    sound: Replacement, context: Context, read: PartitionRead, *rest: Any, **named: Any
) -> None:
    """A partition's remote reads have priority: local ones get nothing until those pause."""
    sound(context, read, *rest, **named)
    assert read.tiers is not None
    state, now_ms = vars(read.tiers.partition), read.tiers.log.clock.now_ms()
    if read.is_remote:
        state["_cold_until_ms"] = now_ms + _COLD_PRIORITY_MS
    elif now_ms < state.get("_cold_until_ms", now_ms):
        read.records = Slice()
