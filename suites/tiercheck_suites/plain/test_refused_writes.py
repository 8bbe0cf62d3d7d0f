"""A write that must be refused is refused, and leaves no trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pytest

from tiercheck.api import (
    HOUR_MS,
    MINUTE_MS,
    Batch,
    Capability,
    Cluster,
    Codec,
    ErrorCode,
    Log,
    NoReply,
    NotApplicable,
    ProducerStamp,
    Record,
    Settings,
    Unsupported,
    Waits,
    alter_if_taken,
    at_least,
    build_batch,
    error_name,
    expect,
    expect_equal,
    expect_error,
    expect_records,
    full_profile,
    let_changes_apply,
    needs,
    requirement,
)
from tiercheck_suites.raw_writes import new_producer, placed, produce, raw_records

_CONTROL_FLAG = 0x20
_NO_PRODUCER = ProducerStamp()


def _with_header(batch: Batch, **fields: Any) -> Batch:
    """Under a checksum that fits, so that only the fields themselves are wrong."""
    header = batch.header._replace(**fields)
    return Batch(header, batch.data).repacked(header.codec, header.max_timestamp_ms)


def _with_a_flipped_bit(batch: Batch) -> Batch:
    return Batch(batch.header, batch.data[:-1] + bytes([batch.data[-1] ^ 1]))


# Each takes a sound batch of three records.
_DEFECTS: dict[str, Callable[[Batch], Batch]] = {
    "a flipped bit": _with_a_flipped_bit,
    "a missing last byte": lambda batch: Batch(batch.header, batch.data[:-1]),
    "more offsets than records": lambda batch: _with_header(batch, last_offset_delta=3),
    "fewer offsets than records": lambda batch: _with_header(batch, last_offset_delta=1),
    "a missing record": lambda batch: _with_header(batch, last_offset_delta=3, record_count=4),
    "the flag of a marker": lambda batch: _with_header(batch, attributes=_CONTROL_FLAG),
}


def _write(
    cluster: Cluster,
    log: Log,
    records: list[Record],
    what: str,
    stamp: ProducerStamp = _NO_PRODUCER,
) -> None:
    error, offset = produce(cluster, log, build_batch(records, producer=stamp))
    expect_error(what, error, ErrorCode.NONE, batch=what)
    log.ledger.add(placed(records, offset))


def _expect_refused(
    cluster: Cluster, log: Log, batch: Batch, what: str, transactional_id: str | None = None
) -> int | None:
    """Returns the error, or None if the broker has closed the connection instead."""
    end = log.log_end()
    try:
        error = cluster.probe.produce(log.name, batch, transactional_id).error
    except NoReply:
        error = None
    expect(
        error != ErrorCode.NONE, "invalid-write-taken", f"a refusal of {what}", "NONE", batch=what
    )
    expect_equal("refused-but-applied", f"the log end after {what}", log.log_end(), end, batch=what)
    cluster.wait.witness(f"{what} got {error_name(error) if error else 'no reply'}")
    return error


def _expect_only_the_ledger(log: Log) -> None:
    written = log.ledger.records
    expect_records("a scan after the refusals", log.read(written[0].offset), written)


@requirement("LOG-26")
@full_profile
@pytest.mark.parametrize("defect", _DEFECTS, ids=lambda defect: defect.replace(" ", "-"))
def test_a_malformed_batch_is_refused(cluster: Cluster, defect: str) -> None:
    log = cluster.plain_log()
    _write(cluster, log, raw_records(cluster, log), "a sound batch")
    batch = _DEFECTS[defect](build_batch(raw_records(cluster, log)))
    _expect_refused(cluster, log, batch, f"a batch with {defect}")
    _write(cluster, log, raw_records(cluster, log), "a sound batch")
    _expect_only_the_ledger(log)


@requirement("LOG-27")
@needs(Capability.IDEMPOTENCE)
@full_profile
@pytest.mark.parametrize("raises_its_epoch", [False, True], ids=["sequence", "epoch"])
def test_a_batch_out_of_turn_is_refused(cluster: Cluster, raises_its_epoch: bool) -> None:
    log, stamp = cluster.plain_log(), new_producer(cluster)

    def write_next() -> None:
        nonlocal stamp
        _write(cluster, log, records := raw_records(cluster, log), "the next batch", stamp)
        stamp = stamp._replace(base_sequence=stamp.base_sequence + len(records))

    def expect_refused(producer: ProducerStamp, what: str) -> None:
        _expect_refused(
            cluster, log, build_batch(raw_records(cluster, log), producer=producer), what
        )

    for _ in range(2):
        write_next()
    if raises_its_epoch:
        fenced, stamp = stamp, stamp._replace(epoch=stamp.epoch + 1, base_sequence=0)
        records = raw_records(cluster, log)
        error, offset = produce(cluster, log, build_batch(records, producer=stamp))
        if error:  # as it may, if the epoch did not come from its coordinator
            raise NotApplicable(f"a producer cannot raise its own epoch: {error_name(error)}")
        log.ledger.add(placed(records, offset))
        stamp = stamp._replace(base_sequence=len(records))
        for sequence in (0, stamp.base_sequence, fenced.base_sequence):
            what = f"a batch of the earlier epoch at sequence {sequence}"
            expect_refused(fenced._replace(base_sequence=sequence), what)
    else:
        for step, what in ((1, "a batch after a gap"), (-1, "a batch that overlaps the last")):
            expect_refused(stamp._replace(base_sequence=stamp.base_sequence + step), what)
    write_next()
    _expect_only_the_ledger(log)


@requirement("LOG-27")
@needs(Capability.TRANSACTIONS)
@full_profile
def test_a_fenced_producer_cannot_write(cluster: Cluster, wait: Waits) -> None:
    log, name = cluster.plain_log(), cluster.new_name()

    def begin_an_epoch() -> ProducerStamp:
        init = partial(cluster.probe.init_producer, name)
        return wait.poll("the producer gets an epoch", init, lambda each: not each.error).stamp

    fenced, records = begin_an_epoch(), raw_records(cluster, log)
    join = partial(cluster.probe.add_to_transaction, name, fenced, log.name)
    wait.poll("the partition joins the transaction", join, lambda each: not each.error)
    first = build_batch(records, producer=fenced, transactional=True)
    send = partial(cluster.probe.produce, log.name, first, name)
    offset = wait.poll("the first batch is written", send, lambda each: not each.error).offset
    begin_an_epoch()
    is_aborted = at_least(offset + len(records) + 1)
    wait.until("a new epoch has aborted the transaction", log.last_stable_offset, is_aborted)
    in_turn = fenced._replace(base_sequence=len(records))
    late = build_batch(raw_records(cluster, log), producer=in_turn, transactional=True)
    _expect_refused(cluster, log, late, "the next batch of the fenced epoch", name)


@requirement("LOG-25")
@full_profile
def test_a_batch_that_outgrows_the_size_limit_in_the_broker_is_refused(cluster: Cluster) -> None:
    """Consumers size their buffers by the limit, so it binds the batch as it is stored."""
    log, limit_bytes = cluster.plain_log(), 1000
    settings: Settings = {"max.message.bytes": limit_bytes, "compression.type": "uncompressed"}
    if not alter_if_taken(log.topic, settings):
        raise NotApplicable(f"the broker does not take {settings}")
    let_changes_apply(cluster)
    small, large = (
        [Record(0, cluster.now_ms(), b"key", bytes(size_bytes))]
        for size_bytes in (limit_bytes // 2, 2 * limit_bytes)
    )
    error, offset = produce(cluster, log, build_batch(small, codec=Codec.GZIP))
    if error or log.fetch(offset).batches[0].header.codec is not Codec.NONE:
        raise NotApplicable("the broker does not store a gzip batch uncompressed")
    what = "a gzip batch that is over the limit once it is uncompressed"
    _expect_refused(cluster, log, build_batch(large, codec=Codec.GZIP), what)


@requirement("RET-17")
@full_profile
def test_a_timestamp_beyond_the_topics_limits_is_refused(cluster: Cluster) -> None:
    """The limits differ, so that a broker which mixes them up is seen."""
    log, before_ms, after_ms = cluster.plain_log(), 2 * HOUR_MS, HOUR_MS // 2
    limits = {
        "message.timestamp.before.max.ms": before_ms,
        "message.timestamp.after.max.ms": after_ms,
    }
    if not alter_if_taken(log.topic, limits):
        raise Unsupported(f"the broker does not take {' and '.join(limits)}")
    let_changes_apply(cluster)

    def with_one_record_at(later_ms: int) -> list[Record]:
        first, middle, last = raw_records(cluster, log)
        return [first, middle._replace(timestamp_ms=middle.timestamp_ms + later_ms), last]

    for side, limit_ms in (("before", -before_ms), ("after", after_ms)):
        margin_ms = 5 * MINUTE_MS * (1 if limit_ms > 0 else -1)  # for the two hosts' clocks
        within = with_one_record_at(limit_ms - margin_ms)
        _write(cluster, log, within, f"a batch within the limit {side} the broker's time")
        what = f"a batch with one record beyond the limit {side} the broker's time"
        beyond = build_batch(with_one_record_at(limit_ms + margin_ms))
        if error := _expect_refused(cluster, log, beyond, what):
            expect_error(what, error, ErrorCode.INVALID_TIMESTAMP, batch=what)
    _expect_only_the_ledger(log)
