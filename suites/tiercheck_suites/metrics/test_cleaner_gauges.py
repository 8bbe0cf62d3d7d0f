"""MET-10: the cleaner's gauges, which are the broker's and not a topic's."""

from tiercheck.api import (
    COMPACTED,
    Capability,
    Cluster,
    Control,
    Metric,
    cleaning_paused,
    full_profile,
    let_cleaner_run,
    needs,
    own_cluster,
    put,
    requirement,
)
from tiercheck_suites.damaged_log import damaged_log, overlong

pytestmark = needs(Capability.COMPACTION, Control.METRICS)

_BYTES_PER_KEY, _KEYS_THAT_FIT = 24, 44_000  # Kafka's least map has 1 MiB
_KEYS, _ROOMY_SEGMENT_BYTES = 17_600, 512 * 1024


def _expect_a_pass_shown(cluster: Cluster, when: str) -> None:
    log = cluster.create_topic(COMPACTED, segment_bytes=_ROOMY_SEGMENT_BYTES).logs[0]
    with cleaning_paused(log):
        older = log.write(put("key-0", "older"))
        cluster.writer().write_in_bulk(log.name, (put(f"key-{n}", "") for n in range(_KEYS)))
        log.seal()
        cluster.metrics.expect(f"before a pass {when}", {Metric.DIRTY_PERCENT: 100})
    log.wait_until_removed(older, "a pass has ended")  # a further pass would change the gauges
    prompt_ms = cluster.wait.deadlines.prompt_s * 1000
    at_rest = {
        Metric.DIRTY_PERCENT: (0, 0),
        Metric.DEAD_CLEANERS: (0, 0),
        Metric.CLEANER_IDLE_MS: (0, prompt_ms),
    }
    cluster.metrics.expect(f"after a pass {when}", at_rest)
    cluster.metrics.expect_served(f"after a pass {when}", *at_rest)
    percent = 100 * _KEYS // _KEYS_THAT_FIT  # a broker may keep some of its map free
    cluster.metrics.expect(
        f"after a pass {when}", {Metric.KEY_MAP_PERCENT: (percent, percent + 10)}
    )
    log.topic.delete()


@requirement("MET-10")
@full_profile
@own_cluster({"log.cleaner.dedupe.buffer.size": _BYTES_PER_KEY * _KEYS_THAT_FIT})
def test_the_gauges_show_a_pass_of_the_cleaner(cluster: Cluster) -> None:
    _expect_a_pass_shown(cluster, "of the cleaner")


@requirement("MET-10")
@full_profile
@own_cluster({})
def test_the_gauges_outlast_new_settings_for_the_cleaner(cluster: Cluster) -> None:
    cluster.set_broker_defaults({"log.cleaner.dedupe.buffer.size": _BYTES_PER_KEY * _KEYS_THAT_FIT})
    _expect_a_pass_shown(cluster, "under new settings")


@requirement("MET-10")
@needs(Control.DATA_FOLDER)
@full_profile
@own_cluster({})
def test_a_log_that_cannot_be_cleaned_is_shown(cluster: Cluster) -> None:
    cluster.metrics.expect("without damage", {Metric.UNCLEANABLE_PARTITIONS: 0})
    log, _ = damaged_log(cluster, overlong)
    let_cleaner_run(cluster)
    truth = {Metric.UNCLEANABLE_PARTITIONS: 1, Metric.DEAD_CLEANERS: 0}
    cluster.metrics.expect("with a damaged log", truth)
    log.topic.delete()
    cluster.metrics.expect("after its deletion", {Metric.UNCLEANABLE_PARTITIONS: 0})
