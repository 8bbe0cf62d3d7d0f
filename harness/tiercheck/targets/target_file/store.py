"""A described broker's store: one that we start for it, or a running cluster's own, only read."""

import glob
import re
from contextlib import ExitStack, closing
from fnmatch import fnmatchcase
from functools import partial

from tiercheck.config.placeholders import fill
from tiercheck.config.secret import Secret
from tiercheck.errors import TargetUnavailable
from tiercheck.faults.rules import S3Action
from tiercheck.kafka.cluster_handle import Control, StoreLocation
from tiercheck.rpc.server import ControlServer
from tiercheck.stores.base import ObjectStore, StoredObject, StoreError
from tiercheck.stores.kinds import (
    BACKENDS,
    KEY_PREFIX_PLACEHOLDERS,
    AnyPlace,
    backend_of,
    open_store,
)
from tiercheck.stores.layouts import LAYOUTS
from tiercheck.stores.proxied import ProxiedStore
from tiercheck.stores.proxy.requests import StoreRequest, by_segment
from tiercheck.stores.watch import ObjectsOf, StoreWatch
from tiercheck.targets.base import Site
from tiercheck.targets.side_servers import SiteServers
from tiercheck.targets.target_file.description import LayoutName, Store, StoreKind
from tiercheck.wire.ids import parse_id


class DescribedStore(SiteServers):
    """The store of a target file, with a watch that finds batches in its objects."""

    def __init__(
        self,
        site: Site,
        described: Store,
        *,
        plugin: str,
        own_place: AnyPlace | None = None,
        has_plugin_tap: bool = False,
    ) -> None:
        """Without a tap around the plugin, the S3 proxy enforces the gate's rules."""
        super().__init__(site)
        self.values: dict[str, str] = {}  # of its placeholders
        self.secrets: list[Secret] = []
        self.location: StoreLocation | None = None
        self._opened = ExitStack()
        self._has_telling_keys = described.layout is LayoutName.THREE_OBJECT
        if described.kind is StoreKind.NONE:
            return
        place, proxy_port = own_place, None
        if place is None:
            started, proxy_port = self._add_store(site, has_faults=described.faults)
            if started.proxy is not None:
                started.proxy.ask, started.proxy.shows_bodies = self._decide, True
            self.values = BACKENDS[site.store].values(started.place, proxy_port)
            self.values |= dict.fromkeys(KEY_PREFIX_PLACEHOLDERS, described.prefix)
            place = BACKENDS[site.store].within(started.place, described.prefix)
        self._is_tap = Control.S3_FAULTS in self.controls and not has_plugin_tap
        self.secrets += backend_of(place).secrets(place)
        self._store = self._opened.enter_context(open_store(place))
        store = ProxiedStore(self._store) if proxy_port else self._store
        self._watch = StoreWatch(
            store,
            _objects_of(described, store),
            ignored=described.ignored_keys,
            key_prefix=described.prefix if proxy_port else None,
        )
        self._watch.serve(server := self._opened.enter_context(closing(ControlServer())))
        self.controls |= {Control.STORE, *([Control.GATE] if self._is_tap else [])}
        self.location = StoreLocation(
            place,
            described.layout,
            plugin,
            watch=server.endpoint,
            is_anonymous=described.layout is LayoutName.OPAQUE and not described.topic_keys,
            is_tapped_by_proxy=self._is_tap,
            has_proxy=proxy_port is not None,
        )

    def start(self) -> None:
        """Start the servers, and prove that the store can be listed."""
        super().start()
        try:
            if self.location is not None:
                self._store.list("tiercheck-no-such-prefix/")
        except StoreError as error:
            raise TargetUnavailable(f"the store cannot be listed: {error}") from None

    def stop(self) -> None:
        """End the watch and the servers."""
        self._opened.close()
        super().stop()

    def _decide(self, request: StoreRequest) -> S3Action:
        if self._has_telling_keys and not self._is_tap:  # they name an index too, as no batch does
            self._watch.observe(request)
            return by_segment(self._gate.ask_s3)(request)
        return self._watch.decide(self._gate, request, is_tap=self._is_tap)


def _objects_of(described: Store, store: ObjectStore) -> ObjectsOf | None:
    if described.layout is not LayoutName.OPAQUE:
        return LAYOUTS[described.layout](store).objects
    return partial(_matching, store, described.topic_keys) if described.topic_keys else None


def _matching(
    store: ObjectStore, patterns: tuple[str, ...], topic: str, topic_id: str
) -> list[StoredObject]:
    names = {"topic": topic, "topic_id": topic_id, "topic_uuid": str(parse_id(topic_id))}
    found = set()
    for pattern in (fill(each, lambda name: glob.escape(names[name])) for each in patterns):
        listed = store.list(re.split(r"[*?\[]", pattern, maxsplit=1)[0])
        found |= {stored for stored in listed if fnmatchcase(stored.key, pattern)}
    return sorted(found)
