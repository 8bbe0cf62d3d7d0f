"""A fetch reply is intact, keeps to its limit and respects the log's range."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.chaos import READS
from tiercheck.history.events import Event, Fetched, FetchedSeveral
from tiercheck.history.portable_log import PortableLog
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode, error_name


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges a fetch reply as a whole."""
    match event:
        case Fetched(error=0, damage=None):
            start, end = log.floor.log_start, log.ledger.greatest_end
            stated_start = start if event.log_start is None else event.log_start
            if event.is_disturbed:
                stated_start = 0  # the node that answered need not know the latest log start
            if not min(start, stated_start) <= event.offset <= end:
                expected = f"OFFSET_OUT_OF_RANGE at {event.offset}, outside {start}..{end}"
                yield anomaly("wrong-error", expected, "no error", "fetch-out-of-range")
            if event.batches:
                allowed_bytes = max(event.max_bytes, event.batches[0].size_bytes)
                if event.size_bytes > allowed_bytes:
                    expected = f"at most {allowed_bytes} bytes"
                    yield anomaly("reply-too-large", expected, event.size_bytes)
        case FetchedSeveral() if event.size_bytes > event.max_bytes + event.oversized_bytes:
            expected = f"at most {event.max_bytes + event.oversized_bytes} bytes in the whole reply"
            yield anomaly("reply-too-large", expected, event.size_bytes, "whole-reply")
        case Fetched(error=0):
            yield anomaly("corrupt-batch", "intact batches", event.damage)
        # No client gets past the other errors. While the store fails, any of them will do.
        case Fetched() if event.error not in {*RETRIABLE_ERRORS, ErrorCode.OFFSET_OUT_OF_RANGE}:
            if not log.chaos.is_faulty(*READS):
                expected, error = f"an answer to a fetch at {event.offset}", error_name(event.error)
                yield anomaly("unreadable-offset", expected, error, error=error)
