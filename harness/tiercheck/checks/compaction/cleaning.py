"""Waiting for a cleaner and reading behind it, however and whenever it works.

A cleaner may ignore the dirty ratio, take in the active segment, or leave the newest segments
alone until more is written. One that moves log start breaks OFF-03, and is still judged on the
rest.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from tiercheck.checks.cluster import PAUSE_CLEANING, RESUME_CLEANING
from tiercheck.checks.expect import ranges
from tiercheck.checks.log import Log, Topic
from tiercheck.kafka.admin import Settings
from tiercheck.outcomes import Inconclusive, PromiseBroken, Unsupported
from tiercheck.waiting.nudges import nudging
from tiercheck.waiting.waits import nothing
from tiercheck.wire.codes import Isolation
from tiercheck.wire.records import Record

T = TypeVar("T")

# Tombstones go as soon as they may. To some brokers, 0 means that they never do.
SHORT_DELETE_RETENTION: Settings = {"delete.retention.ms": 1}


def alter_if_taken(topic: Topic, settings: Settings) -> bool:
    """Changes settings that a broker may lack, and says whether it took them."""
    try:
        topic.alter(settings)
    except Unsupported:
        return False
    except Inconclusive as refusal:
        if refusal.violation:
            raise
        return False
    return True


@contextmanager
def cleaning_paused(log: Log) -> Iterator[None]:
    """Asks the cleaner to leave the log alone during the block. Not every broker obeys."""
    is_taken = alter_if_taken(log.topic, PAUSE_CLEANING)
    yield
    if is_taken:
        log.topic.alter(RESUME_CLEANING)


def while_sealing(log: Log, observe: Callable[[], T], *alongside: Log) -> Callable[[], T]:
    """Wraps the `observe` of a wait, and seals all these logs again whenever that drags on."""
    return nudging(log.wait, observe, lambda: [each.seal() for each in (log, *alongside)])


def wait_until_cleaned(
    log: Log, records: Sequence[Record], condition: str, *, alongside: Sequence[Log] = ()
) -> None:
    """Like `Log.wait_until_removed`, but writes further fillers if the cleaner takes its time.

    The logs `alongside` get as many, so that they offer the cleaner the same chance.
    """
    held = while_sealing(log, lambda: log.still_holds(records), *alongside)
    log.wait.until(condition, held, nothing)


def expect_cleaned(
    log: Log, records: Sequence[Record], what: str, *, alongside: Sequence[Log] = ()
) -> None:
    """Like `wait_until_cleaned`, but the check fails with `not-compacted` if the records stay."""
    promise = f"compaction removes {what}, offsets {ranges(r.offset for r in records)}"
    held = while_sealing(log, lambda: log.still_holds(records), *alongside)
    log.wait.for_promise("not-compacted", promise, held, nothing)


def reads_from_log_start(
    log: Log, isolation: Isolation = Isolation.READ_UNCOMMITTED
) -> dict[str, list[Record]]:
    """Like `Log.reads` from log start, and begins again if that moves past the reader."""
    while True:  # log start rises in each round, and cannot pass the log end
        start = log.log_start()
        try:
            return log.reads(start, isolation)
        except PromiseBroken as error:
            if error.violations[0].kind != "unreadable-offset" or log.log_start() <= start:
                raise
