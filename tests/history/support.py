"""Tiny hand-written histories. Everything happens at NOW_MS unless it says otherwise."""

from msgspec.structs import replace

from tiercheck.catalogue.known.kafka.signatures import signature
from tiercheck.history.check import check
from tiercheck.history.events import Created, Fetched, History, RequestOutcome, Span, Wrote
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

NOW_MS = 10_000_000
HOUR_MS = 3_600_000
TIERED = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
COMPACTED = {"cleanup.policy": "compact", "delete.retention.ms": str(HOUR_MS)}


def topic(settings=(), topic_id="first"):
    return Created(topic_id, dict(settings), segment_bytes=1000)


def of_another_design(*events):
    """The same history, from a broker that does not follow Kafka's design."""
    return [replace(e, follows_kafka=False) if isinstance(e, Created) else e for e in events]


def put(offset, key="k", age_ms=0, value=None):
    return Record(offset, NOW_MS - age_ms, key.encode(), value or b"value %d" % offset)


def delete(offset, key="k"):
    return Record(offset, NOW_MS, key.encode(), None, (("serial", b"%d" % offset),))


def wrote(*records, size_bytes=100, **fields):
    return Wrote(list(records), size_bytes=size_bytes, **fields)


def unanswered(record):
    return wrote(record._replace(offset=0), outcome=RequestOutcome.UNKNOWN)


def sealed(offset, age_ms=0):
    return wrote(put(offset, f"filler {offset}", age_ms), size_bytes=970, seals=True)


def fetched(offset, *records, through=None, **fields):
    """A reply of one-record batches, which ends in an emptied one if it reaches `through`."""
    offsets = [record.offset for record in records] + ([] if through is None else [through])
    return Fetched(offset, list(records), [Span(each, each) for each in offsets], **fields)


def fetched_committed(offset, *records, **fields):
    return fetched(offset, *records, isolation=Isolation.READ_COMMITTED, **fields)


def later(event, ms):
    return replace(event, start_ms=NOW_MS + ms, end_ms=NOW_MS + ms)


def judged(*events):
    return check(
        History([event if event.end_ms else later(event, 0) for event in events]), signature
    )


def anomalies(*events):
    return [f"{v.requirement} {v.kind}" for v in judged(*events).violations]
