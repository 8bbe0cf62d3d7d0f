"""The one runner of scenarios. It is synchronous, and the same on every target."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.events import History, Stop
from tiercheck.kafka.cluster_handle import Control, asks_for_tiering
from tiercheck.kafka.quirks import Quirk
from tiercheck.kafka.session import TopicPartition
from tiercheck.outcomes import Inconclusive, NotRun, PossibleBreach
from tiercheck.scenarios import steps
from tiercheck.scenarios.needs import follows_kafka
from tiercheck.scenarios.playing.broker_settings import BrokerSettings
from tiercheck.scenarios.playing.client import ScenarioClient
from tiercheck.scenarios.playing.groups import Groups
from tiercheck.scenarios.playing.outages import Outages
from tiercheck.scenarios.playing.partitions.background import await_closed_streams, await_idleness
from tiercheck.scenarios.playing.partitions.missteps import ask_for_missing
from tiercheck.scenarios.playing.partitions.partition import PlayedPartition
from tiercheck.scenarios.playing.partitions.records import RecordMaker
from tiercheck.scenarios.playing.partitions.several import JointScan
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.scenarios.playing.testbed import OpenTestbed
from tiercheck.scenarios.playing.topic_life import TopicLife
from tiercheck.scenarios.playing.transactions import Transactions
from tiercheck.tiering.topic_settings import sealing_of


class Recording(NamedTuple):
    """The history of one scenario, as far as it could be played."""

    history: History
    abandoned: str | None = None  # why the scenario could not be played to its end


class _Topic(NamedTuple):
    life: TopicLife
    partitions: list[PlayedPartition]


def play(
    scenario: steps.Scenario,
    open_testbed: OpenTestbed,
    awaited_faults: Collection[Operation] = (),
    design_areas: frozenset[str] | None = None,
) -> Recording:
    """Plays a scenario on a broker that claims Kafka's design in `design_areas` (None for all).

    A fault on one of the `awaited_faults` is healed only once it has had time to fire.
    """
    several = {"nodes": scenario.nodes} if scenario.nodes > 1 else {}
    with open_testbed(scenario.seed, **several) as testbed:
        client = ScenarioClient(testbed, follows_kafka=follows_kafka(testbed.handle, design_areas))
        return _Player(client, scenario, awaited_faults).play()


class _Player:
    def __init__(
        self, client: ScenarioClient, scenario: steps.Scenario, awaited: Collection[Operation]
    ) -> None:
        self._client, self._scenario = client, scenario
        self._maker = RecordMaker(client.testbed.topic, client.began_ms)
        self._broker = BrokerSettings(client)
        self._topics = [self._topic(number, awaited) for number in range(len(scenario.topics))]
        self._partitions = [each for topic in self._topics for each in topic.partitions]
        self._transactions = Transactions(client, self._maker)
        self._groups = Groups(client)
        self._outages: Outages | None = None
        if client.nodes is not None:
            self._outages = Outages(client.nodes, self._partitions[0].writing)

    def play(self) -> Recording:
        client = self._client
        try:
            if client.nodes is not None:
                client.nodes.wait_until_whole()
            for topic in self._topics:
                topic.life.create()
            for client.step, step in enumerate(self._scenario.steps, 1):
                with self._under_known_leaders():
                    self._take(step)
            client.step = 0
            self._close()
        except PossibleBreach as error:
            if not client.note_breach(error) and not isinstance(error, Inconclusive):
                raise
            return Recording(History(client.events), str(error))
        finally:
            for topic in self._topics:
                topic.life.abandon()
            self._groups.abandon()
            self._broker.abandon()
            if self._outages is not None:
                self._outages.abandon()
        return Recording(History(client.events))

    def _topic(self, number: int, awaited: Collection[Operation]) -> _Topic:
        client, scenario = self._client, self._scenario
        setup, count = scenario.topics[number], len(scenario.topics)
        changes = (
            step.settings
            for step in scenario.steps
            if isinstance(step, steps.Reconfigure) and step.topic % count == number
        )
        # A topic that is tiered later needs from the start the segments that tiering takes.
        tiered = next(filter(asks_for_tiering, (setup.settings, *changes)), {})
        sealing = sealing_of(client.testbed.handle.dialect, tiered, scenario.segment_bytes)
        # The names are alike, and like those of the first topic's folders.
        name = f"{client.testbed.topic}-{number}" if number else client.testbed.topic
        names = (TopicPartition(name, index) for index in range(setup.partitions))
        recorders = [Recorder(client, each, sealing) for each in names]
        life = TopicLife(recorders, setup.settings, awaited, self._broker)
        return _Topic(life, [PlayedPartition(each, life, self._maker) for each in recorders])

    @contextmanager
    def _under_known_leaders(self) -> Iterator[None]:
        """The checkers cannot judge what followed a change of leader that is not in the history."""
        recorded = len(self._client.events)
        yield
        if self._outages is not None and not self._outages.is_as_recorded():
            del self._client.events[recorded:]
            raise Inconclusive("the leader changed although no step had disturbed it")

    def _take(self, step: steps.Step) -> None:
        match step:
            case steps.OnTopic():
                self._take_on_topic(step, self._topics[step.topic % len(self._topics)])
            case steps.ReadAll():
                JointScan([each.reading for each in self._partitions], step).run()
            case steps.EndAgain():
                self._transactions.end_again(step.producer)
            case steps.Resume():
                self._groups.resume()
            case steps.DeleteGroup():
                self._groups.delete(step.group)
            case steps.ReconfigureBroker():
                self._broker.reconfigure(step)
            case steps.Throttle():
                self._broker.throttle(step)
                for partition in self._partitions:  # the checkers count uploads from here on
                    partition.reading.bounds()
            case steps.CleanInternalTopics():
                self._broker.clean_internal_topics()
            case steps.Restart() | steps.Kill():
                self._stop(step)
            case steps.Heal():
                self._heal()
            case _:
                self._take_on_nodes(step)

    def _take_on_topic(self, step: steps.OnTopic, topic: _Topic) -> None:
        life, partitions = topic
        partition = partitions[getattr(step, "partition", 0) % len(partitions)]
        match step:
            case steps.Transact():
                self._transactions.transact(step, partition.writing)
            case steps.Commit():
                offset = partition.reading.resolve(step.at)
                self._groups.commit(step.group, partition.recorder, offset)
            case steps.OnPartition():
                partition.take(step)
            case steps.Reconfigure():
                life.alter(step.settings)
            case steps.AwaitSettings():
                life.await_settings()
            case steps.Recreate():
                self._recreate(topic, asks_meanwhile=step.asks_meanwhile)
            case steps.AskForMissing():
                ask_for_missing(self._client, TopicPartition(life.name, len(partitions)))
            case steps.Fault():
                life.faults.add(step)
            case steps.Idle():
                await_idleness(partition.recorder)

    def _take_on_nodes(self, step: steps.NodeStep) -> None:
        if (outages := self._outages) is None:
            raise NotRun(f"this target does not offer {Control.NODES}")
        match step:
            case steps.Elect():
                outages.elect(step.node)
            case steps.Rejoin():
                self._rejoin()
            case steps.Reassign():
                self._heal()  # an empty replica needs the store
                self._rejoin()
                outages.reassign(step.nodes)
            case steps.Outage():
                self._rejoin()
                if isinstance(step, steps.StopNode) or len(outages.followers()) < steps.MIN_IN_SYNC:
                    self._heal()  # a clean stop may wait for its store calls; a replica is added
                outages.take_away(step)

    def _rejoin(self) -> None:
        if self._outages is not None and self._client.nodes and self._client.nodes.away:
            self._heal()  # a replica that has fallen behind the local log needs the store
            self._outages.rejoin()

    def _close(self) -> None:
        """Heals, waits for progress, reads everything, and sees the topics' objects go."""
        with self._under_known_leaders():
            self._client.recover(hasten=True)
            self._heal()
            self._rejoin()
            self._transactions.end_all(commit=True)
            for partition in self._partitions:
                partition.seal_and_clean()
            for partition in self._partitions:
                partition.settle()
                partition.read_everything()
            self._groups.resume()
            if self._outages is not None:
                self._read_from_each_follower(self._outages)
            for topic in self._topics:
                await_closed_streams(topic.partitions[0].recorder)
        for topic in self._topics:
            self._delete(topic)
        for topic in self._topics:
            topic.life.count_leftovers()

    def _read_from_each_follower(self, outages: Outages) -> None:
        for follower in outages.followers():
            outages.elect_node(follower)
            self._partitions[0].background.evict()
            self._partitions[0].read_everything()

    def _delete(self, topic: _Topic) -> None:
        topic.life.delete(uploads_settled=all(p.uploads_are_settled() for p in topic.partitions))

    def _recreate(self, topic: _Topic, *, asks_meanwhile: bool) -> None:
        first = topic.partitions[0]
        self._rejoin()
        # A marker finds its partition by name, and would land in the new topic.
        self._transactions.end_all(commit=False)
        if Quirk.ZOOKEEPER in self._client.testbed.handle.dialect.quirks:
            # The name stays taken until the objects are deleted, and for good if the first try
            # fails. The fixed checks of DEL-10 judge that.
            self._heal()
            for partition in topic.partitions:
                partition.reading.await_segment_metadata()
        self._broker.allow_tiered_compaction()
        self._delete(topic)
        self._groups.forget(topic.life.name)
        if asks_meanwhile:
            ask_for_missing(self._client, first.recorder.partition)
        topic.life.create()
        self._transactions.begin_anew()
        for partition in topic.partitions:
            partition.writing.begin_anew()

    def _stop(self, step: steps.Restart | steps.Kill) -> None:
        client = self._client
        if (power := client.testbed.power) is None:
            raise NotRun("this target does not offer restarting a broker")
        client.recover(hasten=True)
        if isinstance(step, steps.Restart):
            faults = (fault for log in client.logs.values() for fault in log.chaos.faults)
            if step.during_upload:
                self._partitions[0].background.await_held_upload()
            elif any(action is Action.HOLD for _, action in faults):
                self._heal()  # a clean stop may wait for its store calls
            power.stop(Stop.RESTART, (0,))
        else:
            how = Stop.POWER_LOSS if isinstance(step, steps.PowerLoss) else Stop.KILL
            power.stop(how, step.after_operations)
        client.recover()

    def _heal(self) -> None:
        for partition in self._partitions:
            if partition.recorder.log.chaos.is_faulty(Operation.COPY):
                partition.reading.look_behind_obstacles()
        for topic in self._topics:
            topic.life.faults.heal()
        self._broker.lift_quotas()
