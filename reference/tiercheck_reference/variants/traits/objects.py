"""How the broker uses its store. What lies in an object, and how it is asked for, is its affair."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any
from uuid import UUID

from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference import main
from tiercheck_reference.adapters import remote_storage
from tiercheck_reference.adapters.store import ThreadedStore
from tiercheck_reference.api import fetch
from tiercheck_reference.config import remote_store
from tiercheck_reference.config.remote_store import ChunkCacheSettings
from tiercheck_reference.config.startup import Startup
from tiercheck_reference.host import Host
from tiercheck_reference.patching import Replacement
from tiercheck_reference.tiering.remover import RemoteSegmentRemover
from tiercheck_reference.tiering.three_objects import ThreeObjectStorage
from tiercheck_reference.variants.declaring import Patch, patch, variant
from tiercheck_reference.variants.packed_store import PackedStore

_CACHE = ChunkCacheSettings(None, 64 * 1024 * 1024, retention_ms=None, prefetch_bytes=0)
_DELETE_DELAY_S = 2
_NO_KEY_NAMES_A_TOPIC = """
[store]
topic_keys = []
"""


def packing(*, mixes_topics: bool) -> Patch:
    """Puts a `PackedStore` between the broker and its store, with its database beside the logs."""

    def serve(sound: Replacement, startup: Startup, host: Host, _: object, *rest: Any) -> Any:
        def pack(storage: ThreeObjectStorage) -> ThreeObjectStorage:
            database = startup.data_folder.with_name("objects.sqlite")
            storage._store = PackedStore(storage._store, database, mixes_topics=mixes_topics)
            return storage

        return sound(startup, host, pack, *rest)

    return patch(main, "_serve", serve)


@variant(decides=["what an object holds", "caching"], tables=[_NO_KEY_NAMES_A_TOPIC])
def shared_objects() -> list[Patch]:
    """Segments that are uploaded at the same time share one object, whatever their topics.

    AutoMQ saves requests in this way. A deleted topic's bytes still leave the store.
    """
    return [packing(mixes_topics=True)]


@variant(decides=["what an object holds", "caching"])
def merged_objects() -> list[Patch]:
    """The small objects of a partition are merged into one, and then deleted.

    Redpanda merges neighbouring segments too. Every retained record stays in the store throughout.
    """
    return [packing(mixes_topics=False)]


@variant(decides=["caching"])
def read_cache() -> list[Patch]:
    """What was once read from the store is served from memory afterwards.

    An object never changes, and Aiven's plugin and Redpanda have such a cache.
    """
    return [patch(remote_store, "_chunk_cache", lambda sound, given: _CACHE)]


@variant()
def lists_before_reading() -> list[Patch]:
    """It lists a partition's objects before it reads one, as Tansu does.

    Which requests it sends to its store is no promise to a client.
    """

    async def get(sound: Replacement, store: ThreadedStore, key: str, *span: Any) -> Any:
        folder = store._prefix + key.rpartition("/")[0] + "/"
        await store._threads.run(partial(store._store.list, folder))
        return await sound(store, key, *span)

    # With twice the requests in the same time, a slow store would never get a byte through.
    twice_as_long = patch(fetch, "remote_wait_ms", lambda sound, *asked: 2 * sound(*asked))
    return [patch(ThreadedStore, "get", get), twice_as_long]


@variant()
def chunked_puts() -> list[Patch]:
    """It uploads with `Transfer-Encoding: chunked` and a trailing checksum.

    S3 takes such requests, and the AWS C++ SDK sends them.
    """

    def object_store(sound: Replacement, bucket: S3Bucket) -> Any:
        from tiercheck_reference.variants.chunked_put import put_in_chunks  # slow to import

        def put(key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
            put_in_chunks(store._pool, bucket, key, b"".join(chunks))

        store = sound(bucket)
        store.put = put
        return store

    return [patch(remote_storage, "_object_store", object_store)]


@variant()
def deletes_lazily() -> list[Patch]:
    """An object stays in the store for two seconds after it has ceased to be needed.

    Deletion is promised in time, not at once, and a delay protects reads that are under way.
    """
    due_at_s: dict[UUID, float] = {}

    def pending_deletes(sound: Replacement, *arguments: Any) -> list[RemoteSegmentMetadata]:
        now_s = time.monotonic()
        return [
            each
            for each in sound(*arguments)
            if due_at_s.setdefault(each.segment.id, now_s + _DELETE_DELAY_S) <= now_s
        ]

    return [patch(RemoteSegmentRemover, "pending_deletes", pending_deletes)]
