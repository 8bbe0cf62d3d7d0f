"""Segments that roll at the wrong place, and files that are wrong or stay behind."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from tiercheck.wire.batches import BatchHeader
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.log import compaction, files, log, swap
from tiercheck_reference.log.indexes import TimeIndex
from tiercheck_reference.log.recovery import damage, loader, receipts
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.seams import Disk
from tiercheck_reference.tiering.replicas import ReplicaTiering


@mutant(log, "should_roll", breaks="RET-15")
def segment_rolls_at_its_limits(
    sound: Replacement, active: Segment, incoming: BatchHeader, config: TopicConfig, now_ms: int
) -> Any:
    """A segment rolls when its size or its span would reach the limit, and not only past it."""
    lower = replace(
        config, segment_bytes=config.segment_bytes - 1, segment_ms=config.segment_ms - 1
    )
    return sound(active, incoming, lower, now_ms)


@mutant(TimeIndex, "is_full", breaks="RET-15")
def full_time_index_rolls_nothing(sound: Replacement, *arguments: Any) -> bool:
    """The time index grows past `segment.index.bytes`."""
    return False


@mutant(compaction, "group_segments", breaks="CMP-23")
def cleaner_merges_nothing(sound: Replacement, segments: list[Segment], config: TopicConfig) -> Any:
    """Each segment is cleaned by itself, so ever more small ones pile up."""
    return ([segment] for segment in segments)


@mutant(Segment, "delete", breaks="RET-16")
def indexes_outlive_their_segment(sound: Replacement, self: Segment) -> None:
    """A segment's log file is removed, and its indexes stay."""
    self._disk.remove(self.path)
    self.is_gone = True


@mutant(ReplicaTiering, "evict_as_follower", breaks="RET-16")
def only_leaders_evict(sound: Replacement, *arguments: Any) -> None:
    """A follower keeps every segment on its disk, whatever the local retention."""


@mutant(swap, "complete_swap", breaks="RET-16")
def replaced_segment_stays_on_disk(
    sound: Replacement, disk: Disk, folder: str, base_offsets: list[int], end_offset: int
) -> None:
    """A segment that the cleaner replaces is renamed for a removal that never comes."""
    if disk.exists(path := files.segment_path(folder, base_offsets[0], files.LOG)):
        disk.rename(path, f"{path}.deleted")
    sound(disk, folder, base_offsets, end_offset)


@mutant(loader, "remove_log", breaks="RET-16")
def deleted_partition_stays_on_disk(
    sound: Replacement, disk: Disk, folder: str, topic_id: UUID
) -> None:
    """A deleted partition's folder is renamed for a removal that never comes."""
    receipts.withdraw(disk, folder, topic_id)
    if disk.exists(folder):
        disk.remove(renamed := f"{topic_id}-{folder.rpartition('-')[2]}-delete")
        disk.remove(f"{folder}/{files.CHECKPOINT}")
        disk.rename(folder, renamed)


@mutant(Segment, "complete_time_index", breaks="LSO-10")
def time_index_lacks_its_last_entry(sound: Replacement, self: Segment) -> None:
    """A sealed segment's time index does not end in its greatest timestamp."""


@mutant(damage, "is_torn", breaks="CHAOS-15")
def unwritten_sectors_count_as_damage(sound: Replacement, tail: bytes, *rest: Any) -> Any:
    """The broker refuses to start if a log ends in zeros, as a loss of power can leave it."""
    return not tail.endswith(bytes(64)) and sound(tail, *rest)
