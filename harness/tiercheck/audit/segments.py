"""What `__remote_log_metadata` says of each partition, in one small entry for each segment."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from tiercheck.wire.ids import format_id
from tiercheck.wire.remote_log_metadata import MetadataEvent, RemoteSegmentMetadata, SegmentState

_RANKS = {state: rank for rank, state in enumerate(SegmentState)}


class LogId(NamedTuple):
    """A partition of one topic among those that have had its name."""

    topic_id: str
    partition: int


@dataclass(slots=True)
class Segment:
    """One whose deletion has not finished. A comparison fills in the last three fields."""

    start_offset: int
    end_offset: int
    size_bytes: int
    state: SegmentState
    has_aborts: bool  # for certain; a broker before 4.0 does not say
    suffixes: int = 0  # a bit for each kind of object that is stored
    stored_bytes: int = 0
    log_bytes: int | None = None


class UnfinishedUpload(NamedTuple):
    """The attempts to upload one segment, none of which has finished."""

    start_offset: int
    end_offset: int
    size_bytes: int
    began_ms: int  # the first of them


@dataclass(slots=True)
class RemoteLog:
    """One partition's segments by their IDs."""

    topic: str
    segments: dict[str, Segment] = field(default_factory=dict)
    unfinished: UnfinishedUpload | None = None  # at the highest offsets


class SegmentTable:
    """The state that a sequence of events leads to. Later ones may be added at any time."""

    def __init__(self, events: Iterable[MetadataEvent] = ()) -> None:
        self.logs: dict[LogId, RemoteLog] = {}
        self._by_uuid: dict[tuple[UUID, int], RemoteLog] = {}
        self._tells_of_aborts_since_ms: dict[int, int] = {}  # by broker
        for event in events:
            self.add(event)

    def add(self, event: MetadataEvent) -> None:
        """Take the next event."""
        named = event.segment
        if (log := self._by_uuid.get((named.topic_id, named.partition))) is None:
            log = self._by_uuid[named.topic_id, named.partition] = RemoteLog(named.topic)
            self.logs[LogId(format_id(named.topic_id), named.partition)] = log
        segment_id = format_id(named.id)
        if isinstance(event, RemoteSegmentMetadata):
            self._begin(log, segment_id, event)
        elif event.state is SegmentState.DELETE_SEGMENT_FINISHED:
            log.segments.pop(segment_id, None)
        # A deposed leader's late event undoes nothing.
        elif (segment := log.segments.get(segment_id)) and _RANKS[event.state] > _RANKS[
            segment.state
        ]:
            segment.state = event.state
            is_finished = event.state is SegmentState.COPY_SEGMENT_FINISHED
            if is_finished and log.unfinished and log.unfinished.start_offset <= segment.end_offset:
                log.unfinished = None

    def _begin(self, log: RemoteLog, segment_id: str, event: RemoteSegmentMetadata) -> None:
        at_ms, since_ms = event.event_timestamp_ms, self._tells_of_aborts_since_ms
        if event.abort_index_empty:
            since_ms.setdefault(event.broker_id, at_ms)
        has_aborts = not event.abort_index_empty and since_ms.get(event.broker_id, at_ms) < at_ms
        span = (event.start_offset, event.end_offset, event.size_bytes)
        log.segments.setdefault(segment_id, Segment(*span, event.state, has_aborts))
        is_later = log.unfinished is None or log.unfinished.start_offset < event.start_offset
        if event.state is SegmentState.COPY_SEGMENT_STARTED and is_later:
            log.unfinished = UnfinishedUpload(*span, at_ms)
