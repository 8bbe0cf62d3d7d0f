"""What a check declares about itself."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pytest

from tiercheck.errors import unknown_name
from tiercheck.kafka.admin import Settings, setting_text
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.plugin.subject import Stage
from tiercheck.runner.cluster_requests import ClusterKind, ClusterRequest, Sharing
from tiercheck.targets.base import STORES

Check = TypeVar("Check", bound=Callable[..., None])

_CASE = type(pytest.param())

MARKERS = {
    "tiercheck_requirement": "the requirement that a check judges",
    "tiercheck_needs": "capabilities and controls without which a check cannot run",
    "tiercheck_only_with": "capabilities without which the check's case does not arise",
    "tiercheck_only_if_owed": "a further requirement that the target must be held to",
    "tiercheck_exclusive": "no other check runs beside this one",
    "tiercheck_disruptive": "the check needs its cluster to itself",
    "tiercheck_full_profile": "the check is left out of the quick profile",
    "tiercheck_own_cluster": "the check gets a cluster of its own, with these broker settings",
    "tiercheck_fixed_scenario": "the check plays a scenario from a file, and draws none",
    "tiercheck_from_older_release": "the check gets a cluster on the release of --upgrade-from",
    "tiercheck_three_nodes": "the check runs on the run's cluster of three nodes",
}


def requirement(requirement_id: str) -> pytest.MarkDecorator:
    """Names the one requirement that the check judges."""
    return pytest.mark.tiercheck_requirement(requirement_id)


def needs(*features: Capability | Control) -> pytest.MarkDecorator:
    """Declares the capabilities and controls without which the check cannot run."""
    return pytest.mark.tiercheck_needs(*features)


def only_with(*features: Capability) -> pytest.MarkDecorator:
    """Like `needs`, for one case of a requirement that other checks judge too.

    On a broker without the feature the check is `not-applicable`, so those others decide.
    """
    return pytest.mark.tiercheck_only_with(*features)


def only_if_owed(requirement_id: str) -> pytest.MarkDecorator:
    """Makes the check `not-applicable` on a target that is not held to that other requirement.

    It is for a check of a portable requirement that rests on a part of Kafka's design.
    """
    return pytest.mark.tiercheck_only_if_owed(requirement_id)


def exclusive(check: Check) -> Check:
    """For a check that measures time. No other runs beside it, and it may disrupt its cluster."""
    pytest.mark.tiercheck_exclusive(check)
    return check


def disruptive(check: Check) -> Check:
    """For a check that restarts or reconfigures a broker, takes a node away or holds a delete.

    It has its cluster to itself, while other checks go on on other clusters.
    """
    pytest.mark.tiercheck_disruptive(check)
    return check


def full_profile(check: Check) -> Check:
    """For a check that needs a further server or a quota, or that takes long."""
    pytest.mark.tiercheck_full_profile(check)
    return check


def three_nodes(check: Check) -> Check:
    """Only the full profile starts them. To take a node away, a check must be `@disruptive`."""
    pytest.mark.tiercheck_three_nodes(check)
    return full_profile(check)


def from_older_release(check: Check) -> Check:
    """Gives the check a cluster of its own that begins on the release of `--upgrade-from`.

    A run without that flag leaves the check out.
    """
    pytest.mark.tiercheck_from_older_release(check)
    return check


def fixed_scenario(check: Check) -> Check:
    """For a check that calls `explorer.play`. It runs as a fixed check does, not as a property."""
    pytest.mark.tiercheck_fixed_scenario(check)
    return check


def own_cluster(settings: Settings, *, store: str | None = None) -> pytest.MarkDecorator:
    """Gives the check a cluster with these broker settings. Other checks go on beside it.

    `store` replaces the run's, if the target has it. The cluster gets a Toxiproxy if the check
    needs `Control.CLIENT_LINK` or `Control.STORE_LINK`.
    """
    if store is not None and store not in STORES:
        raise unknown_name("store", store, STORES)
    as_text = {key: setting_text(value) for key, value in settings.items() if value is not None}
    return pytest.mark.tiercheck_own_cluster(as_text, store)


@dataclass(frozen=True)
class Declaration:
    requirement: str
    needs: tuple[Capability | Control, ...]
    exclusive: bool
    own_settings: Mapping[str, str] | None
    is_full_only: bool = False
    is_property: bool = False
    own_store: str | None = None
    stage: Stage | None = None  # of a check that only `tiercheck certify` runs
    has_three_nodes: bool = False
    plays_scenarios: bool = False  # drawn or fixed
    further_requirements: tuple[str, ...] = ()  # from further marks, which is a mistake
    is_disruptive: bool = False
    case_needs: Collection[str] = ()  # those of `needs` that come from `only_with`
    rests_on: Collection[str] = ()  # the requirements that `only_if_owed` names
    is_stress: bool = False
    wants_links: bool = False  # on a cluster of its own, whether or not it needs them
    begins_on_older: bool = False

    @property
    def runs_on_every_shard(self) -> bool:
        """Whether it draws what it does, so that each shard can draw something else."""
        return self.is_property or (self.is_stress and not self.begins_on_older)

    def cluster_request(self) -> ClusterRequest:
        """What the check asks of the pool."""
        is_own = self.own_settings is not None
        sharing = Sharing.CLUSTER_TO_ITSELF if is_own or self.is_disruptive else Sharing.SHARED
        kind = ClusterKind.THREE_NODES if self.has_three_nodes else ClusterKind.ONE_NODE
        needs_links = not {Control.CLIENT_LINK, Control.STORE_LINK}.isdisjoint(self.needs)
        return ClusterRequest(
            ClusterKind.OWN if is_own else kind,
            Sharing.HOST_TO_ITSELF if self.exclusive else sharing,
            dict(self.own_settings or {}),
            self.own_store,
            is_own and (self.wants_links or needs_links),
            is_own and Control.METRICS in self.needs,
            self.begins_on_older,
            3 if is_own and self.has_three_nodes else 1,
            2 if is_own and Control.LOG_FOLDERS in self.needs else 1,
        )

    def mistake(self, known_ids: Collection[str]) -> str:
        """What is wrong with the check's marks, as words to follow its name."""
        if self.further_requirements:
            named = " and ".join(sorted((self.requirement, *self.further_requirements)))
            return f"names {named}, but a verdict is for one requirement; give each its own check"
        if self.requirement not in known_ids:
            problem = unknown_name("requirement", self.requirement, known_ids)
            return f"names an {problem}. A team's own come with --catalogue"
        return ""


def is_check(collected: object, collector: pytest.Collector) -> bool:
    """Whether a function or class that pytest is about to collect names a requirement."""
    if not (inspect.isfunction(collected) or inspect.isclass(collected)):
        return False
    own = getattr(collected, "pytestmark", [])
    marks = [*(own if isinstance(own, list) else [own]), *collector.iter_markers()]
    # Each case of a parametrized check may name its own.
    lists = (mark.args[1] for mark in marks if mark.name == "parametrize" and len(mark.args) > 1)
    cases = [case for each in lists if isinstance(each, list | tuple) for case in each]
    marks += [mark for case in cases if isinstance(case, _CASE) for mark in case.marks]
    return any(mark.name == "tiercheck_requirement" for mark in marks)


def declaration_of(item: pytest.Item) -> Declaration | None:
    """None for a test that names no requirement."""
    marks = item.iter_markers("tiercheck_requirement")
    if not (named := list(dict.fromkeys(name for mark in marks for name in mark.args))):
        return None
    own = list(item.iter_markers("tiercheck_own_cluster"))  # the closest comes first, and wins
    own_settings = {key: value for mark in reversed(own) for key, value in mark.args[0].items()}
    case_needs = _arguments(item, "tiercheck_only_with")
    needed = (*_arguments(item, "tiercheck_needs"), *case_needs)
    fixtures = getattr(item, "fixturenames", ())
    is_fixed = item.get_closest_marker("tiercheck_fixed_scenario") is not None
    upgrades = item.get_closest_marker("tiercheck_from_older_release") is not None
    return Declaration(
        requirement=named[0],
        further_requirements=tuple(named[1:]),
        needs=needed,
        case_needs=case_needs,
        rests_on=_arguments(item, "tiercheck_only_if_owed"),
        exclusive=item.get_closest_marker("tiercheck_exclusive") is not None,
        is_disruptive=item.get_closest_marker("tiercheck_disruptive") is not None,
        own_settings=own_settings if own or upgrades else None,
        begins_on_older=upgrades,
        own_store=next((mark.args[1] for mark in own if mark.args[1]), None),
        is_full_only=item.get_closest_marker("tiercheck_full_profile") is not None,
        is_property="explorer" in fixtures and not is_fixed,
        plays_scenarios="explorer" in fixtures,
        is_stress="stress" in fixtures,
        has_three_nodes=item.get_closest_marker("tiercheck_three_nodes") is not None,
        stage=_stage(named[0], needed, fixtures),
    )


def _arguments(item: pytest.Item, mark_name: str) -> tuple[Any, ...]:
    return tuple(argument for mark in item.iter_markers(mark_name) for argument in mark.args)


def _stage(
    requirement_id: str, needed: Collection[Capability | Control], fixtures: Collection[str]
) -> Stage | None:
    if requirement_id.startswith("RLMM-"):
        return Stage.METADATA
    if not requirement_id.startswith("RSM-"):
        return None
    if "plugin" not in fixtures:
        return Stage.BROKER
    is_disturbed = Control.S3_FAULTS in needed or Control.STORE_LINK in needed
    return Stage.FAULTS if is_disturbed else Stage.DIRECT
