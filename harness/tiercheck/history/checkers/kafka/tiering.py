"""Only sealed, stable data is uploaded; only uploaded data is evicted; and the answers say so."""

from math import inf

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.chaos import READS
from tiercheck.history.events import Bounds, Event, Fetched
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.wire.codes import ErrorCode, error_name

_NONE = -1
_STORE_ERRORS = (ErrorCode.UNKNOWN_SERVER_ERROR, ErrorCode.KAFKA_STORAGE_ERROR)


class TierOffsets:
    """Remembers the highest last tiered offset that the broker has stated."""

    def __init__(self) -> None:
        self._last_tiered = _NONE  # the highest answer so far

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the offsets of the tiers, and the store calls that the gate has seen."""
        if isinstance(event, Bounds):
            start = log.greatest_log_start() if event.log_start is None else event.log_start
            yield from _uploads(event, log)
            yield from _uploads_by_replicas(event, log)
            if (deleted := _or_none(event.highest_delete_begun)) >= start and not log.tiers.ends:
                expected = f"log start above {deleted} before that offset's objects are deleted"
                yield anomaly("deleted-above-log-start", expected, start)
            yield from self._local_start(event, log, start)
            yield from self._pending_upload(event, log, start)
            yield from _last_tiered(event, log, start)
            self._last_tiered = max(self._last_tiered, _or_none(event.last_tiered))

    def _local_start(self, bounds: Bounds, log: LogModel, start: int) -> Anomalies:
        if (local_start := bounds.local_start) is None:
            return
        uploaded = bounds.highest_upload_finished
        if uploaded is None and _or_none(bounds.last_tiered) != _NONE:
            uploaded = max(self._last_tiered, _or_none(bounds.last_tiered))
        if local_start < min(log.floor.log_start, start) or (
            local_start > start and not log.allowed.tiers
        ):
            expected = f"local start in step with log start, {start}"
            yield anomaly("wrong-offset-answer", expected, local_start, query="local-start")
        elif uploaded is not None and local_start > max(uploaded + 1, start):
            expected = f"local start at {max(uploaded + 1, start)} or below"
            yield anomaly("evicted-before-upload", expected, local_start)
        elif local_start > max(start, greatest := log.greatest_local_start()):
            expected = f"local start at {greatest} or below, by the local limits"
            yield anomaly("evicted-too-early", expected, local_start)

    def _pending_upload(self, bounds: Bounds, log: LogModel, start: int) -> Anomalies:
        pending = _or_none(bounds.pending_upload)
        if pending == _NONE or bounds.last_tiered is None:
            return
        least = min(log.floor.log_start, start)
        if not log.chaos.stops:
            least = max(least, self._last_tiered + 1)
        greatest = max(bounds.last_tiered + 1, start) if log.allowed.tiers else _NONE
        if not least <= pending <= greatest and not log.tiers.ends:
            expected = f"ListOffsets -6 from {least} to {greatest}, or -1"
            yield anomaly("wrong-offset-answer", expected, pending, query="pending-upload")


def see_local_reads(event: Event, log: LogModel) -> Anomalies:
    """While the store fails, what must still be on disk is read without an error."""
    if not isinstance(event, Fetched) or event.error not in _STORE_ERRORS:
        return
    is_local = event.offset >= log.greatest_local_start()
    if is_local and log.chaos.is_faulty(*READS) and not log.chaos.stops:
        expected = f"offset {event.offset} to be read from local disk while the store fails"
        yield anomaly("needless-remote-read", expected, error_name(event.error))


def _uploads(bounds: Bounds, log: LogModel) -> Anomalies:
    # The journal is the better witness: a wrong answer of last tiered is another anomaly.
    begun = bounds.highest_upload_begun
    if (highest := _or_none(bounds.last_tiered if begun is None else begun)) == _NONE:
        return
    observed = f"an upload up to offset {highest}"
    first_open = log.first_hidden_offset()
    if not log.allowed.uploads:
        yield anomaly("unexpected-upload", "no upload", observed)
    elif highest >= log.tiers.uploads_end_at:
        expected = f"no upload from offset {log.tiers.uploads_end_at} on, as copying is disabled"
        yield anomaly("unexpected-upload", expected, observed)
    elif young := _first_within_copy_lag(highest, log):
        expected = f"no upload of offset {young.offset}, which is within remote.copy.lag.ms"
        yield anomaly("upload-before-lag", expected, observed)
    elif highest >= max(first_open, log.greatest_log_start()):
        expected = f"no upload from offset {first_open} on, where a transaction is open"
        yield anomaly("upload-above-last-stable-offset", expected, observed)
    elif highest >= log.tiers.may_be_sealed_below:
        expected = (
            f"no upload of the active segment, from offset {log.tiers.may_be_sealed_below} on"
        )
        yield anomaly("upload-of-active-segment", expected, observed)


def _first_within_copy_lag(highest: int, log: LogModel) -> Written | None:
    """Local limits stand in for a lag in bytes, so the lag in time decides only without them."""
    lag_ms = log.policy.copy_lag_ms
    if not lag_ms or log.tiers.was_altered or log.policy.local.size_bytes < inf:
        return None
    # What lies below log start may have gone without an upload.
    uploaded = log.ledger.between(log.greatest_log_start(), highest + 1)
    young = (each for each in uploaded if log.age_ms_of(each) < lag_ms)
    return next((each for each in young if log.now_ms - each.write.start_ms < lag_ms), None)


def _uploads_by_replicas(bounds: Bounds, log: LogModel) -> Anomalies:
    """An earlier leader's high watermark may have been higher, and its uploads may be repeated."""
    chaos, begun = log.chaos, _or_none(bounds.highest_upload_begun)
    if not chaos.is_replicated or log.ledger.is_concurrent or bounds.log_end is None:
        return
    if begun >= max(bounds.log_end, log.ledger.committed_end) and not chaos.leader_changes:
        expected = f"no upload from the high watermark, {bounds.log_end}, on"
        yield anomaly("upload-above-high-watermark", expected, f"an upload up to offset {begun}")
    is_calm = not (chaos.stops or chaos.past_faults or log.tiers.was_altered)
    if bounds.repeated_uploads and is_calm and not log.allowed.compacts:
        observed = f"{bounds.repeated_uploads} more"
        yield anomaly("upload-by-follower", "one upload of each segment", observed)


def _last_tiered(bounds: Bounds, log: LogModel, start: int) -> Anomalies:
    if (answer := bounds.last_tiered) is None:
        return
    finished, local_start = bounds.highest_upload_finished, _or_none(bounds.local_start)
    # A leader that has restarted, or is turning tiering on or off, may not know yet.
    may_not_know = answer == _NONE and (bool(log.chaos.stops) or bool(log.tiers.ends))
    if finished is not None and answer > finished:
        tag, expected = (
            "too-high",
            f"last tiered at {finished} or below, where finished uploads end",
        )
    elif (
        start < local_start <= _or_none(finished) + 1
        and answer < local_start - 1
        and not may_not_know
    ):
        tag, expected = "too-low", f"last tiered at {local_start - 1} or above"
    else:
        return
    yield anomaly("wrong-offset-answer", expected, answer, tag, query="last-tiered")


def _or_none(offset: int | None) -> int:
    return _NONE if offset is None else offset
