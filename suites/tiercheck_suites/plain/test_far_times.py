"""LOG: timestamps that lie far apart, or that fall from one segment to the next."""

from tiercheck.api import (
    HOUR_MS,
    YEAR_MS,
    Cluster,
    Control,
    ErrorCode,
    NotApplicable,
    Record,
    Waits,
    attributed_to,
    build_batch,
    error_name,
    expect_equal,
    needs,
    put,
    requirement,
)
from tiercheck_suites.raw_writes import placed, produce

# Each is just too much for a signed or an unsigned field of 16 or 32 bits, and the last is years.
_DISTANCES_MS = (2**15 + 1, 2**16 + 1, 2**31 + 1, 2**32 + 1, 5 * YEAR_MS + 1)


@requirement("LOG-04")
def test_timestamps_far_apart_in_one_batch_are_kept(cluster: Cluster, wait: Waits) -> None:
    """As in a backfill. Raw batches, since a client could send the records apart."""
    log, now_ms = cluster.plain_log(), cluster.now_ms()
    times_ms = [now_ms, *(now_ms - distance_ms for distance_ms in _DISTANCES_MS)]
    for ordered_ms in (times_ms, times_ms[::-1]):
        records = [Record(i, at_ms, b"key", b"%d" % at_ms) for i, at_ms in enumerate(ordered_ms)]
        error, offset = produce(cluster, log, build_batch(records))
        if error == ErrorCode.INVALID_TIMESTAMP:
            raise NotApplicable("the broker takes no record that is years old")
        wait.witness(f"a batch that spans years got {error_name(error)}", not error)
        log.ledger.add(written := placed(records, offset))
        found = list(log.scan(offset, written[-1].offset + 1))
        with attributed_to("LOG-02"):
            offsets = [[record.offset for record in each] for each in (found, written)]
            expect_equal("lost-write", "the offsets in a raw scan", *offsets)
        for read, record in zip(found, written, strict=True):
            what = f"the timestamp at offset {record.offset}"
            expect_equal("changed-record", what, read.timestamp_ms, record.timestamp_ms)


@requirement("LOG-11")
@needs(Control.SEALING)
def test_a_time_lookup_allows_for_segments_out_of_order(cluster: Cluster, wait: Waits) -> None:
    log, base_ms = cluster.plain_log(), cluster.now_ms() - HOUR_MS // 2
    deltas_ms = (20, 70, 10, 30, 40, 90)
    for delta_ms in deltas_ms:
        log.write_segment([put("key", f"at {delta_ms}", at_ms=base_ms + delta_ms)])
    records = log.ledger.records
    with attributed_to("LOG-04"):
        found = log.scan(records[0].offset, records[-1].offset + 1)
        times = [[record.timestamp_ms for record in each] for each in (found, records)]
        expect_equal("changed-record", "the timestamps", *times)
    for time_ms in (base_ms + delta_ms for delta_ms in deltas_ms):
        first = next(record for record in records if record.timestamp_ms >= time_ms)
        what, answer = f"the offset for time {time_ms}", log.list_offset(time_ms).offset
        expect_equal("wrong-offset-answer", what, answer, first.offset, query="timestamp")
    wait.witness("an early segment had a later time than the three that followed it")
