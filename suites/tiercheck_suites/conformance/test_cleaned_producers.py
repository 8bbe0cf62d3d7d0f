"""CMP: a producer whose records were cleaned away is still known to the broker."""

from typing import NamedTuple

from tiercheck.api import (
    Batch,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Log,
    Record,
    Waits,
    attributed_to,
    build_batch,
    disruptive,
    expect,
    expect_equal,
    expect_error,
    full_profile,
    judges,
    live_records,
    needs,
    only_if_owed,
    put,
    requirement,
    wait_until_cleaned,
)
from tiercheck_suites.raw_writes import expect_repeat_known, final_answer, write_as_a_new_producer

pytestmark = needs(Capability.COMPACTION)


class _CleanedProducer(NamedTuple):
    """An idempotent producer whose first batch has lost records, and whose last has lost all."""

    log: Log
    written: list[Batch]
    served: list[Batch]  # as fetches showed them before the cleaning


def _batches_of(log: Log, producer_id: int) -> list[Batch]:
    return [batch for batch in log.batches() if batch.header.producer_id == producer_id]


def _empty_a_producers_last_batch(cluster: Cluster) -> _CleanedProducer:
    """Raw, since confluent-kafka neither shows nor takes sequence numbers."""
    log = cluster.compacted_log()
    _, producer = cluster.wait.poll(
        "the broker gives a producer ID", cluster.probe.init_producer, lambda answer: not answer[0]
    )
    now_ms = cluster.now_ms()
    written = []
    for sequence, keys in ((0, "abc"), (3, "de")):
        records = [Record(i, now_ms, key.encode(), b"older") for i, key in enumerate(keys)]
        batch = build_batch(records, producer=producer._replace(base_sequence=sequence))
        answer = final_answer(cluster, log, batch)
        cluster.wait.witness("an idempotent producer has written", not answer.error)
        written.append(batch.placed(answer.offset, leader_epoch=-1))
        log.ledger.add(written[-1].records())
    with attributed_to("LOG-20"):
        expect_repeat_known(cluster, log, written[-1])
    served = _batches_of(log, written[0].header.producer_id)
    last = log.write_segment([put(key, "newer") for key in "acde"])
    superseded = log.ledger.superseded(last.records[-1].offset + 1)
    wait_until_cleaned(log, superseded, "the cleaner has emptied the producer's last batch")
    log.run_cleaner()
    return _CleanedProducer(log, written, served)


def _expect_next_sequence_taken(cluster: Cluster, log: Log, last: Batch) -> None:
    header, end = last.header, log.log_end()
    producer = header.producer._replace(base_sequence=header.base_sequence + header.record_count)
    following = build_batch([Record(0, cluster.now_ms(), b"f", b"value")], producer=producer)
    answer = final_answer(cluster, log, following)
    expect_error("the producer's next sequence", answer.error, ErrorCode.NONE)
    expect(answer.offset >= end, "changed-offset", f"an offset of at least {end}", answer.offset)


def _sequences(batches: list[Batch]) -> dict[int, tuple[int, int]]:
    """The epoch and the sequence at each offset that the batches span, however they are cut."""
    return {
        offset: (h.producer_epoch, h.base_sequence + offset - h.base_offset)
        for h in (batch.header for batch in batches)
        for offset in range(h.base_offset, h.last_offset + 1)
    }


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE)
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on(cluster: Cluster) -> None:
    log, (_, last), _ = _empty_a_producers_last_batch(cluster)
    expect_repeat_known(cluster, log, last)
    _expect_next_sequence_taken(cluster, log, last)


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE)
@only_if_owed("CMP-17")
@judges("lost-producer-state")
def test_cleaned_batches_keep_their_offset_and_sequence_ranges(cluster: Cluster) -> None:
    """In Kafka's design a new replica learns of the producers from the log alone."""
    log, written, _ = _empty_a_producers_last_batch(cluster)
    sent, shown = _sequences(written), _sequences(_batches_of(log, written[0].header.producer_id))
    offsets = [*(record.offset for record in live_records(log) if record.offset in sent), max(sent)]
    expect_equal(
        "lost-producer-state",
        "(epoch, sequence) at the offsets of the survivor and of the producer's last record",
        {offset: shown.get(offset) for offset in offsets},
        {offset: sent[offset] for offset in offsets},
    )


def _expect_producer_known_after(cluster: Cluster, stop: str) -> None:
    log, (_, last), _ = _empty_a_producers_last_batch(cluster)
    control = cluster.plain_log()
    uncleaned = write_as_a_new_producer(cluster, control)
    cluster.restart(kill=stop == "kill")
    if control.log_end() > control.ledger.records[-1].offset:  # a kill may cost the newest write
        with attributed_to("LOG-20"):  # a broker may forget producers without any cleaning
            expect_repeat_known(cluster, control, uncleaned, after=stop)
    expect_repeat_known(cluster, log, last)
    _expect_next_sequence_taken(cluster, log, last)


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE, Control.RESTART)
@disruptive
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on_after_a_restart(cluster: Cluster) -> None:
    _expect_producer_known_after(cluster, "restart")


@requirement("CMP-09")
@needs(Capability.IDEMPOTENCE, Control.RESTART)
@full_profile
@disruptive
@judges("duplicate", "wrong-error", "changed-offset")
def test_a_cleaned_producer_goes_on_after_a_kill(cluster: Cluster) -> None:
    """A broker that saves its producers when it stops may need the log for them after a kill."""
    _expect_producer_known_after(cluster, "kill")


@requirement("CMP-17")
@needs(Capability.IDEMPOTENCE)
@judges("changed-batch")
def test_a_cleaned_batch_keeps_its_range_and_leader_epoch(cluster: Cluster, wait: Waits) -> None:
    log, written, served = _empty_a_producers_last_batch(cluster)

    def spans(batches: list[Batch]) -> list[tuple[int, ...]]:
        headers = (batch.header for batch in batches)
        return [(h.base_offset, h.last_offset, h.base_sequence, h.leader_epoch) for h in headers]

    # That the emptied batch is there at all is for CMP-09 to judge.
    cleaned = spans(_batches_of(log, written[0].header.producer_id))
    wait.witness("a batch of the producer is left", bool(cleaned))
    expected = f"(first offset, last offset, sequence, leader epoch) among {spans(served)}"
    expect(set(cleaned) <= set(spans(served)), "changed-batch", expected, cleaned)
