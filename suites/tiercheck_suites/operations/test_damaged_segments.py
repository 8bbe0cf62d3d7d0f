"""CHAOS-16: the cleaner meets a batch that has been damaged on the disk."""

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    PromiseBroken,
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
from tiercheck_suites.damaged_log import damaged_log, one_bit_flipped, overlong
from tiercheck_suites.superseding import overwrite

pytestmark = needs(Capability.COMPACTION, Control.DATA_FOLDER)


@requirement("CHAOS-16")
@full_profile
@disruptive
def test_a_damaged_log_stops_the_cleaning_of_no_other(cluster: Cluster) -> None:
    damaged, _ = damaged_log(cluster, overlong)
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
    log, kept = damaged_log(cluster, one_bit_flipped)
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
