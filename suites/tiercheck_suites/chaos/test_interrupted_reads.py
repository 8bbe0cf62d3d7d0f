"""FETCH: reads that meet an eviction, or that the broker gives up half-way."""

from collections import Counter
from functools import partial

from tiercheck.api import (
    KEEP_LOCAL,
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    Control,
    ErrorCode,
    Isolation,
    Log,
    Operation,
    SideClient,
    Waits,
    broken,
    error_name,
    full_profile,
    let_tiering_run,
    needs,
    only_if_owed,
    only_with,
    requirement,
)

_EVICTIONS = 3
_SEGMENTS_PER_EVICTION = 20  # the more go at once, the longer the broker is between two states
_CLIENT_WAIT_MS = 500


def _fetch_without_pause(log: Log, replies: Counter[int], client: SideClient) -> None:
    start = {log.name: log.ledger.first_offset}
    while not client.is_unwanted():
        replies[client.probe.fetch(start, partition_max_bytes=1)[log.name].error] += 1


@requirement("FETCH-01")
@only_with(Capability.LOCAL_TIER, Capability.SEGMENTS)
@needs(Capability.TIERING)
@full_profile
def test_an_offset_stays_in_range_during_a_large_eviction(cluster: Cluster, wait: Waits) -> None:
    logs = [cluster.tiered_log(KEEP_LOCAL) for _ in range(_EVICTIONS)]
    for log in logs * (_SEGMENTS_PER_EVICTION + 1):
        log.seal()
    for log in logs:
        last_offset = log.ledger.records[-2].offset
        log.wait_until_uploaded(last_offset)
        replies: Counter[int] = Counter()
        fetches = cluster.faults.aside(partial(_fetch_without_pause, log, replies))
        wait.until("offset 0 is fetched again and again", partial(replies.get, ErrorCode.NONE))
        wait.witness("it is still local", log.is_local(log.ledger.first_offset))
        log.evict(last_offset)
        fetches.result()
        log.expect_ledger()  # first, since a loss for good is worse than a stray error
        if final := replies.keys() - {ErrorCode.NONE, *RETRIABLE_ERRORS}:
            error = min(final)
            raise broken(
                "unreadable-offset",
                expected="offset 0 to be served from one tier or the other",
                observed=f"{error_name(error)} in {replies[error]} of {replies.total()} replies",
                error=error_name(error),
                during="its eviction",
            )


@requirement("FETCH-07")
@only_if_owed("ISO-02")
@needs(Capability.TIERING, Capability.TRANSACTIONS, Control.GATE)
def test_aborted_transactions_are_still_listed_after_a_fetch_expired(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log()
    transaction = cluster.transactional_writer()
    log.write(*log.entries(), by=transaction)
    transaction.abort()
    log.fill_remote(1)
    committed = Isolation.READ_COMMITTED

    def fetch() -> tuple[str, int]:
        replies = cluster.probe.fetch(
            {log.name: log.ledger.first_offset}, isolation=committed, max_wait_ms=_CLIENT_WAIT_MS
        )
        return error_name(replies[log.name].error), len(replies[log.name].batches)

    # A broker may cache the indexes now. The held read then goes on to the abort index.
    log.fetch(log.ledger.first_offset)
    hold = cluster.faults.hold(Operation.READ_SEGMENT, log.topic)
    wait.until("a read_committed fetch expired", lambda: not fetch()[1] and hold.hits())
    hold.heal()
    let_tiering_run(cluster)  # time for the abandoned read to end

    log.fetch(log.ledger.first_offset)
    wait.for_promise(
        "unreadable-offset",
        "a read_committed fetch gets data, as a read_uncommitted one does",
        fetch,
        lambda answer: answer[1],
        after="a read_committed fetch expired",
        first_error=fetch()[0],
    )
    log.expect_ledger(isolation=committed)
