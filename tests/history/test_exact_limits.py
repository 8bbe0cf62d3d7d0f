"""What the wide steps add to a history: each anomaly, and a near miss that is legal."""

import pytest

from history.support import (
    COMPACTED,
    HOUR_MS,
    TIERED,
    anomalies,
    fetched,
    later,
    put,
    sealed,
    topic,
    unanswered,
    wrote,
)
from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.history.events import Altered, Bounds, BrokerAltered, Misstep, RequestOutcome
from tiercheck.history.policy import COPY_QUOTA, INDEX_CACHE
from tiercheck.wire.codes import ErrorCode

TOO_LARGE = {"outcome": RequestOutcome.REFUSED, "error": ErrorCode.MESSAGE_TOO_LARGE}
OLD = [sealed(0, age_ms=2 * HOUR_MS), sealed(1)]
NO_COPYING = {"remote.log.copy.disable": "true", "local.retention.bytes": "-2"}
UNDATED = wrote(put(0)._replace(timestamp_ms=-1))


def uploaded(offset):
    return Bounds(highest_upload_begun=offset, highest_upload_finished=offset)


# The anomaly, the events before it, those that show it, and those of the near miss.
CASES = {
    "a segment goes one byte early": (
        "RET-14 removed-too-early",
        [topic(), sealed(0), sealed(1), sealed(2)],
        [Altered({"retention.bytes": "1941"}), Bounds(log_start=1)],
        [Altered({"retention.bytes": "1940"}), Bounds(log_start=1)],
    ),
    "a batch at the limit is refused": (
        "LOG-25 wrong-error",
        [topic({"max.message.bytes": "500"})],
        [wrote(put(0), size_bytes=500, **TOO_LARGE)],
        [wrote(put(0), size_bytes=501, **TOO_LARGE)],
    ),
    "a batch over the limit is taken": (
        "LOG-25 wrong-error",
        [topic({"max.message.bytes": "600"}), Altered({"max.message.bytes": "500"})],
        [events.SettingsApplied(), wrote(put(0), size_bytes=501)],
        [wrote(put(0), size_bytes=501)],
    ),
    "a limit that was lifted goes on": (
        "LOG-15 lost-write",
        [topic({"retention.ms": str(HOUR_MS)}), Altered({"retention.ms": "-1"})],
        [events.SettingsApplied(), *OLD, Bounds(log_start=1)],
        [*OLD, events.SettingsApplied(), Bounds(log_start=1)],
    ),
    "a broker's default beats the topic's own limit": (
        "CFG-09 lost-write",
        [topic(), *OLD, BrokerAltered({"log.retention.ms": "1"})],
        [Bounds(log_start=1)],
        [Altered({"retention.ms": "default"}), Bounds(log_start=1)],
    ),
    "a record without a time expires at once": (
        "LOG-15 lost-write",
        [topic({"retention.ms": str(HOUR_MS)}), UNDATED, sealed(1)],
        [Bounds(log_start=1)],
        [later(Bounds(log_start=1), HOUR_MS)],
    ),
    "a record that is dated ahead is cleaned within the lag": (
        "CMP-05 removed-too-early",
        [],
        [topic(COMPACTED | {"min.compaction.lag.ms": "1"})],
        [topic(COMPACTED)],
    ),
    "uploads go on once copying is disabled": (
        "CFG-05 unexpected-upload",
        [topic(TIERED), sealed(0), Altered(NO_COPYING)],
        [events.SettingsApplied(), sealed(1), sealed(2), uploaded(1)],
        [sealed(1), sealed(2), uploaded(1)],
    ),
    "uploads outrun their quota": (
        "ISO-06 quota-exceeded",
        [topic(TIERED), BrokerAltered({COPY_QUOTA: "10"}), uploaded(-1), *map(sealed, range(3))],
        [uploaded(1)],
        [later(uploaded(1), 70_000)],
    ),
    "a reply for several partitions is too large": (
        "LOG-10 reply-too-large",
        [topic()],
        [events.FetchedSeveral(max_bytes=100, size_bytes=101)],
        [events.FetchedSeveral(max_bytes=100, size_bytes=101, oversized_bytes=101)],
    ),
    "a stale leader epoch is served": (
        "REPL-03 wrong-error",
        [topic(TIERED)],
        [events.Misstepped(Misstep.STALE_EPOCH, 0)],
        [events.Misstepped(Misstep.STALE_EPOCH, ErrorCode.FENCED_LEADER_EPOCH)],
    ),
}
AFTERWARDS = {
    "a record that is dated ahead is cleaned within the lag": [
        wrote(put(0, age_ms=-HOUR_MS)),
        wrote(put(1)),
        sealed(2),
        fetched(0, put(1)),
    ]
}


@pytest.mark.parametrize("name", CASES)
def test_the_anomaly_is_named_and_its_near_miss_is_not(name):
    expected, beginning, anomalous, legal = CASES[name]
    assert anomalies(*beginning, *anomalous, *AFTERWARDS.get(name, ())) == [expected]
    assert anomalies(*beginning, *legal, *AFTERWARDS.get(name, ())) == []


@pytest.mark.parametrize("resumption", [[], [Altered({"remote.storage.enable": "true"})]])
def test_a_record_that_the_end_of_tiering_dropped_shields_no_older_one(resumption):
    young_old_young = [sealed(0), wrote(put(1, age_ms=2 * HOUR_MS)), wrote(put(2), size_bytes=1)]
    history = [
        topic(TIERED | {"local.retention.bytes": "50"}),
        *young_old_young,
        Altered({"local.retention.bytes": "-2"}),
        events.SettingsApplied(),
        Altered({"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"}),
        *resumption,
        Altered({"retention.ms": str(HOUR_MS)}),
    ]
    assert anomalies(*history, Bounds(log_start=2)) == []
    assert len(anomalies(*history, Bounds(log_start=3))) == 1


def test_only_slow_indexes_and_a_cut_cache_together_excuse_empty_replies():
    def stalled(*causes, observed="NONE"):
        missed = events.Awaited(events.Goal.READ, 0, reached=False, observed=observed)
        return bool(anomalies(topic(TIERED), *OLD, *causes, missed))

    slow = events.Faulted(Operation.READ_INDEX, Action.DELAY)
    cut = BrokerAltered({INDEX_CACHE: "600"})
    assert not stalled(slow, cut)
    assert stalled(slow)
    assert stalled(cut)
    assert stalled(slow, cut, events.Healed())
    assert stalled(slow, cut, observed="KAFKA_STORAGE_ERROR")


def test_a_write_that_is_placed_late_does_not_move_the_allowed_eviction_back():
    history = [
        topic(TIERED | {"local.retention.bytes": "900"}),
        wrote(put(0)),
        unanswered(put(1)),
        sealed(2),
        Altered({"local.retention.bytes": "5000"}),
        events.SettingsApplied(),
        fetched(1, put(1)),
    ]
    assert anomalies(*history, Bounds(local_start=2)) == []
    assert anomalies(*history, Bounds(local_start=3)) == ["RET-01 evicted-too-early"]


def test_only_a_transaction_whose_producers_last_batch_may_be_gone_can_be_out_of_order():
    def is_reported(**fields):
        error = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
        refused = wrote(put(0), outcome=RequestOutcome.REFUSED, error=error, **fields)
        return bool(anomalies(topic({"retention.ms": str(HOUR_MS)}), *OLD, refused))

    assert not is_reported(transaction=1, follows_offset=0)
    assert is_reported(transaction=1, follows_offset=1)
    assert is_reported(transaction=1)
    assert is_reported(idempotent=True, follows_offset=0)
