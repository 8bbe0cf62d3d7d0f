"""Condenses the histories in a run's evidence into the timelines of its report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec

from tiercheck.errors import UsageError
from tiercheck.history import events
from tiercheck.history.events import Event, History, RequestOutcome
from tiercheck.report.model import Moment, MomentKind, RequirementResult, Timeline, TimelineStep
from tiercheck.scenarios.file import read_scenario
from tiercheck.wire.codes import error_name

_HISTORY, _SCENARIO = ".history.json", ".scenario.json"


def timelines_of(results: Iterable[RequirementResult], folder: Path) -> dict[str, Timeline]:
    """Keyed by the history's path in the evidence. An unreadable one costs only its picture."""
    named = (name for result in results for check in result.checks for name in check.evidence)
    found = {}
    for name in dict.fromkeys(name for name in named if name.endswith(_HISTORY)):
        with suppress(OSError, msgspec.DecodeError, UsageError):
            history = msgspec.json.decode((folder / name).read_bytes(), type=History)
            scenario = read_scenario(folder / (name.removesuffix(_HISTORY) + _SCENARIO))
            found[name] = timeline_of(history, [step.name for step in scenario.steps])
    return found


def timeline_of(history: History, step_names: Sequence[str]) -> Timeline:
    """One column for each step of the scenario, and a last one for its closing."""
    by_step = _of_the_busiest_partition(history).by_step()
    return Timeline(
        tuple(
            TimelineStep(number, name, tuple(_moments(by_step.get(number, ()))))
            for number, name in (*enumerate(step_names, 1), (0, "settle and read"))
        )
    )


def _of_the_busiest_partition(history: History) -> History:
    """The offsets of several would be drawn over each other. A shrunk failure seldom has more."""
    taken = Counter((e.topic, e.partition) for e in history.events if e.step)
    if len({(e.topic, e.partition) for e in history.events}) < 2 or not taken:
        return history
    topic, partition = max(taken, key=taken.__getitem__)

    def bears_on_it(event: Event) -> bool:
        is_own = event.partition == partition or isinstance(event, events.TopicEvent)
        return isinstance(event, events.ClusterEvent) or (event.topic == topic and is_own)

    return History(list(filter(bears_on_it, history.events)))


def _moments(happened: Iterable[Event]) -> Iterator[Moment]:
    for is_scan, run in groupby(happened, key=lambda event: isinstance(event, events.Fetched)):
        if is_scan:
            yield _scan([event for event in run if isinstance(event, events.Fetched)])
        else:
            yield from filter(None, map(_moment, run))


def _scan(fetches: Sequence[events.Fetched]) -> Moment:
    read = [record.offset for fetch in fetches for record in fetch.records]
    errors = dict.fromkeys(error_name(fetch.error) for fetch in fetches if fetch.error)
    return Moment(
        MomentKind.READ,
        ", ".join([f"read {_span(read)}" if read else "read nothing", *errors]),
        (min(read), max(read)) if read else None,
        log_start=_offset(fetches[-1].log_start),
        last_stable=_offset(fetches[-1].last_stable_offset),
    )


def _moment(event: Event) -> Moment | None:
    match event:
        case events.Wrote():
            return _write(event)
        case events.Ended(marker_offset=int(offset)):
            text = f"{'commit' if event.commit else 'abort'} marker at {offset}"
            return Moment(MomentKind.MARKER, text, (offset, offset))
        case events.Trimmed(error=0):
            text = f"trimmed to {event.low_watermark}"
            return Moment(MomentKind.OFFSETS, text, log_start=_offset(event.low_watermark))
        case events.Bounds():
            # A broker without ListOffsets -5 still shows its uploads in the store's journal.
            tiered = (
                event.highest_upload_finished if event.last_tiered is None else event.last_tiered
            )
            return Moment(
                MomentKind.OFFSETS,
                "asked for offsets",
                log_start=_offset(event.log_start),
                local_start=_offset(event.local_start),
                last_tiered=_offset(tiered),
                last_stable=_offset(event.last_stable_offset),
            )
        case events.ProvedRemote():
            text = f"offset {event.offset} is read from the store"
            return Moment(MomentKind.OFFSETS, text, local_start=event.offset + 1)
        case events.LeftUnanswered():
            return Moment(MomentKind.OTHER, f"expected {event.expected}")
        case events.Faulted():
            return Moment(MomentKind.FAULT, f"{event.action} {event.operation}")
        case events.Healed():
            return Moment(MomentKind.HEAL, "the store is healed")
        case events.Stopped():
            return Moment(MomentKind.RESTART, str(event.how))
        case events.StayedDown():
            return Moment(MomentKind.RESTART, f"{event.how}, and it stayed down")
        case events.NodeLeft():
            return Moment(MomentKind.NODE_LEFT, f"{event.how} {event.node}")
        case events.NodeReturned():
            return Moment(MomentKind.NODE_RETURNED, f"node {event.node} is back")
        case events.Created():
            return Moment(MomentKind.NEW_LOG, "the topic is created anew")
        case events.Awaited(reached=False):
            return Moment(MomentKind.OTHER, f"timed out: {event.goal} {event.offset}")
    return None


def _write(event: events.Wrote) -> Moment:
    if event.outcome is not RequestOutcome.OK or not event.records:  # then it has no offsets
        answer = "no answer" if event.outcome is RequestOutcome.UNKNOWN else error_name(event.error)
        return Moment(MomentKind.OTHER, f"a write got {answer}")
    offsets = [record.offset for record in event.records]
    kind, what = MomentKind.WRITE, "wrote"
    if event.seals:
        kind, what = MomentKind.FILLER, "sealed with a filler at"
    elif event.transaction is not None:
        kind, what = MomentKind.TRANSACTIONAL_WRITE, "a transaction wrote"
    return Moment(kind, f"{what} {_span(offsets)}", (min(offsets), max(offsets)))


def _span(offsets: Sequence[int]) -> str:
    first, last = min(offsets), max(offsets)
    return str(first) if first == last else f"{first}..{last}"


def _offset(answer: int | None) -> int | None:
    """Kafka says -1 for none."""
    return None if answer is None or answer < 0 else answer
