"""How long brokers have told this process's clients to hold back.

A quota binds all of a check's clients, on whichever thread or library they run, and a process runs
one check at a time. So there is one account, by which every wait extends its deadline.
"""

import threading
import time

LONGEST_THROTTLING_S = 600  # of one wait or one request, so that endless throttling ends too


class ThrottledTime:
    """Adds up periods of throttling. Those that overlap count once."""

    def __init__(self) -> None:
        self.total_s = 0.0
        self._until_s = float("-inf")
        self._lock = threading.Lock()

    def add(self, seconds: float) -> None:
        """Notes that a client holds back for this long from now on."""
        with self._lock:
            now_s = time.monotonic()
            self.total_s += max(0, now_s + seconds - max(now_s, self._until_s))
            self._until_s = max(self._until_s, now_s + seconds)


THROTTLED = ThrottledTime()
