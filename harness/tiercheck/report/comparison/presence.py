"""Whether each run has each defect that any of the runs found.

Not to have found a defect clears a run of it only if the run looked for it.
"""

from collections.abc import Sequence
from functools import cached_property

from tiercheck.catalogue.impacts import worst_impact
from tiercheck.catalogue.known_issues import applicable, is_right_on
from tiercheck.catalogue.model import KnownIssue
from tiercheck.report.comparison.model import DefectCell, DefectRow, Presence
from tiercheck.report.defects import defects_of, impact_of_issue, shipped_issues
from tiercheck.report.model import Report, RequirementResult, Verdict
from tiercheck.report.verdicts import worst

JUDGED = frozenset({Verdict.PASS, Verdict.KNOWN, Verdict.FAIL})
NOT_OFFERED = frozenset({Verdict.UNSUPPORTED, Verdict.NOT_APPLICABLE})


class ComparedRun:
    """A report, indexed for the questions that a comparison asks of it."""

    def __init__(self, origin: str, report: Report) -> None:
        self.origin, self.report = origin, report
        self.defects = {defect.name: defect for defect in defects_of(report)}
        self.left_out = {entry.requirement: entry for entry in report.not_selected}
        self.results: dict[str, RequirementResult] = {}
        for result in report.results:  # of two for one requirement, the worse counts
            other = self.results.get(result.requirement, result)
            is_worst = worst((result.verdict, other.verdict)) is result.verdict
            self.results[result.requirement] = result if is_worst else other

    @cached_property
    def judged(self) -> frozenset[str]:
        """The requirements of which at least one check has held or failed."""
        return frozenset(
            name
            for name, result in self.results.items()
            if result.verdict in JUDGED or any(check.verdict in JUDGED for check in result.checks)
        )

    @cached_property
    def not_offered(self) -> frozenset[str]:
        """The requirements that are about a feature or a design that the target lacks."""
        return frozenset(name for name, r in self.results.items() if r.verdict in NOT_OFFERED)

    def cell(self, name: str, checks: Sequence[tuple[str, str]]) -> DefectCell:
        """For the defect `name`, which these requirements' checks have shown in some run."""
        if defect := self.defects.get(name):
            return DefectCell(
                Presence.SHOWN if defect.was_shown else Presence.LISTED, defect.impact
            )
        requirements = {requirement for requirement, _ in checks}
        if requirements <= self.not_offered:
            return DefectCell(Presence.NOT_OFFERED)
        if requirements.isdisjoint(self.judged):
            return DefectCell(Presence.NOT_JUDGED)

        # Today's entries may know more of this release than the run did.
        target, entries = self.report.target, self._shipped_by_finding.get(name, [])
        standing = [
            issue
            for issue in applicable(entries, version=target.version, plugin=target.plugin)
            if issue.requirement in self.judged
            and (issue.racy or self._verdict(issue.requirement, issue.check) not in JUDGED)
        ]
        if standing:
            return DefectCell(Presence.LISTED, worst_impact(map(impact_of_issue, standing)))
        verdicts = {self._verdict(*each) for each in checks if each[0] not in self.not_offered}
        is_right = any(is_right_on(issue, target.version) for issue in entries if issue.id == name)
        if verdicts <= NOT_OFFERED:  # it takes a feature that the rest of the requirement does not
            return DefectCell(Presence.NOT_OFFERED)
        if is_right or verdicts - NOT_OFFERED == {Verdict.PASS}:
            return DefectCell(Presence.ABSENT)
        is_hidden = not verdicts.isdisjoint({Verdict.FAIL, Verdict.KNOWN})
        return DefectCell(Presence.HIDDEN if is_hidden else Presence.NOT_JUDGED)

    def _verdict(self, requirement: str, check: str) -> Verdict | None:
        result = self.results.get(requirement)
        if result and not (result.checks and check):  # a report need not list its checks
            return None if result.is_partial else result.verdict
        # A check is listed under another requirement than its own only when it breaks that one.
        verdicts = self._check_verdicts.get(check, {})
        if requirement in verdicts or not verdicts:
            return verdicts.get(requirement)
        found = set(verdicts.values())
        has_held = result is not None and result.verdict is Verdict.PASS and bool(found & JUDGED)
        return Verdict.PASS if has_held or Verdict.PASS in found else worst(found)

    @cached_property
    def _check_verdicts(self) -> dict[str, dict[str, Verdict]]:
        found: dict[str, dict[str, Verdict]] = {}
        for name, result in self.results.items():
            for check in result.checks:
                verdicts = found.setdefault(check.check, {})
                verdicts[name] = worst((check.verdict, verdicts.get(name, check.verdict)))
        return found

    @cached_property
    def _shipped_by_finding(self) -> dict[str, list[KnownIssue]]:
        found: dict[str, list[KnownIssue]] = {}
        for issue in shipped_issues(self.report.target.name):
            found.setdefault(issue.finding, []).append(issue)
        return found


def defect_rows(runs: Sequence[ComparedRun]) -> tuple[DefectRow, ...]:
    """A row for each defect that any run has, worst first."""
    names = dict.fromkeys(name for run in reversed(runs) for name in run.defects)
    return tuple(sorted((_row(name, runs) for name in names), key=lambda row: row.impact.rank))


def _row(name: str, runs: Sequence[ComparedRun]) -> DefectRow:
    found = [run.defects[name] for run in reversed(runs) if name in run.defects]
    checks = list(dict.fromkeys(check for defect in found for check in defect.checks))
    leading = min(found, key=lambda defect: defect.impact.rank)
    return DefectRow(
        name=name,
        impact=leading.impact,
        title=leading.title,
        summary=leading.summary,
        ticket=leading.ticket,
        requirements=tuple(dict.fromkeys(requirement for requirement, _ in checks)),
        cells=tuple(run.cell(name, checks) for run in runs),
    )
