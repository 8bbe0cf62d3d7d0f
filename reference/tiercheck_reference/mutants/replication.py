"""REPL: replicas that promise too much, copy too little, or trust another leader's history."""

from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from tiercheck.wire.batches import Batch, split_batches
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.api import fetch, offsets
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.fetch import PartitionRead
from tiercheck_reference.cluster import leader
from tiercheck_reference.cluster.image import NO_LEADER, ClusterImage, PartitionId
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.cluster.peers import BelowLocalStart, Diverged, Records, ReplicaFetch
from tiercheck_reference.coordinators.transactions import TransactionCoordinator
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import cleaner
from tiercheck_reference.log.compaction import CleaningRound
from tiercheck_reference.log.epochs import NO_EPOCH, EpochHistory, epoch_at
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.recovery.rewind import Beginning
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.fetcher import Fetcher
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering import expiry, manager, remote_log, upload
from tiercheck_reference.tiering.both_tiers import BothTiers
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.remote_log import RemoteLog
from tiercheck_reference.tiering.replicas import ReplicaTiering


@mutant(Partition, "until_replicated", breaks="REPL-01")
async def acks_all_does_not_wait(sound: Replacement, *arguments: Any) -> None:
    """A write with acks=all is acknowledged once the leader has it."""


@mutant(RemoteLog, "segments_from", breaks="REPL-01")
def leader_reads_only_its_own_uploads(sound: Replacement, self: RemoteLog, offset: int) -> Any:
    """A new leader does not find the segments that an earlier one uploaded."""
    node_id = self.partition.leadership.leader
    return (each for each in sound(self, offset) if each.broker_id == node_id)


@mutant(BothTiers, "read", breaks="REPL-01")
def fetch_skips_segments_of_earlier_epochs(
    sound: Replacement, self: BothTiers, offset: int, *rest: Any
) -> Any:
    """A fetch looks for remote segments under the current leader epoch only, and takes the
    offsets of the others for a gap."""
    for metadata in self.remote_only_segments(offset):
        if metadata.leader_epochs[-1][0] == self.partition.leadership.epoch:
            break
        offset = metadata.end_offset + 1
    return sound(self, offset, *rest)


@mutant(Fetcher, "truncate", breaks="REPL-01")
def follower_truncates_by_offset_alone(sound: Replacement, self: Fetcher, reply: Diverged) -> None:
    """Epochs are not compared, so a returning leader keeps what it alone had (before KIP-101)."""
    if "append" in vars(self):  # its log is longer than the leader's
        sound(self, reply)
        return
    request, append = self._request, self.append

    def append_what_follows(records: Records) -> None:
        log, first = self.partition.log, next(split_batches(records.data), None)
        if first is not None and first.header.base_offset < log.end_offset:
            log.active.end_offset_exclusive = first.header.last_offset + 1
            records = records._replace(data=records.data[len(first.data) :])
        append(records)

    vars(self)["_request"] = lambda: request()._replace(last_fetched_epoch=NO_EPOCH)
    vars(self)["append"] = append_what_follows


@mutant(RemoteLog, "next_upload_offset", breaks="REPL-02")
def new_leader_skips_the_backlog(sound: Replacement, self: RemoteLog) -> int:
    """A new leader takes all that it inherited in sealed segments for uploaded."""
    if not self.partition.followers:
        return int(sound(self))
    inherited = next(self.log.segments_from(self.partition.inherited_end_offset))
    return max(int(sound(self)), inherited.base_offset)


@mutant(RemoteLogManager, "_run_round", breaks="REPL-02")
def only_the_first_leader_uploads(sound: Replacement, self: RemoteLogManager, storage: Any) -> None:
    """A leader by election never gets its segment metadata ready, and never tiers (KAFKA-19425)."""
    for remote in self._logs.values():
        if remote.partition.followers and remote.partition.inherited_end_offset:
            remote.holds_uploads = True
    sound(self, storage)


@mutant(RemoteLogManager, "unretained", breaks="REPL-02")
def earlier_leaders_segments_never_expire(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> list[RemoteSegmentMetadata]:
    """Retention passes over the segments that another leader uploaded (as in KAFKA-16511)."""
    return [each for each in sound(self, remote) if each.broker_id == self._node_id]


@mutant(RemoteLogManager, "expire", breaks="REPL-02")
def log_start_follows_the_wrong_segment(
    sound: Replacement, self: RemoteLogManager, remote: RemoteLog
) -> None:
    """When two leaders' segments expire together, the log starts after the earlier leader's,
    at data that is deleted (KAFKA-16890)."""
    log, before = remote.log, list(remote.segments_from(remote.log.start_offset))
    # Kafka has no later round that would notice the hole.
    with patch.object(manager, "was_expired_by_another_leader", return_value=False):
        sound(self, remote)
    expired = (each for each in before if each.end_offset < log.start_offset)
    if ends := [each.end_offset for each in expired if each.broker_id != self._node_id]:
        log._save(replace(log._checkpoint, log_start_offset=ends[-1] + 1))


@mutant(fetch, "_read_local", breaks="REPL-03")
def remote_fetch_is_not_fenced(
    sound: Replacement, context: Context, read: PartitionRead, *rest: Any, **named: Any
) -> None:
    """The leader epoch of a fetch is checked only if the offset is on the disk."""
    partition = context.node.leader(read.topic, read.wanted.partition)
    if read.wanted.fetch_offset < partition.log.local_start_offset:
        vars(partition)["check_leader_epoch"] = lambda epoch: None
    try:
        sound(context, read, *rest, **named)
    finally:
        vars(partition).pop("check_leader_epoch", None)


@mutant(offsets, "find_offset", breaks="REPL-03")
async def epoch_history_ends_at_the_disk(sound: Replacement, tiers: BothTiers, *rest: Any) -> Any:
    """ListOffsets gives a remote offset the epoch of the oldest local one."""
    found, log = await sound(tiers, *rest), tiers.log
    if 0 <= found.offset < log.local_start_offset:
        return found._replace(leader_epoch=epoch_at(log.leader_epochs, log.local_start_offset))
    return found


@mutant(fetch, "check_follower_fetch", breaks="REPL-04")
def follower_is_told_out_of_range(sound: Replacement, tiers: BothTiers, *rest: Any) -> None:
    """A follower that asks for a remote-only offset gets OFFSET_OUT_OF_RANGE."""
    try:
        sound(tiers, *rest)
    except ApiError as error:
        raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE) from error


@mutant(Fetcher, "skip_ahead", breaks="REPL-04")
async def new_replica_starts_at_the_leaders_disk(
    sound: Replacement, self: Fetcher, reply: BelowLocalStart
) -> None:
    """A new replica takes the leader's local start for the start of the log."""
    await sound(self, reply._replace(log_start_offset=reply.local_start_offset))


@mutant(Fetcher, "skip_ahead", breaks="REPL-04")
async def rebuilt_replica_has_a_stale_local_start(
    sound: Replacement, self: Fetcher, reply: BelowLocalStart
) -> None:
    """A replica built from the store looks for the skipped range on its disk (KAFKA-15695)."""
    await sound(self, reply)
    log = self.partition.log
    log.segments.insert(0, Segment(log.disk, log.folder, 0, log.clock.now_ms()))
    log.segments[0].end_offset_exclusive = log.segments[1].base_offset
    vars(log)["delete_segments_below"] = lambda offset: None


@mutant(ReplicaTiering, "last_skipped", breaks="REPL-04")
def new_replica_never_finds_the_segments(sound: Replacement, *arguments: Any) -> Any:
    """A node misses the segment metadata of a partition that is new to it (KAFKA-16105)."""
    raise ApiError(ErrorCode.REPLICA_NOT_AVAILABLE)


@mutant(ReplicaTiering, "beginning_from_store", breaks="REPL-05")
async def new_replica_forgets_the_producers(
    sound: Replacement, *arguments: Any, **named: Any
) -> Beginning:
    """A replica that skips the tiered range starts without a producer snapshot."""
    beginning: Beginning = await sound(*arguments, **named)
    return beginning._replace(producer_snapshot=None)


@mutant(remote_log, "is_in_lineage", breaks="REPL-06")
def remote_reads_ignore_the_epochs(
    sound: Replacement, metadata: RemoteSegmentMetadata, history: EpochHistory
) -> bool:
    """Any finished segment with the right offsets is served, whichever leader wrote them."""
    return True


@mutant(RemoteLog, "retained_bytes", breaks="REPL-06,RET-03")
def abandoned_segments_count_against_the_size_limit(sound: Replacement, self: RemoteLog) -> int:
    """After an unclean election, the old leader's uploads still count towards retention.bytes."""
    finished = self._metadata.of(self.partition.id).finished
    history = self.log.leader_epochs
    abandoned = (each for each in finished if not remote_log.is_in_lineage(each, history))
    return int(sound(self)) + sum(each.size_bytes for each in abandoned)


@mutant(RemoteLog, "_highest_offset_in_store", breaks="REPL-06")
def upload_resumes_after_the_old_lineage(sound: Replacement, self: RemoteLog) -> int:
    """After an unclean election, offsets that the old leader had uploaded count as tiered
    (KAFKA-15241)."""
    finished = self._metadata.of(self.partition.id).finished
    return finished[-1].end_offset if finished else -1


@mutant(ReplicaTiering, "last_skipped", breaks="REPL-07")
def last_tiered_offset_flag_is_ignored(
    sound: Replacement,
    self: ReplicaTiering,
    partition: PartitionId,
    reply: BelowLocalStart,
    after_last_tiered: bool,
) -> Any:
    """`follower.fetch.last.tiered.offset.enable` is accepted, and changes nothing."""
    return sound(self, partition, reply, False)


@mutant(leader, "cleaner_has_overtaken", breaks="REPL-08")
def returning_replica_keeps_its_log(sound: Replacement, *arguments: Any) -> bool:
    """Tombstones and markers expire by the clock, and a replica that missed them carries on."""
    return False


@mutant(leader, "cleaner_has_overtaken", breaks="REPL-08")
def open_transaction_spares_a_stale_replica(
    sound: Replacement, partition: Partition, request: ReplicaFetch
) -> bool:
    """A replica is rebuilt for a tombstone that it missed, but not for a transaction's marker."""
    batches = (batch for each in partition.log.segments for read in each.scan() for batch in read)
    is_transactional = any(batch.header.is_transactional for batch in batches)
    return not is_transactional and bool(sound(partition, request))


@mutant(CleaningRound, "_filter_marker", breaks="TOMB-08")
def markers_are_compacted_like_keys(
    sound: Replacement, self: CleaningRound, batch: Batch, now_ms: int
) -> Any:
    """A marker displaces the earlier ones of its kind, which a copying replica still needs."""
    kept, kind = sound(self, batch, now_ms), batch.marker_commits()
    segments = self._log.segments_from(batch.header.last_offset)
    batches = (each for segment in segments for read in segment.scan() for each in read)
    later = (each for each in batches if each.header.base_offset > batch.header.base_offset)
    return None if kind is not None and any(b.marker_commits() is kind for b in later) else kept


@mutant(CleaningRound, "_filter_marker", breaks="REPL-08")
def copying_replica_misses_a_displaced_marker(
    sound: Replacement, self: CleaningRound, batch: Batch, now_ms: int
) -> Any:
    """Markers are compacted like keys, and a replica that is half-way carries on over the gap."""
    log = self._log
    vars(log)["_save"] = lambda saved: Log._save(log, replace(saved, rewritten_below_offset=0))
    return markers_are_compacted_like_keys.replacement(sound, self, batch, now_ms)


@mutant(leader, "_read", breaks="OFF-02")
def cleaned_log_end_never_reaches_a_replica(
    sound: Replacement, partition: Partition, offset: int
) -> Records:
    """Once the log's last batch is cleaned away, a new replica stays short (KAFKA-17076)."""
    reply: Records = sound(partition, offset)
    if not reply.data or reply.sealed_at_offset != partition.log.end_offset:
        return reply
    *before, last = split_batches(reply.data)
    if last.header.record_count:
        return reply
    if not before:
        raise ApiError(ErrorCode.OFFSET_NOT_AVAILABLE)
    return reply._replace(data=reply.data[: -len(last.data)], sealed_at_offset=None)


@mutant(expiry, "total_bytes", breaks="RET-03")
def new_leader_counts_both_copies(sound: Replacement, remote: RemoteLog) -> int:
    """Until it has uploaded a record of its own, a new or restarted leader counts all its local
    segments on top of the remote ones (KAFKA-20732)."""
    if remote.next_upload_offset() > remote.partition.inherited_end_offset:
        return int(sound(remote))
    return remote.retained_bytes() + sum(each.size_bytes for each in remote.log.segments)


@mutant(Node, "_apply", breaks="DEL-08")
def only_a_leader_cleans_up(sound: Replacement, self: Node, image: ClusterImage) -> None:
    """A partition that has no leader when its topic is deleted keeps its objects (KAFKA-15313)."""
    partitions = self.remote_logs._metadata.partitions
    for deleted in [each for each in partitions if not image.has(each)]:
        if (last := self.image.leadership(deleted)) is not None and last.leader == NO_LEADER:
            del partitions[deleted]
    sound(self, image)


@mutant(cleaner, "clean_if_needed", breaks="CMP-07")
def cleaner_ignores_the_high_watermark(sound: Replacement, log: Log, _: int, *rest: Any) -> Any:
    """A record that is not replicated yet displaces a committed one (KAFKA-13194)."""
    undecided = log.producers.first_undecided_offset()
    return sound(log, log.end_offset if undecided is None else undecided, *rest)


@mutant(upload, "upload_limit_offset", breaks="LSO-05")
def upload_ignores_the_high_watermark(sound: Replacement, partition: Partition) -> int:
    """Only an open transaction holds uploads back, and replication does not."""
    undecided = partition.log.producers.first_undecided_offset()
    return partition.log.end_offset if undecided is None else undecided


@mutant(Node, "_take_up_roles", breaks="LSO-07")
def followers_upload_too(sound: Replacement, self: Node) -> None:
    """Every replica uploads what it finds missing in the store."""
    sound(self)
    manager = self.remote_logs
    for partition in self._partitions.values():
        if partition.log.config.is_tiered and not partition.is_leader:
            manager._logs[partition.id] = RemoteLog(partition, manager._metadata)


@mutant(Node, "_apply", breaks="DEL-06")
def removed_leader_deletes_the_objects(sound: Replacement, self: Node, image: ClusterImage) -> None:
    """A leader that loses its replica takes that for the deletion of the topic."""
    led = [each for each in self._partitions.values() if each.is_leader]
    sound(self, image)
    metadata = self.remote_logs._metadata
    for partition in (each for each in led if each.log.is_closed and image.has(each.id)):
        finished = list(metadata.of(partition.id).finished)
        metadata.update(finished, SegmentState.DELETE_SEGMENT_STARTED)


@mutant(TransactionCoordinator, "_mark", breaks="LOG-19")
def partition_without_a_leader_gets_no_marker(
    sound: Replacement, self: TransactionCoordinator, partition: PartitionId, *rest: Any
) -> bool:
    """A partition that has no leader is taken for deleted, as in KAFKA-20734."""
    return self._find_leader(partition) is None or bool(sound(self, partition, *rest))
