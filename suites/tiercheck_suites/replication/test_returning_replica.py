"""REPL-08: what the cleaner removed while a replica was away must not change that one's state."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiercheck.api import (
    PAUSE_CLEANING,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotRun,
    at_least,
    disruptive,
    expect,
    expect_table,
    fold,
    needs,
    only_if_owed,
    only_with,
    put,
    ranges,
    requirement,
    three_nodes,
    tombstone,
)
from tiercheck_suites.replication.arrangements import ALL_NODES, TWO_IN_SYNC, expect_hidden

pytestmark = needs(Capability.COMPACTION)

_AWAY = 3
# One removes a transaction's records, one stamps its marker, one removes that. Two are spare.
_PASSES = 5


def _log(cluster: Cluster) -> Log:
    return cluster.compacted_log({**TWO_IN_SYNC, "delete.retention.ms": 0}, on=ALL_NODES)


@contextmanager
def _missed_by_the_next_leader(cluster: Cluster, log: Log, passes: int = _PASSES) -> Iterator[None]:
    """A broker may keep what a replica has yet to see, so its removal is not waited for."""
    nodes, wait = cluster.nodes, cluster.wait
    wait.witness("the replica held all so far", _AWAY in nodes.placement(log.name).in_sync)
    nodes.stop(_AWAY)
    yield
    with wait.summarised(f"the cleaner passed {passes} times meanwhile"):
        for _ in range(passes):
            log.run_cleaner()
    log.topic.alter(PAUSE_CLEANING)  # or the replica's own cleaner might hide what it holds
    end = log.log_end()
    nodes.bring_back(_AWAY)
    nodes.elect(log.name, _AWAY)
    wait.until("the replica has returned, and leads", log.log_end, at_least(end))


def _expect_same_table(cluster: Cluster, log: Log) -> None:
    for read, records in log.reads(isolation=Isolation.READ_COMMITTED).items():
        expect_table(read, fold(records), fold(log.ledger.committed))
    cluster.nodes.confirm_leader(log.name, _AWAY)


@requirement("REPL-08")
@three_nodes
@disruptive
def test_a_returning_replica_brings_no_deleted_key_back(cluster: Cluster) -> None:
    log = _log(cluster)
    log.write(put("deleted", "value"), put("kept", "value"))
    with _missed_by_the_next_leader(cluster, log):
        log.write(tombstone("deleted"))
    table = fold(log.read(log.ledger.first_offset))
    expected = "a deleted key to stay deleted"
    expect(
        b"deleted" not in table,
        "resurrected-key",
        expected,
        "its old value",
        missed="the tombstone",
    )
    _expect_same_table(cluster, log)


@requirement("REPL-08")
@three_nodes
@disruptive
@only_with(Capability.TRANSACTIONS)
def test_a_returning_replica_hides_what_was_aborted(cluster: Cluster) -> None:
    log, transaction = _log(cluster), cluster.transactional_writer()
    aborted = log.write(put("aborted", "value"), by=transaction)
    with _missed_by_the_next_leader(cluster, log):
        transaction.abort()
        # A marker stays for as long as its records are their producer's last.
        log.write(put("committed", "value"), by=transaction)
        transaction.commit()
    expect_hidden(log, aborted, missed="the marker")
    _expect_same_table(cluster, log)


@requirement("REPL-08")
@three_nodes
@disruptive
@only_with(Capability.TRANSACTIONS)
def test_a_replica_that_returns_within_the_horizon_learns_of_each_abort(cluster: Cluster) -> None:
    log = cluster.compacted_log(TWO_IN_SYNC, on=ALL_NODES)
    first, second = cluster.transactional_writer(), cluster.transactional_writer()
    aborted = log.write(put("first", "aborted"), by=first)
    with _missed_by_the_next_leader(cluster, log, passes=2):
        first.abort()
        aborted += log.write(put("second", "aborted"), by=second)
        second.abort()  # its marker has the same key as the first
        log.write(put("committed", "value"), by=first)
        first.commit()
    expect_hidden(log, aborted, within_the_horizon=True)
    _expect_same_table(cluster, log)


@requirement("REPL-08")
@three_nodes
@disruptive
@only_with(Capability.TRANSACTIONS)
def test_a_returning_replica_shows_what_was_committed(cluster: Cluster) -> None:
    log, transaction = _log(cluster), cluster.transactional_writer()
    committed = log.write(put("key", "committed"), by=transaction)
    with _missed_by_the_next_leader(cluster, log):
        transaction.commit()
        log.write(put("key", "newer"))  # so that the marker may go
        log.write(put("aborted", "value"), by=transaction)
        transaction.abort()
    read = log.read(log.ledger.first_offset, isolation=Isolation.READ_COMMITTED)
    hidden = [
        r.offset for r in log.read(log.ledger.first_offset) if r in committed and r not in read
    ]
    expected, observed = "each committed record that it holds", f"offset {ranges(hidden)} hidden"
    expect(not hidden, "committed-read-as-aborted", expected, observed, missed="the marker")
    _expect_same_table(cluster, log)


@requirement("REPL-08")
@only_if_owed("REPL-04")
@three_nodes
@disruptive
@needs(Capability.TRANSACTIONS, Control.BROKER_SETTINGS)
def test_a_returning_replica_leaves_no_transaction_open(cluster: Cluster) -> None:
    log, transaction = _log(cluster), cluster.transactional_writer()
    log.write(put("key", "committed"), by=transaction)
    with _missed_by_the_next_leader(cluster, log):
        transaction.commit()
        log.write(put("key", "newer"))
        # Its last batch, and so its marker, may go only once the producer is forgotten.
        if not cluster.try_set_broker_defaults({"producer.id.expiration.ms": 1}).accepted:
            raise NotRun("producer.id.expiration.ms cannot be lowered while the broker runs")
        cluster.wait.witness("idle producers were forgotten at once")
    end, stable = log.log_end(), log.last_stable_offset()
    expected = f"the last stable offset at the log end, {end}"
    expect(stable == end, "frozen-last-stable-offset", expected, stable, missed="the marker")
    _expect_same_table(cluster, log)
