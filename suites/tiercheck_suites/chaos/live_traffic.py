"""What a client at the head of a log does, timed, while something else is slow."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tiercheck.api import (
    Cluster,
    ErrorCode,
    FetchReply,
    Log,
    OffsetAnswer,
    OffsetQuery,
    Record,
    SideClient,
    build_batch,
    expect_error,
)

# Below the silence after which the harness takes the broker for hung, and judges nothing.
_STALL_SHARE_OF_PROMPT = 2 / 3
_LEAST_ROUNDS = 3
_LEADER_HAS_MOVED = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.LEADER_NOT_AVAILABLE)

Reply = TypeVar("Reply", FetchReply, OffsetAnswer)


def expect_live_traffic(
    cluster: Cluster, log: Log, during: str, *, reads: bool = True, **fields: str
) -> float:
    """Returns the slowest round, in seconds. What it writes is not in the ledger."""
    wait, read = cluster.wait, " a tail read," if reads else ""
    durations_s: list[float] = []
    with wait.summarised(f"a write,{read} ListOffsets and Metadata were served {during}"):
        while len(durations_s) < _LEAST_ROUNDS or sum(durations_s) < wait.deadlines.round_s:
            started_s = wait.clock.monotonic_s()
            request = cluster.faults.aside(lambda client: _one_round(cluster, log, client, reads))
            wait.for_promise(
                "live-traffic-stalled",
                f"a write,{read} ListOffsets and Metadata are answered {during}",
                request.is_done,
                bool,
                within_s=wait.deadlines.prompt_s * _STALL_SHARE_OF_PROMPT,
                **fields,
            )
            request.result()
            durations_s.append(wait.clock.monotonic_s() - started_s)
    return max(durations_s)


def _one_round(cluster: Cluster, log: Log, client: SideClient, reads: bool) -> None:
    probe = client.probe

    def from_the_leader(request: Callable[[], Reply]) -> Reply:
        """A partition may move at any time. One that finds no leader stalls the round."""
        return cluster.wait.poll(
            "the partition's leader answers",
            request,
            lambda reply: reply.error not in _LEADER_HAS_MOVED or client.is_unwanted(),
        )

    client.session.metadata(log.name.topic)
    batch = build_batch([Record(0, cluster.now_ms(), b"live", b"value")])
    written = from_the_leader(lambda: probe.produce(log.name, batch))
    expect_error("a write", written.error, ErrorCode.NONE)
    for query in (OffsetQuery.LOG_START, OffsetQuery.LOG_END):
        error = from_the_leader(partial(probe.list_offset, log.name, query)).error
        expect_error(f"ListOffsets {int(query)}", error, ErrorCode.NONE)
    while reads and not client.is_unwanted():
        reply = from_the_leader(
            lambda: probe.fetch({log.name: written.offset}, max_wait_ms=50)[log.name]
        )
        expect_error("a tail read", reply.error, ErrorCode.NONE)
        if reply.batches:
            return
