"""Check, by reading alone, that a running cluster's tiered data is whole, and list its exposure."""

import argparse
import json
import sys
from pathlib import Path

import msgspec
from rich.console import Console

from tiercheck.audit.paced_store import DEFAULT_REQUESTS_PER_S
from tiercheck.auditing.running import AuditOptions, run_audit
from tiercheck.auditing.views import exit_code_of, print_audit, render_audit
from tiercheck.catalogue.exposure import release_in
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.report.folder import RunFolder
from tiercheck.report.views.terminal import LiveProgress, print_line
from tiercheck.runner.options import RunOptions
from tiercheck.runner.target_choice import choose_target
from tiercheck.targets.target_file.target import DescribedTarget, target_of_file


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", type=Path, metavar="FILE", help="a target file with [cluster] and [store]")
    add("--bootstrap", metavar="HOST:PORT", help="a cluster alone, for what needs no store")
    add("--client-config", type=Path, metavar="FILE", help="TLS and SASL for --bootstrap")
    add("--topic", action="append", metavar="PATTERN", help="such as 'orders-*' (default: all)")
    add("--deep", action="store_true", help="also read every segment, and verify its checksums")
    add("--like", metavar="kafka:VERSION", help="the cluster's release, for its known defects")
    add("--upgrade-to", metavar="VERSION", help="also list what changes with that release")
    add(
        "--rate",
        type=float,
        default=DEFAULT_REQUESTS_PER_S,
        metavar="N",
        help="the most requests to the store in a second (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON, and nothing else")
    add("--out", type=Path, metavar="DIR", help="default: reports/runs/audit-TIME")


def main(args: argparse.Namespace) -> int:
    if not args.rate > 0:
        raise UsageError("--rate must be more than 0")
    if "" in (patterns := tuple(map(str.strip, args.topic or ()))):
        raise UsageError("--topic needs a topic's name, or a pattern")
    upgrade_to = None if args.upgrade_to is None else release_in(args.upgrade_to, "--upgrade-to")
    target, options = _target(args), AuditOptions(patterns, args.deep, upgrade_to, args.rate)
    aside = Console(file=sys.stderr)
    folder = RunFolder(args.out, "audit")
    try:
        with LiveProgress(aside) as progress:
            audit, orphan_keys = run_audit(target, options, progress.status)
    except BaseException:
        folder.discard_if_unused()
        raise
    document = json.dumps(msgspec.to_builtins(audit), indent=2) + "\n"
    # A line break in a key would name another object to whoever deletes these.
    orphans = "".join(f"{key}\n" for key in orphan_keys if key.isprintable())
    folder.write_files(
        {"audit.json": document, "index.html": render_audit(audit), "orphans.txt": orphans}
    )
    if args.json:
        sys.stdout.write(document)
    else:
        print_audit(audit, Console(file=sys.stdout))
    print_line(
        f"Report: {folder.path / 'index.html'}", aside if args.json else Console(file=sys.stdout)
    )
    return exit_code_of(audit)


def _target(args: argparse.Namespace) -> DescribedTarget:
    if (args.target is None) == (args.bootstrap is None):
        raise UsageError("name the cluster with either --target FILE or --bootstrap HOST:PORT")
    if args.bootstrap is not None:
        flags = RunOptions(bootstrap=args.bootstrap, client_config=args.client_config)
        target = choose_target(flags, load_catalogue())
        assert isinstance(target, DescribedTarget)
    elif args.client_config:
        raise UsageError("--client-config goes with --bootstrap; a file has cluster.client_config")
    else:
        target = target_of_file(args.target, load_catalogue())
    if target.access is None:
        raise UsageError(f"{args.target} has no [cluster], and an audit is of a running one")
    if args.like is not None:
        target.kafka_release = release_in(args.like, "--like")
    return target
