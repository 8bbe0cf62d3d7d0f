"""Play one saved scenario or stress round, and tell it as a short story."""

import argparse
from contextlib import closing
from pathlib import Path
from random import Random

from tiercheck.checks.context import Context
from tiercheck.cli.unreported_run import unreported_run
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Control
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
from tiercheck.stress.campaign import Campaign, tell_breach
from tiercheck.stress.fault_kinds import FAULT_KINDS, offered_faults
from tiercheck.stress.judging.partitions import Breach
from tiercheck.stress.plan import FILE_SUFFIX, Plan, read_plan

_OF_NODES = (
    Control.NODES,
    Control.STOP_NODE,
    Control.PAUSE_NODE,
    Control.WIPE_NODE,
    Control.CUT_OFF_NODE,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a scenario or a plan of stress, as a run saves it"
    )
    add_flags(parser.add_argument, names=(*TARGET_FLAGS, "no_known_issues"))


def main(args: argparse.Namespace) -> int:
    if args.file.name.lower().endswith(FILE_SUFFIX):
        return _replay_round(read_plan(args.file), RunOptions.from_arguments(args))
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


def _replay_round(plan: Plan, options: RunOptions) -> int:
    with unreported_run(options) as run:
        handle = run.handle()
        if handle.simulator is None:
            raise UsageError("a round of stress repeats only in virtual time; use --target sim")
        offered = offered_faults(handle.simulator.cluster)
        of_nodes = {name for name in offered if FAULT_KINDS[name].need in _OF_NODES}
        fitting = {n for n in offered if FAULT_KINDS[n].rule or (n in of_nodes) == (plan.nodes > 1)}
        if unfit := [name for name in plan.faults if name not in fitting]:
            raise UsageError(
                f"{counted(plan.nodes, 'node')} of this target cannot have {unfit[0]!r}"
            )
        cluster = handle.simulator.cluster
        with closing(Context(cluster, run.endpoint, Random(0), exclusive=True)) as context:
            runner = scenario_runner_of(handle, context)
            campaign = Campaign(context, runner, True, Path(handle.work_folder), lambda _: None)
            with campaign.play(plan) as (played, judgement):
                first: dict[str, Breach] = {}
                for breach in judgement.breaches:
                    if not runner.known_issue_of(breach.violation):
                        first.setdefault(breach.violation.requirement or "", breach)
                for breach in first.values():
                    print(printable(tell_breach(played.load, breach)), end="\n\n")
    print(printable(f"Broken: {', '.join(first)}" if first else played.abandoned or "No anomaly."))
    return Exit.FAILED if first else Exit.INCOMPLETE if played.abandoned else Exit.OK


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
