"""A cluster of one node or several, whose brokers are child processes or containers."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from tiercheck.errors import HarnessError, TargetUnavailable
from tiercheck.faults.nodes import NodeControl
from tiercheck.infra.process import ReservedPort, ServerProcess
from tiercheck.infra.side_server import SideServer
from tiercheck.kafka.cluster_handle import ClusterHandle, Control
from tiercheck.kafka.session import Session
from tiercheck.kafka.transport import Address, NoReply, TcpTransport
from tiercheck.targets.node_settings import NODE_ID
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.waits import Expired, Waits

START_TIMEOUT_S = 120

_CLEAN_STOP_TIMEOUT_S = 90  # beyond the 60 s that a Kafka admin client waits for an answer


class ProcessCluster:
    """A `ManagedCluster`, and a `ReplicatedCluster` if its handle has several `addresses`.

    The first of `processes` is node 1, the second node 2, and so on. One beyond the last node,
    such as a controller, is out of the reach of `nodes`. If one process holds every node, replace
    `nodes` or withhold `Control.STOP_NODE`. `around` starts before them and stops after them.
    """

    def __init__(
        self,
        handle: ClusterHandle,
        processes: Sequence[ServerProcess],
        around: SideServer | None = None,
        *,
        folder: Path,
        ports: Iterable[ReservedPort],
        start_timeout_s: float = START_TIMEOUT_S,
    ) -> None:
        self.handle = handle
        self.processes = list(processes)
        self.folder = folder
        self.nodes: NodeControl = ProcessNodes(self)
        self.start_timeout_s = start_timeout_s
        self._around = [around] if around else []
        self._reserved_ports = ports
        self._releases: dict[bool, list[ServerProcess]] = {}  # by whether it is the older one
        self._chosen: dict[int, ServerProcess] = {}  # for the next start, by place in `processes`

    def begin_on_older_release(self, older: Sequence[ServerProcess]) -> None:
        """Puts these processes in the place of its own, until `choose_release` says otherwise."""
        self._releases = {False: self.processes, True: list(older)}
        self.processes = list(older)
        self.handle = replace(self.handle, controls=self.handle.controls | {Control.UPGRADE})

    def choose_release(self, *, is_older: bool, node_id: int = 0) -> None:
        """Decides what this node's process, or without an ID each, runs from its next start on."""
        for index, process in enumerate(self._releases[is_older]):
            if node_id in (0, index + NODE_ID):
                self._chosen[index] = process

    def restart_controller(self) -> None:
        """Stops and starts each process beyond the last node."""
        for index in range(len(self.handle.addresses) or 1, len(self.processes)):
            _shut_down(self.processes[index])
            self.start_process(index)

    def start_process(self, index: int) -> None:
        """Starts one of `processes`, on the release that is chosen for it, and does not wait."""
        self.processes[index] = self._chosen.pop(index, self.processes[index])
        self.processes[index].start(self.folder)

    def start(self) -> None:
        """Returns once every node lists itself in Metadata. Raises `TargetUnavailable`."""
        for servers in self._around:
            servers.start()
        self._start_processes()

    def shut_down(self) -> None:
        """Stops every process cleanly, one after another."""
        for process in self.processes:
            _shut_down(process)

    def restart(self, *, kill: bool, wipe: bool = False) -> None:
        """Ends every process and starts it again, after a `wipe` if that is asked for."""
        if not kill:
            self.shut_down()
        for process in self.processes:
            process.kill()
        if wipe:
            self.wipe()
        self._start_processes()

    def wipe(self) -> None:
        """Removes the `Dialect.wiped_paths` from the data folders, while the cluster is down."""
        if not self.handle.data_folders:
            raise HarnessError("this cluster has nothing to wipe")
        for folder in self.handle.data_folders.values():
            _remove(Path(folder), self.handle.dialect.wiped_paths)

    def pause(self) -> None:
        """Freezes every process."""
        for process in self.processes:
            process.pause()

    def resume(self) -> None:
        """Lets every process go on."""
        for process in self.processes:
            process.resume()

    def stop(self) -> None:
        """Ends its processes and servers for good, and gives up its ports."""
        for process in chain(self.processes, *self._releases.values()):
            process.close()
        for servers in self._around:
            servers.stop()
        for port in self._reserved_ports:
            port.release()

    def failure(self) -> str | None:
        """Tells of the first process or server that has died, with the last lines of its log."""
        parts: list[ServerProcess | SideServer] = [*self.processes, *self._around]
        return next(filter(None, (part.failure() for part in parts)), None)

    def log_tail(self) -> str:
        """Returns the last lines of the first node's log."""
        return self.processes[0].log_tail()

    def wait_until_up(self, node_id: int) -> None:
        """Returns once this node lists itself in Metadata. Raises `TargetUnavailable`."""
        address = Address.parse(self.handle.addresses.get(node_id, self.handle.bootstrap))
        process = self.processes[min(node_id, len(self.processes)) - NODE_ID]
        wait, within_s = Waits(SystemClock(), self.handle.dialect.deadlines), self.start_timeout_s
        try:
            wait.poll("it answers", lambda: self._lists_itself(address), within_s=within_s)
        except Expired as expired:
            raise TargetUnavailable(
                f"{process.label} did not answer within {within_s:g} s, "
                f"or did not list itself at {address}\n{process.log_tail()}"
            ) from expired

    def _start_processes(self) -> None:
        for index in range(len(self.processes)):
            self.start_process(index)
        for node_id in self.handle.addresses or [NODE_ID]:
            self.wait_until_up(node_id)

    def _lists_itself(self, address: Address) -> bool:
        if failure := self.failure():
            raise TargetUnavailable(failure)
        handle = self.handle
        with closing(TcpTransport(handle.dialect.deadlines.prompt_s, handle.security)) as transport:
            try:
                listed = Session(address, transport).nodes().values()
            except NoReply:
                return False
        return any(node.port == address.port for node in listed)


class ProcessNodes:
    """The `NodeControl` of a cluster with one process for each node. It cuts no node off."""

    def __init__(self, cluster: ProcessCluster) -> None:
        self._cluster = cluster

    def stop(self, node_id: int) -> None:
        """Asks the node's process to end, and waits until it has."""
        _shut_down(self._process(node_id))

    def kill(self, node_id: int) -> None:
        """Kills the node's process."""
        self._process(node_id).kill()

    def start(self, node_id: int) -> None:
        """Starts the node's process unless it runs, and waits until the node lists itself."""
        if not self._process(node_id).is_started:
            self._cluster.start_process(node_id - NODE_ID)
        self._cluster.wait_until_up(node_id)

    def pause(self, node_id: int) -> None:
        """Freezes the node's process."""
        self._process(node_id).pause()

    def resume(self, node_id: int) -> None:
        """Lets the node's process go on."""
        self._process(node_id).resume()

    def wipe(self, node_id: int) -> None:
        """Empties the node's data folder, which its next start must format as its first did."""
        if self._process(node_id).is_started:
            raise HarnessError(f"node {node_id} must be down to be wiped")
        _remove(Path(self._cluster.handle.data_folders[node_id]), ["*"])

    def cut_off(self, node_id: int) -> None:
        """Refuses, since nothing stands between these processes."""
        raise HarnessError(f"node {node_id} cannot be cut off")

    def reconnect(self, node_id: int) -> None:
        """Does nothing, since no node is ever cut off."""

    def _process(self, node_id: int) -> ServerProcess:
        return self._cluster.processes[node_id - NODE_ID]


def _shut_down(process: ServerProcess) -> None:
    if not process.ask_to_end(within_s=_CLEAN_STOP_TIMEOUT_S, is_expected=True):
        # A kill would not be the clean stop that the check means to judge.
        raise TargetUnavailable(
            f"{process.label} did not shut down within {_CLEAN_STOP_TIMEOUT_S} s\n"
            f"{process.log_tail()}"
        )
    process.kill()  # this ends whatever it has left behind, and lets it start again


def _remove(folder: Path, patterns: Iterable[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if not path.parent.resolve().is_relative_to(folder.resolve()):
            continue  # a link has led outside
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
