"""Reads that compete: several partitions in one fetch, and both ends of one log in turn."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

from tiercheck.history.chaos import READS
from tiercheck.history.events import Fetched, FetchedSeveral, Goal
from tiercheck.history.policy import FETCH_QUOTA
from tiercheck.outcomes import PromiseBroken
from tiercheck.scenarios.playing.reading import Reading, obstacle_in
from tiercheck.scenarios.steps import ReadAll
from tiercheck.waiting.waits import nothing
from tiercheck.wire.codes import ErrorCode, Isolation, OffsetQuery

_MOST_ROUNDS = 20


class JointScan:
    """One consumer that is assigned every partition."""

    def __init__(self, readings: Sequence[Reading], step: ReadAll) -> None:
        self._step = step
        self._client = readings[0].recorder.client
        self._isolation = Isolation[step.isolation.upper()]
        self._offsets = {
            reading: reading.resolve(start)
            for reading, start in zip(readings, cycle(step.starts), strict=False)
        }
        self._waiting = list(readings)  # those that have not been seen to be at their end

    def run(self) -> None:
        """Fetches until every partition is at its end, or as far as faults and quotas allow."""
        logs = [reading.recorder.log for reading in self._offsets]
        is_hindered = any(e.chaos.is_faulty(*READS) or e.is_throttled(FETCH_QUOTA) for e in logs)
        for _ in range(_MOST_ROUNDS):
            has_moved = self._fetch_all()
            if not self._waiting or (is_hindered and not has_moved):
                return
            if not has_moved and not self._await_movement():
                return

    def _await_movement(self) -> bool:
        first = self._waiting[0]

        def has_moved() -> bool:
            return self._fetch_all() or not self._waiting

        return first.recorder.await_goal(Goal.READ_SEVERAL, self._offsets[first], has_moved)

    def _fetch_all(self) -> bool:
        """Tells whether any partition got further."""
        client, step, start_ms = self._client, self._step, self._client.now_ms()
        asked = {reading.recorder.partition: at for reading, at in self._offsets.items()}
        limits = {"max_bytes": step.max_bytes, "partition_max_bytes": step.partition_max_bytes}
        request = partial(client.probe.fetch, asked, isolation=self._isolation, **limits)
        # As in Kafka's consumer, the first goes last next time, so that each gets its turn.
        order, before = list(self._offsets), dict(self._offsets)
        self._offsets[order[0]] = self._offsets.pop(order[0])
        try:
            replies = client.once(request)
        except PromiseBroken:  # single fetches will tell which partition is damaged
            for reading in order:
                reading.fetch(before[reading], self._isolation)
            self._waiting = []
            return False
        if replies is None:
            return False
        terms = {"max_bytes": step.partition_max_bytes, "partitions": len(order)}
        self._waiting = []
        for reading in order:
            reply, offset = replies[reading.recorder.partition], before[reading]
            self._advance(reading, reading.note(reply, offset, self._isolation, start_ms, **terms))
        filled = [each for each in order if replies[each.recorder.partition].batches]
        if filled:
            first_bytes = replies[filled[0].recorder.partition].batches[0].header.size_bytes
            filled[0].recorder.record(
                FetchedSeveral,
                start_ms,
                max_bytes=step.max_bytes,
                size_bytes=sum(reply.size_bytes for reply in replies.values()),
                oversized_bytes=first_bytes if first_bytes > min(limits.values()) else 0,
            )
        return self._offsets != before

    def _advance(self, reading: Reading, fetched: Fetched) -> None:
        offset = fetched.next_offset
        if fetched.error == ErrorCode.OFFSET_OUT_OF_RANGE:
            offset = max(offset, fetched.log_start or 0)
        if offset > fetched.offset or obstacle_in(fetched, reading.recorder.log):
            self._waiting.append(reading)
        self._offsets[reading] = offset


def read_both_ends(reading: Reading) -> None:
    """A reader at the last record must get it, although another keeps reading the first."""
    recorder, isolation = reading.recorder, Isolation.READ_UNCOMMITTED
    log = recorder.log
    if not log.ledger.written or log.chaos.is_faulty(*READS) or log.is_throttled():
        return
    first, last = reading.ask(OffsetQuery.LOG_START), log.ledger.written[-1].offset

    def obstacle() -> str | None:
        reading.fetch_once(first, isolation)
        return obstacle_in(reading.fetch_once(last, isolation), log)

    if obstacle() and log.is_remote(first) and not log.may_be_remote(last):
        recorder.await_goal(Goal.TAIL_READ, last, obstacle, nothing)
