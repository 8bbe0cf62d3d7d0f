"""Creates, changes, grows, seals and deletes a round's topics, and records that."""

from collections.abc import Mapping, Sequence
from functools import partial
from uuid import uuid4

from tiercheck.history import events
from tiercheck.kafka.admin import Answer, Settings
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.topic_life import BASE_SETTINGS
from tiercheck.scenarios.steps import MIN_IN_SYNC
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.load import LoadedPartition
from tiercheck.stress.plan import TopicPlan
from tiercheck.stress.scheduling import Steps
from tiercheck.tiering.sealing import FILLER_KEY, Sealer
from tiercheck.tiering.topic_settings import for_new_topic, within_limits
from tiercheck.wire import messages
from tiercheck.wire.codes import ConfigResource, ErrorCode, OffsetQuery
from tiercheck.wire.ids import format_id
from tiercheck.wire.records import Record

_CLOCK_SKEW_MS = 30_000  # between us and a cluster that runs elsewhere


class Topics:
    """One client's means of administration."""

    def __init__(self, raw: RawClient) -> None:
        self._raw, self._load = raw, raw.load

    def create(self, topic: TopicPlan, first_leader: int = 0) -> Steps[list[LoadedPartition]]:
        """Creates the topic, and waits until each of its partitions is served."""
        raw, load, dialect = self._raw, self._load, self._load.handle.dialect
        name, nodes = load.topic_name(topic), list(load.addresses)
        fitted = for_new_topic(dialect, {**BASE_SETTINGS, **topic.settings}, load.sealing(topic))
        own = {key: value for key, value in fitted.items() if key in topic.settings}
        settings = {**fitted, **dialect.topic_settings, **own}
        settings |= {"min.insync.replicas": MIN_IN_SYNC} if nodes else {}
        settings |= {"flush.messages": 1} if load.handle.offers(Control.POWER_LOSS) else {}
        on = [nodes[(first_leader + turn) % len(nodes)] for turn in range(len(nodes))]
        create = partial(raw.admin.create_topic, name, settings, partitions=topic.partitions, on=on)
        answer = yield from raw.persist("CreateTopics", create)
        if answer.error not in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS):
            raise Inconclusive(f"the broker refused to create a topic: {answer}")
        return (yield from self._take_up(topic, range(topic.partitions)))

    def grow(self, topic: TopicPlan) -> Steps[None]:
        """Adds a partition, if the broker can."""
        raw, api, name = self._raw, messages.CREATE_PARTITIONS, self._load.topic_name(topic)
        count = sum(each.topic == name for each in list(self._load.partitions)) + 1

        def request() -> Answer:
            if raw.session.version_of(api) < 0:
                return Answer(ErrorCode.UNSUPPORTED_VERSION)
            wanted = api.request.CreatePartitionsTopic(name=name, count=count, assignments=None)
            timeout_ms = int(self._load.deadlines.request_s * 1000)
            controller = raw.session.controller()
            reply = raw.session.request(api, controller, topics=[wanted], timeout_ms=timeout_ms)
            return Answer(reply.results[0].error_code)

        if (yield from raw.persist("CreatePartitions", request)).accepted:
            yield from self._take_up(topic, [count - 1])
            self._load.totals["growths"] += 1

    def alter(self, topic: TopicPlan, settings: dict[str, str]) -> Steps[None]:
        """Changes settings to values that are valid."""
        load, start_ms = self._load, self._load.clock.now_ms()
        name = load.topic_name(topic)
        fitted = within_limits(load.handle.dialect, settings, is_tiered=topic.is_tiered)
        request = partial(self._raw.admin.alter, ConfigResource.TOPIC, name, fitted)
        with load.requesting(each for each in list(load.partitions) if each.topic == name):
            answer = yield from self._raw.persist("IncrementalAlterConfigs", request)
        changed = {"settings": self._as_judged(settings), "error": answer.error}
        load.spool.add(events.Altered, start_ms, topic=name, **changed)
        load.totals["changes"] += answer.accepted

    def trim(self, partition: LoadedPartition, offset: int) -> Steps[None]:
        """Sends DeleteRecords for an offset that the log has reached."""
        raw, load, start_ms = self._raw, self._load, self._load.clock.now_ms()
        request = partial(raw.probe.delete_records, partition.name, offset)
        with load.requesting([partition.name]):
            answer = yield from raw.persist("DeleteRecords", request)
        answered = {"offset": offset, "error": answer.error, "low_watermark": answer.offset}
        load.spool.add(events.Trimmed, start_ms, **partition.name._asdict(), **answered)
        load.totals["trims"] += not answer.error

    def delete(self, topic: TopicPlan, *, uploads_settled: bool) -> Steps[None]:
        """Deletes the topic, and waits until no node lists it."""
        raw, load, name = self._raw, self._load, self._load.topic_name(topic)
        for each in [each for each in list(load.partitions) if each.topic == name]:
            del load.partitions[each]
        load.deleted_ids.append((name, load.topic_ids.pop(name)))
        now_ms = load.clock.now_ms()
        load.spool.add(events.Deleted, now_ms, topic=name, uploads_settled=uploads_settled)

        def request() -> Answer:
            (answer,) = raw.admin.begin_deletion(name)
            return Answer(0) if answer.error == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION else answer

        def is_unlisted() -> bool:
            nodes = load.addresses.values() or raw.session.informed_nodes()
            return not any(raw.session.metadata(name, node).leaders for node in nodes)

        if not (answer := (yield from raw.persist("DeleteTopics", request))).accepted:
            raise Inconclusive(f"the broker refused to delete a topic: {answer}")
        yield from raw.until("a deleted topic leaves Metadata", is_unlisted)

    def seal(self, partition: LoadedPartition) -> Steps[Record]:
        """Writes a filler that begins a new segment, and gives it."""
        load, key = self._load, FILLER_KEY.encode()
        timer = _RollTimer(self._raw, partition.name.topic)
        sealer = Sealer(partition.name, load.handle.dialect, load.sealing(partition.topic), timer)
        for size_bytes in sealer.padding_value_bytes():
            yield from self.write_random(partition, b"padding", size_bytes)
        sealer.before_write(is_filler=True)
        filler = yield from self.write_random(partition, key, sealer.filler_value_bytes(key))
        sealer.after_write([filler])
        return filler

    def write_random(
        self, partition: LoadedPartition, key: bytes, size_bytes: int
    ) -> Steps[Record]:
        """Writes one record that no broker can compress, and gives it with its whole value."""
        drawn: list[Record] = []

        def draw() -> list[Record]:
            value = self._raw.random.randbytes(size_bytes)
            drawn[:] = [Record(0, self._load.clock.now_ms(), key, value)]
            return drawn

        (written,) = yield from self._raw.write(partition, draw)
        return drawn[0]._replace(offset=written.offset)

    def _take_up(self, topic: TopicPlan, indexes: Sequence[int]) -> Steps[list[LoadedPartition]]:
        raw, load, name = self._raw, self._load, self._load.topic_name(topic)
        added = [LoadedPartition(TopicPartition(name, index), topic) for index in indexes]
        for each in added:
            ask = partial(raw.ask, each, OffsetQuery.LOG_END)
            yield from raw.until("a new partition is served", ask, lambda _: True)
        metadata = yield from raw.until(
            "Metadata lists a new partition",
            partial(raw.session.metadata, name),
            lambda found: indexes[-1] in found.leaders,
        )
        topic_id = metadata.topic_id or ""
        if not topic_id or ((name, topic_id) in load.deleted_ids and not load.follows_kafka):
            topic_id = format_id(uuid4())
        topic_id = load.topic_ids.setdefault(name, topic_id)
        for each in added:
            load.spool.add(
                events.Created,
                load.clock.now_ms(),
                **each.name._asdict(),
                topic_id=topic_id,
                settings=self._as_judged(topic.settings),
                segment_bytes=load.sealing(topic).segment_bytes,
                may_compact_tiered=load.handle.offers(Capability.TIERED_COMPACTION),
                nodes=load.node_count,
                leader=metadata.leaders[each.name.partition],
                follows_kafka=load.follows_kafka,
                is_concurrent=True,
            )
            load.partitions[each.name] = each
        return added

    def _as_judged(self, settings: Mapping[str, str]) -> dict[str, str]:
        """A broker whose clock is ahead of ours expires records sooner."""
        judged = dict(settings)
        if self._load.handle.is_foreign and "retention.ms" in judged:
            judged["retention.ms"] = str(max(0, int(judged["retention.ms"]) - _CLOCK_SKEW_MS))
        return judged


class _RollTimer:
    """Lets a broker that rolls only by time seal a segment."""

    def __init__(self, raw: RawClient, topic: str) -> None:
        self._raw, self._topic = raw, topic

    def set_segment_ms(self, segment_ms: int | None) -> None:
        dialect = self._raw.load.handle.dialect
        settings: Settings = {"segment.ms": segment_ms or BASE_SETTINGS["segment.ms"]}
        fitted = settings if segment_ms else within_limits(dialect, settings, is_tiered=False)
        self._raw.attempt(partial(self._raw.admin.alter, ConfigResource.TOPIC, self._topic, fitted))

    def pause(self, seconds: float) -> None:
        self._raw.load.clock.pause(seconds)
