"""How one check has ended on a broker that had some mutations switched on."""

from enum import StrEnum

import msgspec


class Ending(StrEnum):
    """`PASS` also stands for a check that does not apply."""

    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"
    NOT_READY = "not-ready"  # the broker does not start, or fails the proof of its readiness


class Outcome(msgspec.Struct):
    """A check's ending, and the numbers of the mutations that it reached and that differed."""

    check: str
    ending: Ending
    summary: str = ""
    reached: set[int] = set()
    differed: set[int] = set()
