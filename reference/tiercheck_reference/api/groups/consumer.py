"""ConsumerGroupHeartbeat and ConsumerGroupDescribe (KIP-848)."""

from collections.abc import Iterable
from itertools import groupby

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import CONSUMER_GROUP_DESCRIBE, CONSUMER_GROUP_HEARTBEAT, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups.coordinating import coordinating, group_coordinator
from tiercheck_reference.cluster.image import PartitionId
from tiercheck_reference.coordinators.consumer_group import ConsumerGroup, ConsumerMember, Heartbeat
from tiercheck_reference.errors import ApiError

_Assignment = CONSUMER_GROUP_HEARTBEAT.response.Assignment
_Group = CONSUMER_GROUP_DESCRIBE.response.Group
_Member = _Group.Member


async def heartbeat(context: Context, request: Message) -> Message:
    """Every reply has the member's assignment, so none that is lost matters."""
    reply, owned = CONSUMER_GROUP_HEARTBEAT.response, request.topic_partitions
    said = Heartbeat(
        request.member_id,
        request.member_epoch,
        request.instance_id,
        None if request.rebalance_timeout_ms < 0 else request.rebalance_timeout_ms,
        request.subscribed_topic_names,
        request.subscribed_topic_regex,
        request.server_assignor,
        None if owned is None else {(t.topic_id, index) for t in owned for index in t.partitions},
        context.client_id,
        context.client_host,
    )
    with coordinating() as outcome:
        topics = context.node.image.topics
        member = group_coordinator(context).heartbeat(request.group_id, said, topics)
        if member is None:
            return reply(version=context.version, member_id=said.member_id, member_epoch=said.epoch)
        return reply(
            version=context.version,
            member_id=member.profile.member_id,
            member_epoch=member.epoch,
            heartbeat_interval_ms=context.node.config.integer(
                "group.consumer.heartbeat.interval.ms"
            ),
            assignment=_Assignment(
                topic_partitions=[
                    _Assignment.Assigned(topic_id=first.topic_id, partitions=indexes)
                    for first, indexes in _by_topic(member.assigned)
                ]
            ),
        )
    return reply(version=context.version, error_code=outcome.code, error_message=outcome.message)


async def describe(context: Context, request: Message) -> Message:
    """A client that is told of no such group goes on to ask for a classic one."""

    def answer(group_id: str) -> Message:
        with coordinating() as outcome:
            if (group := group_coordinator(context).consumer_group(group_id)) is None:
                raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"{group_id} is no consumer group.")
            return _Group(
                group_id=group_id,
                group_state=group.state,
                group_epoch=group.epoch,
                assignment_epoch=group.epoch,
                assignor_name=group.assignor,
                members=[_described(member, group) for member in group.members.values()],
            )
        return _Group(
            error_code=outcome.code, error_message=outcome.message, group_id=group_id, members=[]
        )

    groups = [answer(group_id) for group_id in request.group_ids]
    return CONSUMER_GROUP_DESCRIBE.response(version=context.version, groups=groups)


def _described(member: ConsumerMember, group: ConsumerGroup) -> Message:
    def listed(shape: Message, partitions: set[PartitionId]) -> Message:
        return shape(
            topic_partitions=[
                shape.Partitions(
                    topic_id=first.topic_id, topic_name=first.topic, partitions=indexes
                )
                for first, indexes in _by_topic(partitions)
            ]
        )

    profile = member.profile
    return _Member(
        member_id=profile.member_id,
        instance_id=profile.instance_id,
        member_epoch=member.epoch,
        client_id=profile.client_id,
        client_host=profile.client_host,
        subscribed_topic_names=profile.topic_names or [],
        subscribed_topic_regex=profile.pattern,
        assignment=listed(_Member.Assignment, member.assigned),
        target_assignment=listed(_Member.TargetAssignment, group.target[profile.member_id]),
    )


def _by_topic(partitions: Iterable[PartitionId]) -> list[tuple[PartitionId, list[int]]]:
    runs = (list(own) for _, own in groupby(sorted(partitions), key=lambda each: each.topic_id))
    return [(own[0], [each.partition for each in own]) for own in runs]
