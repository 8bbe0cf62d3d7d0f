"""Lays out the plots of a stress round: its measures over time, with its faults behind them."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from tiercheck.report.model import LoadReport

LEFT, RIGHT, TOP, BOTTOM, HEIGHT = 52, 432, 8, 118, 140
WIDTH = RIGHT + 12

_MOST_TICKS = 5
# Each plot's title, and the field and the name of each of its lines.
_PLOTS = {
    "Throughput, in records a second": {"written_per_s": "acknowledged", "read_per_s": "read"},
    "Latency of a write, in ms": {"median_latency_ms": "median", "worst_latency_ms": "worst"},
    "Lag of the tailing reader, in records": {"lag_records": "all partitions"},
    "The broker's resources": {"resident_mib": "memory in MiB", "open_files": "open files"},
}


class Band(NamedTuple):
    """A fault, from its injection until it was healed."""

    x: float
    width: float
    text: str


class Plot(NamedTuple):
    """One plot, in the coordinates of its picture."""

    title: str
    lines: list[tuple[str, str]]  # the name and the path of each
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str]]
    bands: list[Band]


def plots_of(load: LoadReport) -> Iterator[Plot]:
    """One for each measure that the round has any sample of."""
    end_s = max([1e-3, *(sample.at_s for sample in load.samples)])

    def x_of(at_s: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * min(max(at_s, 0), end_s) / end_s, 1)

    x_ticks = [(x_of(at_s), f"{at_s} s") for at_s in _ticks(end_s) if at_s <= end_s]
    bands = [
        Band(
            x_of(fault.start_s),
            round(max(1, x_of(fault.end_s) - x_of(fault.start_s)), 1),
            f"{fault.what}, from {fault.start_s:g} s to {fault.end_s:g} s",
        )
        for fault in load.faults
    ]
    for title, names in _PLOTS.items():
        series = {
            name: [
                (s.at_s, getattr(s, field)) for s in load.samples if getattr(s, field) is not None
            ]
            for field, name in names.items()
        }
        if values := [value for points in series.values() for _, value in points]:
            ticks = _ticks(max(1, *values))
            lines = [
                (name, "M" + "L".join(f"{x_of(at_s)} {_y(v, ticks[-1])}" for at_s, v in points))
                for name, points in series.items()
                if points
            ]
            y_ticks = [(_y(tick, ticks[-1]), f"{tick:,}") for tick in ticks]
            yield Plot(title, lines, y_ticks, x_ticks, bands)


def _y(value: int, highest: int) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * max(value, 0) / highest, 1)


def _ticks(highest: float) -> list[int]:
    """Round numbers from 0 up to the first that is not below `highest`."""
    sizes = (first * 10**power for power in count() for first in (1, 2, 5))
    size = next(size for size in sizes if highest <= size * _MOST_TICKS)
    return [size * place for place in range(int(-(-highest // size)) + 1)]
