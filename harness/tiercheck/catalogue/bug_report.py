"""A finding as a report for its broker's maintainers, in Markdown."""

import re
from collections.abc import Sequence

from tiercheck.catalogue.confirmations import load_confirmations
from tiercheck.catalogue.findings import load_findings
from tiercheck.catalogue.known_issues import covers
from tiercheck.catalogue.model import KnownIssue
from tiercheck.catalogue.requirements import load_whole_catalogue
from tiercheck.catalogue.triggers import load_triggers, script_of, steps_of

# The glossary's short words, and Kafka's own for them.
_KAFKAS_WORDS = {
    r"local start(?! offset)": "the local log start offset",
    r"local log start(?! offset)": "local log start offset",
    r"(?<!local )log start(?! offset)": "the log start offset",
    r"the store": "remote storage",
    r"an eviction": "a local deletion",
    r"eviction": "local deletion",
    r"an evicted": "a remote-only",
    r"evicted": "locally deleted",
    r"evicting": "locally deleting",
    r"evicts": "locally deletes",
    r"sealed": "rolled",
    r"the harness": "the test",
    r"(the|its|a|an|stale|that|whose|\w+'s) the (?=lo)": r"\1 ",
}
_REQUIREMENT_ID = r"\b[A-Z]+-\d\d\b"
_BASELINE = (
    "One broker unless more are named, with LocalTieredStorage and the topic-based metadata "
    "manager. The intervals of copying, retention and cleaning are shortened to a fraction of a "
    "second."
)


def bug_report(entries: Sequence[KnownIssue], broker: str) -> str:
    """The report on one defect. The entry that is no variant comes first."""
    first, *variants = entries
    requirement = load_whole_catalogue().requirements[first.requirement]
    finding, trigger = load_findings().get(first.id), load_triggers().get(first.id)
    steps = (steps_of(first.id) or (trigger.event,)) if trigger else ()
    sections = {
        "Releases": _releases(first, broker),
        "Settings": f"{_BASELINE}\n\n{finding.set_up}" if finding else "",
        "Steps": "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)),
        "Expected": f"{_without_our_ids(requirement.text)}\n\nSource: {requirement.source}.",
        "Observed": "\n\n".join([first.symptom, *(f"Also: {each.symptom}" for each in variants)])
        + ("\n\nIt is a race, and does not show on every try." if first.racy else ""),
        "Cause": first.cause,
        "Workaround": trigger.workaround if trigger else "",
        "Earlier reports": finding.first_report if finding else first.ticket or "",
    }
    title = first.id.replace("-", " ").capitalize()
    told = "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections.items() if text)
    report = in_kafkas_words(f"# {title}\n{told}")
    if script := script_of(first.id):
        report += f"\n## Script\n\nIt needs only Kafka's own tools.\n\n```bash\n{script}```\n"
    return report


def in_kafkas_words(text: str) -> str:
    """Replaces the words that only tiercheck's glossary explains."""
    for ours, kafkas in _KAFKAS_WORDS.items():

        def replacement(found: re.Match[str], kafkas: str = kafkas) -> str:
            words = found.expand(kafkas)
            return words[0].upper() + words[1:] if found[0][0].isupper() else words

        text = re.sub(rf"\b{ours}\b", replacement, text, flags=re.IGNORECASE)
    return text


def _without_our_ids(text: str) -> str:
    """Leaves out the sentences that refer to other requirements, unless that is all of them."""
    sentences = re.split(r"(?<=\.) ", re.sub(rf" \([^()]*{_REQUIREMENT_ID}[^()]*\)", "", text))
    return " ".join(each for each in sentences if not re.search(_REQUIREMENT_ID, each)) or text


def _releases(entry: KnownIssue, broker: str) -> str:
    confirmation = load_confirmations().get(entry.requirement) if broker == "kafka" else None
    broken = (
        [each for each in confirmation.broken if covers(entry.versions, each)]
        if confirmation
        else []
    )
    seen = entry.seen_on if entry.seen_on is not None else broken
    sentences = [f"It is expected in {broker.capitalize()} `{entry.versions}`."]
    if seen:
        sentences.append(f"It was seen on {', '.join(seen)}.")
    if entry.right_on:
        sentences.append(f"It is absent from {' and '.join(f'`{r}`' for r in entry.right_on)}.")
    return " ".join(sentences)
