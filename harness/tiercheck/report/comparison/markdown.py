"""`comparison.md`: which is safer, then the differences, and the whole matrix folded away."""

from collections.abc import Iterator, Sequence

from tiercheck.catalogue.model import Impact
from tiercheck.report.comparison.model import (
    UNJUDGED_KEY,
    Agreement,
    Cell,
    Change,
    Comparison,
    DefectRow,
    Ranking,
    Row,
)
from tiercheck.report.text import counted
from tiercheck.report.views.markdown import badge, prose, table
from tiercheck.report.views.outline import LEFT_OUT, spoken

_DEFECT_HEADS = ("Impact", "Defect", "Breaks")
_HAS = {True: "yes", False: "**no**", None: "*not stated*"}


def render_markdown(comparison: Comparison) -> str:
    return "\n".join(_lines(comparison))


def _lines(comparison: Comparison) -> Iterator[str]:
    labels = [prose(run.label) for run in comparison.runs]
    yield from (f"## tiercheck: {counted(len(labels), 'run')} compared", "")
    yield from _safety(comparison, labels)
    yield from ("### Requirements", "", comparison.conclusion, "")
    for warning in comparison.warnings:
        yield from (f"> **Warning:** {prose(warning)}", "")
    yield from table(("Run", *labels), _overview(comparison))
    if differing := comparison.rows_that(Agreement.DIFFERS):
        yield from ("#### Differs", "", *_matrix(differing, labels))
    yield from _changes("Worse in the last run than in the first", comparison.regressions)
    yield from _changes("Better in the last run than in the first", comparison.improvements)
    if unmeasured := comparison.rows_that(Agreement.NOT_MEASURED):
        yield from _folded(
            f"Not measured in every run: {len(unmeasured)}", _matrix(unmeasured, labels)
        )
    if same := comparison.rows_that(Agreement.SAME):
        yield from _folded(f"The same: {len(same)}", _matrix(same, labels))
    if capabilities := comparison.capabilities():
        rows = ((prose(name), *map(_HAS.__getitem__, has)) for name, has in capabilities.items())
        yield from _folded("Capabilities", table(("Capability", *labels), rows))


def _safety(comparison: Comparison, labels: Sequence[str]) -> Iterator[str]:
    runs = comparison.runs
    harms = [(f"**{i.plural.capitalize()}**", *(run.harm(i) for run in runs)) for i in Impact]
    judged = ("Requirements judged", *(str(run.judged_requirements) for run in runs))
    yield from table(("Defects that", *labels), (*harms, judged))
    if any(any(run.unjudged_defects.values()) for run in runs):
        yield from (UNJUDGED_KEY, "")
    if comparison.products:
        yield from ("### Between products", "")
    for ranking in comparison.products:
        yield from _ranking(comparison, ranking)
    for step in comparison.releases:
        older, newer = (labels[side.run] for side in step.ranking.sides)
        yield from (f"### From {older} to {newer}", "", *_ranking(comparison, step.ranking))
        for heading, names in step.lists().items():
            rows = [_defect(row) for row in comparison.defects_named(names)]
            lines = table(_DEFECT_HEADS, rows)
            if rows and names in (step.fixed, step.new):
                yield from (f"**{heading}: {len(rows)}**", "", *lines)
            elif rows:
                yield from _folded(f"{heading}: {len(rows)}", lines)
    if comparison.defects:
        cells = ((*_defect(r), *(c.presence.words for c in r.cells)) for r in comparison.defects)
        title = f"All defects, worst first: {len(comparison.defects)}"
        yield from _folded(title, table((*_DEFECT_HEADS, *labels), cells))


def _ranking(comparison: Comparison, ranking: Ranking) -> Iterator[str]:
    yield f"- {prose(ranking.answer)}"
    yield from (f"  - {prose(features)}" for features in comparison.features(ranking))
    yield ""


def _defect(row: DefectRow) -> tuple[str, str, str]:
    return row.impact.words, prose(row.label), prose(", ".join(row.requirements))


def _overview(comparison: Comparison) -> Iterator[Sequence[str]]:
    runs = comparison.runs
    yield ("Verdict", *(f"**{run.headline}**" for run in runs))
    tallies = (", ".join(f"{n} {spoken(name)}" for name, n in run.counts.items()) for run in runs)
    yield ("Requirements", *tallies)
    for area in comparison.areas:
        if area.promise:
            yield (
                prose(area.promise),
                *(badge(r.promises.get(area.id, "unchecked")) for r in runs),
            )
    for name, values in comparison.facts().items():
        yield (name, *map(prose, values))


def _matrix(rows: Sequence[Row], labels: Sequence[str]) -> Iterator[str]:
    return table(
        ("Requirement", "Level", *labels),
        ((prose(f"{r.requirement} {r.title}"), r.level, *map(_cell, r.cells)) for r in rows),
    )


def _cell(cell: Cell) -> str:
    return f"{badge(cell.outcome)} ({prose(cell.tally)})" if cell.tally else badge(cell.outcome)


def _changes(title: str, changes: Sequence[Change]) -> Iterator[str]:
    rows = (
        (
            prose(c.requirement),
            badge(c.before or LEFT_OUT),
            badge(c.after or LEFT_OUT),
            prose(c.reason),
        )
        for c in changes
    )
    if changes:
        heads = ("Requirement", "First", "Last", "Change")
        yield from _folded(f"{title}: {len(changes)}", table(heads, rows))


def _folded(title: str, lines: Iterator[str]) -> Iterator[str]:
    yield from (f"<details><summary>{title}</summary>", "", *lines, "</details>", "")
