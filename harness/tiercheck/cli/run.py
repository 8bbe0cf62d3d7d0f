"""Judge a broker: start it, run the checks and write the report."""

import argparse
import sys
from contextlib import suppress

from rich.console import Console

from tiercheck.report.model import STRESS
from tiercheck.report.text import printable
from tiercheck.report.verdicts import exit_code
from tiercheck.report.views.terminal import LiveProgress, print_report
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.options import RunOptions, add_flags
from tiercheck.runner.planning.schedule import cores
from tiercheck.runner.pytest_hooks.isolated_pytest import run_suites
from tiercheck.runner.run import Run

# Checks mostly wait, so more of them fit than there are cores.
_DEFAULT_WORKERS = min(max(6, 4 * cores()), 16)
_MAX_WORKERS = 32


def configure(parser: argparse.ArgumentParser) -> None:
    add_flags(parser.add_argument)
    parser.add_argument(
        "--workers",
        type=_worker_count,
        default=_DEFAULT_WORKERS,
        metavar="N",
        help=f"checks that run side by side (default: {_DEFAULT_WORKERS})",
    )


def main(args: argparse.Namespace) -> int:
    console = Console(file=sys.stdout)
    problems: list[str] = []
    with Interrupts() as interrupts:
        with LiveProgress(console) as progress:
            run = Run(RunOptions.from_arguments(args), progress, interrupts)
            try:
                with suppress(KeyboardInterrupt):
                    run.start()
                    # Even one check gets a worker, which may crash or be killed without us.
                    workers = min(args.workers, len(run.only or ()) or args.workers)
                    workers = 1 if run.options.profile == STRESS else workers  # they share a load
                    problems = run_suites(run, workers=workers)
            finally:
                run.stop()
        report = run.finish()
        print_report(report, console, run.folder)
    for problem in problems:
        print(f"tiercheck: {printable(problem)}", file=sys.stderr)
    return exit_code(report)


def _worker_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_WORKERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {_MAX_WORKERS}")
    return int(text)
