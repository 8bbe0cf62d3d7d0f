"""CHAOS-16: the cleaner meets a batch that has been damaged on the disk."""

from collections.abc import Callable

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Log,
    NotRun,
    PromiseBroken,
    Record,
    cleaning_paused,
    disruptive,
    expect,
    expect_cleaned,
    expect_present,
    full_profile,
    let_cleaner_run,
    needs,
    put,
    requirement,
)
from tiercheck_suites.superseding import overwrite

pytestmark = needs(Capability.COMPACTION, Control.DATA_FOLDER)

_VALUE = "a value that the disk will change"
_LENGTH_AT = 8  # in a batch, after its base offset


def _overlong(batch: bytes) -> bytes:
    return batch[:_LENGTH_AT] + (2**24).to_bytes(4, "big") + batch[_LENGTH_AT + 4 :]


def _one_bit_flipped(batch: bytes) -> bytes:
    return batch.replace(_VALUE.encode(), _VALUE.capitalize().encode())


def _damaged_log(cluster: Cluster, damage: Callable[[bytes], bytes]) -> tuple[Log, Record]:
    """The cleaner has a reason to rewrite the damaged batch. Gives the record that it must keep."""
    log = cluster.compacted_log()
    with cleaning_paused(log):
        log.write(put("first", "value"))
        kept, _ = log.write(put("kept", _VALUE), put("key", "older"))
        log.write(put("key", "newer"))
        log.seal()
        batch = log.fetch(kept.offset, partition_max_bytes=1).batches[0].data
        files = [file for file in log.data_folder().glob("*.log") if batch in file.read_bytes()]
        if not files:
            raise NotRun("the broker keeps no segment file with the batch as it serves it")
        try:
            with files[0].open("r+b") as segment:  # in place, since the broker holds it open
                segment.seek(segment.read().index(batch))
                segment.write(damage(batch))
        except PermissionError as error:
            raise NotRun(f"the broker's files cannot be changed: {error.strerror}") from None
    cluster.wait.witness(f"the batch at offset {kept.offset} was changed on the disk")
    return log, kept


@requirement("CHAOS-16")
@full_profile
@disruptive
def test_a_damaged_log_stops_the_cleaning_of_no_other(cluster: Cluster) -> None:
    damaged, _ = _damaged_log(cluster, _overlong)
    later = damaged.write(put("later", "value"))
    log = cluster.compacted_log()
    for key in ("first", "second"):  # the damaged log may have its turn after the first pass
        older, _ = overwrite(log, key)
        log.seal()
        expect_cleaned(log, [older], "a value in a log beside a damaged one")
    expect_present("a scan past the damaged segment", damaged.read(later[0].offset), later)


@requirement("CHAOS-16")
@full_profile
@disruptive
def test_the_cleaner_gives_a_damaged_batch_no_new_checksum(cluster: Cluster) -> None:
    log, kept = _damaged_log(cluster, _one_bit_flipped)
    let_cleaner_run(cluster, alongside=[log])
    try:
        reply = cluster.probe.fetch({log.name: kept.offset}, partition_max_bytes=1)[log.name]
    except PromiseBroken as error:
        if error.violations[0].kind != "corrupt-batch":
            raise
        cluster.wait.witness("the batch still fails its checksum, so a consumer can tell")
        return
    served = [r for batch in reply.batches for r in batch.records() if r.offset == kept.offset]
    expect(
        served in ([], [kept]),
        "changed-record",
        "the record as it was written, an error, or a batch that fails its checksum",
        f"the values {[record.value for record in served]} under a valid checksum",
        after="a pass over a damaged batch",
    )
