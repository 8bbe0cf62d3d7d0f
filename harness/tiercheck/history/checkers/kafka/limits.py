"""Limits that Kafka keeps to the byte or the millisecond."""

from math import inf

from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.checkers.refusals import unlike_owed
from tiercheck.history.events import Event, Fetched, RequestOutcome, Wrote
from tiercheck.history.model import LogModel
from tiercheck.history.policy import FETCH_QUOTA, REMOTE_WAIT
from tiercheck.wire.codes import ErrorCode, error_name
from tiercheck.wire.records import describe

_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)
_USUAL_BATCH_BYTES = 1_000_000  # a broker's own default is at least this
_LEAST_SHARE_OF_A_WAIT = 0.8


class ExactLimits:
    """Remembers each `max.message.bytes` that may be in force."""

    def __init__(self) -> None:
        self._batch_limits: set[str | None] = set()
        self._has_reported_expiry = False

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the answer to a write by its size, and log start by `retention.bytes`."""
        if isinstance(event, events.SettingsApplied):
            self._batch_limits.clear()
        self._batch_limits.add(log.settings.get("max.message.bytes"))
        match event:
            case Wrote() if not (log.allowed.recompresses or log.ledger.is_concurrent):
                yield from self._batch_size(event, log)
            case events.Bounds(log_start=int(start)) | Fetched(log_start=int(start)) if start:
                yield from self._expiry(start, log)

    def _batch_size(self, write: Wrote, log: LogModel) -> Anomalies:
        least = min(int(each or _USUAL_BATCH_BYTES) for each in self._batch_limits)
        most = max(int(each) if each else inf for each in self._batch_limits)
        if write.error in _TOO_LARGE and write.size_bytes <= min(least, log.tiers.segment_bytes):
            yield from unlike_owed(write.error, "a batch within the size limits", ErrorCode.NONE)
        elif write.outcome is RequestOutcome.OK and write.size_bytes > most:
            expected = f"MESSAGE_TOO_LARGE for a batch of {write.size_bytes} bytes"
            name = error_name(write.error)
            yield anomaly("wrong-error", expected, name, "a batch over a size limit", error=name)

    def _expiry(self, start: int, log: LogModel) -> Anomalies:
        """The portable checker allows for one unit of storage, and reports what goes beyond."""
        limit_bytes, ledger = log.allowed.total.size_bytes, log.ledger
        if self._has_reported_expiry or limit_bytes == inf or not log.has_exact_sizes:
            return
        if start <= log.greatest_log_start() and (removed := ledger.index_of(start)):
            last = ledger.written[removed - 1]
            if (left_bytes := log.most_bytes_after(last)) < limit_bytes:
                self._has_reported_expiry = True
                expected = f"{describe(last.record)}, as only {left_bytes} bytes follow it"
                yield anomaly("removed-too-early", expected, f"log start {start}", "exact-size")


def see_remote_wait(event: Event, log: LogModel) -> Anomalies:
    """While the store holds a read, its fetch is not answered before the broker's wait is up."""
    wait_ms, chaos = log.broker_settings.get(REMOTE_WAIT), log.chaos
    if not (wait_ms and isinstance(event, Fetched)) or event.error or event.batches:
        return
    is_held = (Operation.READ_SEGMENT, Action.HOLD) in chaos.faults and len(chaos.faults) == 1
    has_excuse = chaos.stops or event.partitions > 1 or log.is_throttled(FETCH_QUOTA)
    is_owed = event.max_bytes and log.tiers.is_remote(event.offset) and log.policy.tiers
    took_ms = event.end_ms - event.start_ms
    is_stable = event.offset < log.floor.last_stable_offset
    is_early = took_ms < _LEAST_SHARE_OF_A_WAIT * int(wait_ms)
    if is_held and is_owed and is_stable and is_early and not has_excuse:
        expected = f"a fetch to wait {wait_ms} ms for the store"
        yield anomaly("remote-fetch-gave-up", expected, f"an empty reply after {took_ms} ms")
