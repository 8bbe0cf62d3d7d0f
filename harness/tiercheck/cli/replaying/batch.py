"""Plays several scenarios on one target, or on two and compares their replies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console

from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.cli.unreported_run import unreported_run
from tiercheck.config.scrubbing import Scrubber
from tiercheck.errors import TargetUnavailable, UsageError
from tiercheck.report.text import counted, printable
from tiercheck.report.verdicts import Exit
from tiercheck.report.views.terminal import LiveProgress
from tiercheck.runner.judging.replays import Replays, replay_each, shipped_scenarios
from tiercheck.runner.options import RunOptions
from tiercheck.runner.target_choice import choose_target
from tiercheck.scenarios.comparing.account import tell_differences
from tiercheck.scenarios.comparing.differences import ReplyComparison, compare_replies
from tiercheck.scenarios.corpus.files import keep_failure, prepare_to_keep, require_scenarios_in
from tiercheck.scenarios.file import read_scenario
from tiercheck.scenarios.steps import Scenario
from tiercheck.scenarios.story import tell
from tiercheck.stress.plan import FILE_SUFFIX


@dataclass(frozen=True)
class ReplayBatch:
    """What `replay` was asked to play, and where."""

    paths: Sequence[Path]  # none for the shipped corpus
    against: str | None
    on_nodes: bool
    failures_folder: Path | None


def replay_batch(batch: ReplayBatch, options: RunOptions) -> Exit:
    """The targets run one after the other, so that neither slows the other down."""
    scenarios = _scenarios_of(batch, options.seed)
    targets = [options]
    if batch.against is not None:
        other = RunOptions(batch.against, duration=options.duration)
        targets.append(replace(other, no_known_issues=options.no_known_issues))
        choose_target(targets[1], load_catalogue())  # so that a slip does not show an hour later
    if batch.failures_folder:
        prepare_to_keep(batch.failures_folder)
    sides: list[Replays] = []
    for each in targets:
        if scenarios:
            sides.append(_play(scenarios, each, only_if_fit=not batch.paths))
            scenarios = {name: scenarios[name] for name in sides[-1].played}
    if len(sides) == 2 and sides[0].target == sides[1].target:
        sides[1].target += " (--against)"
    comparisons = {
        name: compare_replies(sides[0].played[name], sides[1].played[name])
        for name in (scenarios if len(sides) == 2 else ())
    }
    has_failed = [_show(name, sides, comparisons.get(name), batch) for name in sides[0].played]
    for line in _summary(sides, comparisons):
        print(printable(line))
    if not batch.paths:
        print(f"The seed was {options.seed}.")
    if any(has_failed):
        return Exit.FAILED
    is_cut_short = any(
        side.loss or any(each.abandoned for each in side.played.values()) for side in sides
    )
    is_left_out = batch.paths and any(side.unplayable for side in sides)
    return Exit.INCOMPLETE if is_cut_short or is_left_out or not scenarios else Exit.OK


def _scenarios_of(batch: ReplayBatch, seed: int) -> dict[str, Scenario]:
    if not batch.paths:
        return shipped_scenarios(seed, on_nodes=batch.on_nodes)
    found: dict[Path, Scenario] = {}
    for path in batch.paths:
        if path.name.lower().endswith(FILE_SUFFIX):
            raise UsageError(f"{path} is a plan of stress, which is replayed alone on one target")
        found |= require_scenarios_in(path) if path.is_dir() else {path: read_scenario(path)}
    return {str(path): scenario for path, scenario in found.items()}


def _play(scenarios: Mapping[str, Scenario], options: RunOptions, *, only_if_fit: bool) -> Replays:
    with unreported_run(options) as run, LiveProgress(Console(stderr=True)) as progress:
        side = Replays(run.target.name + f" with {options.mutant}" * bool(options.mutant))
        turns = replay_each(scenarios, side, run.handle(), run.endpoint, only_if_fit=only_if_fit)
        name = ""
        try:
            for number, name in enumerate(turns, 1):  # noqa: B007
                progress.status(f"Playing scenario {number} of {len(scenarios)} on {side.target}")
        except TargetUnavailable as error:  # what it has played until then still counts
            side.loss = Scrubber(run.target.secrets).scrub(f"during {name}: {error}")
    return side


def _show(
    name: str, sides: Sequence[Replays], comparison: ReplyComparison | None, batch: ReplayBatch
) -> bool:
    """Prints what is wrong with one scenario, if anything. Tells whether that is a failure."""
    plays = [(side.target, side.played[name]) for side in sides if name in side.played]
    differs = comparison is not None and bool(comparison.unexplained)
    has_failed = differs or any(played.new for _, played in plays)
    scenario = plays[0][1].scenario
    is_alone = len(sides[0].played) == 1
    lines = [
        f"{name}, on {target}\n{tell(played)}"
        for target, played in plays
        if played.new or played.abandoned or differs or is_alone
    ]
    if comparison is not None and comparison.differences and lines:
        lines.append("The replies differ:")
        targets = (sides[0].target, sides[1].target)
        lines += tell_differences(scenario, comparison.differences, targets)
    if batch.failures_folder and (has_failed or any(played.abandoned for _, played in plays)):
        lines.append(f"It is kept as {keep_failure(batch.failures_folder, scenario)}")
    if lines:
        print(printable("\n".join(lines)), end="\n\n")
    return has_failed


def _summary(sides: Sequence[Replays], comparisons: Mapping[str, ReplyComparison]) -> Iterator[str]:
    for side in sides:
        plays = side.played.values()
        broken = dict.fromkeys(each.requirement or "" for played in plays for each in played.new)
        known = {issue for played in plays for issue, _ in played.known}
        found = f"Broken: {', '.join(broken)}" if broken else "No anomaly"
        found += f", apart from {counted(len(known), 'known issue')}" * bool(known and not broken)
        yield f"{side.target} played {counted(len(plays), 'scenario')}. {found}."
        for reason, times in Counter(side.unplayable.values()).items():
            yield f"  It could not play {times}, as {reason}."
        if side.loss:
            yield f"  It was lost {side.loss}"
    if comparisons:
        compared = sum(each.compared for each in comparisons.values())
        parted = sum(each.parted_at is not None for each in comparisons.values())
        yield f"Compared {compared:,} answers in {counted(len(comparisons), 'scenario')}."
        if parted:
            yield f"  In {parted} of them the logs came to differ legally, which ended it early."
        causes = Counter(d.explained_by for each in comparisons.values() for d in each.differences)
        unexplained = causes.pop(None, 0)
        for cause, times in causes.items():
            yield f"  A breach of {cause} explains {counted(times, 'difference')}."
        yield f"Differences that no requirement explains: {unexplained}"
