"""FETCH: consumer groups read the store as they would the local disk."""

from tiercheck.api import (
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Waits,
    expect_records,
    needs,
    requirement,
)

pytestmark = needs(Capability.TIERING)


@requirement("FETCH-12")
def test_a_group_replays_the_history_and_carries_on_live(cluster: Cluster) -> None:
    topic = cluster.create_topic(TIERED, partitions=2)
    segments = [log.fill(2)[-1] for log in topic.logs]
    # A live write would roll the filler, and evict it under the group. That race is FETCH-03's.
    for log in topic.logs:
        log.write(*log.entries())
    has_rolled = cluster.has(Capability.SEGMENTS)  # elsewhere a filler may leave room for more
    for log, last in zip(topic.logs, segments, strict=True):
        log.wait_until_only_remote(last.filler.offset if has_rolled else last.last_offset)
    group = cluster.group(topic)

    def replay(reader: str) -> None:
        with group.member(without_offset="earliest") as member:
            member.read_to({i: log.ledger.first_offset + 1 for i, log in enumerate(topic.logs)})
            # One write falls into the replay, and one finds the member waiting at the end.
            for _ in range(2):
                ends = {
                    partition: log.write(*log.entries())[-1].offset + 1
                    for partition, log in enumerate(topic.logs)
                }
                member.read_to(ends)
            for partition, log in enumerate(topic.logs):
                expect_records(reader, member.received(partition), log.ledger.records)
            member.commit(ends)

    replay("a new group")
    group.reset_to_earliest()
    replay("a group that was reset")


@requirement("FETCH-13")
def test_each_group_resumes_at_its_own_remote_offset(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    first, _, last = log.fill(3)
    records, end = log.ledger.records, last.filler.offset + 1
    # Each lies inside a batch, in a segment of its own.
    slow, slow_offset = cluster.group(log.topic), first.records[4].offset
    fast, fast_offset = cluster.group(log.topic), last.records[1].offset

    with slow.member(without_offset="earliest") as member:
        member.read_to({0: slow_offset})
        member.commit({0: slow_offset})
    if cluster.has(Capability.LOCAL_TIER):
        wait.witness("the first group stopped at a local offset", log.is_local(slow_offset))
    log.evict(last.last_offset)

    with fast.member(without_offset="earliest") as member:
        expected = [record for record in records if record.offset < fast_offset]
        member.read_to({0: expected[-1].offset + 1})
        expect_records("a second group's replay", member.received(), expected)
        member.commit({0: fast_offset})

    with slow.member(without_offset="error") as one, fast.member(without_offset="error") as other:
        for member, offset in ((one, slow_offset), (other, fast_offset)):
            member.read_to({0: end})
            expected = [record for record in records if record.offset >= offset]
            expect_records(f"the group that committed {offset}", member.received(), expected)
