"""Settings of tiering that Kafka's design rules out are refused."""

from collections.abc import Mapping

from tiercheck.history.anomalies import Anomalies
from tiercheck.history.checkers.refusals import unlike_owed
from tiercheck.history.events import Altered, BrokerAltered, Event
from tiercheck.history.model import LogModel
from tiercheck.history.policy import Policy, stated_limits
from tiercheck.wire.codes import ErrorCode


def see(event: Event, log: LogModel) -> Anomalies:
    """Judges the answer to a change of settings."""
    match event:
        case Altered() if rule := _broken_rule(log, log.settings_after(event)):
            yield from unlike_owed(event.error, rule, ErrorCode.INVALID_CONFIG)
        case BrokerAltered(error=0) if not log.may_compact_tiered and not log.policy.compacts:
            if (after := Policy.of(log.settings_after(event))).tiers and after.compacts:
                yield from unlike_owed(0, "tiering with compaction", ErrorCode.INVALID_CONFIG)


def _broken_rule(log: LogModel, settings: Mapping[str, str]) -> str | None:
    before, after = log.policy, Policy.of(settings)
    total, local = stated_limits(settings)
    if not after.tiers:
        if before.tiers and settings.get("remote.log.delete.on.disable") != "true":
            return "turning tiering off without remote.log.delete.on.disable"
    elif after.compacts and not log.may_compact_tiered:
        return "tiering with compaction"
    elif local.age_ms > total.age_ms or local.size_bytes > total.size_bytes:
        return "a local limit above the total"
    elif not after.uploads and local != total:
        return "disabled copies with unequal limits"
    return None
