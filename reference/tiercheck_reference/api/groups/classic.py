"""JoinGroup, SyncGroup, Heartbeat and LeaveGroup: what a member sends."""

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import HEARTBEAT, JOIN_GROUP, LEAVE_GROUP, SYNC_GROUP, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups.coordinating import coordinating, group_coordinator, replicated
from tiercheck_reference.coordinators.members import Claim, Joined, Profile
from tiercheck_reference.errors import ApiError


async def join_group(context: Context, request: Message) -> Message:
    timeout_ms = request.rebalance_timeout_ms
    profile = Profile(
        request.member_id,
        request.group_instance_id,
        context.client_id,
        context.client_host,
        request.session_timeout_ms,
        request.session_timeout_ms if timeout_ms < 0 else timeout_ms,  # version 0 has none
        tuple((each.name, bytes(each.metadata or b"")) for each in request.protocols),
    )
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        joined = await coordinator.join(
            request.group_id, profile, request.protocol_type, version=context.version
        )
        if not joined.error:
            await replicated(context, coordinator)
    if outcome.code:
        joined = Joined(outcome.code, request.member_id)
    return JOIN_GROUP.response(
        version=context.version,
        error_code=joined.error,
        generation_id=joined.generation,
        protocol_type=None if joined.error else request.protocol_type,
        protocol_name=joined.protocol if context.version >= 7 else joined.protocol or "",
        leader=joined.leader_id,
        skip_assignment=joined.skip_assignment,
        member_id=joined.member_id,
        members=[
            JOIN_GROUP.response.JoinGroupResponseMember(
                member_id=each.member_id,
                group_instance_id=each.instance_id,
                metadata=each.metadata(joined.protocol),
            )
            for each in joined.members
        ],
    )


async def sync_group(context: Context, request: Message) -> Message:
    assignments = {each.member_id: bytes(each.assignment or b"") for each in request.assignments}
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        group = coordinator.group_of_member(request.group_id)
        group.current_member(_claim(request))
        protocol_type, protocol = group.protocol_type, group.protocol
        is_same_type = request.protocol_type in (None, protocol_type)  # KIP-559
        if not is_same_type or request.protocol_name not in (None, protocol):
            raise ApiError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        synced = await group.sync(_claim(request), assignments)
        if synced.error:
            raise ApiError(synced.error)
        await replicated(context, coordinator)
        return SYNC_GROUP.response(
            version=context.version,
            protocol_type=protocol_type,
            protocol_name=protocol,
            assignment=synced.assignment,
        )
    return SYNC_GROUP.response(version=context.version, error_code=outcome.code, assignment=b"")


async def heartbeat(context: Context, request: Message) -> Message:
    with coordinating() as outcome:
        group_coordinator(context).group_of_member(request.group_id).heartbeat(_claim(request))
    return HEARTBEAT.response(version=context.version, error_code=outcome.code)


async def leave_group(context: Context, request: Message) -> Message:
    """From version 3 on it names several members, and each has an error code of its own."""
    members = []
    with coordinating() as outcome:
        group = group_coordinator(context).group_of_member(request.group_id)
        if context.version < 3:
            group.leave(Claim(request.member_id))
        for leaving in request.members if context.version >= 3 else ():
            with coordinating() as own:
                group.leave(Claim(leaving.member_id, leaving.group_instance_id))
            members.append(
                LEAVE_GROUP.response.MemberResponse(
                    member_id=leaving.member_id,
                    group_instance_id=leaving.group_instance_id,
                    error_code=own.code,
                )
            )
    return LEAVE_GROUP.response(version=context.version, error_code=outcome.code, members=members)


def _claim(request: Message) -> Claim:
    return Claim(request.member_id, request.group_instance_id, request.generation_id)
