"""Requests and responses. Only this module and `counts` know that kafka-python encodes them.

Messages take their fields as keyword arguments, in snake case, and nest as attributes:
`FETCH.request.FetchTopic.FetchPartition(partition=0, ...)`. A decoded one may be shared, so it is
only to be read.
"""

import struct
from functools import cache, lru_cache
from types import new_class
from typing import Any, NamedTuple

from kafka.net.sasl.scram import ScramClient as ScramClient
from kafka.protocol import admin, consumer, metadata, producer, sasl
from kafka.protocol.api_message import ApiMessage

from tiercheck.wire.codes import MalformedData
from tiercheck.wire.counts import check_counts
from tiercheck.wire.varint import read_unsigned

Message = Any

_REQUEST_PREFIX = struct.Struct(">hhi")
_NAME_SIZE = struct.Struct(">h")
_CORRELATION_ID = struct.Struct(">i")
_NO_TAGS = b"\0"
_SMALL_BODY_BYTES = 128
_HARMLESS_BODY_BYTES = 4096  # whatever counts it holds

# Of all arrays and tagged fields together. A response may describe a large cluster.
MAX_REQUEST_ENTRIES = 100_000
MAX_RESPONSE_ENTRIES = 5_000_000
_MAX_HEADER_TAGS = 1000

# What the generated decoders raise on bytes that are cut short or make no sense.
_DECODING_ERRORS = (LookupError, ValueError, TypeError, OverflowError, AssertionError, struct.error)


class Api(NamedTuple):
    request: Any
    response: Any

    @property
    def key(self) -> int:
        return int(self.request.API_KEY)

    @property
    def name(self) -> str:
        return str(self.request.name).removesuffix("Request")


def _from_our_schemas(name: str) -> Api:
    sides = (f"{name}Request", f"{name}Response")
    source = {"load_json": "tiercheck.wire.schemas"}
    return Api(*(new_class(side, (ApiMessage,), source) for side in sides))


ADD_OFFSETS_TO_TXN = Api(producer.AddOffsetsToTxnRequest, producer.AddOffsetsToTxnResponse)
ADD_PARTITIONS_TO_TXN = Api(producer.AddPartitionsToTxnRequest, producer.AddPartitionsToTxnResponse)
ALTER_CONFIGS = Api(admin.AlterConfigsRequest, admin.AlterConfigsResponse)
ALTER_PARTITION_REASSIGNMENTS = Api(
    admin.AlterPartitionReassignmentsRequest, admin.AlterPartitionReassignmentsResponse
)
ALTER_REPLICA_LOG_DIRS = Api(admin.AlterReplicaLogDirsRequest, admin.AlterReplicaLogDirsResponse)
API_VERSIONS = Api(metadata.ApiVersionsRequest, metadata.ApiVersionsResponse)
CONSUMER_GROUP_DESCRIBE = _from_our_schemas("ConsumerGroupDescribe")
CONSUMER_GROUP_HEARTBEAT = _from_our_schemas("ConsumerGroupHeartbeat")
CREATE_PARTITIONS = Api(admin.CreatePartitionsRequest, admin.CreatePartitionsResponse)
CREATE_TOPICS = Api(admin.CreateTopicsRequest, admin.CreateTopicsResponse)
DELETE_GROUPS = Api(admin.DeleteGroupsRequest, admin.DeleteGroupsResponse)
DELETE_RECORDS = Api(admin.DeleteRecordsRequest, admin.DeleteRecordsResponse)
DELETE_TOPICS = Api(admin.DeleteTopicsRequest, admin.DeleteTopicsResponse)
DESCRIBE_CONFIGS = Api(admin.DescribeConfigsRequest, admin.DescribeConfigsResponse)
DESCRIBE_GROUPS = Api(admin.DescribeGroupsRequest, admin.DescribeGroupsResponse)
DESCRIBE_LOG_DIRS = Api(admin.DescribeLogDirsRequest, admin.DescribeLogDirsResponse)
DESCRIBE_PRODUCERS = Api(admin.DescribeProducersRequest, admin.DescribeProducersResponse)
ELECT_LEADERS = Api(admin.ElectLeadersRequest, admin.ElectLeadersResponse)
END_TXN = Api(producer.EndTxnRequest, producer.EndTxnResponse)
FETCH = Api(consumer.FetchRequest, consumer.FetchResponse)
FIND_COORDINATOR = Api(metadata.FindCoordinatorRequest, metadata.FindCoordinatorResponse)
HEARTBEAT = Api(consumer.HeartbeatRequest, consumer.HeartbeatResponse)
INCREMENTAL_ALTER_CONFIGS = Api(
    admin.IncrementalAlterConfigsRequest, admin.IncrementalAlterConfigsResponse
)
INIT_PRODUCER_ID = Api(producer.InitProducerIdRequest, producer.InitProducerIdResponse)
JOIN_GROUP = Api(consumer.JoinGroupRequest, consumer.JoinGroupResponse)
LEAVE_GROUP = Api(consumer.LeaveGroupRequest, consumer.LeaveGroupResponse)
LIST_GROUPS = Api(admin.ListGroupsRequest, admin.ListGroupsResponse)
LIST_OFFSETS = Api(consumer.ListOffsetsRequest, consumer.ListOffsetsResponse)
LIST_PARTITION_REASSIGNMENTS = Api(
    admin.ListPartitionReassignmentsRequest, admin.ListPartitionReassignmentsResponse
)
METADATA = Api(metadata.MetadataRequest, metadata.MetadataResponse)
OFFSET_COMMIT = Api(consumer.OffsetCommitRequest, consumer.OffsetCommitResponse)
OFFSET_DELETE = Api(consumer.OffsetDeleteRequest, consumer.OffsetDeleteResponse)
OFFSET_FETCH = Api(consumer.OffsetFetchRequest, consumer.OffsetFetchResponse)
OFFSET_FOR_LEADER_EPOCH = Api(
    consumer.OffsetForLeaderEpochRequest, consumer.OffsetForLeaderEpochResponse
)
PRODUCE = Api(producer.ProduceRequest, producer.ProduceResponse)
SASL_AUTHENTICATE = Api(sasl.SaslAuthenticateRequest, sasl.SaslAuthenticateResponse)
SASL_HANDSHAKE = Api(sasl.SaslHandshakeRequest, sasl.SaslHandshakeResponse)
SYNC_GROUP = Api(consumer.SyncGroupRequest, consumer.SyncGroupResponse)
TXN_OFFSET_COMMIT = Api(producer.TxnOffsetCommitRequest, producer.TxnOffsetCommitResponse)
UPDATE_FEATURES = Api(admin.UpdateFeaturesRequest, admin.UpdateFeaturesResponse)


class RequestPrefix(NamedTuple):
    """The first fields of every request header, whatever its version."""

    api_key: int
    version: int
    correlation_id: int


# Frames, here, are without their four-byte size: that belongs to the transport. The headers are
# done here too, as kafka-python takes as long over one as over a whole small message.


def encode_request(request: Message, correlation_id: int, client_id: str) -> bytes:
    name, version = client_id.encode(), request.version
    header = _REQUEST_PREFIX.pack(request.API_KEY, version, correlation_id)
    header += _NAME_SIZE.pack(len(name)) + name
    return b"".join(
        (header, _NO_TAGS * _header_has_tags(request.__class__, version), request.encode())
    )


def with_correlation_id(request_frame: bytes, correlation_id: int) -> bytes:
    end = _REQUEST_PREFIX.size
    start = end - _CORRELATION_ID.size
    return request_frame[:start] + _CORRELATION_ID.pack(correlation_id) + request_frame[end:]


def encode_response(response: Message, correlation_id: int) -> bytes:
    tags = _NO_TAGS * _header_has_tags(response.__class__, response.version)
    return b"".join((_CORRELATION_ID.pack(correlation_id), tags, response.encode()))


def read_request_prefix(frame: bytes) -> RequestPrefix:
    try:
        return RequestPrefix(*_REQUEST_PREFIX.unpack_from(frame))
    except struct.error as error:
        raise MalformedData("a request header is cut short") from error


def read_client_id(frame: bytes) -> str:
    name_start = _REQUEST_PREFIX.size + _NAME_SIZE.size
    name_bytes = int.from_bytes(frame[_REQUEST_PREFIX.size : name_start], signed=True)  # -1: null
    return str(frame[name_start : name_start + max(0, name_bytes)], errors="ignore")


def decode_request(api: Api, version: int, frame: bytes) -> Message:
    name_start = _REQUEST_PREFIX.size + _NAME_SIZE.size
    name_bytes = int.from_bytes(frame[_REQUEST_PREFIX.size : name_start], signed=True)  # -1: null
    return _decode(api.request, version, frame, name_start + max(0, name_bytes))


def decode_response(api: Api, version: int, frame: bytes, correlation_id: int) -> Message:
    if not frame.startswith(_CORRELATION_ID.pack(correlation_id)):
        raise MalformedData(f"a {api.name} response answers another request")
    return _decode(api.response, version, frame, _CORRELATION_ID.size)


def as_dict(message: Message) -> dict[str, Any]:
    return dict(message.to_dict(json=False))


@cache
def _header_has_tags(message: Any, version: int) -> bool:
    # A client must be able to read this one response before it knows any version (KIP-511).
    is_api_versions = API_VERSIONS.key == message.API_KEY and not message.is_request()
    return not is_api_versions and bool(message.flexible_version_q(version))


def _decode(message_class: Any, version: int, frame: bytes, position: int) -> Message:
    """`position` is where the header's tagged fields begin, if it has them."""
    try:
        if _header_has_tags(message_class, version):
            tags, position = read_unsigned(frame, position)
            if tags > _MAX_HEADER_TAGS:
                raise ValueError(f"its header has {tags} tagged fields")
            for _ in range(tags):
                size_bytes, position = read_unsigned(frame, read_unsigned(frame, position)[1])
                position += size_bytes
        if position > len(frame):
            raise ValueError("its header is cut short")
        if len(frame) - position <= _SMALL_BODY_BYTES:
            return _decode_small(message_class, version, bytes(frame[position:]))
        body = memoryview(frame)[position:]
        if len(body) > _HARMLESS_BODY_BYTES:
            most = MAX_REQUEST_ENTRIES if message_class.is_request() else MAX_RESPONSE_ENTRIES
            check_counts(message_class, version, body, most)
        return message_class.decode(body, version=version)
    except _DECODING_ERRORS as error:
        raise MalformedData(f"cannot decode {message_class.name} v{version}: {error}") from error


@lru_cache(maxsize=512)  # most are polls, which ask and answer the same again and again
def _decode_small(message_class: Any, version: int, body: bytes) -> Message:
    return message_class.decode(body, version=version)
