"""`comparison.json`. Every view of a comparison is rendered from this."""

from datetime import datetime
from enum import StrEnum

import msgspec

from tiercheck.catalogue.model import Area, Level
from tiercheck.report.model import TargetInfo, Verdict
from tiercheck.report.views.outline import LEFT_OUT

FORMAT = 1


class Agreement(StrEnum):
    DIFFERS = "differs"  # two runs that measured it got different verdicts
    NOT_MEASURED = "not-measured"  # by at least one run, and the others agree
    SAME = "same"

    @property
    def words(self) -> str:
        return self.replace("-", " ")


class Column(msgspec.Struct, frozen=True, kw_only=True):
    label: str  # unique in the comparison
    origin: str  # the path as it was given
    target: TargetInfo
    profile: str
    seed: int
    started_at: datetime | None
    harness_version: str
    catalogue_digest: str
    headline: str
    exit_code: int
    counts: dict[str, int]  # by verdict, and "left-out"
    promises: dict[str, str]  # by area: a verdict, "partial" or "unchecked"


class Cell(msgspec.Struct, frozen=True):
    verdict: Verdict | None  # None: the run has no result for it
    measured: bool
    summary: str
    tally: str = ""  # such as "3 of 4 checks ran", unless all of its checks ran

    @property
    def outcome(self) -> str:
        return self.verdict.value if self.verdict else LEFT_OUT

    @property
    def short_tally(self) -> str:
        """Such as "3/4", for a column that is as narrow as a letter."""
        return "/".join(word for word in self.tally.split() if word.isdecimal()) or "part"


class Row(msgspec.Struct, frozen=True, kw_only=True):
    requirement: str
    area: str
    level: Level
    title: str
    text: str
    agreement: Agreement
    cells: tuple[Cell, ...]  # one per run


class Change(msgspec.Struct, frozen=True):
    """From the first run to the last."""

    requirement: str
    before: Verdict | None
    after: Verdict | None
    reason: str


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    conclusion: str
    warnings: tuple[str, ...]
    runs: tuple[Column, ...]
    regressions: tuple[Change, ...]
    improvements: tuple[Change, ...]
    areas: tuple[Area, ...]
    requirements: tuple[Row, ...]

    def rows_of(self, area: Area) -> list[Row]:
        return [row for row in self.requirements if row.area == area.id]

    def rows_that(self, agreement: Agreement) -> list[Row]:
        return [row for row in self.requirements if row.agreement is agreement]

    def capabilities(self) -> dict[str, list[bool | None]]:
        """Whether each run's target has each. None if the run lists no capability at all."""
        offered = [run.target.capabilities for run in self.runs]
        names = sorted({name for own in offered for name in own}, key=str.casefold)
        return {name: [name in own if own else None for own in offered] for name in names}

    def facts(self) -> dict[str, list[str]]:
        """Without those that no run states."""
        facts = {
            "Version": [run.target.version for run in self.runs],
            "Store": [run.target.store for run in self.runs],
            "Plugin": [run.target.plugin for run in self.runs],
            "Profile": [run.profile for run in self.runs],
        }
        return {name: values for name, values in facts.items() if any(values)}
