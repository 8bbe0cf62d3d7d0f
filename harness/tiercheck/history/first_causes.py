"""Reports each defect of a log once, as its first cause, and leaves out what follows from it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tiercheck.history import events
from tiercheck.history.anomalies import Anomaly, registered_kinds
from tiercheck.history.events import Event
from tiercheck.outcomes import Violation

_OLD_DATA = "data-from-deleted-topic"
# What these events show does not rest on which record is at which offset.
_APART_FROM_RECORDS = (
    events.Leftovers | events.StayedDown | events.LeftUnanswered | events.TopicEvent
)


class FirstCauses:
    """Sifts one log's anomalies into `violations`, in which a retracted one becomes None."""

    def __init__(self, violations: list[Violation | None]) -> None:
        self._violations = violations
        self._about_records: list[int] = []  # indexes into `violations`
        self._lookups_by_missed_offset: defaultdict[int, list[int]] = defaultdict(list)
        self._lost: set[int] = set()
        self._wrong_log_ends: set[bool] = set()  # by whether it was too low
        self._has_overstated_log_start = False
        self._is_derailed = False  # the log no longer has its records where the model has them
        self._has_old_data = False

    def sift(
        self, event: Event, found: Sequence[Anomaly], violation_of: Callable[[Anomaly], Violation]
    ) -> None:
        """Takes every event of the log, with all that the checkers found in it."""
        if self._lookups_by_missed_offset and isinstance(event, events.Fetched):
            for record in event.records:  # it is there, so the lookup itself was wrong
                self._lookups_by_missed_offset.pop(record.offset, None)
        if not found:
            return
        kinds = {each.kind for each in found}
        if _OLD_DATA in kinds and not self._has_old_data:
            self._retract(self._about_records)
            self._is_derailed, self._has_old_data = False, True
        is_about_records = not isinstance(event, _APART_FROM_RECORDS)
        if self._is_derailed and is_about_records:
            return
        for each in found:
            if kinds.isdisjoint(registered_kinds()[each.kind].follows) and self._is_news(each):
                if is_about_records:
                    self._about_records.append(len(self._violations))
                if isinstance(event, events.LookedUp) and each.missed:
                    self._lookups_by_missed_offset[each.missed.offset].append(len(self._violations))
                self._violations.append(violation_of(each))
            self._note(each)

    def _is_news(self, found: Anomaly) -> bool:
        if found.lost:
            return not self._lost.issuperset(found.lost)
        if found.fields.get("query") == "log-end":
            return ("too-low" in found.tags) not in self._wrong_log_ends
        if found.kind == "log-start-went-back":
            return not self._has_overstated_log_start
        if "offset-reused" in found.tags or found.fields.get("by") == "the log end":
            return True not in self._wrong_log_ends
        return found.missed is None or found.missed.offset not in self._lost

    def _note(self, found: Anomaly) -> None:
        self._lost.update(found.lost)
        for offset in found.lost:  # no lookup could have named it
            self._retract(self._lookups_by_missed_offset.pop(offset, []))
        if found.fields.get("query") == "log-end":
            self._wrong_log_ends.add("too-low" in found.tags)
        self._has_overstated_log_start |= found.fields.get("by") == "log start"
        is_second_copy = found.kind == "duplicate" and bool(found.tags)
        self._is_derailed |= is_second_copy or found.kind in ("changed-offset", _OLD_DATA)

    def _retract(self, indexes: Sequence[int]) -> None:
        for index in indexes:
            self._violations[index] = None
