"""The meters of uploads, and copy lag."""

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    Metric,
    Operation,
    attributed_to,
    full_profile,
    let_tiering_run,
    needs,
    only_with,
    own_cluster,
    requirement,
)
from tiercheck_suites.metrics.truth import ABOVE_ZERO, bytes_between, copy_lag, fill_uploaded

pytestmark = [
    needs(Capability.TIERING, Control.METRICS, Control.UPLOADS),
    only_with(Capability.SEGMENTS),
]


@requirement("MET-01")
def test_uploaded_bytes_are_counted(cluster: Cluster) -> None:
    topic = cluster.create_topic({**TIERED, **KEEP_LOCAL}, partitions=2)
    size_bytes = sum(fill_uploaded(log)[Metric.REMOTE_BYTES] for log in topic.logs)
    cluster.metrics.expect("after uploads", {Metric.COPY_BYTES: size_bytes}, topic=topic)


@requirement("MET-01")
@full_profile
@own_cluster({})  # so that no other topic adds to the total, or takes its share away
def test_the_total_counts_each_uploaded_byte_once(cluster: Cluster) -> None:
    before = cluster.metrics.read(Metric.COPY_BYTES)[Metric.COPY_BYTES]
    logs = [cluster.tiered_log(KEEP_LOCAL) for _ in range(2)]
    size_bytes = sum(fill_uploaded(log)[Metric.REMOTE_BYTES] for log in logs)
    cluster.metrics.expect("in the total", {Metric.COPY_BYTES: before + size_bytes})


@requirement("MET-01")
@needs(Control.PLUGIN_FAULTS)
def test_each_upload_is_counted_once(cluster: Cluster) -> None:
    log, other = cluster.tiered_log(KEEP_LOCAL), cluster.tiered_log(KEEP_LOCAL)
    fill_uploaded(log)
    other.wait_until_uploaded(other.write_segment().last_offset)
    for topic in (log.topic, other.topic):
        truth = {Metric.COPY_REQUESTS: len(topic.store_calls(Operation.COPY))}
        cluster.metrics.expect("after uploads", truth, topic=topic)


@requirement("MET-02")
@needs(Control.PLUGIN_FAULTS)
def test_failed_uploads_are_counted(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    fill_uploaded(log)
    cluster.metrics.expect("before any failure", {Metric.COPY_ERRORS: 0}, topic=log.topic)
    outage = cluster.faults.fail(Operation.COPY, log.topic)
    last = log.write_segment()
    outage.wait_until_hit(3)
    outage.heal()
    log.wait_until_uploaded(last.last_offset)
    truth = {
        Metric.COPY_ERRORS: len(outage.hits()),
        Metric.COPY_REQUESTS: len(log.topic.store_calls(Operation.COPY)),
        Metric.COPY_BYTES: bytes_between(log, 0, last.filler.offset),
    }
    cluster.metrics.expect("after failed uploads", truth, topic=log.topic)


@requirement("MET-03")
@needs(Control.GATE)
def test_copy_lag_falls_as_a_backlog_is_uploaded(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    hold = cluster.faults.hold(Operation.COPY, log.topic)
    first = log.write_segment()
    hold.wait_until_hit()  # so that the broker finds the later segments together, in its next round
    last = log.write_segment()
    for segments, start, when in (
        (2, first.filler.offset, "at the start of a backlog"),
        (1, last.records[0].offset, "part-way through a backlog"),
    ):
        earlier, hold = hold, cluster.faults.hold(Operation.COPY, log.topic, from_offset=start)
        earlier.heal()
        hold.wait_until_hit()
        backlog = copy_lag(segments, bytes_between(log, start, last.filler.offset))
        cluster.metrics.expect(when, backlog, topic=log.topic)
    hold.heal()
    log.wait_until_uploaded(last.last_offset)
    cluster.metrics.expect("once all is uploaded", copy_lag(), topic=log.topic)


@requirement("MET-03")
@needs(Control.GATE)
@pytest.mark.parametrize("uploads", ["fail", "hang"])
def test_copy_lag_rises_while_no_upload_succeeds(cluster: Cluster, uploads: str) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    fill_uploaded(log)
    start = log.ledger.records[-1].offset
    inject = cluster.faults.fail if uploads == "fail" else cluster.faults.hold
    outage = inject(Operation.COPY, log.topic)
    log.write(*log.entries())  # which seals the last filler's segment
    outage.wait_until_hit()
    last = log.write_segment()
    backlog = copy_lag(2, bytes_between(log, start, last.filler.offset))
    cluster.metrics.expect(f"while uploads {uploads}", backlog, topic=log.topic)
    outage.heal()
    log.wait_until_uploaded(last.last_offset)
    cluster.metrics.expect("once all is uploaded", copy_lag(), topic=log.topic)


@requirement("MET-03")
def test_an_uploaded_segment_of_one_record_is_no_copy_lag(cluster: Cluster) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    filler = log.write_segment().filler
    log.seal()
    log.wait_until_uploaded(filler.offset)
    let_tiering_run(cluster)
    cluster.metrics.expect("after the upload of a single record", copy_lag(), topic=log.topic)


def _show_that_copy_lag_is_served(cluster: Cluster) -> None:
    """An absent series reads as 0, which is all that MET-04 expects."""
    log = cluster.tiered_log(KEEP_LOCAL)
    first_hold = cluster.faults.hold(Operation.COPY, log.topic)
    filler = log.write_segment().filler
    first_hold.wait_until_hit()
    log.write_segment()
    hold = cluster.faults.hold(Operation.COPY, log.topic, from_offset=filler.offset)
    first_hold.heal()
    hold.wait_until_hit()
    with attributed_to("MET-03"):
        backlog = dict.fromkeys(copy_lag(), ABOVE_ZERO)
        cluster.metrics.expect("at the start of a backlog", backlog, topic=log.topic)
    hold.heal()


@requirement("MET-04")
@needs(Control.GATE)
@only_with(Capability.TRANSACTIONS)
def test_what_an_open_transaction_holds_back_is_no_copy_lag(cluster: Cluster) -> None:
    _show_that_copy_lag_is_served(cluster)
    log = cluster.tiered_log(KEEP_LOCAL)
    # So that the broker has the later segments by the time that it finishes this one.
    upload = cluster.faults.hold(Operation.COPY, log.topic)
    log.write(*log.entries())
    transaction = cluster.transactional_writer()
    filler = log.seal(by=transaction)
    log.fill(2)
    upload.wait_until_hit()
    upload.heal()
    log.wait_until_uploaded(filler.offset - 1)
    let_tiering_run(cluster)
    cluster.wait.witness("the transaction is open", log.last_stable_offset() == filler.offset)
    cluster.metrics.expect("behind an open transaction", copy_lag(), topic=log.topic)


@requirement("MET-04")
@needs(Control.GATE)
@only_with(Capability.COPY_LAG)
def test_what_is_too_young_to_upload_is_no_copy_lag(cluster: Cluster) -> None:
    _show_that_copy_lag_is_served(cluster)
    log = cluster.tiered_log({**KEEP_LOCAL, "remote.copy.lag.ms": 10 * HOUR_MS})
    old = log.write_segment(log.entries(at_ms=cluster.now_ms() - 2 * HOUR_MS))
    log.fill(2)
    log.topic.alter({"remote.copy.lag.ms": HOUR_MS})
    log.wait_until_uploaded(old.last_offset)
    let_tiering_run(cluster)
    cluster.wait.witness("young segments are held back", log.last_tiered() <= old.filler.offset)
    cluster.metrics.expect("within remote.copy.lag.ms", copy_lag(), topic=log.topic)
