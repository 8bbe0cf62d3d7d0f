"""A check's own record of what the broker acknowledged."""

from collections.abc import Iterable
from typing import NamedTuple

from tiercheck.checks.expect import expect
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Headers, Record, describe


class Entry(NamedTuple):
    """A record that is yet to be written. Without a timestamp it gets the time of writing."""

    key: bytes | None
    value: bytes | None
    timestamp_ms: int | None = None
    headers: Headers = ()


def put(key: str, value: str, *, at_ms: int | None = None, headers: Headers = ()) -> Entry:
    """An entry that sets a key to a value, with the timestamp `at_ms` if one is given."""
    return Entry(key.encode(), value.encode(), at_ms, headers)


def tombstone(key: str, *, at_ms: int | None = None) -> Entry:
    """An entry without a value, which deletes the key from a compacted topic."""
    return Entry(key.encode(), None, at_ms)


class Ledger:
    """The `records` that the broker acknowledged on one partition, in offset order."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._uncommitted: set[int] = set()  # offsets in open and in aborted transactions

    def add(self, records: Iterable[Record], *, committed: bool = True) -> None:
        """Adds acknowledged records. An offset that does not ascend fails the check."""
        for record in records:
            last = self.records[-1].offset if self.records else -1
            expect(
                record.offset > last, "reused-offset", f"an offset above {last}", describe(record)
            )
            self.records.append(record)
            if not committed:
                self._uncommitted.add(record.offset)

    def commit(self, records: Iterable[Record]) -> None:
        """Notes that the transaction with these records was committed."""
        self._uncommitted -= {record.offset for record in records}

    @property
    def first_offset(self) -> int:
        """The offset of the first record, or 0 without one. A partition need not begin at 0."""
        return self.records[0].offset if self.records else 0

    @property
    def committed(self) -> list[Record]:
        """The records that are in no open or aborted transaction."""
        return [record for record in self.records if record.offset not in self._uncommitted]

    def visible(self, isolation: Isolation, start: int = 0) -> list[Record]:
        """The records that a reader at this isolation level is owed from `start` on."""
        records = self.committed if isolation is Isolation.READ_COMMITTED else self.records
        return [record for record in records if record.offset >= start]

    def superseded(self, before_offset: int) -> list[Record]:
        """The records that compaction up to `before_offset` has to remove."""
        records = [record for record in self.committed if record.offset < before_offset]
        newest = {record.key: record for record in records}
        return [record for record in records if newest[record.key] != record]
