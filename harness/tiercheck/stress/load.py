"""What the clients of one round share."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from math import inf
from pathlib import Path
from random import Random

from tiercheck.audit.listing import lacks_source_files
from tiercheck.checks.context import Context
from tiercheck.kafka.cluster_handle import Control, Sealing
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Address, TcpTransport, Transport
from tiercheck.scenarios.playing.testbed import Testbed
from tiercheck.stress.plan import Duty, Plan, TopicPlan
from tiercheck.stress.scheduling import Steps
from tiercheck.stress.spool import Spool, Stamp
from tiercheck.tiering.topic_settings import sealing_of


@dataclass
class Window:
    """A time in which the broker was down, or its partitions may have had two leaders."""

    start_ms: float
    end_ms: float = inf


@dataclass
class Disturbance:
    """Something that was done to the broker, for the page and to explain its log."""

    what: str
    start_ms: int
    end_ms: float = inf
    topic: str = ""  # the only one that it bears on, if there is one
    is_fault: bool = True


@dataclass
class LoadedPartition:
    """What the clients have lately seen of a partition. It steers them, and is no evidence."""

    name: TopicPartition
    topic: TopicPlan
    sent: int = 0
    log_start: int = 0
    local_start: int = 0
    stable_end: int = 0
    acknowledged_end: int = 0
    tailed_to: int = 0
    replicas: frozenset[int] = frozenset()  # as the history last has them


@dataclass
class Traffic:
    """What has happened since the last sample."""

    acknowledged: int = 0
    read: int = 0
    latencies_ms: list[int] = field(default_factory=list)


class Load:
    """One round in progress. A live target also gives the `context` of its cluster."""

    def __init__(
        self,
        plan: Plan,
        testbed: Testbed,
        context: Context | None,
        folder: Path,
        *,
        follows_kafka: bool,
    ) -> None:
        self.plan, self.testbed, self.context = plan, testbed, context
        self.follows_kafka = follows_kafka
        self.handle, self.clock, self.beat_s = testbed.handle, testbed.clock, plan.beat_s
        self.reader_beat_s = plan.beat_s * plan.rest_factor
        self.deadlines = self.handle.dialect.deadlines
        self.name = f"{testbed.topic.removesuffix('scenario')}stress"
        self.spool = Spool(folder, self.clock)
        self.partitions: dict[TopicPartition, LoadedPartition] = {}
        self.topic_ids: dict[str, str] = {}
        self.deleted_ids: list[tuple[str, str]] = []  # with each topic's name first
        self.addresses = {n: Address.parse(at) for n, at in sorted(self.handle.addresses.items())}
        self.node_count = plan.nodes  # of a foreign cluster too, once it has been asked
        self.away: frozenset[int] = frozenset()
        self.leader_changes = 0  # how often the nodes have agreed on new leaders
        self.windows: list[Window] = []
        self.outages: list[Stamp] = []  # when the broker or a node was taken away
        self.disturbances: list[Disturbance] = []
        self.unread_topic = ""  # a fault waits for a remote read of it
        self.cut_at_ms: dict[TopicPartition, int] = {}  # nothing later can be judged there
        self.stalled_at_empty_upload: set[TopicPartition] = set()  # in the closing's reads
        self.doubts: list[str] = []
        self.idle_clients: set[str] = set()  # they had work, and have written or read nothing yet
        self.out_of_reach: dict[str, str] = {}  # why a witness cannot appear on this target
        self.is_ending = False
        self.began_ms = self.clock.now_ms()
        self.serials = count()
        self.totals: Counter[str] = Counter()
        self._unanswered: dict[object, tuple[frozenset[TopicPartition], int]] = {}
        self._traffic = Traffic()
        self._metering = threading.Lock()
        self._turn = threading.Lock()

    def topic_name(self, topic: TopicPlan) -> str:
        """The topic's name on the broker."""
        return f"{self.name}-{topic.role}"

    def sealing(self, topic: TopicPlan) -> Sealing:
        """How the topic's segments roll."""
        return sealing_of(self.handle.dialect, topic.settings, self.plan.segment_bytes)

    def shared(self, duty: Duty | None = None) -> list[LoadedPartition]:
        """The partitions that all clients use, or those of them with this duty."""
        return [
            each
            for each in list(self.partitions.values())
            if each.topic.is_shared and (duty is None or duty in each.topic.duties)
        ]

    def has_empty_upload(self, name: TopicPartition, offset: int) -> bool:
        """Whether the store shows an upload of this offset that had lost its source files."""
        layout, topic_id = self.testbed.layout, self.topic_ids.get(name.topic)
        if not (layout and topic_id and self.handle.offers(Control.LAYOUT)):
            return False
        return lacks_source_files(layout, name, topic_id, offset)

    def random(self, purpose: object) -> Random:
        """A source of draws that no other shares."""
        return Random(f"{self.plan.seed}:{purpose}")

    def new_transport(self) -> Transport:
        """Connections for one client."""
        if self.context is None:
            return self.testbed.transport
        return TcpTransport(self.deadlines.silence_s, self.handle.security)

    @property
    def is_disturbed(self) -> bool:
        """Whether an answer that came now might be a stale or a recovering broker's."""
        now_ms = self.clock.now_ms()
        return any(window.end_ms >= now_ms for window in self.windows)

    @contextmanager
    def disturbing(self, what: str, topic: str = "", *, is_fault: bool = True) -> Iterator[None]:
        """Notes what is done to the broker during the block."""
        self.disturbances.append(noted := Disturbance(what, self.clock.now_ms(), inf, topic))
        noted.is_fault = is_fault
        try:
            yield
        finally:
            noted.end_ms = self.clock.now_ms()

    @contextmanager
    def requesting(self, names: Iterable[TopicPartition]) -> Iterator[None]:
        """For a request that changes these partitions, and that is recorded after its answer.

        If the round is abandoned first, others may have seen an effect that no event explains.
        """
        self._unanswered[request := object()] = (frozenset(names), self.clock.now_ms())
        yield
        del self._unanswered[request]

    def judged_until_ms(self, name: TopicPartition) -> float:
        """From this time on, the partition's history may lack something that was done to it."""
        begun_ms = [at_ms for names, at_ms in list(self._unanswered.values()) if name in names]
        return min([self.cut_at_ms.get(name, inf), *begun_ms])

    def in_turn(self, steps: Steps[None]) -> Steps[None]:
        """Keeps topics from being deleted or grown during an outage, which Kafka does not bear."""
        while not self._turn.acquire(blocking=False):
            yield self.beat_s / 10
        try:
            yield from steps
        finally:
            self._turn.release()

    def rest(self, beats: float, *, unless: Callable[[], object] = bool) -> Steps[None]:
        """Rests for this long, or until the load ends."""
        until_s = self.clock.monotonic_s() + beats * self.beat_s
        while not self.is_ending and (left_s := until_s - self.clock.monotonic_s()) > 0:
            if unless():
                return
            yield min(left_s, self.beat_s / 4)

    def meter(self, *, acknowledged: int = 0, read: int = 0, latency_ms: int | None = None) -> None:
        """Counts records, and takes the time that a write took."""
        with self._metering:
            self._traffic.acknowledged += acknowledged
            self._traffic.read += read
            self.totals.update(acknowledged=acknowledged, read=read)
            if latency_ms is not None:
                self._traffic.latencies_ms.append(latency_ms)

    def take_traffic(self) -> Traffic:
        """What was counted since the last call."""
        with self._metering:
            taken, self._traffic = self._traffic, Traffic()
        return taken
