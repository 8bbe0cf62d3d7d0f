"""SES and REPL-09: fetch sessions and followers that mislead a consumer."""

from typing import Any

from tiercheck.wire.messages import Message
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.fetch_sessions import FetchSession, FetchSessions, Name
from tiercheck_reference.tiering.both_tiers import BothTiers


@mutant(FetchSession, "is_news", breaks="SES-01")
def session_tells_only_of_moved_offsets(
    sound: Replacement, self: FetchSession, name: Name, reply: Message
) -> bool:
    """A partition with records is left out of a reply if its high watermark is as it was."""
    before = self.told.get(name)
    sound(self, name, reply)
    return self.told.get(name) != before


@mutant(FetchSession, "update", breaks="SES-02")
def session_reads_only_what_is_named(
    sound: Replacement, self: FetchSession, request: Message
) -> None:
    """A partition leaves its session unless each request names it again."""
    self.wanted.clear()
    sound(self, request)


@mutant(FetchSessions, "_continue", breaks="SES-03")
def session_takes_any_epoch(
    sound: Replacement, self: FetchSessions, session_id: int, epoch: int
) -> Any:
    """A request that is sent twice is taken for the next one."""
    known = self._sessions.get(session_id)
    return sound(self, session_id, known.next_epoch if known else epoch)


@mutant(BothTiers, "aborted_between", breaks="REPL-09")
async def follower_lists_no_remote_aborts(
    sound: Replacement, self: BothTiers, *offsets: int
) -> Any:
    """A follower looks for aborted transactions on its disk alone."""
    partition: Partition = self.partition
    return (
        await sound(self, *offsets) if partition.is_leader else self.log.aborted_between(*offsets)
    )
