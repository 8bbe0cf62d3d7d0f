"""MET: metrics that do not say what the broker has done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from tiercheck.wire.metrics import Metric
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server import metrics
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering.metadata import RemoteSegments
from tiercheck_reference.tiering.meters import Meters
from tiercheck_reference.tiering.quota import Quota
from tiercheck_reference.tiering.reader_pool import ReaderPool
from tiercheck_reference.tiering.remote_log import RemoteLog


@mutant(Meters, "mark", breaks="MET-01")
def uploads_count_on_every_topic(
    sound: Replacement, self: Meters, metric: Metric, topic_id: UUID | None = None, amount: int = 1
) -> None:
    """A topic's meters of uploads are those of the whole broker."""
    sound(self, metric, topic_id, amount)
    if metric in (Metric.COPY_REQUESTS, Metric.COPY_BYTES):
        for counts in self.by_topic.values():
            counts[metric] = self.totals[metric]


@mutant(Meters, "counting", breaks="MET-02,MET-05,MET-07")
@contextmanager
def failures_of_the_store_are_not_counted(
    sound: Replacement, self: Meters, requests: Metric, errors: Metric, topic_id: UUID
) -> Iterator[None]:
    """The meters of errors stay at 0."""
    self.mark(requests, topic_id)
    yield


@mutant(Meters, "mark", breaks="MET-07,MET-13")
def reads_of_the_store_count_only_in_the_total(
    sound: Replacement, self: Meters, metric: Metric, topic_id: UUID | None = None, amount: int = 1
) -> None:
    """No topic is charged with remote fetches, or with the building of a replica."""
    sound(
        self,
        metric,
        topic_id if metric.startswith(("RemoteCopy", "RemoteDelete")) else None,
        amount,
    )


@mutant(metrics, "awaiting_upload", breaks="MET-03")
def copy_lag_is_zero_while_an_upload_is_pending(sound: Replacement, remote: RemoteLog) -> Any:
    """No copy lag shows while an upload fails or hangs (after KAFKA-19995)."""
    return iter(()) if remote.copy_pending_since_ms is not None else sound(remote)


@mutant(metrics, "awaiting_upload", breaks="MET-03")
def copy_lag_counts_the_last_tiered_offset(sound: Replacement, remote: RemoteLog) -> Any:
    """A segment that begins at the last tiered offset counts as lag (after KAFKA-16895)."""
    last = remote.last_tiered_offset()
    return iter([*(s for s in remote.log.segments[:-1] if s.base_offset == last), *sound(remote)])


@mutant(metrics, "awaiting_upload", breaks="MET-04")
def copy_lag_counts_every_sealed_segment(
    sound: Replacement, remote: RemoteLog
) -> Iterator[Segment]:
    """Segments count as lag although a transaction or `remote.copy.lag.ms` holds them back."""
    return iter(list(remote.log.segments_from(remote.next_upload_offset()))[:-1])


@mutant(metrics, "awaiting_deletion", breaks="MET-05")
def delete_lag_shows_one_segment(sound: Replacement, segments: RemoteSegments) -> Any:
    """Only the segment that is being deleted counts as delete lag."""
    return sound(segments)[:1]


@mutant(metrics, "samples_of", breaks="MET-06")
def remote_count_is_that_of_the_uploads(sound: Replacement, node: Node, metadata: Any) -> Any:
    """The count of remote segments is that of the tries since the start, whatever came of them."""
    samples = sound(node, metadata)
    tries = {each.topic: each.value for each in samples if each.metric is Metric.COPY_REQUESTS}
    return [
        each._replace(value=tries.get(each.topic, 0))
        if each.metric is Metric.REMOTE_SEGMENTS
        else each
        for each in samples
    ]


@mutant(metrics, "samples_of", breaks="MET-08,MET-09")
def gauges_keep_their_last_value(sound: Replacement, node: Node, metadata: Any) -> Any:
    """A topic's gauges stay as they were when the node last led it (after KAFKA-21124)."""
    kept = vars(node).setdefault("last_samples", {})
    kept |= {sample[:2]: sample for sample in sound(node, metadata)}
    return list(kept.values())


@mutant(metrics, "cleaner_gauges", breaks="MET-10")
def key_map_use_is_rounded_to_zero(sound: Replacement, node: Node) -> Any:
    """The share of the key map is cut to a whole number before it becomes a percentage
    (KAFKA-18597)."""
    return sound(node) | {Metric.KEY_MAP_PERCENT: 0}


@mutant(metrics, "cleaner_gauges", breaks="MET-10")
def cleaner_gauges_vanish_on_new_settings(sound: Replacement, node: Node) -> Any:
    """Once a broker setting has been changed, the cleaner's gauges are gone (KAFKA-16574)."""
    return {} if node.image.broker_overrides else sound(node)


@mutant(metrics, "cleaner_gauges", breaks="MET-10")
def uncleanable_logs_are_not_shown(sound: Replacement, node: Node) -> Any:
    """A log on which every pass fails is not counted as uncleanable."""
    return sound(node) | {Metric.UNCLEANABLE_PARTITIONS: 0}


@mutant(Quota, "longest_throttle_ms", breaks="MET-11")
def throttle_times_are_not_recorded(sound: Replacement, self: Quota) -> float:
    """The throttle times stay at 0 (after KAFKA-19484)."""
    return 0


@mutant(metrics, "samples_of", breaks="MET-12")
def running_reads_count_as_queued(sound: Replacement, node: Node, metadata: Any) -> Any:
    """The size of the readers' queue includes the reads that have a reader."""
    pool: ReaderPool = node.remote_logs.reader_pool
    return [
        each._replace(value=pool._taken_places) if each.metric is Metric.QUEUED_READS else each
        for each in sound(node, metadata)
    ]


@mutant(Meters, "mark", breaks="MET-01")
def total_counts_uploads_twice(
    sound: Replacement, self: Meters, metric: Metric, topic_id: UUID | None = None, amount: int = 1
) -> None:
    """Uploaded bytes are added to the total once by themselves, and once with their topic."""
    sound(self, metric, topic_id, amount)
    if metric is Metric.COPY_BYTES:
        self.totals[metric] += amount
