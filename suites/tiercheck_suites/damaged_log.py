"""A compacted log with a batch that has been damaged on the disk."""

from collections.abc import Callable

from tiercheck.api import Cluster, Log, NotRun, Record, cleaning_paused, put

_VALUE = "a value that the disk will change"
_LENGTH_AT = 8  # in a batch, after its base offset


def overlong(batch: bytes) -> bytes:
    """Makes the batch claim more bytes than its segment has."""
    return batch[:_LENGTH_AT] + (2**24).to_bytes(4, "big") + batch[_LENGTH_AT + 4 :]


def one_bit_flipped(batch: bytes) -> bytes:
    """Changes a value, so that the batch fails its checksum."""
    return batch.replace(_VALUE.encode(), _VALUE.capitalize().encode())


def damaged_log(cluster: Cluster, damage: Callable[[bytes], bytes]) -> tuple[Log, Record]:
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
