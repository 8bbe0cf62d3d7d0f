"""ISO-10 and ISO-11: a broker that has nothing new to do takes nothing more."""

from collections import Counter
from collections.abc import Callable
from itertools import cycle

from tiercheck.api import (
    COMPACTED,
    DAY_MS,
    HOUR_MS,
    KEEP_LOCAL,
    PAUSE_CLEANING,
    SHORT_DELETE_RETENTION,
    TIERED,
    Capability,
    Cluster,
    Control,
    Isolation,
    Log,
    NoReply,
    NotRun,
    Phase,
    PromiseBroken,
    ResourceUse,
    Settings,
    Waits,
    alter_if_taken,
    broken,
    expect,
    full_profile,
    let_cleaner_run,
    needs,
    nothing,
    only_with,
    own_cluster,
    put,
    requirement,
    tombstone,
)
from tiercheck_suites.edges.tables import AHEAD_MS, MIB

pytestmark = needs(Capability.TIERING)

_QUIET_ROUNDS = 3  # of the broker's timers
_SEGMENT_BYTES = 1_000_000
_WINDOW_BYTES = 32 * MIB
_WINDOWS = 6
_LARGEST_HEAP_BYTES = 2048 * MIB


def _let_uploads_run(cluster: Cluster) -> None:
    """The proof of an eviction may restart the broker, which may then read its store anew."""
    with cluster.wait.summarised("meanwhile a control topic was uploaded, twice"):
        control = cluster.tiered_log()
        for _ in range(2):
            control.wait_until_uploaded(control.write_segment().last_offset)


def _expect_quiet(cluster: Cluster, logs: dict[str, Log], give_a_turn: Callable[[], None]) -> None:
    """Work that is left over may take its time. It must end, for as long as a control takes."""
    wait = cluster.wait

    def calls() -> Counter[str]:
        return Counter(
            f"{entry.call.operation} of a partition {state}"
            for state, log in logs.items()
            for entry in log.topic.journal()
            if entry.call.phase is Phase.BEFORE
        )

    def calls_in_one_turn() -> dict[str, int]:
        before = calls()
        until_s = wait.clock.monotonic_s() + _QUIET_ROUNDS * wait.deadlines.round_s
        give_a_turn()
        wait.poll("the timers have fired", wait.clock.monotonic_s, lambda now_s: now_s >= until_s)
        return dict(calls() - before)

    wait.until("the broker's calls to the store are seen", calls)
    promise = f"the store gets no more calls for partitions {', '.join(logs)}"
    wait.for_promise("busy-when-idle", promise, calls_in_one_turn, nothing)


@requirement("ISO-10")
@needs(Control.GATE)
def test_a_tiered_partition_at_rest_leaves_the_store_alone(cluster: Cluster, wait: Waits) -> None:
    logs = {"without records": cluster.tiered_log()}

    def sealed(state: str, settings: Settings | None = None, at_ms: int | None = None) -> Log:
        log = logs[state] = cluster.tiered_log(settings)
        log.write_segment(log.entries(at_ms=at_ms))
        return log

    limits = {"retention.ms": DAY_MS, "retention.bytes": 2**40}
    sealed("in both tiers", KEEP_LOCAL)
    sealed("dated ahead", at_ms=cluster.now_ms() + AHEAD_MS)
    read = sealed("read, and within its limits", limits)
    if cluster.has(Capability.TIME_RETENTION):
        sealed("expired", {"retention.ms": HOUR_MS}, cluster.now_ms() - DAY_MS)
    if cluster.has(Capability.TRANSACTIONS):
        transaction = cluster.transactional_writer()
        aborted, undecided = sealed("ending in an abort"), sealed("behind an open transaction")
        aborted.seal(by=transaction)
        transaction.abort()
        undecided.write(*undecided.entries(1), by=transaction)
        undecided.seal()
    trims = {}
    if cluster.has(Capability.DELETE_RECORDS):
        trims = {sealed("trimmed within a segment"): 1, sealed("trimmed to its end"): None}
    for log in (read, *trims):
        log.wait_until_only_remote(log.ledger.records[2].offset)
    for log, place in trims.items():
        log.trim(log.log_end() if place is None else log.ledger.records[place].offset)
    read.read()
    read.list_offset(0)
    _expect_quiet(cluster, logs, lambda: _let_uploads_run(cluster))


@requirement("ISO-10")
@needs(Control.GATE)
@only_with(Capability.TIERED_COMPACTION)
def test_a_compacted_partition_at_rest_leaves_the_store_alone(
    cluster: Cluster, wait: Waits
) -> None:
    logs: dict[str, Log] = {}

    def new_log(state: str, settings: Settings | None = None) -> Log | None:
        log = cluster.create_topic({**TIERED, **COMPACTED}).logs[0]
        if settings and not alter_if_taken(log.topic, settings):
            return None
        logs[state] = log
        return log

    overwritten = [put("key", "older"), put("key", "newer")]
    deleted = [put("key", "value"), tombstone("key")]
    for state, settings, entries in (
        ("that is clean", None, overwritten),
        ("with nothing to remove", None, [put("key", "value")]),
        ("with a tombstone that must stay", None, deleted),
        ("that has lost every record", SHORT_DELETE_RETENTION, deleted),
        ("within its minimum lag", {"min.compaction.lag.ms": DAY_MS}, overwritten),
        ("below its dirty ratio", {**PAUSE_CLEANING, "max.compaction.lag.ms": DAY_MS}, overwritten),
        ("dated ahead", None, [put("key", "value", at_ms=cluster.now_ms() + AHEAD_MS)] * 2),
    ):
        if log := new_log(state, settings):
            log.write_segment(entries)
    if cluster.has(Capability.TRANSACTIONS):
        transaction = cluster.transactional_writer()
        for state in ("whose dirty range is all aborted", "behind an open transaction"):
            if log := new_log(state):
                log.write(put("key", "undecided"), by=transaction)
                log.seal(by=transaction)
                if "aborted" in state:
                    transaction.abort()
                    wait.until("the aborted range is uploaded", log.topic.journal)

    def give_a_turn() -> None:
        _let_uploads_run(cluster)
        let_cleaner_run(cluster)

    _expect_quiet(cluster, logs, give_a_turn)


class _MixedReads:
    """A consumer that replays four partitions from the store, and tails a busy and an idle one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        topic = cluster.create_topic(TIERED, partitions=6, segment_bytes=_SEGMENT_BYTES)
        *self._cold, self._busy, idle = topic.logs
        for log in self._cold:
            for _ in range(3):
                log.seal()
        for log in self._cold:
            log.wait_until_only_remote(log.ledger.records[-2].offset)
        self._idle = {idle.name: idle.write(*idle.entries(1))[-1].offset + 1}
        self._turns = cycle((place, isolation) for place in (0, 1) for isolation in Isolation)

    def serve(self, size_bytes: int) -> None:
        """Reads that much from the store, a window at a time."""
        for _ in range(0, size_bytes, _WINDOW_BYTES):
            self._serve_a_window()

    def _serve_a_window(self) -> None:
        (newest,), served_bytes = self._busy.write(*self._busy.entries(1)), 0
        for log in self._cold:
            log.list_offset(0)

        def fetch() -> int:
            nonlocal served_bytes
            place, isolation = next(self._turns)
            cold = {log.name: log.ledger.records[place].offset for log in self._cold}
            replies = self._cluster.probe.fetch(
                cold | self._idle | {self._busy.name: newest.offset},
                isolation=isolation,
                partition_max_bytes=MIB,
            )
            served_bytes += (got_bytes := sum(replies[name].size_bytes for name in cold))
            return got_bytes

        while served_bytes < _WINDOW_BYTES:
            self._cluster.wait.for_promise("stalled-read", "the replay goes on", fetch)


def _growth(before: list[ResourceUse], after: list[ResourceUse]) -> dict[str, str]:
    """By the kind of violation, each resource that has grown by more than chance explains."""
    growth = {}
    for kind, field, chance in (
        ("leaked-memory", "resident_bytes", _WINDOW_BYTES // 16),
        ("leaked-threads", "threads", 1),
        ("leaked-files", "open_files", 1),
    ):
        was, now = (sum(getattr(use, field) for use in each) for each in (before, after))
        if now - was > chance:
            growth[kind] = f"{field} from {was} to {now}"
    return growth


@requirement("ISO-11")
@full_profile
@own_cluster({})
def test_steady_mixed_reads_take_no_more_and_more(cluster: Cluster, wait: Waits) -> None:
    """Caches and pools fill up and then stay. Only a leak grows in every window."""
    heap_bytes = max(use.heap_limit_bytes for use in cluster.resource_use())
    can_fill_the_heap = heap_bytes <= _LARGEST_HEAP_BYTES
    reads = _MixedReads(cluster)
    try:
        # A JVM's size says nothing until its heap is used up, and one that keeps replies dies.
        reads.serve(_WINDOW_BYTES + heap_bytes * can_fill_the_heap)
    except (NoReply, PromiseBroken):
        loss = cluster.loss_of_broker()
        expect(not loss, "broker-lost", "the broker to outlive a steady replay", loss)
        raise
    growing: dict[str, str] | None = None
    now = cluster.resource_use()
    for _ in range(_WINDOWS):
        reads.serve(_WINDOW_BYTES)
        # Each look is also the next one's baseline, so threads that come and go add up to nothing.
        before, now = now, cluster.resource_use()
        growth = _growth(before, now)
        growing = {kind: how for kind, how in growth.items() if growing is None or kind in growing}
        if not can_fill_the_heap:
            growing.pop("leaked-memory", None)
        if not growing:
            break
    for kind, how in (growing or {}).items():
        expected = (
            f"no growth in one of {_WINDOWS} runs of {_WINDOW_BYTES // MIB} MiB of the same reads"
        )
        raise broken(kind, expected=expected, observed=f"growth in each, and in the last {how}")
    if not can_fill_the_heap:
        raise NotRun(f"memory is judged only on a heap of up to {_LARGEST_HEAP_BYTES // MIB} MiB")
    wait.witness("memory, threads and open files each stayed flat over a run of the same reads")
