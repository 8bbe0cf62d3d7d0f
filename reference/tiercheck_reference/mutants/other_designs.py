"""Defects of brokers that keep records and their indexes in tables, and not in Kafka's log."""

from bisect import bisect_left
from collections.abc import Sequence
from ctypes import c_int32
from typing import Any

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck_reference.api import fetch
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.both_tiers import BothTiers, Found


@mutant(BothTiers, "first_record_since", breaks="OFF-09,LOG-11")
async def lookup_by_time_bisects_segments(
    sound: Replacement, tiers: BothTiers, timestamp_ms: int
) -> Found | None:
    """A lookup by time bisects the segments, as if their greatest timestamps only ever rose."""
    segments = [each for each in tiers.retained_segments() if each.size_bytes]
    first = bisect_left(segments, timestamp_ms, key=lambda each: each.max_timestamp_ms)
    for segment in segments[first:]:
        if found := await tiers._first_in(segment, timestamp_ms):
            return found
    return None


@mutant(Partition, "accept", breaks="LOG-04")
def timestamp_deltas_have_32_bits(sound: Replacement, partition: Partition, data: bytes) -> Batch:
    """A record that is over 25 days from the first of its batch gets a wrong timestamp."""
    batch: Batch = sound(partition, data)
    records = batch.records()
    base_ms = records[0].timestamp_ms
    stored = [
        each._replace(timestamp_ms=base_ms + c_int32(each.timestamp_ms - base_ms).value)
        for each in records
    ]
    return batch if stored == records else batch.rewritten(stored)


class _OffsetsByText(dict[Any, int]):
    def __setitem__(self, key: bytes, offset: int) -> None:
        super().__setitem__(key.decode(errors="replace"), offset)

    def get(self, key: bytes, default: Any = None) -> Any:
        return super().get(key.decode(errors="replace"), default)


@mutant(CleaningRound, "__init__", breaks="CMP-01")
def cleaner_compares_keys_as_text(sound: Replacement, cleaning: CleaningRound, *rest: Any) -> None:
    """The cleaner takes two keys for one if they differ only in bytes that are not UTF-8."""
    sound(cleaning, *rest)
    cleaning.latest_offsets = _OffsetsByText()


def _first_of_each_producer(aborted: Sequence[AbortedTransaction]) -> list[AbortedTransaction]:
    firsts: dict[int, AbortedTransaction] = {}
    for transaction in aborted:
        firsts.setdefault(transaction.producer_id, transaction)
    return list(firsts.values())


@mutant(fetch, "_reply", breaks="LOG-18")
def abort_list_has_one_entry_per_producer(sound: Replacement, read: fetch.PartitionRead) -> Any:
    """A reply that holds two aborted transactions of one producer names only the first."""
    read.aborted = _first_of_each_producer(read.aborted)
    return sound(read)


@mutant(BothTiers, "aborted_between", breaks="FETCH-07")
async def remote_abort_list_has_one_entry_per_producer(sound: Replacement, *arguments: Any) -> Any:
    """A reply from the store names only the first aborted transaction of each producer."""
    return _first_of_each_producer(await sound(*arguments))


@mutant(ProducerState, "find_duplicate", breaks="LOG-02")
def duplicate_check_ignores_the_epoch(
    sound: Replacement, state: ProducerState, header: BatchHeader
) -> Any:
    """A producer's first batch in a new epoch is taken for a resend, acknowledged and dropped."""
    if (known := state._producers.get(header.producer_id)) and header.producer_epoch > known.epoch:
        header = header._replace(producer_epoch=known.epoch)
    return sound(state, header)
