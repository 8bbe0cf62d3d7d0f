"""The words of a trigger's `reaches`, judged on a topic's and a cluster's settings.

A condition is one of the phrases below, or NAME=VALUE, NAME>=NUMBER, NAME<NUMBER, "NAME is set",
"NAME is inherited" or "NAME is a dynamic default". What is not known may be true.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

_COMPARISON = re.compile(r"([a-z.]+)(=|>=|<)(.*)")
_STATEMENT = re.compile(r"([a-z.]+) is (set|inherited|a dynamic default)")
_NO_LIMIT = 2**31 - 1000  # Kafka's defaults for "none" lie near the greatest int or long
_OFFSETS_TOPIC = "__consumer_offsets"
_INTERNAL_TOPICS = {
    _OFFSETS_TOPIC,
    "__transaction_state",
    "__share_group_state",
    "__remote_log_metadata",
}


class Settings(NamedTuple):
    """Those of a topic or a broker."""

    values: Mapping[str, str | None]  # None is withheld
    own: frozenset[str] = frozenset()  # those that it does not inherit
    dynamic_defaults: frozenset[str] = frozenset()

    def text(self, name: str) -> str:
        """The value without spaces and in lower case, or nothing."""
        return (self.values.get(name) or "").replace(" ", "").lower()

    def flag(self, name: str) -> bool:
        """Whether it is true."""
        return self.text(name) == "true"

    def number(self, name: str) -> int | None:
        """The value, if it is a whole number."""
        return int(text) if re.fullmatch(r"-?[0-9]{1,20}", text := self.text(name)) else None

    def is_set(self, name: str) -> bool:
        """Whether it sets a limit."""
        return 0 <= (number if (number := self.number(name)) is not None else -1) < _NO_LIMIT

    @property
    def is_tiered(self) -> bool:
        """Of a topic."""
        return self.flag("remote.storage.enable")

    @property
    def is_compacted(self) -> bool:
        """Of a topic."""
        return "compact" in self.text("cleanup.policy")


class ClusterFacts(NamedTuple):
    """What is known of a cluster as a whole."""

    brokers: tuple[Settings, ...] = ()
    nodes: int | None = None
    plugin: str | None = None  # the class of its RemoteStorageManager
    has_tiering: bool | None = None


class TopicFacts(NamedTuple):
    """What is known of one topic."""

    name: str
    settings: Settings
    replicas: int


def _expires(topic: TopicFacts) -> bool:
    limits = (topic.settings.number(f"retention.{unit}") for unit in ("ms", "bytes"))
    return any(limit is not None and limit >= 0 for limit in limits)


_OF_A_TOPIC: dict[str, Callable[[TopicFacts], bool]] = {
    "tiered": lambda topic: topic.settings.is_tiered,
    "compacted": lambda topic: topic.settings.is_compacted,
    "deleting": lambda topic: "delete" in topic.settings.text("cleanup.policy"),
    "expiring": _expires,
    "replicated": lambda topic: topic.replicas > 1,
    "not internal": lambda topic: topic.name not in _INTERNAL_TOPICS,
    "open to transactions": lambda topic: topic.name not in _INTERNAL_TOPICS - {_OFFSETS_TOPIC},
    "unreplicated": lambda topic: topic.replicas == 1,
}


def may_hold(condition: str, topic: TopicFacts | None, cluster: ClusterFacts) -> bool:
    """Without a topic, whether it can hold for any topic of this cluster."""
    brokers = cluster.brokers
    if condition == "several nodes" or (condition == "replicated" and topic is None):
        return cluster.nodes != 1
    if condition == "several log folders":
        return not brokers or any("," in (b.text("log.dirs") or b.text("log.dir")) for b in brokers)
    if condition == "tiered" and cluster.has_tiering is False:
        return False
    if condition in _OF_A_TOPIC:
        return topic is None or _OF_A_TOPIC[condition](topic)
    if (found := _COMPARISON.fullmatch(condition) or _STATEMENT.fullmatch(condition)) is None:
        raise ValueError(f"unknown condition {condition!r}")
    if found[1].startswith("remote.log.manager."):
        return not brokers or any(_holds(found, broker) for broker in brokers)
    return topic is None or _holds(found, topic.settings)


def _holds(condition: re.Match[str], settings: Settings) -> bool:
    name, number = condition[1], settings.number(condition[1])
    match condition[2]:
        case "set":
            return settings.is_set(name)
        case "inherited":
            return name not in settings.own
        case "a dynamic default":
            return name in settings.dynamic_defaults
        case "=":
            return name in settings.values and settings.text(name) == condition[3].lower()
        case ">=":
            return number is not None and number >= int(condition[3])
        case _:
            return number is not None and number < int(condition[3])
