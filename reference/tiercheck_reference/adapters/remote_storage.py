"""The RemoteStorageManager that a broker's settings ask for, on a real store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tiercheck.stores.azure.container import AzureContainer
from tiercheck.stores.base import ObjectStore
from tiercheck.stores.directory.store import DirectoryStore
from tiercheck.stores.gcs.bucket import GcsBucket
from tiercheck.stores.hdfs.folder import HdfsFolder
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck_reference.adapters.disk import LocalDisk, locked_disk, make_writable_folder
from tiercheck_reference.adapters.store import ThreadedStore
from tiercheck_reference.config.remote_store import RemoteStore, StorePlace
from tiercheck_reference.tiering.chunk_cache import ChunkCache, MemoryFiles
from tiercheck_reference.tiering.storage import RemoteStorageManager
from tiercheck_reference.tiering.three_objects import MAX_TOPIC_CHARACTERS, ThreeObjectStorage

_CACHE_FOLDER = "tiercheck-chunks"  # its own, since the cache's path may hold a real broker's files


def open_remote_storage(settings: RemoteStore) -> RemoteStorageManager:
    """Contacts nothing and writes nothing."""
    store = ThreadedStore(_object_store(settings.place), settings.key_prefix)
    cache = None
    if (wanted := settings.chunk_cache) is not None:
        files = MemoryFiles() if wanted.folder is None else LocalDisk(wanted.folder / _CACHE_FOLDER)
        cache = ChunkCache(store, files, wanted)
    # A prefix that does not end in a slash shares the topic's part of the path.
    shared_bytes = len(settings.key_prefix.rpartition("/")[2].encode())
    return ThreeObjectStorage(
        store,
        chunk_bytes=settings.chunk_bytes,
        cache=cache,
        topic_characters=MAX_TOPIC_CHARACTERS - shared_bytes,
    )


@contextmanager
def remote_storage_folders(settings: RemoteStore) -> Iterator[None]:
    """Makes its local folders, and holds the cache's. For when the data folder is accepted."""
    if isinstance(settings.place, Path):
        make_writable_folder(settings.place)
    if settings.chunk_cache is None or settings.chunk_cache.folder is None:
        yield
        return
    with locked_disk(settings.chunk_cache.folder / _CACHE_FOLDER, "chunk cache") as disk:
        _empty(disk)
        yield
        _empty(disk)


def _empty(disk: LocalDisk) -> None:
    with suppress(FileNotFoundError):
        for name in disk.names(""):
            disk.remove(name)


def _object_store(place: StorePlace) -> ObjectStore:
    # The clients are slow to import, so only the one in use is.
    if isinstance(place, S3Bucket):
        from tiercheck.stores.s3.store import S3Store

        return S3Store(place)
    if isinstance(place, AzureContainer):
        from tiercheck.stores.azure.store import AzureStore

        return AzureStore(place)
    if isinstance(place, GcsBucket):
        from tiercheck.stores.gcs.store import GcsStore

        return GcsStore(place)
    if isinstance(place, HdfsFolder):
        from tiercheck.stores.hdfs.store import HdfsStore

        return HdfsStore(place)
    return DirectoryStore(place)
