"""Play saved scenarios or a stress round, or compare two brokers' replies to scenarios."""

import argparse
from contextlib import closing
from pathlib import Path
from random import Random

from tiercheck.checks.context import Context
from tiercheck.cli.replaying.batch import ReplayBatch, replay_batch
from tiercheck.cli.unreported_run import unreported_run
from tiercheck.errors import UsageError
from tiercheck.kafka.cluster_handle import Control
from tiercheck.report.text import counted, printable
from tiercheck.report.verdicts import Exit
from tiercheck.runner.judging.properties import scenario_runner_of
from tiercheck.runner.judging.replays import UNPLAYABLE, replay
from tiercheck.runner.options import TARGET_FLAGS, RunOptions, add_flags
from tiercheck.scenarios.file import read_scenario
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
        "paths",
        type=Path,
        nargs="*",
        metavar="FILE",
        help="a scenario or a plan of stress, as a run saves it; or several, or folders of them",
    )
    add_flags(parser.add_argument, names=(*TARGET_FLAGS, "no_known_issues"))
    several = parser.add_argument_group("several scenarios")
    several.add_argument(
        "--against",
        metavar="TARGET",
        help="play them there too, and compare the replies; without FILE, of the shipped corpus",
    )
    several.add_argument(
        "--three-nodes", action="store_true", help="also take the shipped scenarios for three nodes"
    )
    several.add_argument(
        "--keep-failures",
        type=Path,
        metavar="DIR",
        help="add each scenario with an anomaly or an unexplained difference to this folder",
    )
    last_start = {"help": "begin no scenario after this time"}
    add_flags(several.add_argument, names=("duration", "seed"), duration=last_start)


def main(args: argparse.Namespace) -> int:
    options, paths = RunOptions.from_arguments(args), args.paths
    if not paths and args.against is None:
        raise UsageError("name a scenario or a folder of them, or a second target with --against")
    if paths and args.three_nodes:
        raise UsageError("--three-nodes chooses from the shipped corpus; a file says its own nodes")
    if len(paths) != 1 or paths[0].is_dir() or args.against is not None or args.keep_failures:
        batch = ReplayBatch(paths, args.against, args.three_nodes, args.keep_failures)
        return replay_batch(batch, options)
    if paths[0].name.lower().endswith(FILE_SUFFIX):
        return _replay_round(read_plan(paths[0]), options)
    scenario = read_scenario(paths[0])
    with unreported_run(options) as run:
        try:
            played = replay(scenario, run.handle(), run.endpoint)
        except UNPLAYABLE as error:
            raise UsageError(f"the scenario cannot be played: {error}") from error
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
