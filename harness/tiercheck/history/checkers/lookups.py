"""Lookups by time name the right retained record, in whichever tier it is."""

from collections.abc import Iterator

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.chaos import READS
from tiercheck.history.checkers.losses import missing_from
from tiercheck.history.events import Event, Fetched, LookedUp, Placed, Stopped
from tiercheck.history.ledger import Written
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.codes import Isolation, OffsetQuery, error_name

_NONE = -1


class Lookups:
    """Remembers the offsets that this leader's reads have shown to be cleaned away."""

    def __init__(self) -> None:
        self._removed: set[int] = set()

    def see(self, event: Event, log: PortableLog) -> Anomalies:
        """Judges the answer to a lookup by time, or for the greatest timestamp."""
        match event:
            case Placed() | Stopped():
                self._removed.clear()
            case Fetched(isolation=Isolation.READ_UNCOMMITTED) if not log.allowed.tiers:
                self._removed.update(entry.offset for entry in missing_from(event, log))
            case LookedUp() if not (event.error and log.chaos.is_faulty(*READS)):
                is_greatest = event.query == OffsetQuery.MAX_TIMESTAMP
                yield from (self._greatest if is_greatest else self._first_since)(event, log)

    def _first_since(self, lookup: LookedUp, log: PortableLog) -> Anomalies:
        expected, owed = "a retained record of that time or later", None
        if not (answer := self._problem_with(lookup, log, least_ms=lookup.query)):
            owed = next(_owed_since(lookup.query, log), None)
            is_committed = lookup.isolation is Isolation.READ_COMMITTED
            if owed and is_committed and owed.offset >= log.floor.last_stable_offset:
                return
            # The answer may be a marker's offset, since markers have timestamps too.
            if owed is None or 0 <= lookup.offset <= owed.offset:
                return
            expected, answer = f"offset {owed.offset} or an earlier one", "too late"
        expected = f"a lookup for time {lookup.query} to give {expected}"
        found = anomaly("wrong-offset-answer", expected, lookup.offset, missed=owed)
        yield found._replace(fields={"query": "timestamp", "answer": answer})

    def _greatest(self, lookup: LookedUp, log: PortableLog) -> Anomalies:
        expected, owed = "a retained record", None
        if not (answer := self._problem_with(lookup, log, least_ms=_NONE)):
            missed = list(_owed_since(lookup.timestamp_ms + 1, log))
            # A local one comes first, or a broker that ignores the store would be excused for it.
            local = [entry for entry in missed if not log.may_be_remote(entry.offset)]
            if not (
                owed := max(local or missed, key=lambda e: e.record.timestamp_ms, default=None)
            ):
                return
            expected = f"offset {owed.offset}, whose timestamp is greater"
            answer = "none" if lookup.offset == _NONE else "not the greatest"
        expected = f"ListOffsets -3 to give {expected}"
        found = anomaly("wrong-offset-answer", expected, lookup.offset, missed=owed)
        yield found._replace(fields={"query": "max-timestamp", "answer": answer})

    def _problem_with(self, lookup: LookedUp, log: PortableLog, least_ms: int) -> str | None:
        """What is wrong with the named record itself, whatever others there are."""
        if lookup.error:
            return error_name(lookup.error)
        if lookup.offset == _NONE:
            return None
        if lookup.offset < log.floor.log_start:
            return "below log start"
        if lookup.isolation is Isolation.READ_COMMITTED and lookup.offset >= max(
            log.first_hidden_offset(), log.greatest_log_start()
        ):
            return "above the last stable offset"
        if lookup.offset in self._removed:
            return "a removed record"
        if (entry := log.ledger.by_offset.get(lookup.offset)) is None:
            ledger = log.ledger
            following = None if ledger.is_dense else next(ledger.starting_at(lookup.offset), None)
            is_gap = following is not None and following.record.timestamp_ms >= least_ms
            may_hide = is_gap or ledger.transactions or ledger.has_unseen_writes
            is_hidden = may_hide and lookup.offset < ledger.greatest_end
            return None if is_hidden and lookup.timestamp_ms >= least_ms else "no such record"
        is_right = least_ms <= entry.record.timestamp_ms == lookup.timestamp_ms
        return None if is_right else "wrong timestamp"


def _owed_since(timestamp_ms: int, log: PortableLog) -> Iterator[Written]:
    dated = log.ledger.since(timestamp_ms, log.greatest_log_start())
    return (entry for entry in dated if entry.offset < log.floor.log_end and log.must_hold(entry))
