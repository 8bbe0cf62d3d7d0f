"""Whatever is read was written: once, in order, at its offset, unchanged and free to be read."""

from itertools import pairwise

from tiercheck.history.anomalies import Anomalies, Anomaly, anomaly
from tiercheck.history.events import Event, Fetched, RequestOutcome, Resent, Wrote
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.codes import ErrorCode, Isolation, error_name
from tiercheck.wire.records import Record, describe


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges the records of a fetch, and the offset that a write was given."""
    known = log.ledger.by_offset
    match event:
        case Fetched():
            yield from _order(event)
            for record in event.records:
                if (entry := known.get(record.offset)) is None or entry.record != record:
                    found = _stranger(record, event, log)
                    several = ["several-partitions"] * (event.partitions > 1)
                    yield found._replace(tags=(*found.tags, *several))
                    break  # the rest of the reply would only repeat it
        case Wrote(outcome=RequestOutcome.OK):
            least, greatest = max(log.floor.log_end, log.floor.log_start), log.ledger.greatest_end
            offset = event.records[0].offset
            if offset < least:
                expected = f"a write to get offset {least} or a later one"
                yield anomaly("changed-offset", expected, offset, "offset-reused")
            elif any(r.offset in known and known[r.offset].record != r for r in event.records):
                expected = "a write to get offsets that no other write has"
                yield anomaly("changed-offset", expected, offset, "offset-reused")
            elif offset > greatest:
                expected = f"a write to get an offset up to {greatest}"
                yield anomaly("changed-offset", expected, offset, "gap")
            elif any(later.offset <= earlier.offset for earlier, later in pairwise(event.records)):
                observed = [record.offset for record in event.records]
                yield anomaly("reordered", "a producer's records to get rising offsets", observed)
            elif offset < (stated := log.floor.stated_log_end):
                expected = f"no log end above offset {offset}, which a later write was given"
                yield anomaly("wrong-offset-answer", expected, stated, "too-high", query="log-end")
        case Wrote(error=ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER) if _is_remembered(event, log):
            expected = "a producer's next sequence to be accepted"
            yield anomaly(
                "lost-producer-state", expected, error_name(event.error), "producer-state"
            )
        case Resent():
            yield from _resent(event, log)


def see_isolation(event: Event, log: PortableLog) -> Anomalies:
    """read_committed shows nothing that is aborted, and nothing from the last stable offset on."""
    if not isinstance(event, Fetched) or event.isolation is not Isolation.READ_COMMITTED:
        return
    first_open = log.first_hidden_offset()
    for record in event.records:
        entry = log.ledger.by_offset.get(record.offset)
        if entry is not None and entry.is_aborted:
            yield anomaly("aborted-read", "no aborted record", describe(record), missed=entry)
            return
        if entry is not None and not entry.is_committed and entry.is_in_doubt:
            first_open = min(first_open, entry.offset)  # open or aborted, it is hidden
        if record.offset >= first_open:
            expected = f"nothing from offset {first_open} on, where a transaction is open"
            yield anomaly("read-above-last-stable-offset", expected, describe(record))
            return


def _order(fetch: Fetched) -> Anomalies:
    for earlier, later in pairwise(fetch.records):
        if later.offset <= earlier.offset:
            is_repeat = sum(record.offset == later.offset for record in fetch.records) > 1
            observed = f"offset {later.offset} after {earlier.offset}"
            yield anomaly("duplicate" if is_repeat else "reordered", "rising offsets", observed)
            return


def _stranger(record: Record, fetch: Fetched, log: PortableLog) -> Anomaly:
    here, elsewhere = log.ledger.by_offset.get(record.offset), log.ledger.with_content_of(record)
    if elsewhere is None:
        expected = describe(here.record) if here else f"no record at offset {record.offset}"
        is_redated = here and here.record == record._replace(timestamp_ms=here.record.timestamp_ms)
        tags = ["timestamp"] if is_redated else []
        return anomaly("changed-record", expected, describe(record), *tags)
    is_copy = elsewhere.record in fetch.records or (
        here is None and elsewhere.offset < fetch.offset and not log.allowed.compacts
    )
    expected = f"this record at offset {elsewhere.offset} alone"
    return anomaly(
        "duplicate" if is_copy else "changed-offset", expected, describe(record), "moved"
    )


def _is_remembered(write: Wrote, log: PortableLog) -> bool:
    """Whether the broker must know the sequence that this write goes on from.

    A producer may be forgotten along with its last batch, and any sequence is then taken. But a
    marker makes it known again, without one.
    """
    if write.transaction is None or write.follows_offset is None:
        return True
    return write.follows_offset >= log.greatest_log_start()


def _resent(event: Resent, log: PortableLog) -> Anomalies:
    tags, first = ["producer-state"], log.ledger.by_offset.get(event.original_offset)
    batch = log.ledger.between(first.offset, first.write.records[-1].offset + 1) if first else []
    if batch and all(map(log.reason_to_keep, batch)) and not log.chaos.stops:
        tags.append("nothing-to-clean")
    expected = f"a repeated batch to be recognised as the one at offset {event.original_offset}"
    if event.error == ErrorCode.NONE and event.offset != event.original_offset:
        yield anomaly("duplicate", expected, f"it was appended at {event.offset}", *tags)
    elif event.error not in (ErrorCode.NONE, ErrorCode.DUPLICATE_SEQUENCE_NUMBER):
        yield anomaly("lost-producer-state", expected, error_name(event.error), *tags)
