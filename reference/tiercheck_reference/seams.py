"""What the broker needs from the world. `adapters` has the real things; a test may pass others.

Timers are not here: they are asyncio's, so a loop with virtual time drives them as they are.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable
from uuid import UUID

from tiercheck.wire.ids import format_id

# A request frame, the name of the listener that took it and the client's host, to the reply frame
# if there is one. Frames are without their four-byte size. Any exception closes the connection.
FrameHandler = Callable[[bytes, str, str], Awaitable[bytes | None]]


class Clock(Protocol):
    def now_ms(self) -> int:
        """Since the Unix epoch."""


class Randomness(Protocol):
    def getrandbits(self, bits: int, /) -> int: ...


class Disk(Protocol):
    """A data folder. Paths are relative to it, with forward slashes. Failures are OSError.

    A loss of power may undo a file's writes until `sync`, and the creation, renaming or removal
    of a name until `sync_folder` on the folder that holds it.
    """

    def names(self, folder: str) -> list[str]:
        """Sorted. The data folder itself is ""."""

    def exists(self, path: str) -> bool: ...

    def size_bytes(self, path: str) -> int: ...

    def modified_ms(self, path: str) -> int:
        """The time of the last write, or the one that was set since. A rename keeps it."""

    def set_modified_ms(self, path: str, time_ms: int) -> None: ...

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """A range that reaches past the end is clamped."""

    def write(self, path: str, data: bytes) -> None:
        """Creates the file, or replaces its content."""

    def append(self, path: str, data: bytes) -> None: ...

    def truncate(self, path: str, size_bytes: int) -> None: ...

    def rename(self, source: str, target: str) -> None:
        """Atomically, for a file or a folder. It replaces a file at `target`."""

    def remove(self, path: str) -> None:
        """A file, or a folder with all it holds. Succeeds when it is already absent."""

    def make_folder(self, folder: str) -> None:
        """Succeeds when it is already there."""

    def sync(self, path: str) -> None: ...

    def sync_folder(self, folder: str) -> None: ...


class LogFolder(NamedTuple):
    """One of `log.dirs`, with the names of its logs' folders."""

    path: str
    is_online: bool
    logs: list[str]
    arriving: list[str]


@runtime_checkable
class LogFolders(Protocol):
    """What a `Disk` also has if it is made of several folders."""

    def folders(self) -> list[LogFolder]: ...

    async def move(self, name: str, place: int) -> None:
        """Moves a log's folder into the one at that place in `folders`. It stays usable."""


class AsyncStore(Protocol):
    """An `ObjectStore` whose calls do not hold up the event loop. Failures are StoreError."""

    async def put(self, key: str, chunks: Iterator[bytes], size_bytes: int) -> None:
        """`chunks` is advanced on the event loop, so it may read the disk."""

    async def get(self, key: str, start: int = 0, length: int | None = None) -> bytes: ...

    async def delete(self, key: str) -> None: ...


def new_id(randomness: Randomness) -> UUID:
    """Like Kafka's, its text never starts with a dash, which tools would take for an option."""
    while True:
        candidate = UUID(int=randomness.getrandbits(128), version=4)
        if not format_id(candidate).startswith("-"):
            return candidate


def replace_durably(disk: Disk, path: str, data: bytes) -> None:
    """After a crash at any point, the file has either its old content or its new."""
    draft = f"{path}.tmp"
    disk.write(draft, data)
    disk.sync(draft)
    disk.rename(draft, path)
    disk.sync_folder(path.rpartition("/")[0])
