"""What only raw batches show: their ranges, checksums, epochs and horizons, and the markers."""

from itertools import pairwise

from tiercheck.faults.rules import Operation
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import (
    Ended,
    EpochStated,
    Event,
    Fetched,
    Placed,
    RequestOutcome,
    Span,
    Wrote,
)
from tiercheck.history.model import LogModel

# The broker's clock sets a horizon, and may differ a little from ours.
_CLOCK_SKEW_MS = 60_000


class Headers:
    """Remembers each batch's header, and the batches that a cleaner has to keep."""

    def __init__(self) -> None:
        self._seen: dict[int, Span] = {}  # each batch as it was last read, by its first offset
        self._markers: dict[int, Ended] = {}  # by offset
        self._last_idempotent: int | None = None

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the headers of a fetch's batches."""
        match event:
            case Placed() if log.chaos.changes_leader(event):
                # Each replica's cleaner sets its own horizons.
                self._seen = {at: s._replace(horizon_ms=None) for at, s in self._seen.items()}
            case Wrote(outcome=RequestOutcome.OK, idempotent=True):
                self._last_idempotent = event.records[0].offset
            case Ended(marker_offset=int(offset)):
                self._markers[offset] = event
            case EpochStated() if event.epoch >= 0 and not log.allowed.compacts:
                holders = (s for s in self._seen.values() if s[0] <= event.offset <= s[1])
                if (holder := next(holders, None)) and holder.leader_epoch != event.epoch:
                    expected = f"the epoch {holder.leader_epoch} for offset {event.offset}"
                    yield anomaly("wrong-epoch", expected, event.epoch)
            case Fetched() if event.batches:
                spans = event.batches
                if event.is_disturbed and log.chaos.is_replicated:  # it may be any replica's
                    spans = [span._replace(horizon_ms=None) for span in spans]
                for span in spans:
                    found = [*_unlike_written(span, event, log), *self._unlike_before(span, log)]
                    if found:
                        yield from found
                        break
                self._seen.update((span.first_offset, span) for span in spans)
                if not log.allowed.compacts:
                    yield from _holes(event, log)
                elif not log.chaos.is_faulty(Operation.READ_SEGMENT):
                    yield from self._missing(event, log)

    def _unlike_before(self, span: Span, log: LogModel) -> Anomalies:
        before, where = self._seen.get(span.first_offset, span), f"the batch at {span.first_offset}"
        if span.leader_epoch < 0 or span.leader_epoch != before.leader_epoch:
            expected = f"{where} to keep the leader epoch that it was written in"
            yield anomaly("changed-batch", expected, span.leader_epoch, "epoch")
        entry = log.ledger.by_offset.get(span.first_offset)
        if span.horizon_ms is None or entry is None:
            return
        earliest_ms = entry.write.start_ms + log.allowed.delete_retention_ms - _CLOCK_SKEW_MS
        # At any time, the copy that an earlier leader uploaded may take the place of this one's.
        may_be_anothers = log.chaos.leader_changes and log.allowed.tiers
        if before.horizon_ms not in (None, span.horizon_ms) and not may_be_anothers:
            expected = f"{where} to keep its horizon, {before.horizon_ms}"
            yield anomaly("wrong-horizon", expected, span.horizon_ms)
        elif span.horizon_ms < earliest_ms:
            expected = f"{where} to have a horizon after {earliest_ms}"
            yield anomaly("wrong-horizon", expected, span.horizon_ms)

    def _missing(self, fetch: Fetched, log: LogModel) -> Anomalies:
        """Batches that a cleaner has to keep, even with no record of a client's in them."""
        covered = range(max(fetch.offset, log.greatest_log_start()), fetch.next_offset)
        last, firsts = self._last_idempotent, {span.first_offset for span in fetch.batches}
        if last is not None and last in covered and last not in firsts:
            expected = f"a producer's last batch, at {last}, to stay even when it is emptied"
            yield anomaly("lost-producer-state", expected, "it is gone")
        present = {span.first_offset for span in fetch.batches if span.is_marker}
        for offset in covered if self._markers else ():
            if offset in present or (ended := self._markers.get(offset)) is None:
                continue
            transaction = log.ledger.transactions[ended.transaction]
            records = log.ledger.between(transaction.first_offset or 0, offset)
            if log.now_ms - ended.start_ms < log.allowed.delete_retention_ms:
                why = "it is within delete.retention.ms"
            elif any(each.transaction is transaction and log.must_hold(each) for each in records):
                why = "a record of its transaction remains"
            else:
                continue
            expected = f"the marker at {offset} to stay, as {why}"
            yield anomaly("marker-removed-early", expected, "it is gone")


def _unlike_written(span: Span, fetch: Fetched, log: LogModel) -> Anomalies:
    entry = log.ledger.by_offset.get(span.first_offset)
    if entry is None or entry.write.outcome is not RequestOutcome.OK:
        return  # a marker, or a write that got no answer
    if log.ledger.is_concurrent and entry.write.crc is None:
        return  # a library chose the batches
    first, last = entry.write.records[0].offset, entry.write.records[-1].offset
    expected = f"the batch {first}..{last} as it was written"
    if span[:2] != (first, last):
        observed = f"{span.first_offset}..{span.last_offset}"
        yield anomaly("changed-batch", expected, observed, "range")
    elif log.allowed.restamps or log.allowed.recompresses:
        return  # the broker has made a checksum of its own
    elif log.allowed.tiers and not log.allowed.compacts and span.crc != entry.write.crc:
        tag = "entered-part-way" if span.first_offset < fetch.offset else "checksum"
        yield anomaly("changed-batch", expected, "another checksum", tag)


def _holes(fetch: Fetched, log: LogModel) -> Anomalies:
    """Where a client's record is missing, it is a lost write. Here no record shows the hole."""
    for earlier, later in pairwise(fetch.batches):
        start = earlier.last_offset + 1
        is_hole = later.first_offset > start and not log.ledger.has_unseen_writes
        if is_hole and not log.ledger.between(start, later.first_offset):
            yield anomaly("changed-offset", f"a batch at offset {start}", "a hole", "gap")
            return
