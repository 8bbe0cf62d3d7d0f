"""Reads, lookups, uploads and retention work in each state of the tiers, wherever log start is."""

from functools import partial

import pytest

from tiercheck.api import (
    HOUR_MS,
    KEEP_LOCAL,
    TIERED,
    Capability,
    Cluster,
    Control,
    Isolation,
    OffsetQuery,
    Waits,
    at_least,
    attributed_to,
    disruptive,
    expect,
    expect_equal,
    expect_records,
    full_profile,
    let_expiry_run,
    needs,
    nothing,
    only_if_owed,
    only_with,
    requirement,
    three_nodes,
)
from tiercheck_suites.combinations.tier_states import (
    AGES_MS,
    EVERY_TRIM,
    OF_KAFKAS_TIERS,
    UNDISTURBED,
    UNTRIMMED,
    State,
    TieredTopic,
    cases,
)
from tiercheck_suites.designs import objects_wholly_below

pytestmark = OF_KAFKAS_TIERS

# The size limit has checks of its own in these states, since Kafka breaks it in them.
_SIZED_ELSEWHERE = (State.IN_BOTH_TIERS, State.DELETES_FAILING)
# One in each part of the log, and one at its end. They stand for all where a partition costs much.
_FEW_TRIMS = {place: EVERY_TRIM[place] for place in (*list(EVERY_TRIM)[1::3], "at its end")}
_WITH_OBJECTS = [each for each in UNDISTURBED if each is not State.NEVER_UPLOADED]


def _promise_removal_below_log_start(cluster: Cluster, tiered: TieredTopic) -> None:
    """The record at each log start must be uploaded."""
    if cluster.has(Control.STORE) and cluster.has(Control.LAYOUT):
        for each in tiered.partitions:
            promise = "no stored segment lies wholly below log start"
            left = partial(objects_wholly_below, each.log, each.start)
            with attributed_to("RET-08"):
                cluster.wait.for_promise("orphan-object", promise, left, nothing)


@requirement("FETCH-01")
@only_with(Capability.TRANSACTIONS)
@pytest.mark.parametrize("state", cases())
def test_every_offset_is_served_in_any_state(cluster: Cluster, state: State) -> None:
    tiered = TieredTopic(cluster, state, transactional=True)
    with attributed_to("RET-07"):
        tiered.expect_ends()
    tiered.expect_each_offset_served()
    tiered.expect_one_fetch_of_all_served()
    with attributed_to("OFF-01"):
        tiered.expect_producers_known()


@requirement("OFF-09")
@pytest.mark.parametrize("state", cases())
def test_every_time_is_found_in_any_state(cluster: Cluster, state: State) -> None:
    TieredTopic(cluster, state).expect_each_time_found()


@requirement("OFF-07")
@only_with(Capability.LAST_TIERED)
@pytest.mark.parametrize("state", cases())
def test_the_tier_boundaries_are_named_in_any_state(cluster: Cluster, state: State) -> None:
    tiered = TieredTopic(cluster, state)
    let_expiry_run(cluster)
    for each in tiered.partitions:
        local_start, last_tiered = tiered.tier_boundaries(each)
        answers = {
            OffsetQuery.LAST_TIERED: ("OFF-07", [last_tiered]),
            OffsetQuery.LOCAL_START: ("OFF-06", [local_start]),
        }
        if cluster.has(Capability.PENDING_UPLOAD):
            pending = max(last_tiered + 1, each.start)
            unknown = [-1] if last_tiered < 0 or pending == each.end else []
            answers[OffsetQuery.PENDING_UPLOAD] = ("OFF-08", [pending, *unknown])
        for query, (owner, right) in answers.items():
            found, expected = each.log.list_offset(query).offset, f"{right[0]} for {query.name}"
            with attributed_to(owner):
                kind = "wrong-offset-answer"
                expect(found in right, kind, f"{expected} in {each}", found, state=str(state))


@requirement("LSO-07")
@pytest.mark.parametrize("state", cases())
def test_uploads_go_on_from_any_state(cluster: Cluster, state: State) -> None:
    tiered = TieredTopic(cluster, state)
    let_expiry_run(cluster)  # so that the broker has acted on the trims in that state
    tiered.expect_uploads_to_go_on()
    with attributed_to("RET-07"):
        tiered.expect_ends()
    tiered.expect_scans()
    _promise_removal_below_log_start(cluster, tiered)


@requirement("LSO-04")
@only_with(Capability.TRANSACTIONS)
@full_profile
@pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
def test_a_transaction_that_is_trimmed_while_open_ends_as_usual(
    cluster: Cluster, wait: Waits, commits: bool
) -> None:
    """Log start moves to its first record, into it, to its second batch, or past it."""
    opened = {}
    for place, log in enumerate(cluster.create_topic(TIERED, partitions=4).logs):
        transaction = cluster.transactional_writer()
        log.write_segment(log.entries(1))
        first = log.write(*log.entries(2), by=transaction)
        log.seal()
        second = log.write(*log.entries(1), by=transaction)
        start = [*first, *second, log.seal()][place].offset
        log.trim(start)
        opened[log] = (transaction, start)
    let_expiry_run(cluster)
    for log, (transaction, start) in opened.items():
        (transaction.commit if commits else transaction.abort)()
        end = log.write_segment(log.entries(1)).filler.offset
        promise = f"a log that was trimmed to {start} in an open transaction is uploaded"
        wait.for_promise("stalled-upload", promise, log.local_start, at_least(end))
        with attributed_to("FETCH-07"):
            scan = log.read(start, isolation=Isolation.READ_COMMITTED)
            owed = log.ledger.visible(Isolation.READ_COMMITTED, start)
            expect_records(f"a read_committed scan from offset {start}", scan, owed)


@requirement("LOG-19")
@only_with(Capability.TRANSACTIONS)
@full_profile
@pytest.mark.parametrize("place", ["at a batch", "inside a batch"])
def test_a_trim_into_an_open_transaction_lifts_the_last_stable_offset(
    cluster: Cluster, wait: Waits, place: str
) -> None:
    """A read_committed consumer that seeks to the end would otherwise be out of range."""
    log, transaction = cluster.plain_log(), cluster.transactional_writer()
    log.write(*log.entries(2), by=transaction)
    start = log.write(*log.entries(2), by=transaction)[place == "inside a batch"].offset
    log.trim(start)
    wait.until("log start has moved into the transaction", log.log_start, at_least(start))
    found, expected = log.last_stable_offset(), f"a last stable offset of {start} or more"
    expect(found >= start, "wrong-offset-answer", expected, found, query="last-stable", trim=place)


@requirement("DEL-02")
@needs(Control.STORE, Control.LAYOUT)
@pytest.mark.parametrize("state", cases(_WITH_OBJECTS))
def test_a_topic_in_any_state_is_cleaned_up(cluster: Cluster, wait: Waits, state: State) -> None:
    topic = TieredTopic(cluster, state, _FEW_TRIMS).topic
    let_expiry_run(cluster)  # a deletion that races with other work has checks of its own
    wait.witness("the topic has objects", bool(topic.object_keys()))
    topic.delete()
    promise = "the deleted topic has no objects left"
    wait.for_promise("orphan-object", promise, topic.object_keys, nothing, state=str(state))


@requirement("CFG-07")
@only_with(Capability.COPY_DISABLE)
@pytest.mark.parametrize("state", cases(UNDISTURBED))
def test_tiering_can_be_ended_in_any_state(cluster: Cluster, wait: Waits, state: State) -> None:
    tiered = TieredTopic(cluster, state, UNTRIMMED | _FEW_TRIMS)
    tiered.topic.alter({**KEEP_LOCAL, "local.retention.ms": -2})
    let_expiry_run(cluster)  # a switch that races with other work has checks of its own
    tiered.topic.alter({"remote.storage.enable": False, "remote.log.delete.on.disable": True})
    for each in tiered.partitions:
        each.start, _ = tiered.tier_boundaries(each)
        promise = f"{each} starts at its former local start, {each.start}"
        wait.for_promise("wrong-log-start", promise, each.log.log_start, at_least(each.start))
        each.end = each.log.write_segment(each.log.entries(1)).filler.offset + 1
    if cluster.has(Control.STORE) and cluster.has(Control.LAYOUT):
        promise = "the topic has no objects left"
        wait.for_promise("orphan-object", promise, tiered.topic.object_keys, nothing)
    let_expiry_run(cluster)
    tiered.expect_ends()
    tiered.expect_scans()


def _promise_starts(cluster: Cluster, tiered: TieredTopic, limit: str, **fields: bool) -> None:
    """Each log start reaches its partition's `start`, and stays there."""
    state = str(tiered.state)
    for each in tiered.partitions:
        promise = f"{limit} moves the start of {each} to {each.start}"
        cluster.wait.for_promise(
            "not-expired", promise, each.log.log_start, at_least(each.start), state=state, **fields
        )
    let_expiry_run(cluster)
    for each in tiered.partitions:
        what, start = f"the start of {each} under {limit}", each.log.log_start()
        expect_equal("removed-too-early", what, start, each.start, state=state, **fields)
    tiered.expect_scans()


@requirement("RET-02")
@only_with(Capability.TIME_RETENTION)
@only_if_owed("RET-06")
@pytest.mark.parametrize("state", cases())
def test_the_age_limit_holds_in_any_state(cluster: Cluster, state: State) -> None:
    """The limit is lowered past the first segment, past the third, and then past the tail."""
    tiered = TieredTopic(cluster, state, UNTRIMMED | _FEW_TRIMS)
    for expired in (0, 2, 3):
        if state is State.UPLOADS_FAILING and expired == 2:
            tiered.resume()  # until then a broker may keep what it could not upload (RET-13)
        for each in tiered.partitions:
            ends = [*(segment.filler.offset + 1 for segment in each.segments), each.end]
            each.start = max(each.start, ends[expired])
        limit_ms = AGES_MS[expired] - HOUR_MS
        tiered.topic.alter({"retention.ms": limit_ms})
        _promise_starts(cluster, tiered, f"retention.ms={limit_ms}", of_the_tail=expired == 3)
    with attributed_to("LSO-07"):
        tiered.expect_uploads_to_go_on()
    _promise_removal_below_log_start(cluster, tiered)


def _lower_the_size_limit(cluster: Cluster, tiered: TieredTopic, **fields: bool) -> None:
    """To one byte above, and then exactly to, what follows a filler in each part of the log."""
    (partition,) = tiered.partitions
    batches, (first, _, last) = partition.log.batches(), partition.segments
    # A broker may keep what it could not upload (RET-13).
    for segment in [first] if tiered.state is State.UPLOADS_FAILING else [first, last]:
        filler = segment.filler.offset
        rest_bytes = sum(len(each.data) for each in batches if each.header.base_offset > filler)
        for limit_bytes, partition.start in ((rest_bytes + 1, filler), (rest_bytes, filler + 1)):
            tiered.topic.alter({"retention.bytes": limit_bytes})
            _promise_starts(cluster, tiered, f"retention.bytes={limit_bytes}", **fields)


@requirement("RET-03")
@only_with(Capability.SIZE_RETENTION)
@only_if_owed("RET-14")
@pytest.mark.parametrize("state", cases(each for each in State if each not in _SIZED_ELSEWHERE))
def test_the_size_limit_holds_in_any_state(cluster: Cluster, state: State) -> None:
    _lower_the_size_limit(cluster, TieredTopic(cluster, state, UNTRIMMED))


@requirement("RET-03")
@needs(Control.UPLOADS)
@only_with(Capability.SIZE_RETENTION)
@only_if_owed("RET-14")
@full_profile
@pytest.mark.parametrize("has_one_record", [False, True], ids=["several-records", "one-record"])
def test_the_newest_upload_counts_once_while_it_is_local(
    cluster: Cluster, has_one_record: bool
) -> None:
    """A segment with one record begins and ends at the last tiered offset."""
    tiered = TieredTopic(cluster, State.IN_BOTH_TIERS, UNTRIMMED)
    if not has_one_record:
        (log,) = tiered.topic.logs
        log.wait_until_uploaded(log.seal().offset - 1)
    _lower_the_size_limit(cluster, tiered, newest_upload_has_one_record=has_one_record)


def _states_of(cluster: Cluster) -> list[State]:
    paused = (State.NEVER_UPLOADED, State.UPLOADS_PAUSED)
    return [e for e in UNDISTURBED if e not in paused or cluster.has(Capability.COPY_DISABLE)]


def _expect_all_as_before(tiered: TieredTopic, *, has_times: bool) -> None:
    tiered.expect_ends()
    tiered.expect_scans()
    if has_times:
        tiered.expect_each_time_found()
    tiered.expect_producers_known()
    tiered.expect_uploads_to_go_on()
    tiered.expect_ends()
    tiered.expect_scans()


@requirement("CHAOS-07")
@needs(Control.RESTART, Control.UPLOADS)
@only_with(Capability.TRANSACTIONS)
@only_if_owed("RET-06")
@full_profile
@disruptive
@pytest.mark.parametrize("stop", ["restart", "kill"])
def test_every_state_outlasts_a_stop(cluster: Cluster, stop: str) -> None:
    """What a kill does to a trim has checks of its own."""
    trims, states = _FEW_TRIMS if stop == "restart" else UNTRIMMED, _states_of(cluster)
    dated = [TieredTopic(cluster, state, trims) for state in states]
    transactional = [TieredTopic(cluster, state, UNTRIMMED, transactional=True) for state in states]
    cluster.restart(kill=stop == "kill")
    for tiered in (*dated, *transactional):
        _expect_all_as_before(tiered, has_times=tiered in dated)


@requirement("REPL-01")
@three_nodes
@only_if_owed("RET-06")
@pytest.mark.parametrize(
    "state", cases([State.IN_BOTH_TIERS, State.NOTHING_LOCAL, State.UPLOADS_PAUSED])
)
def test_a_follower_and_a_new_replica_take_over_any_state(
    cluster: Cluster, wait: Waits, state: State
) -> None:
    topics = {node: TieredTopic(cluster, state, _FEW_TRIMS, on=[1, 2]) for node in (2, 3)}
    for log in topics[3].topic.logs:
        cluster.nodes.begin_reassignment(log.name, [3, 1])
    for node, tiered in topics.items():
        with wait.summarised(f"node {node} took over {len(tiered.partitions)} partitions"):
            for log in tiered.topic.logs:
                cluster.nodes.wait_until_on(log.name, [1, 2] if node == 2 else [3, 1])
                cluster.nodes.elect(log.name, node)
        _expect_all_as_before(tiered, has_times=True)
        for log in tiered.topic.logs:
            cluster.nodes.confirm_leader(log.name, node)
