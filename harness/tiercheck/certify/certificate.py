"""`certificate.json`, and the rule that decides what it says."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum

import msgspec

from tiercheck.catalogue.model import KnownIssue, Level
from tiercheck.certify.measures.model import Measures
from tiercheck.report.model import NotSelected, RequirementResult, Verdict
from tiercheck.report.text import counted

FORMAT = 1
DISCLAIMER = (
    "Self-assessed: whoever ran tiercheck made this certificate."
    " The Apache Software Foundation has not reviewed or endorsed it."
)
_PLUGIN_AREAS = ("RSM-", "RLMM-")
_BROKEN_CHECK = (Verdict.ERROR, Verdict.INCONCLUSIVE)


class Status(StrEnum):
    CERTIFIED = "certified"
    REFUSED = "refused"
    INCOMPLETE = "incomplete"


class StageStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    NOT_RUN = "not run"


class Jar(msgspec.Struct, frozen=True):
    name: str
    sha256: str


class PluginFacts(msgspec.Struct, frozen=True):
    interface: str
    class_name: str
    origin: str  # the name of the jar that holds the class
    settings: dict[str, str]  # redacted


class SubjectFacts(msgspec.Struct, frozen=True):
    plugins: tuple[PluginFacts, ...]
    jars: tuple[Jar, ...]
    kafka_version: str
    java_version: str
    store: str


class Method(msgspec.Struct, frozen=True):
    harness_version: str
    contract_digest: str
    seed: int
    profile: str
    only: str | None
    limits: dict[str, int | float]
    started_at: datetime
    seconds: float
    operator: str
    command: str
    # Each with the requirement that refuses it. tiercheck's own tests show that, not this run.
    broken_variants: dict[str, str]


class StageResult(msgspec.Struct, frozen=True):
    stage: str
    status: StageStatus
    seconds: float = 0
    verdicts: dict[str, Verdict] = {}  # by requirement
    checks: tuple[str, ...] = ()


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    algorithm: str
    public_key: str  # Base64, as is the value
    value: str


class CertificateSeal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    sha256: str  # of everything but the seal
    signature: Signature | None = None


class Certificate(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    status: Status
    reasons: tuple[str, ...]  # why it is not certified
    disclaimer: str
    subject: SubjectFacts
    method: Method
    stages: tuple[StageResult, ...]
    results: tuple[RequirementResult, ...]
    not_selected: tuple[NotSelected, ...]
    javadoc_only: tuple[str, ...]  # the MUSTs on which no released broker relies
    known_issues: tuple[KnownIssue, ...]  # Kafka's own, which the broker stage met
    notices: tuple[str, ...]
    evidence: dict[str, str]  # the SHA-256 of each file, relative to the certificate
    measures: Measures | None = None
    # The key that the page names, or "". Sealed, so that the signature cannot be dropped unseen.
    signer: str | None = None
    seal: CertificateSeal | None = None


def failed(results: Iterable[RequirementResult], *, musts: bool) -> list[str]:
    failures = (result for result in results if result.verdict is Verdict.FAIL)
    return [result.requirement for result in failures if (result.level is Level.MUST) == musts]


def undecided(results: Iterable[RequirementResult]) -> dict[Verdict, list[str]]:
    """What keeps a run from being complete. Kafka's known bugs are not the plugin's."""
    found: dict[Verdict, list[str]] = {}
    for result in results:
        settled = [Verdict.PASS, Verdict.FAIL, Verdict.NOT_APPLICABLE]
        if not result.requirement.startswith(_PLUGIN_AREAS):
            settled.append(Verdict.KNOWN)
        is_owed = result.level is Level.MUST or result.verdict in _BROKEN_CHECK
        if is_owed and result.verdict not in settled:
            found.setdefault(result.verdict, []).append(result.requirement)
    return found


def stage_status(results: Sequence[RequirementResult], *, is_whole: bool) -> StageStatus:
    if failed(results, musts=True):
        return StageStatus.FAILED
    if not results:
        return StageStatus.NOT_RUN
    return StageStatus.PASSED if is_whole and not undecided(results) else StageStatus.INCOMPLETE


def decide(
    results: Sequence[RequirementResult],
    not_selected: Sequence[NotSelected],
    stages: Sequence[StageResult],
    only: str | None,
) -> tuple[Status, tuple[str, ...]]:
    gaps = [f"{verdict}: {', '.join(ids)}" for verdict, ids in undecided(results).items()]
    if only is not None:
        gaps.append(f"incomplete, as the run was limited to {only}")
    elif skipped := [stage.stage for stage in stages if stage.status is StageStatus.NOT_RUN]:
        gaps.append(f"incomplete without {counted(len(skipped), 'stage')}: {', '.join(skipped)}")
    elif left_out := [entry.requirement for entry in not_selected if entry.level is Level.MUST]:
        gaps.append(f"incomplete without {', '.join(left_out)}")
    elif not gaps:
        unfinished = (stage for stage in stages if stage.status is StageStatus.INCOMPLETE)
        gaps += [f"the {stage.stage} stage did not finish" for stage in unfinished]
    if broken := failed(results, musts=True):
        return Status.REFUSED, (
            f"{counted(len(broken), 'MUST')} failed: {', '.join(broken)}",
            *gaps,
        )
    return (Status.INCOMPLETE if gaps else Status.CERTIFIED), tuple(gaps)


def summary(certificate: Certificate) -> list[str]:
    """The verdict in sentences, the same in every view."""
    names = " and ".join(plugin.class_name for plugin in certificate.subject.plugins)
    kafka = f"Kafka {certificate.subject.kafka_version}"
    lines = [
        {
            Status.CERTIFIED: f"Certified: {names} keeps every MUST, with {kafka}.",
            Status.REFUSED: f"Refused: {names} breaks the contract of {kafka}.",
            Status.INCOMPLETE: f"Not certified: the run on {names} is incomplete.",
        }[certificate.status],
        *(f"{reason[:1].upper()}{reason[1:]}." for reason in certificate.reasons),
    ]
    broken = failed(certificate.results, musts=True)
    if harmless := [each for each in broken if each in certificate.javadoc_only]:
        lines.append(f"Of those that failed, no released broker relies on {', '.join(harmless)}.")
    if advised := failed(certificate.results, musts=False):
        lines.append(f"Failed, but not required: {', '.join(advised)}.")
    return lines
