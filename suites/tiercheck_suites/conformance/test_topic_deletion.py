"""DEL: a deleted topic's remote data goes in the background, and nothing else does."""

from collections import defaultdict

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Expired,
    Operation,
    Topic,
    Waits,
    at_least,
    broken,
    disruptive,
    expect,
    expect_equal,
    expect_error,
    format_id,
    let_tiering_run,
    needs,
    nothing,
    only_if_owed,
    only_with,
    remote_log_metadata,
    requirement,
)
from tiercheck_suites.designs import follows_kip_405, let_cleanup_run
from tiercheck_suites.disturbed_uploads import DisturbedUpload
from tiercheck_suites.held_deletes import delete_despite_the_store

pytestmark = needs(Capability.TIERING)

_State = remote_log_metadata.SegmentState


def _tiered_topic(cluster: Cluster, *, name: str | None = None, partitions: int = 1) -> Topic:
    """With every upload finished: one in flight may outlive the clean-up."""
    topic = cluster.create_topic(TIERED, name=name, partitions=partitions)
    last_offsets = [log.fill(2)[-1].last_offset for log in topic.logs]
    for log, offset in zip(topic.logs, last_offsets, strict=True):
        log.wait_until_only_remote(offset)
    return topic


def _promise_no_objects(topic: Topic, wait: Waits) -> None:
    promise = "the deleted topic has no objects left"
    wait.for_promise("orphan-object", promise, lambda: len(topic.object_keys()), nothing)


@requirement("DEL-01")
@needs(Control.GATE)
@disruptive
def test_deletion_does_not_wait_for_the_store(cluster: Cluster, wait: Waits) -> None:
    topic = _tiered_topic(cluster)
    hold = cluster.faults.hold(Operation.DELETE, topic)
    delete_despite_the_store(topic, wait)
    hold.wait_until_hit()
    if cluster.has(Control.STORE):
        wait.witness("its objects were still there", bool(topic.object_keys()))


@requirement("DEL-02")
@needs(Control.STORE)
def test_every_object_of_every_partition_is_removed(cluster: Cluster, wait: Waits) -> None:
    topic = _tiered_topic(cluster, partitions=3)
    wait.witness("each partition has objects", all(log.stored_segments() for log in topic.logs))
    topic.delete()
    _promise_no_objects(topic, wait)


@requirement("DEL-02")
@needs(Control.STORE, Control.UPLOADS)
@only_with(Capability.COPY_LAG)
@pytest.mark.parametrize("due_by", ["size", "age"])
def test_objects_are_removed_whatever_made_them_due(
    cluster: Cluster, wait: Waits, due_by: str
) -> None:
    lag_bytes = 2 * cluster.dialect.segment_bytes if due_by == "size" else -1
    lags = {"remote.copy.lag.ms": HOUR_MS, "remote.copy.lag.bytes": lag_bytes}
    log = cluster.tiered_log({**KEEP_LOCAL, **lags})
    first = log.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS * (due_by == "age"))
    log.fill(3)
    log.wait_until_uploaded(first.last_offset)
    let_tiering_run(cluster)  # an upload in flight may outlive the clean-up
    log.topic.delete()
    _promise_no_objects(log.topic, wait)


@requirement("DEL-03")
def test_cleanup_spares_similar_names_and_a_namesake(cluster: Cluster, wait: Waits) -> None:
    name = cluster.new_name()
    # "t-0" is also how partition 0 of "t" is spelt in folder names and object keys.
    old, *spared = (_tiered_topic(cluster, name=name + suffix) for suffix in ("", "-0", "-1"))
    old.delete()
    spared.append(_tiered_topic(cluster, name=name))
    if cluster.has(Control.STORE):
        wait.until("the old topic's objects are gone", old.object_keys, nothing)
    let_cleanup_run(cluster)  # a clean-up that reaches too far may get to the others later
    for topic in spared:
        topic.logs[0].expect_ledger()  # their first read, so no cache can hide a loss


@requirement("DEL-03")
@needs(Control.GATE)
@pytest.mark.parametrize("upload", ["goes-on", "fails"])
def test_deleting_a_topic_in_mid_upload_stops_no_other_upload(
    cluster: Cluster, wait: Waits, upload: str
) -> None:
    doomed, other = cluster.tiered_log(), cluster.tiered_log()
    hold = cluster.faults.hold(Operation.COPY, doomed.topic)
    DisturbedUpload(cluster, doomed)
    hold.wait_until_hit()
    doomed.topic.delete()
    failure = cluster.faults.fail(Operation.COPY, doomed.topic) if upload == "fails" else None
    hold.heal()
    if failure is not None:
        failure.wait_until_hit()
        failure.heal()  # the object may hold other topics' records too, and is then sent again
    for _ in range(2):  # the first may be under way before the broker notices the loss
        uploaded = at_least(other.write_segment().last_offset)
        wait.for_promise("stalled-upload", "another topic is uploaded", other.last_tiered, uploaded)


@requirement("DEL-04")
def test_a_recreated_topic_starts_afresh(cluster: Cluster, wait: Waits) -> None:
    old = _tiered_topic(cluster)
    old.logs[0].expect_ledger()  # fills any cache that goes by name and offset
    old.delete()
    new = cluster.create_topic(TIERED, name=old.name)
    log = new.logs[0]
    start = log.log_start()
    expect_equal("data-from-deleted-topic", "the new topic's log end", log.log_end(), start)
    log.fill_remote(2)
    if {r.offset for r in log.ledger.records} & {r.offset for r in old.logs[0].ledger.records}:
        wait.witness("the new topic has other records at the same offsets")
    log.expect_ledger(start)


@requirement("DEL-04")
@only_if_owed("DEL-05")
def test_a_recreated_topic_has_a_new_id_and_begins_at_zero(cluster: Cluster, wait: Waits) -> None:
    old = cluster.tiered_log()
    old.write(*old.entries())
    old.topic.delete()
    new = cluster.create_topic(TIERED, name=old.topic.name)
    expect(new.id != old.topic.id, "data-from-deleted-topic", "a new topic ID", "the old one")
    span = (new.logs[0].log_start(), new.logs[0].log_end())
    expect_equal("data-from-deleted-topic", "(log start, log end)", span, (0, 0))
    wait.witness("the deleted topic of that name had records")


@requirement("DEL-05")
@needs(Capability.METADATA_TOPIC)
def test_each_segments_removal_is_recorded(cluster: Cluster, wait: Waits) -> None:
    positions = {reader: reader.log_end() for reader in cluster.readers(remote_log_metadata.TOPIC)}
    topic = _tiered_topic(cluster)
    states: defaultdict[str, list[_State]] = defaultdict(list)

    def read_on() -> list[list[str]]:
        for reader, position in positions.items():
            for record in reader.read(position):
                positions[reader] = record.offset + 1
                event = remote_log_metadata.decode_event(record.value) if record.value else None
                if event and format_id(event.segment.topic_id) == topic.id:
                    states[format_id(event.segment.id)].append(event.state)
        return [[state.name for state in dict.fromkeys(seen)] for seen in states.values()]

    life = [state.name for state in _State]
    wait.until("the uploads are recorded", read_on, lambda lives: life[:2] in lives)
    topic.delete()
    wait.for_promise(
        "deletion-not-recorded",
        "each segment's records end with DELETE_SEGMENT_STARTED, then DELETE_SEGMENT_FINISHED",
        read_on,
        lambda lives: all(each[-2:] == life[-2:] for each in lives),
    )


@requirement("DEL-10")
@needs(Control.GATE, Control.STORE)
@disruptive
def test_a_namesake_works_while_the_old_cleanup_is_pending(cluster: Cluster, wait: Waits) -> None:
    old = _tiered_topic(cluster)
    hold = cluster.faults.hold(Operation.DELETE, old)
    delete_despite_the_store(old, wait)
    hold.wait_until_hit()

    answer = cluster.try_create_topic(TIERED, name=old.name)
    expect_error("CreateTopics while the old cleanup is pending", answer.error, ErrorCode.NONE)
    promise = "the new topic is served while the store holds the old one's deletes"

    def serving_error() -> str | None:
        return cluster.serving_error(old.name)

    try:
        wait.until(promise, serving_error, nothing, within_s=wait.deadlines.prompt_s)
    except Expired as expired:
        if expired.starved:
            raise
        hold.heal()
        wait.until("it is served once they are released", serving_error, nothing)
        raise broken(
            "topic-unusable",
            expected=promise,
            observed=expired.observed,
            error=str(expired.last),
            until="the held delete is released",
        ) from None

    log = cluster.open_topic(old.name).logs[0]
    log.fill_remote(1)
    wait.witness("the old objects are still there", bool(old.object_keys()))
    log.expect_ledger()
    keys = log.topic.object_keys()
    hold.heal()
    wait.until("the old objects are gone", old.object_keys, nothing)
    if follows_kip_405(cluster):
        expect_equal("lost-object", "the new topic's objects", log.topic.object_keys(), keys)
    log.expect_ledger()
