"""All that a check of a broker imports."""

from tiercheck.checks.across_tiers import (
    across_tiers,
    held_tiered_log,
    refuse_tiered_compaction,
    release_cleaner,
)
from tiercheck.checks.cluster import (
    COMPACTED,
    DAY_MS,
    HOUR_MS,
    KEEP_LOCAL,
    MINUTE_MS,
    PAUSE_CLEANING,
    PLAIN,
    RESUME_CLEANING,
    TIERED,
    YEAR_MS,
    Cluster,
)
from tiercheck.checks.compaction.attribution import judges
from tiercheck.checks.compaction.cleaning import (
    SHORT_DELETE_RETENTION,
    alter_if_taken,
    cleaning_paused,
    expect_cleaned,
    reads_from_log_start,
    wait_until_cleaned,
    while_sealing,
)
from tiercheck.checks.control_topics import (
    let_changes_apply,
    let_cleaner_run,
    let_expiry_run,
    let_tiering_run,
)
from tiercheck.checks.expect import (
    expect,
    expect_equal,
    expect_error,
    expect_present,
    expect_records,
    expect_subsequence,
    expect_table,
    fold,
    ranges,
)
from tiercheck.checks.first_causes import live_records
from tiercheck.checks.ledger import Entry, put, tombstone
from tiercheck.checks.log import Log, Segment, Topic
from tiercheck.faults.nodes import NodeAction
from tiercheck.faults.resource_use import ResourceUse
from tiercheck.faults.rules import Operation, Phase, S3Action
from tiercheck.faults.toxics import Toxic
from tiercheck.history.witnesses import Witness
from tiercheck.kafka.admin import Settings, shows
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.probe import FetchReply, OffsetAnswer, ProducerAnswer
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.reader import delivered_records
from tiercheck.kafka.replica_probe import EpochAnswer
from tiercheck.kafka.side_request import SideClient, SideRequest
from tiercheck.kafka.transport import NoReply
from tiercheck.outcomes import (
    Inconclusive,
    NotApplicable,
    NotRun,
    PromiseBroken,
    Unsupported,
    attributed_to,
    broken,
)
from tiercheck.runner.judging.stress import Stress
from tiercheck.runner.planning.marks import (
    disruptive,
    exclusive,
    fixed_scenario,
    from_older_release,
    full_profile,
    needs,
    only_if_owed,
    only_with,
    own_cluster,
    requirement,
    three_nodes,
)
from tiercheck.scenarios import steps
from tiercheck.scenarios.explorer import Explorer
from tiercheck.scenarios.strategies import COMPACTED_TOPIC, SWITCH_TO_TIERED, TIERED_TOPIC, Opening
from tiercheck.stores.layouts import SegmentPart
from tiercheck.stress.judging.exercised import StressWitness, TopicKind
from tiercheck.waiting.waits import Expired, Waits, at_least, at_most, exactly, nothing
from tiercheck.wire import remote_log_metadata
from tiercheck.wire.batches import Batch, ProducerStamp, build_batch
from tiercheck.wire.codes import RETRIABLE_ERRORS, ErrorCode, Isolation, OffsetQuery, error_name
from tiercheck.wire.compression import Codec
from tiercheck.wire.ids import format_id
from tiercheck.wire.metrics import Metric
from tiercheck.wire.records import Record

__all__ = [
    "COMPACTED",
    "COMPACTED_TOPIC",
    "DAY_MS",
    "HOUR_MS",
    "KEEP_LOCAL",
    "MINUTE_MS",
    "PAUSE_CLEANING",
    "PLAIN",
    "RESUME_CLEANING",
    "RETRIABLE_ERRORS",
    "SHORT_DELETE_RETENTION",
    "SWITCH_TO_TIERED",
    "TIERED",
    "TIERED_TOPIC",
    "YEAR_MS",
    "Batch",
    "Capability",
    "Cluster",
    "Codec",
    "Control",
    "Entry",
    "EpochAnswer",
    "ErrorCode",
    "Expired",
    "Explorer",
    "FetchReply",
    "Inconclusive",
    "Isolation",
    "Log",
    "Metric",
    "NoReply",
    "NodeAction",
    "NotApplicable",
    "NotRun",
    "OffsetAnswer",
    "OffsetQuery",
    "Opening",
    "Operation",
    "Phase",
    "ProducerAnswer",
    "ProducerStamp",
    "PromiseBroken",
    "Quirk",
    "Record",
    "ResourceUse",
    "S3Action",
    "Segment",
    "SegmentPart",
    "Settings",
    "SideClient",
    "SideRequest",
    "Stress",
    "StressWitness",
    "Topic",
    "TopicKind",
    "Toxic",
    "Unsupported",
    "Waits",
    "Witness",
    "across_tiers",
    "alter_if_taken",
    "at_least",
    "at_most",
    "attributed_to",
    "broken",
    "build_batch",
    "cleaning_paused",
    "delivered_records",
    "disruptive",
    "error_name",
    "exactly",
    "exclusive",
    "expect",
    "expect_cleaned",
    "expect_equal",
    "expect_error",
    "expect_present",
    "expect_records",
    "expect_subsequence",
    "expect_table",
    "fixed_scenario",
    "fold",
    "format_id",
    "from_older_release",
    "full_profile",
    "held_tiered_log",
    "judges",
    "let_changes_apply",
    "let_cleaner_run",
    "let_expiry_run",
    "let_tiering_run",
    "live_records",
    "needs",
    "nothing",
    "only_if_owed",
    "only_with",
    "own_cluster",
    "put",
    "ranges",
    "reads_from_log_start",
    "refuse_tiered_compaction",
    "release_cleaner",
    "remote_log_metadata",
    "requirement",
    "shows",
    "steps",
    "three_nodes",
    "tombstone",
    "wait_until_cleaned",
    "while_sealing",
]
