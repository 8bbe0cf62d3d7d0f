"""What a check's process may ask of the process that runs its cluster."""

from typing import Protocol

from tiercheck.faults.nodes import NodeAction
from tiercheck.faults.resource_use import ResourceUse


class ClusterControl(Protocol):
    """The processes of one cluster."""

    def restart(self, kill: bool, wipe: bool = False) -> None:
        """Stops or kills the only broker, and returns once it answers again."""

    def pause(self) -> None:
        """Stops the only broker's process, with its ports open."""

    def resume(self) -> None:
        """Undoes `pause`."""

    def act_on(self, action: NodeAction, node_id: int) -> None:
        """Disturbs or restores one of several nodes."""

    def choose_release(self, is_older: bool, node_id: int = 0) -> None:
        """Decides which release this node, or without an ID each, runs from its next start on."""

    def restart_controller(self) -> None:
        """Starts the controller anew on the release that was chosen for all, if it runs apart."""

    def resource_use(self) -> list[ResourceUse]:
        """Measures each broker process. One in a container, or not started by us, is left out."""

    def failure(self) -> str:
        """Why the cluster is lost, or nothing while it is sound."""

    def has_lapsed(self, within_s: float) -> bool:
        """Whether, that recently, it went without an answer for longer than a reply may take."""
