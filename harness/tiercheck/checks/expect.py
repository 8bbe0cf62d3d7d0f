"""Assertions that fail with a violation: a kind, what was expected and what was seen."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tiercheck.outcomes import FieldValue, broken
from tiercheck.waiting.waits import shorten
from tiercheck.wire.codes import ErrorCode, error_name
from tiercheck.wire.records import Record, brief, describe


def expect(holds: object, kind: str, expected: str, observed: object, **fields: FieldValue) -> None:
    """Fails the check with a violation of this `kind` unless `holds` is true.

    `expected` and `observed` are for the reader. Known issues match on `kind` and `fields`.
    """
    if not holds:
        raise broken(kind, expected=expected, observed=shorten(observed), **fields)


def expect_equal(
    kind: str, what: str, observed: object, expected: object, **fields: FieldValue
) -> None:
    """Fails the check unless the two are equal. `what` names the value in the message."""
    expect(observed == expected, kind, f"{what} to be {shorten(expected)}", observed, **fields)


def expect_error(request: str, observed: int, expected: ErrorCode, **fields: FieldValue) -> None:
    """Fails the check with `wrong-error` unless the request got the expected error code."""
    name = error_name(observed)
    wanted = f"{expected.name} for {request}"
    expect(observed == expected, "wrong-error", wanted, name, error=name, **fields)


def expect_records(read: str, observed: Sequence[Record], expected: Sequence[Record]) -> None:
    """Fails the check unless the read gave exactly these records, in this order.

    `read` names the read in the message, as in "a scan after the restart".
    """
    expect_subsequence(read, observed, expected)
    expect_present(read, observed, expected)


def expect_subsequence(read: str, observed: Sequence[Record], written: Iterable[Record]) -> None:
    """Fails the check unless the read gave only written records, each once, unchanged and in order.

    Some may be missing, as after compaction.
    """
    offsets = [record.offset for record in observed]
    repeated = [offset for offset, times in Counter(offsets).items() if times > 1]
    expect(
        not repeated, "duplicate", f"{read} to give each offset once", f"{ranges(repeated)} again"
    )
    expect(offsets == sorted(offsets), "reordered", f"{read} to ascend", offsets)
    by_offset = {record.offset: record for record in written}
    offset_by_content = {record[1:]: record.offset for record in by_offset.values()}
    for record in observed:
        if (original := by_offset.get(record.offset)) == record:
            continue
        fields = {}
        if (moved_from := offset_by_content.get(record[1:])) is not None:
            kind, expected = "changed-offset", f"this record at offset {moved_from}"
        elif original is None:
            kind, expected = "unexpected-record", f"nothing at offset {record.offset}"
        else:
            kind, expected = "changed-record", describe(original)
            parts = zip(Record._fields, original, record, strict=True)
            fields["changed"] = ", ".join(name for name, was, now in parts if was != now)
        raise broken(
            kind, expected=f"{read} to give {expected}", observed=describe(record), **fields
        )


def expect_present(
    read: str, observed: Iterable[Record], expected: Iterable[Record], kind: str = "lost-write"
) -> None:
    """Fails the check unless the read gave each expected record. It may give others too."""
    wanted = set(expected)
    missing = [record.offset for record in wanted - set(observed)]
    expect(
        not missing,
        kind,
        f"{read} to include offsets {ranges(record.offset for record in wanted)}",
        f"{ranges(missing)} missing or changed",
    )


def fold(records: Iterable[Record]) -> dict[bytes, bytes]:
    """The table that a consumer builds: the last value of each key that is not deleted."""
    table = {record.key: record.value for record in records}
    return {key: value for key, value in table.items() if key is not None and value is not None}


def expect_table(
    read: str, observed: Mapping[bytes, bytes], expected: Mapping[bytes, bytes]
) -> None:
    """Fails the check unless two tables from `fold` are equal, and names the first wrong key."""
    for key in sorted({*observed, *expected}):
        kind = "lost-latest-value" if key in expected else "resurrected-key"
        wanted = f"{read} to end with {brief(key)} = {brief(expected.get(key))}"
        expect(observed.get(key) == expected.get(key), kind, wanted, brief(observed.get(key)))


def ranges(offsets: Iterable[int]) -> str:
    """Writes offsets briefly for a message, as in "3..5, 9"."""
    runs: list[list[int]] = []
    for offset in sorted(offsets):
        if runs and offset <= runs[-1][1] + 1:
            runs[-1][1] = offset
        else:
            runs.append([offset, offset])
    return ", ".join(f"{low}..{high}" if high > low else str(low) for low, high in runs) or "none"
