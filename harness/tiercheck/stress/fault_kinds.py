"""The faults that stress draws from, each with what it needs of a target."""

from dataclasses import dataclass

from tiercheck.faults.nodes import NodeAction
from tiercheck.faults.rules import Action, Operation, Phase, Rule, S3Action
from tiercheck.faults.toxics import Toxic
from tiercheck.history.events import Stop
from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, Control
from tiercheck.kafka.quirks import Quirk


@dataclass(frozen=True)
class FaultKind:
    """One kind of fault. With none of its optional fields, it is an election or a pause."""

    need: Control
    rule: Rule | None = None  # of the gate, for a topic that is yet to be drawn
    toxic: Toxic | None = None
    stop: Stop | None = None
    outage: NodeAction | None = None
    moves_replicas: bool = False


def _gate(action: Action, operation: Operation, phase: Phase = Phase.BEFORE) -> FaultKind:
    shows_in_s3 = (
        action in (Action.FAIL, Action.HOLD, Action.DELAY)
        and phase is not Phase.PART_WAY
        and operation is not Operation.READ_INDEX
    )
    need = Control.GATE if shows_in_s3 else Control.PLUGIN_FAULTS
    return FaultKind(need, Rule(action, operation, None, phase))


def _s3(action: S3Action, operation: Operation) -> FaultKind:
    return FaultKind(Control.S3_FAULTS, Rule(Action.PASS, operation, None, s3_action=action))


_COPY, _READ, _DELETE = Operation.COPY, Operation.READ_SEGMENT, Operation.DELETE
FAULT_KINDS = {
    "uploads fail": _gate(Action.FAIL, _COPY),
    "uploads fail part-way": _gate(Action.FAIL, _COPY, Phase.PART_WAY),
    "uploads fail once stored": _gate(Action.FAIL, _COPY, Phase.AFTER),
    "uploads hang": _gate(Action.HOLD, _COPY),
    "uploads are slow": _gate(Action.DELAY, _COPY),
    "reads fail": _gate(Action.FAIL, _READ),
    "reads throw an Error": _gate(Action.ERROR, _READ),
    "reads hang": _gate(Action.HOLD, _READ),
    "reads are slow": _gate(Action.DELAY, _READ),
    "reads find no object": _gate(Action.NOT_FOUND, _READ),
    "reads are cut short": _gate(Action.CUT_SHORT, _READ),
    "reads are empty": _gate(Action.EMPTY, _READ),
    "index reads fail": _gate(Action.FAIL, Operation.READ_INDEX),
    "deletes fail": _gate(Action.FAIL, _DELETE),
    "deletes hang": _gate(Action.HOLD, _DELETE),
    "S3 refuses uploads": _s3(S3Action.UNAVAILABLE, _COPY),
    "S3 resets reads": _s3(S3Action.RESET, _READ),
    **{f"clients meet {toxic}": FaultKind(Control.CLIENT_LINK, toxic=toxic) for toxic in Toxic},
    **{f"the store meets {toxic}": FaultKind(Control.STORE_LINK, toxic=toxic) for toxic in Toxic},
    "pause": FaultKind(Control.PAUSE),
    "restart": FaultKind(Control.RESTART, stop=Stop.RESTART),
    "kill": FaultKind(Control.RESTART, stop=Stop.KILL),
    "power loss": FaultKind(Control.POWER_LOSS, stop=Stop.POWER_LOSS),
    "election": FaultKind(Control.NODES),
    "move replicas": FaultKind(Control.NODES, moves_replicas=True),
    "stop node": FaultKind(Control.STOP_NODE, outage=NodeAction.STOP),
    "kill node": FaultKind(Control.STOP_NODE, outage=NodeAction.KILL),
    "wipe node": FaultKind(Control.WIPE_NODE, outage=NodeAction.KILL),
    "pause node": FaultKind(Control.PAUSE_NODE, outage=NodeAction.PAUSE),
    "cut off node": FaultKind(Control.CUT_OFF_NODE, outage=NodeAction.CUT_OFF),
}
# Requirements rest on these, so the load goes on until each of them has had its effect.
ESSENTIAL_FAULTS = ("uploads fail", "reads fail", "kill", "restart", "kill node")


def offered_faults(handle: ClusterHandle) -> tuple[str, ...]:
    """The names of all that the target offers. A cluster that we did not start gets none."""

    def is_offered(kind: FaultKind) -> bool:
        if kind.stop and Quirk.FORGETS_LOG_START in handle.dialect.quirks:
            return False
        is_of_store = kind.rule is not None or kind.need is Control.STORE_LINK
        return handle.offers(kind.need) and (handle.offers(Capability.TIERING) or not is_of_store)

    offered = (name for name, kind in FAULT_KINDS.items() if is_offered(kind))
    return () if handle.is_foreign else tuple(offered)
