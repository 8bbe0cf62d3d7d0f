"""Plays given scenarios on a started target, outside any check."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from random import Random

from tiercheck.checks.context import Context
from tiercheck.outcomes import NotApplicable, NotRun, Unsupported
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.runner.cluster_requests import ClusterKind
from tiercheck.runner.clusters.lease import borrowed
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.judging.properties import scenario_runner_of
from tiercheck.runner.planning.doubted_queries import without_doubted_queries
from tiercheck.scenarios.corpus.files import kept_name
from tiercheck.scenarios.corpus.fitting import require_playable
from tiercheck.scenarios.corpus.shipped import shipped_in_order, shipped_names
from tiercheck.scenarios.needs import follows_kafka, for_scenarios, needs_of_scenario
from tiercheck.scenarios.played import PlayedScenario
from tiercheck.scenarios.steps import Scenario

UNPLAYABLE = (NotApplicable, NotRun, Unsupported)


@dataclass
class Replays:
    """What became of some scenarios on one target, by their names."""

    target: str
    played: dict[str, PlayedScenario] = field(default_factory=dict)
    unplayable: dict[str, str] = field(default_factory=dict)  # the reason
    loss: str = ""  # when and how the target was lost


def shipped_scenarios(seed: int, *, on_nodes: bool) -> dict[str, Scenario]:
    """By name. The properties take turns, each with its most demanding first."""

    def of_property(name: str) -> Iterator[tuple[str, Scenario]]:
        for scenario in shipped_in_order(name, Random(f"{seed}:{name}")):
            if on_nodes or scenario.nodes == 1:
                yield kept_name(name, scenario), scenario

    return dict(filter(None, chain(*zip_longest(*map(of_property, shipped_names())))))


def replay(
    scenario: Scenario, run: RunHandle, coordinator: ControlEndpoint, *, only_if_fit: bool = False
) -> PlayedScenario:
    """Raises one of `UNPLAYABLE`. With `only_if_fit` also where a property would not draw it."""
    kind = ClusterKind.THREE_NODES if scenario.nodes > 1 else ClusterKind.ONE_NODE
    with borrowed(run, coordinator, kind) as grant:
        cluster, is_simulated = grant.handle, run.simulator is not None
        if not is_simulated:
            cluster = for_scenarios(without_doubted_queries(cluster), needs_of_scenario(scenario))
        if only_if_fit:
            is_kafkas = follows_kafka(cluster, run.design_areas)
            require_playable(scenario, cluster, is_simulated=is_simulated, follows_kafka=is_kafkas)
        with closing(Context(cluster, grant.control, Random(0), exclusive=True)) as context:
            return scenario_runner_of(run, context).try_scenario(scenario)


def replay_each(
    scenarios: Mapping[str, Scenario],
    into: Replays,
    run: RunHandle,
    coordinator: ControlEndpoint,
    *,
    only_if_fit: bool,
) -> Iterator[str]:
    """Names each scenario before it is played. It begins none after the run's duration."""
    deadline_s = time.monotonic() + run.duration_s
    for name, scenario in scenarios.items():
        if run.duration_s and into.played and time.monotonic() > deadline_s:
            return
        yield name
        try:
            into.played[name] = replay(scenario, run, coordinator, only_if_fit=only_if_fit)
        except UNPLAYABLE as error:
            into.unplayable[name] = str(error)
