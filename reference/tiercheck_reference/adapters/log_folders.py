"""Several log folders as one `Disk` (KIP-112), and moving a log between them (KIP-113).

The first folder holds the cluster's own files and the internal topics. A move copies the log into
the target's `moving-in/`, and takes effect when the source goes into its own `moved-out/`. So after
a crash the log is whole in exactly one folder.
"""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tiercheck.errors import UsageError
from tiercheck_reference.adapters.disk import LocalDisk
from tiercheck_reference.seams import LogFolder

_IN, _OUT = "moving-in", "moved-out"  # no partition has such a name
_INTERNAL_PREFIX = "__"

_Stamp = tuple[int, int, int]


class SpreadDisk:
    """A `Disk` and a `LogFolders`. A new log goes to the folder that has the fewest."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = list(roots)
        self._disks = [LocalDisk(root) for root in roots]
        self._places: dict[str, int] = {}  # of each log's folder
        self._moves: dict[str, int] = {}
        self._settle_interrupted_moves()
        for place, root in enumerate(roots):
            for name in _logs_in(root):
                if (other := self._places.setdefault(name, place)) != place:
                    raise UsageError(f"{name} is in both {roots[other]} and {root}; remove one")

    def folders(self) -> list[LogFolder]:
        return [
            LogFolder(
                str(root.absolute()),
                root.is_dir(),
                [name for name, at in self._places.items() if at == place],
                [name for name, to in self._moves.items() if to == place],
            )
            for place, root in enumerate(self._roots)
        ]

    async def move(self, name: str, place: int) -> None:
        if self._places[name] == place:
            return
        source, draft = self._roots[self._places[name]] / name, self._roots[place] / _IN / name
        self._moves[name] = place
        try:
            draft.mkdir(parents=True, exist_ok=True)
            copied: dict[str, _Stamp] = {}
            for file in list(source.iterdir()):
                with suppress(FileNotFoundError):  # it was evicted or cleaned meanwhile
                    await asyncio.to_thread(_copy, file, draft, copied)
            self._switch(name, place, copied)
        finally:
            del self._moves[name]
            shutil.rmtree(draft, ignore_errors=True)

    def names(self, folder: str) -> list[str]:
        if folder:
            return self._of(folder).names(folder)
        return sorted({*self._disks[0].names(""), *self._places} - {_IN, _OUT})

    def exists(self, path: str) -> bool:
        return self._of(path).exists(path)

    def size_bytes(self, path: str) -> int:
        return self._of(path).size_bytes(path)

    def modified_ms(self, path: str) -> int:
        return self._of(path).modified_ms(path)

    def set_modified_ms(self, path: str, time_ms: int) -> None:
        self._of(path).set_modified_ms(path, time_ms)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        return self._of(path).read(path, start, length)

    def write(self, path: str, data: bytes) -> None:
        self._of(path).write(path, data)

    def append(self, path: str, data: bytes) -> None:
        self._of(path).append(path, data)

    def truncate(self, path: str, size_bytes: int) -> None:
        self._of(path).truncate(path, size_bytes)

    def rename(self, source: str, target: str) -> None:
        self._of(source).rename(source, target)
        if source in self._places:
            self._places[target] = self._places.pop(source)

    def remove(self, path: str) -> None:
        self._of(path).remove(path)
        self._places.pop(path, None)

    def make_folder(self, folder: str) -> None:
        if "/" not in folder and folder not in self._places:
            logs = Counter(self._places.values())
            usable = [place for place, root in enumerate(self._roots) if root.is_dir()] or [0]
            place = 0 if folder.startswith(_INTERNAL_PREFIX) else min(usable, key=logs.__getitem__)
            self._disks[place].make_folder(folder)
            self._places[folder] = place
        self._of(folder).make_folder(folder)

    def sync(self, path: str) -> None:
        self._of(path).sync(path)

    def sync_folder(self, folder: str) -> None:
        """A folder that has gone must not fail the work in the others."""
        self._of(folder).sync_folder(folder)
        for root, disk in zip(self._roots[1:], self._disks[1:], strict=True):
            if not folder and root.is_dir():
                disk.sync_folder("")

    def close(self) -> None:
        for disk in self._disks:
            disk.close()

    def _of(self, path: str) -> LocalDisk:
        return self._disks[self._places.get(path.partition("/")[0], 0)]

    def _switch(self, name: str, place: int, copied: dict[str, _Stamp]) -> None:
        """Runs without a pause, so that nothing is written between the last copy and the switch."""
        if name not in self._places:  # its topic was deleted
            return
        source, target, draft = self._of(name), self._disks[place], f"{_IN}/{name}"
        files = list((self._roots[self._places[name]] / name).iterdir())
        for file in files:
            _copy(file, self._roots[place] / draft, copied)
        for gone in set(target.names(draft)) - {file.name for file in files}:
            target.remove(f"{draft}/{gone}")
        for folder in (draft, _IN, ""):
            target.sync_folder(folder)
        source.make_folder(_OUT)
        source.rename(name, f"{_OUT}/{name}")
        try:
            source.sync_folder(_OUT)
            source.sync_folder("")
            target.rename(draft, name)
        except OSError:
            source.rename(f"{_OUT}/{name}", name)
            raise
        self._places[name] = place
        target.sync_folder("")
        source.remove(f"{_OUT}/{name}")

    def _settle_interrupted_moves(self) -> None:
        whole = {name for root in self._roots for name in _logs_in(root)}
        given_up = {name for root in self._roots for name in _logs_in(root / _OUT)}
        for root, disk in zip(self._roots, self._disks, strict=True):
            for name in set(_logs_in(root / _IN)) & (given_up - whole):
                disk.rename(f"{_IN}/{name}", name)
                disk.sync_folder("")
                whole.add(name)
        for root, disk in zip(self._roots, self._disks, strict=True):
            disk.remove(_IN)
            for name in set(_logs_in(root / _OUT)) & whole:  # any other is the only copy
                disk.remove(f"{_OUT}/{name}")


def _logs_in(root: Path) -> list[str]:
    found = root.iterdir() if root.is_dir() else ()
    return [each.name for each in found if each.is_dir() and each.name not in (_IN, _OUT)]


def _copy(file: Path, folder: Path, copied: dict[str, _Stamp]) -> None:
    """Copies the file with its time, unless it is as it was at its last copy."""
    status = file.stat()
    if copied.get(file.name) != (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)):
        with Path(shutil.copy2(file, folder)).open("rb") as copy:
            os.fsync(copy.fileno())
        copied[file.name] = stamp
