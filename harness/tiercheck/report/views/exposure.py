"""The known defects that can reach a cluster, for a terminal."""

from collections.abc import Sequence

from rich.console import Console

from tiercheck.catalogue.exposure import Exposure
from tiercheck.report.text import listed, one_line
from tiercheck.report.views.terminal import print_line


def reach_of(found: Exposure) -> str:
    """The topics by name, or else by what must be true of them."""
    if found.topics is not None:
        return listed(list(found.topics), 6)
    return f"topics with this: {', '.join(found.reaches)}" if found.reaches else "every topic"


def print_exposure(heading: str, exposure: Sequence[Exposure], console: Console) -> None:
    """Prints each defect with its trigger, its workaround and its fix."""
    print_line(f"\n{heading}: {len(exposure) or 'none'}", console, "bold")
    for each in exposure:
        fix = f"fixed in {each.fixed_in}" if each.fixed_in else "not fixed"
        print_line(
            f"  {each.finding} ({', '.join(filter(None, (each.impact.words, each.ticket, fix)))})",
            console,
        )
        for name, text in (
            ("Reaches", reach_of(each)),
            ("When", each.event),
            ("Workaround", each.workaround),
        ):
            print_line(f"    {name}: {one_line(text)}", console)
