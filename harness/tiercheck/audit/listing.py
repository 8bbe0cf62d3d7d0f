"""Turns a plugin's keys into the objects that a comparison takes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tiercheck.audit.comparison import ABORT_INDEX_SUFFIX, LOG_SUFFIX, ListedObject
from tiercheck.audit.segments import LogId
from tiercheck.kafka.session import TopicPartition
from tiercheck.stores.base import StoredObject
from tiercheck.stores.layouts import Layout, ThreeObjectLayout
from tiercheck.wire.ids import ID_PATTERN

_EPOCHS = "leader_epoch_checkpoint"
_SOURCE_FILES = (LOG_SUFFIX, "index", "timeindex")
_TOPIC, _ID = r"(?P<topic>[\w.-]+)", rf"(?P<topic_id>{ID_PATTERN})"
_FILE = re.compile(rf"(\d{{20}})-({ID_PATTERN})\.([^/]+)")


class KeyScheme(NamedTuple):
    """How one layout names the objects of a partition."""

    name: str  # as a target file's `store.layout` takes it
    root: str
    folder: re.Pattern[str]
    folder_form: str
    required_suffixes: tuple[str, ...]

    def folder_of(self, topic: str, log: LogId) -> str:
        """Where a partition's objects are, unless the plugin has shortened the topic's name."""
        return self.root + self.folder_form.format(topic=topic, **log._asdict())


THREE_OBJECT = KeyScheme(
    "three-object",
    "",
    re.compile(rf"{_TOPIC}-{_ID}/(?P<partition>\d{{1,9}})", re.ASCII),
    "{topic}-{topic_id}/{partition}",
    (LOG_SUFFIX, "indexes", "rsm-manifest"),
)
LOCAL_TIERED_STORAGE = KeyScheme(
    "local-tiered-storage",
    "kafka-tiered-storage/",
    re.compile(rf"kafka-tiered-storage/{_TOPIC}-(?P<partition>\d{{1,9}})-{_ID}", re.ASCII),
    "{topic}-{partition}-{topic_id}",
    (*_SOURCE_FILES, "snapshot", _EPOCHS, ABORT_INDEX_SUFFIX),
)
SCHEMES = {scheme.name: scheme for scheme in (THREE_OBJECT, LOCAL_TIERED_STORAGE)}


class KeyReader:
    """Reads the keys of a listing, and keeps count of those that are no partition's."""

    def __init__(self, scheme: KeyScheme) -> None:
        self.scheme = scheme
        self.folders: dict[LogId, str] = {}
        self.foreign_objects = 0
        self.foreign_bytes = 0
        self.misplaced: dict[
            LogId, tuple[str, str]
        ] = {}  # the prefix and the layout that would fit
        self._by_folder: dict[str, tuple[str, str, int] | None] = {}

    def objects(self, listing: Iterable[StoredObject]) -> Iterator[ListedObject]:
        """The objects that lie in a partition's folder, also those whose names fit no segment."""
        for key, size_bytes in listing:
            folder, _, file = key.rpartition("/")
            if folder not in self._by_folder:
                self._by_folder[folder] = self._partition_in(folder)
            if (partition := self._by_folder[folder]) is None:
                self.foreign_objects += 1
                self.foreign_bytes += size_bytes
            elif named := _FILE.fullmatch(file):
                yield ListedObject(key, size_bytes, *partition, int(named[1]), named[2], named[3])
            elif file:  # some tools mark a folder with an empty object
                yield ListedObject(key, size_bytes, *partition)

    def _partition_in(self, folder: str) -> tuple[str, str, int] | None:
        if found := self.scheme.folder.fullmatch(folder):
            log = LogId(found["topic_id"], int(found["partition"]))
            self.folders[log] = folder
            return found["topic"], *log
        for scheme in SCHEMES.values():
            if (found := scheme.folder.search(folder)) and found.end() == len(folder):
                log = LogId(found["topic_id"], int(found["partition"]))
                self.misplaced[log] = (folder[: found.start()], scheme.name)
        return None


def scheme_of(layout: Layout) -> KeyScheme:
    """The names that this layout gives."""
    return THREE_OBJECT if isinstance(layout, ThreeObjectLayout) else LOCAL_TIERED_STORAGE


def lacks_source_files(layout: Layout, name: TopicPartition, topic_id: str, offset: int) -> bool:
    """Whether an upload of this offset has its leader epochs, and lacks a file that precedes them.

    The epochs come from the broker's memory, so that is an upload whose segment left the disk.
    """
    stored = layout.segments(name.topic, topic_id)
    own = [s for s in stored if s.partition == name.partition and s.start_offset <= offset]
    return any(
        _EPOCHS in each.keys_by_suffix and not each.keys_by_suffix.keys() >= set(_SOURCE_FILES)
        for each in own
        if each.start_offset == own[-1].start_offset
    )
