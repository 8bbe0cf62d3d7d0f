"""LOG: what is acknowledged is read back, whole and in order."""

from collections.abc import Callable

from tiercheck.api import (
    HOUR_MS,
    PLAIN,
    Capability,
    Cluster,
    Codec,
    Control,
    Entry,
    ErrorCode,
    Log,
    NotApplicable,
    Record,
    Unsupported,
    Waits,
    attributed_to,
    build_batch,
    disruptive,
    error_name,
    expect,
    expect_equal,
    expect_records,
    full_profile,
    needs,
    nothing,
    put,
    requirement,
)
from tiercheck_suites.either_tier import write_batches
from tiercheck_suites.raw_writes import (
    expect_repeat_known,
    new_producer,
    placed,
    produce,
    raw_records,
    write_as_a_new_producer,
)

_REMEMBERED_BATCHES = 5


def _reads(log: Log) -> dict[str, list[Record]]:
    """Between the offsets that were acknowledged, so that no answer to ListOffsets matters."""
    start, end = log.ledger.records[0].offset, log.ledger.records[-1].offset + 1
    raw = list(log.scan(start, end))
    with log.consumer(start) as consumer:
        return {"a raw scan": raw, "a consumer": consumer.read_to(end)}


def _expect_parts(log: Log, what: str, part: Callable[[Record], object]) -> None:
    written = log.ledger.records
    for read, records in _reads(log).items():
        with attributed_to("LOG-02"):
            offsets = [[record.offset for record in each] for each in (records, written)]
            expect_equal("lost-write", f"the offsets in {read}", *offsets)
        for found, record in zip(records, written, strict=True):
            where = f"{what} at offset {record.offset} in {read}"
            expect_equal("changed-record", where, part(found), part(record))
    log.wait.witness(f"{len(written)} records were read by raw fetches and by a consumer")


def _expect_same_order(log: Log) -> None:
    """A record is known by its value. Its other parts have requirements of their own."""

    def bare(records: list[Record]) -> list[Record]:
        return [Record(record.offset, 0, None, record.value) for record in records]

    for read, records in _reads(log).items():
        expect_records(read, bare(records), bare(log.ledger.records))


@requirement("LOG-02")
def test_each_record_is_read_once_and_in_order(cluster: Cluster, wait: Waits) -> None:
    logs, other = cluster.create_topic(PLAIN, partitions=2).logs, cluster.writer()
    for size in (1, 7, 2):
        for log in logs:
            log.write(*log.entries(size))
            log.write(*log.entries(2), by=other)
        if size == 1 and cluster.has(Control.SEALING):
            logs[0].seal()
    for log in logs:
        _expect_same_order(log)
    wait.witness("two producers took turns on two partitions, and both were read to the end")


@requirement("LOG-03")
def test_keys_values_and_headers_are_unchanged(cluster: Cluster) -> None:
    log, every_byte = cluster.plain_log(), bytes(range(256))
    headers = (("b", b"1"), ("a", b""), ("b", b"2"), ("null", None), ("größe", every_byte))
    log.write(Entry(None, b"no key"), Entry(b"", b"empty key"), Entry(every_byte, every_byte))
    log.write(Entry(b"null", None), Entry(b"empty", b""), Entry(None, None))
    log.write(put("headers", "value", headers=headers), put("no headers", "value"))
    _expect_parts(log, "the key, value and headers", lambda r: (r.key, r.value, r.headers))


@requirement("LOG-04")
def test_timestamps_are_the_producers(cluster: Cluster) -> None:
    log, base_ms = cluster.plain_log(), cluster.now_ms() - HOUR_MS // 2
    for deltas_ms in ([30, 10, 70_001], [5], [41, 41, 40]):
        log.write(*(put("key", f"at {delta}", at_ms=base_ms + delta) for delta in deltas_ms))
    _expect_parts(log, "the timestamp", lambda record: record.timestamp_ms)


@requirement("LOG-05")
def test_a_batch_in_each_codec_is_read_back(cluster: Cluster, wait: Waits) -> None:
    """Raw batches, since a client sends one uncompressed if it doubts the broker."""
    log, refused = cluster.plain_log(), []
    for codec in Codec:
        records = raw_records(cluster, log)
        error, offset = produce(cluster, log, build_batch(records, codec=codec))
        if error == ErrorCode.UNSUPPORTED_COMPRESSION_TYPE:
            refused.append(codec.name.lower())
            continue
        name = error_name(error)
        with attributed_to("LOG-02" if codec is Codec.NONE else "LOG-05"):
            expected = f"a batch with the codec {codec.name.lower()} to be accepted"
            expect(not error, "wrong-error", expected, name, error=name, codec=codec.name.lower())
            log.ledger.add(written := placed(records, offset))
            found = log.scan(written[0].offset, written[-1].offset + 1)
            values = [[(r.offset, r.value) for r in each] for each in (found, written)]
            expect_equal("changed-record", f"the records in {codec.name.lower()}", *values)
    _expect_same_order(log)
    if refused:
        raise Unsupported(f"the broker takes no batch in {', '.join(refused)}")
    wait.witness("a batch in each codec was acknowledged")


@requirement("LOG-20")
@needs(Capability.IDEMPOTENCE)
def test_a_resent_batch_is_written_once(cluster: Cluster, wait: Waits) -> None:
    log, stamp = cluster.plain_log(), new_producer(cluster)

    def next_batch() -> Callable[[], tuple[int, int]]:
        """Writes it, and returns what sends it again."""
        records = raw_records(cluster, log)
        batch = build_batch(records, producer=stamp._replace(base_sequence=len(log.ledger.records)))
        error, offset = produce(cluster, log, batch)
        name = error_name(error)
        expect(not error, "wrong-error", "a producer's next batch to be taken", name, error=name)
        log.ledger.add(placed(records, offset))
        return lambda: produce(cluster, log, batch)

    resends = [next_batch() for _ in range(_REMEMBERED_BATCHES)]
    firsts = [record.offset for record in log.ledger.records[::3]]
    for age, (resend, first) in enumerate(zip(resends[::-1], firsts[::-1], strict=True)):
        error, offset = resend()
        if error != ErrorCode.DUPLICATE_SEQUENCE_NUMBER:  # which clients take for success
            name, which = error_name(error), "an earlier one" if age else "the last"
            expected = f"the batch at offset {first} to be recognised when it is sent again"
            expect(not error, "wrong-error", expected, name, error=name, batch=which)
            expect(offset == first, "duplicate", expected, f"offset {offset}", batch=which)
    wait.witness(f"each of the last {_REMEMBERED_BATCHES} batches was sent again")
    next_batch()
    _expect_same_order(log)


@requirement("LOG-20")
@needs(Capability.IDEMPOTENCE, Control.RESTART)
@full_profile
@disruptive
def test_a_batch_resent_after_a_kill_is_written_once(cluster: Cluster) -> None:
    """A crash loses acknowledgements, so this is when producers do send again."""
    logs = [cluster.plain_log() for _ in range(2)]
    batches = [write_as_a_new_producer(cluster, log) for log in logs]
    logs[-1].write_segment()  # so that its producer is not in the newest segment
    cluster.restart(kill=True)
    for log, batch in zip(logs, batches, strict=True):
        # A lone node need not have synced the batch, and then it is no repeat.
        if log.log_end() <= log.ledger.records[-1].offset:
            raise NotApplicable("the kill cost acknowledged records, so nothing is sent twice")
        expect_repeat_known(cluster, log, batch, after="kill")


@requirement("LOG-23")
@needs(Control.RESTART)
@disruptive
def test_records_survive_a_restart(cluster: Cluster, wait: Waits) -> None:
    log = cluster.plain_log()
    if cluster.has(Control.SEALING):
        log.write_segment()
    write_batches(log, 2)
    with attributed_to("LOG-02"):
        _expect_same_order(log)
    cluster.restart()
    promise = "the topic is served again"
    wait.for_promise(
        "topic-unusable", promise, lambda: cluster.serving_error(log.topic.name), nothing
    )
    write_batches(log, 1)  # the ledger refuses an offset that was given out before
    _expect_same_order(log)
