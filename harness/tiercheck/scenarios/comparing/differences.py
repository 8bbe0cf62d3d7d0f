"""Where two brokers answered one scenario differently, and which requirement explains that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tiercheck.history.events import Created, LookedUp
from tiercheck.scenarios.comparing.replies import StepReplies, replies_in
from tiercheck.scenarios.played import PlayedScenario


class Difference(NamedTuple):
    """One question with two answers."""

    step: int  # 0 for the closing of the scenario
    question: str
    answers: tuple[str, str]
    explained_by: str | None  # a requirement that one of the brokers broke by then


@dataclass
class ReplyComparison:
    """What two plays of one scenario have shown."""

    compared: int = 0  # answers
    differences: list[Difference] = field(default_factory=list)
    parted_at: int | None = None  # the step from which the logs may legally differ

    @property
    def unexplained(self) -> list[Difference]:
        """Each is a hole in the catalogue, or a bug that no checker sees."""
        return [each for each in self.differences if each.explained_by is None]


def compare_replies(one: PlayedScenario, other: PlayedScenario) -> ReplyComparison:
    """Compares step by step, for as long as both logs must hold the same."""
    designs = [_design_of(played) for played in (one, other)]
    by_offset = designs[0] == designs[1] and all(follows for follows, _ in designs[0])
    ours, theirs = (replies_in(each.history, by_offset=by_offset) for each in (one, other))
    comparison = ReplyComparison()
    for step in _order_of_steps(one):
        first, second = (each.get(step, StepReplies()) for each in (ours, theirs))
        if first.changes != second.changes or first.is_in_doubt or second.is_in_doubt:
            comparison.parted_at = step
            break
        has_parted = first.to_changes != second.to_changes
        asked = (first.to_changes, second.to_changes)
        if not has_parted:
            asked = (first.to_changes | first.to_reads, second.to_changes | second.to_reads)
        for question in filter(asked[1].__contains__, asked[0]):
            comparison.compared += 1
            if (answers := (asked[0][question], asked[1][question]))[0] != answers[1]:
                cause = next((c for each in (one, other) for c in _causes(each, step)), None)
                comparison.differences.append(Difference(step, question, answers, cause))
        if has_parted:
            break
    return comparison


def _design_of(played: PlayedScenario) -> set[tuple[bool, int]]:
    created = (event for event in played.history.events if isinstance(event, Created))
    return {(event.follows_kafka, event.segment_bytes) for event in created}


def _order_of_steps(played: PlayedScenario) -> list[int]:
    return [*range(1, len(played.scenario.steps) + 1), 0]


def _causes(played: PlayedScenario, step: int) -> Iterator[str]:
    """A breach is reported once, so it explains later steps too. A wrong lookup leaves no trace."""
    order, by_step = _order_of_steps(played), played.history.by_step()

    def is_lookup(number: int) -> bool:
        return any(isinstance(event, LookedUp) for event in by_step.get(number, ()))

    for violation in (*played.new, *(violation for _, violation in played.known)):
        at = violation.step or 0
        if order.index(at) <= order.index(step) and (is_lookup(step) or not is_lookup(at)):
            yield violation.requirement or violation.kind
