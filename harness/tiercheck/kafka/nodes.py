"""Takes nodes away, brings them back and moves partitions, for checks and scenarios alike.

Each call returns once all the nodes that are present agree on its outcome. A node that is away is
asked nothing: it would hang, or answer with what it last knew.
"""

from collections.abc import Callable, Sequence

from tiercheck.errors import HarnessError
from tiercheck.faults.nodes import WAY_BACK, NodeAction
from tiercheck.kafka.cluster_handle import ClusterHandle, Control
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.replica_probe import NO_LEADER, Election, Placement, ReplicaProbe, View
from tiercheck.kafka.session import Session, TopicPartition
from tiercheck.kafka.transport import Address
from tiercheck.outcomes import Inconclusive, NotRun
from tiercheck.waiting.waits import Waits, nothing
from tiercheck.wire.codes import ErrorCode, error_name

_CONTROLS = {
    NodeAction.PAUSE: Control.PAUSE_NODE,
    NodeAction.WIPE: Control.WIPE_NODE,
    NodeAction.CUT_OFF: Control.CUT_OFF_NODE,
}
_FATES = {
    NodeAction.START: "down",
    NodeAction.RESUME: "paused",
    NodeAction.RECONNECT: "cut off",
}


class Nodes:
    """`cluster.nodes`: takes nodes away, brings them back, and moves partitions between them.

    Its attributes are the `addresses` by node ID, the nodes that are `away`, and a `probe`
    (`ReplicaProbe`).
    """

    def __init__(
        self,
        handle: ClusterHandle,
        session: Session,
        wait: Waits,
        act: Callable[[NodeAction, int], None],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_change` is called whenever what a client knows about leaders may be stale."""
        self.addresses = {n: Address.parse(at) for n, at in sorted(handle.addresses.items())}
        self.probe = ReplicaProbe(session, wait.deadlines.background_s)
        self.away: dict[int, NodeAction] = {}  # with what brings each back
        self._handle = handle
        self._session = session
        self._wait = wait
        self._act = act
        self._on_change = on_change

    @property
    def present(self) -> list[Address]:
        """The addresses of the nodes that are not away."""
        return [address for n, address in self.addresses.items() if n not in self.away]

    def stop(self, node_id: int) -> None:
        """Shuts the node down in a controlled way, and waits until the others go on without it."""
        self._take_out(NodeAction.STOP, node_id)

    def kill(self, node_id: int) -> None:
        """Sends the node SIGKILL, and waits until the others go on without it."""
        self._take_out(NodeAction.KILL, node_id)

    def pause(self, node_id: int) -> None:
        """Sends the node SIGSTOP, and waits until the others go on without it."""
        self._take_out(NodeAction.PAUSE, node_id)

    def cut_off(self, node_id: int) -> None:
        """Cuts the node off from the others and the controller, and waits until they drop it."""
        self._take_out(NodeAction.CUT_OFF, node_id)

    def wipe(self, node_id: int) -> None:
        """Empties the disk of a node that is down."""
        if self.away.get(node_id) is not NodeAction.START:
            raise HarnessError(f"node {node_id} must be stopped or killed before it is wiped")
        self._apply(NodeAction.WIPE, node_id)
        self._wait.witness(f"node {node_id} lost its disk")

    def disturb(self, action: NodeAction, node_id: int) -> None:
        """Takes the node away, and returns before the cluster notices.

        `wait_until_out` must follow.
        """
        if node_id in self.away or len(self.present) == 1:
            raise HarnessError(f"node {node_id} is away already, or is the last one")
        self._apply(action, node_id)
        self.away[node_id] = WAY_BACK[action]
        self._changed()

    def wait_until_out(self, node_id: int) -> None:
        """Waits until no present node counts this one as alive or in sync."""

        # With ZooKeeper a lost leader is shown as none before the election, and until then its
        # followers would fetch from it if it came back.
        elects_later = Quirk.ZOOKEEPER in self._handle.dialect.quirks

        def rests_on_it(placement: Placement) -> bool:
            if placement.leader != NO_LEADER:
                return node_id in placement.in_sync
            has_candidate = bool(placement.in_sync - self.away.keys())
            return elects_later and has_candidate and node_id in placement.replicas

        def counts_on_it(view: View) -> bool:
            return node_id in view.live_nodes or any(map(rests_on_it, view.placements.values()))

        self._wait.until(
            f"node {node_id} is {_FATES[self.away[node_id]]}, and the others go on without it",
            lambda: [str(at) for at in self.present if counts_on_it(self.probe.view(at))],
            nothing,
        )
        self._changed()

    def bring_back(self, node_id: int) -> None:
        """Starts, resumes or reconnects the node, and waits until it is registered.

        It may still have to catch up.
        """
        self._apply(self.away[node_id], node_id)
        # Itself last, since it may still believe that it was never away.
        for _ in range(2):
            self._wait.poll(
                f"node {node_id} is registered again",
                lambda: all(node_id in self.probe.view(at).live_nodes for at in self.present),
            )
            self.away.pop(node_id, None)
        self._changed()

    def begin_return(self, node_id: int) -> None:
        """Like `bring_back` without the wait, for a check that judges the return itself."""
        self._apply(self.away.pop(node_id), node_id)
        self._changed()

    def update_the_outdated(self) -> None:
        """Brings back the paused and cut-off nodes, which still believe that they lead."""
        if not (outdated := [n for n, way in self.away.items() if way is not NodeAction.START]):
            return
        for node_id in outdated:
            self.bring_back(node_id)
        self._wait.poll(
            "the nodes agree on every partition's replicas",
            lambda: [self.probe.view(address).placements for address in self.present],
            lambda views: all(view == views[0] for view in views),
        )

    def wait_until_whole(self) -> None:
        """Waits until every node is registered, and every replica of every topic is in sync."""

        def lagging() -> list[str]:
            views = [self.probe.view(address) for address in self.addresses.values()]
            unlisted = {n for view in views for n in self.addresses if n not in view.live_nodes}
            return [f"node {n}" for n in unlisted] + [
                f"{name.topic}: {each}"
                for view in views
                for name, each in view.placements.items()
                if each.in_sync != set(each.replicas) or each.leader == NO_LEADER
            ]

        self._wait.poll("every replica is in sync", lagging, nothing)

    def placement(self, partition: TopicPartition) -> Placement:
        """The partition's leader and replicas, once the present nodes agree on them."""
        return self._agreed(partition, "the nodes agree on a partition's replicas", lambda _: True)

    def wait_until_in_sync(self, partition: TopicPartition, *node_ids: int) -> None:
        """Waits until the partition's ISR includes these nodes."""
        condition = f"the ISR includes {_listed(node_ids)}"
        self._agreed(partition, condition, lambda now: now.in_sync >= set(node_ids))

    def confirm_leader(self, partition: TopicPartition, node_id: int) -> None:
        """Records that the node still leads, after reads that were meant for it.

        On a busy host it may have been fenced, and then the check is inconclusive.
        """
        self._wait.witness(f"node {node_id} led", self.placement(partition).leader == node_id)

    def begin_reassignment(self, partition: TopicPartition, replicas: Sequence[int]) -> None:
        """Asks to move the partition to these nodes. A refusal makes the check inconclusive."""
        answer = self._wait.poll(
            "the controller is found",
            lambda: self.probe.reassign(partition, replicas),
            lambda answer: answer.error != ErrorCode.NOT_CONTROLLER,
        )
        if not answer.accepted:
            raise Inconclusive(f"the reassignment to {_listed(replicas)} was refused: {answer}")

    def reassign(self, partition: TopicPartition, replicas: Sequence[int]) -> None:
        """Moves the partition to these nodes, and waits until that has ended."""
        self.begin_reassignment(partition, replicas)
        self.wait_until_on(partition, replicas)

    def wait_until_on(self, partition: TopicPartition, replicas: Sequence[int]) -> None:
        """Waits until exactly these nodes hold the partition, and one of them leads it."""
        self._agreed(
            partition,
            f"the replicas are on {_listed(replicas)}",
            lambda now: now.replicas == tuple(replicas) and now.leader in replicas,
        )
        self._changed()

    def elect(self, partition: TopicPartition, node_id: int) -> None:
        """Makes the node the leader by a clean election, as soon as its replica is in sync."""
        self.wait_until_in_sync(partition, node_id)
        replicas = self.placement(partition).replicas
        if replicas[0] != node_id:
            self.reassign(partition, [node_id, *(n for n in replicas if n != node_id)])
        self._hold_election(partition, Election.PREFERRED, node_id)

    def elect_uncleanly(self, partition: TopicPartition, node_id: int) -> None:
        """Makes a stale replica the leader. It must be the only one that is present."""
        before = self.placement(partition)
        is_stale = before.leader == NO_LEADER and node_id not in before.in_sync
        self._wait.witness(f"there was no leader, and node {node_id} was not in sync", is_stale)
        self._hold_election(partition, Election.UNCLEAN, node_id)

    def _hold_election(self, partition: TopicPartition, election: Election, node_id: int) -> None:
        def outcome() -> str | None:
            if self.placement(partition).leader == node_id:
                return None
            return error_name(self.probe.elect(partition, election).error)

        self._wait.poll(f"node {node_id} is elected", outcome, nothing)
        self._changed()

    def _agreed(
        self, partition: TopicPartition, condition: str, accept: Callable[[Placement], bool]
    ) -> Placement:
        def opinions() -> set[Placement | None]:
            views = (self.probe.view(address, partition.topic) for address in self.present)
            return {view.placements.get(partition) for view in views}

        (placement,) = self._wait.poll(
            condition,
            opinions,
            lambda held: len(held) == 1 and all(each and accept(each) for each in held),
        )
        assert placement is not None
        return placement

    def _take_out(self, action: NodeAction, node_id: int) -> None:
        self.disturb(action, node_id)
        self.wait_until_out(node_id)

    def _apply(self, action: NodeAction, node_id: int) -> None:
        if not self._handle.offers(control := _CONTROLS.get(action, Control.STOP_NODE)):
            lack = f"this target does not offer {control}"
            raise NotRun(self._handle.withheld.get(control, lack))
        self._act(action, node_id)

    def _changed(self) -> None:
        self._session.bootstrap = self.present[0]
        self._session.reset()
        self._on_change()


def _listed(node_ids: Sequence[int]) -> str:
    return f"node{'s' * (len(node_ids) > 1)} {', '.join(map(str, node_ids))}"
