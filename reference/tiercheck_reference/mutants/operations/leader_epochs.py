"""Defects that need a change of leader, such as an old leader's after an unclean election."""

from typing import Any

from tiercheck.wire.batches import split_batches
from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.api import offsets
from tiercheck_reference.cluster.peers import Diverged, Records
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log.epochs import NO_EPOCH, EpochHistory, epochs_below
from tiercheck_reference.log.recovery import rewind
from tiercheck_reference.log.recovery.rewind import Beginning
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.fetcher import Fetcher
from tiercheck_reference.tiering import expiry
from tiercheck_reference.tiering.remote_log import RemoteLog


@mutant(Fetcher, "truncate", breaks="REPL-01")
def full_truncation_moves_log_start(sound: Replacement, self: Fetcher, reply: Diverged) -> Any:
    """A replica that must truncate below its local start takes that offset for log start."""
    log, offset = self.partition.log, reply.end_offset
    if offset >= log.local_start_offset:
        return sound(self, reply)
    history = epochs_below(log.leader_epochs, offset)
    # The leader would mend a log start that it was told of.
    vars(self)["_request"] = lambda: Fetcher._request(self)._replace(log_start_offset=0)
    return self._start_over(Beginning(offset, offset, history), "it has evicted too much")


@mutant(Fetcher, "truncate", breaks="REPL-01")
def cleaned_log_is_truncated_in_place(sound: Replacement, self: Fetcher, reply: Diverged) -> None:
    """A replica cuts off its void records, and does not miss what they have displaced."""
    log = self.partition.log
    if not log.local_start_offset <= reply.end_offset < log.rewritten_below_offset:
        sound(self, reply)
        return
    rewind.truncate(log, reply.end_offset)
    self.partition.reopen()


@mutant(expiry, "eviction_limit_offset", breaks="LSO-06")
def eviction_trusts_abandoned_uploads(sound: Replacement, remote: RemoteLog) -> Any:
    """An offset may be evicted if any leader has uploaded it, even in an abandoned history."""
    finished = remote._metadata.of(remote.partition.id).finished
    return max([sound(remote), *(each.end_offset + 1 for each in finished)])


@mutant(expiry, "total_bytes", breaks="RET-03")
def segment_counts_once_for_each_epoch(sound: Replacement, remote: RemoteLog) -> Any:
    """Against `retention.bytes`, a remote segment counts once for each leader epoch in it."""
    retained = remote.segments_from(remote.log.start_offset)
    return sound(remote) + sum(each.size_bytes * (len(each.leader_epochs) - 1) for each in retained)


@mutant(Fetcher, "append", breaks="REPL-01")
def follower_refuses_a_trimmed_batch(sound: Replacement, self: Fetcher, reply: Records) -> None:
    """An empty replica takes no batch that begins below the leader's log start (KAFKA-6975)."""
    first = next(iter(split_batches(reply.data)), None)
    if first and first.header.base_offset < self.partition.log.end_offset:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)
    sound(self, reply)


@mutant(offsets, "end_of_epoch", breaks="REPL-03")
def epoch_without_records_ends_at_the_start(
    sound: Replacement, history: EpochHistory, epoch: int, log_end_offset: int
) -> Any:
    """OffsetForLeaderEpoch ends an epoch without records at the log's first offset, which a
    consumer takes for a truncation (after Redpanda #31060)."""
    found, end_offset = sound(history, epoch, log_end_offset)
    return (found, end_offset) if found in (epoch, NO_EPOCH) else (found, history[0][1])
