"""Gives what a check meets on a compacted topic to the requirement that it really breaks."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from tiercheck.checks.cluster import Cluster
from tiercheck.checks.first_causes import Inquiry, live_records
from tiercheck.checks.log import Log
from tiercheck.outcomes import PromiseBroken, Violation

Check = TypeVar("Check", bound=Callable[..., None])

_REQUIREMENTS_BY_KIND = {
    "changed-offset": "OFF-02",
    "reused-offset": "OFF-04",
    "lost-write": "CMP-01",
    "lost-latest-value": "CMP-01",
    "unreadable-offset": "CMP-01",
    "stalled-read": "CMP-01",
    "changed-record": "CMP-02",
    "corrupt-batch": "CMP-02",
    "duplicate": "CMP-02",
    "reordered": "CMP-02",
    "unexpected-record": "CMP-02",
    "tombstone-removed-early": "TOMB-03",
}


def judges(*own_kinds: str) -> Callable[[Check], Check]:
    """Names the kinds of violation that break the requirement of a check of a compacted topic.

    Another kind, such as a changed record in a check of tombstones, is reported under the
    requirement that forbids it, and blocks the check. Put this directly above the function.
    """

    def decorate(check: Check) -> Check:
        @wraps(check)
        def attributing(cluster: Cluster, *fixtures: Any, **named: Any) -> None:
            try:
                check(cluster, *fixtures, **named)
            except PromiseBroken as error:
                error.violations = tuple(
                    _attributed(each, error, own_kinds, cluster) for each in error.violations
                )
                raise

        return cast(Check, attributing)

    return decorate


def _attributed(
    found: Violation, error: PromiseBroken, own_kinds: Collection[str], cluster: Cluster
) -> Violation:
    if found.requirement or (by_kind := _REQUIREMENTS_BY_KIND.get(found.kind)) is None:
        return found
    if found.kind not in own_kinds:
        # A plain topic may show it too, and the judge will not look once it is attributed.
        context = cluster._context
        cause = Inquiry(cluster, context, is_disturbed=context.exclusive).first_cause(found, error)
        if cause.requirement:
            return cause
    logs = (log for topic in cluster.topics for log in topic.logs)
    if by_kind == "CMP-01" and any(map(_fails_only_in_gaps, logs)):
        return replace(found, requirement="OFF-03")
    return found if found.kind in own_kinds else replace(found, requirement=by_kind)


def _fails_only_in_gaps(log: Log) -> bool:
    """Whether each live record can be read at its offset, but one not from a gap before it."""
    try:
        start = log.log_start()
    except PromiseBroken:
        return False
    live = [record.offset for record in live_records(log) if record.offset >= start]
    if not live or not all(_reaches(log, offset, offset) for offset in live):
        return False
    gaps = {r.offset for r in log.ledger.records if start <= r.offset < live[-1]} - set(live)
    return not all(_reaches(log, gap, next(o for o in live if o > gap)) for gap in sorted(gaps))


def _reaches(log: Log, start: int, offset: int) -> bool:
    try:
        return any(record.offset == offset for record in log.scan(start, offset + 1))
    except PromiseBroken:
        return False
