"""The one place that decides whether a check runs, and if not, why.

`why_left_out` is about the run's plan, and gives no verdict. `require_runnable` and
`cluster_as_seen_by` are about the target, and raise the outcome that becomes the verdict.
"""

from collections.abc import Collection
from dataclasses import replace

from packaging.version import Version

from tiercheck.catalogue.model import Requirement, Scope
from tiercheck.checks.context import lack_of
from tiercheck.errors import HarnessError
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, ColdReadProof, Control
from tiercheck.outcomes import NotApplicable, NotRun
from tiercheck.plugin.subject import Stage
from tiercheck.report.model import STRESS
from tiercheck.runner.handle import (
    NEEDS_FULL_PROFILE,
    NEEDS_OLDER_RELEASE,
    NEEDS_STRESS_PROFILE,
    RunHandle,
)
from tiercheck.runner.planning.doubted_queries import without_doubted_queries
from tiercheck.runner.planning.marks import Declaration
from tiercheck.scenarios.needs import for_scenarios, needs_of_playing

Needs = Collection[Capability | Control]

_OF_EVERY_CLUSTER = (Control.METRICS, Control.LOG_FOLDERS)  # if the first lacks one, all do


def why_left_out(run: RunHandle, declared: Declaration) -> str:
    """Why the check is no part of this run, or nothing if it is."""
    if declared.stage is not None and declared.stage is not run.stage:
        return f"it is checked by the {declared.stage} stage"
    if declared.begins_on_older and not run.upgrades:
        return NEEDS_OLDER_RELEASE
    if (declared.is_stress and not declared.begins_on_older) or run.profile == STRESS:
        return _why_no_part_of_stress(run, declared)
    if declared.stage is None and run.stage is not None:
        return _why_of_no_use_to_a_plugin(run, declared)
    if run.simulator is not None and not declared.is_property:
        return "fixed checks do not run on a simulated target"
    if run.simulator is not None and declared.has_three_nodes:
        has_nodes = Control.NODES in run.simulator.cluster.controls
        return "" if has_nodes else "this simulated target has only one node"
    return NEEDS_FULL_PROFILE if declared.is_full_only and run.profile != "full" else ""


def as_needed_in(run: RunHandle, declared: Declaration) -> Declaration:
    """The declaration, with the privacy that this run and this target make the check need."""
    if declared.is_stress or (declared.is_property and run.duration_s):
        return replace(declared, exclusive=True)  # they take turns, so that their shares add up
    if run.cluster is None or run.simulator is not None:
        return declared
    if declared.is_property and run.is_long:  # a long search restarts the broker
        is_cheap = run.cluster.dialect.starts_cheaply and run.cluster.offers(Control.OWN_CLUSTER)
        if is_cheap and not declared.has_three_nodes:
            return replace(declared, own_settings=declared.own_settings or {})
        return replace(declared, is_disruptive=True)
    return (
        replace(declared, is_disruptive=True) if must_be_alone(run.cluster, declared) else declared
    )


def require_applicable(requirement: Requirement, run: RunHandle) -> None:
    """Raises `NotApplicable` unless the target owes this requirement."""
    if run.kafka_release and Version(run.kafka_release) < Version(requirement.since):
        raise NotApplicable(f"it applies from Kafka {requirement.since} on")
    claimed = run.design_areas is None or requirement.area in run.design_areas
    if requirement.scope is Scope.KAFKA_DESIGN and not claimed:
        raise NotApplicable("it belongs to Kafka's design, which the target does not claim")


def require_runnable(run: RunHandle, declared: Declaration) -> None:
    """Raises what keeps the check from running, as far as that shows before it has a cluster."""
    require_applicable(run.catalogue().requirements[declared.requirement], run)
    if run.cluster is None:
        raise NotRun("this stage has no broker")
    if declared.own_settings is not None:
        if declared.has_three_nodes and not declared.begins_on_older:
            raise HarnessError("a check cannot have both @three_nodes and @own_cluster")
        controls: list[Capability | Control] = (
            [Control.BROKER_SETTINGS] if declared.own_settings else []
        )
        controls += [need for need in declared.needs if need in _OF_EVERY_CLUSTER]
        if lack := lack_of(run.cluster, [Control.OWN_CLUSTER, *controls]):
            raise lack
    elif not declared.has_three_nodes:
        cluster_as_seen_by(run, declared, run.cluster)


def cluster_as_seen_by(
    run: RunHandle, declared: Declaration, handle: ClusterHandle
) -> ClusterHandle:
    """The handle that the check works with. Raises what the cluster lacks for it."""
    needs, handle = list(declared.needs), without_doubted_queries(handle, declared)
    # What a broker owes and cannot show is `not-run`, and must not pass for another design.
    if any(need in handle.withheld for need in needs) and (lack := lack_of(handle, needs)):
        raise lack
    if declared.plays_scenarios and run.simulator is None:
        handle = for_scenarios(handle, needs)
        needs += needs_of_playing(needs)
    if lack := lack_of(handle, needs):
        raise lack
    return handle


def must_be_alone(handle: ClusterHandle, declared: Declaration) -> bool:
    """Whether another check would disturb this one's proofs on such a cluster, or fake them."""
    if handle.dialect.wipes and Capability.TIERING in declared.needs:
        return True
    if handle.store is None or not handle.store.is_anonymous:
        return False
    # An object whose key names no topic may hold several, and any of their readers may fetch it.
    reads_journal = handle.dialect.cold_read_proof is ColdReadProof.STORE_JOURNAL
    return Control.STORE in declared.needs or (reads_journal and _tiers(declared.needs))


def _why_no_part_of_stress(run: RunHandle, declared: Declaration) -> str:
    if run.profile != STRESS:
        return NEEDS_STRESS_PROFILE
    if not declared.is_stress:
        return "it is no check of the stress profile"
    if run.simulator is not None and lack_of(run.simulator.cluster, declared.needs):
        return "a simulated target has nothing to measure it by"
    return ""


def _why_of_no_use_to_a_plugin(run: RunHandle, declared: Declaration) -> str:
    """Of a broker's check. A random scenario might blame the vendor for a new Kafka bug."""
    if run.stage is not Stage.BROKER or run.cluster is None:
        return f"it is checked by the {Stage.BROKER} stage"
    if Capability.TIERING not in declared.needs or declared.own_store or declared.plays_scenarios:
        return "it is no fixed check of tiering"
    offered = run.cluster.controls
    if lacking := [n for n in declared.needs if isinstance(n, Control) and n not in offered]:
        return f"it needs {lacking[0]}, in a layout that tiercheck can read"
    return NEEDS_FULL_PROFILE if declared.is_full_only else ""


def _tiers(needs: Needs) -> bool:
    return Capability.TIERING in needs or Capability.TIERED_COMPACTION in needs
