"""Names the finding that a failure matches, when its entry does not apply to the target.

The verdict stays `fail`: the defect has come back, or is older than anybody knew.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tiercheck.catalogue.known_issues import match
from tiercheck.catalogue.model import KnownIssue
from tiercheck.report.model import CheckResult, RequirementResult, Verdict


def with_findings_named(
    results: Iterable[RequirementResult], elsewhere: Sequence[KnownIssue]
) -> tuple[tuple[RequirementResult, ...], tuple[KnownIssue, ...]]:
    """The results with a note in each check that matches an entry, and the entries so named."""
    named: dict[str, KnownIssue] = {}
    told = []
    for result in results:
        checks, summary = [], result.summary
        for check in result.checks:
            matched = _matched(check, elsewhere)
            named |= matched
            checks.append(_noted(check, list(matched.values())))
            if summary.endswith(check.summary):
                summary = summary.removesuffix(check.summary) + checks[-1].summary
        told.append(replace(result, checks=tuple(checks), summary=summary))
    return tuple(told), tuple(named.values())


def _matched(check: CheckResult, issues: Sequence[KnownIssue]) -> dict[str, KnownIssue]:
    if check.verdict is not Verdict.FAIL:
        return {}
    matches = (match(issues, each, check.requirement, check.check) for each in check.violations)
    return {issue.id: issue for issue in matches if issue}


def _noted(check: CheckResult, issues: Sequence[KnownIssue]) -> CheckResult:
    if not issues:
        return check
    summary = f"{check.summary} (as in the finding {issues[0].finding})"
    return replace(check, summary=summary, notes=(*check.notes, *map(_note, issues)))


def _note(issue: KnownIssue) -> str:
    ticket = f" ({issue.ticket})" if issue.ticket else ""
    plugins = f" with {' or '.join(issue.plugins)}" if issue.plugins else ""
    return (
        f"This matches the finding {issue.finding}{ticket}, which is expected only in versions "
        f"{issue.versions}{plugins}, and so excuses nothing here."
    )
