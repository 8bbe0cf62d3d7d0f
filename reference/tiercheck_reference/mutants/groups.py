"""FETCH: slips that only a consumer group meets."""

from contextlib import suppress
from typing import Any

from tiercheck.wire.codes import OffsetQuery
from tiercheck.wire.messages import Message
from tiercheck_reference.api import offsets
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups import coordinating
from tiercheck_reference.coordinators.groups import GroupCoordinator
from tiercheck_reference.coordinators.offsets import (
    Commit,
    CommittedOffset,
    CommittedOffsets,
    OffsetKey,
)
from tiercheck_reference.errors import ApiError
from tiercheck_reference.mutants.patching import Replacement, mutant


@mutant(offsets, "_list_offset", breaks="FETCH-12")
async def older_clients_are_reset_to_local_start(
    sound: Replacement, context: Context, topic: str, wanted: Message, *rest: Any
) -> Message:
    """A client from before KIP-405 that asks for the earliest offset gets the first local one."""
    found = await sound(context, topic, wanted, *rest)
    is_older = context.version < OffsetQuery.LOCAL_START.min_version
    if is_older and wanted.timestamp == OffsetQuery.LOG_START and not found.error_code:
        found.offset = context.node.leader(topic, wanted.partition_index).log.local_start_offset
    return found


@mutant(CommittedOffsets, "put", breaks="FETCH-12")
def committed_offset_never_goes_back(
    sound: Replacement, self: CommittedOffsets, key: OffsetKey, commit: Commit
) -> None:
    """A commit below the group's offset is acknowledged and dropped, so a reset does nothing."""
    known = self.of_group(key.group_id).get(key.partition)
    if known is None or known.offset <= commit.committed.offset:
        sound(self, key, commit)


@mutant(coordinating, "group_coordinator", breaks="FETCH-13")
def eviction_drags_committed_offsets_along(sound: Replacement, context: Context) -> Any:
    """A committed offset that has left the disk is moved up to the first local one."""
    coordinator = sound(context)
    for commits in coordinator.log.offsets._groups.values():
        for partition, commit in commits.items():
            with suppress(ApiError):
                log = context.node.leader(partition.topic, partition.partition).log
                offset = max(commit.committed.offset, log.local_start_offset)
                commits[partition] = Commit(commit.record_offset, CommittedOffset(offset))
    return coordinator


@mutant(GroupCoordinator, "committed", breaks="FETCH-13")
def groups_share_their_offsets(sound: Replacement, self: GroupCoordinator, group_id: str) -> Any:
    """A group that has an offset for a partition is told the highest that any group has."""
    everyones = [sound(self, group.id) for group in self.groups()]
    return {
        partition: max(each[partition] for each in everyones if partition in each)
        for partition in sound(self, group_id)
    }
