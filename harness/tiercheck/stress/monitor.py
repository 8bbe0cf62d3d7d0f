"""Samples a round's traffic, its broker's resources and the length of the broker's log."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tiercheck.faults.resource_use import ResourceUse
from tiercheck.outcomes import Violation
from tiercheck.report.model import LoadSample
from tiercheck.stress.judging.exercised import Observations, StressWitness
from tiercheck.stress.load import Load
from tiercheck.stress.plan import RECORD_BYTES
from tiercheck.stress.scheduling import Steps

_FEWEST_SAMPLES, _MOST_SAMPLES = 30, 300
_PARTS, _LEAST_SAMPLES_PER_PART = 4, 2
_MIB = 1024 * 1024
_MEMORY_SLACK_BYTES, _THREAD_SLACK, _FILE_SLACK = 64 * _MIB, 24, 64
_FILES_PER_SEGMENT = 4
_ENDS_A_PROCESS = ("restart", "kill", "power", "stop", "wipe")


class _Use(NamedTuple):
    at_ms: int
    acknowledged: int  # since the round began
    processes: list[ResourceUse]


class Monitor:
    """It measures beside the clients, and shows the user how far the round has come."""

    def __init__(self, load: Load, log: Path | None, tell: Callable[[str], None]) -> None:
        self.samples: list[LoadSample] = []
        self.log_sizes: list[tuple[int, int]] = []  # a time, and the log's bytes by then
        self.is_sampling = False
        self._load, self._log, self._tell = load, log, tell
        self._uses: list[_Use] = []
        self._is_measurable = load.context is not None and not load.handle.is_foreign

    def run(self) -> Steps[None]:
        """Until the round is over."""
        load, clock = self._load, self._load.clock
        interval_s = max(load.beat_s, min(load.reader_beat_s, load.plan.seconds / _FEWEST_SAMPLES))
        interval_s = max(interval_s, load.plan.seconds / _MOST_SAMPLES)
        sampled_s = clock.monotonic_s()
        while True:
            self.note_log_size()
            yield load.beat_s / 2
            if (elapsed_s := clock.monotonic_s() - sampled_s) >= interval_s:
                sampled_s += elapsed_s
                if self.is_sampling:
                    self._sample(elapsed_s)

    def note_log_size(self) -> None:
        """Notes how long the broker's log is now."""
        if self._log is not None and self._log.exists():
            self.log_sizes.append((self._load.clock.now_ms(), self._log.stat().st_size))

    @property
    def has_steady_stretch(self) -> bool:
        """Whether the broker has run under load for long enough to judge its resources."""
        return not self._is_measurable or len(self._steady()) >= _PARTS * _LEAST_SAMPLES_PER_PART

    def judge_resources(self, seen: Observations) -> None:
        """A cache fills and then stays. Only a leak raises the low point of every quarter."""
        if not any(each.processes for each in self._uses):
            reason = "no process of this broker can be measured"
            self._load.out_of_reach[StressWitness.STEADY_SECONDS] = reason
        steady = [each for each in self._steady() if each.processes]
        if (size := len(steady) // _PARTS) < _LEAST_SAMPLES_PER_PART:
            return
        parts = [steady[first : first + size] for first in range(0, _PARTS * size, size)]
        written_bytes = RECORD_BYTES * (steady[-1].acknowledged - steady[0].acknowledged) // _PARTS
        segments = self._load.plan.nodes * written_bytes // self._load.plan.segment_bytes
        heap_bytes = sum(each.heap_limit_bytes for each in steady[0].processes)
        slacks = {
            # A JVM may fill its heap without any leak.
            ("leaked-memory", "resident_bytes"): _MEMORY_SLACK_BYTES + heap_bytes // (_PARTS - 1),
            ("leaked-threads", "threads"): _THREAD_SLACK,
            ("leaked-files", "open_files"): _FILE_SLACK + _FILES_PER_SEGMENT * segments,
        }
        for (kind, measure), slack in slacks.items():
            lows = [
                min(sum(getattr(each, measure) for each in use.processes) for use in part)
                for part in parts
            ]
            if all(later - earlier > slack for earlier, later in pairwise(lows)):
                what = measure.replace("_", " ")
                expected = f"{what} to grow by at most {slack} in some quarter of a steady load"
                seen.add(Violation(kind, expected, ", ".join(map(str, lows)), {}, "ISO-11"))
        seen.witnesses[StressWitness.STEADY_SECONDS] += (steady[-1].at_ms - steady[0].at_ms) // 1000

    def _steady(self) -> list[_Use]:
        stops = (each for each in self._load.disturbances if each.what.startswith(_ENDS_A_PROCESS))
        since_ms = max((each.end_ms for each in stops), default=0)
        return [each for each in self._uses if each.at_ms > since_ms]

    def _sample(self, elapsed_s: float) -> None:
        load, traffic, now_ms = self._load, self._load.take_traffic(), self._load.clock.now_ms()
        processes = []
        if self._is_measurable and load.context is not None:
            processes = load.context.cluster_control.resource_use()
            self._uses.append(_Use(now_ms, load.totals["acknowledged"], processes))
        lags = (p.acknowledged_end - max(p.tailed_to, p.log_start) for p in load.shared())
        latencies_ms = traffic.latencies_ms
        sample = LoadSample(
            at_s=round((now_ms - load.began_ms) / 1000, 2),
            written_per_s=round(traffic.acknowledged / elapsed_s),
            read_per_s=round(traffic.read / elapsed_s),
            median_latency_ms=round(median(latencies_ms)) if latencies_ms else None,
            worst_latency_ms=max(latencies_ms, default=None),
            lag_records=sum(max(0, lag) for lag in lags),
            resident_mib=sum(each.resident_bytes for each in processes) // _MIB or None,
            open_files=sum(each.open_files for each in processes) or None,
        )
        self.samples.append(sample)
        if load.context is not None:
            self._tell(
                f"{sample.at_s:.0f} of {load.plan.seconds:.0f} s, "
                f"{load.totals['acknowledged']:,} records, {sample.written_per_s:,} a second, "
                f"{load.totals['faults']} faults"
            )
