"""Tables of legal but unusual batches, and how a check writes them as they are."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import pytest

from tiercheck.api import (
    DAY_MS,
    MINUTE_MS,
    YEAR_MS,
    Cluster,
    Codec,
    Entry,
    ErrorCode,
    Inconclusive,
    Log,
    NotApplicable,
    Record,
    Settings,
    build_batch,
    error_name,
    put,
)
from tiercheck_suites.raw_writes import placed, produce

FULL_PROFILE = pytest.mark.tiercheck_full_profile  # `full_profile`, for one case of a check
AHEAD_MS = 30 * MINUTE_MS  # by default Kafka 4 refuses more than an hour
MIB = 1024 * 1024
DOOMED_KEY = b"doomed"

# The last length or count that fits, and the first that does not, in a varint of one and of two
# bytes, and in a signed and an unsigned short.
_LENGTHS = (63, 64, 8191, 8192, 32_767, 32_768, 65_535, 65_536)
# A broker may set bounds to timestamps, codecs and sizes. It must then say so, and not acknowledge.
_REFUSALS = (
    ErrorCode.INVALID_TIMESTAMP,
    ErrorCode.UNSUPPORTED_COMPRESSION_TYPE,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
)


class Case(NamedTuple):
    """One batch. No two records of a table have the same key."""

    name: str
    entries: Sequence[Entry]
    codec: Codec = Codec.NONE


class Table(NamedTuple):
    """Batches, and the size of a segment that has room for the largest."""

    cases: list[Case]
    segment_bytes: int


def edge_table(random: Random, now_ms: int) -> Table:
    """Each field of a record at the ends of its range, within a broker's default limits."""
    data = random.randbytes
    many_headers = tuple((f"h{n % 70}", b"%d" % n if n % 3 else None) for n in range(200))
    odd_headers = (("", b""), ("n" * 300, b"long name"), ("long value", data(66_000)))
    times_ms = (now_ms, 0, 1, 2**31 - 1, 2**31, 2**32, now_ms + AHEAD_MS, now_ms - 2**31)
    cases = [
        Case("an empty key and value", [Entry(b"", b"")]),
        Case("keys of each length", [Entry(data(size), b"value") for size in _LENGTHS]),
        Case("values of each length", [Entry(b"value-%d" % n, data(n)) for n in (1, *_LENGTHS)]),
        Case("many headers", [put("many headers", "value", headers=many_headers)]),
        Case("odd headers", [put("odd headers", "", headers=odd_headers)]),
        Case("distant times", [put(f"at-{at_ms}", "value", at_ms=at_ms) for at_ms in times_ms]),
        Case("many records", [Entry(b"%x" % n, b"") for n in range(8200)]),
        Case("a large record", [Entry(b"large", data(600_000))]),
    ]
    for codec in Codec:
        # Both span several of a codec's blocks. One grows under compression, and one all but goes.
        values = {"random": data(70_000), "zeros": bytes(300_000 if codec else 1)}
        entries = [Entry(f"{codec.name}-{kind}".encode(), value) for kind, value in values.items()]
        cases.append(Case(f"the codec {codec.name.lower()}", entries, codec))
    return Table(cases, 1_000_000)


def extreme_table(random: Random, now_ms: int) -> Table:
    """Batches that outgrow the usual buffers, and the 4 MiB chunks in which plugins read."""
    cases = [
        Case("very many records", [Entry(b"%x" % n, b"") for n in range(66_000)], Codec.LZ4),
        Case("a very large record", [Entry(b"very large", random.randbytes(4 * MIB + 1))]),
        Case("a batch that inflates", [Entry(b"inflates", bytes(5 * MIB))], Codec.ZSTD),
    ]
    return Table(cases, 6 * MIB)


TABLES = [
    pytest.param(edge_table, id="edges"),
    pytest.param(extreme_table, id="extremes", marks=FULL_PROFILE),
]


def time_patterns(now_ms: int) -> dict[str, list[int]]:
    """Ten timestamps in each of the orders that a rule about time may trip over."""
    ahead_ms, old_ms = now_ms + AHEAD_MS, now_ms - 60 * DAY_MS
    return {
        "one ahead, and then the present": [ahead_ms, *[now_ms] * 9],
        "all ahead": [ahead_ms + n for n in range(10)],
        "all equal": [now_ms] * 10,
        "falling by years": [now_ms - n * YEAR_MS for n in range(10)],
        "at the start of the epoch": [1 + n for n in range(10)],
        "behind and ahead in turn": [old_ms, ahead_ms] * 5,
    }


def write_raw(
    cluster: Cluster, log: Log, entries: Sequence[Entry], codec: Codec = Codec.NONE
) -> list[Record]:
    """Writes one batch that no client has touched. It gives no records if that is refused."""
    now_ms = cluster.now_ms()
    dated = [e._replace(timestamp_ms=now_ms) if e.timestamp_ms is None else e for e in entries]
    records = [
        Record(delta, entry.timestamp_ms or 0, entry.key, entry.value, entry.headers)
        for delta, entry in enumerate(dated)
    ]
    log.announce(dated)
    error, offset = produce(cluster, log, build_batch(records, codec=codec))
    if error in _REFUSALS:
        return []
    if error:
        raise Inconclusive(f"the broker refused a write with {error_name(error)}")
    log.ledger.add(written := placed(records, offset))
    return written


def write_cases(cluster: Cluster, log: Log, cases: Sequence[Case]) -> list[list[Record]]:
    """Gives the records of each batch that was taken, and names those batches in a witness."""
    written = {case.name: write_raw(cluster, log, case.entries, case.codec) for case in cases}
    taken = [name for name, records in written.items() if records]
    cluster.wait.witness(f"the broker took batches with {', '.join(taken) or 'these'}", bool(taken))
    log.write(*log.entries(1))  # a filler is dated like the record before it
    return [written[name] for name in taken]


def log_for(cluster: Cluster, table: Table, settings: Settings) -> Log:
    """A new log with these settings that has room for the table's batches."""
    if table.segment_bytes <= MIB:
        return cluster.create_topic(settings, segment_bytes=table.segment_bytes).logs[0]
    # A filler must fit too, and it may be somewhat larger than the broker's smallest segment.
    filler_bytes = max(table.segment_bytes, cluster.dialect.sealing_for(settings).segment_bytes)
    wanted, name = {**settings, "max.message.bytes": filler_bytes * 9 // 8}, cluster.new_name()
    answer = cluster.try_create_topic(wanted, name=name, segment_bytes=table.segment_bytes)
    if not answer.accepted:
        raise NotApplicable(f"the broker takes no topic for such large batches: {answer}")
    return cluster.open_topic(name, segment_bytes=table.segment_bytes).logs[0]
