"""DEL-07 to DEL-10: a deleted topic's clean-up outlasts faults, and holds up nothing."""

from collections.abc import Sequence
from contextlib import suppress

from tiercheck.api import (
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Inconclusive,
    Operation,
    PromiseBroken,
    Topic,
    Waits,
    attributed_to,
    disruptive,
    expect_error,
    full_profile,
    needs,
    nothing,
    own_cluster,
    remote_log_metadata,
    requirement,
    three_nodes,
)
from tiercheck_suites.designs import retry_deadline_s
from tiercheck_suites.held_deletes import delete_despite_the_store

pytestmark = needs(Capability.TIERING, Control.GATE)


def _tiered_topic(cluster: Cluster, on: Sequence[int] = ()) -> Topic:
    """With its upload finished: one in flight may outlive the clean-up."""
    log = cluster.tiered_log(on=on)
    log.fill_remote(1)
    return log.topic


def _promise_cleanup(
    cluster: Cluster, topic: Topic, disturbed_by: str, on: Sequence[int] = ()
) -> None:
    wait = cluster.wait
    with wait.summarised("meanwhile a control topic was deleted and cleaned up"):
        control = _tiered_topic(cluster, on)
        control.delete()
        with attributed_to("DEL-02"):
            promise = "an undisturbed topic's objects go"
            wait.for_promise("orphan-object", promise, control.object_keys, nothing)
    wait.for_promise(
        "orphan-object",
        "the deleted topic has no objects left",
        lambda: len(topic.object_keys()),
        nothing,
        within_s=retry_deadline_s(cluster),
        disturbed_by=disturbed_by,
    )


@requirement("DEL-07")
@needs(Control.STORE)
def test_cleanup_resumes_after_refused_deletes(cluster: Cluster, wait: Waits) -> None:
    topic = _tiered_topic(cluster)
    fault = cluster.faults.fail(Operation.DELETE, topic)
    delete_despite_the_store(topic, wait)
    fault.wait_until_hit()
    wait.witness("its objects are still there", bool(topic.object_keys()))
    fault.heal()
    _promise_cleanup(cluster, topic, "failed deletes")


@requirement("DEL-08")
@needs(Control.STORE, Control.RESTART)
@own_cluster({})  # it mostly waits, which other checks need not do with it
def test_cleanup_resumes_after_a_kill(cluster: Cluster, wait: Waits) -> None:
    topic = _tiered_topic(cluster)
    hold = cluster.faults.hold(Operation.DELETE, topic)
    delete_despite_the_store(topic, wait)
    hold.wait_until_hit()
    wait.witness("its objects are still there", bool(topic.object_keys()))
    cluster.restart(kill=True)
    hold.heal()
    _promise_cleanup(cluster, topic, "a stop of the broker")


@requirement("DEL-08")
@three_nodes
@disruptive
@needs(Control.STORE)
def test_a_topic_deleted_while_its_only_replica_is_down_is_cleaned_up(cluster: Cluster) -> None:
    topic = _tiered_topic(cluster, on=[3])
    cluster.wait.witness("the store holds its objects", bool(topic.object_keys()))
    cluster.nodes.stop(3)
    topic.delete()
    cluster.nodes.bring_back(3)
    _promise_cleanup(cluster, topic, "a stop of the broker", on=[3])


@requirement("DEL-09")
@disruptive
def test_another_topic_is_created_during_a_slow_cleanup(cluster: Cluster, wait: Waits) -> None:
    old = _tiered_topic(cluster)
    hold = cluster.faults.hold(Operation.DELETE, old)
    delete_despite_the_store(old, wait)
    hold.wait_until_hit()
    name = cluster.new_name()
    error = cluster.try_create_topic(PLAIN, name=name).error
    expect_error("CreateTopics during a slow cleanup", error, ErrorCode.NONE)
    wait.for_promise(
        "metadata-stalled",
        "a new topic is served while the store holds another's deletes",
        lambda: cluster.serving_error(name),
        nothing,
        within_s=wait.deadlines.prompt_s,
        delete_held=True,
    )
    log = cluster.open_topic(name).logs[0]
    log.write(*log.entries())
    log.expect_ledger()


def _leader_of_the_segment_metadata(cluster: Cluster) -> int:
    """Cleanup writes there, so this node has the most to catch up with. Else any will do."""
    if not cluster.has(Capability.METADATA_TOPIC):
        return 1
    return cluster.nodes.placement(cluster.readers(remote_log_metadata.TOPIC)[0].name).leader


@requirement("DEL-09")
@three_nodes
@disruptive
@needs(Control.CUT_OFF_NODE)
def test_a_leader_that_returns_to_a_deleted_topic_catches_up(cluster: Cluster, wait: Waits) -> None:
    nodes = cluster.nodes
    absentee = _leader_of_the_segment_metadata(cluster)
    successor = min(set(nodes.addresses) - {absentee})
    # Kafka gives up on a partition after a timeout, which the targets shorten to seconds. It takes
    # this many for the stalls together to outlast the deadline.
    deleted = cluster.create_topic(TIERED, partitions=8, on=[absentee, successor])
    for log in deleted.logs:
        log.fill_remote(1)
    bystander = cluster.plain_log(on=[absentee, successor])
    for log in (*deleted.logs, bystander):
        nodes.wait_until_in_sync(log.name, successor)
        nodes.confirm_leader(log.name, absentee)
    nodes.cut_off(absentee)
    deleted.delete()
    nodes.begin_return(absentee)

    def in_sync() -> list[int]:
        view = nodes.probe.view(nodes.addresses[successor], bystander.topic.name)
        return sorted(view.placements[bystander.name].in_sync)

    try:
        wait.for_promise(
            "metadata-stalled",
            f"node {absentee} is back in the ISR of another topic",
            in_sync,
            lambda now: absentee in now,
            after="a deletion in its absence",
        )
    except PromiseBroken:
        with suppress(Inconclusive):  # which must not replace the violation
            nodes.kill(absentee)  # or the next check would find it stalled
        raise


@requirement("DEL-10")
@needs(Control.RESTART)
@own_cluster({})
@full_profile
def test_a_topic_deleted_just_after_a_restart_frees_its_name(cluster: Cluster, wait: Waits) -> None:
    """The broker may have yet to load the topic's segment metadata."""
    old = _tiered_topic(cluster)
    cluster.restart()
    wait.until("the topic is served again", lambda: cluster.serving_error(old.name), nothing)
    old.delete()
    wait.for_promise(
        "name-stays-taken",
        "CreateTopics accepts the deleted topic's name",
        lambda: cluster.try_create_topic(TIERED, name=old.name),
        lambda answer: answer.accepted,
        deleted="just after a restart",
    )
    log = cluster.open_topic(old.name).logs[0]
    log.fill_remote(1)
    log.expect_ledger()
