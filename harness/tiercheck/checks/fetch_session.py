"""An incremental fetch session (KIP-227), kept as Java's consumer keeps one."""

from collections.abc import Iterable, Sequence

from tiercheck.checks.context import Context
from tiercheck.checks.log import Log
from tiercheck.kafka.probe import MOST_THROTTLED_FETCHES, FetchReply, fetch_fields, fetch_reply_of
from tiercheck.kafka.reader import delivered_records
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, NotApplicable, broken
from tiercheck.waiting.waits import expiry_as_violation, nothing
from tiercheck.wire import messages
from tiercheck.wire.codes import RETRIABLE_ERRORS, Isolation, error_name
from tiercheck.wire.records import Record
from tiercheck.wire.versions import names_topics_by_id

_FIRST_VERSION = 7


class FetchSession:
    """From `cluster.fetch_session`. Each fetch names only the partitions whose offset has changed.

    `positions` has each log's next offset, and `received` what a consumer has been handed of it.
    `id` and `epoch` are those of the next request. The check is `not-applicable` if the broker
    grants no session, which any broker may do.
    """

    def __init__(
        self, context: Context, logs: Sequence[Log], isolation: Isolation, max_bytes: int
    ) -> None:
        version = context.session.version_of(messages.FETCH)
        if version < _FIRST_VERSION or names_topics_by_id(messages.FETCH, version):
            raise NotApplicable("the broker has no version of Fetch with sessions by topic name")
        self.id = self.epoch = 0
        self.positions = {log: log.log_start() for log in logs}
        self.received: dict[Log, list[Record]] = {log: [] for log in logs}
        self._context, self._isolation, self._max_bytes = context, isolation, max_bytes
        self._told: dict[Log, int] = {}

    def try_fetch(self, *, max_wait_ms: int = 0) -> tuple[int, dict[Log, FetchReply]]:
        """Sends the next request. Gives its error code, and the partitions that the reply names."""
        session, logs = self._context.session, {log.name: log for log in self.received}
        moved = tuple((e.name, at) for e, at in self.positions.items() if self._told.get(e) != at)
        wait_ms = max_wait_ms or self._context.probe.ordinary_wait_ms(self._isolation)
        fields = fetch_fields(
            moved, self._isolation, max_bytes=self._max_bytes, max_wait_ms=wait_ms
        )
        fields["forgotten_topics_data"] = _forgotten(self._told.keys() - self.positions.keys())
        leader = session.common_leader(logs)
        for _ in range(MOST_THROTTLED_FETCHES):
            reply = session.request(
                messages.FETCH, leader, session_id=self.id, session_epoch=self.epoch, **fields
            )
            # Kafka opens no session for a fetch that it throttles.
            if (
                reply.session_id
                or reply.responses
                or reply.error_code
                or not reply.throttle_time_ms
            ):
                break
        if reply.error_code:
            return reply.error_code, {}
        if not reply.session_id:
            if self.id:
                raise Inconclusive("the broker has ended the session")
            raise NotApplicable("the broker grants no fetch session")
        self.id, self.epoch, self._told = reply.session_id, self.epoch + 1, dict(self.positions)
        replies = {
            logs[TopicPartition(topic.topic, data.partition_index)]: fetch_reply_of(data)
            for topic in reply.responses
            for data in topic.partitions
        }
        for log, each in replies.items():
            self._take(log, each)
        return 0, replies

    def fetch(self, *, max_wait_ms: int = 0) -> dict[Log, FetchReply]:
        """Like `try_fetch`, but an error of the whole request makes the check inconclusive."""
        error, replies = self.try_fetch(max_wait_ms=max_wait_ms)
        if error:
            raise Inconclusive(f"the broker has ended the session with {error_name(error)}")
        return replies

    def read_to_the_ends(self) -> None:
        """Fetches until each log is read to its end. A stall or an error fails the check."""

        def behind() -> dict[TopicPartition, int]:
            return {
                log.name: at
                for log, at in self.positions.items()
                if any(r.offset >= at for r in log.ledger.visible(self._isolation, at))
            }

        def drain() -> dict[TopicPartition, int]:
            while before := behind():
                for log, reply in self.fetch().items():
                    _raise_if_final(reply, self.positions[log])
                if behind() == before:
                    break
            return behind()

        promise = "a fetch session reaches the end of each of its partitions"
        with expiry_as_violation("stalled-read", promise):
            self._context.wait.poll(promise, drain, nothing)

    def _take(self, log: Log, reply: FetchReply) -> None:
        if reply.batches and (offset := self.positions.get(log)) is not None:
            records = delivered_records(reply, self._isolation)
            self.received[log] += (record for record in records if record.offset >= offset)
            self.positions[log] = max(offset, reply.batches[-1].header.last_offset + 1)


def _forgotten(logs: Iterable[Log]) -> list[messages.Message]:
    shape = messages.FETCH.request.ForgottenTopic
    return [shape(topic=log.name.topic, partitions=[log.name.partition]) for log in logs]


def _raise_if_final(reply: FetchReply, offset: int) -> None:
    if reply.error and reply.error not in RETRIABLE_ERRORS:
        error, expected = error_name(reply.error), f"a session to read on from offset {offset}"
        raise broken("unreadable-offset", expected=expected, observed=error, error=error)
