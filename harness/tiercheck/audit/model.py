"""What an audit finds. `Audit` is also the JSON that `--json` prints."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby

import msgspec

from tiercheck.audit.comparison import Discrepancy, DiscrepancyKind
from tiercheck.catalogue.exposure import Exposure, UpgradeChanges

FORMAT = 1

_LONGEST_RUN_TOLD_SINGLY = 10
_KINDS = tuple(DiscrepancyKind)
_LOST = (
    "Consumers cannot read past these offsets. Restore the objects from a version or a backup of"
    " the store. Failing that, have consumers seek past them, or delete the records up to the last."
)
_REMEDIES = {
    DiscrepancyKind.MISSING_OBJECT: f"{_LOST} Look for a lifecycle rule that deletes objects.",
    DiscrepancyKind.DAMAGED_OBJECT: _LOST,
    DiscrepancyKind.OFFSET_GAP: (
        "Consumers are led past these offsets, or stop at them. Unless a replica still has them on"
        " its disk, they are lost: delete the records up to the last, so that log start is true."
    ),
    DiscrepancyKind.STALLED_UPLOAD: (
        "The disk fills meanwhile. Read the leader's log for the plugin's error, and check its"
        " access to the store. If it logs none, move the partition's leader or restart its broker."
    ),
    DiscrepancyKind.STUCK_DELETION: (
        "Read the leader's log for the plugin's error, and check that it may delete. If it logs"
        " none, move the partition's leader. A deleted topic's objects must be removed by hand."
    ),
    DiscrepancyKind.ORPHAN_OBJECT: (
        "No broker of this cluster will read or delete these objects. Make sure that no other"
        " cluster writes to this place, and then delete the keys in orphans.txt."
    ),
}


class Finding(msgspec.Struct, frozen=True):
    """One segment, or a long run of one partition's segments with the same cause."""

    kind: DiscrepancyKind
    topic: str
    topic_id: str
    partition: int
    first_offset: int | None  # of those at stake; None where nothing tells it
    last_offset: int | None
    detail: str
    remedy: str
    segment_ids: tuple[str, ...]  # the first few
    segments: int
    size_bytes: int  # of its objects in the store

    @property
    def offsets(self) -> str:
        """The offsets at stake, in words."""
        if self.first_offset is None:
            return "no known offsets"
        if self.last_offset is None:
            return f"offsets from {self.first_offset}"
        return f"offsets {self.first_offset} to {self.last_offset}"


class Unchecked(msgspec.Struct, frozen=True):
    """Something that was asked for, and why it could not be done."""

    what: str
    why: str
    topics: tuple[str, ...] = ()


class SettingsMistake(msgspec.Struct, frozen=True):
    """What a rule of `inspect` finds in the live settings of these brokers."""

    severity: str
    kind: str
    key: str
    problem: str
    why: str
    remedy: str
    brokers: tuple[int, ...]


class Checked(msgspec.Struct):
    """How much the audit has seen."""

    topics: int = 0
    tiered_partitions: int = 0
    segments: int = 0
    objects: int | None = None  # None without a store
    object_bytes: int | None = None
    segments_read: int | None = None  # None without --deep
    store_requests: int = 0


class Audit(msgspec.Struct, kw_only=True):
    """Only `findings` and `unchecked` bear on the exit code."""

    format: int = FORMAT
    cluster: str
    started_at: datetime
    seconds: float = 0
    kafka_version: str | None = None
    checked: Checked = msgspec.field(default_factory=Checked)
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    notes: list[str] = []
    exposure: list[Exposure] = []
    upgrade: UpgradeChanges | None = None
    settings: list[SettingsMistake] = []


def findings_of(discrepancies: Iterable[Discrepancy]) -> list[Finding]:
    """The worst first."""

    def cause(each: Discrepancy) -> tuple[object, ...]:
        return _KINDS.index(each.kind), each.topic, each.log, each.detail

    ordered = sorted(
        discrepancies, key=lambda e: (cause(e), e.first_offset or 0, e.segment_id, e.keys)
    )
    found = [
        _finding(part)
        for _, alike in groupby(ordered, cause)
        for run in _runs(list(alike))
        for part in ([run] if len(run) > _LONGEST_RUN_TOLD_SINGLY else ([each] for each in run))
    ]
    return sorted(
        found, key=lambda f: (_KINDS.index(f.kind), f.topic, f.partition, f.first_offset or 0)
    )


def _runs(alike: list[Discrepancy]) -> Iterator[list[Discrepancy]]:
    """Where records are at stake, a run has no sound offset within it."""
    start = 0
    if alike[0].kind not in (DiscrepancyKind.ORPHAN_OBJECT, DiscrepancyKind.STUCK_DELETION):
        for index in range(1, len(alike)):
            if (alike[index].first_offset or 0) > (alike[index - 1].last_offset or 0) + 1:
                yield alike[start:index]
                start = index
    yield alike[start:]


def _finding(run: list[Discrepancy]) -> Finding:
    first, ids = run[0], [each.segment_id for each in run if each.segment_id]
    last_offset = run[-1].last_offset
    return Finding(
        first.kind,
        first.topic,
        *first.log,
        first.first_offset,
        last_offset,
        first.detail,
        _REMEDIES[first.kind],
        tuple(ids[:_LONGEST_RUN_TOLD_SINGLY]),
        len(ids),
        sum(each.size_bytes for each in run),
    )
