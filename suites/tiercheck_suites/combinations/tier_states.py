"""Brings a tiered topic into each state that its two tiers can rest in, and judges reads of it.

Every partition gets three sealed segments and a tail. The first two segments are the early part,
and the rest is the late part. A state says where each part is.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from itertools import count
from typing import Any

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    TIERED,
    Batch,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Expired,
    FetchReply,
    Isolation,
    Log,
    NotApplicable,
    Operation,
    Record,
    Segment,
    Settings,
    at_least,
    attributed_to,
    delivered_records,
    exactly,
    expect,
    expect_equal,
    expect_error,
    expect_records,
    let_tiering_run,
    needs,
    only_if_owed,
    only_with,
)
from tiercheck_suites.edges.tables import FULL_PROFILE
from tiercheck_suites.either_tier import expect_range
from tiercheck_suites.raw_writes import expect_repeat_known, write_as_a_new_producer

# The states are those of Kafka's segments and tiers.
OF_KAFKAS_TIERS = [
    needs(Capability.TIERING),
    only_if_owed("LSO-07"),
    only_with(Capability.SEGMENTS, Capability.LOCAL_START, Capability.DELETE_RECORDS),
]
AGES_MS = (8 * HOUR_MS, 6 * HOUR_MS, 4 * HOUR_MS, 2 * HOUR_MS)  # of the segments and the tail

_PAUSE_UPLOADS: Settings = {"remote.log.copy.disable": True, **KEEP_LOCAL}


class State(StrEnum):
    """Where the early and the late part of a partition are."""

    NEVER_UPLOADED = "never-uploaded"  # uploads have been paused from the start
    IN_BOTH_TIERS = "in-both-tiers"
    EVICTED = "evicted"  # only the tail is local
    NOTHING_LOCAL = "nothing-local"  # the tail has been rolled and evicted too
    UPLOADS_PAUSED = "uploads-paused"  # the early part is evicted, and the late part waits
    UPLOADS_FAILING = "uploads-failing"  # likewise, since the store refuses it
    DELETES_FAILING = "deletes-failing"  # as evicted, but what is removed stays in the store


_STATE_NEEDS = {
    State.NEVER_UPLOADED: [only_with(Capability.COPY_DISABLE)],
    State.IN_BOTH_TIERS: [needs(Control.UPLOADS)],
    State.UPLOADS_PAUSED: [only_with(Capability.COPY_DISABLE)],
    State.UPLOADS_FAILING: [needs(Control.GATE)],
    State.DELETES_FAILING: [needs(Control.GATE)],
}
UNDISTURBED = [each for each in State if each not in (State.UPLOADS_FAILING, State.DELETES_FAILING)]


def cases(states: Iterable[State] = State) -> list[Any]:
    """The parameters of a check, which are all for the full profile."""
    return [
        pytest.param(state, id=str(state), marks=[*_STATE_NEEDS.get(state, ()), FULL_PROFILE])
        for state in states
    ]


class Partition:
    """A log, its parts, and the offsets at which it must begin and end."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.segments: list[Segment] = []
        self.tail: list[Record] = []
        self.start = self.end = 0
        self.trimmed = "nowhere"
        self.idempotent_batch: Batch | None = None

    def __str__(self) -> str:
        return f"a log that is trimmed {self.trimmed}"

    def add(self, records: list[Record]) -> None:
        """Seals the records as the next segment, or after the third takes them as the tail."""
        if len(self.segments) < len(AGES_MS) - 1:
            self.segments.append(Segment(records, self.log.seal()))
        else:
            self.tail, self.end = records, records[-1].offset + 1


Trims = dict[str, Callable[[Partition], int]]
UNTRIMMED: Trims = {"nowhere": lambda _: 0}
EVERY_TRIM: Trims = UNTRIMMED | {
    "inside the first segment's last batch": lambda each: each.segments[0].last_offset,
    "at the start of the second segment": lambda each: each.segments[1].first_offset,
    "at the start of the late part": lambda each: each.segments[1].filler.offset,
    "inside a batch of the late part": lambda each: each.segments[2].records[1].offset,
    "inside the tail": lambda each: each.tail[1].offset,
    "at its end": lambda each: each.end,
}


class TieredTopic:
    """A topic in one of the states, with a partition for each of the `trims`.

    The records are as old as `AGES_MS` says, and each is younger than the one before. If they are
    `transactional` they are of the present, like their markers, and an aborted and a committed
    transaction each span two segments.
    """

    def __init__(
        self,
        cluster: Cluster,
        state: State,
        trims: Trims = EVERY_TRIM,
        *,
        transactional: bool = False,
        on: Sequence[int] = (),
    ) -> None:
        self.state = state
        self._cluster = cluster
        self._on = on[:1]
        self._heal: Callable[[], None] = lambda: None
        settings = {
            State.NEVER_UPLOADED: _PAUSE_UPLOADS,
            State.IN_BOTH_TIERS: KEEP_LOCAL,
        }.get(state, {})
        self.topic = cluster.create_topic({**TIERED, **settings}, partitions=len(trims), on=on)
        self.partitions = [Partition(log) for log in self.topic.logs]
        self._transaction = cluster.transactional_writer() if transactional else None
        with cluster.wait.summarised(f"{len(trims)} partitions reached the state {state}"):
            for each in self.partitions:
                self._write_early_part(each)
            self._place_early_part()
            for each in self.partitions:
                self._write_late_part(each)
            self._place_late_part()
        for each, (place, offset_of) in zip(self.partitions, trims.items(), strict=True):
            each.trimmed, each.start = place, offset_of(each)
            if each.start:
                each.log.trim(each.start)

    def resume(self) -> None:
        """Ends whatever keeps the segments from being uploaded, evicted and deleted."""
        self._heal()
        if self.state in (State.NEVER_UPLOADED, State.UPLOADS_PAUSED):
            self.topic.alter({"remote.log.copy.disable": False})
        self.topic.alter({"local.retention.bytes": 1, "local.retention.ms": -2})

    def expect_uploads_to_go_on(self) -> None:
        """Resumes, and expects a further segment and all before it to reach the store."""
        self.resume()
        sealed = [each.log.write_segment(each.log.entries(1)) for each in self.partitions]
        for each, segment in zip(self.partitions, sealed, strict=True):
            each.end = segment.filler.offset + 1
            promise = f"{each} and was {self.state} is uploaded and evicted"
            is_evicted = at_least(segment.filler.offset)
            self._cluster.wait.for_promise(
                "stalled-upload", promise, each.log.local_start, is_evicted, state=str(self.state)
            )

    def expect_ends(self) -> None:
        """Both ends of each log are where they were, and the local start lies between them."""
        for each in self.partitions:
            log, state = each.log, str(self.state)
            what = f"the start of {each}"
            expect_equal("wrong-log-start", what, log.log_start(), each.start, state=state)
            # A new leader's high watermark may lag until its followers have fetched from it.
            log.wait.for_promise(
                "lost-write", "each log ends where it did", log.log_end, exactly(each.end)
            )
            with attributed_to("OFF-06"):
                found, expected = log.local_start(), f"a local start within {each}"
                is_within = each.start <= found <= each.end
                expect(is_within, "wrong-offset-answer", expected, found, state=state)

    def tier_boundaries(self, partition: Partition) -> tuple[int, int]:
        """The first offset that is local, and the last that was uploaded, before `resume`."""
        late, tail = partition.segments[1].filler.offset, partition.tail[0].offset
        local_start, uploaded_end = {
            State.NEVER_UPLOADED: (0, 0),
            State.IN_BOTH_TIERS: (0, tail),
            State.NOTHING_LOCAL: (partition.end, partition.end),
            State.UPLOADS_PAUSED: (late, late),
            State.UPLOADS_FAILING: (late, late),
        }.get(self.state, (tail, tail))
        return max(local_start, partition.start), uploaded_end - 1

    def expect_scans(self) -> None:
        """A scan at either isolation level gives all that is retained."""
        for each in self.partitions:
            for isolation in Isolation:
                found = each.log.read(each.start, isolation=isolation)
                read = f"a {isolation.name.lower()} scan of {each}"
                expect_records(read, found, each.log.ledger.visible(isolation, each.start))

    def expect_each_offset_served(self) -> None:
        """A fetch at any retained offset goes on from there, and any other is out of range."""
        for each in self.partitions:
            for isolation in Isolation:
                for offset in range(each.start, each.end):
                    reply = each.log.fetch(offset, isolation=isolation)
                    _expect_reply_from(each, offset, isolation, reply)
            with attributed_to("FETCH-06"):
                expect_range(each.log, each.start, [0, each.start - 1] if each.start else [])

    def expect_one_fetch_of_all_served(self) -> None:
        """A partition that is out of range neither spoils the others nor passes for one of them."""
        for wrong in (self.partitions[0], self.partitions[-1]):
            offsets = {each.log.name: each.start for each in self.partitions}
            replies = self._cluster.probe.fetch(offsets | {wrong.log.name: wrong.end + 1})
            with attributed_to("FETCH-06"):
                request, error = "one partition of a fetch", replies[wrong.log.name].error
                expect_error(request, error, ErrorCode.OFFSET_OUT_OF_RANGE)
            for each in self.partitions:
                if each is not wrong:
                    reply, expected = replies[each.log.name], f"{each} to be in range"
                    is_in_range = reply.error != ErrorCode.OFFSET_OUT_OF_RANGE
                    expect(is_in_range, "unreadable-offset", expected, "OFFSET_OUT_OF_RANGE")
                    if reply.batches:
                        _expect_reply_from(each, each.start, Isolation.READ_UNCOMMITTED, reply)

    def expect_producers_known(self) -> None:
        """Unless its batch has been trimmed away, after which a broker may forget it."""
        for each in self.partitions:
            if each.idempotent_batch and not each.start:
                expect_repeat_known(self._cluster, each.log, each.idempotent_batch)

    def expect_each_time_found(self) -> None:
        """Looks up the time of each record, the millisecond after it, and a time before all."""
        for each in self.partitions:
            times_ms = {record.timestamp_ms for record in each.log.ledger.records}
            for time_ms in sorted({1, *times_ms, *(each + 1 for each in times_ms)}):
                self._expect_time_found(each, time_ms)

    def _expect_time_found(self, partition: Partition, time_ms: int) -> None:
        log = partition.log
        match = [record for record in log.ledger.records if record.timestamp_ms >= time_ms]
        retained = [(r.offset, r.timestamp_ms) for r in match if r.offset >= partition.start]
        expected = retained[0] if retained else (-1, -1)
        what = f"(offset, timestamp) for time {time_ms} in {partition}"
        fields: dict[str, Any] = {"query": "timestamp", "state": str(self.state)}

        def answer() -> tuple[int, int]:
            found = log.list_offset(time_ms)
            return found.offset, found.timestamp_ms

        if len(retained) == len(match):
            expect_equal("wrong-offset-answer", what, answer(), expected, **fields)
            return
        # What a lookup makes of a trimmed segment that is still on disk has a check of its own.
        bases = [o for each in partition.segments for o in (each.first_offset, each.filler.offset)]
        is_uploaded = partition.start <= self.tier_boundaries(partition)[1]
        fields["in_a_trimmed_remote_segment"] = is_uploaded and partition.start not in bases
        with log.wait.summarised("times below log start were looked up"):
            promise = f"{what} is {expected}"
            log.wait.for_promise("wrong-offset-answer", promise, answer, expected.__eq__, **fields)

    def _write_early_part(self, partition: Partition) -> None:
        log, transaction = partition.log, self._transaction
        if transaction is None:
            self._write_dated(partition)
            self._write_dated(partition)
            return
        partition.idempotent_batch = write_as_a_new_producer(self._cluster, log)
        log.write(*log.entries(2), by=transaction)
        partition.add(log.ledger.records[:])
        aborted = log.write(*log.entries(1), by=transaction)
        transaction.abort()
        partition.add(aborted + log.write(*log.entries(1)))

    def _write_late_part(self, partition: Partition) -> None:
        log, transaction = partition.log, self._transaction
        if transaction is None:
            self._write_dated(partition)
            self._write_dated(partition)
            return
        partition.add(log.write(*log.entries(2), by=transaction))
        transaction.commit()
        partition.add(log.write(*log.entries(2)))

    def _write_dated(self, partition: Partition) -> None:
        log = partition.log
        times_ms = count(self._cluster.now_ms() - AGES_MS[len(partition.segments)], 10)
        batches = [[log.entries(1, at_ms=next(times_ms))[0] for _ in range(2)] for _ in range(2)]
        partition.add([record for batch in batches for record in log.write(*batch)])

    def _place_early_part(self) -> None:
        if self.state not in (State.UPLOADS_PAUSED, State.UPLOADS_FAILING):
            return
        for each in self.partitions:
            each.log.wait_until_only_remote(each.segments[-1].last_offset)
        if self.state is State.UPLOADS_PAUSED:
            # The consent to delete must do nothing for as long as tiering stays on.
            self.topic.alter({**_PAUSE_UPLOADS, "remote.log.delete.on.disable": True})
            let_tiering_run(self._cluster, on=self._on)  # it is acknowledged before it is applied
        else:
            self._heal = self._cluster.faults.fail(Operation.COPY, self.topic).heal

    def _place_late_part(self) -> None:
        for each in self.partitions:
            log, last_sealed = each.log, each.segments[-1].filler.offset
            if self.state is State.IN_BOTH_TIERS:
                log.wait_until_uploaded(last_sealed)
            elif self.state in (State.EVICTED, State.NOTHING_LOCAL, State.DELETES_FAILING):
                log.wait_until_only_remote(last_sealed)
        if self.state is State.NOTHING_LOCAL:
            self._evict_the_tails()
        elif self.state is State.DELETES_FAILING:
            fault = self._cluster.faults.fail(Operation.DELETE, self.topic)
            fault.may_stay_idle()  # a check may end before anything is due to go
            self._heal = fault.heal
        elif self.state is not State.IN_BOTH_TIERS and self.state is not State.EVICTED:
            let_tiering_run(self._cluster, on=self._on)
            late = {each.log: each.segments[1].filler.offset for each in self.partitions}
            is_local = all(log.local_start() <= offset for log, offset in late.items())
            self._cluster.wait.witness("the late part stayed local", is_local)

    def _evict_the_tails(self) -> None:
        wait = self._cluster.wait
        self.topic.alter({"local.retention.ms": 1})
        try:
            for each in self.partitions:
                wait.until("the local log is empty", each.log.local_start, at_least(each.end))
        except Expired as expired:
            if expired.starved:
                raise
            raise NotApplicable("the broker keeps an idle tail, which RET-06 judges") from None


def _expect_reply_from(
    partition: Partition, offset: int, isolation: Isolation, reply: FetchReply
) -> None:
    read = f"a {isolation.name.lower()} fetch at offset {offset} of {partition}"
    served_end = reply.batches[-1].header.last_offset + 1
    owed = [r for r in partition.log.ledger.visible(isolation, offset) if r.offset < served_end]
    found = [record for record in delivered_records(reply, isolation) if record.offset >= offset]
    if isolation is Isolation.READ_COMMITTED:
        aborted = set(partition.log.ledger.records) - set(partition.log.ledger.committed)
        shown = [record.offset for record in found if record in aborted]
        with attributed_to("FETCH-07"):
            expect(not shown, "aborted-read", f"{read} to hide aborted records", shown)
    expect_records(read, found, owed)
    with attributed_to("FETCH-08"):
        bounds = (reply.log_start, reply.last_stable_offset, reply.high_watermark)
        what = f"(log start, last stable offset, high watermark) in {read}"
        expect_equal(
            "wrong-partition-state", what, bounds, (partition.start, partition.end, partition.end)
        )
