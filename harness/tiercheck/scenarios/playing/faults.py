"""A scenario's store faults: which are in force, and which of them the broker has met."""

from collections.abc import Collection
from contextlib import suppress

from tiercheck.faults.rules import Action, Operation, Rule
from tiercheck.history.events import Faulted, FaultFired, Healed
from tiercheck.kafka.cluster_handle import Capability
from tiercheck.outcomes import NotRun
from tiercheck.scenarios.playing.recorder import Recorder
from tiercheck.scenarios.steps import Fault
from tiercheck.waiting.waits import Expired


class ScenarioFaults:
    """One topic's faults. One on an `awaited` operation is healed only once it has fired."""

    def __init__(self, recorder: Recorder, awaited: Collection[Operation]) -> None:
        self._recorder = recorder
        self._awaited = awaited
        self._steps: list[Fault] = []
        self._rules: dict[int, Fault] = {}
        self._recorded_hits: dict[int, int] = {}
        recorder.client.before_each_event.append(self._record_new_hits)

    def add(self, step: Fault) -> None:
        """The oldest rule wins, so a second fault on an operation is left out of the history."""
        if all(fault.operation is not step.operation for fault in self._steps):
            rule_id = self._add_rule(step)
            self._steps.append(step)
            now_ms = self._recorder.now_ms()
            self._recorder.record(Faulted, now_ms, operation=step.operation, action=step.action)
            self._rules[rule_id] = step

    def apply_to_new_topic(self) -> None:
        """The rules so far name the deleted topic."""
        for step in self._steps:
            self._rules[self._add_rule(step)] = step

    def heal(self) -> None:
        """Ends every fault, and records that."""
        if not self._rules:
            return
        with suppress(Expired):  # the history then shows a fault that never fired
            self._recorder.wait.poll("the faults have fired", self._have_awaited_fired)
        self._record_new_hits()
        self.remove()
        self._recorder.record(Healed, self._recorder.now_ms())

    def remove(self) -> None:
        """Ends every fault, and leaves the history alone."""
        self._steps.clear()
        while self._rules and (gate := self._recorder.testbed.gate):
            gate.heal(self._rules.popitem()[0])

    def _add_rule(self, step: Fault) -> int:
        recorder = self._recorder
        if (gate := recorder.testbed.gate) is None:
            raise NotRun("this target does not offer store faults")
        is_in_background = recorder.testbed.handle.offers(Capability.BACKGROUND_UPLOAD)
        if step.operation is Operation.COPY and not is_in_background:
            raise NotRun("a fault on uploads would stop the writes, as this broker uploads first")
        usual_delay_ms = int(recorder.deadlines.round_s * 500)
        delay_ms = (step.delay_ms or usual_delay_ms) if step.action is Action.DELAY else 0
        topic_id = recorder.log.topic_id
        return gate.add(Rule(step.action, step.operation, topic_id, step.phase, delay_ms=delay_ms))

    def _have_awaited_fired(self) -> bool:
        self._record_new_hits()
        awaited = {step.operation for step in self._steps if step.operation in self._awaited}
        return awaited <= self._recorder.log.chaos.fired

    def _record_new_hits(self) -> None:
        if (gate := self._recorder.testbed.gate) is None:
            return
        for rule_id, step in self._rules.items():
            hits, recorded = len(gate.hits(rule_id)), self._recorded_hits.get(rule_id, 0)
            if hits > recorded:
                self._recorded_hits[rule_id] = hits
                self._recorder.append(FaultFired, operation=step.operation, times=hits - recorded)
