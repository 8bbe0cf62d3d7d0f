"""LOG and FETCH: a broker keeps a producer's batches and transactions apart from one another."""

from tiercheck.api import (
    PLAIN,
    Capability,
    Cluster,
    ErrorCode,
    Log,
    ProducerStamp,
    Record,
    Waits,
    at_least,
    attributed_to,
    build_batch,
    error_name,
    expect,
    expect_records,
    needs,
    put,
    requirement,
)
from tiercheck_suites.either_tier import expect_aborted_hidden, unless_broken_anyway
from tiercheck_suites.raw_writes import new_producer, placed, produce, raw_records


@requirement("LOG-02")
@needs(Capability.IDEMPOTENCE)
def test_a_batch_that_only_looks_like_a_resend_is_written(cluster: Cluster, wait: Waits) -> None:
    """A resend has the same partition, producer, epoch and sequence. Each of these lacks one."""
    log, other_log = cluster.create_topic(PLAIN, partitions=2).logs
    stamp, records = new_producer(cluster), raw_records(cluster, log)
    # A client raises its own epoch to start its sequences anew (KIP-360). A broker may refuse that.
    next_epoch = stamp._replace(epoch=stamp.epoch + 1)

    def write(which: str, to: Log, producer: ProducerStamp) -> None:
        error, offset = produce(cluster, to, build_batch(records, producer=producer))
        is_acknowledged = error in (ErrorCode.NONE, ErrorCode.DUPLICATE_SEQUENCE_NUMBER)
        if not is_acknowledged and producer == next_epoch:
            return
        wait.witness(f"{which} got {error_name(error)}", is_acknowledged)
        is_new = not error and all(record.offset < offset for record in to.ledger.records)
        observed = error_name(error) if error else f"offset {offset} again"
        expect(is_new, "lost-write", f"{which} to be written", observed, batch=which)
        to.ledger.add(placed(records, offset))

    write("a producer's first batch", log, stamp)
    write("the same batch for another partition", other_log, stamp)
    write("the same batch of another producer", log, new_producer(cluster))
    write("the same records at the next sequence", log, stamp._replace(base_sequence=len(records)))
    write("the same batch in the next epoch", log, next_epoch)
    for each in (log, other_log):
        written = each.ledger.records
        found = each.scan(written[0].offset, written[-1].offset + 1)
        # A record's other parts have requirements of their own.
        bare = [[Record(r.offset, 0, None, r.value) for r in side] for side in (found, written)]
        expect_records(f"a scan of partition {each.name.partition}", *bare)


def _abort_again_and_again(cluster: Cluster, log: Log) -> list[Record]:
    """Two producers abort twice each, with a commit in between. Returns the aborted records.

    The records are small, so that one reply can hold several transactions of a producer.
    """
    first, second = cluster.transactional_writer(), cluster.transactional_writer()
    aborted = log.write(put("a", "aborted"), by=first) + log.write(put("b", "aborted"), by=second)
    first.abort()
    log.write(put("c", "committed"), by=first)
    second.abort()
    first.commit()
    aborted += log.write(put("d", "aborted"), by=second) + log.write(put("e", "aborted"), by=first)
    first.abort()
    second.abort()
    (last,) = log.write(put("f", "committed"), by=second)
    second.commit()
    with attributed_to("LOG-19"):
        promise = "the last stable offset passes every transaction that has ended"
        is_past = at_least(last.offset + 1)
        log.wait.for_promise("frozen-last-stable-offset", promise, log.last_stable_offset, is_past)
    return aborted


def _on_a_plain_topic_repeated_aborts(cluster: Cluster) -> None:
    log = cluster.plain_log()
    expect_aborted_hidden(log, _abort_again_and_again(cluster, log))


@requirement("LOG-18")
@needs(Capability.TRANSACTIONS)
def test_each_of_a_producers_aborts_is_hidden(cluster: Cluster) -> None:
    _on_a_plain_topic_repeated_aborts(cluster)


@requirement("FETCH-07")
@needs(Capability.TIERING, Capability.TRANSACTIONS)
def test_each_of_a_producers_remote_aborts_is_listed(cluster: Cluster) -> None:
    log = cluster.tiered_log()
    aborted = _abort_again_and_again(cluster, log)
    log.wait_until_only_remote(log.seal().offset - 1)
    with unless_broken_anyway("LOG-18", lambda: _on_a_plain_topic_repeated_aborts(cluster)):
        expect_aborted_hidden(log, aborted)
