"""A check's topic and its partitions: write, move the data along, and compare with the ledger."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tiercheck.checks.consumer import Consumer
from tiercheck.checks.context import Context
from tiercheck.checks.expect import expect_records
from tiercheck.checks.ledger import Entry, Ledger, put
from tiercheck.checks.topic_admin import TopicAdmin
from tiercheck.checks.writer import Writer
from tiercheck.kafka.admin import Settings
from tiercheck.kafka.cluster_handle import Capability, Control, asks_for_tiering
from tiercheck.kafka.probe import OffsetAnswer, verified_batches
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.stores.layouts import SegmentPart, StoredSegment
from tiercheck.tiering.batch_locator import BatchLocator
from tiercheck.tiering.cold_reads import EVICT, ColdReads
from tiercheck.tiering.sealing import FILLER_KEY, Sealer
from tiercheck.tiering.topic_settings import for_change, sealing_of, showable
from tiercheck.waiting.nudges import nudging
from tiercheck.waiting.waits import nothing
from tiercheck.wire.batches import Batch
from tiercheck.wire.codes import Isolation, error_name
from tiercheck.wire.records import Record


class Segment(NamedTuple):
    """Sealed records, with any padding, and the filler that begins the next segment."""

    records: list[Record]
    filler: Record

    @property
    def first_offset(self) -> int:
        """The offset of the first record."""
        return self.records[0].offset

    @property
    def last_offset(self) -> int:
        """The offset of the last record before the filler."""
        return self.records[-1].offset if self.records else self.filler.offset - 1


class Log(PartitionReader):
    """One partition of a check's `topic`. Its `ledger` holds every write that was acknowledged."""

    def __init__(self, topic: "Topic", partition: int, context: Context) -> None:
        super().__init__(TopicPartition(topic.name, partition), context.probe, context.wait)
        self.topic = topic
        self.ledger = Ledger()
        self._context = context
        self._serials = count()
        self._random_values: set[bytes | None] = set()
        self._sealer = Sealer(
            self.name, context.handle.dialect, topic.sealing, _RollTimer(topic, context)
        )
        self._locator = BatchLocator(
            self, topic.id, self.ledger.records, context, self._random_values
        )
        self._cold_reads = ColdReads(self, self._locator, context)

    def entries(self, how_many: int = 3, *, at_ms: int | None = None) -> list[Entry]:
        """Makes distinct records of varied size, with headers and values that compress well."""
        random = self._context.random
        entries = [
            put(
                f"key-{serial}",
                random.randbytes(4).hex() * random.randint(6, 12),
                at_ms=at_ms,
                headers=(("serial", str(serial).encode()),),
            )
            for _, serial in zip(range(how_many), self._serials, strict=False)
        ]
        self._random_values |= {entry.value for entry in entries}
        return entries

    def announce(self, entries: Sequence[Entry]) -> None:
        """Lets store faults recognise entries whose write has not been acknowledged yet.

        `write` does this itself. Call it before you send entries in any other way.
        """
        if self._context.is_watched:
            coming = [Record(-1, each.timestamp_ms or 0, each.key, each.value) for each in entries]
            self._locator.announce(coming)

    def write(self, *entries: Entry, by: Writer | None = None) -> list[Record]:
        """Writes the entries as one batch, and returns the records that the ledger gains."""
        return self._write(entries, by)

    def seal(self, *, key: str = FILLER_KEY, by: Writer | None = None) -> Record:
        """Writes a filler that begins a new segment, and returns it.

        The filler is dated like the record before it, so it moves no time limit. With
        `Capability.SEGMENTS` it has that segment to itself. On other brokers padding may go before
        it, which the ledger holds too. A broker without segments simply gains the filler.
        """
        self._context.require(Control.SEALING)
        at_ms = self.ledger.records[-1].timestamp_ms if self.ledger.records else None
        for size_bytes in self._sealer.padding_value_bytes():
            padding_key = f"padding-{len(self.ledger.records)}".encode()
            self._write([Entry(padding_key, self._random_value(size_bytes), at_ms)], by)
        value = self._random_value(self._sealer.filler_value_bytes(key.encode()))
        at_ms = None if at_ms is None else self._sealer.filler_time_ms(at_ms)
        (filler,) = self._write([Entry(key.encode(), value, at_ms)], by, is_filler=True)
        return filler

    def write_segment(self, *batches: Sequence[Entry], at_ms: int | None = None) -> Segment:
        """Writes the batches, by default three of three records each, and seals them."""
        batches = batches or tuple(self.entries(at_ms=at_ms) for _ in range(3))
        earlier = len(self.ledger.records)
        for batch in batches:
            self.write(*batch)
        filler = self.seal()
        return Segment(self.ledger.records[earlier:-1], filler)

    def fill(self, segments: int, *, at_ms: int | None = None) -> list[Segment]:
        """Writes and seals this many segments, each of nine records."""
        return [self.write_segment(at_ms=at_ms) for _ in range(segments)]

    def try_trim(self, before_offset: int) -> OffsetAnswer:
        """Sends DeleteRecords, and returns the broker's answer with the new low watermark."""
        return self._settled(lambda: self._probe.delete_records(self.name, before_offset))

    def trim(self, before_offset: int) -> None:
        """Deletes the records before this offset. A refusal makes the check inconclusive."""
        if error := self.try_trim(before_offset).error:
            raise Inconclusive(f"DeleteRecords was refused with {error_name(error)}")

    def last_tiered(self) -> int:
        """The highest offset that is uploaded, or -1.

        A broker that does not answer ListOffsets -5 is judged by its segment metadata or its store.
        """
        if self._context.has(Capability.LAST_TIERED):
            if distrust := self._context.handle.withheld.get(Control.UPLOADS):
                self.wait.doubts.append(distrust)
            return super().last_tiered()
        self._context.require(Control.UPLOADS)
        if Quirk.UPLOADS_IN_METADATA_TOPIC in self._probe.quirks:
            return self._context.finished_uploads.highest_offset(self.topic.id, self.name.partition)
        return self._locator.last_stored()

    def last_stored(self) -> int:
        """The highest offset in any of the log's objects, even of an upload that has not ended."""
        if self._context.is_watched:
            return self._locator.last_stored()
        stored = (batch for each in self.stored_segments() for batch in self.stored_batches(each))
        return max((batch.header.last_offset for batch in stored), default=-1)

    def is_local(self, offset: int) -> bool:
        """Whether the broker still has this offset on its own disk, by the proof that the target
        has.
        """
        self._context.require(Control.COLD_READS)
        return self._cold_reads.is_local(self._served_at_or_before(offset))

    def wait_until_uploaded(self, offset: int) -> None:
        """Waits until the offset is uploaded. That does not make a read of it remote."""
        self._context.require(Control.UPLOADS)
        served = self._served_at_or_before(offset)
        self.wait.until(f"offset {offset} is uploaded", self.last_tiered, lambda at: at >= served)

    def wait_until_only_remote(
        self, offset: int, *, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        """Waits until a read of this offset must go to the store, and records that as a witness.

        An object in the store would not prove that. `meanwhile` is called before each look.
        """
        self._context.require(Control.COLD_READS)
        served = self._served_at_or_before(offset)
        self._cold_reads.wait_until_only_remote(served, meanwhile)

    def fill_remote(self, segments: int, *, at_ms: int | None = None) -> list[Segment]:
        """Fills this many segments and waits for their eviction, so that only the last filler is
        local.
        """
        written = self.fill(segments, at_ms=at_ms)
        self.wait_until_only_remote(written[-1].last_offset)
        return written

    def evict(self, offset: int) -> None:
        """Lets a log that has kept its local copies drop them, and waits until the offset is
        remote.
        """
        self.topic.alter(EVICT)
        self.wait_until_only_remote(offset)

    def run_cleaner(self) -> None:
        """Returns once a pass that began after this call has covered all that is written."""
        key = f"witness-{next(self._serials)}"
        (older,), _ = self.write(put(key, "older")), self.write(put(key, "newer"))
        self.seal()
        # A cleaner may leave the newest segments alone.
        left = nudging(self.wait, lambda: self.still_holds([older]), self.seal)
        self.wait.until("the cleaner has passed over the whole log", left, nothing)

    def still_holds(self, records: Sequence[Record]) -> list[int]:
        """The offsets of those records that are not yet removed.

        One that has moved is still there.
        """
        found = set(self.scan())
        moved = {record[1:] for record in found - set(self.ledger.records)}
        return [record.offset for record in records if record in found or record[1:] in moved]

    def wait_until_removed(self, records: Sequence[Record], condition: str) -> None:
        """Waits until none of the records can be read, and records `condition` as a witness."""
        self.wait.until(condition, lambda: self.still_holds(records), lambda left: not left)

    def consumer(self, start: int, isolation: Isolation = Isolation.READ_UNCOMMITTED) -> Consumer:
        """A confluent-kafka consumer that is assigned to this partition at offset `start`."""
        return Consumer(self._context.route, self.wait, self.name, start, isolation)

    def reads(
        self, start: int | None = None, isolation: Isolation = Isolation.READ_UNCOMMITTED
    ) -> dict[str, list[Record]]:
        """Reads to the end by raw fetches and by a consumer, and returns both results by name.

        Raw replies and a real client show different faults. By default both begin at the first
        record that was written, or at log start if that is lower.
        """
        if start is None:
            firsts = [record.offset for record in self.ledger.records[:1]]
            start = 0 if firsts == [0] else max(0, min([self.log_start(), *firsts]))
        raw, end = self.read_to_the_end(start, isolation)
        with self.consumer(start, isolation) as consumer:
            consumed = consumer.read_to(end)
        level = isolation.name.lower()
        return {f"a raw {level} scan": raw, f"a {level} consumer": consumed}

    def expect_ledger(
        self, start: int | None = None, isolation: Isolation = Isolation.READ_UNCOMMITTED
    ) -> None:
        """Fails the check unless reads from `start` give exactly the acknowledged records."""
        for read, records in self.reads(start, isolation).items():
            expect_records(read, records, self.ledger.visible(isolation, start or 0))

    def stored_segments(self) -> list[StoredSegment]:
        """The partition's segments in the store, as the harness finds them past every fault."""
        stored = self._context.layout.segments(self.topic.name, self.topic.id)
        return [segment for segment in stored if segment.partition == self.name.partition]

    def stored_part(self, segment: StoredSegment, part: SegmentPart) -> bytes | None:
        """The bytes of a stored segment's log or index, or None if the store lacks that part."""
        return self._context.layout.read(segment, part)

    def stored_batches(self, segment: StoredSegment) -> tuple[Batch, ...]:
        """The batches in a stored segment. A corrupt one fails the check."""
        return verified_batches(self.stored_part(segment, SegmentPart.LOG) or b"")

    def data_folder(self) -> Path:
        """The partition's folder on its leader's disk. It needs `Control.DATA_FOLDER`."""
        self._context.require(Control.DATA_FOLDER)
        session, folders = self._context.session, self._context.handle.data_folders
        leader = self.wait.poll(
            "the partition has a leader",
            lambda: session.metadata(self.name.topic).leaders.get(self.name.partition, -1),
            folders.__contains__,
        )
        return Path(folders[leader], "{}-{}".format(*self.name))

    def _may_end_before(self, offset: int) -> bool:
        records = self.ledger.records
        return self._may_skip_offsets and bool(records) and records[-1].offset < offset

    @property
    def _may_skip_offsets(self) -> bool:
        """Kafka serves every offset that it has not cleaned, and always its last batch."""
        return self._context.handle.is_surveyed and not self._context.handle.dialect.kafka_release

    def _served_at_or_before(self, offset: int) -> int:
        """The offset itself, or the last before it if the broker has skipped it."""
        if self._context.is_watched or not self._may_skip_offsets:
            return self._locator.served_at_or_before(offset)
        earlier = [record.offset for record in self.ledger.records if record.offset <= offset]
        if not earlier or earlier[-1] == offset or len(earlier) == len(self.ledger.records):
            return offset
        with suppress(PromiseBroken):  # whether that read should work is for the check to judge
            return self._last_served(earlier[-1], offset)
        return offset

    def _write(
        self, entries: Sequence[Entry], by: Writer | None, *, is_filler: bool = False
    ) -> list[Record]:
        self._note_new_batches()  # a transaction's marker, perhaps
        self._sealer.before_write(is_filler=is_filler)
        now_ms = self.wait.clock.now_ms()
        dated = [e._replace(timestamp_ms=now_ms) if e.timestamp_ms is None else e for e in entries]
        self.announce(dated)
        records = (by or self._context.writer).write(self, self.ledger, dated)
        self._sealer.after_write(records)
        self._note_new_batches()
        return records

    def _random_value(self, size_bytes: int) -> bytes:
        self._random_values.add(value := self._context.random.randbytes(size_bytes))
        return value

    def _note_new_batches(self) -> None:
        if self._context.is_watched:
            self._locator.note_new_batches()


class Topic(TopicAdmin):
    """A topic that a check owns. `logs` holds a `Log` for each of its partitions."""

    def __init__(self, name: str, partitions: int, segment_bytes: int, context: Context) -> None:
        super().__init__(name, partitions, segment_bytes, context)
        asked = context.asked_settings.get(name, {})
        self._is_tiered = asks_for_tiering(asked)
        self.sealing = sealing_of(context.handle.dialect, asked, segment_bytes)
        self.logs = [Log(self, partition, context) for partition in range(partitions)]

    def alter(self, settings: Settings) -> None:
        """Changes the settings, and returns once the broker shows them.

        Its background work may lag. A setting that the broker lacks makes the check unsupported.
        """
        dialect = self._context.handle.dialect
        self._is_tiered |= asks_for_tiering(settings)
        fitted = for_change(dialect, settings, is_tiered=self._is_tiered)
        shown = showable(dialect, fitted)
        if shown != fitted and not (answer := self.try_alter(fitted)).accepted:
            raise Inconclusive(f"the broker refused the settings {dict(fitted)}: {answer}")
        if shown:
            super().alter(shown)


class _RollTimer:
    """Shortens a topic's `segment.ms` for the time of one write."""

    def __init__(self, topic: Topic, context: Context) -> None:
        self._topic = topic
        self._usual: str | None = None
        self._context = context

    def set_segment_ms(self, segment_ms: int | None) -> None:
        if segment_ms is not None:
            self._usual = self._topic.settings().get("segment.ms")
        self._topic.alter({"segment.ms": segment_ms or self._usual})

    def pause(self, seconds: float) -> None:
        self._context.wait.clock.pause(seconds)
