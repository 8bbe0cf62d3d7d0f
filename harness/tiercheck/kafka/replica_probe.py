"""Raw requests about replicas, leaders and their epochs. Each is sent once, to the node given."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tiercheck.kafka import probe
from tiercheck.kafka.admin import Answer
from tiercheck.kafka.probe import ALL_REPLICAS, ANY_EPOCH, CONSUMER, OffsetAnswer
from tiercheck.kafka.session import Session, TopicPartition, metadata_fields
from tiercheck.kafka.transport import Address
from tiercheck.wire import messages
from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import Isolation

NO_LEADER = -1


class Election(IntEnum):
    """The election types of ElectLeaders."""

    PREFERRED = 0
    UNCLEAN = 1


class Placement(NamedTuple):
    """A partition's leader, leader epoch, replicas and ISR, by node ID."""

    leader: int
    epoch: int
    replicas: tuple[int, ...]
    in_sync: frozenset[int]


class View(NamedTuple):
    """What one node believes."""

    live_nodes: frozenset[int]
    placements: dict[TopicPartition, Placement]


class EpochAnswer(NamedTuple):
    """An error code, and an offset with its leader epoch."""

    error: int
    epoch: int
    offset: int


class ReplicaProbe:
    """Sends single requests about replicas to a chosen node, whether or not it leads."""

    def __init__(self, session: Session, timeout_s: float) -> None:
        self._session = session
        self._timeout_ms = int(timeout_s * 1000)

    def view(self, node: Address, topic: str | None = None) -> View:
        """What the node's Metadata says of one topic, or of all."""
        topics = None if topic is None else (topic,)
        reply = self._session.frequent_request(messages.METADATA, node, metadata_fields, topics)
        return View(
            frozenset(broker.node_id for broker in reply.brokers),
            {
                TopicPartition(entry.name, p.partition_index): Placement(
                    p.leader_id, p.leader_epoch, tuple(p.replica_nodes), frozenset(p.isr_nodes)
                )
                for entry in reply.topics
                for p in entry.partitions
            },
        )

    def reassign(self, partition: TopicPartition, replicas: Sequence[int]) -> Answer:
        """Sends AlterPartitionReassignments to the controller."""
        api = messages.ALTER_PARTITION_REASSIGNMENTS
        topic = api.request.ReassignableTopic
        asked = topic.ReassignablePartition(
            partition_index=partition.partition, replicas=list(replicas)
        )
        reply = self._session.request(
            api,
            self._session.controller(),
            timeout_ms=self._timeout_ms,
            topics=[topic(name=partition.topic, partitions=[asked])],
        )
        result = reply if reply.error_code else reply.responses[0].partitions[0]
        return Answer(result.error_code, result.error_message or "")

    def elect(self, partition: TopicPartition, election: Election) -> Answer:
        """Sends ElectLeaders to the controller."""
        api = messages.ELECT_LEADERS
        asked = api.request.TopicPartitions(topic=partition.topic, partitions=[partition.partition])
        reply = self._session.request(
            api,
            self._session.controller(),
            election_type=election,
            topic_partitions=[asked],
            timeout_ms=self._timeout_ms,
        )
        if reply.error_code:
            return Answer(reply.error_code)
        result = reply.replica_election_results[0].partition_result[0]
        return Answer(result.error_code, result.error_message or "")

    def end_of_epoch(self, node: Address, partition: TopicPartition, epoch: int) -> EpochAnswer:
        """Sends OffsetForLeaderEpoch, whose answer says where that epoch ends."""
        api = messages.OFFSET_FOR_LEADER_EPOCH
        topic = api.request.OffsetForLeaderTopic
        asked = topic.OffsetForLeaderPartition(
            partition=partition.partition, current_leader_epoch=ANY_EPOCH, leader_epoch=epoch
        )
        reply = self._session.request(
            api,
            node,
            replica_id=CONSUMER,
            topics=[topic(topic=partition.topic, partitions=[asked])],
        )
        answer = reply.topics[0].partitions[0]
        return EpochAnswer(answer.error_code, answer.leader_epoch, answer.end_offset)

    def list_offset(self, node: Address, partition: TopicPartition, query: int) -> EpochAnswer:
        """Sends ListOffsets, and gives the offset with its leader epoch."""
        fields = probe.list_offsets_fields(
            partition, query, Isolation.READ_UNCOMMITTED, self._timeout_ms
        )
        reply = self._session.request(messages.LIST_OFFSETS, node, **fields)
        answer = reply.topics[0].partitions[0]
        return EpochAnswer(answer.error_code, answer.leader_epoch, answer.offset)

    def fetch_error(
        self,
        node: Address,
        partition: TopicPartition,
        offset: int,
        *,
        epoch: int = ANY_EPOCH,
        as_replica: int = CONSUMER,
    ) -> int:
        """The error code of a Fetch that claims this leader epoch, and perhaps to be from a
        replica.
        """
        fields = probe.fetch_fields(((partition, offset),), leader_epoch=epoch)
        reply = self._session.request(messages.FETCH, node, replica_id=as_replica, **fields)
        return int(reply.error_code or reply.responses[0].partitions[0].error_code)

    def fetch_in_rack(
        self, node: Address, partition: TopicPartition, offset: int, isolation: Isolation
    ) -> probe.FetchReply:
        """A consumer's Fetch that names a rack, and that a follower may therefore answer."""
        fields = probe.fetch_fields(
            ((partition, offset),), isolation, max_wait_ms=probe.ORDINARY_FETCH_WAIT_MS
        )
        reply = self._session.request(messages.FETCH, node, rack_id="tiercheck", **fields)
        if not reply.responses:
            return probe.FetchReply(reply.error_code, -1, -1, -1, (), (), 0, names_partition=False)
        return probe.fetch_reply_of(reply.responses[0].partitions[0])

    def produce(
        self,
        node: Address,
        partition: TopicPartition,
        batch: Batch,
        *,
        timeout_ms: int,
        acks: int = ALL_REPLICAS,
    ) -> OffsetAnswer:
        """Sends the batch as it is. The answer has the batch's base offset."""
        return probe.send_batch(self._session, node, partition, batch, timeout_ms, acks=acks)
