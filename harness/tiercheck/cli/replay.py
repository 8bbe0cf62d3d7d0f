"""Play one saved scenario, and tell it as a short story."""

import argparse
from contextlib import closing
from pathlib import Path
from random import Random

from tiercheck.checks.context import Context
from tiercheck.cli.unreported_run import unreported_run
from tiercheck.errors import UsageError
from tiercheck.outcomes import NotApplicable, NotRun, Unsupported
from tiercheck.report.text import counted, printable
from tiercheck.report.verdicts import Exit
from tiercheck.runner.cluster_requests import ClusterKind
from tiercheck.runner.clusters.lease import borrowed
from tiercheck.runner.judging.properties import scenario_runner_of
from tiercheck.runner.options import TARGET_FLAGS, RunOptions, add_flags
from tiercheck.runner.planning.doubted_queries import without_doubted_queries
from tiercheck.runner.run import Run
from tiercheck.scenarios.file import read_scenario
from tiercheck.scenarios.needs import for_scenarios, needs_of_scenario
from tiercheck.scenarios.played import PlayedScenario
from tiercheck.scenarios.steps import Scenario
from tiercheck.scenarios.story import tell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a scenario, as a run saves it")
    add_flags(parser.add_argument, names=(*TARGET_FLAGS, "no_known_issues"))


def main(args: argparse.Namespace) -> int:
    scenario = read_scenario(args.file)
    with unreported_run(RunOptions.from_arguments(args)) as run:
        played = _try(scenario, run)
    print(printable(tell(played)))
    if played.new:
        broken = dict.fromkeys(violation.requirement or "" for violation in played.new)
        print(f"\nBroken: {', '.join(broken)}")
        return Exit.FAILED
    if played.abandoned:
        return Exit.INCOMPLETE
    known = {issue_id for issue_id, _ in played.known}
    print(
        "\nNo anomaly" + (f", apart from {counted(len(known), 'known issue')}." if known else ".")
    )
    return Exit.OK


def _try(scenario: Scenario, run: Run) -> PlayedScenario:
    handle = run.handle()
    kind = ClusterKind.THREE_NODES if scenario.nodes > 1 else ClusterKind.ONE_NODE
    try:
        with borrowed(handle, run.endpoint, kind) as grant:
            cluster = grant.handle
            if handle.simulator is None:
                cluster = for_scenarios(
                    without_doubted_queries(cluster), needs_of_scenario(scenario)
                )
            with closing(Context(cluster, grant.control, Random(0), exclusive=True)) as context:
                return scenario_runner_of(handle, context).try_scenario(scenario)
    except (NotApplicable, NotRun, Unsupported) as error:
        raise UsageError(f"the scenario cannot be played: {error}") from error
