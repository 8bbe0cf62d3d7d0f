"""A scenario's fetches and offset queries."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import Any

from tiercheck.faults.rules import Action, JournalEntry, Operation, Phase, StoreCall
from tiercheck.history.chaos import READS
from tiercheck.history.events import Bounds, Fetched, Goal, LookedUp, Span
from tiercheck.history.policy import FETCH_QUOTA, REMOTE_WAIT
from tiercheck.history.portable_log import PortableLog
from tiercheck.kafka.cluster_handle import QUERY_CAPABILITIES
from tiercheck.kafka.probe import FetchReply, OffsetAnswer, Probe
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.reader import delivered_records
from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.scenarios.playing.client import PASSING_ERRORS
from tiercheck.scenarios.playing.recorder import Recorder, abridged
from tiercheck.scenarios.steps import Anchor, Position
from tiercheck.tiering.finished_uploads import FinishedUploads
from tiercheck.waiting.waits import nothing
from tiercheck.wire import messages
from tiercheck.wire.batches import BatchHeader
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode, Isolation, OffsetQuery, error_name

_LAST_TIME_MS = 2**63 - 1
_SCAN_MAX_BYTES = 64 * 1024
_FIRST_LOOKUP_WITH_A_TIMEOUT = 10  # the version of ListOffsets (KIP-1075)
_OF_KAFKAS_TIERS = (OffsetQuery.LOCAL_START, OffsetQuery.LAST_TIERED, OffsetQuery.PENDING_UPLOAD)
_ANCHORS = {
    Anchor.LOG_START: OffsetQuery.LOG_START,
    Anchor.LOCAL_START: OffsetQuery.LOCAL_START,
    Anchor.LAST_TIERED: OffsetQuery.LAST_TIERED,
    Anchor.LOG_END: OffsetQuery.LOG_END,
}


class Reading:
    """Makes and records a scenario's reads."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._follows_metadata_topic = Quirk.UPLOADS_IN_METADATA_TOPIC in recorder.probe.quirks
        self._uploads = FinishedUploads(recorder.client.session, recorder.probe, recorder.wait)

    def can_ask(self, query: OffsetQuery) -> bool:
        """Whether the broker answers this kind of ListOffsets, and the checkers can judge that."""
        if query in _OF_KAFKAS_TIERS and not self.recorder.follows_kafka:
            return False
        capabilities = self.recorder.testbed.handle.capabilities
        return query not in QUERY_CAPABILITIES or QUERY_CAPABILITIES[query] in capabilities

    def ask(self, query: OffsetQuery, isolation: Isolation = Isolation.READ_UNCOMMITTED) -> int:
        """Asks for an offset for the player's own use, and records nothing."""
        recorder = self.recorder
        if query is OffsetQuery.LAST_TIERED and self._follows_metadata_topic:
            return self._uploads.highest_offset(recorder.log.topic_id, recorder.partition.partition)
        answer = recorder.persist(
            "ListOffsets", lambda: recorder.probe.list_offset(recorder.partition, query, isolation)
        )
        if answer.error:
            raise Inconclusive(f"ListOffsets {int(query)} gave {error_name(answer.error)}")
        return answer.offset

    def await_segment_metadata(self) -> None:
        """A lookup by time is refused until then. One that nothing matches reads no object."""
        recorder = self.recorder
        recorder.persist(
            "ListOffsets",
            lambda: recorder.probe.list_offset(recorder.partition, _LAST_TIME_MS),
        )

    def resolve(self, position: Position) -> int:
        """The offset that a position stands for now."""
        log = self.recorder.log
        written = log.ledger.written
        if log.proved_remote and position.anchor in (Anchor.LOCAL_START, Anchor.LAST_TIERED):
            offset = log.proved_remote[-1] + (position.anchor is Anchor.LOCAL_START)
        elif position.anchor is Anchor.WRITE:
            offset = written[position.index % len(written)].offset if written else 0
        elif position.anchor is Anchor.FILLER:
            fillers = log.tiers.fillers
            offset = fillers[position.index % len(fillers)] if fillers else 0
        else:
            query = _ANCHORS[position.anchor]
            is_known = self.can_ask(query) or self._follows_metadata_topic
            offset = self.ask(query if is_known else OffsetQuery.LOG_START)
        return max(0, offset + position.delta)

    def bounds(self, *, as_old_client: bool = False) -> None:
        """Asks for all of the log's offsets, and records them as one event."""
        recorder, start_ms = self.recorder, self.recorder.now_ms()

        def optional(query: OffsetQuery) -> int | None:
            return self.ask(query) if self.can_ask(query) else None

        # The checkers rely on this order.
        figures: dict[str, object] = {
            "local_start": optional(OffsetQuery.LOCAL_START),
            "pending_upload": optional(OffsetQuery.PENDING_UPLOAD),
            "last_tiered": optional(OffsetQuery.LAST_TIERED),
            **self._store_calls(),
            "log_start": self._log_start(as_old_client=as_old_client),
            "last_stable_offset": self.ask(OffsetQuery.LOG_END, Isolation.READ_COMMITTED),
            "log_end": self.ask(OffsetQuery.LOG_END),
        }
        recorder.record(Bounds, start_ms, is_old_client=as_old_client, **figures)

    def look_behind_obstacles(self) -> None:
        """Before a transaction ends or a fault heals, since what got past it shows only now."""
        log = self.recorder.log
        is_held = log.ledger.first_open_offset < log.tiers.may_be_sealed_below
        shows_uploads = log.allowed.tiers and log.follows_kafka
        if shows_uploads and (is_held or log.chaos.is_faulty(Operation.COPY)):
            self.recorder.linger()
            self.bounds()

    def look_up(
        self, query: int, isolation: Isolation = Isolation.READ_UNCOMMITTED, timeout_ms: int = 0
    ) -> None:
        """Looks up a time or the greatest timestamp, unless a fault would hold it for long."""
        recorder, log, start_ms = self.recorder, self.recorder.log, self.recorder.now_ms()
        if query < 0 and not self.can_ask(OffsetQuery(query)):
            return
        probe, answers = recorder.probe, list[OffsetAnswer]()
        if is_held := log.chaos.holds_reads():
            version = recorder.client.session.version_of(messages.LIST_OFFSETS)
            if not (timeout_ms and log.follows_kafka and version >= _FIRST_LOOKUP_WITH_A_TIMEOUT):
                return
            probe = Probe(recorder.client.session, timeout_ms / 1000, probe.quirks)

        def obstacle() -> str | None:
            answer = recorder.once(partial(probe.list_offset, recorder.partition, query, isolation))
            if answer is None:
                return "no reply"
            if answer.error in PASSING_ERRORS and not log.chaos.is_faulty(*READS):
                return error_name(answer.error)
            answers.append(answer)
            return None

        with self._in_time(Goal.TIMELY_LOOKUP, timeout_ms if is_held else None):
            is_hindered = obstacle()
        if is_hindered and not log.chaos.is_faulty(*READS):
            recorder.await_goal(Goal.LOOKUP, -1, obstacle, nothing)
        for answer in answers:
            asked = {"query": query, "isolation": isolation}
            recorder.record(LookedUp, start_ms, **asked, **answer._asdict())

    def scan(self, offset: int, isolation: Isolation) -> None:
        """Reads to the readable end, or as far as the faults in force allow."""
        while (fetched := self.fetch(offset, isolation)) is not None:
            if fetched.error == ErrorCode.OFFSET_OUT_OF_RANGE and (fetched.log_start or 0) > offset:
                offset = fetched.log_start or 0
            elif offset < fetched.next_offset < _readable_end(fetched):
                offset = fetched.next_offset
            else:
                return

    def fetch(
        self,
        offset: int,
        isolation: Isolation,
        max_bytes: int = _SCAN_MAX_BYTES,
        max_wait_ms: int = 0,
    ) -> Fetched | None:
        """Tries again, as a client would, unless a fault or a quota explains the lack of data."""
        recorder, log = self.recorder, self.recorder.log
        latest: list[Fetched | None] = [None]

        def obstacle() -> str | None:
            latest[0] = self.fetch_once(offset, isolation, max_bytes, max_wait_ms)
            return obstacle_in(latest[0], log)

        first = obstacle()
        is_throttled = log.is_throttled(FETCH_QUOTA) and log.may_be_remote(offset)
        if first and not (is_throttled or log.chaos.is_faulty(*READS)):
            # Errors may last as long as a restarted broker loads. Empty replies have no such cause.
            deadlines = recorder.deadlines
            is_prompt = first == ErrorCode.NONE.name and not log.chaos.faults
            within_s = 2 * deadlines.prompt_s if is_prompt else deadlines.background_s
            recorder.await_goal(Goal.READ, offset, obstacle, nothing, within_s=within_s)
        return latest[0]

    def fetch_once(
        self,
        offset: int,
        isolation: Isolation,
        max_bytes: int = _SCAN_MAX_BYTES,
        max_wait_ms: int = 0,
    ) -> Fetched | None:
        """Sends and records one fetch. None means that it got no reply."""
        recorder, log, start_ms = self.recorder, self.recorder.log, self.recorder.now_ms()
        terms: dict[str, Any] = {"max_bytes": max_bytes, "max_wait_ms": max_wait_ms or None}
        wait_ms = None
        if log.chaos.holds_reads() and REMOTE_WAIT in log.broker_settings:
            own_wait_ms = recorder.probe.ordinary_wait_ms(isolation)
            wait_ms = int(log.broker_settings[REMOTE_WAIT]) + own_wait_ms
        try:
            with self._in_time(Goal.TIMELY_FETCH, wait_ms):
                request = partial(self._request, offset, isolation, max_bytes, max_wait_ms)
                reply = recorder.once(request)
        except PromiseBroken as corrupt:
            terms["damage"] = corrupt.violations[0].observed
            return recorder.record(Fetched, start_ms, offset=offset, isolation=isolation, **terms)
        return reply and self.note(reply, offset, isolation, start_ms, **terms)

    def note(
        self, reply: FetchReply, offset: int, isolation: Isolation, start_ms: int, **terms: Any
    ) -> Fetched:
        """Records this partition's part of a reply. `terms` are further fields of the event."""
        try:
            terms |= self._contents(reply, offset, isolation)
        except PromiseBroken as corrupt:
            terms["damage"] = corrupt.violations[0].observed
        return self.recorder.record(Fetched, start_ms, offset=offset, isolation=isolation, **terms)

    def is_gone(self, offset: int) -> bool:
        """Whether the cleaner has taken the older record out of a witness's batch."""
        reply = self._peek(offset, 1)
        if reply.error or not reply.batches:
            return reply.error == ErrorCode.OFFSET_OUT_OF_RANGE
        return all(record.value != b"older" for record in reply.batches[0].records())

    def drop_removed(self, offsets: deque[int]) -> int | None:
        """Drops the leading offsets whose records are gone, and gives the first that is left."""
        while offsets:
            reply, held = self._peek(offsets[0], _SCAN_MAX_BYTES), set[int]()
            if reply.error == ErrorCode.OFFSET_OUT_OF_RANGE:
                below = self.ask(OffsetQuery.LOG_START)
            else:
                below = max((batch.header.last_offset + 1 for batch in reply.batches), default=0)
                held = {r.offset for r in delivered_records(reply, Isolation.READ_UNCOMMITTED)}
            if offsets[0] >= below or offsets[0] in held:
                return offsets[0]
            while offsets and offsets[0] < below and offsets[0] not in held:
                offsets.popleft()
        return None

    def _peek(self, offset: int, max_bytes: int) -> FetchReply:
        """A fetch for the player's own use, which is recorded only if its reply is damaged."""
        isolation = Isolation.READ_UNCOMMITTED
        try:
            request = partial(self._request, offset, isolation, max_bytes)
            return self.recorder.persist("Fetch", request)
        except PromiseBroken as corrupt:
            self.fetch_once(offset, isolation, max_bytes)
            raise Inconclusive(f"a fetch gave {corrupt.violations[0].observed}") from corrupt

    def _request(
        self, offset: int, isolation: Isolation, max_bytes: int, max_wait_ms: int = 0
    ) -> FetchReply:
        partition = self.recorder.partition
        return self.recorder.probe.fetch(
            {partition: offset},
            isolation=isolation,
            partition_max_bytes=max_bytes,
            max_wait_ms=max_wait_ms,
        )[partition]

    def _log_start(self, *, as_old_client: bool) -> int:
        recorder = self.recorder
        if not as_old_client:
            return self.ask(OffsetQuery.LOG_START)
        request = partial(recorder.probe.log_start_for_old_client, recorder.partition)
        if (answer := recorder.persist("ListOffsets", request)).error:
            raise Inconclusive(f"an old ListOffsets -2 gave {error_name(answer.error)}")
        return answer.offset

    @contextmanager
    def _in_time(self, goal: Goal, allowed_ms: int | None) -> Iterator[None]:
        """Records it if the block takes much longer than is allowed, on a broker that stays up."""
        recorder, chaos = self.recorder, self.recorder.log.chaos
        start_ms, stops = recorder.now_ms(), len(chaos.stops)
        yield
        took_ms, slack_ms = recorder.now_ms() - start_ms, 2000 * recorder.deadlines.prompt_s
        if allowed_ms and took_ms > allowed_ms + slack_ms and len(chaos.stops) == stops:
            recorder.note_missed(
                goal, -1, start_ms, f"{took_ms} ms, where {allowed_ms} are allowed"
            )

    def _contents(self, reply: FetchReply, offset: int, isolation: Isolation) -> dict[str, object]:
        if reply.error == ErrorCode.OFFSET_OUT_OF_RANGE:
            return {"error": reply.error, "log_start": self.ask(OffsetQuery.LOG_START)}
        if reply.error:
            return {"error": reply.error}
        return served_in(reply, offset, isolation)

    def _store_calls(self) -> dict[str, int]:
        if (gate := self.recorder.testbed.gate) is None or not self.recorder.follows_kafka:
            return {}
        whole, index = gate.journal(self.recorder.log.topic_id), self.recorder.partition.partition
        journal = [entry for entry in whole if entry.call.partition == index]
        copies = [entry for entry in journal if entry.call.operation is Operation.COPY]
        finished = [
            entry.call
            for entry in copies
            if entry.call.phase is Phase.AFTER and entry.action in (Action.PASS, Action.DELAY)
        ]
        # A broker also deletes what a failed or abandoned upload left, wherever log start is.
        log = self.recorder.log
        is_clean = not log.chaos.stops and not log.chaos.was_faulted(Operation.COPY)
        deleted = {e.call for e in journal if e.call.operation is Operation.DELETE}
        if log.tiers.rewrites_remote_segments:
            deleted = _without_replacement(deleted, copies)
        deletes = (call.end_offset for call in deleted)
        return {
            "highest_upload_begun": max((entry.call.end_offset for entry in copies), default=-1),
            "highest_upload_finished": max((call.end_offset for call in finished), default=-1),
            "repeated_uploads": len(finished) - len({call.start_offset for call in finished}),
            "highest_delete_begun": max(deletes, default=-1) if is_clean else -1,
        }


def served_in(reply: FetchReply, offset: int, isolation: Isolation) -> dict[str, Any]:
    """The fields of a `Fetched` event for a reply without an error."""
    return {
        "records": abridged(r for r in delivered_records(reply, isolation) if r.offset >= offset),
        "batches": [_span(batch.header) for batch in reply.batches],
        "size_bytes": reply.size_bytes,
        # A reply whose remote read timed out may state none of these.
        "log_start": _stated(reply.log_start),
        "last_stable_offset": _stated(reply.last_stable_offset),
        "log_end": _stated(reply.high_watermark),
    }


def _without_replacement(deleted: set[StoreCall], copies: list[JournalEntry]) -> set[StoreCall]:
    """A segment may go, wherever log start is, once a rewritten one holds its offsets."""
    gone = {call.segment_id for call in deleted}
    stored = [
        entry.call
        for entry in copies
        if entry.call.phase is Phase.AFTER and entry.call.segment_id not in gone
    ]
    return {
        call
        for call in deleted
        if not any(each.start_offset <= call.end_offset <= each.end_offset for each in stored)
    }


def _span(header: BatchHeader) -> Span:
    return Span(
        header.base_offset,
        header.last_offset,
        header.size_bytes,
        header.crc,
        header.leader_epoch,
        header.delete_horizon_ms if header.record_count else None,
        is_marker=header.is_control and header.record_count > 0,
    )


def _stated(offset: int) -> int | None:
    return offset if offset >= 0 else None


def _readable_end(fetched: Fetched) -> float:
    is_committed = fetched.isolation is Isolation.READ_COMMITTED
    end = fetched.last_stable_offset if is_committed else fetched.log_end
    return float("inf") if end is None else end


def obstacle_in(fetched: Fetched | None, log: PortableLog) -> str | None:
    """Why a client would try again, if it would."""
    if fetched is None:
        return "no reply"
    if fetched.error or fetched.damage:
        return error_name(fetched.error) if fetched.error in RETRIABLE_ERRORS else None
    has_no_data = fetched.next_offset <= fetched.offset < _readable_end(fetched)
    return ErrorCode.NONE.name if has_no_data and _is_owed_data(fetched, log) else None


def _is_owed_data(fetched: Fetched, log: PortableLog) -> bool:
    """Where offsets are not dense, those before the log end may hold nothing that is served."""
    if log.ledger.is_dense:
        return True
    end, shows_all = _readable_end(fetched), fetched.isolation is Isolation.READ_UNCOMMITTED
    ahead = takewhile(lambda entry: entry.offset < end, log.ledger.starting_at(fetched.offset))
    return any(log.must_hold(entry) and (shows_all or entry.is_committed) for entry in ahead)
