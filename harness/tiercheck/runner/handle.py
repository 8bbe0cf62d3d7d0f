"""What the coordinating process tells the processes that run checks, and what they tell it."""

from typing import Protocol

import msgspec

from tiercheck.catalogue.model import KnownIssue, Requirement
from tiercheck.catalogue.requirements import Catalogue, catalogue_of, load_whole_catalogue
from tiercheck.config.secret import Secret
from tiercheck.kafka.cluster_handle import ClusterHandle, Control, Simulator
from tiercheck.plugin.subject import Stage, Subject
from tiercheck.report.model import CheckResult, LoadReport, Shard, Timeline
from tiercheck.runner.cluster_requests import Work

NEEDS_FULL_PROFILE = "it is checked only by the full profile"
NEEDS_OLDER_RELEASE = "it is checked only with --upgrade-from"
NEEDS_STRESS_PROFILE = "it is checked only by the stress profile"


class RunHandle(msgspec.Struct, frozen=True):
    """All that a worker knows about the run."""

    cluster: ClusterHandle | None  # None while a plugin is called directly
    seed: int
    only: tuple[str, ...] | None
    kafka_release: str | None
    design_areas: frozenset[str] | None
    known_issues: tuple[KnownIssue, ...]
    work_folder: str
    evidence_folder: str = ""
    profile: str = "quick"
    duration_s: float = 0
    simulator: Simulator | None = None
    stage: Stage | None = None  # of a certification
    subject: Subject | None = None
    shard: Shard | None = None
    own_requirements: tuple[Requirement, ...] = ()  # a team's
    secrets: tuple[Secret, ...] = ()
    has_nodes: bool = False  # the target can start three
    records_per_s: int | None = None  # caps the load of stress
    uses_shipped_corpus: bool = True
    corpus_folder: str | None = None  # the user's
    kept_corpus_folder: str | None = None
    upgrades: bool = False  # it has `--upgrade-from`
    older_known_issues: tuple[KnownIssue, ...] = ()  # of that release

    def catalogue(self) -> Catalogue:
        return load_whole_catalogue().extended(catalogue_of((), self.own_requirements))

    def evidence_path(self, file_name: str) -> str:
        """Relative to the run's folder."""
        return "/".join(filter(None, ("evidence", self.stage, file_name)))

    @property
    def has_pool(self) -> bool:
        """Whether the target can run several clusters side by side."""
        return self.cluster is not None and self.cluster.offers(Control.OWN_CLUSTER)

    @property
    def is_long(self) -> bool:
        """Whether each property gets a cluster to itself, and more scenarios."""
        return self.profile == "full" or self.duration_s > 0


class PlannedCheck(msgspec.Struct, frozen=True):
    """A check that was collected, and whether the run takes it."""

    node_id: str
    check: str
    requirement: str
    selected: bool
    work: Work
    left_out_because: str = ""  # it is no part of this profile, or cannot run on this target
    shard: int = 0  # the one that decides it, if the run has shards and selects the check


class SkippedFile(msgspec.Struct, frozen=True):
    """A file of checks that pytest could not import, or that skipped itself."""

    path: str
    reason: str
    requirements: tuple[str, ...]  # as far as its source shows them


class CollectedChecks(msgspec.Struct, frozen=True):
    """What a worker has collected."""

    checks: list[PlannedCheck]
    skipped_files: list[SkippedFile]
    mistakes: list[str]  # in the marks of checks
    workers: int


class RunCalls(Protocol):
    """The run, as a worker sees it."""

    def handle(self) -> RunHandle:
        """What the worker needs to know."""

    def plan(self, collected: CollectedChecks) -> bool:
        """Takes what the worker has collected, and says whether the checks may run."""

    def record(self, node_id: str | None, result: CheckResult) -> None:
        """Takes a check's result, or without an ID what it found about another requirement."""

    def show_progress(self, text: str) -> None:
        """Tells the user how far a long check has come."""

    def record_loads(self, loads: list[LoadReport], timelines: dict[str, Timeline]) -> None:
        """Takes the rounds of stress on one cluster, and the timelines of what they found."""
