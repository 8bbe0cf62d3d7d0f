"""What a broker implements to become a target, and how targets are found."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from tiercheck.catalogue.known_issues import applicable, known_issues_of
from tiercheck.catalogue.model import KnownIssue
from tiercheck.checks.context import Context
from tiercheck.config.secret import Secret
from tiercheck.errors import UsageError, unknown_name
from tiercheck.faults.nodes import NodeControl
from tiercheck.infra.provision.cache import Progress
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Simulator
from tiercheck.report.model import MutantInfo
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.stores.kinds import BACKENDS, DEFAULT_STORE
from tiercheck.targets.readiness import prove_ready

ENTRY_POINT_GROUP = "tiercheck.targets"
STORES = tuple(BACKENDS)


@dataclass(frozen=True)
class TargetOptions:
    """What the user chose on the command line."""

    version: str | None = None
    store: str = "dir"
    mutant: str | None = None


@dataclass(frozen=True)
class Site:
    """Where and how one cluster is to run."""

    name: str
    work_folder: Path  # removed after the run
    log_folder: Path  # kept as evidence; see `note_output`
    gate: ControlEndpoint
    settings: Mapping[str, str] = field(default_factory=dict)  # Kafka's names; they win
    store: str = DEFAULT_STORE  # the kind, whose backend is provisioned
    toxiproxy: Path | None = None  # the program, if the cluster is to have its links
    nodes: int = 1  # more only for `Target.replicated_cluster`
    has_metrics: bool = False  # a check may read them, so they are worth their cost
    log_folders: int = 1  # within the data folder, if there are several
    begins_on_older: bool = False  # on the release of `Target.upgrade_from`

    @property
    def node_ids(self) -> range:
        """The IDs of its nodes, which count from 1."""
        return range(1, self.nodes + 1)


class Supervised(Protocol):
    """What every cluster that the harness starts has."""

    handle: ClusterHandle

    def start(self) -> None:
        """Returns once it answers Metadata. Raises `TargetUnavailable`."""

    def stop(self) -> None:
        """Ends its processes for good."""

    def failure(self) -> str | None:
        """If it has died: one line that says so, then the last lines of its log."""

    def log_tail(self) -> str:
        """Returns the last lines of its log."""


class ManagedCluster(Supervised, Protocol):
    """A cluster that the harness started. `stop` may come from any thread at any time."""

    def restart(self, *, kill: bool) -> None:
        """Needed only with `Control.RESTART`. If its dialect wipes, it also takes `wipe=True`."""

    def pause(self) -> None:
        """Needed only with `Control.PAUSE`, as is `resume`."""

    def resume(self) -> None:
        """Ends `pause`."""


class ReplicatedCluster(Supervised, Protocol):
    """Nodes 1 to `Site.nodes` on one store, and a controller that outlives each of them.

    Its handle lists every node in `addresses`, and has a `Control` for each part of `nodes` that
    works. `start` waits for every node, and `stop` may come from any thread at any time, also
    while a node is paused. A node that was stopped or killed on request has not died.
    `log_tail` is about the first node.
    """

    @property
    def nodes(self) -> NodeControl:
        """What takes single nodes away and brings them back."""


class Target(ABC):
    """Its constructor only checks the options, so that a mistake costs no download."""

    name: str
    stores: tuple[str, ...] = ("dir",)
    version: str
    plugin: str
    # The Kafka release whose requirements it is held to. None: all of them.
    kafka_release: str | None = None
    # The areas whose `kafka-design` requirements it claims. None: all of them.
    design_areas: frozenset[str] | None = None
    secrets: Sequence[Secret] = ()  # kept out of the report, should the broker repeat one
    # The broker settings of every cluster of the stress profile.
    settings_under_stress: Mapping[str, str] = MappingProxyType({})

    def __init__(self, options: TargetOptions) -> None:
        self.options = options
        if options.store not in STORES:
            raise unknown_name("store", options.store, STORES)
        if options.store not in self.stores:
            raise UsageError(
                f"the target {self.name} cannot use the store {options.store}; "
                f"it takes only {', '.join(self.stores)}"
            )
        if options.mutant is not None and options.mutant not in (mutants := self.mutants()):
            if not mutants:
                raise UsageError(f"the target {self.name} has no mutants")
            raise unknown_name("mutant", options.mutant, mutants)

    @classmethod
    def mutants(cls) -> Mapping[str, MutantInfo]:
        """Returns the faulty variants that `--mutant` may choose, by name."""
        return {}

    @classmethod
    def variants(cls) -> Mapping[str, str]:
        """Returns the legal variants that `--target NAME:VARIANT` may choose, with their traits."""
        return {}

    def known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns the breaches that are known of this version and plugin."""
        return applicable(known_issues_of(self.name), version=self.version, plugin=self.plugin)

    def listed_issues(self) -> tuple[KnownIssue, ...]:
        """Returns every entry that could describe a violation here, whatever its versions."""
        return known_issues_of(self.name)

    def inherited_issues(self) -> tuple[KnownIssue, ...]:
        """Another broker's. They excuse as its own do, but to be free of one is no fault."""
        return ()

    def get_to_know(self, context: Context) -> ClusterHandle:
        """Proves that a started cluster works, and fills in its handle's capabilities."""
        return prove_ready(context)

    def claimed_areas(self, capabilities: frozenset[Capability]) -> frozenset[str] | None:
        """Returns the areas whose `kafka-design` requirements it owes, or None for all."""
        return self.design_areas

    def upgrade_from(self, older: str) -> None:
        """Takes the value of `--upgrade-from`, before `prepare`. Raises `UsageError`.

        A site with `begins_on_older` must then get a `ProcessCluster` on which
        `begin_on_older_release` has been called.
        """
        raise UsageError(f"--upgrade-from: the target {self.name} cannot be upgraded")

    def older_known_issues(self) -> tuple[KnownIssue, ...]:
        """Returns the breaches that are known of the release that it is upgraded from."""
        return ()

    def mutant_info(self) -> MutantInfo | None:
        """The chosen mutant, and whether its patch has run so far."""
        return None

    def simulator(self, work_folder: Path) -> Simulator | None:
        """For a target that plays scenarios in virtual time, and runs no fixed check."""
        return None

    @abstractmethod
    def prepare(self, progress: Progress) -> None:
        """Downloads and builds whatever `cluster` needs."""

    def prepare_store(self, store: str, progress: Progress) -> None:  # noqa: B027
        """Called before each cluster, since a check may ask for another store than the run's."""

    def prepare_metrics(self, progress: Progress) -> None:  # noqa: B027
        """Called before each cluster whose site has `has_metrics`, for what only that needs."""

    @abstractmethod
    def cluster(self, site: Site) -> ManagedCluster:
        """A new cluster, not yet started."""

    def prepare_nodes(self, progress: Progress) -> None:  # noqa: B027
        """Called before `replicated_cluster`, for what only that needs."""

    @property
    def has_nodes(self) -> bool:
        """Whether `replicated_cluster` gives a cluster."""
        return type(self).replicated_cluster is not Target.replicated_cluster

    def replicated_cluster(self, site: Site) -> ReplicatedCluster | None:
        """A new cluster of `site.nodes` nodes, not yet started. None if the target has only one."""
        return None


def target_names() -> set[str]:
    """Returns the names of the installed targets, without importing any."""
    return entry_points(group=ENTRY_POINT_GROUP).names


def target_classes() -> dict[str, type[Target]]:
    """Imports every installed target, and returns their classes by name."""
    return {entry.name: entry.load() for entry in entry_points(group=ENTRY_POINT_GROUP)}


def find_target(spec: str, *, store: str = "dir", mutant: str | None = None) -> Target:
    """`spec` is NAME or NAME:VERSION."""
    name, colon, version = (part.strip() for part in spec.partition(":"))
    entries = entry_points(group=ENTRY_POINT_GROUP)
    if name.lower() not in entries.names:
        raise unknown_name("target", name, entries.names)
    target_class: type[Target] = entries[name.lower()].load()
    return target_class(TargetOptions(version if colon else None, store, mutant))
