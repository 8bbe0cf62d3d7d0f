"""Turns a plugin's keys into the objects that a comparison takes."""

from collections.abc import Iterator

from tiercheck.audit.comparison import ListedObject
from tiercheck.kafka.session import TopicPartition
from tiercheck.stores.layouts import Layout, ThreeObjectLayout

_EPOCHS = "leader_epoch_checkpoint"


def required_suffixes(layout: Layout) -> tuple[str, ...]:
    """The objects that every finished upload has in this layout."""
    if isinstance(layout, ThreeObjectLayout):
        return ("log", "indexes", "rsm-manifest")
    return ("log", "index", "timeindex", _EPOCHS)


def lacks_source_files(layout: Layout, name: TopicPartition, topic_id: str, offset: int) -> bool:
    """Whether an upload of this offset has its leader epochs, and lacks a file that precedes them.

    The epochs come from the broker's memory, so that is an upload whose segment left the disk.
    """
    stored = layout.segments(name.topic, topic_id)
    own = [s for s in stored if s.partition == name.partition and s.start_offset <= offset]
    return any(
        _EPOCHS in each.keys_by_suffix
        and not each.keys_by_suffix.keys() >= set(required_suffixes(layout))
        for each in own
        if each.start_offset == own[-1].start_offset
    )


def listed_objects(layout: Layout, topic: str, topic_id: str) -> Iterator[ListedObject]:
    """Every object of one topic, also one whose key fits no segment."""
    named = {
        key: (segment.partition, segment.segment_id, suffix)
        for segment in layout.segments(topic, topic_id)
        for suffix, key in segment.keys_by_suffix.items()
    }
    for stored in layout.objects(topic, topic_id):
        place = named.get(stored.key, (None, "", ""))
        yield ListedObject(stored.key, stored.size_bytes, topic, topic_id, *place)
