"""What a check asks of the pool of clusters, and what it gets."""

from enum import StrEnum
from typing import NamedTuple, Protocol

import msgspec

from tiercheck.kafka.cluster_handle import ClusterHandle
from tiercheck.rpc.client import ControlEndpoint

_SHARED_CHECKS_AT_ONCE = 4


class ClusterKind(StrEnum):
    """The kinds of cluster in the pool. Each value begins the names of their logs."""

    ONE_NODE = "broker"
    THREE_NODES = "three-nodes"
    OWN = "own-broker"  # started for one check, with its settings


class Sharing(StrEnum):
    """What may run beside a check."""

    SHARED = "shared"
    CLUSTER_TO_ITSELF = "cluster to itself"
    HOST_TO_ITSELF = "host to itself"


class ClusterRequest(msgspec.Struct, frozen=True):
    """The cluster that a check needs. All but the first two fields are for one of its own."""

    kind: ClusterKind
    sharing: Sharing
    settings: dict[str, str] = {}
    store: str | None = None
    has_links: bool = False
    has_metrics: bool = False
    begins_on_older: bool = False  # on the release of `--upgrade-from`
    own_nodes: int = 1
    log_folders: int = 1


class Work(NamedTuple):
    """What one check will ask of the pool, and for about how long."""

    request: ClusterRequest
    seconds: float

    @property
    def cluster_seconds(self) -> float:
        """Checks that share a cluster overlap."""
        is_shared = self.request.sharing is Sharing.SHARED
        return self.seconds / (_SHARED_CHECKS_AT_ONCE if is_shared else 1)


class Grant(msgspec.Struct, frozen=True):
    """A cluster that is ready, and the endpoint of its gate and its `ClusterControl`."""

    handle: ClusterHandle
    control: ControlEndpoint


class ClusterLender(Protocol):
    """The pool, as a check's process sees it. A `holder` has one cluster at a time."""

    def acquire(self, holder: str, request: ClusterRequest) -> Grant | None:
        """Waits for a cluster. Gives None if the target has none of that kind."""

    def release(self, holder: str) -> None:
        """Heals the cluster, or stops it if it was the holder's own."""
