"""Patches that make the broker treat a topic's settings in another way."""

from collections.abc import Callable, Mapping
from typing import Any

from tiercheck_reference.cluster.controller.controller import Controller
from tiercheck_reference.cluster.image import Topic
from tiercheck_reference.cluster.internal_topics import OVERRIDES as INTERNAL_TOPICS
from tiercheck_reference.config.topic import TopicConfig
from tiercheck_reference.log.log import Log
from tiercheck_reference.patching import Replacement
from tiercheck_reference.server.node import Node
from tiercheck_reference.variants.declaring import Patch, patch

Overrides = Mapping[str, str]


def is_internal(log: Log) -> bool:
    """Whether the log holds the broker's own state, which variants leave alone."""
    return log.folder.rpartition("-")[0] in INTERNAL_TOPICS


def going_by(change: Callable[[TopicConfig], TopicConfig]) -> Patch:
    """Changes the settings that a topic's logs go by, but not those that the broker shows."""

    def apply_topic(sound: Replacement, node: Node, topic: Topic) -> None:
        sound(node, topic)
        for index in range(len(topic.partitions)):
            log = node._partitions[topic.name, index].log
            log.config = change(log.config)

    return patch(Node, "_apply_topic", apply_topic)


def refusing(check: Callable[[Overrides], None]) -> list[Patch]:
    """`check` sees the settings of a new or altered topic, and raises `ApiError` to refuse them."""

    def change(
        sound: Replacement, controller: Controller, name: str, *rest: Any, **how: Any
    ) -> Any:
        if name not in INTERNAL_TOPICS:
            check(rest[-1])
        return sound(controller, name, *rest, **how)

    return [patch(Controller, method, change) for method in ("create_topic", "configure_topic")]


def asks_for_tiering(overrides: Overrides) -> bool:
    """Whether the settings turn tiering on, under Kafka's name."""
    return overrides.get("remote.storage.enable", "").strip().lower() == "true"
