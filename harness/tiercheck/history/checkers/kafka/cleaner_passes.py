"""Kafka's cleaner works from log start onwards, so a pass leaves nothing removable behind it."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Awaited, Event, Fetched, Goal, Placed
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.wire.records import describe

# One pass stamps a tombstone and a later one removes it. The third allows for a shared millisecond.
_PASSES_TO_REMOVE_A_TOMBSTONE = 3


class CleanerPasses:
    """Remembers the cleaner's finished passes."""

    def __init__(self) -> None:
        self._passes: list[int] = []  # the offset that each finished pass is known to have passed
        self._keeps_tombstones = False

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the records that a fetch shows to have survived."""
        self._keeps_tombstones |= log.policy.compacts and log.policy.delete_retention_ms > 0
        self._keeps_tombstones |= log.chaos.is_replicated  # it may wait for the other replicas
        match event:
            case Placed() if log.chaos.changes_leader(event):
                self._passes = []  # each replica cleans by itself
            case Awaited(goal=Goal.CLEANING, reached=True):
                self._passes.append(event.offset)
            case Fetched(is_disturbed=False) if self._passes:
                for record in event.records:
                    entry = log.ledger.by_offset.get(record.offset)
                    if entry is not None and (found := list(self._survivor(entry, log))):
                        yield from found
                        return

    def _survivor(self, entry: Written, log: LogModel) -> Anomalies:
        record, passed = entry.record, self._passes[-1]
        if entry.offset >= passed:
            return
        successor = log.ledger.successor(entry)
        expected = f"it to be gone, as the cleaner has passed offset {passed}"
        if entry.is_aborted:
            yield anomaly("not-compacted", expected, describe(record), "aborted")
        elif successor is not None and successor.offset < passed and record.key is not None:
            tag = "deleted" if successor.record.value is None else "superseded"
            yield anomaly("not-compacted", expected, describe(record), tag)
        elif record.value is None and self._is_overdue(entry):
            yield anomaly("tombstone-never-removed", expected, describe(record))

    def _is_overdue(self, tombstone: Written) -> bool:
        latest = self._passes[-_PASSES_TO_REMOVE_A_TOMBSTONE:]
        is_enough = len(latest) == _PASSES_TO_REMOVE_A_TOMBSTONE and tombstone.offset < latest[0]
        return is_enough and not self._keeps_tombstones
