"""ISO: a slow store holds up only the requests that need it, and those not for ever."""

from collections.abc import Callable
from typing import TypeVar

from tiercheck.api import (
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    Entry,
    ErrorCode,
    FetchReply,
    Isolation,
    Log,
    NotApplicable,
    Operation,
    Quirk,
    SideClient,
    SideRequest,
    Waits,
    at_least,
    delivered_records,
    disruptive,
    error_name,
    exclusive,
    expect,
    expect_equal,
    expect_error,
    expect_records,
    needs,
    own_cluster,
    requirement,
)
from tiercheck_suites.chaos.live_traffic import expect_live_traffic
from tiercheck_suites.designs import unread_remote_log

pytestmark = needs(Capability.TIERING)

T = TypeVar("T")

_REMOTE_WAIT = "remote.fetch.max.wait.ms"
_CROWD = 24  # more than Kafka's ten reader threads and eight request threads together
_SHORT_WAIT_MS = 200
_LONG_WAIT_MS = 1000  # twice Kafka's default
_IMPATIENT_WAIT_MS = 20
_SLOW_READ_MS = 150
_KIB = 1024


def _expect_others_served(cluster: Cluster, log: Log, during: str, **fields: str) -> None:
    """Without a local tier even the newest records are read from the store, so none is owed."""
    has_local_data = cluster.has(Capability.LOCAL_TIER)
    expect_live_traffic(cluster, log, during, reads=has_local_data, **fields)


def _fetch_from_start(log: Log, max_wait_ms: int = 0) -> Callable[[SideClient], FetchReply]:
    start = {log.name: log.ledger.first_offset}
    return lambda client: client.probe.fetch(start, max_wait_ms=max_wait_ms)[log.name]


def _send_crowd(
    cluster: Cluster, log: Log, request: Callable[[SideClient], T], size: int = _CROWD
) -> list[SideRequest[T]]:
    """Each connects first, so that those which stall cannot keep the others from being sent."""
    connected: list[SideClient] = []

    def send_with_the_others(client: SideClient) -> T:
        client.session.leader_of(log.name)
        connected.append(client)
        cluster.wait.poll("the others have connected", lambda: len(connected), at_least(size))
        return request(client)

    crowd = [cluster.faults.aside(send_with_the_others) for _ in range(size)]
    cluster.wait.poll(f"{size} clients have connected", lambda: len(connected), at_least(size))
    return crowd


def _witness_stalled(wait: Waits, crowd: list[SideRequest[T]]) -> None:
    stalled = sum(not request.is_done() for request in crowd)
    wait.witness(f"{stalled} of {len(crowd)} requests hung all the while", stalled > len(crowd) / 2)


@requirement("ISO-01")
@needs(Control.GATE)
@exclusive
def test_live_traffic_is_served_while_remote_reads_hang(cluster: Cluster, wait: Waits) -> None:
    log = unread_remote_log(cluster)
    stall_ms = int(wait.deadlines.background_s * 1000)
    goes_by_own_wait = Quirk.CANCELS_REMOTE_READS in cluster.dialect.quirks
    if cluster.has(Control.BROKER_SETTINGS) and not goes_by_own_wait:
        cluster.try_set_broker_defaults({_REMOTE_WAIT: stall_ms})  # another design may not know it
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)

    def fetch_until_served(client: SideClient) -> None:
        """A broker may give up on the store, and answer with nothing."""
        fetch = _fetch_from_start(log, stall_ms)
        wait.poll("the fetch gets data", lambda: client.is_unwanted() or fetch(client).batches)

    crowd = _send_crowd(cluster, log, fetch_until_served)
    hold.wait_until_hit()
    _expect_others_served(cluster, log, "while remote reads hang")
    _witness_stalled(wait, crowd)


@requirement("ISO-01")
@needs(Control.GATE)
@exclusive
def test_live_traffic_is_served_while_time_lookups_hang(cluster: Cluster, wait: Waits) -> None:
    log = unread_remote_log(cluster)
    at_ms = log.ledger.records[0].timestamp_ms
    log.list_offset(at_ms)  # waits until the segment metadata is loaded
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    crowd = _send_crowd(cluster, log, lambda client: client.probe.list_offset(log.name, at_ms))
    try:
        wait.poll(
            "lookups hang, or are all answered",
            lambda: hold.hits() or all(request.is_done() for request in crowd),
            within_s=wait.deadlines.prompt_s,
        )
        if not hold.hits():
            raise NotApplicable("this broker looks a time up without reading records in the store")
        _expect_others_served(cluster, log, "while lookups by time hang", hung="lookups by time")
        _witness_stalled(wait, crowd)
    finally:
        hold.heal()  # a broker that stays silent is given up, and nothing is judged


@requirement("ISO-02")
@needs(Control.GATE, Control.BROKER_SETTINGS)
@exclusive
def test_a_remote_fetch_expires_and_does_no_harm(cluster: Cluster, wait: Waits) -> None:
    local = cluster.plain_log()
    written = local.write(*local.entries())
    log = unread_remote_log(cluster)
    cluster.set_broker_defaults({_REMOTE_WAIT: _SHORT_WAIT_MS})
    within_s = _SHORT_WAIT_MS / 1000 + wait.deadlines.prompt_s / 3
    # The index first, while no cache has it.
    for operation in (Operation.READ_INDEX, Operation.READ_SEGMENT):
        hold = cluster.faults.hold(operation, log.topic)
        request = cluster.faults.aside(
            lambda client: client.probe.fetch(
                {log.name: log.ledger.first_offset, local.name: local.ledger.first_offset}
            )
        )
        hold.wait_until_hit()
        promise = f"a fetch is answered after {_SHORT_WAIT_MS} ms although {operation} hangs"
        wait.for_promise("remote-fetch-overdue", promise, request.is_done, within_s=within_s)
        replies = request.result()
        expect_error("the partition whose read expired", replies[log.name].error, ErrorCode.NONE)
        expect_equal("unexpected-record", "its bytes", replies[log.name].size_bytes, 0)
        beside = list(delivered_records(replies[local.name], Isolation.READ_UNCOMMITTED))
        expect_records("the local partition of the same fetch", beside, written)
        hold.heal()
        log.fetch(log.ledger.first_offset)
    log.expect_ledger()


@requirement("ISO-02")
@needs(Control.GATE, Control.BROKER_SETTINGS)
@disruptive
def test_a_remote_fetch_waits_as_long_as_it_is_set_to(cluster: Cluster, wait: Waits) -> None:
    """A broker that ignores the setting may still answer soon enough for the other check."""
    log = unread_remote_log(cluster)
    log.fetch(log.ledger.first_offset)  # waits until the segment metadata is loaded
    cluster.set_broker_defaults({_REMOTE_WAIT: _LONG_WAIT_MS})
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)

    def waited_ms() -> int:
        began_s = wait.clock.monotonic_s()
        cluster.probe.fetch({log.name: log.ledger.first_offset}, max_wait_ms=_IMPATIENT_WAIT_MS)
        return round((wait.clock.monotonic_s() - began_s) * 1000)

    least_ms = _LONG_WAIT_MS * 9 // 10
    promise = f"a fetch waits for the store for {least_ms} ms or more"
    within_s = wait.deadlines.prompt_s  # the setting may be shown before it is applied
    wait.for_promise(
        "remote-fetch-gave-up", promise, waited_ms, at_least(least_ms), within_s=within_s
    )
    hold.wait_until_hit()


@requirement("ISO-09")
@needs(Control.GATE)
@disruptive
def test_a_store_slower_than_the_clients_wait_is_still_read(cluster: Cluster, wait: Waits) -> None:
    log = unread_remote_log(cluster)
    delay = cluster.faults.delay(Operation.READ_SEGMENT, log.topic, _SLOW_READ_MS)
    # Whatever the broker asks of the store on its way to the records: a listing, or an index.
    cluster.faults.delay(Operation.READ_INDEX, None, _SLOW_READ_MS).may_stay_idle()
    wait.for_promise(
        "stalled-read",
        f"fetches that ask to wait {_IMPATIENT_WAIT_MS} ms get data from a store that takes "
        f"{_SLOW_READ_MS} ms for each read",
        lambda: (
            cluster.probe.fetch(
                {log.name: log.ledger.first_offset}, max_wait_ms=_IMPATIENT_WAIT_MS
            )[log.name].batches
        ),
        store="slower than the request's wait",
    )
    delay.wait_until_hit()


@requirement("ISO-03")
@needs(Control.GATE)
def test_an_offset_in_both_tiers_is_read_from_disk(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log(KEEP_LOCAL)
    last_offset = log.fill(2)[-1].last_offset
    log.wait_until_uploaded(last_offset)
    wait.witness("it is still local", log.local_start() == 0)
    reads = (Operation.READ_INDEX, Operation.READ_SEGMENT)
    # The fetch at the end meets only the first of them.
    faults = [cluster.faults.fail(operation, log.topic).may_stay_idle() for operation in reads]

    def store_reads() -> int:
        return sum(len(fault.hits()) for fault in faults)

    for record in log.ledger.records:
        cluster.probe.fetch({log.name: record.offset})
    expect_equal("needless-remote-read", "the number of store reads", store_reads(), 0)
    log.expect_ledger()

    log.evict(last_offset)
    cluster.probe.fetch({log.name: log.ledger.first_offset})
    wait.until("after eviction the same fetch meets the fault", store_reads)


@requirement("ISO-04")
@needs(Control.GATE)
@own_cluster(
    {
        "remote.log.reader.threads": 1,
        "remote.log.reader.max.pending.tasks": 1,
        _REMOTE_WAIT: 60_000,
    }
)
def test_a_full_read_queue_refuses_further_fetches(cluster: Cluster, wait: Waits) -> None:
    log = unread_remote_log(cluster)
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    running = cluster.faults.aside(_fetch_from_start(log))
    hold.wait_until_hit()
    crowd = _send_crowd(cluster, log, _fetch_from_start(log), size=4)
    answered = wait.for_promise(
        "read-queue-unbounded",
        "of four more fetches, the three that find the queue full are answered",
        lambda: [request.result() for request in crowd if request.is_done()],
        lambda replies: len(replies) >= len(crowd) - 1,
        within_s=wait.deadlines.prompt_s,
    )
    for reply in answered:
        name = error_name(reply.error)
        is_refusal = reply.error not in (ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE)
        expect(is_refusal, "wrong-error", "an error that keeps the position", name, error=name)
    wait.witness("the only reader was busy all the while", not running.is_done())
    hold.heal()
    log.expect_ledger()


@requirement("ISO-05")
@needs(Control.GATE)
@exclusive
def test_hung_time_lookups_time_out_and_hold_up_nothing(cluster: Cluster, wait: Waits) -> None:
    log = unread_remote_log(cluster)
    first = log.ledger.records[0]
    log.list_offset(first.timestamp_ms)  # waits until the segment metadata is loaded

    def look_up(client: SideClient) -> int:
        return client.probe.list_offset(log.name, first.timestamp_ms).error

    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    impatient = cluster.faults.aside(look_up, timeout_s=_SHORT_WAIT_MS / 1000)
    hold.wait_until_hit()
    crowd = _send_crowd(cluster, log, look_up)
    hold.wait_until_hit(times=2)
    expect_live_traffic(cluster, log, "while lookups by time hang")
    _witness_stalled(wait, crowd)
    promise = f"a lookup with a timeout of {_SHORT_WAIT_MS} ms is answered"
    wait.for_promise("lookup-overdue", promise, impatient.is_done, within_s=wait.deadlines.prompt_s)
    expect_error("a lookup whose time is up", impatient.result(), ErrorCode.REQUEST_TIMED_OUT)


@requirement("ISO-08")
@exclusive
def test_live_traffic_is_served_during_a_full_replay(cluster: Cluster, wait: Waits) -> None:
    segment_bytes = max(1024 * _KIB, cluster.tiered_log().topic.segment_bytes)
    log = cluster.create_topic(TIERED, segment_bytes=segment_bytes).logs[0]
    history = (Entry(b"old", cluster.random.randbytes(_KIB)) for _ in range(2048))
    cluster.writer().write_in_bulk(log.name, history)
    start, end = log.log_start(), log.seal().offset
    log.wait_until_only_remote(end - 1)
    reached: list[int] = []

    def replay(client: SideClient) -> None:
        offset = start
        while not client.is_unwanted():
            if batches := client.probe.fetch({log.name: offset})[log.name].batches:
                reached.append(batches[-1].header.last_offset + 1)
                offset = reached[-1] if reached[-1] < end else start

    before_s = expect_live_traffic(cluster, log, "before the replay")
    replaying = cluster.faults.aside(replay)
    wait.until("the replay has begun", lambda: bool(reached))
    replies_before = len(reached)
    during_s = expect_live_traffic(cluster, log, "during the replay")
    wait.witness("the replay went on meanwhile", len(reached) > replies_before)
    wait.until("it has covered the whole history", lambda: max(reached), at_least(end))
    replaying.result()
    wait.witness(f"the slowest round took {during_s / before_s:.1f} times as long as before it")
