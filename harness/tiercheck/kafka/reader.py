"""Reads one partition through the raw probe, retrying only what the protocol lets clients retry."""

from collections.abc import Callable, Iterator
from itertools import chain, count, repeat
from typing import TypeVar

from tiercheck.kafka.probe import (
    DEFAULT_MAX_BYTES,
    DEFAULT_PARTITION_MAX_BYTES,
    FetchReply,
    OffsetAnswer,
    Probe,
)
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import PromiseBroken, Violation, broken
from tiercheck.waiting.waits import Expired, Waits
from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import (
    RETRIABLE_ERRORS,
    ErrorCode,
    Isolation,
    MalformedData,
    OffsetQuery,
    error_name,
)
from tiercheck.wire.records import Record

Reply = TypeVar("Reply", FetchReply, OffsetAnswer)

_EMPTY_REPLIES_AT_AN_UNUSED_END = 3  # one or two may only mean that the broker needed more time


class OutOfRange(PromiseBroken):
    """A read that was owed data got OFFSET_OUT_OF_RANGE. It says where, to help find the cause."""

    def __init__(self, name: TopicPartition, offset: int, expected: str, observed: str) -> None:
        fields = {"error": ErrorCode.OFFSET_OUT_OF_RANGE.name}
        super().__init__(Violation("unreadable-offset", expected, observed, {**fields}))
        self.partition = name
        self.offset = offset


class PartitionReader:
    """Reads the partition `name` by raw requests, and retries only what a client may retry."""

    def __init__(self, name: TopicPartition, probe: Probe, wait: Waits) -> None:
        self.name = name
        self._probe = probe
        self.wait = wait
        self._unused_ends: set[tuple[int, int, Isolation]] = set()  # from, below, and for whom

    def log_start(self) -> int:
        """The earliest offset, by ListOffsets -2."""
        return self.list_offset(OffsetQuery.LOG_START).offset

    def log_end(self) -> int:
        """The high watermark, by ListOffsets -1."""
        return self.list_offset(OffsetQuery.LOG_END).offset

    def last_stable_offset(self) -> int:
        """The offset up to which a `read_committed` reader may read."""
        return self.list_offset(OffsetQuery.LOG_END, Isolation.READ_COMMITTED).offset

    def local_start(self) -> int:
        """The earliest local offset, by ListOffsets -4."""
        return self.list_offset(OffsetQuery.LOCAL_START).offset

    def last_tiered(self) -> int:
        """The latest tiered offset, by ListOffsets -5."""
        return self.list_offset(OffsetQuery.LAST_TIERED).offset

    def list_offset(
        self, query: OffsetQuery | int, isolation: Isolation = Isolation.READ_UNCOMMITTED
    ) -> OffsetAnswer:
        """The answer to ListOffsets for a timestamp or a special query.

        An error fails the check.
        """
        answer = self._settled(lambda: self._probe.list_offset(self.name, query, isolation))
        if answer.error:
            error = error_name(answer.error)
            expected = f"an answer to ListOffsets {int(query)}"
            raise broken("no-offset-answer", expected=expected, observed=error, error=error)
        return answer

    def try_fetch(self, offset: int) -> FetchReply:
        """The first reply that a client would not retry. It may be empty, or an error."""
        return self._settled(
            lambda: self._probe.fetch({self.name: offset})[self.name],
            lambda reply: reply.names_partition,
        )

    def fetch(
        self,
        offset: int,
        *,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
        partition_max_bytes: int = DEFAULT_PARTITION_MAX_BYTES,
        max_bytes: int = DEFAULT_MAX_BYTES,
        within_s: float | None = None,
    ) -> FetchReply:
        """Fetches until a reply gets past `offset`, since empty replies are legal.

        An error, or no data by the deadline, fails the check.
        """
        return self._fetch(offset, isolation, (partition_max_bytes, max_bytes), within_s)

    def _fetch(
        self,
        offset: int,
        isolation: Isolation,
        limits_bytes: tuple[int, int],
        within_s: float | None = None,
        end: int | None = None,
    ) -> FetchReply:
        """With an `end`, the reply may be empty if the log is shown to hold nothing before it."""
        partition_max_bytes, max_bytes = limits_bytes

        ordinary_ms = self._probe.ordinary_wait_ms(isolation)
        # A broker that reads from its store may give up when the wait is over, and send nothing.
        longest_ms = max(ordinary_ms, int(self.wait.deadlines.prompt_s * 1000))
        waits_ms = chain([ordinary_ms] * 2, [min(4 * ordinary_ms, longest_ms)], repeat(longest_ms))
        empty_replies = count(1)

        def is_at_an_unused_end(reply: FetchReply) -> bool:
            if end is None or reply.batches or reply.high_watermark < end:
                return False
            if self._may_end_before(offset) and (
                next(empty_replies) >= _EMPTY_REPLIES_AT_AN_UNUSED_END
            ):
                self._unused_ends.add((offset, end, isolation))
            return (offset, end, isolation) in self._unused_ends

        def once() -> FetchReply:
            return self._probe.fetch(
                {self.name: offset},
                isolation=isolation,
                partition_max_bytes=partition_max_bytes,
                max_bytes=max_bytes,
                max_wait_ms=next(waits_ms),
            )[self.name]

        def advances(reply: FetchReply) -> bool:
            if any(batch.header.last_offset >= offset for batch in reply.batches):
                return True
            if is_at_an_unused_end(reply):
                return True
            # Unused offsets may lie before an open transaction, whose first batch then proves it.
            if end is None or isolation is not Isolation.READ_COMMITTED or reply.batches:
                return False
            is_held = reply.high_watermark > reply.last_stable_offset >= end
            following = self.try_fetch(offset).batches if is_held else ()
            return bool(following) and following[0].header.base_offset >= end

        reply = self._settled(once, advances, within_s)
        if reply.error or not advances(reply):
            error, expected = error_name(reply.error), f"a fetch at offset {offset} to return data"
            if reply.error == ErrorCode.OFFSET_OUT_OF_RANGE:
                raise OutOfRange(self.name, offset, expected, error)
            raise broken(
                "unreadable-offset" if reply.error else "stalled-read",
                expected=expected,
                observed=error if reply.error else "replies with neither data nor an error",
                error=error,
            )
        return reply

    def replies(
        self,
        start: int | None = None,
        end: int | None = None,
        *,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
        partition_max_bytes: int = DEFAULT_PARTITION_MAX_BYTES,
    ) -> Iterator[tuple[int, FetchReply]]:
        """Yields each fetch offset and its reply, by default for all that is readable.

        Without a `start` it follows log start, should that overtake it.
        """
        offset = self.log_start() if start is None else start
        doubts_the_end, limits_bytes = end is None, (partition_max_bytes, DEFAULT_MAX_BYTES)
        end = self.list_offset(OffsetQuery.LOG_END, isolation).offset if end is None else end
        while offset < end and (offset, end, isolation) not in self._unused_ends:
            try:
                reply = self._fetch(offset, isolation, limits_bytes, end=end)
            except OutOfRange:
                if start is not None or (log_start := self.log_start()) <= offset:
                    raise
                offset = log_start
                continue
            if not reply.batches:
                return
            yield offset, reply
            # By the batch, not by its last record: compaction may have removed that one.
            offset = max(batch.header.last_offset for batch in reply.batches) + 1
            if doubts_the_end and offset >= end:
                doubts_the_end, end = False, self._true_end(end, offset, reply, isolation)

    def misstated_end(self) -> Violation | None:
        """How a fetch at the log end that ListOffsets gives contradicts that answer, if it does."""
        end, wait_ms = self.log_end(), self._probe.ordinary_wait_ms()
        reply = self._settled(
            lambda: self._probe.fetch({self.name: end}, max_wait_ms=wait_ms)[self.name]
        )
        served = max((batch.header.last_offset for batch in reply.batches), default=-1)
        # It is asked again, since a write may have come in between.
        if served >= end and (again := self.log_end()) <= served:
            expected, side, end = f"a log end above {served}, which a fetch returns", "low", again
        elif 0 <= reply.high_watermark < end <= self.log_end():
            expected, side = f"the log end to be {reply.high_watermark}, as a fetch says", "high"
        else:
            return None
        fields = {"query": "log-end", "answer": f"too {side}"}
        return Violation("wrong-offset-answer", expected, str(end), {**fields})

    def batches(self, start: int | None = None) -> list[Batch]:
        """The batches from `start` to the end as the broker sends them, with markers and aborted
        ones.
        """
        return [
            batch
            for offset, reply in self.replies(start)
            for batch in reply.batches
            if batch.header.last_offset >= offset
        ]

    def scan(
        self,
        start: int | None = None,
        end: int | None = None,
        *,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
        partition_max_bytes: int = DEFAULT_PARTITION_MAX_BYTES,
    ) -> Iterator[Record]:
        """Yields the records, and fetches only as the caller asks for more.

        Repeats and disorder are passed on, for the check to judge.
        """
        for offset, reply in self.replies(
            start, end, isolation=isolation, partition_max_bytes=partition_max_bytes
        ):
            for record in delivered_records(reply, isolation):
                if record.offset >= offset and (end is None or record.offset < end):
                    yield record

    def read(
        self, start: int | None = None, *, isolation: Isolation = Isolation.READ_UNCOMMITTED
    ) -> list[Record]:
        """All the records from `start`, by default from log start, to the readable end."""
        return list(self.scan(start, isolation=isolation))

    def read_to_the_end(self, start: int, isolation: Isolation) -> tuple[list[Record], int]:
        """Like `read`, and also gives the position that a consumer reaches by the same read.

        That is below the readable end if unused offsets come last.
        """
        records, position = list[Record](), start
        for offset, reply in self.replies(start, isolation=isolation):
            records += (r for r in delivered_records(reply, isolation) if r.offset >= offset)
            position = max(batch.header.last_offset for batch in reply.batches) + 1
        return records, position

    def _last_served(self, start: int, offset: int) -> int:
        """The highest offset from `start` to `offset` that a batch covers, or else `offset`."""
        headers = (b.header for _, reply in self.replies(start, offset + 1) for b in reply.batches)
        served = (each.last_offset for each in headers if each.base_offset <= offset)
        return min(offset, max(served, default=offset))

    def _may_end_before(self, offset: int) -> bool:
        """Whether the offsets from here to the log end may all be unused."""
        return False

    def _true_end(self, stated: int, read_to: int, last: FetchReply, isolation: Isolation) -> int:
        """Where a scan must end, so that a wrong log end neither hides records nor stays hidden."""
        is_committed = isolation is Isolation.READ_COMMITTED
        shown = last.last_stable_offset if is_committed else max(read_to, last.high_watermark)
        if shown <= stated or shown <= self.list_offset(OffsetQuery.LOG_END, isolation).offset:
            return stated
        if (violation := self.misstated_end()) is None:
            return stated
        if all(each.fields != violation.fields for each in self.wait.breaches):
            self.wait.breaches.append(violation)
        return shown

    def _settled(
        self,
        request: Callable[[], Reply],
        is_useful: Callable[[Reply], bool] = lambda _: True,
        within_s: float | None = None,
    ) -> Reply:
        """Repeats `request` until its answer is final, or gives the last one at the deadline."""
        replies: list[Reply] = []

        def is_final() -> bool:
            replies[:] = [reply := request()]
            return reply.error not in RETRIABLE_ERRORS if reply.error else is_useful(reply)

        try:
            self.wait.poll("the broker gives a final answer", is_final, within_s=within_s)
        except Expired as expired:
            if expired.starved:
                raise
        return replies[0]


def delivered_records(reply: FetchReply, isolation: Isolation) -> Iterator[Record]:
    """The records of a reply that a consumer hands to its application.

    The broker also sends markers and aborted records, which this filters as a client does.
    """
    listed = reply.aborted if isolation is Isolation.READ_COMMITTED else ()
    pending = sorted(listed, key=lambda entry: entry.first_offset, reverse=True)
    aborting: set[int] = set()
    try:
        for batch in reply.batches:
            header = batch.header
            while pending and pending[-1].first_offset <= header.last_offset:
                aborting.add(pending.pop().producer_id)
            if header.is_control:
                if batch.marker_commits() is False:
                    aborting.discard(header.producer_id)
            elif not (header.is_transactional and header.producer_id in aborting):
                yield from batch.records()
    except MalformedData as error:
        raise broken("corrupt-batch", expected="intact records", observed=str(error)) from error
