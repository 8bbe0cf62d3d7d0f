"""What checkers find, and the registry of its kinds in anomalies.toml."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import NamedTuple

import msgspec

from tiercheck.history.ledger import Written
from tiercheck.outcomes import FieldValue


class AnomalyKind(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One way to break a promise."""

    means: str
    formerly: tuple[str, ...] = ()  # names under which known issues and reports may hold it
    breaks: tuple[tuple[str, ...], ...] = ()  # rows of a requirement and its conditions
    follows: tuple[str, ...] = ()  # kinds that explain it, where the same answer shows them
    blocks: bool = False  # the rest of its history cannot show that other promises hold


class Anomaly(NamedTuple):
    """Something illegal in a history. It names no requirement and no broker."""

    kind: str
    expected: str
    observed: str
    fields: dict[str, FieldValue]  # these reach the report
    tags: tuple[str, ...]  # these are further conditions for the attribution
    missed: Written | None  # the record that was owed, if it is about one
    lost: tuple[int, ...] = ()  # the offsets of the records that it shows to be gone for good


Anomalies = Iterator[Anomaly]


def anomaly(
    kind: str,
    expected: str,
    observed: object,
    *tags: str,
    missed: Written | None = None,
    **fields: FieldValue,
) -> Anomaly:
    """Builds an anomaly of a registered kind."""
    return Anomaly(kind, expected, str(observed), fields, tags, missed)


@cache
def registered_kinds() -> dict[str, AnomalyKind]:
    """Every kind that a checker or a shipped check reports, by its name."""
    text = (resources.files("tiercheck.history") / "anomalies.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, AnomalyKind])


def current_name(kind: str) -> str:
    """The name that a kind has now. One that was never merged into another keeps its own."""
    return next((name for name, each in registered_kinds().items() if kind in each.formerly), kind)
