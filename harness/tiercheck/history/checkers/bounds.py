"""Log start, the last stable offset and the log end, wherever a broker states them."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.checkers.losses import loss_of
from tiercheck.history.contents import ReasonToKeep
from tiercheck.history.events import Bounds, Event, Fetched, Stop, Stopped, Trimmed
from tiercheck.history.portable_log import PortableLog
from tiercheck.outcomes import FieldValue

_WEEK_MS = 7 * 24 * 3600 * 1000  # the default of retention.ms


class LogBounds:
    """Remembers whether the broker has stopped since it last stated a log start."""

    def __init__(self) -> None:
        self._stop_since_answer: Stop | None = None

    def see(self, event: Event, log: PortableLog) -> Anomalies:
        """Judges each offset that an answer states."""
        match event:
            case Stopped() if self._stop_since_answer in (None, Stop.RESTART):
                self._stop_since_answer = event.how
            case Trimmed(error=0) if event.offset <= log.greatest_end_at(event):
                greatest = max(log.end_of_gap_at(event.offset), log.greatest_log_start())
                if not event.offset <= event.low_watermark <= greatest:
                    expected = f"a low watermark from {event.offset} to {greatest}"
                    yield anomaly("wrong-offset-answer", expected, event.low_watermark, "trim")
            case Bounds() | Fetched():
                tags = ["in-a-fetch"] if isinstance(event, Fetched) and not event.error else []
                if event.log_start is not None:
                    is_old = isinstance(event, Bounds) and event.is_old_client
                    for found in self._log_start(event.log_start, log, tags):
                        yield found._replace(tags=(*found.tags, *["old-client"] * is_old))
                    self._stop_since_answer = None
                yield from _ends(event, log, tags)

    def _log_start(self, start: int, log: PortableLog, tags: list[str]) -> Anomalies:
        stop = self._stop_since_answer
        if start < log.floor.log_start:
            expected = f"log start to stay at {log.floor.log_start} or above"
            after = str(stop) if stop else "an earlier stop" if log.chaos.stops else "no stop"
            yield anomaly("log-start-went-back", expected, start, *tags, after=after)
        elif start > log.greatest_log_start():
            yield from _too_high(start, log, has_just_stopped=stop is not None)


def _too_high(start: int, log: PortableLog, *, has_just_stopped: bool) -> Anomalies:
    greatest = log.greatest_log_start()
    passed = log.ledger.between(greatest, start)
    owed = [(entry, reason) for entry in passed if (reason := log.reason_to_keep(entry))]
    lost = [entry for entry, _ in owed]
    is_superseded_or_deleted = all(reason is not ReasonToKeep.LATEST_VALUE for _, reason in owed)
    if log.was_always_compacted and is_superseded_or_deleted and not has_just_stopped:
        expected = f"log start to stay at {greatest} or below when records are cleaned away"
        yield anomaly("log-start-moved-by-cleaner", expected, start, log_start_moved=True)
        if owed:
            yield loss_of(lost, owed[0][1], f"a log start of {start}", log)
        return
    ages_ms = [log.age_ms_of(entry) for entry in passed]
    tags = ["just-stopped"] if has_just_stopped else []
    tags += ["older-than-default-retention"] if min(ages_ms, default=0) > _WEEK_MS else []
    tags += ["at-a-trim"] if 0 < log.trimmed_to == greatest else []
    expected = f"log start at {greatest} or below, as nothing later may be removed"
    found = anomaly("lost-write", expected, start, *tags, missed=passed[-1] if passed else None)
    # Retention by time must stop at the first young record, whatever follows that.
    has_expired = max(ages_ms, default=0) >= log.allowed.total.age_ms
    fields: dict[str, FieldValue] = {"by": "log start", "passed_an_expired_record": has_expired}
    yield found._replace(fields=fields, lost=tuple(entry.offset for entry in lost))


def _ends(event: Bounds | Fetched, log: PortableLog, tags: list[str]) -> Anomalies:
    least, greatest = log.floor.log_end, log.ledger.greatest_end
    end, stable = event.log_end, event.last_stable_offset
    if end is not None and not least <= end <= greatest:
        is_low = end < least
        expected = f"a log end at {least} or above" if is_low else f"a log end up to {greatest}"
        tags = [*tags, "too-low" if is_low else "too-high"]
        if is_low and not any(map(log.must_hold, log.ledger.starting_at(end))):
            tags.append("after-cleanup")
        yield anomaly("wrong-offset-answer", expected, end, *tags, query="log-end")
        if stable == end:
            return  # with no transaction open, it only repeats the log end
    if stable is not None:
        # Log start lifts the last stable offset when it passes an open transaction's first record.
        low = log.floor.last_stable_offset
        high = min(greatest, max(log.first_hidden_offset(), log.greatest_log_start()))
        if not low <= stable <= high:
            side = f"{low} or above" if stable < low else f"{high} or below"
            tags = [*tags, "too-low" if stable < low else "too-high"]
            expected = f"a last stable offset at {side}"
            yield anomaly(
                "wrong-offset-answer", expected, stable, *tags, query="last-stable-offset"
            )
