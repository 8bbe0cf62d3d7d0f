"""Where a partition's batches lie, for a broker that does not say so by ListOffsets -4 and -5."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Sequence
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path
from typing import Protocol

from tiercheck.kafka.cluster_handle import ClusterHandle, ColdReadProof
from tiercheck.kafka.probe import FetchReply, Probe
from tiercheck.kafka.reader import PartitionReader, delivered_records
from tiercheck.stores.fingerprints import Fingerprint, any_file_holds, files_under
from tiercheck.stores.watch import Holding, StoreWatch
from tiercheck.wire.codes import RETRIABLE_ERRORS, Isolation, error_name
from tiercheck.wire.records import Record

_WIDEST_GAP = 64  # that compaction leaves in a check's log
_BY_THE_STORES_READS = (ColdReadProof.STORE_JOURNAL, ColdReadProof.RESTART)


class ClusterAccess(Protocol):
    """What the proof of a cold read may use of a cluster."""

    handle: ClusterHandle
    probe: Probe
    exclusive: bool

    @property
    def watch(self) -> StoreWatch:
        """What finds batches in the store's objects."""

    def restart(self, *, wipe: bool) -> None:
        """Restarts the broker, and with `wipe` removes its local copies meanwhile."""


class BatchLocator:
    """Finds a partition's batches in the store's objects and in the broker's files."""

    def __init__(
        self,
        log: PartitionReader,
        topic_id: str,
        written: list[Record],
        access: ClusterAccess,
        random_values: Container[bytes | None] = (),
    ) -> None:
        """`written` is the caller's list of acknowledged records, which goes on growing.

        So does `random_values`, the values that no other topic holds.
        """
        self._random_values = random_values
        self._log, self._topic_id, self._written, self._access = log, topic_id, written, access
        self._noted: set[Fingerprint] = set()
        self._samples: set[bytes] = set()
        self._noted_below = 0
        if access.handle.dialect.cold_read_proof in _BY_THE_STORES_READS:
            access.probe.timed_fetches_s.setdefault(log.name, [])

    def announce(self, records: Sequence[Record]) -> None:
        """Tells the watch of records that are about to be written, whatever their offsets say."""
        coming = [
            record._replace(offset=self._noted_below + index)
            for index, record in enumerate(records)
        ]
        self._access.watch.announce(self._topic_id, list(self._of_records(coming)))

    def served_at_or_before(self, offset: int) -> int:
        """The offset itself, or the last before it if the broker is known to have skipped it."""
        if offset >= self._noted_below:
            return offset
        earlier = (each.last_offset for each in self._noted if each.first_offset <= offset)
        return min(offset, max(earlier, default=offset))

    def note_new_batches(self) -> None:
        """Learns new batches before they are sealed, to know them when they are uploaded."""
        end = self._log.log_end()
        while self._noted_below < end:
            reply = self._log.try_fetch(self._noted_below)
            self._note(reply)
            after = max((batch.header.last_offset + 1 for batch in reply.batches), default=0)
            if (after := after or self._log.log_start()) <= self._noted_below:
                return  # whether that read should have worked is for the check to judge
            self._noted_below = after

    def last_stored(self) -> int:
        """The highest offset that any object holds, or -1."""
        self.note_new_batches()
        return max((held.last_offset for held in self._holdings()), default=-1)

    def is_stored(self, offset: int) -> bool:
        """Whether an object holds the batch with this offset."""
        return bool(self._holders(self._visit(offset)[0]))

    def was_served_from_the_store(self, offset: int) -> bool:
        """Whether the store was asked for its object while a fetch of ours was under way."""
        offset, anomaly = self._visit(offset)
        holders = self._holders(offset)
        if anomaly and holders:
            # The local copy would not give that. It is for the check's own reads to judge.
            self._log.wait.doubts.append(f"a fetch at offset {offset} gave {anomaly}")
            return True
        fetches = self._access.probe.timed_fetches_s[self._log.name]
        reads = self._reads_of(holders)
        return any(began_s <= at_s <= ended_s for at_s in reads for began_s, ended_s in fetches)

    def is_only_in_a_read_cache(self, offset: int) -> bool:
        """Whether the broker has read the offset's object unasked, and no file of its own holds it.

        Its cleaner or a prefetch may have done so, and then no fetch need ever reach the store.
        """
        if not self._reads_of(self._holders(offset)):
            return False
        # That no file holds it proves nothing, unless one is seen to hold the newest batch.
        newest = max((each.first_offset for each in self._noted), default=offset)
        return self.has_left_the_disk(offset) and self._files_hold(newest, ())

    def was_read_since(self, offset: int, since_s: float) -> bool:
        """Fetches the offset, and tells whether the broker has read its object since that time."""
        holders = self._holders(self._visit(offset)[0])
        return any(at_s >= since_s for held in holders for at_s in held.read_at_s)

    def is_on_disk(self, offset: int, *, apart_from: tuple[str, ...] = ()) -> bool:
        """Whether a broker's file holds the offset, outside the paths that match `apart_from`."""
        offset, _ = self._visit(offset)
        return self._files_hold(offset, apart_from)

    def has_left_the_disk(self, offset: int) -> bool:
        """Whether no file holds the offset. It sends no fetch, which might bring the batch back."""
        known = [each.first_offset for each in self._noted if each.first_offset <= offset]
        return bool(known) and not self._files_hold(max(known), ())

    def _reads_of(self, holders: list[Holding]) -> list[float]:
        # Beside other checks, a read of a shared object may have been for one of theirs.
        telling = [held for held in holders if self._access.exclusive or not held.is_shared]
        return [at_s for held in telling for at_s in held.read_at_s]

    def _files_hold(self, offset: int, apart_from: tuple[str, ...]) -> bool:
        wanted = [each for each in self._noted if each.first_offset <= offset <= each.last_offset]
        files = (
            path
            for folder in map(Path, self._access.handle.data_folders.values())
            for path in files_under(folder)
            if not _lies_under(path.relative_to(folder), apart_from)
        )
        return any_file_holds(files, wanted)

    def _visit(self, offset: int) -> tuple[int, str | None]:
        """Fetches it, or in a gap the last batch before it. Gives that offset, and any anomaly."""
        name, offset = self._log.name, self.served_at_or_before(offset)
        for at in range(offset, max(offset - _WIDEST_GAP, -1), -1):
            reply = self._access.probe.fetch({name: at}, partition_max_bytes=1)[name]
            if reply.error:
                is_final = at == offset and reply.error not in RETRIABLE_ERRORS
                return offset, error_name(reply.error) if is_final else None
            if self._contradicts_the_ledger(reply):
                return at, "a record that was not written there"
            self._note(reply)  # the cleaner may have rewritten it
            if reply.batches and reply.batches[0].header.base_offset <= at:
                return at, None
        return offset, None

    def _contradicts_the_ledger(self, reply: FetchReply) -> bool:
        written = {record.offset: record for record in self._written}
        served = delivered_records(reply, Isolation.READ_UNCOMMITTED)
        return any(written.get(record.offset, record) != record for record in served)

    def _note(self, reply: FetchReply) -> None:
        new: set[Fingerprint] = set()
        for batch in reply.batches:
            if (whole := Fingerprint.of(self._log.name.partition, batch)) not in self._noted:
                new |= {whole, *self._of_records_in(whole)}
        if new:
            self._noted |= new
            self._access.watch.note(self._log.name.topic, self._topic_id, list(new))

    def _of_records_in(self, batch: Fingerprint) -> list[Fingerprint]:
        """What a broker stores need not be the batch that it serves. A repeat tells nothing."""
        offset_of = attrgetter("offset")
        start = bisect_left(self._written, batch.first_offset, key=offset_of)
        end = bisect_right(self._written, batch.last_offset, key=offset_of)
        found = self._of_records(self._written[start:end])
        unseen = [each for each in found if each.sample not in self._samples]
        self._samples |= {each.sample for each in unseen}
        return unseen

    def _of_records(self, batch: Sequence[Record]) -> Iterable[Fingerprint]:
        """Of a batch's first and last record."""
        for record in (*batch[:1], *batch[1:][-1:]):
            is_random = record.value in self._random_values
            if found := Fingerprint.of_record(
                self._log.name.partition, record, is_random=is_random
            ):
                yield found

    def _holders(self, offset: int) -> list[Holding]:
        return [
            held for held in self._holdings() if held.first_offset <= offset <= held.last_offset
        ]

    def _holdings(self) -> list[Holding]:
        log = self._log
        holdings = self._access.watch.holdings(log.name.topic, self._topic_id)
        return [held for held in holdings if held.partition == log.name.partition]


def _lies_under(path: Path, patterns: tuple[str, ...]) -> bool:
    places = (path, *path.parents)
    return any(fnmatchcase(place.as_posix(), pattern) for place in places for pattern in patterns)
