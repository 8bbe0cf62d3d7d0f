"""Batches that a check sends itself, so that no client repeats, splits or recompresses them."""

from tiercheck.api import (
    RETRIABLE_ERRORS,
    Batch,
    Cluster,
    Log,
    ProducerStamp,
    Record,
)


def raw_records(cluster: Cluster, log: Log) -> list[Record]:
    """Distinct records for one raw batch."""
    return [
        Record(delta, cluster.now_ms(), entry.key, entry.value, entry.headers)
        for delta, entry in enumerate(log.entries())
    ]


def placed(records: list[Record], first_offset: int) -> list[Record]:
    """The records of a raw batch, at the offsets that its acknowledgement gives them."""
    return [record._replace(offset=first_offset + record.offset) for record in records]


def produce(cluster: Cluster, log: Log, batch: Batch) -> tuple[int, int]:
    """The final error and offset of a batch that is safe to repeat."""
    answer = cluster.wait.poll(
        "the leader answers a write",
        lambda: cluster.probe.produce(log.name, batch),
        lambda answer: answer.error not in RETRIABLE_ERRORS,
    )
    return answer.error, answer.offset


def new_producer(cluster: Cluster) -> ProducerStamp:
    """The stamp for the first batch of a new idempotent producer."""
    answer = cluster.wait.poll(
        "a producer gets its ID", cluster.probe.init_producer, lambda each: not each.error
    )
    return answer.stamp
