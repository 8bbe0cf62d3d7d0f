"""The offsets that consumer groups may have on one partition."""

from collections import defaultdict
from math import inf

from tiercheck.history.events import Committed, Event, RequestOutcome, Stop, Stopped

NO_OFFSET = -1


class _Group:
    def __init__(self) -> None:
        self.standing: dict[int, float] = {NO_OFFSET: -inf}  # with when each was acknowledged
        self.replaced_ms: dict[int, float] = {}  # when each other offset was last known to be gone
        self.unanswered: set[int] = set()  # such a commit may take effect at any later time


class GroupOffsets:
    """A commit is replaced once another is acknowledged that began after it had ended."""

    def __init__(self) -> None:
        self._groups: defaultdict[str, _Group] = defaultdict(_Group)

    def begin(self, commit: Committed) -> None:
        """Takes a commit whose answer is still to come."""
        self._groups[commit.group].standing[commit.offset] = inf

    def apply(self, event: Event) -> None:
        """Takes the next event."""
        match event:
            case Committed(outcome=RequestOutcome.OK):
                group = self._groups[event.group]
                for offset in [o for o, at_ms in group.standing.items() if at_ms < event.start_ms]:
                    del group.standing[offset]
                    group.replaced_ms[offset] = event.end_ms
                group.standing[event.offset] = event.end_ms
            case Committed():
                self._groups[event.group].unanswered.add(event.offset)
                self._groups[event.group].standing.pop(event.offset, None)
            case Stopped(how=Stop.POWER_LOSS):  # nothing makes a broker sync the groups' offsets
                for group in self._groups.values():
                    group.unanswered.update(group.replaced_ms)

    def allows(self, name: str, offset: int, since_ms: int) -> bool:
        """Whether the group may have had this offset at some time since then."""
        group = self._groups[name]
        is_recent = group.replaced_ms.get(offset, -inf) >= since_ms
        return is_recent or offset in group.standing or offset in group.unanswered

    def was_replaced(self, name: str, offset: int) -> bool:
        """Whether the group once had this offset."""
        return offset in self._groups[name].replaced_ms

    def latest(self, name: str) -> list[int]:
        """The offsets that no acknowledged commit has replaced."""
        return sorted(self._groups[name].standing)
