"""What a broker said in each step of a scenario, without what it was free to say otherwise.

Free are times, IDs and leader epochs, how much one fetch returns, and how far background work has
come. So a reply is left out if an expiry, an upload or a cleaning that is allowed but not yet owed
could have changed it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf

from tiercheck.history import events
from tiercheck.history.chaos import READS
from tiercheck.history.events import Event, History, RequestOutcome
from tiercheck.history.ledger import Written
from tiercheck.history.model import LogModel
from tiercheck.history.policy import Policy
from tiercheck.scenarios.corpus.states import with_logs
from tiercheck.wire.codes import RETRIABLE_ERRORS, OffsetQuery, error_name

_PADDING_KEY = b"padding-"


@dataclass
class StepReplies:
    """One step, as one broker played it."""

    # The requests that changed a log. If two brokers were sent others, their logs part here.
    changes: list[str] = field(default_factory=list)
    is_in_doubt: bool = False  # a change may or may not have happened
    to_changes: dict[str, str] = field(default_factory=dict)  # each answer, by its question
    to_reads: dict[str, str] = field(default_factory=dict)


def replies_in(history: History, *, by_offset: bool) -> dict[int, StepReplies]:
    """By step. Unless `by_offset`, a place in a log is told by the count of records before it."""
    steps: defaultdict[int, StepReplies] = defaultdict(StepReplies)
    topics: dict[str, int] = {}
    turns: Counter[tuple[int, type]] = Counter()
    for event, log in with_logs(history):
        topic = topics.setdefault(event.topic, len(topics))
        where = f" of topic {topic}, partition {event.partition}" * bool(topic or event.partition)
        if by_offset or not (isinstance(event, events.Wrote) and _is_filler(event)):
            turns[event.step, type(event)] += 1
            turn = turns[event.step, type(event)]
            _Listener(steps[event.step], log, where, by_offset).hear(event, turn)
    return dict(steps)


@dataclass
class _Listener:
    replies: StepReplies
    log: LogModel  # as it was before the event
    where: str
    by_offset: bool

    def hear(self, event: Event, turn: int) -> None:
        match event:
            case events.Wrote():
                self._wrote(event, turn)
            case events.Trimmed():
                self._trimmed(event)
            case events.Altered() | events.BrokerAltered():
                self._altered(event)
            case events.Resent():
                answer = error_name(event.error) if event.error else self._place(event.offset)
                self._read("the answer to a batch that is sent again", answer)
            case events.Fetched():
                self._fetched(event)
            case events.LookedUp():
                self._looked_up(event, turn)
            case events.Bounds():
                self._bounds(event)
            case events.Misstepped() | events.ProducerRefused():
                self._read(f"the answer to {event.request}", error_name(event.error))
            case events.Committed():
                self.replies.is_in_doubt |= event.outcome is RequestOutcome.UNKNOWN
                self._change(f"commit {turn} of {self._place(event.offset)}", event.outcome)
            case events.Resumed():
                self._read(f"committed offset {turn}", self._place(event.offset))

    def _wrote(self, write: events.Wrote, turn: int) -> None:
        self.replies.is_in_doubt |= write.outcome is RequestOutcome.UNKNOWN
        request = f"write {turn}"
        if write.error or not write.records or not self.by_offset:
            self._change(request, error_name(write.error))
        elif self._may_repeat_markers():
            self._change(f"{request} at {self._place(write.records[0].offset)}", "NONE")
        else:
            self._change(request, self._place(write.records[0].offset))

    def _trimmed(self, trim: events.Trimmed) -> None:
        end = self.log.greatest_end_at(trim)
        request = f"DeleteRecords to {self._place(trim.offset)}" + ", past the end" * (
            trim.offset > end
        )
        self._change(request, error_name(trim.error))
        if not trim.error and self.log.greatest_log_start() <= max(
            trim.offset, self.log.trimmed_to
        ):
            self._read("the low watermark", self._place(trim.low_watermark))

    def _altered(self, change: events.Altered | events.BrokerAltered) -> None:
        request, asked = "the change of settings", Policy.of(self.log.settings_after(change))
        if asked.tiers and asked.compacts and self.log.may_compact_tiered:
            request += ", with compaction across tiers"  # which a broker need not offer
        self._change(request, error_name(change.error))

    def _fetched(self, fetch: events.Fetched) -> None:
        log, level = self.log, fetch.isolation.name.lower()
        request = f"a {level} fetch at {self._place(fetch.offset)}"
        if fetch.max_wait_ms is not None and not fetch.batches:
            return  # it gave the broker little time
        if fetch.error and log.chaos.is_faulty(*READS):
            request += " under a store fault"  # which a cache or a local copy may have spared it
        is_passing = fetch.error in RETRIABLE_ERRORS and not log.chaos.is_faulty(*READS)
        may_have_expired = log.trimmed_to <= fetch.offset < log.greatest_log_start()
        is_alike = self.by_offset or fetch.offset in log.ledger.by_offset
        if is_alike and not (is_passing or may_have_expired or self._may_repeat_markers()):
            self._read(f"the error of {request}", error_name(fetch.error))
        if fetch.error or not fetch.batches:
            return
        self._offsets(f"in {request}", fetch.log_start, fetch.last_stable_offset, fetch.log_end)
        served = {record.offset: record for record in fetch.records}
        for entry in log.ledger.between(fetch.offset, fetch.next_offset):
            if log.must_hold(entry) and (self.by_offset or not _is_filler(entry.write)):
                record = served.get(entry.offset)
                state = "absent" if record is None else "changed"
                subject = f"the record at {self._place(entry.offset)}, {level}"
                self._read(subject, "as written" if record == entry.record else state)
        if self.by_offset and not log.allowed.compacts and not self._may_repeat_markers():
            self._read(f"the first batch of {request}", f"at {fetch.batches[0].first_offset}")
            for batch in fetch.batches:
                kind = "a marker" if batch.is_marker else "records"
                self._read(f"the batch at {batch.first_offset}", f"{kind} to {batch.last_offset}")

    def _looked_up(self, lookup: events.LookedUp, turn: int) -> None:
        log = self.log
        if lookup.error:
            under = " under a store fault" * log.chaos.is_faulty(*READS)
            self._read(f"the answer to lookup {turn}{under}", error_name(lookup.error))
        elif self._has_one_answer(lookup):
            entry = log.ledger.by_offset.get(lookup.offset)
            is_own = entry is not None and entry.record.timestamp_ms == lookup.timestamp_ms
            time = "its record's" if is_own else "no" if lookup.timestamp_ms < 0 else "another"
            self._read(f"the answer to lookup {turn}", f"{self._place(lookup.offset)}, {time} time")

    def _has_one_answer(self, lookup: events.LookedUp) -> bool:
        """The broker's clock dates markers and some records, and a match may be gone by now."""
        log = self.log
        if any(entry.write.may_be_restamped for entry in log.ledger.written):
            return False
        if log.ledger.transactions and (lookup.query < 0 or not self._is_fixed()):
            return False
        if lookup.query == OffsetQuery.MAX_TIMESTAMP:
            return all(map(log.must_hold, log.ledger.starting_at(log.trimmed_to)))
        first: Written | None = next(log.ledger.since(lookup.query, log.trimmed_to), None)
        return first is None or log.must_hold(first)

    def _bounds(self, bounds: events.Bounds) -> None:
        self._offsets("by ListOffsets", bounds.log_start, bounds.last_stable_offset, bounds.log_end)
        log = self.log
        # The closing of a scenario waits for every upload and eviction that can happen.
        has_no_roll_by_time = log.allowed.local.age_ms == inf and log.allowed.local.size_bytes > 0
        is_settled = not bounds.step and log.policy.uploads and has_no_roll_by_time
        is_final = is_settled and self._is_fixed() and not log.tiers.ends
        if not self.by_offset or (log.allowed.tiers and not is_final):
            return
        offsets = {"last tiered": bounds.last_tiered, "pending upload": bounds.pending_upload}
        if log.policy.local.size_bytes == 1 or log.allowed.local.size_bytes == inf:
            offsets["local start"] = bounds.local_start
        for name, offset in offsets.items():
            if offset is not None and self._has_fixed_start():
                self._read(f"the {name} offset", self._place(offset))

    def _offsets(self, how: str, start: int | None, stable: int | None, end: int | None) -> None:
        if start is not None and self._has_fixed_start():
            self._read(f"log start {how}", self._place(start))
        if self._may_repeat_markers():
            return
        is_open = self.log.ledger.first_unsettled_offset < inf
        if stable is not None and (self._has_fixed_start() or not is_open):
            self._read(f"the last stable offset {how}", self._place(stable))
        if end is not None:
            self._read(f"the log end {how}", self._place(end))

    def _has_fixed_start(self) -> bool:
        return self.log.greatest_log_start() <= self.log.end_of_gap_at(self.log.trimmed_to)

    def _is_fixed(self) -> bool:
        return self._has_fixed_start() and not self.log.allowed.compacts

    def _may_repeat_markers(self) -> bool:
        """A coordinator that has restarted may write a marker again, or abort what was open."""
        return bool(self.log.chaos.stops and self.log.ledger.transactions)

    def _place(self, offset: int) -> str:
        if self.by_offset or offset < 0:
            return f"offset {offset}"
        before = self.log.ledger.between(0, offset)
        return f"place {sum(not _is_filler(entry.write) for entry in before)}"

    def _change(self, request: str, answer: str) -> None:
        self.replies.changes.append(request + self.where)
        self.replies.to_changes[f"the answer to {request}{self.where}"] = answer

    def _read(self, question: str, answer: str) -> None:
        self.replies.to_reads[question + self.where] = answer


def _is_filler(write: events.Wrote) -> bool:
    """How many of these it takes to roll a segment depends on the broker."""
    return write.seals or any((each.key or b"").startswith(_PADDING_KEY) for each in write.records)
