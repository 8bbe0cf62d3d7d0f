"""Finds where `__remote_log_metadata`, the store's listing and the partitions' offsets disagree.

It does no I/O. Its inputs are read once, and it keeps one small entry for each segment that is not
deleted. One cause gives one finding. An upload or a deletion that is under way looks like a
finding, so on a live cluster only what a later comparison shows again counts.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tiercheck.wire.ids import format_id
from tiercheck.wire.remote_log_metadata import MetadataEvent, RemoteSegmentMetadata, SegmentState

_LOG_SUFFIX = "log"
_STATES = tuple(SegmentState)


class DiscrepancyKind(StrEnum):
    """The ways in which the three can disagree."""

    MISSING_OBJECT = "missing-object"  # a finished upload of retained offsets lacks an object
    ORPHAN_OBJECT = "orphan-object"  # no live metadata names it
    OFFSET_GAP = "offset-gap"  # retained offsets are in neither tier
    STALLED_UPLOAD = "stalled-upload"  # an upload has begun, and nothing has come of it
    STUCK_DELETION = "stuck-deletion"  # a segment that must go is still stored
    DAMAGED_OBJECT = "damaged-object"  # its size is not the segment's


class ListedObject(NamedTuple):
    """One line of the store's listing, with what its key says."""

    key: str
    size_bytes: int
    topic: str
    topic_id: str
    partition: int | None = None  # None, and no segment ID, if the key fits no segment
    segment_id: str = ""
    suffix: str = ""


class PartitionOffsets(NamedTuple):
    """What the leader says of a partition that exists."""

    topic_id: str
    topic: str
    partition: int
    log_start: int
    local_start: int
    is_compacted: bool = False  # then its segments need not join up


class Discrepancy(NamedTuple):
    """One finding of a comparison."""

    kind: DiscrepancyKind
    topic: str
    topic_id: str
    partition: int | None
    offsets: tuple[int, int] | None  # the first and the last that are at stake
    detail: str
    segment_id: str = ""
    size_bytes: int = 0  # of the objects concerned


@dataclass(slots=True)
class _Segment:
    start_offset: int
    end_offset: int
    size_bytes: int
    state: SegmentState
    suffixes: int = 0  # a bit for each required one that is stored
    objects: int = 0
    stored_bytes: int = 0
    log_bytes: int | None = None


class _Log(NamedTuple):
    topic_id: str
    partition: int


def compare(
    metadata: Iterable[MetadataEvent],
    objects: Iterable[ListedObject],
    partitions: Iterable[PartitionOffsets],
    *,
    required_suffixes: Collection[str] = (_LOG_SUFFIX,),
    compares_sizes: bool = False,
) -> Iterator[Discrepancy]:
    """The three must cover the same topics, and are read in this order.

    A partition that is not among `partitions` counts as deleted. `compares_sizes` is for a plugin
    that neither compresses nor encrypts.
    """
    bits = {suffix: 1 << place for place, suffix in enumerate(required_suffixes)}
    logs, names = _segments_in(metadata)
    yield from _match_objects(objects, logs, bits)
    for offsets in partitions:
        segments = logs.pop(_Log(offsets.topic_id, offsets.partition), {})
        yield from _of_partition(offsets, segments, bits, compares_sizes)
    for log, segments in logs.items():
        for segment_id, segment in segments.items():
            if segment.objects:
                kind, detail = DiscrepancyKind.STUCK_DELETION, "its topic is deleted"
                where = (names[log.topic_id], log.topic_id, log.partition)
                span = (segment.start_offset, segment.end_offset)
                yield Discrepancy(kind, *where, span, detail, segment_id, segment.stored_bytes)


def _segments_in(
    metadata: Iterable[MetadataEvent],
) -> tuple[dict[_Log, dict[str, _Segment]], dict[str, str]]:
    """Each partition's segments by their IDs, and the topics' names by theirs."""
    logs: defaultdict[_Log, dict[str, _Segment]] = defaultdict(dict)
    names: dict[str, str] = {}
    for event in metadata:
        topic_id, segment_id = format_id(event.segment.topic_id), format_id(event.segment.id)
        names[topic_id] = event.segment.topic
        segments = logs[_Log(topic_id, event.segment.partition)]
        if isinstance(event, RemoteSegmentMetadata):
            span = (event.start_offset, event.end_offset)
            segments.setdefault(segment_id, _Segment(*span, event.size_bytes, event.state))
        elif event.state is SegmentState.DELETE_SEGMENT_FINISHED:
            segments.pop(segment_id, None)
        elif segment := segments.get(segment_id):  # a deposed leader's late event undoes nothing
            segment.state = max(segment.state, event.state, key=_STATES.index)
    return dict(logs), names


def _match_objects(
    objects: Iterable[ListedObject], logs: dict[_Log, dict[str, _Segment]], bits: dict[str, int]
) -> Iterator[Discrepancy]:
    """Notes each object in its segment, and gives the orphans, one finding for each segment."""
    orphans: dict[tuple[str, str, int | None, str], tuple[int, int]] = {}
    for stored in objects:
        log = _Log(stored.topic_id, -1 if stored.partition is None else stored.partition)
        if (segment := logs.get(log, {}).get(stored.segment_id)) is None:
            name = (stored.topic, stored.topic_id, stored.partition, stored.segment_id)
            count, size_bytes = orphans.get(name, (0, 0))
            orphans[name] = (count + 1, size_bytes + stored.size_bytes)
            continue
        segment.suffixes |= bits.get(stored.suffix, 0)
        segment.objects += 1
        segment.stored_bytes += stored.size_bytes
        if stored.suffix == _LOG_SUFFIX:
            segment.log_bytes = stored.size_bytes
    for (topic, topic_id, partition, segment_id), (count, size_bytes) in orphans.items():
        kind, detail = DiscrepancyKind.ORPHAN_OBJECT, f"no metadata names {count} of its objects"
        yield Discrepancy(kind, topic, topic_id, partition, None, detail, segment_id, size_bytes)


def _of_partition(
    offsets: PartitionOffsets,
    segments: dict[str, _Segment],
    bits: dict[str, int],
    compares_sizes: bool,
) -> Iterator[Discrepancy]:
    where = (offsets.topic, offsets.topic_id, offsets.partition)
    finished = sorted(
        (each.start_offset, each.end_offset)
        for each in segments.values()
        if each.state is SegmentState.COPY_SEGMENT_FINISHED
    )
    uploaded_below = max([offsets.log_start, *(end + 1 for _, end in finished)])
    for segment_id, segment in segments.items():
        if found := _of_segment(segment, offsets, uploaded_below, bits, compares_sizes):
            span = (segment.start_offset, segment.end_offset)
            yield Discrepancy(found[0], *where, span, found[1], segment_id, segment.stored_bytes)
    if offsets.is_compacted:
        return
    covered_below = offsets.log_start
    for start, end in (*finished, (offsets.local_start, offsets.local_start)):
        if (resumes_at := min(start, offsets.local_start)) > covered_below:
            detail = "no finished upload holds these offsets, and they have left the disk"
            span = (covered_below, resumes_at - 1)
            yield Discrepancy(DiscrepancyKind.OFFSET_GAP, *where, span, detail)
        covered_below = max(covered_below, end + 1)


def _of_segment(
    segment: _Segment,
    offsets: PartitionOffsets,
    uploaded_below: int,
    bits: dict[str, int],
    compares_sizes: bool,
) -> tuple[DiscrepancyKind, str] | None:
    if segment.state is SegmentState.COPY_SEGMENT_STARTED:
        if segment.start_offset >= uploaded_below:
            return DiscrepancyKind.STALLED_UPLOAD, "its upload has begun and not finished"
        detail = "its upload never finished, and another has taken its place"
        return (DiscrepancyKind.ORPHAN_OBJECT, detail) if segment.objects else None
    if segment.state is SegmentState.DELETE_SEGMENT_STARTED:
        detail = "its deletion has begun and not finished"
        return (DiscrepancyKind.STUCK_DELETION, detail) if segment.objects else None
    if segment.end_offset < offsets.log_start:
        detail = f"it lies below log start, {offsets.log_start}"
        return (DiscrepancyKind.STUCK_DELETION, detail) if segment.objects else None
    if lacking := [suffix for suffix, bit in bits.items() if not segment.suffixes & bit]:
        return DiscrepancyKind.MISSING_OBJECT, f"the store lacks its {', '.join(lacking)}"
    if compares_sizes and segment.log_bytes not in (None, segment.size_bytes):
        detail = f"its log has {segment.log_bytes} bytes in place of {segment.size_bytes}"
        return DiscrepancyKind.DAMAGED_OBJECT, detail
    return None
