"""A folder in HDFS as an object store, through WebHDFS."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from tiercheck.stores.base import ObjectNotFound, StoredObject, StoreError
from tiercheck.stores.hdfs.folder import HdfsFolder

_TIMEOUT = urllib3.Timeout(connect=5, read=20)
_KEPT_CONNECTIONS = 8
_USER = "tiercheck"


class _Standby(StoreError):
    """The NameNode is not the active one."""


class HdfsStore:
    """It never retries, but a request that a NameNode turns away as a standby, or does not
    answer, goes to the next one."""

    def __init__(self, folder: HdfsFolder) -> None:
        self._urls = [f"{url.rstrip('/')}/webhdfs/v1" for url in folder.webhdfs_urls]
        self._user = folder.user or _USER
        replication = folder.replication
        self._create_options = {} if replication is None else {"replication": replication}
        self._root = f"/{folder.root.strip('/')}".rstrip("/")
        self._pool = urllib3.PoolManager(timeout=_TIMEOUT, retries=False, maxsize=_KEPT_CONNECTIONS)

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replace the object as a whole, so that no reader sees a part of it."""
        path = self._path(key)
        draft = _draft(path)
        with _store_errors("write", key):
            data_node = self._data_node(
                "PUT", draft, "CREATE", overwrite="true", **self._create_options
            )
            try:
                self._send("PUT", data_node, chunks)
                if (written_bytes := self._size_bytes(draft)) != size_bytes:
                    raise StoreError(f"it has {written_bytes} bytes, not {size_bytes}")
                self._ask("PUT", draft, "RENAME", destination=path, renameoptions="OVERWRITE")
            except Exception:
                with suppress(StoreError), _store_errors("delete", draft):
                    self._ask("DELETE", draft, "DELETE")
                raise

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a range of the object, clamped to its end."""
        path = self._path(key)
        with _store_errors("read", key):
            # WebHDFS refuses an offset at or past the end.
            if start and start >= self._size_bytes(path):
                return b""
            limit = {} if length is None else {"length": length}
            return self._send("GET", self._data_node("GET", path, "OPEN", offset=start, **limit))

    def delete(self, key: str) -> None:
        """Remove the object, which may be absent already."""
        with _store_errors("delete", key):
            if not self._ask("DELETE", self._path(key), "DELETE")["boolean"]:
                self._ask("DELETE", _draft(self._path(key)), "DELETE")  # left by a killed writer
        # Stops at the first folder that still holds something.
        with suppress(StoreError), _store_errors("delete the folder of", key):
            for folder in PurePosixPath(key).parents[:-1]:
                self._ask("DELETE", self._path(str(folder)), "DELETE", recursive="false")

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Return the objects whose keys begin with `prefix`, sorted by key."""
        return sorted(self.scan(prefix))

    def scan(self, prefix: str = "") -> Iterator[StoredObject]:
        """Like `list`, in the store's order, and as it answers."""
        with _store_errors("list", prefix):
            yield from self._walk("", prefix)

    def close(self) -> None:
        """Close the connections that it keeps."""
        self._pool.clear()

    def _walk(self, folder_key: str, prefix: str) -> Iterator[StoredObject]:
        try:
            listing = self._ask("GET", f"{self._root}/{folder_key}", "LISTSTATUS")
        except ObjectNotFound:  # brokers delete while we list
            return
        for entry in listing["FileStatuses"]["FileStatus"]:
            key = folder_key + entry["pathSuffix"]
            if entry["type"] == "DIRECTORY":
                if key.startswith(prefix) or prefix.startswith(key + "/"):
                    yield from self._walk(key + "/", prefix)
            elif key.startswith(prefix):
                yield StoredObject(key, entry["length"])

    def _path(self, key: str) -> str:
        if any(part in ("", ".", "..") for part in key.split("/")):
            raise StoreError(f"{key!r} is not a path inside the store")
        return f"{self._root}/{key}"

    def _size_bytes(self, path: str) -> int:
        return int(self._ask("GET", path, "GETFILESTATUS")["FileStatus"]["length"])

    def _data_node(self, method: str, path: str, operation: str, **options: object) -> str:
        return str(self._ask(method, path, operation, noredirect="true", **options)["Location"])

    def _ask(self, method: str, path: str, operation: str, **options: object) -> Any:
        query = urlencode({"op": operation, "user.name": self._user, **options})
        request, urls = f"{quote(path)}?{query}", self._urls
        for tried, url in enumerate(urls[:-1], start=1):
            with suppress(_Standby, urllib3.exceptions.HTTPError):
                return json.loads(self._send(method, url + request) or "{}")
            self._urls = urls[tried:] + urls[:tried]
        return json.loads(self._send(method, urls[-1] + request) or "{}")

    def _send(self, method: str, url: str, body: Iterable[bytes] | None = None) -> bytes:
        reply = self._pool.request(method, url, body=body)
        if reply.status in (HTTPStatus.OK, HTTPStatus.CREATED):
            return reply.data
        # By the exception, since one status covers many causes.
        try:
            remote = json.loads(reply.data)["RemoteException"]
        except (ValueError, LookupError, TypeError):
            raise StoreError(f"status {reply.status}") from None
        if remote["exception"] == "FileNotFoundException":
            raise ObjectNotFound
        kind = _Standby if remote["exception"] == "StandbyException" else StoreError
        raise kind(f"{remote['exception']}: {remote['message']}".splitlines()[0])


def _draft(path: str) -> str:
    """Named after the object, so that its delete finds it."""
    return f"{path}.partial"


@contextmanager
def _store_errors(action: str, key: str) -> Iterator[None]:
    try:
        yield
    except ObjectNotFound:
        raise ObjectNotFound(key) from None
    except (StoreError, urllib3.exceptions.HTTPError, OSError, ValueError, LookupError) as error:
        raise StoreError(f"cannot {action} {key}: {error}") from error
