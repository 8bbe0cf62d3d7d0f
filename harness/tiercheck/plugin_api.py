"""What a check of a storage plugin or a metadata manager imports, beside `tiercheck.api`."""

from tiercheck.config.secret import Secret
from tiercheck.plugin.class_facts import bundled_kafka_classes, get_logger
from tiercheck.plugin.fixture import Plugin
from tiercheck.plugin.jvm import LARGE_SEGMENT_HEAP_MIB
from tiercheck.plugin.metadata_calls import (
    ILLEGAL_ARGUMENT,
    Call,
    PartitionDeletion,
    RemotePartition,
    add,
    in_state,
    name_segments,
    steps_to,
    update,
)
from tiercheck.plugin.metadata_fixture import Metadata
from tiercheck.plugin.metadata_manager import MetadataManager, expect_listed, undeleted
from tiercheck.plugin.outcome import NOT_FOUND, RETRIABLE, STORAGE_EXCEPTION, Misbehaved, Outcome
from tiercheck.plugin.segments import IndexType, LocalSegment, SegmentMetadata
from tiercheck.plugin.storage_manager import (
    Copied,
    StorageManager,
    StoreRead,
    expect_bytes,
    expect_bytes_or_failure,
)
from tiercheck.stores.proxy.requests import RequestKind
from tiercheck.wire.ids import parse_id
from tiercheck.wire.remote_log_metadata import SegmentState

__all__ = [
    "ILLEGAL_ARGUMENT",
    "LARGE_SEGMENT_HEAP_MIB",
    "NOT_FOUND",
    "RETRIABLE",
    "STORAGE_EXCEPTION",
    "Call",
    "Copied",
    "IndexType",
    "LocalSegment",
    "Metadata",
    "MetadataManager",
    "Misbehaved",
    "Outcome",
    "PartitionDeletion",
    "Plugin",
    "RemotePartition",
    "RequestKind",
    "Secret",
    "SegmentMetadata",
    "SegmentState",
    "StorageManager",
    "StoreRead",
    "add",
    "bundled_kafka_classes",
    "expect_bytes",
    "expect_bytes_or_failure",
    "expect_listed",
    "get_logger",
    "in_state",
    "name_segments",
    "parse_id",
    "steps_to",
    "undeleted",
    "update",
]
