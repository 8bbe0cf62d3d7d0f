"""The report arranged for reading, so that all views say the same."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tiercheck.catalogue.model import Area, KnownIssue, Level
from tiercheck.report.coverage import cause_of, check_tally
from tiercheck.report.defects import Defect, impact_counts
from tiercheck.report.model import NotSelected, Report, RequirementResult, Verdict
from tiercheck.report.text import counted
from tiercheck.report.verdicts import worst

Entry = TypeVar("Entry", RequirementResult, NotSelected)

LEFT_OUT = "left-out"
# In the order in which a tally names them, and a bar stacks them.
OUTCOMES = ("pass", *(verdict.value for verdict in Verdict if verdict != Verdict.PASS), LEFT_OUT)
MEANINGS = {
    "pass": "The requirement held, and the check proved that it reached the behaviour.",
    "fail": "The target broke the requirement.",
    "error": "tiercheck or the set-up broke. It says nothing about the target.",
    "inconclusive": "The check never got to the state that it wanted to test.",
    "known": "The target breaks the requirement just as one of its known issues says.",
    "not-run": "The check needs a control that tiercheck does not have on this target.",
    "unsupported": "The target does not have the feature.",
    "not-applicable": "It is for a design that the target does not follow, or a later release.",
    LEFT_OUT: "The run did not select it.",
    "partial": "Of a promise: what was checked passed, but not all of it was checked.",
    "unchecked": "Of a promise: the run checked none of its requirements.",
}


@dataclass(frozen=True)
class Section:
    area: Area
    results: tuple[RequirementResult, ...]
    left_out: tuple[NotSelected, ...]
    is_share: bool = False  # of a shard, which has only some of each requirement's checks

    @property
    def standing(self) -> str:
        """A verdict for the whole area, "partial" for a pass with a gap, or "unchecked"."""
        if not self.results:
            return "unchecked"
        # Lacking an optional feature takes nothing away from the area's promise.
        owed = [r for r in self.results if (r.level, r.verdict) != (Level.MAY, Verdict.UNSUPPORTED)]
        verdicts = {result.verdict for result in owed or self.results}
        omits = self.is_share or any(entry.level == Level.MUST for entry in self.left_out)
        omits |= any(result.is_partial for result in owed)
        # On a cluster that we did not start, some checks of nearly every area are not run.
        if Verdict.NOT_RUN in verdicts and verdicts & {Verdict.PASS, Verdict.UNSUPPORTED}:
            verdicts, omits = verdicts - {Verdict.NOT_RUN}, True
        verdict = worst(verdicts)
        return "partial" if verdict == Verdict.PASS and omits else verdict.value

    @property
    def counts(self) -> dict[str, int]:
        return counts(self.results, self.left_out)

    @property
    def tally(self) -> str:
        return tally(self.results, self.left_out)


def sections(report: Report) -> list[Section]:
    areas = {area.id: area for area in report.areas}
    # No result may drop out of a view because the report does not describe its area.
    results, left_out = _by_area(report.results), _by_area(report.not_selected)
    for name in (*results, *left_out):
        areas.setdefault(name, Area(id=name, title=""))
    return [
        Section(area, tuple(results[name]), tuple(left_out[name]), report.share is not None)
        for name, area in areas.items()
    ]


def counts(results: Iterable[RequirementResult], left_out: Iterable[NotSelected]) -> dict[str, int]:
    found = Counter(result.verdict.value for result in results)
    found[LEFT_OUT] = len(list(left_out))
    return {outcome: found[outcome] for outcome in OUTCOMES if found[outcome]}


def spoken(outcome: str) -> str:
    """Being left out is no verdict, and is not spelt like one."""
    return "left out" if outcome == LEFT_OUT else outcome


def by_cause(report: Report, *verdicts: Verdict) -> list[list[RequirementResult]]:
    """One cause, such as a dead broker, is told once however many requirements it stopped."""
    groups: dict[tuple[Verdict, str], list[RequirementResult]] = {}
    for verdict in verdicts:
        for result in report.results:
            if result.verdict == verdict:
                groups.setdefault((verdict, explanation(result, report)), []).append(result)
    return list(groups.values())


def tally(results: Iterable[RequirementResult], left_out: Iterable[NotSelected]) -> str:
    parts = [f"{count} {spoken(name)}" for name, count in counts(results, left_out).items()]
    return ", ".join(parts) or "no results"


def known_issues_in(result: RequirementResult, report: Report) -> list[KnownIssue]:
    matched = {name for check in result.checks for name in check.known_issues}
    return [issue for issue in report.known_issues if issue.id in matched]


def unchecked_issues_in(result: RequirementResult, report: Report) -> list[KnownIssue]:
    """The known issues that count against the requirement although no check showed them."""
    return [issue for issue in report.known_issues if issue.id in result.not_checked_again]


def partly_checked(results: Iterable[RequirementResult]) -> list[str]:
    """One entry, such as "OFF-01 (3 of 4 checks ran)", for each requirement with a gap."""
    return [label(result) for result in results if check_tally(result)]


def label(result: RequirementResult) -> str:
    """The requirement's ID, with the tally of its checks unless all of them ran."""
    checks = check_tally(result)
    return f"{result.requirement} ({checks})" if checks else result.requirement


def explanation(result: RequirementResult, report: Report) -> str:
    """The result in a line. A known issue's symptom says more than its violation does."""
    if result.verdict != Verdict.KNOWN:
        return cause_of(result)
    symptoms = [issue.symptom for issue in known_issues_in(result, report)] or [
        f"Not checked again: {issue.symptom}" for issue in unchecked_issues_in(result, report)
    ]
    return " ".join(symptoms) or cause_of(result)


def harm_sentence(defects: Sequence[Defect]) -> str:
    """Counts the defects by impact, as in "3 defects: 1 loses data, 2 leak"."""
    counts = impact_counts(defect.impact for defect in defects).items()
    parts = (f"{n} {impact.words if n == 1 else impact.plural}" for impact, n in counts if n)
    return f"{counted(len(defects), 'defect')}: {', '.join(parts)}."


def defect_label(defect: Defect) -> str:
    """Its name, with the requirements that it breaks and whether it is news."""
    facts = [each for each in (*defect.requirements, defect.ticket) if each and each != defect.name]
    facts += [] if defect.was_shown else ["not checked again"]
    facts += [] if defect.is_excused else ["new"]
    name = f'a breach of {defect.name}, "{defect.title}"' if defect.title else defect.name
    return f"{name} ({', '.join(facts)})" if facts else name


def not_found_notices(report: Report) -> dict[str, str]:
    """Why the survey gave up on each feature that it looked for in vain."""
    owed = "; it is owed, so its checks ran all the same"
    return {each.name: each.reason + owed * each.is_owed for each in report.target.not_found}


def stale_notices(report: Report) -> dict[str, str]:
    """What to tell the user about each stale entry, by its ID."""
    checks = {issue.id: issue.check for issue in report.known_issues}
    return {
        name: f"{checks.get(name, 'its check')} now passes; remove the entry or narrow its versions"
        for name in report.stale_known_issues
    }


def run_facts(report: Report) -> dict[str, str]:
    target = report.target
    facts = {
        "target": target.title,
        "mutant": target.mutant.name if target.mutant else "",
        "store": target.store,
        "plugin": target.plugin,
        "upgraded from": target.upgraded_from,
        "quirks": ", ".join(quirk.name for quirk in target.quirks),
        "profile": report.profile,
        "seed": str(report.seed),
        "shard": str(report.share.shard) if report.share else "",
        "shards": str(report.merged_shards or ""),
    }
    return {name: value for name, value in facts.items() if value}


def area_of(requirement: str) -> str:
    return requirement.rpartition("-")[0] or "Other"


def _by_area(entries: Iterable[Entry]) -> defaultdict[str, list[Entry]]:
    found = defaultdict(list)
    for entry in entries:
        found[area_of(entry.requirement)].append(entry)
    return found
