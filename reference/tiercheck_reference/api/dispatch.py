"""From a request frame to its reply frame. No socket is involved."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode, MalformedData
from tiercheck.wire.messages import Api, Message
from tiercheck_reference.api import (
    configs,
    fetch,
    log_folders,
    metadata,
    offsets,
    produce,
    replicas,
    topics,
    transactions,
)
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.groups import admin as group_admin
from tiercheck_reference.api.groups import classic, consumer
from tiercheck_reference.api.groups import offsets as group_offsets
from tiercheck_reference.errors import ApiError
from tiercheck_reference.seams import FrameHandler
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Node


class Route(NamedTuple):
    api: Api
    min_version: int
    max_version: int
    handle: Callable[[Context, Message], Awaitable[Message | None]]


async def _api_versions(context: Context, request: Message) -> Message:
    return _served_versions(context.version, ErrorCode.NONE)


ROUTES = {
    route.api.key: route
    for route in (
        Route(messages.PRODUCE, 3, 9, produce.produce),
        Route(messages.FETCH, 4, 12, fetch.fetch),
        Route(messages.LIST_OFFSETS, 1, 11, offsets.list_offsets),
        Route(messages.METADATA, 1, 12, metadata.metadata),
        Route(messages.OFFSET_COMMIT, 2, 9, group_offsets.offset_commit),
        Route(messages.OFFSET_FETCH, 1, 9, group_offsets.offset_fetch),
        Route(messages.FIND_COORDINATOR, 0, 2, metadata.find_coordinator),
        Route(messages.JOIN_GROUP, 0, 9, classic.join_group),
        Route(messages.HEARTBEAT, 0, 4, classic.heartbeat),
        Route(messages.LEAVE_GROUP, 0, 5, classic.leave_group),
        Route(messages.SYNC_GROUP, 0, 5, classic.sync_group),
        Route(messages.DESCRIBE_GROUPS, 0, 6, group_admin.describe_groups),
        Route(messages.LIST_GROUPS, 0, 5, group_admin.list_groups),
        Route(messages.DELETE_GROUPS, 0, 2, group_admin.delete_groups),
        Route(messages.OFFSET_DELETE, 0, 0, group_offsets.offset_delete),
        Route(messages.API_VERSIONS, 0, 4, _api_versions),
        Route(messages.CREATE_TOPICS, 2, 7, topics.create_topics),
        Route(messages.DELETE_TOPICS, 1, 6, topics.delete_topics),
        Route(messages.DELETE_RECORDS, 0, 2, offsets.delete_records),
        Route(messages.INIT_PRODUCER_ID, 0, 4, transactions.init_producer_id),
        Route(messages.OFFSET_FOR_LEADER_EPOCH, 2, 4, offsets.offset_for_leader_epoch),
        Route(messages.ADD_PARTITIONS_TO_TXN, 0, 3, transactions.add_partitions_to_txn),
        Route(messages.ADD_OFFSETS_TO_TXN, 0, 3, transactions.add_offsets_to_txn),
        Route(messages.TXN_OFFSET_COMMIT, 0, 3, group_offsets.txn_offset_commit),
        Route(messages.END_TXN, 0, 5, transactions.end_txn),
        Route(messages.DESCRIBE_CONFIGS, 1, 4, configs.describe_configs),
        Route(messages.CREATE_PARTITIONS, 0, 3, topics.create_partitions),
        Route(messages.INCREMENTAL_ALTER_CONFIGS, 0, 1, configs.incremental_alter_configs),
        Route(messages.ELECT_LEADERS, 0, 2, replicas.elect_leaders),
        Route(messages.ALTER_PARTITION_REASSIGNMENTS, 0, 1, replicas.alter_reassignments),
        Route(messages.LIST_PARTITION_REASSIGNMENTS, 0, 0, replicas.list_reassignments),
        Route(messages.ALTER_REPLICA_LOG_DIRS, 1, 2, log_folders.alter_replica_log_dirs),
        Route(messages.DESCRIBE_LOG_DIRS, 1, 3, log_folders.describe_log_dirs),
        Route(messages.CONSUMER_GROUP_HEARTBEAT, 0, 1, consumer.heartbeat),
        Route(messages.CONSUMER_GROUP_DESCRIBE, 0, 1, consumer.describe),
    )
}
# All others need the controller or a coordinator.
_SERVED_WHILE_CUT_OFF = (
    messages.API_VERSIONS,
    messages.METADATA,
    messages.FIND_COORDINATOR,
    messages.PRODUCE,
    messages.FETCH,
    messages.LIST_OFFSETS,
    messages.OFFSET_FOR_LEADER_EPOCH,
    messages.DELETE_RECORDS,
)


def frame_handler(cluster: Cluster, node: Node) -> FrameHandler:
    handle = partial(handle_frame, cluster, node)
    if (switch := node.switch) is None:
        return handle
    return lambda frame, listener, client_host: switch.run(handle(frame, listener, client_host))


async def handle_frame(
    cluster: Cluster, node: Node, frame: bytes, listener: str, client_host: str = ""
) -> bytes | None:
    api_key, version, correlation_id = messages.read_request_prefix(frame)
    route = ROUTES.get(api_key)
    if route is not None and route.min_version <= version <= route.max_version:
        if not node.peers.is_connected and route.api not in _SERVED_WHILE_CUT_OFF:
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "the node cannot reach its controller")
        request = messages.decode_request(route.api, version, frame)
        client_id = messages.read_client_id(frame)
        context = Context(cluster, node, listener, version, client_id, client_host)
        response = await route.handle(context, request)
    elif api_key == messages.API_VERSIONS.key:
        response = _served_versions(0, ErrorCode.UNSUPPORTED_VERSION)  # KIP-511
    else:
        raise MalformedData(f"version {version} of API {api_key} is not served")
    return None if response is None else messages.encode_response(response, correlation_id)


def _served_versions(version: int, error_code: ErrorCode) -> Message:
    response = messages.API_VERSIONS.response
    ranges = [
        response.ApiVersion(
            api_key=key,
            # Some librdkafka releases compress only if Produce starts at 0 (KAFKA-18659).
            min_version=0 if route.api is messages.PRODUCE else route.min_version,
            max_version=route.max_version,
        )
        for key, route in ROUTES.items()
    ]
    return response(version=version, error_code=error_code, api_keys=ranges)
