"""Judges a whole history in one pass, with a model and a set of checkers for each partition."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.history import events
from tiercheck.history.anomalies import Anomalies, Anomaly
from tiercheck.history.attribution import broken_requirement
from tiercheck.history.checkers import (
    bounds,
    compaction,
    deletion,
    groups,
    lookups,
    losses,
    progress,
    records,
    refusals,
    replies,
)
from tiercheck.history.checkers.kafka import (
    circumstances,
    cleaner_passes,
    headers,
    leftovers,
    limits,
    missteps,
    quotas,
    settings,
    tiering,
)
from tiercheck.history.events import Event, History
from tiercheck.history.first_causes import FirstCauses
from tiercheck.history.model import LogModel
from tiercheck.history.portable_log import PortableLog
from tiercheck.history.witnesses import Witness, WitnessCount
from tiercheck.outcomes import FieldValue, Violation

# Gives the further fields by which a broker's known issues recognise an anomaly.
Signature = Callable[[Anomaly, Event, LogModel], dict[str, FieldValue]]


class Judgement(NamedTuple):
    """What a history shows."""

    violations: list[Violation]  # each first cause, in the order of the history
    witnesses: Counter[Witness]


class _Partition:
    """One log from its creation on, with everything that watches it."""

    def __init__(
        self,
        created: events.Created,
        namesake: "_Partition | None",
        violations: list[Violation | None],
        seen: Counter[Witness],
        shared_quotas: quotas.Quotas,
    ) -> None:
        self.log: LogModel = LogModel(created, namesake.log if namesake else None)
        self.deletion: deletion.Deletion = namesake.deletion if namesake else deletion.Deletion()
        self.leftovers: leftovers.DeletedTiers = (
            namesake.leftovers if namesake else leftovers.DeletedTiers()
        )
        self.witnesses = WitnessCount(seen)
        self.first_causes = FirstCauses(violations)
        self._portable: tuple[Callable[[Event, PortableLog], Anomalies], ...] = (
            records.see,
            losses.Losses().see,
            records.see_isolation,
            compaction.Resurrections().see,
            replies.see,
            bounds.LogBounds().see,
            lookups.Lookups().see,
            progress.see,
            refusals.see,
            groups.see,
            self.deletion.see,
        )
        self._of_kafka: tuple[Callable[[Event, LogModel], Anomalies], ...] = (
            cleaner_passes.CleanerPasses().see,
            headers.Headers().see,
            tiering.TierOffsets().see,
            tiering.see_local_reads,
            settings.see,
            limits.ExactLimits().see,
            limits.see_remote_wait,
            missteps.see,
            shared_quotas.see,
            self.leftovers.see,
        )

    def anomalies_in(self, event: Event) -> list[Anomaly]:
        log = self.log
        found = [anomaly for see in self._portable for anomaly in see(event, log)]
        if not log.follows_kafka:
            return found
        found = [each for one in found for each in self._in_kafkas_terms(one, event)]
        return found + [anomaly for see in self._of_kafka for anomaly in see(event, log)]

    def _in_kafkas_terms(self, found: Anomaly, event: Event) -> Anomalies:
        if isinstance(event, events.Leftovers):
            return self.leftovers.explain(found, event)
        return iter([circumstances.explain(found, event, self.log)])


class HistoryJudge:
    """Judges a history event by event, so that a long one need not be in memory at once."""

    def __init__(self, changes: Iterable[events.Change], signature: Signature) -> None:
        """`changes` are those of the history's events that may overlap with others."""
        self.violations: list[Violation | None] = []  # one that was retracted becomes None
        self.witnesses: Counter[Witness] = Counter()
        self._signature = signature
        self._partitions: dict[tuple[str, int], _Partition] = {}
        self._quotas = quotas.Quotas()
        self._unbegun = deque(sorted(changes, key=lambda change: change.start_ms))

    def see(self, event: Event) -> None:
        """Takes the next event, in the order in which they ended."""
        partitions, key = self._partitions, (event.topic, event.partition)
        if isinstance(event, events.Created):
            namesake = partitions.get(key)
            shared = (self.violations, self.witnesses, self._quotas)
            partitions[key] = _Partition(event, namesake, *shared)
        elif isinstance(event, events.Deleted):
            for (topic, _), each in partitions.items():
                each.log.chaos.has_lost_a_neighbour |= topic != event.topic
        while self._unbegun and self._unbegun[0].start_ms <= event.end_ms:
            if (request := self._unbegun.popleft()) is not event:
                for each in _touched_by(request, partitions):
                    each.log.begin(request)
        for each in _touched_by(event, partitions):
            each.log.prepare(event)
            found = each.anomalies_in(event)
            # What bears on several partitions is reported once, for the one that it names.
            if each is partitions.get(key):
                violation_of = partial(_violation, event, each.log, self._signature)
                each.first_causes.sift(event, found, violation_of)
            each.witnesses.see(event, each.log)
            each.log.apply(event)

    def log_of(self, topic: str, partition: int) -> LogModel:
        """What the events so far say about this partition."""
        return self._partitions[topic, partition].log


def check(history: History, signature: Signature = lambda *_: {}) -> Judgement:
    """Finds every anomaly in a history, and attributes each first cause to a requirement."""
    judge = HistoryJudge(_changes_that_may_overlap(history), signature)
    has_several = len({(event.topic, event.partition) for event in history.events}) > 1
    for event in history.events:
        found_before = len(judge.violations)
        judge.see(event)
        for index in range(found_before, len(judge.violations)) if has_several else ():
            if violation := judge.violations[index]:
                observed = f"{violation.observed}, in {event.topic}-{event.partition}"
                judge.violations[index] = replace(violation, observed=observed)
    return Judgement([each for each in judge.violations if each is not None], judge.witnesses)


def _violation(event: Event, log: LogModel, signature: Signature, found: Anomaly) -> Violation:
    fields = found.fields | signature(found, event, log)
    requirement = broken_requirement(found, log)
    return Violation(found.kind, found.expected, found.observed, fields, requirement, event.step)


def _touched_by(
    event: Event, partitions: dict[tuple[str, int], _Partition]
) -> Iterator[_Partition]:
    if isinstance(event, events.ClusterEvent):
        yield from partitions.values()
    elif isinstance(event, events.TopicEvent):
        yield from (each for (topic, _), each in partitions.items() if topic == event.topic)
    else:
        yield partitions[event.topic, event.partition]


def _changes_that_may_overlap(history: History) -> list[events.Change]:
    """One client's requests never overlap."""
    is_concurrent = len({event.client for event in history.events}) > 1
    return [each for each in history.events if is_concurrent and isinstance(each, events.Change)]
