"""Tells what is wrong from what is under way, by looking again at the partitions in question."""

from collections import Counter, defaultdict
from collections.abc import Callable

from tiercheck.audit.comparison import OF_A_DELETED_TOPIC, Discrepancy, DiscrepancyKind
from tiercheck.audit.segments import LogId
from tiercheck.waiting.clock import Clock

PATIENCE_S = 30  # also the default interval of the broker's tasks
_SHARES_OF_THE_PATIENCE = (0.1, 0.5, 1)


def lasting(
    first: list[Discrepancy],
    look_again: Callable[[dict[LogId, str]], list[Discrepancy]],
    clock: Clock,
    patience_s: float,
    tell: Callable[[str], None],
) -> tuple[list[Discrepancy], set[str]]:
    """What every look has shown, as the last did, and the topics in which a deletion goes on."""
    began_s, found, shrinking = clock.monotonic_s(), first, set[object]()
    for share in _SHARES_OF_THE_PATIENCE:
        if not found:
            return [], set()
        tell(f"Looking again at {len(found):,} suspicions, which may be work under way")
        clock.pause(max(0, began_s + share * patience_s - clock.monotonic_s()))
        before = Counter(map(_deletion_of, found))
        found = _seen_before(look_again({each.log: each.topic for each in found}), found)
        after = Counter(map(_deletion_of, found))
        shrinking = {each for each in after if each and after[each] < before[each]}
    kept = [each for each in found if _deletion_of(each) not in shrinking]
    return kept, {each.topic for each in found if _deletion_of(each) in shrinking}


def _seen_before(now: list[Discrepancy], earlier: list[Discrepancy]) -> list[Discrepancy]:
    """A gap may grow or be trimmed meanwhile, and a segment may lose a further object."""
    known, gaps = set(map(_identity, earlier)), defaultdict(list)
    for each in earlier:
        if each.kind is DiscrepancyKind.OFFSET_GAP:
            gaps[each.log].append(_span(each))

    def overlaps_a_gap(each: Discrepancy) -> bool:
        first, last = _span(each)
        return any(start <= last and first <= end for start, end in gaps[each.log])

    return [
        each
        for each in now
        if _identity(each) in known
        or (each.kind is DiscrepancyKind.OFFSET_GAP and overlaps_a_gap(each))
    ]


def _identity(each: Discrepancy) -> tuple[object, ...]:
    """Work that has moved on to its next step is not the same."""
    step = "" if each.kind is DiscrepancyKind.MISSING_OBJECT else each.detail
    return each.kind, each.log, each.segment_id or each.keys or each.first_offset, step


def _span(each: Discrepancy) -> tuple[int, int]:
    return each.first_offset or 0, each.last_offset or 0


def _deletion_of(each: Discrepancy) -> object:
    """What the broker deletes in one go: a deleted topic, or a live partition's expired part."""
    if each.detail in OF_A_DELETED_TOPIC:
        return each.log.topic_id
    return each.log if each.kind is DiscrepancyKind.STUCK_DELETION else None
