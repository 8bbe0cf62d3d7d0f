"""A reply leaves out nothing that compaction, retention or trimming has no right to remove."""

from bisect import bisect
from collections.abc import Sequence
from functools import partial
from hashlib import md5
from itertools import groupby

from tiercheck.history.anomalies import Anomalies, Anomaly, anomaly
from tiercheck.history.chaos import READS
from tiercheck.history.contents import Contents, ReasonToKeep
from tiercheck.history.events import Event, Fetched
from tiercheck.history.ledger import Written
from tiercheck.history.portable_log import PortableLog
from tiercheck.outcomes import FieldValue
from tiercheck.wire.codes import ErrorCode, Isolation, error_name
from tiercheck.wire.records import describe

_MD5_BLOCK_BYTES = 63  # no collision is known of keys that are this short


class Losses:
    """Remembers the records that it has found lost, so that each loss is reported once."""

    def __init__(self) -> None:
        self._reported: set[int] = set()

    def see(self, event: Event, log: PortableLog) -> Anomalies:
        """Judges what a fetch lacks, and an error that denies it retained records."""
        if not isinstance(event, Fetched):
            return
        if event.error == ErrorCode.OFFSET_OUT_OF_RANGE:
            yield from _out_of_range(event, log)
            return
        start, delivered = log.greatest_log_start(), [record.offset for record in event.records]
        owed = (
            (entry, reason)
            for entry in missing_from(event, log)
            if entry.offset >= start and entry.offset not in self._reported
            if (reason := log.reason_to_keep(entry)) is not None
        )
        # Neighbours are lost by one cause, whatever each of them was owed for.
        for _, run in groupby(owed, key=lambda each: bisect(delivered, each[0].offset)):
            entries, reasons = zip(*run, strict=True)
            found = _loss(entries, reasons[0], event, log)
            self._reported.update(found.lost)
            yield found


def missing_from(fetch: Fetched, log: Contents) -> list[Written]:
    """The written records in the reply's range that it does not deliver, though it could."""
    delivered = {record.offset for record in fetch.records}
    hides_uncommitted = fetch.isolation is Isolation.READ_COMMITTED
    return [
        entry
        for entry in log.ledger.between(fetch.offset, fetch.next_offset)
        if entry.offset not in delivered and (entry.is_committed or not hides_uncommitted)
    ]


def loss_of(
    entries: Sequence[Written], reason: ReasonToKeep, observed: str, log: PortableLog
) -> Anomaly:
    """The anomaly of neighbouring records that are gone, by the reason to keep the first."""
    entry, tags = entries[0], []
    fields: dict[str, FieldValue] = {}
    match reason:
        case ReasonToKeep.NOT_COMPACTED if log.allowed.compacts:
            kind, tags = "removed-too-early", ["compaction-ended"]
        case ReasonToKeep.NOT_COMPACTED:
            kind = "lost-write"
            tags += ["aborted"] if all(each.is_aborted for each in entries) else []
        case ReasonToKeep.LATEST_VALUE:
            kind = "lost-latest-value"
            if (last := log.ledger.last_of_key(entry)) is not entry:
                tags = ["displaced-by-aborted" if last.is_aborted else "displaced-by-undecided"]
        case ReasonToKeep.YOUNG_TOMBSTONE:
            is_old = log.now_ms - entry.record.timestamp_ms >= log.allowed.delete_retention_ms
            kind, fields = "tombstone-removed-early", {"dated_past_the_horizon": is_old}
            earlier_ms = (each.record.timestamp_ms for each in log.ledger.between(0, entry.offset))
            if any(entry.record.timestamp_ms - at_ms >= 2**31 for at_ms in earlier_ms):
                fields["time_delta_may_exceed_32_bits"] = True
        case _:
            kind, tags, fields = "removed-too-early", [reason.name], {"owed_because": reason.value}
    tags += ["md5-collision"] if _has_digest_twin(entry, log) else []
    found = anomaly(kind, f"{describe(entry.record)}, as {reason}", observed, *tags, missed=entry)
    return found._replace(fields=fields, lost=tuple(each.offset for each in entries))


def _has_digest_twin(entry: Written, log: PortableLog) -> bool:
    if not log.allowed.compacts or (key := entry.record.key) is None:
        return False
    digest = partial(md5, usedforsecurity=False)
    others = (each for each in log.ledger.all_keys() if each and each != key)
    return len(key) > _MD5_BLOCK_BYTES and digest(key).digest() in (
        digest(each).digest() for each in others
    )


def _loss(
    entries: Sequence[Written], reason: ReasonToKeep, fetch: Fetched, log: PortableLog
) -> Anomaly:
    offset = entries[0].offset
    observed = f"a fetch at {fetch.offset} that reaches {fetch.next_offset} without it"
    found = loss_of(entries, reason, observed, log)
    if fetch.may_begin_after(offset) and log.chaos.is_faulty(*READS):
        store = "returned too little" if log.chaos.reads_fall_short() else "failed"
        expected = found.expected
        return anomaly("lost-write", expected, observed, "skipped", skipped_when_the_store=store)
    tags = ["first-record"] if offset == fetch.offset else []
    # If its batch was served, the reply did not simply skip ahead.
    is_filtered = any(span.first_offset <= offset <= span.last_offset for span in fetch.batches)
    if is_filtered and all(each.record.value is None for each in entries):
        tags.append("tombstones")
    return found._replace(tags=(*found.tags, *tags))


def _out_of_range(fetch: Fetched, log: PortableLog) -> Anomalies:
    start = log.greatest_log_start() if fetch.log_start is None else fetch.log_start
    if not start <= fetch.offset <= log.floor.log_end:
        return
    # Retention may have moved log start just before a stop, with nobody looking.
    tags = ["removable"] if fetch.offset < log.greatest_log_start() else []
    kind = "hole-at-tier-boundary" if log.allowed.tiers else "lost-write"
    expected = f"offset {fetch.offset} to be served, as log start is {start}"
    error = error_name(fetch.error)
    yield anomaly(kind, expected, error, "out-of-range", *tags, error=error)
