"""Which of the collected checks a run takes, and in which order."""

import pytest

from tiercheck.checks.context import lack_of
from tiercheck.runner.cluster_requests import Work
from tiercheck.runner.handle import NEEDS_STRESS_PROFILE, PlannedCheck, RunHandle
from tiercheck.runner.planning.applicability import as_needed_in, why_left_out
from tiercheck.runner.planning.marks import Declaration, declaration_of
from tiercheck.runner.planning.schedule import expected_seconds, in_order
from tiercheck.runner.planning.shards import deal

_SHORT_PROPERTY_S = 7


class Selection:
    """A worker's view of the checks. Every worker arrives at the same."""

    def __init__(self, run: RunHandle, collected: list[pytest.Item]) -> None:
        self._run = run
        self.declared: dict[pytest.Item, Declaration] = {}
        self.mistakes: list[str] = []  # in the marks of checks; any of them refuses the run
        self.seconds_per_property = 0.0
        self._stress_checks: list[Declaration] = []
        self._shards: dict[pytest.Item, int] = {}
        known_ids = run.catalogue().requirements
        for item in collected:
            if (found := declaration_of(item)) is None:
                continue
            if mistake := found.mistake(known_ids):
                self.mistakes.append(f"{item.path}: {item.name} {mistake}")
            else:
                self.declared[item] = as_needed_in(run, found)

    def narrow(self, items: list[pytest.Item], workers: int) -> list[pytest.Item]:
        """Changes `items` in place, and returns those that it drops."""
        dropped = [item for item in items if item in self.declared and not self._is_wanted(item)]
        dropped += self._of_other_shards([item for item in items if item not in dropped])
        checks = [item for item in items if item in self.declared and item not in dropped]
        properties = sum(self.declared[item].is_property for item in checks)
        self.seconds_per_property = self._run.duration_s / max(properties, 1)
        stress_checks = (self.declared[item] for item in checks if self.declared[item].is_stress)
        self._stress_checks = [each for each in stress_checks if not each.begins_on_older]
        work = {item: self._work(item) for item in checks}
        ordered = in_order(work, has_pool=self._run.has_pool, workers=workers)
        items[:] = [*(item for item in items if item not in self.declared), *ordered]
        return dropped

    def plan(self, items: list[pytest.Item]) -> list[PlannedCheck]:
        """Every check that was collected, whether it is among the chosen `items` or not."""
        selected = set(items)
        return [
            PlannedCheck(
                item.nodeid,
                item.name,
                found.requirement,
                item in selected,
                self._work(item),
                why_left_out(self._run, found),
                self._shards.get(item, 0),
            )
            for item, found in self.declared.items()
            # Stress adds to the other profiles, which are whole without it.
            if why_left_out(self._run, found) != NEEDS_STRESS_PROFILE
        ]

    def stress_peers(self, declared: Declaration) -> set[str]:
        """The requirements of the selected stress checks that share this one's cluster.

        One that cannot run on this target is left out, since it would not report its breaches.
        """
        cluster = self._run.cluster
        peers = (e for e in self._stress_checks if e.has_three_nodes == declared.has_three_nodes)
        return {each.requirement for each in peers if cluster and not lack_of(cluster, each.needs)}

    @property
    def seconds_per_stress_cluster(self) -> float:
        """One node and three each get half of the time, if the run has both."""
        kinds = {each.has_three_nodes and self._run.has_nodes for each in self._stress_checks}
        return self._run.duration_s / max(len(kinds), 1)

    def _work(self, item: pytest.Item) -> Work:
        found = self.declared[item]
        request = found.cluster_request()
        seconds = expected_seconds(item.name, request.kind)
        if found.is_property and not self._run.is_long:
            seconds = min(seconds, _SHORT_PROPERTY_S)
        return Work(request, (found.is_property and self.seconds_per_property) or seconds)

    def _of_other_shards(self, items: list[pytest.Item]) -> list[pytest.Item]:
        if (own := self._run.shard) is None:
            return []
        checks = {item: (item.name, self.declared[item]) for item in items if item in self.declared}
        self._shards = deal(checks, own.count)
        fixed = (item for item in checks if not self.declared[item].runs_on_every_shard)
        return [item for item in fixed if self._shards[item] != own.index]

    def _is_wanted(self, item: pytest.Item) -> bool:
        found, only = self.declared[item], self._run.only
        return not why_left_out(self._run, found) and (only is None or found.requirement in only)
