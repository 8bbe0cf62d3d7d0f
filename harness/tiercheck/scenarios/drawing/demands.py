"""What a step or a scenario demands of its target and its run, and which demands are met."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from tiercheck.faults.rules import Action, Operation, Phase
from tiercheck.history.chaos import READS
from tiercheck.history.policy import BROKER_DEFAULT
from tiercheck.scenarios import steps
from tiercheck.scenarios.drawing.opening import Kind, Opening
from tiercheck.scenarios.steps import Put, Scenario, Step, puts_of, volume_of


class Demand(Enum):
    """Something without which a step would be unsound, harmful or too slow."""

    OWN_CLUSTER = auto()  # which tiercheck has started, so that it has no ACLs or policies
    KAFKAS_DESIGN = auto()  # on such a cluster
    CLUSTER_ALONE = auto()  # no other check is using it
    SEVERAL_PARTITIONS = auto()
    SHORT_WAITS = auto()  # a remote read outlasts the wait of its fetch
    NO_KNOWN_EDGES = auto()  # it lacks the quirk `fails-on-known-edges`
    TIME = auto()  # seconds on a live target
    SIMULATION = auto()  # minutes on a live target, or a load that its pools are not sized for


# These are judged by Kafka's exact limits, or are Kafka's own.
KAFKAS_SETTINGS = frozenset(
    {
        "compression.type",
        "index.interval.bytes",
        "max.message.bytes",
        "message.timestamp.after.max.ms",
        "message.timestamp.type",
        "remote.copy.lag.ms",
        "segment.index.bytes",
        "segment.ms",
    }
)
_OF_KAFKAS_DESIGN = (
    steps.WriteToLimit
    | steps.EndAgain
    | steps.AwaitSettings
    | steps.LimitSize
    | steps.Expire
    | steps.Idle
    | steps.ProbeEpochs
    | steps.ReadBothEnds
    | steps.BrokerStep
)
_NEEDED_BY_POWER_LOSS = "flush.messages"
_BRIEF_MS, _FEW_TIMES, _MANY_TIMES = 300, 8, 60
_FEW_RECORDS, _FEW_BYTES, _FEW_PARTITIONS = 300, 256 * 1024, 3
_LEAST_AVERAGED_RATE = 1000  # below it, one small segment is more than Kafka's quotas remember


@dataclass(frozen=True)
class AllowedSteps:
    """What the target and the check's lease allow. By default that is everything, as on `sim`."""

    without: frozenset[Kind] = frozenset()
    harsh_faults: bool = True
    instant_horizons: bool = True  # whether delete.retention.ms may be 0
    min_steps: int = 12
    max_steps: int = 30
    takes: Callable[[Mapping[str, str]], bool] = lambda settings: True  # drawn topic settings
    meets: frozenset[Demand] = frozenset(Demand)

    def permits(self, step: Step) -> bool:
        """Whether this step may be played, whatever goes with it."""
        if type(step) in self.without or not _demands_of_step(step) <= self.meets:
            return False
        match step:
            case steps.Fault():
                return self.harsh_faults or not _is_harsh(step)
            case steps.Reconfigure():
                return self.permits_settings(step.settings)
            case steps.ReconfigureBroker():
                horizon = step.settings.get("log.cleaner.delete.retention.ms")
                return self.instant_horizons or horizon != "0"
        return True

    def permits_settings(self, drawn: Mapping[str, str]) -> bool:
        """Whether a topic may get these settings, beside or in place of its opening's."""
        is_instant = drawn.get("delete.retention.ms") == "0"
        is_met = _demands_of_settings(drawn) <= self.meets
        return is_met and (self.instant_horizons or not is_instant) and self.takes(drawn)


def admits(scenario: Scenario, opening: Opening, allowed_steps: AllowedSteps) -> bool:
    """Whether a property with this opening may play the scenario. The opening itself is exempt."""
    body = scenario.steps[len(opening.steps) :]
    drawn = (drawn_settings(topic.settings, opening) for topic in scenario.topics)
    return (
        scenario.nodes == opening.nodes
        and len(body) <= allowed_steps.max_steps
        and all(map(allowed_steps.permits, body))
        and all(map(allowed_steps.permits_settings, drawn))
        and _demands_of_the_whole(scenario) <= allowed_steps.meets
        # A codec may grow a larger filler by more than the room that it leaves.
        and not (scenario.segment_bytes and _ever_sets(scenario, "compression.type"))
        and not _may_freeze_settings(scenario)
    )


def drawn_settings(settings: Mapping[str, str], opening: Opening) -> dict[str, str]:
    """Those that neither the opening nor a loss of power has brought."""
    return {
        name: value
        for name, value in settings.items()
        if opening.settings.get(name) != value and name != _NEEDED_BY_POWER_LOSS
    }


def _is_harsh(fault: steps.Fault) -> bool:
    """Whether it may fill a broker's pools or stop its threads, and so harm other topics."""
    is_hold = fault.action is Action.HOLD and fault.operation is not Operation.COPY
    return is_hold or fault.action is Action.ERROR


def _holding(demands: Mapping[Demand, object]) -> set[Demand]:
    return set(filter(demands.get, demands))


def _demands_of_step(step: Step) -> set[Demand]:
    times, (records, size_bytes) = getattr(step, "times", 1), volume_of([step])
    demands = _holding(
        {
            Demand.OWN_CLUSTER: isinstance(step, steps.GroupStep | steps.ReadAll),
            Demand.KAFKAS_DESIGN: isinstance(step, _OF_KAFKAS_DESIGN) or _has_kafkas_fields(step),
            Demand.CLUSTER_ALONE: isinstance(step, steps.BrokerStep),
            Demand.SHORT_WAITS: isinstance(step, steps.Fetch) and step.max_wait_ms,
            Demand.NO_KNOWN_EDGES: _is_a_known_edge(step),
            Demand.TIME: (times > _FEW_TIMES or records > _FEW_RECORDS or size_bytes > _FEW_BYTES)
            or (isinstance(step, steps.Wait) and step.duration_ms > _BRIEF_MS),
            Demand.SIMULATION: times > _MANY_TIMES or getattr(step, "delay_ms", 0),
        }
    )
    return demands.union(*map(_demands_of_put, puts_of(step)))


def _has_kafkas_fields(step: Step) -> object:
    match step:
        case steps.Write():
            return step.new_epoch
        case steps.Transact():
            return step.then == "fence" or step.bumps_epoch
        case steps.Fetch():
            return step.max_wait_ms or not step.max_bytes
        case steps.ListOffsets():
            return step.isolation == "read_committed" or step.timeout_ms or step.is_old_client
        case steps.Outage():
            return step.seals
    return False


def _is_a_known_edge(step: Step) -> bool:
    match step:
        case steps.Fetch():
            return not step.max_bytes
        case steps.Fault() if step.operation in READS:
            is_short = step.action in (Action.CUT_SHORT, Action.EMPTY)
            breaks_a_stream = step.action is Action.UNREADABLE or step.phase is not Phase.BEFORE
            is_of_index = step.operation is Operation.READ_INDEX
            return breaks_a_stream or step.action is Action.NOT_FOUND or (is_of_index and is_short)
        case steps.ReconfigureBroker():
            return "log.cleanup.policy" in step.settings
        case steps.Throttle():
            return step.bytes_per_second < _LEAST_AVERAGED_RATE
    return False


def _demands_of_put(put: Put) -> set[Demand]:
    is_edge = put.key_kind == "md5-collision" or put.at_ms == -1
    return {Demand.KAFKAS_DESIGN, Demand.NO_KNOWN_EDGES} if is_edge else set()


def _demands_of_settings(settings: Mapping[str, str]) -> set[Demand]:
    inherits = BROKER_DEFAULT in settings.values()
    return _holding(
        {
            Demand.KAFKAS_DESIGN: inherits or not KAFKAS_SETTINGS.isdisjoint(settings),
            Demand.CLUSTER_ALONE: inherits,
            Demand.NO_KNOWN_EDGES: "segment.index.bytes" in settings,
        }
    )


def _demands_of_the_whole(scenario: Scenario) -> set[Demand]:
    taken, partitions = scenario.steps, scenario.partition_count
    puts = [put for step in taken for put in puts_of(step)]
    is_harsh = any(isinstance(step, steps.Fault) and _is_harsh(step) for step in taken)
    is_throttled = any(isinstance(step, steps.Throttle) for step in taken)
    is_dated_ahead = any(put.age_ms < 0 for put in puts)
    has_small_map = _ever_sets(scenario, "log.cleaner.dedupe.buffer.size")
    return _holding(
        {
            Demand.SEVERAL_PARTITIONS: partitions > 1,
            Demand.KAFKAS_DESIGN: scenario.segment_bytes,
            Demand.TIME: partitions > _FEW_PARTITIONS or (scenario.segment_bytes or 0) > _FEW_BYTES,
            Demand.NO_KNOWN_EDGES: (is_throttled and scenario.segment_bytes)
            or (is_dated_ahead and _ever_sets(scenario, "local.retention.ms", "0", "1"))
            or (is_dated_ahead and _ever_sets(scenario, "retention.ms", "0", "1")),
            Demand.SIMULATION: (is_harsh and partitions > 1)
            or (has_small_map and volume_of(taken)[0] > _FEW_RECORDS),
        }
    )


def _may_freeze_settings(scenario: Scenario) -> bool:
    """A default below a topic's local limit gets every change refused, also those of a seal."""
    local_limits = _values_of(scenario, "local.retention.ms") - {"-2", "0", "1"}
    return bool(local_limits) and _ever_sets(scenario, "log.retention.ms")


def _ever_sets(scenario: Scenario, name: str, *values: str) -> bool:
    """Whether a topic or the broker gets this setting, with one of `values` if there are any."""
    given = _values_of(scenario, name)
    return bool(given.intersection(values) if values else given)


def _values_of(scenario: Scenario, name: str) -> set[str]:
    changes = (getattr(step, "settings", {}) for step in scenario.steps)
    everything = (*(topic.settings for topic in scenario.topics), *changes)
    return {each[name] for each in everything if name in each}
