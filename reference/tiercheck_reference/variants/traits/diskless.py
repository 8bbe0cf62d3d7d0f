"""Traits of brokers that keep records in a database or in shared files, and not in Kafka's log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary
from zlib import crc32

from tiercheck.wire.batches import Batch, BatchHeader, build_batch, split_batches
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import Message
from tiercheck_reference.api import fetch, produce
from tiercheck_reference.api.context import Context
from tiercheck_reference.cluster.internal_topics import OVERRIDES as INTERNAL_TOPICS
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.coordinators.transactions import Transaction, TransactionCoordinator
from tiercheck_reference.log import compaction, files
from tiercheck_reference.log.cleaner import CleaningPass
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.patching import Replacement
from tiercheck_reference.seams import Clock, Disk
from tiercheck_reference.variants.declaring import Patch, patch, variant

FIRST_OFFSET = 5_000_000_000
MARKER_DELAY_MS = 500
REQUESTS_PER_HANDOVER = 7
SECOND_HALF_DELAY_MS = 1000


@variant(decides=["the batches of a reply"])
def rebuilds_batches() -> list[Patch]:
    """A fetch gets new batches, which begin at its very offset and name no producer.

    Outside transactions, a consumer is owed records and not the batches that they came in. A
    broker that stores rows or columns builds one batch of all that it returns.
    """

    def reply(sound: Replacement, read: fetch.PartitionRead) -> Message:
        answer = sound(read)
        rebuilt = b"".join(_rebuilt(read.records.data, read.wanted.fetch_offset))
        if len(rebuilt) <= len(read.records.data):  # or else it could pass the byte limits
            answer.records = rebuilt
        return answer

    return [patch(fetch, "_reply", reply)]


def _rebuilt(data: bytes, fetch_offset: int) -> Iterator[bytes]:
    def epoch_if_plain(batch: Batch) -> int | None:
        header = batch.header
        is_plain = header.record_count and not header.is_transactional
        return header.leader_epoch if is_plain and not header.has_log_append_time else None

    for epoch, group in groupby(split_batches(data), epoch_if_plain):
        run = list(group)
        rows = [] if epoch is None else [row for batch in run for row in batch.records()]
        rows = [row for row in rows if row.offset >= fetch_offset]
        if epoch is None or not rows:
            yield from (batch.data for batch in run)
        else:
            merged = build_batch(rows, codec=run[0].header.codec)
            yield merged.placed(rows[0].offset, epoch).data


@variant()
def high_first_offset() -> list[Patch]:
    """A new partition begins at offset 5,000,000,000.

    Clients ask for the earliest offset. A broker that takes offsets from a shared sequence, or
    that carries on where a deleted topic ended, does not begin at 0.
    """

    def open_log(
        sound: Replacement,
        disk: Disk,
        clock: Clock,
        folder: str,
        topic_id: UUID,
        config: TopicConfig,
    ) -> Any:
        is_internal = folder.rpartition("-")[0] in INTERNAL_TOPICS
        if not is_internal and files.read_checkpoint(disk, folder) is None:
            disk.make_folder(folder)
            files.write_checkpoint(disk, folder, files.Checkpoint(topic_id, FIRST_OFFSET))
        return sound(disk, clock, folder, topic_id, config)

    return [patch(loader, "open_log", open_log)]


@variant()
def late_markers() -> list[Patch]:
    """A transaction's markers are written half a second after EndTxn is answered.

    EndTxn promises only that the decision is durable. Kafka too writes the markers afterwards,
    and answers CONCURRENT_TRANSACTIONS meanwhile.
    """
    due_ms: dict[str, int] = {}

    def complete(
        sound: Replacement,
        coordinator: TransactionCoordinator,
        prepared: Transaction,
        *,
        is_first_try: bool,
    ) -> Any:
        name, now_ms = prepared.transactional_id, coordinator._clock.now_ms()
        if is_first_try:
            due_ms[name] = now_ms + MARKER_DELAY_MS
        if now_ms < due_ms.get(name, 0):
            return prepared
        return sound(coordinator, prepared, is_first_try=due_ms.pop(name, None) is not None)

    return [patch(TransactionCoordinator, "_complete", complete)]


@variant()
def hands_partitions_over() -> list[Patch]:
    """Every seventh write or read of a partition gets NOT_LEADER_OR_FOLLOWER.

    Clients ask for metadata and try again. Stateless brokers pass partitions between them to
    spread their load, with no failure behind it.
    """
    requests: Counter[tuple[str, str, int]] = Counter()
    code = ErrorCode.NOT_LEADER_OR_FOLLOWER

    def is_refused(kind: str, topic: str, index: int) -> bool:
        requests[kind, topic, index] += 1
        return requests[kind, topic, index] % REQUESTS_PER_HANDOVER == 0

    def read(sound: Replacement, wanted: fetch.PartitionRead) -> Any:
        if is_refused("read", wanted.topic, wanted.wanted.partition):
            wanted = fetch.PartitionRead(wanted.topic, wanted.wanted, wanted.isolation)
            wanted.outcome.code = code
        return sound(wanted)

    async def write(
        sound: Replacement, context: Context, request: Message, topic: str, data: Message
    ) -> Any:
        if request.acks != 0 and is_refused("write", topic, data.index):
            refused = produce._Write(data.index)
            refused.outcome.code = code
            return refused
        return await sound(context, request, topic, data)

    return [patch(fetch, "_reply", read), patch(produce, "_append", write)]


@variant()
def compacts_half_the_keys_first() -> list[Patch]:
    """The cleaner takes half of the keys in one pass, and the rest a second later.

    Compaction is promised for each key, sooner or later. A cleaner that splits its work by key,
    as an LSM tree's does, has no offset below which all is clean.
    """
    second_half_due_ms: WeakKeyDictionary[Log, int] = WeakKeyDictionary()

    async def run(sound: Replacement, cleaning: CleaningPass) -> None:
        log = cleaning._log
        if second_half_due_ms.pop(log, None) is not None:
            await sound(cleaning)
            return
        first_dirty_offset = log.first_dirty_offset
        cleaning._round = _FirstHalf(log, cleaning._round.end_offset_exclusive)
        await sound(cleaning)
        log.mark_clean_below(first_dirty_offset)
        second_half_due_ms[log] = log.clock.now_ms() + SECOND_HALF_DELAY_MS

    def needs_cleaning(
        sound: Replacement, log: Log, cleanable: Sequence[Segment], now_ms: int
    ) -> Any:
        if log in second_half_due_ms:
            return bool(cleanable) and now_ms >= second_half_due_ms[log]
        return sound(log, cleanable, now_ms)

    return [patch(CleaningPass, "run", run), patch(compaction, "needs_cleaning", needs_cleaning)]


class _FirstHalf(compaction.CleaningRound):
    """Removes superseded records of half of the keys. No tombstone ages or goes in it."""

    def filter(self, batch: Batch, now_ms: int) -> Batch | None:
        header: BatchHeader = batch.header
        if header.is_transactional:
            return batch
        survivors = [
            record
            for record in batch.records()
            if record.key is None
            or crc32(record.key) % 2
            or record.offset >= self.latest_offsets.get(record.key, -1)
        ]
        return self._rebuild(batch, survivors, False, now_ms)
