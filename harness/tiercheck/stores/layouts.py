"""How plugins name and pack a segment's objects. Used for looking, never for writing."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from tiercheck.stores.base import ObjectStore, StoredObject
from tiercheck.wire.ids import ID_PATTERN

# IDs may contain "-", so they are found by their width.
_FILE = rf"(?P<start>\d{{20}})-(?P<segment_id>{ID_PATTERN})\.(?P<suffix>.+)"
# The sample plugin cuts a name to this, so that with its ID it fits one part of a path.
_MAX_TOPIC_CHARACTERS = 232


class SegmentPart(StrEnum):
    """A segment's log, or one of the indexes that are stored with it."""

    LOG = "log"
    OFFSET_INDEX = "offset index"
    TIME_INDEX = "time index"
    ABORT_INDEX = "abort index"
    PRODUCER_SNAPSHOT = "producer snapshot"
    LEADER_EPOCHS = "leader epochs"


@dataclass(frozen=True, order=True)
class StoredSegment:
    """Its presence proves no finished upload."""

    partition: int
    start_offset: int
    segment_id: str
    keys_by_suffix: dict[str, str] = field(compare=False, repr=False, default_factory=dict)


class Layout(ABC):
    """One plugin's way to name and pack segments, applied to a store."""

    _key_pattern: ClassVar[re.Pattern[str]]

    def __init__(self, store: ObjectStore, key_prefix: str = "") -> None:
        self._store = store
        self.key_prefix = key_prefix

    def objects(self, topic: str, topic_id: str) -> list[StoredObject]:
        """Every object of the topic, also one whose name fits no segment."""
        found = self._store.list(self.key_prefix + self._prefix(topic))
        return [stored for stored in found if f"-{topic_id}/" in stored.key]

    def keys(self, topic: str, topic_id: str) -> list[str]:
        """Returns the keys of the topic's objects."""
        return [stored.key for stored in self.objects(topic, topic_id)]

    def segments(self, topic: str, topic_id: str) -> list[StoredSegment]:
        """Returns the topic's segments in order, each with the keys of its objects."""
        segments: dict[StoredSegment, StoredSegment] = {}
        for key in self.keys(topic, topic_id):
            if match := self._key_pattern.fullmatch(key):
                named = StoredSegment(
                    int(match["partition"]), int(match["start"]), match["segment_id"]
                )
                segments.setdefault(named, named).keys_by_suffix[match["suffix"]] = key
        return sorted(segments)

    def _object(self, segment: StoredSegment, suffix: str) -> bytes | None:
        key = segment.keys_by_suffix.get(suffix)
        return None if key is None else self._store.get(key)

    @abstractmethod
    def _prefix(self, topic: str) -> str: ...

    @abstractmethod
    def read(self, segment: StoredSegment, part: SegmentPart) -> bytes | None:
        """None when the segment has no such part."""


class LocalTieredStorageLayout(Layout):
    """Kafka's test plugin: one file per part."""

    _key_pattern = re.compile(rf".+-(?P<partition>\d+)-{ID_PATTERN}/{_FILE}")
    _SUFFIXES: ClassVar = {
        SegmentPart.LOG: "log",
        SegmentPart.OFFSET_INDEX: "index",
        SegmentPart.TIME_INDEX: "timeindex",
        SegmentPart.ABORT_INDEX: "txnindex",
        SegmentPart.PRODUCER_SNAPSHOT: "snapshot",
        SegmentPart.LEADER_EPOCHS: "leader_epoch_checkpoint",
    }

    def _prefix(self, topic: str) -> str:
        return f"kafka-tiered-storage/{topic}-"

    def read(self, segment: StoredSegment, part: SegmentPart) -> bytes | None:
        """Return one part of a segment, or None if the segment has no such part."""
        return self._object(segment, self._SUFFIXES[part])


class ThreeObjectLayout(Layout):
    """Aiven's plugin, untransformed: the log, the packed indexes, and last a manifest."""

    _key_pattern = re.compile(rf".+-{ID_PATTERN}/(?P<partition>\d+)/{_FILE}")
    _MANIFEST_NAMES: ClassVar = {
        SegmentPart.OFFSET_INDEX: "offset",
        SegmentPart.TIME_INDEX: "timestamp",
        SegmentPart.ABORT_INDEX: "transaction",
        SegmentPart.PRODUCER_SNAPSHOT: "producerSnapshot",
        SegmentPart.LEADER_EPOCHS: "leaderEpoch",
    }

    def _prefix(self, topic: str) -> str:
        return f"{topic}-"[:_MAX_TOPIC_CHARACTERS]

    def read(self, segment: StoredSegment, part: SegmentPart) -> bytes | None:
        """Return one part of a segment, or None if the segment has no such part."""
        if part is SegmentPart.LOG:
            return self._object(segment, "log")
        manifest = self._object(segment, "rsm-manifest")
        indexes = self._object(segment, "indexes")
        if manifest is None or indexes is None:
            return None
        place = json.loads(manifest)["segmentIndexes"].get(self._MANIFEST_NAMES[part])
        return place and indexes[place["position"] : place["position"] + place["size"]]


OPAQUE = "opaque"  # any other layout
LAYOUTS: dict[str, type[Layout]] = {
    "local-tiered-storage": LocalTieredStorageLayout,
    "three-object": ThreeObjectLayout,
}
