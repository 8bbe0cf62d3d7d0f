"""Finds where `__remote_log_metadata`, the store's listing and the partitions' offsets disagree.

It does no I/O, and reads the listing once. One cause gives one finding. An upload or a deletion
that is under way looks like a finding, so on a live cluster only what shows again later counts.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from tiercheck.audit.segments import LogId, RemoteLog, Segment
from tiercheck.wire.remote_log_metadata import SegmentState

LOG_SUFFIX, ABORT_INDEX_SUFFIX = "log", "txnindex"
NOT_BEGUN = "it lies below log start, and its deletion has not begun"
UNNAMED = "no live metadata names it"
OF_A_DELETED_TOPIC = ("its topic is deleted", "the cluster has no such partition")
_ANY_OBJECT = 1


class DiscrepancyKind(StrEnum):
    """The ways in which the three can disagree, the worst first."""

    MISSING_OBJECT = "missing-object"  # a finished upload of retained offsets lacks an object
    DAMAGED_OBJECT = "damaged-object"  # its size or its content is not the segment's
    OFFSET_GAP = "offset-gap"  # retained offsets are in neither tier
    STALLED_UPLOAD = "stalled-upload"  # an upload is due, and nothing comes of it
    STUCK_DELETION = "stuck-deletion"  # a segment that must go is still stored
    ORPHAN_OBJECT = "orphan-object"  # no live metadata names it


class ListedObject(NamedTuple):
    """One line of the store's listing, with what its key says."""

    key: str
    size_bytes: int
    topic: str
    topic_id: str
    partition: int
    start_offset: int | None = None  # None, and no segment ID, if the key fits no segment
    segment_id: str = ""
    suffix: str = ""


class PartitionOffsets(NamedTuple):
    """What the leader says of a partition that exists."""

    topic: str
    log_start: int
    local_start: int
    is_compacted: bool = False  # then its segments need not join up
    uploads: bool = True  # whether its settings have it upload


class Discrepancy(NamedTuple):
    """One finding of a comparison."""

    kind: DiscrepancyKind
    topic: str
    log: LogId
    first_offset: int | None  # of those at stake
    last_offset: int | None
    detail: str
    segment_id: str = ""
    size_bytes: int = 0  # of the objects concerned
    keys: tuple[str, ...] = ()  # of orphans


def compare(
    logs: Mapping[LogId, RemoteLog],
    objects: Iterable[ListedObject] | None,
    partitions: Mapping[LogId, PartitionOffsets],
    *,
    required_suffixes: Sequence[str] = (LOG_SUFFIX,),
    compares_sizes: bool = False,
) -> Iterator[Discrepancy]:
    """The three must cover the same partitions, and one that `partitions` lacks counts as deleted.

    Without `objects` the store is taken to hold what the metadata says. `compares_sizes` is for a
    plugin that neither compresses nor encrypts.
    """
    bits = {suffix: 2 << place for place, suffix in enumerate(required_suffixes)}
    for log in logs.values():
        for segment in log.segments.values():
            segment.suffixes, segment.stored_bytes = -1 if objects is None else 0, 0
            segment.log_bytes = None
    if objects is not None:
        yield from _match_objects(objects, logs, partitions, bits)
    for log_id, offsets in partitions.items():
        log = logs.get(log_id) or RemoteLog(offsets.topic)
        yield from _of_segments(log_id, log, offsets, bits, compares_sizes)
        yield from _of_offsets(log_id, log, offsets)
    for log_id in logs.keys() - partitions.keys() if objects is None else ():
        kind, detail = DiscrepancyKind.STUCK_DELETION, OF_A_DELETED_TOPIC[0]
        for segment_id, segment in logs[log_id].segments.items():
            span = (segment.start_offset, segment.end_offset)
            yield Discrepancy(kind, logs[log_id].topic, log_id, *span, detail, segment_id)


def uploaded_below(log: RemoteLog, offsets: PartitionOffsets) -> int:
    """The offset from which the next upload is due."""
    ends = (each.end_offset + 1 for each in log.segments.values() if is_finished(each))
    return max(offsets.log_start, max(ends, default=0))


def is_finished(segment: Segment) -> bool:
    """Whether it is uploaded, and its deletion has not begun."""
    return segment.state is SegmentState.COPY_SEGMENT_FINISHED


def _match_objects(
    objects: Iterable[ListedObject],
    logs: Mapping[LogId, RemoteLog],
    partitions: Mapping[LogId, PartitionOffsets],
    bits: dict[str, int],
) -> Iterator[Discrepancy]:
    """Notes each object in its segment, and gives the orphans, one finding for each segment."""
    orphans: dict[tuple[LogId, str], Discrepancy] = {}
    due = {
        log_id: uploaded_below(logs[log_id], partitions[log_id])
        for log_id in logs.keys() & partitions.keys()
    }
    for stored in objects:
        log_id = LogId(stored.topic_id, stored.partition)
        segment = log.segments.get(stored.segment_id) if (log := logs.get(log_id)) else None
        if log_id not in partitions:
            detail = OF_A_DELETED_TOPIC[log is None]
        elif segment is None:
            detail = UNNAMED
        elif segment.state is SegmentState.COPY_SEGMENT_STARTED and (
            segment.start_offset < due[log_id] or not partitions[log_id].uploads
        ):
            detail = "its upload never finished, and has been given up"
        else:
            segment.suffixes |= _ANY_OBJECT | bits.get(stored.suffix, 0)
            segment.stored_bytes += stored.size_bytes
            if stored.suffix == LOG_SUFFIX:
                segment.log_bytes = stored.size_bytes
            continue
        name = (log_id, stored.segment_id or stored.key)
        if (so_far := orphans.get(name)) is None:
            span = (stored.start_offset, segment.end_offset if segment else None)
            kind = DiscrepancyKind.ORPHAN_OBJECT
            so_far = Discrepancy(kind, stored.topic, log_id, *span, detail, stored.segment_id)
        size_bytes, keys = so_far.size_bytes + stored.size_bytes, (*so_far.keys, stored.key)
        orphans[name] = so_far._replace(size_bytes=size_bytes, keys=tuple(sorted(keys)))
    yield from orphans.values()


def _of_segments(
    log_id: LogId,
    log: RemoteLog,
    offsets: PartitionOffsets,
    bits: dict[str, int],
    compares_sizes: bool,
) -> Iterator[Discrepancy]:
    for segment_id, segment in log.segments.items():
        if found := _of_segment(segment, offsets, bits, compares_sizes):
            (kind, detail), span = found, (segment.start_offset, segment.end_offset)
            yield Discrepancy(
                kind, offsets.topic, log_id, *span, detail, segment_id, segment.stored_bytes
            )


def _of_segment(
    segment: Segment, offsets: PartitionOffsets, bits: dict[str, int], compares_sizes: bool
) -> tuple[DiscrepancyKind, str] | None:
    if segment.state is SegmentState.COPY_SEGMENT_STARTED:
        return None
    if segment.state is SegmentState.DELETE_SEGMENT_STARTED:
        detail = "its deletion has begun and not finished"
        return (DiscrepancyKind.STUCK_DELETION, detail) if segment.suffixes else None
    if segment.end_offset < offsets.log_start:
        return (DiscrepancyKind.STUCK_DELETION, NOT_BEGUN) if segment.suffixes else None
    if lacking := [
        suffix
        for suffix, bit in bits.items()
        if not segment.suffixes & bit and (suffix != ABORT_INDEX_SUFFIX or segment.has_aborts)
    ]:
        return DiscrepancyKind.MISSING_OBJECT, f"the store lacks its {', '.join(lacking)}"
    if compares_sizes and segment.log_bytes not in (None, segment.size_bytes):
        detail = f"its log has {segment.log_bytes} bytes in place of {segment.size_bytes}"
        return DiscrepancyKind.DAMAGED_OBJECT, detail
    return None


def _of_offsets(log_id: LogId, log: RemoteLog, offsets: PartitionOffsets) -> Iterator[Discrepancy]:
    tried = log.unfinished
    if tried and offsets.uploads and tried.start_offset >= uploaded_below(log, offsets):
        kind, detail = DiscrepancyKind.STALLED_UPLOAD, "its upload has begun and not finished"
        yield Discrepancy(kind, offsets.topic, log_id, tried.start_offset, tried.end_offset, detail)
    if offsets.is_compacted:
        return
    covered_below = offsets.log_start
    finished = sorted(
        (s.start_offset, s.end_offset) for s in log.segments.values() if is_finished(s)
    )
    for start, end in (*finished, (offsets.local_start, offsets.local_start)):
        if (resumes_at := min(start, offsets.local_start)) > covered_below:
            detail = "no finished upload holds these offsets, and they have left the disk"
            span = (covered_below, resumes_at - 1)
            yield Discrepancy(DiscrepancyKind.OFFSET_GAP, offsets.topic, log_id, *span, detail)
        covered_below = max(covered_below, end + 1)
