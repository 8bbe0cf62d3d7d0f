"""Shows that the portable suite raises no false alarm on the legal variants, and still finds bugs.

    variants.py short                  runs what SHORT selects, and two mutants, for CI
    variants.py all [NAME...]          runs the quick profile on each, the baseline, and the mutants
    variants.py mutants [NAME...]      runs each of MUTANTS on its combination
    variants.py try NAME... [--only]   runs it on variants or combinations, and records nothing
    variants.py page                   writes the page anew from what is on record

`all` and `mutants` update reports/variants.json and docs/variants.md. Each exits 1 if a portable
requirement gets `fail` or `error`, if a variant's patch never ran, or if a mutant is not caught.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from published import ROOT
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.errors import UsageError
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict
from tiercheck.report.verdicts import mutant_caught
from tiercheck_reference.variants.registry import BASELINE, all_variants, combination
from tiercheck_reference.variants.target import has_run

RESULTS = ROOT / "reports/variants.json"
PAGE = ROOT / "docs/variants.md"
RUN_SECONDS = 1800
KEPT_SHARE = 0.9
FALSE_ALARMS = (Verdict.FAIL, Verdict.ERROR)
COUNTED = (*FALSE_ALARMS, Verdict.INCONCLUSIVE, Verdict.NOT_RUN, Verdict.UNSUPPORTED)

# Many traits at once find more for the same time, and are how real products come.
COMBINATIONS = {
    "odd-replies": (
        *("closes-idle-connections", "cuts-last-batch", "empty-without-a-wait", "throttles"),
        *("new-api-versions", "new-topics-lack-a-leader", "no-leader-epochs", "no-topic-ids"),
        *("node-ids-from-zero", "reorders-replies", "chunked-puts", "lists-before-reading"),
    ),
    "odd-log": (
        *("rolls-late", "fence-batch", "offset-gaps", "recompresses", "one-batch-per-reply"),
        *("drops-empty-batches", "retention-by-record", "echoes-any-setting", "merged-objects"),
    ),
    "odd-design": ("no-local-tier", "splits-batches", "mutation-quota", "deletes-lazily"),
    "old-and-slow": ("rolls-by-time-only", "old-api-versions", "read-cache"),
    "hosted": (
        *("segments-of-48-mib", "keeps-tiered-tombstones"),
        *("never-reports-tiers", "hides-broker-settings"),
    ),
    # Only 48 MiB of padding then seals a tiered segment, so one run writes gigabytes.
    "large-segments-only": ("segments-of-48-mib", "refuses-segment-ms"),
    "eager": (
        *("rolls-after-each-batch", "cleans-the-active-segment", "ignores-dirty-ratio"),
        "shared-objects",
    ),
    "reluctant": ("clamps-segment-size", "spares-the-newest-segment", "refuses-segment-ms"),
    "diskless": (
        *("rebuilds-batches", "high-first-offset", "late-markers", "hands-partitions-over"),
        "compacts-half-the-keys-first",
    ),
}
SHORT = {
    "odd-replies": "LOG,FETCH-08",
    "odd-log": "CMP,RET",
    "odd-design": "FETCH-03,FETCH-13,DEL-02,RET-07",
}
# Each with a run whose traits might hide its defect, and the requirement that must fail there.
MUTANTS = {
    "abort-list-skips-later-remote-segments": ("odd-log", "FETCH-07"),
    "first-pass-drops-tombstones": ("odd-log", "TOMB-03"),
    "time-lookup-skips-remote-tier": ("odd-replies", "OFF-09"),
    "unlimited-retention-means-a-week": ("odd-design", "RET-02"),
    "cleanup-forgets-the-last-segment": ("eager", "DEL-02"),
    "aborted-records-displace-committed-ones": ("eager", "CMP-08"),
    "failed-read-is-out-of-range": ("redpanda", "CHAOS-03"),
    "log-start-is-local-start": ("old-and-slow", "OFF-05"),
}
SHORT_MUTANTS = ("time-lookup-skips-remote-tier", "first-pass-drops-tombstones")
RUNS = (BASELINE, *COMBINATIONS, *all_variants(), *MUTANTS)


def parts_of(name):
    """The variants of a run, as `--target` takes them."""
    name = MUTANTS[name][0] if name in MUTANTS else name
    return "+".join(COMBINATIONS.get(name, [name]))


def run_on(name, only, out):
    """Returns the row of a variant, a combination or a mutant. Its run's folder stays in `out`."""
    names, folder = parts_of(name), out / name[:100]
    command = [Path(sys.executable).with_name("tiercheck"), "run", f"--target=variant:{names}"]
    if name in MUTANTS:
        command, only = [*command, f"--mutant={name}"], only or MUTANTS[name][1]
    command += ["--seed=1", f"--out={folder}", *([f"--only={only}"] if only else [])]
    (folder / "report.json").unlink(missing_ok=True)
    ended = subprocess.run(command, capture_output=True, text=True, timeout=RUN_SECONDS)
    if not (folder / "report.json").exists():
        return {"variant": name, "problems": [f"no report: {ended.stderr.strip()}"]}
    return row_of_mutant(name, folder) if name in MUTANTS else row_of(name, names, folder)


def row_of_mutant(name, folder):
    report = read_report(folder)
    failed = [each.requirement for each in report.results if each.verdict is Verdict.FAIL]
    endings = [f"{each.requirement} {each.verdict}: {each.summary}" for each in report.results]
    problems = [] if mutant_caught(report) else ["the mutant was not caught", *endings]
    return {"variant": name, "verdicts": {Verdict.FAIL.value: failed}, "problems": problems}


def row_of(name, names, folder):
    report, requirements = read_report(folder), load_catalogue().requirements
    portable = [r for r in report.results if requirements[r.requirement].scope == "portable"]
    by_verdict = {
        verdict.value: found
        for verdict in Verdict
        if (found := [each.requirement for each in portable if each.verdict is verdict])
    }
    idle = [each.name for each in combination(names) if not has_run(each.name, folder / "evidence")]
    problems = [f"the patch of {each} never ran" for each in idle]
    problems += ["the run was interrupted"] * report.interrupted
    problems += [
        f"{each.requirement} {each.verdict}: {each.summary}"
        for each in portable
        if each.verdict in FALSE_ALARMS
    ]
    return {"variant": name, "patch_ran": not idle, "verdicts": by_verdict, "problems": problems}


def load():
    rows = json.loads(RESULTS.read_text()) if RESULTS.exists() else []
    known = {row["variant"]: row for row in rows}
    return {name: known[name] for name in RUNS if name in known}


def save(rows):
    ordered = [rows[name] for name in RUNS if name in rows]
    RESULTS.write_text("[\n" + ",\n".join(f"  {json.dumps(row)}" for row in ordered) + "\n]\n")
    PAGE.write_text(page(rows))


def passes(row):
    return set(row.get("verdicts", {}).get(Verdict.PASS, ()))


def kept_share(row, baseline):
    """A pass that the baseline lacks makes up for none that is lost."""
    return len(passes(row) & passes(baseline)) / max(1, len(passes(baseline)))


def is_green(row, baseline):
    return not row["problems"] and kept_share(row, baseline) >= KEPT_SHARE


def verdict_table(rows, baseline):
    lines = [
        f"| Run | pass | {' | '.join(COUNTED)} | Passes kept | Passes lost |",
        "|---" * (len(COUNTED) + 4) + "|",
    ]
    for row in rows:
        counts = Counter({verdict: len(ids) for verdict, ids in row.get("verdicts", {}).items()})
        cells = [str(counts[verdict]) for verdict in (Verdict.PASS, *COUNTED)]
        cells += [f"{int(100 * kept_share(row, baseline))}%"]
        cells += [", ".join(sorted(passes(baseline) - passes(row))) or "none"]
        lines.append(f"| `{row['variant']}` | {' | '.join(cells)} |")
    return lines


def tally(rows, baseline):
    """Counts variants, so a combination counts for each of its parts."""

    def count(chosen):
        return len(
            {n for row in chosen for n in COMBINATIONS.get(row["variant"], [row["variant"]])}
        )

    quiet = [row for row in rows if not row["problems"]]
    return f"{count(rows)} | {count(quiet)} | {count(r for r in quiet if is_green(r, baseline))}"


def mutant_table(rows):
    lines = ["| Mutant | On | Checks of | Result |", "|---|---|---|---|"]
    for name, (on, only) in MUTANTS.items():
        result = "not run" if name not in rows else "missed" if rows[name]["problems"] else "caught"
        lines.append(f"| `{name}` | `{on}` | {only} | {result} |")
    return lines


def page(rows):
    baseline = rows.get(BASELINE, {})
    alone = [rows[name] for name in all_variants() if name in rows]
    combined = [rows[name] for name in COMBINATIONS if name in rows]
    unrun = [f"`{name}`" for name in COMBINATIONS if name not in rows]
    lines = [
        "# Variants\n",
        "A variant gives the reference broker a trait that Kafka lacks but that is legal, so a "
        "`fail` on it would be a false alarm. `python tools/variants.py all` writes this page and "
        "`reports/variants.json`. Each row is one run of the quick profile with seed 1, and counts "
        "the verdicts of the portable requirements. The baseline, `plain`, is the broker without "
        "any variant, met as an unknown product in the same way.\n",
        f"| Of {len(all_variants())} variants | Have been run | Get no `fail` or `error` "
        f"| Also keep {KEPT_SHARE:.0%} of the baseline's passes |",
        "|---|---|---|---|",
        f"| Alone | {tally(alone, baseline)} |",
        f"| In a combination | {tally(combined, baseline)} |",
        f"| Either way | {tally(alone + combined, baseline)} |",
        "\n## Alone\n",
        *verdict_table([baseline] * bool(baseline) + alone, baseline),
        "\n## In combinations\n",
        *verdict_table(combined, baseline),
        *([f"\nNot run: {', '.join(unrun)}."] if unrun else []),
        "\n## Mutants on variants\n",
        "A check that allows for a trait must still find a defect beside it. "
        "`python tools/variants.py mutants` gives the broker both, and runs the checks of one "
        "requirement that the [mutant](mutants.md) breaks.\n",
        *mutant_table(rows),
        "\n## Traits\n",
        "| Variant | Trait | Why it is legal | Combination |",
        "|---|---|---|---|",
    ]
    for name, each in all_variants().items():
        within = ", ".join(f"`{c}`" for c, parts in COMBINATIONS.items() if name in parts) or "none"
        lines.append(f"| `{name}` | {each.trait} | {each.why_legal} | {within} |")
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=("short", "all", "mutants", "try", "page"))
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every one")
    parser.add_argument("--only", metavar="IDS", help="for try: requirements or areas")
    parser.add_argument("--jobs", type=int, default=2, help="how many runs at once (default: 2)")
    parser.add_argument("--out", type=Path, default=ROOT / "reports/runs/variants")
    arguments = parser.parse_intermixed_args()
    mode = arguments.mode
    if arguments.only and mode != "try":
        parser.error("only try takes --only")
    choices = {"short": (*SHORT, *SHORT_MUTANTS), "mutants": MUTANTS}.get(mode, RUNS)
    if mode != "try" and (unknown := [name for name in arguments.names if name not in choices]):
        parser.error(f"{mode} has no run named {', '.join(unknown)}")
    if mode == "page":
        save(load())
        return 0
    names = arguments.names or list(choices)
    try:
        for name in names:
            combination(parts_of(name))
    except UsageError as error:
        parser.error(str(error))
    selections = [SHORT.get(name) if mode == "short" else arguments.only for name in names]
    alarmed = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for row in pool.map(partial(run_on, out=arguments.out), names, selections):
            counts = (f"{len(ids)} {verdict}" for verdict, ids in row.get("verdicts", {}).items())
            is_mutant = row["variant"] in MUTANTS
            problems = row["problems"] or ["nothing passed"] * (not is_mutant and not passes(row))
            good, bad = ("caught", "MISSED") if is_mutant else ("green", "ALARM")
            print(f"{bad if problems else good} {row['variant']}: {', '.join(counts)}")
            print("".join(f"  {each}\n" for each in problems), end="", flush=True)
            alarmed += bool(problems)
            if mode in ("all", "mutants"):
                save(load() | {row["variant"]: row})
    print(f"{len(names) - alarmed} of {len(names)} runs ended as they should")
    return 1 if alarmed else 0


if __name__ == "__main__":
    sys.exit(main())
