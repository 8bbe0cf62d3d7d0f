"""How long our own S3 proxy and store have held up a broker's requests, apart from any fault."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A broker must bear a store that takes this long. A fetch may need several requests in 500 ms.
_ORDINARY_REQUEST_S = 0.1
_KEPT_SPANS = 20_000

_Span = tuple[float, float]


class ProxyLag:
    """The periods in which an unusually slow request was in the harness's hands."""

    def __init__(self, monotonic_s: Callable[[], float] = time.monotonic) -> None:
        self._monotonic_s = monotonic_s
        self._lock = threading.Lock()
        self._ended: deque[_Span] = deque(maxlen=_KEPT_SPANS)
        # When each thread's request was taken up and put down, by turns.
        self._under_way: dict[int, list[float]] = {}

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Counts the block as the harness's work on one request."""
        with self._lock:
            self._under_way[threading.get_ident()] = [self._monotonic_s()]
        try:
            yield
        finally:
            with self._lock:
                self._ended += self._spans_if_slow(self._under_way.pop(threading.get_ident()))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves out an injected delay, or a transfer that goes at the broker's pace."""
        turns_s = self._under_way.get(threading.get_ident(), [])
        turns_s.append(self._monotonic_s())
        try:
            yield
        finally:
            turns_s.append(self._monotonic_s())

    def seconds_since(self, since_s: float) -> float:
        """The lag since that time of the monotonic clock. Periods that overlap count once."""
        with self._lock:
            spans = [span for span in self._ended if span[1] > since_s]
            for turns_s in self._under_way.values():
                spans += self._spans_if_slow(turns_s)
        total_s, counted_to_s = 0.0, since_s
        for began_s, ended_s in sorted(spans):
            total_s += max(0, ended_s - max(began_s, counted_to_s))
            counted_to_s = max(counted_to_s, ended_s)
        return total_s

    def _spans_if_slow(self, turns_s: list[float]) -> list[_Span]:
        edges_s = [*turns_s, self._monotonic_s()]
        spans = list(zip(edges_s[::2], edges_s[1::2], strict=False))
        is_slow = sum(ended_s - began_s for began_s, ended_s in spans) > _ORDINARY_REQUEST_S
        return spans if is_slow else []
