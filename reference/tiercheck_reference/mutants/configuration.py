"""CFG: settings that should be refused, and settings that do not take effect."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tiercheck_reference.cluster.image import Topic
from tiercheck_reference.cluster.partition import Partition
from tiercheck_reference.config import rules, topic
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.setting import Assignment, Source
from tiercheck_reference.config.topic import Limits, TopicConfig
from tiercheck_reference.log import files
from tiercheck_reference.log.log import Log
from tiercheck_reference.log.segment import Segment
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.node import Node
from tiercheck_reference.tiering import upload
from tiercheck_reference.tiering.manager import RemoteLogManager
from tiercheck_reference.tiering.remote_log import RemoteLog


@mutant(topic, "resolve_topic_config", breaks="CFG-01")
def local_limit_turns_tiering_on(
    sound: Replacement, overrides: Mapping[str, str], broker: BrokerConfig
) -> Any:
    """A topic that sets a local retention limit is tiered, unless it says otherwise."""
    if any(name.startswith("local.retention.") for name in overrides):
        overrides = {"remote.storage.enable": "true", **overrides}
    return sound(overrides, broker)


@mutant(rules, "check_topic", breaks="CFG-01")
def untiered_broker_lets_tiering_be_enabled(
    sound: Replacement, config: TopicConfig, before: TopicConfig | None, broker: BrokerConfig
) -> None:
    """A broker without tiering refuses `remote.storage.enable=true` only for a new topic."""
    if before is None or broker.flag("remote.log.storage.system.enable"):
        sound(config, before, broker)
    else:
        sound(replace(config, is_tiered=False), None, broker)


@mutant(rules, "check_tiered_is_not_compacted", breaks="CFG-02")
def tiered_topic_may_be_compacted(sound: Replacement, *arguments: Any) -> None:
    """Compaction on a tiered topic is accepted although the broker is set to refuse it."""


@mutant(rules, "check_topic_survives_defaults", breaks="CFG-02")
def broker_default_compacts_tiered_topics(sound: Replacement, *arguments: Any) -> None:
    """A new broker default is not validated against the topics that follow it."""


@mutant(rules, "check_local_retention_within_total", breaks="CFG-03")
def unlimited_local_retention_is_accepted(sound: Replacement, config: TopicConfig) -> None:
    """A local limit of -1 is compared as a number, and so fits within any total."""
    local = Limits(*(-1 if limit is None else limit for limit in config.local_retention))
    sound(replace(config, local_retention=local))


@mutant(RemoteLog, "__init__", breaks="CFG-04,CFG-08")
def enabling_tiering_drops_the_backlog(sound: Replacement, self: RemoteLog, *rest: Any) -> None:
    """With nothing in the store, a tiered log starts at the segment that is active."""
    sound(self, *rest)
    if next(self.segments_from(0), None) is None:
        self.log.advance_start_offset(self.log.active.base_offset)


@mutant(upload, "uploads_are_enabled", breaks="CFG-05")
def copy_disable_is_ignored(sound: Replacement, log: Log) -> bool:
    """Uploads go on under `remote.log.copy.disable=true`."""
    return True


@mutant(rules, "check_retention_while_copy_is_disabled", breaks="CFG-05")
def copy_disable_allows_a_lower_local_age(sound: Replacement, config: TopicConfig) -> None:
    """With uploads disabled, only the two size limits have to agree."""
    local = config.local_retention._replace(age_ms=config.retention.age_ms)
    sound(replace(config, local_retention=local))


@mutant(rules, "check_disabling_deletes_remote_data", breaks="CFG-06")
def tiering_turns_off_without_the_flag(sound: Replacement, config: TopicConfig) -> None:
    """Tiering can be turned off, and its data lost, without `remote.log.delete.on.disable`."""


@mutant(RemoteLogManager, "give_up_remote_tier", breaks="CFG-07")
def disabling_tiering_leaves_the_objects(
    sound: Replacement, self: RemoteLogManager, partition: Partition
) -> None:
    """Turning tiering off moves log start, but deletes nothing from the store."""
    partition.log.advance_start_offset(partition.log.local_start_offset)


@mutant(topic, "assignments", breaks="CFG-09,CFG-14")
def dynamic_default_beats_an_override(sound: Replacement, *arguments: Any) -> list[Assignment]:
    """A default that was set on the running cluster wins over a topic's own value."""
    return sorted(sound(*arguments), key=lambda a: a.source is not Source.DYNAMIC_DEFAULT_BROKER)


@mutant(Node, "_apply_topic", breaks="CFG-09")
def new_default_misses_existing_topics(sound: Replacement, self: Node, changed: Topic) -> None:
    """DescribeConfigs shows a new broker default, but open logs keep the old one."""
    if changed != self.image.topics.get(changed.name):
        sound(self, changed)


@mutant(RemoteLogManager, "give_up_remote_tier", breaks="CFG-07")
def cancelled_expiry_still_moves_log_start(
    sound: Replacement, self: RemoteLogManager, partition: Partition
) -> None:
    """Expiry sees the remote segments go as tiering ends, and starts the log after them
    although the disk still has them (KAFKA-20148)."""
    if finished := self._metadata.of(partition.id).finished:
        partition.log.advance_start_offset(finished[-1].end_offset + 1)
    sound(self, partition)


@mutant(Log, "roll", breaks="CFG-04")
def upload_needs_a_producer_snapshot(sound: Replacement, self: Log) -> None:
    """A segment sealed before tiering began has no snapshot, and its copy fails for ever
    (KAFKA-16209)."""

    def read_snapshot(sealed: Segment) -> bytes:
        end_offset = sealed.end_offset_exclusive
        return self.disk.read(files.segment_path(self.folder, end_offset, files.SNAPSHOT))

    sound(self)
    if self.config.deletes and not self.config.is_tiered:
        self.disk.remove(self.active.sibling(files.SNAPSHOT))
        vars(self)["producer_snapshot_after"] = read_snapshot
