"""A group resumes at the offset that it committed last."""

from tiercheck.history.anomalies import Anomalies, anomaly
from tiercheck.history.events import Event, Resumed
from tiercheck.history.portable_log import PortableLog


def see(event: Event, log: PortableLog) -> Anomalies:
    """Judges the offset that a member is told when it is given the partition."""
    if isinstance(event, Resumed) and not log.groups.allows(
        event.group, event.offset, event.start_ms
    ):
        latest = log.groups.latest(event.group)
        expected = f"the group's committed offset, {' or '.join(map(str, latest))}"
        is_old = log.groups.was_replaced(event.group, event.offset)
        tags = ["rewound"] if is_old and 0 <= max(latest, default=-1) < event.offset else []
        yield anomaly("stale-group-offset", expected, event.offset, *tags)
