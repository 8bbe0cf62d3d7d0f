"""Who reads what, and the readers that send raw requests.

Those see the errors, batches and offsets that a library hides. In virtual time, where no library
can run, they also stand in for its consumers.
"""

from contextlib import closing
from functools import partial
from random import Random

from tiercheck.history.events import Committed, RequestOutcome, Resumed
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.load import Load, LoadedPartition
from tiercheck.stress.plan import ClientKind, ClientPlan, Duty
from tiercheck.stress.scheduling import Steps
from tiercheck.wire import messages
from tiercheck.wire.codes import Isolation

_MAX_BYTES = (1, 700, 4096, 16_384)
_TAIL_BYTES = 64 * 1024
_REPLAYED_OFFSETS_PER_BEAT = 3000
_BOUNDS_PER_BEAT = 16
_LOOKUPS_PER_FETCH = 0.3
_GROUP_COORDINATOR = 0


def isolation_of(load: Load, client: ClientPlan) -> Isolation:
    """Every second client reads only what is committed, if the broker has transactions."""
    return Isolation(client.index % 2 and load.handle.offers(Capability.TRANSACTIONS))


def tailed_by(load: Load, client: ClientPlan) -> list[LoadedPartition]:
    """The first tailing reader follows every partition, and the others those with transactions."""
    return load.shared(Duty.TRANSACTIONS if client.index else None)


def group_of(load: Load, client: ClientPlan) -> tuple[str, list[LoadedPartition]]:
    """One group reads the tiered topics, and one the others."""
    is_tiered = bool(client.index // 2 % 2)
    partitions = [each for each in load.shared() if each.topic.is_tiered == is_tiered]
    return f"{load.name}-group-{int(is_tiered)}", partitions


def old_place(load: Load, random: Random) -> tuple[LoadedPartition, int]:
    """An offset that is most often remote, and often at the edge of a tier."""
    remote = [each for each in load.shared() if each.local_start > each.log_start]
    if awaited := [each for each in remote if each.name.topic == load.unread_topic]:
        partition = random.choice(awaited)
        return partition, random.randrange(partition.log_start, partition.local_start + 1)
    partition = random.choice(remote if remote and random.random() < 0.7 else load.shared())
    start, local_start = partition.log_start, max(partition.log_start, partition.local_start)
    end = max(local_start, partition.stable_end)
    edges = (start, start - 1, local_start, local_start - 1)
    within = (random.randint(start, local_start), random.randint(start, end))
    return partition, max(0, random.choice((*edges, *within, *within, *within)))


def replay(load: Load, client: ClientPlan) -> Steps[None]:
    """Reads on for a few fetches from an old offset, and looks up the time of what it has read."""
    with closing(RawClient(load, client)) as raw:
        random = raw.random
        while not load.is_ending:
            partition, offset = old_place(load, random)
            is_committed = random.random() < 0.5 and load.handle.offers(Capability.TRANSACTIONS)
            for _ in range(random.randint(1, 3)):
                terms = (Isolation(is_committed), random.choice(_MAX_BYTES))
                fetched = raw.fetch(partition, offset, *terms)
                passed = fetched.next_offset - offset if fetched else 0
                if fetched and fetched.records and _is_looked_up(raw, partition, client):
                    near_ms = random.choice(fetched.records).timestamp_ms + random.randint(-1, 1)
                    raw.look_up(partition, near_ms)
                yield load.reader_beat_s * (0.05 + passed / _REPLAYED_OFFSETS_PER_BEAT)
                if not passed:
                    break
                offset += passed


def watch_offsets(load: Load, client: ClientPlan) -> Steps[None]:
    """Asks for the offsets of one partition after another."""
    with closing(RawClient(load, client)) as raw:
        while not load.is_ending:
            partitions = load.shared()
            for partition in raw.random.sample(partitions, len(partitions)):
                if load.is_ending:
                    return
                raw.bounds(partition)
                yield load.reader_beat_s / _BOUNDS_PER_BEAT


def tail(load: Load, client: ClientPlan) -> Steps[None]:
    """Follows the end of its partitions, one after another."""
    positions: dict[tuple[str, int], int] = {}
    with closing(RawClient(load, client)) as raw:
        while not load.is_ending:
            for partition in tailed_by(load, client):
                if (at := positions.get(partition.name, 0)) < partition.acknowledged_end:
                    positions[partition.name] = at = _read_on(raw, client, partition, at)
                    partition.tailed_to = partition.tailed_to if client.index else at
                    yield 0
            yield load.beat_s * 2


def be_a_member(load: Load, client: ClientPlan) -> Steps[None]:
    """Takes over a partition at its group's offset, reads on and commits."""
    with closing(RawClient(load, client)) as raw:
        while not load.is_ending and (partitions := group_of(load, client)[1]):
            group, partition = group_of(load, client)[0], raw.random.choice(partitions)
            where = {"group": group, **partition.name._asdict()}
            start_ms = load.clock.now_ms()
            if (told := raw.attempt(partial(_group_offset, raw, group, partition))) is not None:
                load.spool.add(Resumed, start_ms, offset=told, **where)
                offset = _read_on(raw, client, partition, max(told, 0))
                yield 0
                start_ms = load.clock.now_ms()
                is_taken = raw.attempt(partial(_commit, raw, group, partition, offset))
                outcome = RequestOutcome.OK if is_taken else RequestOutcome.UNKNOWN
                load.spool.add(Committed, start_ms, offset=offset, outcome=outcome, **where)
            yield load.beat_s / 2


def _is_looked_up(raw: RawClient, partition: LoadedPartition, client: ClientPlan) -> bool:
    """On a compacted log, judging a lookup would take a search through all that was cleaned."""
    is_asker = client.kind is ClientKind.RAW_READER and not partition.topic.is_compacted
    return is_asker and raw.random.random() < _LOOKUPS_PER_FETCH * raw.load.plan.rest_factor


def _read_on(raw: RawClient, client: ClientPlan, partition: LoadedPartition, offset: int) -> int:
    fetched = raw.fetch(partition, offset, isolation_of(raw.load, client), _TAIL_BYTES)
    return max(fetched.next_offset, fetched.log_start or 0) if fetched else offset


def _group_offset(raw: RawClient, group: str, partition: LoadedPartition) -> int | None:
    api, (topic, index) = messages.OFFSET_FETCH, partition.name
    error, node = raw.session.coordinator(group, _GROUP_COORDINATOR)
    if error:
        return None
    asked = api.request.OffsetFetchRequestTopic(name=topic, partition_indexes=[index])
    reply = raw.session.request(api, node, group_id=group, topics=[asked])
    if reply.error_code or (answer := reply.topics[0].partitions[0]).error_code:
        return None
    return int(answer.committed_offset)


def _commit(raw: RawClient, group: str, partition: LoadedPartition, offset: int) -> bool:
    api, (topic, index) = messages.OFFSET_COMMIT, partition.name
    error, node = raw.session.coordinator(group, _GROUP_COORDINATOR)
    if error:
        return False
    shape = api.request.OffsetCommitRequestTopic
    asked = shape.OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
    reply = raw.session.request(
        api,
        node,
        group_id=group,
        generation_id_or_member_epoch=-1,
        topics=[shape(name=topic, partitions=[asked])],
    )
    return not reply.topics[0].partitions[0].error_code
