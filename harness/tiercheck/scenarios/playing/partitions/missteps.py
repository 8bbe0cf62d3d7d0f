"""Requests that a broker has to refuse, or to answer with an error."""

from collections.abc import Callable
from functools import partial

from tiercheck.history.events import EpochStated, Misstep, Misstepped
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.replica_probe import EpochAnswer, ReplicaProbe
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import expiry_as_stall
from tiercheck.scenarios.playing.client import PASSING_ERRORS, ScenarioClient
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.wire.codes import Isolation, OffsetQuery

_FAR_AHEAD_EPOCHS = 1000


def ask_for_missing(client: ScenarioClient, missing: TopicPartition) -> None:
    """Any answer will do, so only the lack of one is recorded."""
    probe = client.probe
    requests: dict[str, Callable[[], object]] = {
        "Fetch": partial(probe.fetch, {missing: 0}, max_wait_ms=1),
        "ListOffsets": partial(probe.list_offset, missing, OffsetQuery.LOG_END),
    }
    if client.testbed.handle.offers(Capability.DELETE_RECORDS):
        requests["DeleteRecords"] = partial(probe.delete_records, missing, 0)
    for api, request in requests.items():
        with expiry_as_stall(api):
            client.wait.poll(f"the broker answers {api}", partial(client.once, request))


def probe_epochs(reading: Reading, offset: int) -> None:
    """A tiered log knows its leader epochs, wherever the offset is stored."""
    recorder = reading.recorder
    client, log, partition = recorder.client, recorder.log, recorder.partition
    if not (log.follows_kafka and log.policy.tiers) or log.chaos.faults or log.is_throttled():
        return
    replicas = ReplicaProbe(client.session, client.deadlines.request_s)

    def with_epoch(query: OffsetQuery) -> EpochAnswer:
        return client.persist(
            "ListOffsets",
            lambda: replicas.list_offset(client.session.leader_of(partition), partition, query),
        )

    def misstep(request: Misstep, **claims: int) -> None:
        start_ms = client.now_ms()
        error = client.once(
            lambda: replicas.fetch_error(
                client.session.leader_of(partition), partition, offset, **claims
            )
        )
        # Retention may have taken the offset meanwhile.
        is_retained = offset >= reading.ask(OffsetQuery.LOG_START)
        if error is not None and error not in PASSING_ERRORS and is_retained:
            recorder.record(Misstepped, start_ms, request=request, error=error)

    start_ms, start = client.now_ms(), with_epoch(OffsetQuery.LOG_START)
    reading.fetch(max(0, start.offset), Isolation.READ_UNCOMMITTED, max_bytes=1)
    recorder.record(EpochStated, start_ms, offset=start.offset, epoch=start.epoch)
    end = with_epoch(OffsetQuery.LOG_END)
    if end.epoch < 0 or offset > end.offset:
        return
    if end.epoch > 0:
        misstep(Misstep.STALE_EPOCH, epoch=end.epoch - 1)
    misstep(Misstep.UNKNOWN_EPOCH, epoch=end.epoch + _FAR_AHEAD_EPOCHS)
    if client.nodes and log.tiers.is_remote(offset) and not log.tiers.ends:
        placement = client.nodes.placement(partition)
        follower = next(node for node in placement.replicas if node != placement.leader)
        misstep(Misstep.REMOTE_FOLLOWER_FETCH, as_replica=follower)
