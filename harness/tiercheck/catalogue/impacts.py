"""What a violation does to users, where no known issue says so."""

from collections.abc import Iterable
from functools import cache

import msgspec

from tiercheck.catalogue.files import decode_shipped
from tiercheck.catalogue.model import Impact
from tiercheck.history.anomalies import current_name


class _ImpactsFile(msgspec.Struct, forbid_unknown_fields=True):
    kinds: dict[Impact, tuple[str, ...]]
    requirements: dict[Impact, tuple[str, ...]]  # IDs and areas


def impact_of(requirement: str, kind: str = "") -> Impact:
    """The impact of this kind of violation, or else of any breach of the requirement."""
    by_kind, by_requirement = impact_tables()
    return (
        by_kind.get(current_name(kind))
        or by_requirement.get(requirement)
        or by_requirement.get(requirement.rpartition("-")[0], Impact.GIVES_A_WRONG_ANSWER)
    )


def worst_impact(impacts: Iterable[Impact]) -> Impact:
    """The one that harms users most."""
    return min(impacts, key=lambda impact: impact.rank)


@cache
def impact_tables() -> tuple[dict[str, Impact], dict[str, Impact]]:
    """By kind of violation, and by requirement or area."""
    content = decode_shipped("impacts.toml", _ImpactsFile)
    return _by_name(content.kinds), _by_name(content.requirements)


def _by_name(table: dict[Impact, tuple[str, ...]]) -> dict[str, Impact]:
    return {name: impact for impact, names in table.items() for name in names}
