"""Which of two runs is safer, and what changed from one release to the next.

Two runs are ranked only by the defects that both were judged on, so that neither gains by having
been checked less. Fewer defects of a worse impact outweigh any number of milder ones.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from packaging.version import Version

from tiercheck.catalogue.model import Impact
from tiercheck.report.comparison.model import DefectRow, Presence, Ranking, ReleaseStep, Side
from tiercheck.report.comparison.presence import ComparedRun
from tiercheck.report.defects import impact_counts
from tiercheck.report.text import counted

_MOST_PRODUCTS_IN_ALL_PAIRS = 5


class Safety:
    """Pairs the runs by product and release, and ranks each pair."""

    def __init__(
        self, runs: Sequence[ComparedRun], labels: Sequence[str], defects: Sequence[DefectRow]
    ) -> None:
        self._runs, self._labels, self._defects = runs, labels, defects
        products: dict[str, list[int]] = {}
        for place, run in enumerate(runs):
            products.setdefault(run.report.target.name, []).append(place)
        self._products = [self._oldest_first(places) for places in products.values()]

    def between_products(self) -> Iterator[Ranking]:
        """Each product's newest release speaks for it. Many are each set against the first."""
        newest = [places[-1] for places in self._products]
        for first, second in combinations(newest, 2):
            if len(newest) <= _MOST_PRODUCTS_IN_ALL_PAIRS or first == newest[0]:
                yield self._ranking(first, second)

    def between_releases(self) -> Iterator[ReleaseStep]:
        """From each run of a product to its next."""
        for places in self._products:
            yield from (self.step(older, newer) for older, newer in pairwise(places))

    def step(self, older: int, newer: int) -> ReleaseStep:
        """The runs are given by their places."""
        lists: dict[str, list[str]] = {"fixed": [], "remaining": [], "new": [], "undecided": []}
        for row in self._defects:
            before, after = row.cells[older], row.cells[newer]
            if before.impact and after.impact:
                lists["remaining"].append(row.name)
            elif before.impact and after.presence is Presence.ABSENT:
                lists["fixed"].append(row.name)
            elif after.impact and before.presence in (Presence.ABSENT, Presence.NOT_OFFERED):
                lists["new"].append(row.name)
            elif before.impact or after.impact:
                lists["undecided"].append(row.name)
        return ReleaseStep(self._ranking(older, newer), *map(tuple, lists.values()))

    def _oldest_first(self, places: list[int]) -> list[int]:
        try:
            return sorted(places, key=lambda at: Version(self._runs[at].report.target.version))
        except ValueError:  # such versions have no order, so the runs keep the given one
            return places

    def _ranking(self, first: int, second: int) -> Ranking:
        sides = (self._side(first, second), self._side(second, first))
        shared = len(self._runs[first].judged & self._runs[second].judged)
        decisive = next((i for i in Impact if sides[0].defects[i] != sides[1].defects[i]), None)
        safer = min(sides, key=lambda side: side.defects[decisive]) if decisive else None
        return Ranking(
            answer=" ".join(self._sentences(sides, shared, safer, decisive)),
            safer=safer.run if safer else None,
            decided_by=decisive,
            shared_requirements=shared,
            sides=sides,
        )

    def _side(self, place: int, other: int) -> Side:
        run, other_run = self._runs[place], self._runs[other]
        cells = (row.cells[place] for row in self._defects if row.cells[other].presence.is_judged)
        further = run.judged - other_run.judged
        offered = filter((further & other_run.not_offered).__contains__, run.results)
        return Side(
            run=place,
            defects=impact_counts(cell.impact for cell in cells if cell.impact),
            further_requirements=len(further),
            features=tuple(offered),
        )

    def _sentences(
        self, sides: tuple[Side, Side], shared: int, safer: Side | None, decisive: Impact | None
    ) -> Iterator[str]:
        both = " and ".join(self._labels[side.run] for side in sides)
        ground = f"the {counted(shared, 'requirement')} that both were judged on"
        if not shared:
            yield f"{both} cannot be ranked, since no requirement was judged on both."
            return
        if safer is None or decisive is None:
            yield f"{both} are equally safe on {ground}."
        else:
            other = sides[1] if safer is sides[0] else sides[0]
            yield (
                f"{self._labels[safer.run]} is safer than {self._labels[other.run]} on {ground}: "
                f"it has fewer defects that {decisive.plural} "
                f"({safer.defects[decisive]} against {other.defects[decisive]})."
            )
        apart = [
            f"{side.further_requirements} judged only on {self._labels[side.run]}"
            for side in sides
            if side.further_requirements
        ]
        if apart:
            yield f"Requirements not counted: {', and '.join(apart)}."
