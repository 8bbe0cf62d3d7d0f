"""An audit for a terminal, and as a page."""

from collections import Counter

from rich.console import Console

from tiercheck.audit.model import Audit, Finding, Unchecked
from tiercheck.report.text import counted, listed, one_line
from tiercheck.report.verdicts import Exit
from tiercheck.report.views.exposure import print_exposure, reach_of
from tiercheck.report.views.page import render_template
from tiercheck.report.views.terminal import print_line

_MOST_PRINTED, _MOST_ON_THE_PAGE = 50, 2000


def exit_code_of(audit: Audit) -> Exit:
    """Exposure and settings have no part in it."""
    if audit.findings:
        return Exit.FAILED
    return Exit.INCOMPLETE if audit.unchecked else Exit.OK


def summary_of(audit: Audit) -> list[str]:
    """The verdict and its extent, the same in every view."""
    kinds, seen = Counter(each.kind for each in audit.findings), audit.checked
    tally = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    verdict = {
        Exit.FAILED: f"{counted(len(audit.findings), 'finding')}: {tally}.",
        Exit.INCOMPLETE: "No finding, but the audit is incomplete.",
        Exit.OK: "No finding.",
    }[exit_code_of(audit)]
    counts = {
        "topic": seen.topics,
        "tiered partition": seen.tiered_partitions,
        "remote segment": seen.segments,
        "object": seen.objects,
    }
    extent = ", ".join(counted(count, noun) for noun, count in counts.items() if count is not None)
    read = (
        "" if seen.segments_read is None else f", and read {counted(seen.segments_read, 'segment')}"
    )
    return [verdict, f"It saw {extent}{read}, in {audit.seconds:g} s."]


def print_audit(audit: Audit, console: Console) -> None:
    """The findings come last, where a terminal leaves them in sight."""
    if audit.kafka_version:
        print_exposure(
            f"Known defects of Kafka {audit.kafka_version} that can reach it",
            audit.exposure,
            console,
        )
    if upgrade := audit.upgrade:
        print_exposure(f"New with Kafka {upgrade.to}", upgrade.new, console)
        print_line(f"Fixed with Kafka {upgrade.to}: {', '.join(upgrade.fixed) or 'none'}", console)
        for obstacle in upgrade.obstacles:
            print_line(f"Before you upgrade: {obstacle}", console, "bold yellow")
    for each in audit.settings:
        brokers = listed(list(map(str, each.brokers)), 6)
        print_line(
            f"\n{each.severity.capitalize()} in the settings of broker {brokers}",
            console,
            "bold yellow",
        )
        print_line(one_line(f"  {each.key} {each.problem}. {each.why} {each.remedy}"), console)
    print_line("", console)
    for finding in audit.findings[:_MOST_PRINTED]:
        print_line(one_line(f"{finding.kind}: {_told(finding)}"), console, "red")
    if (more := len(audit.findings) - _MOST_PRINTED) > 0:
        print_line(f"There are {more:,} more in audit.json.", console)
    for kind, remedy in {each.kind: each.remedy for each in audit.findings}.items():
        print_line(f"Remedy for {kind}: {remedy}", console)
    for line in (*audit.notes, *map(_not_checked, audit.unchecked)):
        print_line(one_line(line), console)
    for line in summary_of(audit):
        print_line(line, console, "bold")


def render_audit(audit: Audit) -> str:
    """The page, which has no script."""
    return render_template(
        "tiercheck.report.views",
        "templates/audit.html.jinja",
        audit=audit,
        findings=audit.findings[:_MOST_ON_THE_PAGE],
        summary=summary_of(audit),
        tone={Exit.OK: "pass", Exit.FAILED: "fail"}.get(exit_code_of(audit), "inconclusive"),
        unchecked=list(map(_not_checked, audit.unchecked)),
        reach_of=reach_of,
        script="",
    )


def _told(finding: Finding) -> str:
    many = f", {finding.segments:,} segments" if finding.segments > 1 else ""
    size = f", {finding.size_bytes:,} bytes" if finding.size_bytes else ""
    where = f"{finding.topic} partition {finding.partition}"
    return f"{where}, {finding.offsets}{many}{size}: {finding.detail}"


def _not_checked(each: Unchecked) -> str:
    topics = f" ({listed(list(each.topics), 6)})" if each.topics else ""
    return f"Could not check {each.what}{topics}: {each.why}."
