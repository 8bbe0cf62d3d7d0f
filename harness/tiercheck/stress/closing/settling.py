"""Waits for the work that a healed broker owes, and reads everything from every replica."""

from collections.abc import Callable
from functools import partial

from tiercheck.history import events
from tiercheck.history.events import Goal
from tiercheck.kafka.cluster_handle import Capability, ColdReadProof, Control
from tiercheck.kafka.session import TopicPartition
from tiercheck.scenarios.playing.live_store_proof import LiveStoreProof
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.closing.goals import await_calm, await_goal
from tiercheck.stress.leaders import await_whole, elect
from tiercheck.stress.load import Load, LoadedPartition, Window
from tiercheck.stress.plan import RETAINED_SEGMENTS, Duty
from tiercheck.stress.scheduling import Steps
from tiercheck.wire.codes import Isolation, OffsetQuery
from tiercheck.wire.records import Record

_SCAN_BYTES = 256 * 1024
_OLDER, _NEWER = b"older", b"newer"
_SEVERAL_TIMES = 3  # retention.bytes is owed by any design once a log is this far past it


class Settling:
    """The end of a round's history. No transaction is open, and no fault is in force."""

    def __init__(self, raw: RawClient, tell: Callable[[str], None]) -> None:
        self._raw, self._load, self._topics, self._tell = raw, raw.load, Topics(raw), tell
        self._partitions = raw.load.shared()
        self._fillers: dict[TopicPartition, Record] = {}
        self._witnesses: dict[TopicPartition, int] = {}
        # Nothing after a stalled read is judged, so another would only cost a whole wait.
        self._unreadable: set[TopicPartition] = set()

    def run(self) -> Steps[None]:
        """Takes all of its steps."""
        raw, load = self._raw, self._load
        self._tell("waiting for uploads and the cleaner")
        if load.addresses:
            yield from await_whole(raw)
        yield from await_calm(load)
        ends = {each.name: each.acknowledged_end for each in self._partitions}
        yield from await_goal(raw, Goal.STABILITY, ends, self._last_stable_offset)
        for partition in self._partitions:
            yield from self._seal(partition)
        yield from self._await_uploads()
        yield from await_goal(raw, Goal.CLEANING, self._witnesses, self._cleaned_through)
        if not load.addresses:
            self._tell("reading everything")
            yield from self._read_everything()
        for node_id in load.addresses:
            self._tell(f"reading everything from node {node_id}")
            with load.disturbing(f"elect node {node_id}", is_fault=False):
                yield from elect(raw, (each.name for each in self._partitions), node_id)
                yield from await_calm(load)
            yield from self._read_everything()
        self._tell("waiting for retention")
        yield from self._await_expiry()

    def _seal(self, partition: LoadedPartition) -> Steps[None]:
        """Each log gets a last record that a read must reach, and most get a new segment."""
        load = self._load

        def witness() -> list[Record]:
            key, now_ms = b"witness-%d" % next(load.serials), load.clock.now_ms()
            return [Record(0, now_ms, key, _OLDER), Record(1, now_ms, key, _NEWER)]

        older, _ = yield from self._raw.write(partition, witness)
        # Elsewhere a filler may take many megabytes, or a wait for the segment to age.
        if (load.follows_kafka and not load.handle.is_foreign) or not partition.name.partition:
            self._fillers[partition.name] = yield from self._topics.seal(partition)
            if partition.topic.is_compacted:
                self._witnesses[partition.name] = older.offset
        yield 0

    def _await_uploads(self) -> Steps[None]:
        raw, load, dialect = self._raw, self._load, self._load.handle.dialect
        tiered = {
            n: f.offset for n, f in self._fillers.items() if load.partitions[n].topic.is_tiered
        }
        evicted = {
            name: at for name, at in tiered.items() if _evicts_at_once(load.partitions[name])
        }
        local_start = partial(raw.ask, query=OffsetQuery.LOCAL_START)
        if load.follows_kafka:
            if load.handle.offers(Capability.LAST_TIERED):
                yield from await_goal(raw, Goal.UPLOAD, tiered, self._next_upload)
            yield from await_goal(raw, Goal.EVICTION, evicted, local_start)
        elif load.handle.offers(Control.COLD_READS):
            asks = dialect.cold_read_proof is ColdReadProof.LOCAL_START and not dialect.wipes
            kept = [name for name in evicted if "retention.ms" not in _settings(self._load, name)]
            for name in kept if asks else kept[:1]:
                yield from self._prove_cold_read(load.partitions[name], asks=asks)

    def _prove_cold_read(self, partition: LoadedPartition, *, asks: bool) -> Steps[None]:
        """By the proof that the target has, for a record that is written for it."""
        raw, load, start_ms = self._raw, self._load, self._load.clock.now_ms()
        record = yield from self._topics.write_random(partition, b"proof", 1024)
        filler = yield from self._topics.seal(partition)
        if asks:
            local_start = partial(raw.ask, query=OffsetQuery.LOCAL_START)
            yield from await_goal(raw, Goal.COLD_READ, {partition.name: filler.offset}, local_start)
            is_proved = (local_start(partition) or 0) > record.offset
        elif load.context is not None:
            topic = partition.name.topic
            proof = LiveStoreProof(load.context, topic, load.topic_ids[topic], self._note_restart)
            proof.note([record], are_random=True, may_read=True)
            is_proved = proof.prove(record.offset)
        else:
            is_proved = False
        if is_proved:
            proved = {"offset": record.offset, **partition.name._asdict()}
            load.spool.add(events.ProvedRemote, start_ms, **proved)

    def _note_restart(self) -> None:
        now_ms = self._load.clock.now_ms()
        self._load.windows.append(Window(now_ms, now_ms))
        self._load.spool.add(events.Stopped, now_ms, how=events.Stop.RESTART)

    def _read_everything(self) -> Steps[None]:
        raw, load = self._raw, self._load
        for partition in self._partitions:
            yield from raw.until("the broker gives its offsets", partial(raw.bounds, partition))
        for isolation in Isolation:
            wanted = self._partitions
            if isolation is Isolation.READ_COMMITTED:
                wanted = load.shared(Duty.TRANSACTIONS) * load.handle.offers(
                    Capability.TRANSACTIONS
                )
            wanted = [each for each in wanted if each.name not in self._unreadable]
            positions = {each.name: each.log_start for each in wanted}
            ends = {each.name: each.acknowledged_end for each in wanted}
            stalled = yield from await_goal(
                raw, Goal.READ, ends, partial(self._read_on, positions, isolation)
            )
            self._unreadable |= stalled
            load.stalled_at_empty_upload |= {
                n for n in stalled if load.has_empty_upload(n, positions[n])
            }

    def _read_on(
        self, positions: dict[TopicPartition, int], isolation: Isolation, partition: LoadedPartition
    ) -> int:
        name = partition.name
        if fetched := self._raw.fetch(partition, positions[name], isolation, _SCAN_BYTES):
            skips_to = (fetched.log_start or 0) if fetched.error else 0
            positions[name] = max(fetched.next_offset, skips_to)
        return positions[name]

    def _await_expiry(self) -> Steps[None]:
        load, targets, due_ms = self._load, {}, 0
        for name, filler in self._fillers.items():
            settings = _settings(load, name)
            if "retention.ms" in settings:  # which a change may have raised by half
                targets[name] = filler.offset
                due_ms = max(due_ms, filler.timestamp_ms + int(settings["retention.ms"]) * 3 // 2)
            elif "retention.bytes" in settings and not name.partition:
                targets[name] = filler.offset
                factor = 1 if load.follows_kafka else _SEVERAL_TIMES
                for _ in range(factor * (RETAINED_SEGMENTS + 1) + 1):
                    yield from self._topics.seal(load.partitions[name])
        due_in_s = max(0, due_ms - load.clock.now_ms()) / 1000
        log_start = partial(self._raw.ask, query=OffsetQuery.LOG_START)
        yield from await_goal(self._raw, Goal.EXPIRY, targets, log_start, due_in_s=due_in_s)
        for name in targets:
            self._raw.bounds(load.partitions[name])

    def _last_stable_offset(self, partition: LoadedPartition) -> int | None:
        bounds = self._raw.bounds(partition)
        return bounds.last_stable_offset if bounds else None

    def _next_upload(self, partition: LoadedPartition) -> int | None:
        last_tiered = self._raw.ask(partition, OffsetQuery.LAST_TIERED)
        log_start = self._raw.ask(partition, OffsetQuery.LOG_START)
        return None if last_tiered is None or log_start is None else max(last_tiered + 1, log_start)

    def _cleaned_through(self, partition: LoadedPartition) -> int | None:
        """The witness's offset once its older value is gone, and until then -1."""
        offset = self._witnesses[partition.name]
        fetched = self._raw.fetch(partition, offset, Isolation.READ_UNCOMMITTED, 1)
        if fetched is None or not fetched.batches:
            return None
        return -1 if any(record.value == _OLDER for record in fetched.records) else offset


def _settings(load: Load, name: TopicPartition) -> dict[str, str]:
    return load.partitions[name].topic.settings


def _evicts_at_once(partition: LoadedPartition) -> bool:
    topic = partition.topic
    return topic.settings.get("local.retention.bytes") == "1" and Duty.CHANGES not in topic.duties
