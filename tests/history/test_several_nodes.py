"""What a change of leader makes legal, and what it does not."""

import pytest

from history.support import COMPACTED, TIERED, anomalies, delete, fetched, put, unanswered, wrote
from tiercheck.history.events import (
    Awaited,
    Bounds,
    Created,
    Fetched,
    Goal,
    NodeLeft,
    NodeReturned,
    Placed,
    Resent,
    Span,
    Trimmed,
)

A, B, C = put(0, "a"), put(1, "b"), put(2, "c")
OLD, GONE = put(0), delete(1)
FAILOVER = [NodeLeft(1, "kill-node"), Placed(2, [1, 2, 3])]
RETURN = [NodeReturned(2), Placed(2, [1, 2, 3])]


def on_nodes(settings):
    return Created("id", settings, 1000, nodes=3)


TWO = [on_nodes(TIERED), wrote(A), wrote(B)]
EXPIRING = [on_nodes({"retention.ms": "0"}), wrote(A), wrote(B)]
MISSED_DELETION = [
    on_nodes({**COMPACTED, "delete.retention.ms": "0"}),
    wrote(OLD),
    NodeLeft(2, "stop-node"),
    wrote(GONE),
    wrote(C, seals=True),
    fetched(0, C),
    *RETURN,
]
CLEANED = [
    on_nodes(COMPACTED),
    wrote(OLD),
    wrote(put(1)),
    wrote(C, seals=True),
    Awaited(Goal.CLEANING, 2, reached=True),
]
TIMED_OUT = [on_nodes(TIERED), wrote(A), unanswered(B), *FAILOVER]

# The anomaly, what leads up to it, an illegal ending and a legal one.
CASES = {
    "a lost record": ("REPL-01 lost-write", [*TWO, *FAILOVER], [fetched(0, B)], [fetched(0, A, B)]),
    "a shorter log": (
        "REPL-01 wrong-offset-answer",
        [*TWO, *FAILOVER],
        [Bounds(log_end=1)],
        [Bounds(log_end=2)],
    ),
    "a high watermark that stays behind": (
        "REPL-01 lost-write",
        [*TWO, *FAILOVER],
        [Awaited(Goal.HIGH_WATERMARK, 2, reached=False)],
        [Awaited(Goal.HIGH_WATERMARK, 2, reached=True)],
    ),
    "a timed-out write in place of an acknowledged one": (
        "REPL-01 changed-offset",
        [*TIMED_OUT, wrote(put(1, "c"))],
        [fetched(0, A, B)],
        [fetched(0, A, put(1, "c"))],
    ),
    "a timed-out write that was read and then lost": (
        "REPL-01 lost-write",
        [*TIMED_OUT, wrote(C), fetched(0, A, B, C), Placed(3, [1, 2, 3])],
        [fetched(0, A, C)],
        [fetched(0, A, B, C)],
    ),
    "no more uploads": (
        "REPL-02 stalled-upload",
        [*TWO, *FAILOVER],
        [Awaited(Goal.UPLOAD, 2, reached=False)],
        [Awaited(Goal.UPLOAD, 2, reached=True)],
    ),
    "a replica that stays out": (
        "REPL-04 replica-not-in-sync",
        TWO,
        [Awaited(Goal.IN_SYNC, -1, reached=False)],
        [Awaited(Goal.IN_SYNC, -1, reached=True)],
    ),
    "a forgotten producer": (
        "REPL-05 duplicate",
        [*TWO, NodeLeft(2, "wipe-node"), *RETURN],
        [Resent(1, 0, 2)],
        [Resent(1, 0, 1)],
    ),
    "a key that returns": (
        "REPL-08 resurrected-key",
        MISSED_DELETION,
        [fetched(0, OLD, C)],
        [fetched(0, OLD, GONE, C)],
    ),
    "a trim that is undone": (
        "CHAOS-07 log-start-went-back",
        [*EXPIRING, Trimmed(1, low_watermark=1), Bounds(log_start=2), *FAILOVER],
        [Bounds(log_start=0)],
        [Bounds(log_start=1)],
    ),
    "a pass that only another replica made": (
        "CMP-03 not-compacted",
        CLEANED,
        [Placed(1, [1, 2]), fetched(0, OLD, put(1), C)],
        [*FAILOVER, fetched(0, OLD, put(1), C)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_anomaly_is_found_and_its_legal_twin_is_not(case):
    anomaly, before, illegal, legal = CASES[case]
    assert anomalies(*before, *illegal) == [anomaly]
    assert anomalies(*before, *legal) == []


@pytest.mark.parametrize(
    ("settings", "leaders", "is_legal"),
    [(COMPACTED | TIERED, FAILOVER, True), (COMPACTED, FAILOVER, False), (COMPACTED, [], False)],
)
def test_only_an_earlier_leaders_upload_may_bring_another_horizon(settings, leaders, is_legal):
    tombstone = delete(0)
    reads = [Fetched(0, [tombstone], [Span(0, 0, horizon_ms=ms)]) for ms in (2**50, 2**50 + 1)]
    found = anomalies(on_nodes(settings), wrote(tombstone), wrote(B, seals=True), *leaders, *reads)
    assert found == ([] if is_legal else ["TOMB-04 wrong-horizon"])
