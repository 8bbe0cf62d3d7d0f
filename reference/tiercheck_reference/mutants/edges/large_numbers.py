"""Tables that overflow, and the broker's own compacted topics once they have been cleaned."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.records import Record
from tiercheck_reference.cluster.internal_topics import Journal
from tiercheck_reference.coordinators.group_log import GroupKey, GroupLog
from tiercheck_reference.coordinators.offsets import OffsetKey
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.cleaner import CleaningPass, Interrupted
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.indexes import AbortedTransaction
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tiering.reader import RemoteReader

_PRODUCER_TABLE = 1024
_ABORT_TABLE = 128


@mutant(CleaningPass, "_map_dirty_keys", breaks="CMP-03")
async def segment_with_too_many_keys_is_never_cleaned(
    sound: Replacement, self: CleaningPass
) -> None:
    """A pass gives up if the key map cannot hold one whole segment (Redpanda 16952)."""
    await sound(self)
    dirty = (s for s in self._cleanable if s.end_offset_exclusive > self._log.first_dirty_offset)
    is_in_the_first = self._round.end_offset_exclusive == next(dirty).end_offset_exclusive
    if is_in_the_first and len(self._round.latest_offsets) > self._max_keys:
        raise Interrupted


@mutant(ProducerState, "_producer", breaks="CMP-09")
def producer_table_holds_1024(sound: Replacement, self: ProducerState, *arguments: Any) -> Any:
    """A partition silently forgets its oldest producer when the 1,025th writes."""
    producer = sound(self, *arguments)
    if len(self._producers) > _PRODUCER_TABLE:
        del self._producers[next(iter(self._producers))]
    return producer


@mutant(RemoteReader, "aborted", breaks="FETCH-07")
async def remote_abort_index_is_read_in_part(sound: Replacement, *arguments: Any) -> Any:
    """Only the first 128 entries of a remote abort index are read."""
    return (await sound(*arguments))[:_ABORT_TABLE]


@mutant(CleaningRound, "know_aborts", breaks="CMP-08")
def cleaner_knows_128_aborts(
    sound: Replacement, self: CleaningRound, transactions: Iterable[AbortedTransaction]
) -> None:
    """A pass takes all aborted transactions after its first 128 for committed."""
    sound(self, list(transactions)[:_ABORT_TABLE])


@mutant(RemoteReader, "_remember", breaks="FETCH-01")
def full_index_cache_takes_no_more(sound: Replacement, self: RemoteReader, *arguments: Any) -> None:
    """Once the cache of remote indexes is full, a read that needs another one fails."""
    if self._cached_bytes <= self._index_cache_bytes() // 2:
        sound(self, *arguments)


@mutant(GroupLog, "_apply", breaks="CMP-20")
def lone_group_tombstone_stops_the_load(sound: Replacement, self: GroupLog, batch: Batch) -> None:
    """The offsets topic cannot be loaded if it deletes a group that it lacks (KAFKA-17306)."""
    for record in () if batch.header.is_control else batch.records():
        key = msgspec.json.decode(record.key or b"", type=OffsetKey | GroupKey)
        is_known = key.group_id in self.groups or self.offsets.of_group(key.group_id)
        if isinstance(key, GroupKey) and record.value is None and not is_known:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
    sound(self, batch)


@mutant(Journal, "replay", breaks="CMP-20")
def internal_topic_is_loaded_up_to_a_gap(sound: Replacement, self: Journal) -> Iterator[Record]:
    """The load of the transactions' topic takes the first offset that was cleaned for its end."""
    for expected_offset, record in enumerate(sound(self)):
        if record.offset != expected_offset:
            return
        yield record
