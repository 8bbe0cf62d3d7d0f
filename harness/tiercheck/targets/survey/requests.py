"""Probes of the requests that a broker may lack, each sent once on a plain topic.

An answer without an error is a promise. Whether it is the right answer is for the checks to judge.
"""

from collections.abc import Callable
from functools import partial

from tiercheck.checks.cluster import Cluster
from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.kafka.cluster_handle import QUERY_CAPABILITIES, Capability, Control
from tiercheck.targets.survey.surveyor import FeatureProbe, Surveyor
from tiercheck.waiting.waits import Expired
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode, OffsetQuery, error_name

# Sends the request, and gives what was wrong with the answer, or nothing.
_Attempt = Callable[[Context, Cluster], str]
_WHILE_LOADING = {
    *(RETRIABLE_ERRORS - {ErrorCode.UNKNOWN_SERVER_ERROR}),
    *(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, ErrorCode.COORDINATOR_NOT_AVAILABLE),
    ErrorCode.NOT_COORDINATOR,
}
_NO_VERSION = "the broker serves no version of the request that has it"


def request_probes(surveyor: Surveyor, by_version: set[Capability]) -> list[FeatureProbe]:
    """One for each request. `by_version` has those that the broker's API versions allow."""
    attempts: dict[Capability, _Attempt] = {
        Capability.IDEMPOTENCE: _init_producer,
        Capability.TRANSACTIONS: _commit,
        Capability.DELETE_RECORDS: _trim,
        **{each: partial(_list_offset, surveyor, q) for q, each in QUERY_CAPABILITIES.items()},
    }

    def run(feature: Capability) -> None:
        if feature not in by_version:
            surveyor.missed(feature, _NO_VERSION, is_offered=False)
            return
        with surveyor.cluster() as (context, cluster):
            if objection := attempts[feature](context, cluster):
                surveyor.missed(feature, objection)
            else:
                surveyor.found(feature)

    return [FeatureProbe((feature,), partial(run, feature)) for feature in attempts]


def _init_producer(context: Context, cluster: Cluster, transactional_id: str | None = None) -> str:
    answer = context.wait.poll(
        "the transaction coordinator is loaded",
        partial(context.probe.init_producer, transactional_id),
        lambda answer: answer.error not in _WHILE_LOADING,
    )
    return f"InitProducerId is refused with {error_name(answer.error)}" if answer.error else ""


def _commit(context: Context, cluster: Cluster) -> str:
    if objection := _init_producer(context, cluster, cluster.new_name()):
        return objection
    log, writer = cluster.plain_log(), cluster.transactional_writer()
    log.write(*log.entries(1), by=writer)
    try:
        writer.commit()
    except Expired as expired:
        if "marker" not in expired.condition:  # the commit itself was accepted
            raise
    return ""


def _trim(context: Context, cluster: Cluster) -> str:
    log = _log_with_a_record(cluster)
    (second,) = log.write(*log.entries(1))
    error = log.try_trim(second.offset).error
    return f"it is refused with {error_name(error)}" if error else ""


def _list_offset(surveyor: Surveyor, query: OffsetQuery, context: Context, cluster: Cluster) -> str:
    log, feature = _log_with_a_record(cluster), QUERY_CAPABILITIES[query]
    answer = context.wait.poll(
        f"the broker gives a final answer to {feature}",
        partial(context.probe.list_offset, log.name, query),
        lambda answer: answer.error not in RETRIABLE_ERRORS,
        within_s=context.wait.deadlines.prompt_s,
    )
    if answer.error:
        return f"it is refused with {error_name(answer.error)}"
    offset = answer.offset
    if query is OffsetQuery.MAX_TIMESTAMP and offset < 0:
        return f"it gives {offset} on a topic that holds a record"
    is_senseless = (query is OffsetQuery.LAST_TIERED and offset >= 0) or (
        query is OffsetQuery.LOCAL_START and offset > log.ledger.records[0].offset
    )
    if not is_senseless:
        return ""
    objection = f"it gives {offset} on a topic that is not tiered"
    if query is OffsetQuery.LAST_TIERED and surveyor.owes(feature):
        surveyor.withhold(f"{feature} proves nothing, since {objection}", Control.UPLOADS)
    return objection


def _log_with_a_record(cluster: Cluster) -> Log:
    log = cluster.plain_log()
    log.write(*log.entries(1))
    return log
