"""A scenario's changes of the settings that all brokers share. None outlasts the scenario."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from tiercheck.errors import TargetUnavailable
from tiercheck.history.events import BrokerAltered, InternalTopicsCleaned
from tiercheck.history.policy import (
    CLEANER_QUOTA,
    COPY_QUOTA,
    FETCH_QUOTA,
    INHERITED,
    TIERED_COMPACTION,
)
from tiercheck.kafka.admin import Answer, shows
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.group_probe import GroupProbe
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import NotRun
from tiercheck.scenarios.playing.client import ScenarioClient
from tiercheck.scenarios.settings import as_sent
from tiercheck.scenarios.steps import ReconfigureBroker, Throttle
from tiercheck.wire.codes import ConfigResource

_Change = Mapping[str, str | None]

_ALL_BROKERS = (ConfigResource.BROKER, "")
_QUOTAS = {"uploads": COPY_QUOTA, "remote-reads": FETCH_QUOTA, "cleaning": CLEANER_QUOTA}
_ROLL_MS = 20
# The internal topics inherit these, and a scenario's own topics set both themselves.
_EAGER_CLEANING = {"log.roll.ms": str(_ROLL_MS), "log.cleaner.min.cleanable.ratio": "0"}
_CLEANING_ROUNDS = 5


class BrokerSettings:
    """Changes the cluster's defaults, and takes every change back in the end."""

    def __init__(self, client: ScenarioClient) -> None:
        self._client = client
        self._changed: set[str] = set()

    def reconfigure(self, step: ReconfigureBroker) -> None:
        """Leaves out each setting that the broker does not show."""
        self._alter_and_record(as_sent(step.settings))

    def throttle(self, step: Throttle) -> None:
        """Sets a quota."""
        self._alter_and_record({_QUOTAS[step.work]: str(step.bytes_per_second)})

    def lift_quotas(self) -> None:
        """Removes every quota that a step has set."""
        self._remove(*_QUOTAS.values())

    def allow_tiered_compaction(self) -> None:
        """Takes back an order to refuse it, so that such a topic can be created."""
        self._remove(TIERED_COMPACTION)

    def withdraw_topic_defaults(self) -> bool:
        """Removes the defaults for topics that steps have set. Tells whether there may be any."""
        names = [name for name, _ in INHERITED.values() if name in self._changed]
        self._remove(*names)
        return bool(names)

    def clean_internal_topics(self) -> None:
        """A write to each of them seals its last segment, and the cleaner is given time."""
        client, name = self._client, f"{self._client.testbed.group_prefix}busy"
        groups, partition = GroupProbe(client.session), TopicPartition(client.testbed.topic, 0)
        start_ms = client.now_ms()
        if not self._alter(_EAGER_CLEANING).accepted:
            return
        client.linger()
        for _ in range(2):
            client.testbed.clock.pause(2 * _ROLL_MS / 1000)
            if client.once(groups.is_served):
                client.persist("OffsetCommit", partial(groups.commit, name, partition, 0))
            if client.testbed.handle.offers(Capability.TRANSACTIONS):
                client.persist("InitProducerId", partial(client.probe.init_producer, name))
        client.testbed.clock.pause(_CLEANING_ROUNDS * client.deadlines.round_s)
        self._alter(dict.fromkeys(_EAGER_CLEANING))
        client.once(partial(client.admin.delete_group, name))
        client.record(InternalTopicsCleaned, start_ms)

    def abandon(self) -> None:
        """Leaves the broker's settings as they were, however the scenario ended."""
        if self._changed:
            with suppress(TargetUnavailable):
                self._client.admin.alter(*_ALL_BROKERS, dict.fromkeys(sorted(self._changed)))
                self._client.linger()

    def _remove(self, *names: str) -> None:
        if in_force := [name for name in names if name in self._client.first_log.broker_settings]:
            self._alter_and_record(dict.fromkeys(in_force))

    def _alter_and_record(self, change: _Change) -> None:
        client, start_ms = self._client, self._client.now_ms()
        if not client.follows_kafka:
            return  # the checkers know what these settings do only in Kafka's design
        known = client.wait.poll("the broker shows its settings", lambda: client.once(self._own))
        if change := {name: value for name, value in change.items() if name in (known or ())}:
            error = self._alter(change).error
            client.record(BrokerAltered, start_ms, settings=change, error=error)
            client.linger()  # a broker applies a change after it has shown it

    def _own(self) -> set[str]:
        client = self._client
        node_id, node = next(e for e in client.session.nodes().items() if e[1] in client.present)
        return client.admin.readable_names(ConfigResource.BROKER, str(node_id), node)

    def _alter(self, change: _Change) -> Answer:
        client = self._client
        if not client.testbed.handle.offers(Control.BROKER_SETTINGS):
            raise NotRun(f"this target does not offer {Control.BROKER_SETTINGS}")
        self._changed.update(change)
        request = partial(client.admin.alter, *_ALL_BROKERS, change)
        answer = client.persist("IncrementalAlterConfigs", request)

        def is_shown() -> bool:
            shown = [client.admin.describe(*_ALL_BROKERS, node) for node in client.present]
            removed = [name for name, value in change.items() if value is None]
            return all(shows(each, change) and each.keys().isdisjoint(removed) for each in shown)

        if answer.accepted:
            client.wait.poll("the broker shows the change", lambda: client.once(is_shown))
        return answer
