"""What stands around a broker: its store, and Toxiproxy's links if the site asks for them.

client -> [Toxiproxy] -> broker -> [Toxiproxy] -> the store's proxy -> the store
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tiercheck.config.scrubbing import Scrubber
from tiercheck.faults.service import local_gate, remote_gate
from tiercheck.faults.toxics import Link
from tiercheck.infra.side_server import SideServer
from tiercheck.infra.toxiproxy_server import ToxiproxyServer
from tiercheck.kafka.cluster_handle import Control, StoreLocation
from tiercheck.stores.backend import StoreServer
from tiercheck.stores.kinds import BACKENDS
from tiercheck.stores.proxy.requests import by_segment
from tiercheck.stores.proxy.server import StoreProxy
from tiercheck.targets.base import Site


@dataclass(frozen=True)
class GuestPlugin:
    """Someone else's plugin in our broker. It brings its own store, and may print secrets."""

    store: StoreLocation | None  # None if its objects cannot be read
    environment: Mapping[str, str]
    scrubber: Scrubber


class SiteServers:
    """The Toxiproxy and the store of one site, which start before its broker and stop after it."""

    def __init__(self, site: Site) -> None:
        self.controls: set[Control] = set()
        self.store_link: Link | None = None
        self.toxiproxy: ToxiproxyServer | None = None
        self._gate_endpoint = site.gate
        self._gate = remote_gate(site.gate)
        self._proxies: list[StoreProxy] = []
        self._servers: list[SideServer] = []
        if site.toxiproxy is not None:
            log = site.log_folder / f"{site.name}-toxiproxy.log"
            self.toxiproxy = ToxiproxyServer(site.toxiproxy, site.work_folder, log)
            self._servers.append(self.toxiproxy)

    def add(self, server: SideServer) -> None:
        """Start, stop and watch a further server with these."""
        self._servers.append(server)

    def start(self) -> None:
        """Return once each of them answers."""
        # Four calls by HTTP to this same process would take longer than the request they are about.
        if gate := local_gate(self._gate_endpoint):
            self._gate = gate
            for proxy in self._proxies:
                proxy.lag = gate.proxy_lag
        for server in self._servers:
            server.start()

    def stop(self) -> None:
        """End their processes for good."""
        for server in self._servers:
            server.stop()

    def failure(self) -> str | None:
        """Tell of the first that has died."""
        return next(filter(None, (server.failure() for server in self._servers)), None)

    def _add_store(
        self, site: Site, *, has_faults: bool = True
    ) -> tuple[StoreServer[Any], int | None]:
        """Return a new store, and the port of the first proxy on a broker's way to it."""
        log = site.log_folder / f"{site.name}-{site.store}.log"
        server = BACKENDS[site.store].server(site.work_folder / "store", log)
        self._servers.append(server)
        if server.proxy is None:
            return server, None
        self._proxies.append(server.proxy)
        if has_faults:
            self.controls.add(Control.S3_FAULTS)
            if self.toxiproxy is not None:
                self.store_link = self.toxiproxy.add_link("store", server.proxy.port)
                self.controls.add(Control.STORE_LINK)
        return server, (self.store_link or server.proxy).port


class SideServers(SiteServers):
    """Those of a built-in target, with the settings that lead its plugin to the store."""

    def __init__(
        self,
        site: Site,
        *,
        layout: str,
        plugin: str,
        proxied_port: int | None,
        guest: GuestPlugin | None = None,
    ) -> None:
        """`proxied_port` is that of the broker's listener for clients behind Toxiproxy."""
        super().__init__(site)
        self.settings: dict[str, str] = {}
        self.client_link: Link | None = None
        if self.toxiproxy is not None and proxied_port is not None:
            self.client_link = self.toxiproxy.add_link("client", proxied_port)
            self.controls.add(Control.CLIENT_LINK)
        if guest is not None:
            self.store = guest.store
        else:
            server, proxy_port = self._add_store(site)
            if server.proxy is not None:
                server.proxy.ask = by_segment(lambda call: self._gate.ask_s3(call))
            self.store = StoreLocation(server.place, layout, plugin)
            self.settings |= BACKENDS[site.store].broker_settings(server, proxy_port)
        if self.store is not None:
            self.controls.add(Control.STORE)
