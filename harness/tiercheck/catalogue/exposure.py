"""Which of Kafka's known defects can reach a cluster, by its release and its settings."""

import re
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from packaging.version import Version

from tiercheck.catalogue.conditions import ClusterFacts, TopicFacts, may_hold
from tiercheck.catalogue.impacts import impact_of, worst_impact
from tiercheck.catalogue.known_issues import covers, known_issues_of
from tiercheck.catalogue.model import Impact, KnownIssue
from tiercheck.catalogue.triggers import load_triggers, unloadable_plugins
from tiercheck.errors import UsageError

_RELEASE = re.compile(r"(?:kafka *: *)?([0-9]{1,2}\.[0-9]{1,2})(\.[0-9]{1,2})?", re.IGNORECASE)


class Exposure(msgspec.Struct, frozen=True):
    """A defect that can reach a cluster. Nothing says that it has."""

    finding: str  # as `tiercheck explain` takes it
    impact: Impact
    symptom: str
    reaches: tuple[str, ...]  # what must be true of a topic
    event: str  # what must then happen
    workaround: str
    ticket: str | None
    fixed_in: str | None
    topics: tuple[str, ...] | None  # None where no topics are known, as for a file


class UpgradeChanges(msgspec.Struct, frozen=True):
    """What a change of release would do to a cluster's exposure."""

    to: str
    obstacles: tuple[str, ...]
    fixed: tuple[str, ...]
    new: tuple[Exposure, ...]


def release_in(text: str, flag: str) -> str:
    """Reads `4.1`, `4.1.2` or `kafka:4.1.2`. Without a third number it is the first of its line."""
    if (found := _RELEASE.fullmatch(text.strip())) is None:
        raise UsageError(f"{flag} takes a release of Kafka, such as 4.3.1")
    return found[1] + (found[2] or ".0")


def exposure(
    release: str, cluster: ClusterFacts, topics: Sequence[TopicFacts] | None
) -> list[Exposure]:
    """The worst first. With topics, a defect that can reach none of them is left out."""
    by_finding: defaultdict[str, list[KnownIssue]] = defaultdict(list)
    for issue in known_issues_of("kafka"):
        if (
            not (issue.plugins and cluster.plugin)
            or cluster.plugin.rpartition(".")[2] in issue.plugins
        ):
            by_finding[issue.finding].append(issue)
    found = []
    for finding, entries in by_finding.items():
        if not (present := [each for each in entries if covers(each.versions, release)]):
            continue
        trigger, first = load_triggers()[finding], min(present, key=lambda e: e.id != finding)
        reached = [
            topic
            for topic in (topics if topics is not None else [None])
            if all(may_hold(condition, topic, cluster) for condition in trigger.reaches)
        ]
        if reached:
            found.append(
                Exposure(
                    finding,
                    worst_impact(e.impact or impact_of(e.requirement, e.kind) for e in present),
                    first.symptom,
                    trigger.reaches,
                    trigger.event,
                    trigger.workaround,
                    first.ticket,
                    _first_release_without(entries, release),
                    None if topics is None else tuple(sorted(t.name for t in reached if t)),
                )
            )
    return sorted(found, key=lambda each: (each.impact.rank, each.finding))


def upgrade_changes(
    release: str, to: str, cluster: ClusterFacts, topics: Sequence[TopicFacts] | None
) -> UpgradeChanges:
    """What is fixed there, what is new there, and what would keep a broker from starting."""
    now, then = ({e.finding: e for e in exposure(each, cluster, topics)} for each in (release, to))
    return UpgradeChanges(
        to,
        tuple(
            each.problem
            for each in unloadable_plugins()
            if each.plugin == cluster.plugin and covers(each.versions, to)
        ),
        tuple(name for name in now if name not in then),
        tuple(each for name, each in then.items() if name not in now),
    )


def _first_release_without(entries: Sequence[KnownIssue], release: str) -> str | None:
    ranges = (text for each in entries for text in (each.versions, *each.right_on))
    named = {
        Version(found) for text in ranges for found in re.findall(r"[0-9]+(?:\.[0-9]+)+", text)
    }
    later = (str(each) for each in sorted(named) if each > Version(release))
    return next((v for v in later if not any(covers(e.versions, v) for e in entries)), None)
