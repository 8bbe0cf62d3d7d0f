"""Gathers what the checks report, and accounts for every requirement of the catalogue."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec.structs import replace

from tiercheck.catalogue.model import KnownIssue
from tiercheck.catalogue.requirements import Catalogue
from tiercheck.report.coverage import issues_not_checked_again, with_coverage
from tiercheck.report.model import (
    DESELECTED,
    ON_ANOTHER_SHARD,
    CheckResult,
    DealtCheck,
    DealtRequirement,
    LeftOutCheck,
    NotSelected,
    RequirementResult,
    Share,
    Verdict,
)
from tiercheck.report.verdicts import combine, without_repeats
from tiercheck.runner.handle import PlannedCheck
from tiercheck.runner.judging.judge import in_error
from tiercheck.runner.options import RunOptions


class Listener(Protocol):
    def status(self, text: str) -> None: ...

    def notice(self, text: str) -> None:
        """Unlike a status, it stays."""

    def begin(self, total_checks: int) -> None: ...

    def finished(self, result: CheckResult) -> None: ...


class Results:
    def __init__(self, catalogue: Catalogue, listener: Listener) -> None:
        self._catalogue = catalogue
        self._listener = listener
        self._lock = threading.Lock()
        self._plan: list[PlannedCheck] | None = None
        self._by_node_id: dict[str, CheckResult] = {}
        self._found: list[CheckResult] = []
        self._skipped_files: list[CheckResult] = []
        self._crashed: set[str] = set()
        self._is_closed = False

    @property
    def is_planned(self) -> bool:
        return self._plan is not None

    def plan(self, checks: list[PlannedCheck], skipped_files: Iterable[CheckResult] = ()) -> None:
        """Every worker collects the same checks, so the first plan stands."""
        with self._lock:
            if self._plan is None and not self._is_closed:
                self._plan = checks
                self._skipped_files = list(skipped_files)
                self._listener.begin(sum(check.selected for check in checks))

    def record(self, node_id: str | None, result: CheckResult) -> None:
        """Takes a check's result, or without an ID what it found about another requirement."""
        with self._lock:
            if self._is_closed:
                return
            if node_id is None:
                self._found.append(result)
                return
            # A plugin that runs a failed check again must not turn it into a pass.
            earlier = self._by_node_id.get(node_id)
            if earlier is None or earlier.verdict is Verdict.PASS:
                self._by_node_id[node_id] = result
            self._listener.finished(result)

    def record_crash(self, node_id: str) -> None:
        for check in self._plan or ():
            if check.node_id == node_id:
                self._crashed.add(node_id)
                self.record(
                    node_id,
                    in_error(
                        check.check, check.requirement, "the process that ran the check crashed"
                    ),
                )

    def unreported(self, *, no_result: str) -> list[CheckResult]:
        """The results of the selected checks that did not get to report one."""
        return self._skipped_files + [
            self._result(check, no_result)
            for check in self._plan or ()
            if check.selected
            and (check.node_id in self._crashed or check.node_id not in self._by_node_id)
        ]

    def close(self) -> None:
        """From now on the cluster is being ended, and what checks see says nothing about it."""
        with self._lock:
            self._is_closed = True

    def by_requirement(
        self,
        *,
        no_result: str,
        repeat: Callable[[RequirementResult], str],
        own_issues: Sequence[KnownIssue] = (),
        inherited_issues: Sequence[KnownIssue] = (),
    ) -> tuple[tuple[RequirementResult, ...], tuple[NotSelected, ...]]:
        """Every requirement of the catalogue is in one of the two lists."""
        results, not_selected = [], []
        reported = [*self._by_node_id.values(), *self._found]
        unchecked = issues_not_checked_again(own_issues, inherited_issues, reported)
        for requirement in self._catalogue.requirements.values():
            declared = [check for check in self._plan or () if check.requirement == requirement.id]
            planned = [check for check in declared if not check.left_out_because]
            checks = [self._result(check, no_result) for check in planned if check.selected]
            is_elsewhere = any(check.shard for check in planned)
            # A breach is never hidden, even of a requirement that was not selected.
            found = [
                result
                for result in self._found
                if result.requirement == requirement.id
                and (checks or is_elsewhere or result.verdict is Verdict.FAIL)
            ]
            found = without_repeats(checks, sorted(found, key=lambda result: result.check))
            found += [each for each in self._skipped_files if each.requirement == requirement.id]
            if not checks and not found:
                reason = ON_ANOTHER_SHARD if is_elsewhere else self._why_not_selected(declared)
                not_selected.append(
                    NotSelected(requirement.id, requirement.level, reason, requirement.title)
                )
                continue
            result = with_coverage(
                combine(requirement, checks + found, ""),
                [_left_out(check) for check in declared if not check.selected],
                [issue.id for issue in unchecked if issue.requirement == requirement.id],
            )
            results.append(replace(result, repeat=repeat(self._as_selected(result))))
        return tuple(results), tuple(not_selected)

    def share(self, options: RunOptions, known_issues: Iterable[KnownIssue]) -> Share | None:
        if options.shard is None:
            return None
        plan = []
        for name in self._catalogue.requirements:
            planned = [
                c for c in self._plan or () if c.requirement == name and not c.left_out_because
            ]
            if dealt := tuple(DealtCheck(c.check, c.shard) for c in planned if c.shard):
                plan.append(DealtRequirement(name, dealt, len(planned) - len(dealt)))
        return Share(
            options.shard,
            tuple(plan),
            tuple(self._catalogue.requirements),
            tuple(issue.id for issue in known_issues),
            options.duration,
            options.rate,
        )

    def _as_selected(self, result: RequirementResult) -> RequirementResult:
        """The result under the requirement that `--only` must name to run its deciding check."""
        deciding = next((c.check for c in result.checks if c.verdict is result.verdict), None)
        names = {check.requirement for check in self._plan or () if check.check == deciding}
        if not names or result.requirement in names:
            return result
        return replace(result, requirement=min(names))

    def _result(self, check: PlannedCheck, no_result: str) -> CheckResult:
        return self._by_node_id.get(check.node_id) or in_error(
            check.check, check.requirement, no_result
        )

    def _why_not_selected(self, declared: list[PlannedCheck]) -> str:
        if self._plan is None:
            return "the run ended before its checks were collected"
        if not declared:
            return "no check for it was collected"
        reasons = [check.left_out_because for check in declared]
        return reasons[0] if all(reasons) else DESELECTED


def _left_out(check: PlannedCheck) -> LeftOutCheck:
    reason = check.left_out_because or (ON_ANOTHER_SHARD if check.shard else DESELECTED)
    return LeftOutCheck(check.check, reason)
