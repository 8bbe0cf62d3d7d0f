"""Measures the targets beside each other, in one run. Use an idle machine, with Kafka cached.

bench.py [ready] [throughput] [scale] [start] [quick] [scenarios] [checking] [stress] [audit]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

import hypothesis
from rich.console import Console

from audit_bench import audit
from beside_kafka import ready, throughput
from properties import headline_openings
from scale import scale
from stress_bench import judging, on_kafka, stress
from tiercheck.checks.context import Context
from tiercheck.history import events
from tiercheck.history.check import check
from tiercheck.report.views.terminal import LiveProgress
from tiercheck.rpc.server import ControlServer
from tiercheck.runner.cluster_requests import ClusterKind, ClusterRequest, Sharing
from tiercheck.runner.clusters.lease import acquire
from tiercheck.runner.interrupts import Interrupts
from tiercheck.runner.judging.properties import scenario_runner_of
from tiercheck.runner.options import RunOptions
from tiercheck.runner.run import Run
from tiercheck.scenarios import steps
from tiercheck.scenarios.strategies import AllowedSteps, scenarios
from tiercheck.targets.base import Site, find_target
from tiercheck.wire.records import Record

TIERCHECK = Path(sys.executable).with_name("tiercheck")
STARTS = 5
STEPS = 30
SCENARIOS_PER_PROPERTY = 2
SIM_REPEATS = 15


def show(label, first, second, ratio):
    print(f"{label:42} {first:>18} {second:>18}   ratio {ratio:.1f}", flush=True)


def seconds_to_first_metadata(name):
    target = find_target(name)
    target.prepare(lambda text: None)
    with tempfile.TemporaryDirectory() as folder, closing(ControlServer()) as server:
        cluster = target.cluster(Site("bench", Path(folder, "work"), Path(folder), server.endpoint))
        started = time.monotonic()
        try:
            cluster.start()
            return time.monotonic() - started
        finally:
            cluster.stop()


def quick_profile(name):
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        command = [TIERCHECK, "run", "--target", name, "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - started


def start():
    ours, kafka = (
        statistics.median(seconds_to_first_metadata(name) for _ in range(STARTS))
        for name in ("reference", "kafka")
    )
    show("start to Metadata, s", f"reference {ours:.2f}", f"kafka {kafka:.2f}", kafka / ours)


def quick():
    ours, kafka = quick_profile("reference"), quick_profile("kafka")
    show("quick profile, s", f"reference {ours:.0f}", f"kafka {kafka:.0f}", kafka / ours)


def draw(opening):
    drawn = []
    allowed_steps = AllowedSteps(
        frozenset({steps.PowerLoss}), min_steps=2 * STEPS, max_steps=2 * STEPS
    )

    @hypothesis.seed(len(opening.steps))
    @hypothesis.settings(
        max_examples=SCENARIOS_PER_PROPERTY + 1,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(scenarios(opening, allowed_steps))
    def keep(scenario):
        drawn.append(steps.Scenario(settings=scenario.settings, steps=scenario.steps[:STEPS]))

    keep()
    return drawn[1:]  # the first is always the simplest


ONE_NODE = ClusterRequest(ClusterKind.ONE_NODE, Sharing.CLUSTER_TO_ITSELF)


def scenarios_per_second(name, drawn):
    """Played and judged, on a target that has started."""
    with Interrupts() as interrupts, tempfile.TemporaryDirectory() as folder:
        progress = LiveProgress(Console(quiet=True))
        run = Run(RunOptions(target=name, out=Path(folder)), progress, interrupts)
        with interrupts.allowed():
            try:
                run.start()
                grant = acquire(run.handle(), run.endpoint, "bench", ONE_NODE)
                context = Context(grant.handle, grant.control, Random(0), exclusive=True)
                runner, started = scenario_runner_of(run.handle(), context), time.monotonic()
                for scenario in drawn:
                    assert not runner.try_scenario(scenario).abandoned
                return len(drawn) / (time.monotonic() - started)
            finally:
                run.stop()


def scenario_rates():
    drawn = [scenario for opening in headline_openings() for scenario in draw(opening)]
    sim, kafka = (
        scenarios_per_second("sim", drawn * SIM_REPEATS),
        scenarios_per_second("kafka", drawn),
    )
    label = f"{len(drawn)} scenarios of {STEPS} steps, per second"
    show(label, f"sim {sim:.1f}", f"kafka {kafka:.2f}", sim / kafka)


def long_history(size, batch_size=100):
    """Each key is written twice on a compacted topic, and a full read finds the newer values."""

    def record(offset):
        return Record(offset, offset, b"key-%d" % (offset % (size // 2)), b"value %20d" % offset)

    def batch(first):
        return [record(offset) for offset in range(first, first + batch_size)]

    now = {"start_ms": size, "end_ms": size}
    history = [events.Created("id", {"cleanup.policy": "compact"}, 4096, **now)]
    firsts = range(0, size, batch_size)
    history += (events.Wrote(batch(first), size_bytes=4000, **now) for first in firsts)
    for is_cleaned in (False, True):
        for first in firsts:
            records = [] if is_cleaned and first < size // 2 else batch(first)
            spans = [events.Span(first, first + batch_size - 1)]
            history.append(events.Fetched(first, records, spans, **now))
    return events.History(history)


def time_checking(size):
    history = long_history(size)
    started = time.monotonic()
    assert check(history).violations == []
    return time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def checking():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        (small_s, _), (large_s, peak_mib) = pool.map(time_checking, (100_000, 1_000_000))
    label = f"checking records, s (peak {peak_mib:.0f} MiB)"
    show(label, f"100,000 {small_s:.2f}", f"1,000,000 {large_s:.2f}", large_s / small_s)


if __name__ == "__main__":
    PARTS = {"ready": ready, "throughput": throughput, "scale": scale}
    PARTS |= {"start": start, "quick": quick, "scenarios": scenario_rates, "checking": checking}
    PARTS |= {"stress": stress, "audit": audit}
    HALVES = {"stress-judging": judging, "stress-kafka": on_kafka}
    print(f"{os.cpu_count()} cores")
    for part in sys.argv[1:] or PARTS:
        (PARTS | HALVES)[part]()
