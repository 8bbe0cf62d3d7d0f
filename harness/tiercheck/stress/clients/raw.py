"""A client that sends single requests, and records the broker's answers as they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from tiercheck.history.events import Bounds, Fetched, LookedUp, RequestOutcome, Wrote
from tiercheck.kafka.admin import Admin
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.kafka.probe import FetchReply, Probe
from tiercheck.kafka.replica_probe import ReplicaProbe
from tiercheck.kafka.session import Session
from tiercheck.kafka.transport import NoReply
from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.scenarios.playing.reading import served_in
from tiercheck.scenarios.playing.recorder import PASSING_ERRORS
from tiercheck.stress.load import Load, LoadedPartition
from tiercheck.stress.scheduling import Steps
from tiercheck.wire.batches import build_batch
from tiercheck.wire.codes import ErrorCode, Isolation, OffsetQuery, error_name
from tiercheck.wire.records import Record


class _Reply(Protocol):
    @property
    def error(self) -> int: ...


T = TypeVar("T")
Reply = TypeVar("Reply", bound=_Reply)

_PATIENCE_IN_DEADLINES = 4
_WRITE_ATTEMPTS = 10
_MOST_CHARACTERS = 300


class RawClient:
    """Has its own connections. A request that gets no answer leaves no event, unless it writes."""

    def __init__(self, load: Load, name: object) -> None:
        dialect = load.handle.dialect
        self.load = load
        self.random = load.random(name)
        self.session = Session.of(load.handle, load.new_transport())
        # A leader that is cut off holds a write for this long, and in virtual time all the others.
        timeout_s = load.deadlines.request_s if load.context else load.deadlines.prompt_s
        self.admin = Admin(self.session, load.deadlines.request_s, dialect)
        self.probe = Probe(self.session, timeout_s, dialect.quirks)
        self.replicas = ReplicaProbe(self.session, load.deadlines.request_s)
        self._away: frozenset[int] = frozenset()
        self._leader_changes = 0

    def close(self) -> None:
        """Drops its connections."""
        self.session.reset()

    def attempt(self, request: Callable[[], T]) -> T | None:
        """None if no reply came."""
        if (away := self.load.away) != self._away:
            present = (at for node, at in self.load.addresses.items() if node not in away)
            self._away, self.session.bootstrap = away, next(present)
            self.session.reset()
        # A former leader goes on answering fetches, as a follower and from its own copy.
        if (changes := self.load.leader_changes) != self._leader_changes:
            self._leader_changes = changes
            self.session.reset()
        try:
            return request()
        except NoReply:
            self.session.reset()
            return None

    def until(
        self, condition: str, observe: Callable[[], T], accept: Callable[[T], object] = bool
    ) -> Steps[T]:
        """Waits for something that the round cannot do without."""
        clock, load = self.load.clock, self.load
        within_s = _PATIENCE_IN_DEADLINES * load.deadlines.background_s
        deadline_s, rest_s = clock.monotonic_s() + within_s, load.beat_s / 50
        while (value := self.attempt(observe)) is None or not accept(value):
            if load.node_count == 1 and load.is_disturbed:
                deadline_s = clock.monotonic_s() + within_s  # a restart has a limit of its own
            if clock.monotonic_s() > deadline_s:
                raise Inconclusive(
                    f"waited {within_s:g} s in vain until {condition}"
                    + f"; saw {value}"[:_MOST_CHARACTERS]
                )
            yield (rest_s := min(2 * rest_s, load.beat_s / 2))
        return value

    def persist(self, api: str, request: Callable[[], Reply]) -> Steps[Reply]:
        """For a request that is safe to repeat. Gives the first answer that a client would keep."""
        condition = f"the broker answers {api}"
        return self.until(condition, request, lambda reply: reply.error not in PASSING_ERRORS)

    def ask(
        self,
        partition: LoadedPartition,
        query: OffsetQuery,
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
    ) -> int | None:
        """An offset for the client's own use, or None if it is not to be had now."""
        answer = self.attempt(partial(self.probe.list_offset, partition.name, query, isolation))
        return None if answer is None or answer.error else answer.offset

    def bounds(self, partition: LoadedPartition) -> Bounds | None:
        """Asks for the partition's offsets, and records them if every request was answered."""
        load, handle, start_ms = self.load, self.load.handle, self.load.clock.now_ms()
        shows_tiers = partition.topic.is_tiered and load.follows_kafka
        queries = {  # the checkers rely on this order
            "local_start": shows_tiers and OffsetQuery.LOCAL_START,
            "last_tiered": shows_tiers
            and handle.offers(Capability.LAST_TIERED)
            and OffsetQuery.LAST_TIERED,
            "log_start": OffsetQuery.LOG_START,
            "last_stable_offset": OffsetQuery.LOG_END,
            "log_end": OffsetQuery.LOG_END,
        }
        figures: dict[str, int] = {}
        for name, query in queries.items():
            if isinstance(query, OffsetQuery):
                offset = self.ask(partition, query, Isolation(name == "last_stable_offset"))
                if offset is None:
                    return None
                figures[name] = offset
        load.spool.add(Bounds, start_ms, **partition.name._asdict(), **figures)
        partition.log_start, partition.stable_end = (
            figures["log_start"],
            figures["last_stable_offset"],
        )
        partition.local_start = figures.get("local_start", partition.local_start)
        return Bounds(**figures)  # type: ignore[arg-type]

    def fetch(
        self, partition: LoadedPartition, offset: int, isolation: Isolation, max_bytes: int
    ) -> Fetched | None:
        """Sends one fetch. An error that a client would retry leaves no event."""
        load, name, start_ms = self.load, partition.name, self.load.clock.now_ms()

        def request() -> FetchReply:
            terms = {"isolation": isolation, "partition_max_bytes": max_bytes}
            return self.probe.fetch({name: offset}, **terms)[name]  # type: ignore[arg-type]

        seen: dict[str, Any]
        try:
            if (reply := self.attempt(request)) is None or reply.error in PASSING_ERRORS:
                return None
            seen = {"error": reply.error} if reply.error else served_in(reply, offset, isolation)
        except PromiseBroken as corrupt:
            seen = {"damage": corrupt.violations[0].observed}
        if seen.get("error") == ErrorCode.OFFSET_OUT_OF_RANGE:
            if (log_start := self.ask(partition, OffsetQuery.LOG_START)) is None:
                return None
            seen["log_start"] = partition.log_start = log_start
        seen |= {"offset": offset, "isolation": isolation, "max_bytes": max_bytes}
        records: list[Record] = seen.pop("records", [])
        offsets, contents = [r.offset for r in records], [r[1:] for r in records]
        load.spool.add_read(start_ms, offsets, contents, **name._asdict(), **seen)
        load.meter(read=len(records))
        return Fetched(records=records, **seen)

    def look_up(self, partition: LoadedPartition, timestamp_ms: int) -> None:
        """Asks for the first record of that time or later."""
        start_ms = self.load.clock.now_ms()
        answer = self.attempt(partial(self.probe.list_offset, partition.name, timestamp_ms))
        if answer is not None and answer.error not in PASSING_ERRORS:
            asked = {"query": timestamp_ms, **partition.name._asdict()}
            self.load.spool.add(LookedUp, start_ms, **asked, **answer._asdict())

    def write(
        self, partition: LoadedPartition, draw: Callable[[], Sequence[Record]]
    ) -> Steps[list[Record]]:
        """Writes one batch. One without an answer may be in the log, so the next is drawn anew."""
        load, error = self.load, 0
        for _ in range(_WRITE_ATTEMPTS):
            served = partial(self.probe.list_offset, partition.name, OffsetQuery.LOG_END)
            yield from self.persist("ListOffsets", served)
            start_ms, batch = load.clock.now_ms(), build_batch(records := list(draw()))
            load.spool.expect(records)
            answer = self.attempt(partial(self.probe.produce, partition.name, batch))
            is_taken = answer is not None and not (error := answer.error)
            if answer is not None and is_taken:
                records = [each._replace(offset=answer.offset + each.offset) for each in records]
            load.spool.add(
                Wrote,
                start_ms,
                **partition.name._asdict(),
                records=records,
                outcome=RequestOutcome.OK if is_taken else RequestOutcome.UNKNOWN,
                size_bytes=len(batch.data),
                crc=batch.header.crc,
            )
            if is_taken:
                partition.acknowledged_end = max(partition.acknowledged_end, records[-1].offset + 1)
                return records
            yield load.beat_s / 4
        raise Inconclusive(f"{partition.name.topic} takes no write: {error_name(error)}")
