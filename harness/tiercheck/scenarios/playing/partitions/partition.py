"""Plays the steps that concern one partition alone."""

from tiercheck.history.events import Trimmed
from tiercheck.scenarios import steps
from tiercheck.scenarios.playing.partitions.background import Background
from tiercheck.scenarios.playing.partitions.missteps import probe_epochs
from tiercheck.scenarios.playing.partitions.records import RecordMaker
from tiercheck.scenarios.playing.partitions.several import read_both_ends
from tiercheck.scenarios.playing.partitions.writing import SealableTopic, Writing
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.wire.codes import Isolation, OffsetQuery

_HIGH_WATERMARK = -1


class PlayedPartition:
    """One partition of a scenario, with its reads, its writes and its waits."""

    def __init__(self, recorder: Recorder, topic: SealableTopic, maker: RecordMaker) -> None:
        self.recorder = recorder
        self.reading = Reading(recorder)
        self.writing = Writing(recorder, self.reading, topic, maker)
        self.background = Background(recorder, self.reading, self.writing)
        self._topic = topic

    def take(self, step: steps.OnPartition) -> None:
        """Plays one step."""
        reading = self.reading
        match step:
            case steps.Write():
                self.writing.write(step)
            case steps.WriteToLimit():
                self.writing.write_to_limit(step)
            case steps.Resend():
                self.writing.resend(step.back)
            case steps.Seal():
                self.writing.seal()
            case steps.Evict():
                self.background.evict()
            case steps.Clean():
                self.background.clean()
            case steps.Expire():
                self.background.expire_if_unhindered()
                reading.bounds()
            case steps.Wait():
                self.recorder.testbed.clock.pause(step.duration_ms / 1000)
                reading.bounds()
            case steps.Trim():
                self._trim(step.before)
            case steps.LimitSize():
                self._limit_size(step)
            case steps.Read():
                reading.scan(reading.resolve(step.start), Isolation[step.isolation.upper()])
            case steps.Fetch():
                self._fetch(step)
            case steps.ReadBothEnds():
                read_both_ends(reading)
            case steps.ListOffsets():
                self._list_offsets(step)
            case steps.ProbeEpochs():
                probe_epochs(reading, reading.resolve(step.at))

    def seal_and_clean(self) -> None:
        """Begins the closing, so that all the partitions' background work goes on side by side."""
        if self.recorder.log.policy.compacts:
            self.background.clean()
        else:
            self.writing.seal()

    def settle(self) -> None:
        """Waits for all that is owed, with no fault in force and no transaction open."""
        self.background.expire()
        if self.recorder.log.allowed.tiers:
            self.background.evict()
            self.background.await_single_copies()
        else:
            self.reading.bounds()

    def read_everything(self) -> None:
        """Twice, so that the second scan can see what the first found removed come back."""
        for isolation in Isolation:
            self.reading.scan(self.recorder.log.log_start, isolation)

    def uploads_are_settled(self) -> bool:
        """Whether no upload is under way or due."""
        log = self.recorder.log
        if not log.allowed.uploads or not log.ledger.written:
            return True
        if not log.follows_kafka:
            return False  # nothing shows which uploads are due
        sealed_below = log.tiers.may_be_sealed_below
        sealed_end = sealed_below - (sealed_below == log.ledger.least_end)
        return log.policy.uploads and self.reading.ask(OffsetQuery.LAST_TIERED) + 1 >= sealed_end

    def _fetch(self, step: steps.Fetch) -> None:
        offset, max_bytes = self.reading.resolve(step.at), step.max_bytes
        if step.batches:
            spans = [s for s in self.recorder.log.ledger.spans.values() if s.last_offset >= offset]
            max_bytes = max(1, sum(span.size_bytes for span in spans[: step.batches]) + step.delta)
        for _ in range(step.times):
            isolation = Isolation[step.isolation.upper()]
            self.reading.fetch(offset, isolation, max_bytes, step.max_wait_ms)

    def _list_offsets(self, step: steps.ListOffsets) -> None:
        reading, ledger = self.reading, self.recorder.log.ledger
        if step.query == "bounds":
            reading.bounds(as_old_client=step.is_old_client)
        elif step.query == "max-timestamp":
            reading.look_up(OffsetQuery.MAX_TIMESTAMP, timeout_ms=step.timeout_ms)
        else:
            entry = step.of and next(ledger.starting_at(reading.resolve(step.of)), None)
            from_ms = entry.record.timestamp_ms if entry else self.recorder.client.began_ms
            isolation = Isolation[step.isolation.upper()]
            reading.look_up(max(0, from_ms - step.age_ms), isolation, step.timeout_ms)

    def _trim(self, before: steps.Position | None) -> None:
        recorder = self.recorder
        offset = self.reading.resolve(before or steps.Position(steps.Anchor.LOG_END))
        sent, start_ms = offset if before else _HIGH_WATERMARK, recorder.now_ms()
        answer = recorder.persist(
            "DeleteRecords", lambda: recorder.probe.delete_records(recorder.partition, sent)
        )
        end = None if recorder.follows_kafka else self.reading.ask(OffsetQuery.LOG_END)
        answered = {"error": answer.error, "low_watermark": answer.offset, "log_end": end}
        recorder.record(Trimmed, start_ms, offset=offset, **answered)

    def _limit_size(self, step: steps.LimitSize) -> None:
        log = self.recorder.log
        if log.allowed.tiers:
            self.background.evict()  # an upload that ends later may be counted twice for a moment
        elif step.setting != "retention.bytes":
            return
        offset = self.reading.resolve(step.keeps)
        kept = (span for span in log.ledger.spans.values() if span.first_offset >= offset)
        size_bytes = max(1, sum(span.size_bytes for span in kept) + step.delta)
        self._topic.alter({step.setting: str(size_bytes)})
