"""The `stress` fixture. The first check for a number of nodes plays the rounds for all of them."""

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from filelock import FileLock

from tiercheck.catalogue.known_issues import match
from tiercheck.checks.context import lack_of
from tiercheck.errors import HarnessError, TargetUnavailable
from tiercheck.history.events import History
from tiercheck.history.witnesses import Witness
from tiercheck.kafka.cluster_handle import Control
from tiercheck.outcomes import DeclaredLack, Inconclusive, NotApplicable, NotRun, Unsupported
from tiercheck.report.text import counted
from tiercheck.runner.clusters.lease import Lease
from tiercheck.runner.handle import RunCalls, RunHandle
from tiercheck.runner.judging.properties import scenario_runner_of
from tiercheck.runner.planning.cases import require_case_to_exist
from tiercheck.runner.planning.marks import Declaration
from tiercheck.runner.planning.shards import property_seed
from tiercheck.runner.timelines import timeline_of
from tiercheck.scenarios.needs import follows_kafka
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.stress.campaign import Campaign, StressFind, StressOutcome
from tiercheck.stress.judging.evidence import COLUMNS
from tiercheck.stress.judging.exercised import StressWitness, TopicKind
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.waits import Waits

_OF_QUOTAS = frozenset({"ISO-06", "ISO-07"})
_UPGRADE_LOAD_S, _UPGRADE_RECORDS_PER_S = 10, 500  # it goes on until the upgrade has ended
_ENDINGS = {
    kind.__name__: kind
    for kind in (NotRun, DeclaredLack, Unsupported, NotApplicable, Inconclusive, TargetUnavailable)
}
# Only a broker with Kafka's segments and tiers can show these.
_OF_KAFKAS_TIERS = frozenset(
    {
        StressWitness.UPLOADS_COMPLETE,
        StressWitness.UPLOADS_AFTER_FAILURE,
        StressWitness.UPLOADS_BY_NEW_LEADER,
        StressWitness.EVICTION,
        StressWitness.STORE_COMPARED,
        StressWitness.COPY_QUOTA,
        StressWitness.FETCH_QUOTA,
        Witness.COLD_LOOKUP,
    }
)


class _Shared(msgspec.Struct):
    """What the first check leaves for the others, which may run in other processes."""

    outcome: StressOutcome | None = None
    ending: tuple[str, str] = ("", "the check that played the rounds was cut short")


class Stress:
    """The `stress` fixture: what the stress rounds on a cluster have shown."""

    def __init__(
        self,
        run: RunHandle,
        calls: RunCalls,
        lease: Lease,
        declared: Declaration,
        peers: Collection[str],
        seconds: float,
    ) -> None:
        """`peers` are the requirements of all the selected checks that share these rounds."""
        assert run.cluster is not None
        self.wait = Waits(SystemClock(), run.cluster.dialect.deadlines)
        self._run, self._calls, self._lease, self._declared = run, calls, lease, declared
        self._cluster, self._peers, self._seconds = run.cluster, peers, seconds
        self._nodes = 3 if declared.has_three_nodes else 1
        self._name = f"stress-on-{counted(self._nodes, 'node').replace(' ', '-')}"
        self._finds: list[StressFind] = []
        self._known_of_the_target = run.known_issues
        if declared.begins_on_older:
            self._name, self._peers = "rolling-upgrade", {declared.requirement}
            self._seconds = _UPGRADE_LOAD_S
            self._run = msgspec.structs.replace(
                run,
                known_issues=run.known_issues + run.older_known_issues,
                records_per_s=run.records_per_s or _UPGRADE_RECORDS_PER_S,
            )

    def require(self, topics: TopicKind, *witnesses: Witness | StressWitness) -> None:
        """Passes only if nothing broke the requirement, and such topics show each witness."""
        outcome = self._outcome()
        self._lease.cluster_name = outcome.cluster_name
        own = self._declared.requirement
        self._finds += (f for f in outcome.finds.values() if f.violation.requirement == own)
        if lack := self._lack(witnesses):
            raise lack
        self.wait.witness(_account(outcome.totals))
        if any(find.violation.requirement == own for find in self._finds):
            return  # which may be why a witness is missing
        for doubt in outcome.doubts:
            raise Inconclusive(f"a round could not be played to its end: {doubt}")
        broken = ", ".join(sorted({f.violation.requirement or "" for f in outcome.finds.values()}))
        for witness in witnesses:
            seen = outcome.witnesses.get(topics, {}).get(witness, 0)
            if not seen and witness in outcome.out_of_reach:
                raise NotRun(outcome.out_of_reach[witness])
            blamed = f"; a breach of {broken} may be why" if broken and not seen else ""
            self.wait.witness(f"{topics} showed {witness}: {seen:,}{blamed}", seen > 0)

    def take_finds(self) -> Iterator[StressFind]:
        """The violations that this check reports. Each is given once."""
        while self._finds:
            yield self._finds.pop(0)

    def _lack(self, witnesses: Collection[Witness | StressWitness]) -> Exception | None:
        is_kafkas = follows_kafka(self._cluster, self._run.design_areas)
        if not is_kafkas and not _OF_KAFKAS_TIERS.isdisjoint(witnesses):
            return NotApplicable(
                "stress judges it by Kafka's segments and tiers, "
                "which the target does not claim as a whole or does not show"
            )
        return None

    def _outcome(self) -> StressOutcome:
        require_case_to_exist(self._run, self._declared)
        if lack := lack_of(self._cluster, self._declared.needs):
            raise lack
        file = Path(self._run.work_folder, f"{self._name}.json")
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                shared = _Shared()
                try:
                    self._play(shared)
                except Exception as error:
                    kinds = (name for name, kind in _ENDINGS.items() if isinstance(error, kind))
                    shared.ending = (next(kinds, ""), str(error))
                    if shared.outcome is None:
                        raise
                    # What the rounds found stands, though their cluster could not be given back.
                    shared.outcome.doubts.append(str(error))
                finally:
                    file.write_bytes(msgspec.json.encode(shared))
        shared = msgspec.json.decode(file.read_bytes(), type=_Shared)
        if shared.outcome is None:
            raise _ENDINGS.get(shared.ending[0], HarnessError)(shared.ending[1])
        return shared.outcome

    def _play(self, shared: _Shared) -> None:
        run, nodes = self._run, self._nodes
        # A cluster of its own has links that can be disturbed, and its loss does not end the run.
        is_own = nodes == 1 and run.simulator is None and self._cluster.offers(Control.OWN_CLUSTER)
        declared = dataclasses.replace(
            self._declared,
            needs=(),
            case_needs=(),
            own_settings={} if is_own or self._declared.begins_on_older else None,
            wants_links=is_own,
        )

        def tell(text: str) -> None:
            self._calls.show_progress(f"Stress on {counted(nodes, 'node')}: {text}")

        with self._lease.hold(self._name, declared):
            context = self._lease.context
            assert context is not None
            context.require(*[Control.UPGRADE, Control.STOP_NODE] * declared.begins_on_older)
            log = Path(run.evidence_folder, f"{context.handle.name}.log")
            campaign = Campaign(
                context,
                scenario_runner_of(run, context),
                run.simulator is not None,
                Path(run.work_folder),
                tell,
                None if run.simulator or context.handle.is_foreign else log,
                run.records_per_s,
            )
            outcome = campaign.run(
                property_seed(run.seed, self._name, run.shard),
                nodes,
                self._seconds,
                Path(run.evidence_folder, self._name),
                tries_quotas=not _OF_QUOTAS.isdisjoint(self._peers),
            )
            if declared.begins_on_older:
                self._blame_the_upgrade(outcome, campaign.runner)
            self._publish(outcome)
            shared.outcome = outcome
            if outcome.doubts and (loss := self._lease.loss_of_target()):
                outcome.doubts.insert(0, str(loss))
                context.saw_loss_of_broker = True

    def _blame_the_upgrade(self, outcome: StressOutcome, runner: ScenarioRunner) -> None:
        """What either release is known to do without an upgrade does not count against it."""
        own, finds, outcome.finds = self._declared.requirement, outcome.finds, {}
        for label, find in finds.items():
            violation = find.violation
            if not (issue := runner.known_issue_of(violation)):
                blamed = msgspec.structs.replace(violation, requirement=own)
                outcome.finds[f"{own} {label}"] = msgspec.structs.replace(find, violation=blamed)
            elif match(self._known_of_the_target, violation, violation.requirement or own):
                outcome.finds[label] = find
            else:
                self.wait.witness(f"the older release showed its known issue {issue}")

    def _publish(self, outcome: StressOutcome) -> None:
        finds = list(outcome.finds.values())
        self._finds += (f for f in finds if f.violation.requirement not in self._peers)
        timelines = {}
        for find in (find for find in finds if len(find.excerpt) > 1):
            span_s = (find.excerpt[-1].end_ms - find.excerpt[0].end_ms) / 1000
            names = [f"to {span_s * column / COLUMNS:.3g} s" for column in range(1, COLUMNS + 1)]
            whole = timeline_of(History(find.excerpt), [*names, "last event"])
            # The last column is for the closing of a scenario.
            timeline = msgspec.structs.replace(whole, steps=whole.steps[:-1])
            timelines[self._run.evidence_path(find.files[0])] = timeline
        self._calls.record_loads(outcome.loads, timelines)


def _account(totals: dict[str, int]) -> str:
    counts = ("faults", "trims", "changes", "growths", "deletions")
    done = ", ".join(f"{totals.get(name, 0):,} {name}" for name in counts)
    blocked = totals.get("blocked", 0)
    return (
        f"in {counted(totals['rounds'], 'round')}, {totals.get('acknowledged', 0):,} records were "
        f"acknowledged and {totals.get('read', 0):,} read, beside {done}"
    ) + (f"; the judging of {counted(blocked, 'partition')} ended early" if blocked else "")
