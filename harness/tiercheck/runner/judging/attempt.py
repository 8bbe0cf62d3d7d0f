"""What the harness has seen of one check while it ran."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from tiercheck.checks.cluster import Cluster
from tiercheck.plugin.fixture import Plugin
from tiercheck.report.model import CheckResult
from tiercheck.runner.clusters.lease import Lease
from tiercheck.runner.judging.check_threads import CheckThreads
from tiercheck.runner.judging.stress import Stress
from tiercheck.runner.planning.marks import Declaration
from tiercheck.scenarios.explorer import Explorer
from tiercheck.waiting.waits import Waits


@dataclass
class Attempt:
    """One run of one check, with the fixtures that it asked for."""

    check: str
    folder: Path  # an `assert` in a file here is the check's own
    declared: Declaration
    lease: Lease
    cluster: Cluster | None = None  # until the check has ended
    explorer: Explorer | None = None
    plugin: Plugin | None = None
    stress: Stress | None = None
    threads: CheckThreads = field(default_factory=CheckThreads)
    started_s: float = field(default_factory=time.monotonic)
    result: CheckResult | None = None  # the worst so far

    @property
    def waits(self) -> list[Waits]:
        """They hold its witnesses, doubts and faults."""
        holders = (self.lease.context, self.plugin, self.stress)
        return [holder.wait for holder in holders if holder is not None]
