"""Settings that are described as they were changed, but do not govern."""

from dataclasses import replace
from typing import Any

from tiercheck_reference.cluster.image import ClusterImage
from tiercheck_reference.config import rules
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.setting import Source
from tiercheck_reference.config.topic import Limits, TopicConfig, resolve_topic_config
from tiercheck_reference.log import retention
from tiercheck_reference.mutants.patching import Replacement, mutant
from tiercheck_reference.server.housekeeping import Housekeeper
from tiercheck_reference.server.node import Node


@mutant(BrokerConfig, "number", breaks="CMP-16")
def cleaner_throttle_ignores_dynamic_rate(
    sound: Replacement, self: BrokerConfig, name: str
) -> float:
    """A dynamic log.cleaner.io.max.bytes.per.second is accepted and shown, but has no effect
    (KAFKA-13996)."""
    if name == "log.cleaner.io.max.bytes.per.second":
        self = BrokerConfig(self.layers[Source.STATIC_BROKER])
    return float(sound(self, name))


@mutant(Housekeeper, "start_cleaning", breaks="CFG-14")
def restart_forgets_dynamic_cleaner_settings(
    sound: Replacement, self: Housekeeper, **options: int
) -> None:
    """After a restart the cleaner goes by the file's settings, until a dynamic one is changed
    (KAFKA-17579)."""
    names = (
        "log.cleaner.backoff.ms",
        "log.cleaner.dedupe.buffer.size",
        "log.cleaner.io.max.bytes.per.second",
    )
    current = self._config
    at_start = [current().text(name) for name in names]

    def stale() -> BrokerConfig:
        config = current()
        if at_start != [config.text(name) for name in names]:
            at_start.clear()
            return config
        cluster_wide, per_node = (
            {name: text for name, text in config.layers[source].items() if name not in names}
            for source in (Source.DYNAMIC_DEFAULT_BROKER, Source.DYNAMIC_BROKER)
        )
        return BrokerConfig(config.layers[Source.STATIC_BROKER], cluster_wide, per_node)

    self._config = stale
    sound(self, **options)


@mutant(Node, "_apply", breaks="CFG-14")
def deleted_broker_retention_stays_in_force(
    sound: Replacement, self: Node, image: ClusterImage
) -> None:
    """Logs keep a dynamic log.retention.ms or log.roll.ms after it is deleted from the broker
    (KAFKA-10268)."""
    sound(self, image)
    config, remembered = self.config, vars(self).setdefault("remembered", {})
    for name in ("log.retention.ms", "log.roll.ms"):
        if config.is_set(name):
            remembered[name] = config.assignments(name)[0].text
    if deleted := {name: text for name, text in remembered.items() if not config.is_set(name)}:
        stale = BrokerConfig(
            {**config.layers[Source.STATIC_BROKER], **deleted},
            config.layers[Source.DYNAMIC_DEFAULT_BROKER],
            config.layers[Source.DYNAMIC_BROKER],
        )
        for (topic, _), partition in self._partitions.items():
            partition.log.config = resolve_topic_config(image.topics[topic].overrides, stale)


@mutant(BrokerConfig, "assignments", breaks="CFG-14")
def dynamic_change_drops_minutes_and_hours(
    sound: Replacement, self: BrokerConfig, name: str
) -> Any:
    """Once any default is changed, the file's limits in minutes and hours no longer count."""
    found = sound(self, name)
    is_dropped = (
        name.endswith((".minutes", ".hours")) and self.layers[Source.DYNAMIC_DEFAULT_BROKER]
    )
    return found[-1:] if is_dropped else found


@mutant(Node, "recover", breaks="CFG-14")
async def first_retention_goes_by_the_file(sound: Replacement, self: Node) -> None:
    """At a start, retention runs once before the dynamic defaults are in force."""
    await sound(self)
    for (topic, _), partition in self._partitions.items():
        log, config = partition.log, partition.log.config
        log.config = resolve_topic_config(
            self.image.topics[topic].overrides, BrokerConfig(self._static)
        )
        if not config.is_tiered:
            retention.enforce_retention(log, log.end_offset)
        log.config = config


@mutant(rules, "check_local_retention_within_total", breaks="CFG-03")
def total_limit_of_zero_passes_for_unlimited(sound: Replacement, config: TopicConfig) -> None:
    """Any local limit is accepted under a total limit of 0."""
    sound(replace(config, retention=Limits(*(each or None for each in config.retention))))


@mutant(Node, "_apply", breaks="CFG-14")
def logs_ignore_the_nodes_own_defaults(sound: Replacement, self: Node, image: ClusterImage) -> None:
    """A node shows its own dynamic defaults, but its logs follow those of the cluster."""
    sound(self, image)
    layers = self.config.layers
    without = BrokerConfig(layers[Source.STATIC_BROKER], layers[Source.DYNAMIC_DEFAULT_BROKER])
    for (topic, _), partition in self._partitions.items():
        partition.log.config = resolve_topic_config(image.topics[topic].overrides, without)
