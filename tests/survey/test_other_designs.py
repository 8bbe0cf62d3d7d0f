"""What the survey finds on running brokers."""

import pytest

from tiercheck.cli.unreported_run import unreported_run
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Control, Roll
from tiercheck.runner.options import RunOptions
from tiercheck_reference.testing import TieringBroker

SLOW_TIMERS = {
    "remote.log.manager.task.interval.ms": 600_000,
    "log.retention.check.interval.ms": 300_000,
}


def surveyed(**options):
    with unreported_run(RunOptions(**options)) as run:
        return run.handle().cluster


def test_slow_timers_do_not_make_a_broker_lack_its_features():
    with TieringBroker(SLOW_TIMERS) as broker:
        handle = surveyed(bootstrap=broker.bootstrap_servers)
    unseen = {Capability.TIERING, Capability.TIME_RETENTION, Capability.SIZE_RETENTION}
    assert set(handle.not_found) == unseen
    assert "was not waited for" in handle.not_found[Capability.TIERING]
    assert handle.capabilities == set(Capability) - {Capability.METADATA_TOPIC}
    assert handle.offers(Control.COLD_READS)


@pytest.mark.soak
@pytest.mark.parametrize(
    ("variant", "roll", "size_bytes"),
    [
        ("rolls-late", Roll.LATE, 4096),
        ("rolls-by-time-only", Roll.BY_TIME, 4096),
        ("clamps-segment-size", Roll.EARLY, 2**20),
        ("segments-of-48-mib+refuses-segment-ms", Roll.EARLY, 48 * 2**20),
    ],
)
def test_it_finds_how_to_seal(variant, roll, size_bytes):
    handle = surveyed(target=f"variant:{variant}")
    sealing = handle.dialect.sealing_for({"remote.storage.enable": True})
    assert (sealing.roll, sealing.segment_bytes) == (roll, size_bytes)
    assert handle.offers(Capability.SEGMENTS) == (roll is Roll.EARLY)


@pytest.mark.soak
def test_queries_that_never_move_and_settings_that_are_only_echoed_are_no_features():
    handle = surveyed(target="variant:never-reports-tiers+echoes-any-setting")
    lacking = {Capability.LOCAL_START, Capability.LAST_TIERED, Capability.COPY_DISABLE}
    assert lacking <= set(handle.not_found) - handle.capabilities
    assert handle.offers(Capability.TIERING)
    assert handle.dialect.cold_read_proof is ColdReadProof.STORE_JOURNAL
