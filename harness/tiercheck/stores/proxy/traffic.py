"""What has passed a proxy: the totals, and the latest requests one by one."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from tiercheck.stores.proxy.requests import Meaning

_KEPT_EXCHANGES = 200


@dataclass(eq=False)
class Exchange:
    """A request and its reply. It keeps no query and no header that could hold a credential."""

    method: str
    meaning: Meaning
    byte_range: str
    at_s: float = field(default_factory=time.monotonic)
    status: int | None = None
    fault: str = ""
    bytes_to_store: int = 0
    bytes_from_store: int = 0

    def __str__(self) -> str:
        asked = " ".join(filter(None, (self.method, *self.meaning.keys[:3], self.byte_range)))
        sizes = f"{self.bytes_to_store} bytes up, {self.bytes_from_store} down"
        injected = f", injected: {self.fault}" if self.fault else ""
        return f"{asked} -> {self.status or 'no reply'} ({sizes}{injected})"


class Totals(NamedTuple):
    """Requests, and the bytes of their bodies."""

    requests: int = 0
    bytes_to_store: int = 0
    bytes_from_store: int = 0

    def plus(self, exchange: Exchange) -> "Totals":
        """Return the totals with one more exchange."""
        return Totals(
            self.requests + 1,
            self.bytes_to_store + exchange.bytes_to_store,
            self.bytes_from_store + exchange.bytes_from_store,
        )

    def since(self, earlier: "Totals") -> "Totals":
        """Return what has been added."""
        return Totals(*(now - then for now, then in zip(self, earlier, strict=True)))


class Traffic:
    """A proxy's account, which many threads write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: deque[Exchange] = deque(maxlen=_KEPT_EXCHANGES)
        self._open: set[Exchange] = set()
        self._ended = Totals()

    def begin(self, exchange: Exchange) -> None:
        """Note a request that has arrived."""
        with self._lock:
            self._latest.append(exchange)
            self._open.add(exchange)

    def end(self, exchange: Exchange) -> None:
        """Note that nothing more will pass for it."""
        with self._lock:
            self._open.remove(exchange)
            self._ended = self._ended.plus(exchange)

    def totals(self) -> Totals:
        """Return all that has passed, with the requests that are under way."""
        with self._lock:
            totals = self._ended
            for exchange in self._open:
                totals = totals.plus(exchange)
            return totals

    def latest(self) -> list[Exchange]:
        """Return the last requests, oldest first."""
        with self._lock:
            return list(self._latest)
