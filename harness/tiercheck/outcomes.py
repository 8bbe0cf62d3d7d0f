"""The ways in which a check ends without a pass."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

FieldValue = str | int | bool | None


class Violation(msgspec.Struct, frozen=True):
    """A broken promise. Known issues match on `kind` and `fields`, never on the prose."""

    kind: str
    expected: str
    observed: str
    fields: dict[str, FieldValue] = {}
    requirement: str | None = None  # the one that it breaks; by default the check's own
    step: int | None = None  # of the scenario


class PromiseBroken(AssertionError):
    """The only exception that counts against the target."""

    def __init__(self, *violations: Violation) -> None:
        super().__init__(
            "; ".join(f"{v.kind}: expected {v.expected}, observed {v.observed}" for v in violations)
        )
        self.violations = violations


def broken(kind: str, *, expected: str, observed: str, **fields: FieldValue) -> PromiseBroken:
    """A violation to raise. Known issues match on its `kind` and `fields`."""
    return PromiseBroken(Violation(kind, expected, observed, fields))


@contextmanager
def attributed_to(requirement: str) -> Iterator[None]:
    """Counts a violation in the block against this requirement, and not the check's own.

    The check is then blocked: it is `inconclusive`, or `not-run` if the violation is a known issue.
    A violation that already names a requirement keeps it.
    """
    try:
        yield
    except PromiseBroken as error:
        error.violations = tuple(
            replace(each, requirement=each.requirement or requirement) for each in error.violations
        )
        raise


class PossibleBreach(Exception):
    """An ending that counts as its `violation` unless a fault or a lost broker explains it."""

    violation: Violation | None = None


class Inconclusive(PossibleBreach):
    """The check could not reach its precondition."""


class Unsupported(Exception):
    """The target lacks the feature."""


class DeclaredLack(Unsupported):
    """The user has said that the target lacks the feature, so the run is complete without it."""


class NotRun(Exception):
    """The harness lacks a control that the check needs."""


class NotApplicable(Exception):
    """The requirement belongs to another design or to a later release."""
