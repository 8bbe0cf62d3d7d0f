"""Further fields for known issues, about causes that only a long history under faults brings."""

from tiercheck.catalogue.known.kafka.signatures import Fields
from tiercheck.history.anomalies import Anomaly
from tiercheck.history.contents import ReasonToKeep
from tiercheck.history.events import Event, Fetched
from tiercheck.history.model import LogModel
from tiercheck.wire.codes import Isolation


def of_another_design(found: Anomaly, event: Event, log: LogModel) -> Fields:
    """Only what holds is named, since an entry without fields excuses no anomaly that has any."""
    if log.follows_kafka:
        return {}
    holds = {
        "killed": found.kind == "lost-producer-state" and log.chaos.was_killed,
        "transaction_open_at_a_kill": _follows_a_killed_transaction(found, event, log),
        "passed_no_latest_value": _passed_no_latest_value(found, log),
    }
    return {name: True for name, is_held in holds.items() if is_held}


def _follows_a_killed_transaction(found: Anomaly, event: Event, log: LogModel) -> bool:
    """Whether read_committed went wrong in or after a transaction that a kill may have aborted."""
    is_filtered = isinstance(event, Fetched) and event.isolation is Isolation.READ_COMMITTED
    if not (is_filtered and log.chaos.was_killed and found.missed and found.missed.transaction):
        return False
    if found.missed.is_aborted:
        return found.missed.is_in_doubt
    killed = (each for each in log.ledger.transactions.values() if each.may_be_aborted)
    return any(not each.commit and each.may_begin_at <= found.missed.offset for each in killed)


def _passed_no_latest_value(found: Anomaly, log: LogModel) -> bool:
    """Whether the log start of a compacted log has only passed what a cleaner would remove."""
    if found.fields.get("by") != "log start" or not log.was_always_compacted:
        return False
    reasons = (log.reason_to_keep(log.ledger.by_offset[offset]) for offset in found.lost)
    return ReasonToKeep.LATEST_VALUE not in reasons
