"""CMP-12: a broker that compacts tiered topics keeps every CMP and TOMB promise in both tiers."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import pytest

from tiercheck.api import (
    SHORT_DELETE_RETENTION,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NotApplicable,
    Operation,
    Phase,
    Record,
    Settings,
    Unsupported,
    Waits,
    across_tiers,
    disruptive,
    expect_cleaned,
    expect_present,
    expect_subsequence,
    expect_table,
    fold,
    full_profile,
    held_tiered_log,
    live_records,
    needs,
    nothing,
    only_if_owed,
    only_with,
    put,
    reads_from_log_start,
    release_cleaner,
    requirement,
    tombstone,
)
from tiercheck_suites.conformance import (
    test_cleaned_producers,
    test_cleaned_transactions,
    test_cleaner_load,
    test_compaction,
    test_tombstones,
)

pytestmark = needs(Capability.TIERING, Capability.TIERED_COMPACTION, Control.COLD_READS)

_MODULES = (
    test_compaction,
    test_cleaned_transactions,
    test_cleaned_producers,
    test_tombstones,
    test_cleaner_load,
)
_NOT_ABOUT_COMPACTED_TOPICS = {"TOMB-07"}
_WRITES_NOTHING = {"CMP-10"}
_MEASURES_THE_DISK = {"CMP-15"}
# These judge what a pass leaves, which may differ between the two copies of a segment.
_ALSO_WITH_LOCAL_COPIES = ("CMP-01", "CMP-03", "CMP-08", "CMP-09", "CMP-15", "TOMB")


def _supersede_remote_records(log: Log) -> list[Record]:
    """They are in the store alone before they are superseded, also if the cleaner never pauses."""
    first = log.write_segment([put(key, "older") for key in ("overwritten", "kept", "deleted")])
    log.wait_until_only_remote(first.last_offset)
    last = log.write_segment([put("overwritten", "newer")], [tombstone("deleted")])
    log.wait_until_only_remote(last.last_offset)
    _expect_nothing_lost(log)
    return [first.records[0], first.records[2]]


def _dirty_remote_log(
    cluster: Cluster, settings: Settings | None = None
) -> tuple[Log, list[Record]]:
    """Its cleaner is paused. Returns the superseded records, which are all in the store alone."""
    log = held_tiered_log(cluster, settings)
    superseded = _supersede_remote_records(log)
    is_dirty = len(log.still_holds(superseded)) == len(superseded)
    cluster.wait.witness("the superseded records reached the store before the cleaner", is_dirty)
    return log, superseded


def _expect_nothing_lost(log: Log) -> None:
    written = log.ledger.records
    for read, records in reads_from_log_start(log).items():
        expect_subsequence(read, records, written)
        expect_present(read, records, live_records(log))
        expect_table(read, fold(records), fold(written))


def _promise_one_clean_copy(cluster: Cluster, log: Log, removed: list[Record]) -> None:
    """Only a store that is laid out in segments shows which objects are surplus."""
    if not (cluster.has(Control.STORE) and cluster.has(Control.LAYOUT)):
        return

    def surplus() -> list[str]:
        """Of the stored segments, those that hold a removed record or another one's."""
        found, taken = [], {record.offset for record in removed}
        for segment in log.stored_segments():
            held = {r.offset for batch in log.stored_batches(segment) for r in batch.records()}
            if held & taken:
                found.append(segment.segment_id)
            taken |= held
        return found

    promise = "the store holds no removed record, and no other record twice"
    cluster.wait.for_promise("orphan-object", promise, surplus, nothing)


@requirement("CMP-12")
def test_remote_records_are_compacted_in_place(cluster: Cluster) -> None:
    log = held_tiered_log(cluster)
    superseded = _supersede_remote_records(log)
    release_cleaner(cluster, log)
    expect_cleaned(log, superseded, "remote records")
    _expect_nothing_lost(log)
    _promise_one_clean_copy(cluster, log, superseded)


@requirement("CMP-12")
@needs(Control.GATE)
@only_with(Capability.BACKGROUND_UPLOAD)
@full_profile
@pytest.mark.parametrize("phase", Phase, ids=str)
def test_a_tombstone_outlives_a_value_that_cannot_be_rewritten(
    cluster: Cluster, phase: Phase
) -> None:
    log, superseded = _dirty_remote_log(cluster, SHORT_DELETE_RETENTION)
    (deletion,) = (record for record in log.ledger.records if record.value is None)
    spared = log.ledger.records[log.ledger.records.index(deletion) - 1].offset  # opens its segment
    cluster.faults.spare(Operation.COPY, log.topic, from_offset=spared, phase=phase)
    fault = cluster.faults.fail(Operation.COPY, log.topic, phase=phase)
    release_cleaner(cluster, log)
    fault.wait_until_hit()
    for _ in range(3):  # a pass stamps a tombstone, and a later one removes it
        log.wait_until_only_remote(log.write_segment().last_offset)
        with across_tiers(cluster) as tiering:
            tiering.compacted_log().run_cleaner()
    _expect_nothing_lost(log)

    fault.heal()
    expect_cleaned(log, superseded, "remote records")
    for _ in range(3):
        log.run_cleaner()
    expect_cleaned(log, [deletion], "remote records")
    _expect_nothing_lost(log)
    _promise_one_clean_copy(cluster, log, superseded)


@requirement("CMP-12")
@only_with(Capability.TRANSACTIONS)
@full_profile
def test_an_abort_counts_from_a_later_remote_segment(cluster: Cluster) -> None:
    log = held_tiered_log(cluster)
    transaction = cluster.transactional_writer()
    older = log.write(put("control", "older"), put("key", "committed"))[:1]
    log.write(put("key", "aborted"), put("new", "aborted"), by=transaction)
    log.write_segment([put("control", "newer")])
    log.write_segment()
    transaction.abort()
    log.write(put("after", "committed"), by=transaction)
    transaction.commit()
    log.wait_until_only_remote(log.write_segment().last_offset)
    release_cleaner(cluster, log)
    expect_cleaned(log, older, "remote records")
    for read, records in reads_from_log_start(log, Isolation.READ_COMMITTED).items():
        expect_table(read, fold(records), fold(log.ledger.committed))


@requirement("CMP-12")
@needs(Control.GATE, Control.STORE, Control.RESTART)
@full_profile
@disruptive
@pytest.mark.parametrize(
    ("operation", "phase"),
    [
        (Operation.COPY, Phase.BEFORE),
        (Operation.COPY, Phase.AFTER),
        (Operation.DELETE, Phase.BEFORE),
    ],
    ids=str,
)
def test_a_kill_during_a_rewrite_loses_nothing_and_leaves_no_orphan(
    cluster: Cluster, operation: Operation, phase: Phase
) -> None:
    log, superseded = _dirty_remote_log(cluster)
    fault = cluster.faults.hold(operation, log.topic, phase=phase)
    release_cleaner(cluster, log)
    fault.wait_until_hit()
    _expect_nothing_lost(log)
    cluster.restart(kill=True)
    fault.heal()
    _expect_nothing_lost(log)
    expect_cleaned(log, superseded, "remote records")
    _promise_one_clean_copy(cluster, log, superseded)
    _expect_nothing_lost(log)


def _cases(check: Callable[..., None], marks: list[pytest.Mark]) -> Iterator[tuple[str, Any, Any]]:
    """The check with each of its own parameters filled in, a name for that, and further marks."""
    axes = [
        [(mark.args[0], v if hasattr(v, "marks") else pytest.param(v)) for v in mark.args[1]]
        for mark in marks
        if mark.name == "parametrize"
    ]
    # Without `judges`, whatever breaks on such a topic counts against CMP-12.
    bare = inspect.unwrap(check)
    for serial, case in enumerate(product(*axes)):
        name = check.__name__.removeprefix("test_") + (f"-{serial}" if case else "")
        filled = partial(bare, **{parameter: each.values[0] for parameter, each in case})
        yield name, filled, [mark for _, each in case for mark in each.marks]


def _as_marks_of_a_case(marks: list[pytest.Mark]) -> Iterator[pytest.MarkDecorator]:
    """A promise that the broker cannot or need not keep on any topic is not owed across tiers."""
    for mark in marks:
        if mark.name in ("tiercheck_requirement", "tiercheck_only_if_owed"):
            yield only_if_owed(*mark.args)
        elif mark.name == "tiercheck_needs":
            yield needs(*(need for need in mark.args if isinstance(need, Control)))
            yield only_with(*(need for need in mark.args if isinstance(need, Capability)))
        elif mark.name in ("tiercheck_exclusive", "tiercheck_disruptive"):
            yield getattr(pytest.mark, mark.name)


def _variants() -> Iterator[Any]:
    """Every check of CMP and TOMB, with its own needs, on remote data or on data in both tiers."""
    for module in _MODULES:
        shared = [module.pytestmark.mark] if hasattr(module, "pytestmark") else []
        for check in (each for name, each in vars(module).items() if name.startswith("test_")):
            marks = [*shared, *check.pytestmark]
            (promise,) = (mark.args[0] for mark in marks if mark.name == "tiercheck_requirement")
            places = {
                "remote": promise not in _MEASURES_THE_DISK,
                "both": promise.startswith(_ALSO_WITH_LOCAL_COPIES),
            }
            for (name, case, own_marks), place in product(_cases(check, marks), places):
                if places[place] and promise not in _NOT_ABOUT_COMPACTED_TOPICS:
                    kept = [*_as_marks_of_a_case(marks), *own_marks]
                    if place == "both":
                        kept += [only_with(Capability.LOCAL_TIER), needs(Control.UPLOADS)]
                    label = f"{promise}-{name}-{place}"
                    yield pytest.param(promise, case, place == "both", marks=kept, id=label)


@requirement("CMP-12")
@full_profile
@pytest.mark.parametrize(("promise", "check", "keep_local"), list(_variants()))
def test_across_tiers(
    cluster: Cluster, wait: Waits, promise: str, check: Callable[..., None], keep_local: bool
) -> None:
    removes_records = promise not in _WRITES_NOTHING
    with across_tiers(cluster, keep_local=keep_local, removes_records=removes_records) as tiering:
        try:
            check(tiering, *([wait] if "wait" in inspect.signature(check).parameters else []))
        except Unsupported as lack:
            raise NotApplicable(f"{promise} cannot be judged: {lack}") from None
