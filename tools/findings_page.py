"""The generated part of docs/findings.md, from the known issues and from what the runs showed."""

import shlex
import textwrap

from catalogue_page import as_range
from published import RELEASES, ROOT, checks_of, keyword_of, lists, load_repeats, newest_release
from tiercheck.catalogue.findings import NO_EARLIER_REPORT, load_findings
from tiercheck.catalogue.impacts import worst_impact
from tiercheck.catalogue.known_issues import known_issues_of
from tiercheck.catalogue.model import Impact, Level, Nature
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.catalogue.triggers import load_triggers
from tiercheck.report.defects import impact_of_issue
from tiercheck.report.model import Verdict

PAGE = ROOT / "docs/findings.md"
EARLY_ACCESS = "3.6.2"  # its documentation advises against tiering in production
BEGIN, END = "<!-- `make matrix` writes from here -->\n", "<!-- to here -->\n"
_NATURES = {
    Nature.BROKEN_PROMISE: (
        "Broken promises",
        "Kafka's documentation, its Javadoc or a KIP says otherwise, or it is plainly a bug.",
    ),
    Nature.DESIGN_GAP: (
        "Design gaps",
        "These harm users, but no text that we read promises better.",
    ),
    Nature.TRUSTS_THE_PLUGIN: (
        "Misplaced trust in the plugin",
        "The plugin breaks its contract first. Kafka could notice, but passes wrong data on.",
    ),
    Nature.DOCUMENTED_LIMIT: (
        "Documented limits",
        "Kafka's authors know and accept these. They are no broken promises.",
    ),
}


def defects():
    """Each distinct one, as its entry and that entry's variants, in the catalogue's order."""
    issues, order = known_issues_of("kafka"), list(load_catalogue().requirements)
    firsts = [issue for issue in issues if not issue.variant_of]
    firsts.sort(key=lambda issue: order.index(issue.requirement))
    return [[first, *(i for i in issues if i.variant_of == first.id)] for first in firsts]


def seen_on(reports, entries):
    ids, repeats = {entry.id for entry in entries}, load_repeats()
    repeated = {repeats[name]["release"] for name in ids & set(repeats) if repeats[name]["hits"]}
    return [
        release
        for release, report in reports.items()
        if release in repeated
        or any(ids.intersection(check.known_issues) for check in checks_of(report))
    ]


def right_on(reports, entries):
    """Where an entry still applies, a pass may be only a race that went well."""
    return [
        release
        for release, report in reports.items()
        if not any(lists(entry, release) for entry in entries) and passes(report, entries[0])
    ]


def passes(report, entry):
    verdicts = {check.verdict for check in checks_of(report) if check.check == entry.check}
    return verdicts == {Verdict.PASS}


def page(reports):
    before, _, rest = PAGE.read_text().partition(BEGIN)
    parts = [_dangers(), "## Counts\n", _counts(reports)]
    for nature, (heading, meaning) in _NATURES.items():
        newest = standing(reports, nature)
        own = newest + [entries for entries in _of_kind(nature) if entries not in newest]
        parts += [f"## {heading}\n\n{meaning}\n", _overview(reports, own)]
        parts += [_section(reports, entries) for entries in own]
    return before + BEGIN + "\n" + "\n".join(parts) + "\n" + END + rest.partition(END)[2]


def standing(reports, nature):
    """The defects of one kind that the newest release shows."""
    return [each for each in _of_kind(nature) if RELEASES[-1] in seen_on(reports, each)]


def only_older(reports, natures=tuple(Nature)):
    own = [each for nature in natures for each in _of_kind(nature)]
    return [each for each in own if (seen := seen_on(reports, each)) and RELEASES[-1] not in seen]


def headline(reports):
    """The README's figures. Kinds are never added up, since only one is held against Kafka."""
    broken, gaps, trusting, limits = (standing(reports, nature) for nature in _NATURES)
    older = only_older(reports, [Nature.BROKEN_PROMISE])
    return (
        f"Kafka {RELEASES[-1]} shows {len(broken)} broken promises or plain bugs, and "
        f"{_count_breaking_a_must(reports, broken)} of them break a MUST. "
        f"No earlier report was found for {sum(map(_is_unreported, broken))}. "
        f"It also shows {len(gaps)} design gaps, {len(trusting)} cases of misplaced trust in the "
        f"plugin and {len(limits)} documented limits.",
        f"Another {len(older)} broken promises show only in older releases, and "
        f"{_count_early_access(reports, older)} of those only in {EARLY_ACCESS}, where tiering was "
        "early access.",
    )


def _of_kind(nature):
    return [entries for entries in defects() if entries[0].nature is nature]


def _count_breaking_a_must(reports, own):
    """Only a form that the newest release shows counts."""
    requirements = load_catalogue().requirements
    return sum(
        any(
            requirements[entry.requirement].level is Level.MUST
            and RELEASES[-1] in seen_on(reports, [entry])
            for entry in entries
        )
        for entries in own
    )


def _count_early_access(reports, own):
    return sum(seen_on(reports, entries) == [EARLY_ACCESS] for entries in own)


def _is_unreported(entries):
    return load_findings()[entries[0].id].first_report == NO_EARLIER_REPORT


def _dangers():
    lines = [
        f"## What can lose or corrupt data in {RELEASES[-1]}\n",
        "| Finding | Impact | Trigger | Workaround |",
        "|---" * 4 + "|",
    ]
    for impact in (Impact.LOSES_DATA, Impact.SHOWS_WRONG_DATA):
        for entries in defects():
            newest = [each for each in entries if lists(each, RELEASES[-1])]
            if newest and worst_impact(map(impact_of_issue, newest)) is impact:
                name, trigger = entries[0].id, load_triggers()[entries[0].id]
                cells = (impact.words.capitalize(), trigger.event, trigger.workaround)
                lines.append(f"| [{name}](#{name}) | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _counts(reports):
    heads = [f"In {RELEASES[-1]}", "Of those, break a MUST", "Of those, no earlier report found"]
    heads += ["Only in older releases", f"Of those, only in {EARLY_ACCESS} (early access)"]
    lines = [f"| Kind | {' | '.join(heads)} |", "|---" * (len(heads) + 1) + "|"]
    for nature, (heading, _) in _NATURES.items():
        own, older = standing(reports, nature), only_older(reports, [nature])
        counts = [len(own), _count_breaking_a_must(reports, own), sum(map(_is_unreported, own))]
        counts += [len(older), _count_early_access(reports, older)]
        link = f"[{heading}](#{heading.lower().replace(' ', '-')})"
        lines.append(f"| {link} | {' | '.join(map(str, counts))} |")
    return "\n".join(lines) + "\n"


def _overview(reports, own):
    lines = ["| Finding | Impact | Requirement | Seen on | Right on | Reported before |"]
    lines.append("|---" * 6 + "|")
    for entries in own:
        first, seen, right = entries[0], seen_on(reports, entries), right_on(reports, entries)
        impact = worst_impact(map(impact_of_issue, entries)).words.capitalize()
        cells = [f"[{first.id}](#{first.id})", impact, first.requirement]
        cells += [as_range(seen) or ", ".join(first.seen_on or ()), as_range(right)]
        cells.append("None found" if _is_unreported(entries) else first.ticket or "Yes")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _section(reports, entries):
    first, *variants = entries
    requirement = load_catalogue().requirements[first.requirement]
    release, finding = newest_release(first), load_findings()[first.id]
    lines = [
        f"### {first.id}\n",
        _item(
            "Requirement",
            f"{requirement.id} ({requirement.level}), {requirement.title}. "
            f"Source: {requirement.source}.",
        ),
        _item("Effect", first.symptom),
        _item("Cause", first.cause),
        *(
            _item(
                f"Also as {each.requirement}",
                f"{each.symptom} {_sightings(reports, each)}",
            )
            for each in variants
        ),
        _item("Versions", _versions(first)),
        _item("Trigger", load_triggers()[first.id].event),
        _item("Workaround", load_triggers()[first.id].workaround),
        _item("Set-up", finding.set_up),
        _item("Repeats", _rate(first)),
        _item("First report", finding.first_report),
        f"\n```sh\n{_command(first, release)}\n```\n",
    ]
    return "\n".join(lines)


def _versions(entry):
    text = f"It is expected in `{entry.versions}`"
    if entry.seen_on:
        text += f", and was seen on {', '.join(entry.seen_on)}"
    right = " and ".join(f"`{each}`" for each in entry.right_on)
    return (
        f"{text}. Runs or Kafka's history show {right} to be free of it." if right else f"{text}."
    )


def _sightings(reports, entry):
    seen = seen_on(reports, [entry])
    return f"Seen on {as_range(seen)}." if seen else "The published runs did not meet it."


def _rate(entry):
    if not (count := load_repeats().get(entry.id)):
        return "Not counted."
    rate = f"{count['hits']} of {count['tries']} tries on {count['release']}, with that set-up."
    return f"Racy: {rate}" if entry.racy else rate


def _command(entry, release):
    check = shlex.quote(keyword_of(entry))
    profile = "stress" if "under_stress" in entry.check else "full"
    return (
        f"pytest --pyargs tiercheck_suites --target kafka:{release} --tiercheck-profile {profile} "
        f"--tiercheck-no-known-issues \\\n  -k {check}"
    )


def _item(label, text):
    text = text.replace("_", r"\_") if "__" in text else text  # or Markdown would make it bold
    return textwrap.fill(
        f"- **{label}:** {text}",
        width=105,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
