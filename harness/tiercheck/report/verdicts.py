"""The judgement: from checks to requirements, and from requirements to the run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum

from tiercheck.catalogue.model import KnownIssue, Level, Requirement
from tiercheck.report.model import CheckResult, Report, RequirementResult, Verdict
from tiercheck.report.text import counted, listed

_WORST_FIRST = tuple(Verdict)


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2  # also a target that cannot start; there is no report
    INCOMPLETE = 3


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Having no verdict at all is an error, so that silence never passes."""
    return min(verdicts, key=_WORST_FIRST.index, default=Verdict.ERROR)


def combine(
    requirement: Requirement, checks: Sequence[CheckResult], repeat: str
) -> RequirementResult:
    verdict = worst(check.verdict for check in checks)
    summaries = (check.summary for check in checks if check.verdict == verdict)
    return RequirementResult(
        requirement=requirement.id,
        level=requirement.level,
        verdict=verdict,
        summary=next(summaries, "no check left a result"),
        seconds=round(sum((check.seconds for check in checks), 0.0), 3),
        title=requirement.title,
        text=requirement.text,
        repeat=repeat,
        checks=tuple(checks),
        source=requirement.source,
    )


def without_repeats(own: Iterable[CheckResult], found: Iterable[CheckResult]) -> list[CheckResult]:
    """What other requirements' checks `found`, less what a requirement's results already show.

    A scenario's find always stays, since its files show another way to the defect.
    """

    def symptoms(result: CheckResult) -> set[str]:
        return {f"{v.kind} {sorted(v.fields.items())}" for v in result.violations}

    shown, kept = {symptom for result in own for symptom in symptoms(result)}, []
    for result in found:
        has_scenario = any(name.endswith(".scenario.json") for name in result.evidence)
        if has_scenario or not result.violations or symptoms(result) - shown:
            kept.append(result)
            shown |= symptoms(result)
    return kept


def stale_entries(issues: Iterable[KnownIssue], checks: Iterable[CheckResult]) -> tuple[str, ...]:
    """A check may pass its own requirement, and still show the entry under another one."""
    results = list(checks)
    passed = {result.check for result in results if result.verdict == Verdict.PASS}
    moot = {r.check for r in results if r.verdict in (Verdict.UNSUPPORTED, Verdict.NOT_APPLICABLE)}

    def is_stale(issue: KnownIssue) -> bool:
        is_shown = any(
            issue.id in result.known_issues
            and (result.check == issue.check or result.requirement != issue.requirement)
            for result in results
        )
        successors = {form.check for form in issue.also if form.check}
        return issue.check in passed and successors <= passed | moot and not is_shown

    return tuple(issue.id for issue in issues if not issue.racy and is_stale(issue))


def leaves_run_incomplete(result: RequirementResult, *, allow_not_run: bool) -> bool:
    if result.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE):
        return True
    if result.level != Level.MUST:
        return False
    # A feature that has gone missing unannounced, such as tiering turned off, must be noticed.
    # That holds even if another check gives the requirement its verdict.
    lacks = [check for check in result.checks if check.verdict == Verdict.UNSUPPORTED]
    if not all(check.is_declared_lack for check in lacks):
        return True
    if result.verdict == Verdict.NOT_RUN:
        return not allow_not_run
    return result.verdict == Verdict.UNSUPPORTED and not lacks  # a report need not list its checks


def nothing_passed(report: Report) -> bool:
    """A `known` is a result too: repeating one known requirement is not an empty run.

    Nor, in a certification, is repeating one failed SHOULD. A shard may be dealt nothing that
    can pass, so of a planned run only the merged report tells.
    """
    if report.share and report.share.plan:
        return False
    decided = (Verdict.PASS, Verdict.KNOWN, *([Verdict.FAIL] if report.is_certification else []))
    return not any(r.verdict in decided for r in report.results)


def exit_code(report: Report) -> int:
    binding = (r for r in report.results if r.level == Level.MUST or not report.is_certification)
    if report.stale_known_issues or any(r.verdict == Verdict.FAIL for r in binding):
        return Exit.FAILED.value
    if (
        report.interrupted
        or nothing_passed(report)
        or any(leaves_run_incomplete(r, allow_not_run=report.allow_not_run) for r in report.results)
    ):
        return Exit.INCOMPLETE.value
    return Exit.OK.value


def mutant_caught(report: Report) -> bool:
    mutant = report.target.mutant
    return mutant is not None and mutant.patch_ran and bool(_failed_among(report, mutant.breaks))


def conforms(report: Report) -> bool:
    verdicts = {result.verdict for result in report.results}
    return (
        report.share is None
        and exit_code(report) == Exit.OK
        and Verdict.PASS in verdicts
        and Verdict.FAIL not in verdicts
        and not _must_gaps(report)
    )


def headline(report: Report) -> str:
    """The conclusion in a few words. What is broken comes first, even if it was known."""
    code, verdicts = exit_code(report), {result.verdict for result in report.results}
    if code == Exit.FAILED:
        words = "Failed" if Verdict.FAIL in verdicts else "Known issues out of date"
    elif code == Exit.INCOMPLETE:
        words = "Incomplete"
    elif conforms(report):
        words = "Conforms"
    elif Verdict.FAIL in verdicts:
        words = f"{_known_musts(report) or 'No MUST'} broken"
        words += ", no new MUST" if _known_musts(report) else ""
    elif Verdict.KNOWN in verdicts:
        words = f"{_known_musts(report) or _known_requirements(report)} broken, none of it new"
    else:
        words = "No failure"
    return f"{words} in shard {report.share.shard}" if report.share else words


def tone(report: Report) -> str:
    """The verdict whose colour the headline takes. Only a run that conforms is green."""
    if conforms(report):
        return Verdict.PASS.value
    tones = {Exit.FAILED: Verdict.FAIL, Exit.INCOMPLETE: Verdict.INCONCLUSIVE}
    return str(tones.get(Exit(exit_code(report)), "partial"))


def conclusion(report: Report) -> str:
    """One sentence on the outcome, and a second that counts the MUSTs not shown to hold."""
    if report.share:
        outcome = _outcome(report)
        return (
            f"{outcome}. This is shard {report.share.shard}; only the merged shards give a verdict."
        )
    gaps = _must_gaps(report)
    outcome = _mutant_outcome(report) or _outcome(report)
    return f"{outcome}. Not shown to hold: {', '.join(gaps)}." if gaps else f"{outcome}."


def _outcome(report: Report) -> str:
    target = report.target.title
    counts = Counter(result.verdict for result in report.results)
    score = f"{counts[Verdict.PASS]} of {counted(len(report.results), 'requirement')} passed"
    code = exit_code(report)
    if code != Exit.OK:
        details = ", ".join([score, *_problems(report, counts)])
        if counts[Verdict.FAIL]:
            return f"{target} broke {counted(counts[Verdict.FAIL], 'requirement')}: {details}"
        if code == Exit.FAILED:
            return f"The known issues of {target} are out of date: {details}"
        return f"The run on {target} is incomplete: {details}"
    if counts[Verdict.KNOWN]:
        score += f", {counts[Verdict.KNOWN]} broke in a known way"
    musts = _known_musts(report)
    if counts[Verdict.FAIL]:
        broke = f"breaks {musts} in a known way, and no other" if musts else "broke no MUST"
        return f"{target} {broke}: {score}, {counts[Verdict.FAIL]} of a lower level failed"
    if conforms(report):
        return f"{target} conforms: {score}"
    if counts[Verdict.KNOWN]:
        names = listed(
            [result.requirement for result in _known(report, musts_only=bool(musts))], 20
        )
        broken = f"{musts or _known_requirements(report)} ({names})"
        return f"{target} breaks {broken}, and none of it is new: {score}"
    return f"{target} had no failure: {score}"


def _known(report: Report, *, musts_only: bool) -> list[RequirementResult]:
    known = (result for result in report.results if result.verdict == Verdict.KNOWN)
    return [result for result in known if result.level == Level.MUST or not musts_only]


def _known_musts(report: Report) -> str:
    count = len(_known(report, musts_only=True))
    return counted(count, "MUST") if count else ""


def _known_requirements(report: Report) -> str:
    return counted(len(_known(report, musts_only=False)), "requirement")


def _problems(report: Report, counts: Counter[Verdict]) -> list[str]:
    problems = []
    if counts[Verdict.ERROR]:
        problems.append(counted(counts[Verdict.ERROR], "error"))
    if counts[Verdict.INCONCLUSIVE]:
        problems.append(f"{counts[Verdict.INCONCLUSIVE]} inconclusive")
    if report.stale_known_issues:
        problems.append(counted(len(report.stale_known_issues), "stale known issue"))
    if report.interrupted:
        problems.append("interrupted")
    return problems


def _must_gaps(report: Report) -> list[str]:
    musts = Counter(result.verdict for result in report.results if result.level == Level.MUST)
    gaps = {
        "known to be broken": musts[Verdict.KNOWN],
        "unsupported": musts[Verdict.UNSUPPORTED],
        "not run": musts[Verdict.NOT_RUN],
        "only partly checked": sum(
            r.is_partial
            for r in report.results
            if (r.level, r.verdict) == (Level.MUST, Verdict.PASS)
        ),
        "left out": sum(entry.level == Level.MUST for entry in report.not_selected),
    }
    return [f"{counted(count, 'MUST')} {what}" for what, count in gaps.items() if count]


def _mutant_outcome(report: Report) -> str | None:
    mutant = report.target.mutant
    if mutant is None:
        return None
    if mutant_caught(report):
        failed = ", ".join(_failed_among(report, mutant.breaks))
        return f"The mutant {mutant.name} was caught: {failed} failed"
    reason = f"no fail on {', '.join(mutant.breaks)}" if mutant.patch_ran else "its patch never ran"
    incomplete = ", and the run is incomplete" if exit_code(report) == Exit.INCOMPLETE else ""
    return f"The mutant {mutant.name} was not caught: {reason}{incomplete}"


def _failed_among(report: Report, ids: Sequence[str]) -> list[str]:
    return [
        r.requirement for r in report.results if r.verdict == Verdict.FAIL and r.requirement in ids
    ]
