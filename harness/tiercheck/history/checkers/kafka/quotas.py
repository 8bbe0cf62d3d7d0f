"""A broker's uploads and remote reads keep to its quotas, over all of its partitions together."""

from dataclasses import dataclass, field

from tiercheck.history import events
from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Event
from tiercheck.history.model import LogModel
from tiercheck.history.policy import COPY_QUOTA, FETCH_QUOTA

# A rate is averaged over eleven seconds, so that much may go at once, and one transfer more.
_WINDOW_S, _TOLERANCE = 11, 1.25

_Log = tuple[str, int]  # a topic's ID, and a partition


@dataclass
class _Meter:
    since_ms: int
    moved_bytes: dict[_Log, int] = field(default_factory=dict)
    largest_transfer_bytes: int = 0
    first_counted: dict[_Log, int] = field(default_factory=dict)  # the offset, for uploads


class Quotas:
    """Counts what has gone to and come from the store since a quota was set. It is shared."""

    def __init__(self) -> None:
        self._meters: dict[str, _Meter] = {}

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the bytes that are known to have moved, which may be fewer than have."""
        key = (log.topic_id, event.partition)
        match event:
            case events.BrokerAltered(error=0) if not log.chaos.is_replicated:
                for quota in event.settings.keys() & {COPY_QUOTA, FETCH_QUOTA}:
                    self._meters[quota] = _Meter(event.start_ms)
            case events.Stopped():  # a broker begins its count anew
                self._meters = {quota: _Meter(event.start_ms) for quota in self._meters}
            case events.Bounds() if meter := self._meter_of(COPY_QUOTA, log):
                _count_uploads(meter, key, event, log)
                yield from self._judge(COPY_QUOTA, "uploads", event, log)
            case events.Fetched() if meter := self._meter_of(FETCH_QUOTA, log):
                if log.policy.tiers and not log.tiers.ends and log.tiers.is_remote(event.offset):
                    meter.moved_bytes[key] = meter.moved_bytes.get(key, 0) + event.size_bytes
                    largest = max(meter.largest_transfer_bytes, event.size_bytes)
                    meter.largest_transfer_bytes = largest
                    yield from self._judge(FETCH_QUOTA, "remote reads", event, log)

    def _meter_of(self, quota: str, log: LogModel) -> _Meter | None:
        return self._meters.get(quota) if log.is_throttled(quota) else None

    def _judge(self, quota: str, work: str, event: Event, log: LogModel) -> Anomalies:
        meter, rate = self._meters[quota], int(log.broker_settings[quota])
        elapsed_s = (event.end_ms - meter.since_ms) / 1000
        allowed = _TOLERANCE * rate * (elapsed_s + _WINDOW_S) + meter.largest_transfer_bytes
        if (moved_bytes := sum(meter.moved_bytes.values())) <= allowed:
            return
        del self._meters[quota]
        if work == "uploads" and meter.largest_transfer_bytes > rate * _WINDOW_S:
            load = "oversized transfers"
        else:
            has_several = sum(map(bool, meter.moved_bytes.values())) > 1
            load = "many partitions" if has_several else "one partition"
        expected = f"{work} of at most {allowed:.0f} bytes in {elapsed_s:.1f} s"
        yield anomaly("quota-exceeded", expected, f"{moved_bytes} bytes", work, load=load)


def _count_uploads(meter: _Meter, key: _Log, bounds: events.Bounds, log: LogModel) -> None:
    """From where uploads had got to when the log's offsets were first asked for."""
    begun, finished = bounds.highest_upload_begun, bounds.highest_upload_finished
    if begun is None or finished is None or log.allowed.compacts or log.allowed.recompresses:
        return
    # A segment below log start may have been passed over.
    first = max(meter.first_counted.setdefault(key, begun + 1), log.greatest_log_start())
    spans = (span for span in log.ledger.spans.values() if first <= span.first_offset <= finished)
    meter.moved_bytes[key] = sum(span.size_bytes for span in spans)
    meter.largest_transfer_bytes = max(meter.largest_transfer_bytes, log.tiers.segment_bytes)
