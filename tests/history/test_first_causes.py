"""One defect is one anomaly, and a second defect beside it is still found."""

import pytest

from history.support import (
    COMPACTED,
    NOW_MS,
    TIERED,
    anomalies,
    delete,
    fetched,
    put,
    sealed,
    topic,
    wrote,
)
from tiercheck.history.events import (
    Awaited,
    Bounds,
    Deleted,
    Fetched,
    Goal,
    Leftovers,
    LookedUp,
    Resent,
    Stop,
    Stopped,
)

A, B, C = put(0, "a"), put(1, "b"), put(2, "c")
THREE = [topic(), wrote(A), wrote(B), wrote(C)]
PAST_A = LookedUp(NOW_MS, 1, NOW_MS)
SHORT_END = Bounds(log_end=1, last_stable_offset=1)
LAGGING = [topic({**COMPACTED, "min.compaction.lag.ms": "50"}), wrote(put(0)), wrote(put(1))]

# name: (a history, all that is reported)
CASES = {
    "a wrong log end is no lost write": (
        [topic(), wrote(A, B), SHORT_END, Fetched(2, log_end=1, last_stable_offset=1), wrote(C)],
        ["LOG-06 wrong-offset-answer"],
    ),
    "nor is it when a wait for the high watermark ends": (
        [*THREE, SHORT_END, Awaited(Goal.HIGH_WATERMARK, 3, reached=False)],
        ["LOG-06 wrong-offset-answer"],
    ),
    "a last stable offset that is wrong by itself": (
        [*THREE, Bounds(log_end=2, last_stable_offset=1)],
        ["LOG-06 wrong-offset-answer", "LOG-19 wrong-offset-answer"],
    ),
    "a lost tail, whose offsets are given out again": (
        [topic(TIERED), wrote(A), wrote(B), Stopped(Stop.KILL), SHORT_END, wrote(put(1, "x"))],
        ["CHAOS-05 wrong-offset-answer"],
    ),
    "the same, where no answer shows the log end first": (
        [topic(TIERED), wrote(A), wrote(B), Stopped(Stop.KILL), wrote(put(1, "x"))],
        ["CHAOS-05 changed-offset"],
    ),
    "a log start that is too high, and then right again": (
        [*THREE, Bounds(log_start=1), fetched(0, A, log_start=0)],
        ["LOG-07 lost-write"],
    ),
    "a loss that every later request shows": (
        [*THREE, fetched(0, B, C), fetched(0, B), PAST_A, Bounds(log_start=1)],
        ["LOG-02 lost-write"],
    ),
    "a lookup before the read that shows the loss": (
        [*LAGGING, sealed(2), PAST_A, fetched(0, put(1))],
        ["CMP-05 removed-too-early"],
    ),
    "a cleaner that is too early, and also moves log start": (
        [*LAGGING, sealed(2), Bounds(log_start=1)],
        ["OFF-03 log-start-moved-by-cleaner", "CMP-05 removed-too-early"],
    ),
    "a lookup past a record that was there, and is lost later": (
        [*THREE, PAST_A, fetched(0, A), fetched(0, B)],
        ["LOG-11 wrong-offset-answer", "LOG-02 lost-write"],
    ),
    "neighbours that are lost together": (
        [topic(COMPACTED), wrote(A), wrote(delete(1)), wrote(C), fetched(0, C)],
        ["CMP-01 lost-latest-value"],
    ),
    "two losses in one reply": (
        [topic(COMPACTED), wrote(A), wrote(B), wrote(delete(2)), fetched(0, B, through=2)],
        ["CMP-01 lost-latest-value", "TOMB-03 tombstone-removed-early"],
    ),
    "records that have moved": (
        [topic(COMPACTED), wrote(A), wrote(B), fetched(0, B._replace(offset=0), through=1), PAST_A],
        ["OFF-02 changed-offset"],
    ),
    "a second copy, and the objects that stay for another reason": (
        [
            *(topic(TIERED), wrote(A), Resent(0, 0, 1), Bounds(log_end=2), wrote(C)),
            *(fetched(0, A, A._replace(offset=1), C), Deleted(), Leftovers("first", 1)),
        ],
        ["OFF-01 duplicate", "DEL-02 orphan-object"],
    ),
    "a namesake with the old log": (
        [*THREE, Deleted(), topic((), "second"), Bounds(log_end=3), fetched(0, A), fetched(1, B)],
        ["LOG-21 data-from-deleted-topic"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_only_first_causes_are_reported(name):
    history, reported = CASES[name]
    assert anomalies(*history) == reported
