"""Any order of copies, fetches and deletes on two brokers, against a dictionary."""

from dataclasses import dataclass
from itertools import count

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from tiercheck.api import PromiseBroken, broken, requirement
from tiercheck.plugin_api import NOT_FOUND, IndexType, LocalSegment, Misbehaved, Plugin, StoreRead

_PLANS = 12
_MAX_SHRINKING_RUNS = 60
_SLOTS = 4


@dataclass(frozen=True)
class Copy:
    broker: int
    slot: int
    size_bytes: int
    has_aborts: bool

    def __str__(self) -> str:
        aborts = "with" if self.has_aborts else "without"
        return (
            f"Broker {self.broker + 1} copies {_segment_at(self.slot)} under a new ID:"
            f" {self.size_bytes} bytes, {aborts} a transaction index."
        )


@dataclass(frozen=True)
class Fetch:
    broker: int
    slot: int
    start_percent: int
    length_bytes: int | None
    index: IndexType | None

    def __str__(self) -> str:
        amount = "the rest" if self.length_bytes is None else f"{self.length_bytes} bytes"
        part = f"{amount} from {self.start_percent}% of the log"
        if self.index is not None:
            part = f"the {self.index.name} index, or without one {part},"
        return f"Broker {self.broker + 1} fetches {part} of {_segment_at(self.slot)}."


@dataclass(frozen=True)
class Delete:
    broker: int
    slot: int

    def __str__(self) -> str:
        return f"Broker {self.broker + 1} deletes {_segment_at(self.slot)}."


def _segment_at(slot: int) -> str:
    return f"the segment at offset {100 * (slot % 2)} of partition {slot // 2}"


Step = Copy | Fetch | Delete

_brokers, _slots = st.integers(0, 1), st.integers(0, _SLOTS - 1)
_fetches = st.builds(
    Fetch,
    _brokers,
    _slots,
    st.integers(0, 99),
    st.none() | st.integers(1, 80_000),
    st.none() | st.sampled_from(IndexType),
)
_changes = st.builds(Copy, _brokers, _slots, st.integers(200, 70_000), st.booleans()) | st.builds(
    Delete, _brokers, _slots
)
_rounds = st.tuples(st.lists(_fetches, min_size=2, max_size=5), st.lists(_changes, max_size=2))
_plans = st.lists(_rounds, min_size=2, max_size=8).map(
    lambda rounds: [step for fetches, changes in rounds for step in (*fetches, *changes)]
)


class Model:
    """Each slot stands for some offsets of a partition. As in a broker, each copy has a new ID."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._brokers = (plugin.leader, plugin.cold())
        self.reads = 0
        self.taken: list[Step] = []

    def play(self, plan: list[Step]) -> None:
        self._topic_id = self._plugin.new_id()
        self._latest: dict[int, LocalSegment] = {}
        self._stored: list[LocalSegment] = []
        self._seen: list[tuple[int, LocalSegment]] = []
        self.taken = []
        # So that the plan's first steps have something to read.
        for step in (*(Copy(slot % 2, slot, 5000, True) for slot in range(_SLOTS - 1)), *plan):
            self.taken.append(step)
            self._take(step)
        for segment in self._stored:
            self._brokers[1].expect_whole(segment)

    def _take(self, step: Step) -> None:
        broker = self._brokers[step.broker]
        if isinstance(step, Copy):
            new = self._segment(step.slot, step.size_bytes, step.has_aborts)
            self._latest[step.slot] = broker.copy(new)
            self._stored.append(self._latest[step.slot])
            self._seen.append((step.broker, self._latest[step.slot]))
            return
        segment = self._latest.get(step.slot) or self._segment(step.slot, 1000, True)
        if isinstance(step, Delete):
            broker.delete(segment)
            self._stored = [each for each in self._stored if each is not segment]
        elif segment in self._stored:
            read = _read_of(step, segment)
            if read.index is None and step.length_bytes is not None:
                broker.expect_part(segment, read.start, step.length_bytes)
            else:
                broker.expect_read(segment, read)
            self._seen.append((step.broker, segment))
            self.reads += 1
        elif (step.broker, segment) not in self._seen:  # or its cache may rightly hold it
            broker.try_fetch(segment, _read_of(step, segment)).expect_exception(NOT_FOUND)

    def _segment(self, slot: int, size_bytes: int, has_aborts: bool) -> LocalSegment:
        partition, start_offset = divmod(slot, 2)
        return self._plugin.segment(
            size_bytes,
            has_aborts=has_aborts,
            topic_id=self._topic_id,
            partition=partition,
            start_offset=100 * start_offset,
        )


def _read_of(step: Fetch, segment: LocalSegment) -> StoreRead:
    if step.index in segment.indexes:
        return StoreRead(index=step.index)
    return StoreRead(segment.size_bytes * step.start_percent // 100)


@requirement("RSM-39")
def test_any_order_of_calls_matches_a_model(plugin: Plugin) -> None:
    model, shrinking_runs = Model(plugin), count()
    failures: list[tuple[list[Step], PromiseBroken]] = []

    @seed(plugin.random.getrandbits(64))
    @settings(
        max_examples=_PLANS,
        deadline=None,
        database=None,
        phases=(Phase.generate, Phase.shrink),
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(_plans)
    def holds(plan: list[Step]) -> None:
        is_over = bool(failures) and isinstance(failures[-1][1], Misbehaved)
        if is_over or (failures and next(shrinking_runs) >= _MAX_SHRINKING_RUNS):
            return
        try:
            model.play(plan)
        except PromiseBroken as failure:
            failures.append((model.taken, failure))
            raise

    try:
        holds()
    except (PromiseBroken, Flaky):
        # A store is not deterministic, so a failure counts even if it does not come back.
        plan, failure = min(failures, key=lambda each: len(each[0]))
        first = failure.violations[0]
        steps = " ".join(f"({number}) {step}" for number, step in enumerate(plan, 1))
        observed = f"{first.observed}, after these steps: {steps}"
        raise broken(first.kind, expected=first.expected, observed=observed) from None
    plugin.wait.witness(
        f"{_PLANS} plans made {model.reads} reads of stored data", model.reads >= _PLANS
    )
