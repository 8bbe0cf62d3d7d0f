"""The run as a terminal or a CI log shows it.

Everything is printed as `Text`, never as a `str`, in which rich would look for markup.
"""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from tiercheck.report.coverage import cause_of, check_tally
from tiercheck.report.defects import defects_of
from tiercheck.report.model import CheckResult, Report, RequirementResult, Verdict
from tiercheck.report.text import one_line, printable
from tiercheck.report.verdicts import Exit, conclusion, exit_code, leaves_run_incomplete
from tiercheck.report.views import outline

_STATUS_INTERVAL_SECONDS = 2.0
_DETAIL_LINES = 20
_VIOLATIONS_PER_CHECK = 5
_VERDICT_WIDTH = max(len(verdict) for verdict in Verdict)
_STYLES = {
    "pass": "green",
    "partial": "green",
    "fail": "bold red",
    "error": "bold magenta",
    "not-applicable": "dim",
    "unchecked": "dim",
    outline.LEFT_OUT: "dim",
}


class LiveProgress:
    """One line per finished check. A terminal also gets a status line, and then a bar."""

    def __init__(self, console: Console, *, clock: Callable[[], float] = time.monotonic) -> None:
        self._console = console
        self._clock = clock
        self._next_status_at = float("-inf")
        self._last_status = ""
        self._total = 0
        self._done = 0
        self._live: Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def status(self, text: str) -> None:
        line = encodable(self._console, one_line(text))
        if self._console.is_interactive:
            live = self._live or self._start(with_bar=False)
            live.update(live.task_ids[0], description=line)
        elif line != self._last_status and self._clock() >= self._next_status_at:
            self._last_status = line
            self._next_status_at = self._clock() + _STATUS_INTERVAL_SECONDS
            self._console.print(Text(line), soft_wrap=True)

    def notice(self, text: str) -> None:
        self._console.print(Text(encodable(self._console, one_line(text))), soft_wrap=True)

    def begin(self, total_checks: int) -> None:
        self._total, self._done = total_checks, 0
        if self._console.is_interactive:
            self._stop()
            self._start(with_bar=True)

    def finished(self, result: CheckResult) -> None:
        self._done += 1
        total = str(self._total)
        line = Text.assemble(
            (f"{self._done:>{len(total)}}/{total} ", "dim"),
            _verdict(result.verdict, width=_VERDICT_WIDTH),
            f" {result.requirement:<8} ",
            (f"{result.seconds:5.1f}s ", "dim"),
            encodable(self._console, one_line(result.check)),
        )
        self._console.print(line, soft_wrap=True)
        if self._live:
            self._live.advance(self._live.task_ids[0])

    def _start(self, *, with_bar: bool) -> Progress:
        self._live = Progress(
            TextColumn("{task.description}", markup=False),
            *((BarColumn(), MofNCompleteColumn()) if with_bar else ()),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            # The standard streams are left to pytest, which swaps them while it captures.
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.add_task("Checking", total=self._total if with_bar else None)
        self._live.start()
        return self._live

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


def print_report(report: Report, console: Console, folder: Path | None) -> None:
    view = _ReportView(report, console)
    view.results()
    view.stale()
    view.quirks()
    view.not_found()
    view.defects()
    view.promises()
    view.closing(folder)


def print_results(report: Report, console: Console) -> None:
    """Without a conclusion, for a caller that draws its own."""
    _ReportView(report, console).results()


def print_line(text: str, console: Console, style: str = "") -> None:
    console.print(Text(encodable(console, printable(text)), style), soft_wrap=True)


class _ReportView:
    def __init__(self, report: Report, console: Console) -> None:
        self._report = report
        self._console = console
        self._sections = outline.sections(report)

    def results(self) -> None:
        self.tables()
        self.known()
        self.notes()
        self.unfinished()
        self.failures()

    def notes(self) -> None:
        for result in self._report.results:
            if notes := dict.fromkeys(note for check in result.checks for note in check.notes):
                self._result_heading(result)
                self._fields(("note", note) for note in notes)

    def tables(self) -> None:
        for section in self._sections:
            if not section.results:
                continue
            self._heading(self._text(f"{section.area.id} {section.area.title}", "bold"))
            id_width = max(8, *(len(result.requirement) for result in section.results))
            table = _grid(id_width, 6, max(len(result.verdict) for result in self._report.results))
            for result in section.results:
                checks = check_tally(result)
                table.add_row(
                    self._text(result.requirement),
                    Text(result.level, "dim"),
                    _verdict(result.verdict),
                    self._text(result.title).append(f" ({checks})" if checks else "", "dim"),
                )
            self._indented(table)

    def known(self) -> None:
        for result in self._results(Verdict.KNOWN):
            self._result_heading(result)
            unchecked = outline.unchecked_issues_in(result, self._report)
            for issue in outline.known_issues_in(result, self._report) + unchecked:
                entry = f"{issue.id} ({issue.ticket})" if issue.ticket else issue.id
                entry += ", not checked again" if issue in unchecked else ""
                self._fields([("entry", entry), ("symptom", issue.symptom)])

    def unfinished(self) -> None:
        undecided = (Verdict.UNSUPPORTED, Verdict.NOT_RUN, Verdict.INCONCLUSIVE, Verdict.ERROR)
        for results in outline.by_cause(self._report, *undecided):
            verdict, summary = results[0].verdict, cause_of(results[0])
            ids = ", ".join(result.requirement for result in results)
            self._heading(Text.assemble(_verdict(verdict), " ", self._text(ids, "bold")))
            self._indented(self._text(summary))
            checks = (check for r in results for check in r.checks if check.verdict == verdict)
            self._detail(next((check.detail for check in checks if check.detail), ""))
            if len(results) == 1 and verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE):
                self._repeat(results[0])

    def failures(self) -> None:
        for result in self._results(Verdict.FAIL):
            self._result_heading(result)
            failed = [check for check in result.checks if check.verdict == Verdict.FAIL]
            for check in failed:
                self._fields(_failure_fields(check))
            if not failed:
                self._indented(self._text(result.summary))
            self._repeat(result)

    def stale(self) -> None:
        for name, notice in outline.stale_notices(self._report).items():
            self._heading(self._text(f"stale known issue {name}", "bold red"))
            self._indented(self._text(notice))

    def quirks(self) -> None:
        if quirks := self._report.target.quirks:
            self._heading(Text("Quirks of this target, which the checks work around", "bold"))
            for quirk in quirks:
                self._indented(self._text(f"{quirk.name}: {quirk.reason}"))

    def not_found(self) -> None:
        if notices := outline.not_found_notices(self._report):
            self._heading(Text("What the survey looked for in vain", "bold"))
            for name, notice in notices.items():
                self._indented(self._text(f"{name}: {notice}"))

    def defects(self) -> None:
        if not (defects := defects_of(self._report)):
            return
        self._heading(Text(outline.harm_sentence(defects), "bold"))
        table = _grid(max(len(defect.impact) for defect in defects))
        for defect in defects:
            impact = Text(defect.impact.words, "yellow" if defect.is_excused else "bold red")
            table.add_row(impact, self._text(outline.defect_label(defect)))
        self._indented(table)

    def promises(self) -> None:
        headlines = [section for section in self._sections if section.area.promise]
        if not headlines:
            return
        self._heading(Text("Headline promises", "bold"))
        table = _grid(max(len(section.standing) for section in headlines))
        for section in headlines:
            tally = f" ({section.tally})" if section.results else ""
            promise = Text.assemble(self._text(section.area.promise or ""), (tally, "dim"))
            table.add_row(_verdict(section.standing), promise)
        self._indented(table)

    def closing(self, folder: Path | None) -> None:
        report = self._report
        tally = outline.tally(report.results, report.not_selected)
        self._heading(Text(f"{tally} in {report.seconds:.1f} s (seed {report.seed})"))
        style = "bold" if exit_code(report) == Exit.OK else "bold red"
        self._console.print(self._text(conclusion(report), style))
        if any(
            leaves_run_incomplete(result, allow_not_run=report.allow_not_run)
            for result in self._results(Verdict.NOT_RUN)
        ):
            self._console.print(Text("To accept a MUST that is not run, pass --allow-not-run."))
        if folder is not None:
            self._console.print(self._text(f"Report: {folder / 'index.html'}"), soft_wrap=True)

    def _results(self, *verdicts: Verdict) -> list[RequirementResult]:
        return [r for verdict in verdicts for r in self._report.results if r.verdict == verdict]

    def _result_heading(self, result: RequirementResult) -> None:
        title = self._text(f"{result.requirement} ({result.level}) {result.title}", "bold")
        self._heading(Text.assemble(_verdict(result.verdict), " ", title))

    def _heading(self, text: Text) -> None:
        self._console.print()
        self._console.print(text)

    def _fields(self, fields: Iterable[tuple[str, str]]) -> None:
        table = _grid(len("observed:"))
        for name, value in fields:
            table.add_row(Text(f"{name}:", "dim"), self._text(value))
        self._indented(table)

    def _detail(self, detail: str) -> None:
        # The end of a traceback or a log is the part that names the cause.
        lines = printable(detail).splitlines()
        if (hidden := len(lines) - _DETAIL_LINES) > 1:
            lines = [f"({hidden} earlier lines are in the report)", *lines[hidden:]]
        for line in lines:
            self._console.print(self._text(f"  | {line}", "dim"), soft_wrap=True)

    def _repeat(self, result: RequirementResult) -> None:
        if result.repeat:
            # Unwrapped, so that it can be pasted into a shell.
            line = Text.assemble(("  repeat:   ", "dim"), self._text(result.repeat))
            self._console.print(line, soft_wrap=True)

    def _indented(self, content: Text | Table) -> None:
        self._console.print(Padding.indent(content, 2))

    def _text(self, text: str, style: str = "") -> Text:
        return Text(encodable(self._console, printable(text)), style)


def _failure_fields(check: CheckResult) -> list[tuple[str, str]]:
    fields = [("check", check.check)]
    for violation in check.violations[:_VIOLATIONS_PER_CHECK]:
        fields += [("expected", violation.expected), ("observed", violation.observed)]
    if not check.violations:
        fields.append(("observed", check.summary))
    if (hidden := len(check.violations) - _VIOLATIONS_PER_CHECK) > 0:
        fields.append(("more", f"{hidden} in the report"))
    return fields


def _grid(*widths: int) -> Table:
    """Columns of the given widths, and a last one that wraps."""
    fixed = [Column(min_width=width, no_wrap=True) for width in widths]
    return Table.grid(*fixed, Column(overflow="fold"), padding=(0, 1, 0, 0))


def _verdict(word: str, *, width: int = 0) -> Text:
    return Text(f"{word:<{width}}", style_of(word))


def style_of(outcome: str) -> str:
    return _STYLES.get(outcome, "yellow")


def encodable(console: Console, text: str) -> str:
    """A log that is not UTF-8 must not cost the user the verdict."""
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)
