"""UPG: a newer release that mistreats what it finds. The older one lacks the patch."""

import time
from typing import Any

from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.cluster.controller import data_folder
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Node
from tiercheck_reference.state_files import write_state
from tiercheck_reference.tiering.remover import RemoteSegmentRemover

_MIB = 1024 * 1024
_STARTED_MS = time.time() * 1000


def _inherited_ids(cluster: Cluster) -> set[Any]:
    return {key for each in cluster.remote_metadata.partitions.values() for key in each.by_id}


def _lose_older_aborts(cluster: Cluster, node: Node) -> None:
    older, reader = _inherited_ids(cluster), node.remote_logs.reader
    sound = reader.aborted

    async def aborted(metadata: RemoteSegmentMetadata) -> Any:
        return [] if metadata.segment.id in older else await sound(metadata)

    vars(reader)["aborted"] = aborted


@mutant(Cluster, "start_all", breaks="UPG-01")
async def older_abort_indexes_are_taken_for_empty(
    sound: Replacement, self: Cluster, setups: Any
) -> None:
    """The metadata of an older release's segment is read as saying that it has no aborts."""
    await sound(self, setups)
    for node in self.nodes.values() if _inherited_ids(self) else ():
        _lose_older_aborts(self, node)


@mutant(Cluster, "start_node", breaks="UPG-07")
async def upgraded_node_cannot_read_older_uploads(
    sound: Replacement, self: Cluster, *arguments: Any
) -> Any:
    """A node that is started anew passes over the segments that were uploaded before."""
    node = await sound(self, *arguments)
    older, reader = _inherited_ids(self), node.remote_logs.reader
    read = reader.read

    async def skipping(metadata: RemoteSegmentMetadata, *rest: Any) -> Any:
        return None if metadata.segment.id in older else await read(metadata, *rest)

    vars(reader)["read"] = skipping
    return node


@mutant(loader, "open_log", breaks="UPG-02")
def older_producer_state_is_dropped(sound: Replacement, *arguments: Any) -> Any:
    """The newer release begins each log that it finds without any producer."""
    log: Log = sound(*arguments)
    log.producers = ProducerState()
    return log


@mutant(Node, "recover", breaks="UPG-03")
async def older_logs_get_no_background_work(sound: Replacement, self: Node) -> None:
    """Only logs that the newer release has created are uploaded and cleaned."""
    await sound(self)
    for partition in self.partitions:
        vars(partition)["last_stable_offset"] = lambda: 0


@mutant(RemoteSegmentRemover, "delete_segment", breaks="UPG-04,UPG-05")
async def older_objects_have_other_keys(
    sound: Replacement, self: RemoteSegmentRemover, metadata: RemoteSegmentMetadata
) -> None:
    """The newer release deletes an older one's objects under keys that they do not have."""
    if metadata.event_timestamp_ms >= _STARTED_MS:
        await sound(self, metadata)
    else:
        self._metadata.update([metadata], SegmentState.DELETE_SEGMENT_FINISHED)


@mutant(Cluster, "stop", breaks="UPG-06")
async def data_folder_is_converted_at_once(sound: Replacement, self: Cluster) -> None:
    """The newer release leaves its data folder in a format that the older one refuses."""
    await sound(self)
    stored = data_folder._Stored(data_folder.FORMAT_VERSION + 1, self.controller.image)
    write_state(self._disk, data_folder._FILE, stored)


@mutant(Node, "recover", breaks="UPG-08")
async def small_segments_keep_a_log_closed(sound: Replacement, self: Node) -> None:
    """A log whose `segment.bytes` is below a new minimum is not opened (after KIP-1030)."""
    await sound(self)
    for key, partition in list(self._partitions.items()):
        if partition.log.config.segment_bytes < _MIB:
            del self._partitions[key]
