"""Injects one seeded fault after another, and heals each."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing

from msgspec.structs import replace

from tiercheck.faults.nodes import WAY_BACK, NodeAction
from tiercheck.faults.rules import Action, Operation, Rule
from tiercheck.faults.toxics import Toxic
from tiercheck.history import events
from tiercheck.history.chaos import READS
from tiercheck.history.events import Stop
from tiercheck.kafka.cluster_handle import Control
from tiercheck.scenarios.playing.testbed import FailedRecovery
from tiercheck.scenarios.strategies import TIERED_TOPIC
from tiercheck.stress.clients.raw import RawClient
from tiercheck.stress.clients.topics import Topics
from tiercheck.stress.fault_kinds import ESSENTIAL_FAULTS, FAULT_KINDS, FaultKind
from tiercheck.stress.judging.exercised import StressWitness
from tiercheck.stress.leaders import await_whole, elect, margin_ms, place
from tiercheck.stress.load import Load, Window
from tiercheck.stress.plan import Duty
from tiercheck.stress.scheduling import Steps

_REST_BEATS, _FAULT_BEATS, _MOST_BEATS_TO_FIRE = (1, 3), (1, 2.5), 4
_OUTAGE_BEATS = (2, 6)
# The broker runs this much longer than it was down before it is stopped again.
_UPTIME_PER_DOWNTIME = 6
# After this share of the load no process is stopped, so that its resources can be judged.
_SHARE_WITH_STOPS = 0.6
_MOST_OPERATIONS_BEFORE_A_CRASH = 30
_MOST_IDLE_TRIES = 3
_WITNESSES = {
    "uploads fail": StressWitness.UPLOADS_AFTER_FAILURE,
    "reads fail": StressWitness.FULL_READ_AFTER_FAILED_READS,
    "kill": StressWitness.FULL_READ_AFTER_KILL,
    "restart": StressWitness.FULL_READ_AFTER_RESTART,
}


class Nemesis:
    """Deals the plan's faults in a shuffled order, so that each has its turn before any repeats."""

    def __init__(self, load: Load) -> None:
        self.owed = [name for name in ESSENTIAL_FAULTS if name in load.plan.faults]
        self.owed *= load.plan.begins_with_essential_faults
        self._load = load
        self._raw = RawClient(load, "nemesis")
        self._random = self._raw.random
        self._may_stop_at_s = 0.0
        self._idle_tries: Counter[str] = Counter()
        for name in _WITNESSES.keys() - set(load.plan.faults):
            load.out_of_reach[_WITNESSES[name]] = f"stress spares this target the fault {name!r}"

    def run(self) -> Steps[None]:
        """Until the load ends. It leaves no fault in force."""
        load, random, deck = self._load, self._random, list[str]()
        began_s = load.clock.monotonic_s()
        with closing(self._raw):
            while load.plan.faults:
                yield from load.rest(random.uniform(*_REST_BEATS))
                if load.is_ending:
                    return
                now_s = load.clock.monotonic_s()
                share = (now_s - began_s) / load.plan.seconds
                deck = deck or random.sample(load.plan.faults, len(load.plan.faults))
                is_owed = bool(self.owed) and (share > 0.2 or random.random() < 0.5)
                name = self.owed[0] if is_owed else deck.pop()
                may_stop = is_owed or (share < _SHARE_WITH_STOPS and now_s > self._may_stop_at_s)
                has_fired = yield from self._inject(name, FAULT_KINDS[name], may_stop)
                load.totals["faults"] += has_fired
                if load.context is not None and load.handle.offers(Control.GATE):
                    load.context.gate.forget()  # or its journal would grow with every store call
                if name in self.owed:
                    self._settle(name, has_fired=has_fired)

    def _settle(self, name: str, *, has_fired: bool) -> None:
        """Only in Kafka's design is the load sure to make the broker call its store."""
        self.owed.remove(name)
        self._idle_tries[name] += not has_fired
        may_yet_fire = self._load.follows_kafka or self._idle_tries[name] < _MOST_IDLE_TRIES
        if not has_fired and may_yet_fire:
            self.owed.append(name)
        elif not has_fired:
            reason = f"the broker made no such call while {name}"
            self._load.out_of_reach[_WITNESSES[name]] = reason

    def _inject(self, name: str, kind: FaultKind, may_stop: bool) -> Steps[bool]:
        load, began_s = self._load, self._load.clock.monotonic_s()
        if kind.rule is not None:
            return (yield from self._fault_the_store(name, kind.rule))
        ends_a_process = kind.stop or kind.outage in (NodeAction.STOP, NodeAction.KILL)
        if ends_a_process and not may_stop:
            return False
        if kind.toxic is not None:
            steps = self._disturb_link(
                name, kind.toxic, is_of_store=kind.need is Control.STORE_LINK
            )
        elif kind.stop is not None:
            steps = self._stop(kind.stop)
        elif kind.outage is not None:
            node_id = self._random.choice(list(load.addresses))
            steps = self._take_away(
                name, kind.outage, node_id, wipes=kind.need is Control.WIPE_NODE
            )
        elif kind.moves_replicas:
            steps = self._move_replicas()
        else:
            steps = self._pause() if kind.need is Control.PAUSE else self._elect()
        yield from load.in_turn(steps)
        if ends_a_process:
            now_s = load.clock.monotonic_s()
            self._may_stop_at_s = now_s + _UPTIME_PER_DOWNTIME * (now_s - began_s)
        return True

    def _fault_the_store(self, name: str, rule: Rule) -> Steps[bool]:
        load, gate, store = self._load, self._load.testbed.gate, self._load.handle.store
        if name in self.owed and not self._topics_for(rule, is_owed=True):
            yield from self._make_remote_data()
        if gate is None or not (choice := self._topics_for(rule, is_owed=name in self.owed)):
            return False
        topic = self._random.choice(choice)
        # A proxy in front of the store cannot tell whose request it is.
        is_for_all = store is not None and store.is_tapped_by_proxy
        met = self._tiered_topics() if is_for_all else [topic]
        rule = replace(
            rule,
            topic_id=None if is_for_all else load.topic_ids[topic],
            delay_ms=int(load.beat_s * 300) if rule.action is Action.DELAY else 0,
        )
        action = Action.FAIL if rule.s3_action else rule.action
        self._record(events.Faulted, met, operation=rule.operation, action=action)
        with load.disturbing(name, "" if is_for_all else topic):
            rule_id = gate.add(rule)
            load.unread_topic = topic if rule.operation in READS else ""
            try:
                yield from load.rest(self._random.uniform(*_FAULT_BEATS))
                if rule.operation is Operation.COPY and not gate.hits(rule_id):
                    yield from self._make_an_upload_due(topic)
                yield from load.rest(_MOST_BEATS_TO_FIRE, unless=lambda: gate.hits(rule_id))
            finally:
                load.unread_topic = ""
                gate.heal(rule_id)
        if hits := len(gate.hits(rule_id)):
            self._record(events.FaultFired, met, operation=rule.operation, times=hits)
        self._record(events.Healed, met)
        return bool(hits)

    def _make_an_upload_due(self, topic: str) -> Steps[None]:
        """At a low rate, no segment may fill while the fault lasts."""
        load = self._load
        if load.follows_kafka and load.plan.rest_factor > 1:
            own = [each for each in load.shared() if each.name.topic == topic]
            yield from Topics(self._raw).seal(self._random.choice(own))

    def _make_remote_data(self) -> Steps[None]:
        """At a low rate, the load would go on for minutes until a read fault had any to meet."""
        load, raw = self._load, self._raw
        fitting = [each for each in load.shared() if each.topic.settings == TIERED_TOPIC]
        if load.follows_kafka and load.plan.rest_factor > 1 and fitting:
            yield from Topics(raw).seal(partition := fitting[0])
            yield from load.rest(
                _MOST_BEATS_TO_FIRE, unless=lambda: raw.bounds(partition) and partition.local_start
            )

    def _topics_for(self, rule: Rule, *, is_owed: bool) -> list[str]:
        """Those on which the broker is likely to make such a call."""
        is_short = rule.action in (Action.CUT_SHORT, Action.EMPTY)
        tiered = [each for each in self._load.shared() if each.topic.is_tiered]
        fitting = [each for each in tiered if (Duty.SHORT_READS in each.topic.duties) == is_short]
        if is_owed:  # its witness must not rest on a cleaner or a limit
            fitting = [each for each in fitting if each.topic.settings == TIERED_TOPIC]
        if rule.operation in READS and self._load.follows_kafka:
            fitting = [each for each in fitting if each.local_start > each.log_start]
        elif rule.operation is Operation.DELETE:
            fitting = [each for each in fitting if each.log_start]
        return sorted({each.name.topic for each in fitting})

    def _tiered_topics(self) -> list[str]:
        load = self._load
        return [load.topic_name(topic) for topic in load.plan.topics if topic.is_tiered]

    def _disturb_link(self, name: str, toxic: Toxic, *, is_of_store: bool) -> Steps[None]:
        load = self._load
        link = load.handle.store_link if is_of_store else load.handle.client_link
        assert link is not None
        met = self._tiered_topics() if is_of_store else []
        for operation in Operation:
            self._record(events.Faulted, met, operation=operation, action=Action.FAIL)
        with load.disturbing(name):
            link.set(toxic)
            try:
                yield from load.rest(self._random.uniform(*_FAULT_BEATS))
            finally:
                link.set(None)
        self._record(events.Healed, met)

    def _pause(self) -> Steps[None]:
        load = self._load
        assert load.context is not None
        with load.disturbing("pause"):
            load.context.cluster_control.pause()
            try:
                yield from load.rest(self._random.uniform(0.3, 1.5))
            finally:
                load.context.cluster_control.resume()

    def _stop(self, how: Stop) -> Steps[None]:
        load, power = self._load, self._load.testbed.power
        assert power is not None
        began = load.spool.stamp()
        load.windows.append(window := Window(began.at_ms))
        load.outages.append(began)
        load.spool.add(events.Stopped, began.at_ms, began, how=how)
        with load.disturbing(str(how)):
            operations = self._random.randrange(_MOST_OPERATIONS_BEFORE_A_CRASH)
            power.stop(how, [0 if how is Stop.RESTART else operations])
            yield load.beat_s / 2 if load.context is None else 0
            self._recover(lambda: power.recover(hasten=True))
        window.end_ms = load.clock.now_ms()

    def _take_away(
        self, name: str, action: NodeAction, node_id: int, *, wipes: bool = False
    ) -> Steps[None]:
        load, act_on = self._load, self._load.testbed.act_on
        assert act_on is not None
        began = load.spool.stamp()
        load.windows.append(window := Window(began.at_ms))
        load.outages.append(began)
        load.spool.add(events.NodeLeft, began.at_ms, began, node=node_id, how=name)
        with load.disturbing(f"{name} {node_id}"):
            load.away = frozenset({node_id})
            act_on(action, node_id)
            yield from load.rest(self._random.uniform(*_OUTAGE_BEATS))
            if wipes:  # an empty node that still counted as in sync could be elected
                yield from self._await_out(node_id)
                act_on(NodeAction.WIPE, node_id)
            self._recover(lambda: act_on(WAY_BACK[action], node_id))
            load.away = frozenset()
            load.spool.add(events.NodeReturned, load.clock.now_ms(), node=node_id)
            yield load.beat_s  # it may not have been noticed yet that it was away
            yield from await_whole(self._raw)
        window.end_ms = load.clock.now_ms() + margin_ms(load)

    def _await_out(self, node_id: int) -> Steps[None]:
        raw = self._raw

        def is_out() -> bool:
            view = raw.replicas.view(raw.session.bootstrap)
            return not any(node_id in each.in_sync for each in view.placements.values())

        yield from raw.until(f"the others go on without node {node_id}", is_out)

    def _elect(self) -> Steps[None]:
        load, random = self._load, self._random
        node_id, names = random.choice(list(load.addresses)), [p.name for p in load.shared()]
        with load.disturbing(f"elect node {node_id}"):
            yield from elect(self._raw, random.sample(names, (len(names) + 2) // 3), node_id)

    def _move_replicas(self) -> Steps[None]:
        """A node loses some of its replicas, and then builds them anew."""
        load, random, raw = self._load, self._random, self._raw
        node_id, shared = random.choice(list(load.addresses)), load.shared()
        moved, nodes = random.sample(shared, (len(shared) + 7) // 8), frozenset(load.addresses)
        with load.disturbing(f"move replicas of node {node_id}"):
            yield from await_whole(raw)
            yield from place(raw, moved, nodes - {node_id})
            yield from load.rest(random.uniform(*_FAULT_BEATS))
            yield from place(raw, moved, nodes)
            yield from await_whole(raw)

    def _recover(self, start: Callable[[], object]) -> None:
        try:
            start()
        except FailedRecovery as failure:
            load, said = self._load, {"how": failure.how, "cause": failure.cause}
            for name in {each.topic: each for each in reversed(list(load.partitions))}.values():
                load.spool.add(events.StayedDown, load.clock.now_ms(), **name._asdict(), **said)
            raise

    def _record(
        self, kind: Callable[..., events.Event], topics: list[str], **fields: object
    ) -> None:
        for topic in topics:
            self._load.spool.add(kind, self._load.clock.now_ms(), topic=topic, **fields)
