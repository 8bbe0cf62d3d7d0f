"""Joins the reports of a run's shards into the report that one run would have written."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.errors import UsageError
from tiercheck.report.coverage import issue_ids_in, with_coverage
from tiercheck.report.model import (
    DESELECTED,
    ON_ANOTHER_SHARD,
    CheckResult,
    DealtCheck,
    DealtRequirement,
    LeftOutCheck,
    Report,
    RequirementResult,
    Share,
    Verdict,
)
from tiercheck.report.text import counted, listed
from tiercheck.report.verdicts import stale_entries, without_repeats, worst


@dataclass(frozen=True)
class Part:
    origin: str  # as the user named it
    report: Report
    share: Share

    @property
    def index(self) -> int:
        return self.share.shard.index

    def path_of(self, evidence: str) -> str:
        """In the merged folder, since every shard has a broker log of the same name."""
        return f"evidence/shard-{self.index}/{evidence.removeprefix('evidence/')}"


class _Reported(NamedTuple):
    part: Part
    result: RequirementResult
    check: CheckResult


_FINDINGS = (Verdict.FAIL, Verdict.KNOWN, Verdict.ERROR)
_MUST_AGREE: dict[str, Callable[[Part], object]] = {
    "number of shards": lambda part: part.share.shard.count,
    "target": lambda part: part.report.target.name,
    "target's version": lambda part: part.report.target.version,
    "store": lambda part: part.report.target.store,
    "--upgrade-from": lambda part: part.report.target.upgraded_from,
    "plugin": lambda part: part.report.target.plugin,
    "mutant": lambda part: (mutant := part.report.target.mutant) and mutant.name,
    "seed": lambda part: part.report.seed,
    "profile": lambda part: part.report.profile,
    "--duration": lambda part: part.share.duration_s,
    "--rate": lambda part: part.share.rate_cap_per_s,
    "--allow-not-run": lambda part: part.report.allow_not_run,
    "version of tiercheck": lambda part: part.report.harness_version,
    "catalogue": lambda part: part.report.catalogue_digest,
}
_MUST_HOLD_THE_SAME: dict[str, Callable[[Part], Sequence[str]]] = {
    "known issues": lambda part: part.share.known_issues,
    "capabilities": lambda part: part.report.target.capabilities,
    "selection": lambda part: [c.check for dealt in part.share.plan for c in dealt.checks],
}


def parts_of(reports: Sequence[tuple[str, Report]]) -> list[Part]:
    """In order, if they are each shard of one run exactly once."""
    parts = []
    for origin, report in reports:
        if report.share is None:
            raise UsageError(f"{origin} is a whole run, not a shard: it was made without --shard")
        parts.append(Part(origin, report, report.share))
    parts.sort(key=lambda part: part.index)
    for part in parts:
        if not part.share.plan and part.report.interrupted:
            raise UsageError(
                f"{part.origin} ended before it had its checks; run shard {part.share.shard} again"
            )
        _require_same_run(parts[0], part)
    count = parts[0].share.shard.count
    origins = {i: [part.origin for part in parts if part.index == i] for i in range(1, count + 1)}
    problems = [
        f"shard {index}/{count} is given more than once: {listed(given)}"
        for index, given in origins.items()
        if len(given) > 1
    ]
    if missing := [f"{index}/{count}" for index, given in origins.items() if not given]:
        problems.append(f"missing {counted(len(missing), 'shard')}: {listed(missing)}")
    if problems:
        raise UsageError("; ".join(problems))
    return parts


def merge(parts: Sequence[Part], folder: Path) -> Report:
    """`folder` is where the evidence will be, for the commands that replay a scenario."""
    first, reports = parts[0], [part.report for part in parts]
    results = tuple(_results(parts, folder))
    judged = {result.requirement for result in results}
    checks = [check for result in results for check in result.checks]
    seen = {issue.id: issue for report in reports for issue in report.known_issues}
    # Only a shard knows which entries are inherited, and so never stale.
    doubted = {name for report in reports for name in report.stale_known_issues}
    # A shard also lists the entries whose check ran on another.
    settled = {name for r in reports for each in r.results for name in each.not_checked_again}
    settled -= {*doubted, *(name for result in results for name in issue_ids_in(result))}
    issues = [seen[name] for name in first.share.known_issues if name in seen.keys() - settled]
    # These are not in force, and are named because a failure matches them.
    issues += [issue for name, issue in seen.items() if name not in first.share.known_issues]
    if mutant := first.report.target.mutant:
        has_run = any(report.target.mutant and report.target.mutant.patch_ran for report in reports)
        mutant = replace(mutant, patch_ran=has_run)
    starts = (report.started_at for report in reports if report.started_at)
    return replace(
        first.report,
        target=replace(first.report.target, mutant=mutant),
        results=results,
        not_selected=tuple(n for n in first.report.not_selected if n.requirement not in judged),
        known_issues=tuple(issues),
        stale_known_issues=stale_entries((i for i in issues if i.id in doubted), checks),
        interrupted=any(report.interrupted for report in reports),
        started_at=min(starts, key=datetime.timestamp, default=None),
        seconds=max(report.seconds for report in reports),
        evidence=tuple(part.path_of(name) for part in parts for name in part.report.evidence),
        timelines={
            part.path_of(name): timeline
            for part in parts
            for name, timeline in part.report.timelines.items()
        },
        loads=tuple(
            replace(load, title=f"{load.title}, shard {part.index}")
            for part in parts
            for load in part.report.loads
        ),
        share=None,
        merged_shards=len(parts),
    )


def _results(parts: Sequence[Part], folder: Path) -> Iterator[RequirementResult]:
    plan = {dealt.requirement: dealt for dealt in parts[0].share.plan}
    found: dict[str, list[tuple[Part, RequirementResult]]] = defaultdict(list)
    for part in parts:
        for result in part.report.results:
            found[result.requirement].append((part, result))
    for name in dict.fromkeys((*parts[0].share.catalogue, *plan, *found)):
        if name in plan or name in found:
            yield _join(found[name], plan.get(name, DealtRequirement(name, ())), folder)


def _require_same_run(first: Part, other: Part) -> None:
    refusal = f"{first.origin} and {other.origin} are not shards of one run"
    for what, value_of in _MUST_AGREE.items():
        if (ours := value_of(first)) != (theirs := value_of(other)):
            raise UsageError(
                f"{refusal}: the {what} is {ours!r} in one and {theirs!r} in the other"
            )
    for what, items_of in _MUST_HOLD_THE_SAME.items():
        for one, another in ((first, other), (other, first)):
            if extra := sorted(set(items_of(one)) - set(items_of(another))):
                raise UsageError(f"{refusal}: of the {what}, only {one.origin} has {listed(extra)}")
    if first.share.plan != other.share.plan:
        raise UsageError(f"{refusal}: they dealt the checks differently")


def _join(
    results: Sequence[tuple[Part, RequirementResult]], dealt: DealtRequirement, folder: Path
) -> RequirementResult:
    rest = [_Reported(part, result, check) for part, result in results for check in result.checks]
    own = [_take(rest, wanted) for wanted in dealt.checks]
    # The rest are finds, which all count, and a property's further scenarios, which can only count
    # against it: too few witnesses among them take nothing from what the first shard proved.
    kept = [_with_accounts(each, rest) for each in own]
    names = {wanted.check for wanted in dealt.checks}
    found = [e for e in rest if e.check.verdict in _FINDINGS or e.check.check not in names]
    unrepeated = without_repeats((e.check for e in kept), (e.check for e in found))
    kept += [e for e in found if any(e.check is check for check in unrepeated)]
    if not kept:
        raise UsageError(f"no shard has a check behind the result of {dealt.requirement}")
    verdict = worst(each.check.verdict for each in kept)
    part, result, deciding = next(each for each in kept if each.check.verdict is verdict)
    joined = replace(
        result,
        verdict=verdict,
        summary=deciding.summary,
        is_partial=False,  # that one shard had only some checks says nothing of the whole
        left_out=(),
        not_checked_again=(),
        seconds=round(sum((result.seconds for _, result in results), 0.0), 3),
        repeat=_repeat(result.repeat, deciding, part, folder),
        checks=tuple(
            replace(check, evidence=tuple(map(part.path_of, check.evidence)))
            for part, _, check in kept
        ),
    )
    left_out = [each for each in result.left_out if each.reason != ON_ANOTHER_SHARD]
    left_out += [LeftOutCheck("", DESELECTED)] * (dealt.deselected - len(left_out))
    unchecked = [
        name
        for name in result.not_checked_again
        if all(name in other.not_checked_again for _, other in results)
    ]
    return with_coverage(joined, left_out, unchecked)


def _take(reported: list[_Reported], wanted: DealtCheck) -> _Reported:
    for place, each in enumerate(reported):
        if (each.part.index, each.check.check) == (wanted.shard, wanted.check):
            return reported.pop(place)
    raise UsageError(f"shard {wanted.shard} has no result for its check {wanted.check}")


def _with_accounts(own: _Reported, others: Sequence[_Reported]) -> _Reported:
    """Adds to a property's result what became of its further scenarios, if they found nothing."""
    witnesses, notes = list(own.check.witnesses), list(own.check.notes)
    for part, _, check in (each for each in others if each.check.check == own.check.check):
        if check.verdict is Verdict.PASS:
            witnesses.append(f"on shard {part.index}, {'; '.join(check.witnesses)}")
        elif check.verdict is Verdict.INCONCLUSIVE:
            notes.append(
                f"further scenarios on shard {part.index} were inconclusive: {check.summary}"
            )
    return own._replace(check=replace(own.check, witnesses=tuple(witnesses), notes=tuple(notes)))


def _repeat(command: str, deciding: CheckResult, part: Part, folder: Path) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    for name in deciding.evidence:
        moved = str(folder / part.path_of(name))
        words = [moved if word == name or word.endswith(f"/{name}") else word for word in words]
    return shlex.join(words)
