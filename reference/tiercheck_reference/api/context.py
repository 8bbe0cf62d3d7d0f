"""What every request handler is given."""

import asyncio
from dataclasses import dataclass
from functools import cached_property

from tiercheck.wire.codes import ErrorCode, Isolation, MalformedData
from tiercheck_reference.config.startup import Endpoint
from tiercheck_reference.errors import ApiError
from tiercheck_reference.pacing import Pacer
from tiercheck_reference.server.cluster import Cluster
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering.both_tiers import BothTiers

_CATCH_UP_SECONDS = 10


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    node: Node
    listener: str
    version: int
    client_id: str = ""
    client_host: str = ""

    @cached_property
    def pacer(self) -> Pacer:
        """All the batches of the request share it, however many partitions it names."""
        return Pacer()

    def endpoint_of(self, node_id: int) -> Endpoint:
        """A client is sent to the listener of the same name as the one that it came through."""
        return next(each for each in self.node.image.nodes[node_id] if each.name == self.listener)

    def readable(
        self, topic: str, index: int, believed_epoch: int, *, on_a_follower_too: bool = False
    ) -> BothTiers:
        partition = (self.node.replica if on_a_follower_too else self.node.leader)(topic, index)
        partition.check_leader_epoch(believed_epoch)
        return BothTiers(partition, self.node.remote_logs, self.pacer)

    async def catch_up(self) -> None:
        """So that a client finds its own change in force when the reply arrives."""
        try:
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await self.node.catch_up_with(self.cluster.controller.image)
        except TimeoutError as error:
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "the node lags behind") from error


def isolation_of(level: int) -> Isolation:
    try:
        return Isolation(level)
    except ValueError as error:
        raise MalformedData(f"there is no isolation level {level}") from error
