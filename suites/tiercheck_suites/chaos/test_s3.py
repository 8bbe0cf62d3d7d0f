"""CHAOS-01, -03 and -04 below the plugin: the store's own answers go wrong."""

from functools import partial

from tiercheck.api import (
    Capability,
    Cluster,
    Control,
    Phase,
    S3Action,
    full_profile,
    needs,
    own_cluster,
    requirement,
)
from tiercheck_suites.chaos.store_outages import (
    Outage,
    expire_through,
    read_through,
    reads_of_the_store,
    upload_through,
)

pytestmark = [needs(Capability.TIERING, Control.S3_FAULTS), own_cluster({}, store="minio")]

_FAILURES = (S3Action.UNAVAILABLE, S3Action.FORBIDDEN, S3Action.RESET)


def _outage(cluster: Cluster, action: S3Action, phase: Phase = Phase.BEFORE) -> Outage:
    name = f"{action} once applied" if phase is Phase.AFTER else str(action)
    return Outage(name, partial(cluster.s3_faults.inject, action, phase=phase))


@requirement("CHAOS-01")
@full_profile
def test_uploads_outlast_s3_faults(cluster: Cluster) -> None:
    for action in (*_FAILURES, S3Action.CUT_BODY):
        upload_through(cluster, _outage(cluster, action))
    upload_through(cluster, _outage(cluster, S3Action.UNAVAILABLE, Phase.AFTER))


@requirement("CHAOS-03")
@full_profile
def test_s3_faults_mislead_no_reader(cluster: Cluster) -> None:
    for action in (*_FAILURES, S3Action.CUT_BODY):
        for operation in reads_of_the_store(cluster):
            read_through(cluster, _outage(cluster, action), operation)


@requirement("CHAOS-04")
@full_profile
@needs(Capability.TIME_RETENTION, Control.STORE)
def test_retention_outlasts_s3_faults(cluster: Cluster) -> None:
    for action in (S3Action.FAIL_ONE_KEY, *_FAILURES):
        expire_through(cluster, _outage(cluster, action))
    expire_through(cluster, _outage(cluster, S3Action.RESET, Phase.AFTER))
