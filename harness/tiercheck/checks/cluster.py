"""The `cluster` fixture: one check's access to the target. It owns what it creates."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from random import SystemRandom
from typing import Literal

from tiercheck.checks.context import Context
from tiercheck.checks.faults.control_plane import ControlPlane
from tiercheck.checks.faults.network import Network
from tiercheck.checks.faults.s3 import S3Faults
from tiercheck.checks.faults.store import StoreFaults
from tiercheck.checks.fetch_session import FetchSession
from tiercheck.checks.group import Group
from tiercheck.checks.log import Log, Topic
from tiercheck.checks.operating.log_folders import LogFolders
from tiercheck.checks.operating.metrics import Metrics
from tiercheck.checks.operating.upgrades import Upgrades
from tiercheck.checks.share_group import ShareGroup
from tiercheck.checks.topic_admin import serving_error
from tiercheck.checks.writer import TransactionalWriter, Writer
from tiercheck.errors import HarnessError
from tiercheck.faults.resource_use import ResourceUse
from tiercheck.kafka.admin import Answer, Settings, shows
from tiercheck.kafka.cluster_handle import Capability, Control
from tiercheck.kafka.nodes import Nodes
from tiercheck.kafka.probe import DEFAULT_MAX_BYTES
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.reader import PartitionReader
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, NotRun, Unsupported
from tiercheck.tiering.cold_reads import EVICT
from tiercheck.tiering.topic_settings import for_new_topic, sealing_of, showable
from tiercheck.waiting.waits import nothing
from tiercheck.wire.codes import ConfigResource, ErrorCode, Isolation
from tiercheck.wire.compression import Codec

# Spans of time, for settings and for the timestamps of records.
MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
YEAR_MS = 365 * DAY_MS
LONG_TRANSACTION_MS = 10 * MINUTE_MS

# Nothing rolls, expires or changes policy unless the check says so, whatever the broker's defaults.
PLAIN: Settings = {
    "cleanup.policy": "delete",
    "retention.ms": -1,
    "retention.bytes": -1,
    "segment.ms": 100 * YEAR_MS,
}
# Each segment is evicted once uploaded; the active one is left alone.
TIERED: Settings = {**PLAIN, "remote.storage.enable": True, **EVICT}
# The cleaner takes each sealed segment at once, and tombstones stay for a day.
COMPACTED: Settings = {
    **PLAIN,
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": 0,
    "min.compaction.lag.ms": 0,
    "delete.retention.ms": DAY_MS,
}
# Segments are uploaded, and their local copies stay until `Log.evict`.
KEEP_LOCAL: Settings = {"local.retention.bytes": -2}
# Stops the cleaner, since the ratio must be exceeded.
PAUSE_CLEANING: Settings = {"min.cleanable.dirty.ratio": 1}
# Lets the cleaner run again.
RESUME_CLEANING: Settings = {"min.cleanable.dirty.ratio": 0}

ONLY_OWN_TOPICS = "on a cluster that it did not start, tiercheck reads only its own topics"

_CLUSTER_DEFAULTS = ""


class Cluster:
    """The `cluster` fixture, through which a check makes topics and clients and injects faults.

    All that it creates or changes is undone when the check ends. Its attributes are `wait`
    (`Waits`), `faults` (`StoreFaults`), `s3_faults` (`S3Faults`), `network` (`Network`),
    `control_plane` (`ControlPlane`), `metrics` (`Metrics`), `upgrades` (`Upgrades`), `log_folders`
    (`LogFolders`), `probe` (`Probe`), the target's `dialect`, the `topics` so far, and a seeded
    `random`.
    """

    def __init__(self, context: Context) -> None:
        self.wait = context.wait
        self.random = context.random
        self.probe = context.probe
        self.dialect = context.handle.dialect
        self.faults = StoreFaults(context)
        self.s3_faults = S3Faults(context)
        self.network = Network(context, self.s3_faults)
        self.control_plane = ControlPlane(context, self.new_name, self.try_create_topic)
        self.metrics = Metrics(context)
        self.upgrades = Upgrades(context)
        self.log_folders = LogFolders(context)
        self.topics: list[Topic] = []
        self._context = context
        self._prefix = f"{context.handle.name_prefix}-{secrets.token_hex(5)}"
        self._serials = count()
        self._asked_for: dict[str, Settings] = {}  # by topic
        # With one leader, a fetch can name several partitions and a control shares its timers.
        replicas = self.dialect.replicas
        self._replicas = SystemRandom().sample(replicas, len(replicas))
        self._groups: list[Group | ShareGroup] = []
        self._changed_settings: dict[str, set[str]] = {}  # by the name of the broker resource

    def has(self, need: Capability | Control) -> bool:
        """Whether the target offers this, for evidence that is welcome but not needed.

        Declare what the check cannot do without in `@needs`.
        """
        return self._context.has(need)

    @property
    def nodes(self) -> Nodes:
        """The nodes of the cluster, for a check that is marked `@three_nodes`."""
        return self._context.nodes

    def now_ms(self) -> int:
        """The time in milliseconds since the epoch, as a record's timestamp has it."""
        return self.wait.clock.now_ms()

    def new_name(self) -> str:
        """A name for a topic, a group or a transactional ID that nothing else uses."""
        return f"{self._prefix}.{next(self._serials)}"

    def plain_log(self, settings: Settings | None = None, *, on: Sequence[int] = ()) -> Log:
        """Creates a one-partition topic with `PLAIN` and these settings, and gives its log."""
        return self.create_topic({**PLAIN, **(settings or {})}, on=on).logs[0]

    def tiered_log(self, settings: Settings | None = None, *, on: Sequence[int] = ()) -> Log:
        """Creates a one-partition topic with `TIERED` and these settings, and gives its log."""
        return self.create_topic({**TIERED, **(settings or {})}, on=on).logs[0]

    def compacted_log(self, settings: Settings | None = None, *, on: Sequence[int] = ()) -> Log:
        """Creates a one-partition topic with `COMPACTED` and these settings, and gives its log."""
        return self.create_topic({**COMPACTED, **(settings or {})}, on=on).logs[0]

    def create_topic(
        self,
        settings: Settings,
        *,
        name: str | None = None,
        partitions: int = 1,
        segment_bytes: int | None = None,
        on: Sequence[int] = (),
    ) -> Topic:
        """Creates a topic and waits until it is served. A refusal makes the check inconclusive.

        `on` lists the nodes of each partition's replicas, the leader first.
        """
        name = name or self.new_name()
        answer = self.try_create_topic(
            settings, name=name, partitions=partitions, segment_bytes=segment_bytes, on=on
        )
        if not answer.accepted:
            raise Inconclusive(f"the broker refused to create a topic: {answer}")
        topic = self.open_topic(name, partitions=partitions, segment_bytes=segment_bytes)
        if self.dialect.reads_settings_back:
            self._read_back(name)
        return topic

    def try_create_topic(
        self,
        settings: Settings,
        *,
        name: str | None = None,
        partitions: int = 1,
        segment_bytes: int | None = None,
        on: Sequence[int] = (),
    ) -> Answer:
        """Asks for a topic and returns the broker's answer, for a check that judges a refusal."""
        name = name or self.new_name()
        sealing = sealing_of(self.dialect, settings, segment_bytes)
        self._asked_for[name] = for_new_topic(self.dialect, settings, sealing)
        self._context.asked_settings[name] = settings
        settings = {**self.dialect.topic_settings, **self._asked_for[name]}
        on = on or self._replicas
        return self.try_create_bare_topic(name, settings, partitions=partitions, on=on)

    def try_create_bare_topic(
        self, name: str, settings: Settings, *, partitions: int = 1, on: Sequence[int] = ()
    ) -> Answer:
        """Like `try_create_topic`, but without the settings that the target's topics need."""
        if not name.startswith(self._prefix):
            raise HarnessError(f"the topic name {name!r} must begin with one from new_name()")
        was_created = name in self._context.created_topics
        if (store := self._context.handle.store) and store.is_anonymous and self._context.exclusive:
            self._context.watch.begin("")  # what the creation itself stores is not the last topic's
        # First, since a request without a reply may have worked.
        self._context.created_topics.add(name)
        try:
            return self._context.admin.create_topic(name, settings, partitions=partitions, on=on)
        except (NotRun, Unsupported):
            if not was_created:
                self._context.created_topics.remove(name)
            raise

    def open_topic(
        self, name: str, *, partitions: int = 1, segment_bytes: int | None = None
    ) -> Topic:
        """Waits until a topic that `try_create_topic` made is served, and returns it."""
        settings = self._context.asked_settings.get(name, {})
        segment_bytes = sealing_of(self.dialect, settings, segment_bytes).segment_bytes
        self.topics.append(Topic(name, partitions, segment_bytes, self._context))
        return self.topics[-1]

    def serving_error(self, name: str) -> str | None:
        """The name of the error with which the topic's first partition answers, if there is one."""
        return serving_error(self._context, name, 1)

    def readers(self, topic: str) -> list[PartitionReader]:
        """A reader for each partition of a topic that is not the check's own, such as an internal
        one.
        """
        if self._context.handle.is_foreign and not topic.startswith(self._prefix):
            raise NotRun(ONLY_OWN_TOPICS)
        return [
            PartitionReader(TopicPartition(topic, partition), self.probe, self.wait)
            for partition in sorted(self._context.session.metadata(topic).leaders)
        ]

    def group(self, topic: Topic, *, name: str | None = None) -> Group:
        """A new consumer group that reads the topic. A `name` must come from `new_name`."""
        if name is not None and not name.startswith(self._prefix):
            raise HarnessError(f"the group name {name!r} must begin with one from new_name()")
        self._groups.append(group := Group(name or self.new_name(), topic, self._context))
        return group

    def share_group(
        self, log: Log, isolation: Isolation = Isolation.READ_UNCOMMITTED
    ) -> ShareGroup:
        """A new share group that reads this log, which must be its topic's only one."""
        self._groups.append(group := ShareGroup(self.new_name(), log, isolation, self._context))
        return group

    def fetch_session(
        self,
        logs: Sequence[Log],
        isolation: Isolation = Isolation.READ_UNCOMMITTED,
        *,
        max_bytes: int = DEFAULT_MAX_BYTES,
    ) -> FetchSession:
        """A new fetch session that begins at each log's start. The logs need one leader."""
        return FetchSession(self._context, logs, isolation, max_bytes)

    def writer(
        self,
        *,
        codec: Codec = Codec.NONE,
        idempotent: bool = False,
        patience_ms: int = MINUTE_MS,
        acks: Literal[1, "all"] = "all",
    ) -> Writer:
        """A new producer, which sends a request again that has had no reply for `patience_ms`."""
        if idempotent:
            self._context.require(Capability.IDEMPOTENCE)
        settings = {
            "enable.idempotence": idempotent,
            "socket.timeout.ms": patience_ms,
            "acks": acks,
        }
        writer = Writer(self._context.route, self.wait, codec=codec, settings=settings)
        self._context.writers.append(writer)
        return writer

    def transactional_writer(
        self, *, timeout_ms: int = LONG_TRANSACTION_MS, transactional_id: str | None = None
    ) -> TransactionalWriter:
        """A new transactional producer. It fences any earlier one with its `transactional_id`.

        The default timeout outlasts any check, so the broker never ends what a check holds open.
        """
        name = transactional_id or self.new_name()
        writer = TransactionalWriter(self._context.route, self.wait, name, timeout_ms)
        self._context.writers.append(writer)
        return writer

    def try_set_broker_defaults(self, settings: Settings) -> Answer:
        """Asks to change cluster-wide broker settings until the check ends.

        If the broker accepts, this returns once it shows the change. The check must be
        `@exclusive`.
        """
        return self._alter_broker(_CLUSTER_DEFAULTS, settings)

    def set_broker_defaults(self, settings: Settings) -> None:
        """Like `try_set_broker_defaults`, but a refusal makes the check inconclusive."""
        if not (answer := self.try_set_broker_defaults(settings)).accepted:
            raise Inconclusive(f"the broker refused the settings {dict(settings)}: {answer}")

    def set_node_settings(self, settings: Settings) -> None:
        """Like `set_broker_defaults`, but for the cluster's only node, whose own values win."""
        node_id, *others = self._context.session.nodes()
        if others:
            raise NotRun("tiercheck changes a node's own settings only if it is the only node")
        if not (answer := self._alter_broker(str(node_id), settings)).accepted:
            raise Inconclusive(f"the node refused the settings {dict(settings)}: {answer}")

    def restart(self, *, kill: bool = False) -> None:
        """Restarts the broker, with `kill` after a SIGKILL, and returns once it answers again.

        Its partitions may still be loading. The check must be `@exclusive`.
        """
        self._context.restart(kill=kill)
        self.wait.witness("the broker was killed and started" if kill else "the broker restarted")

    def try_restart(self, *, kill: bool = False) -> str:
        """Like `restart`, but says how the check's own broker has exited if it refuses to start.

        That is then the check's to judge. A start that is only slow is still an error.
        """
        if not (exit_line := self._context.try_restart(kill=kill)):
            self.wait.witness(
                "the broker was killed and started" if kill else "the broker restarted"
            )
        return exit_line

    def resource_use(self) -> list[ResourceUse]:
        """The memory, threads and open files of each broker process, at this moment.

        The check is `not-run` if there is none to measure, as with a broker in a container.
        """
        if not (measured := self._context.cluster_control.resource_use()):
            raise NotRun("no process of this broker can be measured")
        return measured

    def loss_of_broker(self) -> str:
        """Says how the check's own broker ended, or nothing if it runs.

        Once the check has seen the loss, it is the check's to judge and no longer an error.
        """
        return self._context.loss_of_broker()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Makes the broker stand still during the block, as in a long garbage collection.

        Its ports stay open. The check must be `@exclusive`.
        """
        self._context.require(Control.PAUSE)
        self._context.require_exclusive("pause a broker")
        self._context.cluster_control.pause()
        try:
            yield
        finally:
            self._context.cluster_control.resume()
            if Quirk.ZOOKEEPER in self.dialect.quirks:
                self._context.await_zookeeper_session(self.new_name())

    def close(self) -> None:
        """Heals the faults, and undoes what the check made. The fixture calls it."""
        try:
            self.faults.heal_all()
            self.s3_faults.heal_all()
            self.network.heal_all()
            if self._context.saw_loss_of_broker:
                return
            try:
                # A leader that returns to a deleted topic may stall, which is for DEL-09 to judge.
                if self._context.handle.addresses:
                    self.nodes.update_the_outdated()
            finally:
                self._undo_changes()
        finally:
            self._context.close()
        self.faults.raise_unread_violation()

    def _undo_changes(self) -> None:
        for group in self._groups:
            group.delete()
        self._delete_topics()
        self._restore_defaults()
        for topic in self.topics if self._context.is_watched else ():
            self._context.watch.forget(topic.id)

    def _read_back(self, name: str) -> None:
        admin, asked = self._context.admin, showable(self.dialect, self._asked_for[name])

        def unshown() -> Settings:
            if not asked or admin.shows(name, asked):
                return {}
            return {key: v for key, v in asked.items() if not admin.shows(name, {key: v})}

        condition = "the broker clamps or ignores none of the new topic's settings"
        self.wait.poll(condition, unshown, nothing, within_s=self.wait.deadlines.prompt_s)

    def _alter_broker(self, resource: str, settings: Settings) -> Answer:
        self._context.require(Control.BROKER_SETTINGS)
        self._context.require_exclusive("change broker settings")
        answer = self._context.admin.alter(ConfigResource.BROKER, resource, settings)
        if answer.accepted:
            self._changed_settings.setdefault(resource, set()).update(settings)
            self.wait.poll(
                f"the broker shows {dict(settings)}",
                lambda: shows(self._described(resource), settings),
            )
        return answer

    def _described(self, resource: str) -> dict[str, str | None]:
        return self._context.admin.describe(ConfigResource.BROKER, resource)

    def _delete_topics(self) -> None:
        context = self._context
        names, context.created_topics, context.settings_marker = context.created_topics, set(), None
        if names:
            for answer in context.admin.begin_deletion(*sorted(names)):
                if answer.error not in (ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
                    raise HarnessError(f"the check's topic could not be deleted: {answer}")

    def _restore_defaults(self) -> None:
        for resource, names in self._changed_settings.items():
            if resource != _CLUSTER_DEFAULTS:
                self.set_node_settings(dict.fromkeys(names))
        if changed := self._changed_settings.get(_CLUSTER_DEFAULTS):
            self.set_broker_defaults(dict.fromkeys(changed))
            self.wait.poll(
                "the defaults are restored",
                lambda: not changed & set(self._described(_CLUSTER_DEFAULTS)),
            )
