"""CHAOS-05: a crash may find a checkpoint that the tiers have long overtaken."""

from tiercheck.api import (
    HOUR_MS,
    Capability,
    Cluster,
    Control,
    Waits,
    full_profile,
    needs,
    nothing,
    only_if_owed,
    own_cluster,
    requirement,
)


@requirement("CHAOS-05")
@only_if_owed("CHAOS-02")
@needs(Capability.TIERING, Control.RESTART)
@full_profile
@own_cluster({"replica.high.watermark.checkpoint.interval.ms": HOUR_MS})
def test_a_kill_after_eviction_passed_the_saved_high_watermark(
    cluster: Cluster, wait: Waits
) -> None:
    log = cluster.tiered_log()
    log.fill_remote(1)
    cluster.restart(kill=True)
    wait.for_promise(
        "topic-unusable",
        "the partition is served again",
        lambda: cluster.serving_error(log.topic.name),
        nothing,
        saved_high_watermark="below local start",
    )
    log.write(*log.entries())
    log.expect_ledger()
