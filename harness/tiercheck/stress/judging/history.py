"""Turns what the clients spooled of one partition into a history that the checkers can judge."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from math import inf

from msgspec.structs import replace

from tiercheck.history import events
from tiercheck.history.events import Event, Goal, RequestOutcome
from tiercheck.stress.load import Window
from tiercheck.stress.spool import RecordTable, SpooledEvent

_APART_FROM_CLIENTS = events.Stopped | events.StayedDown


class Windows:
    """The times in which an answer may be that of a broker which is stale or still recovering."""

    def __init__(self, windows: Iterable[Window]) -> None:
        self._merged: list[Window] = []
        for window in sorted(windows, key=lambda each: each.start_ms):
            if self._merged and window.start_ms <= self._merged[-1].end_ms:
                self._merged[-1].end_ms = max(self._merged[-1].end_ms, window.end_ms)
            else:
                self._merged.append(Window(window.start_ms, window.end_ms))

    def overlap(self, event: Event) -> bool:
        """Whether any part of the event lies in one."""
        index = bisect_left(self._merged, float(event.start_ms), key=lambda each: each.end_ms)
        return index < len(self._merged) and self._merged[index].start_ms <= event.end_ms


class PartitionHistory:
    """It can be gone through several times, and expands one read at a time."""

    def __init__(
        self, spooled: Sequence[SpooledEvent], windows: Windows, cut_at_ms: float = inf
    ) -> None:
        first = next(each for each in spooled if isinstance(each.event, events.Created))
        assert isinstance(first.event, events.Created)
        # A partition that was added later also takes what had been done to its topic by then.
        began_ms = spooled[0].event.end_ms
        self._created = replace(first.event, start_ms=began_ms, end_ms=began_ms)
        self._spooled = [
            each
            for each in spooled
            if each is not first
            and (each.event.end_ms < cut_at_ms or isinstance(each.event, _APART_FROM_CLIENTS))
        ]
        self._windows = windows
        self._records = RecordTable(spooled)
        # A request that was under way at the cut may have shown before it.
        self.changes = [each.event for each in spooled if isinstance(each.event, events.Change)]

    def __iter__(self) -> Iterator[Event]:
        yield self._created
        transactions = _Transactions()
        for spooled in self._spooled:
            if (event := self._as_far_as_certain(self._records.whole(spooled))) is not None:
                yield event
                yield from transactions.settled_by(event)

    def _as_far_as_certain(self, event: Event) -> Event | None:
        """The records of a read always count. What an answer says of offsets may be outdated."""
        match event:
            case events.Fetched() if self._windows.overlap(event):
                unstated = {"log_start": None, "last_stable_offset": None, "log_end": None}
                return None if event.error else replace(event, is_disturbed=True, **unstated)
            case events.Fetched() if self._created.nodes > 1:
                # A fetch, unlike ListOffsets, is answered before a leader knows its high watermark.
                return replace(event, last_stable_offset=None, log_end=None)
            case events.Trimmed() if event.error and self._windows.overlap(event):
                return None  # a new leader's high watermark may still be below the offset
            case (
                events.Bounds()
                | events.LookedUp()
                | events.Resumed()
                | events.Awaited(goal=Goal.CLEANING, reached=True)
            ) if self._windows.overlap(event):
                return None
        return event


class _Transactions:
    """No client is told when a marker is written, but the last stable offset shows it."""

    def __init__(self) -> None:
        self._first_offsets: dict[int, int] = {}
        self._asked: set[int] = set()
        self._answered: dict[int, events.Ended] = {}

    def settled_by(self, event: Event) -> Iterator[events.Ended]:
        match event:
            case events.Wrote(transaction=int(number), outcome=RequestOutcome.OK):
                self._first_offsets.setdefault(number, event.records[0].offset)
            case events.Ended() if event.transaction in self._asked:
                self._answered[event.transaction] = event
            case events.Ended():
                self._asked.add(event.transaction)
            # Log start lifts the last stable offset past a transaction that is still open.
            case events.Bounds(last_stable_offset=int(stable), log_start=int(start)) if (
                stable > start
            ):
                for number, ended in list(self._answered.items()):
                    first = self._first_offsets.get(number)
                    has_passed = stable == event.log_end if first is None else stable > first
                    if has_passed and ended.end_ms <= event.start_ms:
                        del self._answered[number]
                        times = {"start_ms": event.end_ms, "end_ms": event.end_ms}
                        yield replace(ended, outcome=RequestOutcome.OK, **times)
