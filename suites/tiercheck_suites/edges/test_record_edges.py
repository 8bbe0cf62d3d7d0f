"""Records at the ends of the format stay as they are: on disk, in the store and when cleaned."""

from collections.abc import Callable
from itertools import count
from random import Random

import pytest

from tiercheck.api import (
    COMPACTED,
    HOUR_MS,
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Entry,
    Log,
    NotApplicable,
    Record,
    Settings,
    attributed_to,
    cleaning_paused,
    expect_equal,
    expect_present,
    expect_records,
    expect_subsequence,
    full_profile,
    judges,
    live_records,
    needs,
    put,
    reads_from_log_start,
    requirement,
    wait_until_cleaned,
)
from tiercheck_suites.edges.tables import (
    DOOMED_KEY,
    TABLES,
    Table,
    log_for,
    write_cases,
)
from tiercheck_suites.either_tier import unless_broken_anyway

MakeTable = Callable[[Random, int], Table]

_CHANGED = ("changed-record", "corrupt-batch", "duplicate", "reordered", "unexpected-record")
# Each changes what is written to a segment or its indexes, and no record's content.
_STORAGE_SETTINGS: list[Settings] = [
    {"message.timestamp.type": "LogAppendTime"},
    {"message.timestamp.type": "LogAppendTime", "compression.type": "zstd"},
    {"compression.type": "uncompressed", "index.interval.bytes": 0, "flush.messages": 1},
    {"index.interval.bytes": 2**31 - 1, "preallocate": True, "segment.jitter.ms": HOUR_MS},
]
# Marc Stevens found these two texts with the same MD5 digest. They differ in one letter.
_SAME_MD5_KEYS = tuple(
    b"TEXTCOLLBYfGiJUETHQ4h%bcKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak" % letter
    for letter in (b"A", b"E")
)


def _expect_each_batch_read(log: Log, batches: list[list[Record]]) -> None:
    """With a limit of one byte, so that each batch is larger than its fetch."""
    for records in batches:
        for record in {records[0], records[-1]}:
            found = list(log.scan(record.offset, record.offset + 1, partition_max_bytes=1))
            expect_records(f"a fetch at offset {record.offset}", found, [record])
    log.expect_ledger(log.ledger.records[0].offset)


def _on_a_plain_topic(cluster: Cluster, make_table: MakeTable) -> None:
    table = make_table(cluster.random, cluster.now_ms())
    log = log_for(cluster, table, PLAIN)
    _expect_each_batch_read(log, write_cases(cluster, log, table.cases))


@requirement("LOG-03")
@pytest.mark.parametrize("make_table", TABLES)
def test_unusual_batches_are_read_back(cluster: Cluster, make_table: MakeTable) -> None:
    _on_a_plain_topic(cluster, make_table)


@requirement("FETCH-01")
@needs(Capability.TIERING)
@pytest.mark.parametrize("make_table", TABLES)
def test_unusual_batches_are_read_from_the_store(cluster: Cluster, make_table: MakeTable) -> None:
    table = make_table(cluster.random, cluster.now_ms())
    log = log_for(cluster, table, TIERED)
    batches = write_cases(cluster, log, table.cases)
    log.wait_until_only_remote(log.write_segment(log.entries(1)).last_offset)
    with unless_broken_anyway("LOG-03", lambda: _on_a_plain_topic(cluster, make_table)):
        _expect_each_batch_read(log, batches)


def expect_unusual_batches_rewritten(cluster: Cluster, make_table: MakeTable) -> None:
    """CMP-02. Each batch loses its first and its last record, so the cleaner must build it anew."""
    table, doomed = make_table(cluster.random, cluster.now_ms()), Entry(DOOMED_KEY, b"older")
    log = log_for(cluster, table, COMPACTED)
    cases = [case._replace(entries=[doomed, *case.entries, doomed]) for case in table.cases]
    with cleaning_paused(log):
        *_, last = write_cases(cluster, log, cases)
        log.write_segment([Entry(DOOMED_KEY, b"newer")])
    wait_until_cleaned(log, [last[-1]], "the cleaner has rewritten the last batch")
    with unless_broken_anyway("LOG-03", lambda: _on_a_plain_topic(cluster, make_table)):
        _expect_survivors(log)


def _expect_survivors(log: Log) -> None:
    for read, records in reads_from_log_start(log).items():
        expect_subsequence(read, records, log.ledger.records)
        expect_present(read, records, live_records(log))


@requirement("CMP-02")
@needs(Capability.COMPACTION)
@pytest.mark.parametrize("make_table", TABLES)
@judges(*_CHANGED)
def test_unusual_batches_survive_a_rewrite(cluster: Cluster, make_table: MakeTable) -> None:
    expect_unusual_batches_rewritten(cluster, make_table)


@requirement("CMP-19")
@needs(Capability.COMPACTION)
def test_keys_with_the_same_md5_digest_keep_their_own_values(cluster: Cluster) -> None:
    log = cluster.compacted_log()
    for serial, key in enumerate((b"control", *_SAME_MD5_KEYS)):
        log.write(Entry(key, b"%d" % serial))
    log.run_cleaner()
    found, (control, *colliding) = log.read(), log.ledger.records[:3]
    with attributed_to("CMP-01"):
        expect_present("a scan after cleaning", found, [control], kind="lost-latest-value")
    kept = [record.offset for record in colliding if record in found]
    what, written = "the offsets of two keys with one digest", [r.offset for r in colliding]
    expect_equal("lost-latest-value", what, kept, written, digest="MD5", keys_kept=len(kept))


def _logs_with_storage_settings(cluster: Cluster, settings: Settings) -> list[Log]:
    """One for each group of settings that the broker takes."""
    logs = []
    for own in _STORAGE_SETTINGS:
        name = cluster.new_name()
        if cluster.try_create_topic({**settings, **own}, name=name).accepted:
            logs.append(cluster.open_topic(name).logs[0])
    if not logs:
        raise NotApplicable("the broker takes none of the settings that change how it stores")
    return logs


def _take_the_brokers_times(log: Log) -> None:
    """Under LogAppendTime, the first read of a record says what its timestamp is from then on."""
    times_ms = {record.offset: record.timestamp_ms for record in log.scan()}
    log.ledger.records[:] = [
        record._replace(timestamp_ms=times_ms.get(record.offset, record.timestamp_ms))
        for record in log.ledger.records
    ]


def _write_backdated(cluster: Cluster, log: Log) -> list[Record]:
    """Gives the first record of each batch, which the batch after it supersedes."""
    times_ms, firsts = count(cluster.now_ms() - HOUR_MS, 1000), []
    for batch in range(3):
        keys = ("superseded", f"kept-{batch}", f"also-kept-{batch}")
        log.write(*(put(key, key * 9, at_ms=next(times_ms)) for key in keys))
        _take_the_brokers_times(log)
        firsts.append(log.ledger.records[-len(keys)])
    log.write(put("superseded", "newest"))
    _take_the_brokers_times(log)
    return firsts


@requirement("FETCH-01")
@needs(Capability.TIERING)
@full_profile
def test_no_storage_setting_changes_what_the_store_serves(cluster: Cluster) -> None:
    logs = _logs_with_storage_settings(cluster, {**TIERED, **KEEP_LOCAL})
    for log in logs:
        _write_backdated(cluster, log)
        segment = log.write_segment(log.entries(1))
        _take_the_brokers_times(log)
        log.evict(segment.last_offset)
        _expect_each_batch_read(log, [[record] for record in log.ledger.records])


@requirement("CMP-02")
@needs(Capability.COMPACTION)
@full_profile
@judges(*_CHANGED)
def test_no_storage_setting_changes_what_the_cleaner_keeps(cluster: Cluster) -> None:
    for log in _logs_with_storage_settings(cluster, COMPACTED):
        superseded = _write_backdated(cluster, log)
        written, live = list(log.ledger.records), live_records(log)
        log.seal()
        wait_until_cleaned(log, superseded, "the cleaner has rewritten each batch")
        for read, records in reads_from_log_start(log).items():
            earlier = [record for record in records if record.offset <= written[-1].offset]
            expect_subsequence(read, earlier, written)
            expect_present(read, earlier, live)
