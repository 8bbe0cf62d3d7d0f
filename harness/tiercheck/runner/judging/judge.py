"""The one place that gives a check its verdict.

A check passes only if nothing ended it and it has earned the pass. Otherwise the way in which it
ended decides, unless the target was lost or starved: then it has broken no promise. A
violation of another requirement is reported under that one, and blocks the check that met it.
"""

import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from confluent_kafka import KafkaException
from msgspec.structs import replace

from tiercheck import outcomes
from tiercheck.catalogue.known_issues import match
from tiercheck.catalogue.model import KnownIssue
from tiercheck.errors import HarnessError, TiercheckError
from tiercheck.kafka.permissions import refusal_in
from tiercheck.report.model import CheckResult, Verdict
from tiercheck.report.verdicts import worst
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.judging.attempt import Attempt
from tiercheck.runner.judging.attribution import blocked, by_requirement, disturbance, met_by
from tiercheck.runner.judging.overload import overload
from tiercheck.runner.judging.slow_timers import outlasted_its_premise

_VERDICTS = {
    outcomes.Inconclusive: Verdict.INCONCLUSIVE,
    outcomes.Unsupported: Verdict.UNSUPPORTED,
    outcomes.NotRun: Verdict.NOT_RUN,
    outcomes.NotApplicable: Verdict.NOT_APPLICABLE,
    TiercheckError: Verdict.ERROR,
}
_NEEDS_A_LIVE_TARGET = (Verdict.FAIL, Verdict.KNOWN, Verdict.INCONCLUSIVE, Verdict.ERROR)
_BREACHES = (Verdict.FAIL, Verdict.KNOWN)
_IDLE_FAULT_HINT = "Call its wait_until_hit(), or may_stay_idle() if it is only a guard."


def judge(
    attempt: Attempt, ending: BaseException | None, run: RunHandle, *, is_teardown: bool
) -> list[CheckResult]:
    """Updates `attempt.result`. Gives what the check found about other requirements."""
    so_far, passed = attempt.result, _as_a_pass(attempt, run)
    if is_teardown and not isinstance(ending, AssertionError):
        if so_far is None or so_far.verdict is Verdict.FAIL:
            return []
        # The check has earned its verdict, whatever the broker does with the clean-up's requests.
        suspected = _suspected(attempt, ending, run)
        if (unanswered := _of_breaches(attempt, passed, suspected, run)) and all(
            each.verdict in _BREACHES for each in unanswered
        ):
            return unanswered
        until_then = f"Until then: {so_far.summary}\n{so_far.detail}".rstrip()
        ending = HarnessError(f"cleaning up after the check failed: {ending}\n{until_then}")
    ending = ending or _why_unearned(attempt)
    on_the_way = [violation for wait in attempt.waits for violation in wait.breaches]
    result, finds = _of_check(attempt, passed, ending, run)
    if attempt.plugin and ending and result.verdict in (Verdict.FAIL, Verdict.INCONCLUSIVE):
        result = replace(
            result, detail=f"{result.detail}\n{attempt.plugin.failure_story()}".strip()
        )
    finds += [e for e in _of_breaches(attempt, passed, on_the_way, run) if _counts(e, passed)]
    finds += [*_of_finds(attempt, passed, run), *_of_stress(attempt, passed, run)]
    for wait in attempt.waits:  # each is judged once, and those of an inquiry are not the check's
        wait.breaches.clear()
    own = [each for each in finds if each.requirement == passed.requirement]
    # Each subtest is judged too, and a later pass must not undo its failure.
    results = [*filter(None, [so_far]), result, *own]
    verdict = worst(each.verdict for each in results)
    attempt.result = next(each for each in reversed(results) if each.verdict is verdict)
    return [each for each in finds if each not in own]


def ending_of(attempt: Attempt, raised: BaseException | None) -> BaseException | None:
    """What the check or one of its threads raised. A violation goes before what came of it."""
    lost = attempt.threads.take_lost()
    is_cause = isinstance(lost, AssertionError) and not isinstance(raised, AssertionError)
    return lost if raised is None or is_cause else raised


def in_error(check: str, requirement: str, cause: str, *, stage: str = "") -> CheckResult:
    """For a check that could not be judged, since it never ran or never reported."""
    summary, _, detail = cause.partition("\n")
    return CheckResult(check, requirement, Verdict.ERROR, summary, 0, detail=detail, stage=stage)


def excused_by_loss(result: CheckResult, cause: str) -> CheckResult:
    """For a check that is found, after it was judged, to have lost its store or its broker."""
    if result.verdict is not Verdict.FAIL:
        return result
    summary = cause.partition("\n")[0]
    return replace(result, verdict=Verdict.ERROR, summary=summary, detail=result.summary)


def _as_a_pass(attempt: Attempt, run: RunHandle) -> CheckResult:
    logs = [jvm.log.name for jvm in attempt.plugin.jvms_used] if attempt.plugin else []
    if Path(run.evidence_folder, log := f"{attempt.lease.cluster_name}.log").exists():
        logs.append(log)
    return CheckResult(
        check=attempt.check,
        requirement=attempt.declared.requirement,
        verdict=Verdict.PASS,
        summary=attempt.check.removeprefix("test_").replace("_", " "),
        seconds=round(time.monotonic() - attempt.started_s, 2),
        witnesses=tuple(fact for wait in attempt.waits for fact in wait.witnesses),
        evidence=tuple(map(run.evidence_path, logs)),
        notes=tuple(attempt.plugin.notes) if attempt.plugin else (),
        stage=run.stage or "",
    )


def _why_unearned(attempt: Attempt) -> Exception | None:
    """Why a check that raised nothing does not pass."""
    waits = attempt.waits
    if doubts := [doubt for wait in waits for doubt in wait.doubts]:
        return outcomes.Inconclusive(f"the check held, but on its way {doubts[0]}")
    if idle := [fault for wait in waits for fault in wait.faults if fault.is_owed()]:
        return outcomes.Inconclusive(f"a fault never fired: {idle[0]}\n{_IDLE_FAULT_HINT}")
    if not any(wait.witnesses for wait in waits):
        return HarnessError("the check recorded no witness that its path ran")
    return None


def _of_check(
    attempt: Attempt, passed: CheckResult, ending: BaseException | None, run: RunHandle
) -> tuple[CheckResult, list[CheckResult]]:
    """The check's own result, and those of the other requirements that its ending shows broken."""
    violations = _violations(ending, attempt.folder) or _suspected(attempt, ending, run)
    known = run.catalogue().requirements if violations else {}
    if unknown := [v.requirement for v in violations if v.requirement not in (None, *known)]:
        violations, ending = (), HarnessError(f"a violation names no requirement: {unknown[0]!r}")
    if not violations:
        return _unless_excused(_of_ending(passed, _explained(attempt, ending)), attempt, run), []
    results = _of_breaches(attempt, passed, violations, run, ending)
    others = [e for e in results if e.requirement != passed.requirement and e.verdict in _BREACHES]
    # What was excused counts against no other requirement, but it has still ended this check.
    rest = [replace(e, requirement=passed.requirement) for e in results if e not in others]
    verdict = worst(each.verdict for each in rest)
    own = next((replace(e, seconds=passed.seconds) for e in rest if e.verdict is verdict), None)
    return own or blocked(passed, others), others


def _of_breaches(
    attempt: Attempt,
    passed: CheckResult,
    violations: Sequence[outcomes.Violation],
    run: RunHandle,
    ending: BaseException | None = None,
) -> list[CheckResult]:
    """One result for each requirement that the violations break."""
    return [
        _unless_excused(_of_violations(met_by(passed, name), own, run.known_issues), attempt, run)
        for name, own in by_requirement(attempt, violations, run, ending).items()
    ]


def _counts(result: CheckResult, passed: CheckResult) -> bool:
    return result.verdict in _BREACHES or result.requirement == passed.requirement


def _suspected(
    attempt: Attempt, ending: BaseException | None, run: RunHandle
) -> tuple[outcomes.Violation, ...]:
    """The violation that an unanswered request stands for, unless the check may have caused it."""
    if not isinstance(ending, outcomes.PossibleBreach) or (violation := ending.violation) is None:
        return ()
    is_known = violation.requirement and match(run.known_issues, violation, violation.requirement)
    is_certain = violation.kind == "malformed-reply" or is_known
    return (violation,) if is_certain or not disturbance(attempt) else ()


def _explained(attempt: Attempt, ending: BaseException | None) -> BaseException | None:
    """A request that was unanswered during a disturbance is neither our error nor a breach."""
    is_unanswered = isinstance(ending, outcomes.PossibleBreach) and ending.violation
    if is_unanswered and (cause := disturbance(attempt)):
        return outcomes.Inconclusive(f"{ending}, perhaps because {cause}")
    return ending


def _of_finds(attempt: Attempt, passed: CheckResult, run: RunHandle) -> Iterator[CheckResult]:
    """Every checker judges every history, so a property may find another requirement broken."""
    while attempt.explorer and attempt.explorer.finds:
        find = attempt.explorer.finds.pop(0)
        files = (find.scenario_file, find.history_file)
        shown = replace(
            passed,
            requirement=find.requirement,
            seconds=passed.seconds if find.requirement == passed.requirement else 0,
            detail=find.story,
            evidence=(*(run.evidence_path(file.name) for file in files), *passed.evidence),
        )
        found = _of_violations(shown, find.violations, run.known_issues)
        yield _unless_excused(found, attempt, run) if found.verdict is Verdict.FAIL else found


def _of_stress(attempt: Attempt, passed: CheckResult, run: RunHandle) -> Iterator[CheckResult]:
    """Its faults silence the broker on purpose, and its waits go on while anything moves."""
    for find in attempt.stress.take_finds() if attempt.stress else ():
        name = find.violation.requirement or passed.requirement
        evidence = (*map(run.evidence_path, find.files), *passed.evidence)
        shown = replace(met_by(passed, name), detail=find.story, evidence=evidence)
        yield _of_violations(shown, (find.violation,), run.known_issues)


def _unless_excused(result: CheckResult, attempt: Attempt, run: RunHandle) -> CheckResult:
    """A target that was lost, silent, starved or checked too slowly has broken no promise."""
    if result.verdict not in _NEEDS_A_LIVE_TARGET or run.simulator is not None:
        return result
    lease, blank = attempt.lease, replace(result, violations=(), known_issues=())
    if loss := (attempt.plugin and attempt.plugin.loss_of_store()) or lease.loss_of_target():
        return _of_ending(blank, loss)
    if result.verdict is not Verdict.FAIL or run.cluster is None:
        return result
    lapse = "the broker stopped answering for a while" if lease.saw_lapse() else None
    if excuse := lapse or overload() or outlasted_its_premise(result, lease.context):
        lines = [excuse, *map(_summary_of, result.violations), result.detail]
        return _of_ending(blank, outcomes.Inconclusive("\n".join(lines).rstrip()))
    return result


def _of_ending(passed: CheckResult, ending: BaseException | None) -> CheckResult:
    """For an ending that is no violation."""
    if ending is None:
        return passed
    if isinstance(ending, KafkaException):
        ending = refusal_in(ending) or ending
    for kind, verdict in _VERDICTS.items():
        if isinstance(ending, kind):
            summary, _, detail = str(ending).partition("\n")
            ended = replace(passed, verdict=verdict, summary=summary, detail=detail)
            return replace(ended, is_declared_lack=isinstance(ending, outcomes.DeclaredLack))
    return replace(
        passed,
        verdict=Verdict.ERROR,
        summary=f"{type(ending).__name__}: {ending}".partition("\n")[0],
        detail="".join(traceback.format_exception(ending, limit=-6)),
    )


def _violations(ending: BaseException | None, check_folder: Path) -> tuple[outcomes.Violation, ...]:
    if isinstance(ending, outcomes.PromiseBroken):
        return ending.violations
    if isinstance(ending, AssertionError):
        # A check's own `assert` judges the target. One in the harness or a library does not.
        frames = traceback.extract_tb(ending.__traceback__)
        check = next((frame for frame in frames if frame.name.startswith("test_")), None)
        # The stack of a check's thread does not hold the check.
        folder = Path(check.filename).parent if check else check_folder
        if frames and folder == Path(frames[-1].filename).parent:
            return (outcomes.Violation("assertion", frames[-1].line or "it to hold", str(ending)),)
    return ()


def _of_violations(
    passed: CheckResult,
    violations: tuple[outcomes.Violation, ...],
    known_issues: Sequence[KnownIssue],
) -> CheckResult:
    matches = [match(known_issues, each, passed.requirement, passed.check) for each in violations]
    unmatched = [
        violation for violation, issue in zip(violations, matches, strict=True) if not issue
    ]
    return replace(
        passed,
        verdict=Verdict.FAIL if unmatched else Verdict.KNOWN,
        summary=_summary_of((unmatched or violations)[0]),
        violations=violations,
        known_issues=tuple(dict.fromkeys(issue.id for issue in matches if issue)),
    )


def _summary_of(violation: outcomes.Violation) -> str:
    return f"{violation.kind}: expected {violation.expected}, observed {violation.observed}"
