"""Which requirement a violation counts against, and what becomes of the check that met it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tiercheck.catalogue.known_issues import match
from tiercheck.checks.first_causes import Inquiry
from tiercheck.outcomes import NotApplicable, Violation
from tiercheck.report.model import CheckResult, Verdict
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.judging.attempt import Attempt
from tiercheck.runner.planning.applicability import require_applicable


def by_requirement(
    attempt: Attempt,
    violations: Sequence[Violation],
    run: RunHandle,
    ending: BaseException | None = None,
) -> dict[str, tuple[Violation, ...]]:
    """Groups the violations, or their first causes, by the requirement that each breaks.

    One that the target does not owe would go unreported, so it stays with the check's own.
    """
    own, grouped = attempt.declared.requirement, dict[str, tuple[Violation, ...]]()
    for seen in violations:
        violation = _first_cause(attempt, seen, run, ending)
        name = violation.requirement or own
        name = name if name == own or _is_owed(name, run) else own
        grouped[name] = (*grouped.get(name, ()), violation)
    return grouped


def met_by(passed: CheckResult, requirement: str) -> CheckResult:
    """The blank result of a check under the requirement that it found broken."""
    if requirement == passed.requirement:
        return passed
    detail = f"{passed.check}, a check of {passed.requirement}, met this on its way."
    return replace(passed, requirement=requirement, seconds=0, detail=detail)


def blocked(passed: CheckResult, breaches: Sequence[CheckResult]) -> CheckResult:
    """The result of a check that breaches of other requirements kept from its end.

    Behind a known issue it is `not-run`: it has earned nothing, and no further run would help.
    """
    first = next((each for each in breaches if each.verdict is Verdict.FAIL), breaches[0])
    if first.verdict is Verdict.FAIL:
        verdict, cause = Verdict.INCONCLUSIVE, f"a breach of {first.requirement}"
    else:
        issues = ", ".join(first.known_issues)
        verdict, cause = Verdict.NOT_RUN, f"a known breach of {first.requirement} ({issues})"
    return replace(passed, verdict=verdict, summary=f"blocked by {cause}", detail=first.summary)


def disturbance(attempt: Attempt) -> str | None:
    """What the check has done, or may have done, that could keep a sound broker from answering."""
    if faults := [fault for wait in attempt.waits for fault in wait.faults]:
        return f"the check injected a fault: {faults[-1]}"
    context = attempt.lease.context
    if context is not None and (context.exclusive or context.handle.addresses):
        return "the check may disturb its cluster"
    return None


def _first_cause(
    attempt: Attempt, violation: Violation, run: RunHandle, ending: BaseException | None
) -> Violation:
    cluster, context = attempt.cluster, attempt.lease.context
    requirement = violation.requirement or attempt.declared.requirement
    if match(run.known_issues, violation, requirement) or run.simulator is not None:
        return violation
    if cluster is None or context is None or attempt.lease.loss_of_target():
        return violation
    inquiry = Inquiry(cluster, context, is_disturbed=disturbance(attempt) is not None)
    return inquiry.first_cause(violation, ending)


def _is_owed(name: str, run: RunHandle) -> bool:
    if (requirement := run.catalogue().requirements.get(name)) is None:
        return False
    if run.stage is not None and name not in (run.only or ()):
        return False  # a certificate has only its own requirements
    try:
        require_applicable(requirement, run)
    except NotApplicable:
        return False
    return True
