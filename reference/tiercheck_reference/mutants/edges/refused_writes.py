"""Writes that must be refused are taken."""

from typing import Any

from tiercheck.wire.batches import Batch, BatchHeader
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.cluster.partition import Appended, Partition
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import validation
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.mutants.patching import Replacement, mutant


@mutant(validation, "_only_batch", breaks="LOG-26")
def produced_checksum_is_made_anew(sound: Replacement, data: bytes) -> Any:
    """A produced batch gets a new checksum before its own has been verified."""
    header = BatchHeader.read(data)
    return sound(Batch(header, data).repacked(header.codec, header.max_timestamp_ms).data)


@mutant(ProducerState, "check_sequence", breaks="LOG-27")
def any_sequence_is_taken(sound: Replacement, *arguments: Any) -> None:
    """A batch is written although the one before it has not arrived."""


@mutant(Partition, "produce_accepted", breaks="LOG-27")
def fenced_transactional_batch_is_written(
    sound: Replacement, self: Partition, batch: Batch, *rest: Any
) -> Any:
    """A transactional batch of an earlier epoch is written all the same."""
    try:
        return sound(self, batch, *rest)
    except ApiError as error:
        if not batch.header.is_transactional or error.code != ErrorCode.INVALID_PRODUCER_EPOCH:
            raise
    header = self.append(batch)
    return Appended(header.base_offset, -1, header.last_offset + 1)


@mutant(validation, "check_size", breaks="LOG-25")
def size_is_checked_only_as_sent(sound: Replacement, batch: Batch, config: TopicConfig) -> None:
    """A batch in the topic's own codec passes unchecked, also one that the broker has recoded."""
    if batch.header.codec is not config.codec:
        sound(batch, config)


@mutant(validation, "check_timestamps", breaks="RET-17")
def only_the_greatest_timestamp_is_checked(
    sound: Replacement, timestamps_ms: list[int], *rest: Any
) -> None:
    """A record that is too old is taken if its batch also has a recent one."""
    sound([max(timestamps_ms)], *rest)
