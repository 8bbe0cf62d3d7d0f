"""Compares the store with the segment metadata, and sees the broker leave the store alone."""

from collections.abc import Iterator
from functools import partial

from tiercheck.audit.comparison import Discrepancy, DiscrepancyKind, PartitionOffsets, compare
from tiercheck.audit.listing import KeyReader, scheme_of
from tiercheck.audit.segments import LogId, SegmentTable
from tiercheck.history.events import Awaited, Goal, Leftovers
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import FieldValue, Violation
from tiercheck.stress.clients.administrators import objects_of
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.closing.goals import patience_s
from tiercheck.stress.judging.exercised import Observations, StressWitness
from tiercheck.stress.load import Load
from tiercheck.stress.scheduling import Steps
from tiercheck.waiting.waits import Waits
from tiercheck.wire import remote_log_metadata
from tiercheck.wire.codes import OffsetQuery
from tiercheck.wire.ids import format_id

_QUIET_ROUNDS = 5
_MOST_PATIENCES = 3
# These go into their partition's history, where the faults that it met tell what left them.
_GOALS = {
    DiscrepancyKind.ORPHAN_OBJECT: Goal.SINGLE_COPY,
    DiscrepancyKind.STUCK_DELETION: Goal.OBJECT_EXPIRY,
    DiscrepancyKind.STALLED_UPLOAD: Goal.UPLOAD,
}
_BREACHES = {
    DiscrepancyKind.MISSING_OBJECT: ("lost-object", "LSO-08"),
    DiscrepancyKind.OFFSET_GAP: ("hole-in-remote-log", "LSO-07"),
    DiscrepancyKind.DAMAGED_OBJECT: ("incomplete-upload", "LSO-08"),
}


def await_idleness(load: Load, seen: Observations) -> Steps[None]:
    """A broker to which nothing is written, and from which nothing is read, stops its calls."""
    gate, clock = load.testbed.gate, load.clock
    if gate is None or not gate.call_count():
        return
    quiet_s = _QUIET_ROUNDS * load.deadlines.round_s
    within_s = _MOST_PATIENCES * patience_s(load)
    deadline_s = clock.monotonic_s() + within_s
    while True:
        before = gate.call_count()
        yield quiet_s
        if not (calls := gate.call_count() - before):
            seen.witnesses[StressWitness.IDLE_BROKER] += 1
            return
        if clock.monotonic_s() > deadline_s:
            expected = f"no call to the store for {quiet_s:g} s, within {within_s:g} s of idleness"
            seen.add(Violation("busy-when-idle", expected, f"{calls} calls", {}, "ISO-10"))
            return


def count_leftovers(load: Load) -> Steps[None]:
    """Records the deleted topics whose objects have stayed."""
    deadline_s = load.clock.monotonic_s() + load.deadlines.background_s
    for topic, topic_id in load.deleted_ids:
        start_ms = load.clock.now_ms()
        while (left := objects_of(load, topic, topic_id)) and load.clock.monotonic_s() < deadline_s:
            yield load.beat_s
        if left:
            load.spool.add(Leftovers, start_ms, topic=topic, topic_id=topic_id, objects=left)


def compare_with_metadata(raw: RawClient, seen: Observations) -> Steps[None]:
    """Only a discrepancy counts that is still there after nothing has changed for a while."""
    load, handle, clock = raw.load, raw.load.handle, raw.load.clock
    has_layout = load.context is None or handle.offers(Control.LAYOUT)
    if not (has_layout and handle.offers(Capability.METADATA_TOPIC) and load.follows_kafka):
        return
    start_ms, changed_s, found = clock.now_ms(), clock.monotonic_s(), set[Discrepancy]()
    give_up_at_s = changed_s + _MOST_PATIENCES * patience_s(load)
    look = partial(raw.until, "it can be compared", partial(_compare, raw), lambda _: True)
    while now := set((yield from look()) or ()):
        found, is_same = now, now == found
        changed_s = changed_s if is_same else clock.monotonic_s()
        # Kafka never comes back for an upload that was cut off, so that is not waited for long.
        is_settled = all(each.kind is DiscrepancyKind.ORPHAN_OBJECT for each in found)
        within_s = load.deadlines.prompt_s if is_settled else load.deadlines.background_s
        if is_same and clock.monotonic_s() > min(changed_s + within_s, give_up_at_s):
            break
        if clock.monotonic_s() > give_up_at_s + patience_s(load):
            load.doubts.append("the store and its metadata did not stop changing")
            return
        yield load.beat_s * 2
    seen.witnesses[StressWitness.STORE_COMPARED] += 1
    for each in sorted(now, key=str):
        _report(load, each, start_ms, seen)


def _compare(raw: RawClient) -> list[Discrepancy] | None:
    load, layout = raw.load, raw.load.testbed.layout
    assert layout is not None
    tiered = [each for each in load.shared() if each.topic.is_tiered]
    topics = {load.topic_ids[each.name.topic]: each.name.topic for each in tiered}
    partitions = {}
    for each in tiered:
        local_start = raw.ask(each, OffsetQuery.LOCAL_START)
        log_start = raw.ask(each, OffsetQuery.LOG_START)
        if local_start is None or log_start is None:
            return None
        topic, index = each.name
        offsets = PartitionOffsets(topic, log_start, local_start, each.topic.is_compacted)
        partitions[LogId(load.topic_ids[topic], index)] = offsets
    table = SegmentTable(e for e in _metadata(raw) if format_id(e.segment.topic_id) in topics)
    keys = KeyReader(scheme_of(layout))
    objects = keys.objects(
        stored._replace(key=stored.key.removeprefix(layout.key_prefix))
        for topic_id, topic in topics.items()
        for stored in layout.objects(topic, topic_id)
    )
    suffixes = keys.scheme.required_suffixes
    return list(
        compare(table.logs, objects, partitions, required_suffixes=suffixes, compares_sizes=True)
    )


def _metadata(raw: RawClient) -> Iterator[remote_log_metadata.MetadataEvent]:
    wait = Waits(raw.load.clock, raw.load.deadlines)
    for index in sorted(raw.session.metadata(remote_log_metadata.TOPIC).leaders):
        reader = PartitionReader(TopicPartition(remote_log_metadata.TOPIC, index), raw.probe, wait)
        for record in reader.scan(reader.log_start()):
            if record.value and (event := remote_log_metadata.decode_event(record.value)):
                yield event


def _report(load: Load, found: Discrepancy, start_ms: int, seen: Observations) -> None:
    name = TopicPartition(found.topic, found.log.partition)
    first, last = found.first_offset, found.last_offset
    span = "a segment" if last is None else f"offsets {first}..{last}"
    observed = f"{found.kind} for {span}: {found.detail}"
    if goal := _GOALS.get(found.kind):
        offset = last + 1 if last is not None and goal is not Goal.SINGLE_COPY else -1
        missed = {"goal": goal, "offset": offset, "reached": False, "observed": observed}
        load.spool.add(Awaited, start_ms, **name._asdict(), **missed)
        return
    kind, requirement = _BREACHES[found.kind]
    fields: dict[str, FieldValue] = {}
    was_deposed = any(each.what.startswith(("pause node", "cut off")) for each in load.disturbances)
    is_missing = found.kind is DiscrepancyKind.MISSING_OBJECT
    is_empty = is_missing and first is not None and load.has_empty_upload(name, first)
    if was_deposed and (is_empty or found.kind is DiscrepancyKind.DAMAGED_OBJECT):
        kind, requirement = "incomplete-upload", "REPL-02"
        fields = {"after": "a deposed leader's return"}
    expected = "the store, the segment metadata and the offsets to agree"
    seen.add(Violation(kind, expected, observed, fields, requirement), name)
