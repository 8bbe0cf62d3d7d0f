"""The one runner of scenarios. It is synchronous, and the same on every target."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tiercheck.faults.rules import Action, Operation
from tiercheck.history.events import History, Stop, Trimmed
from tiercheck.kafka.cluster_handle import Control, asks_for_tiering
from tiercheck.kafka.quirks import Quirk
from tiercheck.outcomes import Inconclusive, NotRun, PossibleBreach
from tiercheck.scenarios import steps
from tiercheck.scenarios.needs import follows_kafka
from tiercheck.scenarios.playing.background import Background
from tiercheck.scenarios.playing.faults import ScenarioFaults
from tiercheck.scenarios.playing.outages import Outages
from tiercheck.scenarios.playing.reading import Reading
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.scenarios.playing.testbed import OpenTestbed
from tiercheck.scenarios.playing.topic_life import TopicLife
from tiercheck.scenarios.playing.writing import Writing
from tiercheck.tiering.topic_settings import sealing_of
from tiercheck.wire.codes import Isolation, OffsetQuery


class Recording(NamedTuple):
    """The history of one scenario, as far as it could be played."""

    history: History
    abandoned: str | None = None  # why the scenario could not be played to its end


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
        changes = (step.settings for step in scenario.steps if isinstance(step, steps.Reconfigure))
        # A topic that is tiered later needs from the start the segments that tiering takes.
        tiered = next(filter(asks_for_tiering, (scenario.settings, *changes)), {})
        sealing = sealing_of(testbed.handle.dialect, tiered)
        is_kafkas = follows_kafka(testbed.handle, design_areas)
        recorder = Recorder(testbed, sealing, follows_kafka=is_kafkas)
        return _Player(recorder, scenario, awaited_faults).play()


class _Player:
    def __init__(
        self, recorder: Recorder, scenario: steps.Scenario, awaited_faults: Collection[Operation]
    ) -> None:
        self._steps = scenario.steps
        self._recorder = recorder
        self._faults = ScenarioFaults(recorder, awaited_faults)
        self._topic = TopicLife(recorder, scenario.settings, self._faults)
        self._reading = Reading(recorder)
        self._writing = Writing(recorder, self._reading, self._topic)
        self._background = Background(recorder, self._reading, self._writing)
        self._outages: Outages | None = None
        if recorder.nodes is not None:
            self._outages = Outages(recorder, recorder.nodes, self._reading, self._writing)

    def play(self) -> Recording:
        recorder = self._recorder
        try:
            if recorder.nodes is not None:
                recorder.nodes.wait_until_whole()
            self._topic.create()
            for recorder.step, step in enumerate(self._steps, 1):
                with self._under_known_leaders():
                    self._take(step)
            recorder.step = 0
            self._close()
        except PossibleBreach as error:
            if not recorder.note_breach(error) and not isinstance(error, Inconclusive):
                raise
            return Recording(History(recorder.events), str(error))
        finally:
            self._topic.abandon()
            if self._outages is not None:
                self._outages.abandon()
        return Recording(History(recorder.events))

    @contextmanager
    def _under_known_leaders(self) -> Iterator[None]:
        """The checkers cannot judge what followed a change of leader that is not in the history."""
        recorded = len(self._recorder.events)
        yield
        if self._outages is not None and not self._outages.is_as_recorded():
            del self._recorder.events[recorded:]
            raise Inconclusive("the leader changed although no step had disturbed it")

    def _take(self, step: steps.Step) -> None:
        reading = self._reading
        match step:
            case steps.Write():
                self._writing.write(step)
            case steps.Transact():
                self._writing.transact(step)
            case steps.Resend():
                self._writing.resend()
            case steps.Seal():
                self._writing.seal()
            case steps.Evict():
                self._background.evict()
            case steps.Clean():
                self._background.clean()
            case steps.Trim():
                self._trim(reading.resolve(step.before))
            case steps.Reconfigure():
                self._topic.alter(step.settings)
            case steps.Recreate():
                self._recreate()
            case steps.Restart() | steps.Kill():
                self._stop(step)
            case steps.Fault():
                self._faults.add(step)
            case steps.Heal():
                self._heal()
            case steps.Read():
                reading.scan(reading.resolve(step.start), Isolation[step.isolation.upper()])
            case steps.Fetch():
                isolation = Isolation[step.isolation.upper()]
                reading.fetch(reading.resolve(step.at), isolation, step.max_bytes)
            case steps.ListOffsets(query="bounds"):
                reading.bounds()
            case steps.ListOffsets(query="time"):
                reading.look_up(self._recorder.began_ms - step.age_ms)
            case steps.ListOffsets():
                reading.look_up(OffsetQuery.MAX_TIMESTAMP)
            case _:
                self._take_on_nodes(step)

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
        if self._outages is not None and self._recorder.nodes and self._recorder.nodes.away:
            self._heal()  # a replica that has fallen behind the local log needs the store
            self._outages.rejoin()

    def _close(self) -> None:
        """Heals, waits for progress, reads everything, and sees the topic's objects go."""
        with self._under_known_leaders():
            self._settle()
            self._read_everything()
            if self._outages is not None:
                self._read_from_each_follower(self._outages)
        self._topic.delete(uploads_settled=self._uploads_are_settled())
        self._topic.count_leftovers()

    def _settle(self) -> None:
        self._recorder.recover(hasten=True)
        self._heal()
        self._rejoin()
        self._writing.end_transactions(commit=True)
        if self._recorder.log.policy.compacts:
            self._background.clean()
        else:
            self._writing.seal()
        self._background.expire()
        if self._recorder.log.allowed.tiers:
            self._background.evict()
            self._background.await_single_copies()
        else:
            self._reading.bounds()

    def _read_everything(self) -> None:
        # Twice, so that the second scan can see what the first found removed come back.
        for isolation in Isolation:
            self._reading.scan(self._recorder.log.log_start, isolation)

    def _read_from_each_follower(self, outages: Outages) -> None:
        for follower in outages.followers():
            outages.elect_node(follower)
            self._background.evict()
            self._read_everything()

    def _trim(self, offset: int) -> None:
        recorder, start_ms = self._recorder, self._recorder.now_ms()
        answer = recorder.persist(
            "DeleteRecords", lambda: recorder.probe.delete_records(recorder.partition, offset)
        )
        end = None if recorder.follows_kafka else self._reading.ask(OffsetQuery.LOG_END)
        answered = {"error": answer.error, "low_watermark": answer.offset, "log_end": end}
        recorder.record(Trimmed, start_ms, offset=offset, **answered)

    def _recreate(self) -> None:
        self._rejoin()
        # A marker finds its partition by name, and would land in the new topic.
        self._writing.end_transactions(commit=False)
        if Quirk.ZOOKEEPER in self._recorder.testbed.handle.dialect.quirks:
            # The name stays taken until the objects are deleted, and for good if the first try
            # fails. The fixed checks of DEL-10 judge that.
            self._heal()
            self._reading.await_segment_metadata()
        self._topic.delete(uploads_settled=self._uploads_are_settled())
        self._topic.create()
        self._writing.begin_anew()

    def _uploads_are_settled(self) -> bool:
        log = self._recorder.log
        if not log.allowed.uploads or not log.ledger.written:
            return True
        if not log.follows_kafka:
            return False  # nothing shows which uploads are due
        sealed_below = log.tiers.may_be_sealed_below
        sealed_end = sealed_below - (sealed_below == log.ledger.least_end)
        return log.policy.uploads and self._reading.ask(OffsetQuery.LAST_TIERED) + 1 >= sealed_end

    def _stop(self, step: steps.Restart | steps.Kill) -> None:
        recorder = self._recorder
        if (power := recorder.testbed.power) is None:
            raise NotRun("this target does not offer restarting a broker")
        recorder.recover(hasten=True)
        if isinstance(step, steps.Restart):
            if step.during_upload:
                self._background.await_held_upload()
            elif any(action is Action.HOLD for _, action in recorder.log.chaos.faults):
                self._heal()  # a clean stop may wait for its store calls
            power.stop(Stop.RESTART, (0,))
        else:
            how = Stop.POWER_LOSS if isinstance(step, steps.PowerLoss) else Stop.KILL
            power.stop(how, step.after_operations)
        recorder.recover()

    def _heal(self) -> None:
        if self._recorder.log.chaos.is_faulty(Operation.COPY):
            self._reading.look_behind_obstacles()
        self._faults.heal()
