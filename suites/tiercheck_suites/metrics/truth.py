"""What the metrics ought to say, worked out without them."""

from math import inf

from tiercheck.api import Log, Metric

ABOVE_ZERO = (1, inf)


def bytes_between(log: Log, start: int, end: int) -> int:
    """The size of the batches from `start` to before `end`. Ask while they are still local."""
    return sum(len(b.data) for b in log.batches(start) if b.header.base_offset < end)


def copy_lag(segments: int = 0, size_bytes: int = 0) -> dict[Metric, float]:
    """Both gauges of what awaits upload."""
    return {Metric.COPY_LAG_SEGMENTS: segments, Metric.COPY_LAG_BYTES: size_bytes}


def delete_lag(segments: int = 0, size_bytes: int = 0) -> dict[Metric, float]:
    """Both gauges of what awaits deletion."""
    return {Metric.DELETE_LAG_SEGMENTS: segments, Metric.DELETE_LAG_BYTES: size_bytes}


def remote_size(segments: int = 0, size_bytes: int = 0) -> dict[Metric, float]:
    """Both gauges of what is in the store."""
    return {Metric.REMOTE_SEGMENTS: segments, Metric.REMOTE_BYTES: size_bytes}


def fill_uploaded(log: Log) -> dict[Metric, float]:
    """Gives a new log that keeps its local copies three remote segments, and returns their size."""
    last = log.fill(2)[-1]
    log.wait_until_uploaded(last.last_offset)
    return remote_size(3, bytes_between(log, 0, last.filler.offset))  # a filler's lies between
