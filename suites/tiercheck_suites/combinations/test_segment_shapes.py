"""The cleaner copes with any short history of keys and producers, however segments divide it.

With a segment for each step, there are segments that hold only an aborted batch, only a marker,
only a tombstone or only a producer's last batch, and records lie apart from their markers.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

import pytest

from tiercheck.api import (
    COMPACTED,
    HOUR_MS,
    KEEP_LOCAL,
    PAUSE_CLEANING,
    RESUME_CLEANING,
    SHORT_DELETE_RETENTION,
    TIERED,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotApplicable,
    Record,
    Settings,
    Waits,
    attributed_to,
    expect,
    expect_cleaned,
    expect_equal,
    expect_present,
    expect_records,
    expect_subsequence,
    expect_table,
    fold,
    full_profile,
    judges,
    needs,
    nothing,
    only_if_owed,
    only_with,
    put,
    ranges,
    requirement,
    three_nodes,
    tombstone,
)
from tiercheck_suites.superseding import overwrite

pytestmark = [
    # Their many segments keep a cleaner's one thread busy, so no other check could share it.
    pytest.mark.tiercheck_disruptive,
    needs(Capability.COMPACTION),
    only_if_owed("CMP-18"),
    only_with(Capability.SEGMENTS, Capability.TRANSACTIONS, Capability.IDEMPOTENCE),
]

# One removes aborted records, the next dates their marker, and the last removes that.
_PASSES = 3
_LASTING: Settings = {"delete.retention.ms": HOUR_MS}
_PLAIN, _IDEMPOTENT, _FIRST, _SECOND = "plain", "idempotent", "first", "second"


class _Write(NamedTuple):
    key: str
    by: str = _PLAIN
    deletes: bool = False


class _End(NamedTuple):
    by: str
    commits: bool


_A, _B, _DELETE_A = _Write("a"), _Write("b"), _Write("a", deletes=True)
_A_IN_FIRST, _B_IN_FIRST = _Write("a", _FIRST), _Write("b", _FIRST)
_COMMIT, _ABORT = _End(_FIRST, commits=True), _End(_FIRST, commits=False)
_HISTORIES: dict[str, Sequence[_Write | _End]] = {
    "an abort alone": [_A_IN_FIRST, _ABORT],
    "a commit alone": [_A_IN_FIRST, _COMMIT],
    "a superseded commit": [_A_IN_FIRST, _COMMIT, _A],
    "an aborted value and tombstone": [_A, _B, _A_IN_FIRST, _Write("b", _FIRST, True), _ABORT],
    "an abort and then a commit": [_A_IN_FIRST, _ABORT, _B_IN_FIRST, _COMMIT],
    "a commit and then an abort": [_A_IN_FIRST, _COMMIT, _A_IN_FIRST, _ABORT],
    "a half superseded commit": [_A_IN_FIRST, _B_IN_FIRST, _COMMIT, _B, _B_IN_FIRST, _COMMIT],
    "an abort within a commit": [_A_IN_FIRST, _Write("a", _SECOND), _End(_SECOND, False), _COMMIT],
    "a commit across an abort": [_A_IN_FIRST, _Write("b", _SECOND), _ABORT, _End(_SECOND, True)],
    "a committed tombstone": [_A, _Write("a", _FIRST, True), _COMMIT],
    "a superseded last batch": [_Write("a", _IDEMPOTENT), _A],
    "a tombstone as a last batch": [_A, _Write("a", _IDEMPOTENT, True)],
    "a tombstone alone": [_DELETE_A],
    "a key that returns and goes again": [_DELETE_A, _A, _B, _Write("b", deletes=True)],
}


# Each leaves another kind of remnant. They stand for the rest where a partition costs much.
_FEW = ("an abort alone", "a commit alone", "a superseded commit", "a superseded last batch")


class _Layout(StrEnum):
    APART = "apart"  # each step has a segment, and full ones stay between them
    MERGING = "merging"  # those between them are emptied, so that the cleaner may merge the rest
    TOGETHER = "together"


class _Transaction(NamedTuple):
    records: list[Record]
    marker_offset: int


def _records_at(log: Log, offset: int) -> list[Record]:
    return list(log.scan(offset, offset + 1))


class _Histories:
    """A compacted topic with a partition for each history."""

    def __init__(
        self,
        cluster: Cluster,
        layout: _Layout,
        settings: Settings,
        names: Collection[str] = _HISTORIES,
        *,
        on: Sequence[int] = (),
    ) -> None:
        self.topic = cluster.create_topic({**COMPACTED, **settings}, partitions=len(names), on=on)
        self._cluster = cluster
        self._layout = layout
        self._blame: Callable[[str], AbstractContextManager[Any]] = attributed_to
        self._keeps_tombstones = settings["delete.retention.ms"] == HOUR_MS
        self._logs = dict(zip(names, self.topic.logs, strict=True))
        self._transactions: dict[Log, list[_Transaction]] = {log: [] for log in self.topic.logs}

    def blame_nothing_else(self) -> None:
        """From now on each violation counts against the check's own requirement."""
        self._blame = nullcontext

    def write(self, *, age_ms: int = 0, place: Callable[[Log, int], None] | None = None) -> None:
        """Writes each history while the cleaner waits, and until `place` has returned for each."""
        cluster, at_ms = self._cluster, self._cluster.now_ms() - age_ms
        transactional = {name: cluster.transactional_writer() for name in (_FIRST, _SECOND)}
        writers = {_PLAIN: None, _IDEMPOTENT: cluster.writer(idempotent=True), **transactional}
        self.topic.alter(PAUSE_CLEANING)
        for name, log in self._logs.items():
            written: dict[str, list[Record]] = {}
            if self._layout is not _Layout.APART:
                log.write(put(f"kept {len(log.ledger.records)}", "value", at_ms=at_ms))
            for step in _HISTORIES[name]:
                if isinstance(step, _End):
                    writer = transactional[step.by]
                    marker_offset = writer.commit() if step.commits else writer.abort()
                    self._transactions[log].append(
                        _Transaction(written.pop(step.by), marker_offset)
                    )
                else:
                    value = put(step.key, f"value {len(log.ledger.records)}", at_ms=at_ms)
                    entry = tombstone(step.key, at_ms=at_ms) if step.deletes else value
                    written.setdefault(step.by, []).extend(log.write(entry, by=writers[step.by]))
                if self._layout is _Layout.APART:
                    log.seal(key=f"filler {len(log.ledger.records)}")
                elif self._layout is _Layout.MERGING:
                    log.seal()
        if place:
            for log in self.topic.logs:
                place(log, log.seal().offset - 1)
        self.topic.alter(RESUME_CLEANING)

    def clean(self) -> None:
        """Expects the cleaner to get through every log, again and again, and judges the result."""
        with self._cluster.wait.summarised(f"{len(self._logs)} logs were cleaned {_PASSES} times"):
            for _ in range(_PASSES):
                self._promise_a_pass()
            self.expect_nothing_lost()
            for name, log in self._logs.items():
                ledger = log.ledger
                aborted = set(ledger.records) - set(ledger.committed)
                dead = sorted({*ledger.superseded(ledger.records[-1].offset), *aborted})
                expect_cleaned(log, dead, f"what is superseded or aborted in {name}")

    def _promise_a_pass(self) -> None:
        """It looks only at the newest sealed record, since a scan costs a fetch a segment."""
        older = {}
        for name, log in self._logs.items():
            older[name], _ = log.write(put("witness", "older"), put("witness", "newer"))
            log.seal(key="last filler")
        for name, record in older.items():
            promise = f"compaction removes a superseded record that follows {name}"
            held = partial(_records_at, self._logs[name], record.offset)
            self._cluster.wait.for_promise("not-compacted", promise, held, nothing)

    def expect_nothing_lost(self) -> None:
        """Each log gives its committed table, and has the markers and tombstones that it owes."""
        for name, log in self._logs.items():
            # The markers are read first, since a record that is there later was there then too.
            markers = [
                b.header.base_offset for b in log.batches() if b.marker_commits() is not None
            ]
            read, found = f"a scan of {name}", log.read()
            expect_subsequence(read, found, log.ledger.records)
            with self._blame("TOMB-08"):
                for records, offset in self._transactions[log]:
                    is_owed = self._keeps_tombstones or any(each in found for each in records)
                    expected = f"{name} to keep its marker at offset {offset}"
                    is_kept = offset in markers or not is_owed
                    expect(is_kept, "marker-removed-early", expected, ranges(markers))
            committed = log.read(isolation=Isolation.READ_COMMITTED)
            with self._blame("CMP-08" if self._transactions[log] else "CMP-01"):
                expect_subsequence(read, committed, log.ledger.committed)
                expect_table(read, fold(committed), fold(log.ledger.committed))
            if self._keeps_tombstones:
                newest = {record.key: record for record in log.ledger.committed}
                deletions = [record for record in newest.values() if record.value is None]
                with self._blame("TOMB-03"):
                    expect_present(read, committed, deletions, kind="tombstone-removed-early")

    def expect_each_offset_served(self) -> None:
        """From any offset, a committed read goes on with the next value that is left."""
        isolation = Isolation.READ_COMMITTED
        for name, log in self._logs.items():
            values = [r for r in log.read(isolation=isolation) if r.value is not None]
            end = log.log_end()
            for offset in range(end - 1):
                scan = (
                    r for r in log.scan(offset, end, isolation=isolation) if r.value is not None
                )
                owed = [record for record in values if record.offset >= offset][:1]
                with self._blame("OFF-03"):
                    found = [first] if (first := next(scan, None)) else []
                    expect_records(f"a read of {name} from offset {offset}", found, owed)


def _small_batches(cluster: Cluster) -> Settings:
    """A cleaner may size its buffers by this limit. A filler still fits."""
    return {"max.message.bytes": 2 * cluster.dialect.sealing_for(COMPACTED).segment_bytes}


@requirement("CMP-03")
@full_profile
@pytest.mark.parametrize(
    "names", [_FEW, [name for name in _HISTORIES if name not in _FEW]], ids=["few", "rest"]
)
@judges("not-compacted")
def test_the_cleaner_gets_past_segments_of_any_shape(
    cluster: Cluster, names: Sequence[str]
) -> None:
    settings = {**SHORT_DELETE_RETENTION, **_small_batches(cluster)}
    histories = _Histories(cluster, _Layout.APART, settings, names)
    histories.write()
    histories.clean()


@requirement("CMP-03")
@full_profile
@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        pytest.param(_Layout.MERGING, _LASTING, id="merging-lasting"),
        pytest.param(_Layout.MERGING, SHORT_DELETE_RETENTION, id="merging-expiring"),
        pytest.param(_Layout.TOGETHER, SHORT_DELETE_RETENTION, id="together-expiring"),
    ],
)
@judges("not-compacted")
def test_a_backdated_history_is_cleaned_on_top_of_a_clean_one(
    cluster: Cluster, layout: _Layout, settings: Settings
) -> None:
    histories = _Histories(cluster, layout, settings)
    for age_ms in (0, 2 * HOUR_MS):
        histories.write(age_ms=age_ms)
        histories.clean()
    histories.expect_each_offset_served()


@requirement("TOMB-08")
@full_profile
def test_a_marker_stays_with_records_in_other_segments(cluster: Cluster) -> None:
    histories = _Histories(cluster, _Layout.APART, {"delete.retention.ms": 0}, _FEW)
    histories.write()
    with attributed_to("CMP-03"):
        histories.clean()


@requirement("CHAOS-06")
@needs(Control.RESTART)
@full_profile
@pytest.mark.parametrize("stop", ["restart", "kill"])
def test_cleaned_segments_of_any_shape_are_recovered(cluster: Cluster, stop: str) -> None:
    names = [*_FEW, "a committed tombstone", "a commit across an abort"]
    histories = _Histories(cluster, _Layout.MERGING, SHORT_DELETE_RETENTION, names)
    histories.write()
    with attributed_to("CMP-03"):
        histories.clean()
    cluster.restart(kill=stop == "kill")
    histories.blame_nothing_else()
    histories.expect_nothing_lost()
    histories.write()
    histories.clean()
    histories.expect_each_offset_served()


@requirement("REPL-01")
@three_nodes
def test_a_new_replica_takes_over_cleaned_segments_of_any_shape(cluster: Cluster) -> None:
    histories = _Histories(cluster, _Layout.MERGING, SHORT_DELETE_RETENTION, _FEW, on=[1, 2])
    histories.write()
    with attributed_to("CMP-03"):
        histories.clean()
    nodes, logs = cluster.nodes, histories.topic.logs
    with cluster.wait.summarised(f"node 3 copied and took over {len(logs)} cleaned logs"):
        for log in logs:
            nodes.begin_reassignment(log.name, [3, 1])
        for log in logs:
            nodes.wait_until_on(log.name, [3, 1])
            nodes.elect(log.name, 3)
    histories.blame_nothing_else()
    histories.clean()
    histories.expect_each_offset_served()
    for log in logs:
        nodes.confirm_leader(log.name, 3)


@requirement("CMP-12")
@needs(Capability.TIERING, Capability.TIERED_COMPACTION, Control.COLD_READS, Control.UPLOADS)
@full_profile
@pytest.mark.parametrize(
    ("layout", "is_evicted"),
    [
        pytest.param(_Layout.APART, True, id="apart-remote"),
        pytest.param(_Layout.MERGING, False, id="merging-both"),
    ],
)
def test_tiered_segments_of_any_shape_are_cleaned(
    cluster: Cluster, layout: _Layout, is_evicted: bool
) -> None:
    tiered = {**TIERED, **COMPACTED, **({} if is_evicted else KEEP_LOCAL)}
    # Each pass uploads every segment anew, and a broker may clean only a few logs at a time.
    names = [*_FEW, "a committed tombstone"]
    histories = _Histories(cluster, layout, {**tiered, **SHORT_DELETE_RETENTION}, names)
    histories.blame_nothing_else()
    histories.write(place=Log.wait_until_only_remote if is_evicted else Log.wait_until_uploaded)
    histories.clean()
    for log in () if is_evicted else histories.topic.logs:
        log.evict(log.ledger.records[-1].offset - 1)
    histories.expect_nothing_lost()


@requirement("TOMB-09")
@full_profile
@judges("leftover-batches")
def test_nothing_is_left_of_superseded_transactions(cluster: Cluster, wait: Waits) -> None:
    log = cluster.compacted_log(SHORT_DELETE_RETENTION)
    transaction, idempotent = cluster.transactional_writer(), cluster.writer(idempotent=True)
    for commits in (True, False, True, True, False, True):
        # Each producer's last batch must stay, and with it the last marker.
        (last,) = log.write(put("key", "idempotent"), by=idempotent)
        log.write(put("key", "transactional"), by=transaction)
        (transaction.commit if commits else transaction.abort)()
        log.run_cleaner()  # so that each batch is kept once, as its producer's last
    _promise_no_batches_below(log, wait, last.offset)


@requirement("TOMB-09")
@full_profile
@judges("leftover-batches")
def test_nothing_is_left_of_a_producers_earlier_sessions(cluster: Cluster, wait: Waits) -> None:
    """Each session is a new epoch of one producer ID, and ends in the same sequence number."""
    log, name = cluster.compacted_log(SHORT_DELETE_RETENTION), cluster.new_name()
    for _ in range(4):
        session = cluster.transactional_writer(transactional_id=name)
        (last,) = log.write(put("key", "value"), by=session)
        session.commit()
    producer_ids = {batch.header.producer_id for batch in log.batches()} - {-1}
    if len(producer_ids) > 1:
        raise NotApplicable("the broker gives each session a producer ID of its own")
    _promise_no_batches_below(log, wait, last.offset)


def _promise_no_batches_below(log: Log, wait: Waits, offset: int) -> None:
    def earlier_batches_after_a_pass() -> list[int]:
        with wait.summarised("the cleaner kept running"):
            log.run_cleaner()
        headers = (batch.header for batch in log.batches() if batch.header.producer_id >= 0)
        return [each.base_offset for each in headers if each.last_offset < offset]

    promise = "the emptied batches and the markers of earlier transactions go"
    wait.for_promise("leftover-batches", promise, earlier_batches_after_a_pass, nothing)


@requirement("CMP-11")
@only_with(Capability.DELETE_RECORDS)
@full_profile
@judges("not-compacted")
def test_cleaning_goes_on_wherever_log_start_moves(cluster: Cluster) -> None:
    """It moves into the clean part, the dirty part or the active segment, or to the log end."""
    settings = {**COMPACTED, "cleanup.policy": "compact,delete"}
    topic = cluster.create_topic(settings, partitions=6)
    clean = {log: log.write_segment(log.entries()) for log in topic.logs}
    for log in topic.logs:
        log.run_cleaner()
    topic.alter(PAUSE_CLEANING)
    starts = {}
    for place, log in enumerate(topic.logs):
        dirty = log.write_segment([put(key, "dirty") for key in "aab"], log.entries())
        active = log.write(*(put(key, "active") for key in "bcc"))
        records = (clean[log].records[1], *dirty.records[:2], *active[:2])
        starts[log] = [*(record.offset for record in records), active[-1].offset + 1][place]
        log.trim(starts[log])
    topic.alter(RESUME_CLEANING)
    for policy in ("compact,delete", "compact"):
        topic.alter({"cleanup.policy": policy})
        for log, start in starts.items():
            overwrite(log, "key")
            end = log.seal().offset
            superseded = [each for each in log.ledger.superseded(end) if each.offset >= start]
            expect_cleaned(log, superseded, f"records above log start {start} under {policy}")
            with attributed_to("OFF-04"):
                expect_equal("wrong-log-start", "log start", log.log_start(), start)
            retained = log.ledger.visible(Isolation.READ_UNCOMMITTED, start)
            expect_table(f"a scan from offset {start}", fold(log.read(start)), fold(retained))


@requirement("CMP-03")
@full_profile
@judges("not-compacted")
def test_a_recreated_topic_is_cleaned_from_its_start(cluster: Cluster) -> None:
    """The cleaner has got further in its predecessor than the first of the new records."""
    name = cluster.new_name()
    for which in ("a new topic", "a topic with the name of a cleaned one"):
        log = cluster.create_topic(COMPACTED, name=name).logs[0]
        older, _ = overwrite(log, "key")
        log.seal()
        expect_cleaned(log, [older], f"the first record of {which}")
        log.write(*log.entries(5))
        log.run_cleaner()
        log.topic.delete()
