"""Evicts a partition's local data, and proves that a read of it goes to the store.

An object in the store proves nothing, since the broker may still read its local copy.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from tiercheck.kafka.cluster_handle import ColdReadProof
from tiercheck.kafka.probe import Probe
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.tiering.batch_locator import BatchLocator, ClusterAccess

T = TypeVar("T")

EVICT = {"local.retention.bytes": 1}
_FETCHED = "a fetch at offset {} made the broker read the store"
_CACHED = "the broker has read offset {} from the store, and no local file holds it"


def proven_local_start(
    probe: Probe, name: TopicPartition, ask: Callable[[], int], *, at_least: int
) -> int:
    """The answer to ListOffsets -4, which `ask` gets. Checks and scenarios both poll this.

    Once it is `at_least` the wanted offset, no read below that offset is local any more.
    """
    local_start = ask()
    if local_start >= at_least and Quirk.LATE_EVICTION in probe.quirks:
        probe.wait_for_log_lock(name)
    return local_start


class ColdReads:
    """One partition's cold reads, by whichever proof its target has."""

    def __init__(self, log: PartitionReader, locator: BatchLocator, access: ClusterAccess) -> None:
        self._log, self._locator, self._access = log, locator, access
        self._dialect = access.handle.dialect

    def is_local(self, offset: int) -> bool:
        """Whether a read of the offset may still be served from the broker's own disk."""
        match self._dialect.cold_read_proof:
            case ColdReadProof.LOCAL_START:
                return self._log.local_start() <= offset
            case ColdReadProof.STORE_JOURNAL:
                return not self._by_the_journal(offset)
            case ColdReadProof.RESTART:
                return not self._locator.was_served_from_the_store(offset)
            case ColdReadProof.WIPE:
                return self._locator.is_on_disk(offset)

    def wait_until_only_remote(self, offset: int, meanwhile: Callable[[], object]) -> None:
        """Records a witness that the offset's reads are remote. Each look calls `meanwhile`."""
        log, locator = self._log, self._locator
        restarted_s = self._wipe(offset, meanwhile) if self._dialect.wipes else 0
        match self._dialect.cold_read_proof:
            case ColdReadProof.LOCAL_START:
                ask, probe = _after(meanwhile, log.local_start), self._access.probe
                log.wait.until(
                    f"offset {offset} is evicted, so that reading it is remote",
                    lambda: proven_local_start(probe, log.name, ask, at_least=offset + 1),
                    lambda local_start: local_start > offset,
                )
            case ColdReadProof.STORE_JOURNAL:
                fact = log.wait.poll(
                    _FETCHED.format(offset), _after(meanwhile, lambda: self._by_the_journal(offset))
                )
                log.wait.witness(fact)
            case ColdReadProof.WIPE:
                fact = f"after a restart no local file held offset {offset}"
                log.wait.witness(fact, locator.has_left_the_disk(offset))
            case ColdReadProof.RESTART:
                log.wait.until(
                    f"after a restart the broker read offset {offset} from the store",
                    lambda: locator.was_read_since(offset, restarted_s),
                )

    def _by_the_journal(self, offset: int) -> str:
        """The fact that shows that a fetch gets the store's copy, or nothing."""
        if self._locator.was_served_from_the_store(offset):
            return _FETCHED.format(offset)
        return _CACHED.format(offset) if self._locator.is_only_in_a_read_cache(offset) else ""

    def _wipe(self, offset: int, meanwhile: Callable[[], object]) -> float:
        """Restarts the broker once only the store need hold the offset. Gives the time of that."""
        wait, locator = self._log.wait, self._locator
        is_stored = _after(meanwhile, lambda: locator.is_stored(offset))
        wait.until(f"offset {offset} is in the store", is_stored)
        if not self._dialect.evicts_by_wipe:
            wait.until(
                f"offset {offset} is evicted",
                lambda: not locator.is_on_disk(offset, apart_from=self._dialect.wiped_paths),
            )
        restarted_s = time.monotonic()
        self._access.restart(wipe=True)
        return restarted_s


def _after(first: Callable[[], object], observe: Callable[[], T]) -> Callable[[], T]:
    def both() -> T:
        first()
        return observe()

    return both
