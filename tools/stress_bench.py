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
from tiercheck.kafka.session import TopicPartition
from tiercheck.report.folder import read_report
from tiercheck.stress.judging.history import PartitionHistory, Windows
from tiercheck.stress.judging.partitions import judge_partition
from tiercheck.stress.spool import Spool
from tiercheck.wire.records import Record

PARTITIONS, BATCH, READS = 64, 20, 4
LOAD_S = int(os.environ.get("STRESS_BENCH_S", "300"))
SETTINGS = ({}, {"cleanup.policy": "compact"}, {"remote.storage.enable": "true"})


class TickingClock:
    def __init__(self):
        self.now_ms = count().__next__


def spool_partition(spool, name, records):
    """Each batch is written, and then read by several consumers."""
    where, settings = name._asdict(), SETTINGS[name.partition % len(SETTINGS)]
    created = {"topic_id": "id", "settings": settings, "segment_bytes": 4096}
    spool.add(events.Created, 0, **where, **created, is_concurrent=True)
    for first in range(0, records, BATCH):
        at_ms, offsets = spool.stamp().at_ms, range(first, first + BATCH)
        batch = [Record(n, at_ms, b"k%d" % (n // 20), b"%50d" % n) for n in offsets]
        spool.expect(batch)
        spool.add(events.Wrote, at_ms, **where, records=batch, size_bytes=80 * BATCH)
        for _ in range(READS):
            contents = [record[1:] for record in batch]
            spool.add_read(at_ms, offsets, contents, **where, offset=first, is_buffered=True)


def time_judging(records):
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool(Path(folder), TickingClock())
        for index in range(PARTITIONS):
            spool_partition(spool, TopicPartition("bench", index), records // PARTITIONS)
        started = time.process_time()
        for name in spool.partitions():
            breaches, _ = judge_partition(name, PartitionHistory(spool.read(name), Windows([])))
            assert breaches == []
            gc.collect()
        seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def judging(sizes=(900_000, 9_000_000)):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for size, (seconds, peak_mib) in zip(sizes, pool.map(time_judging, sizes), strict=True):
            print(f"stress: {size:,} records judged in {seconds:.1f} s, peak {peak_mib:.0f} MiB")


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
        f"{load.seconds:.0f} s under {len(load.faults)} faults, harness peak {peak_mib:.0f} MiB"
    )


def stress():
    judging()
    on_kafka()
