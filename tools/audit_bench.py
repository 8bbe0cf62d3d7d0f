"""How an audit's time and memory grow with the number of remote segments.

The metadata and the listing are synthetic. The metadata is decoded from record batches as a broker
sends them, and the listing is read at the default cap on requests. One segment is missing, so the
audit also takes its second looks, without the pauses between them.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from uuid import UUID

from tiercheck.audit.cluster import Topic
from tiercheck.audit.consistency import Consistency
from tiercheck.audit.listing import THREE_OBJECT
from tiercheck.audit.model import Audit
from tiercheck.audit.paced_store import DEFAULT_REQUESTS_PER_S, PacedStore
from tiercheck.audit.survey import Survey
from tiercheck.catalogue.conditions import Settings
from tiercheck.stores.base import StoredObject
from tiercheck.stores.kinds import BACKENDS
from tiercheck.waiting.clock import SystemClock
from tiercheck.wire import remote_log_metadata as metadata
from tiercheck.wire.batches import build_batch
from tiercheck.wire.codes import OffsetQuery
from tiercheck.wire.ids import format_id
from tiercheck.wire.records import Record

TOPIC_ID = UUID(int=7)
SEGMENTS_IN_A_PARTITION, RECORDS_IN_A_SEGMENT, SEGMENT_BYTES = 1000, 1000, 2**30
STARTED, FINISHED, *_ = metadata.SegmentState


def segment_id(partition, number):
    return UUID(int=(partition << 64) + number + 1)


class SyntheticCluster:
    metadata_is_trimmed = False

    def __init__(self, partitions):
        self.unreadable = {}
        self.making_s = 0
        self._unread = iter(range(partitions))
        self._topics = {"orders": Topic(format_id(TOPIC_ID), tuple(range(partitions)), 3)}

    def topics(self, names=None):
        return self._topics

    def topic_settings(self, names):
        return {"orders": Settings({"remote.storage.enable": "true"})}

    def offsets(self, partitions, query, committed=False):
        end = SEGMENTS_IN_A_PARTITION * RECORDS_IN_A_SEGMENT
        return dict.fromkeys(partitions, 0 if query is OffsetQuery.LOG_START else end)

    def local_bytes(self, partitions):
        return {}

    def new_metadata(self):
        for partition in self._unread:
            began_s = time.monotonic()
            batches = [
                build_batch([Record(0, 0, None, value)]) for value in self._values(partition)
            ]
            self.making_s += time.monotonic() - began_s
            for batch in batches:
                assert batch.has_valid_crc()
                yield metadata.decode_event(batch.records()[0].value)

    def _values(self, partition):
        for number in range(SEGMENTS_IN_A_PARTITION):
            name = metadata.RemoteSegmentId(
                "orders", TOPIC_ID, partition, segment_id(partition, number)
            )
            start = number * RECORDS_IN_A_SEGMENT
            span, epochs = (start, start + RECORDS_IN_A_SEGMENT - 1), ((0, start),)
            first = metadata.RemoteSegmentMetadata(
                name, *span, 1, 0, 0, epochs, SEGMENT_BYTES, STARTED
            )
            yield from map(
                metadata.encode_event, (first, metadata.RemoteSegmentUpdate(name, 1, 0, FINISHED))
            )


class SyntheticStore:
    def __init__(self, partitions):
        self._partitions = partitions

    def scan(self, prefix):
        for partition in range(self._partitions):
            if (folder := f"orders-{format_id(TOPIC_ID)}/{partition}/").startswith(prefix):
                for number in range(partition == 0, SEGMENTS_IN_A_PARTITION):
                    name = format_id(segment_id(partition, number))
                    stem = f"{folder}{number * RECORDS_IN_A_SEGMENT:020}-{name}"
                    for suffix in THREE_OBJECT.required_suffixes:
                        yield StoredObject(f"{stem}.{suffix}", SEGMENT_BYTES)


def time_audit(segments):
    partitions = segments // SEGMENTS_IN_A_PARTITION
    cluster, store = (
        SyntheticCluster(partitions),
        PacedStore(SyntheticStore(partitions), BACKENDS["minio"], DEFAULT_REQUESTS_PER_S),
    )
    found, began_s = Audit(cluster="synthetic", started_at=datetime.now(UTC)), time.monotonic()
    survey = Survey(cluster, (store, THREE_OBJECT), (), lambda text: None)
    Consistency(survey, found, None, SystemClock(), lambda text: None, 0).judge(deep=False)
    assert ([each.kind for each in found.findings], found.checked.segments) == (
        ["missing-object"],
        segments,
    )
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.monotonic() - began_s - cluster.making_s, peak_mib


def audit():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        (small_s, _), (large_s, peak_mib) = pool.map(time_audit, (100_000, 1_000_000))
    print(f"auditing 100,000 segments {small_s:.1f} s, 1,000,000 {large_s:.1f} s", end=", ")
    print(f"ratio {large_s / small_s:.1f}, peak {peak_mib:.0f} MiB")
