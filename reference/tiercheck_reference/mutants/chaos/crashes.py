"""CHAOS: recovery that believes too much, or remembers too little."""

import asyncio
from typing import Any

from msgspec.structs import replace

from tiercheck.wire.codes import ErrorCode, MalformedData
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import files
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.seams import Clock, Disk
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager

_LOADING_SECONDS = 0.5


def _interrupted_copies(manager: RemoteLogMetadataManager) -> list[RemoteSegmentMetadata]:
    return [
        metadata
        for segments in manager.partitions.values()
        for metadata in segments.unsettled.values()
        if metadata.state is SegmentState.COPY_SEGMENT_STARTED
    ]


@mutant(RemoteLogMetadataManager, "load", breaks="CHAOS-09")
def interrupted_upload_is_left_in_the_store(
    sound: Replacement, self: RemoteLogMetadataManager
) -> None:
    """After a crash, an upload that had begun is taken for one that is still under way."""
    sound(self)
    self._copies_in_flight |= {each.segment.id for each in _interrupted_copies(self)}


@mutant(RemoteLogMetadataManager, "load", breaks="CHAOS-05,CHAOS-02,LSO-06")
def interrupted_upload_counts_as_finished(
    sound: Replacement, self: RemoteLogMetadataManager
) -> None:
    """After a crash, an upload that had begun is taken for a finished one."""
    sound(self)
    self.update(_interrupted_copies(self), SegmentState.COPY_SEGMENT_FINISHED)


@mutant(loader, "_sweep_leftovers", breaks="CHAOS-06")
def recovery_drops_the_segment_being_cleaned(sound: Replacement, disk: Disk, folder: str) -> Any:
    """Recovery discards the cleaner's unfinished copy, and its original with it."""
    for base_offset, suffix in files.segment_files(disk, folder):
        if suffix == files.LOG + files.CLEANED:
            disk.remove(files.segment_path(folder, base_offset, files.LOG))
    return sound(disk, folder)


@mutant(files, "write_checkpoint", breaks="CHAOS-07")
def log_start_is_not_persisted(
    sound: Replacement, disk: Disk, folder: str, checkpoint: files.Checkpoint
) -> None:
    """The checkpoint leaves out log start, so a restart undoes DeleteRecords (KAFKA-16146)."""
    sound(disk, folder, replace(checkpoint, log_start_offset=0))


@mutant(Partition, "become_leader", breaks="CHAOS-08,FETCH-01")
def remote_offsets_are_out_of_range_at_first(
    sound: Replacement, self: Partition, epoch: int
) -> None:
    """Until its segment metadata is loaded, a new leader knows only its local offsets."""

    def check_against_the_disk(offset: int) -> None:
        if not self.log.local_start_offset <= offset <= self.log.end_offset:
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)

    sound(self, epoch)
    if self.log.local_start_offset > self.log.start_offset:
        vars(self)["check_fetch_offset"] = check_against_the_disk
        loop = asyncio.get_running_loop()
        loop.call_later(_LOADING_SECONDS, vars(self).pop, "check_fetch_offset", None)


@mutant(loader, "open_log", breaks="CHAOS-06")
def swap_below_log_start_stops_recovery(
    sound: Replacement, disk: Disk, clock: Clock, folder: str, *arguments: Any
) -> Any:
    """After a crash in the cleaner's swap of a segment that begins below log start, the node does
    not start (KAFKA-7401)."""
    if disk.exists(folder) and (checkpoint := files.read_checkpoint(disk, folder)):
        for base_offset, suffix in files.segment_files(disk, folder):
            if suffix.endswith(".swap") and base_offset < checkpoint.log_start_offset:
                raise MalformedData("a swap file begins below log start")
    return sound(disk, clock, folder, *arguments)
