"""Requests that must be refused are, and valid writes and trims are not."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Event, RequestOutcome, Trimmed, Wrote
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.codes import ErrorCode, error_name

# These come before any look at the records, or are about their times.
_APART_FROM_KEYS = (
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.INVALID_TIMESTAMP,
)


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges the error of a write or a trim."""
    if isinstance(event, Wrote | Trimmed) and (owed := _owed_answer(event, log)):
        yield from unlike_owed(event.error, *owed)


def unlike_owed(error: int, request: str, owed: ErrorCode) -> Anomalies:
    """Judges the error that a request got, where just one is right."""
    if error != owed:
        expected, name = f"{owed.name} for {request}", error_name(error)
        yield anomaly("wrong-error", expected, name, request, error=name)


def _owed_answer(event: Event, log: PortableLog) -> tuple[str, ErrorCode] | None:
    """Changes apply late, so a refusal is owed only if the settings never said otherwise."""
    compacts = log.allowed.compacts
    match event:
        case Wrote() if event.error in _APART_FROM_KEYS:
            return None
        case Wrote() if event.outcome is not RequestOutcome.UNKNOWN:
            has_null_key = any(record.key is None for record in event.records)
            if has_null_key and log.was_always_compacted:
                return "a null key", ErrorCode.INVALID_RECORD
            if event.error == ErrorCode.INVALID_RECORD and not (has_null_key and compacts):
                return "a valid batch", ErrorCode.NONE
        case Trimmed() if event.offset <= log.floor.log_end and not compacts:
            return "DeleteRecords in range", ErrorCode.NONE
        case Trimmed() if not log.allowed.deletes:
            return "DeleteRecords on a compacted topic", ErrorCode.POLICY_VIOLATION
        case Trimmed() if event.offset > log.greatest_end_at(event) and not compacts:
            return "DeleteRecords above the log end", ErrorCode.OFFSET_OUT_OF_RANGE
    return None
