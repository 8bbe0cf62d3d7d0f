"""Work that is under way is no finding, and long runs of one cause are told once."""

from types import SimpleNamespace

from tiercheck.audit.comparison import Discrepancy, DiscrepancyKind
from tiercheck.audit.model import findings_of
from tiercheck.audit.second_looks import lasting
from tiercheck.audit.segments import LogId

MISSING, STUCK = DiscrepancyKind.MISSING_OBJECT, DiscrepancyKind.STUCK_DELETION


def of(kind, *numbers, topic="orders"):
    return [
        Discrepancy(kind, topic, LogId(topic, 0), 10 * n, 10 * n + 9, "", str(n), 7)
        for n in numbers
    ]


def after(first, *later):
    looks, pauses = iter(later), []
    clock = SimpleNamespace(monotonic_s=lambda: sum(pauses), pause=pauses.append)
    found, deleting = lasting(first, lambda suspects: next(looks), clock, 30, lambda text: None)
    return sorted(found), deleting, sum(pauses)


def test_a_sound_cluster_is_not_waited_for():
    assert after([]) == ([], set(), 0)
    assert after(of(STUCK, 1), of(STUCK, 2)) == ([], set(), 3)


def test_only_what_every_look_shows_for_thirty_seconds_counts():
    assert after(of(STUCK, 1, 2), *[of(STUCK, 1, 3)] * 3) == (of(STUCK, 1), set(), 30)


def test_a_long_deletion_that_makes_progress_hides_nothing_else():
    others = of(MISSING, 9) + of(STUCK, 1, topic="other")
    looks = [of(STUCK, *range(done, 5)) + others for done in range(4)]
    assert after(*looks) == (sorted(others), {"orders"}, 30)


def test_a_long_run_is_one_finding_and_spans_no_sound_offset():
    found = findings_of(of(MISSING, *range(20), 30, 31))
    assert [(f.first_offset, f.last_offset, f.segments, f.size_bytes) for f in found] == [
        (0, 199, 20, 140),
        (300, 309, 1, 7),
        (310, 319, 1, 7),
    ]


def test_a_gap_that_grows_or_is_trimmed_is_still_the_same():
    (gap,) = of(DiscrepancyKind.OFFSET_GAP, 0)
    looks = [[gap._replace(segment_id="", first_offset=n, last_offset=9 + n)] for n in range(4)]
    assert after(*looks)[0] == looks[-1]


def test_a_deletion_that_ends_excuses_no_orphan_and_no_other_partition():
    others = of(DiscrepancyKind.ORPHAN_OBJECT, 7) + [
        each._replace(log=LogId("orders", 1)) for each in of(STUCK, 8)
    ]
    assert after(*[of(STUCK, 1) + others] * 3, others) == (sorted(others), set(), 30)
