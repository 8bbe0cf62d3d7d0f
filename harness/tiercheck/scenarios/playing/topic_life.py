"""Creating, changing and deleting a scenario's topic, and the store faults that apply to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from uuid import uuid4

from tiercheck.checks.cluster import PLAIN
from tiercheck.errors import TargetUnavailable
from tiercheck.faults.rules import Action, Operation
from tiercheck.history import events
from tiercheck.kafka.admin import Answer, Settings
from tiercheck.kafka.cluster_handle import Capability, asks_for_tiering
from tiercheck.outcomes import Inconclusive
from tiercheck.scenarios.playing.broker_settings import BrokerSettings
from tiercheck.scenarios.playing.faults import ScenarioFaults
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.scenarios.settings import as_sent
from tiercheck.scenarios.steps import MIN_IN_SYNC
from tiercheck.tiering.opaque_layout import OpaqueLayout
from tiercheck.tiering.topic_settings import for_change, for_new_topic, showable
from tiercheck.waiting.waits import Expired, nothing
from tiercheck.wire.codes import ConfigResource, ErrorCode, OffsetQuery, error_name
from tiercheck.wire.ids import format_id

# Any dirty byte starts a pass, so that a scenario can wait for one.
BASE_SETTINGS: Settings = {**PLAIN, "min.cleanable.dirty.ratio": 0, "min.compaction.lag.ms": 0}


class TopicLife:
    """One of a scenario's topics, through all of its deletions and new creations."""

    def __init__(
        self,
        partitions: Sequence[Recorder],
        settings: Mapping[str, str],
        awaited_faults: Collection[Operation],
        broker: BrokerSettings,
    ) -> None:
        self._broker = broker
        self._partitions = partitions
        self._recorder = recorder = partitions[0]  # which the events of the whole topic name
        self._client = recorder.client
        self.name = recorder.partition.topic
        self._settings = dict(settings)
        self.faults = ScenarioFaults(recorder, awaited_faults)
        self._exists = False
        self._usual_segment_ms: str | float | None = None
        self._had_objects: dict[str, bool] = {}  # by the ID of each topic that may have left some
        self._ids: list[str] = []

    def create(self) -> None:
        """Creates the topic with the scenario's first settings, and waits until it is served."""
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        dialect = recorder.testbed.handle.dialect
        base = for_new_topic(
            dialect, {**BASE_SETTINGS, **as_sent(self._settings)}, recorder.sealing
        )
        own = {key: value for key, value in base.items() if key in self._settings}
        settings: Settings = {**base, **dialect.topic_settings, **own}
        self._usual_segment_ms = settings.get("segment.ms")
        replicas = list(self._client.nodes.addresses) if self._client.nodes else []
        if replicas:
            settings = {**settings, "min.insync.replicas": MIN_IN_SYNC}
        self._exists = True
        create, count = self._client.admin.create_topic, len(self._partitions)
        request = partial(create, self.name, settings, partitions=count, on=replicas)
        answer = recorder.persist("CreateTopics", request)
        # It exists already if the first request's reply was lost. With ZooKeeper the name also
        # stays taken for a moment after Metadata has dropped a deleted topic.
        if answer.error not in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS):
            raise Inconclusive(f"the broker refused to create the topic: {answer}")

        def is_created() -> bool:
            if answer.error:
                request()
            return self._is_served()

        self._await_applied(is_created)
        metadata = recorder.persist("Metadata", lambda: self._client.session.metadata(self.name))
        leader = (
            self._client.nodes.placement(recorder.partition).leader if self._client.nodes else 1
        )
        topic_id = metadata.topic_id or ""
        if not topic_id or (topic_id in self._ids and not recorder.follows_kafka):
            topic_id = format_id(uuid4())  # the store's watch must tell namesakes apart
        self._ids.append(topic_id)
        capabilities = recorder.testbed.handle.capabilities
        for partition in self._partitions:
            partition.record(
                events.Created,
                start_ms,
                topic_id=topic_id,
                settings=self._settings,
                segment_bytes=recorder.sealing.segment_bytes,
                may_compact_tiered=Capability.TIERED_COMPACTION in capabilities,
                nodes=len(replicas) or 1,
                leader=leader,
                follows_kafka=recorder.follows_kafka,
            )
        open_proof, layout = recorder.testbed.open_store_proof, recorder.testbed.layout
        needs_proof = not recorder.follows_kafka or isinstance(layout, OpaqueLayout)
        if open_proof and needs_proof and self.name == recorder.testbed.topic:
            recorder.store_proof = open_proof(topic_id, self._client.note_restart)
        self.faults.apply_to_new_topic()

    def alter(self, settings: dict[str, str], *, is_needed: bool = False) -> None:
        """Asks for a change of settings, and waits until an accepted one shows.

        It `is_needed` if it is no step's, and the player cannot go on without it.
        """
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        if not settings:
            return
        was_tiered = recorder.log.policy.tiers
        is_tiered = was_tiered or asks_for_tiering(settings)
        fitted = for_change(recorder.testbed.handle.dialect, as_sent(settings), is_tiered=is_tiered)
        request = partial(self._request_change, fitted)
        answer = self._despite_defaults(request) if is_needed else request()
        recorder.record(events.Altered, start_ms, settings=settings, error=answer.error)
        if answer.accepted:
            self._await_shown(fitted)
        if was_tiered and not recorder.log.policy.tiers:
            stored = self._objects_by_segment_id(recorder.log.topic_id)
            recorder.record(events.Untiered, start_ms, segment_ids=list(stored))

    def await_settings(self) -> None:
        """A broker applies changes in order, so once it shows a later one, these are in force."""
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        log = recorder.log
        # A replica or a store call that is held up may still go by the old ones.
        if not log.follows_kafka or log.chaos.is_replicated or log.is_throttled():
            return
        if any(action in (Action.HOLD, Action.DELAY) for _, action in log.chaos.faults):
            return
        self.set_segment_ms(int(self._usual_segment_ms or 0) + 1)
        self.set_segment_ms(None)
        recorder.linger()
        recorder.record(events.SettingsApplied, start_ms)

    def set_segment_ms(self, segment_ms: int | None) -> None:
        """For sealing by time. No checker knows its value, so the history lacks the change."""
        settings = {"segment.ms": segment_ms or self._usual_segment_ms}
        answer = self._despite_defaults(partial(self._request_change, settings))
        if not answer.accepted:
            raise Inconclusive(f"the broker refused the settings {settings}: {answer}")
        self._await_shown(settings)

    def pause(self, seconds: float) -> None:
        """Lets the active segment age."""
        self._recorder.testbed.clock.pause(seconds)

    def delete(self, *, uploads_settled: bool) -> None:
        """Deletes the topic, and waits until no node lists it."""
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        if (has_objects := bool(self._objects_of(recorder.log.topic_id))) or not uploads_settled:
            self._had_objects[recorder.log.topic_id] = has_objects
        recorder.record(events.Deleted, start_ms, uploads_settled=uploads_settled)
        is_held = (Operation.DELETE, Action.HOLD) in recorder.log.chaos.faults
        first = recorder.once(self._request_deletion) if is_held else None
        if first is not None and first.error == ErrorCode.REQUEST_TIMED_OUT:
            missed = {
                "goal": events.Goal.DELETION,
                "offset": -1,
                "observed": error_name(first.error),
            }
            recorder.record(events.Awaited, start_ms, reached=False, **missed)
        answer = recorder.persist("DeleteTopics", self._request_deletion)
        if not answer.accepted:
            raise Inconclusive(f"the broker refused to delete the topic: {answer}")
        self._exists = False
        self._await_applied(self._is_unlisted)

    def count_leftovers(self) -> None:
        """The newest topic first: once its objects are gone, the older ones have had their time."""
        recorder, within_s = self._recorder, self._recorder.deadlines.background_s
        if recorder.testbed.layout is None:
            return
        for topic_id, had_objects in reversed(self._had_objects.items()):
            start_ms, objects, by_segment_id = recorder.now_ms(), 0, {}
            try:
                recorder.wait.poll(
                    "the objects are gone",
                    partial(self._objects_of, topic_id),
                    nothing,
                    within_s=self._client.patience_s(within_s),
                )
            except Expired as expired:
                if expired.starved:
                    raise
                by_segment_id = self._objects_by_segment_id(topic_id)
                objects = self._objects_of(topic_id)
            left = {"objects": objects, "objects_by_segment_id": by_segment_id}
            recorder.record(
                events.Leftovers, start_ms, topic_id=topic_id, had_objects=had_objects, **left
            )
            within_s = recorder.deadlines.prompt_s

    def abandon(self) -> None:
        """Leaves nothing on the cluster, however the scenario ended."""
        self.faults.remove()
        if self._exists:
            with suppress(TargetUnavailable):
                self._request_deletion()

    def _despite_defaults(self, request: Callable[[], Answer]) -> Answer:
        """While a step's broker default clashes with the topic's settings, no change is taken."""
        answer = request()
        if answer.error == ErrorCode.INVALID_CONFIG and self._broker.withdraw_topic_defaults():
            return request()
        return answer

    def _request_change(self, settings: Settings) -> Answer:
        request = partial(self._client.admin.alter, ConfigResource.TOPIC, self.name, settings)
        return self._recorder.persist("IncrementalAlterConfigs", request)

    def _await_shown(self, settings: Settings) -> None:
        recorder = self._recorder
        if shown := showable(recorder.testbed.handle.dialect, settings):
            self._await_applied(
                lambda: all(
                    self._client.admin.shows(self.name, shown, at) for at in self._client.present
                )
            )

    def _await_applied(self, is_applied: Callable[[], bool]) -> None:
        recorder = self._recorder

        def observe() -> bool | None:
            return recorder.once(is_applied)

        log = self._client.logs.get(recorder.partition)
        is_held = log is not None and (Operation.DELETE, Action.HOLD) in log.chaos.faults
        if is_held and not recorder.await_goal(
            events.Goal.METADATA, -1, observe, within_s=recorder.deadlines.prompt_s
        ):
            self.faults.heal()
        recorder.wait.poll("the broker applies the change", observe)

    def _is_served(self) -> bool:
        ask = partial(self._recorder.probe.list_offset, query=OffsetQuery.LOG_END)
        return not any(ask(each.partition).error for each in self._partitions)

    def _is_unlisted(self) -> bool:
        session, nodes = self._client.session, self._client.nodes
        if nodes and any(nodes.probe.view(at, self.name).placements for at in nodes.present):
            return False
        return not session.metadata(self.name).leaders

    def _request_deletion(self) -> Answer:
        (answer,) = self._client.admin.delete_topics(self.name)
        # It is unknown already if the first request's reply was lost.
        return Answer(0) if answer.error == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION else answer

    def _objects_of(self, topic_id: str) -> int:
        testbed = self._recorder.testbed
        keys = testbed.layout.keys(self.name, topic_id) if testbed.layout else ()
        # A broker may keep a group's state in its store, and the group outlives the topic.
        return sum(testbed.group_prefix not in key for key in keys)

    def _objects_by_segment_id(self, topic_id: str) -> dict[str, int]:
        layout = self._recorder.testbed.layout
        stored = layout.segments(self.name, topic_id) if layout else ()
        return {segment.segment_id: len(segment.keys_by_suffix) for segment in stored}
