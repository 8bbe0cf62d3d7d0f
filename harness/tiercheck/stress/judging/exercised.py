"""What a round has really exercised. A requirement passes only on such evidence."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from tiercheck.faults.rules import Operation
from tiercheck.history import events
from tiercheck.history.chaos import READS
from tiercheck.history.events import Event, Goal, Stop
from tiercheck.history.model import LogModel
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Violation
from tiercheck.stress.plan import TopicPlan


class TopicKind(StrEnum):
    """The kinds of topic on which a stress check looks for its witnesses."""

    PLAIN = "plain topics"
    TIERED = "tiered topics"
    COMPACTED = "compacted topics"
    BOTH = "tiered and compacted topics"
    ANY = "the broker"

    @classmethod
    def of(cls, topic: TopicPlan) -> "TopicKind":
        """The one kind, other than `ANY`, that this topic is of."""
        if topic.is_compacted:
            return cls.BOTH if topic.is_tiered else cls.COMPACTED
        return cls.TIERED if topic.is_tiered else cls.PLAIN


class StressWitness(StrEnum):
    """Something that only a stress round shows. Its history also has those of `Witness`."""

    FULL_READ = "reads of a whole log"
    FULL_READ_AFTER_RESTART = "reads of a whole log after a restart"
    FULL_READ_AFTER_KILL = "reads of a whole log after a kill"
    FULL_READ_AFTER_FAILED_READS = "reads of a whole log on which the store's reads had failed"
    FULL_READ_FROM_NEW_LEADER = "reads of a whole log after a change of leader"
    OFFSETS = "answers with the log's offsets"
    OFFSETS_BEHIND_TRANSACTION = "answers with the log's offsets while a transaction was open"
    LOOKUP = "lookups by time that named a record"
    TRIM = "answers with the log's offsets after DeleteRecords"
    GROUP_RESUMED = "members that resumed at a committed offset"
    UPLOADS_COMPLETE = "logs whose sealed segments were all uploaded"
    UPLOADS_AFTER_FAILURE = "logs that were all uploaded after their uploads had failed"
    UPLOADS_BY_NEW_LEADER = "logs that were all uploaded after a change of leader"
    EVICTION = "logs whose sealed segments were all evicted"
    CLEANER_PASS = "passes of the cleaner over a whole log"
    EXPIRY_BY_AGE = "logs that expired by retention.ms"
    EXPIRY_BY_SIZE = "logs that expired by retention.bytes"
    RECREATION = "reads of a topic that had been deleted and created again"
    STORE_COMPARED = "comparisons of the store with the segment metadata"
    IDLE_BROKER = "idle spells without a call to the store"
    STEADY_SECONDS = "seconds of load in which its resources were measured"
    COPY_QUOTA = "backlogs on many partitions that kept to the quota on uploads"
    FETCH_QUOTA = "replays of many partitions that kept to the quota on remote reads"


@dataclass
class Observations:
    """What a round has seen of the broker as a whole, apart from any partition's history."""

    witnesses: Counter[str] = field(default_factory=Counter)
    violations: list[tuple[Violation, TopicPartition | None]] = field(default_factory=list)

    def add(self, violation: Violation, partition: TopicPartition | None = None) -> None:
        """Takes a broken promise, and the partition that it is about if there is one."""
        self.violations.append((violation, partition))


class StressWitnessCount:
    """Counts one partition's `StressWitness`es."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._fired: set[Operation] = set()
        self._was_deleted = False

    def see(self, event: Event, log: LogModel) -> None:
        """Takes the next event, once it is applied to `log`."""
        match event:
            case events.FaultFired() if log.chaos.is_faulty(event.operation):
                self._fired.add(event.operation)
            case events.Deleted():
                self._was_deleted = True
            case events.Fetched() if self._was_deleted and event.records:
                self.counts[StressWitness.RECREATION] += 1
            case events.Bounds():
                self.counts[StressWitness.OFFSETS] += 1
                self.counts[StressWitness.TRIM] += log.trimmed_to > 0
                is_open = log.ledger.first_open_offset < inf
                self.counts[StressWitness.OFFSETS_BEHIND_TRANSACTION] += is_open
            case events.LookedUp(error=0) if event.offset >= 0:
                self.counts[StressWitness.LOOKUP] += 1
            case events.Resumed() if event.offset > 0:
                self.counts[StressWitness.GROUP_RESUMED] += 1
            case events.Awaited(reached=True):
                self.counts.update(self._of_goal(event.goal, log))

    def _of_goal(self, goal: Goal, log: LogModel) -> Iterator[StressWitness]:
        chaos, limits = log.chaos, log.policy.total
        holds = {
            Goal.READ: {
                StressWitness.FULL_READ: True,
                StressWitness.FULL_READ_AFTER_RESTART: Stop.RESTART in chaos.stops,
                StressWitness.FULL_READ_AFTER_KILL: chaos.was_killed,
                StressWitness.FULL_READ_AFTER_FAILED_READS: not self._fired.isdisjoint(READS),
                StressWitness.FULL_READ_FROM_NEW_LEADER: chaos.leader_changes > 0,
            },
            Goal.UPLOAD: {
                StressWitness.UPLOADS_COMPLETE: True,
                StressWitness.UPLOADS_AFTER_FAILURE: Operation.COPY in self._fired,
                StressWitness.UPLOADS_BY_NEW_LEADER: chaos.leader_changes > 0,
            },
            Goal.EVICTION: {StressWitness.EVICTION: True},
            Goal.CLEANING: {StressWitness.CLEANER_PASS: True},
            Goal.EXPIRY: {
                StressWitness.EXPIRY_BY_AGE: limits.age_ms < inf,
                StressWitness.EXPIRY_BY_SIZE: limits.size_bytes < inf,
            },
        }
        return (witness for witness, is_held in holds.get(goal, {}).items() if is_held)
