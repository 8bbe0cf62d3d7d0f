"""`judges` keeps a check's own violations, and hands the others to their requirements."""

from types import SimpleNamespace

import pytest

from tiercheck.api import Inconclusive, PromiseBroken, Record, attributed_to, broken, judges
from tiercheck.checks.ledger import Ledger

SUPERSEDED, LIVE = Record(0, 0, b"key", b"older"), Record(1, 0, b"key", b"newer")


def cluster_that_serves(by_start):
    """Its one log answers a scan from each offset as given, and it makes no further topic."""
    ledger = Ledger()
    ledger.add([SUPERSEDED, LIVE])
    log = SimpleNamespace(
        ledger=ledger, log_start=lambda: 0, log_end=lambda: 2, scan=lambda at, _: by_start[at]
    )

    def plain_log():
        raise Inconclusive("it takes no more topics")

    return SimpleNamespace(
        topics=[SimpleNamespace(logs=[log])],
        plain_log=plain_log,
        _context=SimpleNamespace(exclusive=False, writers=[]),
    )


def blamed(check, by_start):
    with pytest.raises(PromiseBroken) as raised:
        check(cluster_that_serves(by_start))
    return raised.value.violations[0].requirement


@pytest.mark.parametrize(
    ("kind", "by_start", "requirement"),
    [
        ("not-compacted", {0: [LIVE], 1: [LIVE]}, None),
        ("duplicate", {0: [LIVE], 1: [LIVE]}, None),
        ("changed-record", {0: [LIVE], 1: [LIVE]}, "CMP-02"),
        ("changed-offset", {0: [LIVE], 1: [LIVE]}, "OFF-02"),
        ("lost-write", {0: [], 1: []}, "CMP-01"),
        ("lost-write", {0: [], 1: [LIVE]}, "OFF-03"),
    ],
)
def test_a_violation_goes_to_the_requirement_that_forbids_it(kind, by_start, requirement):
    @judges("not-compacted", "duplicate")
    def check(cluster):
        raise broken(kind, expected="one thing", observed="another")

    assert blamed(check, by_start) == requirement


def test_what_the_check_has_attributed_stays_there():
    @judges("not-compacted")
    def check(cluster):
        with attributed_to("LOG-03"):
            raise broken("changed-record", expected="one thing", observed="another")

    assert blamed(check, {}) == "LOG-03"
