"""Judges whether the metadata, the store and the offsets agree, and notes what it cannot judge."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from tiercheck.audit.backlog import NOT_TRIED, unbegun_uploads
from tiercheck.audit.cluster import CannotCheck
from tiercheck.audit.comparison import NOT_BEGUN, UNNAMED, Discrepancy, DiscrepancyKind, is_finished
from tiercheck.audit.contents import Unreadable, damage_of
from tiercheck.audit.model import Audit, Unchecked, findings_of
from tiercheck.audit.second_looks import PATIENCE_S, lasting
from tiercheck.audit.segments import LogId, Segment
from tiercheck.audit.survey import Survey
from tiercheck.catalogue.conditions import Settings
from tiercheck.stores.base import ObjectNotFound, StoreError
from tiercheck.waiting.clock import Clock
from tiercheck.wire import remote_log_metadata

_SLOWEST_UPLOAD_BYTES_PER_MS = 1024  # a large segment may take longer than the second look
_MANAGER = "remote.log.metadata.manager.class.name"
_TOPIC_BASED = (
    "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager"
)
_SOME_CONTENTS = "the contents of some segments"
_READERS, _SEGMENTS_AT_A_TIME = 4, 256
_Stored = tuple[LogId, str, Segment]


class Consistency:
    """Adds its findings, notes and counts to an `Audit`."""

    def __init__(
        self,
        survey: Survey,
        audit: Audit,
        broker: Settings | None,
        clock: Clock,
        tell: Callable[[str], None],
        patience_s: float = PATIENCE_S,
    ) -> None:
        self.orphan_keys: list[str] = []  # within the store's prefix
        self._survey, self._audit, self._clock, self._tell = survey, audit, clock, tell
        self._patience_s = patience_s
        self._first_ends: dict[LogId, int | None] = {}
        self._broker = broker or Settings({})
        self._sees_backlog = not self._broker.is_set("remote.log.manager.copy.max.bytes.per.second")

    def judge(self, *, deep: bool) -> None:
        """Raises `CannotCheck` if nothing can be judged."""
        survey, checked = self._survey, self._audit.checked
        if (manager := self._broker.values.get(_MANAGER)) not in (None, _TOPIC_BASED):
            raise CannotCheck(
                f"the metadata is kept by {manager}, and only Kafka's own can be read"
            )
        try:
            first = self._look(None)
        except StoreError as error:
            assert survey.store is not None
            permission = survey.store.backend.permission_to_list
            self._cannot("the store", f"{error}; its credentials must allow {permission}")
            survey.store = survey.keys = None
            first = survey.look()
        self._count()
        damaged = self._read_contents(first) if deep and survey.store else []
        first += self._backlog(None)
        self._first_ends = {e.log: e.last_offset for e in first if e.detail == NOT_TRIED}
        try:
            found, deleting = lasting(
                first, self._look_again, self._clock, self._patience_s, self._tell
            )
            if damaged:
                self._look({each.log: each.topic for each in damaged})
        except (StoreError, CannotCheck) as error:
            found, deleting = [], set()
            topics = tuple(sorted({each.topic for each in first}))
            self._cannot("whether its suspicions last", str(error), topics)
        found = [*self._without_the_excused(found), *filter(self._is_retained, damaged)]
        if survey.cluster.metadata_is_trimmed:
            found = self._without_the_forgotten(found)
        self._audit.findings = findings_of(found)
        self.orphan_keys = sorted(key for each in found for key in each.keys)
        self._audit.notes += [
            f"A deletion is still under way in {name}." for name in sorted(deleting)
        ]
        checked.store_requests = survey.store.requests if survey.store else 0
        if names := tuple(sorted(set(survey.leaderless.values()))):
            self._cannot("some partitions", "no leader tells their offsets", names)

    def _look(self, suspects: dict[LogId, str] | None) -> list[Discrepancy]:
        for share in (0.03, 0.1):  # a busy store fails a request now and then
            with suppress(StoreError):
                return self._survey.look(suspects)
            self._clock.pause(share * self._patience_s)
        return self._survey.look(suspects)

    def _look_again(self, suspects: dict[LogId, str]) -> list[Discrepancy]:
        return self._look(suspects) + self._backlog(suspects)

    def _without_the_forgotten(self, found: list[Discrepancy]) -> list[Discrepancy]:
        """A broker that has not restarted since may still serve these objects."""
        if topics := tuple(sorted({each.topic for each in found if each.detail == UNNAMED})):
            why = f"{remote_log_metadata.TOPIC} may have named them in the records that it has lost"
            self._cannot("whether some objects are orphans", why, topics)
        return [each for each in found if each.detail != UNNAMED]

    def _backlog(self, among: dict[LogId, str] | None) -> list[Discrepancy]:
        try:
            return unbegun_uploads(self._survey, among) if self._sees_backlog else []
        except CannotCheck as error:
            self._sees_backlog = False
            self._cannot("uploads that are due and have not begun", str(error))
            return []

    def _count(self) -> None:
        survey, checked, notes = self._survey, self._audit.checked, self._audit.notes
        checked.tiered_partitions = sum(
            survey.settings.get(each.topic, Settings({})).is_tiered
            for each in survey.offsets.values()
        )
        checked.segments = sum(len(log.segments) for log in survey.table.logs.values())
        if survey.keys is not None:
            checked.objects, checked.object_bytes = survey.objects, survey.object_bytes
            if foreign := survey.keys.foreign_objects:
                notes.append(
                    f"Objects outside any partition's folder were not judged: {foreign:,},"
                    f" with {survey.keys.foreign_bytes:,} bytes."
                )
        if survey.cluster.metadata_is_trimmed:
            notes.append(
                f"{remote_log_metadata.TOPIC} has lost its oldest records. A broker that restarts"
                " forgets those segments, so they show as gaps. Keep their objects."
            )

    def _without_the_excused(self, found: list[Discrepancy]) -> Iterator[Discrepancy]:
        """Leaves out the work that may rightly take longer than the audit has waited."""
        interval_ms = self._broker.number("remote.log.manager.task.interval.ms") or 0
        undecided = set()
        for each in found:
            tried = log.unfinished if (log := self._survey.table.logs.get(each.log)) else None
            if each.detail in (NOT_BEGUN, NOT_TRIED):
                # On an idle log, the bytes may be one active segment from before a lower limit.
                is_idle = (
                    each.detail == NOT_TRIED and each.last_offset == self._first_ends[each.log]
                )
                is_early = is_idle or interval_ms > self._patience_s * 1000
            elif each.kind is DiscrepancyKind.STALLED_UPLOAD and tried:
                allowed_ms = tried.size_bytes / _SLOWEST_UPLOAD_BYTES_PER_MS
                is_early = allowed_ms > max(
                    self._patience_s * 1000, self._clock.now_ms() - tried.began_ms
                )
            else:
                is_early = False
            if is_early:
                undecided.add(each.topic)
            else:
                yield each
        self._audit.notes += [
            f"An upload or a deletion in {name} may be waiting, but is not shown to be overdue."
            for name in sorted(undecided)
        ]

    def _read_contents(self, suspected: list[Discrepancy]) -> list[Discrepancy]:
        survey, checked = self._survey, self._audit.checked
        missing = {e.segment_id for e in suspected if e.kind is DiscrepancyKind.MISSING_OBJECT}
        stored = (
            (log_id, segment_id, segment)
            for log_id, log in survey.table.logs.items()
            if log_id in survey.offsets
            for segment_id, segment in log.segments.items()
            if is_finished(segment) and segment.log_bytes is not None and segment_id not in missing
        )
        damaged, unread, read = [], defaultdict[tuple[str, str], set[str]](set), 0
        with ThreadPoolExecutor(_READERS) as pool:
            while some := list(islice(stored, _SEGMENTS_AT_A_TIME)):
                for (log_id, segment_id, segment), outcome in zip(
                    some, pool.map(self._damage_of, some), strict=True
                ):
                    topic, span = (
                        survey.table.logs[log_id].topic,
                        (segment.start_offset, segment.end_offset),
                    )
                    if isinstance(outcome, Unchecked):
                        unread[outcome.what, outcome.why].add(topic)
                        continue
                    read += 1
                    if outcome:
                        kind = DiscrepancyKind.DAMAGED_OBJECT
                        damaged.append(
                            Discrepancy(
                                kind,
                                topic,
                                log_id,
                                *span,
                                outcome,
                                segment_id,
                                segment.stored_bytes,
                            )
                        )
                self._tell(f"Read {read:,} of {checked.segments:,} segments")
                if not read and {what for what, _ in unread} == {_SOME_CONTENTS}:
                    break  # every read is refused
        checked.segments_read = read
        for (what, why), topics in unread.items():
            self._cannot(what, why, tuple(sorted(topics)))
        return damaged

    def _damage_of(self, stored: _Stored) -> str | Unchecked | None:
        (log_id, segment_id, segment), store, keys = stored, self._survey.store, self._survey.keys
        assert store is not None
        assert keys is not None
        stem = f"{keys.folders[log_id]}/{segment.start_offset:020}-{segment_id}"
        for is_last in (False, True):  # a busy store may fail a request
            try:
                return damage_of(store, keys.scheme, stem, segment)
            except ObjectNotFound:
                return None  # retention has taken it since the listing
            except Unreadable as error:
                return Unchecked(str(error), "only their plugin or a consumer can read them")
            except StoreError as error:
                if is_last:
                    cause = str(error).rpartition(": ")[2]
                    need = f"its credentials must allow {store.backend.permission_to_read}"
                    return Unchecked(_SOME_CONTENTS, f"the store gave {cause}; {need}")
        raise AssertionError("unreachable")

    def _is_retained(self, found: Discrepancy) -> bool:
        segment = self._survey.table.logs[found.log].segments.get(found.segment_id)
        offsets = self._survey.offsets.get(found.log)
        return bool(
            segment and offsets and is_finished(segment) and segment.end_offset >= offsets.log_start
        )

    def _cannot(self, what: str, why: str, topics: tuple[str, ...] = ()) -> None:
        self._audit.unchecked.append(Unchecked(what, why, topics))
