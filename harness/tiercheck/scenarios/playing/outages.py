"""A scenario's steps on several nodes. One node is away at a time, so nothing may be lost."""

from collections.abc import Sequence
from contextlib import suppress

from tiercheck.errors import TargetUnavailable
from tiercheck.faults.nodes import NodeAction
from tiercheck.history.events import Goal, NodeLeft, NodeReturned, Placed, StayedDown
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.replica_probe import NO_LEADER, Placement
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios import steps
from tiercheck.scenarios.playing.partitions.writing import Writing
from tiercheck.scenarios.playing.testbed import FailedRecovery
from tiercheck.waiting.waits import at_least
from tiercheck.wire.codes import OffsetQuery

_ACTIONS: dict[type[steps.Outage], NodeAction] = {
    steps.StopNode: NodeAction.STOP,
    steps.KillNode: NodeAction.KILL,
    steps.WipeNode: NodeAction.KILL,
    steps.PauseNode: NodeAction.PAUSE,
    steps.CutOffNode: NodeAction.CUT_OFF,
}


class Outages:
    """Takes nodes away, brings them back, and moves the partition between them."""

    def __init__(self, nodes: Nodes, writing: Writing) -> None:
        self._recorder = writing.recorder
        self._nodes = nodes
        self._reading = writing.reading
        self._writing = writing

    def take_away(self, step: steps.Outage) -> None:
        """Begins an outage. Every node must be present and in sync."""
        recorder, nodes = self._recorder, self._nodes
        node_id, action = self._ranked()[step.node], _ACTIONS[type(step)]
        replicas = self._placement().replicas
        if node_id in replicas and len(replicas) <= steps.MIN_IN_SYNC:
            self._move_to(self._ranked())  # or no write would be taken until it returns
        leader, start_ms = recorder.log.chaos.leader, recorder.now_ms()
        nodes.disturb(action, node_id)
        recorder.record(NodeLeft, start_ms, node=node_id, how=step.name)
        is_answering = node_id != leader or action is NodeAction.CUT_OFF
        if step.meanwhile and is_answering:
            self._writing.write_in_haste(step, nodes, leader)
            if step.seals and node_id != leader:  # what is sealed now is not yet replicated
                recorder.linger()
                self._reading.bounds()
        nodes.wait_until_out(node_id)
        if isinstance(step, steps.WipeNode):
            nodes.wipe(node_id)
        self._note_placement()
        if step.meanwhile and is_answering:
            # Once this is acknowledged, the write before it is either committed or gone.
            self._writing.write(steps.Write())

    def rejoin(self) -> None:
        """Brings back each node that is away, and waits until it is in sync."""
        recorder = self._recorder
        for node_id in list(self._nodes.away):
            start_ms = recorder.now_ms()
            try:
                self._nodes.bring_back(node_id)
            except FailedRecovery as failure:
                recorder.record(StayedDown, start_ms, how=failure.how, cause=failure.cause)
                raise
            recorder.record(NodeReturned, start_ms, node=node_id)
            self._await_in_sync(self._placement().replicas)
            self._nodes.wait_until_whole()  # the internal topics too must survive the next outage

    def elect(self, rank: int) -> None:
        """Elects the node of this rank, unless it is away or holds no replica."""
        self.elect_node(self._ranked()[rank])

    def elect_node(self, node_id: int) -> None:
        """Elects this node if it is in sync."""
        if node_id in self._placement().in_sync and node_id != self._recorder.log.chaos.leader:
            self._nodes.elect(self._recorder.partition, node_id)
            self._note_placement()

    def reassign(self, ranks: Sequence[int]) -> None:
        """Moves the partition to the nodes of these ranks. Every node must be present."""
        ranked = self._ranked()
        self._move_to([ranked[rank] for rank in ranks])

    def followers(self) -> list[int]:
        """The partition's replicas other than its leader."""
        return [n for n in self._placement().replicas if n != self._recorder.log.chaos.leader]

    def is_as_recorded(self) -> bool:
        """On a busy host, the controller may have fenced a leader that no step disturbed."""
        return self._placement().leader == self._recorder.log.chaos.leader

    def abandon(self) -> None:
        """Leaves every node to the next scenario, however this one ended."""
        with suppress(Inconclusive, TargetUnavailable):
            for node_id in list(self._nodes.away):
                self._nodes.bring_back(node_id)

    def _move_to(self, replicas: Sequence[int]) -> None:
        self._nodes.begin_reassignment(self._recorder.partition, replicas)
        self._await_in_sync(replicas)
        self._nodes.wait_until_on(self._recorder.partition, replicas)
        self._note_placement()

    def _await_in_sync(self, replicas: Sequence[int]) -> None:
        def missing() -> list[int]:
            return sorted(set(replicas) - self._placement().in_sync)

        if not self._recorder.await_goal(Goal.IN_SYNC, -1, missing, lambda left: not left):
            raise Inconclusive("a replica did not catch up")

    def _note_placement(self) -> None:
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        now = recorder.wait.poll(
            "there is a leader", self._placement, lambda p: p.leader != NO_LEADER
        )
        recorder.record(Placed, start_ms, leader=now.leader, replicas=list(now.replicas))
        # A new leader's high watermark lags until its followers have fetched from it.
        end = recorder.log.ledger.committed_end
        recorder.await_goal(
            Goal.HIGH_WATERMARK, end, lambda: self._reading.ask(OffsetQuery.LOG_END), at_least(end)
        )

    def _ranked(self) -> list[int]:
        """The leader, then the nodes after it, counting round."""
        ids = list(self._nodes.addresses)
        first = ids.index(self._recorder.log.chaos.leader)
        return ids[first:] + ids[:first]

    def _placement(self) -> Placement:
        return self._nodes.placement(self._recorder.partition)
