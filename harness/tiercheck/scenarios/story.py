"""A played scenario as a short story: each step, what came of it, and what went wrong."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tiercheck.checks.expect import ranges
from tiercheck.history import events
from tiercheck.outcomes import Violation
from tiercheck.scenarios.played import PlayedScenario
from tiercheck.scenarios.steps import OnPartition, OnTopic, Scenario, TopicSetup
from tiercheck.wire.codes import error_name

_MAX_RESULTS_SHOWN = 6


def tell(played: PlayedScenario) -> str:
    """One line for each step, with each anomaly under the step that showed it."""
    scenario = played.scenario
    lines = _setting(scenario)
    anomalies = [*played.known, *(("", violation) for violation in played.new)]
    by_step = played.history.by_step()
    for number in (*range(1, len(scenario.steps) + 1), 0):
        if played.abandoned and number > max(by_step, default=0) + 1:
            continue
        results = list(_results(by_step.get(number, [])))
        if len(results) > _MAX_RESULTS_SHOWN:
            results[_MAX_RESULTS_SHOWN - 2 : -1] = ["..."]
        title = _title(scenario, number) if number else "heal, settle and read everything"
        outcome = f" -> {'; '.join(results)}" if results else ""
        lines.append(f"{number or 'end':>4}  {title}{outcome}")
        first_of_kind: dict[tuple[str, str], Violation] = {}
        for issue, violation in anomalies:
            if violation.step == number:
                first_of_kind.setdefault((violation.kind, issue), violation)
        for (_, issue), violation in first_of_kind.items():
            lines += _anomaly(violation, issue)
    if played.abandoned:
        lines.append(f"The scenario was abandoned: {played.abandoned}")
    return "\n".join(lines)


def _setting(scenario: Scenario) -> list[str]:
    def described(topic: TopicSetup) -> str:
        shape = [f"{topic.partitions} partitions"] * (topic.partitions > 1)
        shape += [f"segments of {scenario.segment_bytes} bytes"] * bool(scenario.segment_bytes)
        settings = (f"{key}={value}" for key, value in topic.settings.items())
        return ", ".join([*shape, *settings]) or "no special settings"

    if scenario.other_topics:
        topics = enumerate(scenario.topics)
        return [f"Topic {number} has {described(topic)}." for number, topic in topics]
    where = f"On {scenario.nodes} nodes and" if scenario.nodes > 1 else "On"
    return [f"{where} a topic with {described(scenario.topics[0])}:"]


def _title(scenario: Scenario, number: int) -> str:
    """The step's own title, after its topic and partition where there is a choice."""
    step, topics, place = scenario.steps[number - 1], scenario.topics, []
    if isinstance(step, OnTopic):
        topic = step.topic % len(topics)
        place += [f"topic {topic}"] * (len(topics) > 1)
        if isinstance(step, OnPartition) and (count := topics[topic].partitions) > 1:
            place.append(f"partition {step.partition % count}")
    return f"[{', '.join(place)}] {step.title()}" if place else step.title()


def _anomaly(violation: Violation, known_issue: str) -> list[str]:
    known = f" (known: {known_issue})" if known_issue else ""
    return [
        f"      !! {violation.requirement} {violation.kind}{known}",
        f"         expected: {violation.expected}",
        f"         observed: {violation.observed}",
    ]


def _results(happened: Sequence[events.Event]) -> Iterator[str]:
    for (kind, *_), run in groupby(happened, key=lambda e: (type(e), e.topic, e.partition)):
        if kind is events.Fetched:
            fetches = [event for event in run if isinstance(event, events.Fetched)]
            read = ranges(record.offset for fetch in fetches for record in fetch.records)
            errors = dict.fromkeys(error_name(fetch.error) for fetch in fetches if fetch.error)
            yield ", ".join([f"read {read}", *errors])
        else:
            yield from filter(None, map(_result, run))


def _result(event: events.Event) -> str | None:
    match event:
        case events.Wrote(outcome=events.RequestOutcome.UNKNOWN):
            return "no answer"
        case events.Wrote(error=0):
            offsets = ranges(record.offset for record in event.records)
            return f"filler at {offsets}" if event.seals else f"at {offsets}"
        case events.Wrote() | events.Altered() | events.Trimmed() | events.Resent() if event.error:
            return error_name(event.error)
        case events.Misstepped() | events.ProducerRefused():
            return f"{event.request} got {error_name(event.error)}"
        case events.BrokerAltered() if event.error:
            return error_name(event.error)
        case events.Committed() | events.Resumed():
            return f"offset {event.offset}" if event.offset >= 0 else "no offset"
        case events.Trimmed():
            return f"log start {event.low_watermark}"
        case events.LookedUp() | events.Resent():
            return f"offset {event.offset}"
        case events.Bounds(local_start=None, last_tiered=None):
            return f"log {event.log_start}..{event.log_end}, stable to {event.last_stable_offset}"
        case events.ProvedRemote():
            return f"offset {event.offset} is read from the store"
        case events.LeftUnanswered():
            return "no answer"
        case events.Bounds():
            return (
                f"log {event.log_start}..{event.log_end}, local from {event.local_start}, "
                f"tiered to {event.last_tiered}, stable to {event.last_stable_offset}"
            )
        case events.Stopped():
            return f"up again after the {event.how}"
        case events.StayedDown():
            return f"still down after the {event.how}"
        case events.NodeLeft():
            return f"node {event.node} is away"
        case events.NodeReturned():
            return f"node {event.node} is back"
        case events.Placed():
            return f"node {event.leader} leads {event.replicas}"
        case events.Leftovers():
            return f"{event.objects} objects left"
    return None
