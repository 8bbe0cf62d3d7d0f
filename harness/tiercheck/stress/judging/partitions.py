"""Judges a round one partition at a time, so that only that one is in memory."""

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from tiercheck.catalogue.known.kafka.signatures import Fields, signature
from tiercheck.history.anomalies import Anomaly, registered_kinds
from tiercheck.history.check import HistoryJudge
from tiercheck.history.events import Event
from tiercheck.history.model import LogModel
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Violation
from tiercheck.stress.judging.exercised import StressWitnessCount, TopicKind
from tiercheck.stress.judging.history import PartitionHistory, Windows
from tiercheck.stress.judging.signatures import of_another_design
from tiercheck.stress.load import Load

# A log with this many has shown what is wrong with it, and each costs a search.
_OF_A_LOST_MARKER = ("aborted-read", "frozen-last-stable-offset")
_MOST_VIOLATIONS = 200
_RECORDS_WORTH_A_COLLECTION = 1_000_000


class Breach(NamedTuple):
    """A violation, and where it was seen."""

    violation: Violation
    partition: TopicPartition | None
    position: int | None = None  # of the event in the partition's history, if a checker found it
    at_ms: int | None = None


@dataclass
class RoundJudgement:
    """What a round's history shows."""

    breaches: list[Breach] = field(default_factory=list)
    witnesses: defaultdict[TopicKind, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    blocked: int = 0  # partitions whose witnesses do not count

    def note_skipped_markers(self, partitions: set[TopicPartition]) -> None:
        """Adds that cause to the breaches in these partitions that a lost marker can explain."""
        for index, breach in enumerate(self.breaches):
            if breach.partition in partitions and breach.violation.kind in _OF_A_LOST_MARKER:
                fields = breach.violation.fields | {"marker_skipped": True}
                violation = replace(breach.violation, fields=fields)
                self.breaches[index] = breach._replace(violation=violation)


def history_of(load: Load, name: TopicPartition) -> PartitionHistory:
    """Reads one partition's history from the spool."""
    cut_at_ms = load.judged_until_ms(name)
    return PartitionHistory(load.spool.read(name), Windows(load.windows), cut_at_ms)


def judge_partitions(load: Load, tell: Callable[[str], None]) -> RoundJudgement:
    """Every checker judges every partition, up to an anomaly that spoils the rest of it."""
    judgement, names = RoundJudgement(), load.spool.partitions()
    kinds = {load.topic_name(topic): TopicKind.of(topic) for topic in load.plan.topics}
    for number, name in enumerate(names, 1):
        tell(f"judging partition {number} of {len(names)}")
        is_empty = name in load.stalled_at_empty_upload
        breaches, witnesses = judge_partition(
            name, history_of(load, name), has_empty_upload=is_empty
        )
        judgement.breaches += breaches
        if load.context is not None and load.totals["acknowledged"] > _RECORDS_WORTH_A_COLLECTION:
            gc.collect()  # a log's model refers to itself, and would outlive its turn
        if witnesses is None or name in load.cut_at_ms:
            judgement.blocked += 1
        elif name.topic in kinds:
            judgement.witnesses[kinds[name.topic]] += witnesses
    return judgement


def judge_partition(
    name: TopicPartition, history: PartitionHistory, *, has_empty_upload: bool = False
) -> tuple[list[Breach], Counter[str] | None]:
    """The partition's violations, and its witnesses unless one of those has blocked it."""

    def with_the_store(found: Anomaly, event: Event, log: LogModel) -> Fields:
        is_cause = has_empty_upload and found.kind == "stalled-read"
        fields = signature(found, event, log) | of_another_design(found, event, log)
        return fields | ({"upload_lacks_files": True} if is_cause else {})

    judge, counter = HistoryJudge(history.changes, with_the_store), StressWitnessCount()
    positions: list[tuple[int, int]] = []
    is_blocked = False
    for position, event in enumerate(history):
        judge.see(event)
        counter.see(event, judge.log_of(*name))
        if found := judge.violations[len(positions) :]:
            positions += [(position, event.end_ms)] * len(found)
            blocks = any(each and registered_kinds()[each.kind].blocks for each in found)
            if is_blocked := blocks or len(positions) >= _MOST_VIOLATIONS:
                break
    breaches = [
        Breach(violation, name, *position)
        for violation, position in zip(judge.violations, positions, strict=True)
        if violation is not None
    ]
    counter.counts.update({str(witness): count for witness, count in judge.witnesses.items()})
    return breaches, None if is_blocked else counter.counts


def events_up_to(history: PartitionHistory, position: int | None) -> Iterator[Event]:
    """The history as far as this event, or all of it."""
    for index, event in enumerate(history):
        yield event
        if index == position:
            return
