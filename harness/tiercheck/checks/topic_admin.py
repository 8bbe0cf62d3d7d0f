"""The settings, the objects and the deletion of a topic that a check owns."""

from uuid import uuid4

from tiercheck.checks.context import Context
from tiercheck.checks.settings_marker import SettingsMarker
from tiercheck.faults.rules import JournalEntry, Operation, Phase, StoreCall
from tiercheck.kafka.admin import Answer, Settings
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.replica_probe import NO_LEADER
from tiercheck.kafka.session import TopicPartition
from tiercheck.kafka.transport import Address, expiry_as_stall
from tiercheck.outcomes import Inconclusive
from tiercheck.wire.codes import ConfigResource, ErrorCode, OffsetQuery, error_name
from tiercheck.wire.ids import format_id


class TopicAdmin:
    """All that concerns a topic as a whole, apart from the records in its partitions."""

    def __init__(self, name: str, partitions: int, segment_bytes: int, context: Context) -> None:
        """Waits until the topic, whose creation was accepted, can be used."""
        self.name = name
        self.segment_bytes = segment_bytes
        self._context = context
        with expiry_as_stall("ListOffsets"):
            context.wait.poll(
                "a new topic is served",
                lambda: serving_error(context, name, partitions),
                lambda error: error is None,
            )
        if context.handle.addresses:  # a client may ask any node
            context.nodes.placement(TopicPartition(name, partitions - 1))
        elif context.handle.is_foreign:
            context.wait.poll("every node knows the new topic", lambda: all(self._listings()))
        # The gate and the store's watch must tell namesakes apart even if the broker does not.
        self.id = context.session.metadata(name).topic_id or format_id(uuid4())
        if (store := context.handle.store) and store.is_anonymous and context.exclusive:
            context.watch.begin(self.id)

    def settings(self) -> dict[str, str | None]:
        """The settings in effect, as DescribeConfigs shows them, under Kafka's names."""
        return self._context.admin.describe(ConfigResource.TOPIC, self.name)

    def try_alter(self, settings: Settings) -> Answer:
        """Asks to change the settings, and returns the broker's answer.

        None removes an override.
        """
        return self._context.admin.alter(ConfigResource.TOPIC, self.name, settings)

    def alter(self, settings: Settings) -> None:
        """Changes the settings, and returns once the broker shows them.

        Its background work may lag.
        """
        if not (answer := self.try_alter(settings)).accepted:
            raise Inconclusive(f"the broker refused the settings {dict(settings)}: {answer}")
        context, nodes = self._context, self._informed_nodes()
        context.wait.poll(
            f"the broker shows {dict(settings)}",
            lambda: all(context.admin.shows(self.name, settings, node) for node in nodes),
        )
        # The changes of other checks may fill the queue for seconds.
        is_shared = not (context.exclusive or context.handle.addresses)
        if is_shared and Quirk.ZOOKEEPER in context.handle.dialect.quirks:
            context.settings_marker = context.settings_marker or self._new_marker()
            context.settings_marker.await_earlier_changes()

    def try_delete(self) -> Answer:
        """Asks to delete the topic, and returns the broker's answer."""
        self._context.drop_default_writer()
        return self._context.admin.delete_topics(self.name)[0]

    def delete(self) -> None:
        """Deletes the topic, and returns once it has left Metadata."""
        self._context.drop_default_writer()
        if not (answer := self._context.admin.begin_deletion(self.name)[0]).accepted:
            raise Inconclusive(f"the broker refused to delete the topic: {answer}")
        self._context.wait.poll("the deleted topic leaves Metadata", lambda: not self.is_listed())

    def is_listed(self) -> bool:
        """Whether Metadata still names the topic."""
        return any(self._listings())

    def object_keys(self) -> list[str]:
        """The keys of the topic's objects in the store.

        Those of an earlier namesake are left out.
        """
        return self._context.layout.keys(self.name, self.id)

    def journal(self) -> list[JournalEntry]:
        """Every call that the broker has made to its store for this topic, with the gate's
        decision.
        """
        return self._context.gate.journal(self.id)

    def store_calls(self, operation: Operation, phase: Phase = Phase.BEFORE) -> list[StoreCall]:
        """The calls of one operation in the journal that have reached this phase."""
        calls = (entry.call for entry in self.journal())
        return [call for call in calls if (call.operation, call.phase) == (operation, phase)]

    def _new_marker(self) -> SettingsMarker:
        context, name = self._context, f"{self.name}.marker"
        context.created_topics.add(name)
        if not (answer := context.admin.create_topic(name, {})).accepted:
            raise Inconclusive(f"the broker refused to create a topic: {answer}")
        topic = TopicAdmin(name, 1, self.segment_bytes, context)
        return SettingsMarker(name, topic.try_alter, context.probe, context.wait)

    def _informed_nodes(self) -> list[Address]:
        context = self._context
        return (
            context.nodes.present if context.handle.addresses else context.session.informed_nodes()
        )

    def _listings(self) -> list[bool]:
        session = self._context.session
        return [bool(session.metadata(self.name, at).leaders) for at in session.informed_nodes()]


def serving_error(context: Context, name: str, partitions: int) -> str | None:
    """Why the topic cannot be used yet, if it cannot."""
    for partition in range(partitions):
        answer = context.probe.list_offset(TopicPartition(name, partition), OffsetQuery.LOG_END)
        if answer.error:
            return error_name(answer.error)
    metadata = context.session.metadata(name)
    if metadata.error:
        return error_name(metadata.error)
    is_led = all(metadata.leaders.get(index, NO_LEADER) != NO_LEADER for index in range(partitions))
    return None if is_led else ErrorCode.LEADER_NOT_AVAILABLE.name
