"""CHAOS: a request that arrives after its retry has been answered."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import pytest

from tiercheck.api import (
    RETRIABLE_ERRORS,
    Capability,
    Cluster,
    ErrorCode,
    Inconclusive,
    Isolation,
    ProducerAnswer,
    ProducerStamp,
    Record,
    Unsupported,
    Waits,
    at_least,
    build_batch,
    error_name,
    expect_error,
    expect_records,
    needs,
    requirement,
)

_NOT_YET = RETRIABLE_ERRORS | {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
}


class _Answered(Protocol):
    @property
    def error(self) -> int: ...


Answer = TypeVar("Answer", bound=_Answered)


def _settled(wait: Waits, request: Callable[[], Answer]) -> Answer:
    return wait.poll("the broker gives a final answer", request, lambda a: a.error not in _NOT_YET)


def _accepted(wait: Waits, request: Callable[[], Answer]) -> Answer:
    if (answer := _settled(wait, request)).error:
        raise Inconclusive(f"a step of a transaction was refused with {error_name(answer.error)}")
    return answer


@requirement("CHAOS-12")
@needs(Capability.TRANSACTIONS)
@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_a_late_end_leaves_the_next_transaction_alone(cluster: Cluster, commit: bool) -> None:
    if _late_end_ends_the_next_transaction(cluster, commit=commit, bumps_epoch=True):
        raise Unsupported("the epoch outlasts a transaction, so a late EndTxn ends the next one")


@requirement("CHAOS-12")
@needs(Capability.TRANSACTIONS)
def test_a_late_end_of_an_old_client_splits_no_transaction(cluster: Cluster, wait: Waits) -> None:
    """No broker can fence it, as this client keeps its epoch. Either outcome must be whole."""
    if _late_end_ends_the_next_transaction(cluster, commit=True, bumps_epoch=False):
        wait.witness("under the old protocol the late EndTxn committed the second transaction")


def _late_end_ends_the_next_transaction(
    cluster: Cluster, *, commit: bool, bumps_epoch: bool
) -> bool:
    log, probe, name, wait = cluster.plain_log(), cluster.probe, cluster.new_name(), cluster.wait
    producer = first = _accepted(wait, lambda: probe.init_producer(name)).stamp

    def begin_and_write(value: bytes) -> Record:
        record = Record(0, cluster.now_ms(), b"key", value)
        batch = build_batch([record], producer=producer, transactional=True)
        _accepted(wait, lambda: probe.add_to_transaction(name, producer, log.name))
        offset = _accepted(wait, lambda: probe.produce(log.name, batch, name)).offset
        return record._replace(offset=offset)

    def end(stamp: ProducerStamp, *, commit: bool) -> ProducerAnswer:
        if bumps_epoch:
            return probe.end_transaction_and_bump(name, stamp, commit=commit)
        return ProducerAnswer(probe.end_transaction(name, stamp, commit=commit).error, stamp)

    def committed_up_to(last: Record) -> list[Record]:
        wait.until("the transaction has ended", log.last_stable_offset, at_least(last.offset + 1))
        return log.read(earlier.offset, isolation=Isolation.READ_COMMITTED)

    earlier = begin_and_write(b"earlier")
    ending = first._replace(base_sequence=1)
    producer = _accepted(wait, lambda: end(ending, commit=commit)).stamp
    later = begin_and_write(b"later")

    # A retry has the same fields, so the broker cannot tell which of the two was delayed.
    late = _settled(wait, lambda: end(ending, commit=commit))
    wait.witness("the first transaction's EndTxn arrived again while the second was open")
    own = _settled(wait, lambda: end(producer, commit=not commit))
    if producer == ending and not late.error and own.error == ErrorCode.INVALID_TXN_STATE:
        both = [earlier, later] if commit else []
        expect_records("a read after both ended alike", committed_up_to(later), both)
        return True
    expect_error("the second transaction's own EndTxn", own.error, ErrorCode.NONE)
    expect_records("a read_committed scan", committed_up_to(later), [earlier if commit else later])
    return False
