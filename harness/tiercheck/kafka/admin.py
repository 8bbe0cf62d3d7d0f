"""Raw requests about topics and settings. Each returns the broker's answer, whatever it is.

A change that is throttled or has gone to the wrong node has had no answer yet, and is sent again.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tiercheck.kafka.cluster_handle import Dialect
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.session import Session
from tiercheck.kafka.setting_names import in_brokers_terms, in_our_terms
from tiercheck.kafka.transport import Address
from tiercheck.outcomes import Inconclusive, Unsupported
from tiercheck.waiting.clock import SystemClock
from tiercheck.waiting.throttling import LONGEST_THROTTLING_S
from tiercheck.waiting.waits import Expired, Waits, nothing
from tiercheck.wire import messages
from tiercheck.wire.codes import ConfigResource, ErrorCode, error_name
from tiercheck.wire.messages import Api, Message

# Settings by their Kafka names. None removes an override, or leaves it out of a new topic.
Settings = Mapping[str, str | int | float | bool | None]

_SET, _DELETE = 0, 1
_GROUP_COORDINATOR = 0
_LEAST_THROTTLING_S = 0.05  # should the broker name no time
# The `config_source` of a setting that is set on the resource itself.
_SOURCES_OF_OVERRIDES = {ConfigResource.TOPIC: (1,), ConfigResource.BROKER: (2, 3)}
_BROKER_DEFAULT_REPLICATION = _AS_ASSIGNED = -1


class Answer(NamedTuple):
    """The broker's answer to a request that gives nothing but an error code and a message."""

    error: int
    message: str = ""

    @property
    def accepted(self) -> bool:
        """Whether the answer is no error."""
        return self.error == ErrorCode.NONE

    def __str__(self) -> str:
        return error_name(self.error) + (f" ({self.message})" if self.message else "")


# Sends the controller a request about these topics, and gives the answer for each.
_ChangeOfTopics = Callable[[Address, Sequence[str]], dict[str, Answer]]


def setting_text(value: str | int | float | bool) -> str:
    """A setting's value as Kafka spells it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Admin:
    """Creates, changes and deletes topics, with their settings under the broker's own names."""

    def __init__(self, session: Session, timeout_s: float, dialect: Dialect | None = None) -> None:
        self._session = session
        self._names = dialect.setting_names if dialect else {}
        self._replicas = dialect.replication_factor if dialect else _BROKER_DEFAULT_REPLICATION
        self._timeout_ms = int(timeout_s * 1000)
        self._dialect = dialect
        self._overrides: dict[tuple[ConfigResource, str], dict[str, str | None]] = {}

    def create_topic(
        self,
        name: str,
        settings: Settings,
        *,
        partitions: int = 1,
        validate_only: bool = False,
        on: Sequence[int] = (),
    ) -> Answer:
        """Sends CreateTopics.

        `on` lists the nodes of the replicas; by default the broker chooses.
        """
        creatable = messages.CREATE_TOPICS.request.CreatableTopic
        topic = creatable(
            name=name,
            num_partitions=_AS_ASSIGNED if on else partitions,
            replication_factor=_AS_ASSIGNED if on else self._replicas,
            assignments=[
                creatable.CreatableReplicaAssignment(partition_index=index, broker_ids=list(on))
                for index in range(partitions if on else 0)
            ],
            configs=[
                creatable.CreatableTopicConfig(name=key, value=value)
                for key, value in self._translated(ConfigResource.TOPIC, settings).items()
                if value is not None
            ],
        )

        if validate_only and self._session.version_of(messages.CREATE_TOPICS) == 0:
            raise Unsupported("the broker cannot validate a topic without creating it")

        def create(controller: Address, _: Sequence[str]) -> dict[str, Answer]:
            reply = self._session.request(
                messages.CREATE_TOPICS,
                controller,
                topics=[topic],
                timeout_ms=self._timeout_ms,
                validate_only=validate_only,
            )
            return {name: _answer(reply.topics[0])}

        (answer,) = self._change_topics([name], create)
        if answer.accepted and not validate_only:
            self._overrides[ConfigResource.TOPIC, name] = {c.name: c.value for c in topic.configs}
        return answer

    def delete_topics(self, *names: str) -> list[Answer]:
        """Sends DeleteTopics, and gives the answer for each name."""
        return self._delete_topics(names, self._timeout_ms)

    def begin_deletion(self, *names: str) -> list[Answer]:
        """Like `delete_topics`, but with ZooKeeper a deletion may time out and go on."""
        if not (self._dialect and Quirk.ZOOKEEPER in self._dialect.quirks):
            return self.delete_topics(*names)
        answers = self._delete_topics(names, int(self._dialect.deadlines.prompt_s * 1000))
        timed_out = ErrorCode.REQUEST_TIMED_OUT
        return [Answer(ErrorCode.NONE) if each.error == timed_out else each for each in answers]

    def _delete_topics(self, names: Sequence[str], timeout_ms: int) -> list[Answer]:
        api = messages.DELETE_TOPICS

        def delete(controller: Address, due: Sequence[str]) -> dict[str, Answer]:
            reply = self._session.request(
                api,
                controller,
                topic_names=list(due),
                topics=[api.request.DeleteTopicState(name=name) for name in due],
                timeout_ms=timeout_ms,
            )
            unnamed = Answer(ErrorCode.UNKNOWN_SERVER_ERROR, "the reply leaves the topic out")
            return dict.fromkeys(due, unnamed) | {e.name: _answer(e) for e in reply.responses}

        return self._change_topics(names, delete)

    def _change_topics(self, names: Sequence[str], send: _ChangeOfTopics) -> list[Answer]:
        """Asks again for the topics that the controller has put off, and not yet decided on."""
        answers: dict[str, Answer] = {}

        def undecided() -> list[str]:
            return [name for name in names if name not in answers or _is_put_off(answers[name])]

        def ask() -> list[str]:
            give_up_at_s = time.monotonic() + LONGEST_THROTTLING_S
            while True:
                controller = self._session.controller()
                answers.update(send(controller, undecided()))
                errors = {answer.error for answer in answers.values()}
                if ErrorCode.NOT_CONTROLLER in errors:
                    self._session.note_not_controller()
                if ErrorCode.THROTTLING_QUOTA_EXCEEDED not in errors:
                    return undecided()
                if time.monotonic() > give_up_at_s:
                    raise Inconclusive("the broker throttles changes of topics without end")
                self._session.hold_back(controller, _LEAST_THROTTLING_S)

        if ask() and self._dialect:
            deadlines = self._dialect.deadlines
            with suppress(Expired):
                Waits(SystemClock(), deadlines).poll(
                    "the controller takes the change", ask, nothing, within_s=deadlines.prompt_s
                )
        return [answers[name] for name in names]

    def delete_group(self, name: str) -> None:
        """Sends DeleteGroups if the broker has it, whatever the answer is."""
        if self._session.version_of(messages.DELETE_GROUPS) >= 0:
            error, coordinator = self._session.coordinator(name, _GROUP_COORDINATOR)
            if not error:
                self._session.request(messages.DELETE_GROUPS, coordinator, groups_names=[name])

    def alter(self, resource: ConfigResource, name: str, settings: Settings) -> Answer:
        """Sends IncrementalAlterConfigs, or AlterConfigs if the broker has only that.

        For a broker, the empty name means the cluster's defaults.
        """
        api, changes = messages.INCREMENTAL_ALTER_CONFIGS, self._translated(resource, settings)
        if self._session.version_of(api) < 0 <= self._session.version_of(messages.ALTER_CONFIGS):
            return self._replace_overrides(resource, name, changes)
        alterable = api.request.AlterConfigsResource
        configs = [
            alterable.AlterableConfig(
                name=key, config_operation=_DELETE if value is None else _SET, value=value
            )
            for key, value in changes.items()
        ]
        return self._alter(api, resource, name, configs)

    def _replace_overrides(
        self, resource: ConfigResource, name: str, changes: dict[str, str | None]
    ) -> Answer:
        """AlterConfigs drops each override that it does not name, so it must name them all."""
        before = self._overrides.get((resource, name))
        if before is None:
            entries = self._entries(resource, name, None)
            before = {each.name: each.value for each in entries if _is_override(resource, each)}
        after = {key: value for key, value in (before | changes).items() if value is not None}
        config = messages.ALTER_CONFIGS.request.AlterConfigsResource.AlterableConfig
        configs = [config(name=key, value=value) for key, value in after.items()]
        if (answer := self._alter(messages.ALTER_CONFIGS, resource, name, configs)).accepted:
            self._overrides[resource, name] = dict(after)
        return answer

    def _alter(
        self, api: Api, resource: ConfigResource, name: str, configs: list[Message]
    ) -> Answer:
        altered = api.request.AlterConfigsResource(
            resource_type=resource, resource_name=name, configs=configs
        )

        def send(node: Address | None) -> Answer:
            reply = self._session.request(api, node, resources=[altered], validate_only=False)
            return _answer(reply.responses[0])

        # Any node of Kafka takes it, but another broker may want it sent to its controller.
        if not _is_put_off(answer := send(None)):
            return answer
        if answer.error == ErrorCode.NOT_CONTROLLER:
            self._session.note_not_controller()
        return self._change_topics([name], lambda controller, _: {name: send(controller)})[0]

    def describe(
        self, resource: ConfigResource, name: str, node: Address | None = None
    ) -> dict[str, str | None]:
        """The settings in effect. There are none while the broker does not know the resource."""
        described = self._describe(resource, name, node)
        return in_our_terms(described, self._names if resource is ConfigResource.TOPIC else {})

    def readable_names(self, resource: ConfigResource, name: str, node: Address) -> set[str]:
        """The settings whose values are shown. Kafka withholds those of settings that it lacks."""
        return {each.name for each in self._entries(resource, name, node) if not each.is_sensitive}

    def shows(self, topic: str, settings: Settings, node: Address | None = None) -> bool:
        """Whether the topic has these settings, in the broker's terms, where two of ours may be
        one.

        A broker without DescribeConfigs is taken at its word that it has accepted them.
        """
        if self._session.version_of(messages.DESCRIBE_CONFIGS) < 0:
            return True
        described = self._describe(ConfigResource.TOPIC, topic, node)
        return shows(described, self._translated(ConfigResource.TOPIC, settings))

    def _translated(self, resource: ConfigResource, settings: Settings) -> dict[str, str | None]:
        as_text = {key: None if v is None else setting_text(v) for key, v in settings.items()}
        return in_brokers_terms(as_text, self._names if resource is ConfigResource.TOPIC else {})

    def _describe(
        self, resource: ConfigResource, name: str, node: Address | None
    ) -> dict[str, str | None]:
        return {entry.name: entry.value for entry in self._entries(resource, name, node)}

    def _entries(self, resource: ConfigResource, name: str, node: Address | None) -> list[Message]:
        described = messages.DESCRIBE_CONFIGS.request.DescribeConfigsResource(
            resource_type=resource, resource_name=name, configuration_keys=None
        )
        reply = self._session.request(messages.DESCRIBE_CONFIGS, node, resources=[described])
        return list(reply.results[0].configs)


def shows(described: Mapping[str, str | None], settings: Settings) -> bool:
    """Whether DescribeConfigs shows each value, however it spells numbers and lists."""
    return all(
        _canonical(described.get(key)) == _canonical(setting_text(value))
        for key, value in settings.items()
        if value is not None
    )


def _canonical(text: str | None) -> str | float | None:
    try:
        return float(text or "")
    except ValueError:
        return text and ",".join(sorted(part.strip().lower() for part in text.split(",")))


def _is_override(resource: ConfigResource, entry: Message) -> bool:
    if entry.config_source < 0:  # version 0 names no source
        return not (entry.is_default or entry.read_only)
    return entry.config_source in _SOURCES_OF_OVERRIDES[resource]


def _is_put_off(answer: Answer) -> bool:
    """With ZooKeeper, a deleted topic leaves Metadata a moment before its name is free, and
    the nodes name a controller that has resigned until they hear from the next."""
    if answer.error in (ErrorCode.NOT_CONTROLLER, ErrorCode.THROTTLING_QUOTA_EXCEEDED):
        return True
    is_taken = answer.error == ErrorCode.TOPIC_ALREADY_EXISTS
    return is_taken and "marked for deletion" in answer.message


def _answer(result: Message) -> Answer:
    return Answer(result.error_code, result.error_message or "")
