"""Draws batches. Each scenario strains a few of a record's fields, and leaves the rest ordinary."""

from collections.abc import Sequence
from enum import Enum, auto
from random import Random
from typing import Any

from msgspec.structs import replace

from tiercheck.checks.cluster import DAY_MS, HOUR_MS, MINUTE_MS, YEAR_MS
from tiercheck.scenarios.drawing.demands import Demand
from tiercheck.scenarios.steps import Put, ValueKind


class Strain(Enum):
    """A part of the record format that a scenario takes to its edges."""

    ODD_KEYS = auto()
    COLLIDING_KEYS = auto()
    HEADERS = auto()
    SIZES = auto()
    LONG_FIELDS = auto()
    HUGE_FIELDS = auto()
    MANY_RECORDS = auto()
    VERY_MANY_RECORDS = auto()
    TIMES = auto()
    NO_TIMES = auto()


_EDGE = frozenset({Demand.KAFKAS_DESIGN, Demand.NO_KNOWN_EDGES})
_BULK = frozenset({Demand.KAFKAS_DESIGN, Demand.TIME})
# For each: the share of scenarios that have it, what it demands, and the segment that it needs.
_STRAINS: dict[Strain, tuple[float, frozenset[Demand], int]] = {
    Strain.ODD_KEYS: (0.15, frozenset(), 0),
    Strain.COLLIDING_KEYS: (0.03, _EDGE, 0),
    Strain.HEADERS: (0.15, frozenset(), 0),
    Strain.SIZES: (0.15, frozenset(), 0),
    Strain.LONG_FIELDS: (0.06, frozenset({Demand.KAFKAS_DESIGN}), 200_000),
    Strain.HUGE_FIELDS: (0.02, _BULK, 1_000_000),
    Strain.MANY_RECORDS: (0.15, frozenset(), 0),
    Strain.VERY_MANY_RECORDS: (0.01, _BULK, 400_000),
    Strain.TIMES: (0.3, frozenset(), 0),
    Strain.NO_TIMES: (0.06, _EDGE, 0),
}
_VALUE_KINDS: Sequence[ValueKind] = ("value", "value", "value", "tombstone", "tombstone", "empty")
_KEYS = (*(0, 1, 2, 3, 4) * 6, None)
# The last length or count that fits, and the first that does not, in a varint of one and of two
# bytes, and in a signed and an unsigned short.
_SHORT_LENGTHS = (63, 64, 65, 255, 256, 257, 300, 1000)
_LONG_LENGTHS = (8191, 8192, 32_767, 32_768, 32_769, 65_535, 65_536)
_EARLY_TIMES_MS = (0, 1, 2**31 - 1, 2**31, 2**32)
AHEAD_MS = 30 * MINUTE_MS  # by default Kafka 4 refuses more than an hour
_REMEMBERED_MS = DAY_MS // 4  # a broker may forget a producer whose records are a day old


def draw_strains(random: Random, meets: frozenset[Demand]) -> frozenset[Strain]:
    """The strains of one scenario."""
    drawn = [strain for strain, (share, _, _) in _STRAINS.items() if random.random() < share]
    return frozenset(strain for strain in drawn if _STRAINS[strain][1] <= meets)


def segment_bytes_for(strains: frozenset[Strain]) -> int | None:
    """The size of a segment with room for such batches, or None if any will do."""
    return max((_STRAINS[strain][2] for strain in strains), default=0) or None


def aged(records: Sequence[Put], by_ms: int) -> tuple[Put, ...]:
    """The same records, that much older."""
    return tuple(replace(record, age_ms=record.age_ms + by_ms) for record in records)


def for_a_producer(records: Sequence[Put]) -> tuple[Put, ...]:
    """The same records, with times that leave the broker no right to forget their producer."""
    return tuple(
        put if put.age_ms <= _REMEMBERED_MS and put.at_ms is None else _dated(put, 2 * HOUR_MS)
        for put in records
    )


class RecordDraws:
    """Draws the batches of one scenario, whose limits of time are all `limit_ms`."""

    def __init__(self, random: Random, strains: frozenset[Strain], limit_ms: int) -> None:
        self._random = random
        self._strains = strains
        self._limit_ms = limit_ms

    def batch(self, least: int = 1) -> tuple[Put, ...]:
        """Mostly all old or all recent, or no segment would ever be old enough to expire."""
        random = self._random
        if self._now(Strain.TIMES) or self._now(Strain.NO_TIMES):
            return self.dated_batch()
        puts = self._puts(random.randint(least, 4))
        return aged(puts, random.choice([0, 0, 0, 0, 2 * self._limit_ms, YEAR_MS]))

    def dated_batch(self) -> tuple[Put, ...]:
        """A batch with times at the edges: all alike, or each record's its own."""
        puts, time = self._puts(self._random.randint(1, 4)), self._time()
        if self._random.random() < 0.5:
            return tuple(replace(put, **time) for put in puts)
        return tuple(replace(put, **self._time()) for put in puts)

    def age_ms(self) -> int:
        """An age at, around or far from the scenario's limit."""
        limit_ms = self._limit_ms
        young = [0, 0, 5, limit_ms // 2, limit_ms - 20_000, -AHEAD_MS, -AHEAD_MS]
        old = [limit_ms + 1, limit_ms + 10_000, 2 * limit_ms, 2 * limit_ms, YEAR_MS]
        far = [2**31 - 1, 2**31, 2**32, -10 * YEAR_MS]
        return self._random.choice(self._random.choice([young, young, old, old, far]))

    def _time(self) -> dict[str, int]:
        if self._now(Strain.NO_TIMES):
            return {"at_ms": -1}
        if self._random.random() < 0.08:
            return {"at_ms": self._random.choice(_EARLY_TIMES_MS)}
        return {"age_ms": self.age_ms()}

    def _now(self, strain: Strain, share: float = 0.5) -> bool:
        return strain in self._strains and self._random.random() < share

    def _puts(self, count: int) -> list[Put]:
        choice = self._random.choice
        puts = [
            Put(choice(_KEYS), choice(_VALUE_KINDS), choice((0, 5, 2, 9)), choice((20, 150)))
            for _ in range(count)
        ]
        return [replace(put, **self._edges(is_first=not n)) for n, put in enumerate(puts)]

    def _edges(self, *, is_first: bool) -> dict[str, Any]:
        """What is large goes into a batch's first record alone, so that the batch fits."""
        choice, edges = self._random.choice, dict[str, Any]()
        if self._now(Strain.ODD_KEYS, 0.7):
            binary, long = {"key_kind": "binary"}, {"key_bytes": 300}
            edges |= choice([binary, binary, long, long, {"key_kind": "empty"}, {"key_bytes": 64}])
        if self._now(Strain.COLLIDING_KEYS):
            edges["key_kind"] = "md5-collision"
        if self._now(Strain.HEADERS):
            edges |= {"headers": choice([1, 3, 4, 63, 64, 65]), "header_bytes": choice([0, 0, 64])}
        if self._now(Strain.SIZES):
            edges["size_bytes"] = choice([0, *_SHORT_LENGTHS, 1900, 3000, 5000])
            edges["is_random"] = choice([False, True])
        if is_first and self._now(Strain.LONG_FIELDS, 0.7):
            field = choice(["key_bytes", "key_bytes", "size_bytes", "header_bytes"])
            edges |= {field: choice(_LONG_LENGTHS), "is_random": choice([False, True])}
        if is_first and self._now(Strain.HUGE_FIELDS):
            edges |= {"size_bytes": choice([300_000, 600_000, 600_000, 2**20]), "value": "value"}
            edges["is_random"] = choice([False, True])
        if is_first and self._now(Strain.MANY_RECORDS):
            edges = {"count": choice([7, 12, 40, 63, 64, 65]), "size_bytes": 0}
        if is_first and self._now(Strain.VERY_MANY_RECORDS, 0.3):
            edges = {"count": choice([8192, 8193, 8193]), "size_bytes": 0}
        return edges


def _dated(put: Put, age_ms: int) -> Put:
    return replace(put, age_ms=age_ms, at_ms=None)
