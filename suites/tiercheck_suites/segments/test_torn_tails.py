"""CHAOS-15: a crash may leave a part of a batch at the end of a log, which was never acknowledged.

A kill alone seldom does that, since the page cache survives it. So the check writes the torn bytes
itself, just before the kill.
"""

from collections.abc import Callable
from functools import partial

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Log,
    Record,
    Waits,
    build_batch,
    expect,
    expect_equal,
    expect_records,
    full_profile,
    needs,
    nothing,
    own_cluster,
    requirement,
)
from tiercheck_suites.segments.files import segment_folder, segment_sizes

_HEADER_BYTES = 61
_SECTOR_BYTES = 512
_VALUE_BYTES = 3 * _SECTOR_BYTES


def _with_unwritten_sectors(batch: bytes, position: int) -> bytes:
    """The file has grown to its full size, but its last sectors never reached the disk."""
    written_bytes = 2 * _SECTOR_BYTES - position % _SECTOR_BYTES
    return batch[:written_bytes].ljust(len(batch), b"\0")


# Each takes the next batch and its place in the file, and gives what a crash has left of it.
_TEARS: dict[str, Callable[[bytes, int], bytes]] = {
    "a part of the offset": lambda batch, _: batch[:7],
    "all but a byte of the header": lambda batch, _: batch[: _HEADER_BYTES - 1],
    "just the header": lambda batch, _: batch[:_HEADER_BYTES],
    "half of the batch": lambda batch, _: batch[: len(batch) // 2],
    "all but the last byte": lambda batch, _: batch[:-1],
    "nothing but zeros": lambda batch, _: bytes(len(batch)),
    "zeros in its last sectors": _with_unwritten_sectors,
    "zeros that reach beyond it": lambda batch, _: batch[:-20].ljust(2 * len(batch), b"\0"),
}


def _tear(cluster: Cluster, log: Log, tear: Callable[[bytes, int], bytes]) -> None:
    folder, last = segment_folder(log), log.batches()[-1].header
    # The last byte of a batch counts its headers. Without one it is 0, like a byte never written.
    value = cluster.random.randbytes(_VALUE_BYTES).replace(b"\0", b"\1")
    record = Record(0, cluster.now_ms(), b"torn", value, (("last", b"byte"),))
    batch = build_batch([record]).placed(last.last_offset + 1, last.leader_epoch)
    base_offset, size_bytes = segment_sizes(folder).popitem()
    with (folder / f"{base_offset:020d}.log").open("ab") as file:
        file.write(tear(batch.data, size_bytes))


def _expect_recovery(cluster: Cluster, wait: Waits, logs: dict[str, Log]) -> None:
    refusal = cluster.try_restart(kill=True)
    expect(not refusal, "failed-recovery", "the broker to start after the crash", refusal)
    for torn, log in logs.items():
        error = partial(cluster.serving_error, log.topic.name)
        promise = f"the log that ended in {torn} is served again"
        wait.for_promise("topic-unusable", promise, error, nothing)
        end = log.ledger.records[-1].offset + 1
        expect_equal("wrong-offset-answer", f"the log end after {torn}", log.log_end(), end)
        log.write(*log.entries())
        expect_records(f"a scan after {torn}", log.read(0), log.ledger.records)


@requirement("CHAOS-15")
@needs(Capability.SEGMENTS, Control.DATA_FOLDER, Control.RESTART)
@full_profile
@own_cluster({})  # the broker may refuse to start
def test_a_torn_batch_is_dropped_and_the_log_goes_on(cluster: Cluster, wait: Waits) -> None:
    logs = {torn: cluster.plain_log() for torn in _TEARS}
    for torn, log in logs.items():
        log.write_segment()
        log.write(*log.entries())
        _tear(cluster, log, _TEARS[torn])
    wait.witness(f"logs ended in {', '.join(_TEARS)}")
    _expect_recovery(cluster, wait, logs)
    # Torn bytes that were only skipped would now lie in the middle of the log.
    _expect_recovery(cluster, wait, logs)
