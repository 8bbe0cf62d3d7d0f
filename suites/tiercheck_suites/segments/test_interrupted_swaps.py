"""CHAOS-06: a crash may leave the cleaner's copy of a segment beside the segment.

A kill seldom lands in that moment. So the check makes the files itself, under Kafka's names, as
a pass that removes nothing would have left them.
"""

from functools import partial
from itertools import product

from tiercheck.api import (
    PAUSE_CLEANING,
    Capability,
    Cluster,
    Control,
    Log,
    NotApplicable,
    Waits,
    expect,
    full_profile,
    needs,
    nothing,
    only_if_owed,
    only_with,
    own_cluster,
    requirement,
)
from tiercheck_suites.segments.files import segment_folder

# The suffix that each file of the copy has. The cleaner renames them one by one.
_STAGES = {
    "before any renaming": {".log": ".cleaned", ".index": ".cleaned", ".timeindex": ".cleaned"},
    "once all is renamed": {".log": ".swap", ".index": ".swap", ".timeindex": ".swap"},
}
_LOG_STARTS = (0, 1)  # at the segment's base offset, and within it


def _copy_first_segment(log: Log, suffixes: dict[str, str]) -> None:
    folder = segment_folder(log)
    for kind, suffix in suffixes.items():
        if (original := folder / f"{0:020d}{kind}").exists():
            (folder / f"{original.name}{suffix}").write_bytes(original.read_bytes())


def _has_files_of(log: Log, stage: str) -> bool:
    return (segment_folder(log) / f"{0:020d}.log{_STAGES[stage]['.log']}").exists()


@requirement("CHAOS-06")
@only_if_owed("CHAOS-15")
@needs(Capability.COMPACTION)
@only_with(Capability.SEGMENTS, Capability.DELETE_RECORDS)
@needs(Control.DATA_FOLDER, Control.RESTART)
@full_profile
@own_cluster({})  # the broker may refuse to start
def test_a_broker_recovers_from_an_interrupted_swap(cluster: Cluster, wait: Waits) -> None:
    settings = {**PAUSE_CLEANING, "cleanup.policy": "compact,delete"}
    logs = {case: cluster.compacted_log(settings) for case in product(_STAGES, _LOG_STARTS)}
    for (_, start), log in logs.items():
        log.fill(2)
        log.trim(start)
    cluster.restart()  # which records log start
    for (stage, _), log in logs.items():
        _copy_first_segment(log, _STAGES[stage])
    is_planted = all(_has_files_of(log, stage) for (stage, _), log in logs.items())
    wait.witness(f"the cleaner's files were left as they are {' and '.join(_STAGES)}", is_planted)
    refusal = cluster.try_restart(kill=True)
    expect(not refusal, "failed-recovery", "the broker to start after the crash", refusal)
    for (stage, start), log in logs.items():
        error = partial(cluster.serving_error, log.topic.name)
        wait.for_promise("topic-unusable", f"a log is served after a crash {stage}", error, nothing)
        log.write(*log.entries())
        log.expect_ledger(start)
    ignored = {stage for (stage, _), log in logs.items() if _has_files_of(log, stage)}
    if not (taken_up := [stage for stage in _STAGES if stage not in ignored]):
        raise NotApplicable("the broker's cleaner does not name its files as Kafka's does")
    wait.witness(f"recovery took up the files that were left {' and '.join(taken_up)}")
