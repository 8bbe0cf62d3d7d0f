"""What the requests to the group coordinator have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiercheck.wire.codes import ErrorCode
from tiercheck_reference.api.context import Context
from tiercheck_reference.coordinators.groups import GroupCoordinator
from tiercheck_reference.errors import Outcome, outcome_of


def group_coordinator(context: Context) -> GroupCoordinator:
    return context.node.groups.coordinator()


async def replicated(context: Context, coordinator: GroupCoordinator) -> None:
    await coordinator.log.until_replicated(context.node.config.integer("offsets.commit.timeout.ms"))


@contextmanager
def coordinating() -> Iterator[Outcome]:
    """Keeps to the error codes that a client expects from a coordinator."""
    with outcome_of() as outcome:
        yield outcome
    if outcome.code in (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.NOT_ENOUGH_REPLICAS):
        outcome.code = ErrorCode.COORDINATOR_NOT_AVAILABLE
    elif outcome.code is ErrorCode.NOT_LEADER_OR_FOLLOWER:
        outcome.code = ErrorCode.NOT_COORDINATOR
