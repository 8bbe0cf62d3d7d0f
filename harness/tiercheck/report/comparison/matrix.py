"""Sets reports side by side."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from tiercheck.catalogue.model import Area, Impact
from tiercheck.report.comparison.changes import Changes
from tiercheck.report.comparison.model import (
    FORMAT,
    Agreement,
    Cell,
    Change,
    Column,
    Comparison,
    DefectCell,
    Row,
)
from tiercheck.report.comparison.moved_defects import with_defects_moved
from tiercheck.report.comparison.presence import ComparedRun, defect_rows
from tiercheck.report.comparison.safety import Safety
from tiercheck.report.coverage import check_tally
from tiercheck.report.defects import impact_counts
from tiercheck.report.model import NotSelected, Report, RequirementResult, Verdict
from tiercheck.report.text import counted, listed
from tiercheck.report.verdicts import exit_code, headline
from tiercheck.report.views import outline

# The verdicts that say something about the target.
_MEASURED = (Verdict.PASS, Verdict.FAIL, Verdict.KNOWN, Verdict.UNSUPPORTED)


def _place(run: ComparedRun) -> str:
    path = PurePath(run.origin)
    return path.parent.name if path.name == "report.json" else path.name.removesuffix(".json")


# What tells runs of one target apart, in the order in which it is tried.
_DISTINCTIONS: tuple[Callable[[ComparedRun], str], ...] = (
    lambda run: run.report.target.store,
    lambda run: run.report.target.plugin,
    lambda run: run.report.profile,
    _place,
)


def compare(reports: Sequence[tuple[str, Report]]) -> Comparison:
    """Each report comes with the path that it was read from."""
    stored = [report for _, report in reports]
    runs = [ComparedRun(origin, with_defects_moved(each, stored)) for origin, each in reports]
    labels, defects = _labels(runs), defect_rows(runs)
    columns = tuple(
        _column(run, labels[place], [(row.impact, row.cells[place]) for row in defects])
        for place, run in enumerate(runs)
    )
    safety = Safety(runs, labels, defects)
    areas = {area.id: area for run in runs for area in run.report.areas}
    names = sorted({n for run in runs for n in (*run.results, *run.left_out)}, key=_natural)
    for name in map(outline.area_of, names):
        areas.setdefault(name, Area(name, ""))
    places = {name: place for place, name in enumerate(areas)}
    names.sort(key=lambda name: places[outline.area_of(name)])
    rows = tuple(_row(name, runs) for name in names)
    fixed = set(safety.step(0, len(runs) - 1).fixed)
    changes = Changes(runs[0].report, runs[-1].report, [r for r in defects if r.name in fixed])
    return Comparison(
        format=FORMAT,
        products=tuple(safety.between_products()),
        releases=tuple(safety.between_releases()),
        defects=defects,
        conclusion=_conclusion(rows, len(runs)),
        warnings=tuple(_warnings(runs, columns)),
        runs=columns,
        regressions=tuple(_changes(names, runs[0], runs[-1], changes.why_worse)),
        improvements=tuple(_changes(names, runs[0], runs[-1], changes.why_better)),
        areas=tuple(areas.values()),
        requirements=rows,
    )


def _natural(name: str) -> tuple[list[str], str]:
    """So that a team's X-10 follows its X-9."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)], name


def _labels(runs: Sequence[ComparedRun]) -> list[str]:
    targets = [run.report.target for run in runs]
    labels = [f"{t.title} with {t.mutant.name}" if t.mutant else t.title for t in targets]
    names: list[tuple[str, ...]] = [(label,) for label in labels]
    for distinction in _DISTINCTIONS:
        told = list(zip(names, map(distinction, runs), strict=True))
        variety = Counter(name for name, _ in set(told))
        names = [(*name, value) if value and variety[name] > 1 else name for name, value in told]
    uses = Counter(names)
    names = [(*name, f"run {n}") if uses[name] > 1 else name for n, name in enumerate(names, 1)]
    return [f"{label} ({', '.join(more)})" if more else label for label, *more in names]


def _column(run: ComparedRun, label: str, defects: Sequence[tuple[Impact, DefectCell]]) -> Column:
    report = run.report
    return Column(
        label=label,
        origin=run.origin,
        target=report.target,
        profile=report.profile,
        seed=report.seed,
        started_at=report.started_at,
        harness_version=report.harness_version,
        catalogue_digest=report.catalogue_digest,
        headline=headline(report),
        exit_code=exit_code(report),
        counts=outline.counts(report.results, report.not_selected),
        promises={s.area.id: s.standing for s in outline.sections(report) if s.area.promise},
        judged_requirements=len(run.judged),
        defects=impact_counts(cell.impact for _, cell in defects if cell.impact),
        unjudged_defects=impact_counts(
            impact for impact, cell in defects if not cell.presence.is_judged
        ),
    )


def _row(name: str, runs: Sequence[ComparedRun]) -> Row:
    """The last run that has the requirement gives its words and its level."""
    results = [run.results[name] for run in reversed(runs) if name in run.results]
    left_out = [run.left_out[name] for run in reversed(runs) if name in run.left_out]
    entries: list[RequirementResult | NotSelected] = [*results, *left_out]
    cells = tuple(_cell(name, run) for run in runs)
    if len({cell.verdict for cell in cells if cell.measured}) > 1:
        agreement = Agreement.DIFFERS
    else:
        agreement = Agreement.SAME if all(c.measured for c in cells) else Agreement.NOT_MEASURED
    return Row(
        requirement=name,
        area=outline.area_of(name),
        level=entries[0].level,
        title=next((entry.title for entry in entries if entry.title), ""),
        text=next((result.text for result in results if result.text), ""),
        agreement=agreement,
        cells=cells,
    )


def _cell(name: str, run: ComparedRun) -> Cell:
    if (result := run.results.get(name)) is None:
        entry = run.left_out.get(name)
        return Cell(None, False, entry.reason if entry else "the run's report does not list it")
    summary = outline.explanation(result, run.report)
    return Cell(result.verdict, result.verdict in _MEASURED, summary, check_tally(result))


def _changes(
    names: Sequence[str],
    first: ComparedRun,
    last: ComparedRun,
    why: Callable[[RequirementResult | None, RequirementResult | None], str | None],
) -> Iterator[Change]:
    for name in names:
        before, after = first.results.get(name), last.results.get(name)
        if reason := why(before, after):
            yield Change(
                name, before.verdict if before else None, after.verdict if after else None, reason
            )


def _conclusion(rows: Sequence[Row], runs: int) -> str:
    counts = Counter(row.agreement for row in rows)
    unmeasured, total = counts[Agreement.NOT_MEASURED], counted(len(rows), "requirement")
    if runs == 1:
        return f"The run measured {len(rows) - unmeasured} of {total}."
    differing = counts[Agreement.DIFFERS] or "none"
    found = f"The runs differ on {differing} of {total} and agree on {counts[Agreement.SAME]}"
    return found + (f", with {unmeasured} not measured in every run." if unmeasured else ".")


def _warnings(runs: Sequence[ComparedRun], columns: Sequence[Column]) -> Iterator[str]:
    def groups(value_of: Callable[[Column], str]) -> str:
        labels: dict[str, list[str]] = {}
        for column in columns:
            labels.setdefault(value_of(column) or "not stated", []).append(column.label)
        told = (f"{value} in {listed(names, 3)}" for value, names in labels.items())
        return "; ".join(told) if len(labels) > 1 else ""

    if found := groups(lambda column: column.catalogue_digest.removeprefix("sha256:")[:12]):
        yield f"The catalogues differ, so one ID may not mean the same in each run: {found}."
    if found := groups(lambda column: column.profile):
        yield f"The profiles differ, so the runs had different checks: {found}."
    if found := groups(lambda column: column.harness_version):
        yield f"The versions of tiercheck differ, so the checks may too: {found}."
    labelled = [(run.report, column.label) for run, column in zip(runs, columns, strict=True)]
    if shards := [label for report, label in labelled if report.share]:
        yield f"Only one shard of a run, to be merged first: {listed(shards)}."
    if interrupted := [label for report, label in labelled if report.interrupted]:
        yield f"Interrupted: {listed(interrupted)}."
