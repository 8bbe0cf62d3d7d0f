"""TCP faults on both sides of the broker, and a broker that stands still."""

from concurrent import futures
from functools import partial
from itertools import islice

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Log,
    Toxic,
    Waits,
    at_least,
    disruptive,
    expect_records,
    full_profile,
    needs,
    own_cluster,
    requirement,
)
from tiercheck_suites.chaos.store_outages import (
    Outage,
    expire_through,
    read_through,
    reads_of_the_store,
    upload_through,
)

pytestmark = needs(Capability.TIERING)

on_minio = own_cluster({}, store="minio")

_PATIENCE_MS = 300
_PAUSE_S = 1.5  # the client looks for overdue requests once a second


def _store_outages(cluster: Cluster) -> list[Outage]:
    disturb = cluster.network.disturb_store
    return [Outage(str(each), partial(disturb, each), not each.severs) for each in Toxic]


def _expect_ledger_from_the_store(log: Log) -> None:
    log.wait_until_only_remote(log.seal().offset - 1)
    log.expect_ledger()


@requirement("CHAOS-01")
@full_profile
@on_minio
@needs(Control.STORE_LINK)
def test_uploads_outlast_a_bad_link_to_the_store(cluster: Cluster) -> None:
    for outage in _store_outages(cluster):
        upload_through(cluster, outage)


@requirement("CHAOS-03")
@full_profile
@on_minio
@needs(Control.STORE_LINK)
def test_a_bad_link_to_the_store_misleads_no_reader(cluster: Cluster) -> None:
    for outage in _store_outages(cluster):
        # A cold read begins with an index, and goes on to the segment if that arrives.
        read_through(cluster, outage, reads_of_the_store(cluster)[0])


@requirement("CHAOS-04")
@full_profile
@on_minio
@needs(Capability.TIME_RETENTION, Control.STORE_LINK, Control.STORE)
def test_retention_outlasts_a_bad_link_to_the_store(cluster: Cluster) -> None:
    for outage in _store_outages(cluster):
        expire_through(cluster, outage)


@requirement("OFF-01")
@full_profile
@on_minio
@needs(Control.CLIENT_LINK)
def test_an_idempotent_producer_on_a_bad_link_keeps_its_offsets(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log()
    for toxic in Toxic:
        writer = cluster.network.writer()
        log.write(*log.entries(), by=writer)  # connects it while that is still possible
        end = log.log_end()
        fault = cluster.network.disturb_clients(toxic)
        with futures.ThreadPoolExecutor(1) as background:
            write = background.submit(log.write, *log.entries(), by=writer)
            try:
                if toxic.delivers_requests:
                    wait.until("a write crossed the disturbed link", log.log_end, at_least(end + 1))
                fault.wait_until_hit()
                if toxic.severs:
                    wait.witness(f"{toxic} left a write unanswered", not write.done())
                else:
                    write.result()
            finally:
                fault.heal()
            write.result()
    _expect_ledger_from_the_store(log)


@requirement("FETCH-03")
@full_profile
@on_minio
@needs(Control.CLIENT_LINK)
def test_a_scan_on_a_bad_link_stays_intact(cluster: Cluster) -> None:
    for toxic in Toxic:
        log = cluster.tiered_log()
        log.fill_remote(1)
        with cluster.network.consumer(log, log.ledger.first_offset) as consumer:
            records = consumer.read_to(log.log_end())
            fault = cluster.network.disturb_clients(toxic)
            # The consumer goes on fetching meanwhile. Cut off, it resumes at this lone record.
            log.write(*log.entries(1))
            log.fill_remote(1)
            fault.wait_until_hit()
            if toxic.severs:
                fault.heal()
            records += consumer.read_to(log.log_end())
            fault.heal()
        expect_records(f"a consumer that meets {toxic}", records, log.ledger.records)


@requirement("OFF-01")
@disruptive
@needs(Control.PAUSE)
def test_an_idempotent_producer_keeps_its_offsets_across_a_pause(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log()
    writer = cluster.writer(idempotent=True, patience_ms=_PATIENCE_MS)
    log.write(*log.entries(), by=writer)
    with futures.ThreadPoolExecutor(1) as background:
        with cluster.paused():
            write = background.submit(log.write, *log.entries(), by=writer)
            is_overdue = not futures.wait([write], _PAUSE_S).done
            wait.witness("a write to the paused broker outlasted its client's patience", is_overdue)
        write.result()
    log.write(*log.entries(), by=writer)
    _expect_ledger_from_the_store(log)


@requirement("FETCH-03")
@disruptive
@needs(Control.PAUSE)
def test_a_scan_stays_intact_across_a_pause(cluster: Cluster, wait: Waits) -> None:
    log = cluster.tiered_log()
    log.fill_remote(2)
    records = list(islice(log.scan(log.ledger.first_offset, partition_max_bytes=1), 1))
    # A new scan must fetch again, even if the broker has sent everything in its first reply.
    start = records[0].offset + 1 if records else log.ledger.first_offset
    end = log.ledger.records[-1].offset + 1
    scan = log.scan(start, end, partition_max_bytes=1)  # one batch at a time
    with futures.ThreadPoolExecutor(1) as background:
        with cluster.paused():
            rest = background.submit(list, scan)
            is_stuck = not futures.wait([rest], _PAUSE_S).done
            wait.witness("a scan of remote data waited for the paused broker", is_stuck)
        records += rest.result()
    expect_records("a scan across a pause", records, log.ledger.records)
