"""A folder as an object store."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tiercheck.stores.base import ObjectNotFound, StoredObject, StoreError

_PARTIAL_SUFFIX = ".partial"
_FOLDER_RACE_TRIES = 5
_ABSENT = (errno.ENOENT, errno.ENAMETOOLONG)


class DirectoryStore:
    """A put or a delete that has returned outlasts a loss of power."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replace the object as a whole, so that no reader sees a part of it."""
        path, partial = self._path(key), self._path(key + _PARTIAL_SUFFIX)
        with _store_errors("write", key):
            top = next(each for each in (self.root, *self.root.parents) if each.exists())
            _create(partial)
            try:
                with partial.open("wb") as file:
                    file.writelines(chunks)
                    if file.tell() != size_bytes:
                        raise StoreError(f"{key} has {file.tell()} bytes, not {size_bytes}")
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            # Any folder on the way may be new, or be another thread's and not yet synced.
            for folder in path.relative_to(top).parents:
                sync_folder(top / folder)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a range of the object, clamped to its end."""
        with _store_errors("read", key):
            try:
                with self._path(key).open("rb") as file:
                    left_bytes = max(0, os.fstat(file.fileno()).st_size - start)
                    file.seek(start)
                    return file.read(left_bytes if length is None else min(length, left_bytes))
            except OSError as error:
                if error.errno not in _ABSENT:
                    raise
                raise ObjectNotFound(key) from error

    def delete(self, key: str) -> None:
        """Remove the object, which may be absent already."""
        path = self._path(key)
        with _store_errors("delete", key):
            _remove(path)
            _remove(self._path(key + _PARTIAL_SUFFIX))  # left by a killed writer
            _sync_removal(path)
        with suppress(OSError):  # stops at the first folder that still holds something
            for folder in path.relative_to(self.root).parents[:-1]:
                (self.root / folder).rmdir()

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Return the objects whose keys begin with `prefix`, sorted by key."""
        return sorted(self.scan(prefix))

    def scan(self, prefix: str = "") -> Iterator[StoredObject]:
        """Like `list`, in the store's order, and as it answers."""
        with _store_errors("list", prefix):
            yield from _walk(str(self.root), "", prefix)

    def _path(self, key: str) -> Path:
        if any(part in ("", ".", "..") for part in key.split("/")):
            raise StoreError(f"{key!r} is not a path inside the store")
        return self.root / key


def sync_folder(folder: Path) -> None:
    """Makes the creation, renaming and removal of the names in it durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_removal(path: Path) -> None:
    # A delete in another thread may have removed the empty folder as well.
    for folder in path.parents:
        try:
            sync_folder(folder)
            return
        except OSError as error:
            if error.errno not in _ABSENT:
                raise


def _create(path: Path) -> None:
    # A delete in another thread may remove the empty folder between the two calls.
    for _ in range(_FOLDER_RACE_TRIES):
        with suppress(FileNotFoundError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            return


def _remove(path: Path) -> None:
    try:
        path.unlink()
    except OSError as error:
        if error.errno not in _ABSENT:
            raise


def _walk(folder: str, folder_key: str, prefix: str) -> Iterator[StoredObject]:
    # Brokers delete while we list, so whatever vanishes on the way is simply absent.
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            key = folder_key + entry.name
            if entry.is_dir():
                if key.startswith(prefix) or prefix.startswith(key + "/"):
                    yield from _walk(entry.path, key + "/", prefix)
            elif key.startswith(prefix):
                with suppress(FileNotFoundError):
                    yield StoredObject(key, entry.stat().st_size)


@contextmanager
def _store_errors(action: str, key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {action} {key}: {error.strerror}") from error
