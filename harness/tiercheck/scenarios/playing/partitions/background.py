"""Waiting for a broker's background work, as far as the broker owes it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import inf
from typing import TypeVar

from tiercheck.faults.rules import Action, Operation, StreamChange
from tiercheck.history.chaos import READS
from tiercheck.history.events import Awaited, Goal, ProvedRemote
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.history.policy import CLEANER_QUOTA, COPY_QUOTA
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Control
from tiercheck.kafka.quirks import Quirk
from tiercheck.scenarios.playing.partitions.writing import Writing
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.stores.layouts import Layout, StoredSegment
from tiercheck.tiering.cold_reads import proven_local_start
from tiercheck.tiering.opaque_layout import OpaqueLayout
from tiercheck.waiting.nudges import nudging
from tiercheck.waiting.waits import Expired, at_least, nothing
from tiercheck.wire.codes import OffsetQuery

T = TypeVar("T")

_SEVERAL_TIMES = 3  # retention.bytes is owed only by a log that has grown this far past it


class Background:
    """Waits for uploads, evictions, expiry and the cleaner."""

    def __init__(self, recorder: Recorder, reading: Reading, writing: Writing) -> None:
        self._recorder = recorder
        self._reading = reading
        self._writing = writing

    def evict(self) -> None:
        """Waits for the uploads and evictions that are owed, and records the log's offsets."""
        log = self._recorder.log
        if not log.allowed.tiers:
            return
        if not log.follows_kafka:
            self._prove_cold_read()
            self._reading.bounds()
            return
        target = _last_boundary(log, at_most=log.ledger.first_unsettled_offset)
        may_upload = _uploads_at_once(log) and not log.chaos.is_faulty(Operation.COPY)
        if may_upload and (not target or self._reach(Goal.UPLOAD, target, self._next_upload)):
            owed = target if log.policy.local.size_bytes <= 1 else _end_of_old_data(log)
            if owed and self._reading.can_ask(OffsetQuery.LOCAL_START):
                self._await_eviction(owed)
        if log.chaos.is_faulty(Operation.COPY) and not log.chaos.is_faulty(Operation.DELETE):
            self._expire_what_is_uploaded()
        if not may_upload or log.chaos.is_faulty(Operation.DELETE) or target < _last_boundary(log):
            self._recorder.linger()
        self._reading.bounds()

    def clean(self) -> None:
        """Seals the log, and waits for a pass of the cleaner if one is owed."""
        recorder, log = self._recorder, self._recorder.log
        if not log.policy.compacts:
            return
        has_ratio = float(log.settings.get("min.cleanable.dirty.ratio", 0)) > 0
        if has_ratio and log.policy.has_max_compaction_lag and _has_odd_times(log):
            self._writing.seal()  # the lag goes by a segment's first batch
        witness = self._writing.write_witness()
        self._writing.seal()
        is_owed = (
            (not has_ratio or log.policy.has_max_compaction_lag)
            and _is_past_minimum_lag(log)
            and not (log.policy.tiers and log.allowed.copy_lag_ms)
            and not log.store_hinders_cleaning()
            and not log.is_throttled(CLEANER_QUOTA)
            and log.ledger.first_unsettled_offset == inf
        )
        if witness is None or not is_owed:
            recorder.linger()
        elif log.follows_kafka:
            self._await_pass(witness)
        else:
            self._await_removals(witness)

    def expire_if_unhindered(self) -> None:
        """Waits for retention if nothing may hold it up, and otherwise gives it a round."""
        log = self._recorder.log
        is_open = log.ledger.first_unsettled_offset < inf
        if is_open or log.chaos.faults or log.is_throttled() or log.chaos.were_away:
            self._recorder.linger()
        else:
            self.expire()
            self._recorder.linger()

    def expire(self) -> None:
        """With no fault in force and no transaction open."""
        log, log_start = self._recorder.log, partial(self._reading.ask, OffsetQuery.LOG_START)
        if not log.follows_kafka:
            if target := self._expiry_owed_by_any_design():
                self._reach(Goal.EXPIRY, target, self._nudging(log_start))
            return
        if log.policy.tiers and log.allowed.copy_lag_ms:
            return  # a segment may have to be uploaded before it expires
        target = _owed_log_start(log)
        if not target or self._reach(Goal.EXPIRY, target, log_start):
            needed = _first_of_newest(log, log.policy.total.size_bytes)
            if log.has_exact_sizes and (exact := _last_boundary(log, at_most=needed)) > target:
                self._reach(Goal.EXACT_EXPIRY, exact, log_start)
        if (layout := self._segment_layout()) is None or not log.allowed.tiers:
            return
        if not log.policy.tiers:
            below = log.ledger.greatest_end
        elif log.allowed.compacts:
            return  # the cleaner may have merged segments, so their boundaries are unknown
        else:
            below = _last_boundary(log, at_most=max(target, log.log_start))

        def stale_segments() -> list[int]:
            stored = self._stored(layout)
            return [segment.start_offset for segment in stored if segment.start_offset < below]

        if below:
            self._recorder.await_goal(Goal.OBJECT_EXPIRY, below, stale_segments, nothing)

    def await_single_copies(self) -> None:
        """Once the uploads have ended, failed, interrupted and replaced copies have to go."""
        recorder, log = self._recorder, self._recorder.log
        was_disturbed = log.chaos.stops or log.chaos.was_faulted(Operation.COPY)
        may_have_two = was_disturbed or log.tiers.rewrites_remote_segments
        layout = self._segment_layout()
        if layout is None or not may_have_two or log.tiers.ends:
            return
        if log.chaos.leader_changes or log.chaos.were_away:
            return  # two leaders may each finish an upload of the same offsets

        def held_twice() -> list[int]:
            stored = self._stored(layout)
            return [a.start_offset for a, b in pairwise(stored) if a.start_offset == b.start_offset]

        within_s = 2 * recorder.deadlines.prompt_s
        recorder.await_goal(Goal.SINGLE_COPY, -1, held_twice, nothing, within_s=within_s)

    def await_held_upload(self) -> None:
        """Waits until an upload is held, if a fault that holds uploads is in force."""
        recorder = self._recorder
        gate, log = recorder.testbed.gate, recorder.log
        if gate is None or (Operation.COPY, Action.HOLD) not in log.chaos.faults:
            return
        recorder.wait.poll(
            "an upload is held",
            lambda: any(
                (entry.call.operation, entry.action) == (Operation.COPY, Action.HOLD)
                for entry in gate.journal(log.topic_id)
            ),
        )

    def _segment_layout(self) -> Layout | None:
        """The store's layout, if its objects are Kafka's segments and their keys say which."""
        layout = self._recorder.testbed.layout
        is_readable = self._recorder.follows_kafka and not isinstance(layout, OpaqueLayout)
        return layout if is_readable else None

    def _stored(self, layout: Layout) -> list[StoredSegment]:
        topic, index = self._recorder.partition
        stored = layout.segments(topic, self._recorder.log.topic_id)
        return [segment for segment in stored if segment.partition == index]

    def _nudging(self, observe: Callable[[], T]) -> Callable[[], T]:
        """A broker may put its work off until more is written."""
        return nudging(self._recorder.wait, observe, self._writing.seal)

    def _await_pass(self, witness: int) -> None:
        """Kafka's cleaner passes the witness last, and needs no further write to do so."""
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        is_gone = partial(self._reading.is_gone, witness)
        if recorder.has_missed(Goal.CLEANING):
            return
        try:
            recorder.wait.poll(Goal.IDLE_CLEANING, is_gone, within_s=recorder.client.patience_s())
        except Expired as expired:
            if expired.starved or expired.condition != Goal.IDLE_CLEANING:
                raise
            self._writing.seal()
            if recorder.await_goal(Goal.CLEANING, witness, is_gone):
                missed = {"goal": Goal.IDLE_CLEANING, "observed": "it did after a further write"}
                recorder.record(Awaited, start_ms, offset=witness, reached=False, **missed)
        else:
            recorder.record(Awaited, start_ms, goal=Goal.CLEANING, offset=witness, reached=True)

    def _await_removals(self, witness: int) -> None:
        """Another cleaner may work in any order, so each superseded record is waited for."""
        ledger = self._recorder.log.ledger
        superseded = deque(
            entry.offset
            for entry in ledger.between(self._recorder.log.log_start, witness + 1)
            # A broker may keep a producer's record in order to remember its sequence.
            if entry.transaction is None and not entry.write.idempotent
            if entry.record.key is not None
            if (successor := ledger.successor(entry)) and successor.offset <= witness + 1
        )

        def survivor() -> str:
            offset = self._reading.drop_removed(superseded)
            return "" if offset is None else f"a superseded record at offset {offset}"

        self._recorder.await_goal(Goal.CLEANING, witness, self._nudging(survivor), nothing)

    def _prove_cold_read(self) -> None:
        """Of the last sealed record that the log must hold, by the proof that the target has."""
        recorder, log = self._recorder, self._recorder.log
        handle, proof = recorder.testbed.handle, recorder.store_proof
        evicts = log.policy.local.size_bytes <= 1 or not handle.offers(Capability.LOCAL_TIER)
        if not (log.policy.uploads and evicts and handle.offers(Control.COLD_READS)):
            return
        sealed = _before_last_filler(log, at_most=log.ledger.first_unsettled_offset)
        offset = next((entry.offset for entry in sealed if log.must_hold(entry)), None)
        if offset is None or log.is_remote(offset) or log.chaos.faults:
            return
        start_ms, dialect = recorder.now_ms(), handle.dialect
        if dialect.cold_read_proof is ColdReadProof.LOCAL_START and not dialect.wipes:
            is_proved = self._await_eviction(offset + 1, Goal.COLD_READ)
        else:
            prove = partial(proof.prove, offset) if proof else bool  # which does its own waiting
            is_proved = recorder.await_goal(Goal.COLD_READ, offset, prove, within_s=0)
        if is_proved:
            recorder.record(ProvedRemote, start_ms, offset=offset)

    def _expiry_owed_by_any_design(self) -> int:
        """The log start that retention owes, whatever it removes at a time."""
        recorder, log = self._recorder, self._recorder.log
        limits, unit_bytes = log.policy.total, recorder.sealing.segment_bytes
        first_young = _first_younger_than(log, limits.age_ms)
        if first_young < log.ledger.least_end and not recorder.testbed.handle.offers(
            Capability.SEGMENTS
        ):
            first_young = 0  # the young record may share its unit of storage with all the old ones
        unit_bytes = max(unit_bytes, log.ledger.largest_batch_bytes)
        first_needed = _first_of_newest(log, _SEVERAL_TIMES * (limits.size_bytes + unit_bytes))
        expired = _before_last_filler(log, at_most=max(first_young, first_needed))
        return next((entry.offset + 1 for entry in expired), 0)

    def _await_eviction(self, below: int, goal: Goal = Goal.EVICTION) -> bool:
        recorder = self._recorder
        ask = partial(self._reading.ask, OffsetQuery.LOCAL_START)
        look = partial(proven_local_start, recorder.probe, recorder.partition, ask, at_least=below)

        def gone_below() -> int:
            """What retention has taken needs no eviction. `bounds` judges a stale local start."""
            local_start = recorder.once(look) or 0
            if goal is Goal.EVICTION and local_start < below:
                return max(local_start, self._reading.ask(OffsetQuery.LOG_START))
            return local_start

        return self._reach(goal, below, gone_below)

    def _expire_what_is_uploaded(self) -> None:
        log = self._recorder.log
        if _uploads_at_once(log) and (owed := _owed_log_start(log)):
            uploaded = _last_boundary(log, at_most=self._reading.ask(OffsetQuery.LAST_TIERED) + 1)
            if target := min(owed, uploaded):
                self._reach(Goal.EXPIRY, target, partial(self._reading.ask, OffsetQuery.LOG_START))

    def _reach(self, goal: Goal, offset: int, observe: Callable[[], int]) -> bool:
        return self._recorder.await_goal(goal, offset, observe, at_least(offset))

    def _next_upload(self) -> int:
        ask, log = self._reading.ask, self._recorder.log
        after_tiered = ask(OffsetQuery.LAST_TIERED) + 1
        return (
            max(after_tiered, ask(OffsetQuery.LOG_START))
            if log.greatest_log_start()
            else after_tiered
        )


def await_idleness(recorder: Recorder) -> None:
    """Waits for two rounds in which the broker makes no store call for the recorder's topic."""
    gate, log = recorder.testbed.gate, recorder.log
    if gate is None or not log.allowed.tiers or log.chaos.faults or log.is_throttled():
        return

    def further_calls() -> str:
        before = len(gate.journal(log.topic_id))
        recorder.testbed.clock.pause(2 * recorder.deadlines.round_s)
        calls = len(gate.journal(log.topic_id)) - before
        return f"{calls} calls in its last two rounds" if calls else ""

    recorder.await_goal(Goal.IDLENESS, -1, further_calls, nothing)


def await_closed_streams(recorder: Recorder) -> None:
    """Once nothing is read any more. A broker that has stopped had no chance to close its own."""
    gate, log = recorder.testbed.gate, recorder.log
    if gate is None or not (log.follows_kafka and log.allowed.tiers) or log.chaos.stops:
        return
    is_eventful = log.chaos.was_faulted(*READS) or log.chaos.is_replicated or log.allowed.compacts
    if is_eventful and Quirk.KNOWN_EDGES in recorder.probe.quirks:
        return

    def open_streams() -> str:
        changes = Counter(event.change for event in gate.stream_events(log.topic_id))
        left = changes[StreamChange.OPENED] - changes[StreamChange.CLOSED]
        return f"{left} of {changes[StreamChange.OPENED]} are open" if left > 0 else ""

    if open_streams():
        recorder.await_goal(Goal.CLOSED_STREAMS, -1, open_streams, nothing)


def _uploads_at_once(log: LogModel) -> bool:
    """A pass of the cleaner that a quota slows may hold uploads and evictions up too."""
    is_throttled = log.is_throttled(COPY_QUOTA) or (log.allowed.compacts and log.is_throttled())
    return log.policy.uploads and not (log.allowed.copy_lag_ms or is_throttled)


def _has_odd_times(log: LogModel) -> bool:
    return any(not 0 < entry.record.timestamp_ms <= log.now_ms for entry in log.ledger.written)


def _is_past_minimum_lag(log: LogModel) -> bool:
    lag_ms = log.policy.min_compaction_lag_ms
    return not lag_ms or (log.follows_kafka and _first_young(log, lag_ms) == log.ledger.least_end)


def _last_boundary(log: LogModel, at_most: float = inf) -> int:
    """The highest offset at which a segment begins for certain."""
    end = log.ledger.least_end
    boundaries = (b for filler in log.tiers.fillers for b in (filler, filler + 1) if b < end)
    return max((boundary for boundary in boundaries if boundary <= at_most), default=0)


def _before_last_filler(log: LogModel, at_most: float) -> Iterator[Written]:
    """The records that the last filler up to this offset has sealed, the newest first."""
    filler = max((each for each in log.tiers.fillers if each <= at_most), default=0)
    return reversed(log.ledger.between(0, filler))


def _first_younger_than(log: LogModel, age_ms: float, *, caps_times: bool = False) -> int:
    """For retention. The cleaner may have merged segments, whose times are then not known."""
    return 0 if log.allowed.compacts else _first_young(log, age_ms, caps_times=caps_times)


def _first_young(log: LogModel, age_ms: float, *, caps_times: bool = False) -> int:
    """With `caps_times`, a record that is dated ahead ages from its write on.

    A transaction's record counts as young: its marker is dated now, and shields its segment.
    """
    if log.ledger.has_unseen_writes or log.ledger.has_empty_transactions:
        return 0  # the segments' times are not known

    def is_young(entry: Written) -> bool:
        at_ms = entry.record.timestamp_ms
        if caps_times:
            at_ms = min(at_ms, entry.write.end_ms)
        return bool(entry.transaction) or at_ms < 0 or log.now_ms - at_ms <= age_ms

    return next((e.offset for e in log.ledger.written if is_young(e)), log.ledger.least_end)


def _end_of_old_data(log: LogModel) -> int:
    """Where the local age limit puts local start. It rolls an active segment that is too old."""
    age_ms = log.policy.local.age_ms
    first_young = _first_younger_than(log, age_ms, caps_times=age_ms <= 1)
    return first_young if first_young == log.ledger.least_end else _last_boundary(log, first_young)


def _first_of_newest(log: LogModel, size_bytes: float) -> int:
    """Where the newest batches that add up to this size begin, or 0 if that is not known."""
    left_bytes = 0
    is_known = not (log.allowed.compacts or log.allowed.recompresses)
    for span in reversed(log.ledger.spans.values()) if is_known else ():
        left_bytes += span.size_bytes
        if left_bytes >= size_bytes:
            return span.first_offset
    return 0


def _owed_log_start(log: LogModel) -> int:
    limits = log.policy.total
    first_needed = _first_of_newest(log, limits.size_bytes + log.tiers.segment_bytes)
    return _last_boundary(log, at_most=max(_first_younger_than(log, limits.age_ms), first_needed))
