"""A deleted topic leaves nothing behind: no objects, and no data in its namesake."""

from dataclasses import dataclass

from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Deleted, Event, Fetched, Leftovers, RequestOutcome, Wrote
from tiercheck.history.ledger import WriteHistory
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.records import describe

_FAILED_DELETES, _STOP = "failed deletes", "a stop of the broker"


@dataclass
class _DeletedTopic:
    ledger: WriteHistory
    disturbance: str | None


class Deletion:
    """Remembers the deleted logs that had this topic's name and this partition's number."""

    def __init__(self) -> None:
        self._deleted: list[_DeletedTopic] = []
        self._by_topic_id: dict[str, _DeletedTopic] = {}  # a broker need not give distinct IDs

    def see(self, event: Event, log: PortableLog) -> Anomalies:
        """Judges what a deleted topic left in the store, and what its namesake serves."""
        match event:
            case Deleted():
                self._deleted.append(_DeletedTopic(log.ledger, _disturbance(event, log)))
                self._by_topic_id[log.topic_id] = self._deleted[-1]
            case events.Stopped() | events.NodeLeft():
                self._disturb(_STOP)
            case events.Faulted(operation=Operation.DELETE) if event.action is Action.FAIL:
                self._disturb(_FAILED_DELETES)
            case Wrote(outcome=RequestOutcome.OK) if self._deleted and not log.ledger.dense_end:
                yield from self._old_offsets(event)
            case Fetched() if self._deleted:
                yield from self._old_records(event, log)
            case Leftovers() if event.objects:
                cause = self._by_topic_id[event.topic_id].disturbance or "nothing"
                expected, observed = "no object of the deleted topic", f"{event.objects} objects"
                yield anomaly("orphan-object", expected, observed, disturbed_by=cause)

    def _disturb(self, disturbance: str) -> None:
        for deleted in self._deleted:
            deleted.disturbance = deleted.disturbance or disturbance

    def _old_offsets(self, first_write: Wrote) -> Anomalies:
        offset, old_end = first_write.records[0].offset, self._deleted[-1].ledger.least_end
        # A transaction may take offsets before its first record.
        if first_write.transaction is None and 0 < old_end <= offset:
            observed = f"a first write at offset {offset}, where the deleted topic had ended"
            yield anomaly("data-from-deleted-topic", "a log that begins anew", observed)

    def _old_records(self, fetch: Fetched, log: PortableLog) -> Anomalies:
        for record in fetch.records:
            entry = log.ledger.by_offset.get(record.offset)
            if (entry is None or entry.record != record) and any(
                deleted.ledger.with_content_of(record) for deleted in self._deleted
            ):
                expected = "only the new topic's records"
                yield anomaly("data-from-deleted-topic", expected, describe(record))
                return


def _disturbance(event: Deleted, log: PortableLog) -> str | None:
    if (Operation.DELETE, Action.FAIL) in log.chaos.faults:
        return _FAILED_DELETES
    if log.chaos.may_be_loading:
        return _STOP
    return None if event.uploads_settled else "an upload in flight"
