"""`summary.md`: the run on one screen, for a CI job's summary or a pull request."""

from collections.abc import Iterator

from tiercheck.report.defects import defects_of
from tiercheck.report.model import Report, RequirementResult, Verdict
from tiercheck.report.text import counted, listed
from tiercheck.report.verdicts import conclusion, headline
from tiercheck.report.views import outline
from tiercheck.report.views.markdown import badge, code, code_block, prose, table

# GitHub drops a summary of over 1 MiB.
_MOST_FAILURES, _MOST_VIOLATIONS, _MOST_ROWS, _MOST_IDS = 30, 3, 50, 30
_MOST_PARTIAL = 200
_LONGEST_COMMAND = 2000


def render_summary(report: Report) -> str:
    return "\n".join(_lines(report))


def _lines(report: Report) -> Iterator[str]:
    facts = outline.run_facts(report)
    yield from (f"## tiercheck on {prose(facts.pop('target'))}", "")
    yield from (f"**{headline(report)}.** {prose(conclusion(report))}", "")
    yield from _defects(report)
    if promises := [section for section in outline.sections(report) if section.area.promise]:
        yield from table(
            ("Promise", "Verdict", "Requirements"),
            ((prose(s.area.promise or ""), badge(s.standing), s.tally) for s in promises),
        )
    failures = [result for result in report.results if result.verdict == Verdict.FAIL]
    for result in failures[:_MOST_FAILURES]:
        yield from _failure(result)
    if rest := [result.requirement for result in failures[_MOST_FAILURES:]]:
        yield from (f"Also failed: {prose(listed(rest, _MOST_IDS))}.", "")
    for name, notice in list(outline.stale_notices(report).items())[:_MOST_ROWS]:
        yield from (f"**Stale known issue** {code(name)}: {prose(notice)}.", "")
    yield from _causes(report, Verdict.ERROR, Verdict.INCONCLUSIVE)
    yield from _folded("broke in a known way", report, Verdict.KNOWN)
    yield from _folded(
        "could not be checked", report, Verdict.NOT_RUN, Verdict.UNSUPPORTED, Verdict.NOT_APPLICABLE
    )
    yield from _partial_passes(report)
    if notices := list(outline.not_found_notices(report).items())[:_MOST_ROWS]:
        rows = ((code(name), prose(notice)) for name, notice in notices)
        yield from table(("Looked for in vain", "Why"), rows)
    settings = ", ".join(f"{name} {code(value)}" for name, value in facts.items())
    tally = outline.tally(report.results, report.not_selected)
    yield from (f"In all: {tally}, in {report.seconds:.0f} s, with {settings}.", "")


def _defects(report: Report) -> Iterator[str]:
    if defects := defects_of(report):
        yield from (f"**{outline.harm_sentence(defects)}**", "")
        rows = [(d.impact.words, prose(outline.defect_label(d))) for d in defects[:_MOST_ROWS]]
        if hidden := len(defects[_MOST_ROWS:]):
            rows.append(("", f"{hidden} more, in the report"))
        yield from table(("Impact", "Defect"), rows)


def _failure(result: RequirementResult) -> Iterator[str]:
    yield f"### ❌ {prose(outline.label(result))} ({result.level}) {prose(result.title)}"
    yield ""
    failed = [check for check in result.checks if check.verdict == Verdict.FAIL]
    found = [(check, violation) for check in failed for violation in check.violations]
    if found:
        rows = (
            (code(c.check), code(v.expected), code(v.observed)) for c, v in found[:_MOST_VIOLATIONS]
        )
        yield from table(("Check", "Expected", "Observed"), rows)
    else:
        yield from (f"Observed: {code(result.summary)}", "")
    if 0 < len(result.repeat) <= _LONGEST_COMMAND:
        yield from (*code_block(result.repeat, "sh"), "")


def _partial_passes(report: Report) -> Iterator[str]:
    if partial := outline.partly_checked(r for r in report.results if r.verdict == Verdict.PASS):
        yield from (f"Only partly checked: {prose(listed(partial, _MOST_PARTIAL))}.", "")


def _folded(what: str, report: Report, *verdicts: Verdict) -> Iterator[str]:
    if count := sum(result.verdict in verdicts for result in report.results):
        yield from (f"<details><summary>{counted(count, 'requirement')} {what}</summary>", "")
        yield from _causes(report, *verdicts)
        yield from ("</details>", "")


def _causes(report: Report, *verdicts: Verdict) -> Iterator[str]:
    groups = outline.by_cause(report, *verdicts)
    rows = [
        (
            badge(results[0].verdict),
            prose(listed([outline.label(result) for result in results], _MOST_IDS)),
            prose(outline.explanation(results[0], report)),
        )
        for results in groups[:_MOST_ROWS]
    ]
    if hidden := sum(map(len, groups[_MOST_ROWS:])):
        rows.append(("", f"{hidden} more", "See the report"))
    if rows:
        yield from table(("Verdict", "Requirements", "Why"), rows)
