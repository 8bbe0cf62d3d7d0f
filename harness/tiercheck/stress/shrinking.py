"""Makes a failing plan smaller by leaving things out, for as long as it fails the same way."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tiercheck.stress.plan import Plan

# Counted in trials and not in seconds, so that one seed gives one result.
_MOST_TRIALS = 40
_SHORTEST_IN_BEATS = 2


def shrink(plan: Plan, role: str, still_fails: Callable[[Plan], bool]) -> Plan:
    """`role` names the topic on which the plan failed, or is empty if it is about none."""
    trials, tried = 0, {_key(plan)}
    while True:
        for smaller in _smaller_plans(plan, role):
            if _key(smaller) in tried:
                continue
            tried.add(_key(smaller))
            if (trials := trials + 1) > _MOST_TRIALS:
                return plan
            if still_fails(smaller):
                plan = smaller
                break
        else:
            return plan


def _key(plan: Plan) -> str:
    return repr(plan)


def _smaller_plans(plan: Plan, role: str) -> Iterator[Plan]:
    """The boldest first, since each success makes the later trials cheaper."""
    if own := tuple(topic for topic in plan.topics if topic.role == role):
        # The one topic would otherwise get all the records.
        rate = max(1, plan.producer_records_per_s / len(plan.topics))
        yield replace(plan, topics=own, producer_records_per_s=rate)
    yield replace(plan, faults=())
    if (most := max(topic.partitions for topic in plan.topics)) > 1:
        yield replace(
            plan,
            topics=tuple(replace(topic, partitions=1) for topic in plan.topics),
            producer_records_per_s=max(1, plan.producer_records_per_s / most),
        )
    if plan.seconds / 2 >= _SHORTEST_IN_BEATS * plan.beat_s:
        yield replace(plan, seconds=plan.seconds / 2)
    for field in ("clients", "faults", "topics"):
        items = getattr(plan, field)
        size = len(items) // 2 or len(items) * (field != "topics")
        while size:
            for end in range(len(items), 0, -size):
                yield replace(plan, **{field: items[: max(0, end - size)] + items[end:]})
            size //= 2
