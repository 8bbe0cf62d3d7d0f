"""Measures how many mechanical mutations of the reference's log/ and tiering/ the suites catch.

    mutations.py measure     draws a new sample, runs the suites on it, and records the results
    mutations.py retry       runs today's suites on what a recorded sample has left uncaught
    mutations.py show        prints a recorded sample's counts, and what is still uncaught

A run that is stopped goes on where it was when it is started again, unless the source has changed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from mechanical import records, suites, weaving
from mechanical.outcomes import Ending
from mechanical.sifting import Postponed, Progress, Sifter
from source_digest import source_digest

ROOT = Path(__file__).resolve().parents[1]
SUITES = ("properties", "fixed", "stress")


def work_folder(arguments):
    """Progress holds only for the same source and the same sample."""
    name = f"mutations-{arguments.seed}-{arguments.mode}-{arguments.count}-{source_digest()[:12]}"
    folder = arguments.work.resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sift(arguments, mutations, numbers):
    """Runs the suites, the cheapest first. Returns what they have found."""
    folder = work_folder(arguments)
    file, progress = folder / "progress.json", Progress()
    if file.exists():
        progress = msgspec.json.decode(file.read_bytes(), type=Progress)
    deadline_s = time.monotonic() + 60 * arguments.minutes
    told = {number: len(found) for number, found in progress.findings.items()}

    def save(progress):
        file.with_suffix(".new").write_bytes(msgspec.json.encode(progress))
        file.with_suffix(".new").replace(file)
        for number, found in progress.findings.items():
            for finding in found[told.get(number, 0) :]:
                print(f"{finding.ending} {mutations[number].name}: {finding.check}", flush=True)
            told[number] = len(found)

    openers = {
        "properties": lambda: suites.properties(folder, arguments.seed, arguments.scenarios),
        "fixed": lambda: suites.fixed_checks(arguments.k, arguments.jobs),
        "stress": lambda: suites.stress(arguments.stress_seconds),
    }
    files = [each.file for each in mutations]
    for name in (name for name in SUITES if name in arguments.suites):
        for suite in openers[name]():
            Sifter(suite, numbers, files, progress, save, deadline_s).run()
    write_blind_spots(folder / "blind-spots.txt", mutations, progress)
    return progress


def write_blind_spots(file, mutations, progress):
    """Lists all the mutations, drawn or not, that would have changed nothing in any check."""
    rows = records.rows_of(mutations, range(len(mutations)), progress)
    blind = (row for row in rows if row.result in (records.NEVER_REACHED, records.NEVER_DIFFERED))
    file.write_text("".join(f"{row.result} {row.mutation}\n" for row in blind), "utf-8")
    print(f"What no check would have met is listed in {file}")


def measure(arguments, mutations, samples):
    numbers = records.draw(mutations, arguments.seed, arguments.count, samples)
    progress = sift(arguments, mutations, numbers)
    head = ["git", "-C", ROOT, "rev-parse", "--short", "HEAD"]
    return records.Sample(
        arguments.seed,
        subprocess.run(head, capture_output=True, text=True).stdout.strip(),
        len(mutations),
        {suite: len(checks) for suite, checks in progress.differed.items()},
        sorted(check for check, passes in progress.passes_when_sound.items() if not passes),
        records.rows_of(mutations, numbers, progress),
    )


def retry(arguments, mutations, sample):
    uncaught = {row.mutation: row for row in still_uncaught(sample)}
    numbers = [number for number, each in enumerate(mutations) if each.name in uncaught]
    for row in records.rows_of(mutations, numbers, sift(arguments, mutations, numbers)):
        if row.result == Ending.FAIL:
            uncaught[row.mutation].caught_later_by = row.by


def still_uncaught(sample):
    harmless = records.harmless_reasons()
    uncaught = (row for row in sample.rows if row.result != Ending.FAIL and not row.caught_later_by)
    return [row for row in uncaught if row.mutation not in harmless]


def parser_of_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("mode", choices=("measure", "retry", "show"))
    add("--seed", type=int, help="default: a new one for measure, and otherwise the last")
    add("--count", type=int, default=200, help="mutations to draw (default: 200)")
    add("--suites", nargs="+", choices=SUITES, default=SUITES, help="default: all")
    add("--scenarios", type=int, default=1200, help="to play on sim (default: 1200)")
    add("-k", default="", metavar="EXPRESSION", help="selects fixed checks, as in pytest")
    add("--stress-seconds", type=int, default=20, help="default: 20")
    add("--jobs", type=int, default=5, help="runs of fixed checks at once (default: 5)")
    add("--minutes", type=float, default=float("inf"), help="stop after this long, with exit 3")
    add("--results", type=Path, default=ROOT / "reports/mutations.json", metavar="FILE")
    add("--work", type=Path, default=ROOT / "reports/runs", metavar="DIR", help="for the progress")
    return parser


def main():
    parser = parser_of_arguments()
    arguments = parser.parse_args()
    samples = records.load(arguments.results)
    is_new = arguments.mode == "measure"
    if arguments.seed is None:
        arguments.seed = max((each.seed for each in samples), default=0) + is_new
    sample = next((each for each in samples if each.seed == arguments.seed), None)
    if is_new == (sample is not None):
        state = "already" if is_new else "not"
        parser.error(f"a sample with seed {arguments.seed} is {state} in {arguments.results}")
    if arguments.mode != "show":
        with tempfile.TemporaryDirectory(prefix="tiercheck-woven-") as folder:
            mutations = weaving.weave_copy(ROOT / "reference" / weaving.PACKAGE, folder)
            suites.load_woven_broker(folder)
            try:
                if is_new:
                    samples.append(sample := measure(arguments, mutations, samples))
                else:
                    retry(arguments, mutations, sample)
            except Postponed as reason:
                print(f"Stopped, as {reason}. Run the same command again to go on.")
                return 3
        records.save(arguments.results, samples)
    for row in still_uncaught(sample):
        print(f"UNCAUGHT {row.result} {row.mutation}")
    print(records.summary_of(sample))
    return 0


if __name__ == "__main__":
    sys.exit(main())
