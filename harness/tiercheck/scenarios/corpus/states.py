"""The states that a history passes through, told coarsely enough that a search can exhaust them.

A state pairs what happened, such as a fetch of evicted data that got an error, with one aspect of
the log at that moment: its tiers, transactions, cleaning, limits, faults, stops or broker settings,
or an outline of them all. No offset, time or ID is part of a state.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from enum import Enum
from math import inf

from tiercheck.history import events
from tiercheck.history.events import Event, Goal, History
from tiercheck.history.model import LogModel
from tiercheck.wire.records import Record

State = tuple[Hashable, ...]
_Key = tuple[str, int]  # a topic and a partition


def states_of(history: History) -> dict[State, int]:
    """Each state, with the step that first reached it. The closing of a scenario is step 0."""
    lives: Counter[_Key] = Counter()
    passes: Counter[LogModel] = Counter()  # of the cleaner
    reached: dict[State, int] = {}
    for event, log in with_logs(history):
        key = (event.topic, event.partition)
        lives[key] += isinstance(event, events.Created)
        aspects = list(_aspects_of(log, passes[log], lives[key], len(lives)))
        for happening in _happenings_in(event, log):
            for aspect in aspects:
                reached.setdefault((happening, aspect), event.step)
        for detail in _details_of(event):
            reached.setdefault((detail, log.policy.tiers, log.policy.compacts), event.step)
        passes[log] += isinstance(event, events.Awaited) and event.goal is Goal.CLEANING
    return reached


def with_logs(history: History) -> Iterator[tuple[Event, LogModel]]:
    """Each event of one client, with the model of its partition as a checker would see it."""
    logs: dict[_Key, LogModel] = {}
    for event in history.events:
        key = (event.topic, event.partition)
        if isinstance(event, events.Created):
            logs[key] = LogModel(event, logs.get(key))
        for each in _keys_touched_by(event, logs):
            logs[each].prepare(event)
            if each == key:
                yield event, logs[each]
            logs[each].apply(event)


def _keys_touched_by(event: Event, logs: dict[_Key, LogModel]) -> list[_Key]:
    if isinstance(event, events.ClusterEvent):
        return list(logs)
    if isinstance(event, events.TopicEvent):
        return [key for key in logs if key[0] == event.topic]
    return [key for key in logs if key == (event.topic, event.partition)]


def _aspects_of(log: LogModel, passes: int, lives: int, logs: int) -> Iterator[State]:
    policy, tiers, chaos, ledger = log.policy, log.tiers, log.chaos, log.ledger
    ends = [transaction.commit for transaction in ledger.transactions.values()]
    has_remote = tiers.known_local_start > log.log_start
    is_held = ledger.first_open_offset < tiers.may_be_sealed_below
    yield "tiers", policy.tiers, policy.uploads, has_remote, tiers.began_tiered, bool(tiers.ends)
    yield "transactions", _few(ends.count(None)), False in ends, True in ends, is_held
    horizon, lag = policy.delete_retention_ms == 0, 0 < policy.min_compaction_lag_ms < inf
    yield "cleaning", policy.compacts, policy.deletes, horizon, lag, _few(passes)
    limits = (policy.total.age_ms < inf, policy.total.size_bytes < inf)
    is_empty = log.log_start >= ledger.least_end
    yield "limits", *limits, log.log_start > log.trimmed_to, log.trimmed_to > 0, is_empty
    for operation, action in sorted(chaos.faults):
        yield "fault", operation, action, operation in chaos.fired
    for name in log.broker_settings:
        yield "broker", name
    last_stop = chaos.stops[-1] if chaos.stops else None
    yield "stops", last_stop, _few(chaos.leader_changes), chaos.leader_may_be_rebuilt
    yield "neighbours", _few(lives - 1), _few(logs - 1)
    disturbances = (bool(chaos.faults), bool(chaos.stops))
    yield "outline", has_remote, None in ends, passes > 0, log.log_start > 0, *disturbances


def _happenings_in(event: Event, log: LogModel) -> Iterator[State]:
    """An event's kind, error, choices and flags, and for a read also what it found and where."""
    fields = ((name, getattr(event, name)) for name in event.__struct_fields__)
    choices = (value for name, value in fields if name == "error" or isinstance(value, Enum | bool))
    happening = (type(event).__name__, *choices)
    match event:
        case events.Fetched(error=0, batches=[first, *_]):
            is_remote = log.is_remote(event.offset)
            start = _sign(event.offset - first.first_offset)  # in a gap, at a batch, or inside one
            yield *happening, is_remote, start, bool(event.records)
            if any(record.value is None for record in event.records):
                yield "tombstone read", is_remote
            if any(batch.horizon_ms is not None for batch in event.batches):
                yield "delete horizon read", is_remote
        case events.Fetched() | events.Trimmed():
            yield *happening, _place_of(event.offset, log)
        case events.LookedUp():
            yield *happening, min(event.query, 0), _place_of(event.offset, log)
        case events.Resent():
            yield *happening, _place_of(event.original_offset, log)
        case events.Altered() | events.BrokerAltered():
            yield from ((*happening, name) for name in event.settings)
        case events.NodeLeft():
            yield *happening, event.how, event.node == log.chaos.leader
        case _:
            yield happening


def _details_of(event: Event) -> Iterator[State]:
    """These are paired only with the kind of topic, or they would outnumber all other states."""
    match event:
        case events.Wrote(seals=False):
            yield "batch", event.error, magnitude(len(event.records))
            yield from (("record", event.error, *_shape_of(record)) for record in event.records)
        case events.Created() | events.Altered():
            for name, value in event.settings.items():
                yield "setting", name, magnitude(int(value)) if value.isdecimal() else value


def _place_of(offset: int, log: LogModel) -> State:
    """Whether it is below, at or above log start and the log end, and whether it was evicted."""
    if offset < 0:
        return ()
    return (
        _sign(offset - log.log_start),
        _sign(offset - log.ledger.least_end),
        log.is_remote(offset),
    )


def _shape_of(record: Record) -> State:
    parts = (record.key, record.value)
    sizes = (None if part is None else magnitude(len(part)) for part in parts)
    return *sizes, _few(len(record.headers))


def _few(count: int) -> int:
    return min(count, 2)


def _sign(difference: int) -> int:
    return (difference > 0) - (difference < 0)


def magnitude(number: int) -> int:
    """0, 1, and then one class for each factor of 16."""
    return number if number < 2 else 2 + number.bit_length() // 4
