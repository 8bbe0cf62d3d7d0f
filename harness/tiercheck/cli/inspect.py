"""Explain a broker's server.properties offline, and flag the mistakes in its tiering set-up."""

import argparse
import json
import sys
from pathlib import Path

import msgspec
from rich.console import Console

from tiercheck.catalogue.exposure import release_in
from tiercheck.errors import UsageError
from tiercheck.inspection.inspector import inspect_file
from tiercheck.inspection.model import Inspection
from tiercheck.report.text import counted
from tiercheck.report.verdicts import Exit
from tiercheck.report.views.exposure import print_exposure
from tiercheck.report.views.terminal import print_line

_STYLES = {"mistake": "bold red", "warning": "bold yellow"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the broker's server.properties")
    add("--brokers", type=int, metavar="N", help="how many brokers the cluster has")
    add("--kafka", metavar="VERSION", help="also list the known defects that can reach it there")
    add("--json", action="store_true", help="print JSON")


def main(args: argparse.Namespace) -> int:
    if args.brokers is not None and args.brokers < 1:
        raise UsageError("--brokers must be at least 1")
    release = None if args.kafka is None else release_in(args.kafka, "--kafka")
    found = inspect_file(args.file, brokers=args.brokers, kafka=release)
    if args.json:
        print(json.dumps(msgspec.to_builtins(found), indent=2))
    else:
        _print(found, Console(file=sys.stdout))
    return Exit.FAILED if found.count("mistake") else Exit.OK


def _print(found: Inspection, console: Console) -> None:
    for topic, lines in found.explanation.items():
        print_line(topic, console, "bold")
        print_line("\n".join(f"  {line}" for line in lines), console)
    for each in found.findings:
        where = "not in the file" if each.line is None else f"line {each.line}"
        print_line(f"\n{each.severity.capitalize()}, {where}", console, _STYLES[each.severity])
        print_line("  " + f"{each.key} {each.problem}.".lstrip(), console)
        print_line(f"  Why: {each.why}\n  Remedy: {each.remedy}", console)
    if found.exposure is not None:
        print_exposure(
            f"Known defects of Kafka {found.kafka_version} that can reach it",
            found.exposure,
            console,
        )
    mistakes, warnings = found.count("mistake"), found.count("warning")
    print_line(
        f"\n{counted(mistakes, 'mistake')}, {counted(warnings, 'warning')}.", console, "bold"
    )
