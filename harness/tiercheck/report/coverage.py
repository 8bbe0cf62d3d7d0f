"""How much of a requirement a run checked.

A `pass` says that the checks which ran have passed. This module adds what they leave open: the
checks that did not run, and the known issues that those checks would have shown.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from tiercheck.catalogue.model import KnownIssue
from tiercheck.report.model import CheckResult, LeftOutCheck, RequirementResult, Verdict
from tiercheck.report.text import counted, listed

_COULD_NOT_RUN = {Verdict.NOT_RUN, Verdict.UNSUPPORTED}
_DID_NOT_FINISH = {Verdict.ERROR, Verdict.INCONCLUSIVE}
_TALLY = re.compile(r"\A\d+ of \d+ checks? \w+; ")


def with_coverage(
    result: RequirementResult,
    left_out: Sequence[LeftOutCheck] = (),
    not_checked_again: Sequence[str] = (),
) -> RequirementResult:
    """Completes a result whose verdict and summary come from its checks alone."""
    if result.verdict is Verdict.NOT_APPLICABLE:
        return result
    result = replace(result, left_out=tuple(left_out), not_checked_again=tuple(not_checked_again))
    if not_checked_again and result.verdict is Verdict.PASS:
        summary = f"known to be broken, and not checked again: {listed(not_checked_again)}"
        result = replace(result, verdict=Verdict.KNOWN, summary=summary)
    if not _has_gap(result):
        return result
    return replace(result, summary=f"{check_tally(result)}; {result.summary}", is_partial=True)


def check_tally(result: RequirementResult) -> str:
    """Such as "3 of 4 checks ran". It is empty if every check ran to a verdict on the target."""
    if not _has_gap(result):
        # A report need not name the checks that were left out.
        return "only some checks ran" if result.is_partial else ""
    verdicts = [c.verdict for c in result.checks if c.verdict is not Verdict.NOT_APPLICABLE]
    in_all = counted(len(verdicts) + len(result.left_out), "check")
    judged = sum(verdict not in _COULD_NOT_RUN | _DID_NOT_FINISH for verdict in verdicts)
    return f"{judged} of {in_all} {'finished' if _DID_NOT_FINISH & set(verdicts) else 'ran'}"


def cause_of(result: RequirementResult) -> str:
    """The summary without its tally, which is the same for all that one cause has stopped."""
    return _TALLY.sub("", result.summary)


def issue_ids_in(result: RequirementResult) -> set[str]:
    """The known issues that its checks showed, and those that were not checked again."""
    return {name for c in result.checks for name in c.known_issues}.union(result.not_checked_again)


def issues_not_checked_again(
    own: Sequence[KnownIssue], inherited: Sequence[KnownIssue], checks: Sequence[CheckResult]
) -> list[KnownIssue]:
    """The known issues that these checks have neither shown nor disproved.

    One pass does not disprove a race. It is enough for an inherited entry, which was never seen on
    this target.
    """
    shown = {issue_id for check in checks for issue_id in check.known_issues}
    passed = {c.check for c in checks if c.verdict is Verdict.PASS}
    irrelevant = {c.check for c in checks if c.verdict is Verdict.NOT_APPLICABLE}
    standing = [issue for issue in own if issue.racy or issue.check not in passed]
    standing += [issue for issue in inherited if issue.check not in passed]
    # A check that shows another form of the same defect has checked it again.
    findings = {issue.id: issue.finding for issue in (*own, *inherited)}
    met = {(c.check, findings.get(name)) for c in checks for name in c.known_issues}
    return [
        issue
        for issue in standing
        if issue.id not in shown
        and issue.check not in irrelevant
        and (issue.check, issue.finding) not in met
    ]


def _has_gap(result: RequirementResult) -> bool:
    verdicts = {check.verdict for check in result.checks}
    finished_in_part = Verdict.PASS in verdicts and verdicts & _DID_NOT_FINISH
    return bool(result.left_out or verdicts & _COULD_NOT_RUN or finished_in_part)
