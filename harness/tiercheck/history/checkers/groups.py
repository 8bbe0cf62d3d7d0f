"""A group resumes at the offset that it committed last."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Event, Resumed
from tiercheck.history.portable_log import PortableLog


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges the offset that a member is told when it is given the partition."""
    if isinstance(event, Resumed) and not log.groups.allows(
        event.group, event.offset, event.start_ms
    ):
        latest = " or ".join(map(str, log.groups.latest(event.group)))
        yield anomaly("stale-group-offset", f"the group's committed offset, {latest}", event.offset)
