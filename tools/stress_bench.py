"""The stress profile's rate on Kafka, its memory, and how its judging grows with the history."""

import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from tiercheck.history import events
from tiercheck.history.events import RequestOutcome
from tiercheck.kafka.session import TopicPartition
from tiercheck.report.folder import read_report
from tiercheck.stress.campaign import LONGEST_ROUND_S
from tiercheck.stress.judging.history import PartitionHistory, Windows
from tiercheck.stress.judging.partitions import judge_partition
from tiercheck.stress.spool import Spool
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

BATCH, READS, BATCHES_PER_TRANSACTION = 20, 4, 3
# Partitions are judged one at a time, so one of each kind shows how the cost grows with a log.
SETTINGS = ({}, {"cleanup.policy": "compact"}, {"remote.storage.enable": "true"})
LONGEST_LOG = 5000 * LONGEST_ROUND_S // 64  # its share of a whole round at 5,000 records a second
LOAD_S = int(os.environ.get("STRESS_BENCH_S", "120"))


class TickingClock:
    def __init__(self):
        self.now_ms = count().__next__


def spool_partition(spool, name, records):
    """Each batch is written, read by several consumers and committed by a group.

    Some are a transaction's, and the offsets are asked for after each.
    """
    where, settings = name._asdict(), SETTINGS[name.partition]
    created = {"topic_id": "id", "settings": settings, "segment_bytes": 4096}
    spool.add(events.Created, 0, **where, **created, is_concurrent=True)
    end = 0
    for number in range(records // BATCH):
        at_ms, offsets = spool.stamp().at_ms, range(end, end + BATCH)
        batch = [Record(n, at_ms, b"k%d" % (n // 20), b"%50d" % n) for n in offsets]
        transaction = None if number % BATCHES_PER_TRANSACTION else number
        spool.expect(batch)
        wrote = {"records": batch, "size_bytes": 80 * BATCH, "transaction": transaction}
        spool.add(events.Wrote, at_ms, **where, **wrote)
        end += BATCH + (transaction is not None)  # its marker
        for _ in range(2 * (transaction is not None)):  # as it is asked for, and once answered
            ended = {"transaction": number, "commit": True, "outcome": RequestOutcome.UNKNOWN}
            spool.add(events.Ended, at_ms, **where, **ended)
        bounds = {"log_start": 0, "last_stable_offset": end, "log_end": end}
        spool.add(events.Bounds, spool.stamp().at_ms, **where, **bounds)
        for reader in range(READS):
            how = {"offset": offsets[0], "isolation": Isolation(reader % 2), "is_buffered": True}
            spool.add_read(at_ms, offsets, [record[1:] for record in batch], **where, **how)
        spool.add(events.Committed, spool.stamp().at_ms, **where, group="group", offset=end)


def time_judging(records):
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool(Path(folder), TickingClock())
        for index in range(len(SETTINGS)):
            spool_partition(spool, TopicPartition("bench", index), records)
        started = time.process_time()
        for name in spool.partitions():
            breaches, _ = judge_partition(name, PartitionHistory(spool.read(name), Windows([])))
            assert breaches == [], breaches[0]
            gc.collect()
        seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def judging():
    sizes = (LONGEST_LOG // 10, LONGEST_LOG)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        measured = list(pool.map(time_judging, sizes))
    for size, (seconds, peak_mib) in zip(sizes, measured, strict=True):
        logs = f"{len(SETTINGS)} logs of {size:,} records"
        print(f"stress: {logs} judged in {seconds:.2f} s of CPU time, peak {peak_mib:.0f} MiB")
    print(f"stress: ten times the history took {measured[1][0] / measured[0][0]:.1f} times as long")


def harness_mib(run):
    """All of the run's Python processes. Kafka and Toxiproxy are other programs."""
    total = 0
    with suppress(psutil.Error):
        for process in (run, *run.children(recursive=True)):
            if process.name().startswith(("python", "tiercheck")) or "xdist" in process.name():
                total += process.memory_info().rss
    return total / 2**20


def on_kafka():
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("tiercheck"), "run", "--target", "kafka"]
        command += ["--profile", "stress", "--duration", f"{LOAD_S}s", "--only", "LOG-02"]
        run, peak_mib = psutil.Popen([*command, "--out", folder], stdout=subprocess.DEVNULL), 0
        while run.poll() is None:
            peak_mib = max(peak_mib, harness_mib(run))
            time.sleep(0.5)
        (load,) = read_report(Path(folder)).loads
    print(
        f"stress on Kafka: {load.acknowledged / load.seconds:,.0f} records a second for "
        f"{load.seconds:.0f} s under {len(load.faults)} faults, harness peak {peak_mib:.0f} MiB, "
        f"exit code {run.returncode}"
    )


def stress():
    judging()
    on_kafka()
