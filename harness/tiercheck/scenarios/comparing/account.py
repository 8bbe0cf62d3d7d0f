"""Tells the user how two brokers' replies to one scenario differ."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tiercheck.scenarios.comparing.differences import Difference
from tiercheck.scenarios.steps import Scenario

_MOST_SHOWN = 4  # of one step


def tell_differences(
    scenario: Scenario, differences: Sequence[Difference], targets: tuple[str, str]
) -> Iterator[str]:
    """A line for each step with a difference, and under it each question with both answers."""
    for step, of_step in groupby(differences, key=lambda each: each.step):
        found = list(of_step)
        title = scenario.steps[step - 1].title() if step else "heal, settle and read everything"
        yield f"{step or 'end':>4}  {title}"
        for each in found[:_MOST_SHOWN]:
            cause = f"explained by {each.explained_by}" if each.explained_by else "unexplained"
            yield f"      <> {each.question} ({cause})"
            for target, answer in zip(targets, each.answers, strict=True):
                yield f"         {target}: {answer}"
        if len(found) > _MOST_SHOWN:
            yield f"      and {len(found) - _MOST_SHOWN} more"
