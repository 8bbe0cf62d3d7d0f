"""Compare runs: which is safer, and a matrix of requirements by broker."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

from tiercheck.catalogue.model import Level
from tiercheck.errors import UsageError
from tiercheck.report.comparison.folder import write_comparison
from tiercheck.report.comparison.markdown import render_markdown
from tiercheck.report.comparison.matrix import compare
from tiercheck.report.comparison.model import Comparison
from tiercheck.report.comparison.page import render_page
from tiercheck.report.comparison.presence import JUDGED
from tiercheck.report.comparison.terminal import print_comparison
from tiercheck.report.document import render_json
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict
from tiercheck.report.text import counted, listed, printable
from tiercheck.report.verdicts import Exit

_MAX_RUNS = 100
_FORMATS: dict[str, Callable[[Comparison], str]] = {
    "markdown": render_markdown,
    "json": render_json,
    "html": render_page,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder or its report.json")
    add("--out", type=Path, metavar="DIR", help="write comparison.html, .md and .json there")
    add(
        "--format",
        choices=("terminal", *_FORMATS),
        default="terminal",
        help="what to print (default: terminal)",
    )
    add(
        "--differences", action="store_true", help="in the terminal, show only the rows that differ"
    )
    add(
        "--fail-on-regression",
        action="store_true",
        help="exit 1 when the last run is worse than the first",
    )


def main(args: argparse.Namespace) -> int:
    if len(args.runs) > _MAX_RUNS:
        raise UsageError(f"{len(args.runs)} runs are over the limit of {_MAX_RUNS}")
    if args.fail_on_regression and len(args.runs) < 2:
        raise UsageError(
            "--fail-on-regression needs two runs: the baseline first, the new one last"
        )
    comparison = compare([(str(path), read_report(path)) for path in args.runs])
    if args.out:
        write_comparison(comparison, args.out)
    if args.format == "terminal":
        print_comparison(comparison, Console(file=sys.stdout), only_differences=args.differences)
    else:
        sys.stdout.buffer.write(_FORMATS[args.format](comparison).encode())
    sys.stdout.flush()
    if args.out:
        print(f"Comparison: {printable(str(args.out / 'comparison.html'))}", file=sys.stderr)
    if args.fail_on_regression and (worse := [c.requirement for c in comparison.regressions]):
        found = f"{counted(len(worse), 'regression')}: {listed(worse)}"
        print(f"tiercheck: {printable(found)}", file=sys.stderr)
        return Exit.FAILED
    if args.fail_on_regression and not any(r.cells[0].measured for r in comparison.requirements):
        baseline = printable(str(args.runs[0]))
        print(f"tiercheck: {baseline} measured nothing, so it is no baseline", file=sys.stderr)
        return Exit.INCOMPLETE
    if args.fail_on_regression and (lacking := _musts_not_offered(comparison)):
        found = f"{comparison.runs[-1].label} does not offer {listed(lacking)}"
        print(f"tiercheck: {printable(found)}, so it may be worse there", file=sys.stderr)
        return Exit.INCOMPLETE
    return Exit.OK


def _musts_not_offered(comparison: Comparison) -> list[str]:
    """For another product these are no regression, but a gate must not pass over them."""
    return [
        row.requirement
        for row in comparison.requirements
        if row.level is Level.MUST
        and row.cells[0].verdict in JUDGED
        and row.cells[-1].verdict is Verdict.UNSUPPORTED
    ]
