"""RET-16: what a broker no longer serves from its disk must not go on filling it."""

import os
from pathlib import Path
from typing import Any

import pytest

from tiercheck.api import (
    COMPACTED,
    HOUR_MS,
    KEEP_LOCAL,
    PLAIN,
    TIERED,
    Capability,
    Cluster,
    Control,
    Log,
    Record,
    Settings,
    Waits,
    at_least,
    disruptive,
    full_profile,
    needs,
    nothing,
    only_with,
    put,
    requirement,
    three_nodes,
)
from tiercheck_suites.segments.files import base_offset_of, contents_of, segment_folder

pytestmark = needs(Capability.SEGMENTS, Control.DATA_FOLDER)

_NO_DELAY: Settings = {"file.delete.delay.ms": 0}
_PLAIN_OR_TIERED = [
    pytest.param(PLAIN, id="plain"),
    pytest.param({**TIERED, **KEEP_LOCAL}, id="tiered", marks=only_with(Capability.TIERING)),
]


def _copies_of(record: Record, contents: dict[str, bytes]) -> list[str]:
    return [name for name, data in contents.items() if record.value and record.value in data]


def _written_folder(log: Log, records: list[Record]) -> Path:
    """The log's folder, once it is shown that these records can be recognised in its files."""
    contents = contents_of(folder := segment_folder(log))
    is_seen = all(_copies_of(record, contents) for record in records)
    log.wait.witness("the records' values could be found in the partition's files", is_seen)
    return folder


def _expect_freed(
    log: Log, folder: Path, removed: list[Record], kept: list[Record], **fields: Any
) -> None:
    def leftovers() -> list[str]:
        contents = contents_of(folder)
        segments = {base_offset_of(name) for name in contents if name.endswith(".log")}
        # A snapshot of the producers may be taken at any offset that is still in the log.
        of_no_segment = (
            name
            for name in contents
            if (offset := base_offset_of(name)) not in segments
            and not (name.endswith(".snapshot") and offset > min(segments, default=offset))
        )
        with_removed = (name for record in removed for name in _copies_of(record, contents))
        second_copies = (name for record in kept for name in _copies_of(record, contents)[1:])
        return sorted({*of_no_segment, *with_removed, *second_copies})

    promise = "the disk keeps no removed record, no second copy and no file of a removed segment"
    log.wait.for_promise("leftover-file", promise, leftovers, nothing, **fields)


def _with_an_abort(cluster: Cluster, log: Log, at_ms: int | None = None) -> list[Record]:
    """Two segments of records, of which the first has every kind of index."""
    if cluster.has(Capability.TRANSACTIONS) and at_ms is None:  # a marker is always young
        log.write(*log.entries(), by=(transaction := cluster.transactional_writer()))
        transaction.abort()
    return [record for segment in log.fill(2, at_ms=at_ms) for record in segment.records]


@requirement("RET-16")
@needs(Capability.TIERING)
@full_profile
def test_evicted_segments_leave_the_disk(cluster: Cluster) -> None:
    log = cluster.tiered_log({**KEEP_LOCAL, **_NO_DELAY})
    folder = _written_folder(log, records := _with_an_abort(cluster, log))
    log.evict(records[-1].offset)
    _expect_freed(log, folder, records, kept=[])


@requirement("RET-16")
@needs(Capability.DELETE_RECORDS)
@full_profile
@pytest.mark.parametrize("settings", _PLAIN_OR_TIERED)
def test_trimmed_segments_leave_the_disk(cluster: Cluster, settings: Settings) -> None:
    log = cluster.create_topic({**settings, **_NO_DELAY}).logs[0]
    folder = _written_folder(log, records := _with_an_abort(cluster, log))
    log.trim(records[-1].offset + 1)  # exactly at the end of a segment
    is_tiered = "remote.storage.enable" in settings
    _expect_freed(log, folder, records, kept=[], after="DeleteRecords", tiered=is_tiered)


@requirement("RET-16")
@needs(Capability.TIME_RETENTION)
@full_profile
@pytest.mark.parametrize("settings", _PLAIN_OR_TIERED)
def test_expired_segments_leave_the_disk(cluster: Cluster, wait: Waits, settings: Settings) -> None:
    log = cluster.create_topic({**settings, **_NO_DELAY}).logs[0]
    records = _with_an_abort(cluster, log, at_ms=cluster.now_ms() - 2 * HOUR_MS)
    folder = _written_folder(log, records)
    log.topic.alter({"retention.ms": HOUR_MS})
    wait.until("the old records have expired", log.log_start, at_least(records[-1].offset + 1))
    # An active segment that has expired goes too, unless it must first be uploaded.
    active = [] if "remote.storage.enable" in settings else log.ledger.records[-1:]
    _expect_freed(log, folder, records + active, kept=[])


@requirement("RET-16")
@needs(Capability.COMPACTION)
@full_profile
@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(COMPACTED, id="local"),
        pytest.param(
            {**TIERED, **KEEP_LOCAL, **COMPACTED},
            id="both-tiers",
            marks=only_with(Capability.TIERED_COMPACTION),
        ),
    ],
)
def test_what_the_cleaner_replaces_leaves_the_disk(cluster: Cluster, settings: Settings) -> None:
    """Of the segments, the cleaner leaves one as it is, rewrites one, and merges the others."""
    log = cluster.create_topic({**settings, **_NO_DELAY}).logs[0]
    unchanged = log.seal(key="kept-filler")
    first, second = log.fill(2)
    removed = first.records[:4]
    folder = _written_folder(log, removed)
    log.write(*(put((record.key or b"").decode(), "newer") for record in removed))
    for _ in range(2):  # segments are grouped by their sizes from before the pass
        log.run_cleaner()
    _expect_freed(log, folder, removed, kept=[unchanged, *first.records[4:], *second.records])


@requirement("RET-16")
@needs(Capability.TIERING)
@three_nodes
def test_evicted_segments_leave_a_followers_disk(cluster: Cluster) -> None:
    log = cluster.tiered_log({**KEEP_LOCAL, **_NO_DELAY}, on=[2, 1])
    folder = _written_folder(log, records := log.write_segment().records)
    cluster.nodes.elect(log.name, 1)
    log.write_segment()  # Kafka 3.6 may evict nothing until this leader has uploaded something
    log.evict(records[-1].offset)
    _expect_freed(log, folder, records, kept=[])
    cluster.nodes.confirm_leader(log.name, 1)


def _expect_folder_freed(log: Log, folder: Path, inode: int, record: Record, after: str) -> None:
    """A broker may rename the folder before it removes it, so that is known by its inode."""

    def leftovers() -> list[str]:
        found = []
        for entry in os.scandir(folder.parent):
            if entry.inode() == inode and _copies_of(record, contents_of(Path(entry.path))):
                found.append(entry.name)
        return found

    promise = f"the partition's files are removed after {after}"
    log.wait.for_promise("leftover-file", promise, leftovers, nothing, after=after)


@requirement("RET-16")
@full_profile
@pytest.mark.parametrize("settings", _PLAIN_OR_TIERED)
def test_a_deleted_topic_leaves_the_disk(cluster: Cluster, settings: Settings) -> None:
    log = cluster.create_topic({**settings, **_NO_DELAY}).logs[0]
    folder = _written_folder(log, records := log.write_segment().records)
    inode = folder.stat().st_ino
    log.topic.delete()
    _expect_folder_freed(log, folder, inode, records[0], "a deletion")


@requirement("RET-16")
@three_nodes
@disruptive
def test_a_returning_node_removes_a_topic_that_was_deleted_meanwhile(cluster: Cluster) -> None:
    log = cluster.plain_log(_NO_DELAY, on=[3, 1, 2])
    folder = _written_folder(log, records := log.write_segment().records)
    inode = folder.stat().st_ino
    cluster.nodes.stop(3)
    log.topic.delete()
    cluster.nodes.bring_back(3)
    _expect_folder_freed(log, folder, inode, records[0], "a deletion in its absence")
