"""`comparison.html`."""

import os
from pathlib import Path
from urllib.parse import quote

from tiercheck.report.comparison.model import Agreement, Comparison, Presence
from tiercheck.report.views.page import render_with_filters

_MOST_RUNS_IN_WORDS = 5
# The verdict whose look each one borrows, and what it means.
_PRESENCES = {
    Presence.SHOWN: ("fail", "The run showed the defect."),
    Presence.LISTED: ("known", "The release is known to have it, and the run did not disprove it."),
    Presence.ABSENT: ("pass", "Its checks passed, or the release is known to be free of it."),
    Presence.HIDDEN: ("inconclusive", "The check that would show it breaks in another way."),
    Presence.NOT_OFFERED: ("unsupported", "The target lacks the feature that it is a defect of."),
    Presence.NOT_JUDGED: ("unchecked", "The run did not get to a verdict on its checks."),
}


def render_page(comparison: Comparison, folder: Path | None = None) -> str:
    """Told the `folder` that it will be in, it links to the runs' own pages."""
    seen = {cell.outcome for row in comparison.requirements for cell in row.cells}
    seen.update(standing for run in comparison.runs for standing in run.promises.values())
    return render_with_filters(
        "comparison.html.jinja",
        c=comparison,
        pages=[_link_to_page(Path(run.origin), folder) for run in comparison.runs],
        agreements=[(each, each.words, len(comparison.rows_that(each))) for each in Agreement],
        outcomes=seen,
        presences=_PRESENCES,
        is_compact=len(comparison.runs) > _MOST_RUNS_IN_WORDS,
    )


def _link_to_page(origin: Path, folder: Path | None) -> str | None:
    page = (origin.parent if origin.name == "report.json" else origin) / "index.html"
    if folder is None or not page.is_file():
        return None
    return quote(os.fsencode(os.path.relpath(page.resolve(), folder.resolve())))
