"""Runs the clients of a round side by side: in threads, or in turns in virtual time."""

import threading
from collections.abc import Generator
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Protocol, TypeVar

from tiercheck.waiting.clock import Clock

T = TypeVar("T")
# Work that yields the seconds for which it rests, whenever another may have its turn.
Steps = Generator[float, None, T]

_JOIN_S = 10
_LEAST_REST_S = 0.001
_JITTER = 0.3


class Scheduler(Protocol):
    """Runs a director and whatever that starts. What any of them raises ends them all."""

    running: set[str]

    def start(self, name: str, steps: Steps[None]) -> None:
        """Lets this work run beside the rest."""

    def run(self, director: Steps[None]) -> None:
        """Returns when the director has ended, and has then ended the others."""


class ThreadScheduler:
    """Gives each client a thread."""

    def __init__(self) -> None:
        self.running: set[str] = set()
        self._threads: list[threading.Thread] = []
        self._is_over = threading.Event()
        self._crashes: list[Exception] = []

    def start(self, name: str, steps: Steps[None]) -> None:
        """Lets this work run beside the rest."""
        self.running.add(name)
        thread = threading.Thread(target=self._work, args=(name, steps), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def run(self, director: Steps[None]) -> None:
        """Returns when the director has ended, and has then ended the others."""
        try:
            self._take(director)
        finally:
            crashes = list(self._crashes)  # later ones only come of the ending
            self._is_over.set()
            for thread in self._threads:
                thread.join(_JOIN_S)
        if crashes:
            raise crashes[0]

    def _work(self, name: str, steps: Steps[None]) -> None:
        try:
            self._take(steps)
        except Exception as error:
            self._crashes.append(error)
            self._is_over.set()
        finally:
            self.running.discard(name)

    def _take(self, steps: Steps[None]) -> None:
        try:
            for rest_s in steps:
                if self._is_over.wait(rest_s):
                    return
        finally:
            steps.close()


class TurnScheduler:
    """Lets the client go next whose rest ends first. The seed lengthens each rest a little."""

    def __init__(self, clock: Clock, seed: str) -> None:
        self.running: set[str] = set()
        self._clock = clock
        self._seed = seed
        self._serials = count()
        self._due: list[tuple[float, int, str, Steps[None], Random]] = []

    def start(self, name: str, steps: Steps[None]) -> None:
        """Lets this work run beside the rest."""
        self.running.add(name)
        self._queue(0, name, steps, Random(f"{self._seed}:turns of {name}"))

    def run(self, director: Steps[None]) -> None:
        """Returns when the director has ended, and has then ended the others."""
        self.start("director", director)
        try:
            while "director" in self.running:
                due_s, _, name, steps, random = heappop(self._due)
                self._clock.pause(max(0.0, due_s - self._clock.monotonic_s()))
                if (rest_s := next(steps, None)) is None:
                    self.running.discard(name)
                else:
                    self._queue(rest_s, name, steps, random)
        finally:
            for *_, steps, _ in self._due:
                steps.close()

    def _queue(self, rest_s: float, name: str, steps: Steps[None], random: Random) -> None:
        rest_s = max(rest_s, _LEAST_REST_S) * (1 + _JITTER * random.random())
        due_s = self._clock.monotonic_s() + rest_s
        heappush(self._due, (due_s, next(self._serials), name, steps, random))
