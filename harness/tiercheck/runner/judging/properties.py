"""Sets a property up on the run's target."""

import re
from functools import partial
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
from tiercheck.scenarios.explorer import Explorer
from tiercheck.scenarios.plain_control import PlainControl
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.playing.live_testbed import live_testbed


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
    return Explorer(
        context.handle,
        scenario_runner_of(run, context),
        context.wait.witness,
        seed=property_seed(run.seed, check, run.shard),
        file_stem=Path(run.evidence_folder, re.sub(r"\W+", "_", check.removeprefix("test_"))),
        is_simulated=run.simulator is not None,
        is_long=run.is_long,
        seconds=seconds,
    )
