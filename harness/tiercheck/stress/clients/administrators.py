"""The clients that trim, reconfigure, grow, delete and recreate topics during the load."""

from contextlib import closing, suppress
from functools import partial
from random import Random

from tiercheck.checks.cluster import HOUR_MS
from tiercheck.history.events import Leftovers
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.outcomes import Unsupported
from tiercheck.stress.clients.contents import draw_records
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.load import Load, LoadedPartition
from tiercheck.stress.plan import ClientPlan, Duty, TopicPlan
from tiercheck.stress.scheduling import Steps
from tiercheck.wire.codes import Isolation

_MOST_GROWTHS = 4
_WRITES_PER_LIFE = 4
_READ_BYTES = 64 * 1024


def administer(load: Load, client: ClientPlan) -> Steps[None]:
    """Trims a partition in every beat, and changes or grows a topic in every few."""
    with closing(RawClient(load, client)) as raw:
        topics, random, turn = Topics(raw), raw.random, 0
        while not load.is_ending:
            turn += 1
            trimmed = load.shared(Duty.TRIMS) * load.handle.offers(Capability.DELETE_RECORDS)
            if ready := [each for each in trimmed if _trimmable_end(each) > each.log_start]:
                partition = random.choice(ready)
                start, end = partition.log_start, _trimmable_end(partition)
                yield from topics.trim(partition, random.randint(start, (start + end + 1) // 2))
            if turn % 3 == 0 and (changed := load.shared(Duty.CHANGES)):
                topic = random.choice(changed).topic
                with suppress(Unsupported):  # the broker lacks that setting
                    yield from topics.alter(topic, _change(load, topic, random))
            may_grow = turn % 8 == 4 and load.totals["growths"] < _MOST_GROWTHS
            if may_grow and (grown := load.shared(Duty.GROWTH)):
                yield from load.in_turn(topics.grow(random.choice(grown).topic))
            yield from load.rest(1)


def recreate(load: Load, client: ClientPlan) -> Steps[None]:
    """Fills a topic, reads it, deletes it and creates it again. It does so at least twice."""
    topic = next((each for each in load.plan.topics if Duty.RECREATION in each.duties), None)
    with closing(RawClient(load, client)) as raw:
        lives = 0
        while topic is not None and (lives < 2 or not load.is_ending):
            lives += 1
            partitions: list[LoadedPartition] = []
            yield from load.in_turn(_create(raw, topic, lives, partitions))
            is_settled = True
            for partition in partitions:
                is_settled &= yield from _fill_and_read(raw, partition)
            yield from load.in_turn(_delete(raw, topic, is_settled))
            yield from load.rest(3 * load.plan.rest_factor)


def objects_of(load: Load, topic: str, topic_id: str) -> int | None:
    """How many the topic has in the store, or None if their keys do not show that."""
    layout = load.testbed.layout
    has_keys = layout is not None and (load.context is None or load.handle.offers(Control.LAYOUT))
    return len(layout.keys(topic, topic_id)) if layout and has_keys else None


def _trimmable_end(partition: LoadedPartition) -> int:
    """It passes no open transaction and no upload, as a kill then stops Kafka's uploads."""
    is_known = partition.topic.is_tiered and partition.local_start > 0
    return min(partition.local_start, partition.stable_end) if is_known else partition.stable_end


def _change(load: Load, topic: TopicPlan, random: Random) -> dict[str, str]:
    if topic.is_compacted:
        return {"delete.retention.ms": str(random.randint(1, 3) * HOUR_MS)}
    if topic.is_tiered:
        kept_bytes = random.randrange(3) * load.sealing(topic).segment_bytes
        return {"local.retention.bytes": str(kept_bytes + 1)}
    shortest_ms = int(topic.settings.get("retention.ms", HOUR_MS))
    return {"retention.ms": str(random.randint(shortest_ms, shortest_ms * 3 // 2))}


def _create(
    raw: RawClient, topic: TopicPlan, turn: int, partitions: list[LoadedPartition]
) -> Steps[None]:
    with raw.load.disturbing("creation", raw.load.topic_name(topic), is_fault=False):
        partitions += yield from Topics(raw).create(topic, turn)


def _fill_and_read(raw: RawClient, partition: LoadedPartition) -> Steps[bool]:
    """Gives whether no upload is due any more."""
    load = raw.load
    for _ in range(_WRITES_PER_LIFE):
        yield load.beat_s / 10
        yield from raw.write(partition, partial(draw_records, load, partition, raw.random))
    is_settled = not partition.topic.is_tiered
    if not is_settled and load.follows_kafka:
        filler = yield from Topics(raw).seal(partition)
        deadline_s = load.clock.monotonic_s() + load.deadlines.background_s
        while not is_settled and load.clock.monotonic_s() < deadline_s:
            yield load.beat_s / 4
            is_settled = (
                raw.bounds(partition) is not None and partition.local_start >= filler.offset
            )
    elif not is_settled and load.handle.offers(Control.LAYOUT):
        # Nothing shows which uploads are due, but the deletion should have objects to remove.
        yield from Topics(raw).seal(partition)
        topic, deadline_s = partition.name.topic, load.clock.monotonic_s() + load.deadlines.prompt_s
        while load.clock.monotonic_s() < deadline_s:
            if objects_of(load, topic, load.topic_ids[topic]):
                break
            yield load.beat_s / 2
    raw.fetch(partition, 0, Isolation.READ_UNCOMMITTED, _READ_BYTES)
    yield load.beat_s / 10
    return is_settled


def _delete(raw: RawClient, topic: TopicPlan, is_settled: bool) -> Steps[None]:
    load = raw.load
    name = load.topic_name(topic)
    topic_id, start_ms = load.topic_ids[name], load.clock.now_ms()
    had_objects = bool(objects_of(load, name, topic_id))
    with load.disturbing("deletion", name, is_fault=False):
        yield from Topics(raw).delete(topic, uploads_settled=is_settled)
        deadline_s = load.clock.monotonic_s() + load.deadlines.prompt_s
        while (left := objects_of(load, name, topic_id)) and load.clock.monotonic_s() < deadline_s:
            yield load.beat_s / 4
    load.totals["deletions"] += 1
    if left == 0:  # what stays is counted once the load has ended
        gone = {"topic_id": topic_id, "objects": 0, "had_objects": had_objects}
        load.spool.add(Leftovers, start_ms, topic=name, **gone)
    yield load.beat_s / 10
