"""A partition's folder in Kafka's layout, where a segment's files are named by its base offset."""

import re
from contextlib import suppress
from pathlib import Path

from tiercheck.api import Log, NotApplicable

_SEGMENT_FILE = re.compile(r"([0-9]{20})\..+")


def contents_of(folder: Path) -> dict[str, bytes]:
    """The bytes of each segment's files, by name. One that goes meanwhile is left out."""
    contents = {}
    for path in folder.glob("*"):
        if _SEGMENT_FILE.fullmatch(path.name):
            with suppress(FileNotFoundError, IsADirectoryError):
                contents[path.name] = path.read_bytes()
    return contents


def base_offset_of(name: str) -> int:
    """The base offset of the segment that a file belongs to."""
    return int(name.partition(".")[0])


def segment_folder(log: Log) -> Path:
    """The folder of a log that has been written to, on a broker that keeps Kafka's files."""
    folder = log.data_folder()
    if not any(folder.glob("[0-9]*.log")):
        raise NotApplicable("the broker's data folder does not hold Kafka's segment files")
    return folder


def segment_sizes(folder: Path, suffix: str = ".log") -> dict[int, int]:
    """The size in bytes of each segment's file of this kind, by base offset and oldest first."""
    sizes = {}
    for path in sorted(folder.glob(f"{'[0-9]' * 20}{suffix}")):
        with suppress(FileNotFoundError):
            sizes[base_offset_of(path.name)] = path.stat().st_size
    return sizes
