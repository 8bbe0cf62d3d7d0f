"""More keys, producers, aborts and segments than a broker's tables are likely to hold at once."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pytest

from tiercheck.api import (
    COMPACTED,
    SHORT_DELETE_RETENTION,
    TIERED,
    Capability,
    Cluster,
    Control,
    Entry,
    ErrorCode,
    Expired,
    Isolation,
    Log,
    NotApplicable,
    Record,
    Waits,
    across_tiers,
    alter_if_taken,
    build_batch,
    cleaning_paused,
    disruptive,
    error_name,
    expect,
    expect_cleaned,
    expect_records,
    expect_table,
    fold,
    full_profile,
    judges,
    needs,
    put,
    reads_from_log_start,
    requirement,
    wait_until_cleaned,
)
from tiercheck_suites.designs import follows_kip_405
from tiercheck_suites.edges.tables import MIB, edge_table, write_raw
from tiercheck_suites.edges.test_record_edges import expect_unusual_batches_rewritten
from tiercheck_suites.edges.test_time_edges import expect_cleaned_whatever_the_times
from tiercheck_suites.either_tier import (
    expect_aborted_hidden,
    on_a_plain_topic_aborts,
    unless_broken_anyway,
)
from tiercheck_suites.raw_writes import new_producer, produce

_KEY_MAP = "log.cleaner.dedupe.buffer.size"
_INDEX_CACHE = "remote.log.index.file.cache.total.size.bytes"
_KEY_MAP_SIZES_BYTES = (2400, MIB + 1024)  # Kafka demands more than 1 MiB
_BYTES_PER_MAPPED_KEY = 24
_CHANGED_KEYS = 400
_PRODUCERS = 1100
_TRANSACTIONS = 150
_SEGMENTS = 130
_ROOMY_SEGMENT_BYTES = 256 * 1024  # holds all that one of these checks writes


def _shrink_the_key_map(cluster: Cluster) -> int:
    """Gives the number of keys for which the broker's cleaner then has room."""
    for size_bytes in _KEY_MAP_SIZES_BYTES:
        if (answer := cluster.try_set_broker_defaults({_KEY_MAP: size_bytes})).accepted:
            return size_bytes // _BYTES_PER_MAPPED_KEY
    raise NotApplicable(f"the broker does not take a small {_KEY_MAP}: {answer}")


def _expect_cleaned_with_a_small_key_map(cluster: Cluster) -> None:
    """The map fills up within one batch, some of whose keys are then overwritten or deleted."""
    mapped_keys = _shrink_the_key_map(cluster)
    settings = {**COMPACTED, **SHORT_DELETE_RETENTION}
    log = cluster.create_topic(settings, segment_bytes=1_000_000).logs[0]
    with cleaning_paused(log):
        entries = [Entry(b"%x" % serial, b"old") for serial in range(mapped_keys + _CHANGED_KEYS)]
        if not (written := write_raw(cluster, log, entries)):
            raise NotApplicable(f"the broker takes no batch of {len(entries)} records")
        older = [*cluster.random.sample(written[:-1], _CHANGED_KEYS - 1), written[-1]]
        for start in range(0, _CHANGED_KEYS, 25):
            deleted, *others = older[start : start + 25]
            log.write(Entry(deleted.key, None), *(Entry(each.key, b"new") for each in others))
        log.seal()
    what = f"older values among {len(written)} keys, with a map for {mapped_keys}"
    expect_cleaned(log, older, what)
    for read, records in reads_from_log_start(log).items():
        expect_table(read, fold(records), fold(log.ledger.records))


@requirement("CMP-03")
@needs(Capability.COMPACTION, Control.BROKER_SETTINGS)
@full_profile
@disruptive
@judges("not-compacted")
def test_a_segment_with_more_keys_than_the_map_holds_is_cleaned(cluster: Cluster) -> None:
    _expect_cleaned_with_a_small_key_map(cluster)


@requirement("CMP-12")
@needs(Capability.TIERING, Capability.TIERED_COMPACTION, Control.COLD_READS)
@full_profile
@pytest.mark.parametrize(
    "check",
    [
        pytest.param(
            partial(expect_unusual_batches_rewritten, make_table=edge_table), id="batches"
        ),
        pytest.param(expect_cleaned_whatever_the_times, id="times"),
        pytest.param(
            _expect_cleaned_with_a_small_key_map,
            id="keys",
            marks=[needs(Control.BROKER_SETTINGS), pytest.mark.tiercheck_disruptive],
        ),
    ],
)
def test_edges_are_cleaned_across_tiers(cluster: Cluster, check: Callable[[Cluster], None]) -> None:
    with across_tiers(cluster) as tiering:
        check(tiering)


@requirement("CMP-09")
@needs(Capability.COMPACTION, Capability.IDEMPOTENCE)
@full_profile
@judges("duplicate", "lost-producer-state")
def test_very_many_cleaned_producers_are_all_remembered(cluster: Cluster, wait: Waits) -> None:
    log = cluster.create_topic(COMPACTED, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    sent = []
    for serial in range(_PRODUCERS):
        record = Record(0, cluster.now_ms(), b"key", b"%d" % serial)
        batch = build_batch([record], producer=new_producer(cluster))
        error, offset = produce(cluster, log, batch)
        if error:
            raise NotApplicable(f"producer {serial + 1} is refused with {error_name(error)}")
        log.ledger.add([record._replace(offset=offset)])
        sent.append((batch, offset))
    superseded = list(log.ledger.records)
    log.write_segment([put("key", "newest")])
    wait_until_cleaned(log, superseded, f"the records of {_PRODUCERS} producers are cleaned away")
    # A bounded table loses its oldest or its newest entries.
    for batch, first_offset in (*sent[:20], *cluster.random.sample(sent, 60), *sent[-20:]):
        error, offset = produce(cluster, log, batch)
        if error != ErrorCode.DUPLICATE_SEQUENCE_NUMBER:  # which clients take for success
            expected = f"the batch at offset {first_offset} to be recognised when it is sent again"
            expect(not error, "lost-producer-state", expected, error_name(error))
            expect(offset == first_offset, "duplicate", expected, f"offset {offset}")


def _write_overlapping_transactions(cluster: Cluster, log: Log) -> list[Record]:
    """Gives the aborted records. One transaction spans all the others, and a segment more."""
    longest, *writers = (cluster.transactional_writer() for _ in range(6))
    aborted = log.write(put("key-0", "aborted"), by=longest)
    for serial in range(_TRANSACTIONS // len(writers)):
        commits = writers[serial % len(writers)] if serial % 2 else None
        for place, writer in enumerate(writers):
            value = "committed" if writer is commits else "aborted"
            written = log.write(put(f"key-{(serial + place) % 7}", value), by=writer)
            aborted += [] if writer is commits else written
        for writer in cluster.random.sample(writers, len(writers)):
            end = writer.commit if writer is commits else writer.abort
            end()
    log.seal()
    longest.abort()
    cluster.wait.witness(f"{len(aborted)} transactions that overlap were aborted")
    return aborted


@requirement("FETCH-07")
@needs(Capability.TIERING, Capability.TRANSACTIONS)
@full_profile
def test_very_many_remote_aborts_are_all_listed(cluster: Cluster) -> None:
    log = cluster.create_topic(TIERED, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    aborted = _write_overlapping_transactions(cluster, log)
    log.wait_until_only_remote(log.write_segment(log.entries(1)).last_offset)
    with unless_broken_anyway("LOG-18", lambda: on_a_plain_topic_aborts(cluster)):
        found = log.read(isolation=Isolation.READ_COMMITTED)
        seen = [record.offset for record in found if record in aborted]
        expect(not seen, "aborted-read", "a read_committed scan to hide aborted data", seen)
        expect_aborted_hidden(log, cluster.random.sample(aborted, 8))


@requirement("CMP-08")
@needs(Capability.COMPACTION, Capability.TRANSACTIONS)
@full_profile
@judges("lost-latest-value", "resurrected-key", "not-compacted")
def test_very_many_aborts_displace_nothing(cluster: Cluster) -> None:
    log = cluster.create_topic(COMPACTED, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    # What a cleaner does while a transaction is open is for CMP-07 to judge.
    if not alter_if_taken(log.topic, {"cleanup.policy": "delete"}):
        raise NotApplicable("the broker does not let a topic's cleanup policy change")
    aborted = _write_overlapping_transactions(cluster, log)
    log.topic.alter({"cleanup.policy": "compact"})
    log.run_cleaner()
    for read, records in reads_from_log_start(log, Isolation.READ_COMMITTED).items():
        expect_table(read, fold(records), fold(log.ledger.committed))
    expect_cleaned(log, aborted, "aborted records")


@requirement("FETCH-01")
@needs(Capability.TIERING)
@full_profile
@disruptive
def test_more_remote_segments_than_the_index_cache_holds(cluster: Cluster, wait: Waits) -> None:
    if cluster.has(Control.BROKER_SETTINGS) and follows_kip_405(cluster):
        with suppress(Expired):  # a broker may accept a setting that it does not know
            if cluster.try_set_broker_defaults({_INDEX_CACHE: 512}).accepted:
                wait.witness("the cache of remote indexes was cut to 512 bytes")
    log = cluster.tiered_log()
    segments = log.fill(_SEGMENTS // 2)  # each filler has one too
    log.wait_until_only_remote(segments[-1].last_offset)
    for _ in range(2):  # the second round finds the entries of the first evicted
        for segment in cluster.random.sample(segments, len(segments)):
            record = cluster.random.choice(segment.records)
            found = list(log.scan(record.offset, record.offset + 1))
            expect_records(f"a fetch at offset {record.offset}", found, [record])
    log.expect_ledger()
