"""Which objects hold which batches, in a store whose keys and formats need not tell.

Checks hand in fingerprints of what they wrote. Behind the S3 proxy this also makes out which topic
a request is about, so that the gate's rules and journal work for any broker that speaks S3.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from tiercheck.faults.rules import Action, Operation, Phase, S3Action, StoreCall
from tiercheck.faults.service import GateService
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import remote
from tiercheck.rpc.server import ControlServer
from tiercheck.stores.base import ObjectNotFound, ObjectStore, StoredObject
from tiercheck.stores.fingerprints import Fingerprint
from tiercheck.stores.proxied import ProxiedStore
from tiercheck.stores.proxy.requests import RequestKind, StoreRequest

_MAX_OBJECT_BYTES = 128 * 1024 * 1024
_OPERATIONS = {
    RequestKind.WRITE: Operation.COPY,
    RequestKind.READ: Operation.READ_SEGMENT,
    RequestKind.DELETE: Operation.DELETE,
}

ObjectsOf = Callable[[str, str], list[StoredObject]]  # by a topic's name and ID


class Holding(msgspec.Struct, frozen=True):
    """The batches of one partition in one object."""

    key: str
    partition: int
    first_offset: int
    last_offset: int
    read_at_s: tuple[float, ...] = ()  # by the monotonic clock, which all processes share
    is_shared: bool = False  # the object also holds batches of another topic


@dataclass
class _Object:
    data: bytes
    found: defaultdict[str, list[Fingerprint]] = field(default_factory=lambda: defaultdict(list))
    searched: dict[str, int] = field(default_factory=dict)  # how many of each topic's fingerprints
    lock: threading.Lock = field(default_factory=threading.Lock)  # a long search holds up no other


class StoreWatch:
    """Tells whose object a key or a request is about, by the batches that checks wrote."""

    def __init__(
        self,
        store: ObjectStore,
        objects_of: ObjectsOf | None,
        *,
        ignored: Sequence[str] = (),
        key_prefix: str | None = None,
    ) -> None:
        """Without `objects_of`, every object is searched. `key_prefix` is given behind a proxy."""
        self._store = store
        self._objects_of = objects_of
        self._ignored = ignored
        self._key_prefix = key_prefix
        self._lock = threading.Lock()
        self._fingerprints: dict[str, list[Fingerprint]] = {}
        self._coming: dict[str, list[Fingerprint]] = {}  # of each topic's latest write
        self._has_seen_a_write = False
        self._objects: dict[str, _Object] = {}
        self._read_at_s: defaultdict[str, list[float]] = defaultdict(list)
        self._newest_topic_id = ""
        self._appeared_under: dict[str, str] = {}  # the newest topic's ID, by key
        self._ids: defaultdict[str, list[str]] = defaultdict(list)  # by name, the oldest first
        self._keys_before: dict[str, set[str]] = {}  # those of its name when a namesake began
        self._of_thread = threading.local()  # the proxy asks twice about a request, in one thread

    def serve(self, server: ControlServer) -> None:
        """Let the checks' processes call it."""
        server.expose("watch", self.begin, self.note, self.forget, self.holdings, self.keys)
        server.expose("watch", self.announce, self.may_have_missed_uploads)

    def begin(self, topic_id: str) -> None:
        """For a check that runs alone: what appears until its next topic is this one's."""
        self._list_all()
        self._newest_topic_id = topic_id

    def note(self, topic: str, topic_id: str, fingerprints: list[Fingerprint]) -> None:
        """Remember batches that a check wrote, so that they are recognised in objects."""
        if topic_id not in (ids := self._ids[topic]):
            if ids and self._objects_of:
                self._keys_before[topic_id] = {key for key, _ in self._objects_of(topic, topic_id)}
            ids.append(topic_id)
        with self._lock:
            self._fingerprints.setdefault(topic_id, []).extend(fingerprints)

    def announce(self, topic_id: str, fingerprints: list[Fingerprint]) -> None:
        """Remember records that are being written, since a broker may upload before it replies.

        They tell whose a request is, and never that something is stored.
        """
        with self._lock:
            self._fingerprints.setdefault(topic_id, [])
            self._coming[topic_id] = fingerprints

    def may_have_missed_uploads(self) -> bool:
        """False only if the broker is known to have written nothing to its store."""
        return self._key_prefix is None or self._has_seen_a_write

    def forget(self, topic_id: str) -> None:
        """Drop what is remembered of a topic whose check has ended."""
        with self._lock:
            self._fingerprints.pop(topic_id, None)
            self._coming.pop(topic_id, None)
            for held in self._objects.values():
                held.searched.pop(topic_id, None)
            self._objects = {
                key: held
                for key, held in self._objects.items()
                if topic_id not in held.found or len(held.found) > 1
            }

    def holdings(self, topic: str, topic_id: str) -> list[Holding]:
        """Return which objects hold which of the topic's batches."""
        listed = self._objects_of(topic, topic_id) if self._objects_of else self._list_all()
        return [
            replace(holding, is_shared=self._holds_several_topics(key, held))
            for key, size_bytes in listed
            if (held := self._load(key, size_bytes))
            for holding in self._search(key, held, topic_id)
        ]

    def keys(self, topic: str, topic_id: str) -> list[str]:
        """Return the keys of the topic's objects."""
        if self._objects_of:
            return self._apart_from_namesakes(self._objects_of, topic, topic_id)
        holders = {holding.key for holding in self.holdings(topic, topic_id)}
        return [
            key
            for key, _ in self._list_all()
            if key in holders or (self._appeared_under[key] == topic_id and self._is_no_data(key))
        ]

    def decide(self, gate: GateService, request: StoreRequest, *, is_tap: bool) -> S3Action:
        """For the S3 proxy. It `is_tap` unless one around the plugin enforces the rules."""
        self.observe(request)
        for call in self._calls(request):
            if is_tap and gate.ask(call) is not Action.PASS:
                return S3Action.UNAVAILABLE
            if (action := gate.ask_s3(call)) is not S3Action.PASS:
                return action
        return S3Action.PASS

    def observe(self, request: StoreRequest) -> None:
        """Take note of a request that passes the S3 proxy."""
        if isinstance(self._store, ProxiedStore) and request.method not in ("GET", "HEAD"):
            for key in filter(None, self._keys_of(request)):
                self._store.note_change(key)
        if (request.phase, request.kind) == (Phase.AFTER, RequestKind.WRITE):
            self._has_seen_a_write = True
            with self._lock:  # what is written over may keep its size
                for key in self._keys_of(request):
                    self._objects.pop(key, None)
        if (request.phase, request.method) == (Phase.BEFORE, "GET"):
            for key in self._keys_of(request):
                self._read_at_s[key].append(time.monotonic())

    def _keys_of(self, request: StoreRequest) -> list[str]:
        return [whole.removeprefix(self._key_prefix or "") for whole in request.keys]

    def _apart_from_namesakes(self, objects_of: ObjectsOf, topic: str, topic_id: str) -> list[str]:
        """A key without an ID goes by the batches in its object, or else by when it appeared."""
        keys, ids = [key for key, _ in objects_of(topic, topic_id)], self._ids[topic]
        if len(ids) < 2 or topic_id not in ids:
            return keys
        others = (other for other in ids if other != topic_id)
        shared = {key for other in others for key, _ in objects_of(topic, other)}
        owners = {held.key: each for each in ids for held in self.holdings(topic, each)}
        for older, newer in pairwise(ids):
            owners = dict.fromkeys(self._keys_before[newer], older) | owners
        return [key for key in keys if key not in shared or owners.get(key, ids[-1]) == topic_id]

    def _calls(self, request: StoreRequest) -> list[StoreCall]:
        calls = self._calls_about_batches(request)
        if calls or request.method not in ("GET", "HEAD"):
            return calls
        # A listing, or a read of what holds no batch, is how a broker finds its data.
        return [StoreCall(Operation.READ_INDEX, request.phase, "", 0, "", 0, -1)]

    def _calls_about_batches(self, request: StoreRequest) -> list[StoreCall]:
        if (operation := _OPERATIONS.get(request.kind)) is None or request.method == "HEAD":
            return []
        calls = []
        for key in self._keys_of(request):
            if not (topic_ids := self._possible_owners(key)):
                continue
            held = self._body_of(request) if operation is Operation.COPY else self._load(key)
            for topic_id in topic_ids if held else ():
                found = self._search(key, held or _Object(b""), topic_id)
                if operation is Operation.COPY and not found:
                    coming = self._coming.get(topic_id, ())
                    found = self._holdings(key, [c for c in coming if c.is_in(request.body)])
                calls += [
                    StoreCall(operation, request.phase, topic_id, h.partition, key, *_span(h))
                    for h in found
                ]
        return calls

    def _possible_owners(self, key: str) -> list[str]:
        """The topics of running checks, without those that a key which names topics rules out."""
        live = list(self._fingerprints)
        if self._objects_of is None:
            return live
        ids = list(self._ids.items())
        named = {each for topic, namesakes in ids if topic in key for each in namesakes}
        ruled_out = {each for _, namesakes in ids for each in namesakes} - named if named else ()
        return [each for each in live if each not in ruled_out or each in key]

    def _body_of(self, request: StoreRequest) -> _Object:
        """What was searched before the store got it need not be searched again afterwards."""
        held: _Object | None = getattr(self._of_thread, "body", None)
        if held is None or held.data is not request.body:
            held = _Object(request.body)
        self._of_thread.body = held if request.phase is Phase.BEFORE else None
        return held

    def _list_all(self) -> list[StoredObject]:
        newest_topic_id = self._newest_topic_id
        listing = [
            stored
            for stored in self._store.list()
            if not any(fnmatchcase(stored.key, pattern) for pattern in self._ignored)
        ]
        for key, _ in listing:
            self._appeared_under.setdefault(key, newest_topic_id)
        return listing

    def _load(self, key: str, size_bytes: int | None = None) -> _Object | None:
        held = self._objects.get(key)
        if held is not None and size_bytes in (None, len(held.data)):
            return held
        with suppress(ObjectNotFound):
            if size_bytes is None or size_bytes <= _MAX_OBJECT_BYTES:
                held = _Object(self._store.get(key, 0, _MAX_OBJECT_BYTES))
                with self._lock:
                    self._objects[key] = held
                return held
        return None

    def _search(self, key: str, held: _Object, topic_id: str) -> list[Holding]:
        with held.lock:
            searched = held.searched.get(topic_id, 0)
            new = self._fingerprints.get(topic_id, [])[searched:]
            for fingerprint in new:
                if fingerprint.is_in(held.data):
                    held.found[topic_id].append(fingerprint)
            held.searched[topic_id] = searched + len(new)
            found = list(held.found.get(topic_id, ()))
        return self._holdings(key, found) if found else []

    def _holdings(self, key: str, found: list[Fingerprint]) -> list[Holding]:
        return [
            Holding(
                key,
                partition,
                min(each.first_offset for each in found if each.partition == partition),
                max(each.last_offset for each in found if each.partition == partition),
                tuple(self._read_at_s.get(key, ())),
            )
            for partition in sorted({each.partition for each in found})
        ]

    def _holds_several_topics(self, key: str, held: _Object) -> bool:
        topic_ids = {*self._possible_owners(key), *held.found}
        return sum(bool(self._search(key, held, topic_id)) for topic_id in topic_ids) > 1

    def _is_no_data(self, key: str) -> bool:
        held = self._load(key)
        return not held or not any(self._search(key, held, t) for t in list(self._fingerprints))


def _span(holding: Holding) -> tuple[int, int]:
    return holding.first_offset, holding.last_offset


def remote_watch(endpoint: ControlEndpoint) -> StoreWatch:
    """The methods that `StoreWatch.serve` exposes, from a check's process."""
    return remote(StoreWatch, endpoint, "watch")
