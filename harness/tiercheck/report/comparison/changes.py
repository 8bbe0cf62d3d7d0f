"""What makes the last run worse than the first, or better."""

from collections.abc import Iterator, Sequence

from tiercheck.catalogue.known_issues import covers
from tiercheck.catalogue.model import Level
from tiercheck.history.anomalies import current_name
from tiercheck.report.comparison.model import DefectRow
from tiercheck.report.comparison.presence import NOT_OFFERED
from tiercheck.report.coverage import issue_ids_in
from tiercheck.report.model import CheckResult, Report, RequirementResult, Verdict
from tiercheck.report.text import listed
from tiercheck.report.verdicts import worst

_BROKEN = (Verdict.FAIL, Verdict.KNOWN)
_JUDGED = (Verdict.PASS, *_BROKEN)
_MISHAPS = (Verdict.ERROR, Verdict.INCONCLUSIVE)
_MOST_CHECKS_NAMED = 3

_CheckKey = tuple[str, str]  # a certification may run one check in two stages


class Changes:
    """Judges one requirement at a time: first its verdict, and then each of its checks."""

    def __init__(self, first: Report, last: Report, fixed: Sequence[DefectRow]) -> None:
        self._is_one_product = first.target.name == last.target.name
        self._fixed = fixed if self._is_one_product else ()
        # The entries that one run lists say the same of the other's release.
        self._issues_of_both = {
            issue.id
            for issue in (*first.known_issues, *last.known_issues)
            if self._is_one_product
            and all(covers(issue.versions, each.target.version) for each in (first, last))
        }
        self._is_one_release = first.target.title == last.target.title
        self._judged_in_last = {
            check.check
            for result in last.results
            for check in result.checks
            if check.verdict in _JUDGED
        }
        # A property is listed under another requirement only in a run in which it breaks that.
        self._guests_in_first, self._guests_in_last = _guests(first), _guests(last)

    def why_worse(
        self, before: RequirementResult | None, after: RequirementResult | None
    ) -> str | None:
        """Losing sight of a check counts, or a gate could be passed by running less."""
        was = before.verdict if before else None
        now = after.verdict if after else None
        if was is Verdict.PASS and after and self._is_known_only_by_its_entries(after):
            now = Verdict.PASS
        if after and self._is_a_matter_of_features(after.verdict, after.level):
            return None
        if reason := _why_worse(was, now):
            return reason
        if before is None or after is None:
            return None
        if not before.checks:  # a report need not list them
            has_shrunk = was in _JUDGED and after.is_partial and not before.is_partial
            return "only some of its checks ran" if has_shrunk else None
        return listed(list(self._worse_checks(before, after)), _MOST_CHECKS_NAMED) or None

    def why_better(
        self, before: RequirementResult | None, after: RequirementResult | None
    ) -> str | None:
        """A pass where nothing was measured is no improvement, nor is one from checking less."""
        if before is None or after is None or self.why_worse(before, after):
            return None
        if after.verdict is not Verdict.PASS:
            fixed = [row.name for row in self._fixed if after.requirement in row.requirements]
            is_better = fixed and before.verdict in _BROKEN and after.verdict in _BROKEN
            return f"still broken, but no longer by {listed(fixed)}" if is_better else None
        if self._is_known_only_by_its_entries(before):
            return None
        if before.verdict is Verdict.UNSUPPORTED and self._is_one_product:
            return "the feature is there"
        return "not broken" if before.verdict in _BROKEN else None

    def _is_a_matter_of_features(self, now: Verdict, level: Level) -> bool:
        """Another product need not offer the same, nor a later release what is optional."""
        if not self._is_one_product:
            return now in NOT_OFFERED
        return not self._is_one_release and level is Level.MAY and now is Verdict.UNSUPPORTED

    def _is_known_only_by_its_entries(self, result: RequirementResult) -> bool:
        """Then the other run's `pass` says the same, and that run only knew less."""
        return (
            (self._is_one_release or self._issues_of_both.issuperset(result.not_checked_again))
            and result.verdict is Verdict.KNOWN
            and bool(result.not_checked_again)
            and not any(check.verdict in _BROKEN for check in result.checks)
        )

    def _worse_checks(self, before: RequirementResult, after: RequirementResult) -> Iterator[str]:
        old, new = _by_key(before), _by_key(after)
        for key, check in new.items():
            if self._is_a_matter_of_features(check.verdict, after.level):
                continue
            if reason := self._why_check_is_worse(old.get(key), check, before):
                yield f"{check.check} {reason}"
        for key, check in old.items():
            if key not in new and check.verdict in _JUDGED and not self._found_nothing(check):
                yield f"{check.check} no longer runs"
        if before.verdict in _BROKEN and not self._is_one_release:
            further = set(after.not_checked_again) - issue_ids_in(before) - self._issues_of_both
            for issue_id in sorted(further):
                yield f"{issue_id} is a further known issue"

    def _why_check_is_worse(
        self, old: CheckResult | None, new: CheckResult, before: RequirementResult
    ) -> str | None:
        was = old.verdict if old else None
        if new.verdict is Verdict.KNOWN:
            return self._why_known_check_is_worse(was, new, before)
        if new.verdict is Verdict.FAIL:
            if old is None or was is not Verdict.FAIL:
                return "now fails too"
            kinds = {current_name(v.kind) for v in new.violations}
            kinds -= {current_name(v.kind) for v in old.violations}
            return f"also fails with {min(kinds)}" if kinds and old.violations else None
        return f"is now {new.verdict}" if _why_worse(was, new.verdict) else None

    def _why_known_check_is_worse(
        self, was: Verdict | None, new: CheckResult, before: RequirementResult
    ) -> str | None:
        issues = set(new.known_issues)
        if was is Verdict.FAIL or (issues and issues <= set(before.not_checked_again)):
            return None  # the first run counted this breach already
        further = issues - issue_ids_in(before)
        if was is Verdict.KNOWN or (was is None and new.check in self._guests_in_last):
            return f"also shows {min(further)}" if further else None
        if was is Verdict.PASS or before.verdict in _JUDGED:
            return "now breaks in a known way"
        return None

    def _found_nothing(self, old: CheckResult) -> bool:
        """Whether it is a property that ran again, and this time left the requirement whole."""
        ran_again = old.check in self._judged_in_last
        return old.verdict in _BROKEN and old.check in self._guests_in_first and ran_again


def _why_worse(was: Verdict | None, now: Verdict | None) -> str | None:
    if now is Verdict.FAIL and was is not Verdict.FAIL:
        return "a new failure"
    if was is Verdict.PASS and now is Verdict.KNOWN:
        return "broken in a known way"
    if was in _JUDGED and now is Verdict.UNSUPPORTED:
        return "the feature is missing"
    if was in _JUDGED and now not in _JUDGED:
        return "no longer measured"
    if now in _MISHAPS and was not in _MISHAPS:
        return "leaves the run incomplete"
    return None


def _by_key(result: RequirementResult) -> dict[_CheckKey, CheckResult]:
    """Of two results of one check, the worse counts."""
    found: dict[_CheckKey, CheckResult] = {}
    for check in result.checks:
        other = found.setdefault((check.stage, check.check), check)
        if worst((other.verdict, check.verdict)) is not other.verdict:
            found[check.stage, check.check] = check
    return found


def _guests(report: Report) -> set[str]:
    """The checks that are listed under more than one requirement."""
    homes: dict[str, set[str]] = {}
    for result in report.results:
        for check in result.checks:
            homes.setdefault(check.check, set()).add(result.requirement)
    return {name for name, requirements in homes.items() if len(requirements) > 1}
