"""Follows and moves the leaders of a round's partitions, on a cluster of several nodes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from math import inf

from tiercheck.history.events import Placed
from tiercheck.kafka.replica_probe import NO_LEADER, Election, View
from tiercheck.kafka.session import TopicPartition
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.load import Load, LoadedPartition, Window
from tiercheck.stress.scheduling import Steps
from tiercheck.wire import messages


def margin_ms(load: Load) -> float:
    """How long a node may act on what its own Metadata no longer says, or does not say yet."""
    return load.deadlines.prompt_s * 1000 / 3


def watch_leaders(load: Load) -> Steps[None]:
    """Records each change of leader, also one that no fault caused, with a window around it."""
    known: dict[TopicPartition, tuple[int, int]] = {}  # the leader and its epoch
    window: Window | None = None
    with closing(RawClient(load, "leaders")) as raw:
        agreed_at = load.spool.stamp()
        while True:
            asked_at, ours = load.spool.stamp(), list(load.partitions.values())
            views = raw.attempt(partial(_views, raw)) or []
            is_agreed, has_changed = bool(views), False
            for each in ours if views else ():
                placements = [view.placements.get(each.name) for view in views]
                opinions = {(p.leader, p.epoch) for p in placements if p is not None}
                if not opinions:
                    continue  # its topic was deleted just now
                if len(opinions) > 1 or (now := opinions.pop())[0] == NO_LEADER:
                    is_agreed = False
                    continue
                replicas = next(list(p.replicas) for p in placements if p is not None)
                if known.get(each.name) != now or each.replicas != set(replicas):
                    has_changed |= (is_new_term := known.get(each.name, now) != now)
                    # The same node may lead again, after another did between two looks.
                    for leader in (NO_LEADER, now[0]) if is_new_term else now[:1]:
                        placed = {"leader": leader, "replicas": replicas, **each.name._asdict()}
                        load.spool.add(Placed, agreed_at.at_ms, agreed_at, **placed)
                    known[each.name], each.replicas = now, frozenset(replicas)
            load.leader_changes += has_changed
            if window is None and (has_changed or not is_agreed):
                load.windows.append(window := Window(agreed_at.at_ms - margin_ms(load)))
            if is_agreed:
                agreed_at = asked_at
                if window is not None:
                    window.end_ms, window = load.clock.now_ms() + margin_ms(load), None
            known = {name: now for name, now in known.items() if name in load.partitions}
            yield min(load.reader_beat_s / 2, load.beat_s)


def await_whole(raw: RawClient) -> Steps[None]:
    """Waits until every node is registered, and every replica of every topic is in sync.

    After a long load there is much to copy, so each replica that catches up renews the patience.
    """

    def lagging() -> list[str]:
        views = _views(raw)
        unlisted = {n for view in views for n in raw.load.addresses if n not in view.live_nodes}
        behind = {
            f"{name.topic}-{name.partition}"
            for view in views
            for name, each in view.placements.items()
            if each.leader == NO_LEADER or each.in_sync != set(each.replicas)
        }
        return [f"node {node}" for node in unlisted] + sorted(behind)

    fewest = inf
    while fewest:
        has_shrunk = partial(lambda most, found: len(found) < most, fewest)
        fewest = len((yield from raw.until("every replica is in sync", lagging, has_shrunk)))


def place(
    raw: RawClient, partitions: Sequence[LoadedPartition], nodes: frozenset[int]
) -> Steps[None]:
    """Gives the partitions these replicas, and waits until the history has that."""

    def misplaced() -> list[TopicPartition]:
        if due := [each.name for each in partitions if each.replicas != nodes]:
            _reassign(raw, dict.fromkeys(due, sorted(nodes)))
        return due

    yield from raw.until(f"the replicas are on {sorted(nodes)}", misplaced, lambda due: not due)


def elect(raw: RawClient, names: Iterable[TopicPartition], node_id: int) -> Steps[None]:
    """Makes the node the leader of these partitions by clean elections."""
    session, wanted = raw.session, sorted(names)
    timeout_ms = int(raw.load.deadlines.request_s * 1000)

    def hold_elections(due: list[TopicPartition]) -> None:
        api = messages.ELECT_LEADERS
        asked = [
            api.request.TopicPartitions(topic=topic, partitions=[name.partition for name in own])
            for topic, own in groupby(due, key=lambda name: name.topic)
        ]
        terms = {"election_type": Election.PREFERRED, "timeout_ms": timeout_ms}
        session.request(api, session.controller(), topic_partitions=asked, **terms)

    def led_by_others() -> int:
        now = raw.replicas.view(raw.load.addresses[node_id]).placements
        due = [name for name in wanted if name not in now or now[name].leader != node_id]
        if unordered := [n for n in due if n in now and now[n].replicas[0] != node_id]:
            _reassign(raw, {n: sorted(now[n].replicas, key=node_id.__ne__) for n in unordered})
        if due:
            hold_elections(due)
        return len(due)

    yield from raw.until(f"node {node_id} is elected", led_by_others, lambda count: not count)


def _reassign(raw: RawClient, replicas: Mapping[TopicPartition, list[int]]) -> None:
    api, timeout_ms = messages.ALTER_PARTITION_REASSIGNMENTS, raw.load.deadlines.request_s * 1000
    shape = api.request.ReassignableTopic
    topics = [
        shape(
            name=topic,
            partitions=[
                shape.ReassignablePartition(partition_index=name.partition, replicas=replicas[name])
                for name in own
            ],
        )
        for topic, own in groupby(sorted(replicas), key=lambda name: name.topic)
    ]
    raw.session.request(api, raw.session.controller(), timeout_ms=int(timeout_ms), topics=topics)


def _views(raw: RawClient) -> list[View]:
    load = raw.load
    if load.addresses:
        present = [at for node, at in load.addresses.items() if node not in load.away]
        return [raw.replicas.view(node) for node in present]
    # A foreign cluster may have many topics, so it is asked only about ours.
    topics = list(load.topic_ids)
    return [
        View(
            frozenset(),
            {
                name: placement
                for topic in topics
                for name, placement in raw.replicas.view(node, topic).placements.items()
            },
        )
        for node in raw.session.informed_nodes()[:3]
    ]
