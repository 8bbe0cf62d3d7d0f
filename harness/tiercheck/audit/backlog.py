"""Finds the partitions whose uploads are due and have not even begun, which no metadata shows."""

from collections.abc import Collection

from tiercheck.audit.comparison import Discrepancy, DiscrepancyKind, is_finished, uploaded_below
from tiercheck.audit.segments import LogId, RemoteLog
from tiercheck.audit.survey import Survey
from tiercheck.catalogue.conditions import Settings
from tiercheck.kafka.session import TopicPartition
from tiercheck.wire.codes import OffsetQuery

NOT_TRIED = "over twice segment.bytes waits on the disk, and no upload has begun"
_WAITING_SEGMENTS = 2  # one of them may be the active one


def unbegun_uploads(survey: Survey, among: Collection[LogId] | None = None) -> list[Discrepancy]:
    """Raises `CannotCheck` if the brokers do not tell the sizes of their logs."""
    names = {
        log_id: TopicPartition(offsets.topic, log_id.partition)
        for log_id, offsets in survey.offsets.items()
        if offsets.uploads and (among is None or log_id in among)
        if (settings := survey.settings.get(offsets.topic)) and not _delays_uploads(settings)
    }
    sizes = survey.cluster.local_bytes(list(names.values()))
    waiting = {}
    for log_id, name in names.items():
        log, offsets = (
            survey.table.logs.get(log_id) or RemoteLog(name.topic),
            survey.offsets[log_id],
        )
        due = uploaded_below(log, offsets)
        if log.unfinished and log.unfinished.start_offset >= due:
            continue
        kept_bytes = sum(
            each.size_bytes
            for each in log.segments.values()
            if is_finished(each) and each.end_offset >= offsets.local_start
        )
        if sizes.get(name, 0) - kept_bytes > _WAITING_SEGMENTS * _segment_bytes(
            survey.settings[name.topic]
        ):
            waiting[name] = (log_id, due)
    # An open transaction holds uploads back by design.
    ends = survey.cluster.offsets(waiting, OffsetQuery.LOG_END)
    stable = survey.cluster.offsets(waiting, OffsetQuery.LOG_END, committed=True)
    return [
        Discrepancy(
            DiscrepancyKind.STALLED_UPLOAD, name.topic, log_id, due, ends[name] - 1, NOT_TRIED
        )
        for name, (log_id, due) in waiting.items()
        if name in ends and stable.get(name, -1) >= ends[name] > due
    ]


def _segment_bytes(settings: Settings) -> float:
    return (
        settings.number("internal.segment.bytes")
        or settings.number("segment.bytes")
        or float("inf")
    )


def _delays_uploads(settings: Settings) -> bool:
    """A 0 in either setting makes a segment due at once."""
    return all(settings.number(f"remote.copy.lag.{unit}") for unit in ("ms", "bytes"))
