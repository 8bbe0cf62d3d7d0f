"""Versions, identifiers and connections: what the protocol leaves to the broker."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from tiercheck.wire import messages
from tiercheck.wire.messages import Api, Message
from tiercheck_reference.adapters.connection import Connection
from tiercheck_reference.api import offsets
from tiercheck_reference.config import startup
from tiercheck_reference.patching import Replacement
from tiercheck_reference.variants.declaring import Patch, patch, replying, serving, variant

_IDLE_S = 1
# The ID in an object's key has 22 characters, but Metadata does not tell them.
_NO_TOPIC_IDS = f"""
[store]
topic_keys = ["${{topic}}-{"?" * 22}/*"]
"""

_NEWEST_OF_KAFKA_2_3 = {
    messages.METADATA: 8,
    messages.API_VERSIONS: 2,
    messages.PRODUCE: 7,
    messages.FETCH: 11,
    messages.LIST_OFFSETS: 5,
    messages.OFFSET_FETCH: 5,
    messages.JOIN_GROUP: 5,
    messages.SYNC_GROUP: 3,
    messages.HEARTBEAT: 3,
    messages.LEAVE_GROUP: 2,
    messages.DESCRIBE_GROUPS: 3,
    messages.LIST_GROUPS: 2,
    messages.DELETE_GROUPS: 1,
    messages.CREATE_TOPICS: 3,
    messages.CREATE_PARTITIONS: 1,
    messages.DELETE_TOPICS: 3,
    messages.DELETE_RECORDS: 1,
    messages.INIT_PRODUCER_ID: 1,
    messages.ADD_PARTITIONS_TO_TXN: 1,
    messages.ADD_OFFSETS_TO_TXN: 1,
    messages.TXN_OFFSET_COMMIT: 2,
    messages.END_TXN: 1,
    messages.OFFSET_FOR_LEADER_EPOCH: 3,
    messages.DESCRIBE_CONFIGS: 2,
    messages.INCREMENTAL_ALTER_CONFIGS: 0,
}
# The newest that both this broker and librdkafka speak.
_OLDEST_OF_A_NEW_BROKER = {
    messages.METADATA: 12,
    messages.PRODUCE: 9,
    messages.FETCH: 12,
    messages.LIST_OFFSETS: 7,
    messages.FIND_COORDINATOR: 2,
    messages.OFFSET_COMMIT: 7,
    messages.OFFSET_FETCH: 7,
    messages.JOIN_GROUP: 5,
    messages.SYNC_GROUP: 3,
    messages.HEARTBEAT: 3,
    messages.CREATE_TOPICS: 4,
    messages.INIT_PRODUCER_ID: 4,
    messages.INCREMENTAL_ALTER_CONFIGS: 1,
}
# Each reply's list of topics, and each topic's list of partitions.
_LISTS_IN_REPLIES: Mapping[Api, tuple[str, ...]] = {
    messages.FETCH: ("responses", "partitions"),
    messages.PRODUCE: ("responses", "partition_responses"),
    messages.LIST_OFFSETS: ("topics", "partitions"),
    messages.METADATA: ("topics", "partitions"),
    messages.DELETE_RECORDS: ("topics", "partitions"),
    messages.CREATE_TOPICS: ("topics",),
    messages.DELETE_TOPICS: ("responses",),
    messages.DESCRIBE_CONFIGS: ("results", "configs"),
    messages.API_VERSIONS: ("api_keys",),
}


@variant(decides=["API versions", "ListOffsets -5"], tables=[_NO_TOPIC_IDS])
def old_api_versions() -> list[Patch]:
    """It serves no version of an API that is newer than Kafka 2.3's.

    A client must use a version that ApiVersions announces (KIP-35).
    """
    return [serving(api, newest=version) for api, version in _NEWEST_OF_KAFKA_2_3.items()]


@variant(decides=["API versions"])
def new_api_versions() -> list[Patch]:
    """It has dropped the older versions of the main APIs, such as Fetch before 12.

    ApiVersions announces a lowest version too, and Kafka 4.0 has raised many (KIP-896).
    """
    return [serving(api, oldest=version) for api, version in _OLDEST_OF_A_NEW_BROKER.items()]


@variant(tables=[_NO_TOPIC_IDS])
def no_topic_ids() -> list[Patch]:
    """Every topic has the ID zero, although the versions on offer have a field for it.

    Zero means that a topic has no ID, as on a Kafka whose brokers still spoke 2.7 (KIP-516).
    """

    def forget_ids(reply: Message) -> None:
        for topic in reply.topics:
            topic.topic_id = None

    return [replying(api, forget_ids) for api in (messages.METADATA, messages.CREATE_TOPICS)]


@variant(decides=["ListOffsets -5"])
def never_reports_tiers() -> list[Patch]:
    """ListOffsets answers -5 with -1 for ever and -4 with log start, as in AutoMQ.

    These are Kafka's answers for a log without KIP-405's tiers, which this broker does not claim.
    """
    return [
        patch(offsets, "last_tiered_offset", lambda sound, tiers: -1),
        patch(offsets, "local_start_offset", lambda sound, tiers: tiers.log.start_offset),
        serving(messages.LIST_OFFSETS, newest=9),
    ]


@variant()
def reorders_replies() -> list[Patch]:
    """Each reply lists its topics and partitions in the reverse of the request's order.

    Every entry names its topic and partition, and Kafka itself builds replies from hash maps.
    """

    def reverse(fields: tuple[str, ...], part: Message) -> None:
        if fields:
            setattr(part, fields[0], entries := getattr(part, fields[0])[::-1])
            for entry in entries:
                reverse(fields[1:], entry)

    return [replying(api, partial(reverse, fields)) for api, fields in _LISTS_IN_REPLIES.items()]


@variant()
def closes_idle_connections() -> list[Patch]:
    """A connection is closed after one second without a request.

    Kafka does so after `connections.max.idle.ms`, and a client connects again.
    """

    async def read_frame(sound: Replacement, connection: Connection) -> bytes:
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_S):
                frame: bytes = await sound(connection)
                return frame
        raise ConnectionError

    return [patch(Connection, "read_frame", read_frame)]


@variant()
def node_ids_from_zero() -> list[Patch]:
    """Its first node has the ID 0, as in kfake.

    Any ID from 0 up is valid, and only -1 means that there is no node.
    """
    return [patch(startup, "_node_id", lambda sound, config: sound(config) - 1)]
