"""CHAOS-13 and CHAOS-14: files that a broker can make again are lost or damaged.

Only files that a running broker no longer writes are touched. Each is replaced and not changed in
place, because the broker may have mapped it into its memory.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tiercheck.api import (
    HOUR_MS,
    TIERED,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotRun,
    PromiseBroken,
    Record,
    broken,
    disruptive,
    expect,
    expect_equal,
    full_profile,
    needs,
    only_with,
    own_cluster,
    requirement,
)
from tiercheck_suites.designs import retry_deadline_s
from tiercheck_suites.edges.tables import AHEAD_MS
from tiercheck_suites.either_tier import expect_aborted_hidden, expect_each_fetched
from tiercheck_suites.raw_writes import expect_repeat_known, write_as_a_new_producer

pytestmark = needs(Control.DATA_FOLDER)

_INDEXES = (".index", ".timeindex", ".txnindex")

# Gives a file's new content, or None to remove it.
_Damage = Callable[[bytes], bytes | None]


def _removed(content: bytes) -> None:
    return None


def _emptied(content: bytes) -> bytes:
    return b""


def _torn(content: bytes) -> bytes:
    return content[:-1]


def _damage(files: Iterable[Path], damage: _Damage) -> None:
    try:
        for file in files:
            content = damage(file.read_bytes())
            file.unlink()
            if content is not None:
                file.write_bytes(content)
    except PermissionError as error:
        raise NotRun(f"the broker's files cannot be changed: {error.strerror}") from None


@contextmanager
def _after(damage: str) -> Iterator[None]:
    """Adds the damage to the fields of a violation, so that a known issue excuses no other."""
    try:
        yield
    except PromiseBroken as error:
        found = error.violations[0]
        fields = {**found.fields, "after": damage}
        raise broken(
            found.kind, expected=found.expected, observed=found.observed, **fields
        ) from error


def _sealed_files(log: Log, *suffixes: str) -> list[Path]:
    """Those that lie beside the log's sealed segments."""
    sealed = sorted(log.data_folder().glob("*.log"))[:-1]
    beside = (segment.with_suffix(suffix) for segment in sealed for suffix in suffixes)
    if not (files := [file for file in beside if file.exists()]):
        raise NotRun(f"the broker keeps no {' or '.join(suffixes)} file beside a sealed segment")
    return files


def _cached_indexes(log: Log) -> set[Path]:
    """The index files in the broker's data folder that lie beside no segment."""
    folders = (each for each in log.data_folder().parent.iterdir() if each.is_dir())
    caches = (folder for folder in folders if "cache" in folder.name)
    return {file for cache in caches for file in cache.iterdir() if file.suffix in _INDEXES}


def _fill_with_aborts(cluster: Cluster, log: Log, segments: int = 2) -> list[Record]:
    """Each segment has an aborted batch among others, and times rise. Gives the aborted records."""
    transaction, aborted = cluster.transactional_writer(), []
    start_ms = cluster.now_ms() + AHEAD_MS  # or a lookup would find a marker, which is dated now
    for _ in range(segments):
        for by in (None, transaction, None):
            at_ms = start_ms + 1000 * len(log.ledger.records)
            written = log.write(*log.entries(at_ms=at_ms), by=by)
            if by:
                aborted += written
                transaction.abort()
        log.seal()
    return aborted


def _expect_times_found(log: Log) -> None:
    firsts = {record.timestamp_ms: record.offset for record in reversed(log.ledger.records)}
    for at_ms, offset in firsts.items():
        found = log.list_offset(at_ms).offset
        expect_equal("wrong-offset-answer", f"the offset for time {at_ms}", found, offset)


def _expect_all_reads_right(cluster: Cluster, log: Log, aborted: list[Record]) -> None:
    expect_aborted_hidden(log, aborted[::3])
    expect_each_fetched(cluster, log, log.ledger.records)
    _expect_times_found(log)


@requirement("CHAOS-13")
@needs(Capability.TRANSACTIONS, Control.RESTART)
@full_profile
@disruptive
def test_missing_indexes_are_made_anew(cluster: Cluster) -> None:
    filled = []
    for suffixes in ((".index",), (".index", ".timeindex")):
        log = cluster.plain_log()
        filled.append((log, _fill_with_aborts(cluster, log)))
        _damage(_sealed_files(log, *suffixes), _removed)
    cluster.restart()
    for log, aborted in filled:
        _expect_all_reads_right(cluster, log, aborted)


@requirement("CHAOS-13")
@needs(Control.RESTART)
@full_profile
@disruptive
def test_a_missing_time_index_is_made_anew(cluster: Cluster) -> None:
    log, start_ms = cluster.plain_log(), cluster.now_ms() - HOUR_MS
    for serial in range(3):
        log.write_segment(at_ms=start_ms + 1000 * serial)
    _damage(_sealed_files(log, ".timeindex"), _removed)
    cluster.restart()
    with _after("the loss of a time index alone"):
        _expect_times_found(log)


@requirement("CHAOS-13")
@needs(Capability.IDEMPOTENCE, Capability.TRANSACTIONS, Control.RESTART)
@full_profile
@disruptive
def test_producers_are_known_without_their_snapshots(cluster: Cluster) -> None:
    """The broker is killed, since it would write a sound snapshot as it shuts down."""
    filled = []
    for damage in (_removed, _emptied):
        log, transaction = cluster.plain_log(), cluster.transactional_writer()
        batch = write_as_a_new_producer(cluster, log)
        (undecided,) = log.write(*log.entries(1), by=transaction)
        log.fill(2)
        _sealed_files(log, ".snapshot")
        _damage(list(log.data_folder().glob("*.snapshot")), damage)
        filled.append((log, batch, undecided))
    cluster.restart(kill=True)
    for log, batch, undecided in filled:
        log.expect_ledger()
        stable, expected = log.last_stable_offset(), "the open transaction to hold readers back"
        expect(stable <= undecided.offset, "lost-producer-state", expected, f"offset {stable}")
        expect_repeat_known(cluster, log, batch)


@requirement("CHAOS-13")
@only_with(Capability.TIERING)
@full_profile
def test_a_torn_index_is_not_uploaded(cluster: Cluster) -> None:
    log = cluster.plain_log()
    first, last = log.fill(2)
    _damage(_sealed_files(log, ".index")[:1], _torn)
    log.topic.alter(TIERED)
    log.wait_until_only_remote(last.last_offset)
    expect_each_fetched(cluster, log, last.records)  # its index is sound, so the store works
    with _after("the upload of a torn index"):
        log.fetch(first.first_offset, within_s=retry_deadline_s(cluster))
        expect_each_fetched(cluster, log, first.records)
    log.expect_ledger()


def _read_from_the_store(cluster: Cluster) -> tuple[Log, list[Record], list[Path]]:
    """Gives the log, its aborted records, and the files in which its indexes were cached."""
    log = cluster.tiered_log()
    of_others = _cached_indexes(log)
    aborted = _fill_with_aborts(cluster, log)
    log.wait_until_only_remote(log.ledger.records[-1].offset - 1)
    log.expect_ledger(isolation=Isolation.READ_COMMITTED)
    log.list_offset(log.ledger.records[0].timestamp_ms)
    cached = sorted(_cached_indexes(log) - of_others)
    cluster.wait.witness(f"remote reads left {len(cached)} cached index files on the disk")
    return log, aborted, cached


@requirement("CHAOS-14")
@needs(Capability.TIERING, Capability.TRANSACTIONS, Control.RESTART)
@full_profile
@disruptive
def test_a_cache_that_lacks_some_files_is_filled_again(cluster: Cluster) -> None:
    """A broker that dies as it fills or empties its cache leaves it like this."""
    filled = []
    for suffix in _INDEXES:
        log, aborted, cached = _read_from_the_store(cluster)
        for file in (each for each in cached if each.suffix == suffix):
            file.rename(f"{file}.deleted" if suffix == ".index" else f"{file}.tmp")
        filled.append((log, aborted))
    cluster.restart(kill=True)
    for log, aborted in filled:
        _expect_all_reads_right(cluster, log, aborted)


@requirement("CHAOS-14")
@needs(Capability.TIERING, Capability.TRANSACTIONS)
@full_profile
@own_cluster({"remote.log.index.file.cache.ttl.ms": -1})
@pytest.mark.parametrize("damage", ["emptied", "torn"])
def test_a_cache_that_lost_its_last_writes_is_filled_again(cluster: Cluster, damage: str) -> None:
    """A loss of power does this to files that were never synced."""
    log, aborted, cached = _read_from_the_store(cluster)
    _damage(cached, _emptied if damage == "emptied" else _torn)
    loss = cluster.try_restart(kill=True)
    with _after(f"a restart with {damage} cache files"):
        expect(not loss, "broker-lost", "the broker to start with a damaged cache of indexes", loss)
        _expect_all_reads_right(cluster, log, aborted)
