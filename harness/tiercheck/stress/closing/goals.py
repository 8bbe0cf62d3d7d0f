"""Waits until many partitions have each reached a goal, for as long as any of them moves."""

from collections.abc import Callable, Mapping

from tiercheck.errors import TargetUnavailable
from tiercheck.history.events import Awaited, Goal
from tiercheck.kafka.session import TopicPartition
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.load import Load, LoadedPartition
from tiercheck.stress.scheduling import Steps

# With many partitions at once, one may have to wait for its turn behind the others.
_PATIENCE_IN_DEADLINES = 2
_NUDGES = 5
_OWED_BY_ANY_DESIGN = (Goal.READ, Goal.STABILITY)


def patience_s(load: Load) -> float:
    """For how long background work may stand still."""
    return _PATIENCE_IN_DEADLINES * load.deadlines.background_s


def await_goal(
    raw: RawClient,
    goal: Goal,
    targets: Mapping[TopicPartition, int],
    observe: Callable[[LoadedPartition], int | None],
    *,
    due_in_s: float = 0,
) -> Steps[set[TopicPartition]]:
    """Records for each partition whether it has reached its target, and gives those that have not.

    A broker of another design may put its work off until more is written, so it is given fillers.
    That it still does nothing costs the witness, and breaks no promise.
    """
    load, clock, pending = raw.load, raw.load.clock, dict(targets)
    is_owed = load.follows_kafka or goal in _OWED_BY_ANY_DESIGN
    highest: dict[TopicPartition, int] = {}
    moved_s = nudged_s = clock.monotonic_s() + due_in_s
    began_ms = clock.now_ms()
    while pending:
        is_last, has_moved = clock.monotonic_s() > moved_s + patience_s(load), False
        for name, target in list(pending.items()):
            start_ms = clock.now_ms()
            if (seen := observe(load.partitions[name])) is None:
                continue
            if seen > highest.get(name, -1):
                highest[name], has_moved = seen, True
            if seen >= target:
                reached = {"goal": goal, "offset": pending.pop(name), "reached": True}
                load.spool.add(Awaited, start_ms, **name._asdict(), **reached)
        if has_moved:
            moved_s = max(moved_s, clock.monotonic_s())
        elif is_last:
            break
        if not is_owed and clock.monotonic_s() > nudged_s + patience_s(load) / _NUDGES:
            for name in pending:
                yield from Topics(raw).seal(load.partitions[name])
            nudged_s = clock.monotonic_s()
        yield 0 if (has_moved and goal is Goal.READ) or not pending else load.beat_s / 4
    if pending and load.context:  # a broker or store that has died has broken no promise
        if not load.handle.is_foreign and (failure := load.context.cluster_control.failure()):
            raise TargetUnavailable(failure)
        yield from raw.until("the broker answers", raw.session.nodes)
    for name, target in pending.items() if is_owed else ():
        missed = {"goal": goal, "offset": target, "observed": str(highest.get(name, "no answer"))}
        load.spool.add(Awaited, began_ms, **name._asdict(), **missed, reached=False)
    return set(pending)


def await_calm(load: Load) -> Steps[None]:
    """Waits until the leaders have stood still for long enough that answers can be judged."""
    deadline_s = load.clock.monotonic_s() + patience_s(load)
    yield load.beat_s * (load.node_count > 1)
    while load.is_disturbed and load.clock.monotonic_s() < deadline_s:
        yield load.beat_s / 4
