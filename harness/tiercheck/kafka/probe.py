"""Raw requests about a partition's data: what confluent-kafka cannot send, or would hide.

Each returns the broker's answer and never retries. Like a consumer, a fetch offers the broker time
to get its data, and follows the leader to the replica that it prefers.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tiercheck.kafka.admin import Answer
from tiercheck.kafka.quirks import Quirk, remote_read_wait_ms
from tiercheck.kafka.session import Fields, Session, TopicPartition
from tiercheck.kafka.transport import Address
from tiercheck.outcomes import Unsupported, broken
from tiercheck.wire import messages
from tiercheck.wire.batches import NO_PRODUCER, Batch, ProducerStamp, split_batches
from tiercheck.wire.codes import ErrorCode, Isolation, MalformedData, OffsetQuery
from tiercheck.wire.messages import Message

DEFAULT_PARTITION_MAX_BYTES = 256 * 1024
DEFAULT_MAX_BYTES = 16 * 1024 * 1024
ORDINARY_FETCH_WAIT_MS = 500  # the default of Kafka's own consumer

CONSUMER = -1  # the replica ID of a client
ALL_REPLICAS = -1
ANY_EPOCH = -1
_TRANSACTION_COORDINATOR = 1
_WAIT_AT_THE_END_MS = 1
MOST_THROTTLED_FETCHES = 20
# A cancelled read_committed fetch is not just repeated: it breaks the segment (KAFKA-15931).
_READ_COMMITTED_WAIT_FACTOR = 3


class OffsetAnswer(NamedTuple):
    """An error code, and the offset that a request gave."""

    error: int
    offset: int
    timestamp_ms: int = -1  # of a write: the time that a topic with LogAppendTime gave it


class ProducerAnswer(NamedTuple):
    """An error code, and the producer ID and epoch that the coordinator gave."""

    error: int
    stamp: ProducerStamp = NO_PRODUCER  # for the producer's first batch


class AbortedTransaction(NamedTuple):
    """An entry in a fetch reply's list of aborted transactions."""

    producer_id: int
    first_offset: int


class FetchReply(NamedTuple):
    """One partition's part of the reply to a Fetch."""

    error: int
    high_watermark: int
    last_stable_offset: int
    log_start: int
    aborted: tuple[AbortedTransaction, ...]
    batches: tuple[Batch, ...]  # the whole ones, with their checksums verified
    size_bytes: int  # counting a trailing part of a batch
    names_partition: bool = True  # a broker may leave out a partition for which it has nothing


class Probe:
    """Sends single requests about a partition's data, and gives the broker's answer as it is."""

    def __init__(
        self, session: Session, timeout_s: float, quirks: frozenset[Quirk] = frozenset()
    ) -> None:
        self.quirks = quirks
        # When each fetch of these partitions began and ended, to tell its reads of the store from
        # the broker's own.
        self.timed_fetches_s: dict[TopicPartition, list[tuple[float, float]]] = {}
        self._session = session
        self._timeout_ms = int(timeout_s * 1000)
        self._known_ends: dict[tuple[TopicPartition, Isolation], int] = {}

    def list_offset(
        self,
        partition: TopicPartition,
        query: OffsetQuery | int,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
    ) -> OffsetAnswer:
        """Sends ListOffsets for a timestamp in milliseconds, or for one of the special queries."""
        api = messages.LIST_OFFSETS
        if query < 0 and self._session.version_of(api) < OffsetQuery(query).min_version:
            raise Unsupported(f"the broker does not answer ListOffsets {int(query)}")
        leader = self._session.leader_of(partition)
        reply = self._session.frequent_request(
            api, leader, list_offsets_fields, partition, query, isolation, self._timeout_ms
        )
        answer = reply.topics[0].partitions[0]
        self._session.note_error(partition, answer.error_code)
        if query == OffsetQuery.LOG_END and not answer.error_code:
            self._known_ends[partition, isolation] = answer.offset
        return OffsetAnswer(answer.error_code, answer.offset, answer.timestamp)

    def log_start_for_old_client(self, partition: TopicPartition) -> OffsetAnswer:
        """Sends ListOffsets -2 in the oldest version that both sides speak."""
        query, session = OffsetQuery.LOG_START, self._session
        fields = list_offsets_fields(partition, query, Isolation.READ_UNCOMMITTED, self._timeout_ms)
        reply = session.oldest_request(
            messages.LIST_OFFSETS, session.leader_of(partition), **fields
        )
        answer = reply.topics[0].partitions[0]
        session.note_error(partition, answer.error_code)
        return OffsetAnswer(answer.error_code, answer.offset)

    def wait_for_log_lock(self, partition: TopicPartition) -> None:
        """Sends DescribeProducers, which Kafka answers only once it can take the log's lock."""
        api = messages.DESCRIBE_PRODUCERS
        if self._session.version_of(api) >= 0:
            topic = api.request.TopicRequest(
                name=partition.topic, partition_indexes=[partition.partition]
            )
            self._session.request(api, self._session.leader_of(partition), topics=[topic])

    def fetch(
        self,
        offsets: Mapping[TopicPartition, int],
        *,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
        partition_max_bytes: int = DEFAULT_PARTITION_MAX_BYTES,
        max_bytes: int = DEFAULT_MAX_BYTES,
        max_wait_ms: int = 0,
    ) -> dict[TopicPartition, FetchReply]:
        """Sends one Fetch, in the order of `offsets`, to the leader of the first partition.

        Without `max_wait_ms` it offers an ordinary wait, but does not linger at the end of the log.
        """
        wait_ms = max_wait_ms or self._fitting_wait_ms(offsets, isolation)
        terms = (isolation, partition_max_bytes, max_bytes, wait_ms)
        leader, began_s = self._session.common_leader(offsets), time.monotonic()
        replies, referrals = self._fetch_from(leader, offsets, terms)
        for partition, node_id in referrals.items():
            if (replica := self._session.address_of(node_id)) and replica != leader:
                served, _ = self._fetch_from(replica, {partition: offsets[partition]}, terms)
                if not served[
                    partition
                ].error:  # a replica may lag, so only a leader's error counts
                    replies[partition] = served[partition]
        first, *others = offsets  # with others, the store may have been read for one of them
        if first in self.timed_fetches_s and not others:
            self.timed_fetches_s[first].append((began_s, time.monotonic()))
        return replies

    def ordinary_wait_ms(self, isolation: Isolation = Isolation.READ_UNCOMMITTED) -> int:
        """How long a fetch that expects data offers to wait for it."""
        factor = _READ_COMMITTED_WAIT_FACTOR if isolation is Isolation.READ_COMMITTED else 1
        return max(ORDINARY_FETCH_WAIT_MS, factor * remote_read_wait_ms(self.quirks))

    def _fetch_from(
        self, node: Address, offsets: Mapping[TopicPartition, int], terms: tuple[int, ...]
    ) -> tuple[dict[TopicPartition, FetchReply], dict[TopicPartition, int]]:
        """The replies, and the node ID of each replica that is named in place of data."""
        session, positions = self._session, tuple(offsets.items())
        for _ in range(MOST_THROTTLED_FETCHES):
            reply = session.frequent_request(messages.FETCH, node, fetch_fields, positions, *terms)
            # Over its quota, a client gets a reply that says nothing but how long to hold back.
            if reply.responses or reply.error_code or reply.throttle_time_ms <= 0:
                break
        unnamed = FetchReply(reply.error_code, -1, -1, -1, (), (), 0, names_partition=False)
        replies = dict.fromkeys(offsets, unnamed)
        referrals = {}
        for answered in reply.responses:
            for data in answered.partitions:
                partition = TopicPartition(session.topic_in(answered), data.partition_index)
                session.note_error(partition, data.error_code)
                replies[partition] = fetch_reply_of(data)
                if data.error_code or partition not in offsets:
                    continue
                self._known_ends[partition, Isolation.READ_UNCOMMITTED] = data.high_watermark
                self._known_ends[partition, Isolation.READ_COMMITTED] = data.last_stable_offset
                if data.preferred_read_replica >= 0 and not data.records:
                    referrals[partition] = data.preferred_read_replica
        return replies, referrals

    def produce(
        self, partition: TopicPartition, batch: Batch, transactional_id: str | None = None
    ) -> OffsetAnswer:
        """Sends the batch as it is, with `acks=all`. The answer has the batch's base offset."""
        session, leader = self._session, self._session.leader_of(partition)
        answer = send_batch(
            session, leader, partition, batch, self._timeout_ms, transactional_id=transactional_id
        )
        session.note_error(partition, answer.error)
        return answer

    def delete_records(self, partition: TopicPartition, before_offset: int) -> OffsetAnswer:
        """Sends DeleteRecords. The answer's offset is the low watermark."""
        topic = messages.DELETE_RECORDS.request.DeleteRecordsTopic
        asked = topic.DeleteRecordsPartition(
            partition_index=partition.partition, offset=before_offset
        )
        reply = self._session.request(
            messages.DELETE_RECORDS,
            self._session.leader_of(partition),
            topics=[topic(name=partition.topic, partitions=[asked])],
            timeout_ms=self._timeout_ms,
        )
        answer = reply.topics[0].partitions[0]
        self._session.note_error(partition, answer.error_code)
        return OffsetAnswer(answer.error_code, answer.low_watermark)

    def init_producer(
        self, transactional_id: str | None = None, transaction_timeout_ms: int = 600_000
    ) -> ProducerAnswer:
        """Sends InitProducerId, to the transaction's coordinator if there is an ID."""
        error, node = self._coordinator(transactional_id)
        if error:
            return ProducerAnswer(error)
        reply = self._session.request(
            messages.INIT_PRODUCER_ID,
            node,
            transactional_id=transactional_id,
            transaction_timeout_ms=transaction_timeout_ms,
        )
        stamp = ProducerStamp(reply.producer_id, reply.producer_epoch, 0)
        return ProducerAnswer(reply.error_code, stamp)

    def add_to_transaction(
        self, transactional_id: str, producer: ProducerStamp, partition: TopicPartition
    ) -> Answer:
        """Sends AddPartitionsToTxn for this partition."""
        error, node = self._coordinator(transactional_id)
        if error:
            return Answer(error)
        api = messages.ADD_PARTITIONS_TO_TXN
        topic = api.request.AddPartitionsToTxnTopic(
            name=partition.topic, partitions=[partition.partition]
        )
        reply = self._session.request(
            api,
            node,
            v3_and_below_transactional_id=transactional_id,
            v3_and_below_producer_id=producer.id,
            v3_and_below_producer_epoch=producer.epoch,
            v3_and_below_topics=[topic],
        )
        (result,) = reply.results_by_topic_v3_and_below[0].results_by_partition
        return Answer(result.partition_error_code)

    def end_transaction(
        self, transactional_id: str, producer: ProducerStamp, *, commit: bool
    ) -> Answer:
        """Sends EndTxn in a version from before KIP-890, which leaves the epoch as it is."""
        return Answer(self._end(self._session.request, transactional_id, producer, commit).error)

    def end_transaction_and_bump(
        self, transactional_id: str, producer: ProducerStamp, *, commit: bool
    ) -> ProducerAnswer:
        """Sends KIP-890's EndTxn, which raises the epoch, if the broker has it, or else an older
        one.
        """
        return self._end(self._session.newest_request, transactional_id, producer, commit)

    def _end(
        self, send: Callable[..., Any], transactional_id: str, producer: ProducerStamp, commit: bool
    ) -> ProducerAnswer:
        error, node = self._coordinator(transactional_id)
        if error:
            return ProducerAnswer(error)
        reply = send(
            messages.END_TXN,
            node,
            transactional_id=transactional_id,
            producer_id=producer.id,
            producer_epoch=producer.epoch,
            committed=commit,
        )
        if reply.producer_id >= 0:
            producer = ProducerStamp(reply.producer_id, reply.producer_epoch, 0)
        return ProducerAnswer(reply.error_code, producer)

    def _coordinator(self, transactional_id: str | None) -> tuple[int, Address]:
        if transactional_id is None:
            return ErrorCode.NONE, self._session.bootstrap
        return self._session.coordinator(transactional_id, _TRANSACTION_COORDINATOR)

    def _fitting_wait_ms(self, offsets: Mapping[TopicPartition, int], isolation: Isolation) -> int:
        """At the end of the log, an ordinary wait would pass in full and bring nothing."""

        def is_at_the_end(partition: TopicPartition, offset: int) -> bool:
            if offset < self._known_ends.get((partition, isolation), 0):
                return False
            end = self.list_offset(partition, OffsetQuery.LOG_END, isolation)
            return not end.error and offset >= end.offset

        if all(is_at_the_end(*position) for position in offsets.items()):
            return _WAIT_AT_THE_END_MS
        return self.ordinary_wait_ms(isolation)


def send_batch(
    session: Session,
    node: Address,
    partition: TopicPartition,
    batch: Batch,
    timeout_ms: int,
    *,
    acks: int = ALL_REPLICAS,
    transactional_id: str | None = None,
) -> OffsetAnswer:
    """Sends one Produce request with this batch to the node."""
    topic = messages.PRODUCE.request.TopicProduceData
    data = topic.PartitionProduceData(index=partition.partition, records=batch.data)
    reply = session.request(
        messages.PRODUCE,
        node,
        transactional_id=transactional_id,
        acks=acks,
        timeout_ms=timeout_ms,
        topic_data=[topic(name=partition.topic, partition_data=[data])],
    )
    answer = reply.responses[0].partition_responses[0]
    return OffsetAnswer(answer.error_code, answer.base_offset, answer.log_append_time_ms)


def list_offsets_fields(
    partition: TopicPartition, query: int, isolation: Isolation, timeout_ms: int
) -> Fields:
    """The fields of a consumer's ListOffsets request for one partition."""
    topic = messages.LIST_OFFSETS.request.ListOffsetsTopic
    asked = topic.ListOffsetsPartition(partition_index=partition.partition, timestamp=query)
    return {
        "replica_id": CONSUMER,
        "isolation_level": isolation,
        "topics": [topic(name=partition.topic, partitions=[asked])],
        "timeout_ms": timeout_ms,
    }


def fetch_fields(
    offsets: tuple[tuple[TopicPartition, int], ...],
    isolation: Isolation = Isolation.READ_UNCOMMITTED,
    partition_max_bytes: int = DEFAULT_PARTITION_MAX_BYTES,
    max_bytes: int = DEFAULT_MAX_BYTES,
    max_wait_ms: int = 0,
    leader_epoch: int = ANY_EPOCH,
) -> Fields:
    """The fields of a consumer's Fetch request for these partitions, each at its offset."""
    topic = messages.FETCH.request.FetchTopic
    topics: list[Message] = []
    for partition, offset in offsets:
        if not topics or topics[-1].topic != partition.topic:
            topics.append(topic(topic=partition.topic, partitions=[]))
        topics[-1].partitions.append(
            topic.FetchPartition(
                partition=partition.partition,
                current_leader_epoch=leader_epoch,
                fetch_offset=offset,
                partition_max_bytes=partition_max_bytes,
            )
        )
    return {
        "max_wait_ms": max_wait_ms,
        "min_bytes": 1,
        "max_bytes": max_bytes,
        "isolation_level": isolation,
        "topics": topics,
        "forgotten_topics_data": [],
    }


def fetch_reply_of(data: Message) -> FetchReply:
    """One partition's part of a Fetch response. A corrupt batch fails the check."""
    raw = bytes(data.records or b"")
    return FetchReply(
        data.error_code,
        data.high_watermark,
        data.last_stable_offset,
        data.log_start_offset,
        tuple(
            AbortedTransaction(entry.producer_id, entry.first_offset)
            for entry in data.aborted_transactions or ()
        ),
        verified_batches(raw),
        len(raw),
    )


def verified_batches(data: bytes) -> tuple[Batch, ...]:
    """Splits the bytes into their whole batches. A corrupt one fails the check."""
    try:
        batches = tuple(split_batches(data))
        for batch in batches:
            if not batch.has_valid_crc():
                raise MalformedData(f"the batch at {batch.header.base_offset} fails its checksum")
    except MalformedData as error:
        raise broken("corrupt-batch", expected="intact batches", observed=str(error)) from error
    return batches
