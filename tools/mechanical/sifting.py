"""Finds the mutations that the checks catch, by group testing.

Each check runs once, with all the mutations that are still uncaught switched on together. If it
passes, it has caught none of them. If not, it runs again on ever smaller parts of that group. A
mutation is caught only if the check then fails with that one alone, the mutation took effect in
that run, and the check passes on the sound broker.

One mutation may hide another from a check, so the count of catches is a lower bound.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from random import Random

import msgspec

from mechanical.outcomes import Ending, Outcome

# A mutation that keeps this many checks from a verdict would go on to spoil the whole group's runs.
_MAX_DISTURBANCES = 2


@dataclass(frozen=True)
class Suite:
    """Some checks. `run` takes checks and mutations, and stops after one that does not pass."""

    name: str
    batches: Sequence[Sequence[str]]  # the checks of each share one start of the broker
    run: Callable[[Sequence[str], set[int]], list[Outcome]]
    jobs: int = 1
    seconds_alone: float = 0  # for each mutation that had to leave the group
    # Of the group, for each batch. Where checks abound, a random part lets fewer hide each other.
    share: float = 1


class Finding(msgspec.Struct):
    """A check that passes on the sound broker, and does not with one mutation."""

    suite: str
    check: str
    ending: Ending
    summary: str


class Progress(msgspec.Struct):
    """All that is known so far. A measurement that was stopped goes on from this."""

    findings: dict[int, list[Finding]] = {}
    reached: set[int] = set()
    differed: dict[str, dict[str, set[int]]] = {}  # by suite and check, for each that has run
    passes_when_sound: dict[str, bool] = {}  # by check
    tried_alone: dict[str, set[int]] = {}  # by suite

    def verdict_on(self, number):
        """The finding that says most about a mutation, or None for a survivor."""
        findings = self.findings.get(number, [])
        decisive = (each for each in findings if each.ending in (Ending.FAIL, Ending.NOT_READY))
        return next(decisive, findings[0] if findings else None)

    def ever_differed(self):
        return {n for checks in self.differed.values() for each in checks.values() for n in each}


class Postponed(Exception):
    """The measurement cannot go on now. Its progress has been saved."""


class Sifter:
    """Runs one suite on a sample. `file_of` gives the file of each mutation that there is."""

    def __init__(self, suite, sample, file_of, progress, save, deadline_s=float("inf")):
        self._suite = suite
        self._sample = sample
        self._file_of = file_of
        self._progress = progress
        self._save = save
        self._deadline_s = deadline_s
        self._lock = threading.RLock()
        self._differed = progress.differed.setdefault(suite.name, {})
        self._tried_alone = progress.tried_alone.setdefault(suite.name, set())
        # In how many checks each mutation has differed without being caught.
        self._escapes = Counter(n for each in self._differed.values() for n in each)
        self._has_escaped = progress.ever_differed()

    def run(self):
        try:
            with ThreadPoolExecutor(self._suite.jobs) as pool:
                list(pool.map(self._run_batch, self._suite.batches))
                outcasts = set(filter(self._is_open, self._sample)) - self._group(self._sample)
                list(pool.map(self._run_alone, sorted(outcasts - self._tried_alone)))
        finally:
            self._checkpoint()

    def _run_batch(self, checks):
        random = Random(checks[0])
        chosen = [number for number in self._sample if random.random() < self._suite.share]
        while left := [check for check in checks if check not in self._differed]:
            group = self._group(chosen)
            for outcome in self._run(left, group):
                if outcome.ending is not Ending.PASS:
                    self._narrow(outcome, group)
                with self._lock:
                    self._differed[outcome.check] = outcome.differed
                    self._escapes.update(outcome.differed)
                    self._has_escaped |= outcome.differed & group
            self._checkpoint()

    def _run_alone(self, number):
        """The checks that do most in the mutation's own file go first."""
        file, until_s = self._file_of[number], time.monotonic() + self._suite.seconds_alone
        left = sorted(
            (check for check, differed in self._differed.items() if number in differed),
            key=lambda check: -sum(self._file_of[n] == file for n in self._differed[check]),
        )
        while left and self._is_open(number) and time.monotonic() < until_s:
            (outcome,) = self._run([left.pop(0)], {number})
            if outcome.ending is Ending.FAIL:
                self._try(outcome.check, {number})  # like any other catch, it must fail twice
        with self._lock:
            self._tried_alone.add(number)

    def _narrow(self, outcome, group):
        """Finds out which of the group keep the check from passing."""
        if not self._passes_when_sound(outcome.check):
            return
        suspects = outcome.differed & group
        if suspects != self._group(suspects):  # another job has found one of them meanwhile
            parts = []
        elif not (parts := self._likeliest_parts(suspects)):
            return
        for part in (*parts, group.difference(*parts)):
            if part := self._group(part):
                self._try(outcome.check, part)

    def _likeliest_parts(self, suspects):
        """A mutation that many checks have passed with is seldom the cause."""
        untried = suspects - self._has_escaped
        if likeliest := untried | (suspects & self._progress.findings.keys()):
            return [{number} for number in sorted(likeliest)]
        if not (ranked := sorted(suspects, key=lambda number: (self._escapes[number], number))):
            return []
        most_escapes = 2 * self._escapes[ranked[0]]
        half = ranked[: max(1, len(ranked) // 2)]
        return [set(takewhile(lambda number: self._escapes[number] <= most_escapes, half))]

    def _try(self, check, part):
        (outcome,) = self._run([check], part)
        if outcome.ending is Ending.PASS:
            with self._lock:
                self._has_escaped |= outcome.differed & part
        elif len(part) > 1:
            self._narrow(outcome, part)
        elif part <= outcome.differed and self._passes_when_sound(check):
            finding = Finding(self._suite.name, check, outcome.ending, outcome.summary)
            with self._lock:
                self._progress.findings.setdefault(min(part), []).append(finding)

    def _passes_when_sound(self, check):
        if check not in self._progress.passes_when_sound:
            (outcome,) = self._run([check], set())
            with self._lock:
                self._progress.passes_when_sound[check] = outcome.ending is Ending.PASS
        return self._progress.passes_when_sound[check]

    def _run(self, checks, switched_on):
        if time.monotonic() > self._deadline_s:
            raise Postponed("the time is up")
        outcomes = self._suite.run(checks, switched_on)
        with self._lock:
            self._progress.reached.update(*(each.reached for each in outcomes))
        return outcomes

    def _is_open(self, number):
        finding = self._progress.verdict_on(number)
        return finding is None or finding.ending not in (Ending.FAIL, Ending.NOT_READY)

    def _group(self, numbers):
        """Those of them that may still be switched on together."""
        findings = self._progress.findings
        return {
            number
            for number in numbers
            if self._is_open(number) and len(findings.get(number, ())) < _MAX_DISTURBANCES
        }

    def _checkpoint(self):
        with self._lock:
            self._save(self._progress)
