"""A bucket as an object store, through the minio SDK."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from tiercheck.stores.base import ObjectNotFound, StoredObject, StoreError
from tiercheck.stores.s3.bucket import S3Bucket

_TIMEOUT = urllib3.Timeout(connect=5, read=20)
_KEPT_CONNECTIONS = 32
# By code, since an absent bucket is a 404 too. The last two are for a key that cannot exist.
_ABSENT = ("NoSuchKey", "KeyTooLongError", "XMinioInvalidObjectName")


class S3Store:
    """It never retries, since that would hide an injected fault from its caller."""

    def __init__(self, bucket: S3Bucket) -> None:
        endpoint = urlsplit(bucket.endpoint_url)
        self._bucket = bucket.name
        self._prefix = bucket.key_prefix
        self._pool = urllib3.PoolManager(
            timeout=_TIMEOUT, retries=False, maxsize=_KEPT_CONNECTIONS, ca_certs=bucket.ca_file
        )
        self._client = Minio(
            endpoint.netloc,
            access_key=bucket.access_key.revealed,
            secret_key=bucket.secret_key.revealed,
            session_token=bucket.session_token.revealed if bucket.session_token else None,
            secure=endpoint.scheme == "https",
            region=bucket.region,
            http_client=self._pool,
        )
        if not bucket.path_style:
            self._client.enable_virtual_style_endpoint()  # type: ignore[no-untyped-call]

    def create_bucket(self) -> None:
        """Create the bucket unless it exists."""
        with _store_errors("create", self._bucket):
            if not self._client.bucket_exists(self._bucket):
                self._client.make_bucket(self._bucket)

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replace the object as a whole, so that no reader sees a part of it."""
        with _store_errors("write", key):
            content = cast(BinaryIO, _Content(key, iter(chunks), size_bytes))
            self._client.put_object(
                self._bucket, self._prefix + key, content, size_bytes, num_parallel_uploads=1
            )

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a range of the object, clamped to its end."""
        with _store_errors("read", key):
            try:
                # To the SDK a length of 0 means all the rest.
                asked = 0 if length is None else max(length, 1)
                reply = self._client.get_object(self._bucket, self._prefix + key, start, asked)
            except S3Error as error:
                if error.code == "InvalidRange":  # it starts at or past the end
                    return b""
                if error.code in _ABSENT:
                    raise ObjectNotFound(key) from None
                raise
            try:
                return reply.read()[:length]
            finally:
                reply.close()
                reply.release_conn()

    def delete(self, key: str) -> None:
        """Remove the object, which may be absent already."""
        with _store_errors("delete", key):
            try:
                self._client.remove_object(self._bucket, self._prefix + key)
            except S3Error as error:
                if error.code not in _ABSENT:
                    raise

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Return the objects whose keys begin with `prefix`, sorted by key."""
        return sorted(self.scan(prefix))

    def scan(self, prefix: str = "") -> Iterator[StoredObject]:
        """Like `list`, in the store's order, and as it answers."""
        with _store_errors("list", prefix):
            for each in self._client.list_objects(
                self._bucket, self._prefix + prefix, recursive=True
            ):
                yield StoredObject(str(each.object_name).removeprefix(self._prefix), each.size or 0)

    def close(self) -> None:
        """Close the connections that it keeps."""
        self._pool.clear()


class _Content:
    """Chunks as the file that the SDK wants. A wrong size is refused before the upload ends."""

    def __init__(self, key: str, chunks: Iterator[bytes], size_bytes: int) -> None:
        self._wrong_size = StoreError(f"{key} does not have {size_bytes} bytes")
        self._chunks = filter(None, chunks)
        self._left_bytes = size_bytes
        self._chunk = io.BytesIO()
        self._refuse_excess()

    def read(self, size_bytes: int) -> bytes:
        if not (size_bytes := min(size_bytes, self._left_bytes)):
            return b""
        if not (data := self._next(size_bytes)):
            raise self._wrong_size
        self._left_bytes -= len(data)
        self._refuse_excess()
        return data

    def _next(self, size_bytes: int) -> bytes:
        if data := self._chunk.read(size_bytes):
            return data
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.read(size_bytes)

    def _refuse_excess(self) -> None:
        if self._left_bytes == 0 and self._next(1):
            raise self._wrong_size


@contextmanager
def _store_errors(action: str, key: str) -> Iterator[None]:
    # Without their causes: the SDK's frames hold the credentials, and pytest prints arguments.
    try:
        yield
    except S3Error as error:
        raise StoreError(f"cannot {action} {key}: {error.code}") from None
    except (
        MinioException,
        urllib3.exceptions.HTTPError,
        OSError,
        ValueError,
        SyntaxError,
    ) as error:
        raise StoreError(f"cannot {action} {key}: {error}") from None
