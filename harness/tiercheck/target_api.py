"""The public API for a target written in Python."""

from tiercheck.catalogue.model import KnownIssue
from tiercheck.checks.context import Context
from tiercheck.config.secret import Secret
from tiercheck.errors import HarnessError, TargetUnavailable, UsageError, unknown_name
from tiercheck.faults.gate import Gate
from tiercheck.faults.nodes import NodeAction, NodeControl
from tiercheck.history.events import Stop
from tiercheck.infra.process import LOOPBACK, ReservedPort, ServerProcess
from tiercheck.infra.provision.cache import Progress
from tiercheck.infra.side_server import tethered
from tiercheck.kafka.cluster_handle import (
    Capability,
    CleanerLoad,
    ClusterHandle,
    Control,
    Dialect,
    MetricsSource,
    Series,
    Simulator,
    StoreLocation,
)
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.security import Sasl, Security, Tls
from tiercheck.kafka.setting_names import Alias
from tiercheck.kafka.transport import Address, NoReply
from tiercheck.own_files import note_output
from tiercheck.report.model import MutantInfo
from tiercheck.scenarios.playing.testbed import FailedRecovery, Testbed
from tiercheck.stores.layouts import ThreeObjectLayout
from tiercheck.stores.s3.bucket import S3Bucket
from tiercheck.targets.base import ManagedCluster, ReplicatedCluster, Site, Target, TargetOptions
from tiercheck.targets.node_settings import REPLICATED, node_settings, partition_timers
from tiercheck.targets.process_cluster import ProcessCluster
from tiercheck.targets.properties_cluster import PropertiesCluster
from tiercheck.targets.survey.course import survey
from tiercheck.targets.survey.given import Given
from tiercheck.waiting.deadlines import Deadlines
from tiercheck.wire.metrics import Metric

__all__ = [
    "LOOPBACK",
    "REPLICATED",
    "Address",
    "Alias",
    "Capability",
    "CleanerLoad",
    "ClusterHandle",
    "Context",
    "Control",
    "Deadlines",
    "Dialect",
    "FailedRecovery",
    "Gate",
    "Given",
    "HarnessError",
    "KnownIssue",
    "ManagedCluster",
    "Metric",
    "MetricsSource",
    "MutantInfo",
    "NoReply",
    "NodeAction",
    "NodeControl",
    "ProcessCluster",
    "Progress",
    "PropertiesCluster",
    "Quirk",
    "ReplicatedCluster",
    "ReservedPort",
    "S3Bucket",
    "Sasl",
    "Secret",
    "Security",
    "Series",
    "ServerProcess",
    "Simulator",
    "Site",
    "Stop",
    "StoreLocation",
    "Target",
    "TargetOptions",
    "TargetUnavailable",
    "Testbed",
    "ThreeObjectLayout",
    "Tls",
    "UsageError",
    "node_settings",
    "note_output",
    "partition_timers",
    "survey",
    "tethered",
    "unknown_name",
]
