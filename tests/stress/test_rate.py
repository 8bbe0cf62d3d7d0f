"""`--rate` caps the producers, slows the readers, and refuses what it cannot use."""

import argparse

import pytest

from tiercheck.errors import UsageError
from tiercheck.runner.options import RunOptions, add_flags
from tiercheck.stress.plan import RECORD_BYTES, plan_for
from tiercheck_reference.targets.sim.simulation import HANDLE


def options_of(*words):
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_flags(parser.add_argument)
    return RunOptions.from_arguments(parser.parse_args(words))


def live_plan(rate, seconds=300):
    return plan_for(HANDLE, "1", seconds, rate, is_simulated=False, tries_quotas=False)


@pytest.mark.parametrize("text", ["0", "49", "100001", "-500", "5e2", "500/s", "", "9" * 5000])
def test_a_bad_rate_is_told_the_range(text):
    with pytest.raises(argparse.ArgumentError, match="records a second from 50 to 100000"):
        options_of("--profile=stress", f"--rate={text}")


def test_only_stress_takes_a_rate():
    assert options_of("--profile=stress", "--rate=500").rate == 500
    with pytest.raises(UsageError, match="--rate caps the load of --profile stress"):
        options_of("--rate=500")


@pytest.mark.parametrize(
    ("rate", "cap", "rest_factor"),
    [(None, 8000, 1), (100_000, 100_000, 1), (500, 500, 4), (50, 50, 8)],
)
def test_the_readers_slow_down_with_the_producers(rate, cap, rest_factor):
    plan = live_plan(rate)
    assert (plan.records_per_s, plan.rest_factor) == (cap, rest_factor)


def test_segments_still_roll_often_in_a_long_load():
    bytes_per_s = 8000 * RECORD_BYTES / 64
    assert live_plan(8000, seconds=1800).segment_bytes / bytes_per_s <= 15


def test_the_filler_of_a_segment_fits_the_default_limit_of_a_batch():
    assert live_plan(100_000, seconds=1200).segment_bytes < 1024 * 1024
