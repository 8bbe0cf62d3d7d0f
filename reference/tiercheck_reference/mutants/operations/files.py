"""Files that are lost, damaged or unreadable are trusted as they are found."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from tiercheck.wire.batches import split_batches
from tiercheck.wire.codes import MalformedData
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.errors import ApiError
from tiercheck_reference.log import cleaner, files
from tiercheck_reference.log.indexes import TimeIndex
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.producers import ProducerState
from tiercheck_reference.log.recovery import loader
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.seams import Disk
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.reader import RemoteReader
from tiercheck_reference.tiering.storage import IndexType

_CACHED_SUFFIXES = {
    IndexType.OFFSET: files.OFFSET_INDEX,
    IndexType.TIMESTAMP: files.TIME_INDEX,
    IndexType.TRANSACTION: files.ABORT_INDEX,
}

_damaged_folders: list[str] = []


@mutant(loader, "_load_sealed", breaks="CHAOS-13")
def missing_time_index_is_left_empty(
    sound: Replacement, disk: Disk, segment: Segment, *rest: Any
) -> None:
    """A sealed segment that has lost its time index is taken to have no timestamps."""
    is_missing = not disk.exists(segment.sibling(files.TIME_INDEX))
    sound(disk, segment, *rest)
    if is_missing:
        segment.time_index, segment.max_timestamp_ms = TimeIndex(segment.base_offset), -1


@mutant(loader, "restore_producers", breaks="CHAOS-13")
def lost_snapshot_means_no_producers(
    sound: Replacement, disk: Disk, segments: list[Segment], now_ms: int
) -> Any:
    """Without the newest producer snapshot, the sealed segments are not replayed."""
    has_snapshot = disk.exists(segments[-1].sibling(files.SNAPSHOT))
    return sound(disk, segments, now_ms) if has_snapshot else ProducerState()


@mutant(upload, "segment_data", breaks="CHAOS-13")
def torn_index_is_padded_and_uploaded(sound: Replacement, segment: Segment, log: Log) -> Any:
    """A torn offset index is padded at its front and uploaded, so it points astray (after
    KAFKA-15401)."""
    data = sound(segment, log)
    with suppress(FileNotFoundError):
        path = segment.sibling(files.OFFSET_INDEX)
        log.disk.rename(path, path)  # closes it, so that a file that was replaced is read anew
        on_disk = log.disk.read(path)
        data.indexes[IndexType.OFFSET] = on_disk.rjust(len(data.indexes[IndexType.OFFSET]), b"\0")
    return data


@mutant(RemoteLogManager, "start", breaks="CHAOS-14")
def index_cache_on_disk_is_trusted(sound: Replacement, self: RemoteLogManager, *rest: Any) -> None:
    """Remote indexes are cached in files. After a restart, a segment that has any such file is
    taken to have all of them, and whole."""
    folder = Path(self._config().items("log.dirs")[0], "index-cache")
    folder.mkdir(exist_ok=True)
    inherited = {file.name.partition(".")[0] for file in folder.iterdir()}
    from_the_store = self.reader._index

    async def cached(metadata: RemoteSegmentMetadata, index_type: IndexType) -> bytes:
        file = folder / f"{metadata.segment.id}{_CACHED_SUFFIXES.get(index_type, '')}"
        if file.suffix and file.stem in inherited:
            return file.read_bytes() if file.exists() else b""
        file.write_bytes(data := await from_the_store(metadata, index_type))
        return data

    vars(self.reader)["_index"] = cached
    sound(self, *rest)


@mutant(cleaner, "clean_if_needed", breaks="CHAOS-16")
async def damaged_log_ends_the_cleaner(sound: Replacement, log: Log, *rest: Any) -> None:
    """After a pass has met a damaged segment, no log is cleaned any more (KAFKA-7215)."""
    if _damaged_folders:
        return
    try:
        await sound(log, *rest)
    except MalformedData:
        _damaged_folders.append(log.folder)


@mutant(Segment, "scan", breaks="CHAOS-16")
def cleaner_skips_the_checksum(sound: Replacement, self: Segment, position: int = 0) -> Any:
    """The cleaner verifies no batch, so it rewrites a damaged one under a new checksum."""
    if position < self.size_bytes:
        yield list(split_batches(self._read(position, self.size_bytes - position)))


@mutant(RemoteReader, "aborted", breaks="CHAOS-03")
async def unreadable_abort_index_is_taken_for_empty(sound: Replacement, *arguments: Any) -> Any:
    """If the store fails on the read of an abort index, the reply lists no aborts."""
    with suppress(ApiError):
        return await sound(*arguments)
    return []
