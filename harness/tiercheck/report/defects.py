"""The distinct defects that a run found, each with what it does to users.

A finding counts once, however many checks and requirements it breaks. What no entry describes
counts once for each requirement. A report that was stored without impacts takes today's.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from msgspec import structs

from tiercheck.catalogue.impacts import impact_of
from tiercheck.catalogue.known_issues import known_issues_of, match, targets_with_known_issues
from tiercheck.catalogue.model import Impact, KnownIssue
from tiercheck.report.coverage import cause_of
from tiercheck.report.model import CheckResult, Report, RequirementResult, Verdict

_BROKEN = (Verdict.FAIL, Verdict.KNOWN)


@dataclass(frozen=True)
class Defect:
    """One thing that is wrong with the target."""

    name: str  # a finding's, or the requirement's ID if no entry describes it
    impact: Impact
    summary: str
    checks: tuple[tuple[str, str], ...]  # each requirement and check that shows it
    title: str = ""  # the requirement's, if no entry describes it
    ticket: str | None = None
    is_excused: bool = True  # known issues cover all of it
    was_shown: bool = True  # otherwise it is listed, and was not checked again

    @property
    def requirements(self) -> tuple[str, ...]:
        """Those that it breaks."""
        return tuple(dict.fromkeys(requirement for requirement, _ in self.checks))


def defects_of(report: Report) -> list[Defect]:
    """The worst first, and within one impact the new before the known."""
    signs: dict[str, list[Defect]] = {}
    entries = {issue.id: issue for issue in report.known_issues}
    describing = (*report.known_issues, *shipped_issues(report.target.name))
    for result in report.results:
        for sign in _signs_in(result, entries, describing):
            signs.setdefault(sign.name, []).append(sign)
    defects = map(_joined, signs.values())
    return sorted(defects, key=lambda defect: (defect.impact.rank, defect.is_excused))


def impact_counts(impacts: Iterable[Impact]) -> dict[Impact, int]:
    """How often each impact occurs, worst first and with the zeros."""
    counts = Counter(impacts)
    return {impact: counts[impact] for impact in Impact}


def impact_of_issue(issue: KnownIssue) -> Impact:
    """The entry's own impact, or that of today's entry of its name, or that of its kind."""
    return _up_to_date(issue).impact or impact_of(issue.requirement, issue.kind)


def shipped_issues(target_name: str) -> tuple[KnownIssue, ...]:
    """Today's entries for a target, which may know more than a stored report does."""
    return _shipped().get(target_name, ())


@cache
def _shipped() -> dict[str, tuple[KnownIssue, ...]]:
    return {name: known_issues_of(name) for name in targets_with_known_issues()}


@cache
def _shipped_by_id() -> dict[str, KnownIssue]:
    return {issue.id: issue for issues in _shipped().values() for issue in issues}


def _up_to_date(issue: KnownIssue) -> KnownIssue:
    """An entry that was stored without an impact takes today's, and joins today's finding."""
    today = _shipped_by_id().get(issue.id)
    if issue.impact or today is None or issue.requirement not in today.requirements:
        return issue
    return structs.replace(issue, impact=today.impact, variant_of=today.variant_of)


def _signs_in(
    result: RequirementResult, entries: dict[str, KnownIssue], describing: Iterable[KnownIssue]
) -> Iterator[Defect]:
    broken = [check for check in result.checks if check.verdict in _BROKEN]
    for check in broken:
        yield from _signs_in_check(result, check, entries, describing)
    for name in result.not_checked_again:
        yield replace(_of_entry_named(name, entries, result, ""), was_shown=False)
    if result.verdict in _BROKEN and not broken and not result.not_checked_again:
        # A report need not list its checks.
        yield _unexplained(result, "", "", cause_of(result), result.verdict)


def _signs_in_check(
    result: RequirementResult,
    check: CheckResult,
    entries: dict[str, KnownIssue],
    describing: Iterable[KnownIssue],
) -> Iterator[Defect]:
    for name in check.known_issues:
        yield _of_entry_named(name, entries, result, check.check)
    if check.verdict is Verdict.KNOWN and check.known_issues:
        return
    excusing = [entries[name] for name in check.known_issues if name in entries]
    for violation in check.violations:
        if match(excusing, violation, result.requirement, check.check):
            continue
        if issue := match(describing, violation, result.requirement, check.check):
            yield replace(_of_entry(issue, result.requirement), is_excused=False)
        else:
            summary = f"Expected {violation.expected}, observed {violation.observed}"
            yield _unexplained(result, check.check, violation.kind, summary, check.verdict)
    if not check.violations:
        yield _unexplained(result, check.check, "", check.summary, check.verdict)


def _of_entry_named(
    name: str, entries: dict[str, KnownIssue], result: RequirementResult, check: str
) -> Defect:
    if name in entries:
        return _of_entry(entries[name], result.requirement)
    return replace(_unexplained(result, check, "", cause_of(result), Verdict.KNOWN), name=name)


def _of_entry(issue: KnownIssue, requirement: str) -> Defect:
    taken_over = (form.check for form in issue.also if form.requirement == requirement)
    check = next(filter(None, taken_over), None)
    checks = ((requirement, check) if check else (issue.requirement, issue.check),)
    issue = _up_to_date(issue)
    return Defect(issue.finding, impact_of_issue(issue), issue.symptom, checks, ticket=issue.ticket)


def _unexplained(
    result: RequirementResult, check: str, kind: str, summary: str, verdict: Verdict
) -> Defect:
    name = result.requirement
    return Defect(
        name,
        impact_of(name, kind),
        summary,
        ((name, check),),
        title=result.title,
        is_excused=verdict is Verdict.KNOWN,
    )


def _joined(signs: list[Defect]) -> Defect:
    """The defect's worst form speaks for it."""
    signs = sorted(signs, key=lambda sign: (sign.impact.rank, not sign.was_shown))
    return replace(
        signs[0],
        checks=tuple(dict.fromkeys(check for sign in signs for check in sign.checks)),
        ticket=next((sign.ticket for sign in signs if sign.ticket), None),
        is_excused=all(sign.is_excused for sign in signs),
        was_shown=any(sign.was_shown for sign in signs),
    )
