"""confluent-kafka consumers that tail, that seek in old data, and that share a group."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, cast

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

from tiercheck.checks.consumer import reading_settings
from tiercheck.history.events import Committed, Fetched, RequestOutcome, Resumed
from tiercheck.history.groups import NO_OFFSET
from tiercheck.kafka.librdkafka import client_settings
from tiercheck.kafka.permissions import raise_if_client_is_forbidden
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.readers import group_of, isolation_of, old_place, tailed_by
from tiercheck.stress.clients.senders import route_of
from tiercheck.stress.judging.exercised import StressWitness
from tiercheck.stress.load import Load
from tiercheck.stress.plan import ClientPlan
from tiercheck.stress.scheduling import Steps
from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode, OffsetQuery

_MOST_MESSAGES = 20_000
_POLL_BEATS = 0.25
_BACKOFF_MS = 100
_REASSIGN_BEATS = 10
_MEMBERSHIP_BEATS = (5, 15)
_SEEK_RECORDS = 1000


class _Consumer:
    """Records what librdkafka delivers, which it may have fetched at any time since `assign`."""

    def __init__(self, load: Load, client: ClientPlan, settings: Mapping[str, Any]) -> None:
        route = route_of(load, client.index)
        self.load = load
        self.positions: dict[TopicPartition, int] = {}
        self._raw = RawClient(load, client)
        self._isolation = isolation_of(load, client)
        self._assigned_ms = 0
        self._refused: set[TopicPartition] = set()
        self.client = confluent_kafka.Consumer(
            client_settings(route)
            | reading_settings(route)
            | {
                "group.id": f"{load.name}-{client}",
                "isolation.level": self._isolation.name.lower(),
                "auto.offset.reset": "error",  # by default it would skip an unreadable range
                "max.partition.fetch.bytes": 128 * 1024,
                # It fetches only once its records have been taken, which bounds its memory.
                "queued.min.messages": 1,
                "fetch.queue.backoff.ms": int(_BACKOFF_MS * load.plan.rest_factor),
                "fetch.error.backoff.ms": int(_BACKOFF_MS * load.plan.rest_factor),
            }
            | dict(settings)
        )

    def close(self) -> None:
        self._raw.close()
        with suppress(KafkaException):
            self.client.close()

    def assign(self, positions: Mapping[TopicPartition, int]) -> None:
        self._assigned_ms, self.positions = self.load.clock.now_ms(), dict(positions)
        self._refused.clear()
        self.client.assign([confluent_kafka.TopicPartition(*n, at) for n, at in positions.items()])

    def poll(self) -> int:
        """Takes what has arrived, and gives the number of records."""
        offsets: defaultdict[Any, list[int]] = defaultdict(list)
        contents: defaultdict[Any, list[tuple[object, ...]]] = defaultdict(list)
        # A rebalance within `consume` changes these, and what it returns may be from before that.
        assigned_ms, before = self._assigned_ms, self.positions
        for message in self.client.consume(_MOST_MESSAGES, 0):
            name = (message.topic(), message.partition())
            if (error := message.error()) is not None:
                self._note_error(TopicPartition._make(name), message.offset(), error)
                continue
            offsets[name].append(cast(int, message.offset()))
            headers = tuple(message.headers() or ())
            contents[name].append((message.timestamp()[1], message.key(), message.value(), headers))
        for name, given in offsets.items() if before is self.positions else ():
            where = {"topic": name[0], "partition": name[1], "offset": self.positions[name]}
            how = {"isolation": self._isolation, "is_buffered": True}
            self.load.spool.add_read(assigned_ms, given, contents[name], **where, **how)
            self.positions[TopicPartition._make(name)] = given[-1] + 1
        if before is not self.positions and offsets:
            self.assign(self.positions)  # so that what was dropped is delivered again
        self._resume_refused()
        self.load.meter(read=(count := sum(map(len, offsets.values()))))
        return count

    def _note_error(self, name: TopicPartition, offset: int | None, error: KafkaError) -> None:
        raise_if_client_is_forbidden(error, "Read")
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise Inconclusive(f"a consumer has ended with {error.str()}")
        if name not in self.positions:
            return
        load, asked = self.load, {**name._asdict(), "isolation": self._isolation}
        if error.code() in (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION):
            damage = {"offset": self.positions[name], "damage": error.str(), "is_buffered": True}
            load.spool.add(Fetched, self._assigned_ms, **asked, **damage)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._refused.add(name)
            start = self._raw.ask(load.partitions[name], OffsetQuery.LOG_START)
            if "Offset out of range" in error.str() and offset is not None and start is not None:
                code = ErrorCode.OFFSET_OUT_OF_RANGE
                refusal = {"offset": offset, "error": code, "log_start": start}
                load.spool.add(Fetched, self._assigned_ms, **asked, **refusal, is_buffered=True)

    def _resume_refused(self) -> None:
        """librdkafka has stopped fetching these, so they go on from their log start."""
        if not self._refused:
            return
        positions = dict(self.positions)
        for name in self._refused:
            partition = self.load.partitions[name]
            partition.log_start = self._raw.ask(partition, OffsetQuery.LOG_START) or 0
        for name, position in positions.items():
            positions[name] = max(position, self.load.partitions[name].log_start)
        self.assign(positions)


def tail(load: Load, client: ClientPlan) -> Steps[None]:
    """Follows the end of its partitions, and takes up those that are added."""
    if tailed_by(load, client):
        load.idle_clients.add(str(client))
    with closing(_Consumer(load, client, {})) as consumer:
        while not load.is_ending:
            known = consumer.positions
            consumer.assign({p.name: known.get(p.name, 0) for p in tailed_by(load, client)})
            until_s = load.clock.monotonic_s() + _REASSIGN_BEATS * load.reader_beat_s
            while not load.is_ending and load.clock.monotonic_s() < until_s:
                if count := consumer.poll():
                    load.idle_clients.discard(str(client))
                for name, position in consumer.positions.items() if not client.index else ():
                    load.partitions[name].tailed_to = position
                yield 0 if count == _MOST_MESSAGES else _POLL_BEATS * load.reader_beat_s


def seek(load: Load, client: ClientPlan) -> Steps[None]:
    """Replays a few partitions from old offsets, beside the end of another, and seeks again."""
    random = load.random(client)
    with closing(_Consumer(load, client, {"max.partition.fetch.bytes": 16 * 1024})) as consumer:
        while not load.is_ending:
            live = random.choice(load.shared())
            places = (old_place(load, random) for _ in range(3))
            consumer.assign({live.name: live.stable_end} | {p.name: at for p, at in places})
            count = 0
            for _ in range(8):
                yield _POLL_BEATS * load.beat_s
                if (count := count + consumer.poll()) > _SEEK_RECORDS or load.is_ending:
                    break
            consumer.assign({})
            yield from load.rest((1 + count / _SEEK_RECORDS) * load.plan.rest_factor)


def be_a_member(load: Load, client: ClientPlan) -> Steps[None]:
    """Reads and commits in a group, and now and then leaves it and joins again."""
    random, (group, partitions) = load.random(client), group_of(load, client)
    topics = sorted({partition.name.topic for partition in partitions})
    with closing(RawClient(load, client)) as raw:
        version = yield from raw.until(
            "the broker names its versions",
            lambda: raw.session.version_of(messages.JOIN_GROUP),
            lambda _: True,
        )
    if version < 0:
        load.out_of_reach[StressWitness.GROUP_RESUMED] = "the broker has no consumer groups"
    while topics and version >= 0 and not load.is_ending:
        with closing(member := _Member(load, client, group)):
            member.client.subscribe(topics, on_assign=member.resume, on_revoke=member.give_up)
            beats = random.uniform(*_MEMBERSHIP_BEATS)
            while beats > 0 and not load.is_ending:
                if member.poll():
                    member.commit()
                beats -= 2 * _POLL_BEATS * bool(member.positions or member.has_resumed)
                yield 2 * _POLL_BEATS * load.beat_s
        yield from load.rest(random.uniform(0, 2))


class _Member(_Consumer):
    def __init__(self, load: Load, client: ClientPlan, group: str) -> None:
        timers = {
            "session.timeout.ms": 6000,
            "heartbeat.interval.ms": 500,
            "coordinator.query.interval.ms": 500,
        }
        super().__init__(load, client, {"group.id": group, **timers})
        self.has_resumed = False
        self._group = group
        self._committed: dict[TopicPartition, int] = {}

    def resume(self, _: object, given: list[confluent_kafka.TopicPartition]) -> None:
        load, start_ms, told = self.load, self.load.clock.now_ms(), {}
        with suppress(KafkaException):
            answers = self.client.committed(given, load.deadlines.prompt_s) if given else []
            told = {(a.topic, a.partition): a.offset for a in answers if a.error is None}
        positions = {}
        for name in (TopicPartition(each.topic, each.partition) for each in given):
            if (partition := load.partitions.get(name)) is None:
                continue  # it was added just now, and is taken up by the next member
            if name in told:
                resumed = {"group": self._group, "offset": max(told[name], NO_OFFSET)}
                load.spool.add(Resumed, start_ms, **name._asdict(), **resumed)
            positions[name] = max(told.get(name, partition.stable_end), partition.log_start)
        self._committed, self.has_resumed = dict(positions), True
        self.assign(positions)

    def give_up(self, *_: object) -> None:
        self.positions = {}
        self.client.unassign()

    def commit(self) -> None:
        moved = {n: at for n, at in self.positions.items() if at != self._committed.get(n)}
        start_ms, accepted = self.load.clock.now_ms(), set()
        wanted = [confluent_kafka.TopicPartition(*name, at) for name, at in moved.items()]
        with suppress(KafkaException):
            answers = self.client.commit(offsets=wanted, asynchronous=False) if wanted else []
            accepted = {(each.topic, each.partition) for each in answers if each.error is None}
        for name, offset in moved.items():
            outcome = RequestOutcome.OK if name in accepted else RequestOutcome.UNKNOWN
            committed = {"group": self._group, "offset": offset, "outcome": outcome}
            self.load.spool.add(Committed, start_ms, **name._asdict(), **committed)
        self._committed |= moved
