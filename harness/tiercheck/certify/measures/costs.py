"""Counts a plugin's requests and bytes, and times its first byte, through the store's proxy."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from tiercheck.certify.measures.model import Cost
from tiercheck.plugin.fixture import Plugin
from tiercheck.plugin.segments import IndexType, LocalSegment
from tiercheck.plugin.storage_manager import StoreRead
from tiercheck.stores.proxy.traffic import Totals

_MIB, _GIB = 2**20, 2**30
_SEGMENT_BYTES, _FETCH_BYTES = 64 * _MIB, _MIB
_RANDOM_FETCHES, _TIMED_FETCHES = 16, 5
_DELAY_MS = 50
# Kafka fetches these before its first read of a segment, and then keeps them.
_INDEXES = (IndexType.OFFSET, IndexType.TIMESTAMP, IndexType.TRANSACTION)
_LABELS = {
    "upload_requests": "Requests for each GiB uploaded",
    "upload_bytes": "GiB sent for each GiB uploaded",
    "replay_requests": "Requests for each GiB replayed",
    "replay_bytes": "GiB fetched for each GiB replayed (read amplification)",
    "random_requests": "Requests for each GiB read at random",
    "random_bytes": "GiB fetched for each GiB read at random (read amplification)",
    "first_byte_ms": f"Milliseconds to the first byte, with {_DELAY_MS} ms for each request",
}
METHOD = (
    f"One segment of {_SEGMENT_BYTES // _MIB} MiB of random bytes is uploaded. An instance with"
    f" empty caches then replays it in fetches of {_FETCH_BYTES // _MIB} MiB, and another makes"
    f" {_RANDOM_FETCHES} such fetches at random. Like Kafka, each reads the indexes first, opens a"
    " stream with no end for each fetch, and closes it early. Bytes count once the store has sent"
    f" them. The time is the median for {_TIMED_FETCHES} new instances, with the indexes."
)


def costs_of(plugin: Plugin) -> dict[str, float]:
    """The figures of one plugin by name. Raises what a check would, if a call fails."""
    plugin.stored()  # the first copy may also set the store up
    new, stored = plugin.segment(_SEGMENT_BYTES), []
    upload = _traffic(plugin, lambda: stored.append(plugin.stored(new)))
    in_order = list(range(0, _SEGMENT_BYTES, _FETCH_BYTES))
    starts = [plugin.random.randrange(in_order[-1]) for _ in range(_RANDOM_FETCHES)]
    figures = {
        "upload_requests": upload.requests * _GIB / _SEGMENT_BYTES,
        "upload_bytes": upload.bytes_to_store / _SEGMENT_BYTES,
    }
    for name, positions in (("replay", in_order), ("random", starts)):
        read = _traffic(plugin, partial(_read, plugin, stored[0], positions, _FETCH_BYTES))
        read_bytes = len(positions) * _FETCH_BYTES
        figures[f"{name}_requests"] = read.requests * _GIB / read_bytes
        figures[f"{name}_bytes"] = read.bytes_from_store / read_bytes
    plugin.faults.proxy.delay_s = _DELAY_MS / 1000
    times_s = [_read(plugin, stored[0], [start], 1) for start in starts[:_TIMED_FETCHES]]
    return figures | {"first_byte_ms": median(times_s) * 1000}


def compared(plugin: dict[str, float], sample: dict[str, float]) -> tuple[Cost, ...]:
    """Each of the plugin's figures beside the sample's."""
    return tuple(
        Cost(
            name,
            label,
            round(plugin[name], 3),
            round(sample[name], 3),
            round(plugin[name] / sample[name], 3) if sample[name] else None,
        )
        for name, label in _LABELS.items()
    )


def _read(plugin: Plugin, segment: LocalSegment, starts: list[int], length_bytes: int) -> float:
    """Reads as a broker that has not seen the segment, and gives the seconds that it took."""
    reader = plugin.cold()
    began_s = time.monotonic()
    for index in _INDEXES:
        reader.expect_read(segment, StoreRead(index=index))
    for start in starts:
        reader.expect_part(segment, start, length_bytes)
    took_s = time.monotonic() - began_s
    reader.try_close()  # or its prefetching would count as the next one's
    return took_s


def _traffic(plugin: Plugin, action: Callable[[], object]) -> Totals:
    traffic = plugin.faults.proxy.traffic
    before = traffic.totals()
    action()
    plugin.faults.wait_until_quiet()
    return traffic.totals().since(before)
