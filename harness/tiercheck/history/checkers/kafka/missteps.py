"""Requests with a wrong epoch are refused, and those of a producer in good standing are not."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Event, Misstep, Misstepped, ProducerRefused
from tiercheck.history.model import LogModel
from tiercheck.wire.codes import ErrorCode, error_name

# For any other misstep, each error will do.
_OWED = {
    Misstep.STALE_EPOCH: ErrorCode.FENCED_LEADER_EPOCH,
    Misstep.UNKNOWN_EPOCH: ErrorCode.UNKNOWN_LEADER_EPOCH,
    Misstep.REMOTE_FOLLOWER_FETCH: ErrorCode.OFFSET_MOVED_TO_TIERED_STORAGE,
}


def see(event: Event, log: LogModel) -> Anomalies:
    """Judges the error of such a request."""
    match event:
        case Misstepped():
            owed, name = _OWED.get(event.request), error_name(event.error)
            if not event.error or owed not in (None, event.error):
                expected = f"{owed.name if owed else 'an error'} for {event.request}"
                yield anomaly("wrong-error", expected, name, event.request.name, error=name)
        case ProducerRefused():
            expected, name = (
                f"{event.request} of the current producer to succeed",
                error_name(event.error),
            )
            yield anomaly("lost-producer-state", expected, name, "by-the-coordinator", error=name)
