"""Plays rounds until their time is spent, and gathers what they have shown."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from math import ceil
from pathlib import Path
from random import Random
from tempfile import mkdtemp

import msgspec
from msgspec.structs import replace

from tiercheck.checks.context import Context
from tiercheck.history.events import Event
from tiercheck.outcomes import Violation
from tiercheck.own_files import note_output
from tiercheck.report.model import LoadReport
from tiercheck.report.text import counted
from tiercheck.scenarios.needs import follows_kafka
from tiercheck.scenarios.played import ScenarioRunner
from tiercheck.scenarios.playing.testbed import Testbed
from tiercheck.stress.broker_log import skipped_markers
from tiercheck.stress.judging.evidence import COLUMNS, excerpt_of, save_history
from tiercheck.stress.judging.exercised import TopicKind
from tiercheck.stress.judging.partitions import (
    Breach,
    RoundJudgement,
    events_up_to,
    history_of,
    judge_partitions,
)
from tiercheck.stress.load import Load
from tiercheck.stress.plan import FILE_SUFFIX, Plan, plan_for
from tiercheck.stress.round import Round
from tiercheck.stress.shrinking import shrink

# A round's longest partition must fit into memory, so a longer run takes new topics.
LONGEST_ROUND_S = 30 * 60
_SIMULATED_ROUND_S = 4
_MOST_SHRUNK = 2


class StressFind(msgspec.Struct, frozen=True):
    """The first violation of a requirement, or of a known issue under it, with what shows it."""

    violation: Violation
    story: str
    files: tuple[str, ...]  # their names in the evidence, the history first
    excerpt: list[Event]  # for the timeline


class StressOutcome(msgspec.Struct):
    """What all the rounds on one kind of cluster have shown."""

    cluster_name: str = ""
    witnesses: dict[TopicKind, dict[str, int]] = {}
    finds: dict[str, StressFind] = {}  # by requirement, and the ID of a known issue
    totals: dict[str, int] = {}
    doubts: list[str] = []  # each forbids a pass
    out_of_reach: dict[str, str] = {}  # why a witness cannot appear on this target
    loads: list[LoadReport] = []


@dataclass
class Campaign:
    """The rounds on one cluster. `runner` opens its testbeds and knows its known issues."""

    context: Context
    runner: ScenarioRunner
    is_simulated: bool
    work_folder: Path
    tell: Callable[[str], None]
    broker_log: Path | None = None
    records_per_s: int | None = None  # in place of the target's default

    def run(
        self, seed: str, nodes: int, seconds: float, file_stem: Path, *, tries_quotas: bool
    ) -> StressOutcome:
        """On a live target the load lasts for `seconds`. On a simulated one, the search does."""
        outcome = StressOutcome(self.context.handle.name)
        rounds, deadline_s = ceil(seconds / LONGEST_ROUND_S), time.monotonic() + seconds
        for number in count(1):
            round_s = _SIMULATED_ROUND_S if self.is_simulated else seconds / rounds
            with self._testbed(seed, nodes) as testbed:
                testbed.clock.pause(0)  # a simulated broker must have run before it is ended
                how = {"is_simulated": self.is_simulated, "tries_quotas": tries_quotas}
                name, rate = f"{seed}:{number}", self.records_per_s
                plan = plan_for(testbed.handle, name, round_s, rate, **how)
            # The first round brings the witnesses, which leaves the others free to draw.
            plan = replace(plan, begins_with_essential_faults=number == 1)
            self._take(plan, number, file_stem, outcome, is_last=number >= rounds)
            is_spent = time.monotonic() > deadline_s if self.is_simulated else number == rounds
            has_failed = any(name in self._new_in(outcome) for name in outcome.finds)
            if is_spent or outcome.doubts or has_failed:
                return outcome
        raise AssertionError  # the count has no end

    @contextmanager
    def play(self, plan: Plan, *, is_last: bool = True) -> Iterator[tuple[Round, RoundJudgement]]:
        """Plays and judges one round. Its spool lasts until the end of the block."""
        folder = Path(mkdtemp(prefix="stress-", dir=self.work_folder))
        tell = (lambda _: None) if self.is_simulated else self.tell
        try:
            with self._testbed(plan.seed, plan.nodes) as testbed:
                is_kafkas = follows_kafka(testbed.handle, self.runner.design_areas)
                context = None if self.is_simulated else self.context
                load = Load(plan, testbed, context, folder, follows_kafka=is_kafkas)
                played = Round(load, self.broker_log, tell)
                played.play(is_last=is_last or self.is_simulated)
            judgement = judge_partitions(load, tell)
            judgement.breaches += (Breach(*each) for each in played.seen.violations)
            judgement.breaches = [b for b in judgement.breaches if self.runner.applies(b.violation)]
            if self.broker_log and judgement.breaches:
                judgement.note_skipped_markers(skipped_markers(self.broker_log))
            judgement.witnesses[TopicKind.ANY] += played.seen.witnesses
            yield played, judgement
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _testbed(self, seed: str, nodes: int) -> AbstractContextManager[Testbed]:
        several = {"nodes": nodes} if nodes > 1 else {}
        return self.runner.open_testbed(Random(seed).getrandbits(32), **several)

    def _new_in(self, outcome: StressOutcome) -> set[str | None]:
        found = (each.violation for each in outcome.finds.values())
        return {each.requirement for each in found if not self.runner.known_issue_of(each)}

    def _take(
        self, plan: Plan, number: int, file_stem: Path, outcome: StressOutcome, *, is_last: bool
    ) -> None:
        if self.is_simulated:
            self.tell(f"round {number}, {outcome.totals.get('acknowledged', 0):,} records so far")
        with self.play(plan, is_last=is_last) as (played, judgement):
            load = played.load
            for kind, counts in judgement.witnesses.items():
                outcome.witnesses[kind] = dict(counts + Counter(outcome.witnesses.get(kind, {})))
            totals = load.totals + Counter(rounds=1, blocked=judgement.blocked)
            outcome.totals = dict(totals + Counter(outcome.totals))
            outcome.out_of_reach |= load.out_of_reach
            outcome.doubts += [*filter(None, [played.abandoned]), *load.doubts]
            if number == 1 or not self.is_simulated:
                title = counted(load.node_count, "node") + f", round {number}" * (number > 1)
                outcome.loads.append(played.report(title))
            for breach in judgement.breaches:
                issue = self.runner.known_issue_of(breach.violation)
                # One known issue may break several requirements, and none of those may pass.
                label = ".".join(filter(None, (breach.violation.requirement, issue)))
                if label in outcome.finds:
                    continue
                stem = Path(f"{file_stem}.{label}")
                if self.is_simulated and not issue and len(self._new_in(outcome)) < _MOST_SHRUNK:
                    outcome.finds[label] = self._shrunk(load, breach, stem)
                else:
                    outcome.finds[label] = self._keep(load, breach, stem, is_known=bool(issue))

    def _shrunk(self, load: Load, breach: Breach, stem: Path) -> StressFind:
        def same_in(judgement: RoundJudgement) -> Breach | None:
            wanted = (breach.violation.requirement, breach.violation.kind)
            found = (b for b in judgement.breaches if not self.runner.known_issue_of(b.violation))
            return next((b for b in found if (b[0].requirement, b[0].kind) == wanted), None)

        def still_fails(smaller: Plan) -> bool:
            with self.play(smaller) as (_, judgement):
                return same_in(judgement) is not None

        self.tell(f"shrinking a breach of {breach.violation.requirement}")
        topic = breach.partition.topic if breach.partition else ""
        smallest = shrink(load.plan, topic.removeprefix(f"{load.name}-"), still_fails)
        with self.play(smallest) as (played, judgement):
            if again := same_in(judgement):
                return self._keep(played.load, again, stem, is_known=False)
        return self._keep(load, breach, stem, is_known=False)

    def _keep(self, load: Load, breach: Breach, stem: Path, *, is_known: bool) -> StressFind:
        """A known issue keeps only its excerpt, since every run of Kafka would pay for more."""
        violation, files, excerpt = breach.violation, [], []
        if breach.partition is not None:
            history = history_of(load, breach.partition)
            excerpt = excerpt_of(events_up_to(history, breach.position))
            files.append(Path(f"{stem}.partition-history.json"))
            save_history(excerpt if is_known else events_up_to(history, breach.position), files[0])
            violation = replace(violation, step=None if breach.position is None else COLUMNS + 1)
        if self.is_simulated:
            files.append(note_output(Path(f"{stem}{FILE_SUFFIX}")))
            files[-1].write_bytes(msgspec.json.format(msgspec.json.encode(load.plan)) + b"\n")
        if breach.partition is not None:
            where = "-".join(map(str, breach.partition))
            violation = replace(violation, observed=f"{violation.observed}, in {where}")
        story = tell_breach(load, breach)
        return StressFind(violation, story, tuple(file.name for file in files), excerpt)


def tell_breach(load: Load, breach: Breach) -> str:
    """Where and when a violation was seen, and what had last been done to the broker."""
    plan, topic = load.plan, breach.partition.topic if breach.partition else ""
    lines = [
        f"A round with the seed {plan.seed!r} on {counted(load.node_count, 'node')}: "
        f"{counted(len(plan.topics), 'topic')}, {counted(len(plan.clients), 'client')} and "
        f"{counted(len(plan.faults), 'kind')} of fault for {plan.seconds:g} s."
    ]
    if breach.partition is not None:
        settings = next((t.settings for t in plan.topics if load.topic_name(t) == topic), {})
        listed = ", ".join(f"{name}={value}" for name, value in settings.items()) or "none"
        lines.append(f"Partition {breach.partition.partition} of {topic}. Settings: {listed}.")
    at_ms = breach.at_ms or load.clock.now_ms()
    before = [e for e in load.disturbances if e.start_ms <= at_ms and e.topic in ("", topic)]
    lines += (f"{(e.start_ms - load.began_ms) / 1000:8.2f} s  {e.what}" for e in before[-8:])
    violation = breach.violation
    lines.append(
        f"{(at_ms - load.began_ms) / 1000:8.2f} s  {violation.requirement} {violation.kind}: "
        f"expected {violation.expected}, observed {violation.observed}"
    )
    return "\n".join(lines)
