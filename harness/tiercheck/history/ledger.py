"""The records that a log is known to have held, and the transactions that they belong to."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from sys import maxsize

from tiercheck.history.events import Ended, RequestOutcome, Span, Wrote
from tiercheck.wire.records import Record

MARKER_BYTES = 78
NO_TIMESTAMP = -1
# A coordinator that restarts may write a transaction's marker again.
_MARKERS_PER_TRANSACTION = 2

Content = tuple[object, ...]  # a record without its offset; each write has a distinct one


@dataclass(slots=True)
class Transaction:
    """One transaction, as far as it touches this log."""

    may_begin_at: int = 0  # a broker may spend offsets on it before its first record
    first_offset: int | None = None
    last_offset: int = -1
    commit: bool | None = None  # None until its end is asked for
    has_marker: bool = False
    may_be_aborted: bool = False  # by the broker, at a stop
    marker_offset: int | None = None


@dataclass(slots=True)
class Written:
    """A record that was sent, with the write and the transaction that it was part of."""

    offset: int
    record: Record
    write: Wrote
    transaction: Transaction | None
    bytes_through: int  # at most this much was written up to the end of its batch

    @property
    def is_aborted(self) -> bool:
        """Whether its transaction was asked to abort."""
        return self.transaction is not None and self.transaction.commit is False

    @property
    def is_in_doubt(self) -> bool:
        """Whether the broker may have aborted its transaction unasked."""
        return self.transaction is not None and self.transaction.may_be_aborted

    @property
    def is_committed(self) -> bool:
        """Whether it is outside any transaction, or in one that was asked to commit."""
        return self.transaction is None or self.transaction.commit is True


_OFFSET = attrgetter("offset")


class WriteHistory:
    """Every write to one log, by offset, key and time."""

    def __init__(self, *, is_dense: bool = False, is_concurrent: bool = False) -> None:
        """A log `is_dense` if only records and one marker for each transaction take offsets."""
        self.is_dense = is_dense
        self.is_concurrent = is_concurrent
        self.written: list[Written] = []
        self.by_offset: dict[int, Written] = {}
        self.spans: dict[int, Span] = {}  # of acknowledged batches, by first offset
        self.transactions: defaultdict[int, Transaction] = defaultdict(Transaction)
        self.total_bytes = 0
        self.least_end = 0
        self.dense_end = 0  # also counts markers, and writes that got no answer
        self.largest_batch_bytes = 0
        self.oldest_timestamp_ms: float = inf  # of the records that have one
        self._by_key: defaultdict[bytes | None, list[Written]] = defaultdict(list)
        self._unplaced: dict[Content, Written] = {}
        self._unplaced_keys: Counter[bytes | None] = Counter()
        self._acknowledged_bytes = 0
        self._unsettled: dict[int, Transaction] = {}
        self._greatest_timestamps: list[float] = []  # up to each of `written`
        self._by_content: dict[Content, Written] = {}
        self._in_flight: set[int] = set()  # the `id` of each write that `begin` has counted

    def begin(self, write: Wrote) -> None:
        """Takes a write whose answer is still to come. Another client may read it first."""
        for entry in self._count(write):
            record = entry.record
            self._unplaced[record[2:] if write.may_be_restamped else record[1:]] = entry
        self._unplaced_keys.update(record.key for record in write.records)
        self._in_flight.add(id(write))

    def add(self, write: Wrote) -> None:
        """Takes a write with its outcome."""
        # Even a refused write has made the partition part of the transaction, and due a marker.
        transaction = self._transaction(write.transaction)
        has_begun = id(write) in self._in_flight
        if write.outcome is RequestOutcome.UNKNOWN and not has_begun:
            self.begin(write)
        if write.outcome is not RequestOutcome.OK:
            return
        first, last = write.records[0].offset, write.records[-1].offset
        self.spans[first] = Span(first, last, write.size_bytes, write.crc)
        if transaction is not None:
            transaction.last_offset = last
            if transaction.first_offset is None:
                transaction.first_offset = first
        if has_begun:
            self.place_sighted(write.records)
        else:
            for entry in self._count(write):
                self._place(entry)
        self._acknowledged_bytes += write.size_bytes

    def end(self, ended: Ended) -> None:
        """Takes the end of a transaction."""
        transaction = self.transactions[ended.transaction]
        transaction.commit = ended.commit
        if ended.outcome is RequestOutcome.OK:
            transaction.has_marker = True
            transaction.marker_offset = ended.marker_offset
            self._unsettled.pop(ended.transaction, None)

    def doubt_open_transactions(self) -> None:
        """Takes a stop of a broker that may abort what is open, as a coordinator is free to."""
        for transaction in self._unsettled.values():
            transaction.may_be_aborted = True

    def place_sighted(self, records: list[Record]) -> None:
        """A write that got no answer has happened once it is read."""
        for record in records if self._unplaced else ():
            content = record[1:] if record[1:] in self._unplaced else record[2:]
            entry = self._unplaced.get(content)
            if entry is None or record.offset in self.by_offset:
                continue
            # One that is still in flight can be only where its answer will put it.
            if entry.write.outcome is not RequestOutcome.OK or entry.offset == record.offset:
                del self._unplaced[content]
                self._unplaced_keys[record.key] -= 1
                entry.offset, entry.record = record.offset, record
                self._place(entry)

    def between(self, start: int, end: int) -> list[Written]:
        """The records from offset `start` up to, but not including, `end`."""
        return self.written[self.index_of(start) : self.index_of(end)]

    def index_of(self, offset: int) -> int:
        """How many known records lie below `offset`."""
        return bisect_left(self.written, offset, key=_OFFSET)

    def starting_at(self, offset: int) -> Iterator[Written]:
        """The records from this offset on, in order."""
        return map(self.written.__getitem__, range(self.index_of(offset), len(self.written)))

    def since(self, timestamp_ms: int, start: int) -> Iterator[Written]:
        """The records dated `timestamp_ms` or later, in order and from offset `start` on."""
        first = max(bisect_left(self._greatest_timestamps, timestamp_ms), self.index_of(start))
        entries = map(self.written.__getitem__, range(first, len(self.written)))
        return (entry for entry in entries if entry.record.timestamp_ms >= timestamp_ms)

    def successor(self, entry: Written) -> Written | None:
        """The next committed record of the same key."""
        same_key = self._by_key[entry.record.key]
        for index in range(bisect_right(same_key, entry.offset, key=_OFFSET), len(same_key)):
            if same_key[index].is_committed:
                return same_key[index]
        return None

    def all_keys(self) -> Iterator[bytes | None]:
        """Each key that a known record has."""
        return iter(self._by_key)

    def last_of_key(self, entry: Written) -> Written:
        """The last record of the same key, whether or not it is committed."""
        return self._by_key[entry.record.key][-1]

    @property
    def greatest_end(self) -> int:
        """The log end cannot be above this. Only dense offsets put a bound on it."""
        return self.dense_end if self.is_dense else maxsize

    @property
    def committed_end(self) -> int:
        """The high watermark has been here or above."""
        markers = (each.marker_offset for each in self.transactions.values())
        return max([self.least_end, *(at + 1 for at in markers if at is not None)])

    @property
    def has_empty_transactions(self) -> bool:
        """Whether a marker may lie where no record hints at it."""
        return any(each.first_offset is None for each in self.transactions.values())

    @property
    def has_unseen_writes(self) -> bool:
        """Whether a write without an answer has yet to be read."""
        return bool(self._unplaced)

    def may_have_unseen_successor(self, entry: Written) -> bool:
        """Whether such a write has the same key."""
        return self._unplaced_keys[entry.record.key] > 0

    def with_content_of(self, record: Record) -> Written | None:
        """The written record that equals this one in all but its offset."""
        # Built on demand: only a history with an anomaly needs it.
        if len(self._by_content) < len(self.written):
            self._by_content = {entry.record[1:]: entry for entry in self.written}
        return self._by_content.get(record[1:]) or self._unplaced.get(record[1:])

    @property
    def first_open_offset(self) -> float:
        """Where the first transaction that is open for certain begins, or infinity."""
        return self._first_offset(self._open_for_certain())

    def first_open_offset_retained(self, log_start: float) -> float:
        """The same, among the transactions that still have a record in the log."""
        open_ones = self._open_for_certain()
        return self._first_offset([t for t in open_ones if t.last_offset >= log_start])

    @property
    def first_unsettled_offset(self) -> float:
        """Where the first transaction that may still be open begins, or infinity."""
        if self.is_dense and not self.is_concurrent:
            return self._first_offset(list(self._unsettled.values()))
        return min((each.may_begin_at for each in self._unsettled.values()), default=inf)

    def stable_end_without(self, transaction: int) -> int:
        """The last stable offset must reach this once that transaction has ended."""
        others = (t.may_begin_at for number, t in self._unsettled.items() if number != transaction)
        return min(others, default=self.least_end)

    def _open_for_certain(self) -> list[Transaction]:
        return [t for t in self._unsettled.values() if t.commit is None and not t.may_be_aborted]

    @staticmethod
    def _first_offset(transactions: list[Transaction]) -> float:
        offsets = (each.first_offset for each in transactions if each.first_offset is not None)
        return min(offsets, default=inf)

    def _count(self, write: Wrote) -> list[Written]:
        transaction = self._transaction(write.transaction)
        self.total_bytes += write.size_bytes
        self.dense_end += len(write.records)
        self.largest_batch_bytes = max(self.largest_batch_bytes, write.size_bytes)
        dated = [r.timestamp_ms for r in write.records if r.timestamp_ms != NO_TIMESTAMP]
        self.oldest_timestamp_ms = min([self.oldest_timestamp_ms, *dated])
        # Of concurrent writes, only those that were acknowledged by now are sure to lie before it.
        through = self._acknowledged_bytes if self.is_concurrent else self.total_bytes
        return [Written(r.offset, r, write, transaction, through) for r in write.records]

    def _transaction(self, number: int | None) -> Transaction | None:
        if number is None:
            return None
        if number not in self.transactions:
            self._unsettled[number] = self.transactions[number] = Transaction(self.least_end)
            self.dense_end += _MARKERS_PER_TRANSACTION
            self.total_bytes += _MARKERS_PER_TRANSACTION * MARKER_BYTES
        return self.transactions[number]

    def _place(self, entry: Written) -> None:
        self.by_offset[entry.offset] = entry
        same_key = self._by_key[entry.record.key]
        if entry.offset >= self.least_end:
            self.least_end = entry.offset + 1
            self.written.append(entry)
            same_key.append(entry)
        else:
            insort(self.written, entry, key=_OFFSET)
            insort(same_key, entry, key=_OFFSET)
            del self._greatest_timestamps[self.index_of(entry.offset) :]
        greatest = self._greatest_timestamps
        for later in self.written[len(greatest) :]:
            greatest.append(max(greatest[-1] if greatest else -inf, later.record.timestamp_ms))
