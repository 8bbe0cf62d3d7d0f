"""Show a requirement with its known issues, or the findings of a ticket or a name."""

import argparse
import difflib
import re
import shutil
import textwrap

from tiercheck.catalogue.bug_report import bug_report
from tiercheck.catalogue.confirmations import Confirmation, load_confirmations
from tiercheck.catalogue.findings import load_findings
from tiercheck.catalogue.known_issues import known_issues_of, targets_with_known_issues
from tiercheck.catalogue.model import KnownIssue, Level, Requirement, Scope
from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.catalogue.triggers import load_triggers
from tiercheck.errors import UsageError
from tiercheck.report.defects import impact_of_issue

_Entry = tuple[str, KnownIssue]  # with its target's name

_TICKET = re.compile(r"\b[A-Z]{3,}-\d{3,}\b")
_LONGEST_NAME = 200
_MOST_SUGGESTIONS = 5
_LEVELS = {
    Level.MUST: "Kafka promises it in writing, or acknowledged data depends on it",
    Level.SHOULD: "Kafka does or intends it, and clients rely on that",
    Level.MAY: "optional, and checked where a broker offers it",
}
_SCOPES = {
    Scope.PORTABLE: "owed by any Kafka-compatible broker that tiers or compacts",
    Scope.KAFKA_DESIGN: "owed only by a broker that follows KIP-405 and Kafka's cleaner",
    Scope.PLUGIN: "owed by a plugin, and judged by `tiercheck certify`",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="NAME",
        help="a requirement such as LSO-02, a ticket such as KAFKA-20732, or a finding's name",
    )
    parser.add_argument(
        "--issue",
        action="store_true",
        help="print a finding as a report that is ready to file, in Markdown",
    )


def main(args: argparse.Namespace) -> int:
    typed = " ".join(args.words).strip()
    entries = [(t, issue) for t in targets_with_known_issues() for issue in known_issues_of(t)]
    requirements = load_whole_catalogue().requirements
    findings = _findings_by_name(entries)
    # A link to a ticket, or to a finding in the manual, ends in its name.
    wanted = _key(re.split(r"[/#]", typed.rstrip("/"))[-1][:_LONGEST_NAME])
    if requirement := next((r for name, r in requirements.items() if _key(name) == wanted), None):
        if args.issue:
            own = dict.fromkeys(i.finding for _, i in entries if requirement.id in i.requirements)
            raise UsageError(
                f"--issue takes a finding, and {requirement.id} is a requirement; "
                + (f"its findings are {', '.join(own)}" if own else "it has no finding")
            )
        _print_requirement(requirement, entries)
    elif found := [
        each for name, named in findings.items() if _key(name) == wanted for each in named
    ]:
        for place, (target, finding) in enumerate(dict.fromkeys(found)):
            print("\n" * bool(place), end="")
            issues = [i for t, i in entries if (t, i.finding) == (target, finding)]
            issues.sort(key=lambda issue: issue.variant_of is not None)
            if args.issue:
                print(bug_report(issues, target), end="")
            else:
                _print_finding(target, issues)
    else:
        raise _unknown(typed, wanted, [*requirements, *findings])
    return 0


def _key(name: str) -> str:
    """The same for all ways to type a name: any case and separator, and LSO-2 for LSO-02."""
    return "".join(part.lstrip("0") for part in re.findall(r"[a-z]+|[0-9]+", name.lower()))


def _findings_by_name(entries: list[_Entry]) -> dict[str, list[tuple[str, str]]]:
    """The target and the finding that each entry's ID, and each ticket, leads to."""
    found: dict[str, list[tuple[str, str]]] = {}
    for target, issue in entries:
        finding = load_findings().get(issue.finding)
        told = f"{issue.ticket or ''} {finding.first_report if finding else ''}"
        for name in (issue.id, *_TICKET.findall(told)):
            found.setdefault(name, []).append((target, issue.finding))
    return found


def _unknown(typed: str, wanted: str, names: list[str]) -> UsageError:
    by_key = {_key(name): name for name in names}
    near = [key for key in by_key if len(wanted) > 2 and wanted in key]
    near += difflib.get_close_matches(wanted, by_key, n=3, cutoff=0.7)
    suggestions = [by_key[key] for key in dict.fromkeys(near)][:_MOST_SUGGESTIONS]
    advice = "`tiercheck list` names the requirements"
    if suggestions:
        advice = f"did you mean {', '.join(suggestions)}?"
    return UsageError(f"unknown requirement, ticket or finding {typed[:60]!r}; {advice}")


def _print_requirement(requirement: Requirement, entries: list[_Entry]) -> None:
    area = next(area for area in load_whole_catalogue().areas if area.id == requirement.area)
    print(f"{requirement.id}  {requirement.title}\n")
    print(_wrapped(requirement.text), end="\n\n")
    _print_fields(
        level=f"{requirement.level}: {_LEVELS[requirement.level]}",
        scope=f"{requirement.scope}: {_SCOPES[requirement.scope]}",
        since=f"Kafka {requirement.since}",
        tried=_tried(load_confirmations().get(requirement.id, Confirmation())),
        area=area.title,
        promise=area.promise,
        source=requirement.source,
        harm="no released broker relies on it" if requirement.javadoc_only else None,
    )
    for target, issue in entries:
        if requirement.id in issue.requirements:
            print(f"\nKnown issue on {target}: {issue.id}")
            _print_issue(issue)


def _print_finding(target: str, issues: list[KnownIssue]) -> None:
    first, *variants = issues
    print(f"Finding on {target}: {first.id}")
    _print_issue(first, is_in_its_finding=True)
    for variant in variants:
        print(f"\nThe same defect in another form: {variant.id}")
        _print_issue(variant, is_in_its_finding=True)


def _tried(confirmation: Confirmation) -> str:
    outcomes = {
        "confirmed on": confirmation.holds,
        "broken by": confirmation.broken,
        "not offered by": confirmation.unsupported,
    }
    return "; ".join(f"{words} Kafka {', '.join(on)}" for words, on in outcomes.items() if on)


def _print_issue(issue: KnownIssue, *, is_in_its_finding: bool = False) -> None:
    is_repeat = is_in_its_finding and issue.variant_of
    finding = None if is_repeat else load_findings().get(issue.finding)
    trigger = None if is_repeat else load_triggers().get(issue.finding)
    requirement = load_whole_catalogue().requirements[issue.requirement]
    breaks = f"{requirement.id} ({requirement.level}) {requirement.title}"
    seen, others = ", ".join(issue.seen_on or ()), " and ".join(issue.requirements[1:])
    _print_fields(
        impact=f"it {impact_of_issue(issue).words}",
        breaks=breaks if is_in_its_finding or others else None,
        also=f"it may show under {others} too" if others else None,
        versions=issue.versions,
        seen=f"on {seen}; its other versions are untried" if seen else None,
        right=f"on {' and '.join(issue.right_on)}" if issue.right_on else None,
        plugins=", ".join(issue.plugins),
        nature=issue.nature.replace("-", " "),
        symptom=issue.symptom,
        cause=issue.cause,
        variant=f"it counts as one defect with {issue.variant_of}"
        if issue.variant_of and not is_repeat
        else None,
        trigger=trigger.event if trigger else None,
        avoid=trigger.workaround if trigger else None,
        setup=finding.set_up if finding and not issue.variant_of else None,
        ticket=issue.ticket,
        reported=finding.first_report if finding else None,
        check=issue.check if is_in_its_finding else None,
        racy="it does not show on every run" if issue.racy else None,
    )


def _print_fields(**fields: str | None) -> None:
    for name, value in fields.items():
        if value:
            print(_wrapped(value, label=f"  {name + ':':<10}"))


def _wrapped(text: str, *, label: str = "") -> str:
    # Setting names and links stay whole, so that they can be copied.
    return textwrap.fill(
        " ".join(text.split()),
        width=min(shutil.get_terminal_size().columns, 100),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
