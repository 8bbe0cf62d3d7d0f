"""Short histories in which a released broker has broken a promise."""

from pathlib import Path

import pytest

from tiercheck.api import (
    Capability,
    Control,
    Explorer,
    Operation,
    Witness,
    fixed_scenario,
    full_profile,
    needs,
    only_with,
    own_cluster,
    requirement,
)

_TIERED = needs(Capability.TIERING, Capability.LOCAL_START, Capability.LAST_TIERED)
_EVICTING = needs(Capability.TIERING, Capability.LOCAL_START, Control.FINISHED_UPLOADS)
_COMPACTED = only_with(Capability.COMPACTION)
_TRIMMED = only_with(Capability.DELETE_RECORDS)
_FAULTY = needs(Control.GATE)
_FULL_PROFILE = pytest.mark.tiercheck_full_profile  # `full_profile`, for one case of a check
_PAST_AN_EMPTIED_BATCH = (Witness.REMOVED_RECORD, Witness.LOOKUP_PAST_SUPERSEDED_MATCH)
# Kafka's defaults are one and five minutes. With these the kill always comes first.
_NO_CHECKPOINT = {"log.flush.start.offset.checkpoint.interval.ms": 3_600_000}
_NO_RETENTION_PASS = {"log.retention.check.interval.ms": 3_600_000}

Witnesses = tuple[Witness, ...]


def _case(name: str, witnesses: Witnesses, *marks: pytest.MarkDecorator) -> object:
    return pytest.param(Path(__file__).with_name(f"{name}.json"), witnesses, id=name, marks=marks)


def _cases(*cases: object) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(("file", "witnesses"), cases)


@requirement("OFF-06")
@needs(Capability.DELETE_RECORDS)
@fixed_scenario
@_cases(_case("tiering-begins-after-trim", (Witness.TIERING_BEGAN_AFTER_TRIM,), _EVICTING))
def test_local_start_is_right_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("LOG-11")
@fixed_scenario
@_cases(
    _case("time-lookup-inside-a-batch", (Witness.LOOKUP_INSIDE_BATCH,)),
    _case("time-lookup-past-an-emptied-batch", _PAST_AN_EMPTIED_BATCH, _COMPACTED),
)
def test_a_plain_time_lookup_is_right_in(
    explorer: Explorer, file: Path, witnesses: Witnesses
) -> None:
    explorer.play(file, *witnesses)


@requirement("LOG-12")
@needs(Capability.MAX_TIMESTAMP)
@fixed_scenario
@_cases(
    _case("max-timestamp-inside-a-batch", (Witness.LOOKUP_INSIDE_BATCH,)),
    _case("max-timestamp-in-an-emptied-batch", _PAST_AN_EMPTIED_BATCH, _COMPACTED),
    _case("max-timestamp-trimmed", (Witness.LOOKUP_PAST_TRIMMED_MATCH,), _TRIMMED),
)
def test_a_plain_max_timestamp_is_right_in(
    explorer: Explorer, file: Path, witnesses: Witnesses
) -> None:
    explorer.play(file, *witnesses)


@requirement("OFF-09")
@needs(Capability.TIERING)
@fixed_scenario
@_cases(
    _case("time-lookup-in-an-empty-stream", (Witness.LOOKUP_DURING_SHORT_READS,), _TIERED, _FAULTY),
    _case(
        "time-lookup-in-a-trimmed-remote-segment",
        (Witness.COLD_LOOKUP, Witness.LOOKUP_PAST_TRIMMED_MATCH),
        _TRIMMED,
    ),
)
def test_a_time_lookup_is_right_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("OFF-10")
@needs(Capability.TIERING, Capability.MAX_TIMESTAMP)
@fixed_scenario
@_cases(_case("max-timestamp-evicted", (Witness.COLD_LOOKUP,)))
def test_max_timestamp_is_right_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("RET-02")
@only_with(Capability.COPY_DISABLE)
@fixed_scenario
@_cases(_case("age-limit-while-copy-disabled", (Witness.AGE_LIMIT_WHILE_COPY_DISABLED,), _TIERED))
def test_retention_ms_is_kept_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("RET-03")
@_TIERED
@fixed_scenario
@_cases(
    _case("size-limit-while-deletes-fail", (Witness.SIZE_LIMIT_DURING_FAULT,), _FAULTY),
    _case(
        "size-limit-after-trim",
        (Witness.SIZE_LIMIT_DURING_FAULT,),
        _FAULTY,
        _TRIMMED,
    ),
    _case(
        "size-limit-after-restart",
        (Witness.SIZE_LIMIT_AFTER_RESTART,),
        needs(Capability.COPY_DISABLE, Control.RESTART),
        own_cluster({}),
        _FULL_PROFILE,
    ),
)
def test_retention_bytes_is_kept_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("CFG-07")
@needs(Capability.COPY_DISABLE, Control.STORE)
@full_profile
@fixed_scenario
@_cases(
    _case(
        "tiering-ends-while-deletes-fail", (Witness.TIERING_ENDED_DURING_FAULT,), _TIERED, _FAULTY
    )
)
def test_the_objects_go_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("CFG-08")
@needs(Capability.COPY_DISABLE)
@fixed_scenario
@_cases(_case("tiering-ends-and-resumes", (Witness.EVICTION_AFTER_TIERING_RESUMED,), _TIERED))
def test_the_log_is_complete_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)


@requirement("CHAOS-07")
@needs(Capability.TIERING, Control.RESTART)
@_TRIMMED
@full_profile
@fixed_scenario
@_cases(
    _case("kill-after-trim", (Witness.KILL_AFTER_TRIM,), own_cluster(_NO_CHECKPOINT)),
    _case(
        "kill-after-trim-of-remote-records",
        (Witness.KILL_AFTER_TRIM, Witness.COLD_READ),
        _TIERED,
        own_cluster(_NO_CHECKPOINT),
    ),
    _case(
        "kill-after-trim-ahead-of-uploads",
        (Witness.KILL_AFTER_TRIM,),
        _TIERED,
        _FAULTY,
        own_cluster(_NO_CHECKPOINT | _NO_RETENTION_PASS),
    ),
)
def test_log_start_is_right_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    # Failing uploads only keep the store behind the trim, which may come before the first of them.
    explorer.play(file, *witnesses, may_stay_idle=[Operation.COPY])


@requirement("CHAOS-09")
@needs(Control.RESTART, Control.STORE)
@own_cluster({})
@full_profile
@fixed_scenario
@_cases(_case("restart-during-upload", (Witness.RESTART_DURING_UPLOAD,), _TIERED, _FAULTY))
def test_one_copy_is_left_in(explorer: Explorer, file: Path, witnesses: Witnesses) -> None:
    explorer.play(file, *witnesses)
