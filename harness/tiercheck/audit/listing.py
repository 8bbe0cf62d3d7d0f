"""Turns a plugin's keys into the objects that a comparison takes."""

from collections.abc import Iterator

from tiercheck.audit.comparison import ListedObject
from tiercheck.stores.layouts import Layout, ThreeObjectLayout


def required_suffixes(layout: Layout) -> tuple[str, ...]:
    """The objects that every finished upload has in this layout."""
    if isinstance(layout, ThreeObjectLayout):
        return ("log", "indexes", "rsm-manifest")
    return ("log", "index", "timeindex", "leader_epoch_checkpoint")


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
