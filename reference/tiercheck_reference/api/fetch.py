"""Fetch: long polls on local data, bounded waits on remote data, and one byte budget for both."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from tiercheck.wire.codes import ErrorCode, Isolation
from tiercheck.wire.messages import FETCH, Message
from tiercheck.wire.metrics import Metric
from tiercheck_reference.api.context import Context, isolation_of
from tiercheck_reference.errors import ApiError, Outcome, outcome_of
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.slices import ReadLimit, Slice, take_batches
from tiercheck_reference.server.fetch_sessions import NO_SESSION
from tiercheck_reference.tasks import Signal
from tiercheck_reference.tiering.both_tiers import BothTiers
from tiercheck_reference.tiering.quota import Quota

_TopicReply = FETCH.response.FetchableTopicResponse
_PartitionReply = _TopicReply.PartitionData
_Wanted = Sequence[tuple[str, Message]]  # each partition's request, with its topic


@dataclass
class PartitionRead:
    """One partition's share of a fetch."""

    topic: str
    wanted: Message
    isolation: Isolation
    replica_id: int = -1  # a consumer's
    names_a_rack: bool = False  # such a consumer may read from a follower (KIP-392)
    outcome: Outcome = field(default_factory=Outcome)
    tiers: BothTiers | None = None
    is_remote: bool = False
    high_watermark: int = -1
    last_stable_offset: int = -1
    log_start_offset: int = -1
    readable_end_offset: int = -1
    records: Slice = field(default_factory=Slice)
    aborted: Sequence[AbortedTransaction] = ()

    def limit(self, budget_bytes: int, is_first: bool) -> ReadLimit:
        max_bytes = max(0, min(self.wanted.partition_max_bytes, budget_bytes))
        return ReadLimit(self.readable_end_offset, max_bytes, is_first)

    @property
    def needs_abort_list(self) -> bool:
        return self.isolation is Isolation.READ_COMMITTED

    @property
    def ends_the_wait(self) -> bool:
        """Waiting for more bytes makes sense only at the readable end of a local log."""
        has_more = bool(self.records.data) and (
            self.records.end_offset_exclusive < self.readable_end_offset
        )
        return has_more or self.is_remote or self.outcome.code is not ErrorCode.NONE


async def fetch(context: Context, request: Message) -> Message:
    try:
        session = context.node.fetch_sessions.take(request)
    except ApiError as error:
        return FETCH.response(version=context.version, error_code=error.code, responses=[])
    wanted = [(topic.topic, each) for topic in request.topics for each in topic.partitions]
    if session is not None:
        wanted = [(topic, each) for (topic, _), each in session.wanted.items()]
    config = context.node.config
    max_bytes = min(request.max_bytes, config.integer("fetch.max.bytes"))
    reads = await _poll_local_logs(context, request, wanted, max_bytes)
    if remote := [read for read in reads if read.is_remote]:
        wait_ms = remote_wait_ms(context, request)
        quota = context.node.remote_logs.fetch_quota
        await asyncio.gather(*(_read_in_turn(quota, read, max_bytes, wait_ms) for read in remote))
        enforce_byte_budget(reads, max_bytes)
    replies = [(read.topic, _reply(read)) for read in reads]
    if session is not None:
        replies = [(t, r) for t, r in replies if session.is_news((t, r.partition_index), r)]
    topics = [
        _TopicReply(topic=topic, partitions=[reply for _, reply in own])
        for topic, own in groupby(replies, key=itemgetter(0))
    ]
    session_id = NO_SESSION if session is None else session.id
    return FETCH.response(version=context.version, session_id=session_id, responses=topics)


def remote_wait_ms(context: Context, request: Message) -> int:
    """Not the request's own wait: a store slower than that would never get a byte through."""
    return context.node.config.integer("remote.fetch.max.wait.ms")


def enforce_byte_budget(reads: Sequence[PartitionRead], max_bytes: int) -> None:
    """Remote reads run side by side, so their sizes are charged afterwards, in request order."""
    used_bytes = 0
    for read in reads:
        limit = read.limit(max_bytes - used_bytes, is_first=used_bytes == 0)
        if len(read.records.data) > limit.max_bytes:
            read.records = take_batches(read.records.data, limit)
        used_bytes += len(read.records.data)


async def _poll_local_logs(
    context: Context, request: Message, wanted: _Wanted, max_bytes: int
) -> list[PartitionRead]:
    reads = _read_local_logs(context, request, wanted, max_bytes)
    if request.max_wait_ms <= 0 or _is_enough(reads, request.min_bytes):
        return reads
    with suppress(TimeoutError):
        async with asyncio.timeout(request.max_wait_ms / 1000):
            while not _is_enough(reads, request.min_bytes):
                await Signal.wait_for_any(r.tiers.partition.changed for r in reads if r.tiers)
                reads = _read_local_logs(context, request, wanted, max_bytes)
            return reads
    return _read_local_logs(context, request, wanted, max_bytes)


def _is_enough(reads: Sequence[PartitionRead], min_bytes: int) -> bool:
    size_bytes = sum(len(read.records.data) for read in reads)
    return not reads or size_bytes >= min_bytes or any(read.ends_the_wait for read in reads)


def _read_local_logs(
    context: Context, request: Message, wanted: _Wanted, max_bytes: int
) -> list[PartitionRead]:
    isolation = isolation_of(request.isolation_level)
    reads, used_bytes = [], 0
    for topic, asked in wanted:
        read = PartitionRead(topic, asked, isolation, request.replica_id, bool(request.rack_id))
        with outcome_of() as read.outcome:
            _read_local(context, read, max_bytes - used_bytes, is_first=used_bytes == 0)
        used_bytes += len(read.records.data)
        reads.append(read)
    return reads


def _read_local(context: Context, read: PartitionRead, budget_bytes: int, is_first: bool) -> None:
    wanted, offset = read.wanted, read.wanted.fetch_offset
    tiers = read.tiers = context.readable(
        read.topic,
        wanted.partition,
        wanted.current_leader_epoch,
        on_a_follower_too=read.names_a_rack and read.replica_id < 0,
    )
    partition = tiers.partition
    partition.check_fetch_offset(offset)
    if read.replica_id >= 0:
        check_follower_fetch(tiers, read.replica_id, offset)
    elif not partition.is_under_min_isr:  # in which case the wait could be long
        partition.check_high_watermark_is_known()
    read.high_watermark = partition.high_watermark
    read.last_stable_offset = partition.last_stable_offset()
    read.log_start_offset = tiers.log.start_offset
    read.readable_end_offset = partition.readable_end_offset(read.isolation)
    if read.replica_id >= 0:
        read.readable_end_offset = tiers.log.end_offset
    if tiers.is_remote_only(offset):
        # Over the quota it is like a partition without new data, and delays no other.
        read.is_remote = not context.node.remote_logs.fetch_quota.is_exceeded()
    else:
        read.records = tiers.log.read(offset, read.limit(budget_bytes, is_first))
        if read.needs_abort_list and read.records.data:
            read.aborted = tiers.log.aborted_between(offset, read.records.end_offset_exclusive)


def check_follower_fetch(tiers: BothTiers, replica_id: int, offset: int) -> None:
    """Our own followers come through `Peers`. This one is answered, but its progress not noted."""
    if replica_id not in tiers.partition.followers:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if tiers.is_remote_only(offset):
        raise ApiError(ErrorCode.OFFSET_MOVED_TO_TIERED_STORAGE)


async def _read_in_turn(quota: Quota, read: PartitionRead, max_bytes: int, wait_ms: int) -> None:
    """Reads that begin together must not all pass for the first one (KAFKA-19968)."""
    assert read.tiers is not None
    if not quota.is_exceeded():
        largest_batch_bytes = read.tiers.log.config.max_message_bytes
        with quota.reserving(max(read.limit(max_bytes, True).max_bytes, largest_batch_bytes)):
            await _read_remote(read, max_bytes, wait_ms)


async def _read_remote(read: PartitionRead, max_bytes: int, wait_ms: int) -> None:
    """When the time is up, the partition's reply is empty and has no error."""
    tiers, offset = read.tiers, read.wanted.fetch_offset
    assert tiers is not None

    async def records_and_aborts() -> tuple[Slice, Sequence[AbortedTransaction]]:
        """Together: without their abort list, records must not be served."""
        records = await tiers.read(offset, read.limit(max_bytes, is_first=True))
        if read.needs_abort_list and records.data:
            return records, await tiers.aborted_between(offset, records.end_offset_exclusive)
        return records, ()

    meters, topic_id = tiers.meters, tiers.partition.id.topic_id
    with outcome_of() as read.outcome:
        try:
            async with asyncio.timeout(wait_ms / 1000):
                with meters.counting(Metric.FETCH_REQUESTS, Metric.FETCH_ERRORS, topic_id):
                    read.records, read.aborted = await tiers.despite_cleaning(records_and_aborts)
        except TimeoutError:
            meters.mark(Metric.EXPIRED_FETCHES)
        meters.mark(Metric.FETCH_BYTES, topic_id, len(read.records.data))


def _reply(read: PartitionRead) -> Message:
    aborted = [
        _PartitionReply.AbortedTransaction(
            producer_id=transaction.producer_id, first_offset=transaction.first_offset
        )
        for transaction in read.aborted
    ]
    return _PartitionReply(
        partition_index=read.wanted.partition,
        error_code=read.outcome.code,
        high_watermark=read.high_watermark,
        last_stable_offset=read.last_stable_offset,
        log_start_offset=read.log_start_offset,
        aborted_transactions=aborted if read.needs_abort_list else None,
        records=read.records.data,
    )
