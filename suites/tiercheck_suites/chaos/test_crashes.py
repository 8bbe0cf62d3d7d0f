"""CHAOS-05 to CHAOS-09: what a broker comes back with after a kill or a restart."""

from contextlib import suppress

from tiercheck.api import (
    COMPACTED,
    HOUR_MS,
    PAUSE_CLEANING,
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    Control,
    Entry,
    Expired,
    Log,
    NoReply,
    NotRun,
    Operation,
    Phase,
    Record,
    Settings,
    SideClient,
    Waits,
    at_least,
    disruptive,
    error_name,
    exactly,
    expect,
    expect_equal,
    expect_subsequence,
    expect_table,
    fold,
    full_profile,
    let_tiering_run,
    needs,
    only_with,
    put,
    requirement,
    tombstone,
    while_sealing,
)
from tiercheck_suites.designs import let_cleanup_run, retry_deadline_s
from tiercheck_suites.disturbed_uploads import DisturbedUpload
from tiercheck_suites.either_tier import trim_to

pytestmark = needs(Control.RESTART)

_THROTTLE = "log.cleaner.io.max.bytes.per.second"
_TIGHT_POLL_S = 0.02
_CLEANING: Settings = {**COMPACTED, "delete.retention.ms": 0}
_SHRINKS = [25, 5, 1]  # what the target's load is divided by, in one try after another
_LEAST_SEGMENT_BYTES = 128 * 1024  # two batches of the bulk
_BULK_RUNS = 8
_BULK_OVERHEAD_BYTES = 15  # of a record: its key, lengths, deltas and attributes


@requirement("CHAOS-09")
@only_with(Capability.BACKGROUND_UPLOAD)
@needs(Capability.TIERING, Control.GATE, Control.STORE)
@full_profile
@disruptive
def test_an_upload_cut_off_by_a_kill_is_removed(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    hold = cluster.faults.hold(Operation.COPY, log.topic, phase=Phase.AFTER)
    segment = log.write_segment()
    hold.wait_until_hit()
    wait.witness("the upload's objects are in the store", bool(log.stored_segments()))
    cluster.restart(kill=True)
    hold.heal()
    log.wait_until_only_remote(segment.last_offset)
    let_cleanup_run(cluster)
    wait.for_promise(
        "orphan-object",
        "the store holds one copy of the segment",
        lambda: sum(each.start_offset <= segment.first_offset for each in log.stored_segments()),
        exactly(1),
        within_s=retry_deadline_s(cluster),
        left_by="an upload that a kill cut off",
    )


@requirement("CHAOS-05")
@needs(Capability.TIERING, Control.GATE)
@disruptive
def test_a_kill_during_uploads_loses_and_repeats_nothing(cluster: Cluster) -> None:
    if cluster.has(Capability.BACKGROUND_UPLOAD):
        _kill_during_uploads(cluster, Phase.BEFORE, Phase.AFTER)
    else:  # one held write may keep every other from beginning its upload
        _kill_during_uploads(cluster, Phase.BEFORE)
        _kill_during_uploads(cluster, Phase.AFTER)


def _kill_during_uploads(cluster: Cluster, *phases: Phase) -> None:
    logs = [cluster.tiered_log() for _ in phases]
    for log, segment in [(log, log.write_segment()) for log in logs]:
        log.wait_until_uploaded(segment.last_offset)
    holds = [
        cluster.faults.hold(Operation.COPY, log.topic, phase=phase)
        for log, phase in zip(logs, phases, strict=True)
    ]
    uploads = [DisturbedUpload(cluster, log) for log in logs]
    for hold in holds:
        hold.wait_until_hit()
    cluster.restart(kill=True)
    for hold in holds:
        hold.heal()
    for upload in uploads:
        upload.settle()
    for log, segment in [(log, log.write_segment()) for log in logs]:
        log.wait_until_only_remote(segment.last_offset)
        log.expect_ledger()


def _is_held(log: Log, record: Record) -> bool:
    return next(log.scan(record.offset, partition_max_bytes=1)).offset == record.offset


def _write_long_dirty_log(cluster: Cluster, hold: Settings, shrink: int) -> tuple[Log, int]:
    """Runs of unique keys make the pass long. Returns how many; only the rest is in the ledger."""
    load = cluster.dialect.cleaner_load
    segment_bytes = max(load.segment_bytes // shrink, _LEAST_SEGMENT_BYTES)
    log = cluster.create_topic({**_CLEANING, **hold}, segment_bytes=segment_bytes).logs[0]
    writer, value = cluster.writer(), cluster.random.randbytes(load.value_bytes)
    run_records = load.records // shrink // _BULK_RUNS
    for run in range(_BULK_RUNS):
        log.write(put("counter", str(run)), put(f"kept-{run}", "v"), put(f"deleted-{run}", "v"))
        keys = range(run * run_records, (run + 1) * run_records)
        writer.write_in_bulk(log.name, (Entry(b"%08d" % key, value) for key in keys))
        log.write(tombstone(f"deleted-{run}"), tombstone(f"rewritten-{run}"))
        log.write(put(f"rewritten-{run}", "after its tombstone"))
    return log, run_records * _BULK_RUNS


def _write_superseded_record(log: Log) -> Record:
    older, _ = log.write(put("last", "older"), put("last", "newer"))
    log.seal()
    return older


def _expect_same_table(log: Log, unique_records: int, read: str) -> None:
    recorded_offsets = {record.offset for record in log.ledger.records}
    records, unique_found = [], 0
    for start, batch in ((at, batch) for at, reply in log.replies() for batch in reply.batches):
        first, last = batch.header.base_offset, batch.header.last_offset
        if first >= start and not any(first <= offset <= last for offset in recorded_offsets):
            unique_found += batch.header.record_count  # without the cost of decoding it
            continue
        # A broker may join our batches to those of the bulk, and begin before the fetch offset.
        delivered = [record for record in batch.records() if record.offset >= start]
        own = [record for record in delivered if record.offset in recorded_offsets]
        records += own
        unique_found += len(delivered) - len(own)
    kind = "lost-latest-value" if unique_found < unique_records else "duplicate"
    expect_equal(kind, f"the records with unique keys in {read}", unique_found, unique_records)
    expect_subsequence(read, records, log.ledger.records)
    expect_table(read, fold(records), fold(log.ledger.records))


def _throttle_cleaner(cluster: Cluster) -> bool:
    """Says whether the broker has taken a throttle that makes a pass long."""
    load = cluster.dialect.cleaner_load
    size_bytes = load.records * (load.value_bytes + _BULK_OVERHEAD_BYTES)
    throttle = {_THROTTLE: int(size_bytes / load.throttled_read_s)}
    return (
        cluster.has(Control.BROKER_SETTINGS) and cluster.try_set_broker_defaults(throttle).accepted
    )


def _kill_during_a_pass(cluster: Cluster, hold: Settings, shrink: int) -> bool:
    """False if a cleaner without a throttle had ended its pass before the kill."""
    wait, release = cluster.wait, {name: COMPACTED[name] for name in hold}
    log, unique_records = _write_long_dirty_log(cluster, hold, shrink)
    first, last = log.ledger.records[0], _write_superseded_record(log)
    is_throttled = _throttle_cleaner(cluster)
    if not is_throttled:  # a cleaner that ignores the hold may just not have had its turn yet
        wait.clock.pause(wait.deadlines.round_s)
    if not (is_throttled or _is_held(log, first)):
        raise NotRun("no topic setting holds the cleaner back until a long pass is due")
    log.topic.alter(release)
    wait.until("a pass has replaced the first segment", lambda: not _is_held(log, first))
    if not (is_throttled or _is_held(log, last)):
        return False
    log.topic.alter(hold)  # this pass goes on, but none begins after the kill
    cluster.restart(kill=True)
    _expect_same_table(log, unique_records, "a scan after the kill")
    if not (is_throttled or _is_held(log, last)):
        return False
    wait.witness("the pass had not reached the last segment", _is_held(log, last))

    if is_throttled:
        cluster.set_broker_defaults({_THROTTLE: 2**62})
    log.topic.alter(release)
    wait.until("the pass is made up", while_sealing(log, lambda: not _is_held(log, last)))
    again = _write_superseded_record(log)
    is_dropped = while_sealing(log, lambda: not _is_held(log, again))
    wait.until("a later pass has dropped tombstones", is_dropped)
    _expect_same_table(log, unique_records, "a scan after two more passes")
    return True


@requirement("CHAOS-06")
@needs(Capability.COMPACTION)
@disruptive
def test_a_kill_during_compaction_changes_no_key(cluster: Cluster) -> None:
    hold, shrinks = PAUSE_CLEANING, _SHRINKS[-1:]
    if not cluster.has(Control.BROKER_SETTINGS):
        # Only the log's length can make the pass long, and the broker may obey only the lag.
        lacking = {limit.name for limit in cluster.dialect.setting_limits}
        holds = {**PAUSE_CLEANING, "min.compaction.lag.ms": HOUR_MS}
        hold, shrinks = {name: v for name, v in holds.items() if name not in lacking}, _SHRINKS
    if not any(_kill_during_a_pass(cluster, hold, shrink) for shrink in shrinks):
        raise NotRun("the cleaner cannot be throttled, and ends its pass before a kill can land")


@requirement("CHAOS-07")
@needs(Capability.TIERING)
@disruptive
def test_log_start_is_the_same_after_a_restart(cluster: Cluster, wait: Waits) -> None:
    logs = whole, trimmed, expired = [cluster.tiered_log() for _ in range(3)]
    old = expired.write_segment(at_ms=cluster.now_ms() - 2 * HOUR_MS)
    last_offsets = [log.write_segment().last_offset for log in logs]
    for log, offset in zip(logs, last_offsets, strict=True):
        log.wait_until_only_remote(offset)
    set_by = {whole: "nothing", trimmed: "DeleteRecords", expired: "retention"}
    if cluster.has(Capability.DELETE_RECORDS):
        trim_to(trimmed, trimmed.ledger.records[4].offset)  # its segment's objects therefore stay
    if cluster.has(Capability.TIME_RETENTION):
        expired.topic.alter({"retention.ms": HOUR_MS})
        last_old = old.filler if cluster.has(Capability.SEGMENTS) else old.records[-1]
        wait.until(
            "the old segments have expired", expired.log_start, at_least(last_old.offset + 1)
        )
    starts = {log: log.log_start() for log in logs}
    # Unless segments are as in Kafka, the old filler may have a turn of retention still to come.
    first_young = next(r.offset for r in expired.ledger.records if r.offset > old.filler.offset)
    highest = starts | ({expired: first_young} if cluster.has(Capability.TIME_RETENTION) else {})

    cluster.restart()
    for log, most in highest.items():
        found = log.log_start()
        expect(found <= most, "wrong-log-start", f"log start at most {most} at once", found)
    let_tiering_run(cluster)
    for log, start in starts.items():
        promise = f"log start settles at {start} again"
        wait.for_promise(
            "wrong-log-start", promise, log.log_start, at_least(start), set_by=set_by[log]
        )
        found = log.log_start()
        expect(found <= highest[log], "removed-too-early", f"log start at {start}", found)
        log.expect_ledger(found)


@requirement("CHAOS-08")
@needs(Capability.TIERING)
@disruptive
def test_remote_fetches_during_start_up_can_be_retried(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    errors: set[int] = set()
    served = {"before": 0, "after": 0}

    def fetch_all_along(client: SideClient) -> None:
        period = "before"

        def fetch_once() -> bool:
            nonlocal period
            try:
                reply = client.probe.fetch({log.name: log.ledger.first_offset})[log.name]
            except NoReply:
                period = "after"
            else:
                errors.add(reply.error)
                served[period] += bool(reply.batches)
            return client.is_unwanted()

        while not client.is_unwanted():
            with suppress(Expired):  # short waits, because a long one polls ever more rarely
                wait.poll("the fetches may end", fetch_once, within_s=_TIGHT_POLL_S)

    fetching = cluster.faults.aside(fetch_all_along)
    wait.until("a client is fetching remote data", lambda: served["before"], at_least(1))
    cluster.restart()
    promise = "the client that fetched all through the restart gets remote data again"
    wait.for_promise("stalled-read", promise, lambda: served["after"])
    fetching.result()
    final = ", ".join(error_name(error) for error in sorted(errors - RETRIABLE_ERRORS) if error)
    expect(not final, "wrong-error", "only errors that clients retry", final, error=final)
    wait.witness(f"it was answered {', '.join(map(error_name, sorted(errors)))}")
    log.expect_ledger()
