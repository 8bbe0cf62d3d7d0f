"""Three stories that hold however the way to the store is disturbed. Each takes a new topic."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Protocol

from tiercheck.api import (
    HOUR_MS,
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    Control,
    Expired,
    Isolation,
    Log,
    NoReply,
    Operation,
    Record,
    SideClient,
    Topic,
    at_least,
    delivered_records,
    error_name,
    expect,
    expect_records,
    nothing,
    ranges,
)
from tiercheck_suites.designs import unread_remote_log
from tiercheck_suites.disturbed_uploads import DisturbedUpload


class Fault(Protocol):
    def wait_until_hit(self) -> None: ...

    def heal(self) -> None: ...


class Outage(NamedTuple):
    name: str
    begin: Callable[[Operation, Topic], Fault]
    only_slows: bool = False  # then the work must get done before it ends


def upload_through(cluster: Cluster, outage: Outage) -> None:
    log = cluster.tiered_log()
    fault = outage.begin(Operation.COPY, log.topic)
    upload = DisturbedUpload(cluster, log)
    fault.wait_until_hit()
    last_offset = -1
    if cluster.has(Capability.BACKGROUND_UPLOAD):
        last_offset = log.write_segment(log.entries(1)).last_offset  # so that a backlog forms
        read = f"a read while uploads meet {outage.name}"
        expect_records(read, log.read(log.ledger.first_offset), log.ledger.records)
    if not outage.only_slows:
        fault.heal()
    last_offset = max(last_offset, upload.settle())
    cluster.wait.for_promise(
        "stalled-upload",
        "the backlog is uploaded",
        log.last_tiered,
        at_least(last_offset),
        fault=outage.name,
    )
    fault.heal()
    log.wait_until_only_remote(last_offset)
    log.expect_ledger()


def reads_of_the_store(cluster: Cluster) -> list[Operation]:
    """The kinds of read that faults can tell apart on this target, as a cold read makes them."""
    knows_indexes = cluster.has(Control.PLUGIN_FAULTS) and cluster.has(Control.LAYOUT)
    return [*[Operation.READ_INDEX] * knows_indexes, Operation.READ_SEGMENT]


def read_through(cluster: Cluster, outage: Outage, operation: Operation) -> None:
    log = unread_remote_log(cluster)
    records = log.ledger.records[:1]
    if operation is Operation.READ_SEGMENT and not outage.only_slows:
        records.append(log.ledger.records[8])  # beyond the cut, if half of the body arrives
    fault = outage.begin(operation, log.topic)
    judge_late_reply = fetch_through(cluster, log, records, f"met {outage.name}")
    fault.wait_until_hit()
    if outage.only_slows:
        expect_records(
            f"a read that meets {outage.name}",
            log.read(log.ledger.first_offset),
            log.ledger.records,
        )
    fault.heal()
    judge_late_reply()
    log.expect_ledger()


def expire_through(cluster: Cluster, outage: Outage) -> None:
    log = cluster.tiered_log()
    (old,) = log.fill_remote(1, at_ms=cluster.now_ms() - 2 * HOUR_MS)

    def objects_left() -> list[str]:
        expired = [each for each in log.stored_segments() if each.start_offset <= old.last_offset]
        return [suffix for each in expired for suffix in each.keys_by_suffix]

    cluster.wait.witness("the segment has objects before it expires", bool(objects_left()))
    fault = outage.begin(Operation.DELETE, log.topic)
    log.topic.alter({"retention.ms": HOUR_MS})
    fault.wait_until_hit()
    if not outage.only_slows:
        fault.heal()
    promise = "no object of the expired segment is left"
    cluster.wait.for_promise("orphan-object", promise, objects_left, nothing, fault=outage.name)
    fault.heal()


def fetch_through(
    cluster: Cluster, log: Log, records: Iterable[Record], store: str
) -> Callable[[], object]:
    """Fetches each record while the store does what `store` says, and judges the replies.

    A broker may hold a fetch back while it tries the store again. No further one is then sent, and
    the function that is returned judges that reply. Call it once the fault is healed.
    """
    wait = cluster.wait
    for record in records:
        request = cluster.faults.aside(partial(_fetch_and_judge, log, record.offset, store))
        try:
            wait.poll("the fetch is answered", request.is_done, within_s=wait.deadlines.prompt_s)
        except Expired:
            return request.result
        request.result()
    return lambda: None


def _fetch_and_judge(log: Log, offset: int, store: str, client: SideClient) -> None:
    try:
        reply = client.probe.fetch({log.name: offset})[log.name]
    except NoReply as no_reply:
        if no_reply.how == "hang-up":
            return  # a client takes that for a retriable error, and keeps its position
        raise
    fetch, error = f"a fetch at {offset} while the store {store}", error_name(reply.error)
    is_harmless = not reply.error or reply.error in RETRIABLE_ERRORS
    expect(is_harmless, "wrong-error", f"a retriable error for {fetch}", error, error=error)
    delivered = delivered_records(reply, Isolation.READ_UNCOMMITTED)
    if records := [record for record in delivered if record.offset >= offset]:
        expect(
            records[0].offset == offset,
            "lost-write",
            f"{fetch} to give that offset, an error or nothing",
            f"offsets {ranges(record.offset for record in records)}",
            skipped_when_the_store=store,
        )
        wanted = [record for record in log.ledger.records if record.offset >= offset]
        expect_records(fetch, records, wanted[: len(records)])
