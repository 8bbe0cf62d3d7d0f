"""Finds the requirement that an anomaly breaks, by the `breaks` rows of anomalies.toml."""

from collections.abc import Callable
from math import inf

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.anomalies import Anomaly, registered_kinds
from tiercheck.history.chaos import READS
from tiercheck.history.model import LogModel
from tiercheck.history.policy import CLEANER_QUOTA, FETCH_QUOTA, INHERITED, Limits, stated_limits

# What a row may ask of the log. Without "-now", a setting counts if it was ever in force.
LOG_CONDITIONS: dict[str, Callable[[LogModel], object]] = {
    "kafka-design": lambda log: log.follows_kafka,
    "tiered": lambda log: log.allowed.tiers,
    "tiered-now": lambda log: log.policy.tiers,
    "began-tiered": lambda log: log.tiers.began_tiered,
    "tiering-ended": lambda log: log.tiers.ends,
    "compacted": lambda log: log.allowed.compacts,
    "compacted-now": lambda log: log.policy.compacts,
    "remote-rewritten": lambda log: log.tiers.rewrites_remote_segments,
    "max-lag-now": lambda log: log.policy.has_max_compaction_lag,
    "size-limit": lambda log: log.allowed.total.size_bytes < inf,
    "age-limit": lambda log: log.allowed.total.age_ms < inf,
    "age-limit-now": lambda log: log.policy.total.age_ms < inf,
    "stated-limit": lambda log: stated_limits(log.settings)[0] != Limits(),
    "cleanup": lambda log: log.allowed.compacts or log.greatest_log_start() >= log.ledger.least_end,
    "transactions": lambda log: log.ledger.transactions,
    "open-transaction": lambda log: log.ledger.first_open_offset < inf,
    "stopped": lambda log: log.chaos.stops,
    "killed": lambda log: log.chaos.was_killed,
    "reads-faulted": lambda log: log.chaos.was_faulted(*READS),
    "reads-faulted-now": lambda log: log.chaos.is_faulty(*READS),
    "uploads-faulted": lambda log: log.chaos.was_faulted(Operation.COPY),
    "uploads-faulted-now": lambda log: log.chaos.is_faulty(Operation.COPY),
    "deletes-faulted": lambda log: log.chaos.was_faulted(Operation.DELETE),
    "new-leader": lambda log: log.chaos.leader_changes,
    "returned-leader": lambda log: log.chaos.leader in log.chaos.were_away,
    "rebuilt-leader": lambda log: log.allowed.tiers and log.chaos.leader_may_be_rebuilt,
    "dropped-replica": lambda log: log.chaos.has_dropped_a_replica,
    "neighbour-deleted": lambda log: log.chaos.has_lost_a_neighbour,
    "reads-held": lambda log: any((read, Action.HOLD) in log.chaos.past_faults for read in READS),
    "reads-delayed-now": lambda log: any((r, Action.DELAY) in log.chaos.faults for r in READS),
    "fetch-quota-now": lambda log: log.is_throttled(FETCH_QUOTA),
    "cleaner-quota-now": lambda log: log.is_throttled(CLEANER_QUOTA),
    "broker-default-now": lambda log: any(n in log.broker_settings for n, _ in INHERITED.values()),
    "internal-topics-reloaded": lambda log: log.chaos.has_loaded_cleaned_topics,
}


def broken_requirement(found: Anomaly, log: LogModel) -> str:
    """The requirement of the first row of the anomaly's kind whose conditions all hold."""
    holding = {name for name, holds in LOG_CONDITIONS.items() if holds(log)}
    holding |= {*found.tags, *(f"{name}={value}" for name, value in found.fields.items())}
    return next(
        requirement
        for requirement, *conditions in registered_kinds()[found.kind].breaks
        if all(
            (each.removeprefix("not ") in holding) != each.startswith("not ") for each in conditions
        )
    )
