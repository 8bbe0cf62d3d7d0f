"""Keeps what shows a violation: its partition's history, and an excerpt for the timeline."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tiercheck.history import events
from tiercheck.history.events import FORMAT, Event
from tiercheck.own_files import note_output

COLUMNS = 10  # of the timeline; the event with the violation has one more

_MOST_DISTURBANCES_PER_COLUMN = 4
_ROUTINE = (events.Wrote, events.Fetched, events.Bounds, events.Trimmed)
_DISTURBANCES = (
    events.Faulted | events.Healed | events.Stopped | events.NodeLeft | events.NodeReturned
)


def save_history(history: Iterable[Event], path: Path) -> None:
    """Writes a file in the format of a scenario's history, one event at a time."""
    with note_output(path).open("wb") as file:
        file.write(b'{"format": %d, "events": [\n' % FORMAT)
        for index, event in enumerate(history):
            file.write(b",\n" * bool(index) + msgspec.json.encode(event))
        file.write(b"\n]}\n")


def excerpt_of(history: Iterable[Event]) -> list[Event]:
    """The first and the last event, and for each column of time one event of each routine kind.

    Each event's `step` is its column, counted from 1.
    """
    first, *middle = map(_abridged, history)
    if not middle:
        return [first]
    last = middle.pop()
    span_ms = max(1, last.end_ms - first.end_ms + 1)
    kept: dict[tuple[int, object], int] = {}  # the place of the last event of each sort
    disturbances = 0
    for place, event in enumerate(middle):
        column = 1 + max(0, event.end_ms - first.end_ms) * COLUMNS // span_ms
        if isinstance(event, _ROUTINE):
            kept[column, type(event)] = place
        elif isinstance(event, _DISTURBANCES | events.Created):
            disturbances += 1
            kept[column, disturbances % _MOST_DISTURBANCES_PER_COLUMN] = place
    columns = sorted((place, column) for (column, _), place in kept.items())
    shown = [replace(middle[place], step=column) for place, column in columns]
    return [first, *shown, replace(last, step=COLUMNS + 1)]


def _abridged(event: Event) -> Event:
    if isinstance(event, events.Wrote | events.Fetched) and len(event.records) > 2:
        event = replace(event, records=[event.records[0], event.records[-1]])
    return (
        replace(event, batches=event.batches[-1:]) if isinstance(event, events.Fetched) else event
    )
