"""Batches that a check sends itself, so that no client repeats, splits or recompresses them."""

from tiercheck.api import (
    RETRIABLE_ERRORS,
    Batch,
    Cluster,
    ErrorCode,
    Log,
    OffsetAnswer,
    ProducerStamp,
    Record,
    build_batch,
    error_name,
    expect_equal,
)

# Any other error, such as a leader that is not ready, says nothing about the producer's state.
_ANSWERS_TO_A_REPEAT = (
    ErrorCode.NONE,
    ErrorCode.DUPLICATE_SEQUENCE_NUMBER,
    ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
)


def raw_records(cluster: Cluster, log: Log) -> list[Record]:
    """Distinct records for one raw batch."""
    return [
        Record(delta, cluster.now_ms(), entry.key, entry.value, entry.headers)
        for delta, entry in enumerate(log.entries())
    ]


def records_of_size(cluster: Cluster, batch_bytes: int) -> list[Record]:
    """One record that makes a batch of exactly this size."""
    record = Record(0, cluster.now_ms(), b"key", cluster.random.randbytes(batch_bytes))
    overhead_bytes = len(build_batch([record]).data) - batch_bytes
    return [record._replace(value=cluster.random.randbytes(batch_bytes - overhead_bytes))]


def placed(records: list[Record], first_offset: int) -> list[Record]:
    """The records of a raw batch, at the offsets that its acknowledgement gives them."""
    return [record._replace(offset=first_offset + record.offset) for record in records]


def final_answer(cluster: Cluster, log: Log, batch: Batch) -> OffsetAnswer:
    """The first answer that a client would not retry, to a batch that is safe to repeat."""
    return cluster.wait.poll(
        "the leader answers a write",
        lambda: cluster.probe.produce(log.name, batch),
        lambda answer: answer.error not in RETRIABLE_ERRORS,
    )


def produce(cluster: Cluster, log: Log, batch: Batch) -> tuple[int, int]:
    """The error and offset of the `final_answer`."""
    answer = final_answer(cluster, log, batch)
    return answer.error, answer.offset


def new_producer(cluster: Cluster) -> ProducerStamp:
    """The stamp for the first batch of a new idempotent producer."""
    answer = cluster.wait.poll(
        "a producer gets its ID", cluster.probe.init_producer, lambda each: not each.error
    )
    return answer.stamp


def write_as_a_new_producer(cluster: Cluster, log: Log) -> Batch:
    """Returns the producer's one batch, for `expect_repeat_known`."""
    records = raw_records(cluster, log)
    batch = build_batch(records, producer=new_producer(cluster))
    error, offset = produce(cluster, log, batch)
    cluster.wait.witness("an idempotent producer has written", not error)
    log.ledger.add(placed(records, offset))
    return batch


def expect_repeat_known(cluster: Cluster, log: Log, last: Batch, **fields: str) -> None:
    """A broker that has forgotten the producer would take its next sequence too, but not this."""
    end = log.log_end()
    error, _ = produce(cluster, log, last.placed(0, leader_epoch=-1))
    what = "the log end after the last batch is sent again"
    expect_equal("duplicate", what, log.log_end(), end, **fields)
    cluster.wait.witness(
        f"the repeated batch was known for one: it got {error_name(error)}",
        error in _ANSWERS_TO_A_REPEAT,
    )
