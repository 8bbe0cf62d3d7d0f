"""Idempotent and transactional producers, each at its share of the round's rate."""

from collections.abc import Iterable
from contextlib import closing

from tiercheck.history.events import Ended, RequestOutcome, Wrote
from tiercheck.kafka.session import TopicPartition
from tiercheck.stress.clients.contents import MEAN_RECORDS, draw_records, most_bytes
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.senders import LibrarySender, RawSender, Sender
from tiercheck.stress.load import Load
from tiercheck.stress.plan import ClientKind, ClientPlan, Duty
from tiercheck.stress.scheduling import Steps
from tiercheck.stress.spool import Stamp
from tiercheck.wire.compression import Codec
from tiercheck.wire.records import Record

_CODECS = (Codec.NONE, Codec.LZ4, Codec.NONE, Codec.GZIP)
_BEATS_PER_SEND = 0.2
_COMMITS, _LONG_TRANSACTIONS, _LONG_TRANSACTION_BEATS = 0.7, 0.1, 3
_MOST_BEATS_BEHIND = 2  # a producer that was held up catches up by this much


class StressProducer:
    """Writes to partitions that it draws, and opens a new session after any failure."""

    def __init__(self, load: Load, client: ClientPlan) -> None:
        self._load = load
        self._client = client
        self._random = load.random(client)
        self._is_transactional = client.kind is ClientKind.TRANSACTIONAL_PRODUCER
        self._due_s = load.clock.monotonic_s()
        self._shown_topics: set[str] = set()

    def run(self) -> Steps[None]:
        """Until the load ends. It leaves no transaction open."""
        load, client = self._load, self._client
        name = f"{load.name}-{client}" if self._is_transactional else None
        new_sender = RawSender if load.context is None else LibrarySender
        if not load.shared(Duty.TRANSACTIONS if name else None):
            return
        load.idle_clients.add(str(client))
        while True:
            sender = new_sender(load, client.index, _CODECS[client.index % len(_CODECS)], name)
            with closing(sender):
                yield from sender.open()
                is_sound = True
                while is_sound and not load.is_ending:
                    step = self._transact(sender) if name else self._send(sender, None, {})
                    is_sound = yield from step
                if is_sound:
                    return

    def _transact(self, sender: Sender) -> Steps[bool]:
        load, random = self._load, self._random
        number, touched, is_sound = next(load.serials), dict[TopicPartition, Stamp](), True
        began_ms, sends = load.clock.now_ms(), random.randint(1, 3)
        if random.random() < _LONG_TRANSACTIONS:  # segments then roll while it is open
            sends = int(_LONG_TRANSACTION_BEATS / _BEATS_PER_SEND)
        while sends and is_sound:
            is_sound = yield from self._send(sender, number, touched)
            sends = 0 if load.is_ending else sends - 1
        if is_sound and load.plan.rest_factor > 1:
            self._show_offsets(touched)
        asked = load.spool.stamp()
        with load.requesting(touched):
            commit = yield from sender.end(commit=is_sound and random.random() < _COMMITS)
        for name in sorted(touched):
            if commit is None:
                load.cut_at_ms.setdefault(name, asked.at_ms)
                continue
            # Its markers may come later. The judge sees from the last stable offset when they have.
            ended = {"transaction": number, "commit": commit, "outcome": RequestOutcome.UNKNOWN}
            # Kafka keeps a transaction through an outage, but another broker may abort it then.
            outages = (at for at in load.outages if touched[name] < at < asked)
            since = asked if commit or load.follows_kafka else next(outages, asked)
            load.spool.add(Ended, since.at_ms, since, **name._asdict(), **ended)
            load.spool.add(Ended, asked.at_ms, **name._asdict(), **ended)
        # A broker of another design may fence the producer of a transaction that it has aborted.
        met_an_outage = any(window.end_ms >= began_ms for window in load.windows)
        if commit is None and (load.follows_kafka or not met_an_outage):
            load.doubts.append(f"a commit's outcome stayed unknown after {sender.failure}")
        return is_sound and not sender.failure

    def _show_offsets(self, touched: Iterable[TopicPartition]) -> None:
        """A watcher at a slow pace may never ask while a topic has an open transaction."""
        for name in (name for name in touched if name.topic not in self._shown_topics):
            with closing(RawClient(self._load, self._client)) as raw:
                if raw.bounds(self._load.partitions[name]) and not self._load.is_disturbed:
                    self._shown_topics.add(name.topic)

    def _send(
        self, sender: Sender, transaction: int | None, touched: dict[TopicPartition, Stamp]
    ) -> Steps[bool]:
        load, random, rate = self._load, self._random, self._load.plan.producer_records_per_s
        choice = load.shared(Duty.TRANSACTIONS if self._is_transactional else None)
        wanted = round(rate * _BEATS_PER_SEND * load.beat_s / MEAN_RECORDS)
        chosen = random.sample(choice, min(max(wanted, 1), len(choice)))
        writes = {each.name: draw_records(load, each, random) for each in chosen}
        for records in writes.values():
            load.spool.expect(records)
        start_ms = load.clock.now_ms()
        with load.requesting(writes):
            deliveries = yield from sender.send(writes)
        latency_ms, acknowledged = load.clock.now_ms() - start_ms, 0
        for partition in chosen:
            records, (offsets, error) = writes[partition.name], deliveries[partition.name]
            if offsets is not None:
                records = [Record(at, *each[1:]) for at, each in zip(offsets, records, strict=True)]
                partition.acknowledged_end = max(partition.acknowledged_end, offsets[-1] + 1)
                acknowledged += len(records)
                load.idle_clients.discard(str(self._client))
            load.spool.add(
                Wrote,
                start_ms,
                **partition.name._asdict(),
                records=records,
                outcome=RequestOutcome.UNKNOWN if offsets is None else RequestOutcome.OK,
                error=error,
                size_bytes=most_bytes(records),
                transaction=transaction,
            )
            touched.setdefault(partition.name, load.spool.stamp())
        load.meter(acknowledged=acknowledged, latency_ms=latency_ms)
        now_s, sent = load.clock.monotonic_s(), sum(map(len, writes.values()))
        self._due_s = max(self._due_s + sent / rate, now_s - _MOST_BEATS_BEHIND * load.beat_s)
        yield max(0.0, self._due_s - now_s)
        return acknowledged == sent
