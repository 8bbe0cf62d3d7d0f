"""What several checks on three nodes begin or end with."""

from tiercheck.api import (
    Capability,
    Cluster,
    ErrorCode,
    Isolation,
    Log,
    NodeAction,
    NotApplicable,
    Record,
    Settings,
    build_batch,
    error_name,
    expect,
    ranges,
)
from tiercheck_suites.designs import follows_kip_405
from tiercheck_suites.raw_writes import placed

ALL_NODES = (1, 2, 3)
TWO_IN_SYNC: Settings = {"min.insync.replicas": 2}

_UNANSWERABLE_WRITE_TIMEOUT_MS = 300


def expect_ledger_from(cluster: Cluster, log: Log, node_id: int) -> None:
    """This node leads, and serves all that was acknowledged."""
    end = log.ledger.records[-1].offset + 1
    # A new leader's high watermark may lag until its followers have fetched from it.
    cluster.wait.for_promise(
        "lost-write", f"the log end is {end} or more", log.log_end, lambda now: now >= end
    )
    for isolation in Isolation:
        log.expect_ledger(isolation=isolation)
    cluster.nodes.confirm_leader(log.name, node_id)


def expect_local_start_served(cluster: Cluster, log: Log, node_id: int) -> None:
    """This node leads, and may have been built anew from the store."""
    if not cluster.has(Capability.LOCAL_START):
        return
    error = log.try_fetch(start := log.local_start()).error
    cluster.nodes.confirm_leader(log.name, node_id)
    expected, name = f"node {node_id} to serve its local start, {start}", error_name(error)
    expect(not error, "unreadable-offset", expected, name, error=name, claims_to_hold_it=True)


def write_aborted(cluster: Cluster, log: Log) -> None:
    transaction = cluster.transactional_writer()
    log.write(*log.entries(), by=transaction)
    transaction.abort()


def expect_hidden(log: Log, aborted: list[Record], **fields: str | bool) -> None:
    shown = [
        r.offset
        for r in log.read(log.ledger.first_offset, isolation=Isolation.READ_COMMITTED)
        if r in aborted
    ]
    expect(not shown, "aborted-read", "no aborted record", f"offset {ranges(shown)}", **fields)


def write_to_cut_off_leader(cluster: Cluster, log: Log, records: list[Record]) -> None:
    """Cuts node 1 off, which alone takes the batch. Returns once the others go on without it."""
    nodes = cluster.nodes
    nodes.disturb(NodeAction.CUT_OFF, 1)
    answer = nodes.probe.produce(
        nodes.addresses[1],
        log.name,
        build_batch(records),
        timeout_ms=_UNANSWERABLE_WRITE_TIMEOUT_MS,
    )
    is_taken = answer.error in (ErrorCode.NONE, ErrorCode.REQUEST_TIMED_OUT)
    if not is_taken and not follows_kip_405(cluster):
        raise NotApplicable(
            "a leader that is cut off refuses writes at once, so it holds none alone"
        )
    cluster.wait.witness("node 1 still took a write when it was cut off", is_taken)
    if not answer.error:  # then its successor owes it too
        log.ledger.add(placed(records, answer.offset))
    nodes.wait_until_out(1)


def stored_ranges(log: Log) -> list[range]:
    stored = (log.stored_batches(segment) for segment in log.stored_segments())
    return [range(b[0].header.base_offset, b[-1].header.last_offset + 1) for b in stored if b]


def expect_stored_through(log: Log, last_offset: int) -> None:
    """Replicas roll independently, so segments may repeat and overlap."""
    hole = set(range(last_offset + 1)).difference(*stored_ranges(log))
    expected = f"the store to hold offsets 0..{last_offset}"
    expect(not hole, "hole-in-remote-log", expected, f"{ranges(hole)} missing")
