"""ListGroups, DescribeGroups and DeleteGroups."""

from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import DELETE_GROUPS, DESCRIBE_GROUPS, LIST_GROUPS, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups.coordinating import coordinating, group_coordinator, replicated
from tiercheck_reference.coordinators.consumer_group import ConsumerGroup
from tiercheck_reference.coordinators.group import Group, State
from tiercheck_reference.coordinators.members import CONSUMER_PROTOCOL_TYPE

_Described = DESCRIBE_GROUPS.response.DescribedGroup
_GROUP_OPERATIONS = frozenset({3, 6, 8})  # read, delete and describe: there are no ACLs


async def list_groups(context: Context, request: Message) -> Message:
    """A client asks every node, and each lists the groups that it coordinates."""

    def passes(value: str, wanted: list[str] | None) -> bool:
        return not wanted or value.lower() in (each.strip().lower() for each in wanted)

    groups = []
    with coordinating() as outcome:
        coordinator = group_coordinator(context)
        groups = [
            _listed(each, coordinator.consumer_group(each.id)) for each in coordinator.groups()
        ]
    listed = [
        each
        for each in groups
        if passes(each.group_state, request.states_filter)
        and passes(each.group_type, request.types_filter)
    ]
    error = ErrorCode.NONE if outcome.code is ErrorCode.NOT_COORDINATOR else outcome.code
    return LIST_GROUPS.response(version=context.version, error_code=error, groups=listed)


def _listed(group: Group, consumers: ConsumerGroup | None) -> Message:
    return LIST_GROUPS.response.ListedGroup(
        group_id=group.id,
        protocol_type=CONSUMER_PROTOCOL_TYPE if consumers else group.protocol_type,
        group_state=consumers.state if consumers else group.state.value,
        group_type="consumer" if consumers else "classic",
    )


async def describe_groups(context: Context, request: Message) -> Message:
    def answer(group_id: str) -> Message:
        with coordinating() as outcome:
            group = group_coordinator(context).find(group_id)
            return _describe(group, request.include_authorized_operations)
        is_absent = outcome.code is ErrorCode.GROUP_ID_NOT_FOUND
        return _Described(
            error_code=ErrorCode.NONE if is_absent and context.version < 6 else outcome.code,
            error_message=outcome.message,
            group_id=group_id,
            group_state="Dead" if is_absent else "",
            members=[],
            authorized_operations=None,
        )

    groups = [answer(group_id) for group_id in request.groups]
    return DESCRIBE_GROUPS.response(version=context.version, groups=groups)


def _describe(group: Group, with_operations: bool) -> Message:
    """During a rebalance there is no protocol or assignment to show."""
    is_stable = group.state is State.STABLE
    members = [
        _Described.DescribedGroupMember(
            member_id=member.id,
            group_instance_id=member.profile.instance_id,
            client_id=member.profile.client_id,
            client_host=member.profile.client_host,
            member_metadata=member.profile.metadata(group.protocol) if is_stable else b"",
            member_assignment=member.assignment if is_stable else b"",
        )
        for member in group.members.values()
    ]
    return _Described(
        error_message=None,
        group_id=group.id,
        group_state=group.state.value,
        protocol_type=group.protocol_type,
        protocol_data=group.protocol if is_stable else "",
        members=members,
        authorized_operations=set(_GROUP_OPERATIONS) if with_operations else None,
    )


async def delete_groups(context: Context, request: Message) -> Message:
    async def answer(group_id: str) -> Message:
        with coordinating() as outcome:
            coordinator = group_coordinator(context)
            coordinator.delete(group_id)
            await replicated(context, coordinator)
        return DELETE_GROUPS.response.DeletableGroupResult(
            group_id=group_id, error_code=outcome.code
        )

    results = [await answer(group_id) for group_id in request.groups_names]
    return DELETE_GROUPS.response(version=context.version, results=results)
