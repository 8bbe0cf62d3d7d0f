"""The kinds of store that tiercheck can start. A new one is a folder, and a line in this file."""

from contextlib import AbstractContextManager
from functools import reduce
from operator import or_
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeAlias

from tiercheck.stores.backend import StoreBackend
from tiercheck.stores.base import Place, ScannedStore

_CLASSES = (
    "tiercheck.stores.directory.backend:DirectoryBackend",
    "tiercheck.stores.s3.backend:MinioBackend",
    "tiercheck.stores.azure.backend:AzureBackend",
    "tiercheck.stores.gcs.backend:GcsBackend",
    "tiercheck.stores.hdfs.backend:HdfsBackend",
)
BACKENDS: dict[str, StoreBackend[Any]] = {
    backend.name: backend for backend in (resolve_name(name)() for name in _CLASSES)
}
DEFAULT_STORE = "dir"
# A folder needs no server, and a certification has one of its own in ${scratch}.
SERVED_BACKENDS = [backend for name, backend in BACKENDS.items() if name != DEFAULT_STORE]
# Any of them serves with any kind of store.
KEY_PREFIX_PLACEHOLDERS = tuple(
    name for each in BACKENDS.values() for name in each.placeholders if name.endswith(".prefix")
)

if TYPE_CHECKING:
    AnyPlace: TypeAlias = Place | str
else:  # A place travels as JSON, and msgspec decodes only the classes that a type lists.
    AnyPlace = reduce(or_, (backend.place_type for backend in BACKENDS.values()))


def backend_of(place: AnyPlace) -> StoreBackend[Any]:
    """Return the backend of the kind of store that `place` is in."""
    return next(each for each in BACKENDS.values() if isinstance(place, each.place_type))


def open_store(place: AnyPlace) -> AbstractContextManager[ScannedStore]:
    """Return a client for the objects at `place`."""
    return backend_of(place).open(place)
