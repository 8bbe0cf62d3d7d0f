"""Gives a scenario on a live cluster the proofs of a cold read that the fixed checks use."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tiercheck.checks.context import Context
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, PromiseBroken
from tiercheck.stores.watch import StoreWatch
from tiercheck.tiering.batch_locator import BatchLocator
from tiercheck.tiering.cold_reads import ColdReads
from tiercheck.waiting.waits import Expired, Waits
from tiercheck.wire.records import Record


class LiveStoreProof:
    """One topic's `StoreProof`. Its own reads are no part of the history, and judge nothing."""

    def __init__(
        self, context: Context, topic: str, topic_id: str, after_restart: Callable[[], object]
    ) -> None:
        self.handle, self.probe, self.exclusive = context.handle, context.probe, context.exclusive
        self._context = context
        self._after_restart = after_restart
        self._wait = Waits(context.wait.clock, context.wait.deadlines)
        self._written: list[Record] = []
        self._random_values: set[bytes | None] = set()
        reader = PartitionReader(TopicPartition(topic, 0), context.probe, self._wait)
        self._locator = BatchLocator(reader, topic_id, self._written, self, self._random_values)
        self._cold_reads = ColdReads(reader, self._locator, self)
        if (store := context.handle.store) and store.is_anonymous and context.exclusive:
            context.watch.begin(topic_id)

    @property
    def watch(self) -> StoreWatch:
        """What finds batches in the store's objects."""
        return self._context.watch

    def restart(self, *, wipe: bool) -> None:
        """Restarts the broker for a proof, and tells the scenario."""
        self._context.restart(wipe=wipe)
        self._after_restart()

    def note(self, records: Sequence[Record], *, are_random: bool, may_read: bool) -> None:
        """Takes an acknowledged batch, so that it can be recognised in objects and files."""
        self._written += records
        if are_random:
            self._random_values.update(record.value for record in records)
        if may_read and self._context.is_watched:
            with suppress(PromiseBroken):
                self._locator.note_new_batches()

    def prove(self, offset: int) -> bool:
        """Waits for the proof that a read of this offset is remote. It may restart the broker."""
        self._wait.doubts.clear()
        try:
            self._cold_reads.wait_until_only_remote(offset, lambda: None)
        except (Inconclusive, PromiseBroken) as error:
            if isinstance(error, Expired) and error.starved:
                raise
            return False
        return not self._wait.doubts
