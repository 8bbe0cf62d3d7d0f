"""Keeps the answers of a ListOffsets query that the survey has found wrong out of other verdicts.

A broker that owes the query keeps it, so that the query's own requirement can fail. Any other
check would take the answers for uploads and evictions, and blame those.
"""

from msgspec.structs import replace

from tiercheck.kafka.cluster_handle import Capability, ClusterHandle, ColdReadProof, Control
from tiercheck.runner.planning.marks import Declaration

_REQUIREMENTS = {Capability.LOCAL_START: "OFF-06", Capability.LAST_TIERED: "OFF-07"}


def without_doubted_queries(
    handle: ClusterHandle, declared: Declaration | None = None
) -> ClusterHandle:
    """Withholds each such query, and what rests on it, unless the check is there to judge it."""
    withheld: dict[str, str] = {}
    # A scenario judges every requirement by the same answers.
    judged = declared.requirement if declared and not declared.plays_scenarios else None
    for query, requirement in _REQUIREMENTS.items():
        if query in handle.capabilities and query in handle.not_found and requirement != judged:
            reason = f"{query} proves nothing, since {handle.not_found[query]}"
            withheld |= {need.value: reason for need in (query, *_resting_on(query, handle))}
    return replace(handle, withheld=withheld | handle.withheld) if withheld else handle


def _resting_on(query: Capability, handle: ClusterHandle) -> list[Control]:
    if query is Capability.LAST_TIERED:
        return [Control.FINISHED_UPLOADS]
    is_the_proof = handle.dialect.cold_read_proof is ColdReadProof.LOCAL_START
    return [Control.COLD_READS] if is_the_proof else []
