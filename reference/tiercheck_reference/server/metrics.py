"""A node's metrics. Each gauge is worked out when it is asked for, so that none can go stale."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from tiercheck.wire.metrics import Metric
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata, SegmentState
from tiercheck_reference.log.cleaner import is_cleaned_locally, max_mapped_keys
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.metadata import RemoteLogMetadataManager, RemoteSegments
from tiercheck_reference.tiering.remote_log import RemoteLog

Values = Counter[Metric]


class Sample(NamedTuple):
    """One value of a metric. That of the whole node has no topic."""

    metric: Metric
    topic: str
    value: float


def samples_of(node: Node, metadata: RemoteLogMetadataManager) -> list[Sample]:
    """Every metric of the node, and those that go by topic for each topic that has any."""
    meters, manager = node.remote_logs.meters, node.remote_logs
    by_topic: defaultdict[str, Values] = defaultdict(Counter)
    totals: dict[Metric, float] = {metric: meters.totals[metric] for metric in Metric}
    for topic in node.image.topics.values():
        by_topic[topic.name].update(meters.by_topic.get(topic.id, {}))
    for remote in led_remote_logs(node):
        gauges = gauges_of(remote, metadata.of(remote.partition.id))
        by_topic[remote.partition.id.topic].update(gauges)
        for metric, value in gauges.items():
            totals[metric] += value
    totals |= cleaner_gauges(node) | {
        Metric.QUEUED_READS: manager.reader_pool.queued,
        Metric.COPY_THROTTLE_MS: manager.copy_quota.longest_throttle_ms(),
        Metric.FETCH_THROTTLE_MS: manager.fetch_quota.longest_throttle_ms(),
    }
    of_topics = (Sample(m, name, v) for name, values in by_topic.items() for m, v in values.items())
    return [*(Sample(metric, "", value) for metric, value in totals.items()), *of_topics]


def led_remote_logs(node: Node) -> list[RemoteLog]:
    """Only a partition's leader reports its remote tier, so that the nodes' values add up."""
    return list(filter(None, map(node.remote_logs.of, node.partitions)))


def gauges_of(remote: RemoteLog, segments: RemoteSegments) -> dict[Metric, int]:
    """What one partition adds to the gauges of its topic."""
    awaiting, doomed = list(awaiting_upload(remote)), awaiting_deletion(segments)
    stored = [*segments.finished, *doomed]
    return {
        Metric.COPY_LAG_SEGMENTS: len(awaiting),
        Metric.COPY_LAG_BYTES: sum(each.size_bytes for each in awaiting),
        Metric.DELETE_LAG_SEGMENTS: len(doomed),
        Metric.DELETE_LAG_BYTES: sum(each.size_bytes for each in doomed),
        Metric.REMOTE_SEGMENTS: len(stored),
        Metric.REMOTE_BYTES: sum(each.size_bytes for each in stored),
    }


def awaiting_upload(remote: RemoteLog) -> Iterator[Segment]:
    """The segments that are eligible, and not yet in the store."""

    def is_eligible(segment: Segment) -> bool:
        is_stable = upload.may_upload(segment, remote.partition)
        return is_stable and upload.copy_lag_has_passed(segment, remote.log)

    if upload.uploads_are_enabled(remote.log):
        yield from takewhile(is_eligible, remote.log.segments_from(remote.next_upload_offset()))


def awaiting_deletion(segments: RemoteSegments) -> list[RemoteSegmentMetadata]:
    """The segments that are no longer retained, and may still have objects."""
    started = SegmentState.DELETE_SEGMENT_STARTED
    return [each for each in segments.unsettled.values() if each.state is started]


def cleaner_gauges(node: Node) -> dict[Metric, float]:
    """Those of the cleaner of local logs."""
    logs = [each.log for each in node.partitions if is_cleaned_locally(each.log)]
    most_keys = max((log.keys_of_last_pass for log in logs), default=0)
    now_s, cleaned_at_s = asyncio.get_running_loop().time(), node.housekeeper.cleaned_at_s
    return {
        Metric.KEY_MAP_PERCENT: min(100, 100 * most_keys // max(1, max_mapped_keys(node.config))),
        Metric.DIRTY_PERCENT: max(map(_dirty_percent, logs), default=0),
        Metric.UNCLEANABLE_PARTITIONS: sum(log.last_pass_failed for log in logs),
        Metric.DEAD_CLEANERS: node.housekeeper.has_dead_cleaner,
        Metric.CLEANER_IDLE_MS: 0 if cleaned_at_s is None else 1000 * (now_s - cleaned_at_s),
    }


def _dirty_percent(log: Log) -> int:
    sealed = log.segments[:-1]
    dirty = (each for each in sealed if each.end_offset_exclusive > log.first_dirty_offset)
    sealed_bytes = sum(each.size_bytes for each in sealed)
    return 100 * sum(each.size_bytes for each in dirty) // max(1, sealed_bytes)
