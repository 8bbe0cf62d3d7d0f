"""Draws whole scenarios. Each uses a random subset of the kinds of step (swarm testing), so that
rare steps meet often, and no one kind crowds out the rest.

Every duration is either "at once" or longer than any run. The fixed checks test real horizons.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from tiercheck.checks.cluster import HOUR_MS, YEAR_MS
from tiercheck.faults.rules import Action, Operation, Phase
from tiercheck.kafka.cluster_handle import asks_for_tiering
from tiercheck.scenarios import steps
from tiercheck.scenarios.steps import Anchor, Position, Put, Scenario, Step

Kind = type[Step]

_LONG = str(HOUR_MS)
# Past the limit above, yet younger than the day after which a broker forgets a producer.
_OLD_MS = 2 * HOUR_MS
_ANCIENT_MS = YEAR_MS  # past any default too

TIERED_TOPIC = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
COMPACTED_TOPIC = {"cleanup.policy": "compact", "delete.retention.ms": _LONG}
SWITCH_TO_TIERED = {"cleanup.policy": "delete", **TIERED_TOPIC}

_KEEP_LOCAL = {"local.retention.bytes": "-2", "local.retention.ms": "-2"}
_LIMITS = [{"retention.ms": _LONG}, {"retention.bytes": "10000"}]
_TIERED_VARIATIONS = [
    *[{}] * 3,
    _KEEP_LOCAL,
    {**_KEEP_LOCAL, "local.retention.ms": _LONG},
    {"local.retention.bytes": "6000"},
    *_LIMITS,
    {**_KEEP_LOCAL, "retention.bytes": "10000"},
    {"retention.ms": str(2 * YEAR_MS)},
]
_PLAIN_VARIATIONS = [{}, {}, *_LIMITS]
_COMPACTED_VARIATIONS = [
    {},
    *[{"delete.retention.ms": "0"}] * 2,
    {"min.compaction.lag.ms": _LONG},
    {"min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "1"},
    *_LIMITS,
    *({"cleanup.policy": "compact,delete", **limit} for limit in _LIMITS),
]
_VARIATIONS_OF_BOTH = [
    {**cleaning, **local}
    for cleaning in _COMPACTED_VARIATIONS
    for local in (*[{}] * 3, _KEEP_LOCAL, {"local.retention.bytes": "6000"})
]
# Some of these must be refused in some states, which a checker knows.
_CHANGES = [
    SWITCH_TO_TIERED,
    {"local.retention.bytes": "1"},
    _KEEP_LOCAL,
    *_LIMITS,
    {"retention.ms": "-1", "retention.bytes": "-1"},
    {"local.retention.ms": "-1"},
    {"local.retention.bytes": "20000"},
    {"delete.retention.ms": "0"},
    {"min.compaction.lag.ms": "0"},
    {"cleanup.policy": "compact"},
    {"cleanup.policy": "compact,delete"},
    {"remote.storage.enable": "true"},
    {"remote.storage.enable": "false"},
    *[{"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"}] * 3,
    {"remote.log.copy.disable": "true", **_KEEP_LOCAL},
    {"remote.log.copy.disable": "true"},
    {"remote.log.copy.disable": "true", **_KEEP_LOCAL, "local.retention.ms": _LONG},
    {"remote.log.copy.disable": "false", **TIERED_TOPIC},
]

# These harm only their own topic. The others fill a broker's pools or stop its threads.
_GENTLE_FAULTS = [
    *(steps.Fault(operation) for operation in Operation),
    *(steps.Fault(Operation.COPY, Action.FAIL, phase) for phase in (Phase.PART_WAY, Phase.AFTER)),
    *(steps.Fault(Operation.COPY, Action.HOLD, phase) for phase in (Phase.BEFORE, Phase.AFTER)),
    *(steps.Fault(operation, Action.DELAY) for operation in Operation),
    steps.Fault(Operation.DELETE, Action.FAIL, Phase.AFTER),
    steps.Fault(Operation.READ_SEGMENT, Action.CUT_SHORT),
    steps.Fault(Operation.READ_SEGMENT, Action.EMPTY),
]
_HARSH_FAULTS = [
    steps.Fault(Operation.DELETE, Action.HOLD),
    steps.Fault(Operation.READ_SEGMENT, Action.HOLD),
    steps.Fault(Operation.COPY, Action.ERROR),
    steps.Fault(Operation.READ_SEGMENT, Action.ERROR),
]

_ONE_IN_THREE = st.sampled_from([False, False, True])
_ages = st.sampled_from([0, 5, 2, 9, _OLD_MS, _OLD_MS + 5])
_levels = st.sampled_from(get_args(steps.Level))
_codecs = st.sampled_from(get_args(steps.CodecName))
_positions = st.builds(
    Position,
    st.sampled_from([*Anchor, Anchor.WRITE, Anchor.WRITE]),
    st.sampled_from(range(30)),
    st.sampled_from([0, 0, 0, 1, -1, 8]),
)
_crash_points = st.lists(st.integers(0, 40), min_size=1, max_size=2).map(tuple)


_VALUE_KINDS: list[steps.ValueKind] = ["value", "value", "value", "tombstone", "tombstone", "empty"]
# Each record is one draw, since a draw costs about as much as a request to the simulated broker.
_records = st.sampled_from(
    [
        Put(key, value, age_ms, size_bytes)
        for key in (*(0, 1, 2, 3, 4) * 4, None)
        for value in _VALUE_KINDS
        for age_ms in (0, 5, 2, 9)
        for size_bytes in (20, 150)
    ]
)


def _aged(records: Sequence[Put], by_ms: int) -> tuple[Put, ...]:
    return tuple(replace(record, age_ms=record.age_ms + by_ms) for record in records)


def _batches(min_size: int = 1, old_ms: int = _OLD_MS) -> st.SearchStrategy[tuple[Put, ...]]:
    """All old or all recent, or no segment would ever be old enough to expire."""
    return st.builds(
        _aged, st.lists(_records, min_size=min_size, max_size=4), st.sampled_from([0, 0, old_ms])
    )


_OUTAGES = (steps.StopNode, steps.KillNode, steps.PauseNode, steps.WipeNode, steps.CutOffNode)
# Every scenario writes, and a fault or an outage brings the step that ends it.
_IMPLIED_KINDS = (steps.Write, steps.Heal, steps.Rejoin)

# A step that is not here is drawn with its defaults.
_STEPS: dict[Kind, st.SearchStrategy[Step]] = {
    steps.Write: st.one_of(
        st.builds(steps.Write, _batches(), _codecs, st.booleans()),
        st.builds(steps.Write, _batches(old_ms=_ANCIENT_MS), _codecs),
    ),
    steps.Transact: st.builds(
        steps.Transact,
        _batches(min_size=0),
        st.sampled_from(["commit", "abort", "leave-open", "leave-open"]),
        st.integers(0, 1),
    ),
    steps.Fault: st.sampled_from(_GENTLE_FAULTS),
    steps.Trim: st.builds(steps.Trim, _positions),
    steps.Kill: st.builds(steps.Kill, _crash_points),
    steps.PowerLoss: st.builds(steps.PowerLoss, _crash_points),
    steps.Read: st.builds(steps.Read, _levels, _positions),
    steps.Fetch: st.builds(steps.Fetch, _positions, st.sampled_from([65536, 1, 150, 400]), _levels),
    steps.ListOffsets: st.builds(
        steps.ListOffsets, st.sampled_from(["bounds", "time", "time", "max-timestamp"]), _ages
    ),
    **{kind: st.builds(kind, st.sampled_from([0, 0, 1, 2]), _batches(0)) for kind in _OUTAGES},
    steps.Elect: st.sampled_from([1, 2]).map(steps.Elect),
    steps.Reassign: st.sampled_from([(0, 1, 2), (1, 2), (0, 1), (2, 0)]).map(steps.Reassign),
}
_ANY_FAULT: st.SearchStrategy[Step] = st.sampled_from(_GENTLE_FAULTS + _HARSH_FAULTS)


@dataclass(frozen=True)
class Opening:
    """Hypothesis begins with near-empty examples, so each scenario first reaches a witness."""

    settings: Mapping[str, str]
    steps: Sequence[Step]
    favours: Sequence[Kind] = ()  # kinds of step that every scenario may use
    nodes: Literal[1, 3] = 1
    # Areas whose requirements are all part of the property's promise, so that no scenario which
    # breaks one of them counts towards a pass.
    includes: Sequence[str] = ()

    @property
    def is_compacted(self) -> bool:
        """Whether its topic begins as a compacted one."""
        return "compact" in self.settings.get("cleanup.policy", "")

    @property
    def is_plain(self) -> bool:
        """Whether its topic begins neither tiered nor compacted."""
        return not self.is_compacted and not asks_for_tiering(self.settings)


@dataclass(frozen=True)
class AllowedSteps:
    """What the target and the check's lease allow."""

    without: frozenset[Kind] = frozenset()
    harsh_faults: bool = True
    instant_horizons: bool = True  # whether delete.retention.ms may be 0
    min_steps: int = 12
    max_steps: int = 30
    takes: Callable[[Mapping[str, str]], bool] = lambda settings: True  # drawn topic settings


@st.composite
def scenarios(draw: st.DrawFn, opening: Opening, allowed_steps: AllowedSteps) -> Scenario:
    """Draws a scenario that begins with the opening and goes on with allowed steps."""
    is_compacted = opening.is_compacted
    variations = _COMPACTED_VARIATIONS if is_compacted else _TIERED_VARIATIONS
    if is_compacted and opening.settings.get("remote.storage.enable") == "true":
        variations = _VARIATIONS_OF_BOTH
    if opening.is_plain:
        variations = _PLAIN_VARIATIONS
    settings = {**opening.settings, **draw(st.sampled_from(_allowed(variations, allowed_steps)))}
    optional = [kind for kind in get_args(Step) if kind not in _IMPLIED_KINDS]
    if opening.nodes == 1:
        optional = [kind for kind in optional if not issubclass(kind, steps.NodeStep)]
    else:
        without = allowed_steps.without.union(get_args(steps.OneNodeStep))
        allowed_steps = dataclasses.replace(allowed_steps, without=without)
    chosen = [kind for kind in optional if draw(_ONE_IN_THREE)]
    kinds = [k for k in (steps.Write, *opening.favours, *chosen) if k not in allowed_steps.without]
    if steps.Fault in kinds:
        kinds.append(steps.Heal)
    if not set(_OUTAGES).isdisjoint(kinds):
        kinds.append(steps.Rejoin)
    if steps.PowerLoss in kinds:
        settings["flush.messages"] = "1"
    # A phrase has two steps on average.
    least, most = allowed_steps.min_steps // 2, allowed_steps.max_steps // 2
    drawn = draw(st.lists(_phrases(opening, allowed_steps, kinds), min_size=least, max_size=most))
    body = [step for phrase in drawn for step in phrase][: allowed_steps.max_steps]
    seed = draw(st.integers(0, 2**16))
    whole = [*opening.steps, *body]
    if not is_compacted and whole and isinstance(whole[0], steps.Write) and draw(_ONE_IN_THREE):
        # Retention by time stops at the first young segment, so it needs an old beginning.
        whole[0] = replace(whole[0], records=_aged(whole[0].records, _ANCIENT_MS))
    return Scenario(seed=seed, nodes=opening.nodes, settings=settings, steps=tuple(whole))


def _allowed(settings: list[dict[str, str]], allowed_steps: AllowedSteps) -> list[dict[str, str]]:
    return [
        each
        for each in filter(allowed_steps.takes, settings)
        if allowed_steps.instant_horizons or each.get("delete.retention.ms") != "0"
    ] or [{}]


def _step_of(kind: Kind, allowed_steps: AllowedSteps) -> st.SearchStrategy[Step]:
    if kind is steps.Fault and allowed_steps.harsh_faults:
        return _ANY_FAULT
    if kind is steps.Reconfigure:
        return st.sampled_from(_allowed(_CHANGES, allowed_steps)).map(steps.Reconfigure)
    return _STEPS[kind] if kind in _STEPS else st.builds(kind)


@st.composite
def _phrases(
    draw: st.DrawFn, opening: Opening, allowed_steps: AllowedSteps, kinds: Sequence[Kind]
) -> tuple[Step, ...]:
    """A step, and every other time the steps that would show what it did."""
    kind = kinds[draw(st.integers(0, len(kinds) - 1))]
    step = draw(_step_of(kind, allowed_steps))
    sequels = [(*opening.steps, steps.Read())] if kind is steps.Recreate else _sequels(step)
    allowed = [each for each in sequels if allowed_steps.without.isdisjoint(map(type, each))]
    if not allowed or not draw(st.booleans()):
        return (step,)
    return (step, *allowed[draw(st.integers(0, len(allowed) - 1))])


def _sequels(step: Step) -> list[tuple[Step, ...]]:
    seal, evict, clean, heal = steps.Seal(), steps.Evict(), steps.Clean(), steps.Heal()
    read, committed = steps.Read(), steps.Read("read_committed")
    match step:
        case steps.Write():
            return [(seal,), (seal, step, step, read), (steps.Write(), steps.Write(), clean, read)]
        case steps.Transact(then="leave-open"):
            abort, commit = (steps.Transact((), end, step.producer) for end in ("abort", "commit"))
            return [
                (seal, evict, committed),
                (seal, abort, evict, committed),
                (seal, steps.Write(), seal, abort, seal, evict, committed),
                (clean, read, commit),
            ]
        case steps.Transact():
            return [(seal, evict, committed), (clean, committed)]
        case steps.Trim():
            below = steps.Fetch(Position(delta=-1))
            return [(below, steps.ListOffsets()), (steps.ListOffsets("time", _ANCIENT_MS), read)]
        case steps.Fault(operation=Operation.DELETE):
            to_the_end = steps.Trim(Position(Anchor.LOG_END))
            namesake = (steps.Recreate(), steps.Write(), seal, evict, heal, evict, read)
            return [namesake, (to_the_end, evict, heal), (evict, heal)]
        case steps.Fault(operation=Operation.COPY):
            blocked = (steps.Write(), seal, evict)
            return [
                (*blocked, heal),
                (*blocked, steps.Kill()),
                (steps.Fault(Operation.DELETE), *blocked),
            ]
        case steps.Fault():
            return [(read, heal), (steps.Fetch(Position(Anchor.LOCAL_START)), committed, heal)]
        case steps.Restart() | steps.Kill():
            return [(steps.Resend(), committed), (clean, evict, read)]
        case steps.Outage():
            deletion = steps.Write((Put(0, "tombstone"), Put(1, "tombstone")))
            rejoin, elect = steps.Rejoin(), steps.Elect(2)
            return [
                (steps.Resend(), committed),
                (steps.Write(), seal, evict, rejoin, elect, read),
                (deletion, clean, clean, clean, rejoin, elect, committed),
                (steps.Transact((), "abort"), seal, evict, rejoin),
            ]
        case steps.Elect() | steps.Reassign():
            return [(steps.Resend(), committed), (steps.Write(), seal, evict, read)]
        case steps.Reconfigure():
            return [(steps.Write(), seal, evict, read)]
    return []
