"""Sets a property up on the run's target."""

import re
from functools import cache, partial
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from tiercheck.catalogue.known_issues import match
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.checks.context import Context
from tiercheck.outcomes import NotApplicable, Violation
from tiercheck.runner.clusters.simulated import testbed_opener
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.planning.applicability import require_applicable
from tiercheck.runner.planning.shards import property_seed
from tiercheck.scenarios.corpus.files import read_folder
from tiercheck.scenarios.corpus.supply import CorpusOptions, MeasuredBroker
from tiercheck.scenarios.explorer import Explorer
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.playing.live_testbed import live_testbed
from tiercheck.scenarios.steps import Scenario
from tiercheck.targets.base import find_target


def scenario_runner_of(run: RunHandle, context: Context) -> ScenarioRunner:
    def known_issue_of(violation: Violation) -> str | None:
        issue = violation.requirement and match(run.known_issues, violation, violation.requirement)
        return issue.id if issue else None

    def applies(violation: Violation) -> bool:
        try:
            require_applicable(load_catalogue().find(violation.requirement or ""), run)
        except NotApplicable:
            return False
        return True

    open_testbed = (
        testbed_opener(run.simulator) if run.simulator else partial(live_testbed, context)
    )
    return ScenarioRunner(open_testbed, known_issue_of, applies, run.design_areas, PlainControl())


def keep_hypothesis_in(run: RunHandle) -> None:
    set_hypothesis_home_dir(Path(run.work_folder, "hypothesis"))  # not the user's folder


def explorer_of(run: RunHandle, context: Context, check: str, seconds: float) -> Explorer:
    keep_hypothesis_in(run)
    name = re.sub(r"\W+", "_", check.removeprefix("test_"))
    corpus = CorpusOptions(
        name,
        partial(_measured_broker, run),
        # The other shards would only play much of it again.
        uses_shipped=run.uses_shipped_corpus and (run.shard is None or run.shard.index == 1),
        own=_own_corpus(run.corpus_folder) if run.corpus_folder else {},
        keep_in=Path(run.kept_corpus_folder) if run.kept_corpus_folder else None,
    )
    return Explorer(
        context.handle,
        scenario_runner_of(run, context),
        context.wait.witness,
        seed=property_seed(run.seed, check, run.shard),
        file_stem=Path(run.evidence_folder, name),
        is_simulated=run.simulator is not None,
        is_long=run.is_long,
        seconds=seconds,
        corpus=corpus,
    )


@cache
def _own_corpus(folder: str) -> dict[Path, Scenario]:
    return read_folder(Path(folder))


def _measured_broker(run: RunHandle) -> MeasuredBroker:
    """For a live target this is `sim`, which the harness knows only by its entry point."""
    simulator = run.simulator or find_target("sim").simulator(Path(run.work_folder))
    assert simulator is not None
    return MeasuredBroker(ScenarioRunner(testbed_opener(simulator)), simulator.packages)
