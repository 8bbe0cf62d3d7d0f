"""RET-15 and CMP-23: retention and tiering work on whole segments, so their limits matter."""

from collections.abc import Callable

import pytest

from tiercheck.api import (
    COMPACTED,
    HOUR_MS,
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    Entry,
    Log,
    NotApplicable,
    Settings,
    Waits,
    at_most,
    build_batch,
    expect,
    expect_equal,
    expect_present,
    full_profile,
    live_records,
    needs,
    only_with,
    put,
    requirement,
)
from tiercheck_suites.edges.tables import write_raw
from tiercheck_suites.raw_writes import produce, records_of_size
from tiercheck_suites.segments.files import segment_folder, segment_sizes

pytestmark = needs(Capability.SEGMENTS, Control.DATA_FOLDER)

_INDEX_BYTES = 64
_KEPT_RECORDS = 8


def _log_with(cluster: Cluster, settings: Settings) -> Log:
    name = cluster.new_name()
    if not (answer := cluster.try_create_topic(settings, name=name)).accepted:
        raise NotApplicable(f"the broker does not take such a topic: {answer}")
    return cluster.open_topic(name).logs[0]


def _write_batch_of(cluster: Cluster, log: Log, size_bytes: int) -> int:
    (record,) = records_of_size(cluster, size_bytes)
    written = write_raw(cluster, log, [Entry(record.key, record.value)])
    expect(written, "wrong-error", f"a batch of {size_bytes} bytes to be taken", "a refusal")
    return written[0].offset


def _expect_segments_at(log: Log, base_offsets: list[int], limit: str) -> None:
    found = list(segment_sizes(segment_folder(log)))
    expect_equal("wrong-roll", f"the base offsets under {limit}", found, base_offsets, limit=limit)
    log.wait.witness(f"{limit} was met exactly, and passed by one")
    log.expect_ledger()


@requirement("RET-15")
@full_profile
def test_a_segment_rolls_one_byte_past_its_size(cluster: Cluster) -> None:
    log = cluster.plain_log()
    half_bytes = log.topic.segment_bytes // 2
    rest_bytes = log.topic.segment_bytes - half_bytes
    sizes_bytes = (half_bytes, rest_bytes, half_bytes, rest_bytes + 1, log.topic.segment_bytes)
    first, _, *later = (_write_batch_of(cluster, log, each) for each in sizes_bytes)
    too_large = build_batch(records_of_size(cluster, log.topic.segment_bytes + 1))
    error, _ = produce(cluster, log, too_large)
    expect(error, "invalid-write-taken", "a refusal of a batch over segment.bytes", "NONE")
    _expect_segments_at(log, [first, *later], "segment.bytes")


@requirement("RET-15")
@full_profile
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        pytest.param(PLAIN, "segment.ms", id="segment.ms"),
        pytest.param(
            {**COMPACTED, "min.compaction.lag.ms": HOUR_MS},
            "max.compaction.lag.ms",
            id="max.compaction.lag.ms",
            marks=only_with(Capability.COMPACTION),
        ),
    ],
)
def test_a_segment_rolls_one_millisecond_past_its_span(
    cluster: Cluster, settings: Settings, limit: str
) -> None:
    """The span counts from the first batch, whatever lies between. No segment is old enough for
    the cleaner, since the first one ends in a recent record."""
    log = _log_with(cluster, {**settings, limit: HOUR_MS, "segment.jitter.ms": 0})
    first_ms = cluster.now_ms() - HOUR_MS - 1
    first, *_, last = (
        log.write(*log.entries(1, at_ms=first_ms + later_ms))[0].offset
        for later_ms in (0, -HOUR_MS, HOUR_MS - 1, HOUR_MS, HOUR_MS + 1)
    )
    _expect_segments_at(log, [first, last], limit)


@requirement("RET-15")
@full_profile
@pytest.mark.parametrize("step_ms", [0, 1], ids=["equal-times", "rising-times"])
def test_a_segment_rolls_before_an_index_outgrows_its_limit(
    cluster: Cluster, wait: Waits, step_ms: int
) -> None:
    """Equal times fill only the offset index. With rising ones the time index is full first."""
    settings = {**PLAIN, "segment.index.bytes": _INDEX_BYTES, "index.interval.bytes": 1}
    log, first_ms = _log_with(cluster, settings), cluster.now_ms() - HOUR_MS
    for serial in range(24):
        log.write(put("key", "value", at_ms=first_ms + serial * step_ms))
    log.seal()
    folder = segment_folder(log)
    sealed = list(segment_sizes(folder))[:-1]
    for suffix in (".index", ".timeindex"):
        sizes = segment_sizes(folder, suffix)
        largest_bytes = max((sizes.get(base_offset, 0) for base_offset in sealed), default=0)
        expected = f"no {suffix} file of more than {_INDEX_BYTES} bytes"
        expect(
            largest_bytes <= _INDEX_BYTES,
            "wrong-roll",
            expected,
            sizes,
            limit="segment.index.bytes",
        )
    wait.witness(f"24 small batches took {len(sealed)} segments", len(sealed) > 1)
    log.expect_ledger()


@requirement("CMP-23")
@needs(Capability.COMPACTION)
@full_profile
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(COMPACTED, id="local"),
        pytest.param(
            {**TIERED, **KEEP_LOCAL, **COMPACTED},
            id="both-tiers",
            marks=[only_with(Capability.TIERED_COMPACTION), needs(Control.LAYOUT)],
        ),
    ],
)
def test_the_cleaner_merges_small_segments(
    cluster: Cluster, wait: Waits, settings: Settings
) -> None:
    """Each kept record begins in a segment of its own, and two of them fit into one."""
    log = cluster.create_topic(settings).logs[0]
    limit_bytes = log.topic.segment_bytes
    for serial in range(_KEPT_RECORDS):
        value = cluster.random.randbytes(limit_bytes * 2 // 5)
        end = log.write_segment([Entry(b"kept-%d" % serial, value)]).filler.offset
    is_tiered = "remote.storage.enable" in settings
    if is_tiered:
        log.wait_until_uploaded(end - 1)
    for _ in range(2):  # segments are grouped by their sizes from before the pass
        log.run_cleaner()
    folder = segment_folder(log)

    def stored_sizes() -> dict[int, int]:
        return {
            each.start_offset: sum(len(batch.data) for batch in log.stored_batches(each))
            for each in log.stored_segments()
        }

    def expect_merged(place: str, sizes_of: Callable[[], dict[int, int]]) -> None:
        most = _KEPT_RECORDS // 2 + 1
        wait.for_promise(
            "unmerged-segments",
            f"{_KEPT_RECORDS} records, of which two fit together, take {most} segments {place}",
            lambda: sum(base_offset < end for base_offset in sizes_of()),
            at_most(most),
        )
        sizes, expected = sizes_of(), f"no segment of more than {limit_bytes} bytes {place}"
        expect(max(sizes.values()) <= limit_bytes, "oversized-segment", expected, sizes)

    expect_merged("on the disk", lambda: segment_sizes(folder))
    if is_tiered:
        expect_merged("in the store", stored_sizes)
    expect_present("a scan after the merging", log.read(), live_records(log))
