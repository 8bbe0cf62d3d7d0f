"""The run's clusters, in the coordinating process.

Checks mostly wait, so several clusters work side by side. Each is started when a check would
otherwise have to wait for one, up to the pool's size.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from tiercheck.errors import TargetUnavailable
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.provision.toxiproxy import provision_toxiproxy
from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.own_files import note_output
from tiercheck.rpc.client import ControlEndpoint
from tiercheck.rpc.server import ControlServer
from tiercheck.runner.cluster_requests import (
    ClusterKind,
    ClusterLender,
    ClusterRequest,
    Grant,
    Sharing,
)
from tiercheck.runner.clusters.pooled import PooledCluster
from tiercheck.stores.kinds import BACKENDS
from tiercheck.targets.base import Site, Supervised, Target


@dataclass(eq=False)
class _Slot:
    """Room for one cluster."""

    cluster: PooledCluster | None = None
    start_failure: TargetUnavailable | None = None  # each further check would wait for the same
    changing: threading.Lock = field(default_factory=threading.Lock)


class ClusterPool(ClusterLender):
    """Lends clusters to checks."""

    def __init__(
        self,
        target: Target,
        work_folder: Path,
        log_folder: Path,
        on_loss: Callable[[str], None],
        progress: Progress,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """`on_loss` is told the cause when a cluster of one node is lost, which ends the run.

        Every cluster gets `settings`, unless its check has others.
        """
        self._settings = settings or {}
        self._target = target
        self._work_folder = work_folder
        self._log_folder = log_folder
        self._on_loss = on_loss
        self._progress = progress
        self._changed = threading.Condition()
        self._slots = {kind: [_Slot()] for kind in ClusterKind}
        self._holds: dict[str, tuple[_Slot, ClusterRequest]] = {}
        self._crashed: set[str] = set()
        self._started: list[PooledCluster] = []
        self._serials = {kind: count(1) for kind in ClusterKind}
        self._provisioning = threading.Lock()
        self._is_closed = False
        self._first: ClusterHandle | None = None

    def start_first(self) -> ClusterHandle:
        """Starts the first cluster of one node, which shows what the target offers."""
        request = ClusterRequest(ClusterKind.ONE_NODE, Sharing.SHARED)
        cluster = self._slots[request.kind][0].cluster = self._start(request)
        assert cluster is not None
        self._first = cluster.handle
        return cluster.handle

    def grow_to(self, sizes: Mapping[ClusterKind, int]) -> None:
        """Makes room for that many clusters of each kind."""
        with self._changed:
            for kind, slots in self._slots.items():
                slots += [_Slot() for _ in range(len(slots), sizes[kind])]

    def acquire(self, holder: str, request: ClusterRequest) -> Grant | None:
        with self._changed:
            while (slot := self._free_slot(request)) is None and not self._is_closed:
                self._changed.wait()
            if slot is None or self._is_closed or holder in self._crashed:
                raise TargetUnavailable("the run is ending")
            self._holds[holder] = (slot, request)
        try:
            if request.sharing is Sharing.HOST_TO_ITSELF:
                self._stop_spare_clusters(slot)
            # Without a first cluster the target is simulated, and the pool only orders the turns.
            cluster = self._ready(slot, request) if self._started else None
        except BaseException:
            self._give_back(holder)
            if slot.start_failure and self._do_without(slot, request.kind):
                return self.acquire(holder, request)
            raise
        return Grant(cluster.handle, cluster.endpoint) if cluster else None

    def release(self, holder: str) -> None:
        if holder not in self._holds:
            return
        slot, request = self._holds[holder]
        try:
            with slot.changing:
                if request.kind is ClusterKind.OWN:
                    self._stop(slot)
                elif slot.cluster is not None and request.sharing is not Sharing.SHARED:
                    slot.cluster.heal()
        finally:
            self._give_back(holder)

    def release_after_crash(self, holder: str) -> None:
        """For a check whose process has died, whether it held a cluster or waited for one."""
        with self._changed:
            self._crashed.add(holder)
        with suppress(TargetUnavailable):  # the next check learns of that
            self.release(holder)

    def close(self) -> None:
        """Ends every cluster, also one that is starting."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        with ThreadPoolExecutor() as stopping:
            list(stopping.map(PooledCluster.stop, self._started))

    def _free_slot(self, request: ClusterRequest) -> _Slot | None:
        """One that is being shared, or else one whose cluster runs, or else an empty one."""
        sharing = {slot: held.sharing for slot, held in self._holds.values()}
        if sharing and Sharing.HOST_TO_ITSELF in (request.sharing, *sharing.values()):
            return None
        may_join = (None, Sharing.SHARED) if request.sharing is Sharing.SHARED else (None,)
        slots = [slot for slot in self._slots[request.kind] if sharing.get(slot) in may_join]
        return min(slots, key=lambda s: (s not in sharing, s.cluster is None), default=None)

    def _give_back(self, holder: str) -> None:
        with self._changed:
            self._holds.pop(holder, None)
            self._changed.notify_all()

    def _ready(self, slot: _Slot, request: ClusterRequest) -> PooledCluster | None:
        with slot.changing:
            if slot.cluster is not None and (failure := slot.cluster.failure()):
                if request.kind is ClusterKind.ONE_NODE:
                    raise TargetUnavailable(failure)
                self._stop(slot)  # three nodes are replaced, so that the next check does not pay
            if slot.start_failure is not None:
                raise slot.start_failure
            try:
                slot.cluster = slot.cluster or self._start(request)
            except TargetUnavailable as error:
                slot.start_failure = None if request.kind is ClusterKind.OWN else error
                raise
            if slot.cluster is not None and request.sharing is not Sharing.SHARED:
                slot.cluster.gate.heal_all()  # a check that crashed may have left a fault
            return slot.cluster

    def _do_without(self, failed: _Slot, kind: ClusterKind) -> bool:
        """Whether another cluster of that kind can serve in place of one that did not start."""
        with self._changed:
            if not any(slot.cluster for slot in self._slots[kind]):
                return False
            if failed in self._slots[kind]:
                self._slots[kind].remove(failed)
                cause = str(failed.start_failure).partition("\n")[0]
                self._progress(f"Going on with one cluster fewer: {cause}")
            return True

    def _stop_spare_clusters(self, kept: _Slot) -> None:
        """Even an idle cluster takes CPU time from a check that measures it."""
        first = self._slots[ClusterKind.ONE_NODE][0]
        for slots in self._slots.values():
            for slot in set(slots) - {kept, first}:
                self._stop(slot)

    def _stop(self, slot: _Slot) -> None:
        cluster, slot.cluster = slot.cluster, None
        if cluster is not None:
            cluster.stop()

    def _start(self, request: ClusterRequest) -> PooledCluster | None:
        server, running = ControlServer(), None
        try:
            with self._provisioning:
                site = self._site(request, server.endpoint)
            with self._changed:
                if self._is_closed:
                    raise TargetUnavailable("the run is ending")
                make = self._target.replicated_cluster if site.nodes > 1 else self._target.cluster
                cluster: Supervised | None = make(site)
                if cluster is None:
                    server.close()
                    return None
                self._started.append(running := PooledCluster(self._target, cluster, site, server))
            on_loss = self._on_loss if request.kind is ClusterKind.ONE_NODE else lambda _: None
            if self._first is None:
                running.start(on_loss, self._progress)
            else:
                is_alike = not request.settings and site.store == self._target.options.store
                is_alike &= not request.begins_on_older
                running.start(on_loss, first=self._first if is_alike else None)
        except BaseException:
            running.stop() if running else server.close()
            raise
        return running

    def _site(self, request: ClusterRequest, gate: ControlEndpoint) -> Site:
        """Provisions what it needs. Without the store, the check finds a control missing."""
        target, progress = self._target, self._progress
        store = request.store if request.store in target.stores else None
        store = store or target.options.store
        target.prepare_store(store, progress)
        if store in BACKENDS:  # a running cluster brings its own, and a broker may have none
            BACKENDS[store].provision(progress)
        nodes = 3 if request.kind is ClusterKind.THREE_NODES else request.own_nodes
        if nodes > 1:
            target.prepare_nodes(progress)
        # Most clusters of a full run serve one check each, and an agent would slow their starts.
        if has_metrics := request.has_metrics or request.kind is not ClusterKind.OWN:
            target.prepare_metrics(progress)
        name = f"{request.kind}-{next(self._serials[request.kind])}"
        name = "broker" if name == "broker-1" else name
        note_output(self._log_folder / f"{name}.log")  # however the target writes it
        return Site(
            name,
            self._work_folder / name,
            self._log_folder,
            gate,
            {**self._settings, **request.settings},
            store,
            nodes=nodes,
            has_metrics=has_metrics,
            log_folders=request.log_folders,
            begins_on_older=request.begins_on_older,
            toxiproxy=provision_toxiproxy(progress) if request.has_links else None,
        )
