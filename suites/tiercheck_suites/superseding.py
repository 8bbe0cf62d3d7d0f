"""What the checks of compaction share: superseding a record, and expecting that it stays."""

from tiercheck.api import (
    Log,
    Record,
    expect_present,
    expect_subsequence,
    put,
)

WRONG_TABLE = ("lost-latest-value", "resurrected-key")


def overwrite(log: Log, key: str, *, at_ms: int | None = None) -> tuple[Record, Record]:
    """Writes two values of a key, and returns the older and the newer record."""
    (older,), (newer,) = (log.write(put(key, value, at_ms=at_ms)) for value in ("older", "newer"))
    return older, newer


def expect_kept(log: Log, records: list[Record], what: str) -> None:
    """Expects a scan to show these records, which the cleaner may not remove yet."""
    found = log.read()
    expect_subsequence("a scan", found, log.ledger.records)
    expect_present(f"a scan, for {what},", found, records, kind="removed-too-early")
