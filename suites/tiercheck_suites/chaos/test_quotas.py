"""ISO-06 and ISO-07: the byte rates of the store's traffic are limited, and no others."""

from tiercheck.api import (
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    Settings,
    Waits,
    at_least,
    error_name,
    expect,
    expect_records,
    full_profile,
    needs,
    own_cluster,
    requirement,
)
from tiercheck_suites.chaos.live_traffic import expect_live_traffic

# A quota is the whole broker's, and each check waits for it for half a minute.
pytestmark = [needs(Capability.TIERING, Control.BROKER_SETTINGS), own_cluster({})]

_COPY_QUOTA = "remote.log.manager.copy.max.bytes.per.second"
_FETCH_QUOTA = "remote.log.manager.fetch.max.bytes.per.second"
_UNLIMITED = 2**63 - 1
_SEGMENT_BYTES = 100_000  # the quotas allow one a second
_SEGMENTS = 30
# The rate is averaged over eleven seconds, so that much may go at once, and a segment more.
_FLOOR_S = 15
_PATIENCE_S = 120


def _long_log(cluster: Cluster, settings: Settings) -> tuple[Log, int]:
    """Returns the log and its last sealed offset."""
    log = cluster.create_topic(settings, segment_bytes=_SEGMENT_BYTES).logs[0]
    fillers = [log.seal() for _ in range(_SEGMENTS + 1)]
    return log, fillers[-1].offset - 1


def _expect_throttled(wait: Waits, what: str, throttled_s: float, control_s: float) -> None:
    expected = f"{what} of {_SEGMENTS} s worth of quota to take at least {_FLOOR_S} s"
    expect(throttled_s >= _FLOOR_S, "quota-exceeded", expected, f"{throttled_s:.1f} s")
    fact = f"{what} took {throttled_s:.1f} s under the quota and {control_s:.1f} s without"
    # On a busy host the control is slow too, and the quota must then add the whole floor to it.
    wait.witness(fact, control_s < _FLOOR_S * 2 / 3 or throttled_s - control_s >= _FLOOR_S)


@requirement("ISO-06")
@full_profile
def test_the_copy_quota_slows_uploads_but_not_producers(cluster: Cluster, wait: Waits) -> None:
    writes_s = []

    def upload_s(quota: int) -> float:
        cluster.set_broker_defaults({_COPY_QUOTA: quota})
        started_s = wait.clock.monotonic_s()
        log, last = _long_log(cluster, {**TIERED, **KEEP_LOCAL})
        writes_s.append(wait.clock.monotonic_s() - started_s)
        expect_live_traffic(cluster, log, "behind a backlog of uploads")
        wait.until("the backlog is uploaded", log.last_tiered, at_least(last), within_s=_PATIENCE_S)
        return wait.clock.monotonic_s() - started_s

    # The control comes last, or its bytes would still count against the quota.
    throttled_s, control_s = upload_s(_SEGMENT_BYTES), upload_s(_UNLIMITED)
    is_slowed = writes_s[0] >= max(_FLOOR_S, 2 * writes_s[1])
    observed = "writes that took {:.1f} s under it and {:.1f} s without".format(*writes_s)
    expect(not is_slowed, "producer-throttled", "producers to outrun the quota", observed)
    _expect_throttled(wait, "an upload", throttled_s, control_s)


@requirement("ISO-07")
@full_profile
def test_the_fetch_quota_slows_remote_reads_only(cluster: Cluster, wait: Waits) -> None:
    cold, last = _long_log(cluster, TIERED)
    hot, _ = _long_log(cluster, PLAIN)
    cold.wait_until_only_remote(last)

    def scan_s(quota: int) -> float:
        cluster.set_broker_defaults({_FETCH_QUOTA: quota})
        started_s = wait.clock.monotonic_s()
        records = []
        for record in cold.scan(0):
            records.append(record)
            # Just after a remote read, when the quota is most likely to be used up.
            wait.witness("local reads were tried in between")
            reply = cluster.probe.fetch({hot.name: record.offset})[hot.name]
            observed = f"{error_name(reply.error)} and no data"
            expect(reply.batches, "local-read-throttled", "a local fetch to return data", observed)
        expect_records("a remote scan", records, cold.ledger.records)
        return wait.clock.monotonic_s() - started_s

    _expect_throttled(wait, "a remote scan", scan_s(_SEGMENT_BYTES), scan_s(_UNLIMITED))
