"""CMP-20: the broker's own compacted topics hold all of its state once they have been cleaned."""

import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import count
from operator import eq

from tiercheck.api import (
    PLAIN,
    Capability,
    Cluster,
    Control,
    Isolation,
    NotApplicable,
    ProducerStamp,
    Record,
    attributed_to,
    disruptive,
    expect,
    full_profile,
    needs,
    nothing,
    requirement,
)
from tiercheck_suites.designs import let_cleanup_run

_OFFSETS_TOPIC = "__consumer_offsets"
_TRANSACTIONS_TOPIC = "__transaction_state"
# The internal topics inherit these, so each of their writes seals the last and starts a pass.
_EAGER_CLEANING = {"log.roll.ms": 50, "log.cleaner.min.cleanable.ratio": 0}
_LARGEST_OFFSET = 2**63 - 1


class _InternalTopic:
    """The first partition of one, and names of groups or transactions that Kafka keeps there."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster = cluster
        self._readers = cluster.readers(name)
        if not self._readers:
            raise NotApplicable(f"the broker has no topic {name}")

    def new_name(self) -> str:
        names = (self._cluster.new_name() for _ in count())
        return next(name for name in names if _java_hash(name) % len(self._readers) == 0)

    def wait_until_cleaned(
        self, names: list[str], write_more: Callable[[], object]
    ) -> list[Record]:
        """Gives the records about these names, once no key of theirs is there twice."""

        def about_them() -> list[Record]:
            write_more()
            # A name is followed by a length or a quote, and so is told from a longer one.
            patterns = [re.compile(re.escape(name.encode()) + rb"(?!\d)") for name in names]
            records = self._readers[0].scan()
            return [r for r in records if any(each.search(r.key or b"") for each in patterns)]

        condition = f"{self._readers[0].name.topic} is cleaned down to one record for each key"
        return self._cluster.wait.until(
            condition, about_them, lambda found: 0 < len(found) == len({r.key for r in found})
        )


def _java_hash(name: str) -> int:
    """The absolute value of Java's String.hashCode, by which Kafka chooses the partition."""
    unsigned = reduce(lambda so_far, character: (31 * so_far + ord(character)) % 2**32, name, 0)
    return min(unsigned, 2**32 - unsigned)


def _arrange_groups(cluster: Cluster) -> Callable[[], None]:
    """Gives what judges them after the restart."""
    wait, topic = cluster.wait, cluster.create_topic(PLAIN, partitions=2)
    ends = {log.name.partition: log.write(*log.entries())[-1].offset + 1 for log in topic.logs}
    cluster.group(topic).commit(ends)  # the first commit creates the internal topic
    internal = _InternalTopic(cluster, _OFFSETS_TOPIC)
    deleted, reborn, rewound, extreme, busy = (
        cluster.group(topic, name=internal.new_name()) for _ in range(5)
    )
    for group in (deleted, rewound):  # a member leaves a record of the group itself
        with group.member(without_offset="earliest") as member:
            member.read_to(ends)
            member.commit(ends)
    for group in (reborn, extreme):
        group.commit(ends)

    def offsets_left_after_deletion() -> list[object]:
        for group in (deleted, reborn):
            group.delete()  # which is refused until the member has left
        return [left for group in (deleted, reborn) if (left := group.committed())]

    wait.until("two groups are deleted", offsets_left_after_deletion, nothing)
    owed = {deleted: {}, reborn: {1: 1}, rewound: {0: 1, 1: 2}, extreme: {0: 0, 1: _LARGEST_OFFSET}}
    for group, offsets in owed.items():
        if offsets:
            group.commit(offsets)
    left = internal.wait_until_cleaned([group.name for group in owed], lambda: busy.commit(ends))
    wait.witness("a deleted group's tombstones are left", any(r.value is None for r in left))

    def judge() -> None:
        for group, offsets in owed.items():
            promise = f"a group has the offsets {offsets} again"
            wait.for_promise("lost-group-offsets", promise, group.committed, partial(eq, offsets))

    return judge


def _arrange_transactions(cluster: Cluster) -> Callable[[], None]:
    """One ID has had several producers, and another has a transaction open."""
    wait, log, writer = cluster.wait, cluster.plain_log(), cluster.transactional_writer()
    for end in (writer.commit, writer.abort):
        log.write(*log.entries(1), by=writer)
        end()
    log.write(*log.entries(1), by=writer)
    internal = _InternalTopic(cluster, _TRANSACTIONS_TOPIC)
    name, busy = internal.new_name(), internal.new_name()

    def next_producer(transactional_id: str) -> ProducerStamp:
        ask = partial(cluster.probe.init_producer, transactional_id)
        promise = "a transactional ID gets a producer"
        return wait.for_promise("lost-producer-state", promise, ask, lambda a: not a.error).stamp

    *_, last = (next_producer(name) for _ in range(3))
    internal.wait_until_cleaned([name], lambda: next_producer(busy))

    def judge() -> None:
        new = next_producer(name)
        expected = f"producer {last.id} with an epoch above {last.epoch}, which fences the last one"
        is_fenced = new.id == last.id and new.epoch > last.epoch
        expect(is_fenced, "lost-producer-state", expected, f"producer {new.id}, epoch {new.epoch}")
        writer.commit()
        log.expect_ledger(isolation=Isolation.READ_COMMITTED)

    return judge


def _arrange_remote_segments(cluster: Cluster) -> Callable[[], None]:
    """The metadata tells of segments that were deleted, and of segments that stay."""
    log = cluster.tiered_log()
    _, kept = log.fill_remote(2)
    log.trim(kept.first_offset)
    let_cleanup_run(cluster)

    def judge() -> None:
        with attributed_to("OFF-01"):
            log.expect_ledger(kept.first_offset)

    return judge


@requirement("CMP-20")
@needs(Capability.COMPACTION, Control.BROKER_SETTINGS, Control.RESTART)
@full_profile
@disruptive
def test_cleaned_internal_topics_are_loaded_whole(cluster: Cluster) -> None:
    if not (answer := cluster.try_set_broker_defaults(_EAGER_CLEANING)).accepted:
        raise NotApplicable(f"the broker cannot be told to clean its own topics soon: {answer}")
    judges = []
    if cluster.has(Capability.TIERING) and cluster.has(Capability.DELETE_RECORDS):
        judges.append(_arrange_remote_segments(cluster))
    judges.append(_arrange_groups(cluster))
    if cluster.has(Capability.TRANSACTIONS):
        judges.append(_arrange_transactions(cluster))
    cluster.restart()
    for judge in reversed(judges):
        judge()
