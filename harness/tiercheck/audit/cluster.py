"""Reads a running cluster, in batches and with no group. None of its requests changes anything."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tiercheck.catalogue.conditions import Settings
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.session import Session, TopicPartition, metadata_fields
from tiercheck.kafka.transport import NoReply
from tiercheck.wire import messages, remote_log_metadata
from tiercheck.wire.codes import ConfigResource, ErrorCode, OffsetQuery, error_name
from tiercheck.wire.ids import format_id
from tiercheck.wire.messages import Message

T = TypeVar("T")

TIMEOUT_S = 20
_ATTEMPTS, _PAUSE_S = 8, 1
_BATCH = 500
_FETCH_BYTES = 8 * 2**20
_TOPIC_FORBIDDEN, _CLUSTER_FORBIDDEN = 29, 31
_SOURCES_OF_A_TOPIC, _DYNAMIC_SOURCES, _DEFAULT_SOURCE = (1,), (2, 3), 5
# The newest metadata.version that each release supports.
_RELEASES = {
    14: "3.6",
    19: "3.7",
    20: "3.8",
    21: "3.9",
    25: "4.0",
    27: "4.1",
    29: "4.2",
    30: "4.3",
    33: "4.4",
}


class CannotCheck(Exception):
    """The cluster does not tell something. The message says why, and names any missing ACL."""


class Topic(NamedTuple):
    """What Metadata says of a topic."""

    topic_id: str
    partitions: tuple[int, ...]
    replicas: int


class ClusterReader:
    """A failure for one topic is noted in `unreadable`, and one for all is `CannotCheck`."""

    def __init__(self, session: Session) -> None:
        self.unreadable: dict[str, str] = {}  # why, by topic
        self.metadata_is_trimmed = False
        self._session = session
        self._probe = Probe(session, TIMEOUT_S)
        self._leaders: dict[TopicPartition, int] = {}
        self._positions: dict[TopicPartition, int] = {}

    def nodes(self) -> list[int]:
        """The IDs of the live brokers."""
        return sorted(self._patiently(self._session.nodes))

    def release(self) -> str | None:
        """Such as "4.4", if the features that a broker supports show it."""
        software = {"client_software_name": "tiercheck", "client_software_version": "1"}
        reply = self._request(messages.API_VERSIONS, None, **software)
        levels = {each.name: each.max_version for each in reply.supported_features or ()}
        return _RELEASES.get(levels.get("metadata.version", 0))

    def topics(self, names: Collection[str] | None = None) -> dict[str, Topic]:
        """All that the client may see, or those of `names` that exist.

        Only a request by name tells a topic that is deleted from one that the ACLs hide.
        """
        found = {}
        for batch in [None] if names is None else _batches(sorted(names)):
            fields = metadata_fields(None if batch is None else tuple(batch))
            for entry in self._request(messages.METADATA, None, **fields).topics:
                if entry.error_code == _TOPIC_FORBIDDEN:
                    self.unreadable[entry.name] = "an ACL must allow Describe on the topic"
                elif entry.partitions:
                    for each in entry.partitions:
                        self._leaders[TopicPartition(entry.name, each.partition_index)] = (
                            each.leader_id
                        )
                    found[entry.name] = Topic(
                        format_id(entry.topic_id) if entry.topic_id else "",
                        tuple(sorted(each.partition_index for each in entry.partitions)),
                        min(len(each.replica_nodes) for each in entry.partitions),
                    )
                elif entry.error_code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                    self.unreadable[entry.name] = f"Metadata gave {error_name(entry.error_code)}"
        return found

    def topic_settings(self, names: Collection[str]) -> dict[str, Settings]:
        """Of those topics that still exist."""
        found = {}
        for batch in _batches(sorted(names)):
            for result in self._describe(ConfigResource.TOPIC, batch, None):
                if result.error_code == _TOPIC_FORBIDDEN:
                    self.unreadable[result.resource_name] = (
                        "an ACL must allow DescribeConfigs on the topic"
                    )
                elif not result.error_code:
                    found[result.resource_name] = _settings(result, _SOURCES_OF_A_TOPIC)
                elif result.error_code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                    why = f"DescribeConfigs gave {error_name(result.error_code)}"
                    self.unreadable[result.resource_name] = why
        return found

    def broker_settings(self, node_id: int) -> Settings:
        """Kafka withholds the value of a secret, and of a key that it does not know."""
        (result,) = self._describe(ConfigResource.BROKER, [str(node_id)], node_id)
        if result.error_code == _CLUSTER_FORBIDDEN:
            raise CannotCheck("an ACL must allow DescribeConfigs on the cluster")
        if result.error_code:
            raise CannotCheck(f"DescribeConfigs gave {error_name(result.error_code)}")
        return _settings(result, range(_DEFAULT_SOURCE))

    def offsets(
        self, partitions: Collection[TopicPartition], query: OffsetQuery, *, committed: bool = False
    ) -> dict[TopicPartition, int]:
        """It leaves out a partition that has no leader for long, or whose topic is deleted."""
        if (
            self._patiently(lambda: self._session.version_of(messages.LIST_OFFSETS))
            < query.min_version
        ):
            raise CannotCheck(f"the broker does not answer ListOffsets {int(query)}")
        found: dict[TopicPartition, int] = {}
        left = set(partitions)
        for attempt in range(_ATTEMPTS):
            if attempt:
                time.sleep(_PAUSE_S)
                present = self.topics({each.topic for each in left})
                left = {each for each in left if each.topic in present}
            by_leader = defaultdict(list)
            for each in sorted(left):
                by_leader[self._leaders.get(each, -1)].append(each)
            for leader, led in by_leader.items():
                for batch in _batches(led) if leader >= 0 else ():
                    found |= self._list_offsets(leader, batch, query, committed)
            if not (left := left - found.keys()):
                break
        return found

    def local_bytes(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """The size of each partition on its leader's disk."""
        found = {}
        for leader in {self._leaders.get(each, -1) for each in partitions} - {-1}:
            reply = self._request(messages.DESCRIBE_LOG_DIRS, leader, topics=None)
            if reply.error_code or not reply.results:
                raise CannotCheck("an ACL must allow Describe on the cluster")
            for topic in (topic for folder in reply.results for topic in folder.topics):
                for each in topic.partitions:
                    name = TopicPartition(topic.name, each.partition_index)
                    if self._leaders.get(name) == leader and not each.is_future_key:
                        found[name] = each.partition_size
        return found

    def new_metadata(self) -> Iterator[remote_log_metadata.MetadataEvent] | None:
        """The events up to the present end that no earlier call gave, or None without the topic."""
        name = remote_log_metadata.TOPIC
        if (topic := self.topics([name]).get(name)) is None:
            if name in self.unreadable:
                raise CannotCheck(f"an ACL must allow Read on the topic {name}")
            return None
        partitions = [TopicPartition(name, index) for index in topic.partitions]
        ends = self.offsets(partitions, OffsetQuery.LOG_END)
        if not self._positions:
            self._positions = self.offsets(partitions, OffsetQuery.LOG_START)
            self.metadata_is_trimmed = any(self._positions.values())
        if lacking := set(partitions) - (ends.keys() & self._positions.keys()):
            raise CannotCheck(f"partition {min(lacking).partition} of {name} has no leader")
        return (event for each in partitions for event in self._events(each, ends[each]))

    def _events(
        self, partition: TopicPartition, end: int
    ) -> Iterator[remote_log_metadata.MetadataEvent]:
        failures = 0
        while (start := self._positions[partition]) < end:
            reply = self._patiently(
                lambda: self._probe.fetch(
                    {partition: start},
                    partition_max_bytes=_FETCH_BYTES,
                    max_bytes=_FETCH_BYTES,
                    max_wait_ms=500,
                )
            )[partition]
            if reply.error == _TOPIC_FORBIDDEN:
                raise CannotCheck(f"an ACL must allow Read on the topic {partition.topic}")
            if (failures := 0 if reply.batches else failures + 1) == _ATTEMPTS:
                raise CannotCheck(f"a fetch of {partition.topic} gave {error_name(reply.error)}")
            time.sleep(_PAUSE_S * bool(failures))
            for batch in reply.batches:
                for record in () if batch.header.is_control else batch.records():
                    is_new = record.offset >= start and record.value
                    if is_new and (event := remote_log_metadata.decode_event(record.value or b"")):
                        yield event
                self._positions[partition] = batch.header.last_offset + 1

    def _list_offsets(
        self, leader: int, partitions: Sequence[TopicPartition], query: OffsetQuery, committed: bool
    ) -> dict[TopicPartition, int]:
        shape, by_topic = messages.LIST_OFFSETS.request.ListOffsetsTopic, defaultdict(list)
        for topic, index in partitions:
            by_topic[topic].append(
                shape.ListOffsetsPartition(partition_index=index, timestamp=int(query))
            )
        topics = [shape(name=name, partitions=asked) for name, asked in by_topic.items()]
        fields = {
            "replica_id": -1,
            "isolation_level": int(committed),
            "timeout_ms": TIMEOUT_S * 1000,
        }
        try:
            if (address := self._session.address_of(leader)) is None:
                return {}
            reply = self._session.request(messages.LIST_OFFSETS, address, topics=topics, **fields)
        except NoReply:
            return {}
        return {
            TopicPartition(topic.name, each.partition_index): each.offset
            for topic in reply.topics
            for each in topic.partitions
            if not each.error_code and each.offset >= 0
        }

    def _describe(
        self, kind: ConfigResource, names: Sequence[str], node_id: int | None
    ) -> list[Message]:
        shape = messages.DESCRIBE_CONFIGS.request.DescribeConfigsResource
        asked = [shape(resource_type=kind, resource_name=n, configuration_keys=None) for n in names]
        return list(self._request(messages.DESCRIBE_CONFIGS, node_id, resources=asked).results)

    def _request(self, api: messages.Api, node_id: int | None, **fields: object) -> Message:
        def send() -> Message:
            if self._session.version_of(api) < 0:
                raise CannotCheck(f"the broker does not serve {api.name}")
            node = None if node_id is None else self._session.address_of(node_id)
            if node_id is not None and node is None:
                raise CannotCheck(f"broker {node_id} has left the cluster")
            return self._session.request(api, node, **fields)

        return self._patiently(send)

    def _patiently(self, ask: Callable[[], T]) -> T:
        for attempts_left in (2, 1, 0):
            try:
                return ask()
            except NoReply as error:
                if not attempts_left:
                    raise CannotCheck(f"the cluster does not answer: {error}") from None
                self._session.reset()
                time.sleep(_PAUSE_S)
        raise AssertionError("unreachable")


def _settings(result: Message, own_sources: Collection[int]) -> Settings:
    return Settings(
        {each.name: each.value for each in result.configs},
        frozenset(each.name for each in result.configs if each.config_source in own_sources),
        frozenset(each.name for each in result.configs if each.config_source in _DYNAMIC_SOURCES),
    )


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
