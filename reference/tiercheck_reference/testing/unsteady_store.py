"""The store of a test's broker, which the test may slow down or make fail."""

import asyncio
from typing import get_args

from tiercheck.stores.base import StoreError
from tiercheck.wire.remote_log_metadata import RemoteSegmentMetadata
from tiercheck_reference.tasks import Signal
from tiercheck_reference.testing.calls import DisturbStore, StoreWork
from tiercheck_reference.tiering.storage import (
    IndexType,
    RemoteStorageManager,
    RemoteStream,
    SegmentData,
)


class UnsteadyStore:
    """A `RemoteStorageManager`. A new setting also applies to the calls that are waiting."""

    _sound: RemoteStorageManager

    def __init__(self) -> None:
        self._settings = dict.fromkeys(get_args(StoreWork), DisturbStore(()))
        self._changed = Signal()

    def around(self, sound: RemoteStorageManager) -> RemoteStorageManager:
        """Puts itself in front of the broker's storage."""
        self._sound = sound
        return self

    def disturb(self, setting: DisturbStore) -> None:
        """Replaces what held for the kinds of work that the setting names."""
        self._settings |= dict.fromkeys(setting.work, setting)
        self._changed.fire()

    def fails(self, work: StoreWork) -> bool:
        """Whether each call for this work fails."""
        return self._settings[work].fails

    async def copy_segment(self, metadata: RemoteSegmentMetadata, data: SegmentData) -> None:
        await self._pass("uploads")
        await self._sound.copy_segment(metadata, data)

    async def fetch_segment(
        self, metadata: RemoteSegmentMetadata, start: int, length: int
    ) -> RemoteStream:
        await self._pass("reads")
        return await self._sound.fetch_segment(metadata, start, length)

    async def fetch_index(
        self, metadata: RemoteSegmentMetadata, index_type: IndexType
    ) -> RemoteStream:
        return await self._sound.fetch_index(metadata, index_type)

    async def delete_segment(self, metadata: RemoteSegmentMetadata) -> None:
        await self._pass("deletes")
        await self._sound.delete_segment(metadata)

    async def _pass(self, work: StoreWork) -> None:
        loop = asyncio.get_running_loop()
        began_s = loop.time()
        while loop.time() < (until_s := began_s + self._settings[work].delay_s):
            try:
                async with asyncio.timeout_at(until_s):
                    await Signal.wait_for_any([self._changed])
            except TimeoutError:
                break
        if self.fails(work):
            raise StoreError(f"the test has made {work} fail")
