"""Sends one request to the right node, in a version that both sides speak.

It holds back for as long as a broker throttles it. It sends a request twice only if a connection
that was already in use closed in place of the reply, which any broker may do at any time.
"""

import time
from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from itertools import count
from math import inf
from typing import Any, NamedTuple, Self
from uuid import UUID

from tiercheck import __version__
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.kafka.permissions import raise_if_forbidden
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.transport import Address, BadReply, NoReply, Transport, Unanswered
from tiercheck.outcomes import NotRun, Unsupported
from tiercheck.waiting.throttling import LONGEST_THROTTLING_S, THROTTLED
from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode, MalformedData
from tiercheck.wire.ids import format_id
from tiercheck.wire.messages import Api, Message
from tiercheck.wire.requests import name_of_request, require_an_answer
from tiercheck.wire.versions import common_versions, names_topics_by_id, usual_version

# A second one of these would be answered differently if the first had taken effect.
_NOT_REPEATABLE = (messages.PRODUCE, messages.CREATE_TOPICS, messages.DELETE_TOPICS)
_FIRST_METADATA_WITHOUT_CREATION = 4
_FIRST_BATCHED_FIND_COORDINATOR = 4
_NO_TOPIC_ID = UUID(int=0)

Fields = dict[str, object]


class TopicPartition(NamedTuple):
    """A partition, by its topic's name and its index."""

    topic: str
    partition: int


class TopicMetadata(NamedTuple):
    """What Metadata says of one topic."""

    error: int
    topic_id: str | None
    leaders: dict[int, int]  # node ID by partition; -1 for none


class Session:
    """Knows a cluster's nodes, leaders and API versions, and sends requests accordingly."""

    def __init__(
        self,
        bootstrap: Address,
        transport: Transport,
        *,
        is_foreign: bool = False,
        forwards: bool = True,
    ) -> None:
        """A foreign cluster may have ACLs, several nodes, and one that alone takes new topics.

        Nodes that use ZooKeeper forward nothing to the one that is the controller.
        """
        self.bootstrap = bootstrap
        # A client that does not try a failed write again sets this, so that a hang-up tells.
        self.writes_on_new_connections = False
        self._is_foreign = is_foreign
        self._forwards = forwards and not is_foreign
        self._was_redirected = False
        self._transport = transport
        self._correlation_ids = count()
        self._offered_versions: dict[int, range] = {}
        self._agreed_versions: dict[Api, int] = {}
        self._nodes: dict[int, Address] = {}
        self._leaders: dict[TopicPartition, int] = {}
        self._topic_ids: dict[str, UUID] = {}
        self._throttled_until_s: dict[Address, float] = {}

    @classmethod
    def of(cls, handle: ClusterHandle, transport: Transport) -> Self:
        """A session with the cluster that the handle describes."""
        bootstrap = Address.parse(handle.bootstrap)
        forwards = Quirk.ZOOKEEPER not in handle.dialect.quirks
        return cls(bootstrap, transport, is_foreign=handle.is_foreign, forwards=forwards)

    def reset(self) -> None:
        """Drops the connections and forgets the leaders, as is due after a restart."""
        self._transport.close()
        self._leaders.clear()
        self._was_redirected = False

    def version_of(self, api: Api) -> int:
        """The version in which requests are sent, or -1 if the broker does not serve the API."""
        if (agreed := self._agreed_versions.get(api)) is not None:
            return agreed
        if not self._offered_versions:
            self._offered_versions = self._ask_for_versions()
        if (agreed := usual_version(api, self._offered_versions.get(api.key, range(0)))) >= 0:
            self._agreed_versions[api] = agreed
        return agreed

    def serves(self, api_key: int) -> bool:
        """Whether the broker offers this API, which may be one that only librdkafka speaks."""
        self.version_of(messages.METADATA)
        return api_key in self._offered_versions

    def request(self, api: Api, node: Address | None = None, /, **fields: object) -> Message:
        """Sends a request with these fields to the node, by default to the bootstrap node."""
        version = self._served_version(api)
        if names_topics_by_id(api, version):
            self._add_topic_ids(api, fields)
        return self._exchange(api, version, node or self.bootstrap, _encode(api, version, fields))

    def newest_request(self, api: Api, node: Address, /, **fields: object) -> Message:
        """Sends it in the highest version that both sides speak, even one that `request` avoids."""
        self._served_version(api)
        version = common_versions(api, self._offered_versions[api.key])[-1]
        return self._exchange(api, version, node, _encode(api, version, fields))

    def oldest_request(self, api: Api, node: Address, /, **fields: object) -> Message:
        """Sends it in the lowest version that both sides speak."""
        self._served_version(api)
        version = common_versions(api, self._offered_versions[api.key])[0]
        return self._exchange(api, version, node, _encode(api, version, fields))

    def frequent_request(
        self, api: Api, node: Address, fields_of: Callable[..., Fields], *arguments: Hashable
    ) -> Message:
        """Sends a request that is encoded only once for the same `arguments` of `fields_of`."""
        version = self._served_version(api)
        if names_topics_by_id(api, version):
            return self.request(api, node, **fields_of(*arguments))
        return self._exchange(api, version, node, _encode_once(api, version, fields_of, arguments))

    def hold_back(self, node: Address, seconds: float) -> None:
        """Sends the node nothing for this long."""
        until_s = time.monotonic() + min(seconds, LONGEST_THROTTLING_S)
        self._throttled_until_s[node] = max(until_s, self._throttled_until_s.get(node, until_s))

    def metadata(self, topic: str, node: Address | None = None) -> TopicMetadata:
        """Asks for the topic's ID and leaders, and remembers the leaders."""
        if (entry := _entry_of(topic, self._refresh(topic, node=node))) is None:
            return TopicMetadata(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, None, {})
        self._topic_ids[topic] = entry.topic_id or _NO_TOPIC_ID
        leaders = {p.partition_index: p.leader_id for p in entry.partitions}
        self._leaders.update({TopicPartition(topic, p): node for p, node in leaders.items()})
        topic_id = format_id(entry.topic_id) if entry.topic_id and entry.topic_id.int else None
        return TopicMetadata(entry.error_code, topic_id, leaders)

    def topic_in(self, fetched: Message) -> str:
        """The name of the topic that this part of a Fetch response is about."""
        named = (name for name, known in self._topic_ids.items() if known == fetched.topic_id)
        return str(fetched.topic or next(named, ""))

    def address_of(self, node_id: int) -> Address | None:
        """The node's address, if it is alive."""
        return self._nodes.get(node_id) or self.nodes().get(node_id)

    def coordinator(self, key: str, key_type: int) -> tuple[int, Address]:
        """Sends FindCoordinator, and gives its error code and the node."""
        api = messages.FIND_COORDINATOR
        found = self.request(api, key=key, coordinator_keys=[key], key_type=key_type)
        if self.version_of(api) >= _FIRST_BATCHED_FIND_COORDINATOR:
            found = found.coordinators[0]
        return found.error_code, Address(found.host, found.port)

    def nodes(self) -> dict[int, Address]:
        """The addresses of the live nodes, by node ID."""
        self._refresh()
        return dict(self._nodes)

    def informed_nodes(self) -> list[Address]:
        """The nodes that must have learnt of a change before a check relies on it."""
        return list(self.nodes().values()) if self._is_foreign else [self.bootstrap]

    def controller(self) -> Address:
        """The node to which a change of topics must be sent."""
        if self._forwards and not self._was_redirected:
            return self.bootstrap
        node_id = self._refresh().controller_id
        return self._nodes.get(node_id, self.bootstrap)

    def note_not_controller(self) -> None:
        """Notes that a node has refused a change of topics, so that it does not forward them."""
        self._was_redirected = True

    def allowed_operations(self, topic: str) -> set[int] | None:
        """What the ACLs allow on the topic, as Kafka numbers it, or None if the broker does not
        say.
        """
        fields = metadata_fields(self._safe_to_name((topic,)))
        reply = self.request(messages.METADATA, include_topic_authorized_operations=True, **fields)
        entry = _entry_of(topic, reply)
        return (entry and entry.authorized_operations) or None

    def topic_names(self) -> list[str]:
        """The names of all topics that the client may see."""
        reply = self.request(messages.METADATA, **metadata_fields(None))
        return [entry.name for entry in reply.topics]

    def cluster_id(self) -> str:
        """The ID that the cluster gives itself."""
        return str(self._refresh().cluster_id)

    def leader_of(self, partition: TopicPartition) -> Address:
        """The leader's address, or else the bootstrap node's, whose answer says what is wrong."""
        if self._leaders.get(partition) not in self._nodes:
            self.metadata(partition.topic)
        return self._nodes.get(self._leaders.get(partition, -1), self.bootstrap)

    def common_leader(self, partitions: Collection[TopicPartition]) -> Address:
        """The node that leads all the partitions. On a foreign cluster there may be none."""
        if self._is_foreign and len(partitions) > 1 and len({*map(self.leader_of, partitions)}) > 1:
            raise NotRun("the cluster does not keep a check's partitions on one leader")
        return self.leader_of(next(iter(partitions)))

    def replicas_of(self, topic: str) -> list[int]:
        """The nodes that hold the topic's first partition."""
        entry = _entry_of(topic, self._refresh(topic))
        first = (each for each in (entry.partitions if entry else ()) if each.partition_index == 0)
        return [node_id for each in first for node_id in each.replica_nodes]

    def note_error(self, partition: TopicPartition, error: int) -> None:
        """Forgets the partition's leader after any error, since it may have moved."""
        if error != ErrorCode.NONE:
            self._leaders.pop(partition, None)

    def _served_version(self, api: Api) -> int:
        if (version := self.version_of(api)) < 0:
            raise Unsupported(f"the broker does not serve {api.name}")
        return version

    def _refresh(self, *topics: str, node: Address | None = None) -> Message:
        asked, named = node or self.bootstrap, self._safe_to_name(topics)
        reply = self.frequent_request(messages.METADATA, asked, metadata_fields, named)
        self._nodes = {node.node_id: Address(node.host, node.port) for node in reply.brokers}
        return reply

    def _safe_to_name(self, topics: tuple[str, ...]) -> tuple[str, ...] | None:
        """An old Metadata request may create the topics that it names, so it asks for all."""
        may_create = self._served_version(messages.METADATA) < _FIRST_METADATA_WITHOUT_CREATION
        return None if topics and may_create else topics

    def _add_topic_ids(self, api: Api, fields: dict[str, Any]) -> None:
        for topic in fields["topics" if api == messages.FETCH else "topic_data"]:
            if (
                name := topic.topic if api == messages.FETCH else topic.name
            ) not in self._topic_ids:
                self.metadata(name)
            topic.topic_id = self._topic_ids.get(name, _NO_TOPIC_ID)

    def _ask_for_versions(self) -> dict[int, range]:
        api = messages.API_VERSIONS

        def ask(version: int) -> tuple[int, dict[int, range]]:
            software = {"client_software_name": "tiercheck", "client_software_version": __version__}
            reply = self._exchange(
                api, version, self.bootstrap, _encode(api, version, {**software})
            )
            offers = {e.api_key: range(e.min_version, e.max_version + 1) for e in reply.api_keys}
            return reply.error_code, offers

        error, offers = ask(0)
        # A broker that has dropped version 0 says which ones it takes (KIP-511).
        common = common_versions(api, offers.get(api.key, range(0)))
        return ask(common[-1])[1] if error == ErrorCode.UNSUPPORTED_VERSION and common else offers

    def _exchange(self, api: Api, version: int, node: Address, frame: bytes) -> Message:
        if (pause_s := self._throttled_until_s.pop(node, -inf) - time.monotonic()) > 0:
            THROTTLED.add(pause_s)
            time.sleep(pause_s)
        correlation_id = next(self._correlation_ids)
        reply = self._send(api, version, node, messages.with_correlation_id(frame, correlation_id))
        try:
            answer = messages.decode_response(api, version, reply, correlation_id)
            require_an_answer(api, answer)
        except MalformedData as error:
            self._transport.close()
            request = name_of_request(api, version, frame)
            bad_reply = BadReply(f"{node} does not answer as Kafka does: {error}")
            bad_reply.violation = Unanswered.MALFORMED.violation(request, str(error))
            raise bad_reply from error
        if (throttle_ms := getattr(answer, "throttle_time_ms", 0)) > 0:
            self.hold_back(node, throttle_ms / 1000)
        if self._is_foreign:
            raise_if_forbidden(api, answer)
        return answer

    def _send(self, api: Api, version: int, node: Address, frame: bytes) -> bytes:
        if api in _NOT_REPEATABLE and (api != messages.PRODUCE or self.writes_on_new_connections):
            self._transport.close()  # on a new connection, a hang-up is about this request
        try:
            return self._transport.send(node, frame)
        except NoReply as error:
            if error.how is None:
                raise
            may_be_routine = error.how is Unanswered.HANG_UP and error.is_on_used_connection
            if may_be_routine and api not in _NOT_REPEATABLE:
                return self._send(api, version, node, frame)
            request = name_of_request(api, version, frame)
            error.args = (f"{request} got {error}",)
            if not may_be_routine:
                error.violation = error.how.violation(request, f"{error.how}: {error.__cause__}")
            raise


def _entry_of(topic: str, metadata: Message) -> Message | None:
    return next((entry for entry in metadata.topics if entry.name == topic), None)


def metadata_fields(topics: tuple[str, ...] | None) -> Fields:
    """The fields of a Metadata request for these topics, or with None for all."""
    topic = messages.METADATA.request.MetadataRequestTopic
    named = None if topics is None else [topic(name=name) for name in topics]
    return {"topics": named, "allow_auto_topic_creation": False}


def _encode(api: Api, version: int, fields: Fields) -> bytes:
    return messages.encode_request(api.request(version=version, **fields), 0, "tiercheck-probe")


@lru_cache(maxsize=512)
def _encode_once(
    api: Api, version: int, fields_of: Callable[..., Fields], arguments: tuple[Hashable, ...]
) -> bytes:
    return _encode(api, version, fields_of(*arguments))
