"""One check's hold on a cluster, from asking the pool to leaving the cluster as it was found."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from random import Random

from tiercheck.checks.cluster import Cluster
from tiercheck.checks.context import Context
from tiercheck.errors import TargetUnavailable
from tiercheck.faults.cluster_control import ClusterControl
from tiercheck.kafka.cluster_handle import Control
from tiercheck.outcomes import NotRun
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.interface import remote
from tiercheck.runner.cluster_requests import (
    ClusterKind,
    ClusterLender,
    ClusterRequest,
    Grant,
    Sharing,
)
from tiercheck.runner.handle import RunHandle
from tiercheck.runner.planning.applicability import cluster_as_seen_by, require_runnable
from tiercheck.runner.planning.cases import require_case_to_exist
from tiercheck.runner.planning.marks import Declaration


def acquire(
    run: RunHandle, coordinator: ControlEndpoint, holder: str, request: ClusterRequest
) -> Grant:
    """Waits for a cluster from the pool. A simulated one is always at hand."""
    grant = remote(ClusterLender, coordinator).acquire(holder, request)
    if run.simulator is not None:
        grant = Grant(run.simulator.cluster, coordinator)
    needs_nodes = request.kind is ClusterKind.THREE_NODES or request.own_nodes > 1
    if grant is None or (needs_nodes and Control.NODES not in grant.handle.controls):
        raise NotRun(f"this target does not offer {Control.NODES}")
    return grant


@contextmanager
def borrowed(
    run: RunHandle, coordinator: ControlEndpoint, kind: ClusterKind = ClusterKind.ONE_NODE
) -> Iterator[Grant]:
    """A cluster for a command that runs no checks, and so has all of them to itself."""
    try:
        yield acquire(run, coordinator, "command", ClusterRequest(kind, Sharing.SHARED))
    finally:
        remote(ClusterLender, coordinator).release("command")


class Lease:
    """The cluster of one check, and what became of it meanwhile."""

    def __init__(self, run: RunHandle, coordinator: ControlEndpoint, holder: str) -> None:
        self._run = run
        self._coordinator = coordinator
        self._holder = holder
        self.cluster_name = run.cluster.name if run.cluster else ""
        self.context: Context | None = None
        self._control: ClusterControl | None = None  # while a live cluster is held
        self._is_abandoned = False
        self._loss: TargetUnavailable | None = None
        self._began_s = time.monotonic()

    @contextmanager
    def hold(self, check: str, declared: Declaration) -> Iterator[Cluster]:
        """Raises the reason if the check cannot run, and without waiting if that is plain."""
        require_case_to_exist(self._run, declared)
        require_runnable(self._run, declared)
        request = declared.cluster_request()
        with ExitStack() as stack:
            stack.callback(self._release, request)
            grant = acquire(self._run, self._coordinator, self._holder, request)
            self.cluster_name = grant.handle.name
            handle = cluster_as_seen_by(self._run, declared, grant.handle)
            random = Random(f"{self._run.seed}:{check}")
            is_alone = request.sharing is not Sharing.SHARED
            self.context = Context(handle, grant.control, random, exclusive=is_alone)
            self.context.has_own_cluster = request.kind is ClusterKind.OWN
            if self._run.simulator is None:
                self._control = self.context.cluster_control
            cluster = Cluster(self.context)
            stack.callback(self._close, cluster)
            self._began_s = time.monotonic()
            yield cluster
            if self._is_abandoned:
                stack.pop_all()

    def abandon(self) -> None:
        """The run is ending and its clusters go with it, so tidying up would only hold it up."""
        self._is_abandoned = True

    def saw_lapse(self) -> bool:
        """Whether the broker stopped answering for a while during the check."""
        if self._control is None or self.context is None or self.context.saw_loss_of_broker:
            return False
        return self._control.has_lapsed(time.monotonic() - self._began_s)

    def loss_of_target(self) -> TargetUnavailable | None:
        """Why the broker has died or stopped answering, unless the check has judged that itself."""
        if self._control is None or self.context is None or self.context.saw_loss_of_broker:
            return self._loss
        silence = None
        try:
            if not self._control.failure():
                self.context.session.reset()
                self.context.session.nodes()
                self.context.session.reset()
        except TargetUnavailable as error:
            silence = error
        failure = self._control.failure()  # a dying broker closes its port before it exits
        return TargetUnavailable(failure) if failure else silence

    def _close(self, cluster: Cluster) -> None:
        try:
            cluster.close()
        except TargetUnavailable:
            self._loss = self.loss_of_target()
            raise

    def _release(self, request: ClusterRequest) -> None:
        self._control = None
        try:
            remote(ClusterLender, self._coordinator).release(self._holder)
        except TargetUnavailable as error:
            if request.kind is ClusterKind.THREE_NODES:
                error = TargetUnavailable(f"the nodes did not recover after the check: {error}")
            self._loss = error
            raise
