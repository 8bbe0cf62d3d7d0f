"""How topics are created, and what becomes of their settings."""

import time
from collections.abc import Collection
from math import ceil, inf
from typing import Any

from tiercheck.wire import messages
from tiercheck.wire.codes import ErrorCode
from tiercheck.wire.messages import Message
from tiercheck_reference.api import configs
from tiercheck_reference.api.configs import Entry
from tiercheck_reference.api.context import Context
from tiercheck_reference.cluster.controller.controller import Controller
from tiercheck_reference.cluster.image import NO_LEADER, Topic
from tiercheck_reference.cluster.internal_topics import OVERRIDES as INTERNAL_TOPICS
from tiercheck_reference.config import topic as topic_config
from tiercheck_reference.config.broker import BrokerConfig
from tiercheck_reference.config.catalogue import TOPIC_SETTINGS
from tiercheck_reference.config.setting import Assignment, Kind, Source
from tiercheck_reference.errors import ApiError
from tiercheck_reference.patching import Replacement
from tiercheck_reference.server.node import Node
from tiercheck_reference.variants.declaring import (
    Handler,
    Patch,
    handling,
    patch,
    replying,
    variant,
)
from tiercheck_reference.variants.topic_settings import Overrides, asks_for_tiering, refusing

_LEADERLESS_S = 0.2
_MUTATIONS_PER_S = 5
_MUTATION_BURST = 5
_THROTTLING_QUOTA_EXCEEDED = 89
# Kafka's settings that are about its own files, or that only recent releases have.
_UNKNOWN_SETTINGS = (
    *("file.delete.delay.ms", "index.interval.bytes", "internal.segment.bytes"),
    *("remote.copy.lag.bytes", "remote.copy.lag.ms", "remote.log.copy.disable"),
    "segment.index.bytes",
)


def own_entry(name: str, text: str) -> Entry:
    """A setting as DescribeConfigs shows one that was set on the topic."""
    return Entry(name, text, [Assignment(name, text, Source.DYNAMIC_TOPIC)], Kind.STRING)


def _knowing_only(known: Collection[str]) -> list[Patch]:
    def resolve(sound: Replacement, overrides: Overrides, broker: BrokerConfig) -> Any:
        return sound({name: text for name, text in overrides.items() if name in known}, broker)

    def describe(sound: Replacement, topic: Topic, broker: BrokerConfig) -> list[Entry]:
        echoed = [own_entry(*each) for each in topic.overrides.items() if each[0] not in known]
        return [entry for entry in sound(topic, broker) if entry.name in known] + echoed

    return [
        patch(topic_config, "resolve_topic_config", resolve),
        patch(configs, "describe_topic", describe),
    ]


@variant(decides=["the names of settings"])
def echoes_any_setting() -> list[Patch]:
    """It stores and shows any topic setting, as kfake and Tansu do. Those of indexes, copy lags
    and `remote.log.copy.disable` are unknown to it, and have no effect.

    The protocol does not say which settings a broker has, nor that it must refuse the others.
    """
    return _knowing_only(TOPIC_SETTINGS.keys() - _UNKNOWN_SETTINGS)


@variant()
def hides_broker_settings() -> list[Patch]:
    """DescribeConfigs shows no setting of a broker, so its timers are unknown.

    A hosted service shows few of them or none, and clients need none.
    """
    return [patch(configs, "describe_broker", lambda sound, resource, broker: [])]


@variant()
def keeps_tiered_tombstones() -> list[Patch]:
    """A tiered topic with `delete.retention.ms` is refused, as in Redpanda.

    A broker may refuse a setting, and it need not compact a tiered topic at all.
    """

    def check(overrides: Overrides) -> None:
        if asks_for_tiering(overrides) and "delete.retention.ms" in overrides:
            raise ApiError(ErrorCode.INVALID_CONFIG, "a tiered topic takes no delete.retention.ms")

    return refusing(check)


@variant()
def new_topics_lack_a_leader() -> list[Patch]:
    """For 200 ms after its creation a topic has no leader, and its requests get retriable errors.

    In Kafka too, brokers learn of a new topic some time after the controller has answered.
    """
    created_at_s: dict[str, float] = {}

    def is_leaderless(name: str) -> bool:
        return time.monotonic() < created_at_s.get(name, -inf) + _LEADERLESS_S

    def create(sound: Replacement, controller: Controller, *arguments: Any, **how: Any) -> Topic:
        topic: Topic = sound(controller, *arguments, **how)
        if topic.name not in INTERNAL_TOPICS and not how.get("validate_only"):
            created_at_s[topic.name] = time.monotonic()
        return topic

    def leader(sound: Replacement, node: Node, topic: str, index: int) -> Any:
        partition = sound(node, topic, index)
        if is_leaderless(topic):
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return partition

    def hide_leaders(reply: Message) -> None:
        for topic in reply.topics:
            for partition in topic.partitions if is_leaderless(topic.name) else ():
                partition.error_code = ErrorCode.LEADER_NOT_AVAILABLE
                partition.leader_id = NO_LEADER

    return [
        patch(Node, "leader", leader),
        patch(Controller, "create_topic", create),
        replying(messages.METADATA, hide_leaders),
    ]


class _MutationQuota:
    """Kafka's token bucket, which admits a request of any size while it is not in debt."""

    def __init__(self) -> None:
        self._tokens = float(_MUTATION_BURST)
        self._filled_at_s = time.monotonic()

    def throttle_ms(self) -> int:
        now_s = time.monotonic()
        earned = (now_s - self._filled_at_s) * _MUTATIONS_PER_S
        self._tokens, self._filled_at_s = min(_MUTATION_BURST, self._tokens + earned), now_s
        return ceil(max(0, -self._tokens) * 1000 / _MUTATIONS_PER_S)

    def charge(self, topics: int) -> None:
        self._tokens -= topics


@variant()
def mutation_quota() -> list[Patch]:
    """It creates and deletes five topics a second, and answers THROTTLING_QUOTA_EXCEEDED beyond.

    This is Kafka's `controller_mutation_rate`. A client waits as told and asks again (KIP-599).
    """
    quota = _MutationQuota()

    def refusals(result_class: Any, names: list[str]) -> list[Message]:
        code = _THROTTLING_QUOTA_EXCEEDED
        return [result_class(name=name, error_code=code, error_message=None) for name in names]

    async def create(sound: Handler, context: Context, request: Message) -> Message:
        response, names = messages.CREATE_TOPICS.response, [each.name for each in request.topics]
        # A client of an older version would not know the error, and is only asked to wait.
        if context.version >= 6 and quota.throttle_ms():
            refused = refusals(response.CreatableTopicResult, names)
            reply = response(version=context.version, topics=refused)
        else:
            quota.charge(0 if request.validate_only else len(names))
            reply = await sound(context, request)
        reply.throttle_time_ms = quota.throttle_ms()
        return reply

    async def delete(sound: Handler, context: Context, request: Message) -> Message:
        response = messages.DELETE_TOPICS.response
        names = [t.name for t in request.topics] if context.version >= 6 else request.topic_names
        if context.version >= 5 and quota.throttle_ms():
            refused = refusals(response.DeletableTopicResult, names)
            reply = response(version=context.version, responses=refused)
        else:
            quota.charge(len(names))
            reply = await sound(context, request)
        reply.throttle_time_ms = quota.throttle_ms()
        return reply

    return [handling(messages.CREATE_TOPICS, create), handling(messages.DELETE_TOPICS, delete)]
