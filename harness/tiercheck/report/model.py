"""`report.json`. Every view is rendered from this."""

from datetime import datetime
from enum import StrEnum

import msgspec

from tiercheck.catalogue.model import Area, KnownIssue, Level
from tiercheck.outcomes import Violation

FORMAT = 1
MAX_SHARDS = 256
STRESS = "stress"  # the profile
ON_ANOTHER_SHARD = "it is checked by another shard"
DESELECTED = "left out by the selection"


class Verdict(StrEnum):
    """From worst to best."""

    FAIL = "fail"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"
    KNOWN = "known"
    NOT_RUN = "not-run"
    UNSUPPORTED = "unsupported"
    PASS = "pass"
    NOT_APPLICABLE = "not-applicable"


class CheckResult(msgspec.Struct, frozen=True):
    check: str  # the function's name, with its parameters in brackets if it has any
    requirement: str
    verdict: Verdict
    summary: str
    seconds: float
    violations: tuple[Violation, ...] = ()
    known_issues: tuple[str, ...] = ()  # IDs of the entries that the violations matched
    witnesses: tuple[str, ...] = ()  # what the check proved on its way, in order
    detail: str = ""  # several lines: a traceback, or the end of a broker's log
    evidence: tuple[str, ...] = ()  # files, relative to the run's folder
    notes: tuple[str, ...] = ()  # warnings, which change no verdict
    stage: str = ""  # of a certification
    is_declared_lack: bool = False  # it is unsupported, as the user has said that it would be


class LeftOutCheck(msgspec.Struct, frozen=True):
    """A check of a selected requirement that the run did not take."""

    check: str
    reason: str


class RequirementResult(msgspec.Struct, frozen=True):
    requirement: str
    level: Level
    verdict: Verdict
    summary: str
    seconds: float
    title: str = ""
    text: str = ""
    repeat: str = ""  # a shell command that runs this requirement again
    checks: tuple[CheckResult, ...] = ()
    is_partial: bool = False  # some of its checks were left out or could not run
    source: str = ""  # where the promise is made
    left_out: tuple[LeftOutCheck, ...] = ()
    not_checked_again: tuple[str, ...] = ()  # IDs of known issues that no check showed or disproved


class NotSelected(msgspec.Struct, frozen=True):
    requirement: str
    level: Level
    reason: str
    title: str = ""


class MutantInfo(msgspec.Struct, frozen=True):
    """A deliberate fault in the target, and the requirements that it breaks."""

    name: str
    description: str
    breaks: tuple[str, ...]
    patch_ran: bool = False


class QuirkInfo(msgspec.Struct, frozen=True):
    """A workaround that the checks used on this target, and why."""

    name: str
    reason: str


class NotFound(msgspec.Struct, frozen=True):
    """A feature that the survey looked for in vain."""

    name: str
    reason: str
    is_owed: bool = False  # it is declared, claimed or implied, so its checks ran all the same


class TargetInfo(msgspec.Struct, frozen=True):
    name: str
    version: str
    store: str = ""
    plugin: str = ""
    capabilities: tuple[str, ...] = ()
    mutant: MutantInfo | None = None
    quirks: tuple[QuirkInfo, ...] = ()
    not_found: tuple[NotFound, ...] = ()
    upgraded_from: str = ""  # as `--upgrade-from` names it

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip() or "the target"


class Shard(msgspec.Struct, frozen=True):
    index: int  # from 1 to `count`
    count: int

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count <= MAX_SHARDS:
            raise ValueError(f"there is no shard {self}")

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class DealtCheck(msgspec.Struct, frozen=True):
    check: str
    shard: int  # which decides it; a property also runs on the others, with other scenarios


class DealtRequirement(msgspec.Struct, frozen=True):
    requirement: str
    checks: tuple[DealtCheck, ...]
    deselected: int = 0  # further checks of it that the profile has


class Share(msgspec.Struct, frozen=True):
    """Makes a report one part of a run, and says what all the parts must add up to."""

    shard: Shard
    plan: tuple[DealtRequirement, ...]  # of the whole run; empty if it ended before it had one
    catalogue: tuple[str, ...] = ()  # every requirement's ID, in order
    known_issues: tuple[str, ...] = ()  # the IDs of the entries in force
    duration_s: float = 0
    rate_cap_per_s: int | None = None  # as `--rate` gave it


class MomentKind(StrEnum):
    WRITE = "write"
    TRANSACTIONAL_WRITE = "transactional-write"
    FILLER = "filler"  # a write that only seals a segment
    MARKER = "marker"  # a commit or an abort
    READ = "read"
    OFFSETS = "offsets"
    FAULT = "fault"  # of the store; it lasts until the next HEAL
    HEAL = "heal"
    NODE_LEFT = "node-left"
    NODE_RETURNED = "node-returned"
    RESTART = "restart"
    NEW_LOG = "new-log"
    OTHER = "other"


class Moment(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: MomentKind
    text: str
    offsets: tuple[int, int] | None = None  # the first and last that were written or read
    # What the broker said at this moment, if it was asked.
    log_start: int | None = None
    local_start: int | None = None
    last_tiered: int | None = None
    last_stable: int | None = None


class TimelineStep(msgspec.Struct, frozen=True):
    number: int  # as in a violation: from 1, and 0 for what closes every scenario
    name: str
    moments: tuple[Moment, ...]


class Timeline(msgspec.Struct, frozen=True):
    """What a picture needs of one history."""

    steps: tuple[TimelineStep, ...]


class LoadSample(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a stress round measured since its previous sample."""

    at_s: float  # since its load began
    written_per_s: int
    read_per_s: int
    lag_records: int
    median_latency_ms: int | None = None  # None if no write ended meanwhile
    worst_latency_ms: int | None = None
    resident_mib: int | None = None  # of all the broker's processes, if they can be measured
    open_files: int | None = None


class FaultSpan(msgspec.Struct, frozen=True):
    """One fault of a stress round, from its injection until it was healed."""

    what: str
    start_s: float
    end_s: float


class LoggedError(msgspec.Struct, frozen=True):
    """A line of the broker's log, and how many differ from it only in names and numbers."""

    line: str
    first_at_s: float
    count: int


class LoadReport(msgspec.Struct, frozen=True, kw_only=True):
    """One round of the stress profile."""

    title: str
    seed: str
    seconds: float  # of load
    topics: int
    partitions: int
    clients: int
    acknowledged: int  # records
    read: int
    rate_cap_per_s: int = 0  # the records that the producers were allowed
    samples: tuple[LoadSample, ...] = ()
    faults: tuple[FaultSpan, ...] = ()
    unexplained_errors: tuple[LoggedError, ...] = ()


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    target: TargetInfo
    seed: int
    results: tuple[RequirementResult, ...]  # one per selected requirement
    not_selected: tuple[NotSelected, ...] = ()
    areas: tuple[Area, ...] = ()
    known_issues: tuple[KnownIssue, ...] = ()  # those that matched, are stale or were not checked
    stale_known_issues: tuple[str, ...] = ()  # IDs of entries whose check passed
    profile: str = "quick"
    allow_not_run: bool = False
    interrupted: bool = False
    is_certification: bool = False  # then only a MUST's failure changes the exit code
    harness_version: str = ""
    harness_commit: str = ""  # set in the reports that the project publishes
    catalogue_digest: str = ""
    started_at: datetime | None = None
    seconds: float = 0.0
    evidence: tuple[str, ...] = ()  # files of the whole run, relative to its folder
    timelines: dict[str, Timeline] = {}  # by the path of the history in the evidence
    loads: tuple[LoadReport, ...] = ()  # of the stress profile
    share: Share | None = None  # set in the report of one shard
    merged_shards: int = 0  # how many shards this report was joined from
