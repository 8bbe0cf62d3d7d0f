"""Measures the branch coverage of Kafka's own tiering and cleaner classes under our suites.

Each `run` adds to the data folder, and `report` merges all that is in it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from jacoco import Jacoco
from tiercheck.infra.provision.kafka import provision_kafka
from tiercheck.targets.kafka.user_options import OPTIONS_VARIABLE

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "reports" / "runs" / "coverage"
RESULTS = ROOT / "reports" / "kafka-coverage.json"
UNREACHABLE = Path(__file__).with_name("kafka_unreachable.toml")
TIERCHECK = Path(sys.executable).with_name("tiercheck")

# The release and the classes are fixed, so that figures can be compared.
RELEASE = "4.4.0"
CLASSES = [
    f"org.apache.kafka.{package}.{name}"
    for package, names in {
        "server.log.remote.storage": "RemoteLogManager RemoteLogReader RemoteLogOffsetReader",
        "server.log.remote.metadata.storage": "RemoteLogMetadataCache RemoteLogLeaderEpochState",
        "storage.internals.log": "RemoteIndexCache UnifiedLog LocalLog "
        "Cleaner LogCleaner LogCleanerManager CleanedTransactionMetadata",
    }.items()
    for name in names.split()
]


def run(data_folder, run_arguments):
    """Runs tiercheck on Kafka with the agent, and returns its exit code."""
    jacoco = Jacoco(provision_kafka(RELEASE, print).jdk, CLASSES)
    data_folder.mkdir(parents=True, exist_ok=True)
    command = [TIERCHECK, "run", "--target", f"kafka:{RELEASE}"]
    with tempfile.TemporaryDirectory(prefix="tiercheck-coverage-") as scratch:
        agents = jacoco.jvm_options(data_folder, Path(scratch))
        options = f"{agents} {os.environ.get(OPTIONS_VARIABLE, '')}"
        environment = os.environ | {OPTIONS_VARIABLE: options}
        return subprocess.run([*command, *run_arguments], env=environment).returncode


def load_unreachable():
    """The reason for each branch that nothing outside Kafka can reach, by class and line."""
    reasons = {}
    for group in tomllib.loads(UNREACHABLE.read_text(encoding="utf-8"))["group"]:
        for class_name, numbers in group["lines"].items():
            for number in numbers:
                reasons.setdefault((class_name, number), []).append(group["kind"])
    return reasons


def contradictions(lines, unreachable):
    """The places at which more branches are called unreachable than were missed."""
    missed = {(line.class_name, line.number): line.missed for line in lines}
    return [place for place, kinds in unreachable.items() if len(kinds) > missed.get(place, 0)]


def totals_by_class(lines, unreachable):
    totals = {name.rpartition(".")[2]: Counter(branches=0, reached=0) for name in CLASSES}
    for line in lines:
        totals[line.class_name].update(
            branches=line.branches,
            reached=line.branches - line.missed,
            unreachable=len(unreachable.get((line.class_name, line.number), ())),
        )
    whole = Counter()
    for counts in totals.values():
        whole.update(counts)
    return totals | {"All": whole}


def print_table(totals):
    print(f"{'Class':<28}{'Branches':>9}{'Reached':>9}{'Share':>8}{'Unreachable':>13}{'Left':>6}")
    for name, counts in totals.items():
        branches, reached = counts["branches"], counts["reached"]
        share = f"{reached / branches:.1%}" if branches else "-"
        left = branches - reached - counts["unreachable"]
        print(f"{name:<28}{branches:>9}{reached:>9}{share:>8}{counts['unreachable']:>13}{left:>6}")


def print_missed(lines, unreachable):
    missed = [line for line in lines if line.missed]
    for (class_name, method), own in groupby(missed, attrgetter("class_name", "method")):
        print(f"{class_name}.{method}")
        for line in own:
            kinds = unreachable.get((class_name, line.number))
            note = f" (unreachable: {', '.join(kinds)})" if kinds else ""
            print(f"  line {line.number}: missed {line.missed} of {line.branches}{note}")


def write_results(totals):
    keys = ("branches", "reached", "unreachable")
    rows = (
        f"  {json.dumps(name)}: {json.dumps({key: counts[key] for key in keys})}"
        for name, counts in totals.items()
    )
    opening = f'{{"format": 1, "kafka": "{RELEASE}", "classes": {{\n'
    RESULTS.write_text(opening + ",\n".join(rows) + "\n}}\n", encoding="utf-8")


def report(data_folder, *, lists_missed, publishes):
    if not (data_files := sorted(data_folder.rglob("*.exec"))):
        raise SystemExit(f"{data_folder} holds no data; `run` writes it")
    install = provision_kafka(RELEASE, print)
    lines = Jacoco(install.jdk, CLASSES).lines(install.jars, data_files)
    unreachable = load_unreachable()
    if lists_missed:
        print_missed(lines, unreachable)
    if wrong := contradictions(lines, unreachable):
        places = ", ".join(f"{class_name}:{number}" for class_name, number in wrong)
        raise SystemExit(f"{UNREACHABLE.name} lists branches that were not missed: {places}")
    print(f"Kafka {RELEASE}, from {len(data_files)} JVMs")
    print_table(totals := totals_by_class(lines, unreachable))
    if publishes:
        write_results(totals)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="the data folder")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="takes the options of `tiercheck run`, apart from --target")
    reporting = commands.add_parser("report", help="prints a table with a row for each class")
    reporting.add_argument("--missed", action="store_true", help="list the missed branches too")
    reporting.add_argument("--publish", action="store_true", help=f"write reports/{RESULTS.name}")
    arguments, others = parser.parse_known_args()
    if arguments.command == "run":
        sys.exit(run(arguments.data, others))
    if others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    report(arguments.data, lists_missed=arguments.missed, publishes=arguments.publish)


if __name__ == "__main__":
    main()
