"""The requirements that stress decides, each with what its history must have exercised.

All the checks for one node share one long history, and so do those for three. Every checker judges
it, so a breach of a requirement that is not listed here is reported too.
"""

from typing import Any

import pytest

from tiercheck.api import (
    Capability,
    Control,
    Stress,
    StressWitness,
    TopicKind,
    Witness,
    needs,
    requirement,
)

_PLAIN, _TIERED, _COMPACTED = TopicKind.PLAIN, TopicKind.TIERED, TopicKind.COMPACTED
_FEATURES = {
    _TIERED: (Capability.TIERING,),
    _COMPACTED: (Capability.COMPACTION,),
    TopicKind.BOTH: (Capability.TIERED_COMPACTION,),
}
_Shown = StressWitness
_Evidence = Witness | StressWitness | Capability | Control


def _case(name: str, topics: TopicKind, *evidence: _Evidence, nodes: int = 1) -> Any:
    """`evidence` holds the witnesses, and what the target must offer for them to appear."""
    witnesses = [each for each in evidence if isinstance(each, Witness | StressWitness)]
    features = [each for each in evidence if isinstance(each, Capability | Control)]
    marks = [requirement(name), needs(*_FEATURES.get(topics, ()), *features)]
    if nodes > 1:
        return pytest.param(
            topics, witnesses, marks=[*marks, pytest.mark.tiercheck_three_nodes], id=f"{name}-nodes"
        )
    return pytest.param(topics, witnesses, marks=marks, id=name)


_READ_BACK = (Witness.RECORDS_READ, _Shown.FULL_READ)
_COLD = (Witness.COLD_READ, _Shown.FULL_READ, Control.COLD_READS)
_CLEANED = (Witness.REMOVED_RECORD, _Shown.FULL_READ)
_ABORTS = (Witness.ABORTED_RECORD_HIDDEN, Capability.TRANSACTIONS)
_BEHIND = (_Shown.OFFSETS_BEHIND_TRANSACTION, Capability.TRANSACTIONS)
_UPLOADED = (_Shown.UPLOADS_COMPLETE, Capability.LAST_TIERED)
_BY_AGE = (_Shown.EXPIRY_BY_AGE, Capability.TIME_RETENTION)
_BY_SIZE = (_Shown.EXPIRY_BY_SIZE, Capability.SIZE_RETENTION)
_TRIMMED = (_Shown.TRIM, Capability.DELETE_RECORDS)
_COMPARED = (_Shown.STORE_COMPARED, Capability.TIERING, Control.LAYOUT, Capability.METADATA_TOPIC)
_UNDER_QUOTA = (Capability.TIERING, Control.BROKER_SETTINGS)
_CASES = [
    _case("LOG-02", _PLAIN, *_READ_BACK),
    _case("LOG-03", _PLAIN, *_READ_BACK),
    _case("LOG-04", _PLAIN, *_READ_BACK),
    _case("LOG-06", _PLAIN, _Shown.OFFSETS),
    _case("LOG-11", _PLAIN, _Shown.LOOKUP),
    _case("LOG-13", _PLAIN, *_BY_AGE),
    _case("LOG-14", _PLAIN, *_BY_SIZE),
    _case("LOG-15", _PLAIN, *_BY_AGE, _Shown.FULL_READ),
    _case("LOG-16", _PLAIN, *_TRIMMED),
    _case("LOG-18", _PLAIN, *_ABORTS),
    _case("LOG-19", _PLAIN, *_BEHIND),
    _case("LOG-22", _PLAIN, _Shown.GROUP_RESUMED),
    _case("LOG-23", _PLAIN, _Shown.FULL_READ_AFTER_RESTART, Control.RESTART),
    _case("OFF-01", _TIERED, *_COLD),
    _case("OFF-02", _COMPACTED, *_CLEANED),
    _case("CMP-01", _COMPACTED, *_CLEANED),
    _case("CMP-02", _COMPACTED, *_CLEANED),
    _case("CMP-03", _COMPACTED, *_CLEANED, _Shown.CLEANER_PASS),
    _case("CMP-08", _COMPACTED, *_CLEANED, *_ABORTS),
    _case("CMP-12", TopicKind.BOTH, *_CLEANED, *_COLD),
    _case("TOMB-03", _COMPACTED, *_CLEANED, Witness.TOMBSTONE_READ),
    _case("LSO-02", _TIERED, *_BEHIND, *_UPLOADED),
    _case("LSO-06", _TIERED, _Shown.EVICTION, *_UPLOADED),
    _case("LSO-07", TopicKind.ANY, *_COMPARED),
    _case("DEL-02", _TIERED, Witness.TOPIC_CLEANED_UP, Control.LAYOUT),
    _case("DEL-04", _TIERED, _Shown.RECREATION),
    _case("FETCH-01", _TIERED, *_COLD),
    _case("FETCH-03", _TIERED, *_COLD),
    _case("FETCH-07", _TIERED, *_COLD, *_ABORTS),
    _case("RET-01", _TIERED, _Shown.EVICTION),
    _case("RET-02", _TIERED, *_BY_AGE),
    _case("RET-03", _TIERED, *_BY_SIZE),
    _case("RET-07", _TIERED, *_TRIMMED),
    _case("RET-08", TopicKind.ANY, *_COMPARED),
    _case("ISO-06", TopicKind.ANY, _Shown.COPY_QUOTA, *_UNDER_QUOTA),
    _case("ISO-07", TopicKind.ANY, _Shown.FETCH_QUOTA, *_UNDER_QUOTA),
    _case("ISO-10", TopicKind.ANY, _Shown.IDLE_BROKER, Capability.TIERING, Control.GATE),
    _case("ISO-11", TopicKind.ANY, _Shown.STEADY_SECONDS, Control.OWN_CLUSTER),
    _case("CHAOS-01", _TIERED, _Shown.UPLOADS_AFTER_FAILURE, *_UPLOADED, Control.GATE),
    _case("CHAOS-03", _TIERED, _Shown.FULL_READ_AFTER_FAILED_READS, Control.GATE),
    _case("CHAOS-05", _TIERED, _Shown.FULL_READ_AFTER_KILL, *_COLD, Control.RESTART),
    _case("CHAOS-06", _COMPACTED, _Shown.FULL_READ_AFTER_KILL, *_CLEANED, Control.RESTART),
    _case("REPL-01", _PLAIN, _Shown.FULL_READ_FROM_NEW_LEADER, Witness.RECORDS_READ, nodes=3),
    _case("REPL-02", _TIERED, _Shown.UPLOADS_BY_NEW_LEADER, *_UPLOADED, nodes=3),
]


@pytest.mark.parametrize(("topics", "witnesses"), _CASES)
def test_the_promise_holds_under_stress(
    stress: Stress, topics: TopicKind, witnesses: list[Witness | StressWitness]
) -> None:
    stress.require(topics, *witnesses)
