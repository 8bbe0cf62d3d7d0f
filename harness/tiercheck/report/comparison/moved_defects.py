"""Files an older report's results as a newer one does, so that a move does not read as a change.

A breach is moved only where the newer run shows it under its new requirement. Otherwise it stays,
and may rightly count as fixed.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tiercheck.catalogue.known_issues import match
from tiercheck.catalogue.model import KnownIssue
from tiercheck.catalogue.moves import load_moves, with_moves_followed
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.report.model import CheckResult, Report, Verdict
from tiercheck.report.verdicts import combine, worst

_BROKEN = (Verdict.FAIL, Verdict.KNOWN)
_BLOCKED = (Verdict.INCONCLUSIVE, Verdict.NOT_RUN)
_AREA_SINCE_THE_MOVES = "LOG"


def with_defects_moved(report: Report, others: Sequence[Report]) -> Report:
    """The report as it is, unless it is from before the moves and another of its product is not.

    That another product breaks a promise in a like way says nothing of this one's defect.
    """
    newer = [e for e in others if _has_moved(e) and e.target.name == report.target.name]
    if _has_moved(report) or not report.areas or not newer:
        return report
    shown_now = [check for result in newer[-1].results for check in result.checks]
    refiled: dict[str, list[CheckResult]] = {result.requirement: [] for result in report.results}
    for check in (_renamed(check) for result in report.results for check in result.checks):
        for each in _refiled(check, shown_now):
            if each not in (checks := refiled.setdefault(each.requirement, [])):
                checks.append(each)
    issues = tuple(map(with_moves_followed, report.known_issues))
    return _with_checks(replace(report, known_issues=issues), refiled)


def _has_moved(report: Report) -> bool:
    return any(area.id == _AREA_SINCE_THE_MOVES for area in report.areas)


def _renamed(check: CheckResult) -> CheckResult:
    moves = load_moves()
    if (renamed := moves.renamed.get(check.check)) is None:
        return check
    is_its_own = renamed.requirement in moves.without_tiering.get(check.requirement, ())
    requirement = renamed.requirement if is_its_own else check.requirement
    return replace(check, check=renamed.check, requirement=requirement)


def _refiled(old: CheckResult, shown_now: Sequence[CheckResult]) -> Iterator[CheckResult]:
    """The check's result, and one for each check that now shows its breach elsewhere."""
    if old.verdict not in _BROKEN:
        yield old
        return
    entries = [
        with_moves_followed(
            KnownIssue(str(place), old.requirement, old.check, each.kind, each.fields, "", "", "")
        )
        for place, each in enumerate(old.violations)
    ]
    moved_to: dict[str, str] = {}
    now_at_home = None
    for new in shown_now:
        if new.requirement == old.requirement:
            now_at_home = new if new.check == old.check else now_at_home
            continue
        alike = [
            (v, e) for v in new.violations if (e := match(entries, v, new.requirement, new.check))
        ]
        if alike:
            moved_to |= {entry.id: new.requirement for _, entry in alike}
            violations = tuple(violation for violation, _ in alike)
            yield replace(old, check=new.check, requirement=new.requirement, violations=violations)
    left = tuple(each for place, each in enumerate(old.violations) if str(place) not in moved_to)
    verdict_now = now_at_home.verdict if now_at_home else None
    if not moved_to or verdict_now in _BROKEN:
        yield old
    elif left:
        yield replace(old, violations=left)
    else:
        verdict = verdict_now if verdict_now in _BLOCKED else Verdict.NOT_APPLICABLE
        summary = f"its breach now counts against {min(moved_to.values())}"
        yield replace(old, verdict=verdict, summary=summary, violations=(), known_issues=())


def _with_checks(report: Report, checks_of: dict[str, list[CheckResult]]) -> Report:
    stored = {result.requirement: result for result in report.results}
    homes = {issue.id: issue.requirement for issue in report.known_issues}
    results = []
    for name, checks in checks_of.items():
        if (result := stored.get(name)) is None:
            if requirement := load_catalogue().requirements.get(name):
                results.append(combine(requirement, checks, ""))
            continue
        unchecked = tuple(e for e in result.not_checked_again if homes.get(e, name) == name)
        if (tuple(checks), unchecked) != (result.checks, result.not_checked_again):
            verdicts = [check.verdict for check in checks] or [Verdict.NOT_APPLICABLE]
            verdict = worst([*verdicts, *[Verdict.KNOWN] * bool(unchecked)])
            summary = next((c.summary for c in checks if c.verdict is verdict), result.summary)
            result = replace(result, verdict=verdict, summary=summary)
        results.append(replace(result, checks=tuple(checks), not_checked_again=unchecked))
    return replace(report, results=tuple(results))
