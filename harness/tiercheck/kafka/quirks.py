"""The ways in which checks work around Apache Kafka. No other broker's checks change for them."""

from enum import StrEnum
from functools import cache
from typing import Self

from packaging.version import Version


class Quirk(StrEnum):
    """A named workaround for some releases of Apache Kafka. A run's report lists its target's."""

    ends_with_release: str  # empty if every release has it
    reason: str

    def __new__(cls, name: str, ends_with_release: str = "", reason: str = "") -> Self:
        quirk = str.__new__(cls, name)
        quirk._value_, quirk.ends_with_release, quirk.reason = name, ends_with_release, reason
        return quirk

    LATE_EVICTION = (
        "eviction-ends-late",
        "",
        "Kafka raises the earliest local offset just before it drops the segment, so the proof of"
        " an eviction also waits for the log's lock (no ticket).",
    )
    MISSED_MARKERS = (
        "replicas-miss-markers",
        "",
        "A replica that is away misses the markers and tombstones that are cleaned meanwhile, so"
        " no scenario on three nodes draws delete.retention.ms=0 (no ticket; see REPL-08).",
    )
    KNOWN_EDGES = (
        "fails-on-known-edges",
        "",
        "Scenarios leave out the few inputs whose known failure would outlast them or cost a whole"
        " wait, such as a lost index or a fetch limit of 0 (no ticket; fixed checks judge each).",
    )
    ONE_REMOTE_TASK = (
        "one-task-uploads-and-expires",
        "3.9",
        "One task uploads and expires, so no scenario draws a fault that would stop it (KIP-950).",
    )
    FORGETS_LOG_START = (
        "start-forgets-log-start",
        "3.8",
        "Each start forgets a remote log start, so no scenario restarts one node (KAFKA-16146).",
    )
    CANCELS_REMOTE_READS = (
        "fetch-cancels-remote-read",
        "3.8",
        "A remote read is cancelled when its fetch's wait ends, so fetches offer to wait for at"
        " least a second (KAFKA-15776, KAFKA-15931).",
    )
    UNHELD_HIGH_WATERMARK = (
        "high-watermark-is-not-held",
        "3.7",
        "An ISR below its minimum does not hold the high watermark, so the checks that need such"
        " a hold are not applicable (KAFKA-15583).",
    )
    ZOOKEEPER = (
        "uses-zookeeper",
        "3.7",
        "Only the controller takes changes of topics, and a deletion waits for the store, so one"
        " may time out and a scenario heals its faults before it reuses a name (KAFKA-15313).",
    )
    # The last two need a say in the broker's set-up, so only the target `kafka` has them.
    STALE_CHECKPOINT = (
        "stale-checkpoint-stops-leading",
        "3.8",
        "After a kill the broker leads nothing if eviction has passed its checkpoint of the high"
        " watermark, so that is written every 25 ms (KAFKA-16452).",
    )
    UPLOADS_IN_METADATA_TOPIC = (
        "uploads-show-in-metadata-topic",
        "3.9",
        "There is no ListOffsets -5, so finished uploads are read from __remote_log_metadata"
        " (KIP-1005).",
    )


_OF_OWN_SET_UP = frozenset({Quirk.STALE_CHECKPOINT, Quirk.UPLOADS_IN_METADATA_TOPIC})


@cache
def quirks_of(release: str | None, *, is_our_set_up: bool = False) -> frozenset[Quirk]:
    """The quirks of a release of Kafka. A broker that names no release has none."""
    return frozenset(
        quirk
        for quirk in Quirk
        if release and (is_our_set_up or quirk not in _OF_OWN_SET_UP)
        if not quirk.ends_with_release or Version(release) < Version(quirk.ends_with_release)
    )


def remote_read_wait_ms(quirks: frozenset[Quirk]) -> int:
    """The least time that a fetch must offer to wait, for its remote read to be finished."""
    return 1000 if Quirk.CANCELS_REMOTE_READS in quirks else 0
