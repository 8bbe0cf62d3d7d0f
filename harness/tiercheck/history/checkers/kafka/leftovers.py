"""A namesake has a new topic ID, and an end of tiering answers for the objects that it left."""

from tiercheck.history.anomalies import Anomalies, Anomaly, anomaly
from tiercheck.history.events import Created, Deleted, Event, Leftovers
from tiercheck.history.model import LogModel
from tiercheck.history.tiers import Tiers


class DeletedTiers:
    """Remembers the tiers of the deleted logs that had this name, by their topic IDs."""

    def __init__(self) -> None:
        self._deleted: dict[str, Tiers] = {}

    def see(self, event: Event, log: LogModel) -> Anomalies:
        """Judges the ID of a topic that takes a deleted one's name."""
        match event:
            case Deleted():
                self._deleted[log.topic_id] = log.tiers
            case Created() if event.topic_id in self._deleted:
                yield anomaly("data-from-deleted-topic", "a new topic ID", "the old one", "same-id")

    def explain(self, orphans: Anomaly, event: Leftovers) -> Anomalies:
        """Tells apart the objects that a disturbed cleanup left when tiering ended."""
        ends = self._deleted[event.topic_id].ends
        owed = {segment_id for end in ends if end.is_disturbed for segment_id in end.segment_ids}
        counted = sum(event.objects_by_segment_id.get(segment_id, 0) for segment_id in owed)
        # The total is counted later, and some may have gone by then.
        if stranded := min(counted, event.objects):
            expected = "no object of a topic whose tiering was turned off"
            yield anomaly("orphan-object", expected, f"{stranded} objects", disturbed=True)
        if others := event.objects - stranded:
            yield orphans._replace(observed=f"{others} objects")
