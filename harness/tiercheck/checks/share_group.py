"""Share groups (KIP-932), through confluent-kafka's `ShareConsumer`."""

from collections.abc import Collection
from contextlib import suppress

import confluent_kafka

from tiercheck.checks.consumer import POLL_S, record_of
from tiercheck.checks.context import Context
from tiercheck.checks.expect import ranges
from tiercheck.checks.log import Log
from tiercheck.kafka.librdkafka import client_settings, sending
from tiercheck.kafka.permissions import Forbidden
from tiercheck.outcomes import Inconclusive, NotApplicable
from tiercheck.waiting.waits import expiry_as_violation
from tiercheck.wire.codes import ConfigResource, Isolation
from tiercheck.wire.records import Record

_SHARE_FETCH_KEY = 78


class ShareGroup:
    """From `cluster.share_group`: a new group with one member, which begins at log start.

    `received` has all that the member was handed, and it accepts each record. The check is
    `not-applicable` on a broker without share groups.
    """

    def __init__(self, name: str, log: Log, isolation: Isolation, context: Context) -> None:
        if not context.session.serves(_SHARE_FETCH_KEY):
            raise NotApplicable("the broker has no share groups")
        self.name = name
        self.received: list[Record] = []
        self._context = context
        self._topic = log.name.topic
        self._client: confluent_kafka.ShareConsumer | None = None
        settings = {
            "share.auto.offset.reset": "earliest",
            "share.isolation.level": isolation.name.lower(),
        }
        admin = context.admin
        if not (answer := admin.alter(ConfigResource.GROUP, name, settings)).accepted:
            raise Inconclusive(f"the broker refused a share group's settings: {answer}")
        context.wait.poll(
            "the broker shows the share group's settings",
            lambda: settings.items() <= admin.describe(ConfigResource.GROUP, name).items(),
        )
        self._settings = settings

    def read(self, owed: Collection[Record]) -> None:
        """Polls until it has been handed each of these offsets. A stall fails the check."""
        if self._client is None:
            settings = client_settings(self._context.route) | {"group.id": self.name}
            del settings["allow.auto.create.topics"]  # this client refuses it, and creates none
            self._client = confluent_kafka.ShareConsumer(settings)
            self._client.subscribe([self._topic])
        client, offsets = self._client, {record.offset for record in owed}

        def missing() -> str:
            with sending("ShareFetch"):
                while messages := [each for each in client.poll(POLL_S) if not each.error()]:
                    self.received += map(record_of, messages)
            return ranges(offsets - {record.offset for record in self.received})

        promise = "a share group is handed every record"
        with expiry_as_violation("stalled-read", promise):
            self._context.wait.poll(promise, missing, ranges([]).__eq__)

    def leave(self) -> None:
        """Closes the member, which acknowledges what it holds. `read` then starts another."""
        client, self._client = self._client, None
        if client is not None:
            with suppress(confluent_kafka.KafkaException):
                client.close()

    def delete(self) -> None:
        """Deletes the group and its settings, if the ACLs allow it."""
        self.leave()
        with suppress(Forbidden):
            self._context.admin.delete_group(self.name)
            self._context.admin.alter(
                ConfigResource.GROUP, self.name, dict.fromkeys(self._settings)
            )
