"""A container of Azure Blob Storage or a bucket of Google Cloud Storage, through obstore."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore

from tiercheck.stores.base import ObjectNotFound, StoredObject, StoreError

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig, RetryConfig

# A retry would hide an injected fault from the caller.
NO_RETRIES: "RetryConfig" = {"max_retries": 0}
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_EMPTY_RANGE = re.compile(r"Wanted range starting at (\d+), but object was only \1 bytes")
_NO_CONTAINER = ("ContainerNotFound", "NoSuchBucket")
_MOST_BYTES_IN_ONE_REQUEST = 64 * 1024 * 1024


class _PastTheEnd(StoreError):
    """A range begins at or past the end of its object."""


def client_options(endpoint_url: str) -> "ClientConfig":
    """Return the time limits of a client, and keep one for loopback off any proxy."""
    options: ClientConfig = {"connect_timeout": "5s", "read_timeout": "20s", "timeout": "10m"}
    options["allow_http"] = endpoint_url.startswith("http:")
    if (host := urlsplit(endpoint_url).hostname) in ("127.0.0.1", "localhost"):
        # Only a proxy of its own keeps the library from taking the environment's.
        options["proxy_url"], options["proxy_excludes"] = endpoint_url, host
    return options


class CloudStore:
    """An `ObjectStore` for the keys that begin with `key_prefix`."""

    def __init__(self, client: AzureStore | GCSStore, key_prefix: str) -> None:
        self._client = client
        self._prefix = key_prefix

    def put(self, key: str, chunks: Iterable[bytes], size_bytes: int) -> None:
        """Replace the object as a whole, so that no reader sees a part of it."""
        in_parts = size_bytes > _MOST_BYTES_IN_ONE_REQUEST
        content = exactly(key, chunks, size_bytes)
        with _store_errors("write", key):
            self._client.put(
                self._prefix + key,
                content if in_parts else b"".join(content),
                use_multipart=in_parts,
            )

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a range of the object, clamped to its end."""
        whole = self._prefix + key
        with suppress(_PastTheEnd), _store_errors("read", key):
            if length is not None:
                found = self._client.get(whole, options={"range": (start, start + max(length, 1))})
            else:
                found = self._client.get(
                    whole, options={"range": {"offset": start}} if start else {}
                )
            return bytes(found.bytes())[:length]
        return b""

    def delete(self, key: str) -> None:
        """Remove the object, which may be absent already."""
        with suppress(ObjectNotFound), _store_errors("delete", key):
            self._client.delete(self._prefix + key)

    def list(self, prefix: str = "") -> list[StoredObject]:
        """Return the objects whose keys begin with `prefix`, sorted by key."""
        return sorted(self.scan(prefix))

    def scan(self, prefix: str = "") -> Iterator[StoredObject]:
        """Like `list`, in the store's order, and as it answers."""
        # The library lists whole folders only, and a prefix may end within a name.
        start = self._prefix + prefix
        folder, _, name = start.rpartition("/")
        with _store_errors("list", prefix, is_absence_possible=False):
            folders = [folder]
            if name:
                level = self._client.list_with_delimiter(folder or None)
                folders = [each for each in level["common_prefixes"] if each.startswith(start)]
                yield from self._stored(o for o in level["objects"] if o["path"].startswith(start))
            for each in folders:
                for page in self._client.list(each or None, chunk_size=1000):
                    yield from self._stored(page)

    def _stored(self, page: Iterable["ObjectMeta"]) -> Iterable[StoredObject]:
        return [StoredObject(o["path"].removeprefix(self._prefix), o["size"]) for o in page]


def exactly(key: str, chunks: Iterable[bytes], size_bytes: int) -> Iterator[bytes]:
    """Pass the chunks on, and fail before the end unless they have this size."""
    left_bytes = size_bytes
    for chunk in chunks:
        if (left_bytes := left_bytes - len(chunk)) < 0:
            break
        yield chunk
    if left_bytes:
        raise StoreError(f"{key} does not have {size_bytes} bytes")


@contextmanager
def _store_errors(action: str, key: str, *, is_absence_possible: bool = True) -> Iterator[None]:
    # Without the library's words, which quote a URL with its token.
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        status, code = (
            (found[1] if (found := p.search(str(error))) else "") for p in (_STATUS, _CODE)
        )
        if (
            isinstance(error, FileNotFoundError)
            and is_absence_possible
            and code not in _NO_CONTAINER
        ):
            raise ObjectNotFound(key) from None
        # Azurite answers a range that begins just at the end with one that ends before it begins.
        is_past_the_end = status == "416" or _EMPTY_RANGE.search(str(error))
        kind = _PastTheEnd if is_past_the_end else StoreError
        cause = f"HTTP {status} {code}".rstrip() if status else "the store gave no usable answer"
        raise kind(f"cannot {action} {key}: {cause}") from None
