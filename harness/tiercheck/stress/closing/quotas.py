"""Holds the store's quotas against many partitions that all want it at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tiercheck.history.events import Goal
from tiercheck.kafka.admin import shows
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.outcomes import Violation, attributed_to
from tiercheck.scenarios.needs import Needs
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.closing.goals import await_goal, patience_s
from tiercheck.stress.judging.exercised import Observations, StressWitness
from tiercheck.stress.load import LoadedPartition
from tiercheck.stress.plan import Duty, TopicPlan
from tiercheck.stress.scheduling import Steps
from tiercheck.wire.codes import ConfigResource, OffsetQuery

_COPY_QUOTA = "remote.log.manager.copy.max.bytes.per.second"
_FETCH_QUOTA = "remote.log.manager.fetch.max.bytes.per.second"
_SETTINGS = {"remote.storage.enable": "true", "local.retention.bytes": "1"}
_TOPIC = TopicPlan("quotas", _SETTINGS, 32, (Duty.QUOTAS,))
_SEGMENTS_PER_S = 0.25
# A rate is averaged over eleven seconds, so that much may go at once, and one transfer more.
_WINDOW_S, _TOLERANCE = 11, 1.25
_MEASURED_S = 3


def try_quotas(raw: RawClient, seen: Observations) -> Steps[None]:
    """Each partition gets one sealed segment, which is then uploaded and read under a quota."""
    load, topics = raw.load, Topics(raw)
    needs: Needs = (Control.BROKER_SETTINGS, Capability.TIERING, Capability.LOCAL_START)
    if not (load.plan.tries_quotas and load.follows_kafka and all(map(load.handle.offers, needs))):
        return
    partitions = yield from topics.create(_TOPIC)
    segment_bytes, local_start = load.sealing(_TOPIC).segment_bytes, OffsetQuery.LOCAL_START

    def uploaded_segments() -> float:
        return sum(bool(raw.ask(each, local_start)) for each in partitions)

    for partition in partitions:
        yield from topics.seal(partition)
    with _quota(raw, _COPY_QUOTA, segment_bytes) as is_shown:
        yield from raw.until("the broker shows the quota", is_shown)
        began_s = load.clock.monotonic_s()
        for partition in partitions:
            yield from topics.seal(partition)
        has_held = yield from _measure(raw, "uploads", "ISO-06", began_s, uploaded_segments, seen)
    targets = {each.name: 1 for each in partitions}
    yield from await_goal(raw, Goal.EVICTION, targets, partial(raw.ask, query=local_start))
    if uploaded_segments() < len(partitions):
        return
    seen.witnesses[StressWitness.COPY_QUOTA] += has_held
    with _quota(raw, _FETCH_QUOTA, segment_bytes) as is_shown:
        yield from raw.until("the broker shows the quota", is_shown)
        reads, began_s = _RemoteReads(raw, partitions, segment_bytes), load.clock.monotonic_s()
        has_held = yield from _measure(raw, "remote reads", "ISO-07", began_s, reads.fetch, seen)
    seen.witnesses[StressWitness.FETCH_QUOTA] += has_held


class _RemoteReads:
    def __init__(self, raw: RawClient, partitions: list[LoadedPartition], unit_bytes: int) -> None:
        self._raw, self._unit_bytes = raw, unit_bytes
        self._offsets = {each.name: 0 for each in partitions}
        self._read_bytes = 0

    def fetch(self) -> float:
        """Asks for all the partitions at once. Gives the segments' worth that was read so far."""
        with attributed_to("FETCH-01"):  # which a corrupt batch breaks
            replies = self._raw.attempt(partial(self._raw.probe.fetch, self._offsets)) or {}
        self._read_bytes += sum(reply.size_bytes for reply in replies.values())
        return self._read_bytes / self._unit_bytes


@contextmanager
def _quota(raw: RawClient, name: str, segment_bytes: int) -> Iterator[Callable[[], bool]]:
    defaults, settings = (ConfigResource.BROKER, ""), {name: int(_SEGMENTS_PER_S * segment_bytes)}
    raw.admin.alter(*defaults, settings)
    try:
        yield lambda: shows(raw.admin.describe(*defaults), settings)
    finally:
        raw.attempt(partial(raw.admin.alter, *defaults, {name: None}))


def _measure(
    raw: RawClient,
    what: str,
    requirement: str,
    began_s: float,
    segments_so_far: Callable[[], float],
    seen: Observations,
) -> Steps[bool]:
    """Gives whether something went through, and no more than the quota allows."""
    clock = raw.load.clock
    # The load's own bytes may keep the quota used up for a while.
    until_s, has_begun = began_s + _WINDOW_S + patience_s(raw.load), False
    yield raw.load.deadlines.round_s
    while clock.monotonic_s() < until_s:
        segments = segments_so_far()
        elapsed_s = clock.monotonic_s() - began_s
        if segments > (allowed := _TOLERANCE * _SEGMENTS_PER_S * (elapsed_s + _WINDOW_S) + 1):
            expected = f"{what} of at most {allowed:.0f} segments in {elapsed_s:.1f} s"
            observed = f"{segments:.0f} segments, from {_TOPIC.partitions} partitions"
            fields = {"load": "many partitions"}
            seen.add(Violation("quota-exceeded", expected, observed, {**fields}, requirement))
            return False
        if segments and not has_begun:
            until_s, has_begun = clock.monotonic_s() + _MEASURED_S, True
        yield raw.load.beat_s / 4
    return has_begun
