"""Draws one step of a given kind, over the whole range of its fields and with weight on the edges.

A kind that has no entry here is drawn with its defaults.
"""

from collections.abc import Callable
from random import Random
from typing import get_args

from tiercheck.faults.rules import Action, Operation, Phase
from tiercheck.history.chaos import READS
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.opening import Kind
from tiercheck.scenarios.drawing.records import RecordDraws, for_a_producer
from tiercheck.scenarios.drawing.topics import TopicDraws
from tiercheck.scenarios.steps import Anchor, Fault, Position, Put, Step

_FAULTS = [
    *(Fault(operation) for operation in Operation),
    *(Fault(operation) for operation in Operation),
    *(Fault(Operation.COPY, Action.FAIL, phase) for phase in (Phase.PART_WAY, Phase.AFTER)),
    *(Fault(Operation.COPY, Action.HOLD, phase) for phase in Phase),
    *(Fault(operation, Action.DELAY) for operation in Operation),
    Fault(Operation.READ_INDEX, Action.DELAY, delay_ms=120),
    Fault(Operation.DELETE, Action.FAIL, Phase.AFTER),
    *(Fault(read, action) for read in READS for action in (Action.CUT_SHORT, Action.EMPTY)),
    *(Fault(read, action) for read in READS for action in (Action.NOT_FOUND, Action.UNREADABLE)),
    Fault(Operation.READ_SEGMENT, Action.FAIL, Phase.PART_WAY),
    *(Fault(operation, Action.HOLD) for operation in (*READS, Operation.DELETE) * 2),
    Fault(Operation.COPY, Action.ERROR),
    Fault(Operation.READ_SEGMENT, Action.ERROR),
]
_BROKER_SETTINGS = [
    *({"log.cleaner.dedupe.buffer.size": size} for size in ("120", "240", "240")),
    *({"remote.log.index.file.cache.total.size.bytes": size} for size in ("1", "600")),
    *[{"remote.fetch.max.wait.ms": "1000"}] * 2,
    *[{"log.retention.ms": "1"}] * 3,
    {"log.cleaner.delete.retention.ms": "0"},
    {"log.cleanup.policy": "compact"},
    *[{"remote.log.compaction.enable": "false"}] * 2,
]
_OUTAGES = (steps.StopNode, steps.KillNode, steps.PauseNode, steps.WipeNode, steps.CutOffNode)
_ENDINGS: list[steps.Ending] = [
    "commit",
    "abort",
    "leave-open",
    "leave-open",
    "commit",
    "abort",
    "leave-open",
    "fence",
]
_SIDES = (0, 0, 1, -1, -1)  # at a limit, and just beside it
_LARGEST_INT = 2**31 - 1


class StepDraws:
    """Draws the steps of one scenario."""

    def __init__(self, random: Random, records: RecordDraws, topics: TopicDraws) -> None:
        self.random = random
        self.records = records
        self.topics = topics
        choice, position = random.choice, self.position
        self._of_kind: dict[Kind, Callable[[], Step]] = {
            steps.Write: self.write,
            steps.WriteToLimit: lambda: steps.WriteToLimit(
                choice(("max.message.bytes", "segment.bytes", "room")), choice(_SIDES)
            ),
            steps.Resend: lambda: steps.Resend(choice([0, 0, 1, 2, 4])),
            steps.Transact: self.transact,
            steps.EndAgain: lambda: steps.EndAgain(choice([0, 1])),
            steps.Wait: lambda: steps.Wait(choice([2, 50, 300, 1200])),
            steps.Trim: lambda: steps.Trim(position() if random.random() < 0.9 else None),
            steps.Reconfigure: lambda: steps.Reconfigure(topics.change()),
            steps.LimitSize: self._limit_size,
            steps.Recreate: lambda: steps.Recreate(asks_meanwhile=random.random() < 0.3),
            steps.ReconfigureBroker: lambda: steps.ReconfigureBroker(choice(_BROKER_SETTINGS)),
            steps.Throttle: lambda: steps.Throttle(
                choice(("uploads", "uploads", "remote-reads", "remote-reads", "cleaning")),
                choice([100, 100, 1000]),
            ),
            steps.Commit: self.commit,
            steps.DeleteGroup: lambda: steps.DeleteGroup(choice([0, 1])),
            steps.Kill: lambda: steps.Kill(self._crash_points()),
            steps.PowerLoss: lambda: steps.PowerLoss(self._crash_points()),
            steps.Fault: lambda: choice(_FAULTS),
            steps.Read: lambda: steps.Read(self._level(), position()),
            steps.Fetch: self.fetch,
            steps.ReadAll: self.read_all,
            steps.ListOffsets: self.list_offsets,
            steps.ProbeEpochs: lambda: steps.ProbeEpochs(choice([Position(), position()])),
            steps.Elect: lambda: steps.Elect(choice([1, 2])),
            steps.Reassign: lambda: steps.Reassign(choice([(0, 1, 2), (1, 2), (0, 1), (2, 0)])),
        }

    def of(self, kind: Kind) -> Step:
        """A step of this kind, on the first partition."""
        if issubclass(kind, _OUTAGES):
            node, seals = self.random.choice([0, 0, 1, 2]), self.random.random() < 0.4
            return kind(node, self.records.batch(least=0), seals)
        draw: Callable[[], Step] = self._of_kind.get(kind, kind)
        return draw()

    def position(self) -> Position:
        """Mostly at a record, or at the edge of a segment or a tier."""
        choice = self.random.choice
        anchor = choice([*Anchor, Anchor.WRITE, Anchor.WRITE, Anchor.FILLER])
        index = self.random.randrange(30) if anchor in (Anchor.WRITE, Anchor.FILLER) else 0
        return Position(anchor, index, choice([0, 0, 0, 1, -1, -1, 8]))

    def write(self) -> steps.Write:
        """One batch or a few, by a plain or an idempotent producer."""
        random, records = self.random, self.records.batch()
        times = (
            random.choice([1] * 8 + [2, 6]) if steps.volume_of([steps.Write(records)])[0] < 9 else 1
        )
        if random.random() < 0.7:
            return steps.Write(records, self._codec(), times=times)
        producers, new_epoch = random.choice([1, 1, 1, 2]), random.random() < 0.2
        if random.random() < 0.01:  # more than a table of a fixed size would hold
            return steps.Write((Put(size_bytes=0),), idempotent=True, times=1030, producers=1030)
        return steps.Write(
            for_a_producer(records), self._codec(), True, times, producers, new_epoch
        )

    def transact(self) -> steps.Transact:
        """Now and then many small ones, which fill whole segments and their abort indexes."""
        random = self.random
        producer = random.choice([0, 0, 1, 1, 2])
        if random.random() < 0.05:
            times = random.choice([55, 55, 130])
            return steps.Transact((Put(random.randrange(5)),), "abort", producer, times=times)
        return steps.Transact(
            for_a_producer(self.records.batch(least=0)),
            random.choice(_ENDINGS),
            producer,
            self._codec() if random.random() < 0.3 else "none",
            random.choice([1, 1, 1, 1, 2, 3]),
            bumps_epoch=random.random() < 0.15,
        )

    def commit(self) -> steps.Commit:
        """Anywhere, so also behind the group's last offset and outside the log."""
        return steps.Commit(self.position(), self.random.choice([0, 0, 1, 2]))

    def fetch(self) -> steps.Fetch:
        """With a limit of a usual size, a tiny one, or one that whole batches just fit or miss."""
        choice, at, level = self.random.choice, self.position(), self._level()
        if self.random.random() < 0.45:
            return steps.Fetch(
                at, isolation=level, batches=choice([1, 2, 2, 3]), delta=choice(_SIDES)
            )
        max_bytes = choice([65536, 1, 1, 150, 400, 0, _LARGEST_INT])
        return steps.Fetch(at, max_bytes, level, max_wait_ms=choice([0, 0, 0, 1]))

    def read_all(self) -> steps.ReadAll:
        """With room for every partition, for one and a bit, or for none."""
        choice = self.random.choice
        starts = choice(
            [(Position(),), (Position(), self.position()), (self.position(), Position())]
        )
        limits = choice([2**20, 5000, 5000, 300, 1]), choice([65536, 65536, 65536, 400, 1])
        return steps.ReadAll(starts, *limits, self._level())

    def list_offsets(self) -> steps.ListOffsets:
        """A time is mostly that of a record, or a millisecond beside it."""
        choice, share = self.random.choice, self.random.random()
        if share < 0.2:
            return steps.ListOffsets(is_old_client=share < 0.08)
        if share < 0.4:
            return steps.ListOffsets("max-timestamp", timeout_ms=300 * (share < 0.25))
        level: steps.Level = "read_committed" if self.random.random() < 0.15 else "read_uncommitted"
        if share < 0.6:
            return steps.ListOffsets("time", choice([5, 2, 9, self.records.age_ms()]), None, level)
        record = Position(Anchor.WRITE, self.random.randrange(30))
        return steps.ListOffsets("time", choice([0, 0, 0, 1, -1, 2**31]), record, level)

    def _limit_size(self) -> steps.LimitSize:
        choice = self.random.choice
        keeps = Position(Anchor.FILLER, self.random.randrange(4), choice([0, 1]))
        return steps.LimitSize(
            keeps,
            choice([0, 1]),
            choice(("retention.bytes", "retention.bytes", "local.retention.bytes")),
        )

    def _level(self) -> steps.Level:
        return self.random.choice(("read_uncommitted", "read_committed"))

    def _codec(self) -> steps.CodecName:
        codec: steps.CodecName = self.random.choice(("none", *get_args(steps.CodecName)))
        return codec

    def _crash_points(self) -> tuple[int, ...]:
        return tuple(self.random.randint(0, 40) for _ in range(self.random.randint(1, 2)))
