"""`comparison.json`. Every view of a comparison is rendered from this."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from enum import StrEnum

import msgspec

from tiercheck.catalogue.model import Area, Impact, Level
from tiercheck.report.model import TargetInfo, Verdict
from tiercheck.report.text import counted
from tiercheck.report.views.outline import LEFT_OUT

FORMAT = 1
UNJUDGED_KEY = "(+N?) counts the defects of other runs that this one was not judged on."
_MOST_FEATURES_NAMED = 6


class Agreement(StrEnum):
    DIFFERS = "differs"  # two runs that measured it got different verdicts
    NOT_MEASURED = "not-measured"  # by at least one run, and the others agree
    SAME = "same"

    @property
    def words(self) -> str:
        return self.replace("-", " ")


class Presence(StrEnum):
    """What a run tells about one defect."""

    SHOWN = "shown"
    LISTED = "listed"  # a known issue of this release, which the run neither showed nor disproved
    ABSENT = "absent"
    HIDDEN = "hidden"  # the check that would show it breaks in another way
    NOT_OFFERED = "not-offered"
    NOT_JUDGED = "not-judged"

    @property
    def words(self) -> str:
        """As the views spell it."""
        return self.replace("-", " ")

    @property
    def is_judged(self) -> bool:
        """Whether another run's having the defect can be held against that run."""
        return self not in (Presence.NOT_OFFERED, Presence.NOT_JUDGED)


class DefectCell(msgspec.Struct, frozen=True):
    """One defect in one run."""

    presence: Presence
    impact: Impact | None = None  # of its worst form in this run, if the run has it


class DefectRow(msgspec.Struct, frozen=True, kw_only=True):
    """A finding, or the failures of one requirement that no known issue describes."""

    name: str
    impact: Impact
    title: str  # the requirement's, if that gives the name
    summary: str
    ticket: str | None
    requirements: tuple[str, ...]
    cells: tuple[DefectCell, ...]  # one per run

    @property
    def label(self) -> str:
        """Its name, with what else a reader knows it by."""
        name = f'a breach of {self.name}, "{self.title}"' if self.title else self.name
        return f"{name} ({self.ticket})" if self.ticket else name


class Side(msgspec.Struct, frozen=True, kw_only=True):
    """One of two runs that are ranked."""

    run: int  # its place among the runs, from 0
    defects: dict[Impact, int]  # only those that the other run was judged on too
    further_requirements: int  # judged on this run alone
    features: tuple[str, ...]  # those among them that the other does not offer


class Ranking(msgspec.Struct, frozen=True, kw_only=True):
    """Which of two runs is safer, on what both were judged on."""

    answer: str
    safer: int | None  # its place among the runs
    decided_by: Impact | None
    shared_requirements: int
    sides: tuple[Side, Side]


class ReleaseStep(msgspec.Struct, frozen=True):
    """From one run of a product to the next. Each list names defects, worst first."""

    ranking: Ranking
    fixed: tuple[str, ...]
    remaining: tuple[str, ...]
    new: tuple[str, ...]
    undecided: tuple[str, ...]  # one of the two has it, and the other cannot tell

    def lists(self) -> dict[str, tuple[str, ...]]:
        """By their headings."""
        return {
            "Fixed": self.fixed,
            "New": self.new,
            "Remaining": self.remaining,
            "Judged on only one": self.undecided,
        }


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
    judged_requirements: int = 0
    defects: dict[Impact, int] = {}
    unjudged_defects: dict[Impact, int] = {}  # of other runs, which this one was not judged on

    def harm(self, impact: Impact) -> str:
        """Its count of such defects, which never stands alone if it was not judged on others."""
        count, unjudged = self.defects.get(impact, 0), self.unjudged_defects.get(impact)
        return f"{count} (+{unjudged}?)" if unjudged else str(count)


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
    products: tuple[Ranking, ...] = ()
    releases: tuple[ReleaseStep, ...] = ()
    defects: tuple[DefectRow, ...] = ()
    conclusion: str
    warnings: tuple[str, ...]
    runs: tuple[Column, ...]
    regressions: tuple[Change, ...]
    improvements: tuple[Change, ...]
    areas: tuple[Area, ...]
    requirements: tuple[Row, ...]

    def rankings(self) -> list[Ranking]:
        """Those between products, and then those between releases."""
        return [*self.products, *(step.ranking for step in self.releases)]

    def defects_named(self, names: Collection[str]) -> list[DefectRow]:
        """Worst first."""
        wanted = set(names)
        return [row for row in self.defects if row.name in wanted]

    def features(self, ranking: Ranking) -> list[str]:
        """A sentence for each of the two runs that offers what the other does not."""
        return [
            f"Only {self.runs[side.run].label} offers: {'; '.join(self._feature_names(side))}."
            for side in ranking.sides
            if side.features
        ]

    def _feature_names(self, side: Side) -> Iterator[str]:
        wanted = set(side.features)
        rows = [row for row in self.requirements if row.requirement in wanted]
        if len(rows) <= _MOST_FEATURES_NAMED:
            yield from (f"{row.requirement} {row.title}".strip() for row in rows)
            return
        titles = {area.id: area.title for area in self.areas}
        for area, count in Counter(row.area for row in rows).items():
            yield f"{titles.get(area) or area} ({counted(count, 'requirement')})"

    def rows_of(self, area: Area) -> list[Row]:
        return [row for row in self.requirements if row.area == area.id]

    def rows_that(self, agreement: Agreement) -> list[Row]:
        return [row for row in self.requirements if row.agreement is agreement]

    def capabilities(self) -> dict[str, list[bool | None]]:
        """Whether each run's target has each. None if the run does not say."""
        # A run with another catalogue may be of a tiercheck that did not look for it.
        knowing: dict[str, set[str]] = {}
        for run in self.runs:
            for name in (*run.target.capabilities, *(each.name for each in run.target.not_found)):
                knowing.setdefault(name, set()).add(run.catalogue_digest)

        def has(run: Column, name: str) -> bool | None:
            if any(each.name == name for each in run.target.not_found):
                return False
            is_stated = run.target.capabilities and run.catalogue_digest in knowing[name]
            return name in run.target.capabilities if is_stated else None

        return {n: [has(run, n) for run in self.runs] for n in sorted(knowing, key=str.casefold)}

    def facts(self) -> dict[str, list[str]]:
        """Without those that no run states."""
        facts = {
            "Version": [run.target.version for run in self.runs],
            "Store": [run.target.store for run in self.runs],
            "Plugin": [run.target.plugin for run in self.runs],
            "Profile": [run.profile for run in self.runs],
        }
        return {name: values for name, values in facts.items() if any(values)}
