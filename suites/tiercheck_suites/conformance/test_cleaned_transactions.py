"""CMP: compaction waits for open transactions, and aborted records displace nothing."""

from tiercheck.api import (
    COMPACTED,
    SHORT_DELETE_RETENTION,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotApplicable,
    Record,
    Waits,
    alter_if_taken,
    attributed_to,
    cleaning_paused,
    disruptive,
    expect,
    expect_cleaned,
    expect_subsequence,
    expect_table,
    fold,
    judges,
    let_cleaner_run,
    needs,
    only_if_owed,
    put,
    ranges,
    reads_from_log_start,
    requirement,
    tombstone,
    wait_until_cleaned,
    while_sealing,
)
from tiercheck_suites.superseding import WRONG_TABLE, expect_kept, overwrite

pytestmark = needs(Capability.COMPACTION)


_MIB = 1024 * 1024


@requirement("CMP-07")
@needs(Capability.TRANSACTIONS)
@judges("removed-too-early")
def test_cleaning_stops_at_the_last_stable_offset(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, committed = overwrite(log, "key")
        log.seal()
        unstable = log.write(put("key", "undecided"), put("key", "also undecided"), by=transaction)
        unstable += overwrite(log, "behind the transaction")
        log.seal()
    # A cleaner may leave all of a log alone while it has an open transaction.
    let_cleaner_run(cluster, alongside=[log])
    if not log.still_holds([control]):
        cluster.wait.witness("the cleaner has passed over what precedes the transaction")
    expect_kept(log, [committed, *unstable], "records that nothing stable supersedes")
    transaction.commit()
    wait_until_cleaned(log, [committed], "the old value went once the transaction committed")


def _expect_committed_values(log: Log, *keys: str) -> None:
    def table(records: list[Record]) -> dict[bytes, bytes]:
        return {key: value for key, value in fold(records).items() if key.decode() in keys}

    for read, records in reads_from_log_start(log, Isolation.READ_COMMITTED).items():
        expect_table(read, table(records), table(log.ledger.committed))


def _expect_hidden_from_the_start(log: Log, aborted: list[Record]) -> None:
    """Otherwise the cleaner would get the blame for what any topic does."""
    shown = [r.offset for r in log.read(isolation=Isolation.READ_COMMITTED) if r in aborted]
    with attributed_to("LOG-18"):
        expect(not shown, "aborted-read", "no aborted record", f"offsets {ranges(shown)}")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*WRONG_TABLE, "not-compacted")
def test_aborted_records_displace_nothing_and_are_removed(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    log.write_segment([put("overwritten", "committed"), put("deleted", "committed")])
    aborted = log.write(
        put("overwritten", "aborted"), tombstone("deleted"), put("new", "aborted"), by=transaction
    )
    transaction.abort()
    _expect_hidden_from_the_start(log, aborted)
    log.run_cleaner()
    _expect_committed_values(log, "overwritten", "deleted", "new")
    expect_cleaned(log, aborted, "aborted records")
    _expect_committed_values(log, "overwritten", "deleted", "new")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*WRONG_TABLE)
def test_an_abort_counts_while_its_marker_is_beyond_the_pass(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log()
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, _ = overwrite(log, "control")
        committed = log.write(put("overwritten", "committed"))
        # Nothing follows it while it is undecided, which is the case of CMP-07.
        aborted = [log.seal(key="overwritten", by=transaction)]
        transaction.abort()  # its marker opens the active segment
        _expect_hidden_from_the_start(log, aborted)
    wait_until_cleaned(log, [control], "a pass has cleaned what precedes the transaction")
    held = while_sealing(log, lambda: log.still_holds(committed + aborted))
    wait.until("a pass has chosen between the two values", held, lambda left: len(left) < 2)
    _expect_committed_values(log, "overwritten")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS)
@judges(*WRONG_TABLE)
def test_an_abort_takes_none_of_its_producers_commits_along(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    alter_if_taken(log.topic, SHORT_DELETE_RETENTION)  # so that the markers may go too
    transaction = cluster.transactional_writer()
    log.write(put("before", "committed"), by=transaction)
    transaction.commit()
    aborted = log.write(put("before", "aborted"), put("new", "aborted"), by=transaction)
    transaction.abort()
    _expect_hidden_from_the_start(log, aborted)
    log.write(put("after", "committed"), by=transaction)
    transaction.commit()
    for _ in range(3):
        log.run_cleaner()
        _expect_committed_values(log, "before", "new", "after")


@requirement("CMP-08")
@needs(Capability.TRANSACTIONS, Control.BROKER_SETTINGS)
@only_if_owed("CMP-16")  # only a cleaner of Kafka's design has its broker settings
@disruptive
@judges("unexpected-record")
def test_an_abort_stays_hidden_when_the_key_map_fills_before_it(cluster: Cluster) -> None:
    # The least that Kafka takes. It holds under 44,000 keys.
    answer = cluster.try_set_broker_defaults({"log.cleaner.dedupe.buffer.size": _MIB + 1})
    if not answer.accepted:
        raise NotApplicable(f"the broker's cleaner has no key map to make small: {answer}")
    log = cluster.create_topic(COMPACTED, segment_bytes=_MIB).logs[0]
    transaction = cluster.transactional_writer()
    with cleaning_paused(log):
        control, _ = overwrite(log, "control")
        cluster.writer().write_in_bulk(log.name, (put(str(key), "") for key in range(50_000)))
        start = log.write(put("new", "aborted"), by=transaction)[0].offset
        transaction.abort()
        log.seal()
    wait_until_cleaned(log, [control], "a pass has cleaned a segment with more keys than it maps")
    let_cleaner_run(cluster)
    for read, records in log.reads(start, Isolation.READ_COMMITTED).items():
        expect_subsequence(read, records, log.ledger.committed)
