"""One cluster of a run, in the coordinating process, with its own gate and watchdog."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from random import Random
from typing import cast

from confluent_kafka import KafkaException

from tiercheck.checks.context import Context
from tiercheck.config.scrubbing import Scrubber
from tiercheck.errors import HarnessError, TargetUnavailable, TiercheckError
from tiercheck.faults.cluster_control import ClusterControl
from tiercheck.faults.nodes import WAY_BACK, NodeAction, apply
from tiercheck.faults.resource_use import ResourceUse, resource_use_of_listeners
from tiercheck.faults.service import GateService
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.kafka.transport import Address
from tiercheck.outcomes import Inconclusive, NotRun, PromiseBroken, Unsupported
from tiercheck.rpc.interface import serve
from tiercheck.rpc.server import ControlServer
from tiercheck.runner.clusters.watchdog import Watchdog
from tiercheck.targets.base import ManagedCluster, ReplicatedCluster, Site, Supervised, Target
from tiercheck.targets.process_cluster import ProcessCluster
from tiercheck.targets.readiness import (
    broker_defaults,
    prove_nodes_ready,
    prove_working,
    restore_defaults,
)

_UNREADY = (TiercheckError, Inconclusive, PromiseBroken, Unsupported, NotRun, KafkaException)


class PooledCluster(ClusterControl):
    """A cluster from its start to its end."""

    def __init__(
        self, target: Target, cluster: Supervised, site: Site, server: ControlServer
    ) -> None:
        """`server` is the one that the site names as its gate. It is closed with the cluster."""
        self.handle = cluster.handle
        self.endpoint = server.endpoint
        self.gate = GateService(server)
        self._target = target
        self._cluster = cluster
        self._site = site
        self._server = server
        self._watchdog: Watchdog | None = None
        self._first_defaults: set[str] = set()
        self._is_paused = False
        self._to_undo: list[tuple[NodeAction, int]] = []
        serve(server, ClusterControl, self)

    def start(
        self,
        on_loss: Callable[[str], None],
        progress: Callable[[str], None] = lambda _: None,
        first: ClusterHandle | None = None,
    ) -> None:
        """Returns once it is proved ready. `on_loss` is told the cause, if it dies or hangs.

        `first` is a cluster that was started in the same way, and is already known.
        """
        self._cluster.start()
        self.handle = self._cluster.handle
        with self._visit() as context:
            if self.handle.addresses:
                context.nodes.wait_until_whole()
            context.progress, context.first_cluster = progress, first
            self.handle = self._target.get_to_know(context)
        with self._visit() as context:
            if self.handle.addresses:
                prove_nodes_ready(context)
            self._first_defaults = broker_defaults(context)
        self._watchdog = Watchdog(self._cluster, on_loss, self.handle)
        self._watch_the_present_nodes()

    def heal(self) -> None:
        """Undoes what a check may have left, and proves the cluster ready again."""
        self.gate.heal_all()
        try:
            self.resume()
            # A node that is cut off cannot start.
            for action, node_id in sorted(self._to_undo, key=lambda u: u[0] is NodeAction.START):
                self.act_on(action, node_id)
            with self._visit() as context:
                if self.handle.addresses:
                    prove_nodes_ready(context)
                restore_defaults(context, self._first_defaults)
                can_work = self.handle.capabilities and not self.handle.refusal
                if can_work and not self.handle.addresses:
                    prove_working(context)
        except TargetUnavailable as error:
            self._watching.give_up(str(error))
            raise

    def stop(self) -> None:
        """Ends it for good, and removes its data. It may be called from any thread, and twice."""
        if self._watchdog is not None:
            self._watchdog.close()
        self._cluster.stop()
        self.gate.heal_all()
        self._server.close()
        shutil.rmtree(self._site.work_folder, ignore_errors=True)

    def restart(self, kill: bool, wipe: bool = False) -> None:
        with self._watching.paused():
            self._one_node.restart(kill=kill, **({"wipe": True} if wipe else {}))

    def pause(self) -> None:
        self._watching.expect_silence(True)
        self._is_paused = True
        self._one_node.pause()

    def resume(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self._one_node.resume()
            self._watching.expect_silence(False)

    def act_on(self, action: NodeAction, node_id: int) -> None:
        if node_id not in self.handle.addresses:
            raise HarnessError(f"there is no node {node_id}")
        if action in WAY_BACK:
            self._to_undo.append((WAY_BACK[action], node_id))
            self._watch_the_present_nodes()
        apply(cast(ReplicatedCluster, self._cluster).nodes, action, node_id)
        self._to_undo = [left for left in self._to_undo if left != (action, node_id)]
        self._watch_the_present_nodes()

    def choose_release(self, is_older: bool, node_id: int = 0) -> None:
        cast(ProcessCluster, self._cluster).choose_release(is_older=is_older, node_id=node_id)

    def restart_controller(self) -> None:
        with self._watching.paused():
            cast(ProcessCluster, self._cluster).restart_controller()

    def resource_use(self) -> list[ResourceUse]:
        if self.handle.is_foreign:
            return []
        addresses = self.handle.addresses.values() or [self.handle.bootstrap]
        return resource_use_of_listeners({Address.parse(each).port for each in addresses})

    def failure(self) -> str:
        return self._watching.failure()

    def has_lapsed(self, within_s: float) -> bool:
        return self._watching.lapsed_within(within_s)

    @property
    def _one_node(self) -> ManagedCluster:
        return cast(ManagedCluster, self._cluster)

    @property
    def _watching(self) -> Watchdog:
        assert self._watchdog is not None  # no check gets a cluster before it has started
        return self._watchdog

    def _watch_the_present_nodes(self) -> None:
        away = {n for undo, n in self._to_undo if undo is not NodeAction.RESTORE_CONTROL_LINK}
        if addresses := self.handle.addresses:
            self._watching.watch([at for n, at in addresses.items() if n not in away])

    @contextmanager
    def _visit(self) -> Iterator[Context]:
        """The harness's own use of the cluster. Whatever goes wrong, the cluster is not ready."""
        target, cluster, handle = self._target, self._cluster, self.handle
        try:
            with closing(Context(handle, self.endpoint, Random(), exclusive=False)) as context:
                yield context
        except _UNREADY as error:
            unready = f"{target.name} is not ready for checks: {error}\n{cluster.log_tail()}"
            scrubber = Scrubber([*target.secrets, *handle.secrets])
            raise TargetUnavailable(cluster.failure() or scrubber.scrub(unready).strip()) from None
