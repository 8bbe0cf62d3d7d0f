"""Shows that the suites catch the mutants.

    mutants.py confirm [NAME...]        runs each against the fastest check that caught it
    mutants.py confirm --sample COUNT   does so for that many, which the source decides
    mutants.py confirm-rest [NAME...]   runs each against the other checks recorded for it
    mutants.py fixed [NAME...]          finds the fixed checks that catch each
    mutants.py new                      records what is not on record yet, for `make record`
    mutants.py record NAME --check ID   runs one check alone, and records it if it fails
    mutants.py sim [NAME...]            finds those that generated tests alone catch on sim

The last four update reports/mutants.json, docs/mutants.md and the README's line on the mutants.
All but `sim` exit 1 unless each mutant's patch ran and a requirement that it names failed.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from random import Random

import pytest

from check_functions import check_functions, function_of
from generated_search import GroupSearch, draws, shrunk_steps
from mutant_records import load, save, write
from recorded_failures import never_seen_to_fail, requirement_of
from source_digest import source_digest
from tiercheck.report.folder import read_report
from tiercheck.report.model import Verdict
from tiercheck.report.verdicts import mutant_caught
from tiercheck_reference.mutants.registry import all_mutants

ROOT = Path(__file__).parents[1]
RUN_SECONDS = 400
ALONE_SECONDS = 4
SHRUNK_SAMPLE = 12
STRESS = {"profile": "stress", "duration": "5s"}
PROPERTY_MODULES = [path.name for path in ROOT.glob("suites/*/properties/test_*.py")]


# Each run is forked from a process that has loaded the harness, which would take half of its time.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["__main__", "tiercheck.runner.pytest_hooks.coordinator"])


def run_pytest(folder, arguments):
    os.chdir(folder)
    with Path("output").open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    pytest.main(arguments)


def run_checks(name, selection, **options):
    """The report of the reference broker with this mutant."""
    with tempfile.TemporaryDirectory(prefix="tiercheck-mutant-") as folder:
        arguments = [*selection, "--disable-plugin-autoload", "-p", "tiercheck.pytest_plugin"]
        options |= {"target": "reference", "mutant": name, "seed": 1, "out": "run"}
        if all_mutants()[name].breaks[0].startswith("UPG-"):
            options["upgrade-from"] = "self"
        arguments += [f"--tiercheck-{key}={value}" for key, value in options.items()]
        run = FORKS.Process(target=run_pytest, args=(folder, arguments))
        run.start()
        run.join(RUN_SECONDS)
        run.kill()
        if not Path(folder, "run/report.json").exists():
            output = Path(folder, "output").read_text()
            raise RuntimeError(f"the run with {name} left no report:\n{output}")
        return read_report(Path(folder, "run"))


def failed_checks(report):
    checks = (check for result in report.results for check in result.checks)
    return [check for check in checks if check.verdict is Verdict.FAIL]


def try_alone(name, check):
    """The full profile has every check, whichever of them the quick one has today."""
    if (file := check_functions().get(function_of(check))) is None:
        return {"caught": False, "note": f"{check}: no check has this name"}
    profile = STRESS if file.parent.name == "stress" else {"profile": "full"}
    report = run_checks(name, [f"{file}::{check}"], **profile)
    ran = [each for result in report.results for each in result.checks]
    ran = [each for each in ran if check in (each.check, function_of(each.check))]
    if mutant_caught(report) and any(each.verdict is Verdict.FAIL for each in ran):
        return {"caught": True, "note": check}
    endings = "; ".join(f"{each.verdict}, {each.summary}" for each in ran) or "it did not run"
    return {"caught": False, "note": f"{check}: {endings}"}


def confirm(row):
    if "check" not in row:
        return {"caught": False, "note": "it is new: run `make record`"}
    return try_alone(row["mutant"], row["check"])


def confirm_rest(row):
    tries = [try_alone(row["mutant"], check) for check in row.get("other_checks", ())]
    missed = [each for each in tries if not each["caught"]]
    return {"caught": not missed, "note": ", ".join(each["note"] for each in missed or tries)}


def record(row, check):
    found = try_alone(row["mutant"], check)
    if found["caught"] and check != row.get("check"):
        found["other_checks"] = sorted({*row.get("other_checks", ()), check})
    return found


def by_fixed_checks(row):
    name = row["mutant"]
    selection = ["--pyargs", "tiercheck_suites", "-k", f"not ({' or '.join(PROPERTY_MODULES)})"]
    only = ",".join(all_mutants()[name].breaks)
    report = run_checks(name, selection, profile="full", only=only)
    failed = sorted(failed_checks(report), key=lambda check: check.seconds)
    # A check may have failed only through what an earlier one did to the broker.
    alone = (each.check for each in failed if try_alone(name, each.check)["caught"])
    if (check := next(alone, None)) is None:
        return {"caught": False, "caught_by": []}
    # The check that is replaced may have no other failure on record.
    earlier = {*row.get("other_checks", ()), row.get("check", check)} - {check}
    return {
        "caught": True,
        "caught_by": sorted({each.requirement for each in failed}),
        "check": check,
        "other_checks": [each for each in sorted(earlier) if try_alone(name, each)["caught"]],
        "note": check,
    }


def not_on_record(rows):
    """The mutants that are new, have lost a check, or name a requirement that none has failed."""
    named = {name: set(all_mutants()[name].breaks) for name in rows}
    failed = {each for name in rows for each in named[name] & set(rows[name]["caught_by"])}

    def has_its_checks(row):
        checks = (row.get("check", ""), *row.get("other_checks", ()))
        return all(function_of(check) in check_functions() for check in checks)

    return [name for name in rows if not has_its_checks(rows[name]) or named[name] - failed]


def record_new_checks():
    """Tries each check that has never failed on its requirement's mutants. Counts those left."""
    for check in never_seen_to_fail():
        requirement = requirement_of(check)
        for name in (each.name for each in all_mutants().values() if requirement in each.breaks):
            if (found := record(load()[name], check))["caught"]:
                print(f"caught {name} {check}", flush=True)
                save(name, found)
                break
        else:
            print(f"MISSED {check} fails on no mutant that names {requirement or 'it'}: add one")
    return len(never_seen_to_fail())


def by_generated_tests(names, seconds):
    """Each mutant first gets the scenario that found it last time, so a repeat is quick."""
    rows, found = load(), {}

    def note(name, test):
        print(f"caught {name} {test}", flush=True)
        found[name] = test

    search = GroupSearch(names, note)
    for name in names:
        if draw := rows[name].get("draw"):
            search.try_alone(name, draw)
    search.by_scenarios(draws(), seconds)
    search.by_scenarios_alone(ALONE_SECONDS)
    search.by_stress()
    for name in names:
        draw = None if found.get(name) == "stress" else found.get(name)
        kind = "properties" if draw else found.get(name)
        rows[name] |= {"found_by": kind, "draw": draw, "shrunk_steps": None}
    drawn = [name for name in names if rows[name]["draw"]]
    for name in Random(0).sample(drawn, min(SHRUNK_SAMPLE, len(drawn))):
        rows[name]["shrunk_steps"] = shrunk_steps(name, rows[name]["draw"])
    write(rows)
    print(f"{len(found)} of {len(names)} mutants caught")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    modes = ("confirm", "confirm-rest", "fixed", "new", "record", "sim")
    parser.add_argument("mode", choices=modes)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every mutant")
    parser.add_argument("--check", metavar="ID", help="for record: test_name or test_name[case]")
    parser.add_argument("--jobs", type=int, default=6, help="default: 6, as runs mostly wait")
    parser.add_argument("--seconds", type=float, default=1800, help="of the search on sim")
    parser.add_argument("--sample", type=int, metavar="COUNT", help="takes only that many mutants")
    arguments = parser.parse_intermixed_args()
    rows = load()
    if unknown := [name for name in arguments.names if name not in rows]:
        parser.error(f"unknown mutants: {', '.join(unknown)}")
    if (arguments.mode == "record") != bool(arguments.check and arguments.names):
        parser.error("record takes a mutant's name and --check, and no other mode takes --check")
    names = arguments.names or list(rows)
    if arguments.sample:
        # The same source gets the same sample, and successive changes get through them all.
        names = Random(source_digest()).sample(names, min(arguments.sample, len(names)))
    if arguments.mode == "confirm-rest":
        names = [name for name in names if rows[name].get("other_checks")]
    if arguments.mode == "new":
        write(rows)  # drops the mutants that were removed, and renews the descriptions
        names = [name for name in not_on_record(rows) if name in names]
    if arguments.mode == "sim":
        by_generated_tests(names, arguments.seconds)
        return 0
    measure = {
        "confirm": confirm,
        "confirm-rest": confirm_rest,
        "fixed": by_fixed_checks,
        "new": by_fixed_checks,
        "record": partial(record, check=arguments.check),
    }[arguments.mode]
    missed = 0
    with ThreadPool(arguments.jobs) as pool:
        for name, found in zip(names, pool.imap(measure, map(rows.get, names)), strict=True):
            is_caught = found["caught"]
            missed += not is_caught
            print(
                f"{'caught' if is_caught else 'MISSED'} {name} {found.get('note', '')}", flush=True
            )
            if not arguments.mode.startswith("confirm"):
                save(name, found)
    print(f"{len(names) - missed} of {len(names)} mutants caught")
    if arguments.mode == "new":
        missed += record_new_checks()
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
