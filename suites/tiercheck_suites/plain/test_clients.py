"""LOG: what the broker owes to any client, to read_committed consumers and to groups."""

from contextlib import suppress

from tiercheck.api import (
    PLAIN,
    Capability,
    Cluster,
    Isolation,
    OffsetQuery,
    Unsupported,
    Waits,
    at_least,
    attributed_to,
    build_batch,
    delivered_records,
    expect,
    expect_records,
    needs,
    ranges,
    requirement,
)
from tiercheck_suites.either_tier import on_a_plain_topic_aborts, write_batches
from tiercheck_suites.raw_writes import raw_records


@requirement("LOG-01")
def test_each_request_about_a_partition_is_answered(cluster: Cluster, wait: Waits) -> None:
    """Any answer will do. The probe raises on a hang-up, on silence and on a malformed reply."""
    log, probe = cluster.plain_log(), cluster.probe
    first, *_, last = write_batches(log, 1)
    batch = build_batch(raw_records(cluster, log))
    for name in (log.name, log.name._replace(partition=1)):  # the second does not exist
        for query in (*OffsetQuery, 0, first.timestamp_ms):
            with suppress(Unsupported):  # the broker offers no version that has it
                probe.list_offset(name, query)
        for offset in (first.offset, last.offset + 1, last.offset + 1000):
            for isolation in Isolation:
                probe.fetch({name: offset}, isolation=isolation, max_wait_ms=10)
        probe.produce(name, batch)
        with suppress(Unsupported):
            probe.delete_records(name, last.offset)
    wait.witness("reads, writes, lookups and trims were answered, also of a missing partition")


@requirement("LOG-01")
def test_each_request_about_a_topic_is_answered(cluster: Cluster, wait: Waits) -> None:
    topic = cluster.plain_log().topic
    cluster.try_create_topic(PLAIN, name=topic.name)
    topic.settings()
    with suppress(Unsupported):
        topic.try_alter({"retention.bytes": 2**40})
    with suppress(Unsupported):
        cluster.probe.init_producer()
    topic.delete()
    topic.try_delete()
    cluster.serving_error(topic.name)
    wait.witness("a topic was created twice, described, altered and deleted twice")


@requirement("LOG-18")
@needs(Capability.TRANSACTIONS)
def test_aborted_records_are_hidden(cluster: Cluster) -> None:
    on_a_plain_topic_aborts(cluster)


@requirement("LOG-19")
@needs(Capability.TRANSACTIONS)
def test_an_open_transaction_holds_readers_back(cluster: Cluster, wait: Waits) -> None:
    log, transaction = cluster.plain_log(), cluster.transactional_writer()
    committed = Isolation.READ_COMMITTED
    stable = log.write(*log.entries())
    undecided = log.write(*log.entries(), by=transaction)[0].offset
    end = log.write(*log.entries())[-1].offset + 1
    with attributed_to("LOG-02"):
        found = list(log.scan(stable[0].offset, end))
        expect_records("a read_uncommitted scan", found, log.ledger.records)

    # A transaction may begin with an offset that no consumer is shown.
    least, latest = stable[-1].offset + 1, log.last_stable_offset()
    expected = f"a latest offset from {least} to {undecided} under read_committed"
    expect(least <= latest <= undecided, "wrong-offset-answer", expected, latest, query="stable")
    replies = [log.fetch(stable[0].offset, isolation=committed)]
    for offset in (undecided, end - 1):
        fetched = cluster.probe.fetch({log.name: offset}, isolation=committed, max_wait_ms=50)
        replies.append(fetched[log.name])
    served = {record.offset for reply in replies for record in delivered_records(reply, committed)}
    early = [offset for offset in served if offset >= undecided]
    expected = f"no record from offset {undecided} on while its transaction is open"
    expect(not early, "unstable-read", expected, f"offsets {ranges(early)}")

    transaction.commit()
    promise = "the last stable offset passes the committed transaction"
    wait.for_promise("frozen-last-stable-offset", promise, log.last_stable_offset, at_least(end))
    log.expect_ledger(isolation=committed)


@requirement("LOG-22")
def test_each_group_resumes_at_its_own_offset(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    records = write_batches(log)
    end = records[-1].offset + 1
    with attributed_to("LOG-08"):
        found = list(log.scan(records[4].offset, end))
        expect_records("a scan from inside a batch", found, records[4:])
    positions = {cluster.group(log.topic): position for position in (4, 7)}
    for group, position in positions.items():
        with group.member(without_offset="earliest") as member:
            member.read_to({0: end})
            member.commit({0: end})
            member.commit({0: records[position].offset})  # the last commit counts, not the highest
    for group, position in positions.items():
        with group.member(without_offset="error") as member:
            member.read_to({0: end})
            reader = f"the group that committed {records[position].offset}"
            expect_records(reader, member.received(), records[position:])
    wait.witness("a new member of each of two groups went on from its group's last commit")
