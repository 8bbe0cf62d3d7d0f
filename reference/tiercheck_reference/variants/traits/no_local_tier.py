"""A broker that keeps every record in the store, and none on its own disk."""

import asyncio
from dataclasses import replace

from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import Message
from tiercheck_reference.api import produce
from tiercheck_reference.api.context import Context
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config.topic import Limits, TopicConfig
from tiercheck_reference.errors import ApiError, outcome_of
from tiercheck_reference.patching import Replacement
from tiercheck_reference.tasks import pause
from tiercheck_reference.tiering import expiry, upload
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.variants.declaring import Patch, patch, serving, variant
from tiercheck_reference.variants.topic_settings import going_by
from tiercheck_reference.variants.traits import segments

_POLL_MS = 3


def writing_through() -> list[Patch]:
    """A batch is uploaded and leaves the disk before it is acknowledged, on every topic."""

    def in_the_store(config: TopicConfig) -> TopicConfig:
        at_once = Limits(age_ms=0, size_bytes=0)
        return replace(
            config,
            is_tiered=True,
            local_retention=at_once._replace(age_ms=None),
            copy_lag=at_once,
            copy_disabled=False,
        )

    async def append(
        sound: Replacement, context: Context, request: Message, topic: str, data: Message
    ) -> produce._Write:
        write: produce._Write = await sound(context, request, topic, data)
        if write.partition is not None:
            with outcome_of() as write.outcome:
                end_offset = write.appended.end_offset_exclusive
                await _upload(context.node.remote_logs, write.partition, end_offset, request)
        return write

    return [
        patch(produce, "_append", append),
        going_by(in_the_store),
        patch(upload, "upload_limit_offset", lambda sound, partition: partition.high_watermark),
        *segments.rolls_after_each_batch.patches(),
    ]


async def _upload(
    manager: RemoteLogManager, partition: Partition, end_offset: int, request: Message
) -> None:
    """It starts the first try itself. The manager's rounds try again after a failure."""
    remote, storage = manager.of(partition), manager._storage
    if remote is None or storage is None:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    if remote not in manager._tasks:
        manager._tasks.start(remote, manager._copy_backlog(storage, remote))
    try:
        async with asyncio.timeout(request.timeout_ms / 1000):
            while not remote.is_closed and remote.next_upload_offset() < end_offset:
                await pause(_POLL_MS)
    except TimeoutError as error:
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT) from error
    if remote.is_closed:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
    expiry.evict(remote)


@variant(
    decides=[*segments.rolls_after_each_batch.decides, "ListOffsets -5"],
)
def no_local_tier() -> list[Patch]:
    """It uploads each batch before it acknowledges it, and reads only from the store, as Tansu
    does. It has no ListOffsets -4 or -5.

    A client is promised its records, not a disk. The store is at least as durable as one.
    """
    return [*writing_through(), serving(messages.LIST_OFFSETS, newest=7)]
