"""What a reply to a fetch holds. A consumer asks again until it has all that it wants."""

from collections.abc import Callable
from itertools import count

from tiercheck.wire.batches import split_batches
from tiercheck.wire.messages import FETCH, PRODUCE, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.log.epochs import NO_EPOCH
from tiercheck_reference.variants.declaring import Handler, Patch, handling, replying, variant

_THROTTLE_MS = 10
_THROTTLED_EVERY = 11


def _partitions(reply: Message) -> list[Message]:
    return [partition for topic in reply.responses for partition in topic.partitions]


def _serving_instead(change: Callable[[bytes], bytes]) -> Patch:
    def change_records(reply: Message) -> None:
        for partition in _partitions(reply):
            if partition.records:
                partition.records = change(partition.records)

    return replying(FETCH, change_records)


@variant(decides=["where a reply ends"])
def one_batch_per_reply() -> list[Patch]:
    """A fetch returns at most one batch of each partition.

    The byte limits of a fetch are upper limits, and one batch is enough for progress (KIP-74).
    """
    return [_serving_instead(lambda data: next(split_batches(data)).data)]


@variant(decides=["where a reply ends"])
def cuts_last_batch() -> list[Patch]:
    """A reply of several batches ends in the middle of the last one.

    The protocol allows a partial batch at the end, and Kafka sends one at the byte limit.
    """

    def cut(data: bytes) -> bytes:
        *whole, last = split_batches(data)
        return data[: -(len(last.data) // 2)] if whole else data

    return [_serving_instead(cut)]


@variant()
def empty_without_a_wait() -> list[Patch]:
    """A fetch with `max_wait_ms=0` returns no records, as in Tansu.

    The wait is the time that a broker may take to find data, and ordinary clients give it 500 ms.
    """

    async def fetch(sound: Handler, context: Context, request: Message) -> Message:
        reply = await sound(context, request)
        for partition in _partitions(reply) if request.max_wait_ms <= 0 else ():
            partition.records = b""
        return reply

    return [handling(FETCH, fetch)]


@variant()
def no_leader_epochs() -> list[Patch]:
    """The leader epoch is -1 in every batch, as in Tansu.

    The protocol gives -1 for an unknown epoch, and clients then do without truncation checks.
    """

    def without_epochs(data: bytes) -> bytes:
        whole = b"".join(b.placed(b.header.base_offset, NO_EPOCH).data for b in split_batches(data))
        return whole + data[len(whole) :]

    return [_serving_instead(without_epochs)]


@variant()
def throttles() -> list[Patch]:
    """Every eleventh fetch and produce request is throttled. Such a fetch names no partition,
    unless it is part of a session.

    This is how Kafka answers a client that is over its quota (KIP-219).
    """
    fetches, writes = count(1), count(1)

    async def fetch(sound: Handler, context: Context, request: Message) -> Message:
        if next(fetches) % _THROTTLED_EVERY:
            return await sound(context, request)
        if request.session_id:  # the session goes on, so the request must count in it
            reply = await sound(context, request)
            reply.throttle_time_ms = _THROTTLE_MS
            return reply
        return FETCH.response(version=context.version, throttle_time_ms=_THROTTLE_MS, responses=[])

    def throttle_write(reply: Message) -> None:
        reply.throttle_time_ms = 0 if next(writes) % _THROTTLED_EVERY else _THROTTLE_MS

    return [handling(FETCH, fetch), replying(PRODUCE, throttle_write)]
