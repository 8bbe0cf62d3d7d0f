"""Runs every built-in broker, and publishes what the runs showed. Needs Chromium.

    matrix.py run [TARGET...]   replaces the targets' reports in reports/; by default all of them
    matrix.py publish           writes the comparison, its picture, the catalogue and the findings

`run` notes the commit in each report. It exits 1 unless each run exits 0, or is incomplete only
because known issues block some checks, as on Kafka 3.6. Nisshi's first run builds it, which takes
about ten minutes.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

import catalogue_page
import findings_page
from published import (
    OTHER_BROKERS,
    REPORTS,
    ROOT,
    TARGETS,
    compared_files,
    current_commit,
    kafkas_reports,
    lacks_only_blocked_checks,
    report_file,
)

sys.path.insert(0, str(ROOT / "tests"))

from report.browser import chromium
from tiercheck.cli import main as cli
from tiercheck.report.document import render_json
from tiercheck.report.folder import read_report

PICTURE = ROOT / "docs/comparison.png"
WIDTH, MARGIN = 1280, 8
SEED = "1"


def run(target, profile):
    commit = current_commit()
    published = report_file(target, profile)
    folder = REPORTS / "runs" / f"{published.stem}-{profile}"
    command = [Path(sys.executable).with_name("tiercheck"), "run", "--target", target]
    # These two lack some of the controls that MUSTs need, such as a second node.
    command += ["--allow-not-run"] if target in OTHER_BROKERS else []
    command += ["--profile", profile, "--seed", SEED, "--out", folder]
    code = subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL).returncode
    print(f"{target}, {profile} profile: exit {code}; see {folder}", flush=True)
    # With 2 it did not start, so any report there is an earlier run's.
    if code in (0, 1, 3) and not (report := read_report(folder)).interrupted:
        published.parent.mkdir(exist_ok=True)
        published.write_text(render_json(replace(report, harness_commit=commit)), encoding="utf-8")
        return 0 if lacks_only_blocked_checks(report) else code
    return code


def run_all(targets, jobs):
    baselines = [target for target in targets if report_file(target, "quick").exists()]
    runs = [(target, "full") for target in targets] + [(target, "quick") for target in baselines]
    with ThreadPoolExecutor(jobs) as pool:
        return int(any(list(pool.map(run, *zip(*runs, strict=True)))))


def take_picture(page_file):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 2000}, color_scheme="light")
        page.goto(page_file.as_uri())
        last = page.locator(".answers").last.bounding_box()
        height = last["y"] + last["height"] + MARGIN
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


def publish():
    reports = kafkas_reports()
    catalogue_page.write(reports)
    findings_page.PAGE.write_text(findings_page.page(reports))
    os.chdir(REPORTS)
    if code := cli.main(["compare", *compared_files(), "--differences", "--out", "."]):
        return code
    take_picture(REPORTS / "comparison.html")
    return 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=("run", "publish"))
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side, on many cores")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"unknown targets: {', '.join(sorted(unknown))}")
    if arguments.mode == "publish":
        return publish()
    return run_all(arguments.targets or TARGETS, arguments.jobs)


if __name__ == "__main__":
    sys.exit(main())
