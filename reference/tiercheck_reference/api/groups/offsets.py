"""OffsetCommit, TxnOffsetCommit, OffsetFetch and OffsetDelete."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from tiercheck.wire.batches import ProducerStamp
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import (
    OFFSET_COMMIT,
    OFFSET_DELETE,
    OFFSET_FETCH,
    TXN_OFFSET_COMMIT,
    Message,
)
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups.coordinating import coordinating, group_coordinator, replicated
from tiercheck_reference.cluster.image import PartitionId
from tiercheck_reference.coordinators.members import Claim
from tiercheck_reference.coordinators.offsets import CommittedOffset

_CommitReply = OFFSET_COMMIT.response.OffsetCommitResponseTopic
_TxnCommitReply = TXN_OFFSET_COMMIT.response.TxnOffsetCommitResponseTopic
_FetchReply = OFFSET_FETCH.response.OffsetFetchResponseTopic
_DeletionReply = OFFSET_DELETE.response.OffsetDeleteResponseTopic

_FIRST_BATCHED_FETCH = 8

_Refusals = dict[tuple[str, int], ErrorCode]


async def offset_commit(context: Context, request: Message) -> Message:
    offsets, refused = _offsets_to_commit(context, request)
    generation = request.generation_id_or_member_epoch
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        claim = Claim(request.member_id, request.group_instance_id, generation)
        coordinator.commit(request.group_id, claim, offsets)
        await replicated(context, coordinator)
    shapes = _CommitReply, _CommitReply.OffsetCommitResponsePartition
    topics = _error_codes(request, *shapes, refused, outcome.code)
    return OFFSET_COMMIT.response(version=context.version, topics=topics)


async def txn_offset_commit(context: Context, request: Message) -> Message:
    """The offsets count once the transaction's commit marker follows them."""
    offsets, refused = _offsets_to_commit(context, request)
    producer = (request.producer_id, request.producer_epoch)
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        written_to = coordinator.log.partition.id
        context.cluster.transactions.verify_write(request.transactional_id, producer, written_to)
        claim = Claim(request.member_id or "", request.group_instance_id, request.generation_id)
        coordinator.commit(request.group_id, claim, offsets, ProducerStamp(*producer, 0))
        await replicated(context, coordinator)
    shapes = _TxnCommitReply, _TxnCommitReply.TxnOffsetCommitResponsePartition
    topics = _error_codes(request, *shapes, refused, outcome.code)
    return TXN_OFFSET_COMMIT.response(version=context.version, topics=topics)


async def offset_fetch(context: Context, request: Message) -> Message:
    reply, stable = OFFSET_FETCH.response, request.require_stable
    if context.version < _FIRST_BATCHED_FETCH:
        shapes = _FetchReply, _FetchReply.OffsetFetchResponsePartition
        error, topics = await _committed(context, request, *shapes, require_stable=stable)
        return reply(version=context.version, topics=topics, error_code=error)
    groups, topic_reply = [], reply.OffsetFetchResponseGroup.OffsetFetchResponseTopics
    for asked in request.groups:
        shapes = topic_reply, topic_reply.OffsetFetchResponsePartitions
        error, topics = await _committed(context, asked, *shapes, require_stable=stable)
        groups.append(
            reply.OffsetFetchResponseGroup(group_id=asked.group_id, topics=topics, error_code=error)
        )
    return reply(version=context.version, groups=groups)


async def _committed(
    context: Context,
    request: Message,
    topic_reply: Callable[..., Message],
    partition_reply: Callable[..., Message],
    *,
    require_stable: bool,
) -> tuple[ErrorCode, list[Message]]:
    known: Mapping[PartitionId, CommittedOffset] = {}
    unstable: list[PartitionId] = []
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        found = coordinator.committed(request.group_id)
        if require_stable:  # KIP-447
            unstable = coordinator.log.offsets.undecided(request.group_id)
        await replicated(context, coordinator)
        known = found

    def answer(topic: str, index: int) -> Message:
        committed, error = CommittedOffset(), outcome.code
        if not error and (partition := _partition_id(context, topic, index)):
            if partition in unstable:
                error = ErrorCode.UNSTABLE_OFFSET_COMMIT
            else:
                committed = known.get(partition, committed)
        return partition_reply(
            partition_index=index,
            committed_offset=committed.offset,
            committed_leader_epoch=committed.leader_epoch,
            metadata=committed.metadata,
            error_code=error,
        )

    wanted: dict[str, list[int]] = defaultdict(list)
    if request.topics is None:  # all, but for those of deleted topics
        for partition in filter(context.cluster.controller.image.has, known):
            wanted[partition.topic].append(partition.partition)
    for topic in request.topics or ():
        wanted[topic.name] += topic.partition_indexes
    topics = [
        topic_reply(name=topic, partitions=[answer(topic, index) for index in indexes])
        for topic, indexes in wanted.items()
    ]
    return outcome.code, topics


async def offset_delete(context: Context, request: Message) -> Message:
    partitions, refused = _named_partitions(context, request)
    topics = []
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        for kept in coordinator.delete_offsets(request.group_id, list(partitions)):
            refused[kept.topic, kept.partition] = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
        await replicated(context, coordinator)
        shapes = _DeletionReply, _DeletionReply.OffsetDeleteResponsePartition
        topics = _error_codes(request, *shapes, refused, ErrorCode.NONE)
    return OFFSET_DELETE.response(version=context.version, error_code=outcome.code, topics=topics)


def _partition_id(context: Context, name: str, index: int) -> PartitionId | None:
    topic = context.cluster.controller.image.topics.get(name)
    exists = topic is not None and 0 <= index < len(topic.partitions)
    return PartitionId(name, topic.id, index) if topic and exists else None


def _named_partitions(
    context: Context, request: Message
) -> tuple[dict[PartitionId, Message], _Refusals]:
    partitions, refused = {}, {}
    for topic in request.topics:
        for given in topic.partitions:
            if partition := _partition_id(context, topic.name, given.partition_index):
                partitions[partition] = given
            else:
                refused[topic.name, given.partition_index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return partitions, refused


def _offsets_to_commit(
    context: Context, request: Message
) -> tuple[dict[PartitionId, CommittedOffset], _Refusals]:
    partitions, refused = _named_partitions(context, request)
    offsets = {}
    for partition, given in partitions.items():
        metadata = given.committed_metadata or ""
        if len(metadata) > context.node.config.integer("offset.metadata.max.bytes"):
            refused[partition.topic, partition.partition] = ErrorCode.OFFSET_METADATA_TOO_LARGE
        else:
            epoch = given.committed_leader_epoch
            offsets[partition] = CommittedOffset(given.committed_offset, epoch, metadata)
    return offsets, refused


def _error_codes(
    request: Message,
    topic_reply: Callable[..., Message],
    partition_reply: Callable[..., Message],
    refused: _Refusals,
    otherwise: ErrorCode,
) -> list[Message]:
    return [
        topic_reply(
            name=topic.name,
            partitions=[
                partition_reply(
                    partition_index=given.partition_index,
                    error_code=refused.get((topic.name, given.partition_index), otherwise),
                )
                for given in topic.partitions
            ],
        )
        for topic in request.topics
    ]
