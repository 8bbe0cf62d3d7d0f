"""Tiering goes on when its pools, its cache of indexes and its copy lags are at their limits."""

from collections.abc import Callable

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    MINUTE_MS,
    TIERED,
    Capability,
    Cluster,
    Control,
    FetchReply,
    Isolation,
    Log,
    NotApplicable,
    Operation,
    Record,
    Settings,
    SideClient,
    Waits,
    at_least,
    delivered_records,
    disruptive,
    expect,
    expect_equal,
    expect_records,
    full_profile,
    let_tiering_run,
    needs,
    only_if_owed,
    own_cluster,
    requirement,
)
from tiercheck_suites.designs import retry_deadline_s
from tiercheck_suites.edges.tables import AHEAD_MS

pytestmark = needs(Capability.TIERING)

_READERS = "remote.log.reader.threads"
_TASK_POOLS = [f"remote.log.manager.{task}.thread.pool.size" for task in ("copier", "expiration")]
_DEFAULT_POOL_SIZE = 10  # Kafka lets one change halve or double it
_CACHE_SIZE = "remote.log.index.file.cache.total.size.bytes"


def _resize(cluster: Cluster, settings: Settings) -> None:
    if not (answer := cluster.try_set_broker_defaults(settings)).accepted:
        raise NotApplicable(f"the broker does not take {dict(settings)} while it runs: {answer}")


def _let_no_fetch_expire(cluster: Cluster) -> None:
    wait_ms = int(2 * cluster.wait.deadlines.background_s * 1000)
    _resize(cluster, {"remote.fetch.max.wait.ms": wait_ms})


def _fetch_until_served(
    log: Log, offset: int, isolation: Isolation = Isolation.READ_UNCOMMITTED
) -> Callable[[SideClient], FetchReply]:
    def fetch(client: SideClient) -> FetchReply:
        return log.wait.for_promise(
            "stalled-read",
            "each fetch gets its records",
            lambda: client.probe.fetch({log.name: offset}, isolation=isolation)[log.name],
            lambda reply: reply.batches,
            within_s=2 * log.wait.deadlines.background_s,
        )

    return fetch


def _expect_read(log: Log, reply: FetchReply, offset: int, isolation: Isolation) -> None:
    end = reply.batches[-1].header.last_offset
    found = [each for each in delivered_records(reply, isolation) if each.offset >= offset]
    owed = [each for each in log.ledger.visible(isolation, offset) if each.offset <= end]
    expect_records(f"a {isolation.name.lower()} fetch at offset {offset}", found, owed)


@requirement("ISO-12")
@needs(Control.GATE, Control.BROKER_SETTINGS)
@full_profile
@disruptive
def test_the_reader_pool_is_resized_under_load(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    records = log.fill_remote(2)[0].records
    offsets = [records[n % len(records)].offset for n in range(_DEFAULT_POOL_SIZE + 4)]
    log.fetch(offsets[0])  # waits until the segment metadata is loaded
    _let_no_fetch_expire(cluster)  # or its successor would pass for a further reader
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    fetches = [cluster.faults.aside(_fetch_until_served(log, each)) for each in offsets[:-1]]
    hold.wait_until_hit(_DEFAULT_POOL_SIZE)

    _resize(cluster, {_READERS: 2 * _DEFAULT_POOL_SIZE})
    fetches.append(cluster.faults.aside(_fetch_until_served(log, offsets[-1])))
    wait.for_promise(
        "wrong-setting",
        f"all {len(fetches)} fetches read the store at once, as the larger pool allows",
        lambda: len(hold.hits()),
        at_least(len(fetches)),
        within_s=retry_deadline_s(cluster),
    )
    for size in (_DEFAULT_POOL_SIZE, _DEFAULT_POOL_SIZE // 2):
        _resize(cluster, {_READERS: size})
    hold.heal()
    for offset, fetch in zip(offsets, fetches, strict=True):
        _expect_read(log, fetch.result(), offset, Isolation.READ_UNCOMMITTED)
    log.expect_ledger()


@requirement("ISO-12")
@needs(Control.GATE, Control.BROKER_SETTINGS, Control.UPLOADS)
@full_profile
@disruptive
def test_uploads_and_expiry_outlast_smaller_pools(cluster: Cluster, wait: Waits) -> None:
    logs = [cluster.tiered_log() for _ in range(_DEFAULT_POOL_SIZE // 2 + 2)]
    holds = [cluster.faults.hold(Operation.COPY, log.topic) for log in logs]
    old = [log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS) for log in logs]
    for hold in holds:
        hold.wait_until_hit()
    _resize(cluster, dict.fromkeys(_TASK_POOLS, _DEFAULT_POOL_SIZE // 2))
    for hold in holds:
        hold.heal()

    recent = [log.write_segment() for log in logs]
    for log, last in zip(logs, recent, strict=True):
        promise, is_past = "every partition's uploads go on", at_least(last.last_offset)
        wait.for_promise("stalled-upload", promise, log.last_tiered, is_past)
        log.expect_ledger()
        log.topic.alter({"retention.ms": HOUR_MS})
    for log, first in zip(logs, old, strict=True):
        promise, is_past = "every partition's expiry goes on", at_least(first.last_offset + 1)
        wait.for_promise("not-expired", promise, log.log_start, is_past)


def _fill_with_transactions(cluster: Cluster, log: Log) -> list[Record]:
    """Each abort lies in a later segment than its records. Gives the first record of each batch."""
    transaction = cluster.transactional_writer()
    firsts: list[Record] = []
    start_ms = cluster.now_ms() + AHEAD_MS  # or a lookup would find a marker, which is dated now
    for serial in range(4):
        for by in (None, transaction):
            at_ms = start_ms + 1000 * len(firsts)
            firsts += log.write(*log.entries(at_ms=at_ms), by=by)[:1]
        log.seal()
        (transaction.commit if serial == 1 else transaction.abort)()
    log.wait_until_only_remote(log.seal().offset - 1)
    return firsts


@requirement("CFG-13")
@needs(Capability.TRANSACTIONS, Control.BROKER_SETTINGS)
@full_profile
@own_cluster({"remote.log.index.file.cache.ttl.ms": 20})
def test_reads_are_right_while_the_index_cache_turns_over(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    firsts = _fill_with_transactions(cluster, log)
    committed = Isolation.READ_COMMITTED
    _let_no_fetch_expire(cluster)  # without a cache, each attempt reads all its indexes anew
    for size_bytes in (1, 1024 * 1024, 600):
        _resize(cluster, {_CACHE_SIZE: size_bytes})
        fetches = [
            cluster.faults.aside(_fetch_until_served(log, record.offset, committed))
            for record in firsts
        ]
        for record, fetch in zip(firsts, fetches, strict=True):
            found = log.list_offset(record.timestamp_ms).offset
            expect_equal("wrong-offset-answer", "the offset for a time", found, record.offset)
            _expect_read(log, fetch.result(), record.offset, committed)
    if cluster.has(Control.PLUGIN_FAULTS):
        reads = log.topic.store_calls(Operation.READ_INDEX)
        is_repeated = len(reads) > len({(call.start_offset, call.index_type) for call in reads})
        wait.witness("indexes left the cache, and were read from the store again", is_repeated)


@requirement("LSO-09")
@needs(Capability.COPY_LAG, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize("unit", ["ms", "bytes"])
def test_a_lag_of_minus_one_follows_local_retention(
    cluster: Cluster, wait: Waits, unit: str
) -> None:
    roomy = {"local.retention.ms": HOUR_MS, "local.retention.bytes": 1024 * 1024 * 1024}
    lags = {"remote.copy.lag.ms": -1, "remote.copy.lag.bytes": -1}
    setting = f"local.retention.{unit}"
    log = cluster.tiered_log({**KEEP_LOCAL, **lags, setting: roomy[setting]})
    first, _ = log.fill(2, at_ms=cluster.now_ms() - 2 * MINUTE_MS)
    let_tiering_run(cluster)
    expect(log.last_tiered() < 0, "upload-before-lag", "no upload yet", log.last_tiered())
    log.topic.alter({setting: MINUTE_MS if unit == "ms" else cluster.dialect.segment_bytes})
    promise = f"a segment is uploaded once it is past {setting}"
    wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(first.last_offset))
    log.expect_ledger()


@requirement("LSO-09")
@needs(Capability.COPY_LAG, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize(
    ("lags", "ahead_ms"),
    [
        pytest.param({"remote.copy.lag.ms": HOUR_MS, "remote.copy.lag.bytes": 0}, 0, id="no-bytes"),
        pytest.param({"remote.copy.lag.ms": 100}, AHEAD_MS, id="dated-ahead"),
    ],
)
def test_a_lag_delays_no_upload_beyond_its_limit(
    cluster: Cluster, wait: Waits, lags: Settings, ahead_ms: int
) -> None:
    log = cluster.tiered_log({**KEEP_LOCAL, **lags})
    segment = log.write_segment(at_ms=cluster.now_ms() + ahead_ms)
    promise = f"the segment is uploaded under {dict(lags)}"
    wait.for_promise("stalled-upload", promise, log.last_tiered, at_least(segment.last_offset))


@requirement("OFF-01")
@only_if_owed("LSO-08")  # the setting is for indexes of Kafka's design
@full_profile
def test_a_log_whose_index_is_always_full_is_tiered(cluster: Cluster) -> None:
    """One entry is all that Kafka's time index then holds, so it rolls even an empty segment."""
    name = cluster.new_name()
    answer = cluster.try_create_topic({**TIERED, "segment.index.bytes": 12}, name=name)
    if not answer.accepted:
        raise NotApplicable(f"the broker does not take a small segment.index.bytes: {answer}")
    log = cluster.open_topic(name).logs[0]
    log.fill_remote(1)
    log.expect_ledger()
