"""Brings a known issue up to date whose check or violation has moved to another requirement."""

from functools import cache

import msgspec
from msgspec.structs import replace

from tiercheck.catalogue.files import decode_shipped
from tiercheck.catalogue.model import KnownIssue, OtherForm
from tiercheck.history.anomalies import current_name
from tiercheck.outcomes import FieldValue


class RenamedCheck(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Today's name and requirement of a check."""

    check: str
    requirement: str


class _Move(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    of: tuple[str, ...]  # IDs and areas
    kind: str
    to: OtherForm
    fields: dict[str, FieldValue] = {}

    def applies_to(self, issue: KnownIssue) -> bool:
        return (
            not {issue.requirement, issue.requirement.rpartition("-")[0]}.isdisjoint(self.of)
            and self.kind == current_name(issue.kind)
            and self.fields.items() <= issue.fields.items()
        )


class Moves(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What moves.toml holds."""

    renamed: dict[str, RenamedCheck]
    without_tiering: dict[str, tuple[str, ...]]
    move: tuple[_Move, ...]


@cache
def load_moves() -> Moves:
    """The moves since the release 375a067."""
    return decode_shipped("moves.toml", Moves)


def with_moves_followed(issue: KnownIssue) -> KnownIssue:
    """The entry under its check's present name, with each form that its violation may now take."""
    moves = load_moves()
    forms = [move.to for move in moves.move if move.applies_to(issue)]
    forms += map(OtherForm, moves.without_tiering.get(issue.requirement, ()))
    if renamed := moves.renamed.get(issue.check):
        forms.append(OtherForm(issue.requirement))
        issue = replace(issue, requirement=renamed.requirement, check=renamed.check)
    return replace(issue, also=(*issue.also, *forms), follows_its_check=True)
