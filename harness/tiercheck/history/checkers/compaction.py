"""What compaction has deleted stays deleted."""

from tiercheck.faults.rules import Operation
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.checkers.losses import missing_from
from tiercheck.history.events import Event, Fetched, Placed
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.records import describe


class Resurrections:
    """Remembers the tombstones that have vanished."""

    def __init__(self) -> None:
        self._purged: dict[bytes | None, int] = {}  # by key: the offset of a vanished tombstone
        self._noticed_ms: dict[int, int] = {}  # by that offset

    def see(self, event: Event, log: PortableLog) -> Anomalies:
        """Judges the values that a fetch shows to have survived."""
        match event:
            case Placed() if log.chaos.changes_leader(event):
                self._purged, self._noticed_ms = {}, {}  # each replica cleans by itself
            case Fetched(is_disturbed=False) if log.allowed.compacts:
                self._note_purged_tombstones(event, log)
                yield from self._first_returned_value(event, log) if self._purged else ()

    def _note_purged_tombstones(self, fetch: Fetched, log: PortableLog) -> None:
        if log.chaos.is_faulty(Operation.READ_SEGMENT):
            return  # what this reply lacks may have been skipped, not removed
        for entry in missing_from(fetch, log):
            is_deletion = entry.record.value is None and entry.is_committed
            if is_deletion and log.ledger.successor(entry) is None:
                self._purged[entry.record.key] = entry.offset
                self._noticed_ms.setdefault(entry.offset, fetch.end_ms)

    def _first_returned_value(self, fetch: Fetched, log: PortableLog) -> Anomalies:
        for record in fetch.records:
            deleted_at = self._purged.get(record.key, -1)
            if record.offset >= deleted_at or record.value is None:
                continue
            if log.ledger.is_concurrent and fetch.start_ms <= self._noticed_ms[deleted_at]:
                continue  # the value may have been read before the tombstone went
            entry = log.ledger.by_offset.get(record.offset)
            if entry and entry.is_committed and not log.ledger.may_have_unseen_successor(entry):
                expected = f"no value older than the removed tombstone at offset {deleted_at}"
                yield anomaly("resurrected-key", expected, describe(record))
                return
