"""One look at the cluster and its store: at everything, or again at some partitions."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from os.path import commonprefix
from typing import TypeVar

from tiercheck.audit.cluster import CannotCheck, ClusterReader, Topic
from tiercheck.audit.comparison import Discrepancy, ListedObject, PartitionOffsets, compare
from tiercheck.audit.listing import KeyReader, KeyScheme
from tiercheck.audit.paced_store import PacedStore
from tiercheck.audit.segments import LogId, SegmentTable
from tiercheck.catalogue.conditions import Settings
from tiercheck.errors import UsageError
from tiercheck.kafka.session import TopicPartition
from tiercheck.wire import remote_log_metadata
from tiercheck.wire.codes import MalformedData, OffsetQuery

T = TypeVar("T")

_TELL_EVERY = 20_000
_SHORTEST_CUT_NAME = 200  # a plugin may shorten a longer topic name in its keys


class Survey:
    """It keeps what it has read of the metadata, so that a later look reads only what is new."""

    def __init__(
        self,
        cluster: ClusterReader,
        store: tuple[PacedStore, KeyScheme] | None,
        patterns: Sequence[str],
        tell: Callable[[str], None],
    ) -> None:
        self.cluster = cluster
        self.store = store[0] if store else None
        self.keys = KeyReader(store[1]) if store else None
        self.table = SegmentTable()
        self.topics = {
            name: each for name, each in cluster.topics().items() if _matches(name, patterns)
        }
        self.settings: dict[str, Settings] = cluster.topic_settings(self.topics)
        self.offsets: dict[LogId, PartitionOffsets] = {}
        self.leaderless: dict[LogId, str] = {}  # with their topics' names
        self.objects = self.object_bytes = 0  # at the first look
        self._patterns, self._tell = patterns, tell

    def look(self, suspects: Mapping[LogId, str] | None = None) -> list[Discrepancy]:
        """Compares the partitions, given with their topics' names, or else all."""
        self.read_metadata()
        logs = self.table.logs
        if suspects is not None:
            logs = {log_id: logs[log_id] for log_id in suspects if log_id in logs}
        names = {*(log.topic for log in logs.values()), *(suspects or {}).values()}
        offsets = self._read_offsets(names, suspects)
        self.offsets = {
            k: v for k, v in self.offsets.items() if k not in (suspects or ())
        } | offsets
        if suspects is None and self.keys:  # an attempt may have failed part-way
            self.keys, self.objects, self.object_bytes = KeyReader(self.keys.scheme), 0, 0
        objects = self._list(suspects)
        suffixes = self.keys.scheme.required_suffixes if self.keys else ()
        found = list(compare(logs, objects, offsets, required_suffixes=suffixes))
        if suspects is None:
            self._refuse_a_wrong_place()
        # An object of a topic that no metadata names may be of one that the ACLs hide.
        self.cluster.topics({each.topic for each in found} - names - self.topics.keys())
        unjudged = self.cluster.unreadable
        return [e for e in found if e.topic not in unjudged and e.log not in self.leaderless]

    def read_metadata(self) -> None:
        """Adds the events that have been written since the last time."""
        events = self.cluster.new_metadata()
        if events is None and any(each.is_tiered for each in self.settings.values()):
            raise CannotCheck(
                f"the cluster has no {remote_log_metadata.TOPIC}, and no other can be read"
            )
        wanted: dict[str, bool] = {}
        try:
            for event in self._telling(events or (), "records of metadata"):
                if (topic := event.segment.topic) not in wanted:
                    wanted[topic] = _matches(topic, self._patterns)
                if wanted[topic]:
                    self.table.add(event)
        except MalformedData as error:
            raise CannotCheck(str(error)) from None

    def _read_offsets(
        self, names: set[str], suspects: Collection[LogId] | None
    ) -> dict[LogId, PartitionOffsets]:
        if suspects is None:
            names = names | self.topics.keys()
        present: dict[str, Topic] = self.cluster.topics(names)
        is_known = suspects is None and present.keys() <= self.settings.keys()
        settings = self.settings if is_known else self.cluster.topic_settings(present)
        ids = {
            TopicPartition(name, index): log_id
            for name, topic in present.items()
            for index in topic.partitions
            if (log_id := LogId(topic.topic_id, index)) in (suspects or (log_id,))
        }
        if any(not topic.topic_id for topic in present.values()):
            raise CannotCheck("the cluster does not show the IDs of its topics")
        # In this order, a log start that moves on meanwhile opens no gap.
        tiered = [
            name
            for name, log_id in ids.items()
            if name.topic in settings
            and (settings[name.topic].is_tiered or log_id in self.table.logs)
        ]
        local_starts = self.cluster.offsets(tiered, OffsetQuery.LOCAL_START) if tiered else {}
        log_starts = self.cluster.offsets(tiered, OffsetQuery.LOG_START) if tiered else {}
        found, asked = {}, set(tiered)
        for name, log_id in ids.items():
            self.leaderless.pop(log_id, None)
            own = settings.get(name.topic)
            if own and name not in asked:  # it needs only to exist
                found[log_id] = PartitionOffsets(name.topic, 0, 0, uploads=False)
            elif own and name in local_starts and name in log_starts:
                uploads = own.is_tiered and not own.flag("remote.log.copy.disable")
                starts = (log_starts[name], local_starts[name])
                found[log_id] = PartitionOffsets(name.topic, *starts, own.is_compacted, uploads)
            elif name.topic not in self.cluster.unreadable and self.cluster.topics([name.topic]):
                self.leaderless[log_id] = name.topic
        return found

    def _list(self, suspects: Mapping[LogId, str] | None) -> Iterator[ListedObject] | None:
        store, keys = self.store, self.keys
        if store is None or keys is None:
            return None
        if suspects is not None:
            folders = (
                keys.folders.get(i) or keys.scheme.folder_of(t, i) for i, t in suspects.items()
            )
            return keys.objects(chain.from_iterable(store.scan(f"{each}/") for each in folders))
        starts = [re.split(r"[*?\[]", pattern, maxsplit=1)[0] for pattern in self._patterns]
        start = commonprefix(starts)[:_SHORTEST_CUT_NAME]  # noqa: RUF071 - names, and no paths
        return self._counted(keys.objects(store.scan(start and keys.scheme.root + start)))

    def _counted(self, objects: Iterable[ListedObject]) -> Iterator[ListedObject]:
        ids = {log.topic_id for log in self.table.logs} | {t.topic_id for t in self.topics.values()}
        for each in self._telling(objects, "objects in the store"):
            if each.topic_id in ids or _matches(each.topic, self._patterns):
                self.objects += 1
                self.object_bytes += each.size_bytes
                yield each

    def _refuse_a_wrong_place(self) -> None:
        """Or every segment would be reported as lost."""
        if self.keys is None or not (
            uploaded := {i for i, log in self.table.logs.items() if log.segments}
        ):
            return
        if self._patterns and self.store and not uploaded & self.keys.folders.keys():
            for _ in self.keys.objects(self.store.scan("")):
                pass
        if not uploaded & self.keys.folders.keys() and (
            seen := uploaded & self.keys.misplaced.keys()
        ):
            prefix, layout = self.keys.misplaced[min(seen)]
            changes = [f'end store.prefix with "{prefix}"'] if prefix else []
            changes += [f'set store.layout = "{layout}"'] if layout != self.keys.scheme.name else []
            raise UsageError(
                f"the cluster's objects are not where [store] says; {' and '.join(changes)}"
            )

    def _telling(self, items: Iterable[T], what: str) -> Iterator[T]:
        for count, item in enumerate(items, 1):
            if count % _TELL_EVERY == 0:
                self._tell(f"Read {count:,} {what}")
            yield item


def _matches(topic: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(topic, pattern) for pattern in patterns)
