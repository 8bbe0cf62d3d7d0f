"""The chores that each log needs now and then. A failure on one log spares the others."""

import asyncio
from collections.abc import Callable, Collection

from tiercheck_reference.cluster import leader
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.cluster.peers import Peers
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.log import cleaner, retention
from tiercheck_reference.tasks import Tasks, pause_for_setting, surviving
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.replicas import ReplicaTiering

_FLUSH_CHECK_MS = 1000


class Housekeeper:
    def __init__(
        self, tasks: Tasks, partitions: Collection[Partition], config: Callable[[], BrokerConfig]
    ) -> None:
        """`partitions` is a live view, which each round reads anew."""
        self._tasks = tasks
        self._partitions = partitions
        self._config = config
        self.cleaned_at_s: float | None = None  # when the cleaner last looked for work

    def start_cleaning(self, *, shortest_backoff_ms: int = 0) -> None:
        if self._config().flag("log.cleaner.enable"):
            self._tasks.start("clean", self._clean(shortest_backoff_ms))

    @property
    def has_dead_cleaner(self) -> bool:
        """Whether the cleaner was started, and has ended."""
        return self.cleaned_at_s is not None and "clean" not in self._tasks

    def start_enforcing_retention(
        self, remote_logs: RemoteLogManager, tiering: ReplicaTiering, peers: Peers
    ) -> None:
        def enforce(partition: Partition) -> None:
            log = partition.log
            if log.is_being_cleaned or log.is_closed:
                return
            if not partition.is_leader:  # the leader moves the log's start
                log.delete_segments_below(log.start_offset)
                if log.config.is_tiered and peers.is_connected:
                    tiering.evict_as_follower(partition)
            elif log.config.is_tiered:
                remote_logs.enforce_local_retention(partition)
            else:
                retention.enforce_retention(log, partition.high_watermark)

        interval_ms = self._config().integer("log.retention.check.interval.ms")
        self._repeat("enforce retention on", interval_ms, enforce)

    def start_expiring_producers(self) -> None:
        def expire(partition: Partition) -> None:
            idle_ms = self._config().integer("producer.id.expiration.ms")
            partition.log.producers.forget_idle_since(partition.log.clock.now_ms() - idle_ms)

        interval_ms = self._config().integer("producer.id.expiration.check.interval.ms")
        self._repeat("expire producers of", interval_ms, expire)

    def start_flushing(self) -> None:
        self._repeat("flush", _FLUSH_CHECK_MS, lambda each: each.log.flush_if_due())

    def start_shrinking_isrs(self, peers: Peers) -> None:
        lag_ms = self._config().integer("replica.lag.time.max.ms")
        self._repeat(
            "shrink the ISR of", lag_ms // 2, lambda each: leader.shrink_isr(each, lag_ms, peers)
        )

    def start_saving_high_watermarks(self) -> None:
        interval_ms = self._config().integer("replica.high.watermark.checkpoint.interval.ms")
        self._tasks.repeat("save high watermarks", interval_ms, self.save_high_watermarks)

    def save_high_watermarks(self) -> None:
        def save(partition: Partition) -> None:
            if not partition.log.is_closed:
                partition.log.save_high_watermark(partition.high_watermark)

        self._do_to_each("save the high watermark of", save)

    def _repeat(self, activity: str, interval_ms: int, chore: Callable[[Partition], None]) -> None:
        self._tasks.repeat(activity, interval_ms, lambda: self._do_to_each(activity, chore))

    def _do_to_each(self, activity: str, chore: Callable[[Partition], None]) -> None:
        for partition in list(self._partitions):
            with surviving(activity, partition.id):
                chore(partition)

    async def _clean(self, shortest_backoff_ms: int) -> None:
        def backoff_ms() -> int:
            return max(self._config().integer("log.cleaner.backoff.ms"), shortest_backoff_ms)

        while True:
            self.cleaned_at_s = asyncio.get_running_loop().time()
            await pause_for_setting(backoff_ms)
            for partition in [each for each in self._partitions if each.log.config.compacts]:
                with surviving("clean", partition.id):
                    lag_ms = self._config().integer("replica.lag.time.max.ms")
                    if not leader.is_being_copied(partition, lag_ms):
                        stable_offset = partition.last_stable_offset()
                        await cleaner.clean_if_needed(partition.log, stable_offset, self._config)
