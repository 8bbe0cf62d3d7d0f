"""A log whose cleaning takes long enough for a check to act during the pass."""

from collections.abc import Callable

from tiercheck.api import (
    COMPACTED,
    PAUSE_CLEANING,
    RESUME_CLEANING,
    Cluster,
    Entry,
    NoReply,
    Unsupported,
    alter_if_taken,
    put,
)

_THROTTLE = "log.cleaner.io.max.bytes.per.second"
_KEY_BYTES = 8
_LEAST_OVERHEAD_BYTES = 7  # of a record: its lengths, deltas and attributes
_RECORDS_PER_REPEAT = 50
_CANNOT_BE_HELD = "no dirty ratio holds the cleaner back until a long pass is due"


class DirtyLog:
    """A large log, waiting for one pass. Nearly every record stays; every segment loses some."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.load = load = cluster.dialect.cleaner_load
        self._files_go_at_once = False
        self.log = cluster.create_topic(COMPACTED, segment_bytes=load.segment_bytes).logs[0]
        if not alter_if_taken(self.log.topic, PAUSE_CLEANING):
            raise Unsupported(_CANNOT_BE_HELD)
        self.log.write(put("kept", "value"))
        self._first_superseded = self.log.write(put("first", "older"), put("first", "newer"))[0]
        value = cluster.random.randbytes(load.value_bytes)
        keys = (
            b"%0*d" % (_KEY_BYTES, n if n % _RECORDS_PER_REPEAT else 0) for n in range(load.records)
        )
        cluster.writer().write_in_bulk(self.log.name, (Entry(key, value) for key in keys))
        self._size_bytes = load.records * (_KEY_BYTES + load.value_bytes + _LEAST_OVERHEAD_BYTES)
        self._last_superseded = self.log.write(put("last", "older"), put("last", "newer"))[0]
        for _ in range(3):  # a cleaner may leave the newest segments alone
            self.log.seal()
        if self.has_begun():
            raise Unsupported(_CANNOT_BE_HELD)

    def has_begun(self) -> bool:
        return self._is_gone(self._first_superseded.offset)

    def has_ended(self) -> bool:
        return self._is_gone(self._last_superseded.offset)

    def throttle_to_one_read_in(self, seconds: float) -> None:
        answer = self._cluster.try_set_broker_defaults({_THROTTLE: int(self._size_bytes / seconds)})
        if not answer.accepted:
            raise Unsupported(f"the broker does not take {_THROTTLE}: {answer}")

    def delete_replaced_files_at_once(self) -> None:
        self.log.topic.alter({"file.delete.delay.ms": 0})
        self._files_go_at_once = True

    def clean(self, meanwhile: Callable[[], None] = lambda: None) -> float:
        """Returns how many seconds the pass took."""

        def is_done(elapsed_s: float) -> bool:
            meanwhile()
            return self.has_ended()

        return self._clean_until("the pass has ended", is_done)

    def clean_for(self, enough_s: float) -> float:
        """As `clean`, but leaves a pass that has shown progress and is not done by `enough_s`."""

        def is_decided(elapsed_s: float) -> bool:
            return self.has_ended() or (elapsed_s >= enough_s and self.has_begun())

        return self._clean_until("the pass has replaced its first segment", is_decided)

    def _clean_until(self, condition: str, holds: Callable[[float], bool]) -> float:
        wait = self._cluster.wait
        started_s = wait.clock.monotonic_s()

        def elapsed_s() -> float:
            return wait.clock.monotonic_s() - started_s

        self.log.topic.alter(RESUME_CLEANING)
        wait.until(condition, lambda: holds(elapsed_s()), within_s=4 * wait.deadlines.background_s)
        return elapsed_s()

    def _is_gone(self, offset: int) -> bool:
        try:
            return next(self.log.scan(offset, partition_max_bytes=1)).offset != offset
        except NoReply:
            # Kafka sends from the file itself, and hangs up if that is deleted under a reply.
            if self._files_go_at_once:
                return False
            raise
