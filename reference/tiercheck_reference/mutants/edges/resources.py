"""Quotas that leak, work that never ends, and resources that are never given back."""

import os
import threading
from contextlib import nullcontext
from typing import Any

from tiercheck_reference.api import fetch
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.log.cleaner import Interrupted
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.tasks import surviving
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.cleaning.cleaning_pass import TieredPass
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.remote_log import RemoteLog

_WINDOW_SECONDS = 5
_MOST_LEAKED = 500  # so that the mutant stays within the limits of its host


@mutant(Quota, "reserving", breaks="ISO-07")
def reads_of_one_fetch_all_pass_the_quota(sound: Replacement, *arguments: Any) -> Any:
    """Each partition of a fetch is let through before any of them is charged (KAFKA-19968)."""
    return nullcontext()


@mutant(Quota, "_settle", breaks="ISO-06")
def quota_forgets_a_large_transfer(sound: Replacement, self: Quota) -> None:
    """No transfer holds up the next for more than five seconds, however large it was."""
    sound(self)
    self._owed_bytes = min(self._owed_bytes, float(self._bytes_per_second() * _WINDOW_SECONDS))


@mutant(RemoteLogManager, "_next_in_turn", breaks="ISO-06")
async def each_partition_has_its_own_copy_quota(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> Any:
    """The broker's copy quota is granted to every partition in full."""
    quota = vars(remote).setdefault("_quota", Quota(self.copy_quota._bytes_per_second))
    await quota.wait_for_turn()
    if segment := upload.next_segment_to_upload(remote):
        quota.charge(segment.size_bytes)
    return segment


@mutant(TieredPass, "_map_dirty_keys", breaks="ISO-10")
async def aborted_dirty_range_is_read_for_ever(sound: Replacement, self: TieredPass) -> None:
    """A pass that maps no key ends without progress, and so begins again (Redpanda 31122)."""
    await sound(self)
    if not self._round.latest_offsets:
        raise Interrupted


@mutant(RemoteLogManager, "expire", breaks="ISO-10")
def trimmed_segment_is_read_in_every_round(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> None:
    """Each round of retention reads the segment that straddles log start from the store again."""
    sound(self, remote)
    first, task = remote.segment_at(remote.log.start_offset), ("measure", remote)
    if first and first.start_offset < remote.log.start_offset and task not in self._tasks:

        async def measure() -> None:
            with surviving("measure", remote.partition.id):
                await self.reader.fetch_range(first, 0, first.size_bytes)

        self._tasks.start(task, measure())


@mutant(fetch, "enforce_byte_budget", breaks="ISO-11")
def mixed_fetch_stays_in_memory(sound: Replacement, reads: list[PartitionRead], *rest: Any) -> None:
    """A local partition keeps each reply that it shared with remote ones (KAFKA-19763)."""
    sound(reads, *rest)
    for read in reads:
        if read.tiers and not read.is_remote:
            vars(read.tiers.partition).setdefault("_watchers", []).append(reads)


@mutant(fetch, "_read_remote", breaks="ISO-11")
def remote_read_leaves_a_file_open(sound: Replacement, read: PartitionRead, *rest: Any) -> Any:
    """Each remote read opens a file, and never closes it."""
    assert read.tiers is not None
    if len(leaked := vars(read.tiers._manager).setdefault("_leaked", [])) < _MOST_LEAKED:
        leaked.append(os.open(os.devnull, os.O_RDONLY))
    return sound(read, *rest)


@mutant(fetch, "_read_remote", breaks="ISO-11")
def remote_read_leaves_a_thread(sound: Replacement, *arguments: Any) -> Any:
    """Each remote read starts a thread that never ends."""
    if threading.active_count() < _MOST_LEAKED:
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    return sound(*arguments)
